//! A wheel's `Requires-Dist` lines, such as `cuda-toolkit[cudart]==13.2.2; platform_system == "Linux"`.

use anyhow::{Context, Result, bail};
use pep440_rs::VersionSpecifiers;
use pep508_rs::{ExtraName, MarkerEnvironment, MarkerEnvironmentBuilder, VersionOrUrl};
use reqwest::Url;

use super::wheel::normalized;

pub struct WheelRequirement {
    pub name: String,
    pub extras: Vec<ExtraName>,
    pub versions: VersionSpecifiers,
}

/// The requirements in `metadata` that can lead to native libraries: NVIDIA's wheels, and meta-packages
/// that are required with extras.
pub fn native_requirements(metadata: &str, python_minor: u32, extras: &[ExtraName]) -> Result<Vec<WheelRequirement>> {
    requirements(metadata, python_minor, extras, leads_to_libraries)
}

/// The other requirements, except the GPU compiler and bindings, which torch imports only if they are installed.
pub fn python_requirements(metadata: &str, python_minor: u32) -> Result<Vec<WheelRequirement>> {
    requirements(metadata, python_minor, &[], |package| {
        !leads_to_libraries(package) && !package.starts_with("cuda-") && !package.contains("triton")
    })
}

fn leads_to_libraries(package: &str) -> bool {
    package.starts_with("nvidia-") || package.contains('[')
}

/// `is_wanted` sees each line before it is parsed, so a malformed line about another package does no harm.
fn requirements(
    metadata: &str,
    python_minor: u32,
    extras: &[ExtraName],
    is_wanted: fn(&str) -> bool,
) -> Result<Vec<WheelRequirement>> {
    let (environment, mut requirements) = (environment(python_minor)?, Vec::new());
    let headers = metadata.lines().take_while(|line| !line.is_empty());
    let lines = headers.filter_map(|line| line.strip_prefix("Requires-Dist:")).map(str::trim);
    for line in lines.filter(|line| is_wanted(&normalized(line.split(';').next().unwrap_or_default()))) {
        let parsed: pep508_rs::Requirement<Url> =
            line.parse().ok().with_context(|| format!("cannot read the requirement `{line}`"))?;
        if parsed.marker.evaluate(&environment, extras) {
            let versions = match parsed.version_or_url {
                None => VersionSpecifiers::empty(),
                Some(VersionOrUrl::VersionSpecifier(versions)) => versions,
                Some(VersionOrUrl::Url(_)) => bail!("the requirement `{line}` names a URL, which is not supported"),
            };
            requirements.push(WheelRequirement { name: parsed.name.to_string(), extras: parsed.extras, versions });
        }
    }
    Ok(requirements)
}

/// The Python version is the torch wheel's, because there may be no interpreter to ask.
fn environment(python_minor: u32) -> Result<MarkerEnvironment> {
    let full_version = format!("3.{python_minor}.0");
    Ok(MarkerEnvironment::try_from(MarkerEnvironmentBuilder {
        implementation_name: "cpython",
        implementation_version: &full_version,
        os_name: "posix",
        platform_machine: std::env::consts::ARCH,
        platform_python_implementation: "CPython",
        platform_release: "",
        platform_system: "Linux",
        platform_version: "",
        python_full_version: &full_version,
        python_version: &format!("3.{python_minor}"),
        sys_platform: "linux",
    })?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markers_follow_precedence_and_compare_versions_by_number() {
        let holds = |marker| {
            let metadata = format!("Requires-Dist: nvidia-x; {marker}");
            native_requirements(&metadata, 12, &["cudart".parse().unwrap()]).ok().map(|found| !found.is_empty())
        };
        assert_eq!(holds("python_version > '3.9' and extra == \"cudart\""), Some(true));
        assert_eq!(holds("os_name == 'posix' or os_name == 'nt' and extra == 'cufft'"), Some(true));
        assert_eq!(holds("(os_name == 'posix' or os_name == 'nt') and extra == 'cufft'"), Some(false));
        assert_eq!(holds("'linux' not in sys_platform"), Some(false));
        assert_eq!(holds("(os_name == 'posix'"), None);
    }

    #[test]
    fn only_what_leads_to_native_libraries_is_required() {
        let metadata = "Name: torch\n\
            Requires-Dist: sympy>=1.13 malformed\n\
            Requires-Dist: triton~=3.9.0; platform_system == \"Linux\"\n\
            Requires-Dist: nvidia_cublas-cu11 (==11.10.3.66) ; platform_system == \"Linux\"\n\
            Requires-Dist: nvidia-nccl; platform_system == \"Windows\"\n\
            Requires-Dist: nvidia-nvtx; extra == 'nvtx'\n\
            Requires-Dist: cuda-toolkit[cudart, cufft]==13.2.2\n\
            \n\
            Requires-Dist: nvidia-in-the-description\n";
        let found = native_requirements(metadata, 12, &[]).unwrap();
        let extras = |r: &WheelRequirement| Vec::from_iter(r.extras.iter().map(ToString::to_string));
        let found: Vec<_> = found.iter().map(|r| format!("{} {:?} {}", r.name, extras(r), r.versions)).collect();
        assert_eq!(found, ["nvidia-cublas-cu11 [] ==11.10.3.66", r#"cuda-toolkit ["cudart", "cufft"] ==13.2.2"#]);
    }
}
