//! The judge on bare curves, for the calibration.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

pub use crate::judge::estimate::trend as judge_series;
use crate::judge::select::Selection;
use crate::judge::{Decision, Policy, decide};
pub use crate::model::{Doubt, Layer, Plateau, Point, Precision, Trend, Verdict};

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Judgement {
    pub verdict: Verdict,
    /// The layer that the verdict is about. None when flat, or when there is no curve.
    pub layer: Option<Layer>,
    pub trends: BTreeMap<Layer, Trend>,
    /// Outer layers, other than `layer`, that grow well beyond what the live layers explain.
    pub also_growing: Vec<Layer>,
    /// False if more iterations could change the verdict.
    pub settled: bool,
}

/// Judges these curves as a scenario's.
pub fn judge(curves: &BTreeMap<Layer, Vec<Point>>) -> Judgement {
    let Decision { trend, layer, trends, also_growing, .. } =
        decide(&Selection::of_layers(curves.clone()), &Policy::SCENARIO);
    Judgement { verdict: trend.verdict, layer, trends, also_growing, settled: trend.settled }
}
