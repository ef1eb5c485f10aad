//! Builds with an interpreter.

use serde_json::{Value, json};

use super::fakes::{CondaPackage, Form, Wheel, offer_packages, offer_wheels};
use super::user::User;
use crate::sandbox::Output;

const PACKAGES: &[CondaPackage] = &[
    ("pytorch", "1.13.1", "cpu_py310h0_0", &["python 3.10.*", "numpy"]),
    ("pytorch", "1.13.1", "cpu_py311h0_0", &["python 3.11.*", "numpy"]),
    ("libtorch", "2.6.0", "cpu_mkl_h0_0", &[]),
    ("libtorch", "2.9.1", "cpu_mkl_h0_0", &[]),
    ("pytorch", "2.9.1", "cpu_mkl_py312_h0_0", &["libtorch 2.9.1", "python 3.12.*", "numpy"]),
    ("pytorch", "2.9.1", "cpu_mkl_py313_h0_0", &["libtorch 2.9.1", "python 3.13.*", "numpy"]),
    ("libtorch", "2.10.0", "cpu_mkl_h0_0", &[]),
    ("pytorch", "2.10.0", "cpu_mkl_py312_h0_0", &["libtorch 2.10.0", "python 3.12.*", "not-mirrored"]),
    ("pytorch", "2.10.0", "cpu_mkl_py313_h0_0", &["libtorch 2.10.0", "python 3.13.*", "numpy"]),
    ("python", "3.10.1", "h0_0_cpython", &[]),
    ("python", "3.11.1", "h0_0_cpython", &[]),
    ("python", "3.12.1", "h0_0_cpython", &[]),
    ("python", "3.13.1", "h0_0_cp313", &[]),
    ("python", "3.13.2", "h0_0_cp313t", &[]),
    ("python", "3.13.3", "h0_0_debug_cp313", &[]),
    ("numpy", "1.26.4", "h0_0", &[]),
    ("numpy", "2.1.0", "h0_0", &[]),
    ("sympy", "1.13.1", "h0_0", &[]),
    ("sympy", "1.14.0", "h0_0", &[]),
    ("packaging", "25", "h0_0", &[]),
    ("other", "1", "h0_0", &[]),
];

fn user() -> User {
    let user = User::new();
    offer_packages(&user.server, "/conda-forge", PACKAGES);
    let needs = ["sympy (>=1.13, <1.14)", "triton==3.0", "nvidia-cublas", "other; extra == 'more'"];
    let for_python = |tags: &str| Wheel {
        tags: format!("{tags}-manylinux2014_{}", std::env::consts::ARCH),
        ..Wheel::torch("2.9.0", &needs)
    };
    let mut wheels = Vec::from(["cp312-cp312t", "cp313-cp313", "cp314-cp314"].map(for_python));
    wheels.push(Wheel::native("nvidia-cublas", "1", &[]));
    offer_wheels(&user.server, Form::Json, &wheels);
    user
}

/// The names and versions of what `install --python` gives.
fn installed(user: &User, spec: &str) -> String {
    let folder = user.torch(&format!("install --python {spec}")).exits(0).stdout;
    assert!(user.home.path(folder.trim()).join("bin/python").is_file());
    let list = user.home.read(format!("{}/packages.txt", folder.trim()));
    list.lines().map(|line| line.split(' ').take(2).collect::<Vec<_>>().join(" ")).collect::<Vec<_>>().join(", ")
}

#[test]
fn a_release_gets_an_ordinary_python_and_a_numpy_that_suit_it() {
    let user = user();
    assert_eq!(installed(&user, "1.13.1"), "numpy 1.26.4, packaging 25, python 3.10.1, pytorch 1.13.1");
    assert_eq!(installed(&user, "2.9.1"), "libtorch 2.9.1, numpy 2.1.0, python 3.12.1, pytorch 2.9.1");
    assert_eq!(installed(&user, "2.10.0"), "libtorch 2.10.0, numpy 2.1.0, python 3.13.1, pytorch 2.10.0");
    user.torch("install --python 2.6.0").exits(3).says(&["has its libtorch, but not its package for Python"]);

    user.torch("install 1.13.1").exits(0);
    assert_eq!(user.names(""), ["1.13.1", "2.9.1", "2.10.0"]);
}

#[test]
fn a_wheel_gets_its_own_python_and_is_then_neither_fetched_nor_compiled_for_again() {
    let user = user();
    user.torch("install pip:2.9.0").exits(0);
    user.server.state().requests.clear();
    let packages = installed(&user, "pip:2.9.0");
    assert_eq!(packages, "numpy 2.1.0, nvidia-cublas 1, python 3.13.1, sympy 1.13.1, torch 2.9.0");
    std::fs::remove_file(user.home.path("compiling")).unwrap();
    record(&user, "pip:2.9.0");
    assert!(!user.home.path("compiling").exists());
    assert!(user.server.state().requests.iter().all(|request| !request.target.ends_with(".whl")));

    assert_eq!(json!(Vec::from_iter(user.builds("").iter().map(|build| &build["python"]))), json!([false, true]));
    user.torch("remove pip:2.9.0").exits(0);
    assert_eq!(["libtorch", "pytorch", "packages"].map(|folder| user.cached_files(folder).len()), [0; 3]);
    // Its bridge and its probe go with it. The malloc counter is for any build.
    assert!(user.cached_files("bridges").iter().all(|file| file.contains("/any-")));
}

#[test]
fn a_python_whose_wheels_were_deleted_gets_them_again() {
    let user = user();
    let packages = installed(&user, "pip:2.9.0");
    std::fs::remove_dir_all(user.home.path("cache/libtorch/pip-2.9.0")).unwrap();
    assert_eq!(installed(&user, "pip:2.9.0"), packages);
    assert!(user.home.path("cache/pytorch/pip-2.9.0/wheels/torch").is_dir());
}

#[test]
fn a_python_that_cannot_train_is_not_kept() {
    let user = user();
    user.home.write("broken", "");
    user.torch("install --python 2.9.1").exits(3).says(&["failed to train with torch", "ImportError: no symbol"]);
    assert_eq!(user.names(""), [""; 0]);
}

/// The fake builds never load, so every run exits with 3.
fn record(user: &User, spec: &str) -> Value {
    user.home.write("case.toml", "step = 'pass'");
    Output::of(&mut user.any_command(&format!("run case.toml --engine python --torch {spec} --out first"))).exits(3);
    serde_json::from_str(&user.home.read("first/manifest.json")).unwrap()
}

#[test]
fn a_manifest_gets_its_own_python_and_cannot_add_a_package_to_it() {
    for spec in ["2.9.1", "pip:2.9.0"] {
        let (author, reader) = (user(), user());
        let mut manifest = record(&author, spec);
        let repeat = |user: &User, manifest: &Value, out: &str| {
            user.home.write("attached.json", manifest.to_string());
            Output::of(&mut user.any_command(&format!("run attached.json --engine python --out {out}"))).exits(3)
        };
        let builds = author.names("");
        repeat(&author, &manifest, "again");
        assert_eq!(author.names(""), builds);

        offer_packages(&reader.server, "/conda-forge", &[PACKAGES, &[("numpy", "2.2.0", "h0_0", &[])]].concat());
        assert!(installed(&reader, spec).contains("numpy 2.2.0"));
        repeat(&reader, &manifest, "again");
        let repeated: Value = serde_json::from_str(&reader.home.read("again/manifest.json")).unwrap();
        assert_eq!(repeated["torch"][0]["packages"], manifest["torch"][0]["packages"]);
        reader.torch("list").says(&["(with Python, from a manifest)"]);

        let files = reader.server.state().files.clone();
        let archive = files.iter().find(|(path, _)| path.ends_with("/other-1-h0_0.tar.bz2")).unwrap().1;
        let other = json!({"name": "other", "version": "1", "build": "h0_0", "sha256": super::fakes::sha256(archive)});
        manifest["torch"][0]["packages"].as_array_mut().unwrap().push(other);
        repeat(&reader, &manifest, "added").says(&["lists other, which this build does not depend on"]);
    }
}
