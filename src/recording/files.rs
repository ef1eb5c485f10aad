//! One case's files: `case.json` and its CSV tables.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Facts, Memory, ProgramState, Recording};
use crate::model::{Cause, DeviceSample, KernelTime, Layer, LiveBytes, Placement, Sample, Site, SiteName};
use crate::util::Source;
use crate::util::files::{read_json, write_csv, write_json};

const TRIES_WHILE_LIVE: usize = 30;
const PAUSE_WHILE_LIVE: Duration = Duration::from_millis(100);

pub(super) const FACTS: &str = "case.json";
const MEMORY: &str = "memory.csv";
const SITES: &str = "sites.csv";
const KERNELS: &str = "kernels.csv";
const STATEMENTS: &str = "statements.csv";
pub(super) const CASE_FILES: [&str; 5] = [FACTS, MEMORY, SITES, KERNELS, STATEMENTS];

/// The layers that the memory pass can sample, in the order of their columns.
const SAMPLED_LAYERS: [Layer; 5] = [Layer::Tensor, Layer::Heap, Layer::StepPeak, Layer::Resident, Layer::DeviceTensor];
/// Only for a case on a real GPU.
const GPU_COLUMNS: [&str; 6] = [
    "device_reserved_bytes",
    "device_driver_bytes",
    "whole_card",
    "allocator_peak",
    "allocator_inactive_split",
    "allocator_retries",
];

/// `case.json`. The counts show a table that was cut at the end of a line.
#[derive(Serialize, Deserialize)]
struct Saved<F> {
    #[serde(flatten)]
    facts: F,
    rows: [usize; 4],
}

#[derive(Deserialize)]
struct MemoryRow {
    iteration: u64,
    seconds: f64,
    tensor_bytes: Option<i64>,
    heap_bytes: Option<i64>,
    step_peak_bytes: Option<i64>,
    resident_bytes: Option<i64>,
    device_tensor_bytes: Option<i64>,
    device_reserved_bytes: Option<i64>,
    device_driver_bytes: Option<i64>,
    whole_card: Option<i64>,
    allocator_peak: Option<i64>,
    allocator_inactive_split: Option<i64>,
    allocator_retries: Option<i64>,
}

impl MemoryRow {
    fn uncounted(&self) -> Vec<Layer> {
        let cells = [
            (Layer::Tensor, self.tensor_bytes),
            (Layer::Heap, self.heap_bytes),
            (Layer::StepPeak, self.step_peak_bytes),
            (Layer::DeviceTensor, self.device_tensor_bytes),
        ];
        cells.into_iter().filter(|(_, cell)| cell.is_none()).map(|(layer, _)| layer).collect()
    }

    fn device(&self) -> Option<DeviceSample> {
        if self.device_reserved_bytes.is_none() {
            return Some(DeviceSample { driver: Some(self.device_driver_bytes?), ..DeviceSample::default() });
        }
        Some(DeviceSample {
            reserved: self.device_reserved_bytes?,
            driver: self.device_driver_bytes,
            whole_card: self.whole_card,
            peak_allocated: self.allocator_peak?,
            inactive_split: self.allocator_inactive_split,
            retries: self.allocator_retries,
        })
    }
}

impl DeviceSample {
    /// In the order of `GPU_COLUMNS`.
    fn cells(self, has_allocator: bool) -> [Option<i64>; 6] {
        let DeviceSample { reserved, driver, whole_card, peak_allocated, inactive_split, retries } = self;
        let all = [Some(reserved), driver, whole_card, Some(peak_allocated), inactive_split, retries];
        if has_allocator { all } else { [None, driver, None, None, None, None] }
    }
}

#[derive(Deserialize)]
struct SiteRow {
    iteration: u64,
    site: Site,
    line: u32,
    operator: String,
    tensor_bytes: i64,
    heap_bytes: i64,
    device_tensor_bytes: i64,
    #[serde(default)]
    file: String,
    #[serde(default)]
    function: String,
}

fn read_csv<R: DeserializeOwned>(path: &Path) -> Result<Vec<R>> {
    let read = || {
        let (file, mut last) = (File::open(path)?, [0]);
        file.read_at(&mut last, file.metadata()?.len().saturating_sub(1))?;
        // What is left of a last row may still read as a row, with a smaller number in it.
        ensure!(last == *b"\n", "it is cut short");
        Ok(csv::Reader::from_reader(file).into_deserialize().collect::<Result<_, _>>()?)
    };
    read().with_context(|| format!("cannot read {}", path.display()))
}

/// A spreadsheet would run a cell that starts with one of these as a formula.
fn inert(text: &str) -> String {
    let text = text.trim();
    if text.starts_with(['=', '+', '-', '@']) { format!("'{text}") } else { text.into() }
}

impl Recording {
    pub(super) fn save(&self, folder: &Path, source: &Source) -> Result<()> {
        fs::create_dir_all(folder).with_context(|| format!("cannot create {}", folder.display()))?;
        self.memory.save(folder, self.facts.device)?;
        let iterations = self.facts.profiled_iterations.unwrap_or_default();
        let is_gpu = self.facts.device.is_gpu();
        let mut header = vec!["kernel", "line", "calls", "self_seconds", "total_seconds", "iterations"];
        header.extend(["device_self_seconds", "device_total_seconds"].iter().filter(|_| is_gpu));
        let row = |k: &KernelTime| {
            let on_device =
                Vec::from_iter([k.device_self_seconds, k.device_total_seconds].into_iter().filter(|_| is_gpu));
            (inert(&k.kernel), k.line, k.calls, k.self_seconds, k.total_seconds, iterations, on_device)
        };
        write_csv(&folder.join(KERNELS), &header, self.kernels.iter().map(row))?;
        write_csv(
            &folder.join(STATEMENTS),
            &["line", "calls", "self_seconds", "total_seconds", "iterations", "code"],
            self.statements
                .iter()
                .map(|s| (s.line, s.calls, s.self_seconds, s.total_seconds, iterations, inert(source.line(s.line)))),
        )?;
        write_json(&folder.join(FACTS), &Saved { facts: &self.facts, rows: self.rows() })
    }

    /// `watch` may be in the middle of writing its files again.
    pub(super) fn load(folder: &Path) -> Result<Recording> {
        let is_live = || {
            let facts = read_json::<Facts>(&folder.join(FACTS)).ok();
            facts.and_then(|facts| facts.watched).is_some_and(|watched| watched.state == ProgramState::Running)
        };
        let mut loaded = Recording::load_once(folder);
        for _ in 0..TRIES_WHILE_LIVE {
            let Err(_) = loaded else { break };
            if is_live() {
                std::thread::sleep(PAUSE_WHILE_LIVE);
            }
            loaded = Recording::load_once(folder);
            if !is_live() {
                break;
            }
        }
        loaded
    }

    fn load_once(folder: &Path) -> Result<Recording> {
        let Saved { facts, rows } = read_json(&folder.join(FACTS))?;
        let mut recording = Recording {
            facts,
            memory: Memory::load(folder)?,
            kernels: read_csv(&folder.join(KERNELS))?,
            statements: read_csv(&folder.join(STATEMENTS))?,
        };
        if recording.is_interrupted() {
            // The tables only grow, and are saved first: these may be from a later save than the facts.
            recording.memory.samples.truncate(rows[0]);
            recording.memory.site_changes.truncate(rows[1]);
            recording.kernels.truncate(rows[2]);
            recording.statements.truncate(rows[3]);
        }
        for ((name, written), found) in CASE_FILES[1..].iter().zip(rows).zip(recording.rows()) {
            let path = folder.join(name);
            ensure!(found == written, "{} has {found} rows, but {written} were recorded", path.display());
        }
        Ok(recording)
    }

    pub fn is_interrupted(&self) -> bool {
        self.stop().is_some_and(|stop| stop.cause == Cause::Interrupted)
    }

    /// Of each table in `CASE_FILES`.
    fn rows(&self) -> [usize; 4] {
        let Memory { samples, sites, site_changes, .. } = &self.memory;
        let named = site_changes.iter().filter(|(_, site, _)| sites.contains_key(site));
        [samples.len(), named.count(), self.kernels.len(), self.statements.len()]
    }
}

impl Memory {
    fn save(&self, folder: &Path, device: Placement) -> Result<()> {
        let mut header = vec!["iteration".to_owned(), "seconds".to_owned()];
        header.extend(SAMPLED_LAYERS.map(|layer| format!("{layer}_bytes")));
        let gpu_columns = if device.is_gpu() { GPU_COLUMNS.len() } else { 0 };
        header.extend(GPU_COLUMNS[..gpu_columns].iter().map(|name| name.to_string()));
        let has_allocator = !self.uncounted.contains(&Layer::DeviceReserved);
        let row = |sample: &Sample| {
            (
                sample.iteration,
                format!("{:.6}", sample.seconds),
                SAMPLED_LAYERS.map(|layer| sample.bytes(layer, device).filter(|_| !self.uncounted.contains(&layer))),
                sample.device.map(|device| device.cells(has_allocator)).unwrap_or_default()[..gpu_columns].to_vec(),
            )
        };
        write_csv(&folder.join(MEMORY), &header, self.samples.iter().map(row))?;

        let has_functions = self.sites.values().any(|name| !name.function.is_empty());
        let row = |&(iteration, site, live): &(u64, Site, LiveBytes)| {
            let name = self.sites.get(&site)?;
            let [operator, file, function] = [&name.operator, &name.file, &name.function].map(|text| inert(text));
            Some((
                iteration,
                site,
                name.line,
                operator,
                live.tensor,
                live.heap,
                live.device_tensor,
                file,
                Vec::from_iter(has_functions.then_some(function)),
            ))
        };
        let header = [
            "iteration",
            "site",
            "line",
            "operator",
            "tensor_bytes",
            "heap_bytes",
            "device_tensor_bytes",
            "file",
            "function",
        ];
        write_csv(
            &folder.join(SITES),
            &header[..header.len() - usize::from(!has_functions)],
            self.site_changes.iter().filter_map(row),
        )
    }

    fn load(folder: &Path) -> Result<Memory> {
        let sample = |row: MemoryRow| Sample {
            iteration: row.iteration,
            seconds: row.seconds,
            live: LiveBytes {
                tensor: row.tensor_bytes.unwrap_or(0),
                heap: row.heap_bytes.unwrap_or(0),
                device_tensor: row.device_tensor_bytes.unwrap_or(0),
            },
            step_peak: row.step_peak_bytes.unwrap_or(0),
            resident: row.resident_bytes,
            device: row.device(),
        };
        let rows: Vec<MemoryRow> = read_csv(&folder.join(MEMORY))?;
        let mut uncounted = rows.first().map(MemoryRow::uncounted).unwrap_or_default();
        let lacks_allocator = !rows.is_empty() && rows.iter().all(|row| row.device_reserved_bytes.is_none());
        uncounted.extend(lacks_allocator.then_some(Layer::DeviceReserved));
        let mut memory = Memory { samples: rows.into_iter().map(sample).collect(), uncounted, ..Memory::default() };
        for row in read_csv::<SiteRow>(&folder.join(SITES))? {
            let live =
                LiveBytes { tensor: row.tensor_bytes, heap: row.heap_bytes, device_tensor: row.device_tensor_bytes };
            memory.sites.insert(
                row.site,
                SiteName { file: row.file, line: row.line, operator: row.operator, function: row.function },
            );
            memory.site_changes.push((row.iteration, row.site, live));
        }
        Ok(memory)
    }
}
