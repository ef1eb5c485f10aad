//! `--shard K/N`: which cases each part of a run takes, and which parts a merged run lacks.

use std::fmt;
use std::ops::Range;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use serde_with::{DeserializeFromStr, SerializeDisplay};

const MAX_SHARDS: usize = 10_000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay, DeserializeFromStr)]
pub struct Shard {
    /// From 1.
    number: usize,
    count: usize,
}

impl Shard {
    pub const WHOLE: Shard = Shard { number: 1, count: 1 };

    pub fn count(self) -> usize {
        self.count
    }

    /// A stretch, not every Nth: cases are ordered by build, so each shard fetches few builds.
    pub fn range(self, cases: usize) -> Range<usize> {
        let end_of = |number: usize| (number * cases).div_ceil(self.count);
        end_of(self.number - 1)..end_of(self.number)
    }
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Shard, String> {
        let numbers = text.split_once('/').and_then(|(k, n)| Some((k.trim().parse().ok()?, n.trim().parse().ok()?)));
        match numbers {
            Some((number, count)) if (1..=count).contains(&number) && count <= MAX_SHARDS => {
                Ok(Shard { number, count })
            }
            _ => Err(format!("expected K/N, such as 2/4, with K from 1 to N and N at most {MAX_SHARDS}")),
        }
    }
}

impl fmt::Display for Shard {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}/{}", self.number, self.count)
    }
}

/// What one `run` was to measure, and how far it got.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Share {
    /// A digest of all builds and cases. It is the same for the shards of one matrix.
    pub matrix: String,
    pub shard: Shard,
    pub cases_planned: usize,
    pub cases_recorded: usize,
}

impl Share {
    /// A shard that was run again takes the place of its earlier try. Whole runs stand side by side.
    pub fn is_retry_of(&self, other: &Share) -> bool {
        self.shard != Shard::WHOLE && (&self.matrix, self.shard) == (&other.matrix, other.shard)
    }
}

/// Cases that a report should hold and does not.
#[derive(Debug, PartialEq, Serialize)]
pub struct Gap {
    /// Absent where a file of a whole run could not be read.
    pub shard: Option<Shard>,
    pub text: String,
}

pub fn gaps(shares: &[Share]) -> Vec<Gap> {
    let mut matrices: Vec<_> = shares.iter().map(|share| (&share.matrix, share.shard.count)).collect();
    matrices.sort();
    matrices.dedup();
    let are_mixed = matrices.iter().filter(|(_, count)| *count > 1).count() > 1;
    let hint = if are_mixed { " (these shards do not all have the same scenarios, builds and flags)" } else { "" };

    let mut gaps = Vec::new();
    for (matrix, count) in matrices {
        for shard in (1..=count).map(|number| Shard { number, count }) {
            if !shares.iter().any(|share| (&share.matrix, share.shard) == (matrix, shard)) {
                gaps.push(Gap { shard: Some(shard), text: format!("shard {shard} is missing{hint}") });
            }
        }
    }
    for Share { shard, cases_planned, cases_recorded, .. } in shares {
        if cases_recorded < cases_planned {
            let what = if *shard == Shard::WHOLE { "a run".into() } else { format!("shard {shard}") };
            let text = format!("{what} is unfinished: it recorded {cases_recorded} of its {cases_planned} cases");
            gaps.push(Gap { shard: Some(*shard), text });
        }
    }
    gaps
}

#[cfg(test)]
mod tests {
    use super::*;

    fn share(matrix: &str, shard: &str, cases_recorded: usize) -> Share {
        Share { matrix: matrix.into(), shard: shard.parse().unwrap(), cases_planned: 2, cases_recorded }
    }

    fn gap_shards(shares: &[Share]) -> Vec<String> {
        gaps(shares).iter().map(|gap| gap.shard.unwrap().to_string()).collect()
    }

    #[test]
    fn shards_take_every_case_once_and_about_equally_many() {
        for (cases, count) in (0..40).flat_map(|cases| (1..12).map(move |count| (cases, count))) {
            let ranges: Vec<_> = (1..=count).map(|number| Shard { number, count }.range(cases)).collect();
            assert!(ranges.iter().cloned().flatten().eq(0..cases));
            assert!(ranges.iter().all(|range| range.len().abs_diff(cases / count) <= 1));
        }
    }

    #[test]
    fn missing_and_unfinished_shards_are_gaps() {
        assert_eq!(gap_shards(&[share("a", "2/2", 2), share("a", "1/2", 2), share("b", "1/1", 2)]), [""; 0]);
        assert_eq!(gap_shards(&[share("a", "1/3", 2), share("a", "3/3", 1)]), ["2/3", "3/3"]);
    }

    #[test]
    fn a_shard_of_another_matrix_fills_no_gap() {
        assert_eq!(gap_shards(&[share("a", "1/2", 2), share("b", "2/2", 2)]), ["2/2", "1/2"]);
    }

    #[test]
    fn shards_count_from_one() {
        for text in ["0/4", "5/4", "1/0", "2", "a/b", "-1/2", "1/99999999"] {
            assert!(text.parse::<Shard>().is_err(), "{text}");
        }
    }
}
