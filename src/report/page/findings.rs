//! The top of the page: the headline, the tallies, and a card for each finding.

use indexmap::IndexMap;
use maud::{Markup, html};

use super::blocks::{badge, figures, paragraphs, tone};
use crate::report::document::{ABSENT, Cell, Grid};

/// Further cards are collapsed.
const MAX_CARDS_SHOWN: usize = 12;
/// These columns of a row are in its card's title.
const IN_TITLE: [&str; 4] = ["case", "variant", "series", "verdict"];

pub struct Card {
    pub verdict: Cell,
    pub title: String,
    /// The id of its details, further down the page.
    pub link: Option<String>,
    pub remarks: Vec<String>,
    pub figures: Markup,
}

/// A table row's cells, except those that are empty or in the card's title.
pub fn row_figures(grid: &Grid, row: usize) -> Markup {
    let pairs = grid.headings.iter().map(String::as_str).zip(&grid.rows[row]);
    figures(pairs.filter(|(heading, cell)| !IN_TITLE.contains(heading) && cell.0 != ABSENT))
}

pub fn cards(cards: &[Card]) -> Markup {
    let card = |card: &Card| {
        html! {
            article class={ "card " (tone(card.verdict.1).unwrap_or_default()) } {
                h3 {
                    (badge(&card.verdict)) " "
                    @if let Some(id) = &card.link { a href={ "#" (id) } { (card.title) } } @else { (card.title) }
                }
                (paragraphs(&card.remarks))
                (card.figures)
            }
        }
    };
    let (shown, folded) = cards.split_at(cards.len().min(MAX_CARDS_SHOWN));
    html! {
        @for shown in shown { (card(shown)) }
        @if !folded.is_empty() {
            details.more { summary { (folded.len()) " more" } @for folded in folded { (card(folded)) } }
        }
    }
}

/// How many of each verdict there are, in the order given.
pub fn tallies(verdicts: impl Iterator<Item = Cell>) -> Markup {
    let mut counts = IndexMap::new();
    verdicts.for_each(|cell| *counts.entry(cell).or_insert(0) += 1);
    html! { @for ((text, style), count) in counts { (badge(&(format!("{count} {text}"), style))) " " } }
}

/// Counts cases or series, except the skipped ones.
pub struct Count {
    pub all: usize,
    pub leaking: usize,
    pub unanswered: usize,
}

impl Count {
    /// `only` is the name to use if there is just one. `plural` is "cases" or "series".
    pub fn headline(&self, only: &str, plural: &str) -> String {
        let Count { all, leaking, unanswered } = *self;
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
}

#[cfg(test)]
mod tests {
    use super::Count;

    #[test]
    fn the_headline_says_no_leak_only_if_every_case_has_an_answer() {
        let headline = |all, leaking, unanswered| Count { all, leaking, unanswered }.headline("loop", "cases");
        assert_eq!(headline(3, 0, 0), "No leak in 3 cases");
        assert_eq!(headline(3, 0, 1), "No verdict for 1 of 3 cases");
        assert_eq!(headline(3, 2, 1), "2 of 3 cases leak");
        assert_eq!(headline(1, 0, 1), "No verdict for loop");
        assert_eq!(headline(0, 0, 0), "Nothing was measured");
    }
}
