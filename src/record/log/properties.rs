//! Properties of the parsers, from a fixed seed.

use std::io::Read;

use jiff::{SignedDuration, civil};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::clock::{Clock, DateOrder};
use super::number::{Decimal, quantity};
use super::track::RunSamples;
use super::{Log, Options, read};
use crate::judge::assess_log;
use crate::recording::LogSample;

fn values(log: &Log) -> Vec<Vec<f64>> {
    log.series.iter().map(|series| series.samples.iter().map(|sample| sample.value).collect()).collect()
}

/// A pipe that hands over a few bytes at a time.
struct Trickle<'a>(&'a [u8], usize);

impl Read for Trickle<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let length = self.1.min(buffer.len());
        self.0.read(&mut buffer[..length])
    }
}

fn scraps() -> impl Strategy<Value = String> {
    let scraps = [
        "\n",
        "\n",
        "\n",
        ",",
        ";",
        "\t",
        " ",
        ": ",
        "\"",
        "#",
        "-",
        ".",
        "/",
        "1",
        "20",
        "1e308",
        "0.5",
        "é",
        "％",
        "\u{1b}[",
        " MiB",
        "MB",
        "step",
        "rss",
        "gpu ",
        "time",
        "MEM ",
        "09:15:01",
        "2026/03/05 ",
        "memory.used [MiB]",
        "step,rss_mb\n",
        "after: ",
        " allocated",
    ];
    prop::collection::vec(prop::sample::select(scraps.to_vec()), 0..80).prop_map(|scraps| scraps.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, rng_seed: RngSeed::Fixed(6), failure_persistence: None, ..Default::default() })]

    #[test]
    fn a_number_reads_the_same_in_either_locale(whole in 0u64..1 << 40, hundredths in 0u64..100, is_grouped: bool) {
        let digits = if is_grouped { crate::util::units::count(whole) } else { whole.to_string() };
        let english = format!("{digits}.{hundredths:02} MB");
        let german = english.replace(',', "_").replace('.', ",").replace('_', ".");
        let expected = Some(((whole * 100 + hundredths) as f64 / 100.0, 0.01));
        for (text, decimal) in [(english, Decimal::Point), (german, Decimal::Comma)] {
            prop_assert_eq!(quantity(&text, decimal).map(|q| (q.value, q.resolution)), expected);
        }
    }

    #[test]
    fn every_spelling_of_two_times_gives_their_distance(start in 0i64..400_000_000, distance in 0i64..40_000) {
        let time = |seconds| civil::date(2020, 1, 1).at(0, 0, 0, 0) + SignedDuration::from_secs(seconds);
        let spellings = [
            "%Y/%m/%d %H:%M:%S.000", "%Y-%m-%dT%H:%M:%SZ", "%Y-%m-%d %H:%M:%S+02:00", "%d.%m.%Y %H:%M:%S,5",
            "%d/%m/%y %I:%M:%S %p", "%d %b %Y %H:%M:%S", "%B %d, %Y %H:%M:%S", "%H:%M:%S",
        ];
        for spelling in spellings {
            let mut clock = Clock::new(Some(DateOrder::DayFirst), std::iter::empty());
            let mut read = |seconds| clock.seconds(&time(seconds).strftime(spelling).to_string()).unwrap().unwrap();
            let (first, second) = (read(start), read(start + distance));
            prop_assert_eq!(second - first, distance as f64, "{}", spelling);
        }
    }

    #[test]
    fn a_table_reads_the_same_however_it_is_saved_and_delivered(
        sizes in prop::collection::vec(1000u32..1500, 1..8),
        separator in prop::sample::select(vec![",", ", ", ";", "\t", "  "]),
        ending in prop::sample::select(vec!["\n", "\r\n", "\r", "\n\n"]),
        is_utf16: bool,
        chunk in 1usize..9,
    ) {
        let rows = sizes.iter().enumerate().map(|(step, size)| format!("{step}{separator}{size}{ending}"));
        let text = format!("\u{feff}{}{ending}step{separator}rss_bytes{ending}{}", "é".repeat(300), rows.collect::<String>());
        let bytes = if is_utf16 { text.encode_utf16().flat_map(u16::to_be_bytes).collect() } else { text.into_bytes() };
        let log = read(Trickle(&bytes, chunk), &Options::default()).unwrap();
        prop_assert_eq!(values(&log), [sizes.iter().map(|size| f64::from(*size)).collect::<Vec<_>>()]);
    }

    #[test]
    fn a_cut_anywhere_in_the_last_line_invents_no_value(cut in 0usize..40, format in 0usize..4) {
        let line = |i: u32| match format {
            0 => format!("{i},{}.25\n", 2000 + i),
            1 => format!("09:15:{i:02}, {} MiB\n", 2000 + i),
            2 => format!("MEM {}.250000 {}.2040\n", 2000 + i, 1_772_702_100 + i),
            _ => format!("step {i} after: {}.25 MB\n", 2000 + i),
        };
        let header = ["step,rss_mib\n", "timestamp, memory.used [MiB]\n", "", ""][format];
        let whole = header.to_owned() + &(0..20).map(line).collect::<String>();
        let read = |text: &str| values(&read(text.as_bytes(), &Options::default()).unwrap());
        let (all, left) = (read(&whole), read(&whole[..whole.len() - cut.min(line(19).len())]));
        prop_assert_eq!(left.len(), 1);
        prop_assert_eq!(&left[0][..19], &all[0][..19]);
        prop_assert!(left[0][19..].iter().all(|last| (all[0][18]..=all[0][19]).contains(last)));
    }

    #[test]
    fn any_text_is_refused_or_gives_finite_samples_in_order(text in scraps()) {
        let series = read(text.as_bytes(), &Options::default()).map_or(Vec::new(), |log| log.series);
        for judged in assess_log(&series) {
            let samples = &judged.series.samples;
            prop_assert!(samples.iter().all(|sample| sample.at.is_finite() && sample.value.is_finite()));
            prop_assert!(samples.is_sorted_by(|a, b| a.at < b.at));
        }
    }
}

#[test]
fn thinning_keeps_the_floor_the_peak_and_the_count() {
    let mut run = RunSamples::default();
    for at in 0..300_000 {
        let value = f64::from(at / 1000 + at % 7 * 500);
        run.push(LogSample { at: at.into(), seconds: None, value, highest: value, readings: 1 });
    }
    assert!((4096..=8192).contains(&run.samples.len()));
    assert!(run.samples.iter().all(|sample| sample.value == (sample.at / 1000.0).floor()));
    assert_eq!(run.samples.last().unwrap().highest, 3299.0);
    assert_eq!(run.samples.iter().map(|sample| sample.readings).sum::<u64>(), 300_000);
}

#[test]
fn a_garbled_first_time_costs_only_its_own_row() {
    for (header, row) in [("", "MEM 400.0 T.5\n"), ("time,rss_mib\n", "T.5,400\n")] {
        let rows: String = (0..20).map(|i| row.replace('T', &(1_772_702_100 + i).to_string())).collect();
        let text = header.to_owned() + &row.replace('T', "17727020991772702099") + &rows;
        let log = read(text.as_bytes(), &Options::default()).unwrap();
        assert_eq!((log.series.len(), log.skipped[0].rows), (1, 1));
        assert!(log.series[0].samples.iter().map(|sample| sample.at).eq((0..20).map(f64::from)));
    }
}
