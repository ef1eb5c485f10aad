//! Immutable strings that cache their hash, since every attribute access needs it.

use std::cell::{Cell, RefCell};
use std::fmt;
use std::hash::{Hash, Hasher};
use std::ops::Deref;
use std::rc::Rc;

use indexmap::{Equivalent, IndexMap};
use rustc_hash::{FxBuildHasher, FxHashSet, FxHasher};

use super::Key;

#[derive(Clone)]
pub struct Str(Rc<Text>);

struct Text {
    hash: u64,
    text: Box<str>,
    /// The index at which `look_up` last found this string in a map.
    position: Cell<usize>,
}

impl Str {
    /// For names and literals in code. Equal strings share one object, so comparing their addresses is enough.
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

    /// Tries the last index first, since a name is usually looked up on objects of one class with the same layout.
    #[inline]
    pub fn look_up<'a, K, V>(&self, map: &'a IndexMap<K, V, FxBuildHasher>) -> Option<&'a V>
    where
        Str: Equivalent<K>,
    {
        match map.get_index(self.0.position.get()) {
            Some((key, value)) if self.equivalent(key) => Some(value),
            _ => self.search(map),
        }
    }

    #[inline(never)]
    fn search<'a, K, V>(&self, map: &'a IndexMap<K, V, FxBuildHasher>) -> Option<&'a V>
    where
        Str: Equivalent<K>,
    {
        let (position, _, value) = map.get_full(self)?;
        self.0.position.set(position);
        Some(value)
    }
}

impl From<&str> for Str {
    fn from(text: &str) -> Str {
        Str(Rc::new(Text { hash: Name(text).text_hash(), text: text.into(), position: Cell::new(0) }))
    }
}

impl Deref for Str {
    type Target = str;

    #[inline]
    fn deref(&self) -> &str {
        &self.0.text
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
        Rc::ptr_eq(&self.0, &other.0) || (self.0.hash == other.0.hash && self.0.text == other.0.text)
    }
}

impl Eq for Str {}

impl Hash for Str {
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.0.hash);
    }
}

/// Looks up a `Str` by its text, without making one.
pub struct Name<'a>(pub &'a str);

impl Hash for Name<'_> {
    #[inline]
    fn hash<H: Hasher>(&self, state: &mut H) {
        state.write_u64(self.text_hash());
    }
}

/// A `Str` or a `Name`.
pub trait Named: Hash + Equivalent<Key> {
    fn text_hash(&self) -> u64;
}

impl Named for Str {
    #[inline]
    fn text_hash(&self) -> u64 {
        self.0.hash
    }
}

impl Named for Name<'_> {
    /// Inlined, so that a literal's is computed at compile time.
    #[inline(always)]
    fn text_hash(&self) -> u64 {
        let mut hasher = FxHasher::default();
        hasher.write(self.0.as_bytes());
        hasher.finish()
    }
}

impl fmt::Display for Str {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.pad(self)
    }
}
