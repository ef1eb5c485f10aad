//! `index.html`: one file that needs no network, and reads well without its script.
//!
//! maud escapes everything that is spliced into a template. Only the style sheet and the script are not escaped.

mod bisection;
mod blocks;
mod case;
mod chart;
mod comparison;
mod findings;
mod history;
mod kernels;
mod log;
mod matrix;
mod night;
mod peak;
mod ratios;
mod run;
mod scenario;
mod source;
mod sweep;

use std::path::Path;

use anyhow::Result;
use base64::Engine;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use sha2::{Digest, Sha256};

pub use bisection::of_bisection;
pub use comparison::of_recordings;
pub use log::of_log;
pub use night::{grid_of_job, of_night};
pub use run::of_run;
pub use sweep::of_sweep;

use crate::util::files::write_text;

pub const PAGE: &str = "index.html";
const STYLE: &str = include_str!("page.css");
const SCRIPT: &str = include_str!("page.js");

pub struct Page {
    /// What was measured.
    subject: String,
    /// What was found.
    headline: String,
    tallies: Markup,
    sections: Vec<Section>,
}

struct Section {
    id: String,
    title: String,
    body: Markup,
}

impl Section {
    fn new(id: &str, title: &str, body: Markup) -> Section {
        Section { id: id.into(), title: title.into(), body }
    }
}

/// A longer list of sections would push the findings off the first screen.
const MAX_LINKS: usize = 12;

impl Page {
    pub fn save(&self, folder: &Path) -> Result<()> {
        write_text(&folder.join(PAGE), &without_controls(&self.markup().into_string()))
    }

    fn markup(&self) -> Markup {
        let digest = base64::engine::general_purpose::STANDARD.encode(Sha256::digest(SCRIPT));
        let policy =
            format!("default-src 'none'; img-src data:; style-src 'unsafe-inline'; script-src 'sha256-{digest}'");
        html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content=(policy);
                    link rel="icon" href="data:,";
                    title { (self.headline) " · torchleak" }
                    style { (PreEscaped(STYLE)) }
                }
                body {
                    header {
                        p.subject { b { "torchleak" } " " span { (self.subject) } }
                        h1 { (self.headline) }
                        p.tallies { (self.tallies) }
                        nav {
                            @for section in self.sections.iter().take(MAX_LINKS) {
                                a href={ "#" (section.id) } { (section.title) }
                            }
                        }
                    }
                    main {
                        @for section in &self.sections {
                            section id=(section.id) { h2 { (section.title) } (section.body) }
                        }
                    }
                    footer { "Written by torchleak " (env!("CARGO_PKG_VERSION")) }
                    script { (PreEscaped(SCRIPT)) }
                }
            }
        }
    }
}

/// Escapes the characters that HTML cannot hold, and those that reverse the direction of text.
fn without_controls(html: &str) -> String {
    let is_unsafe = |c: char| {
        c.is_control() && !matches!(c, '\n' | '\t')
            || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
    };
    let mut safe = String::with_capacity(html.len());
    html.chars().for_each(|c| if is_unsafe(c) { safe.extend(c.escape_default()) } else { safe.push(c) });
    safe
}
