//! Immutable strings that know their hash, since every attribute access looks one up.

use std::cell::RefCell;
use std::fmt;
use std::hash::{BuildHasher, Hash, Hasher};
use std::ops::Deref;
use std::rc::Rc;

use rustc_hash::{FxBuildHasher, FxHashSet};

#[derive(Clone)]
pub struct Str(Rc<(u64, Box<str>)>);

impl Str {
    /// For the text in code: all equal ones are one object, and so compare by their address.
    pub fn interned(text: &str) -> Str {
        thread_local! {
            static KNOWN: RefCell<FxHashSet<Str>> = RefCell::default();
        }
        let text = Str::from(text);
        KNOWN.with_borrow_mut(|known| {
            known.insert(text.clone());
            known.get(&text).cloned().unwrap_or(text)
        })
    }
}

impl From<&str> for Str {
    fn from(text: &str) -> Str {
        Str(Rc::new((FxBuildHasher.hash_one(text), text.into())))
    }
}

impl Deref for Str {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        &self.0.1
    }
}

impl AsRef<str> for Str {
    fn as_ref(&self) -> &str {
        self
    }
}

impl PartialEq for Str {
    #[inline]
    fn eq(&self, other: &Str) -> bool {
        Rc::ptr_eq(&self.0, &other.0) || self.0 == other.0
    }
}

impl Eq for Str {}

impl Hash for Str {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.0);
    }
}

/// Looks up a `Str` by its text, without making one.
pub struct Name<'a>(pub &'a str);

impl Hash for Name<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(FxBuildHasher.hash_one(self.0));
    }
}

impl fmt::Display for Str {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self)
    }
}
