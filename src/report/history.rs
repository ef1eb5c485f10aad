//! A case's history over many recordings, in sentences.

use indexmap::IndexSet;

use crate::analysis::compare::{Metric, Outcome};
use crate::analysis::history::{BUILD, ChangePoint, History, MIN_NIGHTS};
use crate::report::document::Block;
use crate::report::words::counted;
use crate::util::units;

/// A start time, to the minute.
pub fn moment(started: &str) -> String {
    started.get(..16).unwrap_or(started).replace('T', " ")
}

impl History {
    pub fn title(&self) -> String {
        let is_one_name =
            self.nights.iter().all(|night| night.build.split(" (").next() == self.build.split(" (").next());
        let earlier = if is_one_name { "" } else { " and earlier builds" };
        format!("{}/{} on {}{earlier}", self.scenario, self.variant, self.build)
    }

    pub fn show(&self, metric: Metric, figure: f64) -> String {
        match metric {
            Metric::Time => units::seconds(figure),
            Metric::Leak => units::bytes(figure) + self.leak_per.suffix(),
            _ => units::bytes(figure),
        }
    }

    /// One paragraph for each night on which something changed.
    pub fn sentences(&self) -> Vec<String> {
        let paragraph = |points: &[ChangePoint]| {
            let clauses: Vec<_> = points.iter().map(|point| self.clause(point)).collect();
            let (from, to) = (moment(&points[0].previous_started), moment(&points[0].started));
            let mut text = format!("Between {from} and {to} UTC, {}.", clauses.join("; "));
            let mut differences: IndexSet<_> = points.iter().flat_map(|point| point.differences.clone()).collect();
            let ChangePoint { base_build, new_build, .. } = &points[0];
            if base_build != new_build {
                differences.shift_remove(BUILD);
                text += &format!(" The build went from {base_build} to {new_build}.");
            }
            let before = self.nights.iter().rfind(|night| night.started == points[0].previous_started);
            let revisions =
                before.and_then(|night| night.revision.as_ref()).zip(self.nights[points[0].night].revision.as_ref());
            if let Some((base, new)) = revisions.filter(|(base, new)| base.commit != new.commit) {
                text += &format!(" The revision went from {} to {} ({}).", base.short(), new.short(), new.subject);
            }
            if !differences.is_empty() {
                text += &format!(" These changed at the same time: {}.", Vec::from_iter(differences).join("; "));
            }
            if points.iter().any(|point| point.outcome == Outcome::Inconclusive) {
                text += " The change in time may therefore come from the machine, not the code.";
            }
            text
        };
        let are_together =
            |a: &ChangePoint, b: &ChangePoint| a.night == b.night && a.previous_started == b.previous_started;
        self.change_points.chunk_by(are_together).map(paragraph).collect()
    }

    fn clause(&self, point: &ChangePoint) -> String {
        let [base, new] = [point.base, point.new].map(|figure| self.show(point.metric, figure));
        match point.ratio {
            None => format!("a leak of {new} began"),
            Some(0.0) => format!("a leak of {base} ended"),
            Some(ratio) => {
                let verb = if ratio > 1.0 { "rose" } else { "fell" };
                format!("the {} {verb} from {base} to {new} ({})", point.metric, units::ratio(ratio))
            }
        }
    }
}

pub fn tally(histories: &[History]) -> Option<String> {
    let starts = || histories.iter().flat_map(|history| &history.nights).map(|night| night.started.as_str());
    let (from, to) = (moment(starts().min()?), moment(starts().max()?));
    let most = histories.iter().map(|history| history.nights.len()).max()?;
    let up_to = if histories.iter().all(|history| history.nights.len() == most) { "" } else { "up to " };
    let cases = if histories.len() == 1 { "1 case was".into() } else { format!("{} cases were", histories.len()) };
    let points = counted(histories.iter().map(|history| history.change_points.len()).sum::<usize>(), "change point");
    let mut text = format!(
        "{cases} recorded {up_to}{most} times from {from} to {to} UTC, with {points}. The verdicts come from the latest recording."
    );
    if most < 2 * MIN_NIGHTS {
        text += &format!(
            " Detecting a change in time needs {MIN_NIGHTS} recordings before it and {MIN_NIGHTS} after. To compare just two, use `torchleak compare`."
        );
    }
    Some(text)
}

pub fn blocks(histories: &[History]) -> Vec<Block> {
    let changes = |history: &History| Block::remarks(format!("History of {}", history.title()), history.sentences());
    Block::remarks("History", tally(histories)).into_iter().chain(histories.iter().filter_map(changes)).collect()
}
