//! The top of the page: the headline, the tallies, and a card for each finding.

use indexmap::IndexMap;
use maud::{Markup, html};

use super::blocks::{badge, figures, paragraphs, tone};
use crate::report::document::{ABSENT, Cell, Grid};

/// Further cards are collapsed.
const MAX_CARDS_SHOWN: usize = 12;
/// These columns of a row are in its card's title.
const IN_TITLE: [&str; 4] = ["case", "variant", "series", "verdict"];

/// A table row's cells, except those that are empty or in the card's title.
pub fn row_figures(grid: &Grid, row: usize) -> Markup {
    let pairs = grid.headings.iter().map(String::as_str).zip(&grid.rows[row]);
    figures(pairs.filter(|(heading, cell)| !IN_TITLE.contains(heading) && cell.0 != ABSENT))
}

/// `link` is the id of the finding's details, further down the page.
pub fn card(verdict: Cell, title: &str, link: Option<String>, remarks: &[String], figures: Markup) -> Markup {
    html! {
        article class={ "card " (tone(verdict.1).unwrap_or_default()) } {
            h3 { (badge(&verdict)) " " @if let Some(id) = link { a href={ "#" (id) } { (title) } } @else { (title) } }
            (paragraphs(remarks))
            (figures)
        }
    }
}

pub fn cards(cards: &[Markup]) -> Markup {
    let (shown, folded) = cards.split_at(cards.len().min(MAX_CARDS_SHOWN));
    html! {
        @for shown in shown { (shown) }
        @if !folded.is_empty() {
            details.more { summary { (folded.len()) " more" } @for folded in folded { (folded) } }
        }
    }
}

/// How many of each verdict there are, in the order given.
pub fn tallies(verdicts: impl Iterator<Item = Cell>) -> Markup {
    let mut counts = IndexMap::new();
    verdicts.for_each(|cell| *counts.entry(cell).or_insert(0) += 1);
    html! { @for ((text, style), count) in counts { (badge(&(format!("{count} {text}"), style))) " " } }
}

/// The counts leave out what was skipped. `only` is the name to use if there is just one, and `plural` is "cases" or "series".
pub fn headline(all: usize, leaking: usize, unanswered: usize, only: &str, plural: &str) -> String {
    match (all, leaking, unanswered) {
        (0, ..) => "Nothing was measured".into(),
        (1, 1, _) => format!("{only} leaks"),
        (1, _, 1) => format!("No verdict for {only}"),
        (1, ..) => format!("No leak in {only}"),
        (_, 1, _) => format!("1 of {all} {plural} leaks"),
        (_, 2.., _) => format!("{leaking} of {all} {plural} leak"),
        (_, _, 0) => format!("No leak in {all} {plural}"),
        _ => format!("No verdict for {unanswered} of {all} {plural}"),
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_headline_says_no_leak_only_if_every_case_has_an_answer() {
        let headline = |all, leaking, unanswered| super::headline(all, leaking, unanswered, "loop", "cases");
        assert_eq!(headline(3, 0, 0), "No leak in 3 cases");
        assert_eq!(headline(3, 0, 1), "No verdict for 1 of 3 cases");
        assert_eq!(headline(3, 2, 1), "2 of 3 cases leak");
        assert_eq!(headline(1, 0, 1), "No verdict for loop");
        assert_eq!(headline(0, 0, 0), "Nothing was measured");
    }
}
