//! A queue of fixed-size records in memory shared by one writer and one reader process.
//!
//! The worker's samples go through it. Unlike a pipe it costs no system call per sample, and
//! unlike a buffer it keeps every sample when the worker crashes or hangs. Its size is fixed and
//! its pages are touched up front, so it never shows as growth.

use std::fs::File;
use std::io;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use memmap2::{MmapOptions, MmapRaw};

use crate::model::{Axis, Layer, Site};

pub const AXES: usize = Axis::OF_PROGRAMS.len();
pub const RECORD_WORDS: usize = 8;
pub type Record = [i64; RECORD_WORDS];

/// Holds what the fastest scenario writes between two polls of the reader.
const CAPACITY: usize = 1 << 15;
const MAX_SITES_AT_PEAK: usize = 100;

#[repr(C)]
pub struct Shared {
    written: AtomicI64,
    read: AtomicI64,
    /// Where the worker is now, for saying where it crashed or hung.
    pub line: AtomicI64,
    /// What a timing worker has reserved on its GPU, which /proc does not show.
    pub device_bytes: AtomicI64,
    /// The number of the record at the start of `records`.
    first: AtomicI64,
    records: [[AtomicI64; RECORD_WORDS]; CAPACITY],
    /// The host's, and then the device's.
    peaks: [SharedPeak; 2],
}

/// See `c/peaks.h`.
#[repr(C)]
struct SharedPeak {
    bytes: AtomicI64,
    next_copy: AtomicI64,
    site_count: AtomicI64,
    iterations: [AtomicI64; AXES],
    by_site: [[AtomicI64; 3]; 1 << Site::BITS],
}

impl Shared {
    fn record(&self, number: i64) -> &[AtomicI64; RECORD_WORDS] {
        &self.records[(number - self.first.load(Ordering::Relaxed)) as usize % CAPACITY]
    }
}

pub struct RawPeak {
    pub bytes: i64,
    /// Those that had ended on each axis.
    pub iterations: [u64; AXES],
    /// Largest first.
    pub sites: Vec<(Site, Layer, i64)>,
}

pub struct Ring(MmapRaw);

impl Ring {
    /// A new ring, and the file that the other side opens.
    pub fn create() -> io::Result<(Ring, File)> {
        let file = super::process::memory_file()?;
        file.set_len(size_of::<Shared>() as u64)?;
        Ok((Ring::open(&file)?, file))
    }

    pub fn open(file: &File) -> io::Result<Ring> {
        let map = MmapRaw::map_raw(file)?;
        if map.len() != size_of::<Shared>() {
            return Err(io::Error::other("the sample queue has the wrong size"));
        }
        let ring = Ring(map);
        for record in &ring.shared().records {
            std::hint::black_box(record[0].load(Ordering::Relaxed));
        }
        Ok(ring)
    }

    /// One among others in a sparse file, for its reader, who touches no more of it than is written.
    pub(super) fn within(file: &File, offset: u64) -> io::Result<Ring> {
        MmapOptions::new().offset(offset).len(size_of::<Shared>()).map_raw(file).map(Ring)
    }

    pub fn shared(&self) -> &Shared {
        // SAFETY: the mapping is page-aligned, has this size and lives as long as `self`. `Shared`
        // is all atomics, so any bytes are valid and the other process may change them.
        unsafe { &*self.0.as_ptr().cast() }
    }

    /// Waits for the reader if the ring is full.
    pub fn push(&self, record: Record) {
        let shared = self.shared();
        let written = shared.written.load(Ordering::Relaxed);
        while written - shared.read.load(Ordering::Acquire) >= CAPACITY as i64 {
            std::thread::sleep(Duration::from_micros(200));
        }
        for (word, value) in shared.record(written).iter().zip(record) {
            word.store(value, Ordering::Relaxed);
        }
        shared.written.store(written + 1, Ordering::Release);
    }

    /// The highest point so far, if it is above `above_bytes`.
    pub fn peak(&self, is_on_device: bool, above_bytes: i64) -> Option<RawPeak> {
        let (peak, read) =
            (&self.shared().peaks[usize::from(is_on_device)], |word: &AtomicI64| word.load(Ordering::Relaxed));
        let (bytes, mut sites) = (Some(read(&peak.bytes)).filter(|bytes| *bytes > above_bytes)?, Vec::new());
        for (site, live) in (0..=Site::MAX).zip(&peak.by_site).take(read(&peak.site_count) as usize) {
            let layers = [Layer::Tensor, Layer::Heap, Layer::DeviceTensor].into_iter().zip(live.iter().map(read));
            let own = layers.filter(|(layer, bytes)| layer.is_on_device() == is_on_device && *bytes > 0);
            sites.extend(own.map(|(layer, bytes)| (site, layer, bytes)));
        }
        sites.sort_by_key(|(.., bytes)| -bytes);
        sites.truncate(MAX_SITES_AT_PEAK);
        Some(RawPeak { bytes, iterations: peak.iterations.each_ref().map(|count| read(count) as u64), sites })
    }

    pub fn is_empty(&self) -> bool {
        self.shared().read.load(Ordering::Relaxed) >= self.shared().written.load(Ordering::Acquire)
    }

    pub fn pop(&self) -> Option<Record> {
        self.pop_if(|_| true)
    }

    pub fn pop_if(&self, is_wanted: impl FnOnce(&Record) -> bool) -> Option<Record> {
        if self.is_empty() {
            return None;
        }
        let shared = self.shared();
        let read = shared.read.load(Ordering::Relaxed);
        let record = Some(shared.record(read).each_ref().map(|word| word.load(Ordering::Relaxed))).filter(is_wanted)?;
        shared.read.store(read + 1, Ordering::Release);
        Some(record)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::native::layouts::{assert_c_agrees, same_fields};

    #[test]
    fn c_has_the_same_layout() {
        let fields = same_fields!("struct ring", Shared: written, read, line, device_bytes, first, records, peaks);
        let peak = same_fields!("struct peak", SharedPeak: bytes, next_copy, site_count, iterations, by_site);
        assert_c_agrees(
            "counter.c",
            fields.into_iter().chain(peak).chain([("RECORD_WORDS".into(), RECORD_WORDS as i64)]),
        );
    }

    #[test]
    fn records_arrive_whole_and_in_order_past_the_capacity() {
        let (reader, file) = Ring::create().unwrap();
        let writer = Ring::open(&file).unwrap();
        let count = 3 * CAPACITY as i64;
        let writing = std::thread::spawn(move || (0..count).for_each(|n| writer.push([n; 8])));
        let received = std::iter::repeat_with(|| reader.pop()).flatten();
        assert!(received.take(count as usize).eq((0..count).map(|n| [n; 8])));
        writing.join().unwrap();
        assert_eq!(reader.pop(), None);
    }
}
