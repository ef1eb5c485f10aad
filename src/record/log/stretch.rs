//! Cuts the samples of a log's column into one series for each run of the program.

use super::Options;
use super::track::Track;
use crate::judge::select::window;
use crate::model::Axis;
use crate::recording::Series;
use crate::util::units;

/// One series for each run, with seconds counted from `origin`.
pub fn stretches(mut whole: Series, track: Track, is_free: bool, origin: f64, options: &Options) -> Vec<Series> {
    if track.epochs_joined > 0 {
        let times = units::count(track.epochs_joined);
        whole.notes.push(format!("Its iterations start over within a run ({times} in all), and were counted on."));
    }
    let repeats: u64 = track.runs.iter().map(|run| run.repeats()).sum();
    if repeats > 0 {
        whole.notes.push(format!(
            "Rows that repeat the {} before them: {}. The lowest of each counts. If they are of different things, \
             name the column that tells them apart with --by.",
            if whole.axis == Axis::Seconds { "time" } else { "iteration" },
            units::count(repeats)
        ));
    }
    let mut all = Vec::new();
    for mut samples in track.runs.into_iter().map(|run| run.samples) {
        for sample in &mut samples {
            sample.seconds = sample.seconds.map(|seconds| seconds - origin);
            sample.at -= if whole.axis == Axis::Seconds { origin } else { 0.0 };
        }
        // Far from the origin, rounding can put neighbours in one place.
        samples.dedup_by_key(|sample| sample.at);
        samples.retain(|s| options.from.is_none_or(|from| s.at >= from) && options.until.is_none_or(|to| s.at <= to));
        let run = Series { samples, ..whole.clone() };
        match run.samples[..] {
            [] => {}
            _ if is_free => all.push(as_taken(run)),
            _ => all.extend(window::while_running(run)),
        }
    }
    if all.len() > 1 {
        all.iter_mut().zip(1..).for_each(|(series, number)| series.run = Some(number));
    }
    all
}

fn as_taken(mut free: Series) -> Series {
    let most = free.peak();
    for sample in &mut free.samples {
        (sample.value, sample.highest) = (most - sample.highest, most - sample.value);
    }
    free.notes.push("This is free memory, so what was judged is how far it lies below its highest value.".into());
    free
}
