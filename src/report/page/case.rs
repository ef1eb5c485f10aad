//! A row of the summary's table, with its charts, source and kernels.

use maud::{Markup, html};

use super::blocks::{badge, figures, paragraphs};
use super::{chart, kernels, peak, source};
use crate::judge::CaseSummary;
use crate::model::{Exit, Layer, Verdict};
use crate::report::detail::CaseView;
use crate::report::document::plain;
use crate::report::remarks::remarks;
use crate::util::Source;

/// One case on one build, or on neighbouring builds with the same result. The last build represents them all.
pub struct CaseRow<'a> {
    pub cases: Vec<CaseView<'a>>,
    /// The id of its details, unless the page has no room for them.
    pub id: Option<String>,
}

/// How soon a reader should see a case.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Urgency {
    Finding,
    NoAnswer,
    ExpectedLeak,
    Plateau,
    Flat,
    Skipped,
}

impl Urgency {
    pub fn of(case: &CaseSummary) -> Urgency {
        match (case.exit(), case.memory.verdict) {
            (None, _) => Urgency::Skipped,
            (Some(Exit::Finding), _) => Urgency::Finding,
            (Some(Exit::Clean), Some(Verdict::Leak)) => Urgency::ExpectedLeak,
            (Some(Exit::Clean), Some(Verdict::Plateau)) => Urgency::Plateau,
            (Some(Exit::Clean), Some(Verdict::Flat)) => Urgency::Flat,
            _ => Urgency::NoAnswer,
        }
    }
}

impl CaseView<'_> {
    /// Its source and its kernels.
    pub(super) fn code(self, text: &Source) -> Markup {
        let CaseView { summary, detail } = self;
        let params: Vec<_> = detail.params.iter().map(|(name, value)| (name.as_str(), plain(value.clone()))).collect();
        html! {
            @if !detail.is_watched { (source::listing(text, summary, detail)) }
            @if !params.is_empty() { (figures(params.iter().map(|(name, value)| (*name, value)))) }
            (source::other_lines(summary, detail))
            (source::stack(summary))
            (peak::section(self))
            (kernels::table(&detail.kernels, summary.device.is_gpu()))
        }
    }
}

impl<'a> CaseRow<'a> {
    pub fn last(&self) -> CaseView<'a> {
        self.cases[self.cases.len() - 1]
    }

    pub fn urgency(&self) -> Urgency {
        Urgency::of(self.last().summary)
    }

    /// A collapsible section. It charts the layers that change, which the scenario's overlay may make too small to see.
    pub fn folded(&self, text: &Source, names_build: bool, is_open: bool) -> Markup {
        let case = self.last();
        let moves = |layer: Layer| {
            let verdict = case.detail.traces.get(&layer).and_then(|trace| trace.verdict);
            case.summary.memory.layer() == Some(layer) || layer.is_live() && verdict != Some(Verdict::Flat)
        };
        let compares_flat_builds = self.cases.len() > 1 && case.summary.memory.verdict == Some(Verdict::Flat);
        let is_drawn = |layer: Layer| moves(layer) || compares_flat_builds && layer.is_live();
        let name = |case: CaseView| html! { b { (case.summary.build) } " " (case.leak_rate().unwrap_or_default()) };
        html! {
            details.case id=[&self.id] open[is_open] {
                summary {
                    (badge(&case.summary.verdict_cell())) " " b { (case.summary.variant) }
                    @if names_build { " " span { "on " (case.summary.build) } }
                    @if self.cases.len() > 1 { " " span { "with the same result since " (self.cases[0].summary.build) } }
                }
                (paragraphs(&remarks(case.summary, false)))
                (chart::overlay(&self.cases, name, is_drawn))
                (case.code(text))
            }
        }
    }
}
