//! The few system calls that we need and `std` lacks.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, AsRawFd, FromRawFd};
use std::os::unix::process::CommandExt;
use std::process::Command;

/// Asks the kernel to kill this process when its parent goes, however that happens.
pub fn die_with_parent() {
    // SAFETY: this prctl takes two integers and touches no memory.
    unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGKILL) };
}

/// Takes stdout for our messages, and sends whatever libraries print there to stderr.
pub fn take_stdout() -> io::Result<File> {
    let ours = io::stdout().as_fd().try_clone_to_owned()?;
    // SAFETY: both descriptors are open, and 1 stays open, which is all that `std` assumes of it.
    match unsafe { libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO) } {
        -1 => Err(io::Error::last_os_error()),
        _ => Ok(ours.into()),
    }
}

/// A file with no name, in memory alone.
pub fn memory_file() -> io::Result<File> {
    // SAFETY: the name is a C string.
    match unsafe { libc::memfd_create(c"torchleak".as_ptr(), libc::MFD_CLOEXEC) } {
        -1 => Err(io::Error::last_os_error()),
        // SAFETY: the descriptor is new, so nothing else owns it.
        descriptor => Ok(unsafe { File::from_raw_fd(descriptor) }),
    }
}

/// Runs `experiment` in a copy of this process, which may destroy whatever it likes, and returns
/// its answer. `None` if the copy could not start, or died.
pub fn in_a_copy(experiment: impl FnOnce() -> Vec<i64>) -> Option<Vec<i64>> {
    let (mut answers, mut pipe) = io::pipe().ok()?;
    // SAFETY: the copy has only this thread. libtorch's others are idle between steps and hold no
    // lock, and the copy only frees memory, which glibc keeps safe across a fork.
    let child = unsafe { libc::fork() };
    if child == 0 {
        die_with_parent();
        let answer = std::panic::catch_unwind(std::panic::AssertUnwindSafe(experiment));
        let bytes = |numbers: Vec<i64>| numbers.into_iter().flat_map(i64::to_ne_bytes).collect::<Vec<_>>();
        let is_sent = answer.is_ok_and(|numbers| pipe.write_all(&bytes(numbers)).is_ok());
        // SAFETY: ends the copy at once, without running the original's exit handlers.
        unsafe { libc::_exit((!is_sent).into()) }
    }
    drop(pipe);
    let (mut bytes, mut status) = (Vec::new(), -1);
    let is_read = answers.read_to_end(&mut bytes).is_ok();
    // SAFETY: `status` is an int that outlives the call.
    let has_ended = child > 0 && unsafe { libc::waitpid(child, &mut status, 0) } == child;
    (is_read && has_ended && status == 0).then(|| bytes.as_chunks().0.iter().copied().map(i64::from_ne_bytes).collect())
}

pub fn page_bytes() -> i64 {
    // SAFETY: takes an integer and touches no memory.
    unsafe { libc::sysconf(libc::_SC_PAGESIZE) }
}

/// Hands malloc's free pages back to the system.
pub fn trim_heap() {
    // SAFETY: takes an integer, and only releases memory that is not in use.
    unsafe { libc::malloc_trim(0) };
}

/// How another process of this user opens our file.
pub fn path_through_proc(file: &File) -> std::path::PathBuf {
    format!("/proc/{}/fd/{}", std::process::id(), file.as_raw_fd()).into()
}

/// Has the kernel send `signal` to the command's process when this thread ends.
pub fn signal_when_we_die(command: &mut Command, signal: i32) {
    // SAFETY: between fork and exec this makes one system call, which takes two integers.
    unsafe {
        command.pre_exec(move || {
            libc::prctl(libc::PR_SET_PDEATHSIG, signal);
            Ok(())
        })
    };
}

/// It fails only if the process has gone.
pub fn signal(pid: u32, signal: i32) {
    // SAFETY: takes two integers and touches no memory.
    unsafe { libc::kill(pid as i32, signal) };
}

/// Gives back the memory of a file's first bytes, and keeps its length.
pub fn discard_start(file: &File, bytes: u64) {
    let mode = libc::FALLOC_FL_PUNCH_HOLE | libc::FALLOC_FL_KEEP_SIZE;
    // SAFETY: the descriptor is open, and the call touches no memory of ours.
    unsafe { libc::fallocate(file.as_raw_fd(), mode, 0, bytes as i64) };
}

/// The clock that the hosted counter stamps its samples with.
pub fn monotonic_seconds() -> f64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` outlives the call, which only writes to it.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut now) };
    now.tv_sec as f64 + now.tv_nsec as f64 / 1e9
}
