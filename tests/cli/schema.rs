//! The JSON Schema of scenarios. tests/schema.py tries it with a validator.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::sandbox::Sandbox;

/// The choices that `check` lists when the scenario has a word that resembles none of them.
fn accepted(text: &str) -> BTreeSet<String> {
    let error = Sandbox::with(text).torchleak(&["check", "case.toml"]).exits(2).stderr;
    let (_, choices) = error.split_once("expected one of").expect(&error);
    choices.split('`').skip(1).step_by(2).map(String::from).collect()
}

#[test]
fn the_schema_describes_exactly_the_keys_and_choices_that_the_parser_takes() {
    let schema = Sandbox::new().torchleak(&["schema"]).exits(0).json();
    let resolve = |node: &Value| node["$ref"].as_str().map_or(node, |path| schema.pointer(&path[1..]).unwrap()).clone();
    for (pointer, text) in [
        ("/properties", "zzzz = 1"),
        ("/definitions/variant/properties", "[variants.a]\nzzzz = 1"),
        ("/definitions/expectation/properties", "expect.zzzz = 1"),
        ("/definitions/expectation/properties/when/properties", "expect = { verdict = 'leak', when.zzzz = 1 }"),
        ("/definitions/device/enum", "device = 'zzzz'"),
        ("/definitions/expectation/properties/verdict/enum", "expect.verdict = 'zzzz'"),
        ("/definitions/expectation/properties/layer/enum", "expect = { verdict = 'leak', layer = 'zzzz' }"),
        (
            "/definitions/expectation/properties/when/properties/device/enum",
            "expect = { verdict = 'leak', when.device = 'zzzz' }",
        ),
    ] {
        let listed: BTreeSet<String> = match schema.pointer(pointer).expect(pointer) {
            Value::Object(keys) => {
                assert!(keys.values().all(|key| resolve(key)["description"].is_string()), "{pointer}");
                keys.keys().cloned().collect()
            }
            choices => serde_json::from_value(choices.clone()).unwrap(),
        };
        assert_eq!(listed, accepted(text), "{pointer}");
    }
}
