//! The lines of pip's requirements files, as far as we need to understand them. The installer does the rest.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use super::checkout::normalized;
use crate::util::files::read_text;

const MAX_DEPTH: usize = 16;
const EDITABLE: [&str; 2] = ["-e", "--editable"];
/// Each takes a file, a folder or an address.
const WITH_PATH: [&str; 4] = ["-c", "--constraint", "-f", "--find-links"];

/// The lines of a file and of those that it includes, with their paths made absolute.
pub fn read(file: &Path) -> Result<Vec<String>> {
    read_within(file, 0)
}

fn read_within(file: &Path, depth: usize) -> Result<Vec<String>> {
    ensure!(depth < MAX_DEPTH, "{} includes itself", file.display());
    let (folder, mut lines) = (std::path::absolute(file)?.with_file_name(""), Vec::new());
    for line in read_text(file)?.replace("\\\n", " ").lines() {
        let comment = line.match_indices('#').find(|(at, _)| *at == 0 || line[..*at].ends_with(char::is_whitespace));
        // With one hash, pip wants one for everything, and some of these lines are left out.
        let line = line[..comment.map_or(line.len(), |(at, _)| at)].split("--hash").next().unwrap_or_default().trim();
        match option(line, &["-r", "--requirement"]) {
            Some((_, included)) if !included.contains("://") => {
                lines.extend(read_within(&folder.join(included), depth + 1)?)
            }
            _ if line.is_empty() || line == "--require-hashes" => {}
            // pip takes a package's own path from the current folder.
            _ if local_path(line).is_some() => {
                lines.push(anchored(line, &std::env::current_dir().context("no current folder")?))
            }
            _ => lines.push(anchored(line, &folder)),
        }
    }
    Ok(lines)
}

/// The option that the line starts with, and its value.
fn option<'a>(line: &'a str, names: &[&'static str]) -> Option<(&'static str, &'a str)> {
    names.iter().find_map(|name| Some((*name, line.strip_prefix(name)?.trim_start_matches(['=', ' ', '\t']))))
}

/// The option that comes before a path in the line, the path, and its extras.
fn parts(line: &str) -> Option<(Option<&'static str>, &str, &str)> {
    let (editable, other) = (option(line, &EDITABLE), option(line, &WITH_PATH));
    let rest = editable.or(other).map_or(line, |(_, rest)| rest).trim_matches(['"', '\'']);
    let rest = rest.strip_prefix("file://").unwrap_or(rest);
    let (path, extras) = rest.split_at(rest.rfind('[').filter(|_| rest.ends_with(']')).unwrap_or(rest.len()));
    let is_file = [".whl", ".tar.gz", ".zip"].iter().any(|end| path.ends_with(end));
    let is_path = editable.or(other).is_some() || path.starts_with('.') || path.contains('/') || is_file;
    let is_local = is_path && !path.contains("://") && !path.contains(" @") && !path.starts_with('-');
    is_local.then_some((other.map(|(flag, _)| flag), path, extras))
}

/// The folder or file that this line installs.
pub fn local_path(line: &str) -> Option<PathBuf> {
    parts(line).filter(|(flag, ..)| flag.is_none()).map(|(_, path, _)| path.into())
}

/// Whether the line names something to install, and is no mere setting.
pub fn is_package(line: &str) -> bool {
    !line.starts_with('-') || option(line, &["-r", "--requirement", "-e", "--editable"]).is_some()
}

pub fn anchored(line: &str, folder: &Path) -> String {
    with_path(line.trim(), |path| normalized(&folder.join(path)))
}

/// An editable install would write into the user's folder, and so becomes a plain one.
pub fn with_path(line: &str, change: impl Fn(&Path) -> PathBuf) -> String {
    match parts(line) {
        None => line.into(),
        Some((Some(flag), path, _)) => format!("{flag} {}", change(path.as_ref()).display()),
        Some((None, path, extras)) => format!("{}{extras}", change(path.as_ref()).display()),
    }
}

/// In PyPI's normal form. `None` for an option, a path or an address.
pub fn name_of(line: &str) -> Option<String> {
    let name = line.split(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c)).next()?;
    let is_name = name.starts_with(|c: char| c.is_ascii_alphanumeric()) && parts(line).is_none();
    let is_address = line[name.len()..].starts_with(['+', ':']);
    (is_name && !is_address).then(|| name.to_lowercase().replace(['_', '.'], "-"))
}

/// The build brings these, in the versions that go with it.
pub fn is_of_torch(name: &str) -> bool {
    let libraries = ["nvidia-cu", "nvidia-nccl", "nvidia-nvjitlink", "nvidia-nvtx", "nvidia-nvshmem", "cuda-toolkit"];
    ["torch", "triton", "pytorch-triton"].contains(&name) || libraries.iter().any(|start| name.starts_with(start))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_paths_and_options_are_told_apart() {
        let lines = [
            "Foo_Bar[x]>=1; os_name == 'posix'",
            "a @ https://host.test/a.whl",
            "./lib[x]",
            "git+https://host.test/a",
            "--pre",
        ];
        assert_eq!(lines.map(name_of), [Some("foo-bar".into()), Some("a".into()), None, None, None]);
        let lines = ["-e .[dev]", "../b c", "-c pins.txt", "a==1", "-f https://host.test/", "-i https://host.test/"];
        let anchored = lines.map(|line| anchored(line, "/x/y".as_ref()));
        assert_eq!(anchored, ["/x/y[dev]", "/x/b c", "-c /x/y/pins.txt", lines[3], lines[4], lines[5]]);
    }

    #[test]
    fn a_locked_file_loses_its_comments_and_hashes_and_gains_what_it_includes() {
        let folder = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| std::fs::write(folder.path().join(name), text).unwrap();
        write("all.txt", "\u{feff}# all\r\na==1 \\\r\n    --hash=sha256:00\r\n-r more.txt  # b\r\n");
        write("more.txt", "b @ https://host.test/b.zip#sha256=1\n");
        assert_eq!(read(&folder.path().join("all.txt")).unwrap(), ["a==1", "b @ https://host.test/b.zip#sha256=1"]);
        write("more.txt", "-rall.txt");
        assert!(read(&folder.path().join("all.txt")).unwrap_err().to_string().contains("includes itself"));
    }
}
