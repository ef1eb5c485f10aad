use tch::{Device, Kind};

pub const FLOAT: (Kind, Device) = (Kind::Float, Device::Cpu);

/// Whether to leak, and the number of steps.
pub fn arguments() -> (bool, i64) {
    tch::set_num_threads(1);
    let words = Vec::from_iter(std::env::args());
    (words[1] == "leak", words[2].parse().unwrap())
}
