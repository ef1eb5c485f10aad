//! `analyze` on clean logs of every format.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::Value;

use crate::sandbox::{Output, Sandbox};

pub const MIB: f64 = 1024.0 * 1024.0;

fn in_tests(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests").join(path)
}

pub fn sample(name: &str) -> String {
    fs::read_to_string(in_tests("logs").join(name)).unwrap()
}

/// With `--json`.
pub fn analyze(log: impl AsRef<[u8]>, flags: &[&str]) -> Output {
    let sandbox = Sandbox::new();
    sandbox.write("log", log);
    sandbox.torchleak(&[&["analyze", "log", "--json"], flags].concat())
}

/// Each series as `name = verdict`.
pub fn verdicts(output: &Output) -> Vec<String> {
    let line = |case: &Value| format!("{} = {}", case["variant"].as_str().unwrap(), case["verdict"].as_str().unwrap());
    output.json()["cases"].as_array().unwrap().iter().map(line).collect()
}

#[track_caller]
pub fn assert_near(figure: &Value, expected: f64) {
    assert!(figure.as_f64().is_some_and(|figure| (figure / expected - 1.0).abs() < 0.01), "{figure} is not {expected}");
}

pub fn rows(count: u32, row: impl Fn(u32) -> String) -> String {
    (0..count).map(|i| row(i) + "\n").collect()
}

#[test]
fn every_format_is_detected_and_only_its_sizes_are_judged() {
    let check = |file: &str, format: &str, series: &[&str], layer: Option<&str>, key: &str, rate: f64| {
        let output = analyze(sample(file), &[]).exits(1);
        assert_eq!(output.json()["log_format"], format);
        assert_eq!(verdicts(&output), series);
        let leak = &output.json()["cases"][series.iter().position(|line| line.ends_with("leak")).unwrap()];
        assert_eq!(leak["layer"].as_str(), layer, "{file}");
        assert_near(&leak[key], rate);
    };
    let (driver, resident) = (Some("device_driver"), Some("resident"));
    let (per_second, per_iteration) = ("bytes_per_second", "bytes_per_iteration");
    let gpus = ["GPU 0: memory.used [MiB] = leak", "GPU 1: memory.used [MiB] = flat"];
    check("nvidia-smi.csv", "nvidia_smi", &gpus, driver, per_second, 2.0 * MIB);
    let apps = ["pid 4101: used_gpu_memory [MiB] = leak", "pid 4177: used_gpu_memory [MiB] = flat"];
    check("compute-apps.csv", "nvidia_smi", &apps, driver, per_iteration, 4.0 * MIB);
    check("dmon.txt", "dmon", &["GPU 0: fb [MB] = leak", "GPU 1: fb [MB] = flat"], driver, per_second, 2.0 * MIB);
    check("mprof.dat", "mprof", &["MEM = leak", "child 0: CHLD = flat"], resident, per_second, MIB / 2.0);
    check("psrecord.txt", "psrecord", &["Real (MB) = leak"], resident, per_second, MIB / 2.0);
    check("psrecord.csv", "psrecord", &["mem_real = leak"], resident, per_second, MIB / 2.0);
    check("tensorboard.csv", "tensorboard", &["Value = leak"], None, "units_per_iteration", 0.5);
    let metric = ["brisk-total-7 - system/gpu.0.memoryAllocatedBytes = leak"];
    check("wandb.csv", "wandb", &metric, driver, per_second, MIB);
    check("prints.log", "prints", &["before = flat", "after = leak"], None, per_iteration, 250e3);
    check("plain.csv", "table", &["rss (MiB) = leak"], resident, per_iteration, MIB / 8.0);
}

#[test]
fn the_real_curves_get_verdicts_that_their_labels_accept() {
    let labels = csv::Reader::from_path(in_tests("curves/labels.csv")).unwrap().into_records();
    for row in labels.map(Result::unwrap) {
        let found = verdicts(&analyze(fs::read(in_tests("curves").join(&row[0])).unwrap(), &[]));
        assert_eq!(found.len(), 2);
        for (found, accepted) in found.iter().zip(row.iter().skip(1)) {
            assert!(accepted.split('|').any(|label| found.ends_with(label)), "{}: {found}", &row[0]);
        }
    }
}

#[test]
fn stdin_gives_a_folder_with_the_summary_and_each_series_samples_and_plots() {
    let sandbox = Sandbox::new();
    let mut command = sandbox.command(&["analyze", "-", "--out", "out"]);
    Output::of(command.stdin(fs::File::open(in_tests("logs/nvidia-smi.csv")).unwrap())).exits(1).says(&[
        "2.00 MiB/s",
        "Read as an nvidia-smi query",
        "the driver's own",
    ]);
    let summary: Value = serde_json::from_str(&sandbox.read("out/summary.json")).unwrap();
    let folder = format!("out/{}", summary["cases"][1]["folder"].as_str().unwrap());
    let samples = sandbox.table(&format!("{folder}/memory.csv"));
    assert_eq!((samples.len(), &samples[0]["device_driver_bytes"][..]), (40, "536870912"));
    assert!(sandbox.read(format!("{folder}/memory.svg")).contains("GPU 1"));
    assert!(fs::read(sandbox.path(format!("{folder}/memory.png"))).unwrap().starts_with(b"\x89PNG"));
    let again = sandbox.torchleak(&["analyze", &format!("{folder}/memory.csv"), "--json"]).exits(0);
    assert_eq!(again.case()["measures"], "device_driver");
    sandbox.torchleak(&["compare", "out", "out"]).exits(2).says(&["torchleak analyze"]);
}

#[test]
fn a_value_without_a_unit_gets_no_figure_in_bytes_until_the_flag_gives_one() {
    let bare = analyze(sample("tensorboard.csv"), &[]).says(&["--unit"]);
    assert_eq!(bare.case()["bytes_per_iteration"], Value::Null);
    assert_near(&analyze(sample("tensorboard.csv"), &["--unit", "MiB"]).case()["bytes_per_iteration"], MIB / 2.0);

    let small_growth = rows(60, |i| format!("GPU MEMORY: 100.{i:04}"));
    analyze(&small_growth, &[]).exits(3).says(&["leak in GiB"]);
    analyze(&small_growth, &["--unit", "GiB"]).exits(1);
    assert_near(
        &analyze(sample("prints.log"), &["--binary", "--column", "after"]).case()["bytes_per_iteration"],
        MIB / 4.0,
    );
}

#[test]
fn a_column_is_judged_when_asked_for_and_a_slip_is_corrected() {
    let asked = analyze(sample("psrecord.txt"), &["--column", "virtual"]);
    assert_eq!(verdicts(&asked), ["Virtual (MB) = leak"]);
    analyze(sample("psrecord.csv"), &["--column", "mem_reel"]).exits(2).says(&["did you mean `mem_real`"]);
    let free = "step,free_mib\n".to_owned() + &rows(40, |i| format!("{i},{}", 9000 - 3 * i));
    analyze(&free, &[]).exits(2).says(&["free memory", "--column"]);
    assert_near(&analyze(&free, &["--column", "free_mib"]).exits(1).case()["bytes_per_iteration"], 3.0 * MIB);
}

#[test]
fn an_allocators_count_is_exact_and_rss_is_not() {
    let log =
        "step,allocated_bytes,rss_bytes\n".to_owned() + &rows(99, |i| format!("{i},{0},{0}", 1_000_000 + 512 * i));
    assert_eq!(verdicts(&analyze(log, &[])), ["allocated_bytes = leak", "rss_bytes = inconclusive"]);
}

#[test]
fn rounded_values_raise_the_detection_limit() {
    let flat = analyze(rows(101, |_| "allocated: 1.5 GiB".into()), &[]).exits(0);
    assert!(flat.case()["detection_limit_bytes_per_iteration"].as_f64().unwrap() > MIB);
}

#[test]
fn each_print_statement_is_a_series_whatever_counters_surround_it() {
    let log = rows(30, |i| {
        format!(
            "2026-03-05 09:15:{i:02},123 INFO rank 1 step {i} loss=0.{i} | allocated {}.5MB, reserved 2,048 MB\n\
             45%|███| {i}/30 [00:{i:02}<00:03, 12.3MB/s]\nbefore step {i}: 46 MB\nafter step {i}: {} MB used, 9 GB total",
            100 + i,
            50 + i
        )
    });
    let expected =
        ["rank 1 allocated = leak", "rank 1 reserved = flat", "before step = flat", "after step used = leak"];
    assert_eq!(verdicts(&analyze(log, &[])), expected);
}

#[test]
fn a_label_stays_text_in_plots_and_file_names() {
    let sandbox = Sandbox::new();
    sandbox.write("log", "step,../<b>&\u{1b}[31m mem_mb\n".to_owned() + &rows(20, |i| format!("{i},100")));
    let output = sandbox.torchleak(&["analyze", "log", "--out", "out"]).exits(0);
    assert!(!output.stdout.contains('\u{1b}'));
    assert!(sandbox.read("out/b_mem_mb/memory.svg").contains("../&lt;b&gt;&amp;"));
}
