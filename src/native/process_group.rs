//! A process group that is killed when this process ends, however it does.
//!
//! A compiler does its work in children of its own, which a signal to it, or `die_with_parent`, would miss.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};

/// The group's leader waits for its input to close, which the kernel does for us even after a SIGKILL.
pub struct ProcessGroup(Child);

impl ProcessGroup {
    pub fn new() -> io::Result<ProcessGroup> {
        let mut leader = Command::new("/bin/sh");
        leader.args(["-c", "read -r _; kill -s KILL 0"]).process_group(0);
        leader.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(ProcessGroup)
    }

    pub fn add(&self, command: &mut Command) {
        command.process_group(self.0.id() as i32);
    }
}

impl Drop for ProcessGroup {
    fn drop(&mut self) {
        // This closes its input first.
        let _ = self.0.wait();
    }
}
