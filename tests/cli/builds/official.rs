//! PyTorch's own index and its libtorch zips, in their real layout.

use std::io::{Cursor, Write};

use super::fakes::{Wheel, libtorch, sha256};
use super::user::User;
use crate::sandbox::Output;

/// As `/whl/KIND/torch/` does: with absolute links, in which `+` is escaped.
fn offer(user: &User, kind: &str, versions: &[&str]) {
    let link = |version: &&str| {
        let numbers = version.split(['+', 'd']).next().unwrap().trim_end_matches('.');
        let wheel = Wheel { files: libtorch("torch/", numbers), ..Wheel::native("torch", version, &[]) };
        let (name, bytes) = (wheel.file_name(), wheel.bytes());
        let path = format!("/whl/{kind}/{}", name.replace('+', "%2B"));
        user.server.serve(&path, bytes.clone());
        format!("<a href=\"{path}#sha256={}\">{name}</a><br/>\n", sha256(&bytes))
    };
    user.server.serve(&format!("/whl/{kind}/torch/"), String::from_iter(versions.iter().map(link)));
}

fn line(user: &User, line: &str) -> Output {
    Output::of(user.any_command(line).env("TORCHLEAK_PYTORCH_INDEX", format!("{}/whl", user.server.url)))
}

#[test]
fn nightlies_and_labelled_wheels_come_from_pytorchs_index() {
    let user = User::new();
    offer(&user, "nightly/cpu", &["2.17.0.dev20261202+cpu", "2.17.0.dev20261130+cpu", "2.16.0.dev20260901+cpu"]);
    offer(&user, "cu129", &["2.9.0+cu129"]);
    offer(&user, "cpu", &["2.9.0+cpu", "2.16.0+cpu"]);
    line(&user, "torch install pip:nightly 2.17.0.dev20261130+cpu pip:2.9.0+cu129").exits(0);
    assert_eq!(user.names(""), ["pip:2.9.0+cu129", "pip:2.17.0.dev20261130+cpu", "pip:2.17.0.dev20261202+cpu"]);
    line(&user, "torch install 2.17.0.dev20261201+cpu").exits(3).says(&["the nearest are", "dev20261130"]);

    user.home.write("matrix.toml", "[jobs.a]\nbuilds = ['pip:newest+cpu', 'pip:nightly']\nscenarios = ['tensor-list']");
    line(&user, "nightly plan night --matrix matrix.toml").exits(0);
    let plan: serde_json::Value = serde_json::from_str(&user.home.read("night/plan.json")).unwrap();
    assert_eq!(plan["jobs"][0]["builds"], serde_json::json!(["pip:2.16.0+cpu", "pip:2.17.0.dev20261202+cpu"]));
}

#[test]
fn a_zip_is_unpacked_once_from_a_file_or_an_address_and_again_when_it_changes() {
    let zip = |version: &str| {
        let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
        for (name, text) in libtorch("libtorch/", version) {
            zip.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
            zip.write_all(text.as_bytes()).unwrap();
        }
        zip.finish().unwrap().into_inner()
    };
    let (user, path) = (User::new(), "/libtorch/nightly/cpu/libtorch-shared-with-deps-latest.zip");
    let library = |spec: &str| {
        user.home.read(format!(
            "{}/libtorch/lib/libtorch_cpu.so",
            user.torch(&format!("install {spec}")).exits(0).stdout.trim()
        ))
    };
    for version in ["2.9.0", "2.10.11"] {
        user.home.write("libtorch.zip", zip(version));
        user.server.serve(path, zip(version));
        for spec in ["libtorch.zip".into(), format!("{}{path}", user.server.url)] {
            assert_eq!([library(&spec), library(&spec)], [(); 2].map(|()| format!("libtorch {version}")));
        }
    }
    user.home.write("libtorch.zip", "<html>Access denied</html>");
    user.torch("install libtorch.zip").exits(3).says(&["libtorch.zip"]);
}

#[test]
fn an_index_page_is_retried_as_often_as_pip_would() {
    let user = User::new();
    user.server.state().outages = 9;
    user.torch_with("install pip:2.9.0", &[("PIP_RETRIES", "1")]).exits(3).says(&["503"]);
    user.server.state().outages = 2;
    user.torch_with("install pip:2.9.0", &[("PIP_RETRIES", "2")]).exits(0);
}
