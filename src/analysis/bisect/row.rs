//! The builds that a bisect may probe, in order from its good end to its bad one.

use anyhow::{Result, bail};

use crate::libtorch::{self, Cache, Candidate, Spec};

pub struct Row {
    pub builds: Vec<Candidate>,
    /// The good end is the later build.
    pub runs_backwards: bool,
}

fn candidate(spec: &Spec) -> Candidate {
    Candidate { name: spec.to_string(), spec: Ok(spec.clone()) }
}

impl Row {
    pub fn of_releases(cache: &Cache, good: &Spec, bad: &Spec) -> Result<Row> {
        if good == bad {
            bail!("--good and --bad are both {good}");
        }
        let mut builds = vec![candidate(good)];
        builds.extend(libtorch::between(cache, good, bad));
        builds.push(candidate(bad));
        let age = |spec: &Spec| spec.version().or_else(|| Some(spec.find(cache).ok()??.version));
        let ages = (age(good), age(bad));
        let is_newer_cuda = good.version().is_some() && ages.0 == ages.1 && good.to_string() > bad.to_string();
        Ok(Row { builds, runs_backwards: ages.0 > ages.1 || is_newer_cuda })
    }

    /// `list` is oldest first. An end that is not given is the list's other end, and one that is not in the list is added
    /// to it: by its version among releases, else the good one first and the bad one last.
    pub fn of_list(list: &[Spec], good: Option<&Spec>, bad: Option<&Spec>) -> Result<Row> {
        let mut list = list.to_vec();
        for (end, is_good) in [(good, true), (bad, false)] {
            let Some(end) = end.filter(|end| !list.iter().any(|spec| is_same(spec, end))) else { continue };
            let is_dated = list.iter().chain([end]).all(|spec| spec.version().is_some());
            let comes_before = |spec: &&Spec| match spec.version().cmp(&end.version()) {
                order if is_dated && order.is_ne() => order.is_lt(),
                _ => !is_good,
            };
            list.insert(list.iter().take_while(comes_before).count(), end.clone());
        }
        let place = |end: Option<&Spec>| list.iter().position(|spec| end.is_some_and(|end| is_same(spec, end)));
        let last = list.len() - 1;
        let good = place(good).unwrap_or(if place(bad) == Some(0) { last } else { 0 });
        let bad = place(bad).unwrap_or(if good == last { 0 } else { last });
        if good == bad {
            bail!("the good and the bad build are both {}; a bisect needs two", list[good]);
        }
        let mut builds: Vec<_> = list[good.min(bad)..=good.max(bad)].iter().map(candidate).collect();
        if good > bad {
            builds.reverse();
        }
        Ok(Row { builds, runs_backwards: good > bad })
    }
}

/// A shell's glob and a typed path differ in `./` and a last `/`.
fn is_same(a: &Spec, b: &Spec) -> bool {
    let place = |spec: &Spec| std::path::absolute(spec.to_string()).ok();
    a == b || (a.version().is_none() && place(a) == place(b))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn row(good: Option<&str>, bad: Option<&str>) -> Option<(String, bool)> {
        let spec = |name: &str| format!("n/{name}").parse::<Spec>().unwrap();
        let row = Row::of_list(&["a", "b", "c"].map(spec), good.map(spec).as_ref(), bad.map(spec).as_ref()).ok()?;
        Some((row.builds.iter().map(|build| &build.name[2..]).collect(), row.runs_backwards))
    }

    #[test]
    fn a_release_that_is_not_in_the_list_takes_its_place_by_age() {
        let [old, middle, new, newest] =
            ["2.1.2", "2.3.0", "2.3.1", "2.14.1"].map(|name| name.parse::<Spec>().unwrap());
        let row = Row::of_list(&[middle, newest], Some(&new), Some(&old)).unwrap();
        let names = Vec::from_iter(row.builds.iter().map(|build| build.name.as_str()));
        assert_eq!((names, row.runs_backwards), (vec!["2.3.1", "2.3.0", "2.1.2"], true));
    }

    #[test]
    fn the_ends_cut_turn_or_extend_a_list() {
        let expect = |names: &str, runs_backwards| Some((names.to_owned(), runs_backwards));
        assert_eq!(row(None, None), expect("abc", false));
        assert_eq!(row(Some("b/"), None), expect("bc", false));
        assert_eq!(row(Some("c"), None), expect("cba", true));
        assert_eq!(row(None, Some("a")), expect("cba", true));
        assert_eq!(row(Some("x"), Some("y")), expect("xabcy", false));
        assert_eq!(row(Some("b"), Some("b")), None);
    }
}
