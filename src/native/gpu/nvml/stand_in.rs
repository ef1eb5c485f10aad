//! Builds and drives the stand-in NVML of `tests/gpu/nvml.c`, which describes the lines it reads.

use std::process::Command;
use std::sync::LazyLock;
use std::{env, fs};

use nvml_wrapper::Nvml;
use tempfile::TempDir;

use super::{Card, Meter};

pub const MIB: i64 = 1 << 20;
pub const UUID: &str = "0a1b2c3d-0000-4000-8000-00000000000a";
const OTHER_UUID: &str = "0a1b2c3d-0000-4000-8000-00000000000b";
const INSTANCE_UUID: &str = "0a1b2c3d-0000-4000-8000-00000000000c";
const LIBRARY: &str = "libnvidia-ml.so.1";

fn compile(flags: &[&str]) -> Vec<u8> {
    let folder = TempDir::new().unwrap();
    let library = folder.path().join(LIBRARY);
    let compiler = env::var("CXX").ok().filter(|name| !name.trim().is_empty()).unwrap_or("c++".into());
    let mut words = compiler.split_whitespace();
    let mut command = Command::new(words.next().unwrap());
    command.args(words).args(["-x", "c", "-shared", "-fPIC", "-Wall", "-Wextra", "-Werror"]).args(flags);
    command.arg(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/gpu/nvml.c")).arg("-o").arg(&library).arg("-ldl");
    let output = command.output().expect("the tests need a C++ compiler");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    fs::read(library).unwrap()
}

/// A machine with two cards and a MIG instance. Each test has its own copy of the library, and so its own state.
pub struct StandIn(TempDir);

impl StandIn {
    pub fn new() -> StandIn {
        static CURRENT: LazyLock<Vec<u8>> = LazyLock::new(|| compile(&[]));
        StandIn::absent().with(&CURRENT)
    }

    pub fn before_r510() -> StandIn {
        StandIn::absent().with(&compile(&["-DBEFORE_R510"]))
    }

    pub fn absent() -> StandIn {
        StandIn(TempDir::new().unwrap())
    }

    fn with(self, library: &[u8]) -> StandIn {
        fs::write(self.0.path().join(LIBRARY), library).unwrap();
        self.set("");
        self
    }

    /// Replaces the state. `;` ends a line, `OURS`, `OTHER` and `INSTANCE` are the devices, and `5M` is 5 MiB.
    /// Ours is NVML's second card, with 10 MiB that no process owns.
    pub fn set(&self, lines: &str) {
        let machine = "driver 580.65.06; card OTHER 16000M 7M First; card OURS 16000M 10M Second";
        let spell = |word: &str| match (word, word.strip_suffix('M').and_then(|count| count.parse::<i64>().ok())) {
            (_, Some(count)) => (count * MIB).to_string(),
            ("OURS", _) => format!("GPU-{UUID}"),
            ("OTHER", _) => format!("GPU-{OTHER_UUID}"),
            ("INSTANCE", _) => format!("MIG-{INSTANCE_UUID}"),
            _ => word.into(),
        };
        let all = format!("{machine}; mig INSTANCE 5000M 3M Slice; {lines}");
        let text = all.split(';').map(|line| Vec::from_iter(line.split_whitespace().map(spell)).join(" ") + "\n");
        fs::write(self.0.path().join("state.txt"), String::from_iter(text)).unwrap();
    }

    pub fn open(&self, uuid: &str) -> Result<Card, String> {
        let nvml = Nvml::builder().lib_path(self.0.path().join(LIBRARY).as_os_str()).init();
        Card::find(Box::leak(Box::new(nvml)), uuid)
    }

    pub fn instance(&self) -> Result<Card, String> {
        self.open(INSTANCE_UUID)
    }

    pub fn attach(&self, before: &str, state: impl FnMut(i64) -> String) -> Meter {
        self.set(before);
        self.attach_to(self.open(UUID), state)
    }

    /// After each `hold`, the state is what `state` makes of our MiB: 300 for the context, and the marker.
    pub fn attach_to(&self, card: Result<Card, String>, mut state: impl FnMut(i64) -> String) -> Meter {
        let mut calls = Vec::new();
        let hold = |bytes: u64| {
            calls.push(bytes as i64);
            self.set(&state(300 + bytes as i64 / MIB));
            Ok::<(), ()>(())
        };
        let meter = Meter::attach(card, hold).unwrap();
        assert_eq!((calls.first(), calls.last()), (Some(&0), Some(&0)));
        assert!(calls.iter().all(|bytes| bytes % (2 * MIB) == 0), "{calls:?}");
        meter
    }
}
