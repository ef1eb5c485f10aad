//! The verdicts on all cases of a run.

use std::collections::HashSet;

use super::history::{self, History};
use crate::judge::CaseSummary;
use crate::model::Exit;
use crate::recording::{CaseEntry, Gap, LiveFolder, Recording, Run};
use crate::scenario::Accepted;

#[derive(Default)]
pub struct Summary {
    pub run_dir: String,
    pub cases: Vec<CaseSummary>,
    /// Shards that are missing or unfinished, and runs that are damaged.
    pub gaps: Vec<Gap>,
    /// Of each case that was recorded several times. `cases` holds its latest recording alone.
    pub history: Vec<History>,
    /// A shard of a matrix that has fewer cases than shards.
    pub is_empty_shard: bool,
}

impl Summary {
    /// Shows each case to `visit` while its recording is loaded. Of a case with a history, that is the latest.
    /// The run's gaps, such as the other shards of its matrix, count only if it `should_be_whole`.
    pub fn of_run(
        run: &Run,
        should_be_whole: bool,
        mut visit: impl FnMut(&CaseEntry, &CaseSummary, &Recording),
    ) -> Summary {
        let (manifest, history, mut cases) = (&run.manifest, history::gather(run), Vec::new());
        let superseded: HashSet<_> = history.iter().flat_map(History::superseded).collect();
        for entry in manifest.cases.iter().filter(|entry| !superseded.contains(entry.folder.as_str())) {
            let (recording, source) = (run.load(entry), &manifest.scenarios[entry.scenario].source);
            let mut case = CaseSummary::new(&recording, source, manifest.machine_of(entry), &entry.folder);
            case.accept(&recording, &run.accepted);
            visit(entry, &case, &recording);
            cases.push(case);
        }
        let is_empty_shard =
            !manifest.shares.is_empty() && manifest.shares.iter().all(|share| share.cases_planned == 0);
        let gaps = if should_be_whole { manifest.gaps() } else { Vec::new() };
        Summary { run_dir: run.path.display().to_string(), cases, gaps, history, is_empty_shard }
    }

    /// Of a watched program whose recordings did not reach its folder.
    pub fn of_unsaved(folder: &LiveFolder, recordings: &[Recording], accepted: &Accepted) -> Summary {
        let (source, machine) = (&folder.manifest.scenarios[0].source, &folder.manifest.machine);
        let mut cases = Vec::from_iter(recordings.iter().map(|case| CaseSummary::new(case, source, machine, "")));
        cases.iter_mut().zip(recordings).for_each(|(case, recording)| case.accept(recording, accepted));
        Summary { run_dir: folder.path.display().to_string(), cases, ..Summary::default() }
    }

    /// Each file that is cut or missing, in words.
    pub fn damage(&self) -> Vec<String> {
        let of_runs = self.gaps.iter().filter(|gap| gap.shard.is_none()).map(|gap| gap.text.clone());
        of_runs.chain(self.cases.iter().filter(|case| case.is_damaged).filter_map(|case| case.reason.clone())).collect()
    }

    pub fn exit(&self) -> Exit {
        let gaps = self.gaps.iter().map(|gap| if gap.shard.is_some() { Exit::NoAnswer } else { Exit::BadInput });
        let of_no_case = if self.is_empty_shard { Exit::Clean } else { Exit::NoAnswer };
        self.cases.iter().filter_map(CaseSummary::exit).chain(gaps).max().unwrap_or(of_no_case)
    }
}
