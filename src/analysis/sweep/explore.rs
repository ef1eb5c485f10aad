//! Takes one operator through its trials: finds a call that runs, chooses its sizes, and varies it.

use std::collections::HashSet;

use super::bench::Bench;
use super::form::Form;
use super::operators::Operator;
use super::trial::Mode;
use super::variation::{DTYPES, Layout, SMALL, Values, Variation};
use crate::engine::{Base, Schema};
use crate::model::{Cause, Stop};
use crate::native::messages::Refused;

/// A large input is the largest square of one of these sides that a step gets through within the limits.
const SIDES: [u64; 6] = [8, 16, 32, 64, 128, 256];
const MAX_STEP_SECONDS: f64 = 0.004;
const MAX_STEP_BYTES: f64 = 8e6;
/// For a step that is still this quick, there is one trial beyond the processor's inner caches.
const QUICK_SECONDS: f64 = 0.0002;
const HUGE_SIDE: u64 = 768;
/// A GPU's small steps all take the time of their launch, so its sides are this many times as long.
const GPU_FACTOR: u64 = 4;
const LONG_LIST: usize = 128;
const ALL: usize = usize::MAX;

/// The large sizes of one form, in each shape that it takes.
#[derive(Clone, Copy)]
struct Sizes {
    square: [u64; 2],
    column: Option<[u64; 2]>,
    row: Option<[u64; 2]>,
    huge: Option<[u64; 2]>,
}

struct Explorer<'a, 'b> {
    bench: &'a mut Bench<'b>,
    /// The build on which the form was found to run.
    side: usize,
    /// Overloads often come to the same call.
    tried: HashSet<String>,
}

/// Returns why it was not run, if it was not.
pub fn explore(bench: &mut Bench, operator: &Operator) -> Result<Option<String>, Stop> {
    let (mut explorer, mut why_not, mut has_run) = (Explorer { bench, side: 0, tried: HashSet::new() }, None, false);
    for (schema, first_side) in operator.usable() {
        explorer.bench.is_new_call = *first_side > 0;
        match explorer.discover(schema, *first_side)? {
            Ok((form, plain)) => {
                explorer.vary(&form, plain)?;
                has_run = true;
            }
            Err(why) => why_not = why_not.or(Some(why)),
        }
    }
    Ok(why_not.filter(|_| !has_run))
}

impl Explorer<'_, '_> {
    fn discover<'s>(
        &mut self,
        schema: &'s Schema,
        first_side: usize,
    ) -> Result<Result<(Form<'s>, Variation), String>, Stop> {
        let guesses = match Form::guesses(schema) {
            Ok(guesses) => guesses,
            Err(parameter) => return Ok(Err(format!("no recipe gives a value for its `{}`", parameter.name))),
        };
        let mut first: Option<Refused> = None;
        for side in first_side..self.bench.sides() {
            'guessing: for plain in Variation::to_begin_with() {
                for (form, trial) in guesses.iter().filter_map(|form| Some((form, form.trial(&plain)?))) {
                    let Err(refused) = self.bench.try_on(side, &trial, false)? else {
                        self.side = side;
                        return Ok(Ok((form.clone(), plain)));
                    };
                    // Each further crash would cost a new worker.
                    let is_hopeless = !matches!(refused.cause, Cause::Error | Cause::BadInput);
                    first.get_or_insert(refused);
                    if is_hopeless {
                        break 'guessing;
                    }
                }
            }
        }
        let error = first.map(|refused| refused.summary()).unwrap_or_default();
        Ok(Err(format!("no input that was tried fits; the first gave: {error}")))
    }

    /// Whether it ran on any build.
    fn run(&mut self, form: &Form, variation: Variation) -> Result<bool, Stop> {
        let trial = form.trial(&variation).filter(|trial| self.tried.insert(trial.setup(false) + &trial.step(None)));
        trial.map_or(Ok(false), |trial| self.bench.run(&trial, None))
    }

    /// The small one comes first, since it is refused much sooner.
    fn run_small_and_large(&mut self, form: &Form, large: Variation) -> Result<bool, Stop> {
        Ok(self.run(form, Variation { sizes: SMALL, ..large })? && (self.run(form, large)? || true))
    }

    /// The largest sizes that are likely to stay within the limits, with the time of a step.
    fn grow(
        &mut self,
        form: &Form,
        plain: Variation,
        shape: fn(u64) -> [u64; 2],
    ) -> Result<Option<([u64; 2], f64)>, Stop> {
        let (mut largest, mut before) = (None, [f64::MAX; 2]);
        let longest = SIDES[SIDES.len() - 1];
        let on_gpu = [2 * longest, GPU_FACTOR * longest].into_iter().filter(|_| self.bench.is_on_gpu);
        for sizes in Vec::from_iter(SIDES.into_iter().chain(on_gpu).map(shape)) {
            let Some(trial) = form.trial(&Variation { sizes, ..plain }) else { break };
            let Ok(screened) = self.bench.try_on(self.side, &trial, true)? else { break };
            let (cost, limits) = ([screened.seconds, screened.peak_bytes], [MAX_STEP_SECONDS, MAX_STEP_BYTES]);
            largest = Some((sizes, screened.seconds));
            let room = if self.bench.is_on_gpu { [1.0, GPU_FACTOR.pow(2) as f64] } else { [1.0; 2] };
            if (0..2).any(|at| cost[at] * (cost[at] / before[at]).max(4.0) > limits[at] * room[at]) {
                break;
            }
            before = cost;
        }
        Ok(largest)
    }

    fn sizes(&mut self, form: &Form, plain: Variation) -> Result<Sizes, Stop> {
        let (square, seconds) = self.grow(form, plain, |side| [side, side])?.unwrap_or((SMALL, f64::MAX));
        let is_quick = square[0] == SIDES[SIDES.len() - 1] && seconds < QUICK_SECONDS && self.bench.sides() > 1;
        Ok(Sizes {
            square,
            column: self.grow(form, plain, |side| [side * side, 1])?.map(|(sizes, _)| sizes),
            row: self.grow(form, plain, |side| [1, side * side])?.map(|(sizes, _)| sizes),
            huge: is_quick.then_some([HUGE_SIDE; 2]),
        })
    }

    fn vary(&mut self, form: &Form, small: Variation) -> Result<(), Stop> {
        let sizes = self.sizes(form, small)?;
        let large = Variation { sizes: sizes.square, ..small };
        let mut dtypes = Vec::new();
        for dtype in DTYPES {
            dtypes.extend(self.run_small_and_large(form, Variation { dtype, ..large })?.then_some(dtype));
        }
        let degenerate = [sizes.column, sizes.row, sizes.huge, Some([0, SMALL[1]]), Some([1, 1])];
        let layouts = [Layout::Transposed, Layout::Sliced, Layout::ChannelsLast, Layout::Broadcast];
        let few = Variation { values: Values::FewDistinct, ..large };
        let mut all = Vec::from_iter(degenerate.into_iter().flatten().map(|sizes| Variation { sizes, ..small }));
        all.extend(layouts.map(|layout| Variation { layout, ..large }));
        all.extend([
            few,
            Variation { sizes: sizes.row.unwrap_or(few.sizes), ..few },
            Variation { values: Values::Signed(4), ..large },
            Variation { values: Values::Signed(200), ..small },
            Variation { length: LONG_LIST, ..small },
            Variation { mode: Mode::Aliased, ..large },
        ]);
        all.extend(sizes.row.filter(|_| dtypes.contains(&"int64")).map(|sizes| Variation {
            dtype: "int64",
            sizes,
            ..few
        }));
        for dtype in dtypes.iter().filter(|dtype| ["bfloat16", "uint8"].contains(dtype)) {
            all.push(Variation { dtype, layout: Layout::ChannelsLast, ..large });
        }
        all.into_iter().try_for_each(|variation| self.run(form, variation).map(drop))?;

        let leaves = self.vary_autograd(form, large, &dtypes)?;
        self.vary_sparse(form, large, leaves)?;
        self.vary_arguments(form, large, sizes, leaves)
    }

    /// Returns how many of the arguments can be differentiated.
    fn vary_autograd(&mut self, form: &Form, large: Variation, dtypes: &[&'static str]) -> Result<usize, Stop> {
        let mut leaves = 0;
        for count in [ALL, 1] {
            if leaves == 0
                && self.run_small_and_large(form, Variation { mode: Mode::Backward, leaves: count, ..large })?
            {
                leaves = count;
            }
        }
        for mode in [Mode::Recording, Mode::Aliased, Mode::SelfUpdate] {
            self.run(form, Variation { mode, leaves: leaves.max(1), sizes: SMALL, ..large })?;
        }
        for dtype in dtypes.iter().filter(|dtype| leaves > 0 && ["float16", "bfloat16", "complex64"].contains(dtype)) {
            self.run(form, Variation { dtype, mode: Mode::Backward, leaves, ..large })?;
        }
        Ok(leaves)
    }

    fn vary_sparse(&mut self, form: &Form, large: Variation, leaves: usize) -> Result<(), Stop> {
        for format in ["coo", "csr", "csc", "bsr"] {
            for only in [None, Some(0), Some(1), Some(2)] {
                let sparse = Variation { layout: Layout::Sparse(format, only), ..large };
                if self.run_small_and_large(form, sparse)? && leaves > 0 {
                    self.run(form, Variation { mode: Mode::Backward, leaves, sizes: SMALL, ..sparse })?;
                }
            }
        }
        Ok(())
    }

    /// Other values of each parameter, and other ranks, get fewer trials.
    fn vary_arguments(&mut self, form: &Form, large: Variation, sizes: Sizes, leaves: usize) -> Result<(), Stop> {
        for (parameter, other) in form.neighbours() {
            if !self.run(&other, Variation { sizes: SMALL, ..large })? {
                continue;
            }
            // Such as an output's size, which may make a step much dearer.
            let changes_work = matches!(parameter.base, Base::Tensor | Base::Int) && parameter.name != "dim";
            let square = if changes_work { self.grow(&other, large, |side| [side, side])? } else { None };
            let large = Variation { sizes: square.map_or(large.sizes, |(sizes, _)| sizes), ..large };
            let mut all = vec![large, Variation { dtype: "bfloat16", ..large }];
            all.extend((leaves > 0).then_some(Variation { mode: Mode::Backward, leaves, sizes: SMALL, ..large }));
            if parameter.name == "dim" {
                let sizes = [sizes.column, sizes.row].into_iter().flatten();
                all.extend(sizes.map(|sizes| Variation { sizes, ..large }));
            }
            all.into_iter().try_for_each(|variation| self.run(&other, variation).map(drop))?;
        }
        for other in form.with_other_ranks() {
            self.run(&other, Variation { sizes: SMALL, ..large })?;
        }
        Ok(())
    }
}
