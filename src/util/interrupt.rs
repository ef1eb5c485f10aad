//! Ctrl-C, SIGTERM and a closed terminal, for a command that has something to save first.
//!
//! Any other command just dies of them: whatever it writes is whole or not at all, and its children die with it.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};
use std::{fs, io, thread};

use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use signal_hook::low_level::{emulate_default_handler, signal_name};

const SIGNALS: [i32; 3] = [SIGINT, SIGTERM, SIGHUP];
/// `timeout` and other wrappers send one request twice: to us, and to our group.
const ECHO: Duration = Duration::from_secs(1);
/// A job scheduler signals a job's processes one by one.
const STAGGER: Duration = Duration::from_millis(300);

/// The signal's number, or 0.
static RECEIVED: LazyLock<Arc<AtomicUsize>> = LazyLock::new(Arc::default);

/// From now on the first signal is only noted, until `obey`. A second one ends the process at once.
pub fn defer() -> io::Result<()> {
    let heeded: Vec<_> = SIGNALS.into_iter().filter(|signal| !is_ignored(*signal)).collect();
    for &signal in &heeded {
        signal_hook::flag::register_usize(signal, RECEIVED.clone(), signal as usize)?;
    }
    let mut signals = Signals::new(heeded)?;
    thread::Builder::new().spawn(move || {
        let mut first = None;
        for signal in signals.forever() {
            if first.get_or_insert_with(Instant::now).elapsed() > ECHO {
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

/// A child died of `signal`. If that was meant for us too, it has arrived when this returns.
pub fn wait_for_own(signal: i32) {
    let started = Instant::now();
    while SIGNALS.contains(&signal) && received().is_none() && started.elapsed() < STAGGER {
        thread::sleep(Duration::from_millis(5));
    }
}

/// Dies of the signal, if one came. A shell goes on with its script after a command that merely exits.
pub fn obey() {
    if received().is_some() {
        let _ = emulate_default_handler(RECEIVED.load(Ordering::SeqCst) as i32);
    }
}

/// By whoever started us, such as `nohup`.
pub fn is_ignored(signal: i32) -> bool {
    let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
    let mask = status.lines().find_map(|line| u128::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
    mask.is_some_and(|mask| (mask >> (signal - 1)) & 1 == 1)
}
