//! What a bridge's folder held when it was built, by which later damage shows.

use std::path::Path;
use std::{fs, io};

use sha2::{Digest, Sha256};

const LIST: &str = "seal.txt";

pub fn write(folder: &Path) -> io::Result<()> {
    fs::write(folder.join(LIST), describe(folder)?)
}

pub fn is_intact(folder: &Path) -> bool {
    fs::read_to_string(folder.join(LIST)).is_ok_and(|saved| describe(folder).is_ok_and(|found| found == saved))
}

/// A line for each library, with its sha256, and for each link to libtorch.
fn describe(folder: &Path) -> io::Result<String> {
    let mut lines = Vec::new();
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let (path, name) = (entry.path(), entry.file_name());
        if path.is_symlink() {
            lines.push(format!("{} -> {}\n", name.display(), path.read_link()?.display()));
        } else if path.extension().is_some_and(|extension| extension == "so") {
            lines.push(format!("{} {}\n", name.display(), crate::util::units::hex(&Sha256::digest(fs::read(path)?))));
        }
    }
    lines.sort();
    Ok(lines.concat())
}
