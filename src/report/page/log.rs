//! The page of an analysis.

use maud::html;

use super::blocks::block;
use super::findings::{Card, Count, cards, row_figures, tallies};
use super::{Page, Section, curves};
use crate::model::Verdict;
use crate::report::curve::meaning;
use crate::report::log::{Account, SeriesAccount};

pub fn of_log(account: &Account) -> Page {
    let mut urgent: Vec<_> = account.series.iter().collect();
    let order = [Verdict::Leak, Verdict::Inconclusive, Verdict::Plateau, Verdict::Flat];
    urgent.sort_by_key(|series| order.iter().position(|verdict| *verdict == series.verdict));
    let card = |series: &&SeriesAccount| Card {
        verdict: series.verdict_cell(),
        title: series.name.clone(),
        link: None,
        remarks: series.assurance.iter().chain(&series.remarks).cloned().collect(),
        figures: row_figures(&Account::columns(), &series.row()),
    };
    let chart = |series: &&SeriesAccount| {
        let about = if series.has_unit { series.layer.map(meaning) } else { Some("no unit given") };
        let note = format!("{}{}", series.outcome, about.map(|about| format!("; {about}")).unwrap_or_default());
        curves::charts(&series.name, note, &[Some(&series.trace)], series.axis, series.has_unit)
    };
    let findings = html! { (cards(&Vec::from_iter(urgent.iter().map(card)))) (block(&account.reading())) };
    let mut sections = vec![
        Section::new("findings", "Findings", findings),
        Section::new("curves", "Curves", curves::panels(&[], urgent.iter().flat_map(chart))),
    ];
    sections.extend((urgent.len() > 1).then(|| Section::new("series", "Series", block(&account.table()))));

    let count = |verdict| urgent.iter().filter(|series| series.verdict == verdict).count();
    let count = Count { all: urgent.len(), leaking: count(Verdict::Leak), unanswered: count(Verdict::Inconclusive) };
    Page {
        subject: account.log.clone(),
        headline: count.headline(urgent.first().map_or("", |series| &series.name), "series"),
        tallies: tallies(urgent.iter().map(|series| series.verdict_cell())),
        sections,
    }
}
