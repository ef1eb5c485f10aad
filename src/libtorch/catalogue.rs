//! The releases that exist. The indexes' lists are cached, so that looking one up is quick and works offline.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::Result;

use super::{Cache, Installation, Publisher, Release, Version, download};

const BUILT_IN: &str = include_str!("releases.txt");
const PUBLISHERS: [Publisher; 2] = [Publisher::CondaForge, Publisher::PyPi];

const LIST_LIFETIME: Duration = Duration::from_secs(24 * 3600);
/// An index that did not answer is not queried again for this long, so that only one command waits for it.
const FAILURE_LIFETIME: Duration = Duration::from_secs(3600);
/// For a command that can do without a fresh list.
const SHORT_TIMEOUT: Duration = Duration::from_secs(10);
/// For a command that the user ran in order to see the list.
const LONG_TIMEOUT: Duration = Duration::from_secs(120);

pub struct Catalogue {
    /// What the indexes offer, and what is installed.
    pub releases: BTreeSet<Release>,
}

impl Catalogue {
    /// Refreshes the lists that are more than a day old. If an index cannot be reached, its old list is used.
    pub fn load(cache: &Cache) -> Catalogue {
        let is_stale = |source| {
            let list = list_path(cache, source);
            !is_younger(&list, LIST_LIFETIME) && !is_younger(&Cache::sibling(&list, "failed"), FAILURE_LIFETIME)
        };
        Catalogue::build(cache, &|source| is_stale(source).then_some(SHORT_TIMEOUT)).0
    }

    /// Queries every index. Also returns the errors of those that did not answer.
    pub fn refresh(cache: &Cache) -> (Catalogue, Vec<anyhow::Error>) {
        Catalogue::build(cache, &|_| Some(LONG_TIMEOUT))
    }

    /// Queries, in parallel, each index for which `timeout` gives a limit.
    fn build(
        cache: &Cache,
        timeout: &(dyn Fn(Publisher) -> Option<Duration> + Sync),
    ) -> (Catalogue, Vec<anyhow::Error>) {
        let answers = std::thread::scope(|scope| {
            let threads = PUBLISHERS.map(|source| scope.spawn(move || Some(query(cache, source, timeout(source)?))));
            threads.map(|thread| thread.join().ok().flatten())
        });
        let (mut releases, mut failures) = (BTreeSet::new(), Vec::new());
        for (source, answer) in PUBLISHERS.into_iter().zip(answers) {
            if let Some(Ok(list)) = answer {
                releases.extend(list);
                continue;
            }
            failures.extend(answer.and_then(Result::err));
            let text = fs::read_to_string(list_path(cache, source)).unwrap_or_else(|_| BUILT_IN.into());
            releases.extend(parse(&text).filter(|release| release.flavor.source() == source));
        }
        releases.extend(Installation::all(cache).iter().filter(|found| found.is_whole()).map(|found| found.release));
        (Catalogue { releases }, failures)
    }

    /// A failure to write is ignored, because it only means that the index is queried again.
    pub(super) fn remember(cache: &Cache, source: Publisher, offered: &BTreeSet<Release>) {
        let text: String = offered.iter().map(|release| format!("{release}\n")).collect();
        let _ = Cache::write(&list_path(cache, source), &text);
    }

    /// Every version known to exist, though a mirror may lack it.
    pub(super) fn versions(&self) -> BTreeSet<Version> {
        let released = self.releases.iter().copied().filter(|release| release.flavor.date().is_none());
        released.chain(parse(BUILT_IN)).map(|release| release.version).collect()
    }

    pub(super) fn of_version(&self, version: Version) -> impl Iterator<Item = Release> {
        self.releases.iter().copied().filter(move |release| release.version == version)
    }

    /// Says that `what` (such as "CPU build") is missing, and names the forms of that version which exist.
    pub(super) fn explain_absence(&self, version: Version, source: Publisher, what: &str) -> String {
        let mut clauses = vec![format!("{source} has no {what} of it")];
        for other in PUBLISHERS {
            let forms = self.of_version(version).filter(|release| release.flavor.source() == other);
            let names: Vec<_> = forms.map(|release| release.to_string()).collect();
            if !names.is_empty() {
                let subject = if other == source { "it".into() } else { other.to_string() };
                clauses.push(format!("{subject} has {}", names.join(", ")));
            }
        }
        clauses.join("; ")
    }

    /// Says that `wanted` is not among the releases that its index has `offered`, and names the nearest ones.
    #[cfg(feature = "install")]
    pub(super) fn explain_unknown(cache: &Cache, wanted: Release, offered: &BTreeSet<Release>) -> String {
        const NEAREST_SHOWN_EACH_WAY: usize = 3;
        let (mut cached, source) = (Catalogue::build(cache, &|_| None).0, wanted.flavor.source());
        cached.releases.retain(|release| release.flavor.source() != source);
        cached.releases.extend(offered);
        let absence = cached.explain_absence(wanted.version, source, &wanted.flavor.to_string());

        let is_same_kind = |release: &&Release| {
            std::mem::discriminant(&release.flavor) == std::mem::discriminant(&wanted.flavor)
                && release.version != wanted.version
        };
        let mut nearest: Vec<_> =
            offered.range(..wanted).rev().filter(is_same_kind).take(NEAREST_SHOWN_EACH_WAY).collect();
        nearest.reverse();
        nearest.extend(offered.range(wanted..).filter(is_same_kind).take(NEAREST_SHOWN_EACH_WAY));
        let nearest: Vec<_> = nearest.iter().map(ToString::to_string).collect();
        if nearest.is_empty() { absence } else { format!("{absence}; the nearest are {}", nearest.join(", ")) }
    }
}

fn query(cache: &Cache, source: Publisher, timeout: Duration) -> Result<BTreeSet<Release>> {
    let answer = download::releases(cache, source, timeout);
    match &answer {
        Ok(list) => Catalogue::remember(cache, source, list),
        Err(_) => drop(Cache::write(&Cache::sibling(&list_path(cache, source), "failed"), "")),
    }
    answer.map_err(|error| error.context(format!("cannot list the releases on {source}")))
}

fn list_path(cache: &Cache, source: Publisher) -> PathBuf {
    cache.root.join("releases").join(source.key())
}

fn is_younger(path: &Path, limit: Duration) -> bool {
    let modified = fs::metadata(path).and_then(|file| file.modified());
    modified.is_ok_and(|time| time.elapsed().is_ok_and(|age| age < limit))
}

fn parse(text: &str) -> impl Iterator<Item = Release> {
    text.lines().filter(|line| !line.starts_with('#')).flat_map(str::split_whitespace).flat_map(str::parse)
}

#[cfg(test)]
impl Catalogue {
    pub(super) fn built_in() -> Catalogue {
        Catalogue { releases: parse(BUILT_IN).collect() }
    }
}
