//! The questions put to a worker after its last step. The curve is safe with the driver by then,
//! so a failure here loses only their answers.

use std::collections::HashMap;

use super::process::Worker;
use super::{Case, Limits, Runtime};
use crate::judge::caches::Suspects;
use crate::judge::{Assessment, assess};
use crate::model::{
    Examination, Frame, Growth, Layer, LostGraph, Ownership, Preallocated, SearchBounds, Site, Stack, Verdict,
};
use crate::native::messages::{Pass, Reply, Request};
use crate::native::stack_log::StackLog;
use crate::native::symbols::Symbols;
use crate::recording::Recording;

pub fn examine(worker: &mut Worker, runtime: &Runtime, case: &Case, limits: Limits, recording: &mut Recording) {
    if assess(recording).decision.trend.verdict == Verdict::Flat {
        return;
    }
    let worker_with = |recording: &Recording, log: Option<&StackLog>| {
        let (mut silent, max_bytes) = (Case { shows_output: false, ..case.clone() }, limits.max_memory_bytes);
        silent.place.variables.extend(log.map(|log| (StackLog::VARIABLE.into(), log.path().into())));
        Worker::start_after(&recording.memory, runtime, &silent, limits, Pass::Memory { max_bytes }).ok()
    };
    let second_worker = |recording: &Recording| worker_with(recording, None);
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
    // Far enough into the growth, wherever it begins.
    let filling = decision.trend.plateau.map(|plateau| (0.0, plateau.begins_at));
    let (from, to) = filling.or(decision.trend.window).unwrap_or_default();
    let iterations = (from + (to - from) / 3.0) as u64 + 1;
    if decision.trend.verdict == Verdict::Leak && lost.clone().any(is_in_graph) {
        let request = Request::BreakCycles { iterations };
        if let Some(Ok(Reply::LostGraph(graph))) = second_worker(recording).map(|mut second| second.ask(&request)) {
            examination.lost_graph = Some(graph);
        }
    }
    let is_cycle = examination.lost_graph.is_some_and(LostGraph::exists);
    if let Some(&Growth { site, layer, .. }) = lost.max_by_key(|site| site.bytes).filter(|_| !is_cycle)
        && layer == Layer::Heap
        && let Ok(log) = StackLog::create(Some(site))
        && let Some(traced) = worker_with(recording, Some(&log))
        && let Some(frames) = native_frames(traced, Symbols::new(log), [(from as u64 + iterations) / 2, iterations + 1])
    {
        examination.stacks.push(Stack { site, layer, frames, logged: 0 });
    }
    recording.facts.examination = Some(examination);
}

/// Of the stack that gains most between two iterations.
fn native_frames(mut worker: Worker, symbols: Symbols, between: [u64; 2]) -> Option<Vec<Frame>> {
    let [before, after] = between.map(|iterations| {
        worker.ask(&Request::Record { iterations: iterations.max(1), budget: None }).ok()?;
        Some(HashMap::<_, _>::from_iter(symbols.log.traced()))
    });
    let (before, after) = (before?, after?);
    let gains = after.into_iter().map(|(stack, bytes)| (bytes - before.get(&stack).unwrap_or(&0), stack));
    let (_, stack) = gains.max().filter(|(gain, _)| *gain > 0)?;
    Some(symbols.in_libraries(stack)).filter(|frames| !frames.is_empty())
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
