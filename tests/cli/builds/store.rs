//! The builds in the cache: `list`, `remove`, and commands that run at once or are interrupted.

use std::io::{BufRead, BufReader};
use std::time::{Duration, Instant, SystemTime};

use serde_json::json;

use super::user::User;
use crate::sandbox::Output;

#[test]
fn builds_are_listed_oldest_first() {
    let user = User::new();
    user.torch("list").exits(0).says(&["No libtorch is installed"]);
    user.torch("install 2.10.0+cu129 pip:2.9.0").exits(0);
    let fields = ["name", "version", "source", "cuda", "installed"];
    let rows: Vec<_> = user.builds("--available").iter().map(|build| json!(fields.map(|key| &build[key]))).collect();
    let expected = json!([
        ["2.6.0", "2.6.0", "conda-forge", null, false],
        ["pip:2.9.0", "2.9.0", "pypi", null, true],
        ["2.10.0", "2.10.0", "conda-forge", null, false],
        ["2.10.0+cu129", "2.10.0", "conda-forge", "12.9", true],
        ["pip:2.16.0", "2.16.0", "pypi", null, false],
    ]);
    assert_eq!(json!(rows), expected);
    assert_eq!(user.names(""), ["pip:2.9.0", "2.10.0+cu129"]);
    user.torch("list").exits(0).says(&["pip:2.9.0", " B ", "cache/libtorch/pip-2.9.0"]);
}

#[test]
fn without_an_index_the_last_list_serves_or_else_the_built_in_one() {
    let user = User::new();
    let list_while_refused = || {
        user.server.state().authorization = Some("nobody's");
        let output = user.torch("list --available").exits(0).says(&["last list known", "401"]);
        user.server.state().authorization = None;
        output.stdout
    };
    assert!(list_while_refused().contains("pip:2.2.0"));
    let seen = user.torch("list --available").exits(0).stdout;
    assert!(!seen.contains("pip:2.2.0"));
    assert_eq!(list_while_refused(), seen);
}

#[test]
fn a_search_asks_for_the_releases_once_a_day_and_once_an_hour_if_refused() {
    for (authorization, file, lifetime_hours) in [(None, "pypi", 24), (Some("nobody's"), "pypi.failed", 1)] {
        let user = User::new();
        user.torch("install 2.6.0 2.10.0").exits(0);
        user.server.state().authorization = authorization;
        let asks = || {
            user.server.state().requests.clear();
            Output::of(&mut user.any_command("bisect tensor-list --good 2.6.0 --bad 2.10.0")).exits(3);
            !user.server.state().requests.is_empty()
        };
        assert_eq!([asks(), asks()], [true, false]);
        let list = std::fs::File::open(user.home.path("cache/releases").join(file)).unwrap();
        list.set_modified(SystemTime::now() - Duration::from_secs(lifetime_hours * 3600 + 1)).unwrap();
        assert!(asks());
    }
}

#[test]
fn an_installed_build_needs_neither_a_server_nor_its_settings() {
    let user = User::new();
    let folders = user.torch("install 2.6.0 pip:2.9.0").exits(0).stdout;
    user.server.state().requests.clear();
    user.home.write(".condarc", "[broken");
    assert_eq!(user.torch("install 2.6.0 pip:2.9.0").exits(0).stdout, folders);
    assert_eq!(user.names("").len(), 2);
    assert!(user.server.state().requests.is_empty());
}

#[test]
fn removing_frees_all_that_no_other_build_uses() {
    let user = User::new();
    user.torch("install 2.6.0 2.10.0 pip:2.9.0").exits(0);
    user.torch("remove 2.6.0").exits(0).says(&["Removed 2.6.0"]);
    let files = user.cached_files("");
    assert!(files.iter().all(|file| !file.contains("2.6.0")), "{files:?}");
    assert!(files.iter().any(|file| file.contains("packages/mkl-")));
    assert!(files.iter().any(|file| file.contains("bridges/2.10.0-")));

    user.torch("remove 2.10.0 pip:2.9.0").exits(0);
    assert_eq!(["libtorch", "packages", "bridges"].map(|folder| user.cached_files(folder).len()), [0; 3]);
}

#[test]
fn only_installed_builds_are_removed() {
    let user = User::new();
    let folder = user.torch("install pip:2.9.0").exits(0).stdout;
    user.torch("remove pip:2.9.0 2.9.0").exits(2).says(&["2.9.0 is not installed"]);
    user.torch(&format!("remove {folder}")).exits(2).says(&["never deletes"]);
    assert_eq!(user.names(""), ["pip:2.9.0"]);
}

#[test]
fn two_installs_at_once_download_once_and_keep_remove_away() {
    let user = User::new();
    user.server.state().is_stalled = true;
    let first = user.spawn("install pip:2.9.0");
    user.server.wait_for_a_download();
    let mut second = user.spawn("install pip:2.9.0");
    let mut notes = BufReader::new(second.stderr.take().unwrap()).lines();
    assert!(notes.next().unwrap().unwrap().contains("Waiting for another torchleak"));
    user.torch("remove pip:2.9.0").exits(3).says(&["is being installed"]);

    user.server.resume();
    let [first, second] = [first, second].map(|child| Output::from(child.wait_with_output().unwrap()).exits(0).stdout);
    assert_eq!((first, user.server.downloads().len()), (second, 1));
}

#[test]
fn a_killed_install_is_not_treated_as_complete() {
    for spec in ["pip:2.9.0", "2.6.0"] {
        let user = User::new();
        user.server.state().is_stalled = true;
        let mut install = user.spawn(&format!("install {spec}"));
        user.server.wait_for_a_download();
        install.kill().unwrap();
        install.wait().unwrap();
        user.torch("list").exits(0).says(&["No libtorch is installed", "was interrupted"]);

        user.server.resume();
        user.torch(&format!("install {spec}")).exits(0);
        assert_eq!(user.names(""), [spec]);
    }
}

#[test]
fn a_build_in_use_is_not_removed() {
    let user = User::new();
    user.home.write("hold", "");
    let compiling = user.spawn("install pip:2.9.0");
    let started = Instant::now();
    while !user.home.path("compiling").exists() {
        assert!(started.elapsed() < Duration::from_secs(120));
        std::thread::sleep(Duration::from_millis(10));
    }
    let refusal = user.torch("remove pip:2.9.0");
    std::fs::remove_file(user.home.path("hold")).unwrap();
    Output::from(compiling.wait_with_output().unwrap()).exits(0);
    refusal.exits(3).says(&["is in use"]);
    user.torch("remove pip:2.9.0").exits(0);
}
