//! What a report says about a watched program, and its figures where it has only a clock.

use serde::Serialize;
use serde_json::{Map, Value};

use super::summary::{Allocation, CaseSummary};
use crate::recording::{Pace, ProgramState, Watched};
use crate::units::Beat;
use crate::verdict::Layer;

/// A list of floats gains 32 B an item.
const LEAST_RATE_MENTIONED: f64 = 16.0;

#[derive(Serialize)]
pub struct ProgramSummary {
    pub command: String,
    /// What an iteration is.
    pub pace: Pace,
    pub is_running: bool,
    pub exit_code: Option<i32>,
    pub signal: Option<i32>,
    pub processes: usize,
    /// Steady growth of the heap that is too slight to count as a leak.
    pub slight_growth: Vec<Allocation>,
    pub notes: Vec<String>,
}

impl ProgramSummary {
    pub(super) fn new(watched: &Watched, command: &str, slight_growth: Vec<Allocation>) -> ProgramSummary {
        ProgramSummary {
            command: command.into(),
            pace: watched.pace,
            is_running: watched.state == ProgramState::Running,
            exit_code: if let ProgramState::Exited(code) = watched.state { Some(code) } else { None },
            signal: if let ProgramState::Killed(signal) = watched.state { Some(signal) } else { None },
            processes: watched.processes,
            slight_growth,
            notes: watched.notes.clone(),
        }
    }

    pub(super) fn remarks(&self, case: &CaseSummary) -> Vec<String> {
        let rate = self.slight_growth.iter().map(|site| site.bytes_per_iteration).sum();
        // A kept scalar has 4 B of storage, and a hundred times that on the heap.
        let of_verdict = case.memory.bytes_per_iteration.filter(|_| case.memory.layer.is_some_and(Layer::is_live));
        let is_worth_a_word = rate >= LEAST_RATE_MENTIONED && of_verdict.is_none_or(|own| rate > own && own > 0.0);
        let slight = self.slight_growth.first().filter(|_| is_worth_a_word).map(|largest| {
            let share = if self.slight_growth.len() > 1 { ", in part" } else { "" };
            let line =
                largest.line.map(|line| format!("{share} on line {line} of {}", largest.file)).unwrap_or_default();
            if of_verdict.is_some() {
                return format!("The heap gains more than that: {}{line}.", case.beat().rate(rate));
            }
            let holder = case.memory.held_by.first().map(|holder| format!(", kept by `{}`", holder.name));
            format!(
                "The heap does gain {}{line}{}. That is too little to count as a leak so far.",
                case.beat().rate(rate),
                holder.unwrap_or_default()
            )
        });
        let pace = match self.pace {
            Pace::Clock => "No iterations were seen, so this goes by the clock.",
            Pace::Module => "An iteration is a call of the outermost module.",
            Pace::Optimizer => "An iteration is an optimizer step.",
            Pace::Marker => "An iteration ends at the marker.",
        };
        let state = match (self.is_running, self.exit_code) {
            (true, _) => " The program was still running.",
            (_, Some(0)) => " The program exited with status 0.",
            _ => "",
        };
        slight.into_iter().chain(self.notes.iter().cloned()).chain([format!("{pace}{state}")]).collect()
    }
}

impl CaseSummary {
    pub fn beat(&self) -> Beat {
        self.program.as_ref().map_or(Beat::Iterations, |program| program.pace.beat())
    }
}

/// Turns a case's figures for each tick into ones for each second, as `analyze` names them.
pub(super) fn in_seconds(value: Value, tick: f64) -> Value {
    let convert = |(key, value): (String, Value)| match key.as_str() {
        "seconds_per_iteration" | "iterations" => (key, Value::Null),
        "growth" => (key, scaled(value, 1.0 / tick)),
        "window" => (key, scaled(value, tick)),
        "iteration" | "iterations_needed" => (key.replace("iteration", "second"), scaled(value, tick)),
        _ if key.contains("_per_iteration") => (key.replace("iteration", "second"), scaled(value, 1.0 / tick)),
        _ => (key, in_seconds(value, tick)),
    };
    match value {
        Value::Object(fields) => fields.into_iter().map(convert).collect::<Map<_, _>>().into(),
        Value::Array(items) => items.into_iter().map(|item| in_seconds(item, tick)).collect(),
        other => other,
    }
}

fn scaled(value: Value, factor: f64) -> Value {
    match value {
        Value::Object(fields) => fields.into_iter().map(|(key, value)| (key, scaled(value, factor))).collect(),
        Value::Array(items) => items.into_iter().map(|item| scaled(item, factor)).collect(),
        other => other.as_f64().map(|number| number * factor).into(),
    }
}
