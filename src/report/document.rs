//! Tables and paragraphs, laid out for a terminal or as Markdown. Users' text stays text in both.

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

#[derive(Clone)]
pub struct Column {
    pub heading: String,
    pub is_number: bool,
}

impl Column {
    pub fn text(heading: &str) -> Column {
        Column { heading: heading.into(), is_number: false }
    }

    pub fn number(heading: &str) -> Column {
        Column { heading: heading.into(), is_number: true }
    }
}

pub enum Block {
    /// With its level, from 1.
    Heading(usize, String),
    /// What stands between backticks is code.
    Paragraph(String),
    /// A title, and paragraphs about it.
    Remarks(String, Vec<String>),
    Table(Vec<Column>, Vec<Vec<Cell>>),
    /// With its language.
    Code(&'static str, String),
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
        Block::Table(columns, rows) => aligned(columns, rows),
        Block::Code(_, text) => code_lines(text),
    };
    blocks.iter().map(render).collect::<Vec<_>>().join("\n\n")
}

fn aligned(columns: &[Column], rows: &[Vec<Cell>]) -> String {
    let mut shown = vec![columns.iter().map(|column| (printable(&column.heading), BOLD)).collect::<Vec<Cell>>()];
    shown.extend(rows.iter().map(|row| row.iter().map(|(text, style)| (printable(text), *style)).collect()));
    let widths: Vec<_> =
        (0..columns.len()).map(|at| shown.iter().map(|row| row[at].0.width()).max().unwrap_or(0)).collect();
    let line = |row: &Vec<Cell>| {
        let cells = row.iter().zip(columns).zip(&widths).map(|(((text, style), column), width)| {
            let padding = " ".repeat(width - text.width());
            if column.is_number {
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
        Block::Table(columns, rows) => {
            let mut lines = vec![
                row(columns.iter().map(|column| escaped(&column.heading)).collect()),
                row(columns.iter().map(|column| if column.is_number { "---:" } else { "---" }.into()).collect()),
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
    escape_signs(&one_line(text))
}

fn escape_signs(text: &str) -> String {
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

/// Keeps code spans, within which nothing is markup.
fn prose(text: &str) -> String {
    let part = |(part, is_code): (&str, bool)| if is_code { format!("`{part}`") } else { escape_signs(part) };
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
        let table = Block::Table(vec![Column::text("step_peak")], vec![vec![plain(hostile.to_owned())]]);
        assert_eq!(markdown(&[table]), format!("| step_peak |\n| --- |\n| {safe} |"));
        assert_eq!(markdown(&[Block::Code("toml", "a\n````\nb".into())]), "`````toml\na\n````\nb\n`````");
    }

    #[test]
    fn code_spans_in_findings_stay_code() {
        assert_eq!(markdown(&[Block::Paragraph("`kept[*]` keeps *it*".into())]), r"`kept[*]` keeps \*it\*");
    }
}
