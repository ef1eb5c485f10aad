//! A libtorch of the user's own.

use std::process::Command;

use super::fakes::libtorch;
use super::user::User;

fn place(user: &User, root: &str, version: &str) {
    libtorch(root, version).iter().for_each(|(name, text)| user.home.write(name, text));
}

/// The version that `doctor` sees there.
#[track_caller]
fn assert_found(user: &User, path: &str, version: &str) {
    let mut doctor = user.home.command(&["doctor", "--torch", path]);
    doctor.env("TORCHLEAK_HOME", user.home.path("cache")).env("PYTHONUSERBASE", user.home.path("local"));
    crate::sandbox::Output::of(doctor.env_remove("PYTHONPATH")).exits(0).says(&[&format!("{version} at ")]);
}

/// Returns what the code prints.
fn python(user: &User, interpreter: &str, arguments: &[&str]) -> String {
    let mut command = Command::new(interpreter);
    command.args(arguments).current_dir(user.home.path("")).env("PYTHONUSERBASE", user.home.path("local"));
    let output = command.output().expect("this test needs python3");
    assert!(output.status.success(), "{output:?}");
    String::from_utf8(output.stdout).unwrap().trim().into()
}

#[test]
fn folders_of_every_layout_are_recognised() {
    let user = User::new();
    for (path, root, version) in [
        ("./unzipped", "unzipped/libtorch/", "2.1.0"),
        ("./pytorch", "pytorch/torch/", "2.17.0"),
        ("./conda", "conda/", "2.3.0"),
        ("./venv", "venv/lib64/python3.12/site-packages/torch/", "2.4.0"),
        ("./local", "local/lib/python3.11/dist-packages/torch/", "2.5.0"),
    ] {
        place(&user, root, version);
        assert_found(&user, path, version);
    }
}

#[test]
fn a_nightly_or_a_source_build_is_recorded_with_its_date_or_commit() {
    let user = User::new();
    user.home.write("case.toml", "step = 'pass'");
    for (path, file, text, version) in [
        ("zip", "libtorch/build-version", "VERSION\n", "2.17.0.dev20261201+cpu"),
        ("src", "torch/version.py", "__all__ = ['__version__']\n__version__ = 'VERSION'\n", "2.17.0a0+git1a2b3c4"),
    ] {
        place(&user, &format!("{path}/{}/", file.split('/').next().unwrap()), "2.17.0");
        user.home.write(&format!("{path}/{file}"), text.replace("VERSION", version));
        // A fake build never loads.
        crate::sandbox::Output::of(&mut user.any_command(&format!("run case.toml --torch ./{path} --out {path}-run")))
            .exits(3);
        let manifest: serde_json::Value =
            serde_json::from_str(&user.home.read(format!("{path}-run/manifest.json"))).unwrap();
        assert_eq!(manifest["torch"][0]["full_version"], version);
    }
}

#[test]
#[ignore = "needs python3; .ci/run runs it"]
fn an_interpreter_leads_to_the_torch_that_it_would_import() {
    let user = User::new();
    python(&user, "python3", &["-m", "venv", "--without-pip", "--system-site-packages", "venv"]);
    let interpreter = user.home.path("venv/bin/python").display().to_string();
    let ask = |function| python(&user, &interpreter, &["-c", &format!("import site; print(site.{function})")]);
    let place_package = |folder: &str, version| {
        place(&user, &format!("{folder}/torch/"), version);
        user.home.write(&format!("{folder}/torch/__init__.py"), "raise ImportError");
    };
    place_package(".", "2.1.0");

    place_package(&ask("getusersitepackages()"), "2.2.0");
    assert_found(&user, "venv/bin/python", "2.2.0");

    place_package("checkout", "2.17.0");
    let editable = format!("{}\nimport sys; print('a greeting')\n", user.home.path("checkout").display());
    user.home.write(&format!("{}/torch.pth", ask("getsitepackages()[0]")), editable);
    assert_found(&user, "venv/bin/python", "2.17.0");
    assert_found(&user, "./venv", "2.17.0");
}

#[test]
#[ignore = "needs python3; .ci/run runs it"]
fn a_path_gets_the_interpreter_that_imports_its_torch_and_no_other() {
    let user = User::new();
    let place_package = |folder: &str, version| {
        place(&user, &format!("{folder}/torch/"), version);
        user.home.write(&format!("{folder}/torch/__init__.py"), "");
    };
    let site_packages = |environment: &str| {
        python(&user, "python3", &["-m", "venv", "--without-pip", environment]);
        let interpreter = user.home.path(environment).join("bin/python").display().to_string();
        python(&user, &interpreter, &["-c", "import site; print(site.getsitepackages()[0])"])
    };
    let assert_leads_to = |output: crate::sandbox::Output, environment: &str| {
        assert!(output.exits(0).stdout.trim().ends_with(environment));
    };
    let installed = site_packages("venv");
    place_package(&installed, "2.2.0");
    for path in ["./venv", "venv/bin/python", &installed, &format!("{installed}/torch")] {
        assert_leads_to(user.torch(&format!("install --python {path}")), "/venv");
    }

    place_package("checkout", "2.17.0");
    user.torch("install --python ./checkout").exits(3).says(&["no interpreter beside ./checkout"]);
    let checkout = user.home.path("checkout").display().to_string();
    user.home.write(&format!("{}/torch.pth", site_packages("active")), &checkout);
    let active = user.home.path("active").display().to_string();
    assert_leads_to(user.torch_with("install --python ./checkout", &[("VIRTUAL_ENV", &active)]), "/active");

    let shadowed = user.torch_with("install --python ./venv", &[("PYTHONPATH", &checkout)]);
    shadowed.exits(3).says(&["imports the torch 2.17.0", "not that of ./venv"]);
    site_packages("bare");
    place(&user, "bare/", "2.3.0");
    user.torch("install --python ./bare").exits(3).says(&["does not import its torch", "no `torch` package"]);
}

#[test]
fn a_bare_libtorch_has_no_python() {
    let user = User::new();
    place(&user, "unzipped/libtorch/", "2.1.0");
    user.torch("install --python ./unzipped").exits(3).says(&["without PyTorch's Python package", "such as 2.1.0"]);
}

#[test]
fn a_path_with_no_libtorch_exits_with_3_and_junk_is_bad_usage() {
    let user = User::new();
    user.torch("install ./not-built").exits(3).says(&["there is no libtorch at ./not-built"]);
    user.torch("install ./c++").exits(3).says(&["neither a folder nor a Python interpreter"]);
    user.home.write("pytorch/build/lib/libtorch_cpu.so", "");
    user.torch("install pytorch").exits(3).says(&["not its headers"]);
    for junk in ["newest", "pip:two", "2.10.0+cuda"] {
        user.torch(&format!("install {junk}")).exits(2).says(&[junk, "2.10.0+cu129"]);
    }
}
