//! The search for a boundary among builds in a row. Pure: the caller does the measuring.

use crate::analysis::compare::Outcome;

#[derive(Clone, Copy, Debug, PartialEq, serde::Serialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Answer {
    Good,
    Bad,
    Untested,
}

/// Two places in the row. Every build between them is untested.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Places {
    pub good: usize,
    pub bad: usize,
}

impl Places {
    pub fn between(self) -> std::ops::Range<usize> {
        self.good.min(self.bad) + 1..self.good.max(self.bad)
    }
}

/// The first build of the row is good and the last is bad. `candidates` are the places between
/// them that are worth asking about, in order. Where the row changes more than once, any of
/// its changes from good to bad may be found.
pub fn narrow(builds: usize, mut candidates: Vec<usize>, mut probe: impl FnMut(usize) -> Answer) -> Places {
    let mut places = Places { good: 0, bad: builds - 1 };
    // Builds that cannot run come in stretches, so after one the next probe goes further afield.
    let mut misses = 0;
    while !candidates.is_empty() {
        let at = candidates.remove(candidates.len() * [4, 2, 6][misses % 3] / 8);
        match probe(at) {
            Answer::Good => (places.good, misses) = (at, 0),
            Answer::Bad => (places.bad, misses) = (at, 0),
            Answer::Untested => misses += 1,
        }
        candidates.retain(|at| places.between().contains(at));
    }
    places
}

/// Every change between neighbours among the builds that run.
pub fn scan(running: &[usize], mut compare: impl FnMut(usize, usize) -> Outcome) -> Vec<Places> {
    let boundary = |pair: &[usize]| match compare(pair[0], pair[1]) {
        Outcome::Regression => Some(Places { good: pair[0], bad: pair[1] }),
        Outcome::Improvement => Some(Places { good: pair[1], bad: pair[0] }),
        _ => None,
    };
    running.windows(2).filter_map(boundary).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::Answer::{Bad, Good, Untested};
    use super::*;

    fn row(inner: &[Answer]) -> Vec<Answer> {
        [&[Good], inner, &[Bad]].concat()
    }

    fn search(row: &[Answer]) -> (Places, Vec<usize>) {
        let mut asked = Vec::new();
        let places = narrow(row.len(), (1..row.len() - 1).collect(), |at| {
            asked.push(at);
            row[at]
        });
        (places, asked)
    }

    fn linear_scan(row: &[Answer]) -> Vec<Places> {
        let running: Vec<_> = (0..row.len()).filter(|at| row[*at] != Untested).collect();
        scan(&running, |from, to| match (row[from], row[to]) {
            (Good, Bad) => Outcome::Regression,
            (Bad, Good) => Outcome::Improvement,
            _ => Outcome::Unchanged,
        })
    }

    #[test]
    fn a_scan_finds_breaks_and_fixes_across_untested_builds() {
        let found = linear_scan(&[Good, Untested, Bad, Bad, Good, Untested]);
        assert_eq!(found, [Places { good: 0, bad: 2 }, Places { good: 4, bad: 3 }]);
        assert_eq!([found[0].between(), found[1].between()], [1..2, 4..4]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        #[test]
        fn one_change_is_found_where_a_linear_scan_finds_it(
            runs in prop::collection::vec(prop::bool::weighted(0.7), 0..60),
            first_bad in 0..60usize,
        ) {
            let answer = |(at, runs): (usize, &bool)| if !runs { Untested } else if at < first_bad { Good } else { Bad };
            let row = row(&runs.iter().enumerate().map(answer).collect::<Vec<_>>());
            let (places, mut asked) = search(&row);
            prop_assert_eq!(vec![places], linear_scan(&row));
            let probes = asked.len();
            asked.sort();
            asked.dedup();
            prop_assert_eq!(asked.len(), probes);
        }

        #[test]
        fn among_several_changes_the_one_found_is_real(inner in prop::collection::vec(prop::sample::select(vec![Good, Bad, Untested]), 0..40)) {
            let row = row(&inner);
            prop_assert!(linear_scan(&row).contains(&search(&row).0));
        }

        #[test]
        fn probes_are_logarithmic_where_all_builds_run(good in 0..200usize, bad in 0..200usize) {
            let row = row(&[vec![Good; good], vec![Bad; bad]].concat());
            prop_assert!(search(&row).1.len() as u32 <= (good + bad + 1).next_power_of_two().ilog2());
        }
    }
}
