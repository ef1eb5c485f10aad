//! What one step along a curve is.

use serde::{Deserialize, Serialize, Serializer};

use crate::util::units;

/// The first six are those of a watched program, from the last resort to the first choice.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Axis {
    /// One tick of `SECONDS_PER_TICK`.
    #[default]
    Clock,
    /// A turn of a pattern of operators that repeats, in a native program.
    Operators,
    /// A backward pass, in a native program.
    Backward,
    /// A call of the outermost `nn.Module`.
    Module,
    /// An optimizer's step.
    Optimizer,
    /// From one step marker to the next.
    Marker,
    /// A scenario's step, or an iteration that a log numbers.
    #[serde(alias = "iteration")]
    Iterations,
    /// A row of a log that has neither iterations nor a clock.
    Samples,
    /// A second of a log that has only a clock.
    #[serde(alias = "second")]
    Seconds,
}

impl Axis {
    /// In the order in which the counter numbers them. It follows two patterns of operators at once.
    pub const OF_PROGRAMS: [Axis; 7] =
        [Axis::Clock, Axis::Module, Axis::Optimizer, Axis::Marker, Axis::Backward, Axis::Operators, Axis::Operators];
    pub const SECONDS_PER_TICK: f64 = 0.01;

    /// A loop has the number of its axis. Where one loop follows another on an axis, the numbers go round again.
    pub fn of_loop(number: usize) -> Axis {
        Axis::OF_PROGRAMS[number % Axis::OF_PROGRAMS.len()]
    }

    pub fn is_time(self) -> bool {
        matches!(self, Axis::Clock | Axis::Seconds)
    }

    /// What people are shown figures in.
    pub fn unit(self) -> &'static str {
        if self.is_time() { "second" } else { "iteration" }
    }

    pub fn serialize_unit<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.serialize_str(self.unit())
    }

    /// The length of one step, in that unit.
    pub fn step(self) -> f64 {
        if self == Axis::Clock { Axis::SECONDS_PER_TICK } else { 1.0 }
    }

    pub fn per_unit(self, per_step: f64) -> f64 {
        per_step / self.step()
    }

    /// "3 B per iteration", or "300 B per second".
    pub fn rate(self, bytes_per_step: f64) -> String {
        format!("{} per {}", units::bytes(self.per_unit(bytes_per_step)), self.unit())
    }

    /// "3 B/iter", or "300 B/s".
    pub fn short_rate(self, bytes_per_step: f64) -> String {
        units::bytes(self.per_unit(bytes_per_step)) + self.suffix()
    }

    pub fn suffix(self) -> &'static str {
        if self.is_time() { "/s" } else { "/iter" }
    }

    /// "iteration 200", "second 20", or "second 0.35" in a program's first ten.
    pub fn place(self, at: f64) -> String {
        match at * self.step() {
            seconds if self == Axis::Clock && seconds < 10.0 => format!("second {seconds:.2}"),
            count => format!("{} {}", self.unit(), units::count(count.round() as u64)),
        }
    }

    /// "200 iterations", or "2.00 s".
    pub fn length(self, steps: u64) -> String {
        match self.is_time() {
            true => units::seconds(steps as f64 * self.step()),
            false => format!("{} iteration{}", units::count(steps), if steps == 1 { "" } else { "s" }),
        }
    }

    /// The name and the size of the unit for a chart that ends at `last`.
    pub fn chart_unit(self, last: f64) -> (&'static str, f64) {
        match last {
            _ if !self.is_time() => ("iteration", 1.0),
            18_000.0.. => ("hours", 3600.0),
            1200.0.. => ("minutes", 60.0),
            _ => ("seconds", 1.0),
        }
    }
}
