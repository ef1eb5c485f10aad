//! The few system calls that we need and `std` lacks.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

use rustix::fs::{FallocateFlags, MemfdFlags, fallocate, memfd_create};
use rustix::process::{Pid, Signal, WaitOptions, kill_process, set_parent_process_death_signal, waitpid};
use rustix::time::{ClockId, clock_gettime};

/// Asks the kernel to kill this process when its parent ends, however that happens.
pub fn die_with_parent() {
    let _ = set_parent_process_death_signal(Some(Signal::KILL));
}

/// Reserves stdout for our messages, and sends whatever libraries print there to stderr.
pub fn take_stdout() -> io::Result<File> {
    let ours = io::stdout().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdout(io::stderr())?;
    Ok(ours.into())
}

/// A file that has no name and exists only in memory.
pub fn memory_file() -> io::Result<File> {
    Ok(memfd_create(c"torchleak", MemfdFlags::CLOEXEC)?.into())
}

/// Runs `experiment` in a fork of this process, where it may free anything, and returns its result.
/// Returns `None` if the fork could not start, or crashed.
pub fn in_a_fork(experiment: impl FnOnce() -> Vec<i64>) -> Option<Vec<i64>> {
    let (mut reader, mut writer) = io::pipe().ok()?;
    // SAFETY: the fork has only this thread, and never returns from this function. glibc keeps malloc usable in it.
    // Any other lock that one of libtorch's threads held stays locked, which can hang the fork but corrupts
    // nothing. The driver's timeout then ends the worker, and the fork with it.
    let child = unsafe { libc::fork() };
    if child == 0 {
        die_with_parent();
        let result = std::panic::catch_unwind(std::panic::AssertUnwindSafe(experiment));
        let bytes = |numbers: Vec<i64>| numbers.into_iter().flat_map(i64::to_ne_bytes).collect::<Vec<_>>();
        let is_sent = result.is_ok_and(|numbers| writer.write_all(&bytes(numbers)).is_ok());
        // SAFETY: ends the fork at once, without running the parent's exit handlers.
        unsafe { libc::_exit((!is_sent).into()) }
    }
    drop(writer);
    let (child, mut bytes) = (Pid::from_raw(child.max(0))?, Vec::new());
    let is_read = reader.read_to_end(&mut bytes).is_ok();
    let (_, status) = waitpid(Some(child), WaitOptions::empty()).ok()??;
    let numbers = bytes.as_chunks().0.iter().copied().map(i64::from_ne_bytes);
    (is_read && status.exit_status() == Some(0)).then(|| numbers.collect())
}

/// The path by which another process of this user can open `file`.
pub fn path_through_proc(file: &File) -> std::path::PathBuf {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()).into()
}

/// Asks the kernel to send `signal` to the command's process when this thread ends.
pub fn signal_when_we_die(command: &mut Command, signal: i32) {
    let request = move || set_parent_process_death_signal(Signal::from_named_raw(signal)).or(Ok(()));
    // SAFETY: between fork and exec this makes one system call, and neither allocates nor takes a lock.
    unsafe { command.pre_exec(request) };
}

/// Does nothing if the process has already ended.
pub fn signal(pid: u32, signal: i32) {
    if let (Some(pid), Some(signal)) = (pid.try_into().ok().and_then(Pid::from_raw), Signal::from_named_raw(signal)) {
        let _ = kill_process(pid, signal);
    }
}

/// Frees the memory behind a file's first bytes, and keeps the file's length.
pub fn discard_start(file: &File, bytes: u64) {
    let _ = fallocate(file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, 0, bytes);
}

/// The clock with which the injected counter stamps its samples.
pub fn monotonic_seconds() -> f64 {
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec as f64 + now.tv_nsec as f64 / 1e9
}

/// Has glibc's malloc fill each new block, so that code which reads one before writing to it gets other values.
pub fn fill_new_blocks(byte: Option<u8>) {
    // SAFETY: it only sets one of malloc's parameters, which is the complement of the byte, or 0 for none.
    unsafe { libc::mallopt(libc::M_PERTURB, byte.map_or(0, |byte| (!byte).into())) };
}
