//! A row of the summary's table, with its evidence.

use maud::{Markup, html};

use super::blocks::{badge, figures, paragraphs};
use super::detail::Detail;
use super::{curves, kernels, source};
use crate::judge::CaseSummary;
use crate::model::{Exit, Layer, Verdict};
use crate::report::curve::outcome;
use crate::report::document::plain;
use crate::report::remarks::remarks;
use crate::report::table::verdict;
use crate::util::Source;

#[derive(Clone, Copy)]
pub struct Case<'a> {
    pub summary: &'a CaseSummary,
    pub detail: &'a Detail,
}

/// One case on one build, or on neighbouring builds where it ends alike. The last stands for them all.
pub struct Row<'a> {
    pub cases: Vec<Case<'a>>,
    /// Absent where the page has no room for its evidence.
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

impl<'a> Case<'a> {
    /// Its entry in an overlay.
    pub fn named(self, name: &str) -> (Markup, &'a Detail) {
        (html! { b { (name) } " " (outcome(self.summary)) }, self.detail)
    }

    /// Its entry among the builds on which it ends alike, where only a leak's rate differs.
    fn named_by_build(self) -> (Markup, &'a Detail) {
        (html! { b { (self.summary.build) } " " (self.leak_rate().unwrap_or_default()) }, self.detail)
    }

    pub fn leak_rate(self) -> Option<String> {
        let memory = &self.summary.memory;
        Some(self.detail.axis.short_rate(memory.trend().rate.filter(|_| memory.verdict == Some(Verdict::Leak))?))
    }

    /// Its source and its kernels.
    pub fn code(self, text: &Source) -> Markup {
        let Case { summary, detail } = self;
        let params: Vec<_> = detail.params.iter().map(|(name, value)| (name.as_str(), plain(value.clone()))).collect();
        html! {
            @if !detail.is_watched { (source::listing(text, summary, detail)) }
            @if !params.is_empty() { (figures(params.iter().map(|(name, value)| (*name, value)))) }
            (source::other_lines(summary, detail))
            (kernels::table(&detail.kernels, summary.device.is_gpu()))
        }
    }
}

impl<'a> Row<'a> {
    pub fn last(&self) -> Case<'a> {
        self.cases[self.cases.len() - 1]
    }

    pub fn urgency(&self) -> Urgency {
        Urgency::of(self.last().summary)
    }

    /// Among several rows of one scenario. Its own charts are of the layers that move, which an overlay may dwarf.
    pub fn folded(&self, text: &Source, names_build: bool, is_open: bool) -> Markup {
        let case = self.last();
        let moves = |layer: Layer| {
            let verdict = case.detail.traces.get(&layer).and_then(|trace| trace.verdict);
            case.summary.memory.layer() == Some(layer) || layer.is_live() && verdict != Some(Verdict::Flat)
        };
        let is_flat = case.summary.memory.verdict == Some(Verdict::Flat);
        html! {
            details.case id=[&self.id] open[is_open] {
                summary {
                    (badge(&verdict(case.summary))) " " b { (case.summary.variant) }
                    @if names_build { " " span { "on " (case.summary.build) } }
                    @if self.cases.len() > 1 { " " span { "and alike since " (self.cases[0].summary.build) } }
                }
                (paragraphs(&remarks(case.summary, false)))
                @if self.cases.len() > 1 {
                    (curves::overlay(self.cases.iter().map(|case| case.named_by_build()).collect(), |layer| {
                        moves(layer) || is_flat && layer.is_live()
                    }))
                } @else {
                    (curves::overlay(vec![case.named("")], moves))
                }
                (case.code(text))
            }
        }
    }
}
