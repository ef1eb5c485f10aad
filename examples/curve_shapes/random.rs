use rand_mt::Mt64;

/// The few distributions that the shapes need, from a seeded generator.
pub struct Random(Mt64);

impl Random {
    pub fn new(seed: u64) -> Self {
        Self(Mt64::new(seed))
    }

    /// Uniform in (0, 1).
    pub fn unit(&mut self) -> f64 {
        ((self.0.next_u64() >> 11) as f64 + 0.5) / (1u64 << 53) as f64
    }

    pub fn between(&mut self, low: f64, high: f64) -> f64 {
        low + (high - low) * self.unit()
    }

    /// A whole number, each order of magnitude being as likely as any other.
    pub fn size(&mut self, low: f64, high: f64) -> f64 {
        self.between(low.ln(), high.ln()).exp().round()
    }

    pub fn below(&mut self, count: usize) -> usize {
        (self.unit() * count as f64) as usize
    }

    pub fn normal(&mut self) -> f64 {
        (-2.0 * self.unit().ln()).sqrt() * (std::f64::consts::TAU * self.unit()).cos()
    }

    /// Independent sizes with a standard deviation of about `deviation`, as random shapes leave.
    pub fn fluctuation(&mut self, count: usize, deviation: f64) -> Vec<f64> {
        let kind = self.below(4);
        let levels = self.size(2.0, 200.0);
        let mut draw = || match kind {
            0 => self.unit() * 3.46,
            1 => (self.unit() * levels).floor() / levels * 3.46,
            2 => self.normal() + 6.0,
            _ => (0.7 * self.normal()).exp(),
        };
        (0..count).map(|_| (draw() * deviation).round()).collect()
    }
}
