//! A closer look at a suspect, still in the screening workers: which kernels it calls, and what another result means.

use std::collections::HashMap;

use super::bench::{BLOCKS, Bench};
use super::recipes::RECIPES;
use super::signals::{distance, distance_in_values, have_same_form};
use super::suspect::Suspect;
use super::trial::{is_floating, spell_shapes};
use crate::model::{Metric, Stop};
use crate::native::messages::{Disturbance, Screen, Screened, Seen};

/// One kernel is blamed for a change in time if it accounts for this share of it.
const MIN_SHARE_OF_CULPRIT: f64 = 0.4;
/// One build is the more accurate if its error is this many times smaller.
const ACCURACY_RATIO: f64 = 4.0;
const RANDOM: &str = "It draws random numbers, and the same seed need not give the same ones in another release.";
const ROUNDING: &str =
    "Both builds are about as far from the result in double precision, so they only round differently.";

impl Bench<'_> {
    /// Fills in its kernels, and the real sizes of its inputs.
    pub fn examine(&mut self, suspect: &mut Suspect) -> Result<(), Stop> {
        // The slower side, or the one that runs.
        let side =
            usize::from(suspect.signal.is_worse != (suspect.signal.metric == Metric::Runs)).min(self.sides() - 1);
        let profile = Screen { profiles: true, ..suspect.trial.screen() };
        let own = kernel_seconds(self.screeners[side].screen(profile.clone())?.unwrap_or_default());
        if suspect.signal.metric == Metric::Time {
            let other = kernel_seconds(self.screeners[1 - side].screen(profile)?.unwrap_or_default());
            let gain = |name: &String| own[name] - other.get(name).unwrap_or(&0.0);
            let whole = own.values().sum::<f64>() - other.values().sum::<f64>();
            let most = own.keys().max_by(|a, b| gain(a).total_cmp(&gain(b)));
            suspect.culprit = most.filter(|name| gain(name) > MIN_SHARE_OF_CULPRIT * whole.abs()).cloned();
        }
        suspect.kernels = own.into_keys().collect();
        suspect.kernels.sort();

        let trial = &mut suspect.trial;
        let inputs = Screen { step: trial.first_inputs(), blocks: 1, ..trial.screen() };
        let seen = self.screeners[side].screen(inputs)?.unwrap_or_default().result;
        if trial.sizes.is_some() && !seen.is_empty() {
            let rest = trial.label.inputs.find(',').map_or("", |at| &trial.label.inputs[at..]);
            trial.label.inputs = spell_shapes(seen.iter().map(|seen| &seen.shape[..])) + rest;
        }
        Ok(())
    }

    /// Decides whether the new result is worse, better or excused. False if it is no real difference.
    pub(super) fn judge_output(&mut self, suspect: &mut Suspect) -> Result<bool, Stop> {
        let (trial, tolerance) = (&suspect.trial, suspect.tolerance);
        if RECIPES.is_uninitialised(trial.label.name()) {
            return Ok(false);
        }
        let plain = Screen { blocks: BLOCKS, ..trial.screen() };
        let disturbed = |disturbance| Screen { disturbance: Some(disturbance), ..plain.clone() };
        let Some([base, new]) = self.results(&plain)? else { return Ok(false) };
        if !have_same_form(&base, &new)
            && self.results(&disturbed(Disturbance::Seed))?.is_some_and(|[again, _]| have_same_form(&base, &again))
        {
            return Ok(true);
        }
        // Only the base can excuse it. A new build whose result has begun to vary is at fault.
        let mut depends_on = |disturbance| {
            let again = self.screeners[0].screen(disturbed(disturbance))?;
            Ok::<_, Stop>(again.is_ok_and(|again| distance(&base, &again.result) > tolerance))
        };
        if distance(&base, &new) <= tolerance
            || depends_on(Disturbance::Memory(0))?
            || depends_on(Disturbance::Memory(0x4a))?
        {
            return Ok(false);
        }
        if depends_on(Disturbance::Seed)? {
            suspect.known = Some(RANDOM.into());
            return Ok(true);
        }

        let has_gaps = |result: &[Seen]| result.iter().any(|seen| seen.has_nan);
        let differing = base.iter().zip(&new).filter(|(a, b)| distance(&[(*a).clone()], &[(*b).clone()]) > tolerance);
        let is_of_indices = is_floating(&trial.label.dtype) || base.len() > 1 || trial.label.name().starts_with("arg");
        let is_of_indices = is_of_indices && differing.into_iter().all(|(seen, _)| seen.dtype == "int64");
        let is_as_finite = has_gaps(&base) == has_gaps(&new);
        if let Some(reason) =
            RECIPES.leaves_open(trial.label.name(), is_of_indices, self.is_on_gpu).filter(|_| is_as_finite)
        {
            suspect.known = Some(reason.into());
            return Ok(true);
        }
        let widened = Screen { setup: trial.setup(true), ..plain.clone() };
        let exact = if widened.setup == plain.setup { None } else { self.results(&widened)? };
        // Without that, nothing says which is right, so the user has to look.
        if let Some([exact, _]) = exact.filter(|[a, b]| distance(a, b) <= tolerance) {
            let [before, now] = [&base, &new].map(|result| distance_in_values(&exact, result));
            suspect.signal.is_worse = now > before;
            suspect.known = (before.max(now) < ACCURACY_RATIO * before.min(now)).then(|| ROUNDING.into());
        }
        Ok(true)
    }

    fn results(&mut self, screen: &Screen) -> Result<Option<[Vec<Seen>; 2]>, Stop> {
        let results = self.on_each(screen)?.into_iter().flatten().map(|screened| screened.result);
        Ok(Vec::from_iter(results).try_into().ok())
    }
}

/// Of ATen's operators alone, since autograd's nodes only wrap those.
fn kernel_seconds(screened: Screened) -> HashMap<String, f64> {
    let mut all = HashMap::new();
    for (name, seconds) in screened.kernels.into_iter().filter(|(name, _)| name.starts_with("aten::")) {
        *all.entry(name).or_default() += seconds;
    }
    all
}
