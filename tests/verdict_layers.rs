//! One verdict from several layers.

use std::collections::BTreeMap;

use torchleak::verdict::Layer::{AfterExit, DeviceTensor, Heap, Resident, StepPeak, Tensor};
use torchleak::verdict::{Doubt, Judgement, Layer, Point, Verdict, judge};

const MIB: usize = 1024 * 1024;

type Curve<'a> = (Layer, &'a dyn Fn(usize) -> usize);

fn run(iterations: usize, layers: &[Curve]) -> Judgement {
    let sample = |&(layer, bytes): &Curve| {
        let point = |at| Point { at: at as f64, bytes: (40 * MIB + bytes(at)) as f64 };
        (layer, (0..iterations).map(point).collect())
    };
    judge(&layers.iter().map(sample).collect())
}

fn outcome(judgement: &Judgement) -> (Verdict, Option<Layer>) {
    (judgement.verdict, judgement.layer)
}

#[test]
fn no_curves_are_inconclusive() {
    let judgement = judge(&BTreeMap::from([(Tensor, Vec::new())]));
    assert_eq!(outcome(&judgement), (Verdict::Inconclusive, None));
    assert!(!judgement.settled);
}

#[test]
fn the_layer_is_the_live_one_that_grows_most() {
    let judgement = run(200, &[(Tensor, &|at| 4 * at), (Heap, &|at| 2600 * at), (StepPeak, &|at| 2604 * at)]);
    assert_eq!(outcome(&judgement), (Verdict::Leak, Some(Heap)));
    assert!(judgement.also_growing.is_empty() && !judgement.settled);
}

#[test]
fn a_small_leak_outranks_a_large_plateau() {
    let judgement = run(200, &[(Tensor, &|at| MIB * at.min(50)), (Heap, &|at| 24 * at)]);
    assert_eq!(outcome(&judgement), (Verdict::Leak, Some(Heap)));
}

#[test]
fn a_live_layer_in_doubt_outranks_a_plateau() {
    let judgement = run(120, &[(Tensor, &|at| MIB * at.min(50)), (Heap, &|at| at / 50 * MIB)]);
    assert_eq!(outcome(&judgement), (Verdict::Inconclusive, Some(Heap)));
}

#[test]
fn batches_that_move_to_the_device_are_a_plateau_there() {
    let moved = |at: usize| (0..at.min(40)).map(|batch| 100_000 * (1 + batch * 7 % 9)).sum::<usize>();
    let judgement = run(200, &[(Tensor, &|at| moved(40) - moved(at)), (DeviceTensor, &moved)]);
    assert_eq!(outcome(&judgement), (Verdict::Plateau, Some(DeviceTensor)));
    assert_eq!(judgement.trends[&Tensor].verdict, Verdict::Flat);
    assert!(judgement.settled);
}

#[test]
fn a_peak_that_alone_grows_is_the_leak() {
    let judgement = run(100, &[(Tensor, &|_| 0), (StepPeak, &|at| 45_000 * at)]);
    assert_eq!(outcome(&judgement), (Verdict::Leak, Some(StepPeak)));
}

#[test]
fn a_peak_that_grows_only_at_each_evaluation_is_a_leak() {
    let peak = |at: usize| if at % 10 == 9 { 4000 * at } else { 4000 };
    let judgement = run(200, &[(Tensor, &|_| 0), (StepPeak, &peak)]);
    assert_eq!(outcome(&judgement), (Verdict::Leak, Some(StepPeak)));
    assert_eq!(judgement.trends[&StepPeak].rate, Some(4000.0));
}

#[test]
fn a_peak_that_creeps_up_to_a_bound_is_flat() {
    let peak = |at: usize| if at % 10 == 9 { MIB + 8 * at } else { 4000 };
    let judgement = run(200, &[(Tensor, &|_| 0), (StepPeak, &peak)]);
    assert_eq!(outcome(&judgement), (Verdict::Flat, None));
}

#[test]
fn a_peak_that_has_not_yet_seen_the_release_is_no_leak() {
    let held = |at: usize| (at + 1) % 30 * 4096;
    let judgement = run(30, &[(Tensor, &held), (StepPeak, &|at| (at + 1) * 4096)]);
    assert_ne!(judgement.verdict, Verdict::Leak);
}

#[test]
fn outer_layers_that_level_off_or_are_in_doubt_leave_flat_alone() {
    let judgement = run(200, &[(Tensor, &|_| 0), (StepPeak, &|at| MIB * at.min(50)), (Resident, &|at| at / 80 * MIB)]);
    assert_eq!(judgement.trends[&StepPeak].verdict, Verdict::Plateau);
    assert_eq!(judgement.trends[&Resident].verdict, Verdict::Inconclusive);
    assert_eq!(outcome(&judgement), (Verdict::Flat, None));
    assert!(judgement.settled);
}

#[test]
fn creeping_rss_is_a_leak_only_once_it_has_gone_on_for_long() {
    let layers: [Curve; 2] = [(Heap, &|_| 0), (Resident, &|at| at / 8 * 4096)];
    let short = run(2000, &layers);
    assert_eq!(outcome(&short), (Verdict::Flat, None));
    assert!(matches!(short.trends[&Resident].doubt, Some(Doubt::MayBeSettling { .. })));
    assert!(!short.settled);
    assert_eq!(outcome(&run(20_000, &layers)), (Verdict::Leak, Some(Resident)));
}

#[test]
fn rss_that_grows_fast_with_nothing_live_is_a_leak() {
    let judgement = run(200, &[(Tensor, &|_| 0), (Resident, &|at| MIB * at)]);
    assert_eq!(outcome(&judgement), (Verdict::Leak, Some(Resident)));
}

#[test]
fn rss_that_trails_a_full_buffer_is_not_a_leak() {
    let buffer = |at: usize| 28_000 * at.min(2000);
    let judgement = run(4096, &[(Tensor, &buffer), (Resident, &|at| 28_000 * at)]);
    assert_eq!(outcome(&judgement), (Verdict::Plateau, Some(Tensor)));
    assert!(!judgement.settled);
}

#[test]
fn rss_that_outgrows_a_live_leak_is_the_headline() {
    let judgement = run(600, &[(Heap, &|at| 500 * at), (Resident, &|at| MIB * at)]);
    assert_eq!(outcome(&judgement), (Verdict::Leak, Some(Resident)));
    assert_eq!(judgement.trends[&Heap].verdict, Verdict::Leak);
}

#[test]
fn a_peak_of_a_few_copies_of_a_live_leak_is_a_second_finding() {
    let judgement = run(600, &[(Tensor, &|at| 5000 * at), (StepPeak, &|at| 15_000 * at)]);
    assert_eq!((outcome(&judgement), judgement.also_growing), ((Verdict::Leak, Some(Tensor)), vec![StepPeak]));
}

#[test]
fn rss_that_gains_much_ever_more_slowly_is_not_flat() {
    let fading = |at: usize| (900.0 * MIB as f64 * (1.0 - (at as f64 / -100.0).exp())) as usize;
    let judgement = run(300, &[(Tensor, &|_| 0), (Resident, &fading)]);
    assert_eq!(outcome(&judgement), (Verdict::Inconclusive, Some(Resident)));
}

#[test]
fn without_live_layers_the_outer_ones_decide() {
    assert_eq!(outcome(&run(200, &[(Resident, &|at| 8192 * at)])), (Verdict::Leak, Some(Resident)));
}

#[test]
fn after_exit_is_not_judged() {
    let judgement = run(200, &[(Tensor, &|_| 0), (AfterExit, &|at| MIB * at)]);
    assert_eq!(judgement.trends.keys().collect::<Vec<_>>(), [&Tensor]);
}
