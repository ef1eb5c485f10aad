//! The kernel table, which the script makes sortable.

use maud::{Markup, html};

use super::blocks::scrolling;
use super::source::bar;
use crate::report::detail::Kernel;
use crate::util::units;

const MAX_ROWS: usize = 60;

pub fn table(kernels: &[Kernel], is_on_gpu: bool) -> Markup {
    let Some(longest) = kernels.first() else { return html! {} };
    let all_seconds: f64 = kernels.iter().map(|kernel| kernel.self_seconds).sum();
    let (shown, rest) = kernels.split_at(kernels.len().min(MAX_ROWS));
    let nanoseconds = |seconds: f64| (seconds * 1e9).round() as u64;
    let table = html! {
        table.kernels.sortable {
            thead {
                tr {
                    th { "kernel" } th.n aria-sort="descending" { "self time" } th.n { "share" }
                    th.n { "total time" } th.n { "calls" } th.n { "line" }
                }
            }
            tbody {
                @for kernel in shown {
                    @let own = nanoseconds(kernel.self_seconds);
                    tr {
                        td { (kernel.name) }
                        td data-key=(own) style=[bar(kernel.self_seconds, longest.self_seconds)] { (units::seconds(kernel.self_seconds)) }
                        td { (format!("{:.1}%", 100.0 * kernel.self_seconds / all_seconds.max(f64::MIN_POSITIVE))) }
                        td data-key=(nanoseconds(kernel.total_seconds)) { (units::seconds(kernel.total_seconds)) }
                        td { ((kernel.calls * 100.0).round() / 100.0) }
                        td { @if kernel.line > 0 { (kernel.line) } }
                    }
                }
            }
        }
    };
    html! {
        h4 { "Kernels " span { "per iteration" @if is_on_gpu { ", on the GPU" } } }
        div.tall { (scrolling(table)) }
        @if !rest.is_empty() {
            p.note {
                (rest.len()) " more kernels take " (units::seconds(rest.iter().map(|kernel| kernel.self_seconds).sum()))
                " in total. They are listed in the case's " code { "kernels.csv" } "."
            }
        }
    }
}
