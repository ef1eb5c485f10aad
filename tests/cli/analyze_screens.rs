//! `analyze` on the screens that tools print again and again, and on what is left of them after `grep`.

use serde_json::{Value, json};

use crate::analyze::{MIB, analyze, assert_near, rows, sample, verdicts};

const FREE: &str = "               total        used        free      shared  buff/cache   available";
const DOCKER: &str =
    "CONTAINER ID   NAME      CPU %     MEM USAGE / LIMIT   MEM %     NET I/O        BLOCK I/O     PIDS";

#[track_caller]
fn assert_leaks(log: &str, series: &[&str], key: &str, rate: f64) -> Value {
    let output = analyze(log, &[]).exits(1);
    assert_eq!(verdicts(&output), series);
    let leak = output.json()["cases"][series.iter().position(|line| line.ends_with("leak")).unwrap()].clone();
    assert_near(&leak[key], rate);
    leak
}

fn without(log: &str, is_dropped: impl Fn(&str) -> bool) -> String {
    log.lines().filter(|line| !is_dropped(line)).map(|line| format!("{line}\n")).collect()
}

#[test]
fn each_tools_memory_in_use_is_judged_and_no_total_limit_or_name() {
    let gpus = [
        "GPU 0: Memory-Usage = flat",
        "GPU 1: Memory-Usage = leak",
        "GPU 0, pid 2207 (/opt/env/bin/python): GPU Memory = flat",
        "GPU 1, pid 2208 (ray::Trainer): GPU Memory = leak",
    ];
    let card = assert_leaks(&sample("nvidia-smi.txt"), &gpus, "bytes_per_second", 6.0 * MIB);
    assert_eq!(card["layer"], "device_driver");
    let top = ["Mem: used = leak", "pid 2207 (python3): RES = leak", "pid 913 (postgres): RES = flat"];
    assert_leaks(&sample("top.txt"), &top, "bytes_per_second", 4.0 * MIB);
    assert_leaks(&sample("pidstat.txt"), &["pid 2207 (python3): RSS = leak"], "bytes_per_second", 3.0 * MIB);
    let containers = ["web: MEM USAGE = flat", "train: MEM USAGE = leak"];
    assert_leaks(&sample("docker-stats.txt"), &containers, "bytes_per_iteration", 7.0 * MIB);
    let free = ["Mem: used = leak", "Mem: shared = flat"];
    assert_leaks(&sample("free.txt"), &free, "bytes_per_iteration", 204.8 * MIB);
    assert_eq!(analyze(sample("free.txt"), &[]).json()["log_format"], "screens");
}

#[test]
fn a_column_is_chosen_by_its_own_name() {
    let chosen = |column| verdicts(&analyze(sample("top.txt"), &["--column", column]));
    assert_eq!(chosen("used"), ["Mem: used = leak"]);
    assert_eq!(chosen("total"), ["Mem: total = flat", "Swap: total = flat"]);
    assert_eq!(verdicts(&analyze(sample("free.txt"), &["--column", "available"])), ["Mem: available = leak"]);
}

#[test]
fn a_date_between_the_screens_is_their_clock_however_it_is_written() {
    let dates: [&dyn Fn(u32) -> String; 5] = [
        &|n| format!("Tue Mar {:2} 10:00:00 UTC 2025", n + 1),
        &|n| format!("Tue {:02} Mar 2025 10:00:00 AM CET", n + 1),
        &|n| format!("2025-03-{:02} 10:00:00", n + 1),
        &|n| format!("2025-03-{:02}T10:00:00+01:00", n + 1),
        &|n| (1_740_000_000 + 86_400 * n).to_string(),
    ];
    for date in dates {
        let screen = |n| format!("{}\n{FREE}\nMem: 62Gi {}Mi 50Gi 0B 4Gi 55Gi\nSwap: 0B 0B 0B", date(n), 200 + 20 * n);
        assert_leaks(&rows(28, screen), &["Mem: used = leak"], "bytes_per_second", 20.0 * MIB / 86_400.0);
    }
}

#[test]
fn a_size_that_gains_a_suffix_and_a_decimal_comma_is_still_one_series() {
    let screen = |n: u32| {
        let kib = 700_000 + 40_960 * n;
        let size = if kib < 1_000_000 { kib.to_string() } else { format!("{:.1}g", f64::from(kib) / MIB) };
        let row = format!("  77 ann 20 0 9.1g {size} 900 R 99.0 1.5 0:{n:02}.00 python train.py --lr 3");
        format!("top - 23:59:{n:02} up 1 day\n PID USER PR NI VIRT RES SHR S %CPU %MEM TIME+ COMMAND\n{row}")
    };
    for log in [rows(60, screen), rows(60, screen).replace(".", ",")] {
        let case = analyze(log, &[]).exits(1).case();
        assert!((case["bytes_per_second"].as_f64().unwrap() / (40.0 * MIB) - 1.0).abs() < 0.05, "{case:#}");
    }
}

#[test]
fn a_screen_without_its_header_or_in_another_language_is_refused() {
    let rows_alone = [
        without(&sample("free.txt"), |line| !line.starts_with("Mem:")),
        without(&sample("docker-stats.txt"), |line| !line.contains("train")),
        sample("free.txt").replace("total", "gesamt").replace("used", "benutzt").replace("free", "frei"),
    ];
    for log in rows_alone {
        analyze(log, &[]).exits(2).says(&["no header", "is the memory in use"]);
    }
    let old = rows(30, |n| format!("total used free shared buffers cached\nMem: 6400 {} 900 8 20 {}", 900 + n, 50 + n));
    analyze(old, &[]).exits(2).says(&["`used` (includes the page cache)"]);
    analyze("step,rss_mb\n1,2\n", &["--as", "screens"]).exits(2).says(&["no table of nvidia-smi"]);
}

#[test]
fn a_container_that_stops_is_judged_up_to_then() {
    let size = |n| if n < 40 { format!("{}MiB / 4GiB", 300 + 9 * n) } else { "0B / 0B".into() };
    let screen = |n| {
        format!(
            "\x1b[2J\x1b[H{DOCKER}\n0123456789ab   job   9.50%   {}   7.32%   {n}MB / 52kB   2GB / 1MB   7",
            size(n)
        )
    };
    assert_leaks(&rows(60, screen), &["job: MEM USAGE = leak"], "bytes_per_iteration", 9.0 * MIB);
}

#[test]
fn the_name_of_a_card_is_no_size_in_a_print_statement() {
    for card in ["NVIDIA A100-SXM4-40GB", "NVIDIA H100 80GB HBM3", "GeForce RTX 3060 12GB"] {
        let output = analyze(rows(40, |n| format!("[0] {card} | {} / 81920 MiB", 900 + 5 * n)), &[]).exits(1);
        assert_near(&output.case()["bytes_per_iteration"], 5.0 * MIB);
    }
}

#[test]
fn the_name_of_a_logger_does_not_say_what_is_logged() {
    let starts =
        ["app.utils.logger INFO:", "INFO:net.io:", "checkpoint INFO", "d2.util.events:", "psutil", "utilization"];
    for start in starts {
        let output = analyze(rows(40, |n| format!("{start} GPU memory: {} MiB", 900 + 5 * n)), &[]).exits(1);
        assert_near(&output.case()["bytes_per_iteration"], 5.0 * MIB);
    }
    analyze(rows(40, |n| format!("GPU memory utilization: {n}")), &[]).exits(2).says(&["a percentage"]);
}

#[test]
fn a_line_that_counts_its_iterations_gives_growth_per_iteration() {
    let lines: [&dyn Fn(u32) -> String; 4] = [
        &|n| format!("eta: 0:10:00  iter: {}  loss: 0.2  max_mem: {}M", 20 * n + 19, 900 + 20 * n),
        &|n| format!("Epoch {} step {}/200 batch: 32 rss={}MiB", n / 10, 20 * (n % 10), 900 + 20 * n),
        &|n| format!("{{'rss_mib': {}, 'global_step': {}}}", 900 + 20 * n, 20 * n),
        &|n| format!("step {}: {} MiB", 20 * n, 900 + 20 * n),
    ];
    for line in lines {
        let case = analyze(rows(60, line), &[]).exits(1).case();
        assert_eq!(json!([case["axis"], case["bytes_per_iteration"]]), json!(["iterations", MIB]), "{}", line(1));
        assert_near(&analyze(rows(60, line), &["--x", "row"]).case()["bytes_per_iteration"], 20.0 * MIB);
    }
}
