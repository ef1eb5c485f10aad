//! Chooses the packages of a release, or of an interpreter for a wheel.

use anyhow::{Context, Result, bail};
use rattler_conda_types::{GenericVirtualPackage, MatchSpec, RepoDataRecord};
use rattler_repodata_gateway::RepoData;
use rattler_solve::{SolverImpl, SolverTask, resolvo};
use rattler_virtual_packages::{Override, VirtualPackage, VirtualPackageOverrides};

use super::index::{CondaIndex, match_spec};
use crate::libtorch::download::pip::PythonDependencies;
use crate::libtorch::{
    Cache, Catalogue, Contents, Cuda, Flavor, Installable, OLDEST_VERSION, Publisher, Release, python,
};

pub struct CondaBuild {
    pub release: Release,
    package: String,
    /// The start of its build string: `cpu`, `cpu_mkl`, `cuda129_mkl`.
    label: String,
    /// None for `libtorch`.
    python_minor: Option<u32>,
}

impl CondaBuild {
    fn of(record: &RepoDataRecord) -> Option<CondaBuild> {
        let record = &record.package_record;
        let build = record.build.as_str();
        let (device, rest) = build.split_once('_').unwrap_or((build, ""));
        // Old CUDA builds run on into the Python version: `cuda112py39h1234567_200`.
        let device = device.split("py").next()?;
        let flavor = match device {
            "cpu" => Flavor::Cpu,
            _ => Flavor::Cuda(Cuda::from_label(device.strip_prefix("cuda")?)?),
        };
        let version = record.version.to_string().parse().ok().filter(|version| *version >= OLDEST_VERSION)?;
        let label = if rest.starts_with("mkl") { format!("{device}_mkl") } else { device.into() };
        let python_minor = build
            .split_once("py3")
            .and_then(|(_, rest)| rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok());
        Some(CondaBuild {
            release: Release { version, flavor },
            package: record.name.as_normalized().into(),
            label,
            python_minor,
        })
    }

    fn match_spec(&self) -> Result<MatchSpec> {
        match_spec(&format!("{} =={} {}*", self.package, self.release.version, self.label))
    }
}

pub async fn builds(index: &mut CondaIndex) -> Result<Vec<CondaBuild>> {
    let found = index.query(&[match_spec("libtorch")?, match_spec("pytorch")?], false).await?;
    Ok(found.iter().flat_map(RepoData::iter).filter_map(CondaBuild::of).collect())
}

pub async fn release(cache: &Cache, index: &mut CondaIndex, wanted: Installable<'_>) -> Result<Vec<RepoDataRecord>> {
    let (release, mut builds) = (wanted.release, builds(index).await?);
    let offered = builds.iter().map(|build| build.release).collect();
    // A mirror's index can be too large to read within the timeout for listing releases, so save the list here.
    Catalogue::remember(cache, Publisher::CondaForge, &offered);
    if !offered.contains(&release) {
        bail!(Catalogue::explain_unknown(cache, release, &offered));
    }
    let serves = |build: &CondaBuild| wanted.contents != Contents::Python || build.package == "pytorch";
    builds.retain(|build| build.release == release && serves(build));
    // Before 2.1 there is no `libtorch` package. MKL is what PyTorch's own releases use on x86.
    let best = builds.iter().max_by_key(|build| (build.package == "libtorch", build.label.ends_with("_mkl")));
    let best = best.context("conda-forge has its libtorch, but not its package for Python")?;
    let same_kind = builds.iter().filter(|build| (&build.package, &build.label) == (&best.package, &best.label));
    let mut pythons: Vec<_> = same_kind.map(|build| build.python_minor).collect();
    pythons.sort_by_key(|minor| minor.map(|minor| python::rank(release.version, minor)));
    pythons.dedup();

    let mut specs = vec![best.match_spec()?];
    if best.package == "pytorch" {
        for name in python::undeclared_needs(release.version) {
            specs.push(match_spec(name)?);
        }
    }
    let available = index.query(&specs, true).await?;
    // A mirror may lack a part of what one Python's build needs.
    let mut attempts = pythons.into_iter().map(|minor| solve(&available, &specs, release, minor));
    let first = attempts.next().expect("the list includes the best build");
    first.or_else(|error| attempts.find(Result::is_ok).unwrap_or(Err(error)))
}

pub async fn interpreter(
    index: &mut CondaIndex,
    release: Release,
    needs: &PythonDependencies,
) -> Result<Vec<RepoDataRecord>> {
    let specs = needs.packages.iter().map(|(name, versions)| match_spec(format!("{name} {versions}").trim_end()));
    let specs = specs.collect::<Result<Vec<_>>>()?;
    let available = index.query(&specs, true).await?;
    solve(&available, &specs, release, Some(needs.python_minor))
        .with_context(|| format!("conda-forge has no Python 3.{} with what the wheel needs", needs.python_minor))
}

/// The oldest that libtorch's headers allow: what it compiles must load beside a wheel, on the system's C++ runtime.
pub async fn compiler(index: &mut CondaIndex) -> Result<Vec<RepoDataRecord>> {
    let platform = index.platform;
    let specs = [match_spec(&format!("gxx_impl_{platform} 11.*"))?, match_spec(&format!("sysroot_{platform} 2.28.*"))?];
    solve_within(&index.query(&specs, true).await?, &specs, &[], None)
}

fn solve(
    available: &[RepoData],
    specs: &[MatchSpec],
    release: Release,
    python_minor: Option<u32>,
) -> Result<Vec<RepoDataRecord>> {
    let mut bounds = Vec::from_iter(python_minor.map(|minor| format!("python 3.{minor}.*")));
    // These releases state no upper bounds. MKL 2024.1 dropped a symbol of theirs, NumPy 2 has another ABI,
    // and setuptools 70 dropped a module that they import.
    if !release.version.is_at_least(2, 4) {
        bounds.push("mkl <2024.1".into());
    }
    if !release.version.is_at_least(2, 3) {
        bounds.extend(["numpy <2".into(), "setuptools <70".into()]);
    }
    solve_within(available, specs, &bounds, release.flavor.cuda())
}

fn solve_within(
    available: &[RepoData],
    specs: &[MatchSpec],
    bounds: &[String],
    cuda: Option<Cuda>,
) -> Result<Vec<RepoDataRecord>> {
    // Ignore this machine's GPU driver. A cluster's login node has none, but installs builds for nodes that do.
    let mut overrides = VirtualPackageOverrides::default();
    overrides.cuda = Some(Override::String(cuda.map(|cuda| cuda.to_string()).unwrap_or_default()));
    let system = VirtualPackage::detect(&overrides, None)?;
    let ordinary = available.iter().map(|records| Vec::from_iter(records.iter().filter(|r| !is_unusual_python(r))));
    let task = SolverTask {
        virtual_packages: system.into_iter().map(GenericVirtualPackage::from).collect(),
        constraints: bounds.iter().map(|bound| match_spec(bound)).collect::<Result<_>>()?,
        specs: specs.to_vec(),
        ..SolverTask::from_iter(ordinary)
    };
    Ok(resolvo::Solver.solve(task)?.records)
}

/// Free-threaded (`h1_0_cp313t`), for debugging, or not CPython: each manages memory in another way.
fn is_unusual_python(record: &RepoDataRecord) -> bool {
    let build = record.package_record.build.as_str();
    record.package_record.name.as_normalized() == "python"
        && (build.ends_with('t') || ["debug", "pypy", "graalpy"].iter().any(|word| build.contains(word)))
}
