//! Turns the addresses of a stack log into functions, files and lines. That is done here in the driver, so it costs the
//! measured program nothing, and works after that has gone.

use std::cell::RefCell;
use std::collections::HashMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use blazesym::symbolize::source::{Elf, Source};
use blazesym::symbolize::{CodeInfo, Input, Sym, Symbolizer};

use super::stack_log::StackLog;
use crate::model::{Address, Frame};

const MAX_NAME_LENGTH: usize = 200;

/// A function that is running at an address. Where some were inlined, one address has several.
pub struct Call {
    /// The executable or the library.
    pub object: PathBuf,
    /// Mangled.
    pub symbol: Option<String>,
    pub source: Option<(PathBuf, u32)>,
}

pub struct Symbols {
    pub log: StackLog,
    symbolizer: Symbolizer,
    /// With whether the file is still the one that was loaded.
    objects: RefCell<HashMap<u32, (PathBuf, bool)>>,
    calls: RefCell<HashMap<Address, Rc<[Call]>>>,
}

impl Symbols {
    pub fn new(log: StackLog) -> Symbols {
        // A file stays open once it was read, since the program may be compiled again while it runs.
        let symbolizer = Symbolizer::builder().enable_demangling(false).enable_auto_reload(false).build();
        Symbols { log, symbolizer, objects: Default::default(), calls: Default::default() }
    }

    pub fn object(&self, at: u32) -> PathBuf {
        self.checked_object(at).0
    }

    fn checked_object(&self, at: u32) -> (PathBuf, bool) {
        let check = || {
            let (path, changed_at) = self.log.object(at).unwrap_or_default();
            let is_same =
                path.metadata().is_ok_and(|file| file.mtime() * 1_000_000_000 + file.mtime_nsec() == changed_at);
            (path, is_same)
        };
        self.objects.borrow_mut().entry(at).or_insert_with(check).clone()
    }

    /// Innermost first, and never empty. For the address of a static variable, it is that variable.
    pub fn calls(&self, address: Address) -> Rc<[Call]> {
        self.calls.borrow_mut().entry(address).or_insert_with(|| self.look_up(address).into()).clone()
    }

    fn look_up(&self, address: Address) -> Vec<Call> {
        let (object, is_same) = self.checked_object(address.object);
        let (file, offset) = (Source::Elf(Elf::new(&object)), Input::VirtOffset(address.offset.into()));
        let found = is_same.then(|| self.symbolizer.symbolize_single(&file, offset).ok()?.into_sym()).flatten();
        // In a stripped file, the nearest symbol is mostly another function's.
        let is_within = |found: &Sym| found.code_info.is_some() || found.size.is_some_and(|size| found.offset < size);
        let Some(found) = found.filter(is_within) else {
            return vec![Call { object, symbol: None, source: None }];
        };
        let call = |name: &str, place: Option<&CodeInfo>| Call {
            object: object.clone(),
            symbol: Some(name.into()),
            source: place.and_then(|place| Some((place.to_path().into(), place.line.filter(|line| *line > 0)?))),
        };
        let inlined = found.inlined.iter().rev().map(|inlined| call(&inlined.name, inlined.code_info.as_ref()));
        inlined.chain([call(&found.name, found.code_info.as_deref())]).collect()
    }

    /// The frames of a stack that lie inside libraries, up to the interpreter that called them.
    pub fn in_libraries(&self, stack: u32) -> Vec<Frame> {
        let is_library = |address: &Address| {
            let name = name_of(&self.object(address.object));
            name.contains(".so") && !name.starts_with("libpython") && !name.ends_with("probe.so")
        };
        self.frames(self.log.stack(stack).into_iter().take_while(is_library))
    }

    pub fn frames(&self, addresses: impl IntoIterator<Item = Address>) -> Vec<Frame> {
        addresses.into_iter().flat_map(|address| Vec::from_iter(self.calls(address).iter().map(Call::frame))).collect()
    }
}

pub fn name_of(object: &Path) -> String {
    object.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

impl Call {
    pub fn is_rust(&self) -> bool {
        self.symbol.as_deref().is_some_and(is_rust)
    }

    pub fn function(&self) -> Option<String> {
        self.symbol.as_deref().map(|symbol| demangled(symbol).chars().take(MAX_NAME_LENGTH).collect())
    }

    pub fn frame(&self) -> Frame {
        let library = name_of(&self.object);
        let (file, line) =
            self.source.as_ref().map_or((library.clone(), 0), |(file, line)| (file.display().to_string(), *line));
        Frame { file, line, function: self.function(), library: Some(library) }
    }
}

/// Rust's older mangling is C++'s, with a hash at the end.
fn is_rust(symbol: &str) -> bool {
    rustc_demangle::try_demangle(symbol)
        .is_ok_and(|name| symbol.starts_with("_R") || format!("{name:#}") != name.to_string())
}

fn demangled(symbol: &str) -> String {
    // The compiler appends to the names of its copies, as in `.cold` and `.llvm.123`.
    let plain = symbol.split('.').next().unwrap_or_default();
    let options = cpp_demangle::DemangleOptions::new().no_params().no_return_type();
    match cpp_demangle::Symbol::new(plain).ok().filter(|_| plain.starts_with("_Z")) {
        _ if is_rust(symbol) => {
            format!("{:#}", rustc_demangle::demangle(symbol.split(".llvm.").next().unwrap_or(symbol)))
        }
        Some(parsed) => without_template_arguments(&parsed.demangle_with_options(&options).unwrap_or(plain.into()))
            .replace("[abi:cxx11]", ""),
        None => without_template_arguments(plain),
    }
}

/// In libtorch they run to thousands of letters.
fn without_template_arguments(name: &str) -> String {
    let (mut short, mut depth) = (String::new(), 0);
    for letter in name.chars() {
        let is_operator = depth == 0 && short.trim_end_matches(['<', '>', '-', '=']).ends_with("operator");
        match letter {
            '<' if !is_operator => depth += 1,
            '>' if depth > 0 => depth -= 1,
            _ if depth == 0 => short.push(letter),
            _ => {}
        }
    }
    short.trim_end().into()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_short_and_in_its_own_language() {
        for (symbol, name, of_rust) in [
            ("_Z7forwardRKN2at6TensorE.cold", "forward", false),
            ("_ZNSt6vectorIN2at6TensorESaIS1_EED2Ev", "std::vector::~vector", false),
            ("_ZN6Server5cacheE", "Server::cache", false),
            ("_ZN3LoglsEi", "Log::operator<<", false),
            ("emplace_back<at::Tensor>", "emplace_back", false),
            ("_Z7historyB5cxx11", "history", false),
            ("f", "f", false),
            ("_ZN5serve6handle17h0123456789abcdefE.llvm.42", "serve::handle", true),
            ("_RNvCs1234_5serve6handle", "serve::handle", true),
        ] {
            assert_eq!((demangled(symbol).as_str(), is_rust(symbol)), (name, of_rust));
        }
    }
}
