//! Memory curves: a chart for each layer, with cases overlaid and their warm-up and fit marked.

use maud::{Markup, html};

use super::chart::{Chart, Line, Stroke, colour};
use super::detail::Detail;
use super::scale::Scale;
use crate::model::{Axis, Layer, Point, Verdict};
use crate::report::curve::{Trace, close_up, dots, layers, meaning};

/// What comes before a plateau's fit is the finding itself.
fn is_filling(trace: &Trace) -> bool {
    trace.verdict == Some(Verdict::Plateau)
}

/// Each trace stands at its place in the legend.
pub fn chart(title: &str, note: String, traces: &[Option<&Trace>], axis: Axis, has_unit: bool) -> Chart {
    let is_alone = traces.len() == 1;
    let (mut lines, mut on_top) = (Vec::new(), Vec::new());
    for (series, trace) in traces.iter().enumerate().filter_map(|(at, trace)| Some((at, (*trace)?))) {
        let line = |stroke, points: &[Point]| Line { stroke, series, points: points.to_vec() };
        let warm = trace.fit.map_or(0, |[from, _]| trace.points.partition_point(|point| point.at < from.at));
        let warm = if is_filling(trace) { 0 } else { warm.min(trace.points.len().saturating_sub(1)) };
        lines.extend((warm > 0).then(|| line(Stroke::WarmUp, &trace.points[..=warm])));
        lines.push(line(Stroke::Curve, &trace.points[warm..]));
        on_top.extend(if is_alone { trace.fit } else { trace.leak_fit() }.map(|fit| line(Stroke::Fit, &fit)));
        on_top.push(line(Stroke::Dots, &Vec::from_iter(dots(&trace.points, series, traces.len()).copied())));
    }
    on_top.sort_by_key(|line| line.stroke == Stroke::Dots);
    lines.extend(on_top);

    let known = || traces.iter().flatten();
    let range = |figure: fn(&Point) -> f64| {
        let figures = || known().flat_map(|trace| &trace.points).map(figure);
        (figures().reduce(f64::min).unwrap_or(0.0), figures().reduce(f64::max).unwrap_or(0.0))
    };
    let ((first, last), (low, high)) = (range(|point| point.at), range(|point| point.bytes));
    // A level curve should look level, and a small leak on a large base should not.
    let is_zoomed = is_alone && known().any(|trace| trace.verdict != Some(Verdict::Flat)) && low > high / 2.0;
    let low = if is_zoomed { low } else { low.min(0.0) };
    let earliest = known().filter_map(|trace| Some((trace.fit?[0].at, trace))).min_by(|a, b| a.0.total_cmp(&b.0));
    Chart {
        title: title.into(),
        note,
        x: Scale::along(axis, first, last),
        y: if has_unit { Scale::bytes(low, high) } else { Scale::rounded(low, high, ("", 1.0), 1e-9) },
        lines,
        series: traces.len(),
        band: earliest.map(|(at, trace)| (at, if is_filling(trace) { "filling" } else { "warm-up" })),
        marks: Vec::new(),
    }
}

/// Its chart, and a second where a lone leak is too slight to be seen in the first.
pub fn charts(title: &str, note: String, traces: &[Option<&Trace>], axis: Axis, has_unit: bool) -> Vec<Chart> {
    let closer = |trace: &Trace| {
        let later = Trace { points: close_up(&trace.points, trace.leak_fit()?[0].at)?, ..trace.clone() };
        Some(Chart { band: None, ..chart(title, "after warm-up".into(), &[Some(&later)], axis, has_unit) })
    };
    let second = if let [Some(only)] = traces { closer(only) } else { None };
    [chart(title, note, traces, axis, has_unit)].into_iter().chain(second).collect()
}

/// `names` is empty where there is one curve, which needs no legend.
pub fn panels(names: &[Markup], charts: impl Iterator<Item = Chart>) -> Markup {
    let charts: Vec<_> = charts.collect();
    let has_fit = charts.iter().flat_map(|chart| &chart.lines).any(|line| line.stroke == Stroke::Fit);
    html! {
        div.curves {
            ul.legend {
                @for (series, name) in names.iter().enumerate() {
                    li data-series=(series) { i style=(colour(series, names.len())) {} span { (name) } }
                }
                @if charts.iter().any(|chart| chart.band.is_some()) { li.key { i.early {} "left out of the fit" } }
                @if has_fit { li.key { i.fit {} "fit" } }
            }
            div.charts { @for chart in charts { (chart.markup()) } }
        }
    }
}

/// The cases that have curves, each with its name for the legend, in the layers that are `wanted`.
pub fn overlay(cases: Vec<(Markup, &Detail)>, wanted: impl Fn(Layer) -> bool) -> Markup {
    let axis = cases.last().map_or(Axis::Iterations, |(_, detail)| detail.axis);
    let (names, details): (Vec<_>, Vec<_>) =
        cases.into_iter().filter(|(_, detail)| !detail.traces.is_empty() && detail.axis == axis).unzip();
    let layers = layers(|layer| wanted(*layer) && details.iter().any(|detail| detail.traces.contains_key(layer)));
    if layers.is_empty() {
        return html! {};
    }
    let of_layer = |layer: Layer| {
        let traces: Vec<_> = details.iter().map(|detail| detail.traces.get(&layer)).collect();
        let is_simulated = layer == Layer::DeviceTensor && details.iter().any(|detail| detail.is_simulated);
        let note = format!("{}{}", meaning(layer), if is_simulated { " (simulated)" } else { "" });
        charts(layer.name(), note, &traces, axis, true)
    };
    panels(if names.len() > 1 { &names } else { &[] }, layers.into_iter().flat_map(of_layer))
}
