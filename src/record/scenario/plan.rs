//! From scenario texts and flags to the cases to run, with all bad input found before any runs.

use std::fmt;
use std::sync::Arc;

use anyhow::anyhow;

use super::Place;
use crate::engine::{Catalogue, Checker};
use crate::libtorch::{Cache, Libtorch, Spec};
use crate::model::{Placement, Version};
use crate::scenario::select::Selected;
use crate::scenario::{self, Engine, Expectation, Overrides, Scenario, Variant};
use crate::util::diagnostic::{Diagnostic, suggest_or_list};
use crate::util::system::is_tuning;
use crate::util::{Source, terminal};

/// The flags that change which cases run, and how.
#[derive(Default)]
pub struct Choices {
    pub variants: Vec<String>,
    pub overrides: Overrides,
}

#[derive(Clone)]
pub struct Case {
    pub scenario: Arc<Scenario>,
    pub variant: Variant,
    pub overrides: Overrides,
    /// Why this engine skips it.
    pub refusal: Option<Diagnostic>,
    /// What it prints is shown, once.
    pub shows_output: bool,
    pub place: Place,
}

impl Case {
    pub fn name(&self) -> String {
        format!("{}/{}", self.scenario.source.name, self.variant.name)
    }

    pub fn engine(&self) -> Engine {
        self.overrides.engine.unwrap_or_default()
    }

    /// The same variant with the same flags, from another text of its scenario.
    pub fn with_text(&self, text: &str) -> Result<Case, Invalid> {
        let source = Source { text: text.into(), ..self.scenario.source.clone() };
        let choices = Choices { variants: vec![self.variant.name.clone()], overrides: self.overrides.clone() };
        let case = Plan::for_builds(&[Selected { source, is_from_folder: true }], &choices, &[])?.cases.remove(0);
        Ok(Case { shows_output: self.shows_output, ..case })
    }

    /// Whether it runs the user's own code, and so depends on packages and files.
    pub fn needs_python(&self) -> bool {
        self.engine() == Engine::Python
    }

    pub fn expectation(&self, torch: Version, placement: Placement) -> Option<&Expectation> {
        Expectation::select(&self.variant.expectations, torch, placement)
    }
}

pub struct Plan {
    pub cases: Vec<Case>,
}

pub enum Invalid {
    /// One for each faulty file.
    Scenarios(Vec<(Source, Diagnostic)>),
    Flags(anyhow::Error),
}

impl fmt::Display for Invalid {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Invalid::Flags(error) => f.write_str(&terminal::error(error)),
            Invalid::Scenarios(errors) => {
                let rendered: Vec<_> = errors.iter().map(|(source, diagnostic)| diagnostic.render(source)).collect();
                f.write_str(&rendered.join("\n\n"))
            }
        }
    }
}

impl Plan {
    /// `builds` that are on disk add their own operators to the known ones.
    pub fn new(selected: &[Selected], choices: &Choices, builds: &[Spec]) -> Result<Plan, Invalid> {
        let on_disk = builds.iter().filter_map(|spec| spec.find(&Cache::locate().ok()?).ok()?);
        Plan::for_builds(selected, choices, &Vec::from_iter(on_disk))
    }

    /// The first case of a scenario of our own.
    pub fn of_text(name: &str, text: &str) -> anyhow::Result<Case> {
        let selected = Selected { source: Source::new(name.as_ref(), text), is_from_folder: false };
        let plan = Plan::for_builds(&[selected], &Choices::default(), &[]).map_err(|invalid| anyhow!("{invalid}"))?;
        Ok(plan.cases[0].clone())
    }

    pub fn for_builds(selected: &[Selected], choices: &Choices, builds: &[Libtorch]) -> Result<Plan, Invalid> {
        let mut catalogue = Catalogue::default();
        builds
            .iter()
            .filter_map(Libtorch::operator_declarations)
            .for_each(|declarations| catalogue.include(&declarations));
        let mut checker = Checker::new(catalogue);
        let (mut cases, mut errors, mut variant_names) = (Vec::new(), Vec::new(), Vec::new());
        for selected in selected {
            let planned = scenario::parse(&selected.source).and_then(|scenario| {
                variant_names.extend(scenario.variants.iter().map(|variant| variant.name.clone()));
                cases_of(Arc::new(scenario), selected.is_from_folder, choices, &mut checker)
            });
            match planned {
                Ok(planned) => cases.extend(planned),
                Err(diagnostic) => errors.push((selected.source.clone(), diagnostic)),
            }
        }
        if !errors.is_empty() {
            return Err(Invalid::Scenarios(errors));
        }
        if let Some(unknown) = choices.variants.iter().find(|name| !variant_names.contains(name)) {
            return Err(unknown_name("variant", unknown, variant_names));
        }
        for setting in &choices.overrides.settings {
            let mut is_used = false;
            for case in &mut cases {
                is_used |= setting.apply(&mut case.variant).map_err(Invalid::Flags)?;
            }
            if !is_used {
                let params = cases.iter().flat_map(|case| &case.variant.params);
                return Err(unknown_name("param", &setting.name, params.map(|param| param.name.clone()).collect()));
            }
        }
        for case in &mut cases {
            // Only now, since `--set` may have put a path into `env`.
            if let Some(refusal) =
                lack_of_consent(&case.variant).filter(|_| !case.needs_python() && case.refusal.is_none())
            {
                return Err(Invalid::Scenarios(vec![(case.scenario.source.clone(), refusal)]));
            }
            case.place = Place::of(&case.scenario.source, &case.variant);
        }
        Ok(Plan { cases })
    }
}

fn unknown_name(what: &str, name: &str, mut known: Vec<String>) -> Invalid {
    known.sort();
    known.dedup();
    Invalid::Flags(anyhow!("unknown {what} `{name}`; {}", suggest_or_list(name, &known)))
}

/// A scenario may come from a stranger, so it cannot by itself start a program, install a package or preload a library.
fn lack_of_consent(variant: &Variant) -> Option<Diagnostic> {
    let is_harmless = variant.env().iter().all(|(name, value)| is_tuning(name, value));
    let (key, what) = match () {
        _ if variant.is_command() => ("command", "a `command`"),
        _ if !variant.requires().is_empty() => ("requires", "`requires`"),
        _ if !is_harmless => ("env", "an `env` with more than tuning variables"),
        _ => return None,
    };
    let refusal =
        Diagnostic::new(format!("{what} can run any code, so it needs your consent"), variant.keys.get(key).cloned());
    Some(Diagnostic {
        is_outside_subset: true,
        ..refusal.help("read the scenario, then add `--engine auto`".to_owned())
    })
}

fn cases_of(
    scenario: Arc<Scenario>,
    may_skip: bool,
    choices: &Choices,
    checker: &mut Checker,
) -> Result<Vec<Case>, Diagnostic> {
    let is_chosen = |variant: &&Variant| choices.variants.is_empty() || choices.variants.contains(&variant.name);
    let overrides = &choices.overrides;
    let plan = |variant: &Variant| {
        let mut in_subset = || lack_of_consent(variant).map_or_else(|| checker.check(variant), Err);
        let in_python = || [&variant.setup, &variant.step].into_iter().try_for_each(|code| code.parse().map(drop));
        let (engine, checked) = match overrides.engine {
            Some(Engine::Python) => (overrides.engine, in_python()),
            Some(Engine::Auto) => match in_subset() {
                Err(refusal) if refusal.is_outside_subset => (Some(Engine::Python), in_python()),
                checked => (None, checked),
            },
            engine => (engine, in_subset()),
        };
        let refusal = match checked {
            Err(diagnostic) if !(may_skip && diagnostic.is_outside_subset) => return Err(diagnostic),
            checked => checked.err(),
        };
        let mut variant = variant.clone();
        variant.iterations = overrides.iterations.or(variant.iterations);
        variant.after_exit |= overrides.after_exit;
        // An expectation holds for the sizes that the file gives.
        if overrides.iterations.is_some() || !overrides.settings.is_empty() {
            variant.expectations.clear();
        }
        let (scenario, overrides) = (scenario.clone(), Overrides { engine, ..overrides.clone() });
        Ok(Case { scenario, variant, overrides, refusal, shows_output: true, place: Place::default() })
    };
    scenario.variants.iter().filter(is_chosen).map(plan).collect()
}
