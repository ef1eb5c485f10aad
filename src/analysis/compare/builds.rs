//! What else differs between two builds, and so may be the cause in place of PyTorch's own code.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::native::gpu::cudnn_version;
use crate::recording::Build;

/// How `at::show_config` begins a line, and what to call the rest of it.
const CONFIG_LINES: [(&str, &str); 11] = [
    ("Intel(R) oneAPI Math Kernel Library Version ", "MKL"),
    ("Intel(R) Math Kernel Library Version ", "MKL"),
    ("Intel(R) MKL-DNN v", "oneDNN"),
    ("CUDA Runtime ", "CUDA"),
    ("CuDNN ", "cuDNN"),
    ("Magma ", "Magma"),
    ("GCC ", "GCC"),
    ("clang ", "clang"),
    ("C++ Version: ", "C++ standard"),
    ("OpenMP ", "OpenMP"),
    ("CPU capability usage: ", "CPU capability"),
];

/// Parts of the names of the packages that compute, allocate or run threads.
const RELEVANT_PACKAGES: [&str; 16] = [
    "mkl", "dnn", "blas", "lapack", "openmp", "gomp", "tbb", "sleef", "cuda", "libcu", "nvidia", "nccl", "magma",
    "stdcxx", "malloc", "torch",
];

const PACKAGE: &str = "package ";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BuildChange {
    pub base: String,
    pub new: String,
    pub differences: Vec<Difference>,
    /// Those that differ too, but are unlikely to matter.
    pub other_packages: Vec<String>,
}

/// `None` on a side that lacks it, or does not say.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Difference {
    pub name: String,
    pub base: Option<String>,
    pub new: Option<String>,
}

impl BuildChange {
    pub fn between(base: &Build, new: &Build) -> BuildChange {
        let packages = differences([base, new].map(|build| {
            let described = build.packages.iter().map(|p| (p.name.clone(), format!("{} ({})", p.version, p.build)));
            described.collect()
        }));
        let is_relevant = |package: &Difference| RELEVANT_PACKAGES.iter().any(|part| package.name.contains(part));
        let (relevant, others): (Vec<_>, Vec<_>) = packages.into_iter().partition(is_relevant);
        let mut differences = differences([base, new].map(components));
        differences.extend(
            relevant.into_iter().map(|package| Difference { name: PACKAGE.to_owned() + &package.name, ..package }),
        );
        BuildChange {
            base: base.name.clone(),
            new: new.name.clone(),
            differences,
            other_packages: others.into_iter().map(|package| package.name).collect(),
        }
    }

    pub(super) fn has_relevant_package(&self) -> bool {
        self.differences.iter().any(|difference| difference.name.starts_with(PACKAGE))
    }

    pub fn is_empty(&self) -> bool {
        self.differences.is_empty() && self.other_packages.is_empty()
    }
}

fn components(build: &Build) -> IndexMap<String, String> {
    let component = |line: &String| {
        let (name, rest) = CONFIG_LINES.iter().find_map(|(start, name)| Some((*name, line.strip_prefix(start)?)))?;
        let version = rest.split([' ', '(']).next()?.trim_end_matches("-Product");
        // libtorch splits cuDNN 9's number as if it were 8's, and prints 9.28.1 as 92.8.1.
        let parts: Option<Vec<i64>> = version.split('.').map(|part| part.parse().ok()).collect();
        let version = match parts.as_deref() {
            Some(&[major @ 90..100, minor, patch]) if name == "cuDNN" => {
                cudnn_version(major * 1000 + minor * 100 + patch)?
            }
            _ => version.to_owned(),
        };
        Some((name.to_owned(), version))
    };
    build.config.iter().filter_map(component).collect()
}

/// None if a side is unknown altogether, as the packages of a build given by path are.
fn differences([base, new]: [IndexMap<String, String>; 2]) -> Vec<Difference> {
    if base.is_empty() || new.is_empty() {
        return Vec::new();
    }
    let names = base.keys().chain(new.keys().filter(|name| !base.contains_key(*name)));
    let all =
        names.map(|name| Difference { name: name.clone(), base: base.get(name).cloned(), new: new.get(name).cloned() });
    all.filter(|difference| difference.base != difference.new).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::libtorch::Package;
    use crate::model::Version;

    fn build(config: &[&str], packages: &str) -> Build {
        Build {
            packages: Package::parse_list(packages).unwrap(),
            config: config.iter().map(|line| line.to_string()).collect(),
            ..Build::named(String::new(), Some(Version::new(2, 6, 0)))
        }
    }

    #[test]
    fn libraries_that_compute_are_listed_with_their_versions() {
        let mkl = |version| {
            format!("Intel(R) oneAPI Math Kernel Library Version {version}-Product Build 20240605 for Intel(R) 64")
        };
        let base =
            build(&["GCC 13.3", &mkl("2024.2"), "Intel(R) MKL-DNN v3.5.3 (Git Hash 66f0)"], "icu 1 a x\nsleef 3.8 a x");
        let new = build(
            &[
                "GCC 13.3",
                &mkl("2025.3"),
                "Intel(R) MKL-DNN v3.5.3 (Git Hash N/A)",
                "CUDA Runtime 12.9",
                "CuDNN 92.8.1",
            ],
            "icu 2 a y\nsleef 3.9 a y",
        );
        let change = BuildChange::between(&base, &new);
        let rows: Vec<_> = change.differences.iter().map(|d| (&*d.name, d.base.as_deref(), d.new.as_deref())).collect();
        let sleef = ("package sleef", Some("3.8 (a)"), Some("3.9 (a)"));
        assert_eq!(
            rows,
            [
                ("MKL", Some("2024.2"), Some("2025.3")),
                ("CUDA", None, Some("12.9")),
                ("cuDNN", None, Some("9.28.1")),
                sleef
            ]
        );
        assert_eq!(change.other_packages, ["icu"]);
        assert!(BuildChange::between(&base, &build(&[], "")).is_empty());
    }
}
