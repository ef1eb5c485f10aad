//! Tables and paragraphs, laid out for a terminal or as Markdown. Users' text is escaped in both.

use std::ops::Range;

use anstyle::Style;
use textwrap::{Options, WordSplitter};
use unicode_width::UnicodeWidthStr;

use crate::util::terminal::{BAD, BOLD, printable};

const TEXT_WIDTH: usize = 100;
pub const ABSENT: &str = "-";

pub type Cell = (String, Style);

pub fn plain(text: impl Into<Option<String>>) -> Cell {
    (text.into().unwrap_or(ABSENT.into()), Style::new())
}

pub struct Grid {
    pub headings: Vec<String>,
    /// The columns that hold numbers, which are aligned to the right.
    pub numbers: Range<usize>,
    pub rows: Vec<Vec<Cell>>,
}

impl Grid {
    pub fn new<const N: usize>(
        headings: [&str; N],
        numbers: Range<usize>,
        rows: impl Iterator<Item = [Cell; N]>,
    ) -> Grid {
        Grid { headings: headings.map(Into::into).into(), numbers, rows: rows.map(Into::into).collect() }
    }

    /// Removes the column with this heading, unless it is needed. It must not come after the numbers.
    pub fn with_column_if(mut self, heading: &str, is_needed: bool) -> Grid {
        if let Some(at) = self.headings.iter().position(|own| own == heading).filter(|_| !is_needed) {
            self.headings.remove(at);
            self.rows.iter_mut().for_each(|row| _ = row.remove(at));
            self.numbers =
                self.numbers.start - usize::from(at < self.numbers.start)..self.numbers.end.saturating_sub(1);
        }
        self
    }
}

pub enum Block {
    /// With its level, from 1.
    Heading(usize, String),
    /// Text between backticks is code.
    Paragraph(String),
    /// A title, and paragraphs about it.
    Remarks(String, Vec<String>),
    Table(Grid),
    /// With its language.
    Code(&'static str, String),
}

impl Block {
    /// `None` if there are no paragraphs.
    pub fn remarks(title: impl Into<String>, paragraphs: impl IntoIterator<Item = String>) -> Option<Block> {
        let paragraphs = Vec::from_iter(paragraphs);
        (!paragraphs.is_empty()).then(|| Block::Remarks(title.into(), paragraphs))
    }
}

pub fn for_terminal(blocks: &[Block]) -> String {
    let wrap = |text: &str, indent: &'static str| {
        let options = Options::new(TEXT_WIDTH).initial_indent(indent).subsequent_indent(indent);
        let options = options.break_words(false).word_splitter(WordSplitter::NoHyphenation);
        textwrap::fill(&one_line(text), options.word_separator(textwrap::WordSeparator::AsciiSpace))
    };
    let render = |block: &Block| match block {
        Block::Heading(_, text) => format!("{BOLD}{}{BOLD:#}", printable(text)),
        // Not wrapped, since it may end in a path to copy.
        Block::Paragraph(text) => printable(text),
        Block::Remarks(title, paragraphs) => {
            let body: Vec<_> = paragraphs.iter().map(|text| wrap(text, "  ")).collect();
            format!("{BOLD}{}{BOLD:#}\n{}", printable(title), body.join("\n"))
        }
        Block::Table(grid) => aligned(grid),
        Block::Code(_, text) => code_lines(text),
    };
    blocks.iter().map(render).collect::<Vec<_>>().join("\n\n")
}

fn aligned(Grid { headings, numbers, rows }: &Grid) -> String {
    let mut shown = vec![headings.iter().map(|heading| (printable(heading), BOLD)).collect::<Vec<Cell>>()];
    shown.extend(rows.iter().map(|row| row.iter().map(|(text, style)| (printable(text), *style)).collect()));
    let widths: Vec<_> =
        (0..headings.len()).map(|at| shown.iter().map(|row| row[at].0.width()).max().unwrap_or(0)).collect();
    let line = |row: &Vec<Cell>| {
        let cells = row.iter().zip(&widths).enumerate().map(|(at, ((text, style), width))| {
            let padding = " ".repeat(width - text.width());
            if numbers.contains(&at) {
                format!("{padding}{style}{text}{style:#}")
            } else {
                format!("{style}{text}{style:#}{padding}")
            }
        });
        cells.collect::<Vec<_>>().join("  ").trim_end().to_owned()
    };
    shown.iter().map(line).collect::<Vec<_>>().join("\n")
}

pub fn markdown(blocks: &[Block]) -> String {
    let row = |cells: Vec<String>| format!("| {} |", cells.join(" | "));
    let cell = |(text, style): &Cell| if *style == BAD { format!("**{}**", escaped(text)) } else { escaped(text) };
    let render = |block: &Block| match block {
        Block::Heading(level, text) => format!("{} {}", "#".repeat(*level), escaped(text)),
        Block::Paragraph(text) => prose(text),
        Block::Remarks(title, paragraphs) => {
            let body: Vec<_> = paragraphs.iter().map(|text| format!("- {}", prose(text))).collect();
            format!("**{}**\n\n{}", escaped(title), body.join("\n"))
        }
        Block::Table(Grid { headings, numbers, rows }) => {
            let mut lines = vec![
                row(headings.iter().map(|heading| escaped(heading)).collect()),
                row((0..headings.len()).map(|at| if numbers.contains(&at) { "---:" } else { "---" }.into()).collect()),
            ];
            lines.extend(rows.iter().map(|cells| row(cells.iter().map(cell).collect())));
            lines.join("\n")
        }
        Block::Code(language, text) => {
            let longest_run = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
            let fence = "`".repeat(longest_run.max(2) + 1);
            format!("{fence}{language}\n{}\n{fence}", code_lines(text))
        }
    };
    blocks.iter().map(render).collect::<Vec<_>>().join("\n\n")
}

fn one_line(text: &str) -> String {
    printable(&text.split_whitespace().collect::<Vec<_>>().join(" "))
}

fn code_lines(text: &str) -> String {
    let line = |line: &str| line.split('\t').map(printable).collect::<Vec<_>>().join("\t");
    text.trim_end().lines().map(line).collect::<Vec<_>>().join("\n")
}

fn escaped(text: &str) -> String {
    escape_markup(&one_line(text))
}

fn escape_markup(text: &str) -> String {
    let characters: Vec<_> = text.chars().collect();
    let is_in_word = |at: usize| {
        [at.wrapping_sub(1), at + 1].iter().all(|at| characters.get(*at).is_some_and(|c| c.is_alphanumeric()))
    };
    let escape = |(at, c): (usize, &char)| match c {
        '_' if is_in_word(at) => "_".into(),
        // Entities, since not every reader honours a backslash before these.
        '<' => "&lt;".into(),
        '>' => "&gt;".into(),
        '&' => "&amp;".into(),
        '\\' | '`' | '*' | '_' | '[' | ']' | '|' | '~' | '#' | '$' | '@' => format!("\\{c}"),
        _ => c.to_string(),
    };
    characters.iter().enumerate().map(escape).collect()
}

/// The parts of a paragraph, each with whether it is code. Backticks that do not pair up are text.
pub fn spans(text: &str) -> Vec<(&str, bool)> {
    let parts: Vec<_> = text.split('`').enumerate().map(|(at, part)| (part, at % 2 == 1)).collect();
    if parts.len() % 2 == 1 && !text.contains("``") { parts } else { vec![(text, false)] }
}

/// Escapes everything except code spans, where nothing is markup.
fn prose(text: &str) -> String {
    let part = |(part, is_code): (&str, bool)| if is_code { format!("`{part}`") } else { escape_markup(part) };
    let text: String = spans(&one_line(text)).into_iter().map(part).collect();
    if text.starts_with(['-', '+', '=']) { format!("\\{text}") } else { text }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn users_text_is_no_markup() {
        let hostile = "<img src=x> | [a](b)\n# *c* `d";
        let safe = r"&lt;img src=x&gt; \| \[a\](b) \# \*c\* \`d";
        assert_eq!(markdown(&[Block::Paragraph(hostile.into())]), safe);
        let table = Block::Table(Grid::new(["step_peak"], 0..0, [[plain(hostile.to_owned())]].into_iter()));
        assert_eq!(markdown(&[table]), format!("| step_peak |\n| --- |\n| {safe} |"));
        assert_eq!(markdown(&[Block::Code("toml", "a\n````\nb".into())]), "`````toml\na\n````\nb\n`````");
    }

    #[test]
    fn code_spans_in_findings_stay_code() {
        assert_eq!(markdown(&[Block::Paragraph("`kept[*]` keeps *it*".into())]), r"`kept[*]` keeps \*it\*");
    }
}
