//! libtorch version numbers, and conditions on them such as `>=2.1,<2.3`.

use std::cmp::Ordering;
use std::fmt;
use std::str::FromStr;

use serde_with::{DeserializeFromStr, SerializeDisplay};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, SerializeDisplay, DeserializeFromStr)]
pub struct Version([u32; 3]);

impl Version {
    pub const fn new(major: u32, minor: u32, patch: u32) -> Version {
        Version([major, minor, patch])
    }

    pub fn major_minor(self) -> (u32, u32) {
        (self.0[0], self.0[1])
    }

    pub fn is_at_least(self, major: u32, minor: u32) -> bool {
        self.major_minor() >= (major, minor)
    }
}

fn numbers(text: &str) -> Option<Vec<u32>> {
    let parse = |part: &str| part.parse().ok().filter(|_| !part.starts_with('+'));
    text.split('.').map(parse).collect()
}

impl FromStr for Version {
    type Err = String;

    fn from_str(text: &str) -> Result<Version, String> {
        match numbers(text).as_deref() {
            Some(&[major, minor]) => Ok(Version::new(major, minor, 0)),
            Some(&[major, minor, patch]) => Ok(Version::new(major, minor, patch)),
            _ => Err(format!("`{text}` is not a version")),
        }
    }
}

impl fmt::Display for Version {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let [major, minor, patch] = self.0;
        f.pad(&format!("{major}.{minor}.{patch}"))
    }
}

/// Comparisons that must all hold. Only the digits written are compared, so `<=2.3` and `2.3`
/// both admit 2.3.1.
#[derive(Clone, Debug, PartialEq)]
pub struct Requirement(Vec<(&'static [Ordering], Vec<u32>)>);

impl Requirement {
    pub fn admits(&self, version: Version) -> bool {
        let holds =
            |(accepted, bound): &(&[Ordering], Vec<u32>)| accepted.contains(&version.0[..bound.len()].cmp(bound));
        self.0.iter().all(holds)
    }
}

impl FromStr for Requirement {
    type Err = String;

    fn from_str(text: &str) -> Result<Requirement, String> {
        use Ordering::{Equal, Greater, Less};
        const SIGNS: [(&str, &[Ordering]); 8] = [
            ("<=", &[Less, Equal]),
            (">=", &[Greater, Equal]),
            ("!=", &[Less, Greater]),
            ("==", &[Equal]),
            ("<", &[Less]),
            (">", &[Greater]),
            ("=", &[Equal]),
            ("", &[Equal]),
        ];
        let comparison = |clause: &str| {
            let (accepted, bound) =
                SIGNS.iter().find_map(|(sign, accepted)| Some((*accepted, clause.trim().strip_prefix(sign)?)))?;
            let bound = numbers(bound.trim().trim_end_matches(".*"))?;
            (bound.len() <= 3).then_some((accepted, bound))
        };
        let comparisons: Option<_> = text.split(',').map(comparison).collect();
        comparisons.map(Requirement).ok_or_else(|| format!("`{text}` is not a range of versions"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn admits(requirement: &str, version: &str) -> bool {
        requirement.parse::<Requirement>().unwrap().admits(version.parse().unwrap())
    }

    #[test]
    fn versions_compare_by_number_not_by_text() {
        assert!(admits(">2.9", "2.10.0"));
        assert!(!admits("<2.3", "2.14.1"));
        assert!(admits("<2.3", "1.13.1"));
    }

    #[test]
    fn a_bound_without_a_patch_covers_the_whole_series() {
        assert!(admits("<=2.3", "2.3.1") && admits("2.3", "2.3.1") && admits("==2.3.*", "2.3.1"));
        assert!(!admits(">2.3", "2.3.1") && !admits("<2.3", "2.3.0") && !admits("2.3.0", "2.3.1"));
    }

    #[test]
    fn every_clause_must_hold() {
        assert!(admits(">=2.1, <2.3", "2.1.2"));
        assert!(!admits(">=2.1, <2.3", "2.0.0"));
    }

    #[test]
    fn malformed_ranges_are_refused() {
        for text in ["", "~2.3", "<two", "2.3,", "1.2.3.4"] {
            assert!(text.parse::<Requirement>().is_err(), "{text}");
        }
    }
}
