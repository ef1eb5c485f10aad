//! The releases that lie between two builds, for a bisection.

use std::collections::BTreeMap;

use super::{Cache, Catalogue, Cuda, Flavor, Label, Libtorch, Publisher, Release, Spec, Version, download};
use crate::util::terminal;

pub struct Candidate {
    pub name: String,
    /// The error says why this release has no build of the same kind as the two endpoints.
    pub spec: Result<Spec, String>,
}

#[derive(Clone, Copy)]
struct Endpoint {
    version: Version,
    /// None for a path.
    flavor: Option<Flavor>,
}

/// Every known release strictly between the two, in order from `from` to `to`. There are none if an
/// endpoint is a path with no libtorch.
pub fn between(cache: &Cache, from: &Spec, to: &Spec) -> Vec<Candidate> {
    match (Endpoint::of(from), Endpoint::of(to)) {
        (Some(from), Some(to)) if from.label().or(to.label()).is_some() => official(from, to),
        (Some(from), Some(to)) => candidates(&Catalogue::load(cache), from, to),
        _ => Vec::new(),
    }
}

impl Endpoint {
    fn of(spec: &Spec) -> Option<Endpoint> {
        let version = match spec {
            Spec::Path(path) => Libtorch::at(path).ok()?.version,
            Spec::Zip(zip) => zip.fetch(&Cache::locate().ok()?).ok()?.version,
            _ => spec.version()?,
        };
        Some(Endpoint { version, flavor: spec.release().map(|release| release.flavor) })
    }

    fn label(self) -> Option<Label> {
        if let Some(Flavor::Official(label, _)) = self.flavor { Some(label) } else { None }
    }
}

/// The wheels of PyTorch's own index, with its nightlies if an end is one.
fn official(from: Endpoint, to: Endpoint) -> Vec<Candidate> {
    let ends = [from, to].map(|end| Release { version: end.version, flavor: end.flavor.unwrap_or(Flavor::Cpu) });
    let label = from.label().max(to.label()).unwrap_or(Label::Any);
    let dated = ends.map(|end| end.flavor.date().is_some());
    let mut offered = BTreeMap::new();
    for is_nightly in [false, true].into_iter().filter(|is_nightly| dated.contains(is_nightly)) {
        match download::official_releases(label, is_nightly) {
            Ok(releases) => offered.extend(releases.into_iter().map(|release| (release.age(), release))),
            Err(error) => terminal::warn(&format!("builds may be missing from the search: {error:#}")),
        }
    }
    strictly_between(offered.keys().copied(), ends[0].age(), ends[1].age()).map(|age| offered[&age].into()).collect()
}

impl From<Release> for Candidate {
    fn from(release: Release) -> Candidate {
        Candidate { name: release.to_string(), spec: Ok(Spec::Release(release)) }
    }
}

fn candidates(catalogue: &Catalogue, from: Endpoint, to: Endpoint) -> Vec<Candidate> {
    if let (Some(Flavor::Cuda(first)), Some(Flavor::Cuda(last))) = (from.flavor, to.flavor) {
        if from.version == to.version {
            let known = catalogue.of_version(from.version).filter_map(|release| release.flavor.cuda());
            let build = |cuda| Release { version: from.version, flavor: Flavor::Cuda(cuda) }.into();
            return strictly_between(known, first, last).map(build).collect();
        }
        let versions = strictly_between(catalogue.versions(), from.version, to.version);
        return versions.map(|version| nearest_cuda_build(catalogue, version, [first, last])).collect();
    }
    let wheel_ends = [from, to].iter().filter(|end| end.flavor == Some(Flavor::Wheel)).count();
    let newest_cpu = catalogue.releases.iter().rfind(|release| release.flavor == Flavor::Cpu);
    let candidate = |version| {
        let is_past_conda = newest_cpu.is_none_or(|newest| version > newest.version);
        let flavor = if wheel_ends == 2 || (wheel_ends == 1 && is_past_conda) { Flavor::Wheel } else { Flavor::Cpu };
        let release = Release { version, flavor };
        if catalogue.releases.contains(&release) {
            return release.into();
        }
        let reason = catalogue.explain_absence(version, flavor.source(), &flavor.to_string());
        Candidate { name: release.to_string(), spec: Err(reason) }
    };
    strictly_between(catalogue.versions(), from.version, to.version).map(candidate).collect()
}

fn nearest_cuda_build(catalogue: &Catalogue, version: Version, [first, last]: [Cuda; 2]) -> Candidate {
    let known = catalogue.of_version(version).filter_map(|release| release.flavor.cuda());
    // The lower CUDA version wins a tie, so that the direction of a search does not change its builds.
    match known.min_by_key(|cuda| (cuda.distance(first).min(cuda.distance(last)), *cuda)) {
        Some(cuda) => Release { version, flavor: Flavor::Cuda(cuda) }.into(),
        None => Candidate {
            name: version.to_string(),
            spec: Err(catalogue.explain_absence(version, Publisher::CondaForge, "CUDA build")),
        },
    }
}

fn strictly_between<T: Ord + Copy>(sorted: impl IntoIterator<Item = T>, from: T, to: T) -> impl Iterator<Item = T> {
    let mut inner: Vec<_> = sorted.into_iter().filter(|item| from.min(to) < *item && *item < from.max(to)).collect();
    if from > to {
        inner.reverse();
    }
    inner.into_iter()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn find(from: &str, to: &str) -> Vec<Candidate> {
        let [from, to] = [from, to].map(|name| Endpoint::of(&name.parse().unwrap()).unwrap());
        candidates(&Catalogue::built_in(), from, to)
    }

    /// Releases that are not available are in brackets.
    fn names(from: &str, to: &str) -> String {
        let show = |found: Candidate| if found.spec.is_ok() { found.name } else { format!("[{}]", found.name) };
        find(from, to).into_iter().map(show).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn releases_come_in_the_direction_of_the_search() {
        assert_eq!(names("2.3.0", "2.5.1"), "2.3.1 2.4.0 2.4.1 [2.5.0]");
        assert_eq!(names("2.5.1", "2.3.0"), "[2.5.0] 2.4.1 2.4.0 2.3.1");
        assert_eq!(names("2.6.0", "2.7.0"), "");
        assert_eq!(names("2.6.0", "2.6.0"), "");
    }

    #[test]
    fn a_release_that_the_family_lacks_says_who_has_it() {
        let reason = find("2.1.2", "2.3.0").remove(0).spec.unwrap_err();
        assert_eq!(reason, "conda-forge has no CPU build of it; PyPI has pip:2.2.0");
    }

    #[test]
    fn wheels_are_used_between_wheels_and_past_the_newest_conda_build() {
        assert_eq!(names("pip:2.1.2", "pip:2.3.0"), "pip:2.2.0 pip:2.2.1 pip:2.2.2");
        assert_eq!(names("2.13.0", "pip:2.16.0"), "[2.14.0] 2.14.1 pip:2.15.0");
    }

    #[test]
    fn cuda_builds_stay_near_the_ends_cuda_version() {
        assert_eq!(names("2.3.0+cu118", "2.6.0+cu118"), "2.3.1+cu118 [2.4.0] 2.4.1+cu120 [2.5.0] 2.5.1+cu118");
        assert_eq!(names("2.5.1+cu126", "2.5.1+cu118"), "2.5.1+cu120");
    }
}
