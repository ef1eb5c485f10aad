//! Installs PyPI's torch wheel and the native wheels that it needs, with no Python.
//!
//! The folder is laid out as site-packages, which the wheels' rpaths expect.

mod archive;
mod config;
mod index;
mod needs;
mod official;
mod requirement;
mod transfer;
mod wheel;
mod zip;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use futures::{StreamExt, TryStreamExt, stream};
use indicatif::MultiProgress;
use pep440_rs::VersionSpecifiers;
use tokio::task::{JoinHandle, spawn_blocking};

pub use self::config::settings_for_uv;
use self::index::PipIndex;
pub use self::needs::PythonDependencies;
pub use self::official::official_releases;
use self::requirement::{WheelRequirement, native_requirements};
use self::wheel::{Link, Wheel, normalized};
pub use self::zip::{unzip, zip_file, zip_version};
use crate::libtorch::{Cache, Catalogue, Contents, Flavor, Installable, Package, Release, python};
use crate::util::terminal;

const MAX_CONCURRENT_DOWNLOADS: usize = 5;

pub async fn install(
    cache: &Cache,
    Installable { release, contents }: Installable<'_>,
    folder: &Path,
) -> Result<Vec<Package>> {
    let mut index = PipIndex::new()?;
    let progress = terminal::task(format!("Looking up {release} on {}", release.flavor.source()));
    let official = match release.flavor {
        Flavor::Official(label, _) => Some(official::torch_wheel(&mut index, release, label).await?),
        _ => None,
    };
    let recorded = if let Contents::Exactly(packages) = contents { packages } else { &[] };
    let torch = match (recorded.iter().find(|package| package.name == "torch"), official) {
        (Some(package), _) => recorded_wheel(&index, package).await?,
        (None, Some(wheel)) => wheel,
        (None, None) => torch_wheel(cache, &index, release).await?,
    };
    drop(progress);
    terminal::note(format!("Fetching libtorch {release} (once), into {}", folder.display()));
    Cache::fresh_folder(folder)?;
    let bars = MultiProgress::new();
    let mut site = SitePackages { index, folder, recorded, bars, packages: Vec::new(), unpacking: Vec::new() };
    let python_minor = torch.python_minor().unwrap_or(python::usual_minor(release.version));
    let metadata = site.add(&[torch]).await?;
    site.add_dependencies(&metadata[0], python_minor).await?;
    let _progress = terminal::spinner(format!("Unpacking {} wheels", site.packages.len()));
    for unpacking in site.unpacking {
        unpacking.await??;
    }
    Ok(site.packages)
}

pub async fn releases() -> Result<BTreeSet<Release>> {
    Ok(offered(&PipIndex::new()?.wheels("torch").await?))
}

fn offered(wheels: &[Wheel]) -> BTreeSet<Release> {
    let release_of = |wheel: &Wheel| format!("pip:{}", wheel.version.clone().without_local()).parse().ok();
    let all = wheels.iter().filter(|wheel| !wheel.link.is_yanked).filter_map(release_of);
    all.filter(|release: &Release| release.flavor == Flavor::Wheel).collect()
}

/// Between the ends, pre-releases and yanked releases are left out, as pip leaves them out.
pub async fn package_releases(package: &str, ends: [&str; 2]) -> Result<(Vec<String>, bool)> {
    let (index, package) = (PipIndex::new()?, normalized(package));
    let version_of = |link: Link| {
        let source = link.file_name.strip_suffix(".tar.gz").and_then(|stem| stem.rsplit_once('-'));
        let source = source.and_then(|(name, version)| Some((normalized(name), version.parse().ok()?)));
        let (is_yanked, wheel) = (link.is_yanked, Wheel::of(link).map(|wheel| (wheel.name, wheel.version)));
        source.or(wheel).filter(|(name, _)| *name == package).map(|(_, version)| (version, is_yanked))
    };
    let files: Vec<(pep440_rs::Version, bool)> = index.files(&package, version_of).await?;
    ensure!(!files.is_empty(), "there is no package `{package}` at {}", index.locations());
    let [first, last] = ends.map(|end| {
        let wanted = end.parse::<pep440_rs::Version>().ok();
        let found = files.iter().map(|(version, _)| version).find(|version| Some(*version) == wanted.as_ref());
        found.with_context(|| format!("{package} has no release `{end}`"))
    });
    let (first, last) = (first?, last?);
    let is_inside = |version: &pep440_rs::Version| Ord::min(first, last) < version && version < Ord::max(first, last);
    let inside =
        files.iter().filter(|(version, is_yanked)| is_inside(version) && !is_yanked && !version.any_prerelease());
    let all: BTreeSet<_> = inside.map(|(version, _)| version).chain([first, last]).collect();
    let mut names = Vec::from_iter(all.iter().map(ToString::to_string));
    if first > last {
        names.reverse();
    }
    Ok((names, first > last))
}

async fn torch_wheel(cache: &Cache, index: &PipIndex, release: Release) -> Result<Wheel> {
    let wheels = index.wheels("torch").await?;
    ensure!(!wheels.is_empty(), "there is no torch wheel for this machine at {}", index.locations());
    match Wheel::best(&wheels, &format!("=={}", release.version).parse()?) {
        Some(best) => Ok(best.for_python(&wheels, |minor| python::rank(release.version, minor)).clone()),
        None => bail!(Catalogue::explain_unknown(cache, release, &offered(&wheels))),
    }
}

async fn recorded_wheel(index: &PipIndex, package: &Package) -> Result<Wheel> {
    let Package { name, version, build, sha256 } = package;
    let is_recorded = |wheel: &Wheel| {
        let may_have_checksum = wheel.link.sha256.as_ref().is_none_or(|listed| listed == sha256);
        wheel.version.to_string() == *version && wheel.build == *build && may_have_checksum
    };
    let wheel = index.wheels(name).await?.into_iter().find(is_recorded);
    let mut wheel =
        wheel.with_context(|| format!("PyPI offers no {name} {version} {build} with the pinned checksum"))?;
    wheel.link.sha256 = Some(sha256.clone());
    Ok(wheel)
}

/// Works on several items at once, so that a slow one does not hold up the rest. Results keep the order of `items`.
async fn concurrently<I, T, F: Future<Output = Result<T>>>(
    items: impl IntoIterator<Item = I>,
    work: impl Fn(I) -> F,
) -> Result<Vec<T>> {
    let numbered = items.into_iter().map(work).enumerate();
    let jobs = numbered.map(|(number, job)| async move { anyhow::Ok((number, job.await?)) });
    let results: BTreeMap<_, _> = stream::iter(jobs).buffer_unordered(MAX_CONCURRENT_DOWNLOADS).try_collect().await?;
    Ok(results.into_values().collect())
}

/// A site-packages folder that is being filled.
struct SitePackages<'a> {
    index: PipIndex,
    folder: &'a Path,
    /// The packages of a manifest. They pin the versions of what torch requires, but cannot add a wheel.
    recorded: &'a [Package],
    bars: MultiProgress,
    packages: Vec<Package>,
    unpacking: Vec<JoinHandle<Result<()>>>,
}

impl SitePackages<'_> {
    /// Downloads the wheels and returns their metadata. Unpacking continues in the background.
    async fn add(&mut self, wheels: &[Wheel]) -> Result<Vec<String>> {
        let site = &*self;
        let fetched = concurrently(wheels, |wheel| async move {
            if wheel.link.is_yanked {
                site.bars.suspend(|| terminal::note(format!("warning: {} was yanked", wheel.link.file_name)));
            }
            let (package, mut archive) = transfer::download(&site.index.client, wheel, site.folder, &site.bars).await?;
            let (metadata, folder) = (archive.metadata()?, site.folder.to_owned());
            let has_libraries = wheel.name == "torch" || !wheel.is_pure();
            Ok((metadata, has_libraries.then(|| (package, spawn_blocking(move || archive.unpack(&folder))))))
        });
        let (metadata, kept): (Vec<_>, Vec<_>) = fetched.await?.into_iter().unzip();
        for (package, unpacking) in kept.into_iter().flatten() {
            self.packages.push(package);
            self.unpacking.push(unpacking);
        }
        Ok(metadata)
    }

    /// PyTorch pins NVIDIA's wheels, directly or through a meta-package, and they require each other with loose bounds.
    /// Reading meta-packages first therefore avoids any need to backtrack.
    async fn add_dependencies(&mut self, torch_metadata: &str, python_minor: u32) -> Result<()> {
        let mut pending = native_requirements(torch_metadata, python_minor, &[])?;
        let mut added: BTreeMap<String, (Wheel, String)> = BTreeMap::new();
        let mut followed = BTreeSet::new();
        while !pending.is_empty() {
            let has_meta_package = pending.iter().any(|wanted| !wanted.extras.is_empty());
            let round: Vec<_> = pending.extract_if(.., |wanted| wanted.extras.is_empty() != has_meta_package).collect();

            let new_names: BTreeSet<_> = round.iter().map(|r| &r.name).filter(|n| !added.contains_key(*n)).collect();
            let wheels =
                concurrently(new_names, |name| self.choose(name, round.iter().chain(&pending).collect())).await?;
            let metadata = self.add(&wheels).await?;
            added.extend(wheels.into_iter().zip(metadata).map(|(wheel, text)| (wheel.name.clone(), (wheel, text))));

            for WheelRequirement { name, extras, versions } in round {
                let (Wheel { version, .. }, metadata) = &added[&name];
                ensure!(versions.contains(version), "its wheels require both {name} {version} and {name}{versions}");
                if followed.insert((name, extras.clone())) {
                    pending.extend(native_requirements(metadata, python_minor, &extras)?);
                }
            }
        }
        Ok(())
    }

    async fn choose(&self, name: &str, requirements: Vec<&WheelRequirement>) -> Result<Wheel> {
        if let Some(package) = self.recorded.iter().find(|package| package.name == name) {
            return recorded_wheel(&self.index, package).await;
        }
        let on_it = requirements.iter().filter(|wanted| wanted.name == name);
        let versions: VersionSpecifiers = on_it.flat_map(|wanted| wanted.versions.iter().cloned()).collect();
        let wheels = self.index.wheels(name).await?;
        let missing = || format!("it needs {name}{versions}, but pip's indexes have no such wheel for this machine");
        Wheel::best(&wheels, &versions).cloned().with_context(missing)
    }
}
