//! Takes one operator through its trials: finds a call that runs, chooses its sizes, and varies it.

use std::collections::HashSet;

use super::bench::Bench;
use super::form::Form;
use super::operators::Operator;
use super::sizes::Shape;
use super::trial::Mode;
use super::variation::{DTYPES, Layout, SMALL, Values, Variation};
use crate::engine::{Base, Schema};
use crate::model::{Cause, Stop};
use crate::native::messages::Refused;

const LONG_LIST: usize = 128;
const ALL: usize = usize::MAX;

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
        let runs = self.run(form, Variation { sizes: SMALL, ..large })?;
        if runs {
            self.run(form, large)?;
        }
        Ok(runs)
    }

    fn large(&mut self, form: &Form, plain: Variation, shape: Shape) -> Result<Option<Variation>, Stop> {
        Ok(self.bench.grow(self.side, form, plain, shape)?.map(|(sizes, _)| Variation { sizes, ..plain }))
    }

    fn vary(&mut self, form: &Form, small: Variation) -> Result<(), Stop> {
        let (square, huge) = self.bench.squares(self.side, form, small)?;
        let large = Variation { sizes: square, ..small };
        let mut dtypes = Vec::new();
        for dtype in DTYPES {
            dtypes.extend(self.run_small_and_large(form, Variation { dtype, ..large })?.then_some(dtype));
        }
        let (column, row) = (self.large(form, small, Shape::Column)?, self.large(form, small, Shape::Row)?);
        let layouts = [Layout::Transposed, Layout::Sliced, Layout::ChannelsLast, Layout::Broadcast];
        let few = Variation { values: Values::FewDistinct, ..large };
        let mut all = Vec::from_iter(column.into_iter().chain(row));
        all.extend(huge.into_iter().chain([[0, SMALL[1]], [1, 1]]).map(|sizes| Variation { sizes, ..small }));
        all.extend(layouts.map(|layout| Variation { layout, ..large }));
        all.extend([
            few,
            Variation { values: Values::Signed(4), ..large },
            Variation { values: Values::Signed(200), ..small },
            Variation { length: LONG_LIST, ..small },
            Variation { mode: Mode::Aliased, ..large },
        ]);
        for dtype in dtypes.iter().filter(|dtype| ["float32", "int64"].contains(dtype)) {
            all.extend(row.map(|row| Variation { dtype, sizes: row.sizes, ..few }));
        }
        for dtype in dtypes.iter().filter(|dtype| ["bfloat16", "uint8"].contains(dtype)) {
            all.push(Variation { dtype, layout: Layout::ChannelsLast, ..large });
        }
        all.into_iter().try_for_each(|variation| self.run(form, variation).map(drop))?;

        let leaves = self.vary_autograd(form, large, &dtypes)?;
        self.vary_arguments(form, large, leaves)?;
        // Last, since these crash most often.
        self.vary_sparse(form, large, leaves)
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
    fn vary_arguments(&mut self, form: &Form, large: Variation, leaves: usize) -> Result<(), Stop> {
        for (parameter, other) in form.neighbours() {
            if !self.run(&other, Variation { sizes: SMALL, ..large })? {
                continue;
            }
            // Such as an output's size, which may make a step much dearer.
            let changes_work = matches!(parameter.base, Base::Tensor | Base::Int) && parameter.name != "dim";
            let large = if changes_work { self.large(&other, large, Shape::Square)?.unwrap_or(large) } else { large };
            let mut all = vec![large, Variation { dtype: "bfloat16", ..large }];
            all.extend((leaves > 0).then_some(Variation { mode: Mode::Backward, leaves, sizes: SMALL, ..large }));
            if parameter.name == "dim" {
                all.extend(self.large(&other, large, Shape::Column)?);
                all.extend(self.large(&other, large, Shape::Row)?);
            }
            all.into_iter().try_for_each(|variation| self.run(&other, variation).map(drop))?;
        }
        for other in form.with_other_ranks() {
            self.run(&other, Variation { sizes: SMALL, ..large })?;
        }
        Ok(())
    }
}
