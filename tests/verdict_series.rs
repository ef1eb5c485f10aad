//! The verdict on one curve.

use torchleak::verdict::{Doubt, Point, Precision, Trend, Verdict, judge_series};

const BASE: f64 = 40e6;
const MIB: f64 = 1024.0 * 1024.0;

fn curve(length: usize, mut bytes: impl FnMut(usize) -> f64) -> Vec<Point> {
    (0..length).map(|at| Point { at: at as f64, bytes: BASE + bytes(at) }).collect()
}

fn exact(length: usize, mut bytes: impl FnMut(usize) -> usize) -> Trend {
    judge_series(&curve(length, |at| bytes(at) as f64), Precision::Exact)
}

/// Judges a picture in which a column is an iteration and a row is 8 KiB.
fn drawn(picture: &str) -> Trend {
    let rows: Vec<&str> = picture.lines().filter_map(|line| line.trim().strip_prefix('|')).collect();
    let length = rows.iter().map(|row| row.len()).max().unwrap();
    let height = |at: usize| rows.iter().rev().position(|row| row.as_bytes().get(at) == Some(&b'*'));
    exact(length, |at| 8192 * height(at).expect("a star in every column"))
}

/// Sizes from 0 to 999 that look independent.
fn scatter(at: usize) -> usize {
    let mixed = (at as u64 + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    ((mixed ^ (mixed >> 29)).wrapping_mul(0xbf58_476d_1ce4_e5b9) >> 40) as usize % 1000
}

#[test]
fn warm_up_is_flat() {
    let trend = drawn(
        "|    **************************
         |  **
         | *
         |*",
    );
    assert_eq!((trend.verdict, trend.rate, trend.settled), (Verdict::Flat, Some(0.0), true));
    assert_eq!(trend.detection_limit, Some(1.0));
}

#[test]
fn one_late_step_is_flat_but_not_settled() {
    let trend = drawn(
        "|                      ********
         |
         |**********************",
    );
    assert_eq!((trend.verdict, trend.rate, trend.settled), (Verdict::Flat, Some(0.0), false));
}

#[test]
fn a_sawtooth_with_a_level_floor_is_flat() {
    let trend = drawn(
        "|   *   *   *   *   *   *   *   *   *   *
         |  *   *   *   *   *   *   *   *   *   *
         | *   *   *   *   *   *   *   *   *   *
         |*   *   *   *   *   *   *   *   *   *",
    );
    assert_eq!((trend.verdict, trend.rate), (Verdict::Flat, Some(0.0)));
}

#[test]
fn a_sawtooth_with_a_rising_floor_is_a_leak() {
    let trend = drawn(
        "|                             *
         |                       *    *
         |                 *    *    *
         |           *    *    *    *
         |     *    *    *    *    *
         |    *    *    *    *    *
         |   *    *    *    *
         |  *    *    *
         | *    *
         |*",
    );
    assert_eq!((trend.verdict, trend.rate), (Verdict::Leak, Some(8192.0 / 6.0)));
}

#[test]
fn three_equal_stairs_are_a_leak() {
    let trend = drawn(
        "|                              ********
         |                    **********
         |          **********
         |**********",
    );
    assert_eq!((trend.verdict, trend.rate), (Verdict::Leak, Some(819.2)));
}

#[test]
fn two_equal_stairs_are_inconclusive() {
    let trend = drawn(
        "|                    ********
         |          **********
         |**********",
    );
    assert!(matches!(trend.doubt, Some(Doubt::FewSteps { .. })), "{trend:?}");
}

#[test]
fn stairs_whose_next_step_is_overdue_are_flat() {
    let trend = drawn(
        "|                              **************************
         |                    **********
         |          **********
         |**********",
    );
    assert_eq!(trend.verdict, Verdict::Flat);
}

#[test]
fn ever_rarer_steps_are_flat() {
    let trend = drawn(
        "|                                            ******
         |                ****************************
         |
         |     ***********
         |  ***
         |
         |**",
    );
    assert_eq!(trend.verdict, Verdict::Flat);
}

#[test]
fn fewer_than_eight_samples_are_inconclusive() {
    for length in 0..8 {
        for rate in [0, 1024] {
            let trend = exact(length, |at| at * rate);
            assert_eq!((trend.verdict, trend.rate), (Verdict::Inconclusive, None));
            assert_eq!(trend.doubt, Some(Doubt::TooShort { needed: 50 }));
        }
    }
}

#[test]
fn an_exact_leak_reads_exactly_at_every_length() {
    for length in (10..130).chain([1000, 20_000]) {
        let trend = exact(length, |at| 1024 * at + 70_000 * at.min(2));
        assert_eq!(trend.verdict, Verdict::Leak, "{length}");
        assert_eq!(trend.interval, Some((1024.0, 1024.0)), "{length}");
        assert!(!trend.settled);
    }
}

#[test]
fn a_leak_reads_exactly_from_thinned_samples() {
    let mut points = curve(80_000, |at| 24.0 * at as f64);
    points.retain(|point| {
        let at = point.at as usize;
        at.is_multiple_of((at / 10_000 + 1).next_power_of_two())
    });
    assert_eq!(judge_series(&points, Precision::Exact).rate, Some(24.0));
}

#[test]
fn a_large_one_time_step_neither_hides_nor_inflates_a_leak() {
    let trend = exact(500, |at| 8 * at + if at > 400 { 10_000_000 } else { 0 });
    assert_eq!((trend.verdict, trend.rate), (Verdict::Leak, Some(8.0)));
}

#[test]
fn a_large_one_time_step_does_not_break_a_staircase() {
    let trend = exact(420, |at| 400 * (at / 50) + if at > 320 { 350_000 } else { 0 });
    assert_eq!((trend.verdict, trend.rate), (Verdict::Leak, Some(8.0)));
}

#[test]
fn one_step_in_a_sawtooth_is_not_a_plateau() {
    let trend = exact(2000, |at| 5000 * (at % 100) + if at > 358 { 350_000 } else { 0 });
    assert_eq!(trend.verdict, Verdict::Flat);
}

#[test]
fn a_very_short_run_that_rises_unevenly_is_inconclusive() {
    let trend = drawn(
        "|         *
         |        *
         |       *
         |    * *
         |   * *
         |  *
         | *
         |*",
    );
    assert!(matches!(trend.doubt, Some(Doubt::TooShort { .. })), "{trend:?}");
}

#[test]
fn a_buffer_is_the_same_plateau_however_long_the_run() {
    for length in [120, 256, 1000, 100_000] {
        let trend = exact(length, |at| 28_000 * at.min(100));
        assert_eq!((trend.verdict, trend.rate), (Verdict::Plateau, Some(0.0)), "{length}");
        let plateau = trend.plateau.unwrap();
        assert_eq!((plateau.begins_at, plateau.bytes, plateau.fill_rate), (100.0, 2.8e6, 28_000.0));
        assert_eq!(trend.settled, length > 200);
    }
}

#[test]
fn a_buffer_that_filled_just_before_the_end_is_inconclusive() {
    let trend = exact(2048, |at| 28_000 * at.min(2000));
    assert!(matches!(trend.doubt, Some(Doubt::JustStopped { .. })), "{trend:?}");
}

#[test]
fn growth_that_began_just_before_the_end_is_inconclusive() {
    for rate in [8, 28_000] {
        assert_eq!(exact(2048, |at| rate * at.saturating_sub(2000)).verdict, Verdict::Inconclusive);
    }
}

#[test]
fn a_few_hundred_bytes_of_lazy_initialisation_are_flat() {
    assert_eq!(exact(200, |at| 16 * at.min(40)).verdict, Verdict::Flat);
}

#[test]
fn a_leak_after_a_cache_has_the_late_rate() {
    let trend = exact(2000, |at| 37_000 * at.min(1024) + 48 * at);
    assert_eq!((trend.verdict, trend.rate), (Verdict::Leak, Some(48.0)));
    assert!(trend.window.unwrap().0 >= 1024.0);
}

#[test]
fn a_cache_that_meets_ever_fewer_keys_is_not_yet_a_leak() {
    let trend = exact(600, |at| (1e7 * -(at as f64 / -200.0).exp_m1()) as usize);
    assert!(matches!(trend.doubt, Some(Doubt::Slowing { .. })), "{trend:?}");
}

#[test]
fn a_list_that_doubles_leaks_one_slot_an_iteration() {
    let trend = exact(1000, |at| 16 * (at + 1).next_power_of_two());
    assert_eq!((trend.verdict, trend.rate), (Verdict::Leak, Some(16.0)));
}

#[test]
fn what_one_rise_and_fall_left_behind_is_not_a_plateau() {
    let trend = exact(256, |at| 1000 * (at % 200) + 500 * at);
    assert_eq!(trend.verdict, Verdict::Inconclusive);
}

#[test]
fn a_leak_far_smaller_than_the_fluctuation_is_found() {
    let trend = exact(5000, |at| 1000 * scatter(at) + 64 * at);
    assert_eq!(trend.verdict, Verdict::Leak);
    assert!((trend.rate.unwrap() - 64.0).abs() < 6.4, "{trend:?}");
}

#[test]
fn fluctuation_is_flat_with_a_limit_that_a_longer_run_lowers() {
    let limits = [50, 500, 5000].map(|length| {
        let trend = exact(length, |at| 1000 * scatter(at));
        assert_eq!(trend.verdict, Verdict::Flat);
        trend.detection_limit.unwrap()
    });
    assert!(limits.is_sorted_by(|a, b| *a > 10.0 * b), "{limits:?}");
}

#[test]
fn creep_that_would_be_an_exact_leak_is_too_slight_on_a_noisy_curve() {
    let points = curve(2000, |at| 10.0 * at as f64);
    assert_eq!(judge_series(&points, Precision::Exact).verdict, Verdict::Leak);
    let doubt = judge_series(&points, Precision::Noisy).doubt.unwrap();
    assert!(matches!(doubt, Doubt::TooSlight { .. }));

    let longer = curve(doubt.iterations_needed() as usize, |at| 10.0 * at as f64);
    assert_eq!(judge_series(&longer, Precision::Noisy).verdict, Verdict::Leak);
}

#[test]
fn a_staircase_of_allocator_blocks_is_a_leak() {
    let points = curve(1000, |at| (at as f64 * 15_000.0 / (2.0 * MIB)).ceil() * 2.0 * MIB);
    let trend = judge_series(&points, Precision::Noisy);
    assert_eq!(trend.verdict, Verdict::Leak);
    assert!((trend.rate.unwrap() - 15_000.0).abs() < 150.0, "{trend:?}");
}

#[test]
fn samples_that_are_missing_or_repeated_are_left_out() {
    let mut points = curve(50, |at| 1024.0 * at as f64);
    points[30].bytes = f64::NAN;
    points[40].at = points[39].at;
    assert_eq!(judge_series(&points, Precision::Exact).rate, Some(1024.0));
}

#[test]
fn a_leak_in_the_last_hundredth_of_the_run_is_said_to_have_just_started() {
    let trend = exact(1000, |at| 4096 * at.saturating_sub(990));
    assert_eq!(trend.doubt, Some(Doubt::JustStarted { needed: 3000 }), "{trend:?}");
}
