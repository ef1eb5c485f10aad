//! Tiny wheels and conda packages that pass for PyTorch's, and the indexes that offer them.

use std::io::{Cursor, Write};

use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};
use zip::write::SimpleFileOptions;

use super::server::Server;

pub type Files = Vec<(String, String)>;

/// Says where its torch is, as an interpreter would. It fails to train while the file `broken` exists.
const PYTHON: &str = r#"#!/bin/sh
[ "$1" = -I ] && [ -e "$HOME/broken" ] && echo "ImportError: no symbol" >&2 && exit 1
[ "$4" = describe ] && echo '{"python": "3", "packages": {}, "library": [], "added": []}' && exit
prefix=$(realpath "${0%/*}/..")
printf '\0%s\0%s\0' "$prefix" "$(realpath -m "$prefix/wheels/torch")"
"#;

pub fn sha256(bytes: &[u8]) -> String {
    Sha256::digest(bytes).iter().map(|byte| format!("{byte:02x}")).collect()
}

/// What a libtorch is recognised by, with `root` before each name.
pub fn libtorch(root: &str, version: &str) -> Files {
    let parts = ["MAJOR", "MINOR", "PATCH"].into_iter().zip(version.split('.'));
    let header = parts.map(|(part, number)| format!("#define TORCH_VERSION_{part} {number}\n")).collect();
    vec![
        (format!("{root}lib/libtorch_cpu.so"), format!("libtorch {version}")),
        (format!("{root}include/torch/csrc/api/include/torch/version.h"), header),
    ]
}

pub struct Wheel {
    pub project: String,
    pub version: String,
    pub tags: String,
    pub requires: Vec<&'static str>,
    pub files: Files,
    pub is_yanked: bool,
}

impl Wheel {
    pub fn native(project: &str, version: &str, requires: &[&'static str]) -> Wheel {
        Wheel {
            project: project.into(),
            version: version.into(),
            tags: format!("cp312-cp312-manylinux2014_{}", std::env::consts::ARCH),
            requires: requires.to_vec(),
            files: vec![(format!("{}/lib/library.so", project.replacen('-', "/", 1)), version.into())],
            is_yanked: false,
        }
    }

    pub fn torch(version: &str, requires: &[&'static str]) -> Wheel {
        Wheel { files: libtorch("torch/", version), ..Wheel::native("torch", version, requires) }
    }

    pub fn file_name(&self) -> String {
        format!("{}-{}-{}.whl", self.project.replace('-', "_"), self.version, self.tags)
    }

    pub fn bytes(&self) -> Vec<u8> {
        let requires: String = self.requires.iter().map(|line| format!("Requires-Dist: {line}\n")).collect();
        let head = format!("Metadata-Version: 2.1\nName: {}\nVersion: {}\n", self.project, self.version);
        let metadata = (format!("{}-{}.dist-info/METADATA", self.project, self.version), head + &requires);
        let mut zip = zip::ZipWriter::new(Cursor::new(Vec::new()));
        for (name, text) in self.files.iter().chain([&metadata]) {
            zip.start_file(name, SimpleFileOptions::default().last_modified_time(zip::DateTime::default())).unwrap();
            zip.write_all(text.as_bytes()).unwrap();
        }
        zip.finish().unwrap().into_inner()
    }
}

#[derive(Clone, Copy)]
pub enum Form {
    Json,
    Html,
}

/// As an index at `/simple`.
pub fn offer_wheels(server: &Server, form: Form, wheels: &[Wheel]) {
    for wheel in wheels {
        server.serve(&format!("/files/{}", wheel.file_name()), wheel.bytes());
        let files = wheels.iter().filter(|other| other.project == wheel.project);
        let files = files.map(|wheel| (wheel.file_name(), sha256(&wheel.bytes()), wheel.is_yanked));
        let as_json = |(name, sha256, yanked)| json!({"filename": name, "url": format!("/files/{name}"), "hashes": {"sha256": sha256}, "yanked": yanked});
        let as_html = |(name, sha256, yanked)| {
            let mark = if yanked { r#" data-yanked="""# } else { "" };
            format!(r#"<a href="../../files/{name}#sha256={sha256}"{mark}>{name}</a><br>"#)
        };
        let page = match form {
            Form::Json => json!({"files": files.map(as_json).collect::<Vec<_>>()}).to_string(),
            Form::Html => files.map(as_html).collect(),
        };
        server.serve(&format!("/simple/{}/", wheel.project), page);
    }
}

/// Name, version, build and dependencies.
pub type CondaPackage = (&'static str, &'static str, &'static str, &'static [&'static str]);

fn conda_archive(record: &Value, mut files: Files) -> Vec<u8> {
    let describe = |(name, text): &(String, String)| json!({"_path": name, "path_type": "hardlink", "sha256": sha256(text.as_bytes()), "size_in_bytes": text.len()});
    let paths = json!({"paths_version": 1, "paths": files.iter().map(describe).collect::<Vec<_>>()});
    files.extend([("info/index.json".into(), record.to_string()), ("info/paths.json".into(), paths.to_string())]);
    let mut tar = tar::Builder::new(bzip2::write::BzEncoder::new(Vec::new(), bzip2::Compression::fast()));
    for (name, text) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(text.len() as u64);
        header.set_mode(if name.starts_with("bin/") { 0o755 } else { 0o644 });
        tar.append_data(&mut header, name, text.as_bytes()).unwrap();
    }
    tar.into_inner().unwrap().finish().unwrap()
}

/// As a channel at the path `channel`.
pub fn offer_packages(server: &Server, channel: &str, packages: &[CondaPackage]) {
    let subdir = if cfg!(target_arch = "x86_64") { "linux-64" } else { "linux-aarch64" };
    let mut records = Map::new();
    for &(name, version, build, depends) in packages {
        let mut record = json!({
            "name": name, "version": version, "build": build, "build_number": 0, "depends": depends, "subdir": subdir,
        });
        let files = match name {
            "libtorch" => libtorch("", version),
            "pytorch" if !depends.iter().any(|other| other.starts_with("libtorch")) => libtorch("", version),
            "python" => vec![("bin/python".into(), PYTHON.into()), ("lib/python3/os.py".into(), String::new())],
            _ => vec![(format!("lib/{name}.so"), version.into())],
        };
        let archive = conda_archive(&record, files);
        (record["sha256"], record["size"]) = (sha256(&archive).into(), archive.len().into());
        let file_name = format!("{name}-{version}-{build}.tar.bz2");
        server.serve(&format!("{channel}/{subdir}/{file_name}"), archive);
        records.insert(file_name, record);
    }
    server.serve(&format!("{channel}/{subdir}/repodata.json"), json!({"packages": records}).to_string());
    server.serve(&format!("{channel}/noarch/repodata.json"), json!({"packages": {}}).to_string());
}
