//! The findings on a native program, in the terms of its language.

use std::collections::BTreeSet;

use super::wording::size;
use super::{Evidence, Finding, Kind};
use crate::model::{Freed, Growth, Holder, Language, Layer, Release, Site, Verdict};

impl Language {
    fn cure_for_history(self) -> &'static str {
        match self {
            Language::Cpp => {
                "Compute it under `torch::NoGradGuard` or `c10::InferenceMode`, or store its `.detach()` or `.item<float>()`."
            }
            Language::Rust => "Compute it inside `tch::no_grad`, or store its `.detach()` or `.double_value(&[])`.",
            Language::Unknown => {
                "Compute it under `torch::NoGradGuard` in C++ or `tch::no_grad` in Rust, or store its `.detach()`."
            }
        }
    }

    fn ways_to_lose(self) -> &'static str {
        match self {
            Language::Cpp => "a `new` or `malloc` whose result is never freed, or a cycle of `std::shared_ptr`",
            Language::Rust => "`mem::forget`, `Box::leak`, `into_raw`, or a cycle of `Rc` or `Arc`",
            Language::Unknown => "a pointer that is never freed, or a cycle of counted references",
        }
    }
}

impl Evidence<'_> {
    /// `None` for Python and for a scenario.
    pub(super) fn language(&self, site: Option<Site>, layer: Layer) -> Option<Language> {
        let own = site.and_then(|site| self.recording.native_site(site, layer)).map(|native| native.language);
        own.filter(|own| *own != Language::Unknown).or(self.recording.facts.language()).or(own)
    }

    fn graph_grows(&self) -> bool {
        self.recording.facts.examination.as_ref().is_some_and(|examination| examination.graph_grows)
    }

    fn release(&self, site: Option<Site>, layer: Layer) -> Option<&Release> {
        self.recording.native_site(site?, layer)?.release.as_ref()
    }

    /// `rest`, and then what became of the growth, and what would give a better answer.
    fn native_finding(&self, kind: Kind, layer: Layer, site: Option<Site>, rest: String) -> Finding {
        let release = self.release(site, layer).map(|Release { when, by, .. }| match (when, by) {
            (Freed::Never, _) => " It was never freed, not even at exit.".into(),
            (Freed::AtExit, Some(by)) if by.function.is_some() => {
                format!(" It was freed only at exit, by {}.", by.in_words())
            }
            (Freed::AtExit, _) => " It was freed only at exit, by the destructor of a static variable.".into(),
            (Freed::BeforeExit, Some(by)) => format!(" It was freed only at the end, in {}.", by.in_words()),
            (Freed::BeforeExit, None) => " It was freed only at the end.".to_owned(),
        });
        let name = site.and_then(|site| self.recording.memory.sites.get(&site)).filter(|name| name.line == 0);
        let symbols = match (name.filter(|name| !name.file.is_empty()), self.language(site, layer)) {
            (None, _) => "",
            (Some(name), _) if name.function.is_empty() => {
                " To get the function and the line, keep the symbols and the debug information."
            }
            (_, Some(Language::Rust)) => {
                " To get the line and inlined functions, set `debug = true` in the Cargo profile."
            }
            _ => " To get the line and inlined functions, compile with `-g`.",
        };
        self.finding(kind, layer, site, format!("{rest}{}{symbols}", release.unwrap_or_default()))
    }

    pub(super) fn held_natively(&self, kind: Kind, holder: &Holder, language: Language) -> Finding {
        let variable = match Holder::description(&holder.path) {
            Some(rest) if let Some((what, function)) = rest.split_once(" of ") => format!("A {what} of `{function}`"),
            Some(rest) => format!("A {rest}"),
            None => format!("The static variable `{}`", holder.path),
        };
        let storage = holder.stored_in.iter().find(|frame| frame.function.is_some());
        let storage = storage.map(|frame| format!(", in a container whose storage comes from {}", frame.in_words()));
        let keeps = format!("{variable} keeps {}{}{}", size(holder.bytes), self.by_then(), storage.unwrap_or_default());
        let advice = match kind {
            Kind::RetainedHistory => format!(
                "Much of that is autograd's graph, which a tensor that requires grad holds on to. {}",
                language.cure_for_history()
            ),
            Kind::FilledBuffer => {
                "It is a buffer that filled, not a leak. If that is too much, keep fewer or smaller items in it.".into()
            }
            _ => "If that is not intended, clear it, bound its length, or store less in it.".into(),
        };
        // The search knew only single stacks, of which one line has many.
        let kept = || holder.kept.iter().filter(|kept| kept.layer == holder.layer);
        let bytes = |is_beside: &dyn Fn(Site) -> bool| {
            kept().filter(|own| is_beside(own.site)).map(|own| own.bytes).sum::<i64>()
        };
        let sites = BTreeSet::from_iter(kept().map(|kept| kept.site));
        let site = sites.into_iter().max_by_key(|site| {
            (bytes(&|other| self.recording.memory.are_on_one_line(other, *site)), bytes(&|other| other == *site))
        });
        self.native_finding(kind, holder.layer, site.or(Some(holder.main_site)), format!("{keeps}. {advice}"))
    }

    /// The search reads only what looks like a pointer, so nothing is called lost that was seen to be freed.
    pub(super) fn lost_natively(&self, largest: &Growth, language: Language) -> Finding {
        let Growth { site, layer, .. } = *largest;
        let is_never_freed = self.release(Some(site), layer).is_some_and(|release| release.when == Freed::Never);
        let tensors_grow = self.growth.iter().any(|growth| growth.layer != Layer::Heap);
        // A tensor that the user has lost was allocated in libtorch too, but its handle in the user's own code.
        let is_in_library = |growth: &Growth| self.recording.native_frame(growth.site, growth.layer).is_some();
        let (kind, rest) = match () {
            _ if !is_never_freed => return self.unexamined_natively(layer, Some(site), language),
            _ if self.graph_grows() => (
                Kind::GraphCycle,
                format!(
                    "No variable leads to it, and nodes of autograd's graph grow with it. Look for a backward pass that creates \
                     a graph, an in-place change to a tensor that requires grad, {}.",
                    language.ways_to_lose()
                ),
            ),
            _ if !tensors_grow && self.growth.iter().all(is_in_library) => (
                Kind::LibraryLoss,
                "No variable leads to it, so that library has lost it or has it in a cache that has not filled, unless it \
                 gave it to your code to free."
                    .into(),
            ),
            _ => (Kind::NeverFreed, format!("No variable was found that leads to it. Look for {}.", language.ways_to_lose())),
        };
        self.native_finding(kind, layer, Some(site), rest)
    }

    pub(super) fn unexamined_natively(&self, layer: Layer, site: Option<Site>, language: Language) -> Finding {
        let is_freed = self.release(site, layer).is_some_and(|release| release.when != Freed::Never);
        let unknown = "The variable that holds it was not identified.";
        let (kind, rest) = match () {
            _ if !layer.is_live() => (Kind::Unexamined, "Stacks are known only for what comes from malloc.".into()),
            _ if self.graph_grows() => (
                if is_freed && !self.is(Verdict::Plateau) { Kind::RetainedHistory } else { Kind::Unexamined },
                format!(
                    "{unknown} Nodes of autograd's graph grow with it, as when a tensor that requires grad is kept. {}",
                    language.cure_for_history()
                ),
            ),
            _ => (Kind::Unexamined, unknown.to_owned()),
        };
        self.native_finding(kind, layer, site, rest)
    }
}
