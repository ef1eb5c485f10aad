//! The results of `analyze`: its folder, its summary and its exit code.

mod account;
mod text;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use serde_json::{Value, json};

use super::{chart, json, plot};
use crate::judge::{Judged, assess_log};
use crate::model::Axis;
use crate::record::log::{Log, Options};
use crate::recording::{FORMAT, MANIFEST, Series, claim_folder, new_folder, safe_name};
use crate::util::files::{write_csv, write_json, write_text};
use account::ACCOUNT;
pub use account::{Account, SeriesAccount};
pub use text::caveats;

pub struct Analysis {
    pub folder: PathBuf,
    /// `summary.json`, which `--json` also prints.
    pub summary: Value,
    pub account: Account,
}

/// The analysis is returned even if saving it fails, so that a full disk does not lose the verdicts.
pub fn write(path: &Path, log: &Log, options: &Options, out: Option<&Path>) -> Result<(Analysis, Result<()>)> {
    let judged = assess_log(&log.series);
    let account = Account::new(path, log, &judged);
    let folder = claim_folder(out, MANIFEST)?;
    let manifest = json!({
        "format": FORMAT,
        "torchleak": env!("CARGO_PKG_VERSION"),
        "analyzed": path.display().to_string(),
        "options": options,
    });
    let mut saved = write_json(&folder.join(MANIFEST), &manifest);

    let stem = path.file_stem().unwrap_or_default().to_string_lossy();
    let save = |(judged, series): (&Judged, &SeriesAccount)| {
        let own = new_folder(&folder, &folder_name(&judged.series));
        let own = own.with_context(|| format!("cannot write to {}", folder.display()))?;
        write_samples(&own.join("memory.csv"), &judged.series)?;
        plot::write_charts(&own, "memory", &format!("{stem}: {}", series.name), &[], &chart::memory::of_log(series))?;
        Ok(own.file_name().unwrap_or_default().to_string_lossy().into_owned())
    };
    let case = |(judged, series)| {
        let own = saved.is_ok().then(|| save((judged, series)).map_err(|error| saved = Err(error)).ok());
        json::of_series(&stem, judged, &own.flatten().unwrap_or_default())
    };
    let cases = Vec::from_iter(judged.iter().zip(&account.series).map(case));
    let summary = json!({
        "format": FORMAT, "run_dir": folder.display().to_string(), "log_format": log.format, "cases": cases,
        "skipped": log.skipped, "not_judged": log.unjudged, "notes": log.notes,
    });
    let saved = saved.and_then(|()| {
        write_json(&folder.join("summary.json"), &summary)?;
        write_text(&folder.join(ACCOUNT), &serde_json::to_string(&account)?)?;
        account.write_page(&folder)
    });
    Ok((Analysis { folder, summary, account }, saved))
}

fn folder_name(series: &Series) -> String {
    let name = series.name();
    safe_name(&name.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_"))
}

fn write_samples(path: &Path, series: &Series) -> Result<()> {
    let size = match series.layer {
        _ if !series.has_unit => "value".into(),
        Some(layer) => format!("{layer}_bytes"),
        None => "memory_bytes".into(),
    };
    let rows = series.samples.iter().map(|sample| {
        let iteration = (series.axis != Axis::Seconds).then(|| sample.at.to_string());
        let value = if series.has_unit { sample.value.round() } else { sample.value };
        (iteration, sample.seconds.map(|seconds| format!("{seconds:.6}")), value.to_string())
    });
    write_csv(path, &["iteration", "seconds", &size], rows)
}
