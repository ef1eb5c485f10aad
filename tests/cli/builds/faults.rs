//! Signals, full disks and damage, while a build is fetched and its bridge compiled, or afterwards.

use std::fs;
use std::path::PathBuf;

use signal_hook::consts::{SIGINT, SIGKILL, SIGTERM};

use super::user::User;
use crate::faults::disk::{with_read_only, with_room_for};
use crate::faults::processes::{Job, send, wait_until};
use crate::sandbox::Output;

const SPECS: [&str; 2] = ["pip:2.9.0", "2.6.0"];

impl User {
    fn cached(&self, folder: &str, name: &str) -> PathBuf {
        self.cached_files(folder).into_iter().find(|file| file.ends_with(name)).unwrap().into()
    }
}

#[test]
fn ctrl_c_during_a_download_ends_the_run_and_the_next_one_starts_over() {
    for spec in SPECS {
        let user = User::new();
        user.server.state().is_stalled = true;
        let job = Job::start(&mut user.any_command(&format!("run tensor-list --torch {spec}")));
        user.server.wait_for_a_download();
        send(SIGINT, -job.id());
        job.wait().exits(-SIGINT);
        assert!(user.names("").is_empty() && !user.home.path("results").exists());

        user.server.resume();
        user.torch(&format!("install {spec}")).exits(0);
    }
}

#[test]
fn no_signal_leaves_a_compiler_running_or_half_a_bridge() {
    let user = User::new();
    // As g++ leaves the work to cc1plus.
    user.home.write("parent", format!("{} \"$@\" &\nwait $!", user.home.path("c++").display()));
    user.home.write("hold", "");
    for (signal, is_to_group) in [(SIGINT, true), (SIGTERM, false), (SIGKILL, false), (SIGKILL, true)] {
        let compiler = format!("sh {}", user.home.path("parent").display());
        let job = Job::start(user.command("install pip:2.9.0").env("CXX", compiler));
        wait_until(|| user.home.path("compiling").exists());
        send(signal, if is_to_group { -job.id() } else { job.id() });
        job.wait().exits(-signal);
        user.home.assert_no_orphans();
        fs::remove_file(user.home.path("compiling")).unwrap();
    }
    fs::remove_file(user.home.path("hold")).unwrap();
    user.torch("install pip:2.9.0").exits(0).says(&["Building the bridge"]);
}

#[test]
fn two_runs_at_once_build_one_bridge() {
    let user = User::new();
    user.home.write("hold", "");
    let first = Job::start(&mut user.command("install pip:2.9.0"));
    wait_until(|| user.home.path("compiling").exists());
    let mut second = Job::start(&mut user.command("install pip:2.9.0"));
    second.wait_for_line("Waiting for another torchleak to fill the cache");
    fs::remove_file(user.home.path("hold")).unwrap();
    first.wait().exits(0);
    assert_eq!(second.wait().exits(0).stderr, "");
}

#[test]
fn a_truncated_conda_download_is_never_treated_as_complete() {
    let user = User::new();
    user.server.state().cuts = usize::MAX;
    user.torch("install 2.6.0").exits(3).says(&["cannot get libtorch 2.6.0"]);
    assert!(user.names("").is_empty());
    user.server.state().cuts = 0;
    user.torch("install 2.6.0").exits(0);
    assert_eq!(user.home.read("cache/libtorch/2.6.0/lib/libtorch_cpu.so"), "libtorch 2.6.0");
}

#[test]
fn a_full_cache_is_named_and_serves_again_once_there_is_room() {
    for (spec, bytes) in SPECS.into_iter().flat_map(|spec| [0, 600, 2000, 20_000].map(|bytes| (spec, bytes))) {
        let (user, line) = (User::new(), format!("install {spec}"));
        with_room_for(bytes, &user.home.path("cache"), &mut user.command(&line)).exits(3).says(&["No space left"]);
        user.torch(&line).exits(0);
        assert!(fs::read_to_string(user.cached("libtorch", "libtorch_cpu.so")).unwrap().starts_with("libtorch 2."));
    }
}

#[test]
fn a_read_only_cache_that_lacks_a_build_or_its_bridge_says_how_to_move_it() {
    let user = User::new();
    let install = || with_read_only(&user.home.path("cache"), &mut user.command("install 2.6.0"));
    install().exits(3).says(&["Read-only file system", "set TORCHLEAK_HOME to use another folder"]);
    user.torch("install 2.6.0").exits(0);
    install().exits(0);
    fs::write(user.cached("bridges", "probe.so"), "").unwrap();
    install().exits(3).says(&["is damaged", "Read-only file system", "set TORCHLEAK_HOME to use another folder"]);
}

#[test]
fn a_damaged_bridge_is_built_again() {
    let user = User::new();
    user.torch("install pip:2.9.0").exits(0);
    let probe = user.cached("bridges", "probe.so");
    let damages: [&dyn Fn() -> std::io::Result<()>; 4] =
        [&|| fs::write(&probe, "lib"), &|| fs::write(&probe, "LIBRARY\n"), &|| fs::remove_file(&probe), &|| {
            fs::remove_file(probe.with_file_name("lib0"))
        }];
    for damage in damages {
        damage().unwrap();
        user.torch("install pip:2.9.0").exits(0).says(&["is damaged", "Building the bridge"]);
        assert_eq!(fs::read_to_string(&probe).unwrap(), "library\n");
    }
    assert_eq!(user.torch("install pip:2.9.0").exits(0).stderr, "");
}

#[test]
fn a_corrupt_package_list_is_installed_again() {
    let (user, list) = (User::new(), "cache/libtorch/2.6.0/packages.txt");
    user.torch("install 2.6.0").exits(0);
    let whole = user.home.read(list);
    for garbled in [&b""[..], b"\xff\0\0", b"not a package list", &whole.as_bytes()[..whole.len() - 9]] {
        user.home.write(list, garbled);
        user.torch("install 2.6.0").exits(0);
        assert_eq!(user.home.read(list), whole);
    }
}

#[test]
fn a_truncated_library_names_the_command_that_repairs_it_though_another_build_shares_it() {
    let (user, library) = (User::new(), "cache/libtorch/2.6.0/lib/mkl.so");
    user.torch("install 2.6.0 2.10.0").exits(0);
    user.home.write(library, b"\x7fELF");
    let refusal = Output::of(&mut user.any_command("run tensor-list --torch 2.6.0"));
    refusal.exits(3).says(&["mkl.so is cut short", "`torchleak torch remove 2.6.0`"]);
    user.torch("remove 2.6.0").exits(0);
    user.torch("install 2.6.0").exits(0);
    assert_eq!(user.home.read(library), "2025.1");
}

#[test]
fn a_libtorch_that_does_not_load_names_that_command_too() {
    let user = User::new();
    let output = Output::of(&mut user.any_command("run tensor-list --variant cpu --torch 2.6.0"));
    output.exits(3).says(&["while loading libtorch", "`torchleak torch remove 2.6.0`"]);
}

#[test]
fn a_corrupt_index_is_fetched_again() {
    let user = User::new();
    user.torch("install 2.6.0").exits(0);
    let releases = user.names("--available");
    for file in ["index", "releases"].into_iter().flat_map(|folder| user.cached_files(folder)) {
        fs::write(file, b"{\"pack\xff").unwrap();
    }
    user.torch("install 2.10.0").exits(0);
    assert_eq!(user.names("--available"), releases);
}
