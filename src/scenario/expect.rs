//! What a scenario expects, and on which versions and devices.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::fields::{Field, Parsed};
use crate::model::{Budgets, Layer, Placement, Requirement, Verdict, Version};
use crate::util::diagnostic::Diagnostic;

#[derive(Clone, Debug)]
pub struct Expectation {
    torch: Option<Requirement>,
    device: Option<&'static str>,
    pub outcome: Option<Expected>,
    pub budgets: Budgets,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Expected {
    pub verdict: Verdict,
    pub layer: Option<Layer>,
}

impl Expected {
    pub fn is_met_by(self, measured: Expected, placement: Placement) -> bool {
        let is_tensor_on_gpu =
            placement.is_gpu() && (self.layer, measured.layer) == (Some(Layer::Tensor), Some(Layer::DeviceTensor));
        let layers_agree =
            self.layer.is_none() || self.verdict == Verdict::Flat || self.layer == measured.layer || is_tensor_on_gpu;
        self.verdict == measured.verdict && layers_agree
    }
}

impl fmt::Display for Expected {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.layer {
            Some(layer) => write!(f, "{} in {layer}", self.verdict),
            None => write!(f, "{}", self.verdict),
        }
    }
}

impl Expectation {
    /// The first expectation that applies to this version and device.
    pub fn select(all: &[Expectation], torch: Version, placement: Placement) -> Option<&Expectation> {
        let applies = |expectation: &&Expectation| {
            expectation.torch.as_ref().is_none_or(|range| range.admits(torch))
                && expectation.device.is_none_or(|device| device == placement.kind())
        };
        all.iter().find(applies)
    }

    pub(super) fn parse_all(field: Field) -> Parsed<Vec<Expectation>> {
        field.one_or_many().into_iter().map(Expectation::parse).collect()
    }

    fn parse(field: Field) -> Parsed<Expectation> {
        let example = || "for example: expect = { verdict = \"leak\", layer = \"tensor\" }".to_owned();
        let keys = ["verdict", "layer", "when", "max_peak", "max_growth", "max_time"];
        let table = field.table().map_err(|error| error.help(example()))?.only(&keys)?;
        let verdict = table.read("verdict", |f| f.choice(&Verdict::ALL.map(|v| (v.name(), v))))?;
        let layer = table.read("layer", |f| f.choice(&Layer::ALL.map(|layer| (layer.name(), layer))))?;
        let budgets = Budgets {
            max_peak_bytes: table.read("max_peak", Field::bytes)?,
            max_growth_bytes: table.read("max_growth", Field::bytes)?,
            max_time_seconds: table.read("max_time", Field::seconds)?,
        };
        if verdict.is_none() && (layer.is_some() || budgets.is_empty()) {
            let or = if layer.is_some() { "for its `layer`" } else { "or a budget, such as `max_peak`" };
            return Err(Diagnostic::new(format!("`expect` needs a `verdict` {or}"), field.span()).help(example()));
        }
        let outcome = verdict.map(|verdict| Expected { verdict, layer });
        let mut expectation = Expectation { torch: None, device: None, outcome, budgets };

        if let Some(when) = table.read("when", |f| f.table()?.only(&["torch", "device"]))? {
            expectation.device = when.read("device", |f| f.choice(&["cpu", "cuda", "simulated"].map(|d| (d, d))))?;
            expectation.torch = when.read("torch", |f| {
                f.text()?.parse().map_err(|message: String| {
                    Diagnostic::new(message, f.span()).help("for example: \"<2.3\" or \">=2.1,<2.7\"".to_owned())
                })
            })?;
        }
        Ok(expectation)
    }
}
