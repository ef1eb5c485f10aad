//! What goes to stdout and stderr. Colours and spinners appear only on a terminal.

use std::cell::Cell;
use std::fmt::Display;
use std::io::{ErrorKind, IsTerminal, Write};
use std::sync::OnceLock;
use std::time::{Duration, Instant};

use anstyle::{AnsiColor, Style};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

pub const BOLD: Style = Style::new().bold();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default().bold();

static LOST_OUTPUT: OnceLock<String> = OnceLock::new();

/// A closed pipe is the reader's choice, and no reason to lose a run's exit code.
pub fn print(text: impl Display) {
    let written = writeln!(anstream::stdout(), "{text}");
    if let Some(error) = written.err().filter(|error| error.kind() != ErrorKind::BrokenPipe) {
        LOST_OUTPUT.get_or_init(|| error.to_string());
    }
}

/// Why something that was printed did not arrive, such as a full disk.
pub fn lost_output() -> Option<&'static str> {
    LOST_OUTPUT.get().map(String::as_str)
}

pub fn note(text: impl Display) {
    let _ = writeln!(anstream::stderr(), "{text}");
}

pub fn warn(text: &str) {
    note(format!("{DOUBTFUL}warning{DOUBTFUL:#}: {}", printable(text)));
}

pub fn error(error: &anyhow::Error) -> String {
    let lines: Vec<_> = format!("{error:#}").lines().map(printable).collect();
    format!("{BAD}error{BAD:#}: {}", lines.join("\n"))
}

/// Shows until it is dropped; in a log it leaves nothing.
pub fn spinner(message: String) -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {msg} [{elapsed}]").expect("a valid template");
    let spinner = ProgressBar::new_spinner().with_style(style).with_message(message);
    if !spinner.is_hidden() {
        spinner.enable_steady_tick(Duration::from_millis(200));
    }
    spinner.with_finish(ProgressFinish::AndClear)
}

/// A spinner for a wait long enough that a log should explain it too.
pub fn task(message: impl Into<String>) -> ProgressBar {
    let message = message.into();
    if !std::io::stderr().is_terminal() {
        note(&message);
    }
    spinner(message)
}

/// Counts the parts of a long job. A log gets a line for each, once the job has lasted long enough to wonder about.
pub struct Progress {
    pub count: usize,
    begun: usize,
    started: Instant,
    last_line: Cell<Instant>,
}

impl Progress {
    const SILENCE: Duration = Duration::from_secs(5);

    pub fn new(count: usize) -> Progress {
        Progress { count, begun: 0, started: Instant::now(), last_line: Instant::now().into() }
    }

    pub fn next(&mut self, part: &str) -> ProgressBar {
        self.begun += 1;
        self.show(part, self.started)
    }

    /// Where there are too many parts for a line each.
    pub fn next_of_many(&mut self, part: &str) -> ProgressBar {
        self.begun += 1;
        self.still(part)
    }

    /// For more of the same part.
    pub fn still(&self, text: &str) -> ProgressBar {
        self.show(text, self.last_line.get())
    }

    fn show(&self, text: &str, silent_since: Instant) -> ProgressBar {
        let message = format!("{}/{} {}", self.begun, self.count, printable(text));
        if silent_since.elapsed() <= Progress::SILENCE {
            return spinner(message);
        }
        self.last_line.set(Instant::now());
        task(message)
    }
}

/// Users' text with its control characters spelled out, so that it cannot steer the terminal.
pub fn printable(text: &str) -> String {
    let show = |c: char| if c.is_control() { c.escape_default().to_string() } else { c.to_string() };
    text.chars().map(show).collect()
}
