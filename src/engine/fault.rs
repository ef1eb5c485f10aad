//! An error raised while a scenario runs. The engine has no `try`, so every error ends the case.

use std::ops::Range;

use crate::native::probe::TorchError;
use crate::util::diagnostic::Diagnostic;

pub type Result<T> = std::result::Result<T, Fault>;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum FaultKind {
    Name,
    Attribute,
    Type,
    NotImplemented,
    Value,
    Index,
    Key,
    ZeroDivision,
    Overflow,
    Assertion,
    StopIteration,
    Runtime,
    /// This libtorch lacks the operator, but another supported version has it.
    MissingOperator,
}

pub const EXCEPTIONS: [(&str, FaultKind); 13] = [
    ("NameError", FaultKind::Name),
    ("AttributeError", FaultKind::Attribute),
    ("TypeError", FaultKind::Type),
    ("NotImplementedError", FaultKind::NotImplemented),
    ("ValueError", FaultKind::Value),
    ("IndexError", FaultKind::Index),
    ("KeyError", FaultKind::Key),
    ("ZeroDivisionError", FaultKind::ZeroDivision),
    ("OverflowError", FaultKind::Overflow),
    ("AssertionError", FaultKind::Assertion),
    ("StopIteration", FaultKind::StopIteration),
    ("RuntimeError", FaultKind::Runtime),
    ("Exception", FaultKind::Runtime),
];

impl FaultKind {
    #[cold]
    pub fn because(self, message: impl Into<String>) -> Fault {
        Fault(Box::new((self, Diagnostic::new(message, None))))
    }

    pub fn python_name(self) -> &'static str {
        EXCEPTIONS.iter().find(|(_, kind)| *kind == self).map_or("RuntimeError", |(name, _)| name)
    }

    /// Whether this is a mistake in the scenario's code, as opposed to a failure caused by the values at run time.
    pub fn is_bad_input(self) -> bool {
        matches!(self, FaultKind::Name | FaultKind::Attribute | FaultKind::Type | FaultKind::NotImplemented)
    }
}

/// Boxed, so that a `Result` of a value is no larger than the value.
#[derive(Debug)]
pub struct Fault(Box<(FaultKind, Diagnostic)>);

impl Fault {
    pub fn kind(&self) -> FaultKind {
        self.0.0
    }

    pub fn diagnostic(self) -> Diagnostic {
        self.0.1
    }

    pub fn help(mut self, help: impl Into<Option<String>>) -> Fault {
        self.0.1.help = help.into();
        self
    }

    /// Sets the location unless there is one already, so the innermost expression of the scenario is reported.
    #[cold]
    pub fn at(mut self, span: Option<Range<usize>>) -> Fault {
        self.0.1.span = self.0.1.span.take().or(span);
        self
    }
}

impl From<TorchError> for Fault {
    fn from(error: TorchError) -> Fault {
        FaultKind::Runtime.because(error.0)
    }
}

impl From<tch::TchError> for Fault {
    fn from(error: tch::TchError) -> Fault {
        let message = error.to_string();
        FaultKind::Runtime.because(message.lines().next().unwrap_or_default())
    }
}

/// `fail!(Type, "format {}", arguments)` returns that fault.
macro_rules! fail {
    ($kind:ident, $($message:tt)+) => {
        return Err($crate::engine::fault::FaultKind::$kind.because(format!($($message)+)))
    };
}
pub(super) use fail;
