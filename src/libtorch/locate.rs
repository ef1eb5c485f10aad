//! Recognises a libtorch under a path: where its headers and libraries are, and which it is.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use anyhow::{Context, Result, bail};

use super::cache::{entries, file_name};
use super::installation::take_lease;
use super::interpreter::Interpreter;
use super::{OLDEST_VERSION, Package, Version};

const API_HEADERS: &str = "torch/csrc/api/include";
const MAIN_LIBRARY: &str = "lib/libtorch_cpu.so";

#[derive(Clone, Debug)]
pub struct Libtorch {
    /// The spec that it came from, as that is displayed.
    pub name: String,
    pub version: Version,
    /// The folder that was given or installed into, or an interpreter's environment.
    pub prefix: PathBuf,
    /// The folder that holds `include` and `lib`.
    pub(super) root: PathBuf,
    /// The interpreter that it came with. `Spec::fetch_with_python` makes sure that this is its `torch`.
    pub python: Option<PathBuf>,
    /// Empty unless we installed it.
    pub packages: Vec<Package>,
    /// Stops `torch remove` from deleting a cached build while it is in use.
    pub(super) lease: Option<Arc<File>>,
}

impl Libtorch {
    /// `path` is a libtorch folder, a source build, an environment or a Python interpreter.
    pub fn at(path: &Path) -> Result<Libtorch> {
        let resolved = path.canonicalize().with_context(|| format!("there is no libtorch at {}", path.display()))?;
        // Not resolved: a virtual environment's interpreter is a link out of it.
        let interpreter = (!resolved.is_dir()).then(|| std::path::absolute(path)).transpose()?;
        let (prefix, root) = match &interpreter {
            None => (resolved.clone(), root_in_folder(&resolved)?),
            Some(python) => prefix_and_root_of_interpreter(python)?,
        };
        let version = read_version(&root.join("include"))
            .with_context(|| format!("the headers under {} do not state a version", root.display()))?;
        if version < OLDEST_VERSION {
            bail!("libtorch {version} is older than {OLDEST_VERSION}, the oldest supported");
        }
        let lease = take_lease(&prefix).map(Arc::new);
        let python = interpreter.or_else(|| python_in(&prefix)).or_else(|| python_in(&root));
        Ok(Libtorch { name: path.display().to_string(), version, prefix, root, python, packages: Vec::new(), lease })
    }

    pub fn root(&self) -> &Path {
        &self.root
    }

    /// Whether the libraries in this folder are its own.
    pub fn is_in(&self, libraries: &Path) -> bool {
        let [own, other] =
            [&self.root.join("lib"), libraries].map(|folder| folder.join("libc10.so").canonicalize().ok());
        own == other
    }

    pub fn include_folders(&self) -> [PathBuf; 2] {
        let include = self.root.join("include");
        [include.join(API_HEADERS), include]
    }

    /// An environment keeps MKL and the C++ runtime in its own `lib`.
    pub fn library_folders(&self) -> Vec<PathBuf> {
        let mut folders = vec![self.root.join("lib"), self.prefix.join("lib")];
        // conda-forge's package only links to its environment's, and so needs no bridge or probe of its own.
        let is_linked = self.root != self.prefix && linked_root(&self.prefix).is_some_and(|root| root == self.root);
        folders.dedup_by(|a, b| is_linked || a == b);
        // Some wheels' rpaths miss one of NVIDIA's folders, and count on `import torch` to load it first.
        let nvidia = entries(&self.root.with_file_name("nvidia"));
        folders.extend(nvidia.iter().map(|package| package.join("lib")));
        folders.retain(|folder| folder.is_dir());
        folders
    }

    /// The C++ runtime that it brings along, as a conda environment does.
    pub fn cpp_runtime(&self) -> Vec<PathBuf> {
        let find = |name| self.library_folders().into_iter().map(|folder| folder.join(name)).find(|path| path.exists());
        ["libgcc_s.so.1", "libstdc++.so.6"].into_iter().filter_map(find).collect()
    }

    /// The version with a nightly's date or a source build's commit, which the headers omit. `None` for a release.
    pub fn full_version(&self) -> Option<String> {
        let read = |root: &PathBuf| {
            let of_package = || {
                let text = fs::read_to_string(root.join("version.py")).ok()?;
                let line = text.lines().find(|line| line.starts_with("__version__"))?;
                Some(line.split(['\'', '"']).nth(1)?.to_owned())
            };
            let text = fs::read_to_string(root.join("build-version")).ok().or_else(of_package)?;
            Some(text.lines().next()?.trim().to_owned()).filter(|text| text.starts_with(&self.version.to_string()))
        };
        let roots = || [self.root.clone()].into_iter().chain(candidate_roots(&self.prefix));
        self.packages.is_empty().then(|| roots().find_map(|root| read(&root)))?
    }

    pub fn has_cuda(&self) -> bool {
        self.root.join("lib/libc10_cuda.so").is_file()
    }

    /// The declarations of this build's operators, each followed by its schema.
    pub fn operator_declarations(&self) -> Option<String> {
        fs::read_to_string(self.root.join("include/ATen/RegistrationDeclarations.h")).ok()
    }

    /// Detected from the mangled name of a function that takes a `std::string`.
    pub fn uses_cxx11_abi(&self) -> bool {
        let library = fs::read(self.root.join("lib/libc10.so")).unwrap_or_default();
        memchr::memmem::find(&library, b"_ZN3c105ErrorC1ENS_14SourceLocationESs").is_none()
    }

    pub(super) fn has_libraries_of(&self, other: &Libtorch) -> bool {
        let [own, other] = [self, other].map(|torch| torch.root.join(MAIN_LIBRARY).canonicalize().ok());
        own.is_some() && own == other
    }

    /// Changes when the build at this path is replaced.
    pub fn fingerprint(&self) -> Option<(u64, SystemTime)> {
        let metadata = File::open(self.root.join(MAIN_LIBRARY)).ok()?.metadata().ok()?;
        Some((metadata.len(), metadata.modified().ok()?))
    }
}

fn python_in(environment: &Path) -> Option<PathBuf> {
    ["bin/python", "bin/python3"].into_iter().map(|name| environment.join(name)).find(|python| python.is_file())
}

/// conda-forge's package links to the libraries in its environment, and they find their dependencies only from there.
fn linked_root(package: &Path) -> Option<PathBuf> {
    Some(package.join(MAIN_LIBRARY).canonicalize().ok()?.ancestors().nth(2)?.to_owned())
}

fn is_libtorch(root: &Path) -> bool {
    root.join(MAIN_LIBRARY).is_file() && root.join("include").join(API_HEADERS).is_dir()
}

fn candidate_roots(prefix: &Path) -> Vec<PathBuf> {
    let mut roots = vec![prefix.to_owned(), prefix.join("torch"), prefix.join("libtorch")];
    let pythons = ["lib", "lib64"].into_iter().flat_map(|lib| entries(&prefix.join(lib)));
    for python in pythons.filter(|folder| file_name(folder).starts_with("python3") && !folder.is_symlink()) {
        roots.extend(["site-packages/torch", "dist-packages/torch"].map(|package| python.join(package)));
    }
    roots
}

fn root_in_folder(prefix: &Path) -> Result<PathBuf> {
    let candidates = candidate_roots(prefix);
    let linked = candidates.iter().filter_map(|root| linked_root(root));
    if let Some(root) = candidates.iter().cloned().chain(linked).find(|root| is_libtorch(root)) {
        return Ok(root);
    }
    // An editable install, or the system's packages seen from a virtual environment.
    if let Some(python) = python_in(prefix) {
        return Ok(prefix_and_root_of_interpreter(&python)?.1);
    }
    let mut built = candidates.into_iter().chain([prefix.join("build")]);
    if let Some(root) = built.find(|root| root.join(MAIN_LIBRARY).is_file()) {
        bail!(
            "{} has libtorch's libraries but not its headers; install the build \
             (`pip install -e .` or `cmake --install`) and pass that folder to --torch",
            root.display()
        );
    }
    bail!(
        "there is no libtorch under {}: it should hold {MAIN_LIBRARY} and include/torch, \
         directly or in its site-packages",
        prefix.display()
    )
}

fn prefix_and_root_of_interpreter(python: &Path) -> Result<(PathBuf, PathBuf)> {
    let Interpreter { prefix, torch_folders } = Interpreter::ask(python)?;
    let mut candidates: Vec<_> =
        torch_folders.iter().filter_map(|folder| linked_root(folder)).chain(torch_folders.clone()).collect();
    if !torch_folders.is_empty() && torch_folders.iter().all(|folder| folder.starts_with(&prefix)) {
        candidates.push(prefix.clone());
    }
    match (candidates.into_iter().find(|root| is_libtorch(root)), torch_folders.first()) {
        (Some(root), _) => Ok((prefix, root)),
        (None, None) => bail!("there is no libtorch for {}: it has no `torch` package", python.display()),
        (None, Some(folder)) => bail!(
            "there is no libtorch for {}: its `torch` package, {}, lacks {MAIN_LIBRARY} or include/torch",
            python.display(),
            folder.display()
        ),
    }
}

/// Of the libtorch whose libraries are in this folder. It is known only if its headers are there too.
pub fn version_beside(libraries: &Path) -> Option<Version> {
    read_version(&libraries.with_file_name("include"))
}

fn read_version(include: &Path) -> Option<Version> {
    let headers = [include.join("torch/headeronly/version.h"), include.join(API_HEADERS).join("torch/version.h")];
    headers.iter().find_map(|header| {
        let text = fs::read_to_string(header).ok()?;
        let number = |part: &str| {
            let definition = format!("#define TORCH_VERSION_{part} ");
            text.lines().find_map(|line| line.strip_prefix(&definition)?.trim().parse().ok())
        };
        Some(Version::new(number("MAJOR")?, number("MINOR")?, number("PATCH")?))
    })
}
