//! The page of a bisect: its plot, and then its report.

use maud::html;

use super::blocks::block;
use super::{Page, Section, chart};
use crate::report::chart::Chart;
use crate::report::chart::bisection::LEGEND;
use crate::report::document::Block;

/// `blocks` begin with the headline, and each further heading begins a section.
pub fn of_bisection(scenario: &str, blocks: &[Block], charts: &[Chart]) -> Page {
    let (mut headline, mut sections) = (String::new(), Vec::new());
    for (at, part) in blocks.chunk_by(|_, next| !matches!(next, Block::Heading(..))).enumerate() {
        let [Block::Heading(_, title), rest @ ..] = part else { continue };
        let body = html! {
            @if at == 0 { (chart::panels(&LEGEND.map(|name| html! { (name) }), charts)) }
            @for part in rest { (block(part)) }
        };
        if at == 0 {
            headline = title.clone();
        }
        sections.push(Section::new(&format!("part-{at}"), if at == 0 { "Result" } else { title }, body));
    }
    Page { subject: format!("bisect of {scenario}"), headline, tallies: html! {}, sections }
}
