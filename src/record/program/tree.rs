//! What /proc says about a tree of processes.

use std::collections::BTreeMap;
use std::fs;

use crate::util::system::{Resident, kib_field};

struct Stat {
    parent: u32,
    is_alive: bool,
    /// The agent's copies alone end without a signal to their parent, and soon take its name.
    is_copy: bool,
}

fn stat(pid: u32) -> Option<Stat> {
    let text = fs::read(format!("/proc/{pid}/stat")).ok()?;
    let text = String::from_utf8_lossy(&text);
    let (name, rest) = text.rsplit_once(") ")?;
    let fields: Vec<_> = rest.split(' ').collect();
    // A process whose first thread has ended shows as a zombie while its others run.
    let has_threads = fields.get(17).is_some_and(|threads| *threads != "1");
    Some(Stat {
        parent: fields.get(1)?.parse().ok()?,
        is_alive: has_threads || !["Z", "X"].contains(&fields[0]),
        is_copy: name.ends_with("(torchleak-copy") || fields.get(35) == Some(&"0"),
    })
}

pub fn is_alive(pid: u32) -> bool {
    stat(pid).is_some_and(|stat| stat.is_alive)
}

pub fn parent(pid: u32) -> Option<u32> {
    Some(stat(pid)?.parent)
}

/// `root` and all below it, each with its parent.
pub fn descendants(root: u32) -> BTreeMap<u32, u32> {
    let pids = fs::read_dir("/proc").into_iter().flatten().flatten();
    let pids = pids.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
    let mut children = BTreeMap::<u32, Vec<u32>>::new();
    for (pid, stat) in pids.filter_map(|pid| Some((pid, stat(pid)?))) {
        if stat.is_alive && !stat.is_copy && pid != std::process::id() {
            children.entry(stat.parent).or_default().push(pid);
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

pub fn command_line(pid: u32) -> Vec<String> {
    let bytes = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    String::from_utf8_lossy(&bytes).split_terminator('\0').map(String::from).collect()
}

/// What torchrun and its like call it.
pub fn rank(pid: u32) -> Option<u32> {
    let environment = fs::read(format!("/proc/{pid}/environ")).ok()?;
    let variables = String::from_utf8_lossy(&environment);
    let value = |name| variables.split('\0').find_map(|pair| pair.strip_prefix(name)?.parse().ok());
    value("RANK=").or_else(|| value("LOCAL_RANK="))
}

/// The `resident` layer of several processes, in which a page that they share counts once.
/// A share that has passed to one of the agent's `copies` is still theirs.
pub fn resident(pids: &[u32], copies: impl Iterator<Item = u32>) -> Option<i64> {
    let plain = |pid: u32| Resident::of(pid).ok()?.bytes();
    if let [only] = pids {
        return plain(*only);
    }
    let own = pids.iter().filter_map(|&pid| shares(pid).map(|(all, _)| all).or_else(|| plain(pid)));
    let lent = copies.filter_map(shares).map(|(all, private)| (all - private).max(0));
    own.reduce(|a, b| a + b).map(|own| own + lent.sum::<i64>())
}

/// A process's share of its anonymous and shared pages, and the bytes that are its alone.
fn shares(pid: u32) -> Option<(i64, i64)> {
    let text = fs::read(format!("/proc/{pid}/smaps_rollup")).ok()?;
    let field = |name| kib_field(&text, name);
    // Before Linux 5.3 the share of mapped files cannot be left out.
    let resident = field("\nPss_Anon:").zip(field("\nPss_Shmem:")).map(|(a, b)| a + b).or_else(|| field("\nPss:"))?;
    Some((resident + field("\nSwapPss:").unwrap_or(0), field("\nPrivate_Dirty:")?))
}
