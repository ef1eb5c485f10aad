//! The tables and paragraphs of the terminal, as HTML.

use anstyle::Style;
use maud::{Markup, html};

use crate::report::document::{Block, Cell, Grid, spans};
use crate::util::terminal::{BAD, DOUBTFUL, GOOD};

/// These columns follow the first, so that a phone shows the answer without scrolling.
const LEADING: [&str; 5] = ["variant", "torch", "metric", "verdict", "outcome"];

/// The CSS class for a terminal style.
pub fn tone(style: Style) -> Option<&'static str> {
    [(BAD, "bad"), (GOOD, "good"), (DOUBTFUL, "doubtful")]
        .into_iter()
        .find(|(known, _)| *known == style)
        .map(|known| known.1)
}

pub fn badge((text, style): &Cell) -> Markup {
    html! { span class={ "badge " (tone(*style).unwrap_or_default()) } { (text) } }
}

pub fn prose(text: &str) -> Markup {
    html! { @for (part, is_code) in spans(text) { @if is_code { code { (part) } } @else { (part) } } }
}

pub fn paragraphs(texts: &[String]) -> Markup {
    html! { @for text in texts { p { (prose(text)) } } }
}

/// Lets a table that is wider than the screen scroll on its own, also with the keyboard.
pub fn scrolling(table: Markup) -> Markup {
    html! { div.scrolls tabindex="0" { (table) } }
}

/// `link` gives the id that a row's first cell links to.
pub fn table(Grid { headings, numbers, rows }: &Grid, link: impl Fn(usize) -> Option<String>) -> Markup {
    let class = |at: usize| numbers.contains(&at).then_some("n");
    let mut order: Vec<_> = (0..headings.len()).collect();
    order.sort_by_key(|at| *at > 0 && !LEADING.contains(&headings[*at].as_str()));
    scrolling(html! {
        table.plain {
            thead { tr { @for &at in &order { th class=[class(at)] { (headings[at]) } } } }
            tbody {
                @for (row, cells) in rows.iter().enumerate() {
                    tr {
                        @for (at, cell) in order.iter().map(|at| (*at, &cells[*at])) {
                            td class=[class(at).or(tone(cell.1))] {
                                @if let Some(id) = link(row).filter(|_| at == 0) {
                                    a href={ "#" (id) } { (cell.0) }
                                } @else { (cell.0) }
                            }
                        }
                    }
                }
            }
        }
    })
}

pub fn block(block: &Block) -> Markup {
    match block {
        Block::Heading(_, text) => html! { h3 { (text) } },
        Block::Paragraph(text) => html! { p.note { (prose(text)) } },
        Block::Remarks(title, texts) => html! { article.card { h3 { (title) } (paragraphs(texts)) } },
        Block::Table(grid) => table(grid, |_| None),
        Block::Code(_, text) => html! { pre { (text) } },
    }
}

/// Names with their values, in a line that wraps.
pub fn figures<'a>(pairs: impl Iterator<Item = (&'a str, &'a Cell)>) -> Markup {
    html! {
        dl.figures {
            @for (name, (text, style)) in pairs { div { dt { (name) } dd class=[tone(*style)] { (text) } } }
        }
    }
}
