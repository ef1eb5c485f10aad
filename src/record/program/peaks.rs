//! Keeps the highest points of a process, which outlive its slot.

use super::sources::Sources;
use crate::model::{AtPeak, Axis, Layer, Peak, SiteName};
use crate::native::ring::AXES;
use crate::native::shared_counters::{Place, Slot};

struct Seen {
    bytes: i64,
    /// On each axis.
    iterations: [u64; AXES],
    lines: Vec<(Place, Layer, i64)>,
}

/// The host's, and then the device's.
#[derive(Default)]
pub struct Peaks([Option<Seen>; 2]);

impl Peaks {
    /// Given several processes in turn, it keeps the highest of any.
    pub fn read(&mut self, slot: &Slot, tick: u64) {
        for (seen, is_on_device) in self.0.iter_mut().zip([false, true]) {
            if let Some(mut peak) = slot.peak(is_on_device, seen.as_ref().map_or(0, |seen| seen.bytes)) {
                peak.iterations[Axis::Clock as usize] = tick;
                let lines = peak.sites.into_iter().map(|(site, layer, bytes)| (slot.place_of(site), layer, bytes));
                *seen = Some(Seen { bytes: peak.bytes, iterations: peak.iterations, lines: lines.collect() });
            }
        }
    }

    /// `number` is that of the loop, or 0 for the clock.
    pub fn named(&self, number: usize, sources: &mut Sources) -> Vec<Peak> {
        let mut line = |&(place, layer, bytes): &(Place, Layer, i64)| {
            let SiteName { file, line, operator, function } = sources.name(place);
            AtPeak { file, line, operator, function, code: sources.quote(sources.natives.joined(place)), layer, bytes }
        };
        let peak = |(seen, is_on_device): (&Option<Seen>, bool)| {
            let Seen { bytes, iterations, lines } = seen.as_ref()?;
            let sites = lines.iter().map(&mut line).collect();
            Some(Peak { is_on_device, bytes: *bytes, iteration: iterations[number % AXES], sites })
        };
        self.0.iter().zip([false, true]).filter_map(peak).collect()
    }
}
