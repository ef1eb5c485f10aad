//! Marks iterations for `torchleak watch`, and tests code for memory leaks.
//!
//! It has no dependencies, so it goes with any version of tch, and works without it too.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::fs::{self, File};
use std::hint::black_box;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;
use std::process::{Command, Stdio};
use std::sync::OnceLock;
use std::{env, panic, process, thread, time};

/// In the copy of a test: which of its assertions is to be measured.
const ASSERTION: &str = "TORCHLEAK_ASSERTION";
const BYTES_OF_OUTPUT_SHOWN: u64 = 2000;

/// Ends an iteration. Without `torchleak watch` it does nothing.
#[inline]
pub fn step() {
    static END_STEP: OnceLock<Option<extern "C" fn()>> = OnceLock::new();
    // SAFETY: torchleak defines this function with this signature. A null address becomes `None`.
    let find =
        || unsafe { std::mem::transmute::<*mut c_void, Option<extern "C" fn()>>(look_up(b"torchleak_end_step\0")) };
    if let Some(end_step) = END_STEP.get_or_init(find) {
        end_step();
    }
}

/// Panics with torchleak's finding if calling `body` again and again makes memory grow without bound.
///
/// Other tests in the same process would disturb the count. So `body` is called only once here. The test then runs again
/// by itself under `torchleak watch`, from its start up to this call, where it repeats `body` until the verdict is settled.
///
/// It also panics if torchleak is missing, or cannot tell. Two variables of the environment bear on it:
///
/// - `TORCHLEAK` is the command, if that is not on the `PATH`.
/// - `TORCHLEAK_BUDGET` is the longest that `body` is repeated for. The default is `10s`.
///
/// ```no_run
/// let mut seen = Vec::new();
/// torchleak_client::assert_no_leak(|| seen.push(vec![0u8; 100]));
/// ```
#[track_caller]
pub fn assert_no_leak<T>(mut body: impl FnMut() -> T) {
    thread_local!(static ASSERTIONS: Cell<u32> = const { Cell::new(0) });
    let number = ASSERTIONS.replace(ASSERTIONS.get() + 1).to_string();
    match env::var(ASSERTION) {
        Ok(wanted) if wanted == number => repeat(body),
        Ok(_) => drop(body()),
        Err(_) => {
            drop(body());
            let now = time::SystemTime::now().duration_since(time::UNIX_EPOCH).unwrap_or_default().as_nanos();
            let name =
                format!("torchleak-{}-{:?}-{now}", process::id(), thread::current().id()).replace(['(', ')'], "");
            let folder = env::temp_dir().join(name);
            match measure(&number, &folder) {
                Ok(Ok(())) => drop(fs::remove_dir_all(folder)),
                Ok(Err(report)) => panic!("{report}"),
                Err(error) => {
                    let _ = fs::remove_dir_all(folder);
                    panic!("this test was not checked for leaks: {error}")
                }
            }
        }
    }
}

fn repeat<T>(mut body: impl FnMut() -> T) -> ! {
    // SAFETY: as in `step`.
    let wants_step = unsafe {
        std::mem::transmute::<*mut c_void, Option<extern "C" fn() -> c_int>>(look_up(b"torchleak_wants_step\0"))
    };
    let wants_step = wants_step.expect("torchleak could not be loaded into this test; is it linked statically?");
    while wants_step() != 0 {
        drop(black_box(body()));
    }
    // The rest of the test expects one call, so it is skipped. Unwinding still drops what the test has made.
    panic::resume_unwind(Box::new("torchleak has repeated this test"))
}

/// The inner error is the report of a test that did not pass.
fn measure(number: &str, folder: &Path) -> io::Result<Result<(), String>> {
    let torchleak = env::var_os("TORCHLEAK").unwrap_or("torchleak".into());
    let (recording, mut command) = (folder.join("recording"), Command::new(&torchleak));
    command.args(["watch", "--until-settled"]).arg(env::var_os("TORCHLEAK_BUDGET").unwrap_or("10s".into()));
    command.arg("--out").arg(&recording).arg("--").arg(env::current_exe()?).env(ASSERTION, number);
    // The test runner names each test's thread after it.
    match thread::current().name() {
        Some("main") => command.args(env::args_os().skip(1)),
        Some(test) => command.args([test, "--exact", "--include-ignored", "--nocapture"]),
        None => return Err(io::Error::other("call `assert_no_leak` on the test's own thread")),
    };

    fs::create_dir(folder)?;
    let mut output = File::options().read(true).append(true).create(true).open(folder.join("output.txt"))?;
    let status = command.stdin(Stdio::null()).stdout(output.try_clone()?).stderr(output.try_clone()?).status();
    let status = status.map_err(|error| {
        io::Error::other(format!("cannot run {torchleak:?}: {error}. Install torchleak, or set TORCHLEAK to its path"))
    })?;
    let has_report = recording.join("summary.json").exists();
    if status.success() && has_report {
        return Ok(Ok(()));
    }
    if status.code() == Some(1) && has_report {
        let report = Command::new(&torchleak).arg("report").arg(&recording).output()?;
        return Ok(Err(format!("this test leaks memory\n\n{}", String::from_utf8_lossy(&report.stdout))));
    }
    let mut end = Vec::new();
    output.seek(SeekFrom::Start(output.metadata()?.len().saturating_sub(BYTES_OF_OUTPUT_SHOWN)))?;
    output.read_to_end(&mut end)?;
    Ok(Err(format!(
        "torchleak could not tell whether this test leaks ({status}):\n\n{}",
        String::from_utf8_lossy(&end)
    )))
}

/// Null unless `watch` has loaded its counter into this process.
#[cfg(target_os = "linux")]
fn look_up(name: &[u8]) -> *mut c_void {
    extern "C" {
        fn dlsym(library: *mut c_void, name: *const std::ffi::c_char) -> *mut c_void;
    }
    let name = std::ffi::CStr::from_bytes_with_nul(name).expect("it ends in NUL");
    // SAFETY: a null library stands for all that are loaded, and `name` outlives the call.
    unsafe { dlsym(std::ptr::null_mut(), name.as_ptr()) }
}

#[cfg(not(target_os = "linux"))]
fn look_up(_: &[u8]) -> *mut c_void {
    std::ptr::null_mut()
}
