//! Hands out a long case's samples now and then, so that they can be saved against a SIGKILL.

use std::mem::swap;

use crate::model::Cause;
use crate::recording::{Build, Ending, Memory, Recording};
use crate::util::Throttle;

/// Nobody watches the worker during a save, so saves are held to a small share of the time.
const PAUSE_PER_SAVE: u32 = 20;

pub type Save<'a> = &'a mut dyn FnMut(&Recording, &Build);

pub struct SoFar<'a> {
    recording: Recording,
    build: Build,
    save: Save<'a>,
    throttle: Throttle,
    /// The samples, and the names and changes of their sites, which may arrive later.
    saved: [usize; 3],
}

impl<'a> SoFar<'a> {
    pub fn new(mut recording: Recording, build: Build, save: Save<'a>) -> SoFar<'a> {
        let why = "the run was killed, or is still going on; these are the samples that it saved last";
        recording.facts.ending = Ending::Stopped(Cause::Interrupted.because(why));
        SoFar { recording, build, save, throttle: Throttle::saving(PAUSE_PER_SAVE), saved: [0; 3] }
    }

    /// `memory` is only borrowed, and comes back unchanged.
    pub fn save_if_due(&mut self, memory: &mut Memory) {
        let counts = [memory.samples.len(), memory.sites.len(), memory.site_changes.len()];
        if memory.samples.is_empty() || counts == self.saved {
            return;
        }
        self.throttle.run(|| {
            self.saved = counts;
            self.recording.facts.iterations = memory.samples.last().map_or(0, |sample| sample.iteration + 1);
            swap(&mut self.recording.memory, memory);
            (self.save)(&self.recording, &self.build);
            swap(&mut self.recording.memory, memory);
        });
    }

    /// After the last sample, since the passes that follow may take as long again.
    pub fn save_if_long(mut self, memory: &mut Memory) {
        if self.saved != [0; 3] {
            self.throttle.make_due();
        }
        self.save_if_due(memory);
    }
}
