//! What /proc says about a tree of processes.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs;

use procfs::process::{Process, Stat, all_processes};
use rustix::process::{Pid, WaitOptions, waitpid};

use crate::util::system::Resident;

fn process(pid: u32) -> Option<Process> {
    Process::new(pid.try_into().ok()?).ok()
}

/// A process whose first thread has ended shows as a zombie while its other threads still run.
fn is_running(stat: &Stat) -> bool {
    stat.num_threads != 1 || !matches!(stat.state, 'Z' | 'X')
}

/// The child that makes the fork has no exit signal. That identifies it until it has set its name.
fn is_agent_fork(stat: &Stat) -> bool {
    stat.comm == "torchleak-fork" || stat.exit_signal == Some(0)
}

pub fn is_searching(pid: u32) -> bool {
    process(pid).is_some_and(|process| process.stat().is_ok_and(|stat| is_running(&stat) && is_agent_fork(&stat)))
}

pub fn is_alive(pid: u32) -> bool {
    process(pid).is_some_and(|process| process.stat().is_ok_and(|stat| is_running(&stat)))
}

pub fn parent(pid: u32) -> Option<u32> {
    Some(process(pid)?.stat().ok()?.ppid as u32)
}

/// `root` and all processes below it, each with its parent.
pub fn descendants(root: u32) -> BTreeMap<u32, u32> {
    let mut children = BTreeMap::<u32, Vec<u32>>::new();
    for stat in all_processes().into_iter().flatten().flat_map(|process| process?.stat()) {
        if is_running(&stat) && !is_agent_fork(&stat) && stat.pid as u32 != std::process::id() {
            children.entry(stat.ppid as u32).or_default().push(stat.pid as u32);
        } else if is_agent_fork(&stat) && stat.ppid as u32 == std::process::id() {
            // As a container's first process, we are the parent of every orphan.
            let _ = waitpid(Pid::from_raw(stat.pid), WaitOptions::NOHANG);
        }
    }
    let (mut found, mut pending) = (BTreeMap::from([(root, 0)]), vec![root]);
    while let Some(parent) = pending.pop() {
        for child in children.remove(&parent).unwrap_or_default() {
            found.insert(child, parent);
            pending.push(child);
        }
    }
    found
}

/// procfs's own reader would drop empty arguments, and fail on one that is not UTF-8.
pub fn command_line(pid: u32) -> Vec<String> {
    let bytes = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    String::from_utf8_lossy(&bytes).split_terminator('\0').map(String::from).collect()
}

/// Whether it has mapped them. `None` if it has gone.
pub fn has_shared_counters(pid: u32) -> Option<bool> {
    match fs::read(format!("/proc/{pid}/maps")) {
        Ok(maps) => (!maps.is_empty()).then(|| memchr::memmem::find(&maps, b"/memfd:torchleak").is_some()),
        // A setuid program's cannot be read.
        Err(_) => is_alive(pid).then_some(false),
    }
}

/// The rank that torchrun, or a launcher like it, gave to the process.
pub fn rank(pid: u32) -> Option<u32> {
    let environment = process(pid)?.environ().ok()?;
    ["RANK", "LOCAL_RANK"].iter().find_map(|name| environment.get(OsStr::new(name))?.to_str()?.parse().ok())
}

/// The `resident` layer of several processes, in which a page that they share counts once.
/// The kernel charges part of each shared page to the `fork` of a holder search, so that part is added back.
pub fn resident(pids: &[u32], fork: Option<u32>) -> Option<i64> {
    let plain = |pid: u32| Resident::of(pid).ok()?.bytes();
    if let [only] = pids {
        return plain(*only);
    }
    let own = pids.iter().filter_map(|&pid| proportional_and_private(pid).map(|(all, _)| all).or_else(|| plain(pid)));
    let in_fork = fork.and_then(proportional_and_private).map_or(0, |(all, private)| (all - private).max(0));
    own.reduce(|a, b| a + b).map(|own| own + in_fork)
}

/// A process's proportional share (PSS) of anonymous and shared pages, and its private dirty bytes.
fn proportional_and_private(pid: u32) -> Option<(i64, i64)> {
    let totals = process(pid)?.smaps_rollup().ok()?.memory_map_rollup.0.pop()?.extension.map;
    let field = |name: &str| totals.get(name).map(|bytes| *bytes as i64);
    // Before Linux 5.3 the share of mapped files cannot be left out.
    let resident = field("Pss_Anon").zip(field("Pss_Shmem")).map(|(a, b)| a + b).or_else(|| field("Pss"))?;
    Some((resident + field("SwapPss").unwrap_or(0), field("Private_Dirty")?))
}
