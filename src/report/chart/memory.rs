//! The memory charts of runs, comparisons and logs.

use super::{Chart, Polyline, Scale, Stroke, Trace, Traces};
use crate::model::{Axis, Layer, Placement, Point, Verdict};
use crate::report::detail::CaseView;
use crate::report::log::SeriesAccount;

const DOTS_PER_LINE: usize = 3;
/// Growth that takes up less than this share of a curve's range looks flat.
const MIN_VISIBLE_SHARE: f64 = 0.2;

/// The cases overlaid. They must have the same axis.
pub fn of_cases(cases: &[CaseView], is_wanted: impl Fn(Layer) -> bool) -> Vec<Chart> {
    let Some(first) = cases.first() else { return Vec::new() };
    let is_simulated = cases.iter().any(|case| case.summary.device == Placement::Simulated);
    by_layer(&Vec::from_iter(cases.iter().map(|case| &case.detail.traces)), first.summary.axis, is_simulated, is_wanted)
}

/// One chart for each layer that was sampled, the live layers first. `cases` are in the order of the legend.
pub fn by_layer(cases: &[&Traces], axis: Axis, is_simulated: bool, is_wanted: impl Fn(Layer) -> bool) -> Vec<Chart> {
    let mut layers = Vec::from(Layer::ALL);
    layers.retain(|layer| is_wanted(*layer) && cases.iter().any(|case| case.contains_key(layer)));
    layers.sort_by_key(|layer| !layer.is_live());
    let of_layer = |layer: Layer| {
        let traces: Vec<_> = cases.iter().map(|case| case.get(&layer)).collect();
        let simulated = if is_simulated && layer == Layer::DeviceTensor { " (simulated)" } else { "" };
        with_close_up(layer.name(), format!("{}{simulated}", meaning(layer)), &traces, axis, true)
    };
    layers.into_iter().flat_map(of_layer).collect()
}

pub fn by_line(lines: &[&Trace], axis: Axis) -> Chart {
    let note = if axis.is_time() {
        "by the line that allocated it"
    } else {
        "between iterations, by the line that allocated it"
    };
    chart("in use", note.into(), &Vec::from_iter(lines.iter().copied().map(Some)), axis, true)
}

pub fn of_log(series: &SeriesAccount) -> Vec<Chart> {
    let about = if series.has_unit { series.layer.map(meaning) } else { Some("no unit given") };
    let note = format!("{}{}", series.outcome, about.map(|about| format!("; {about}")).unwrap_or_default());
    with_close_up(&series.name, note, &[Some(&series.trace)], series.axis, series.has_unit)
}

fn meaning(layer: Layer) -> &'static str {
    match layer {
        Layer::Tensor => "live tensor storage",
        Layer::Heap => "other malloc memory in use",
        Layer::StepPeak => "peak use within each iteration",
        Layer::Resident => "the process's RAM, as the OS counts it",
        Layer::DeviceTensor => "live tensors on the device",
        Layer::DeviceReserved => "reserved by the caching allocator",
        Layer::DeviceDriver => "what nvidia-smi shows",
        Layer::AfterExit => "host memory not returned after exit",
    }
}

/// A single leak gets a second chart without its warm-up, if the warm-up makes it look flat in the first.
fn with_close_up(title: &str, note: String, traces: &[Option<&Trace>], axis: Axis, has_unit: bool) -> Vec<Chart> {
    let mut charts = vec![chart(title, note, traces, axis, has_unit)];
    if let [Some(only)] = traces
        && let Some([from, _]) = only.leak_fit()
    {
        let later = &only.points[only.points.partition_point(|point| point.at < from.at)..];
        let [part, whole] = [later, &only.points].map(|points| range(points.iter().map(|point| point.bytes)));
        if later.len() > 1 && part.1 - part.0 < MIN_VISIBLE_SHARE * (whole.1 - whole.0) {
            let later = Trace { points: later.to_vec(), ..**only };
            charts.push(Chart { band: None, ..chart(title, "after warm-up".into(), &[Some(&later)], axis, has_unit) });
        }
    }
    charts
}

fn range(values: impl Iterator<Item = f64>) -> (f64, f64) {
    values.map(|value| (value, value)).reduce(|a, b| (a.0.min(b.0), a.1.max(b.1))).unwrap_or_default()
}

fn chart(title: &str, note: String, traces: &[Option<&Trace>], axis: Axis, has_unit: bool) -> Chart {
    let (entries, known) = (traces.len(), || traces.iter().flatten());
    let mut lines =
        Vec::from_iter((0..entries).flat_map(|entry| Some(lines(traces[entry]?, entry, entries))).flatten());
    lines.sort_by_key(|line| line.stroke);

    let points = || known().flat_map(|trace| &trace.points);
    let ((first, last), (low, high)) = (range(points().map(|p| p.at)), range(points().map(|p| p.bytes)));
    // The axis starts at zero so that a flat curve looks flat, unless that would hide small growth on a large base.
    let is_zoomed = entries == 1 && known().any(|trace| trace.verdict != Some(Verdict::Flat)) && low > high / 2.0;
    // The fit of a staircase may start below its first sample, and would get another slope if the axis cut it off.
    let fit_starts = known().filter_map(|trace| Some(trace.fit?[0].bytes));
    let low = if is_zoomed { fit_starts.fold(low, f64::min) } else { low.min(0.0) };
    let earliest = known().filter_map(|trace| Some((trace.fit?[0].at, trace))).min_by(|a, b| a.0.total_cmp(&b.0));
    Chart {
        title: title.into(),
        note,
        x: Scale::along(axis, first, last),
        y: if has_unit { Scale::bytes(low, high) } else { Scale::rounded(low, high, ("", 1.0), 1e-9) },
        lines,
        entries,
        band: earliest.map(|(at, trace)| (at, if trace.is_plateau() { "filling" } else { "warm-up" })),
        marks: Vec::new(),
        tips: Vec::new(),
    }
}

fn lines(trace: &Trace, entry: usize, entries: usize) -> Vec<Polyline> {
    let points = &trace.points;
    let line = |stroke, points: &[Point]| Polyline { stroke, entry, points: points.to_vec() };
    // The rise before a plateau is the finding, so it is not faded as warm-up.
    let fit = trace.fit.filter(|_| !trace.is_plateau());
    let warm = fit.map_or(0, |[from, _]| points.partition_point(|point| point.at < from.at));
    let warm = warm.min(points.len().saturating_sub(1));
    let mut lines = vec![line(Stroke::Curve, &points[warm..])];
    lines.extend((warm > 0).then(|| line(Stroke::WarmUp, &points[..=warm])));
    lines.extend(if entries == 1 { trace.fit } else { trace.leak_fit() }.map(|fit| line(Stroke::Fit, &fit)));
    if entries > 1 {
        // Each curve has its dots at other positions, so one that is hidden behind another still shows.
        let dot = |dot| points.get((2 * (dot * entries + entry) + 1) * points.len() / (2 * DOTS_PER_LINE * entries));
        lines.push(line(Stroke::Dots, &Vec::from_iter((0..DOTS_PER_LINE).filter_map(dot).copied())));
    }
    lines
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_zoomed_axis_holds_a_fit_that_starts_below_the_curve() {
        let points = [(0.0, 1000.0), (9.0, 1000.0), (10.0, 1100.0)].map(|(at, bytes)| Point { at, bytes });
        let fit = Some([Point { at: 0.0, bytes: 910.0 }, Point { at: 10.0, bytes: 1010.0 }]);
        let trace = Trace { points: points.into(), fit, verdict: Some(Verdict::Leak) };
        let bottom = chart("", String::new(), &[Some(&trace)], Axis::Iterations, true).y.from;
        assert!((800.0..=910.0).contains(&bottom), "{bottom}");
    }
}
