//! A curve that is being recorded. Its sites may come from several processes.

use std::collections::BTreeMap;

use indexmap::IndexSet;

use crate::model::{DeviceSample, LiveBytes, Sample, Site};
use crate::native::shared_counters::{Place, Slot};

/// A helper is read in the middle of its work, so its sites are noisy and are kept apart from exact ones.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Origin {
    pub place: Place,
    pub is_helper: bool,
}

#[derive(Default)]
pub struct Trace {
    pub samples: Vec<Sample>,
    pub site_changes: Vec<(u64, Site, LiveBytes)>,
    /// Site `n` is at index `n - 1`.
    origins: IndexSet<Origin>,
    helper_sites: BTreeMap<Site, LiveBytes>,
    /// Whether the GPU's allocator was read, and not only NVML.
    pub has_allocator: bool,
    pub last_trial_at: Option<u64>,
}

impl Trace {
    /// Sites beyond the table go to site 1, which has no line.
    pub fn site(&mut self, origin: Origin) -> Site {
        self.origins.insert(Origin::default());
        Site::try_from(self.origins.insert_full(origin).0 + 1).unwrap_or(1)
    }

    pub fn has_gpu_tensors(&self) -> bool {
        self.samples.iter().any(|sample| sample.live.device_tensor > 0)
    }

    pub fn find(&self, origin: Origin) -> Option<Site> {
        Site::try_from(self.origins.get_index_of(&origin)? + 1).ok()
    }

    pub fn places(&self) -> impl Iterator<Item = (Site, Place)> {
        (1..=Site::MAX).zip(self.origins.iter().map(|origin| origin.place))
    }

    /// Notes those of the helpers' sites that changed.
    pub fn read_sites<'a>(&mut self, iteration: u64, helpers: impl Iterator<Item = &'a Slot>) {
        let mut now: BTreeMap<_, _> = self.helper_sites.keys().map(|site| (*site, LiveBytes::default())).collect();
        for (place, live) in helpers.flat_map(Slot::sites).filter(|(_, live)| live.total() > 0) {
            *now.entry(self.site(Origin { place, is_helper: true })).or_default() += live;
        }
        let changed = now.iter().filter(|(site, live)| self.helper_sites.get(site) != Some(live));
        self.site_changes.extend(changed.map(|(site, live)| (iteration, *site, *live)));
        self.helper_sites = now;
    }
}

impl Sample {
    /// The allocator's figures read 0 where only NVML's is known.
    pub(super) fn add_driver_bytes(&mut self, bytes: i64) {
        self.device.get_or_insert(DeviceSample::default()).driver = Some(bytes);
    }
}
