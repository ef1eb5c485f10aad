//! Curves with a planted leak.

use torchleak::verdict::Verdict;

use super::clean::{cache, cycle, records};
use super::{Drawn, MIB, Random, Shape, each, running_total, sum};

const fn shape(name: &'static str, shortest: usize, draw: fn(&mut Random, usize) -> Drawn) -> Shape {
    Shape { name, truth: Verdict::Leak, shortest, draw }
}

pub const SHAPES: &[Shape] = &[
    shape("steady", 10, |random, length| on(steady(random, length), &vec![0.0; length])),
    shape("uneven sizes", 50, |random, length| {
        let size = rate(random);
        let kept = running_total(each(length, |_| (size * random.between(0.2, 1.8)).round()));
        on(kept, &vec![0.0; length])
    }),
    shape("every k-th step", 50, |random, length| {
        let (period, size) = (random.size(2.0, length as f64 / 4.5), random.size(8.0, 1e7));
        let phase = random.below(period as usize) as f64;
        let planted = each(length, |at| (at + phase) / period * size);
        Drawn { bytes: each(length, |at| ((at + phase) / period).floor() * size), planted }
    }),
    shape("on random steps", 200, |random, length| {
        let chance = random.size(40.0, length as f64 / 2.0) / length as f64;
        let size = random.size(8.0, 1e6);
        let kept = running_total(each(length, |_| if random.unit() < chance { size } else { 0.0 }));
        on(kept, &vec![0.0; length])
    }),
    shape("2 MiB blocks", 200, |random, length| {
        let rate = random.size(6.0, 1000.0) * 2.0 * MIB / length as f64;
        let planted = each(length, |at| at * rate);
        let blocks = planted.iter().map(|bytes| (bytes / (2.0 * MIB)).ceil() * 2.0 * MIB);
        Drawn { bytes: blocks.collect(), planted }
    }),
    shape("doubling list", 100, |random, length| {
        let slot = random.size(8.0, 64.0);
        let capacity = each(length, |at| (at as usize + 1).next_power_of_two() as f64 * slot);
        Drawn { bytes: capacity, planted: each(length, |at| at * slot) }
    }),
    shape("in bursts", 200, |random, length| {
        let (period, size) = (random.size(10.0, length as f64 / 6.0), rate(random));
        let busy = (period * random.between(0.2, 0.8)).round();
        let bytes = running_total(each(length, |at| if at % period < busy { size } else { 0.0 }));
        Drawn { bytes, planted: each(length, |at| at * size * busy / period) }
    }),
    shape("starts late", 100, |random, length| {
        let (start, rate) = ((random.between(0.1, 0.8) * length as f64).round(), rate(random));
        on(each(length, |at| (at - start).max(0.0) * rate), &vec![0.0; length])
    }),
    shape("after a cache", 100, |random, length| on(steady(random, length), &cache(random, length, 0.7))),
    shape("beside record sizes", 100, |random, length| on(steady(random, length), &records(random, length))),
    shape("on a cycle of shapes", 100, |random, length| on(steady(random, length), &cycle(random, length))),
    shape("on a sawtooth", 100, |random, length| {
        let (period, size) = (random.size(3.0, length as f64 / 6.0), rate(random));
        on(steady(random, length), &each(length, |at| at % period * size))
    }),
    // Over the whole run it adds 10 to 1,000 standard deviations of the fluctuation.
    shape("under fluctuation", 200, |random, length| {
        let planted = steady(random, length);
        let deviation = planted[length - 1] / random.size(10.0, 1000.0);
        on(planted, &random.fluctuation(length, deviation))
    }),
    shape("quadratic", 20, |random, length| {
        let rate = rate(random);
        on(each(length, |at| rate * at * at), &vec![0.0; length])
    }),
    shape("square root", 50, |random, length| {
        let size = random.size(1e3, 1e7);
        on(each(length, |at| (size * at.sqrt()).round()), &vec![0.0; length])
    }),
];

fn rate(random: &mut Random) -> f64 {
    random.size(1.0, 1e6)
}

fn steady(random: &mut Random, length: usize) -> Vec<f64> {
    let rate = rate(random);
    each(length, |at| at * rate)
}

fn on(planted: Vec<f64>, background: &[f64]) -> Drawn {
    Drawn { bytes: sum(&planted, background), planted }
}
