//! Shortens a scenario for as long as it still leaks. Pure: the caller does the measuring.

use std::collections::HashMap;

use super::edit::{Edit, Listing};

/// `setup`, then `step`.
pub type Program = [Listing; 2];

/// Takes every edit that `try_edit` accepts, until it accepts none. No program is asked about twice.
pub fn minimise(mut program: Program, mut try_edit: impl FnMut(&Program, &Edit) -> bool) -> Program {
    let mut answers = HashMap::new();
    loop {
        let before = program.clone();
        // The step first: it uses what the set-up makes.
        for part in [1, 0] {
            // Edits are listed anew after each success, and those before it have just been refused.
            let mut refused = 0;
            while let Some(edit) = program[part].edits().into_iter().nth(refused) {
                let mut candidate = program.clone();
                candidate[part] = edit.result.clone();
                let key = candidate.each_ref().map(Listing::text);
                if *answers.entry(key).or_insert_with(|| try_edit(&candidate, &edit)) {
                    program = candidate;
                } else {
                    refused += 1;
                }
            }
        }
        if program == before {
            return program;
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::super::edit::tests::listing;
    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

        /// Each statement is (needed, in the step, inside an `if`).
        #[test]
        fn exactly_the_needed_statements_remain(statements in prop::collection::vec(any::<(bool, bool, bool)>(), 0..12)) {
            let text = |in_step: bool, only_needed: bool| -> String {
                let chosen = statements.iter().enumerate().filter(|(_, s)| s.1 == in_step && (s.0 || !only_needed));
                chosen.map(|(n, s)| if s.2 && !only_needed { format!("if c:\n    s{n}()\n") } else { format!("s{n}()\n") }).collect()
            };
            let needed = text(false, true) + &text(true, true);
            let reduced = minimise([listing(&text(false, false)), listing(&text(true, false))], |program, _| {
                let all = program[0].text() + &program[1].text();
                needed.lines().all(|statement| all.contains(statement))
            });
            prop_assert_eq!(reduced.each_ref().map(Listing::text), [text(false, true), text(true, true)]);
        }
    }
}
