//! Which lines held the memory: over the run, and at its highest point.

use maud::{Markup, html};

use super::chart::panels;
use super::source::{bar, shortened};
use crate::report::chart::memory;
use crate::report::detail::CaseView;
use crate::util::units;

const MAX_LINES: usize = 8;

pub fn section(CaseView { summary, detail }: CaseView) -> Markup {
    let names = Vec::from_iter(detail.by_line.iter().map(|(place, _)| html! { (place) }));
    let traces = Vec::from_iter(detail.by_line.iter().map(|(_, trace)| trace));
    html! {
        @if !traces.is_empty() {
            h4 { "Memory by line" @if let [only] = &names[..] { " " span { (only) } } }
            (panels(&names, &[memory::by_line(&traces, summary.axis)]))
        }
        @for peak in &summary.memory.peaks {
            h4 { "At the peak " span { (peak.height(summary)) } }
            table.source.sites {
                thead { tr { th { "allocated at" } th {} th.n { "in use then" } } }
                tbody {
                    @for line in peak.lines.iter().take(MAX_LINES) {
                        tr {
                            th { (line.place()) }
                            td.code { (shortened(line.code.as_deref().unwrap_or(&line.operator))) }
                            td.live style=[bar(line.bytes as f64, peak.lines[0].bytes as f64)] { (units::bytes(line.bytes as f64)) }
                        }
                    }
                }
            }
        }
    }
}
