//! The page of an analysis.

use maud::html;

use super::blocks::block;
use super::chart::panels;
use super::findings::{card, cards, headline, row_figures, tallies};
use super::{Page, Section};
use crate::model::Verdict;
use crate::report::chart::memory;
use crate::report::document::Block;
use crate::report::log::{Account, SeriesAccount};

pub fn of_log(account: &Account) -> Page {
    let (table, mut urgent) = (account.table(), Vec::from_iter(account.series.iter().enumerate()));
    let order = [Verdict::Leak, Verdict::Inconclusive, Verdict::Plateau, Verdict::Flat];
    urgent.sort_by_key(|(_, series)| order.iter().position(|verdict| *verdict == series.verdict));
    let card = |&(row, series): &(usize, &SeriesAccount)| {
        let remarks = Vec::from_iter(series.assurance.iter().chain(&series.remarks).cloned());
        card(series.verdict.cell(), &series.name, None, &remarks, row_figures(&table, row))
    };
    let findings = html! { (cards(&Vec::from_iter(urgent.iter().map(card)))) (block(&account.reading())) };
    let charts = Vec::from_iter(urgent.iter().flat_map(|(_, series)| memory::of_log(series)));
    let mut sections =
        vec![Section::new("findings", "Findings", findings), Section::new("curves", "Curves", panels(&[], &charts))];
    sections.extend((urgent.len() > 1).then(|| Section::new("series", "Series", block(&Block::Table(table)))));

    let count = |verdict| urgent.iter().filter(|(_, series)| series.verdict == verdict).count();
    let only = urgent.first().map_or("", |(_, series)| &series.name);
    Page {
        subject: account.log.clone(),
        headline: headline(urgent.len(), count(Verdict::Leak), count(Verdict::Inconclusive), only, "series"),
        tallies: tallies(urgent.iter().map(|(_, series)| series.verdict.cell())),
        sections,
    }
}
