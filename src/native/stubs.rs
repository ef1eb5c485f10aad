//! Defines the C functions that tch links against, as jumps through a table filled at run time.
//! That is what frees one binary from any one libtorch.

use std::ffi::c_void;
use std::sync::atomic::{AtomicPtr, Ordering};

use libloading::os::unix::Library;

// Defines `NAMES`, and for each name a stub that jumps to its slot of `TABLE`.
include!(concat!(env!("OUT_DIR"), "/stubs.rs"));

static TABLE: [AtomicPtr<c_void>; NAMES.len()] = [const { AtomicPtr::new(unfilled as *mut c_void) }; NAMES.len()];

extern "C" fn unfilled() -> ! {
    eprintln!("torchleak: tch was called, but the bridge to libtorch is not loaded or lacks that function");
    std::process::abort()
}

pub fn attach(core: &'static Library) {
    for (slot, name) in TABLE.iter().zip(NAMES) {
        // SAFETY: only the address is taken. tch calls it with the signature in the header that
        // the core was compiled from.
        if let Ok(function) = unsafe { core.get::<*mut c_void>(name.as_bytes()) } {
            slot.store(*function, Ordering::Relaxed);
        }
    }
}
