//! What /proc says about a tree of processes.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::fs;

use procfs::process::{Process, Stat};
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
///
/// A machine has many other processes, and none of them can come to be below `root`. `strangers` remembers them
/// between calls, so that each is read only once.
pub fn descendants(root: u32, strangers: &mut BTreeSet<u32>) -> BTreeMap<u32, u32> {
    let names = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids: BTreeSet<u32> = names.filter_map(|entry| entry.file_name().to_str()?.parse().ok()).collect();
    strangers.retain(|pid| pids.contains(pid));
    let mut children = BTreeMap::<u32, Vec<u32>>::new();
    for stat in Vec::from_iter(pids.difference(strangers).filter_map(|pid| process(*pid)?.stat().ok())) {
        let (pid, parent) = (stat.pid as u32, stat.ppid as u32);
        if pid != root && (parent == 0 || strangers.contains(&parent) && !is_agent_fork(&stat)) {
            strangers.insert(pid);
        }
        if is_running(&stat) && !is_agent_fork(&stat) && pid != std::process::id() {
            children.entry(parent).or_default().push(pid);
        } else if is_agent_fork(&stat) && parent == std::process::id() {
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

/// The pages of one process that are not a file's.
#[derive(Clone, Copy)]
pub struct Pages {
    /// As if no other process shared any.
    whole: i64,
    /// With each page divided among the processes that share it (PSS).
    proportional: i64,
    anonymous: i64,
    pub private: i64,
}

impl Pages {
    /// Cheap, and right where it is the only process.
    pub fn alone(pid: u32) -> Option<Pages> {
        let bytes = Resident::of(pid).ok()?.bytes()?;
        Some(Pages { whole: bytes, proportional: bytes, anonymous: bytes, private: bytes })
    }

    pub fn among_others(pid: u32) -> Option<Pages> {
        let alone = Pages::alone(pid)?;
        let Some(rollup) = process(pid)?.smaps_rollup().ok().and_then(|mut all| all.memory_map_rollup.0.pop()) else {
            return Some(alone);
        };
        let field = |name: &str| rollup.extension.map.get(name).map(|bytes| *bytes as i64);
        // Before Linux 5.3 the share of mapped files cannot be left out.
        let in_ram = field("Pss_Anon").zip(field("Pss_Shmem")).map(|(a, b)| a + b).or_else(|| field("Pss"))?;
        let anonymous = field("Anonymous")?;
        let private = field("Private_Dirty")?.min(in_ram).min(anonymous);
        Some(Pages { proportional: in_ram + field("SwapPss").unwrap_or(0), anonymous, private, ..alone })
    }

    /// Of a search's fork: only its part of the pages that it shares, which are the program's.
    pub fn borrowed(self) -> Pages {
        Pages { whole: 0, proportional: self.proportional - self.private, anonymous: 0, private: 0 }
    }

    pub fn shared(self) -> i64 {
        self.anonymous - self.private
    }
}

/// The `resident` layer of several processes, in which a page that they share counts once.
///
/// The kernel also gives a part of each page to sharers that are not among them, such as a worker that has only just
/// been forked. The sum would dip then. But it is never less than all of one process and the private pages of the rest.
pub fn resident(all: &[(u32, Pages)]) -> Option<i64> {
    let sum = |part: fn(&Pages) -> i64| all.iter().map(|(_, pages)| part(pages)).sum::<i64>();
    let beyond_private = all.iter().map(|(_, pages)| pages.whole - pages.private).max()?;
    Some(sum(|pages| pages.proportional).max(beyond_private + sum(|pages| pages.private)))
}

/// PyTorch gives each this name.
pub fn is_loader_worker(pid: u32) -> bool {
    process(pid).is_some_and(|process| process.stat().is_ok_and(|stat| stat.comm == "pt_data_worker"))
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader, Write};
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn a_child_that_starts_later_is_found_and_the_roots_parent_is_a_stranger() {
        let mut command = Command::new("sh");
        command.args(["-c", "read go; sleep 600 & echo $!; read stop; kill $!"]);
        let mut root = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
        let mut strangers = BTreeSet::new();
        // After the process IDs have wrapped around, it takes a call for each generation.
        (0..20).for_each(|_| assert_eq!(descendants(root.id(), &mut strangers), [(root.id(), 0)].into()));
        assert!(strangers.contains(&std::process::id()));

        writeln!(root.stdin.as_mut().unwrap()).unwrap();
        let child = BufReader::new(root.stdout.take().unwrap()).lines().next().unwrap().unwrap().parse().unwrap();
        assert_eq!(descendants(root.id(), &mut strangers), [(root.id(), 0), (child, root.id())].into());
        root.wait().unwrap();
    }
}
