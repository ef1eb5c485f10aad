//! Errors that point into a scenario file, with "did you mean" suggestions.

use std::ops::Range;

use annotate_snippets::{AnnotationKind, Level, Renderer, Snippet};
use serde::{Deserialize, Serialize};

use crate::util::Source;
use crate::util::terminal::printable;

const IS_OUTSIDE_SUBSET: &str = " is outside the libtorch engine's subset of Python";

/// Longer names get no suggestion, because comparing two names takes quadratic time.
const MAX_TYPO_BYTES: usize = 256;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Diagnostic {
    pub message: String,
    /// A range of bytes in the scenario file.
    pub span: Option<Range<usize>>,
    pub help: Option<String>,
    /// The code may be good Python, but the libtorch engine cannot run it.
    pub is_outside_subset: bool,
}

impl Diagnostic {
    pub fn new(message: impl Into<String>, span: impl Into<Option<Range<usize>>>) -> Diagnostic {
        Diagnostic { message: message.into(), span: span.into(), help: None, is_outside_subset: false }
    }

    pub fn outside_subset(what: &str, span: impl Into<Option<Range<usize>>>) -> Diagnostic {
        Diagnostic {
            help: Some("use `--engine python` to run any Python code; docs/engine.md lists the subset".into()),
            is_outside_subset: true,
            ..Diagnostic::new(format!("{what}{IS_OUTSIDE_SUBSET}"), span)
        }
    }

    /// The `what` of `outside_subset`.
    pub fn outside_part(&self) -> Option<&str> {
        self.message.strip_suffix(IS_OUTSIDE_SUBSET)
    }

    pub fn help(self, help: impl Into<Option<String>>) -> Diagnostic {
        Diagnostic { help: help.into(), ..self }
    }

    /// `file:line:column: message`, for a table or JSON.
    pub fn one_line(&self, source: &Source) -> String {
        let message = self.message.split_whitespace().collect::<Vec<_>>().join(" ");
        let place = self.span.as_ref().map(|span| source.line_and_column(span.start));
        let place = place.map(|(line, column)| format!(":{line}:{column}")).unwrap_or_default();
        format!("{}{place}: {message}", source.path)
    }

    /// Formats the error for a terminal, in colour, with the source line quoted and marked.
    pub fn render(&self, source: &Source) -> String {
        let title = Level::ERROR.primary_title(&self.message);
        let path = printable(&source.path);
        let mut group = match &self.span {
            Some(span) => {
                let text = &source.text;
                let span = text.floor_char_boundary(span.start)..text.ceil_char_boundary(span.end);
                let mark = AnnotationKind::Primary.span(span);
                title.element(Snippet::source(text).path(&path).annotation(mark))
            }
            None => title.element(annotate_snippets::Origin::path(&path)),
        };
        if let Some(help) = &self.help {
            group = group.element(Level::HELP.message(help.lines().map(printable).collect::<Vec<_>>().join("\n")));
        }
        // The renderer replaces only ASCII's control characters, and only in the title and the quoted lines.
        Renderer::styled().render(&[group]).replace(|c: char| c.is_control() && !c.is_ascii(), "\u{fffd}")
    }
}

/// Returns the candidate for which `typed` is most likely a typo.
pub fn nearest<S: AsRef<str>>(typed: &str, candidates: impl IntoIterator<Item = S>) -> Option<S> {
    if typed.len() > MAX_TYPO_BYTES {
        return None;
    }
    let typed = typed.to_lowercase();
    let max_edits = (typed.chars().count() / 3).max(1);
    let scored = candidates.into_iter().filter_map(|candidate| {
        let lower = candidate.as_ref().to_lowercase();
        let edits = strsim::osa_distance(&typed, &lower);
        let is_abbreviation = typed.len() >= 4 && lower.starts_with(&typed);
        let likeness = strsim::jaro_winkler(&typed, &lower);
        ((edits <= max_edits && edits < typed.len()) || is_abbreviation).then_some((edits, likeness, candidate))
    });
    let best = scored.min_by(|a, b| a.0.cmp(&b.0).then(b.1.total_cmp(&a.1)));
    best.map(|(_, _, candidate)| candidate)
}

pub fn did_you_mean<S: AsRef<str>>(typed: &str, candidates: impl IntoIterator<Item = S>) -> Option<String> {
    nearest(typed, candidates).map(|name| format!("did you mean `{}`?", name.as_ref()))
}

/// Suggests a similar choice if there is one, and otherwise lists all the choices.
pub fn suggest_or_list<S: AsRef<str>>(typed: &str, choices: &[S]) -> String {
    did_you_mean(typed, choices).unwrap_or_else(|| {
        let quoted: Vec<_> = choices.iter().map(|choice| format!("`{}`", choice.as_ref())).collect();
        match quoted.len() {
            0 => "there are none to choose from".into(),
            _ => format!("expected one of {}", quoted.join(", ")),
        }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_part_of_a_rendered_diagnostic_can_send_control_codes() {
        let text = "\u{1b}[2J\u{9b}2J";
        let rendered = Diagnostic::new(text, 0..1).help(text.to_owned()).render(&Source::new(text.as_ref(), text));
        assert!(!rendered.contains("\u{1b}[2J") && !rendered.contains('\u{9b}'), "{rendered:?}");
    }

    #[test]
    fn a_typo_gets_a_suggestion_and_an_unrelated_word_gets_none() {
        let keys = ["iterations", "step", "setup", "seed", "x"];
        assert_eq!(nearest("iteratons", keys), Some("iterations"));
        assert_eq!(nearest("setpu", keys), Some("setup"));
        assert_eq!(nearest("STEP", keys), Some("step"));
        assert_eq!(nearest("iters", keys), None);
        assert_eq!(nearest("iter", keys), Some("iterations"));
        assert_eq!(nearest("y", keys), None);
    }
}
