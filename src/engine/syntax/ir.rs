//! The tree that the interpreter walks: Python's syntax with every name resolved to a slot.

use std::cell::OnceCell;
use std::ops::Range;
use std::rc::Rc;

pub use ruff_python_ast::{CmpOp, Operator as BinaryOp, UnaryOp};

use crate::engine::value::{Str, Value};

/// A location in the scenario file. It is all zeros for prelude code, so that errors, allocations and time are
/// attributed to the scenario line that made the call.
#[derive(Clone, Copy, Default)]
pub struct Place {
    pub line: u32,
    pub start: u32,
    pub end: u32,
}

impl Place {
    pub fn span(self) -> Option<Range<usize>> {
        (self.line != 0).then_some(self.start as usize..self.end as usize)
    }
}

#[derive(Clone)]
pub struct Variable {
    pub name: Str,
    pub home: Home,
}

#[derive(Clone, Copy)]
pub enum Home {
    Local(usize),
    Global(usize),
}

pub type Block = Vec<Stmt>;

pub struct Stmt {
    pub place: Place,
    pub kind: StmtKind,
}

#[repr(u8)]
pub enum StmtKind {
    Expr(Expr),
    Assign(Vec<Target>, Expr),
    Augment(Target, BinaryOp, Expr),
    Delete(Vec<Target>),
    If { test: Expr, then: Block, otherwise: Block },
    For { target: Target, items: Expr, body: Block, otherwise: Block },
    While { test: Expr, body: Block, otherwise: Block },
    With { context: Expr, target: Option<Target>, body: Block },
    ImportAll(Expr),
    Return(Expr),
    Raise(Expr),
    Assert(Expr, Option<Expr>),
    Break,
    Continue,
}

pub enum Target {
    Variable(Variable),
    Attribute(Expr, Str),
    Item(Expr, Expr),
    Unpack { targets: Vec<Target>, starred: Option<usize> },
}

pub struct Expr {
    pub place: Place,
    pub kind: ExprKind,
}

/// An explicit tag is faster to read than one that the compiler packs into the fields.
#[repr(u8)]
pub enum ExprKind {
    Constant(Value),
    /// The fallback is used while the variable is unset. It is a builtin or, in a class body, an outer variable.
    Variable(Variable, Option<Box<Expr>>),
    /// What the prelude takes from a native module, which is evaluated once.
    Fixed(OnceCell<Value>, Box<Expr>),
    Named(Variable, Box<Expr>),
    Attribute(Box<Expr>, Str),
    Item(Box<[Expr; 2]>),
    Slice(Box<[Expr; 3]>),
    Call(Call),
    Binary(BinaryOp, Box<[Expr; 2]>),
    Unary(UnaryOp, Box<Expr>),
    Compare(Box<Expr>, Vec<(CmpOp, Expr)>),
    /// `or` stops at a true operand, `and` at a false one.
    ShortCircuit {
        stops_at: bool,
        operands: Vec<Expr>,
    },
    /// The condition, the value if it is true, and the value if it is false.
    Conditional(Box<[Expr; 3]>),
    Collection(Collection, Vec<Element>),
    /// An entry without a key is `**mapping`.
    Dict(Vec<(Option<Expr>, Expr)>),
    /// A comprehension that builds the given collection, or else a generator expression. As in Python, the first
    /// iterable is evaluated at once.
    Comprehension(Option<Collection>, Box<Expr>, Rc<GeneratorCode>),
    Join(Vec<Expr>),
    Format {
        value: Box<Expr>,
        as_repr: bool,
        spec: Option<Box<Expr>>,
    },
    Function(Rc<FunctionCode>, Vec<Option<Expr>>),
    Class(Box<ClassCode>),
    Import(String),
}

#[derive(Clone, Copy)]
pub enum Collection {
    List,
    Tuple,
    Set,
    /// Built from (key, value) pairs.
    Dict,
}

pub struct Element {
    pub value: Expr,
    pub is_starred: bool,
}

pub struct Call {
    pub callee: Box<Expr>,
    pub arguments: Arguments,
}

pub enum Arguments {
    /// The last values belong to the keywords.
    Plain(Box<[Expr]>, Box<[Str]>),
    /// The call uses `*` or `**`.
    Unpacked(Box<[Argument]>),
}

impl Call {
    pub fn new(callee: Box<Expr>, arguments: Vec<Argument>) -> Call {
        let unpacks = |argument: &Argument| {
            matches!(argument, Argument::Keywords(_) | Argument::Positional(Element { is_starred: true, .. }))
        };
        if arguments.iter().any(unpacks) {
            return Call { callee, arguments: Arguments::Unpacked(arguments.into()) };
        }
        let mut keywords = Vec::new();
        let value = |argument| match argument {
            Argument::Keyword(name, value) => {
                keywords.push(name);
                value
            }
            Argument::Positional(Element { value, .. }) | Argument::Keywords(value) => value,
        };
        let values = arguments.into_iter().map(value).collect();
        Call { callee, arguments: Arguments::Plain(values, keywords.into()) }
    }
}

pub enum Argument {
    Positional(Element),
    Keyword(Str, Expr),
    Keywords(Expr),
}

/// The layout of a frame's local variables.
#[derive(Default)]
pub struct Locals {
    pub count: usize,
    /// For each captured variable, its slot in the enclosing frame and its slot in this one.
    pub captures: Vec<(usize, usize)>,
    pub captured_names: Vec<Str>,
}

/// Named parameters take the first slots, then `*args`, then `**kwargs`.
pub struct FunctionCode {
    pub name: Str,
    pub parameters: Vec<Str>,
    /// How many of the parameters may be given by position.
    pub positional: usize,
    /// How many of those may not be given by keyword.
    pub positional_only: usize,
    pub takes_rest: bool,
    pub takes_keywords: bool,
    pub locals: Locals,
    pub body: Block,
    /// Set if the function only forwards its arguments to this method, as `nn.Module.__call__` does.
    pub relays_to: Option<Str>,
}

pub struct ClassCode {
    pub name: Str,
    pub bases: Vec<Expr>,
    /// Slot 0 is the class itself, for `super()`; attributes follow.
    pub attributes: Vec<Str>,
    pub locals: Locals,
    pub body: Block,
}

pub struct GeneratorCode {
    pub locals: Locals,
    pub clauses: Vec<Clause>,
    pub element: Expr,
}

pub struct Clause {
    pub target: Target,
    /// `None` in the first clause, whose iterable is evaluated outside the generator.
    pub items: Option<Expr>,
    pub conditions: Vec<Expr>,
}
