//! The arguments of a call, and their matching to a builtin's parameters.

use smallvec::SmallVec;

use crate::engine::fault::{Fault, FaultKind, Result, fail};
use crate::engine::value::{Str, Value};
use crate::util::diagnostic::suggest_or_list;

/// Arguments on the interpreter's stack, from `base` to the top. The last ones are the values of `keywords`.
#[derive(Clone, Copy)]
pub struct Stacked<'a> {
    pub base: usize,
    pub keywords: &'a [Str],
}

type Keywords = SmallVec<[(Str, Value); 2]>;

#[derive(Default)]
pub struct Args {
    pub positional: SmallVec<[Value; 4]>,
    pub keywords: Keywords,
}

impl<const N: usize> From<[Value; N]> for Args {
    fn from(values: [Value; N]) -> Args {
        Args { positional: values.into_iter().collect(), keywords: Keywords::new() }
    }
}

impl Args {
    pub fn after(mut self, receiver: Value) -> Args {
        self.positional.insert(0, receiver);
        self
    }

    pub fn take_keyword(&mut self, name: &str) -> Option<Value> {
        let index = self.keywords.iter().position(|(key, _)| &**key == name)?;
        Some(self.keywords.remove(index).1)
    }

    /// One value for each name, by position or keyword. Those after the first `required` may be absent.
    pub fn optional<const N: usize>(self, names: [&str; N], required: usize) -> Result<[Option<Value>; N]> {
        if self.positional.len() > N {
            fail!(
                Type,
                "this function takes at most {N} arguments ({}), not {}",
                names.join(", "),
                self.positional.len()
            );
        }
        let mut given = self.positional.into_iter();
        let mut values = names.map(|_| given.next());
        for (key, value) in self.keywords {
            let index = names
                .iter()
                .position(|name| *name == &*key)
                .ok_or_else(|| unknown_keyword("this function", &key, &names))?;
            if values[index].replace(value).is_some() {
                fail!(Type, "the argument `{key}` is given twice");
            }
        }
        match values[..required].iter().position(Option::is_none) {
            Some(index) => fail!(Type, "the argument `{}` is missing", names[index]),
            None => Ok(values),
        }
    }

    /// Like `optional`, with `None` for what is absent.
    pub fn bind<const N: usize>(self, names: [&str; N], required: usize) -> Result<[Value; N]> {
        Ok(self.optional(names, required)?.map(Option::unwrap_or_default))
    }

    pub fn exactly<const N: usize>(self, names: [&str; N]) -> Result<[Value; N]> {
        self.bind(names, N)
    }

    pub fn single(self) -> Result<Value> {
        self.exactly(["value"]).map(|[value]| value)
    }

    /// The positional arguments, once the known keywords have been taken.
    pub fn rest(self) -> Result<SmallVec<[Value; 4]>> {
        match self.keywords.first() {
            Some((key, _)) => fail!(Type, "this function takes no argument `{key}`"),
            None => Ok(self.positional),
        }
    }
}

/// Appends the keywords' values to `values`, and returns their names.
pub fn split_keywords(keywords: Keywords, values: &mut impl Extend<Value>) -> SmallVec<[Str; 4]> {
    let names = keywords.iter().map(|(name, _)| name.clone()).collect();
    values.extend(keywords.into_iter().map(|(_, value)| value));
    names
}

pub fn unknown_keyword(callee: &str, keyword: &str, known: &[impl AsRef<str>]) -> Fault {
    FaultKind::Type.because(format!("{callee} takes no argument `{keyword}`")).help(suggest_or_list(keyword, known))
}
