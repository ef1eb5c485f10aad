//! `torchleak schema`.

use super::CommandResult;
use crate::model::Exit;
use crate::util::terminal;

const SCHEMA: &str = include_str!("../../scenario.schema.json");

pub fn execute() -> CommandResult {
    terminal::print(SCHEMA.trim_end());
    Ok(Exit::Clean)
}
