//! The memory limits of this process's cgroup and of those above it.
//!
//! Under Slurm the limit is on the job's cgroup, and other tasks count against it. sysinfo tells only what the
//! process's own cgroup uses, and leaves out shared memory, so it would promise room that is not there.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use procfs::process::Process;

#[derive(Debug, PartialEq)]
pub struct Limit {
    pub total_bytes: u64,
    /// With the page cache, which the kernel takes back before it kills a process.
    pub available_bytes: u64,
}

/// In cgroups v2 and v1: the files of the limit and of the usage, and the prefix in `memory.stat` of a subtree's sums.
const NAMES: [[&str; 3]; 2] =
    [["memory.max", "memory.current", ""], ["memory.limit_in_bytes", "memory.usage_in_bytes", "total_"]];

pub fn own_limit() -> Option<Limit> {
    static FOLDER: LazyLock<Option<PathBuf>> = LazyLock::new(own_folder);
    tightest(FOLDER.as_ref()?)
}

fn own_folder() -> Option<PathBuf> {
    let own = Process::myself().ok()?;
    let groups = own.cgroups().ok()?.0;
    let of_v1 = groups.iter().find(|group| group.controllers.iter().any(|name| name == "memory"));
    let group = of_v1.or(groups.iter().find(|group| group.hierarchy == 0))?;
    own.mountinfo().ok()?.into_iter().find_map(|mount| {
        let is_its = match of_v1 {
            Some(_) => mount.fs_type == "cgroup" && mount.super_options.contains_key("memory"),
            None => mount.fs_type == "cgroup2",
        };
        // A container mounts only its own part of the hierarchy.
        let below = Path::new(&group.pathname).strip_prefix(&mount.root).ok()?;
        is_its.then(|| mount.mount_point.join(below))
    })
}

fn tightest(folder: &Path) -> Option<Limit> {
    let limits = folder.ancestors().flat_map(|folder| NAMES.map(|names| limit_of(folder, names))).flatten();
    limits.reduce(|a, b| Limit {
        total_bytes: a.total_bytes.min(b.total_bytes),
        available_bytes: a.available_bytes.min(b.available_bytes),
    })
}

fn limit_of(folder: &Path, [limit, usage, prefix]: [&str; 3]) -> Option<Limit> {
    let read = |name| fs::read_to_string(folder.join(name)).unwrap_or_default();
    let total_bytes: u64 = read(limit).trim().parse().ok()?;
    let stat = read("memory.stat");
    let fields = stat.lines().filter_map(|line| line.strip_prefix(prefix)?.split_once(' '));
    let cache = fields.filter(|(name, _)| matches!(*name, "active_file" | "inactive_file"));
    let cache_bytes = cache.filter_map(|(_, bytes)| bytes.parse::<u64>().ok()).sum();
    let used_bytes = read(usage).trim().parse::<u64>().unwrap_or(0).saturating_sub(cache_bytes);
    Some(Limit { total_bytes, available_bytes: total_bytes.saturating_sub(used_bytes) })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn limit_with(files: &[(&str, &str)]) -> Option<Limit> {
        let root = tempfile::tempdir().unwrap();
        fs::create_dir_all(root.path().join("job/task")).unwrap();
        files.iter().for_each(|(name, text)| fs::write(root.path().join(name), text).unwrap());
        tightest(&root.path().join("job/task"))
    }

    #[test]
    fn a_jobs_limit_binds_its_task_and_other_tasks_and_shared_memory_count_against_it() {
        let limit = limit_with(&[
            ("job/memory.max", "1000\n"),
            ("job/memory.current", "990\n"),
            ("job/memory.stat", "anon 600\nfile 390\nshmem 200\ninactive_file 150\nactive_file 40\n"),
            ("job/task/memory.max", "max\n"),
            ("job/task/memory.current", "100\n"),
        ]);
        assert_eq!(limit, Some(Limit { total_bytes: 1000, available_bytes: 200 }));
    }

    #[test]
    fn in_version_1_the_lowest_limit_and_the_least_room_may_be_of_two_cgroups() {
        let limit = limit_with(&[
            ("memory.limit_in_bytes", "9223372036854771712\n"),
            ("job/memory.limit_in_bytes", "1000\n"),
            ("job/memory.usage_in_bytes", "950\n"),
            ("job/memory.stat", "inactive_file 7\ntotal_inactive_file 30\ntotal_active_file 20\n"),
            ("job/task/memory.limit_in_bytes", "500\n"),
            ("job/task/memory.usage_in_bytes", "100\n"),
        ]);
        assert_eq!(limit, Some(Limit { total_bytes: 500, available_bytes: 100 }));
    }

    #[test]
    fn without_a_limit_there_is_none() {
        assert_eq!(limit_with(&[("job/memory.max", "max\n"), ("job/memory.current", "990\n")]), None);
    }
}
