//! A matrix at a glance: a row for each variant, a column for each build.

use indexmap::IndexMap;
use maud::{Markup, html};

use super::blocks::{scrolling, tone};
use super::case::CaseRow;
use crate::model::Placement;
use crate::report::detail::CaseView;
use crate::util::units;

type Cells<'a> = Vec<(CaseView<'a>, &'a Option<String>)>;

pub fn matrix(rows: &[CaseRow]) -> Markup {
    let mut builds = IndexMap::new();
    let mut scenarios = IndexMap::<_, IndexMap<_, Cells>>::new();
    for (case, id) in rows.iter().flat_map(|row| row.cases.iter().map(|case| (*case, &row.id))) {
        builds.insert(&case.summary.build, (case.summary.torch, case.detail.entry.build));
        scenarios.entry(&case.summary.scenario).or_default().entry(&case.summary.variant).or_default().push((case, id));
    }
    builds.sort_by(|_, a, _, b| a.cmp(b));
    let table = html! {
        table.grid {
            thead { tr { th { "torch" } @for build in builds.keys() { th { (build) } } } }
            @for (scenario, variants) in &scenarios {
                tbody {
                    tr.group { th colspan=(builds.len() + 1) { span { (scenario) } } }
                    @for (variant, cells) in variants {
                        tr {
                            th {
                                (variant)
                                @if cells.iter().any(|(case, _)| case.summary.device == Placement::Simulated) { " " small { "simulated device" } }
                            }
                            @for build in builds.keys() {
                                td { @for (case, id) in cells.iter().filter(|(case, _)| case.summary.build == **build) { (cell(*case, id)) } }
                            }
                        }
                    }
                }
            }
        }
    };
    html! { p.note { "Each cell shows the verdict, the rate of any leak, and the time per iteration." } (scrolling(table)) }
}

fn cell(case: CaseView, id: &Option<String>) -> Markup {
    let (summary, (text, style)) = (case.summary, case.summary.verdict_cell());
    html! {
        a class=[tone(style)] href=[id.as_ref().map(|id| format!("#{id}"))] {
            b { (text) }
            @if let Some(rate) = case.leak_rate() { span { (rate) } }
            @if let Some(seconds) = summary.seconds_per_iteration { span { (units::seconds(seconds)) } }
            @if summary.expectation_met() == Some(false) { strong { (summary.expectation_cell().0) } }
        }
    }
}
