//! A wheel's `Requires-Dist` lines, such as `cuda-toolkit[cudart]==13.2.2; platform_system == "Linux"`.

use std::iter::Peekable;
use std::sync::LazyLock;
use std::vec;

use anyhow::{Context, Result};
use pep440_rs::{VersionSpecifier, VersionSpecifiers};
use regex::Regex;

use super::wheel::normalized;

static LINE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"^\s*([\w.-]+)\s*(?:\[([^\]]*)\])?\s*\(?([^;)]*)\)?\s*(?:;(.*))?$").expect("a valid pattern")
});
static MARKER_TOKEN: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r#""[^"]*"|'[^']*'|[<>=!~]+|[\w.]+|\S"#).expect("a valid pattern"));

#[derive(Debug)]
pub struct Requirement {
    pub name: String,
    pub extras: Vec<String>,
    pub versions: VersionSpecifiers,
}

/// What markers are judged by, beside this machine.
#[derive(Clone, Copy)]
pub struct Environment<'a> {
    /// Of the torch wheel, as there may be no interpreter.
    pub python_minor: u32,
    pub extra: &'a str,
}

/// The requirements in `metadata` that can lead to native libraries: NVIDIA's wheels, and meta-packages
/// that are asked for with extras.
pub fn native_requirements(metadata: &str, python_minor: u32, extras: &[String]) -> Result<Vec<Requirement>> {
    requirements(metadata, python_minor, extras, leads_to_libraries)
}

/// The others, less the GPU compiler and bindings, which torch imports only where it finds them.
pub fn python_requirements(metadata: &str, python_minor: u32) -> Result<Vec<Requirement>> {
    requirements(metadata, python_minor, &[], |name, extras| {
        !leads_to_libraries(name, extras) && !name.starts_with("cuda-") && !name.contains("triton")
    })
}

fn leads_to_libraries(name: &str, extras: &str) -> bool {
    name.starts_with("nvidia-") || !extras.is_empty()
}

fn requirements(
    metadata: &str,
    python_minor: u32,
    extras: &[String],
    is_wanted: fn(&str, &str) -> bool,
) -> Result<Vec<Requirement>> {
    let headers = metadata.lines().take_while(|line| !line.is_empty());
    let mut requirements = Vec::new();
    for line in headers.filter_map(|line| line.strip_prefix("Requires-Dist:")) {
        let unreadable = || format!("cannot read the requirement `{}`", line.trim());
        let Some(parts) = LINE.captures(line) else { continue };
        let part = |number| parts.get(number).map_or("", |part| part.as_str().trim());
        let name = normalized(part(1));
        if !is_wanted(&name, part(2)) {
            continue;
        }
        let mut applies = part(4).is_empty();
        for extra in extras.iter().map(String::as_str).chain([""]) {
            applies = applies || holds(part(4), Environment { python_minor, extra }).with_context(unreadable)?;
        }
        if applies {
            let extras = part(2).split(',').map(|extra| normalized(extra.trim())).filter(|extra| !extra.is_empty());
            requirements.push(Requirement {
                name,
                extras: extras.collect(),
                versions: part(3).parse().with_context(unreadable)?,
            });
        }
    }
    Ok(requirements)
}

/// None if the marker is malformed.
fn holds(marker: &str, environment: Environment) -> Option<bool> {
    let tokens: Vec<_> = MARKER_TOKEN.find_iter(marker).map(|token| token.as_str()).collect();
    let mut marker = Marker { tokens: tokens.into_iter().peekable(), environment };
    marker.any().filter(|_| marker.tokens.next().is_none())
}

struct Marker<'a> {
    tokens: Peekable<vec::IntoIter<&'a str>>,
    environment: Environment<'a>,
}

impl Marker<'_> {
    fn takes(&mut self, token: &str) -> bool {
        self.tokens.next_if(|next| *next == token).is_some()
    }

    fn any(&mut self) -> Option<bool> {
        let mut holds = self.all()?;
        while self.takes("or") {
            holds |= self.all()?;
        }
        Some(holds)
    }

    fn all(&mut self) -> Option<bool> {
        let mut holds = self.comparison()?;
        while self.takes("and") {
            holds &= self.comparison()?;
        }
        Some(holds)
    }

    fn comparison(&mut self) -> Option<bool> {
        if self.takes("(") {
            return self.any().filter(|_| self.takes(")"));
        }
        let left = self.value()?;
        let is_negated = self.takes("not");
        let (operator, right) = (self.tokens.next()?, self.value()?);
        if let (Ok(version), Ok(bound)) = (left.parse(), format!("{operator}{right}").parse::<VersionSpecifier>()) {
            return Some(bound.contains(&version));
        }
        match operator {
            "in" => Some(right.contains(&left) != is_negated),
            "==" | "===" => Some(normalized(&left) == normalized(&right)),
            "!=" => Some(normalized(&left) != normalized(&right)),
            "<" | "<=" | ">" | ">=" | "~=" => Some(false),
            _ => None,
        }
    }

    fn value(&mut self) -> Option<String> {
        let python = format!("3.{}", self.environment.python_minor);
        Some(match self.tokens.next()? {
            quoted if quoted.len() >= 2 && quoted.starts_with(['"', '\'']) => quoted[1..quoted.len() - 1].into(),
            "extra" => self.environment.extra.into(),
            "os_name" => "posix".into(),
            "sys_platform" => "linux".into(),
            "platform_system" => "Linux".into(),
            "platform_machine" => std::env::consts::ARCH.into(),
            "platform_release" | "platform_version" => String::new(),
            "implementation_name" => "cpython".into(),
            "platform_python_implementation" => "CPython".into(),
            "python_version" => python,
            "python_full_version" | "implementation_version" => format!("{python}.0"),
            _ => return None,
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markers_follow_precedence_and_compare_versions_by_number() {
        let holds = |marker| holds(marker, Environment { python_minor: 12, extra: "cudart" });
        assert_eq!(holds("python_version > '3.9' and extra == \"cudart\""), Some(true));
        assert_eq!(holds("os_name == 'posix' or os_name == 'nt' and extra == 'cufft'"), Some(true));
        assert_eq!(holds("(os_name == 'posix' or os_name == 'nt') and extra == 'cufft'"), Some(false));
        assert_eq!(holds("'linux' not in sys_platform"), Some(false));
        assert_eq!(holds("(os_name == 'posix'"), None);
    }

    #[test]
    fn only_what_leads_to_native_libraries_is_required() {
        let metadata = "Name: torch\n\
            Requires-Dist: sympy>=1.13\n\
            Requires-Dist: triton~=3.9.0; platform_system == \"Linux\"\n\
            Requires-Dist: nvidia_cublas-cu11 (==11.10.3.66) ; platform_system == \"Linux\"\n\
            Requires-Dist: nvidia-nccl; platform_system == \"Windows\"\n\
            Requires-Dist: nvidia-nvtx; extra == 'nvtx'\n\
            Requires-Dist: cuda-toolkit[cudart, cufft]==13.2.2\n\
            \n\
            Requires-Dist: nvidia-in-the-description\n";
        let found = native_requirements(metadata, 12, &[]).unwrap();
        let found: Vec<_> = found.iter().map(|r| format!("{} {:?} {}", r.name, r.extras, r.versions)).collect();
        assert_eq!(found, ["nvidia-cublas-cu11 [] ==11.10.3.66", r#"cuda-toolkit ["cudart", "cufft"] ==13.2.2"#]);
    }
}
