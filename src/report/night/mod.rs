//! A night as a maintainer reads it: what is wrong first, and the evidence below.

mod junit;
mod markdown;

use std::path::Path;

use anstyle::Style;
use anyhow::Result;
use serde_json::{Value, json};

use super::document::{Block, Cell, Grid, plain};
use super::words::joined;
use super::{PAGE, page};
use crate::analysis::compare::{BEYOND_NOISE, Comparison, MAX_REPEATS};
use crate::analysis::nightly::{Conclusion, Plan, Problem};
use crate::model::Exit;
use crate::recording::{FORMAT, Run};
use crate::util::files::{write_json, write_text};
use crate::util::terminal::{BAD, DOUBTFUL, GOOD, printable};
use crate::util::units;

const SUMMARY: &str = "summary.md";
pub(super) const HOW_TO_ACCEPT: &str = "These come back every night until they are fixed or accepted. To accept one, \
    give it an entry in `torchleak-accepted.toml`. To accept all that are listed, run the night with `--accept`.";

pub struct NightReport<'a> {
    pub plan: &'a Plan,
    pub jobs: Vec<Conclusion>,
    /// A sentence on each accepted finding whose day has passed.
    pub expired: &'a [String],
}

fn result(exit: Exit) -> Cell {
    let (text, style) = match exit {
        Exit::Clean => ("passed", GOOD),
        Exit::Finding => ("FAILED", BAD),
        Exit::BadInput => ("BAD INPUT", BAD),
        Exit::NoAnswer | Exit::Untestable => ("INCOMPLETE", DOUBTFUL),
    };
    (text.into(), style)
}

/// The day of a night's name.
fn day(night: &str) -> &str {
    night.get(..10).unwrap_or(night)
}

impl NightReport<'_> {
    pub fn exit(&self) -> Exit {
        self.jobs.iter().map(Conclusion::exit).max().unwrap_or(Exit::Clean)
    }

    pub fn save(&self, folder: &Path) -> Result<()> {
        write_json(&folder.join("night.json"), &self.json())?;
        // Each job's cases are judged once, for all three forms.
        let (mut suites, mut grids, mut tables) = (Vec::new(), Vec::new(), Vec::new());
        for job in &self.jobs {
            let of_run = |run: &Run| {
                let (summary, grid) = super::summarize(run, true, |summary, cases| {
                    page::of_run(&run.manifest, summary, cases, None, &job.problems).save(&run.path)?;
                    anyhow::Ok(page::grid_of_job(job, summary, cases))
                });
                grid.map(|grid| (summary, grid))
            };
            let (summary, grid) = job.run.as_ref().map(of_run).transpose()?.unzip();
            suites.push(junit::suite(job, summary.as_ref(), &self.plan.started));
            tables.push(summary.map(|summary| summary.blocks()));
            grids.push(grid);
        }
        write_text(&folder.join(SUMMARY), &markdown::render(self, &tables))?;
        write_text(&folder.join("junit.xml"), &junit::render(suites)?)?;
        page::of_night(self, &grids).save(folder)
    }

    pub fn json(&self) -> Value {
        let of_job = |job: &Conclusion| {
            let changes = job.comparisons.iter().flat_map(|(_, comparison)| &comparison.changes);
            let fields = json!({
                "exit": job.exit(), "recorded": job.is_recorded, "gaps": Vec::from_iter(job.gaps.keys()),
                "problems": job.problems, "threshold": job.job.threshold(), "not_compared": job.not_compared,
                "changes": Vec::from_iter(changes),
            });
            (job.job.name.clone(), fields)
        };
        let jobs = Value::from_iter(self.jobs.iter().map(of_job));
        json!({"format": FORMAT, "started": self.plan.started, "exit": self.exit(), "jobs": jobs})
    }

    pub fn render(&self, folder: &Path) -> String {
        let line = |text: &str| printable(&text.split_whitespace().collect::<Vec<_>>().join(" "));
        let mut lines = Vec::from_iter(self.notes().iter().map(|note| line(note)));
        for job in &self.jobs {
            let (result, style) = job.result();
            lines.push(format!("Job {}: {style}{result}{style:#}", job.job.name));
            let problems = job.in_order(&self.plan.started).into_iter().map(|problem| {
                let what = joined([Some(problem.text.clone()), problem.boundary.clone()], "; ");
                let remarks =
                    problem.remarks.iter().filter(|_| problem.boundary.is_none()).map(|remark| format!(" {remark}"));
                let (title, standing) = (problem.title(), problem.standing(&self.plan.started).0);
                format!("{title} ({standing}): {what}.{}", String::from_iter(remarks))
            });
            let left_out = job.not_compared.iter().map(|what| format!("Not compared in {what}"));
            lines.extend(
                job.gaps.keys().cloned().chain(problems).chain(left_out).map(|text| format!("- {}", line(&text))),
            );
            lines.push(format!("  The threshold for time and peak is {}.", units::percentage(job.job.threshold())));
        }
        let files = [("Page", PAGE), ("Summary", SUMMARY)].map(|(label, file)| (label, folder.join(file)));
        lines.extend(
            files
                .iter()
                .filter(|(_, file)| file.exists())
                .map(|(label, file)| printable(&format!("{label}: {}", file.display()))),
        );
        lines.join("\n")
    }

    pub(super) fn headline(&self) -> String {
        format!("Night of {}: {}", day(&self.plan.started), result(self.exit()).0)
    }

    pub(super) fn notes(&self) -> Vec<String> {
        let left_out = self.plan.left_out.iter().map(|name| format!("Job {name} was left out of this night."));
        left_out.chain(self.plan.warnings.iter().chain(self.expired).cloned()).collect()
    }

    pub(super) fn table(&self) -> Grid {
        let row = |job: &Conclusion| {
            let [name, device, builds] =
                [job.job.name.clone(), job.job.device.clone(), job.job.build_names().join(", ")].map(plain);
            [
                name,
                device,
                builds,
                job.result(),
                plain(job.base.clone()),
                plain(if job.is_recorded { "yes" } else { "no" }.to_owned()),
            ]
        };
        Grid::new(
            ["job", "device", "builds", "result", "compared with", "recorded as good"],
            0..0,
            self.jobs.iter().map(row),
        )
    }
}

impl Conclusion {
    pub(super) fn result(&self) -> Cell {
        if self.run.is_some() || self.sweep.is_some() { result(self.exit()) } else { ("NOT RUN".into(), DOUBTFUL) }
    }

    /// Tonight's news must not drown among what has been failing for days.
    pub(super) fn in_order(&self, tonight: &str) -> Vec<&Problem> {
        let mut problems = Vec::from_iter(&self.problems);
        problems.sort_by_key(|problem| (problem.is_accepted, problem.since.as_deref() != Some(tonight)));
        problems
    }

    pub(super) fn can_be_accepted(&self) -> bool {
        self.unaccepted().any(|problem| problem.exit != Exit::BadInput)
    }

    /// What was not compared, and what counts.
    pub(super) fn caveats(&self) -> Vec<Block> {
        if self.job.is_sweep() {
            return self.sweep.iter().flat_map(|sweep| sweep.remarks().pop()).collect();
        }
        let of_recordings = format!(
            "Where a night's case cannot be run again, tonight's is held against its recording, and measured up to \
             {MAX_REPEATS} more times. If nothing that is recorded has changed, its time must then rise by {}.",
            units::percentage(self.job.threshold().max(BEYOND_NOISE))
        );
        let thresholds =
            Comparison { run_dir: Some(String::new()), ..Comparison::new(self.job.threshold()) }.thresholds();
        let blocks = [
            Block::remarks("Not compared", self.not_compared.clone()),
            Block::remarks("What counts", [thresholds, of_recordings]),
        ];
        blocks.into_iter().flatten().collect()
    }
}

impl Problem {
    pub(super) fn standing(&self, tonight: &str) -> Cell {
        let style: Style = if self.exit == Exit::NoAnswer { DOUBTFUL } else { BAD };
        match self.since.as_deref() {
            _ if self.is_accepted => ("accepted".into(), DOUBTFUL),
            Some(since) if since != tonight => (format!("since {}", day(since)), style),
            _ => ("new".into(), style),
        }
    }

    pub(super) fn all_remarks(&self) -> Vec<String> {
        self.remarks
            .iter()
            .cloned()
            .chain(self.reason.as_ref().map(|reason| format!("This is accepted: {reason}")))
            .collect()
    }
}
