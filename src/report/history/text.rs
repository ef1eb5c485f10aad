//! Histories as people read them.

use super::steps::FEWEST_NIGHTS;
use super::{ChangePoint, History};
use crate::compare::{Metric, Outcome};
use crate::report::document::Block;
use crate::units;

/// A start time, to the minute.
pub fn moment(started: &str) -> String {
    started.get(..16).unwrap_or(started).replace('T', " ")
}

impl History {
    pub fn title(&self) -> String {
        format!("{}/{} on {}", self.scenario, self.variant, self.build)
    }

    pub fn show(&self, metric: Metric, figure: f64) -> String {
        match metric {
            Metric::Time => units::seconds(figure),
            Metric::Leak => units::bytes(figure) + self.leak_per.suffix(),
            Metric::Peak => units::bytes(figure),
        }
    }

    pub fn sentence(&self, point: &ChangePoint) -> String {
        let [base, new] = [point.base, point.new].map(|figure| self.show(point.metric, figure));
        let subject = match point.metric {
            Metric::Time => "The time per iteration",
            Metric::Leak => "The leak",
            Metric::Peak => "The peak",
        };
        let change = match point.ratio {
            None => format!("A leak of {new} began"),
            Some(0.0) => format!("A leak of {base} ended"),
            Some(ratio) => {
                let verb = if ratio > 1.0 { "rose" } else { "fell" };
                format!("{subject} {verb} from {base} to {new} ({})", units::ratio(ratio))
            }
        };
        let mut text =
            format!("{change} between {} and {} UTC.", moment(&point.previous_started), moment(&point.started));
        if !point.differences.is_empty() {
            text += &format!(" What changed with it: {}.", point.differences.join("; "));
        }
        text + if point.outcome == Outcome::Inconclusive { " So the machine may be the cause." } else { "" }
    }
}

pub fn tally(histories: &[History]) -> Option<String> {
    let starts = || histories.iter().flat_map(|history| &history.nights).map(|night| night.started.as_str());
    let (from, to) = (moment(starts().min()?), moment(starts().max()?));
    let most = histories.iter().map(|history| history.nights.len()).max()?;
    let up_to = if histories.iter().all(|history| history.nights.len() == most) { "" } else { "up to " };
    let cases = if histories.len() == 1 { "1 case was".into() } else { format!("{} cases were", histories.len()) };
    let points = match histories.iter().map(|history| history.change_points.len()).sum() {
        0 => "no change point".into(),
        1 => "1 change point".into(),
        count => format!("{count} change points"),
    };
    let mut text = format!(
        "{cases} recorded {up_to}{most} times from {from} to {to} UTC, with {points}. Verdicts are those of the latest recording."
    );
    if most < 2 * FEWEST_NIGHTS {
        text +=
            &format!(" A change in time takes {FEWEST_NIGHTS} recordings on each side to show; `compare` weighs two.");
    }
    Some(text)
}

pub fn blocks(histories: &[History]) -> Vec<Block> {
    let changes = |history: &History| {
        let sentences = history.change_points.iter().map(|point| history.sentence(point));
        Block::Remarks(format!("History of {}", history.title()), sentences.collect())
    };
    let overall = tally(histories).map(|tally| Block::Remarks("History".into(), vec![tally]));
    overall
        .into_iter()
        .chain(histories.iter().filter(|history| !history.change_points.is_empty()).map(changes))
        .collect()
}
