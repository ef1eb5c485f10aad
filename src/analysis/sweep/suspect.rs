//! A trial that screening has marked, with what is known of its cause.

use serde::{Deserialize, Serialize};

use super::signals::Signal;
use super::trial::{Mode, Trial};
use crate::model::Metric;

/// To rank changes of different kinds, one without a ratio counts as a slowdown by so much. Another output may well
/// be a fix, and most new errors refuse an input that was never meant to work.
const CRASH_AS_SLOWDOWN: f64 = 100.0;
const LEAK_AS_SLOWDOWN: f64 = 10.0;
const OUTPUT_AS_SLOWDOWN: f64 = 5.0;
const ERROR_AS_SLOWDOWN: f64 = 3.0;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Suspect {
    pub trial: Trial,
    pub signal: Signal,
    /// The slower build's step.
    pub seconds: f64,
    /// Of a program's time in operators.
    pub share: Option<f64>,
    /// Why it does not run on one of the builds.
    pub error: Option<String>,
    pub is_crash: bool,
    /// How far its results may differ.
    pub tolerance: f64,
    /// The kernel that accounts for a change in time.
    pub culprit: Option<String>,
    /// All that it calls.
    pub kernels: Vec<String>,
    /// The documented behaviour that explains it.
    pub known: Option<String>,
}

/// What tells the causes within one operator apart.
#[derive(PartialEq, Eq, Hash)]
pub struct Kind {
    pub metric: Metric,
    pub is_worse: bool,
    /// Each family of dtypes has kernels of its own.
    family: &'static str,
    is_sparse: bool,
    /// In a self-update, whether the operator is the one that updates.
    pub updates: Option<bool>,
}

impl Suspect {
    pub fn kind(&self) -> Kind {
        let (Signal { metric, is_worse, .. }, label) = (self.signal.clone(), &self.trial.label);
        let family = match &*label.dtype {
            _ if matches!(metric, Metric::Leak | Metric::Runs | Metric::Output) => "any",
            "float32" | "float64" => "full",
            "float16" | "bfloat16" => "half",
            dtype if dtype.contains("complex") => "complex",
            _ => "integer",
        };
        let updates = (label.mode == Mode::SelfUpdate).then(|| self.trial.is_in_place());
        Kind { metric, is_worse, family, is_sparse: label.layout != "strided", updates }
    }

    /// Such as `div-complex64-time`.
    pub fn name(&self) -> String {
        let label = &self.trial.label;
        let mode = (!matches!(label.mode, Mode::Forward | Mode::InPlace)).then(|| label.mode.to_string());
        let parts =
            [label.name(), &label.dtype].into_iter().chain(label.layout.strip_prefix("sparse_")).chain(mode.as_deref());
        format!("{}-{}", Vec::from_iter(parts).join("-"), self.signal.metric)
    }

    pub fn severity(&self) -> f64 {
        self.severity_at(self.signal.ratio())
    }

    /// The logarithm of a ratio, which counts for less the more unusual the call is. Within a program, a change in
    /// time counts by what it does to the whole.
    pub fn severity_at(&self, ratio: Option<f64>) -> f64 {
        let (metric, trial) = (self.signal.metric, &self.trial);
        let ratio = match (ratio, self.share) {
            (Some(ratio), Some(share)) if metric == Metric::Time => return (1.0 + share * (ratio - 1.0)).ln().abs(),
            (Some(ratio), _) if metric != Metric::Leak => ratio,
            _ if metric == Metric::Leak => LEAK_AS_SLOWDOWN,
            _ if metric == Metric::Output => OUTPUT_AS_SLOWDOWN,
            _ if self.is_crash => CRASH_AS_SLOWDOWN,
            (_, None) => ERROR_AS_SLOWDOWN,
            // The program itself makes that call.
            (_, Some(_)) => CRASH_AS_SLOWDOWN,
        };
        // A small input is as good as any to show a leak, and cheaper.
        let is_odd_size = match metric {
            Metric::Time | Metric::Peak => trial.is_tiny,
            _ => !trial.is_tiny,
        };
        ratio.ln().abs() / (1.0 + 0.25 * f64::from(trial.oddities + u8::from(is_odd_size)))
    }
}
