//! `analyze` on logs as people really save them.

use crate::analyze::{MIB, analyze, assert_near, rows, sample, verdicts};

#[test]
fn however_a_table_is_saved_the_result_is_the_same() {
    let clean = sample("plain.csv");
    let utf16 = format!("\u{feff}{}", clean.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    let saved: [Vec<u8>; 6] = [
        utf16,
        clean.replace(',', ";").replace('.', ",").into(),
        format!("Memory of run 7,,,\nExported,2026-03-06,,\n\n{}", clean.replace('\n', "\n,,,\n")).into(),
        clean.to_uppercase().into(),
        clean.replace("2026-03-05", "05/03/2026").trim_end().into(),
        (clean.clone() + "2026-03-05 09:16:21,400,0.0244,12").into(),
    ];
    let expected = analyze(&clean, &[]).case();
    for log in saved {
        let case = analyze(log, &[]).exits(1).case();
        for key in ["bytes_per_iteration", "samples", "seconds", "layer"] {
            assert_eq!(case[key], expected[key]);
        }
    }
}

#[test]
fn skipped_rows_are_counted_aloud_and_repeated_headers_are_not_among_them() {
    let polls = rows(30, |i| format!("timestamp, memory.used [MiB]\n09:15:{i:02}, {} MiB", 3000 + i));
    let log = polls + "Unable to determine the device handle\n09:15:31, [N/A]\n09:15:32, 30";
    let output = analyze(log, &[]).exits(1).says(&["Skipped 3 rows", "line 61", "1 cut short"]);
    assert_eq!(output.case()["samples"], 30);
}

#[test]
fn a_clock_passes_midnight_with_or_without_a_date() {
    for [before, after] in [["", ""], ["01/02/2026 ", "02/02/2026 "], ["01/02/2026 ", "01/03/2026 "]] {
        let time = |i| if i < 20 { format!("{before}23:59:{}", 40 + i) } else { format!("{after}00:00:{:02}", i - 20) };
        let log = "time,rss_mib\n".to_owned() + &rows(40, |i| format!("{},{}", time(i), 100 + i));
        assert_eq!(analyze(log, &[]).exits(1).case()["seconds"], 39.0);
    }
}

#[test]
fn what_is_ambiguous_is_refused_with_the_flag_that_settles_it() {
    let check = |log: String, flags: &[&str], key: &str, rate: f64| {
        analyze(&log, &[]).exits(2).says(&flags[..1]);
        assert_near(&analyze(&log, flags).case()[key], rate);
    };
    let grouped = "step;rss_mib\n".to_owned() + &rows(30, |i| format!("{i};1.{i:03}"));
    check(grouped, &["--decimal", "comma"], "bytes_per_iteration", MIB);
    let in_turn = "memory.used [MiB]\n".to_owned() + &rows(30, |i| format!("{} MiB\n512 MiB", 2000 + i));
    check(in_turn, &["--gpus", "2"], "bytes_per_iteration", MIB);
    let bare = rows(30, |i| format!("0, {}, 81559", 2000 + i));
    check(bare, &["--header", "index,memory.used,memory.total"], "bytes_per_iteration", MIB);
    let dates = "time,rss_mib\n01/02/2026 09:00,100\n03/02/2026 09:00,101\n";
    analyze(dates, &[]).exits(2).says(&["line 3", "--dates"]);
    assert_eq!(analyze(dates, &["--dates", "day-first"]).case()["seconds"], 172_800.0);
}

#[test]
fn nvidia_smi_needs_no_header_where_its_cells_tell() {
    let log = sample("compute-apps.csv").split_once('\n').unwrap().1.to_owned();
    assert_eq!(verdicts(&analyze(log, &[])), ["pid 4101: column 3 = leak", "pid 4177: column 3 = flat"]);
}

#[test]
fn decimal_commas_do_not_make_a_table_of_print_statements() {
    let output = analyze(rows(30, |i| format!("after: {},32 MB", 46 + i)), &[]).exits(1);
    assert_near(&output.case()["bytes_per_iteration"], 1e6);
}

#[test]
fn appended_runs_are_judged_apart_but_epochs_are_not() {
    let run = |growth: u32| "step,rss_mib\n".to_owned() + &rows(30, |i| format!("{i},{}", 1000 + i * growth));
    assert_eq!(verdicts(&analyze(run(1) + &run(0), &[])), ["rss_mib, run 1 = leak", "rss_mib, run 2 = flat"]);
    let epochs = "step,rss_mib\n".to_owned() + &rows(240, |i| format!("{},{}", i % 20, 1000 + i / 20 * 40));
    assert_near(&analyze(epochs, &[]).exits(1).case()["bytes_per_iteration"], 2.0 * MIB);
}

#[test]
fn a_leak_that_ends_in_the_programs_death_is_still_a_leak() {
    for idle in [3, 800] {
        let used = |i| if (5..150).contains(&i) { 3000 + 20 * i } else { idle };
        let log = "memory.used [MiB]\n".to_owned() + &rows(400, |i| format!("{} MiB", used(i)));
        assert_near(&analyze(log, &[]).exits(1).says(&["Judged"]).case()["bytes_per_iteration"], 20.0 * MIB);
    }
}

#[test]
fn many_rises_and_falls_are_flat_and_two_may_be_two_runs_that_leak() {
    let sawtooth = |count| rows(count, |i| format!("after: {} MB", 100 + i % 50 * 30));
    analyze(sawtooth(460), &[]).exits(0);
    analyze(sawtooth(100), &[]).exits(3).says(&["--from 0 --until 49"]);
    analyze(sawtooth(100), &["--from", "0", "--until", "49"]).exits(1);
}

#[test]
fn a_rank_that_leaks_is_not_hidden_by_one_that_shares_its_label() {
    analyze(rows(60, |i| format!("memory: 500 MB\nmemory: {} MB", 900 + i)), &[]).exits(3).says(&["peaks keep rising"]);
}

#[test]
fn a_row_without_its_process_is_no_series_of_its_own() {
    let output = analyze(sample("compute-apps.csv").replacen("4177", "[N/A]", 5), &[]).says(&["Skipped 5 rows"]);
    assert_eq!(verdicts(&output).len(), 2);
}

#[test]
fn a_log_that_was_read_only_in_part_gets_no_verdict() {
    let row = |i| if i < 30 { format!("{i},900") } else { format!("{i},1,{i:03}") };
    analyze("step,rss_mib\n".to_owned() + &rows(60, row), &[]).exits(2).says(&["30 rows, from line 32"]);
    let row = |i| if i < 30 { format!("{i},900") } else { format!("{i},about {i}") };
    analyze("step,rss_mib\n".to_owned() + &rows(60, row), &[]).exits(3).says(&["30 of its 60 values"]);
}

#[test]
fn what_is_no_log_is_named_for_what_it_is() {
    analyze("", &[]).exits(2).says(&["empty"]);
    analyze(b"\x1f\x8b\x08\0\0", &[]).exits(2).says(&["zcat"]);
    analyze("step,rss_mb\n", &[]).exits(2).says(&["no memory sizes"]);
    analyze("# gpu sm mem\n# Idx % %\n 0 90 31\n", &[]).exits(2).says(&["-s m"]);
}
