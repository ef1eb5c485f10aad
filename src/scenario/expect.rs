//! What a scenario expects, and on which versions and devices.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::fields::{Field, Parsed};
use crate::model::{Layer, Placement, Requirement, Verdict, Version};
use crate::util::diagnostic::Diagnostic;

#[derive(Clone, Debug)]
pub struct Expectation {
    torch: Option<Requirement>,
    device: Option<&'static str>,
    outcome: Expected,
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
    /// Returns the result of the first expectation that applies to this version and device.
    pub fn select(all: &[Expectation], torch: Version, placement: Placement) -> Option<Expected> {
        let applies = |expectation: &&Expectation| {
            expectation.torch.as_ref().is_none_or(|range| range.admits(torch))
                && expectation.device.is_none_or(|device| device == placement.kind())
        };
        all.iter().find(applies).map(|expectation| expectation.outcome)
    }

    pub(super) fn parse_all(field: Field) -> Parsed<Vec<Expectation>> {
        field.one_or_many().into_iter().map(Expectation::parse).collect()
    }

    fn parse(field: Field) -> Parsed<Expectation> {
        let example = || "for example: expect = { verdict = \"leak\", layer = \"tensor\" }".to_owned();
        let table = field.table().map_err(|error| error.help(example()))?.only(&["verdict", "layer", "when"])?;
        let verdict = table.read("verdict", |f| f.choice(&Verdict::ALL.map(|v| (v.name(), v))))?;
        let verdict =
            verdict.ok_or_else(|| Diagnostic::new("`expect` needs a `verdict`", field.span()).help(example()))?;
        let layer = table.read("layer", |f| f.choice(&Layer::ALL.map(|layer| (layer.name(), layer))))?;
        let mut expectation = Expectation { torch: None, device: None, outcome: Expected { verdict, layer } };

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
