//! Handles Ctrl-C, SIGTERM and a closed terminal for a command that has to save its results before it ends.
//!
//! Other commands need no handler: they write their files atomically, and their children end with them.

use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};
use std::{io, thread};

use procfs::process::Process;
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::{emulate_default_handler, signal_name};

const SIGNALS: [i32; 3] = [SIGINT, SIGTERM, SIGHUP];
/// `timeout` and other wrappers send each signal twice, to us and to our group, within this time.
const DUPLICATE_WINDOW: Duration = Duration::from_secs(1);
/// A job scheduler signals a job's processes one by one, up to this far apart.
const MAX_SIGNAL_DELAY: Duration = Duration::from_millis(300);

/// The signal's number, or 0.
static RECEIVED: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

static HAS_HANDLERS: AtomicBool = AtomicBool::new(false);
static IS_DEFERRING: AtomicBool = AtomicBool::new(false);

/// Defers a signal for as long as `work` takes, unless it is deferred for good.
pub fn after<T>(work: impl FnOnce() -> T) -> io::Result<T> {
    let was_deferring = IS_DEFERRING.load(Ordering::SeqCst);
    defer()?;
    let result = work();
    IS_DEFERRING.store(was_deferring, Ordering::SeqCst);
    if !was_deferring {
        obey();
    }
    Ok(result)
}

/// After this call the first signal is only recorded, until `obey`. A second one ends the process at once.
pub fn defer() -> io::Result<()> {
    IS_DEFERRING.store(true, Ordering::SeqCst);
    if HAS_HANDLERS.swap(true, Ordering::SeqCst) {
        return Ok(());
    }
    let handled: Vec<_> = SIGNALS.into_iter().filter(|signal| !is_ignored(*signal)).collect();
    for &signal in &handled {
        signal_hook::flag::register_usize(signal, RECEIVED.clone(), signal as usize)?;
    }
    let mut signals = Signals::new(handled)?;
    thread::Builder::new().spawn(move || {
        let mut first = None;
        for signal in signals.forever() {
            let is_second = first.get_or_insert_with(Instant::now).elapsed() > DUPLICATE_WINDOW;
            if is_second || !IS_DEFERRING.load(Ordering::SeqCst) {
                let _ = emulate_default_handler(signal);
            }
        }
    })?;
    Ok(())
}

/// The name of the signal that asked us to stop.
pub fn received() -> Option<&'static str> {
    signal_name(RECEIVED.load(Ordering::SeqCst) as i32)
}

/// Call this when a child was killed by `signal`. It waits briefly in case we are about to get that signal too.
pub fn wait_for_own(signal: i32) {
    let started = Instant::now();
    while SIGNALS.contains(&signal) && received().is_none() && started.elapsed() < MAX_SIGNAL_DELAY {
        thread::sleep(Duration::from_millis(5));
    }
}

/// Ends the process with the deferred signal, if there was one. A normal exit would not stop a shell's script.
pub fn obey() {
    if received().is_some() {
        let _ = emulate_default_handler(RECEIVED.load(Ordering::SeqCst) as i32);
    }
}

/// Whether the program that started us, such as `nohup`, set `signal` to be ignored.
pub fn is_ignored(signal: i32) -> bool {
    Process::myself().and_then(|process| process.stat()).is_ok_and(|stat| (stat.sigignore >> (signal - 1)) & 1 == 1)
}
