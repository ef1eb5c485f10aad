//! A case as a standalone Python script, which needs only torch and prints its own memory growth.
//!
//! The scenario's code stays at the top level, so its variables are globals and die when they would in a
//! run. All measuring is in one generator, whose imports and variables are local.

mod names;
mod snippet;
#[cfg(test)]
mod tests;
mod top_level;

use self::names::Names;
use self::snippet::Snippet;
use crate::model::Placement;
use crate::scenario::{DeviceChoice, Scenario, Variant, literal};
use crate::util::diagnostic::Diagnostic;

const MEASURE: &str = include_str!("measure.py");
const MEASURE_NAME: &str = "measured_iterations";
const BATCH: &str = include_str!("../../engine/prelude/batch.py");

/// The builtins that `MEASURE` and `BATCH` call. A scenario's variables may shadow them.
const MEASURE_BUILTINS: [&str; 9] = ["hasattr", "int", "len", "max", "open", "print", "range", "sorted", "sum"];
const BATCH_BUILTINS: [&str; 4] = ["hasattr", "list", "setattr", "vars"];

/// The limit for a scenario without `iterations`. oneDNN's caches fill within the first half.
pub const MAX_ITERATIONS: u64 = 5000;

const NO_GPU: &str =
    "This script is meant for a GPU. On the CPU `.to(device)` copies nothing, so the results may differ.";

/// `device` is `--device`.
pub fn script(scenario: &Scenario, variant: &Variant, device: Option<Placement>) -> Result<String, Diagnostic> {
    let (setup, step) = (Snippet::new(&variant.setup)?, Snippet::new(&variant.step)?);
    let names = Names::of(&[&setup, &step], &variant.params);
    let measure_name = names.unused(MEASURE_NAME);
    let count = variant.iterations.map_or(format!("{MAX_ITERATIONS}, limited=True"), |count| count.to_string());
    let first_iteration = if Names::of(&[&setup], &[]).may_use("i") { "i = 0\n" } else { "" };

    let head = [literal::docstring(&description(scenario, variant)), imports([&setup, &step], &names)];
    let body = [
        settings(variant, device, &names),
        literal::assignments(&variant.params) + first_iteration,
        setup.indented_by(""),
        format!("for i in {measure_name}({count}):\n{}", step.indented()),
    ];
    let batch = if names.may_use("Batch") { batch(&names) } else { String::new() };
    let join = |parts: &[String], gap| Vec::from_iter(parts.iter().filter(|part| !part.is_empty()).cloned()).join(gap);
    Ok(join(&[join(&head, "\n"), measure(&measure_name, &names), batch, join(&body, "\n")], "\n\n"))
}

fn description(scenario: &Scenario, variant: &Variant) -> String {
    let table = scenario.source.text.parse::<toml::Table>().unwrap_or_default();
    let source = table.get("source").and_then(toml::Value::as_str);
    let origin = format!(
        "Written by torchleak {} from {}/{}. It needs only torch.",
        env!("CARGO_PKG_VERSION"),
        scenario.source.name,
        variant.name
    );
    let paragraphs = [scenario.title.as_deref(), variant.note.as_deref(), source, Some(&origin)];
    Vec::from_iter(paragraphs.into_iter().flatten().map(str::trim).filter(|text| !text.is_empty())).join("\n\n")
}

fn imports(snippets: [&Snippet; 2], names: &Names) -> String {
    let features: indexmap::IndexSet<_> = snippets.iter().flat_map(|snippet| snippet.future_features.clone()).collect();
    let mut text: String = features.iter().map(|feature| format!("from __future__ import {feature}\n")).collect();
    let line_if_used = |name: &str, line: &str| if names.may_use(name) { format!("{line}\n") } else { String::new() };
    text.extend(["gc", "math", "random"].map(|name| line_if_used(name, &format!("import {name}"))));
    text += if names.may_use("Batch") { "from typing import Any, Iterator\n" } else { "from typing import Iterator\n" };
    text + "\nimport torch\n"
        + &line_if_used("F", "import torch.nn.functional as F")
        + &line_if_used("nn", "from torch import nn")
}

fn measure(name: &str, names: &Names) -> String {
    let function = &MEASURE[MEASURE.find("def ").expect("measure.py defines a function")..];
    let imports = format!("    import torch\n{}", restored(&MEASURE_BUILTINS, names, "    "));
    function.replacen(MEASURE_NAME, name, 1).replacen("    import torch\n", &imports, 1)
}

/// The return type is quoted because `from __future__ import annotations` would also change the scenario's code.
fn batch(names: &Names) -> String {
    let class = BATCH[BATCH.find("class Batch").expect("batch.py defines it")..].replace("-> Batch", "-> \"Batch\"");
    let restored = restored(&BATCH_BUILTINS, names, "        ");
    class
        .split_inclusive('\n')
        .flat_map(|line| [line, if line.starts_with("    def ") { &restored } else { "" }])
        .collect()
}

/// An import of those `builtins` that the scenario may rebind, if there are any.
fn restored(builtins: &[&str], names: &Names, indentation: &str) -> String {
    let hidden: Vec<_> = builtins.iter().copied().filter(|name| names.may_rebind(name)).collect();
    if hidden.is_empty() { String::new() } else { format!("{indentation}from builtins import {}\n", hidden.join(", ")) }
}

fn settings(variant: &Variant, flag: Option<Placement>, names: &Names) -> String {
    let device = match (variant.device, flag) {
        (DeviceChoice::Cpu, _) | (_, Some(Placement::Cpu | Placement::Simulated)) => "\"cpu\"".into(),
        (_, Some(Placement::Cuda(index))) => format!("\"cuda:{index}\""),
        (_, None) => "\"cuda:0\" if torch.cuda.is_available() else \"cpu\"".into(),
    };
    let mut text = format!("device = torch.device({device})\nprint(\"torch\", torch.__version__, \"on\", device)\n");
    match (variant.device, flag) {
        (DeviceChoice::Cpu, _) => {}
        (_, Some(Placement::Cuda(_))) => text += "torch.cuda.set_device(device)\n",
        (DeviceChoice::Cuda, _) => text += &format!("if device.type == \"cpu\":\n    print(\"{NO_GPU}\")\n"),
        (DeviceChoice::Any, _) => {}
    }
    text += &format!("torch.set_num_threads({})\ntorch.manual_seed({})\n", variant.threads, variant.seed);
    if names.may_use("random") {
        text += &format!("random.seed({})\n", variant.seed);
    }
    text
}
