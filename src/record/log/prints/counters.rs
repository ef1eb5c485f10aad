//! The number in a line that counts iterations, such as `iter: 120` in a log that has a line for every 20th.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::scan::{Found, Scanner};
use crate::record::log::is_any;
use crate::record::log::lines::HeadLine;
use crate::record::log::track::Position;

const NAMES: [&str; 10] =
    ["step", "steps", "global_step", "iter", "iters", "iteration", "it", "batch", "batch_idx", "num_updates"];

#[derive(Clone)]
pub struct Counter {
    name: String,
    last: f64,
    restarts: f64,
}

fn name_of(found: &Found) -> &str {
    found.label.rsplit(' ').next().unwrap_or_default()
}

fn is_count(found: &Found) -> bool {
    found.quantity.unit.is_none() && found.quantity.resolution == 1.0 && is_any(name_of(found), &NAMES)
}

impl Counter {
    /// For each label, the count that nearly all of its lines have and that mostly rises. One that only ever rises
    /// by 1 says no more than the lines do.
    pub fn of_each_label(head: &[HeadLine], scanner: &mut Scanner) -> FxHashMap<String, Counter> {
        let mut labels = FxHashMap::<String, (usize, BTreeMap<String, Vec<f64>>)>::default();
        for line in head {
            let numbers = scanner.scan(&line.text);
            // In `step 20: 46 MB` the count has the same label as the size.
            for found in numbers.iter().filter(|found| !is_count(found)) {
                let (lines, counts) = labels.entry(found.label.clone()).or_default();
                *lines += 1;
                for count in numbers.iter().filter(|other| is_count(other)) {
                    counts.entry(name_of(count).into()).or_default().push(count.quantity.value);
                }
            }
        }
        let best = |(label, (lines, counts)): (String, (usize, BTreeMap<String, Vec<f64>>))| {
            let rises = |values: &[f64], by: f64| values.windows(2).filter(|pair| pair[1] - pair[0] > by).count();
            let common =
                counts.into_iter().filter(|(_, values)| (lines * 9..=lines * 10).contains(&(values.len() * 10)));
            let (name, values) = common.max_by_key(|(_, values)| rises(values, 0.0))?;
            let counter = Counter { name, last: f64::MIN, restarts: 0.0 };
            (rises(&values, 0.0) * 2 > lines && rises(&values, 1.0) > 0).then_some((label, counter))
        };
        labels.into_iter().filter_map(best).collect()
    }

    /// A count that starts over is taken to begin an epoch, since a line cannot show that it begins a run.
    pub fn read(&mut self, numbers: &[Found]) -> Option<Position> {
        let count = numbers.iter().find(|found| found.quantity.unit.is_none() && name_of(found) == self.name)?;
        self.restarts += f64::from(count.quantity.value < self.last);
        self.last = count.quantity.value;
        Some(Position { iteration: Some(self.last), epoch: Some(self.restarts), ..Position::default() })
    }
}
