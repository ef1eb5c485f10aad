//! Code with bytes and time beside each line: the scenario's source, or the lines of other files.

use maud::{Markup, html};

use crate::judge::CaseSummary;
use crate::model::{Axis, Verdict};
use crate::report::detail::{Detail, LineFigures, label};
use crate::util::{Source, units};

/// For a longer file, only the lines with figures are shown, with `CONTEXT` lines around them.
const MAX_LINES_IN_FULL: usize = 30;
const CONTEXT: u32 = 2;
const MAX_LINES: usize = 300;
const MAX_OTHER_LINES: usize = 20;
const LONGEST_LINE: usize = 400;

/// The style that draws a bar in a cell, in proportion to the largest figure.
pub fn bar(figure: f64, largest: f64) -> Option<String> {
    let percent = (100.0 * figure / largest).round();
    (percent >= 1.0).then(|| format!("--bar:{percent}%"))
}

pub fn shortened(code: &str) -> String {
    let end = code.floor_char_boundary(LONGEST_LINE);
    format!("{}{}", &code[..end], if end < code.len() { "…" } else { "" })
}

/// The columns of figures.
struct Columns {
    axis: Axis,
    is_plateau: bool,
    most_growth: f64,
    most_bytes: f64,
    most_seconds: f64,
}

impl Columns {
    fn new(case: &CaseSummary, detail: &Detail) -> Columns {
        let most = |figure: fn(&LineFigures) -> f64| detail.lines.values().map(figure).fold(0.0, f64::max);
        Columns {
            axis: case.axis,
            is_plateau: case.memory.verdict == Some(Verdict::Plateau),
            most_growth: most(|line| line.growth),
            most_bytes: most(|line| line.live_bytes as f64),
            most_seconds: most(|line| line.seconds),
        }
    }

    fn headings(&self) -> Markup {
        html! {
            @if self.most_growth > 0.0 { th.n { @if self.is_plateau { "while filling" } @else { "growth" } } }
            th.n { "in use at the end" }
            @if self.most_seconds > 0.0 { th.n { "time/iter" } }
        }
    }

    fn cells(&self, line: Option<&LineFigures>) -> Markup {
        let cell = |class: &str, figure: Option<f64>, largest: f64, show: &dyn Fn(f64) -> String| {
            let Some(figure) = figure.filter(|figure| *figure > 0.0) else { return html! { td {} } };
            html! { td class=(class) style=[bar(figure, largest)] { (show(figure)) } }
        };
        html! {
            @if self.most_growth > 0.0 {
                (cell("grows", line.map(|line| line.growth), self.most_growth, &|rate| format!("+{}", self.axis.short_rate(rate))))
            }
            (cell("live", line.map(|line| line.live_bytes as f64), self.most_bytes, &units::bytes))
            @if self.most_seconds > 0.0 { (cell("time", line.map(|line| line.seconds), self.most_seconds, &units::seconds)) }
        }
    }
}

pub fn is_abridged(source: &Source) -> bool {
    source.text.lines().count() > MAX_LINES_IN_FULL || source.text.lines().any(|line| line.len() > LONGEST_LINE)
}

fn are_neighbours(a: &(u32, &str), b: &(u32, &str)) -> bool {
    a.0 + 1 == b.0
}

pub fn listing<'a>(source: &'a Source, case: &CaseSummary, detail: &Detail) -> Markup {
    let (columns, is_abridged) = (Columns::new(case, detail), is_abridged(source));
    let key = |number: u32| (String::new(), number);
    let holders = |number: u32| case.memory.held_by.iter().filter(move |holder| holder.line == Some(number));
    let is_near_figures = |number: u32| {
        detail.lines.range(key(number.saturating_sub(CONTEXT).max(1))..=key(number + CONTEXT)).next().is_some()
    };
    let mut shown: Vec<_> =
        (1..).zip(source.text.lines()).filter(|(number, _)| !is_abridged || is_near_figures(*number)).collect();
    let is_blank = |(_, code): &&(u32, &str)| code.trim().is_empty();
    let trimmed = |stretch: &[(u32, &'a str)]| {
        let [before, after] =
            [stretch.iter().take_while(is_blank).count(), stretch.iter().rev().take_while(is_blank).count()];
        stretch.get(before..stretch.len() - after).unwrap_or_default().to_vec()
    };
    shown = shown.chunk_by(are_neighbours).flat_map(trimmed).collect();
    let left_out = shown.len().saturating_sub(MAX_LINES);
    // If lines must be dropped, keep those that grow.
    let growth = |number: u32| detail.lines.get(&key(number)).map_or(0.0, |line| line.growth);
    shown.sort_by(|a, b| growth(b.0).total_cmp(&growth(a.0)));
    shown.truncate(MAX_LINES);
    shown.sort();
    html! {
        @if !shown.is_empty() {
            h4 {
                "Source " span { (source.file_name()) @if columns.most_seconds > 0.0 { "; times include the profiler's overhead" } }
            }
            table.source {
                thead { tr { th.n { "line" } th { "code" } (columns.headings()) } }
                @for stretch in shown.chunk_by(are_neighbours) {
                    tbody {
                        @for (number, code) in stretch {
                            tr {
                                th { (number) }
                                td.code {
                                    (shortened(code))
                                    @for holder in holders(*number).take(3) {
                                        " " mark { (holder.path) " keeps " (units::bytes(holder.bytes as f64)) }
                                    }
                                }
                                (columns.cells(detail.lines.get(&key(*number))))
                            }
                        }
                    }
                }
            }
            @if left_out > 0 { p.note { (left_out) " more lines are in the case's " code { "statements.csv" } "." } }
        }
    }
}

/// The lines that the source listing does not show, fastest growing first.
pub fn other_lines(case: &CaseSummary, detail: &Detail) -> Markup {
    let columns = Columns { most_seconds: 0.0, ..Columns::new(case, detail) };
    let is_shown = |file: &str, number: u32, line: &LineFigures| match line.growth > 0.0 {
        true => detail.is_watched || !file.is_empty() || number == 0,
        // Where nothing grows, what a program holds is still worth knowing.
        false => detail.is_watched && !file.is_empty() && columns.most_growth == 0.0,
    };
    let mut lines: Vec<_> =
        detail.lines.iter().filter(|((file, number), line)| is_shown(file, *number, line)).collect();
    lines.sort_by(|a, b| b.1.growth.total_cmp(&a.1.growth).then(b.1.live_bytes.cmp(&a.1.live_bytes)));
    html! {
        @if !lines.is_empty() {
            h4 { "Allocated at" @if lines.len() > MAX_OTHER_LINES { " " span { "the largest " (MAX_OTHER_LINES) " of " (lines.len()) } } }
            table.source.sites {
                thead { tr { th { "file and line" } th { @if lines.iter().any(|(_, line)| line.quote.is_some()) { "code" } } (columns.headings()) } }
                tbody {
                    @for ((file, number), line) in lines.into_iter().take(MAX_OTHER_LINES) {
                        tr {
                            th { @if file.is_empty() { "no source line" } @else { (label(file, *number)) } }
                            td.code { (shortened(line.quote.as_deref().unwrap_or_default())) }
                            (columns.cells(Some(line)))
                        }
                    }
                }
            }
        }
    }
}

/// That of the site that grows fastest, if it has more than its own line.
pub fn stack(case: &CaseSummary) -> Markup {
    let site = case.memory.allocated_at.first().filter(|site| site.stack.len() > 1);
    html! {
        @if let Some(site) = site {
            details.more {
                summary { "The stack of the fastest growth, innermost first" }
                table.source.sites {
                    tbody {
                        @for frame in &site.stack {
                            @let function = frame.function.as_deref().unwrap_or_default();
                            tr {
                                td.code { @if frame.file == site.file && site.function.iter().all(|own| own == function) { mark { (function) } } @else { (function) } }
                                td.code { (shortened(&label(&frame.file, frame.line))) }
                            }
                        }
                    }
                }
            }
        }
    }
}
