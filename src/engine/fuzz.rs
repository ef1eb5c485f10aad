//! Fuzzes parsing and checking. Any file must either be accepted or get a diagnostic that points into it.

use crate::engine::{Catalogue, Checker};
use crate::scenario::parse;
use crate::util::Source;
use crate::util::fuzz::{self, Rng};
use crate::util::text::decode;

const TOML_WORDS: &str = "step¦setup¦params¦variants¦expect¦when¦verdict¦layer¦torch¦device¦iterations¦threads¦seed¦note¦true¦\
    '''¦\"\"\"¦\\\n¦\\u00e9¦\\U0001F600¦\\x41¦\\e¦\\n¦\\r¦ = ¦[[variants]]¦[params.a]¦[variants.\"\"]¦a.b¦{}¦[]¦1979-05-27T07:32:00Z¦\
    0x7f¦1_0¦\"<2.3\"¦\">=\"¦```";
const PYTHON_WORDS: &str = "lambda: ¦lambda *a, **k: ¦ if i else ¦ for _ in ¦not ¦ and ¦del ¦return ¦global ¦nonlocal ¦class ¦def ¦\
    with ¦ as ¦import ¦from . ¦yield ¦await ¦async ¦break¦continue¦pass¦raise ¦assert ¦match ¦type ¦super()¦self¦__class__¦torch¦nn¦F¦\
    torch.nn.¦None¦...¦*¦**¦@¦/¦=¦:=¦+=¦->¦()¦[]¦{}¦f\"{i!r:{i}}\"¦f'{i=}'¦b''¦t''¦'\\N{DASH}'¦'\\ud800'¦1j¦\\\n¦\n    ¦\n\t";

fn is_accepted(bytes: &[u8], checker: &mut Checker) -> bool {
    let Some(text) = decode(bytes) else { return false };
    let source = Source::new("case.toml".as_ref(), &text);
    let checked = parse(&source).and_then(|scenario| scenario.variants.iter().try_for_each(|one| checker.check(one)));
    let Err(diagnostic) = checked else { return true };
    let span = diagnostic.span.clone().unwrap_or_default();
    assert!(span.start <= span.end && span.end <= source.text.len(), "{diagnostic:?}");
    assert!(!diagnostic.one_line(&source).contains('\n'));
    let rendered = diagnostic.render(&source);
    let is_control_code = |c: char| c.is_control() && !"\n\u{1b}".contains(c);
    assert!(rendered.contains("case.toml") && !rendered.contains(is_control_code), "{rendered:?}");
    false
}

#[test]
fn a_mutated_scenario_file_is_accepted_or_gets_a_diagnostic() {
    let (samples, mut checker) = (fuzz::samples("scenarios"), Checker::new(Catalogue::default()));
    fuzz::run(1000, |rng| rng.mutant(&samples, TOML_WORDS), |bytes, _| is_accepted(bytes, &mut checker));
}

/// Wraps the code in a scenario, using one of TOML's string syntaxes at random.
fn as_scenario(code: &str, rng: &mut Rng) -> String {
    let escaped = || code.replace('\\', "\\\\").replace('"', "\\\"");
    match rng.below(4) {
        0 => format!("step = {}", serde_json::to_string(code).unwrap()),
        1 => format!("step = \"\"\"\\\n  {}\"\"\"", escaped().replace("(", "(\\ \n\t")),
        2 => format!("step = '''\n  {}'''", code.replace('\n', "\n  ")),
        _ => format!("step = '''\n{code}\n'''"),
    }
}

#[test]
fn mutated_code_is_accepted_or_gets_a_diagnostic() {
    let mut samples = Vec::new();
    for file in fuzz::samples("tests/differential/snippets") {
        let text = String::from_utf8(file).unwrap();
        let (definitions, lines): (Vec<_>, Vec<_>) = text.split("\n\n").partition(|part| part.contains(":\n"));
        let is_whole = |code: &&str| !code.starts_with(' ');
        let some_lines = lines.into_iter().flat_map(str::lines).step_by(4);
        samples.extend(definitions.into_iter().chain(some_lines).filter(is_whole).map(Vec::from));
    }
    let make = |rng: &mut Rng| {
        let code = rng.mutant(&samples, PYTHON_WORDS);
        as_scenario(&String::from_utf8_lossy(&code), rng).into_bytes()
    };
    let mut checker = Checker::new(Catalogue::default());
    fuzz::run(1000, make, |bytes, _| is_accepted(bytes, &mut checker));
}
