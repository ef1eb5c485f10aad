//! `torchleak schema`.

use super::Outcome;
use crate::model::Exit;
use crate::util::terminal;

const SCHEMA: &str = include_str!("../../scenario.schema.json");

pub fn execute() -> Outcome {
    terminal::print(SCHEMA.trim_end());
    Ok(Exit::Clean)
}
