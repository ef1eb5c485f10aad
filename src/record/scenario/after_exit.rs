//! The `after_exit` layer: repeats a process and measures the memory that stays missing, on the host and on its GPU.

use std::fs;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use procfs::{Current, Meminfo};

use crate::judge::estimate::after_exit::{CONFIRMING_PROCESSES, FIRST_PROCESSES, missing};
use crate::model::{AfterExit, UnownedMemory, Verdict};
use crate::util::statistics::median;

/// The files are not read at one instant, so each figure is the median of several readings.
const READINGS: usize = 5;
const BETWEEN_READINGS: Duration = Duration::from_millis(2);

/// `run_process` starts a process and returns when it has ended. `read_gpu` gives the GPU's bytes that no process owns.
pub fn measure<E: From<anyhow::Error>>(
    read_gpu: impl Fn() -> Option<i64>,
    mut run_process: impl FnMut() -> Result<(), E>,
) -> Result<AfterExit, E> {
    let mut changes = AfterExit { has_card: true, ..AfterExit::default() };
    let mut change_across = |action: &mut dyn FnMut() -> Result<(), E>, is_pause: bool| {
        let (before, gpu_before) = (read_host()?, read_gpu());
        action()?;
        let (after, gpu_after) = (read_host()?, read_gpu());
        let card = gpu_after.zip(gpu_before).map(|(after, before)| after - before);
        let host = UnownedMemory::from_parts(std::array::from_fn(|part| after[part] - before[part]));
        changes.has_card &= card.is_some();
        let list = if is_pause { &mut changes.pauses } else { &mut changes.processes };
        list.push(UnownedMemory { card: card.unwrap_or(0), ..host });
        Ok::<_, E>(missing(&changes).verdict)
    };
    let mut duration = Duration::ZERO;
    for number in 1..=FIRST_PROCESSES + CONFIRMING_PROCESSES {
        // A pause is the control: if something else on the machine loses memory, it does so then too.
        if number > FIRST_PROCESSES {
            let mut pause = || {
                sleep(duration);
                Ok(())
            };
            change_across(&mut pause, true)?;
        }
        let started = Instant::now();
        let verdict = change_across(&mut run_process, false)?;
        duration = started.elapsed();
        if number == FIRST_PROCESSES && verdict == Verdict::Flat {
            break;
        }
    }
    Ok(changes)
}

/// A sandbox such as gVisor lacks some of these figures.
pub fn read_host() -> Result<[i64; 5]> {
    let mut readings = Vec::new();
    for _ in 0..READINGS {
        sleep(BETWEEN_READINGS);
        let meminfo = Meminfo::current().context("cannot read /proc/meminfo")?;
        let zoneinfo = fs::read_to_string("/proc/zoneinfo").context("cannot read /proc/zoneinfo")?;
        readings.push(unowned(&meminfo, &zoneinfo, procfs::page_size()).parts());
    }
    Ok(std::array::from_fn(|part| median(readings.iter().map(|reading| reading[part] as f64)) as i64))
}

/// Subtracts every use of memory that the kernel reports. `MemAvailable` or `MemFree` alone varies by 100 MB.
fn unowned(info: &Meminfo, zoneinfo: &str, page_bytes: u64) -> UnownedMemory {
    // meminfo leaves out the free pages on the per-CPU lists.
    let listed_pages: u64 =
        zoneinfo.lines().filter_map(|line| line.trim().strip_prefix("count:")?.trim().parse::<u64>().ok()).sum();
    let required = [info.mem_free, info.buffers, info.cached, info.swap_cached, info.slab, info.vmalloc_used];
    let optional = [info.anon_pages, info.page_tables, info.secondary_page_tables, info.per_cpu, info.hugetlb];
    let accounted = required.iter().chain(optional.iter().flatten()).sum::<u64>() + listed_pages * page_bytes;
    UnownedMemory {
        unaccounted: info.mem_total as i64 - accounted as i64,
        shared: info.shmem.unwrap_or(0) as i64,
        unreclaimable_slab: info.s_unreclaim.unwrap_or(0) as i64,
        vmalloc: info.vmalloc_used as i64,
        card: 0,
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::sync::Mutex;

    use procfs::FromBufRead;

    use super::*;
    use crate::judge::Missing;

    const MIB: usize = 1 << 20;

    /// These tests measure the whole machine, so they would disturb each other.
    static ALONE: Mutex<()> = Mutex::new(());

    fn judge_control(mut leave_behind: impl FnMut()) -> Missing {
        let _alone = ALONE.lock();
        missing(
            &measure(
                || None,
                || {
                    leave_behind();
                    anyhow::Ok(())
                },
            )
            .unwrap(),
        )
    }

    #[test]
    fn free_pages_on_per_cpu_lists_are_not_missing() {
        let meminfo = "MemTotal: 1000 kB\nMemFree: 500 kB\nCached: 300 kB\nSwapCached: 100 kB\nShmem: 8 kB\n";
        let required = "Buffers Active Inactive SwapTotal SwapFree Dirty Writeback Mapped Slab Committed_AS \
            VmallocTotal VmallocUsed VmallocChunk ";
        let meminfo = Meminfo::from_buf_read((required.replace(' ', ": 0 kB\n") + meminfo).as_bytes()).unwrap();
        let parsed = unowned(&meminfo, "  cpu: 0\n   count: 10\n  cpu: 1\n   count: 5\n", 4096);
        assert_eq!((parsed.unaccounted, parsed.shared), (40 * 1024, 8 * 1024));
    }

    #[test]
    fn pipe_buffers_left_behind_are_found_at_their_size() {
        // Unprivileged users get 64 MiB of full-sized pipes, so ten rounds must stay below that.
        let (mut pipes, pipe_bytes, left_bytes) = (Vec::new(), 64 * 1024, 5 * MIB);
        let missing = judge_control(|| {
            for _ in 0..left_bytes / pipe_bytes {
                let (reader, mut writer) = std::io::pipe().unwrap();
                writer.write_all(&vec![1; pipe_bytes]).unwrap();
                pipes.push(reader);
            }
        });
        assert_eq!((missing.verdict, missing.kind), (Verdict::Leak, UnownedMemory::NAMES[0]), "{missing:?}");
        assert!(missing.bytes_per_process.abs_diff(left_bytes as i64) < MIB as u64, "{missing:?}");
    }

    #[test]
    fn shared_memory_left_behind_is_found() {
        let mut file = crate::native::process::memory_file().unwrap();
        let missing = judge_control(|| file.write_all(&vec![1; 16 * MIB]).unwrap());
        assert_eq!((missing.verdict, missing.kind), (Verdict::Leak, "shared memory"), "{missing:?}");
    }

    #[test]
    fn memory_left_on_the_gpu_is_found() {
        let lost = std::cell::Cell::new(0);
        let lose = || {
            lost.set(lost.get() + (64 << 20));
            anyhow::Ok(())
        };
        let _alone = ALONE.lock();
        let missing = missing(&measure(|| Some(lost.get()), lose).unwrap());
        assert_eq!(
            (missing.verdict, missing.kind, missing.bytes_per_process),
            (Verdict::Leak, UnownedMemory::ON_CARD, 64 << 20)
        );
    }

    #[test]
    fn page_cache_is_not_missing_memory() {
        // Beside the test binary, since the temporary folder may itself be memory.
        let folder = std::env::current_exe().unwrap().with_file_name("");
        let mut file = tempfile::tempfile_in(folder).unwrap();
        let missing = judge_control(|| file.write_all(&vec![1; 16 * MIB]).unwrap());
        assert_eq!(missing.verdict, Verdict::Flat, "{missing:?}");
    }
}
