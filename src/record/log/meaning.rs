//! What the name of a column, or a label, says about its values.

use super::unit::Unit;
use crate::model::Layer;

pub const PERCENTAGE: &str = "a percentage";
pub const NO_SIZE: &str = "not named as a memory size";
pub const CAPACITY: &str = "a total or a limit";
pub const FREE: &str = "free memory";
pub const IN_A_ROW: &str = "one of several numbers in a row without a header";

const MEMORY_PARTS: [&str; 9] = ["mem", "rss", "heap", "alloc", "reserved", "resident", "vram", "cached", "vmhwm"];
const MEMORY_WORDS: [&str; 5] = ["ram", "uss", "pss", "res", "vms"];
/// These name something other than memory, even if it is given in bytes.
const TRANSFERS: [&str; 8] = ["download", "downloading", "downloaded", "network", "net", "sent", "recv", "bandwidth"];
const FILES: [&str; 8] = ["disk", "file", "read", "write", "written", "io", "checkpoint", "saved"];
const OTHER_QUANTITIES: [&str; 7] = ["clock", "clocks", "temperature", "time", "seconds", "ms", "allocations"];

#[derive(Clone, Debug, Default)]
pub struct Meaning {
    pub unit: Option<Unit>,
    pub layer: Option<Layer>,
    /// Counted by an allocator, so it does not drift in a loop without a leak.
    pub is_exact: bool,
    /// Its kB and MB are known to be KiB and MiB.
    pub is_binary: bool,
    pub names_memory: bool,
    /// Why it is not judged unless asked for.
    pub objection: Option<&'static str>,
}

/// A name in lower case, as words.
pub struct Words(Vec<String>);

impl Words {
    pub fn of(name: &str) -> Words {
        // Title case makes `Mi B` of MiB.
        let name = name.replace("i B]", "iB]").replace("i B)", "iB)").to_lowercase().replace('%', " percent ");
        Words(name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).map(Into::into).collect())
    }

    pub fn has(&self, words: &[&str]) -> bool {
        self.0.iter().any(|word| words.contains(&word.as_str()))
    }

    pub fn has_part(&self, parts: &[&str]) -> bool {
        self.0.iter().any(|word| parts.iter().any(|part| word.contains(part)))
    }

    /// As `SwapTotal` ends in `total`.
    fn has_ending(&self, endings: &[&str]) -> bool {
        self.0.iter().any(|word| endings.iter().any(|ending| word.len() > ending.len() && word.ends_with(ending)))
    }

    /// Whether it is one of these, which have `_` between their words.
    pub fn is(&self, names: &[&str]) -> bool {
        names.iter().any(|name| name.split('_').eq(&self.0))
    }

    fn unit(&self, names_memory: bool) -> Option<Unit> {
        let last = self.0.last()?;
        let whole = self.0.iter().rev().filter(|word| word.len() > 2 || word.ends_with('b') && word.len() == 2);
        // As in `rssMB`, and in `mem (B)`.
        let suffixes = ["bytes", "kib", "mib", "gib", "kb", "mb", "gb"];
        let glued = suffixes.into_iter().find(|suffix| last.ends_with(suffix)).unwrap_or(last);
        whole.filter_map(|word| Unit::parse(word)).next().or(Unit::parse(glued).filter(|_| names_memory))
    }

    fn layer(&self) -> Option<Layer> {
        let names_device = self.has_part(&["gpu", "cuda", "vram"]) || self.has(&["device"]);
        let names_host = self.has(&["cpu", "host", "ram"]) || self.has_part(&["malloc"]);
        let own = Layer::ALL.into_iter().find(|layer| self.is(&[&format!("{layer}_bytes")]));
        own.or(match () {
            _ if self.has(&["max", "peak", "maxrss"]) => None,
            _ if self.has_part(&["rss", "resident"]) || self.has(&["res", "uss", "pss"]) => Some(Layer::Resident),
            _ if self.has_part(&["heap"]) => Some(Layer::Heap),
            _ if names_host => None,
            _ if self.has_part(&["reserved"]) || names_device && self.has(&["cached"]) => Some(Layer::DeviceReserved),
            _ if self.has_part(&["alloc"]) => Some(Layer::DeviceTensor),
            _ if self.has_part(&["nvml"]) || self.has(&["smi"]) => Some(Layer::DeviceDriver),
            _ => None,
        })
    }

    /// In `after free: 46 MB` and `before checkpoint` the second word is a place in the program.
    fn without_place(mut self) -> Words {
        let phase = self.0.iter().position(|word| word == "before" || word == "after");
        if let Some(place) = phase.map(|at| at + 1).filter(|at| self.0.get(*at).is_some_and(|word| word != "percent")) {
            self.0.remove(place);
        }
        self
    }

    fn objection(&self, unit: Option<Unit>) -> Option<&'static str> {
        let is_in_use = self.has_part(&["used", "usage", "alloc", "rss", "reserved"]);
        let is_other = self.has(&TRANSFERS) || self.has(&FILES) || self.has(&OTHER_QUANTITIES);
        // `psutil` and `utils` are modules, and a utilization in MiB is a size.
        let is_utilization =
            self.has(&["util", "gpuutil", "memutil", "memoryutil"]) || self.has_part(&["utiliz", "utilis"]);
        let is_share = (is_utilization || self.has_part(&["fraction"])) && unit.and_then(Unit::bytes).is_none();
        Some(match () {
            _ if self.has(&["percent", "pct"]) || is_share => PERCENTAGE,
            _ if self.has(&["delta", "diff", "change", "increment", "increase", "growth"]) => "a difference",
            _ if self.has(&["vms", "vsz", "virt", "vmsize", "vmpeak", "virtual"]) && !is_in_use => "address space",
            _ if self.has(&["free"]) || self.has_ending(&["free"]) || self.has_part(&["avail"]) => FREE,
            _ if self.has(&["total", "capacity"]) && !is_in_use => CAPACITY,
            _ if self.has(&["limit", "quota"]) || self.has_ending(&["total", "limit"]) => CAPACITY,
            _ if is_other && !is_in_use || self.has(&["count", "num", "retries"]) => NO_SIZE,
            _ => return None,
        })
    }
}

impl Meaning {
    pub fn of(name: &str) -> Meaning {
        let words = Words::of(name);
        let layer = words.layer();
        let names_memory =
            words.has_part(&MEMORY_PARTS) || words.has(&MEMORY_WORDS) || layer.is_some_and(Layer::is_live);
        let unit = words.unit(names_memory);
        Meaning {
            unit,
            layer,
            // Any other heap figure is most likely mallinfo's.
            is_exact: matches!(layer, Some(Layer::Tensor | Layer::DeviceTensor)) || words.is(&["heap_bytes"]),
            // The kernel's kB.
            is_binary: words.has(&["vmrss", "rssanon", "vmhwm", "vmsize", "memfree", "memavailable"]),
            names_memory,
            objection: words.without_place().objection(unit),
        }
    }

    /// For a tool whose columns are known.
    pub fn in_mib(layer: Layer) -> Meaning {
        Meaning { unit: Some(Unit::MIB), layer: Some(layer), is_binary: true, names_memory: true, ..Meaning::default() }
    }

    pub fn unjudged(self, objection: &'static str) -> Meaning {
        Meaning { objection: Some(objection), ..self }
    }

    /// Takes account of the unit that the values themselves carry. `name` is what tells which quantity they are.
    pub fn with_values_in(self, unit: Option<Unit>, name: &str) -> Meaning {
        let objection = match unit.or(self.unit) {
            Some(Unit::Percent) => Some(PERCENTAGE),
            None if !self.names_memory => Some(NO_SIZE),
            _ => Words::of(name).without_place().objection(unit.or(self.unit)),
        };
        Meaning { objection, ..self }
    }
}

/// Whether the user typed this name, in any letter case, with or without its unit.
pub fn is_called(name: &str, typed: &str) -> bool {
    let bare = name.split(['[', '(']).next().unwrap_or(name);
    let metric = name.rsplit(" - ").next().unwrap_or(name);
    let typed = Words::of(typed).0;
    !typed.is_empty() && [name, bare, metric].iter().any(|name| Words::of(name).0 == typed)
}
