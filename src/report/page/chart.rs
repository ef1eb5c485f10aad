//! Renders charts as inline SVG. The lines stretch to any width, while the text keeps its size.

use maud::{Markup, html};

use super::blocks::tone;
use crate::model::Layer;
use crate::report::chart::{Chart, HEIGHT, Polyline, Stroke, WIDTH, memory, ramp_hue};
use crate::report::detail::CaseView;

fn colour(entry: usize, entries: usize) -> String {
    ramp_hue(entry, entries).map_or(format!("color:var(--c{entry})"), |hue| format!("color:hsl({hue} 70% var(--ramp))"))
}

fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// Charts under a shared legend. A single curve needs no name.
pub fn panels(names: &[Markup], charts: &[Chart]) -> Markup {
    html! {
        @if !charts.is_empty() {
            div.curves {
                ul.legend {
                    @for (entry, name) in names.iter().enumerate().filter(|_| names.len() > 1) {
                        li data-series=(entry) { i style=(colour(entry, names.len())) {} span { (name) } }
                    }
                    @if charts.iter().any(|chart| chart.band.is_some()) { li.key { i.early {} "left out of the fit" } }
                    @if charts.iter().any(Chart::has_fit) { li.key { i.fit {} "fitted line" } }
                }
                div.charts { @for chart in charts { (chart.markup()) } }
            }
        }
    }
}

/// Overlays the cases that were judged on the same axis as the last one. `name` gives a case's legend entry.
pub fn overlay(cases: &[CaseView], name: impl Fn(CaseView) -> Markup, is_wanted: impl Fn(Layer) -> bool) -> Markup {
    let axis = cases.last().map(|case| case.summary.axis);
    let drawn =
        Vec::from_iter(cases.iter().copied().filter(|case| case.is_charted() && Some(case.summary.axis) == axis));
    panels(&Vec::from_iter(drawn.iter().copied().map(name)), &memory::of_cases(&drawn, is_wanted))
}

impl Chart {
    pub(super) fn markup(&self) -> Markup {
        html! {
            figure.chart {
                figcaption { b { (self.title) } " " span { (self.note) } }
                div style={ "padding-left:" (self.y.widest_label() + 1) "ch" } {
                    svg role="img" aria-label={ (self.title) " in " (self.y.unit) " by " (self.x.unit) } {
                        (self.axes())
                        (self.paths())
                    }
                }
            }
        }
    }

    /// The curve alone, for a table cell.
    pub(super) fn sparkline(mut self) -> Markup {
        self.lines.retain(|line| line.stroke == Stroke::Curve);
        html! { svg.spark aria-hidden="true" { (self.paths()) } }
    }

    fn axes(&self) -> Markup {
        html! {
            @if let Some((until, name)) = self.band {
                rect.band width=(percent(self.x.share(until))) height="100%" {}
                text.tag x="3" y="-5" { (name) }
            }
            g.y {
                @for (value, label) in &self.y.ticks {
                    @let y = percent(1.0 - self.y.share(*value));
                    line x2="100%" y1=(y) y2=(y) {}
                    text x="-6" y=(y) { (label) }
                }
                text x="-6" y="-16" { (self.y.unit) }
            }
            g.x {
                @for (value, label) in &self.x.ticks {
                    @for (row, line) in label.lines().enumerate() { text x=(percent(self.x.share(*value))) y="100%" dy=(17 + 15 * row) { (line) } }
                }
                @if self.x.ticks.iter().all(|(_, label)| !label.contains('\n')) { text x="50%" y="100%" dy="33" { (self.x.unit) } }
            }
            @for (at, tip) in self.tips.iter().enumerate() {
                rect.tip x=(percent(self.x.share(at as f64 - 0.5))) width=(percent(1.0 / self.tips.len() as f64)) height="100%" { title { (tip) } }
            }
        }
    }

    fn paths(&self) -> Markup {
        let class = |stroke| match stroke {
            Stroke::Curve => "curve",
            Stroke::WarmUp => "curve early",
            Stroke::Fit => "fit",
            Stroke::Intervals => "intervals",
            Stroke::Dots => "dots",
        };
        html! {
            @for (at, style) in &self.marks {
                @let x = percent(self.x.share(*at));
                line class={ "mark " (tone(*style).unwrap_or_default()) } x1=(x) x2=(x) y2="100%" {}
            }
            svg viewBox={ "0 0 " (WIDTH) " " (HEIGHT) } preserveAspectRatio="none" {
                @for line in self.lines.iter().filter(|line| !line.points.is_empty()) {
                    @let entry = (self.entries > 1).then_some(line.entry);
                    path class=(class(line.stroke)) data-series=[entry]
                        style=[entry.map(|entry| colour(entry, self.entries))] d=(self.path(line)) {}
                }
            }
        }
    }

    fn path(&self, line: &Polyline) -> String {
        let (positions, is_dotted) = self.layout(line);
        let pairs = Vec::from_iter(positions.iter().map(|(x, y)| format!("{} {}", x.round(), y.round())));
        // A line of no length with round caps is a dot.
        match line.stroke {
            Stroke::Intervals => pairs.chunks(2).map(|ends| format!("M{}", ends.join(" "))).collect(),
            _ if is_dotted => format!("M{}h0", pairs.join("h0M")),
            _ => format!("M{}", pairs.join(" ")),
        }
    }
}
