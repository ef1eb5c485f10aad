//! `torchleak-accepted.toml`: the findings that a project has accepted, each with its reason.

use std::path::{Path, PathBuf};

use clap::ValueEnum;
use jiff::civil::Date;

use super::fields::{Field, Parsed, document};
use crate::model::Metric;
use crate::util::diagnostic::Diagnostic;
use crate::util::{Source, units};

pub const ACCEPTED: &str = "torchleak-accepted.toml";
const KEYS: [&str; 8] = ["held_by", "at", "case", "metric", "output", "up_to", "reason", "until"];
const EXAMPLE: &str = "give it `held_by = \"Trainer.history\"`, `at = \"train.py:12\"`, or a `case` and a `metric`";

#[derive(Clone, Debug, Default)]
pub struct Accepted {
    entries: Vec<Acceptance>,
    /// A sentence on each entry whose day has passed.
    pub expired: Vec<String>,
}

#[derive(Clone, Debug)]
pub struct Acceptance {
    /// A scenario, or one variant of it.
    case: Option<String>,
    pub subject: Subject,
    up_to: Option<Limit>,
    pub reason: String,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Subject {
    HeldBy(String),
    At {
        file: String,
        line: u32,
    },
    /// With the name of one output, if that is all.
    Metric(Metric, Option<String>),
}

#[derive(Clone, Copy, Debug)]
enum Limit {
    /// In the metric's unit.
    Figure(f64),
    /// Against the base.
    Ratio(f64),
}

impl Accepted {
    /// The file in this folder, or in one above it within the same repository.
    pub fn file_for(folder: &Path) -> Option<PathBuf> {
        let root = folder.ancestors().position(|folder| folder.join(".git").exists()).unwrap_or(0);
        folder.ancestors().take(root + 1).map(|folder| folder.join(ACCEPTED)).find(|file| file.exists())
    }

    pub fn parse(source: &Source, today: Date) -> Parsed<Accepted> {
        let document = document(&source.text)?;
        let mut accepted = Accepted::default();
        let top = Field::root(&document).table()?.only(&["accepted"])?;
        for field in top.get("accepted").into_iter().flat_map(Field::one_or_many) {
            match Acceptance::parse(field)? {
                (entry, Some(until)) if until < today => {
                    accepted.expired.push(format!("{} was accepted until {until}, and is no longer", entry.title()));
                }
                (entry, _) => accepted.entries.push(entry),
            }
        }
        Ok(accepted)
    }

    pub fn of_case(&self, scenario: &str, variant: &str) -> Vec<&Acceptance> {
        let is_named = |case: &String| *case == scenario || *case == format!("{scenario}/{variant}");
        self.entries.iter().filter(|entry| entry.case.as_ref().is_none_or(is_named)).collect()
    }
}

impl Acceptance {
    fn parse(field: Field) -> Parsed<(Acceptance, Option<Date>)> {
        let table = field.table()?.only(&KEYS)?;
        let refuse = |message: &str, help: &str| Err(Diagnostic::new(message, field.span()).help(help.to_owned()));
        let metrics = Vec::from_iter(Metric::value_variants().iter().map(|metric| ((*metric).into(), *metric)));
        let (case, metric) = (table.read("case", Field::string)?, table.read("metric", |f| f.choice(&metrics))?);
        let (held_by, output) = (table.read("held_by", Field::string)?, table.read("output", Field::string)?);
        let subject = match (held_by, table.read("at", place)?, metric, output) {
            (Some(name), None, None | Some(Metric::Leak), None) => Subject::HeldBy(name),
            (None, Some(at), None | Some(Metric::Leak), None) => at,
            (None, None, Some(metric), output) if case.is_some() && (output.is_none() || metric == Metric::Output) => {
                Subject::Metric(metric, output)
            }
            _ => return refuse("this entry does not name one finding", EXAMPLE),
        };
        let Some(reason) = table.read("reason", Field::string)?.filter(|reason| !reason.trim().is_empty()) else {
            return refuse("this entry has no `reason`", "say why the finding is accepted, for whoever meets it next");
        };
        let up_to = table.read("up_to", |field| limit(field, &subject))?;
        let until = table.read("until", |field| {
            let text = super::placeholders::as_word(&field.any()?);
            text.trim().parse().map_err(|_| field.must_be("a date, such as 2027-06-01"))
        })?;
        Ok((Acceptance { case, subject, up_to, reason }, until))
    }

    /// Whether its `up_to` has room for this figure, which is `ratio` times that of a base.
    pub fn admits(&self, figure: Option<f64>, ratio: Option<f64>) -> bool {
        // An exact rate comes out of a fit.
        const ROUNDING: f64 = 1.0 + 1e-6;
        match self.up_to {
            None => true,
            Some(Limit::Figure(most)) => figure.is_some_and(|figure| figure <= most * ROUNDING),
            Some(Limit::Ratio(most)) => ratio.is_some_and(|ratio| ratio <= most),
        }
    }

    pub fn has_limit(&self) -> bool {
        self.up_to.is_some()
    }

    pub fn title(&self) -> String {
        match (&self.subject, self.case.as_deref().unwrap_or_default()) {
            (Subject::HeldBy(name), _) => format!("the growth of `{name}`"),
            (Subject::At { file, line }, _) => format!("the growth from line {line} of {file}"),
            (Subject::Metric(_, Some(output)), case) => format!("the output `{output}` of {case}"),
            (Subject::Metric(metric, None), case) => format!("the metric `{metric}` of {case}"),
        }
    }
}

fn place(field: Field) -> Parsed<Subject> {
    let parts = field.text()?.trim().rsplit_once(':').filter(|(file, _)| !file.is_empty());
    let at = |(file, line): (&str, &str)| {
        Some(Subject::At { file: file.trim_start_matches("./").into(), line: line.parse().ok()? })
    };
    parts.and_then(at).ok_or_else(|| field.must_be("a file and a line, such as \"train.py:12\""))
}

fn limit(field: Field, subject: &Subject) -> Parsed<Limit> {
    let percentage = field.text().ok().map(str::trim).filter(|text| text.ends_with('%'));
    match (subject, percentage) {
        (Subject::Metric(Metric::Runs | Metric::Output, _), _) => Err(field.must_be("left out for this metric")),
        (Subject::Metric(..), Some(text)) => {
            units::parse_percentage(text).map(Limit::Ratio).map_err(|_| field.must_be("a percentage above zero"))
        }
        (Subject::Metric(Metric::Time, _), None) => field
            .seconds()
            .map(Limit::Figure)
            .map_err(|error| error.help("a percentage, such as \"30%\", works too".to_owned())),
        _ => field.bytes().map(Limit::Figure),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(entry: &str) -> Parsed<Accepted> {
        Accepted::parse(&Source::new(ACCEPTED.as_ref(), &format!("[[accepted]]\n{entry}")), Date::constant(2027, 1, 1))
    }

    #[test]
    fn an_entry_holds_through_its_last_day_and_for_its_own_case() {
        let count =
            |more: &str| parse(&format!("at = 'a.py:1'\nreason = 'r'\n{more}")).unwrap().of_case("s", "v").len();
        assert_eq!(["until = 2027-01-01", "until = '2026-12-31'"].map(count), [1, 0]);
        assert_eq!(["case = 's'", "case = 's/v'", "case = 's/w'"].map(count), [1, 1, 0]);
    }

    #[test]
    fn an_entry_that_is_vague_or_has_no_reason_is_refused() {
        for (entry, message) in [
            ("held_by = 'x'\nreason = ' '", "no `reason`"),
            ("metric = 'time'\nreason = 'r'", "does not name one finding"),
            ("case = 's'\nreason = 'r'", "does not name one finding"),
            ("held_by = 'x'\nat = 'a.py:1'\nreason = 'r'", "does not name one finding"),
            ("at = 'a.py'\nreason = 'r'", "a file and a line"),
            ("held_by = 'x'\nreason = 'r'\nup_to = '5ms'", "a size"),
            ("case = 's'\nmetric = 'time'\nreason = 'r'\nup_to = 5", "with its unit"),
            ("held_by = 'x'\nreason = 'r'\nuntil = 'June'", "a date"),
        ] {
            assert!(parse(entry).unwrap_err().message.contains(message), "{entry}");
        }
    }
}
