//! Decides when a leak is sure enough to be told while its program still runs.

use std::collections::HashMap;

use crate::model::Verdict;
use crate::recording::Recording;

/// What warms up looks like a leak at first. So a leak must last until the run is this many times as long.
const LENGTH_TO_BE_SURE: u64 = 2;

/// By variant.
#[derive(Default)]
pub struct EarlyFindings(HashMap<String, Leak>);

struct Leak {
    seen_at: u64,
    is_told: bool,
}

impl EarlyFindings {
    /// True once for each case. `awaits_holder` is for one in which a search may yet name the variable.
    pub fn is_due(&mut self, recording: &Recording, verdict: Verdict, awaits_holder: bool) -> bool {
        let (variant, iterations) = (&recording.facts.variant, recording.facts.iterations);
        if verdict != Verdict::Leak {
            self.0.retain(|known, leak| known != variant || leak.is_told);
            return false;
        }
        let leak = self.0.entry(variant.clone()).or_insert(Leak { seen_at: iterations, is_told: false });
        let length = LENGTH_TO_BE_SURE.pow(1 + u32::from(awaits_holder)) * leak.seen_at;
        iterations >= length && !std::mem::replace(&mut leak.is_told, true)
    }
}
