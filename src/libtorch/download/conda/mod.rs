//! Installs conda-forge's builds, with the rattler crates.

mod condarc;
mod index;
mod solve;

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Context, Result};
use rattler::install::{IndicatifReporter, Installer};
use rattler::package_cache::PackageCache;
use rattler_conda_types::{PackageName, RepoDataRecord, Subdir};
use rattler_repodata_gateway::RepoData;

use self::index::{CondaIndex, match_spec};
use super::pip::PythonDependencies;
use crate::libtorch::{Cache, Contents, Flavor, Installable, PINNED_VERSION, Package, Release, python};
use crate::util::terminal;
use crate::util::units::{self, hex};

const PINNED_PACKAGES: &str = include_str!("../../pinned.txt");
const PINNED_RELEASE: Release = Release { version: PINNED_VERSION, flavor: Flavor::Cpu };
const PINNED_PLATFORM: Subdir = Subdir::Linux64;

/// Packages that were unpacked before an interruption are used again.
/// With the `needs` of a wheel, it installs those in place of a PyTorch.
pub async fn install(
    cache: &Cache,
    wanted: Installable<'_>,
    needs: Option<&PythonDependencies>,
    folder: &Path,
) -> Result<Vec<Package>> {
    let (release, subject) = (wanted.release, wanted.subject());
    let mut index = CondaIndex::new(cache)?;
    let progress = terminal::task(format!("Looking up {subject} on conda-forge"));
    let records = match (wanted.contents, needs) {
        (Contents::Exactly(packages), _) => {
            let of_torch = ["libtorch", "pytorch"].iter().chain(python::undeclared_needs(release.version));
            let names = match needs {
                Some(needs) => needs.packages.iter().map(|(name, _)| name.clone()).collect(),
                None => of_torch.map(ToString::to_string).collect(),
            };
            let of_conda = packages.iter().filter(|package| needs.is_none() || !package.is_wheel());
            needed_by(names, pinned_records(&mut index, &Vec::from_iter(of_conda.cloned())).await?)
        }
        (_, Some(needs)) => solve::interpreter(&mut index, release, needs).await?,
        (Contents::Libraries, None) if (release, index.platform) == (PINNED_RELEASE, PINNED_PLATFORM) => {
            pinned_records(&mut index, &Package::parse_list(PINNED_PACKAGES).context("pinned.txt is malformed")?)
                .await?
        }
        _ => solve::release(cache, &mut index, wanted).await?,
    };
    drop(progress);
    install_records(cache, index, &subject, records, folder).await
}

pub async fn install_compiler(cache: &Cache, folder: &Path) -> Result<Vec<Package>> {
    let mut index = CondaIndex::new(cache)?;
    let progress = terminal::task("Looking up a C++ compiler on conda-forge");
    let records = solve::compiler(&mut index).await?;
    drop(progress);
    install_records(cache, index, "a C++ compiler", records, folder).await
}

async fn install_records(
    cache: &Cache,
    index: CondaIndex,
    subject: &str,
    records: Vec<RepoDataRecord>,
    folder: &Path,
) -> Result<Vec<Package>> {
    let packages = records.iter().map(describe).collect::<Result<Vec<_>>>()?;

    let bytes: u64 = records.iter().filter_map(|record| record.package_record.size).sum();
    terminal::note(format!(
        "Fetching {subject} (once): {} packages, {}, into {}",
        records.len(),
        units::bytes(bytes as f64),
        folder.display()
    ));
    // Packages have their final path written into them, so they cannot be staged elsewhere.
    Cache::fresh_folder(folder)?;
    let installer = Installer::new()
        .with_package_cache(PackageCache::new(cache.packages()))
        .with_download_client(index.client)
        .with_target_platform(index.platform)
        .with_execute_link_scripts(false)
        .with_reporter(IndicatifReporter::builder().clear_when_done(true).finish());
    installer.install(folder, records).await?;
    Ok(packages)
}

pub async fn releases(cache: &Cache) -> Result<BTreeSet<Release>> {
    let builds = solve::builds(&mut CondaIndex::new(cache)?).await?;
    Ok(builds.iter().map(|build| build.release).collect())
}

fn describe(record: &RepoDataRecord) -> Result<Package> {
    let record = &record.package_record;
    let name = record.name.as_normalized().to_owned();
    let sha256 = record.sha256.with_context(|| format!("the index gives no checksum for {name}"))?;
    Ok(Package { name, version: record.version.to_string(), build: record.build.to_string(), sha256: hex(&sha256) })
}

async fn pinned_records(index: &mut CondaIndex, packages: &[Package]) -> Result<Vec<RepoDataRecord>> {
    let specs = packages.iter().map(|p| match_spec(&format!("{} =={}", p.name, p.version)));
    let found = index.query(&specs.collect::<Result<Vec<_>>>()?, false).await?;
    let record_of = |package: &Package| {
        let mut records = found.iter().flat_map(RepoData::iter);
        let record = records.find(|record| describe(record).is_ok_and(|p| p == *package));
        let Package { name, version, build, .. } = package;
        record
            .cloned()
            .with_context(|| format!("conda-forge offers no {name} {version} {build} with the pinned checksum"))
    };
    packages.iter().map(record_of).collect()
}

/// Keeps only `names` and their dependencies. Otherwise a manifest could add any library and have it loaded.
fn needed_by(mut names: Vec<String>, mut records: Vec<RepoDataRecord>) -> Vec<RepoDataRecord> {
    let mut needed = Vec::new();
    while let Some(name) = names.pop() {
        for record in records.extract_if(.., |record| record.package_record.name.as_normalized() == name) {
            let dependencies = record.package_record.depends.iter();
            names.extend(dependencies.map(|spec| PackageName::normalized_name_from_matchspec_str(spec).into_owned()));
            needed.push(record);
        }
    }
    needed
}
