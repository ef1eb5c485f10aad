//! Runs and concludes a job that is a sweep.

use std::path::Path;

use super::conclude::Concluder;
use super::{parsed, shards};
use crate::analysis::nightly::{Archive, Conclusion, Job, problems_of_sweep};
use crate::analysis::sweep::{Finding, Sweep};
use crate::cli::{Failure, sweep};
use crate::model::Exit;
use crate::record::scenario::Invalid;
use crate::scenario::Accepted;

pub fn run_shard(job: &Job, shard: &str, out: &Path) -> Result<(), Failure> {
    let own = [("device", &*job.device), ("shard", shard), ("threshold", &format!("{}%", job.threshold_percent))];
    let lists = job.builds.iter().map(|build| ("torch", &**build)).chain(job.sweep.iter().map(|glob| ("ops", &**glob)));
    let flags = Vec::from_iter(lists.chain(own).map(|(name, value)| [format!("--{name}"), value.into()]));
    let command: sweep::Sweep = parsed(&flags, &[&["--".into()], &job.command[..]].concat())?;
    // The file of accepted findings is for the conclusion to read.
    Ok(command.sweep(Accepted::default(), Some(out))?.1?)
}

impl Concluder<'_> {
    pub(super) fn conclude_sweep(&self, result: &mut Conclusion) -> Result<(), Failure> {
        let folders = shards::tries(self.night, self.job).into_iter().filter_map(|folder| Sweep::folder_at(&folder));
        let shards =
            folders.map(|folder| Sweep::open(&folder)).collect::<Result<Vec<_>, _>>().map_err(Invalid::Flags)?;
        let refusals = shards::refusals(self.night, self.job).map_err(Invalid::Flags)?;
        if shards.is_empty() {
            result.gaps = shards::or_no_result(refusals);
            return Ok(());
        }
        let mut whole = Sweep::merge(shards).map_err(Invalid::Flags)?;
        whole.accept(self.accepted);
        whole.save(&super::folder_in(&self.folder, "sweep")?)?;
        result.gaps.extend(whole.gaps.clone().into_iter().map(|gap| (gap, Exit::NoAnswer)));
        result.gaps.extend(refusals.into_iter().filter(|_| !whole.gaps.is_empty()));

        let mut archive = Archive::open(self.history.clone()).map_err(Invalid::Flags)?;
        let describe = |finding: &Finding| finding.sentence(&whole.builds).replace('`', "");
        let (problems, open) =
            problems_of_sweep(self.job, &whole, &archive.open_problems, (self.started, self.accept), describe);
        archive.keep_open(open)?;
        result.notes.push(format!("The sweep is in {}/sweep/index.html: {}.", self.job.name, whole.headline()));
        (result.problems, result.sweep) = (problems, Some(whole));
        Ok(())
    }
}
