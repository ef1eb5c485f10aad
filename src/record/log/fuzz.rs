//! Any file is refused, or gives series that can be judged.

use clap::Parser;

use super::{Options, read};
use crate::judge::assess_log;
use crate::util::fuzz;

const WORDS: &str = " MiB¦GB¦kB¦%¦N/A¦[N/A]¦step¦epoch ¦iter=¦rss¦gpu ¦pid¦time¦timestamp¦memory.used [MiB]¦index¦MEM ¦CHLD ¦FUNC ¦\
    allocated: ¦1,234¦1.234,5¦1 000¦24:00:60¦23:59:59¦00:00:00¦12:00 AM¦0000-00-00¦9999-12-31T23:59:59-23:59¦31/02/26¦01/02/2026 ¦\
    Feb 30, 2026 ¦sep=;\n¦|¦=¦/¦1e29¦-1e29¦1e18¦0.000000000000000000001";
const FLAGS: [&str; 16] = [
    "--unit MiB",
    "--unit GB --binary",
    "--x row",
    "--x step",
    "--x timestamp",
    "--by index",
    "--by step",
    "--gpus 3",
    "--header step,rss_mb",
    "--column step --unit B",
    "--decimal comma",
    "--dates day-first",
    "--from 10 --until 20",
    "--from 1e300",
    "--as table",
    "--as prints",
];

#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    options: Options,
}

#[test]
fn a_mutated_log_is_refused_or_gives_finite_samples_in_order() {
    let samples = fuzz::samples("tests/logs");
    let flags =
        FLAGS.map(|line| Flags::try_parse_from(["analyze"].into_iter().chain(line.split(' '))).unwrap().options);
    fuzz::run(
        400,
        |dice| dice.mutant(&samples, WORDS),
        |bytes, dice| {
            let options = if dice.below(3) == 0 { dice.pick(&flags).clone() } else { Options::default() };
            let Ok(log) = read(bytes, &options) else { return false };
            for judged in assess_log(&log.series) {
                let samples = &judged.series.samples;
                assert!(samples.iter().all(|sample| sample.at.is_finite() && sample.value.is_finite()));
                assert!(samples.is_sorted_by(|a, b| a.at < b.at));
                assert!(judged.trend.rate.is_none_or(f64::is_finite));
            }
            true
        },
    );
}
