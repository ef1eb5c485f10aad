//! Reads and steers the malloc counter (`c/counter.h` and `c/samples.h`), where this process has it preloaded.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicU32, Ordering};

use anyhow::{Context, Result, ensure};
use libloading::os::unix::Library;

use super::ring::{Ring, Shared};
use crate::model::{LiveBytes, Site};

/// What a sample put into the ring.
#[repr(C)]
#[derive(Clone, Copy, PartialEq)]
pub enum Sent {
    Nothing,
    #[allow(dead_code, reason = "only the C side makes it")]
    Row,
    /// A row for which the layers that are slow to read are due too.
    FullRow,
}

pub struct Counter {
    site: &'static AtomicU32,
    pause: extern "C" fn(c_int) -> c_int,
    read: extern "C" fn(&mut LiveBytes),
    take_peak: extern "C" fn() -> i64,
    read_site: extern "C" fn(u32, &mut LiveBytes),
    are_sites_due: extern "C" fn(u64) -> c_int,
    sample: extern "C" fn(&Shared, u64, f64, Site, bool) -> Sent,
    note_peaks_in: extern "C" fn(&'static Shared),
    flush: extern "C" fn(&Shared) -> Sent,
    trim_heap: extern "C" fn() -> i64,
    counts_heap: extern "C" fn() -> c_int,
}

static COUNTER: OnceLock<Counter> = OnceLock::new();

impl Counter {
    /// Finds the preloaded counter. Call it from the thread that will run the scenario.
    pub fn attach() -> Result<&'static Counter> {
        let process = Library::this();
        // SAFETY: the types are those of counter.h and samples.h, and a preloaded library is never unloaded.
        let found = unsafe {
            (|| {
                process.get::<extern "C" fn()>(b"tl_claim_thread")?();
                Ok::<_, libloading::Error>(Counter {
                    site: process.get::<extern "C" fn() -> &'static AtomicU32>(b"tl_site_word")?(),
                    pause: *process.get(b"tl_pause")?,
                    read: *process.get(b"tl_read")?,
                    take_peak: *process.get(b"tl_take_peak")?,
                    read_site: *process.get(b"tl_read_site")?,
                    are_sites_due: *process.get(b"tl_are_sites_due")?,
                    sample: *process.get(b"tl_sample")?,
                    note_peaks_in: *process.get(b"tl_note_peaks_in")?,
                    flush: *process.get(b"tl_flush")?,
                    trim_heap: *process.get(b"tl_trim_heap")?,
                    counts_heap: *process.get(b"tl_counts_heap")?,
                })
            })()
        };
        let counter = found.context("the dynamic loader did not preload the malloc counter")?;
        ensure!(
            (counter.counts_heap)() != 0,
            "the malloc counter miscounted a few known blocks, so it cannot be trusted here"
        );
        Ok(COUNTER.get_or_init(|| counter))
    }

    pub fn attached() -> Option<&'static Counter> {
        COUNTER.get()
    }

    #[inline]
    pub fn charge(&self, site: Site) {
        self.site.store(site.into(), Ordering::Relaxed);
    }

    pub fn read(&self) -> LiveBytes {
        let mut live = LiveBytes::default();
        (self.read)(&mut live);
        live
    }

    /// The highest total since the last call.
    pub fn take_peak(&self) -> i64 {
        (self.take_peak)()
    }

    pub fn read_site(&self, site: Site) -> LiveBytes {
        let mut live = LiveBytes::default();
        (self.read_site)(site.into(), &mut live);
        live
    }

    pub fn are_sites_due(&self, iteration: u64) -> bool {
        (self.are_sites_due)(iteration) != 0
    }

    /// Ends an iteration. A row and the sites up to `last_site` go into the ring when they are due.
    pub fn sample(&self, ring: &Ring, iteration: u64, seconds: f64, last_site: Site, is_last: bool) -> Sent {
        (self.sample)(ring.shared(), iteration, seconds, last_site, is_last)
    }

    /// Returns malloc's free pages to the system, and gives their bytes. Only glibc's malloc can do that.
    pub fn note_peaks_in(&self, ring: &'static Ring) {
        (self.note_peaks_in)(ring.shared());
    }

    pub fn trim_heap(&self) -> Option<i64> {
        Some((self.trim_heap)()).filter(|bytes| *bytes >= 0)
    }

    /// Sends the sample that is waiting for the next row, if there is one.
    pub fn flush(&self, ring: &Ring) -> Sent {
        (self.flush)(ring.shared())
    }
}

/// Runs our own bookkeeping, whose allocations must stay out of the scenario's figures.
pub fn uncounted<T>(bookkeeping: impl FnOnce() -> T) -> T {
    let Some(counter) = COUNTER.get() else {
        return bookkeeping();
    };
    let was_paused = (counter.pause)(1);
    let result = bookkeeping();
    (counter.pause)(was_paused);
    result
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::native::layouts::assert_c_agrees;

    #[test]
    fn c_has_the_same_layout() {
        let facts = [
            ("SENT_NOTHING", Sent::Nothing as usize),
            ("SENT_ROW", Sent::Row as usize),
            ("SENT_FULL_ROW", Sent::FullRow as usize),
            ("8 * TL_TENSOR", std::mem::offset_of!(LiveBytes, tensor)),
            ("8 * TL_HEAP", std::mem::offset_of!(LiveBytes, heap)),
            ("8 * TL_DEVICE_TENSOR", std::mem::offset_of!(LiveBytes, device_tensor)),
            ("8 * TL_LAYERS", size_of::<LiveBytes>()),
            ("TL_SITES - 1", Site::MAX.into()),
        ];
        assert_c_agrees("counter.c", facts.map(|(name, value)| (name, value as i64)));
    }
}
