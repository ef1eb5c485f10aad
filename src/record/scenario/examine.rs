//! The questions put to a worker after its last step. The curve is safe with the driver by then,
//! so a failure here loses only their answers.

use super::process::Worker;
use super::{Case, Limits, Runtime};
use crate::judge::caches::Suspects;
use crate::judge::{Assessment, assess};
use crate::model::{Examination, Growth, Ownership, Preallocated, SearchBounds, Site, Verdict};
use crate::native::messages::{Pass, Reply, Request};
use crate::recording::Recording;

pub fn examine(worker: &mut Worker, runtime: &Runtime, case: &Case, limits: Limits, recording: &mut Recording) {
    if assess(recording).decision.trend.verdict == Verdict::Flat {
        return;
    }
    let second_worker = |recording: &Recording| {
        let (silent, max_bytes) = (Case { shows_output: false, ..case.clone() }, limits.max_memory_bytes);
        Worker::start_after(&recording.memory, runtime, &silent, limits, Pass::Memory { max_bytes }).ok()
    };
    worker.allow(limits.timeout);
    if let Ok(Reply::HeapBySite(unheld)) = worker.ask(&Request::UnheldHeap)
        && let Some(suspects) = Suspects::find(&recording.memory, &unheld.into_iter().collect())
    {
        recording.facts.cache_sites =
            second_worker(recording).and_then(|second| replay(second, &suspects)).unwrap_or_default();
    }
    worker.allow(limits.timeout);
    let Assessment { decision, growth, .. } = assess(recording);
    let Some(mut examination) = ask_examination(worker, &growth, recording.facts.iterations) else { return };
    if let Some(ownership) = &mut examination.ownership
        && decision.trend.verdict != Verdict::Plateau
        && (ownership.holders.len() + usize::from(!ownership.unreachable.is_empty()) > 1
            || ownership.holders.iter().any(|holder| holder.bound.is_some()))
        && let Some(second) = second_worker(recording)
        && let Some(halfway) = examine_halfway(second, &growth, recording.facts.iterations)
    {
        ownership.check_bounds_against(&halfway);
        ownership.keep_holders_grown_since(&halfway);
    }
    let lost = examination.ownership.iter().flat_map(|ownership| &ownership.unreachable);
    let is_in_graph = |site: &Growth| examination.roles.iter().any(|(known, _)| *known == site.site);
    if decision.trend.verdict == Verdict::Leak && lost.into_iter().any(is_in_graph) {
        // Far enough into the leak, wherever it begins.
        let (from, to) = decision.trend.window.unwrap_or_default();
        let request = Request::BreakCycles { iterations: (from + (to - from) / 3.0) as u64 + 1 };
        if let Some(Ok(Reply::LostGraph(graph))) = second_worker(recording).map(|mut second| second.ask(&request)) {
            examination.lost_graph = Some(graph);
        }
    }
    recording.facts.examination = Some(examination);
}

fn ask_examination(worker: &mut Worker, growth: &[Growth], iterations: u64) -> Option<Examination> {
    let request = Request::Examine { growth: growth.to_vec(), bounds: SearchBounds::POLICY };
    let Ok(Reply::Examined(examination, weights)) = worker.ask(&request) else { return None };
    let cut_short = examination.cut_short.or(weights.as_ref().and_then(|weights| weights.cut_short));
    let preallocated =
        weights.iter().flat_map(|weights| Preallocated::filling((iterations, &weights.preallocated), None));
    let preallocated = preallocated.collect();
    let mut ownership = weights.filter(|_| !growth.is_empty()).map(|weights| weights.judge(growth));
    ownership.iter_mut().for_each(|ownership| ownership.name_each_once(growth.first().map(|site| site.layer)));
    Some(Examination { ownership, cut_short, preallocated, ..*examination })
}

/// A bounded buffer, or the last step's graph, can hold more of a leaking site's bytes than the
/// leak does. Only a search at an earlier moment tells which of several holders grows.
fn examine_halfway(mut worker: Worker, growth: &[Growth], iterations: u64) -> Option<Ownership> {
    worker.ask(&Request::Record { iterations: iterations / 2, budget: None }).ok()?;
    ask_examination(&mut worker, growth, iterations / 2)?.ownership
}

/// In a worker of its own, since the first one's variables are still needed.
fn replay(mut worker: Worker, suspects: &Suspects) -> Option<Vec<Site>> {
    let request = Request::Replay { iterations: suspects.iterations_to_replay };
    let Ok(Reply::HeapBySite(gains)) = worker.ask(&request) else { return None };
    Some(suspects.caches(&gains.into_iter().collect()))
}
