//! The targets that a bisect may probe, in order from its good end to its bad one.

use anyhow::{Result, bail};

use crate::libtorch::{self, Cache, Spec};
use crate::workload::{Commit, Packages, Target};

pub struct Row {
    pub builds: Vec<Candidate>,
    /// The good end is the later build.
    pub runs_backwards: bool,
    pub notes: Vec<String>,
}

#[derive(Clone)]
pub struct Candidate {
    /// As the JSON has it: a build, a package's version, or a commit's hash.
    pub name: String,
    /// For people.
    pub title: String,
    /// The error says why it cannot be had.
    pub target: Result<Target, String>,
}

impl From<libtorch::Candidate> for Candidate {
    fn from(libtorch::Candidate { name, spec }: libtorch::Candidate) -> Candidate {
        Candidate { title: name.clone(), name, target: spec.map(Target::from) }
    }
}

fn candidate(spec: &Spec) -> Candidate {
    libtorch::Candidate { name: spec.to_string(), spec: Ok(spec.clone()) }.into()
}

impl Row {
    fn new(builds: Vec<Candidate>, runs_backwards: bool) -> Row {
        Row { builds, runs_backwards, notes: Vec::new() }
    }

    /// Gives each build of libtorch the same packages and revision.
    pub fn with(mut self, packages: &Packages, commit: Option<&Commit>) -> Row {
        for target in self.builds.iter_mut().filter_map(|candidate| candidate.target.as_mut().ok()) {
            (target.packages, target.commit) = (packages.clone(), commit.cloned());
        }
        self
    }

    /// Each has the torch and the other packages of `base`. `package` may have extras, as `transformers[torch]`.
    pub fn of_package(base: &Target, package: &str, name: &str, [good, bad]: [&str; 2]) -> Result<Row> {
        let (versions, runs_backwards) = libtorch::package_releases(name, [good, bad])?;
        if versions.len() < 2 {
            bail!("--good and --bad are both {good}");
        }
        let candidate = |version: String| {
            let mut target = Target { label: Some(format!("{name} {version}")), ..base.clone() };
            target.packages.pinned.insert(name.into(), version.clone());
            target.packages.extras.extend(package.find('[').map(|at| (name.to_owned(), package[at..].to_owned())));
            Candidate { name: version, title: target.name(), target: Ok(target) }
        };
        Ok(Row::new(versions.into_iter().map(candidate).collect(), runs_backwards))
    }

    /// Along first parents. A good commit on another branch gives way to the one where the two branches part.
    pub fn of_commits(base: &Target, good: &Commit, bad: &Commit) -> Result<Row> {
        if good.hash() == bad.hash() {
            bail!("--good and --bad are both {}", good.revision.short());
        }
        let ancestor = good.repository.common_ancestor(good.hash(), bad.hash())?;
        let runs_backwards = ancestor.hash() == bad.hash();
        let note = (!runs_backwards && ancestor.hash() != good.hash()).then(|| {
            let [good, ancestor] = [good, &ancestor].map(|commit| commit.revision.short());
            format!("{good} is on another branch, so the search starts from the common ancestor, {ancestor}.")
        });
        let mut commits =
            good.repository.first_parents(ancestor.hash(), if runs_backwards { good } else { bad }.hash())?;
        commits.insert(0, ancestor);
        if runs_backwards {
            commits.reverse();
        }
        let candidate = |commit: Commit| {
            let (name, title) = (commit.hash().to_owned(), commit.revision.short());
            Candidate {
                name,
                target: Ok(Target { label: Some(title.clone()), commit: Some(commit), ..base.clone() }),
                title,
            }
        };
        Ok(Row {
            notes: note.into_iter().collect(),
            ..Row::new(commits.into_iter().map(candidate).collect(), runs_backwards)
        })
    }

    /// For each branch that the commit of `merge` brought in, the row from where it began to its tip.
    pub(super) fn of_merged_branches(merge: &Target, is_fix: bool) -> Vec<Row> {
        let Some(Commit { repository, parents, .. }) = &merge.commit else { return Vec::new() };
        let row = |tip: &String| {
            let first = repository.first_parents(&parents[0], tip).ok()?.into_iter().next()?;
            let [start, tip] = [first.parents.first()?, tip].map(|hash| repository.resolve(hash).ok());
            let [good, bad] = if is_fix { [tip?, start?] } else { [start?, tip?] };
            Row::of_commits(merge, &good, &bad).ok()
        };
        parents.iter().skip(1).filter_map(row).collect()
    }

    pub fn of_releases(cache: &Cache, good: &Spec, bad: &Spec) -> Result<Row> {
        if good == bad {
            bail!("--good and --bad are both {good}");
        }
        let mut builds = vec![candidate(good)];
        builds.extend(libtorch::between(cache, good, bad).into_iter().map(Candidate::from));
        builds.push(candidate(bad));
        let age = |spec: &Spec| {
            spec.release().map(|release| release.age()).or_else(|| Some((spec.find(cache).ok()??.version, u32::MAX)))
        };
        let ages = (age(good), age(bad));
        let is_newer_cuda = good.version().is_some() && ages.0 == ages.1 && good.to_string() > bad.to_string();
        Ok(Row::new(builds, ages.0 > ages.1 || is_newer_cuda))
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
        Ok(Row::new(builds, good > bad))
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
