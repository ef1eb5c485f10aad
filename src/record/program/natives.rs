//! Names what a native program's processes report as addresses: its sites, its variables, and who frees its growth.
//!
//! In the process a site is a whole stack. Here all stacks with the same frame of the user's and the same operator
//! become one site, as a line is in Python.

use std::cell::RefCell;
use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use serde::Deserialize;

use super::own_code::{is_own_call, is_own_object};
use crate::engine::Catalogue;
use crate::model::{Address, Frame, Freed, HolderCandidate, Language, Release, SiteName};
use crate::native::shared_counters::Place;
use crate::native::stack_log::StackLog;
use crate::native::symbols::{Call, Symbols, name_of};

/// What a process says of a stack.
#[derive(Clone, Copy, Deserialize)]
pub enum Fate {
    Grows,
    /// Under this other stack.
    Freed(u32),
}

pub struct Natives {
    pub symbols: Symbols,
    /// The folder of the first libtorch that was loaded.
    pub libtorch: Option<PathBuf>,
    /// By stack, each with its process.
    pub fates: HashMap<u32, (u32, Fate)>,
    /// The processes that had something growing, and were not killed.
    pub exited: Vec<u32>,
    known: RefCell<Known>,
}

#[derive(Default)]
struct Known {
    by_stack: HashMap<u32, (SiteName, Language)>,
    first_places: HashMap<SiteName, Place>,
    is_own: HashMap<u32, bool>,
}

/// The user's innermost frame of a stack.
struct Own {
    /// The index of its address.
    at: usize,
    frame: Frame,
    language: Language,
}

impl Natives {
    pub fn new() -> io::Result<Natives> {
        let (libtorch, fates, exited, known) = Default::default();
        Ok(Natives { symbols: Symbols::new(StackLog::create(None)?), libtorch, fates, exited, known })
    }

    fn is_in_own_object(&self, address: &Address) -> bool {
        let is_own = || is_own_object(&self.symbols.object(address.object), self.libtorch.as_deref());
        *self.known.borrow_mut().is_own.entry(address.object).or_insert_with(is_own)
    }

    fn own(&self, stack: &[Address]) -> Option<Own> {
        let in_own_objects = || stack.iter().enumerate().filter(|(_, address)| self.is_in_own_object(address));
        in_own_objects().find_map(|(at, address)| {
            let calls = self.symbols.calls(*address);
            let call = calls.iter().find(|call| is_own_call(call).unwrap_or(true))?;
            // The outermost frame is `_start`, which is no more the user's for having lost its name.
            (at + 1 < stack.len() || call.symbol.is_some()).then(|| Own {
                at,
                frame: call.frame(),
                language: language_of(call),
            })
        })
    }

    /// The outermost one that the user's frame has called.
    fn operator(&self, called: &[Address]) -> Option<String> {
        let is_in_libtorch = |address: &&Address| name_of(&self.symbols.object(address.object)).starts_with("libtorch");
        called.iter().rev().filter(is_in_libtorch).find_map(|address| {
            let calls = self.symbols.calls(*address);
            calls.iter().rev().find_map(|call| operator_of(call.symbol.as_deref()?))
        })
    }

    /// Its file has its whole path.
    pub fn site(&self, stack: u32) -> (SiteName, Language) {
        if let Some(known) = self.known.borrow().by_stack.get(&stack) {
            return known.clone();
        }
        let addresses = self.symbols.log.stack(stack);
        let own = self.own(&addresses);
        let operator =
            self.operator(&addresses[..own.as_ref().map_or(addresses.len(), |own| own.at)]).unwrap_or_default();
        let named = match own {
            Some(Own { frame: Frame { file, line, function, .. }, language, .. }) => {
                (SiteName { file, line, operator, function: function.unwrap_or_default() }, language)
            }
            None => (SiteName { operator, ..SiteName::default() }, Language::Unknown),
        };
        self.known.borrow_mut().by_stack.insert(stack, named.clone());
        named
    }

    /// The one place that stands for all with the same name.
    pub fn joined(&self, place: Place) -> Place {
        let Some((name, _)) = place.stack().map(|stack| self.site(stack)) else { return place };
        *self.known.borrow_mut().first_places.entry(name).or_insert(place)
    }

    /// As far as the stacks that were named show it.
    pub fn language(&self) -> Language {
        let is_seen = |wanted: &Language| self.known.borrow().by_stack.values().any(|(_, language)| language == wanted);
        [Language::Rust, Language::Cpp].into_iter().find(is_seen).unwrap_or(Language::Unknown)
    }

    pub fn frames(&self, stack: u32) -> Vec<Frame> {
        self.symbols.frames(self.symbols.log.stack(stack))
    }

    pub fn release(&self, stack: u32) -> Option<Release> {
        let freeing = match *self.fates.get(&stack)? {
            (_, Fate::Freed(freeing)) => freeing,
            (pid, Fate::Grows) => {
                return self.exited.contains(&pid).then_some(Release {
                    when: Freed::Never,
                    by: None,
                    stack: Vec::new(),
                });
            }
        };
        let addresses = self.symbols.log.stack(freeing);
        let is_exit = |address: &Address| {
            self.symbols.calls(*address).iter().any(|call| matches!(call.symbol.as_deref(), Some("exit" | "__GI_exit")))
        };
        let exit = addresses.iter().position(is_exit);
        let by = self.own(&addresses).filter(|own| exit.is_none_or(|exit| own.at < exit)).map(|own| own.frame);
        let when = if exit.is_some() { Freed::AtExit } else { Freed::BeforeExit };
        Some(Release { when, by, stack: self.frames(freeing) })
    }

    /// A variable without a name gets a description in angle brackets.
    pub fn name_variable(&self, candidate: &mut HolderCandidate) {
        let Some(variable) = candidate.variable.take() else { return };
        let (address, is_own) = (variable.address, self.is_in_own_object(&variable.address));
        let (object, calls) = (name_of(&self.symbols.object(address.object)), self.symbols.calls(address));
        let last = self.symbols.calls(Address { offset: address.offset.saturating_add(variable.span), ..address });
        let is_one_variable = last[0].symbol == calls[0].symbol;
        let outermost_own = calls.iter().rfind(|call| is_own && is_own_call(call) == Some(true));
        candidate.name = match variable.is_local {
            _ if variable.is_thread_local => format!("<a thread-local variable in {object}>"),
            true => outermost_own
                .and_then(Call::function)
                .map_or("<a local variable>".into(), |function| format!("<a local variable of {function}>")),
            false => calls[0]
                .function()
                .filter(|_| is_own && is_one_variable)
                .unwrap_or(format!("<a static variable in {object}>")),
        };
        candidate.path = candidate.name.clone();
        candidate.stored_in = self.own(&self.symbols.log.stack(variable.storage)).map(|own| own.frame);
        candidate.line = candidate.stored_in.as_ref().map(|frame| frame.line).filter(|line| *line > 0);
    }

    pub fn note_libtorch(&mut self, object: u32) -> Option<&Path> {
        let folder = self.symbols.object(object).canonicalize().ok()?.parent()?.to_owned();
        Some(self.libtorch.get_or_insert(folder))
    }
}

fn language_of(call: &Call) -> Language {
    match &call.source {
        _ if call.is_rust() => Language::Rust,
        Some((file, _)) if file.extension() == Some("rs".as_ref()) => Language::Rust,
        _ if call.symbol.is_some() => Language::Cpp,
        _ => Language::Unknown,
    }
}

/// Each operator is called through `at::_ops::NAME_OVERLOAD::call`, and both of those parts may hold underscores.
fn operator_of(symbol: &str) -> Option<String> {
    if symbol.starts_with("_ZN5torch8autograd6Engine") || symbol.starts_with("_ZN5torch8autograd8backward") {
        return Some("backward".into());
    }
    let rest = symbol.strip_prefix("_ZN2at4_ops")?;
    let (length, rest) = rest.split_at(rest.find(|letter: char| !letter.is_ascii_digit())?);
    let both = rest.get(..length.parse().ok()?)?;
    let mut names = [both].into_iter().chain(both.rmatch_indices('_').map(|(at, _)| &both[..at]));
    Some(format!("aten::{}", names.find(|name| Catalogue::default().has_operator(name)).unwrap_or(both)))
}

#[cfg(test)]
mod tests {
    #[test]
    fn an_operator_is_named_without_its_overload() {
        for (class, operator) in [
            ("mm", "mm"),
            ("add__Tensor", "add_"),
            ("sum_dim_IntList", "sum"),
            ("max_pool2d", "max_pool2d"),
            ("unheard", "unheard"),
        ] {
            let symbol = format!("_ZN2at4_ops{}{class}4callERKNS_6TensorE", class.len());
            assert_eq!(super::operator_of(&symbol), Some(format!("aten::{operator}")));
        }
        assert_eq!(super::operator_of("_ZN2at6native2mmEv"), None);
    }
}
