//! Embeds what the binary needs at run time (tch's C++ core, the compiled counter, the prelude, the scenarios), and
//! generates the jump stubs through which tch reaches a core that is compiled and loaded later.

use std::fmt::Write as _;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

const TCH_CORE_FILES: [&str; 5] =
    ["torch_api.cpp", "torch_api.h", "stb_image.h", "stb_image_resize.h", "stb_image_write.h"];
/// For the bridge's counter too.
const COUNTER_FLAGS: [&str; 2] =
    ["-O2 -fno-builtin -fno-semantic-interposition -x c", "-pthread -static-libgcc -Wl,--as-needed -ldl"];

fn main() {
    let root = PathBuf::from(cargo_variable("CARGO_MANIFEST_DIR"));
    let core = torch_sys_folder().join("libtch");
    let core_files = TCH_CORE_FILES.map(|name| core.join(name));
    generate("tch_core.rs", &embed(&core, &core_files));
    generate("stubs.rs", &stubs(&core.join("torch_api.h")));

    let native = root.join("src/native/c");
    println!("cargo::rerun-if-changed=src/native/c");
    let (injected, own): (Vec<_>, Vec<_>) = files_under(&native, &["c", "cpp", "h"])
        .into_iter()
        .partition(|path| path.starts_with(native.join("injected")));
    generate("native.rs", &embed(&native, &own));
    generate("injected.rs", &embed(&native, &injected));
    compile_counter(&native.join("injected/counter.c"));

    for (output, folder, extensions) in [
        ("agent.rs", "src/native/agent", &["py"][..]),
        ("prelude.rs", "src/engine/prelude", &["py"]),
        ("scenarios.rs", "scenarios", &["toml"]),
    ] {
        println!("cargo::rerun-if-changed={folder}");
        let folder = root.join(folder);
        generate(output, &embed(&folder, &files_under(&folder, extensions)));
    }
}

fn cargo_variable(name: &str) -> String {
    env::var(name).unwrap_or_else(|_| panic!("cargo sets {name}"))
}

fn generate(name: &str, code: &str) {
    let path = Path::new(&cargo_variable("OUT_DIR")).join(name);
    fs::write(path, code).expect("OUT_DIR is writable");
}

/// It depends on libc alone, so `watch` needs no compiler.
fn compile_counter(source: &Path) {
    let [before, after] = COUNTER_FLAGS;
    println!("cargo::rustc-env=COUNTER_FLAGS={before} {{}} {after}");
    let mut command = cc::Build::new().no_default_flags(true).inherit_rustflags(false).get_compiler().to_command();
    command.args(["-shared", "-fPIC", "-o"]).arg(Path::new(&cargo_variable("OUT_DIR")).join("injected_counter.so"));
    let output = command.args(before.split(' ')).arg(source).args(after.split(' ')).output().expect("a C compiler");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
}

fn torch_sys_folder() -> PathBuf {
    let output = Command::new(cargo_variable("CARGO"))
        .args(["metadata", "--format-version=1", "--filter-platform"])
        .arg(cargo_variable("TARGET"))
        .output()
        .expect("cargo runs");
    assert!(
        output.status.success(),
        "`cargo metadata` failed; before an offline build, run `cargo fetch`:\n{}",
        String::from_utf8_lossy(&output.stderr)
    );
    let metadata: serde_json::Value = serde_json::from_slice(&output.stdout).expect("valid JSON");
    let mut packages = metadata["packages"].as_array().into_iter().flatten();
    let manifest = packages
        .find(|package| package["name"] == "torch-sys")
        .and_then(|package| package["manifest_path"].as_str())
        .expect("torch-sys is a dependency");
    Path::new(manifest).with_file_name("")
}

fn files_under(folder: &Path, extensions: &[&str]) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).expect("a source folder is readable") {
        let path = entry.expect("a source folder is readable").path();
        if path.is_dir() {
            files.extend(files_under(&path, extensions));
        } else if extensions.iter().any(|e| path.extension() == Some(e.as_ref())) {
            files.push(path);
        }
    }
    files.sort();
    files
}

/// An expression of type `&[(&str, &str)]`: each file's path below `folder`, and its text.
fn embed(folder: &Path, files: &[PathBuf]) -> String {
    let mut code = String::from("&[\n");
    for path in files {
        let name = path.strip_prefix(folder).expect("a file of this folder");
        writeln!(code, "({name:?}, include_str!({path:?})),").unwrap();
    }
    code + "]"
}

/// The functions that tch's header declares, except the callbacks that Rust defines.
fn core_functions(header: &str) -> Vec<&str> {
    let declarations = header.lines().filter(|line| line.starts_with(|c: char| c.is_ascii_lowercase()));
    declarations
        .filter_map(|line| line.split_once('(')?.0.rsplit([' ', '*']).next())
        .filter(|name| name.starts_with("at") || *name == "get_and_reset_last_err")
        .collect()
}

fn stubs(header: &Path) -> String {
    let header = fs::read_to_string(header).expect("torch-sys ships torch_api.h");
    let names = core_functions(&header);
    let architecture = cargo_variable("CARGO_CFG_TARGET_ARCH");
    let mut assembly = String::from(".text\n");
    for (index, name) in names.iter().enumerate() {
        let slot = format!("{{table}}+{}", index * 8);
        let jump = match architecture.as_str() {
            "x86_64" => format!("jmp qword ptr [rip+{slot}]"),
            "aarch64" => format!("adrp x16, {slot}\nldr x16, [x16, :lo12:{slot}]\nbr x16"),
            other => panic!("torchleak runs on x86_64 and aarch64, not on {other}"),
        };
        writeln!(assembly, ".globl {name}\n.hidden {name}\n.p2align 2\n{name}:\n{jump}").unwrap();
    }
    format!(
        "const NAMES: [&str; {}] = {names:?};\nstd::arch::global_asm!({assembly:?}, table = sym TABLE);\n",
        names.len()
    )
}
