//! Each finding in two or three plain sentences: what grows, why, and what to try.

use super::{Evidence, Finding, Kind};
use crate::judge::Missing;
use crate::model::{Growth, Holder, Layer, Pattern, Site, UnownedMemory, Verdict};
use crate::util::units;

/// Python's collector comes every few hundred objects, so less than this never adds up to much.
const MIN_GARBAGE_RATE: f64 = 1024.0;

pub(super) fn size(bytes: i64) -> String {
    units::bytes(bytes as f64)
}

fn subject(layer: Layer) -> &'static str {
    match layer {
        Layer::Tensor => "Tensor memory",
        Layer::Heap => "Heap memory",
        Layer::DeviceTensor => "Tensor memory on the device",
        Layer::StepPeak => "The peak within an iteration",
        Layer::Resident => "Resident memory",
        Layer::DeviceReserved => "The device allocator's cache",
        Layer::DeviceDriver => "GPU memory outside PyTorch's allocator",
        Layer::AfterExit => "Missing memory",
    }
}

fn cure(pattern: Pattern) -> &'static str {
    match pattern {
        Pattern::Hooks => {
            "These are hooks that are registered again and again, and never removed. \
             Register each once, or keep its handle and call `handle.remove()`."
        }
        Pattern::Metric => {
            "That is the state of a metric, which grows with each update until it is reset. \
             Call its `reset()` after `compute()`, at the end of each epoch."
        }
        Pattern::MethodCache => {
            "That is an `lru_cache` on a method. Its keys include `self`, so it keeps alive every object that it was called on. \
             Use `functools.cached_property`, or a cache that belongs to the object."
        }
        Pattern::FunctionCache => {
            "That is a function's cache, which gains an entry for each new argument. A tensor counts as new each time. \
             Give it a `maxsize`, or call its `cache_clear()`."
        }
        Pattern::Traceback => {
            "It keeps exceptions, and each one's traceback keeps the local variables of every function that it passed through. \
             Store `str(error)` or `traceback.format_exc()` instead."
        }
        Pattern::CellOutputs => {
            "In a notebook, `Out` keeps the value that each cell ended with. \
             End the cell with `;`, or free them with `%reset -f out`."
        }
    }
}

impl Evidence<'_> {
    pub(super) fn line(&self, site: Site) -> String {
        match self.recording.memory.sites.get(&site).filter(|name| name.line != 0 || !name.file.is_empty()) {
            Some(name) => name.in_words(),
            None if self.recording.facts.language().is_some() => "a stack that has no known function of yours".into(),
            None => self
                .either("no line of the scenario", "no line of your own code, since none was running in that thread")
                .into(),
        }
    }

    /// Most advice names a command that takes a scenario.
    pub(super) fn either(&self, for_scenario: &'static str, for_program: &'static str) -> &'static str {
        if self.is_watched() { for_program } else { for_scenario }
    }

    /// When the holders were looked for, if that was not at the end.
    pub(super) fn by_then(&self) -> String {
        let iterations = self.recording.facts.examination.as_ref().and_then(|examination| examination.iterations);
        iterations.map(|count| format!(" after {}", self.recording.facts.axis().length(count))).unwrap_or_default()
    }

    pub(super) fn origin(&self, site: Site) -> String {
        let quote = self.recording.facts.watched.as_ref().map(|watched| watched.quotes.get(&site));
        let code = quote.flatten().map(|code| format!(", `{}`", code.replace('`', "'"))).unwrap_or_default();
        let (place, on) = (self.line(site) + &code, if self.is_watched() { "in" } else { "on" });
        match self.operator(site) {
            "" if quote.is_some() => place,
            "" => format!("Python objects made on {place}"),
            "backward" => format!("the backward pass {on} {place}"),
            operator => format!("`{operator}` {on} {place}"),
        }
    }

    /// The first sentence, without its full stop.
    pub(super) fn growth_of(&self, layer: Layer) -> String {
        let (trend, axis) = (self.decision.trends.get(&layer), self.recording.facts.axis());
        let is_whole = layer == Layer::DeviceDriver && self.recording.memory.uncounted.contains(&Layer::DeviceReserved);
        let subject = |layer| if is_whole { "GPU memory" } else { subject(layer) };
        match trend.and_then(|trend| trend.plateau) {
            Some(plateau) => {
                let until = axis.length(plateau.begins_at as u64 + 1);
                format!("{} grew by {} over {until} and then stayed level", subject(layer), units::bytes(plateau.bytes))
            }
            // Without a verdict, the rate of the last part of the run may be anything.
            None if self.is(Verdict::Inconclusive)
                && layer.is_live()
                && self.recording.facts.cache_sites.is_empty() =>
            {
                format!("{} rose by {} and stayed up", subject(layer), size(Growth::total(self.growth, layer)))
            }
            None => format!("{} grows by {}", subject(layer), axis.rate(trend.and_then(|t| t.rate).unwrap_or(0.0))),
        }
    }

    pub(super) fn finding(&self, kind: Kind, layer: Layer, site: Option<Site>, rest: String) -> Finding {
        let in_layer = || self.growth.iter().filter(|growth| growth.layer == layer);
        let has_places = !self.is_watched() || self.recording.memory.has_places();
        let origin = site.filter(|_| has_places).map(|site| {
            let own: f64 =
                in_layer().filter(|growth| growth.site == site).map(|growth| growth.bytes_per_iteration).sum();
            let share = match own / in_layer().map(|growth| growth.bytes_per_iteration).sum::<f64>() {
                0.95.. => "",
                0.5.. => " mostly",
                _ => " in part",
            };
            let library = self.recording.library_frame(site, layer).map(|frame| {
                let (function, file) =
                    (frame.function.as_deref().unwrap_or_default(), frame.in_package().unwrap_or_default());
                format!(", inside `{function}` on line {} of {file}", frame.line)
            });
            let is_inside =
                matches!(kind, Kind::LibraryLoss | Kind::LibraryCache | Kind::GrowingCache | Kind::Unexamined);
            let native =
                self.recording.native_frame(site, layer).filter(|_| is_inside && layer == Layer::Heap).map(|frame| {
                    let function =
                        frame.function.as_ref().map(|function| format!("`{function}` in ")).unwrap_or_default();
                    format!(", inside {function}{}", frame.library.as_deref().unwrap_or_default())
                });
            format!(",{share} from {}{}{}", self.origin(site), library.unwrap_or_default(), native.unwrap_or_default())
        });
        Finding::new(kind, layer, format!("{}{}. {rest}", self.growth_of(layer), origin.unwrap_or_default()))
    }

    /// `sharers` all keep the same bytes alive.
    pub(super) fn held(&self, kind: Kind, sharers: &[Holder]) -> Finding {
        let holder = &sharers[0];
        if let Some(language) = self.language(Some(holder.main_site), holder.layer) {
            return self.held_natively(kind, holder, language);
        }
        let others: Vec<_> = sharers[1..].iter().map(|other| format!("`{}`", other.path)).collect();
        let stored = holder.line.map(|line| format!("stored on line {line}"));
        let shared = (!others.is_empty()).then(|| format!("shared with {}", others.join(" and ")));
        // In a watched program the name is the owner's class, which the path does not show.
        let by_class = (!holder.path.starts_with(&holder.name)).then(|| format!("`{}`", holder.name));
        let aside: Vec<_> = by_class.into_iter().chain(stored).chain(shared).collect();
        let aside = if aside.is_empty() { String::new() } else { format!(" ({})", aside.join(", ")) };
        let is_one_of_many = self.is(Verdict::Leak)
            && self.holders().filter(|other| other.layer == holder.layer).count() > sharers.len();
        let rate = self.rate_of(holder, self.growth).filter(|_| is_one_of_many);
        let rate =
            rate.map(|rate| format!(" and gains {}", self.recording.facts.axis().rate(rate))).unwrap_or_default();
        let keeps = format!("`{}`{aside} keeps {}{}{rate}", holder.path, size(holder.bytes), self.by_then());
        let pattern = holder.pattern.filter(|_| kind != Kind::FilledBuffer);
        let rest = match kind {
            _ if let Some(pattern) = pattern => format!("{keeps}. {}", cure(pattern)),
            Kind::Held if holder.is_native() => {
                format!(
                    "{keeps}. No variable of yours leads to that object, so it is held in C or C++, or inside a library's call."
                )
            }
            Kind::RetainedHistory => format!(
                "{keeps}, because a tensor that requires grad holds on to the autograd graph that made it. \
                 Store `.item()` or `.detach()` of it instead, or compute it under `torch.no_grad()`."
            ),
            Kind::ViewPinsBase => format!(
                "{keeps}, though its own elements take only {}. A view keeps all the storage of the tensor that it was taken from. \
                 Store a `.clone()` of it instead, or `.item()` if it is one number.",
                size(holder.visible_bytes.unwrap_or(0))
            ),
            Kind::MovedToDevice => format!(
                "{keeps}, because its tensors are replaced by their copies on the device and never move back. \
                 Move the fields that a step needs, as in `x = batch.x.to(device)`, and leave the stored object on the host."
            ),
            Kind::FilledBuffer => format!(
                "{keeps}. It is a buffer that filled, not a leak. If that is too much, keep fewer or smaller items in it."
            ),
            _ => format!(
                "{keeps}{}. If that is not intended, clear it, bound its length, or store less in it.",
                if rate.is_empty() && self.is(Verdict::Leak) { ", and more as the run goes on" } else { "" }
            ),
        };
        Finding { pattern, ..self.finding(kind, holder.layer, Some(holder.main_site), rest) }
    }

    /// Garbage that piles up, since no collection comes.
    pub(super) fn uncollected(&self, largest: &Growth, bytes: i64) -> Finding {
        let rest = format!(
            "{}{} is garbage in reference cycles. Python's garbage collector would free it, but the collector is not running. \
             Call `gc.collect()` now and then, or break the cycle.",
            size(bytes),
            self.by_then()
        );
        self.finding(Kind::Garbage, largest.layer, Some(largest.site), rest)
    }

    /// Garbage that the verdict leaves out, if there is enough of it to matter.
    pub(super) fn waiting_garbage(&self) -> Option<Finding> {
        let facts = &self.recording.facts;
        let has_storage = |site: &Growth| site.layer != Layer::Heap && site.bytes_per_iteration >= MIN_GARBAGE_RATE;
        let largest = facts.garbage.iter().max_by_key(|site| (has_storage(site), site.bytes))?;
        let same_layer = facts.garbage.iter().filter(|site| site.layer == largest.layer);
        let rate: f64 = same_layer.map(|site| site.bytes_per_iteration).sum();
        let text = format!(
            "{} of {} is garbage in reference cycles, mostly from {}. Python's garbage collector will free it, so it is not a leak. \
             But the collector counts objects and not bytes, so it may run late. Break the cycle, or call `gc.collect()` now and then.",
            facts.axis().rate(rate),
            subject(largest.layer).to_lowercase(),
            self.origin(largest.site),
        );
        (rate >= MIN_GARBAGE_RATE).then(|| Finding::new(Kind::Garbage, largest.layer, text))
    }

    pub(super) fn unexamined(&self, layer: Layer) -> Finding {
        let site = self.growth.iter().find(|growth| growth.layer == layer).map(|growth| growth.site);
        if let Some(language) = self.language(site, layer) {
            return self.unexamined_natively(layer, site, language);
        }
        let rest = match (self.is_watched(), self.recording.memory.has_lines()) {
            (false, _) if self.recording.is_interrupted() => {
                "The variable that holds it was not identified, because that is done only when a run reaches its end."
            }
            (false, _) => {
                "The variable that holds it was not identified. A shorter run, with `-n`, leaves the time and memory to find it."
            }
            (true, true) => "The variable that holds it was not identified.",
            (true, false) => "No line is known for it, and so no variable either.",
        };
        self.finding(Kind::Unexamined, layer, site, rest.into())
    }

    pub(super) fn recompilation(&self, site: Site) -> Finding {
        let rest = "It is allocated while `torch.compile` compiles, so the function is compiled again and again, and each result is kept. \
                    Run with `TORCH_LOGS=recompiles` to see why. If shapes vary, pad them to a few sizes or pass `dynamic=True`.";
        self.finding(Kind::Recompilation, Layer::Heap, Some(site), rest.into())
    }

    pub(super) fn growing_peak(&self) -> Finding {
        let rest = "That memory is released before each iteration ends, so each iteration does more work at once than the one before. \
                    Look for an input that keeps growing, and work through it in parts, with a backward pass for each.";
        self.finding(Kind::GrowingPeak, Layer::StepPeak, None, rest.into())
    }

    pub(super) fn fragmentation(&self, trimmed_bytes: i64) -> Finding {
        let rest = format!(
            "The memory in use does not explain that, and `malloc_trim` gave back {}. So it is fragmentation: free pages between blocks that are still in use. \
             Keep fewer small objects alive among large temporary ones, or try `MALLOC_MMAP_THRESHOLD_=65536` or another malloc.",
            size(trimmed_bytes)
        );
        self.finding(Kind::Fragmentation, Layer::Resident, None, rest)
    }

    pub(super) fn outside_malloc(&self, trimmed_bytes: i64) -> Finding {
        let rest = format!(
            "The memory in use does not explain that, and `malloc_trim` gave back only {}. The cause was not identified. It may be mapped without malloc, lie in free gaps smaller than a page, or be a large block that is only now written to. {}",
            size(trimmed_bytes),
            self.either(
                "Try another version with `--torch`, and `torchleak reduce` to find the statement.",
                "Look for files or shared memory that are mapped and never closed."
            )
        );
        self.finding(Kind::OutsideMalloc, Layer::Resident, None, rest)
    }
}

pub(super) fn missing_after_exit(missing: &Missing) -> Finding {
    let advice = match missing.kind {
        UnownedMemory::ON_CARD => "Try another NVIDIA driver.",
        _ => "Look for files left in /dev/shm, or try another driver or kernel.",
    };
    let text = format!(
        "Each of {} fresh processes left about {} missing after it had exited, where noise explains up to {}. \
         It is {}, which no process holds. {advice}",
        missing.processes,
        size(missing.bytes_per_process),
        size(missing.noise_floor_bytes),
        missing.kind
    );
    Finding::new(Kind::MissingAfterExit, Layer::AfterExit, text)
}
