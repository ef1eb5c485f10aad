//! `pip:VERSION`.

use super::fakes::{Form, Wheel, offer_wheels};
use super::user::User;

#[test]
fn a_wheel_comes_with_its_native_dependencies_and_no_others() {
    let needs = ["sympy", "triton==3.0", "nvidia-solver==1.0", "cuda-toolkit[cudart,link]==13.2; os_name == 'posix'"];
    let extras = [
        "nvidia-cuda-runtime==13.2.*; extra == 'cudart'",
        "nvidia-link==1.0; sys_platform == 'linux' and extra == 'link'",
        "nvidia-compiler; extra == 'nvcc'",
    ];
    let wheels = [
        Wheel::torch("2.16.0", &needs),
        Wheel { tags: "cp313-cp313-win_amd64".into(), files: Vec::new(), ..Wheel::torch("2.16.0", &[]) },
        Wheel { tags: "py3-none-any".into(), ..Wheel::native("cuda-toolkit", "13.2", &extras) },
        Wheel::native("nvidia-cuda-runtime", "13.2.5", &[]),
        Wheel::native("nvidia-solver", "1.0", &["nvidia-link", "nvidia-sparse>=1"]),
        Wheel::native("nvidia-link", "1.0", &[]),
        Wheel::native("nvidia-link", "2.0", &[]),
        Wheel::native("nvidia-sparse", "1.0", &["nvidia-solver"]),
        Wheel { is_yanked: true, ..Wheel::native("nvidia-sparse", "1.1", &[]) },
    ];
    for form in [Form::Json, Form::Html] {
        let user = User::new();
        offer_wheels(&user.server, form, &wheels);
        user.torch("install pip:2.16").exits(0).says(&["libtorch/pip-2.16.0"]);
        assert_eq!(
            user.packages("pip-2.16.0"),
            ["nvidia-cuda-runtime 13.2.5", "nvidia-link 1.0", "nvidia-solver 1.0", "nvidia-sparse 1.0", "torch 2.16.0"]
        );
        assert_eq!(user.home.read("cache/libtorch/pip-2.16.0/nvidia/link/lib/library.so"), "1.0");
        assert!(user.cached_files("").iter().all(|file| !file.ends_with(".whl")));
        assert_eq!(user.builds("")[0]["cuda"], "13.2");
    }
}

#[test]
fn a_missing_dependency_is_named_and_nothing_stays() {
    let user = User::new();
    offer_wheels(&user.server, Form::Json, &[Wheel::torch("2.16.0", &["nvidia-cublas==13.4"])]);
    user.torch("install pip:2.16.0").exits(3).says(&["it needs nvidia-cublas==13.4"]);
    assert_eq!(user.cached_files("libtorch"), [""; 0]);
}

#[test]
fn a_yanked_release_is_not_listed_but_can_be_asked_for() {
    let user = User::new();
    offer_wheels(&user.server, Form::Html, &[Wheel { is_yanked: true, ..Wheel::torch("2.15.0", &[]) }]);
    assert!(!user.names("--available").contains(&"pip:2.15.0".into()));
    user.torch("install pip:2.15.0").exits(0).says(&["was yanked"]);
}

#[test]
fn a_wrong_checksum_is_refused() {
    let user = User::new();
    user.server
        .serve(&format!("/files/{}", Wheel::torch("2.9.0", &[]).file_name()), Wheel::torch("2.9.1", &[]).bytes());
    user.torch("install pip:2.9.0").exits(3).says(&["torch-2.9.0-", "wrong checksum"]);
    assert_eq!(user.cached_files("libtorch"), [""; 0]);
}

#[test]
fn a_truncated_download_goes_on_where_it_stopped() {
    let user = User::new();
    user.server.state().cuts = 1;
    user.torch("install pip:2.9.0").exits(0);
    let half = Wheel::torch("2.9.0", &[]).bytes().len() / 2;
    assert_eq!(user.server.downloads()[1].headers["range"], format!("bytes={half}-"));
}

#[test]
fn a_download_that_is_always_interrupted_is_given_up() {
    let user = User::new();
    user.server.state().cuts = usize::MAX;
    user.torch("install pip:2.9.0").exits(3).says(&["the download was interrupted"]);
    assert_eq!(user.names(""), [""; 0]);
}

#[test]
fn a_wheel_cannot_write_outside_its_folder() {
    let user = User::new();
    let mut wheel = Wheel::torch("2.9.0", &[]);
    wheel.files.push(("../../escaped/file".into(), String::new()));
    offer_wheels(&user.server, Form::Json, &[wheel]);
    user.torch("install pip:2.9.0").exits(3).says(&["outside its own folder"]);
    assert!(!user.home.path("cache/escaped").exists());
}

#[test]
fn a_folder_of_wheels_serves_with_no_index() {
    let user = User::new();
    let wheel = Wheel::torch("2.8.0", &[]);
    user.home.write(&format!("wheels/{}", wheel.file_name()), wheel.bytes());
    user.torch_with("install pip:2.8.0", &[("PIP_NO_INDEX", "1")]).exits(3).says(&["no-index"]);
    user.torch_with("install pip:2.8.0", &[("PIP_NO_INDEX", "1"), ("PIP_FIND_LINKS", "~/wheels")]).exits(0);
    assert!(user.server.state().requests.is_empty());
}

#[test]
fn an_unknown_version_lists_the_nearest_and_its_other_forms() {
    let output = User::new().torch("install pip:2.14.1").exits(3);
    output.says(&["PyPI has no wheel of it; conda-forge has 2.14.1; the nearest are pip:2.9.0, pip:2.16.0"]);
}
