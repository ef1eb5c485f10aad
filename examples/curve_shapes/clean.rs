//! Curves that do not leak.

use torchleak::verdict::Verdict::{self, Flat, Plateau};

use super::{Drawn, Random, Shape, each, running_total, sum};

const fn shape(name: &'static str, truth: Verdict, shortest: usize, draw: fn(&mut Random, usize) -> Drawn) -> Shape {
    Shape { name, truth, shortest, draw }
}

pub const SHAPES: &[Shape] = &[
    shape("constant", Flat, 10, |_, length| clean(vec![0.0; length])),
    shape("random shapes", Flat, 20, |random, length| clean(fluctuation(random, length))),
    shape("cycle of shapes", Flat, 20, |random, length| clean(cycle(random, length))),
    shape("sizes modulo a number", Flat, 50, |random, length| {
        let modulus = random.size(10.0, length as f64 / 1.3);
        let (stride, size) = (random.between(1.0, modulus).floor(), random.size(4.0, 1e4));
        clean(each(length, |at| at * stride % modulus * size))
    }),
    shape("new level each epoch", Flat, 50, level_per_epoch),
    shape("sawtooth", Flat, 20, |random, length| {
        let (period, size) = (random.size(3.0, length as f64 / 1.3), random.size(8.0, 1e6));
        clean(each(length, |at| at % period * size))
    }),
    shape("uneven sawtooth", Flat, 100, uneven_sawtooth),
    shape("sawtooth and records", Flat, 100, |random, length| {
        let (period, size) = (random.size(3.0, length as f64 / 5.0), random.size(8.0, 1e5));
        clean(sum(&records(random, length), &each(length, |at| at % period * size)))
    }),
    shape("one late step", Flat, 20, |random, length| {
        let (step, size) = (random.between(0.2, 1.0) * length as f64, random.size(8.0, 1e8));
        clean(each(length, |at| if at >= step { size } else { 0.0 }))
    }),
    shape("one step in fluctuation", Flat, 50, |random, length| {
        let (step, size) = (random.between(0.2, 1.0) * length as f64, random.size(1e3, 1e6));
        let deviation = size / random.size(1.0, 100.0);
        let step = each(length, |at| if at >= step { size } else { 0.0 });
        clean(sum(&step, &random.fluctuation(length, deviation)))
    }),
    shape("record sizes", Flat, 20, |random, length| clean(records(random, length))),
    shape("record sizes in fluctuation", Flat, 20, |random, length| {
        clean(sum(&records(random, length), &fluctuation(random, length)))
    }),
    shape("cache", Plateau, 50, |random, length| clean(cache(random, length, 0.9))),
    shape("cache in fluctuation", Plateau, 50, |random, length| {
        let cache = cache(random, length, 0.7);
        let deviation = cache[length - 1] / random.size(30.0, 1e4);
        clean(sum(&cache, &random.fluctuation(length, deviation)))
    }),
    shape("cache of random keys", Plateau, 200, random_keys),
    shape("ring of uneven items", Plateau, 100, ring),
];

fn clean(bytes: Vec<f64>) -> Drawn {
    Drawn { planted: vec![0.0; bytes.len()], bytes }
}

fn fluctuation(random: &mut Random, length: usize) -> Vec<f64> {
    let deviation = random.size(50.0, 1e7);
    random.fluctuation(length, deviation)
}

/// The same uneven batches in the same order, for at least eight epochs.
pub fn cycle(random: &mut Random, length: usize) -> Vec<f64> {
    let period = random.size(2.0, length as f64 / 8.0) as usize;
    let epoch = fluctuation(random, period);
    epoch.into_iter().cycle().take(length).collect()
}

fn level_per_epoch(random: &mut Random, length: usize) -> Drawn {
    let period = random.size(2.0, length as f64 / 8.0);
    let levels = fluctuation(random, length);
    clean(each(length, |at| levels[(at / period) as usize]))
}

/// Items of uneven size, cleared after episodes of uneven length.
fn uneven_sawtooth(random: &mut Random, length: usize) -> Drawn {
    let period = random.size(4.0, length as f64 / 4.0);
    let sizes = fluctuation(random, length);
    let (mut held, mut clear_at) = (0.0, period);
    clean(each(length, |at| {
        if at >= clear_at {
            (held, clear_at) = (0.0, at + period * random.between(0.5, 1.5));
        }
        held += sizes[at as usize];
        held
    }))
}

/// Up to three pools, each as large as the largest request that it has seen.
pub fn records(random: &mut Random, length: usize) -> Vec<f64> {
    let deviation = random.size(50.0, 1e6);
    (0..=random.below(3)).fold(vec![0.0; length], |total, _| {
        let (requests, mut record) = (random.fluctuation(length, deviation), 0f64);
        let pool = each(length, |at| {
            record = record.max(requests[at as usize]);
            record
        });
        sum(&total, &pool)
    })
}

/// Takes one entry an iteration, equal or uneven, and is full within `latest` of the run.
pub fn cache(random: &mut Random, length: usize, latest: f64) -> Vec<f64> {
    let (entries, size) = (random.size(20.0, length as f64 * latest), random.size(512.0, 1e6));
    let unevenness = random.below(2) as f64 * 0.8;
    let mut entry = || (size * (1.0 + unevenness * random.between(-1.0, 1.0))).round();
    running_total(each(length, |at| if at < entries { entry() } else { 0.0 }))
}

/// Each key is drawn at least six times on average.
fn random_keys(random: &mut Random, length: usize) -> Drawn {
    let mut seen = vec![false; random.size(20.0, length as f64 / 6.0) as usize];
    let size = random.size(512.0, 1e6);
    clean(running_total(each(length, |_| {
        let key = random.below(seen.len());
        if std::mem::replace(&mut seen[key], true) { 0.0 } else { size }
    })))
}

/// Once full, its total wanders like a random walk.
fn ring(random: &mut Random, length: usize) -> Drawn {
    let (slots, size) = (random.size(20.0, length as f64 * 0.7) as usize, random.size(512.0, 1e6));
    let total = running_total(each(length, |_| (size * random.between(0.2, 1.8)).round()));
    let overwritten = |at: usize| at.checked_sub(slots).map_or(0.0, |at| total[at]);
    clean((0..length).map(|at| total[at] - overwritten(at)).collect())
}
