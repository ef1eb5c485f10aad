use proptest::prelude::*;
use ruff_python_ast::comparable::ComparableStmt;
use ruff_python_ast::{Expr, PySourceType, PythonVersion, Stmt};
use ruff_python_parser::{ParseOptions, parse_module};
use toml::{Table, Value};

use super::*;
use crate::scenario;
use crate::util::Source;

fn scenario_of(fields: &[(&str, Value)]) -> Scenario {
    let table: Table = fields.iter().map(|(key, value)| (key.to_string(), value.clone())).collect();
    scenario::parse(&Source::new("case.toml".as_ref(), &table.to_string())).unwrap()
}

fn export(fields: &[(&str, Value)]) -> Result<String, Diagnostic> {
    let scenario = scenario_of(fields);
    script(&scenario, &scenario.variants[0], None)
}

fn statements(text: &str) -> Vec<Stmt> {
    parse_module(text).unwrap_or_else(|error| panic!("{error} in\n{text}")).into_suite().into_iter().collect()
}

fn comparable(statements: &[Stmt]) -> Vec<ComparableStmt<'_>> {
    statements.iter().map(Into::into).collect()
}

/// Statements whose text a careless change of indentation would damage.
const STATEMENTS: &[&str] = &[
    "x = 1",
    "x = '''a\n  b\n\n \t\n'''",
    "x = f'''{x}\n  {x\n=}\n{'''q\n'''}'''",
    "x = 'a\\\n  b'",
    "x = r'''\\\n\\\n'''",
    "x = 1 + \\\n2",
    "x = [\n1,\n\n    2]",
    "if x:\n\ty = 1\n\tif y:\n\t\tz = '''\n\t'''",
    "if x:\n  y = 1\nelse:\n        y = 2",
    "if x:\n\\\n  y = 1",
    "if x:\n  \x0c y = 1\n y =\x0c2",
    "\x0cx = 2",
    "x = 1\ry = 2",
    "x = '\x1b[31m\0' r'\\\x07' \"\\\x7f\"",
    "x = b'\x1b\\xff'",
    "# coding: latin-1 \x1b \\",
    "   # a comment",
    "",
    "from math import *",
    "def f():\n    global x\n    '''a\nb'''\n    return x",
    "for x in y:\n    break",
    "print = range = measured_iterations = 0",
];

fn code() -> impl Strategy<Value = String> {
    let lines = prop::collection::vec(prop::sample::select(STATEMENTS), 0..5);
    (lines, prop::sample::select(&["", "\n", "\n\n  "][..])).prop_map(|(lines, end)| lines.join("\n") + end)
}

fn text() -> impl Strategy<Value = String> {
    "(\"|'|\\\\|\n|\r|\0|\x1b|# coding: ascii|.){0,12}"
}

proptest! {
    #[test]
    fn a_script_holds_the_scenarios_own_statements_and_no_control_character(
        setup in code(), step in code(), title in text(), note in text(),
    ) {
        let fields = [("title", title), ("note", note), ("setup", setup), ("step", step)].map(|(key, text)| (key, text.into()));
        let (variant, script) = (&scenario_of(&fields).variants[0], export(&fields).unwrap());
        prop_assert!(!script.contains(|c: char| c.is_control() && c != '\n' && c != '\t'), "{script:?}");

        let exported = statements(&script);
        let [Stmt::Expr(docstring), .., Stmt::For(last)] = &exported[..] else { panic!("{script}") };
        prop_assert!(docstring.value.is_string_literal_expr() && script.starts_with('"'));
        let (setup, mut step) = (statements(&variant.setup.text), statements(&variant.step.text));
        if step.is_empty() {
            step = statements("pass");
        }
        prop_assert_eq!(comparable(&last.body), comparable(&step), "{}", script);
        prop_assert!(comparable(&exported[..exported.len() - 1]).ends_with(&comparable(&setup)), "{script}");
    }

    #[test]
    fn any_text_is_a_string_of_that_text(text in text()) {
        let Ok(Expr::StringLiteral(string)) = ruff_python_parser::parse_expression(&literal::string(&text)).map(|parsed| parsed.into_expr()) else {
            panic!("{text:?}")
        };
        prop_assert_eq!(string.value.to_str(), text);
    }
}

#[test]
fn what_the_script_adds_is_python_3_8() {
    let script = export(&[("step", "Batch(x=globals())".into()), ("device", "cuda".into())]).unwrap();
    let options = ParseOptions::from(PySourceType::Python).with_target_version(PythonVersion::PY38);
    assert_eq!(ruff_python_parser::parse(&script, options).unwrap().unsupported_syntax_errors(), []);
}

#[test]
fn only_the_predefined_names_in_use_are_defined() {
    let lines = ["import random\n", "import math\n", "import gc\n", "as F\n", "import nn\n", "class Batch", "builtins"];
    let found = |step: &str| {
        let script = export(&[("step", step.into())]).unwrap();
        lines.into_iter().filter(|line| script.contains(line)).collect::<Vec<_>>()
    };
    assert_eq!(found("print(torch.random, torch.nn, 'Batch')  # math"), [""; 0]);
    assert_eq!(found("ｍath.pi, f'{F}'"), ["import math\n", "as F\n"]);
    assert_eq!(found("eval('anything')"), lines);
}

#[test]
fn what_only_a_loop_or_a_function_may_hold_is_refused() {
    for step in ["break", "if x: continue", "for x in y: pass\nelse: break", "return", "x = yield", "nonlocal x"] {
        assert!(export(&[("step", step.into())]).unwrap_err().message.contains("is outside a"), "{step}");
    }
}
