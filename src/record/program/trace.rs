//! A curve that is being recorded. Its sites may come from several processes.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use indexmap::IndexSet;

use crate::model::{DeviceSample, Layer, LiveBytes, Sample, Site};
use crate::native::shared_counters::{Place, Slot};

const LIVE: [Layer; 3] = [Layer::Tensor, Layer::Heap, Layer::DeviceTensor];

/// A helper is read in the middle of its work, so its sites are noisy and are kept apart from exact ones.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash)]
pub struct Origin {
    pub place: Place,
    pub is_helper: bool,
}

#[derive(Clone, Default)]
pub struct Trace {
    pub samples: Vec<Sample>,
    pub site_changes: Vec<(u64, Site, LiveBytes)>,
    /// Site `n` is at index `n - 1`.
    origins: IndexSet<Origin>,
    helper_sites: BTreeMap<Site, LiveBytes>,
    /// Whether the GPU's allocator was read, and not only NVML.
    pub has_allocator: bool,
    pub last_trial_at: Option<u64>,
    /// After `joined`: the site that each native stack has become a part of.
    parts: HashMap<Origin, Site>,
    /// After `joined`: the stack that grows most, of each site that has any.
    pub main_stacks: BTreeMap<(Site, Layer), u32>,
}

/// What one stack has done in one layer.
#[derive(Clone, Copy, Default)]
struct Course {
    first: i64,
    highest: i64,
    rises: u32,
}

/// A stack that rose less often may only have been found late.
const MIN_RISES: u32 = 3;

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
        self.parts.get(&origin).copied().or_else(|| Site::try_from(self.origins.get_index_of(&origin)? + 1).ok())
    }

    /// With one site for all native stacks for which `join` gives the same place.
    pub fn joined(&self, join: impl Fn(Place) -> Place) -> Cow<'_, Trace> {
        if self.origins.iter().all(|origin| origin.place.stack().is_none()) {
            return Cow::Borrowed(self);
        }
        let Trace { has_allocator, last_trial_at, .. } = *self;
        let mut whole = Trace { samples: self.samples.clone(), has_allocator, last_trial_at, ..Trace::default() };
        let mut site_of = |origin: &Origin| whole.site(Origin { place: join(origin.place), ..*origin });
        let sites = Vec::from_iter(self.origins.iter().map(&mut site_of));
        whole.parts = self.origins.iter().copied().zip(sites.iter().copied()).collect();

        let mut parts = vec![(LiveBytes::default(), [None::<Course>; 3]); sites.len()];
        let mut totals = vec![LiveBytes::default(); whole.origins.len() + 1];
        for changes in self.site_changes.chunk_by(|a, b| a.0 == b.0) {
            let mut changed = BTreeSet::new();
            for &(_, part, live) in changes {
                let (site, (before, courses)) = (sites[usize::from(part) - 1], &mut parts[usize::from(part) - 1]);
                totals[usize::from(site)] += live - std::mem::replace(before, live);
                changed.insert(site);
                for (course, bytes) in courses.iter_mut().zip(LIVE.map(|layer| live.of(layer).unwrap_or(0))) {
                    let course = course.get_or_insert(Course { first: bytes, highest: bytes, rises: 0 });
                    (course.rises, course.highest) =
                        (course.rises + u32::from(bytes > course.highest), course.highest.max(bytes));
                }
            }
            whole.site_changes.extend(changed.into_iter().map(|site| (changes[0].0, site, totals[usize::from(site)])));
        }

        let mut ranked = Vec::new();
        for ((origin, site), (_, courses)) in self.origins.iter().zip(sites).zip(parts) {
            for (layer, Course { first, highest, rises }) in
                LIVE.into_iter().zip(courses.map(Option::unwrap_or_default))
            {
                let rank = (rises >= MIN_RISES, highest - first, highest);
                ranked.extend(origin.place.stack().filter(|_| highest > 0).map(|stack| (rank, (site, layer), stack)));
            }
        }
        ranked.sort();
        whole.main_stacks = ranked.into_iter().map(|(_, key, stack)| (key, stack)).collect();
        Cow::Owned(whole)
    }

    pub fn places(&self) -> impl Iterator<Item = (Site, Place)> {
        (1..=Site::MAX).zip(self.origins.iter().map(|origin| origin.place))
    }

    /// Notes those of the helpers' sites that changed.
    pub fn add_helper_sites<'a>(
        &mut self,
        iteration: u64,
        helpers: impl Iterator<Item = (&'a Slot, impl Iterator<Item = (Site, LiveBytes)>)>,
    ) {
        let mut now: BTreeMap<_, _> = self.helper_sites.keys().map(|site| (*site, LiveBytes::default())).collect();
        for (slot, sites) in helpers {
            for (site, live) in sites.filter(|(_, live)| live.total() > 0) {
                *now.entry(self.site(Origin { place: slot.place_of(site), is_helper: true })).or_default() += live;
            }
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
