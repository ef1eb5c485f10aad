//! Cuts the samples of a log's column into one series for each run of the program.

use super::Options;
use super::track::Track;
use crate::judge::select::window;
use crate::model::Axis;
use crate::recording::Series;
use crate::util::units;

/// One series for each run, with seconds counted from `origin`.
pub fn split_runs(mut whole: Series, track: Track, is_free: bool, origin: f64, options: &Options) -> Vec<Series> {
    if track.epochs_joined > 0 {
        let times = units::count(track.epochs_joined);
        whole.notes.push(format!("The iteration number restarts within a run (restarts: {times}), as it does with each epoch. The count was continued across them."));
    }
    let repeats: u64 = track.runs.iter().map(|run| run.repeats()).sum();
    if repeats > 0 {
        whole.notes.push(format!(
            "Some rows have the same {} as the row before ({} in all), so the lowest value was used. If they measure \
             different things, pass --by with the column that tells them apart.",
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
        // Far from the origin, rounding can give neighbours the same position.
        samples.dedup_by_key(|sample| sample.at);
        samples.retain(|s| options.from.is_none_or(|from| s.at >= from) && options.until.is_none_or(|to| s.at <= to));
        let run = Series { samples, ..whole.clone() };
        match run.samples[..] {
            [] => {}
            _ if is_free => all.push(as_used(run)),
            _ => all.extend(window::while_running(run)),
        }
    }
    if all.len() > 1 {
        all.iter_mut().zip(1..).for_each(|(series, number)| series.run = Some(number));
    }
    all
}

fn as_used(mut free: Series) -> Series {
    let most = free.peak();
    for sample in &mut free.samples {
        (sample.value, sample.highest) = (most - sample.highest, most - sample.value);
    }
    free.notes.push("This is free memory, so its drop from the highest value was judged as growth.".into());
    free
}
