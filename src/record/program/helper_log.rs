//! What a helper held at each sample of a loop. `c/injected/helper_log.h` is the other side.
//!
//! Its counters as they are now would not do. On a busy machine the driver reads many samples at once, and perhaps
//! only after the helper has freed everything. A leak would then look like a few steps, or like none.

use crate::model::{LiveBytes, Site};
use crate::native::messages::RingEntry;

type Sites = Vec<(Site, LiveBytes)>;

/// Values in order, each with the time at which it was about to change.
#[derive(Default)]
struct Logged<T> {
    until: Vec<(f64, T)>,
    now: T,
}

#[derive(Default)]
pub struct HelperLog {
    live: Logged<LiveBytes>,
    sites: Logged<Sites>,
    /// A record of sites has only those that changed since the one before.
    last_sites: Sites,
    last_seconds: f64,
    gone_by: Option<f64>,
}

impl<T> Logged<T> {
    fn at(&self, seconds: f64) -> &T {
        self.until.get(self.until.partition_point(|(until, _)| *until < seconds)).map_or(&self.now, |(_, value)| value)
    }
}

impl HelperLog {
    /// Read the counters after the loops' samples, and before `entries`. Where no entry follows a sample, they are
    /// then what they were at that sample.
    pub fn add(
        &mut self,
        (live, sites): (LiveBytes, Sites),
        entries: impl Iterator<Item = RingEntry>,
        gone_by: Option<f64>,
    ) {
        (self.live.now, self.sites.now, self.gone_by) = (live, sites, gone_by);
        for entry in entries {
            match entry {
                RingEntry::Sample(row) => {
                    self.last_seconds = row.seconds;
                    self.live.until.push((row.seconds, row.live.at_least_zero()));
                }
                RingEntry::Site { site, live, .. } => self.add_site(site, live.at_least_zero()),
                _ => {}
            }
        }
    }

    fn add_site(&mut self, site: Site, live: LiveBytes) {
        if self.sites.until.last().is_none_or(|(until, _)| *until < self.last_seconds) {
            self.sites.until.push((self.last_seconds, self.last_sites.clone()));
        }
        for sites in self.sites.until.last_mut().map(|(_, sites)| sites).into_iter().chain([&mut self.last_sites]) {
            match sites.binary_search_by_key(&site, |(site, _)| *site) {
                Ok(at) => sites[at].1 = live,
                Err(at) => sites.insert(at, (site, live)),
            }
        }
    }

    pub fn forget_before(&mut self, seconds: f64) {
        self.live.until.retain(|(until, _)| *until >= seconds);
        self.sites.until.retain(|(until, _)| *until >= seconds);
    }

    fn is_gone_at(&self, seconds: f64) -> bool {
        self.gone_by.is_some_and(|gone_by| gone_by <= seconds)
    }

    pub fn live_at(&self, seconds: f64) -> LiveBytes {
        if self.is_gone_at(seconds) { LiveBytes::default() } else { *self.live.at(seconds) }
    }

    pub fn sites_at(&self, seconds: f64) -> &[(Site, LiveBytes)] {
        if self.is_gone_at(seconds) { &[] } else { self.sites.at(seconds) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Sample;

    fn heap(heap: i64) -> LiveBytes {
        LiveBytes { heap, ..LiveBytes::default() }
    }

    fn row(seconds: f64, bytes: i64) -> RingEntry {
        RingEntry::Sample(Sample {
            iteration: 0,
            seconds,
            live: heap(bytes),
            step_peak: 0,
            resident: None,
            device: None,
        })
    }

    fn site(site: Site, bytes: i64) -> RingEntry {
        RingEntry::Site { iteration: 0, site, live: heap(bytes) }
    }

    #[test]
    fn a_sample_gets_what_was_logged_next_or_else_the_counters_until_the_helper_is_gone() {
        let mut log = HelperLog::default();
        log.add((heap(5), Vec::new()), [row(2.0, -8), row(4.0, 70)].into_iter(), Some(6.0));
        assert_eq!([1.0, 3.0, 5.0, 7.0].map(|seconds| log.live_at(seconds).heap), [0, 70, 5, 0]);
    }

    #[test]
    fn sites_that_did_not_change_keep_their_bytes_after_their_record_is_forgotten() {
        let mut log = HelperLog::default();
        log.add(Default::default(), [row(1.0, 0), site(1, 10), site(5, 50)].into_iter(), None);
        log.forget_before(2.0);
        let entries = [row(3.0, 0), row(4.0, 0), site(1, 11), site(3, 30)];
        log.add((heap(0), vec![(1, heap(99))]), entries.into_iter(), None);
        assert_eq!(log.sites_at(2.5), [(1, heap(11)), (3, heap(30)), (5, heap(50))]);
        assert_eq!(log.sites_at(4.5), [(1, heap(99))]);
    }
}
