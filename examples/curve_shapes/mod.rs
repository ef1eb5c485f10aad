//! Seeded memory curves whose truth is known, for calibrating and testing the verdict rule.

mod clean;
mod leaking;
mod random;

use torchleak::verdict::{Point, Precision, Verdict};

use random::Random;

const PAGE: f64 = 4096.0;
const MIB: f64 = 1024.0 * 1024.0;

pub struct Shape {
    pub name: &'static str,
    pub truth: Verdict,
    /// The fewest iterations in which the shape can show itself.
    shortest: usize,
    draw: fn(&mut Random, usize) -> Drawn,
}

/// One value an iteration.
struct Drawn {
    bytes: Vec<f64>,
    /// The part of `bytes` that is planted growth, with its stairs smoothed out.
    planted: Vec<f64>,
}

impl Drawn {
    /// Sparse samples miss the floor of a sawtooth or a cycle, so there a leak must be the larger.
    fn outgrows_its_background(&self) -> bool {
        let half = self.bytes.len() / 2;
        let falls = self.bytes[half..].windows(2).map(|pair| pair[0] - pair[1]);
        self.planted[self.planted.len() - 1] >= falls.fold(0.0, f64::max)
    }
}

pub struct Curve {
    pub points: Vec<Point>,
    /// A `step_peak` to go with it: the same plus temporaries, of fixed or random size.
    pub peaks: Vec<Point>,
    planted: Vec<f64>,
}

impl Curve {
    /// The planted bytes per iteration between two iterations.
    pub fn planted_rate(&self, (from, to): (f64, f64)) -> f64 {
        (self.planted[to as usize] - self.planted[from as usize]) / (to - from)
    }
}

pub fn shapes(precision: Precision) -> impl Iterator<Item = &'static Shape> {
    // RSS counts the pages that a list has touched, so it never sees the capacity double.
    let visible = move |shape: &&Shape| precision == Precision::Exact || shape.name != "doubling list";
    clean::SHAPES.iter().chain(leaking::SHAPES).filter(visible)
}

impl Shape {
    pub fn curve(&self, precision: Precision, seed: u64) -> Curve {
        let random = &mut Random::new(seed);
        let shortest = match precision {
            Precision::Exact => self.shortest,
            Precision::Noisy => self.shortest.max(100),
        };
        let length = random.size(shortest as f64, 20_000.0) as usize;
        let mut drawn = (self.draw)(random, length);
        if precision == Precision::Noisy {
            while self.truth == Verdict::Leak && !drawn.outgrows_its_background() {
                drawn = (self.draw)(random, length);
            }
            self.scale_above_noise(&mut drawn, random);
        }
        warm_up(&mut drawn.bytes, random);
        let points = drawn.bytes.iter().enumerate().map(|(at, &bytes)| Point { at: at as f64, bytes });
        let points: Vec<Point> = match precision {
            Precision::Exact => points.collect(),
            Precision::Noisy => as_resident(points.collect(), random),
        };
        let deviation = random.below(2) as f64 * random.size(50.0, 1e7);
        let temporaries = random.fluctuation(points.len(), deviation);
        let peaks = points.iter().zip(temporaries).map(|(point, bytes)| Point { bytes: point.bytes + bytes, ..*point });
        Curve { peaks: peaks.collect(), points, planted: drawn.planted }
    }

    /// Makes a leak add at least 16 MiB over the last quarter, and a plateau 32 MiB in all.
    fn scale_above_noise(&self, drawn: &mut Drawn, random: &mut Random) {
        let last = drawn.bytes.len() - 1;
        let growth = match self.truth {
            Verdict::Leak => drawn.planted[last] - drawn.planted[last * 3 / 4],
            Verdict::Plateau => (drawn.bytes[last] - drawn.bytes[0]).abs().max(1.0) / 2.0,
            _ => return,
        };
        let factor = (random.size(16.0 * MIB, 256.0 * MIB) / growth).max(1.0);
        for value in drawn.bytes.iter_mut().chain(&mut drawn.planted) {
            *value *= factor;
        }
    }
}

/// Adds a base and up to three steps in the first iterations.
fn warm_up(bytes: &mut [f64], random: &mut Random) {
    let base = random.size(1e3, 1e9);
    bytes.iter_mut().for_each(|value| *value += base);
    for _ in 0..random.below(4) {
        let (at, size) = (1 + random.below((bytes.len() / 5).min(5)), random.size(8.0, 1e7));
        bytes[at..].iter_mut().for_each(|value| *value += size);
    }
}

/// What RSS makes of a curve: sparse samples in whole pages, with jitter, a level that wanders,
/// slow settling and one-time steps.
fn as_resident(points: Vec<Point>, random: &mut Random) -> Vec<Point> {
    let length = points.len() as f64;
    let stride = (length / random.size(64.0, 2000.0)).max(1.0);
    let jitter = random.size(1.0, 256.0 * 1024.0);
    let wander = random.size(1.0, 32.0 * 1024.0);
    let memory = random.between(0.8, 0.995);
    let (settling, settles_in) = (random.size(PAGE, 2.0 * MIB), length * random.between(0.01, 0.15));
    let steps: Vec<(f64, f64)> =
        (0..random.below(3)).map(|_| (length * random.unit(), random.size(PAGE, 10.0 * MIB))).collect();

    let (mut next, mut level, mut samples) = (0.0, 0.0, Vec::new());
    while let Some(point) = points.get(next as usize) {
        level = level * memory + wander * random.normal();
        let stepped: f64 = steps.iter().filter(|step| step.0 <= point.at).map(|step| step.1).sum();
        let settled = settling * -(-point.at / settles_in).exp_m1();
        let bytes = point.bytes + level + stepped + settled + jitter * random.normal();
        samples.push(Point { at: point.at, bytes: (bytes / PAGE).ceil() * PAGE });
        next += (stride * random.between(0.7, 1.3)).max(1.0);
    }
    samples
}

fn each(length: usize, value: impl FnMut(f64) -> f64) -> Vec<f64> {
    (0..length).map(|at| at as f64).map(value).collect()
}

fn sum(a: &[f64], b: &[f64]) -> Vec<f64> {
    a.iter().zip(b).map(|(a, b)| a + b).collect()
}

fn running_total(sizes: impl IntoIterator<Item = f64>) -> Vec<f64> {
    let add = |total: &mut f64, size| {
        *total += size;
        Some(*total)
    };
    sizes.into_iter().scan(0.0, add).collect()
}
