//! Classes, and the search for an attribute through their ancestors.

use std::cell::Cell;
use std::rc::Rc;

use super::{Dict, Key, Named, Str, Value};

const CACHED_SEARCHES: usize = 256;

/// The cached result of a search. It holds positions and no values, so it keeps nothing alive.
#[derive(Clone, Copy)]
struct Search {
    class: u64,
    /// The name's hash, which is long enough to identify it.
    name: u64,
    /// The index of the class in the lineage, and the index of the attribute in that class.
    found: Option<(u16, u32)>,
}

thread_local! {
    static SEARCHES: [Cell<Option<Search>>; CACHED_SEARCHES] = const { [const { Cell::new(None) }; CACHED_SEARCHES] };
    static CLASSES_MADE: Cell<u64> = const { Cell::new(0) };
}

pub struct Class {
    /// Identifies the class. Unlike an address, it is never reused.
    number: u64,
    pub name: Str,
    /// In the order they are searched.
    pub ancestors: Vec<Rc<Class>>,
    /// Changed only through `set` and `remove`.
    pub attributes: Rc<Dict>,
    /// The scenario defined it, not the prelude.
    pub is_scenarios_own: bool,
}

impl Class {
    pub fn new(name: Str, ancestors: Vec<Rc<Class>>, attributes: Rc<Dict>, is_scenarios_own: bool) -> Rc<Class> {
        let number = CLASSES_MADE.replace(CLASSES_MADE.get() + 1);
        Rc::new(Class { number, name, ancestors, attributes, is_scenarios_own })
    }

    pub fn lineage(self: &Rc<Class>) -> impl Iterator<Item = &Rc<Class>> {
        std::iter::once(self).chain(&self.ancestors)
    }

    pub fn descends_from(self: &Rc<Class>, other: &Rc<Class>) -> bool {
        self.lineage().any(|class| Rc::ptr_eq(class, other))
    }

    #[inline]
    pub fn find(self: &Rc<Class>, name: &impl Named) -> Option<Value> {
        let place = (self.number ^ name.text_hash()) as usize % CACHED_SEARCHES;
        let search = SEARCHES.with(|searches| searches[place].get());
        let search = search.filter(|search| (search.class, search.name) == (self.number, name.text_hash()));
        let (depth, position) = search.map_or_else(|| self.search(name, place), |search| search.found)?;
        let owner = usize::from(depth).checked_sub(1).map_or(self, |at| &self.ancestors[at]);
        Some(owner.attributes.borrow().get_index(position as usize)?.1.clone())
    }

    #[cold]
    fn search(self: &Rc<Class>, name: &impl Named, place: usize) -> Option<(u16, u32)> {
        let position_in = |class: &Class| class.attributes.borrow().get_index_of(name);
        let found =
            (0..=u16::MAX).zip(self.lineage()).find_map(|(depth, class)| Some((depth, position_in(class)? as u32)));
        SEARCHES
            .with(|searches| searches[place].set(Some(Search { class: self.number, name: name.text_hash(), found })));
        found
    }

    pub fn set(&self, name: &Str, value: Value) {
        if !self.attributes.borrow().contains_key(name) {
            forget_searches();
        }
        self.attributes.set(Key::name(name), value);
    }

    pub fn remove(&self, name: &Str) -> Option<Value> {
        forget_searches();
        self.attributes.remove(&Key::name(name))
    }
}

fn forget_searches() {
    SEARCHES.with(|searches| searches.iter().for_each(|search| search.set(None)));
}
