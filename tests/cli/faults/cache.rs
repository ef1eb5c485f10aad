//! The real libtorch, from a cache that is read-only or lies at an awkward path.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::process::Command;

use super::LEAKS;
use super::disk::with_read_only;
use crate::sandbox::{Output, Sandbox};
use crate::stand_in::PINNED;

fn cache() -> &'static Path {
    PINNED.ancestors().nth(2).unwrap()
}

#[test]
fn a_read_only_cache_serves_what_it_holds() {
    let sandbox = Sandbox::with(LEAKS);
    let mut run = sandbox.command(&["run", "case.toml", "--variant", "a", "--json"]);
    assert_eq!(with_read_only(cache(), &mut run).exits(1).case()["bytes_per_iteration"], 1024.0);
}

#[test]
fn paths_may_hold_spaces_colons_accents_and_bytes_that_are_not_utf8() {
    let sandbox = Sandbox::with(LEAKS);
    let home = sandbox.path("my caché: $HOME, 'x'");
    std::fs::create_dir_all(home.join("bridges")).unwrap();
    for bridge in std::fs::read_dir(cache().join("bridges")).unwrap().map(|entry| entry.unwrap().path()) {
        if bridge.join("lib0").read_link().is_ok_and(|target| target.starts_with(&*PINNED)) {
            // One that another test is building may go meanwhile.
            Command::new("cp").arg("-a").arg(bridge).arg(home.join("bridges")).output().unwrap();
        }
    }
    let [file, out] = [&b"caf\xe9: \xc3\xa9 1.toml"[..], b"r\xe9sultats: \xc3\xa9 1"].map(OsStr::from_bytes);
    std::fs::rename(sandbox.path("case.toml"), sandbox.path(file)).unwrap();

    let mut run = sandbox.command(&["run", "--variant", "a", "--json", "--torch"]);
    run.arg(&*PINNED).arg(file).arg("--out").arg(out).env("TORCHLEAK_HOME", home);
    let case = Output::of(&mut run).exits(1).case();
    assert_eq!(case["bytes_per_iteration"], 1024.0);
    assert_eq!(case["scenario"], "caf\u{fffd}: é 1");
    assert_eq!(Output::of(sandbox.command(&["report", "--json", "--compact"]).arg(out)).exits(1).case(), case);

    Output::of(run.env("TORCHLEAK_HOME", out))
        .exits(3)
        .says(&["is not UTF-8; set TORCHLEAK_HOME to use another folder"]);
}
