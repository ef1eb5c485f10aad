//! JUnit XML: a test for each case. A finding is a failure, and no answer is an error.

use std::io;

use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};

use super::named;
use crate::analysis::Summary;
use crate::judge::CaseSummary;
use crate::model::Exit;
use crate::report::remarks::remarks;
use crate::util::terminal::printable;

struct Test {
    class: String,
    name: String,
    seconds: f64,
    /// The element that says how it did not pass, and its message.
    fault: Option<(&'static str, String)>,
    details: Vec<String>,
}

impl Test {
    fn of((name, case): (String, &CaseSummary)) -> Test {
        let verdict = case.memory.verdict.map(|verdict| match case.memory.layer() {
            Some(layer) => format!("{verdict} in {layer}"),
            None => verdict.to_string(),
        });
        let why = || case.reason.clone().or(verdict.clone()).unwrap_or_default();
        let fault = match case.exit() {
            None => Some(("skipped", why())),
            Some(Exit::Clean) => None,
            Some(Exit::Finding) => {
                let expected = case.expected.map_or("no leak".into(), |expected| expected.to_string());
                Some(("failure", format!("expected {expected}, found {}", verdict.clone().unwrap_or_default())))
            }
            Some(_) => Some(("error", why())),
        };
        let seconds = case.seconds_per_iteration.unwrap_or(0.0) * case.iterations as f64;
        Test { class: case.scenario.clone(), name, seconds, fault, details: remarks(case, false) }
    }

    fn write(&self, writer: &mut Writer<Vec<u8>>) -> io::Result<()> {
        let attributes =
            [("classname", legal(&self.class)), ("name", legal(&self.name)), ("time", format!("{:.3}", self.seconds))];
        let details = self.details.iter().map(|line| legal(line)).collect::<Vec<_>>().join("\n");
        let element = writer
            .create_element("testcase")
            .with_attributes(attributes.iter().map(|(key, value)| (*key, value.as_str())));
        element.write_inner_content(|writer| {
            let inner = match &self.fault {
                Some((kind, message)) => {
                    writer.create_element(*kind).with_attribute(("message", legal(message).as_str()))
                }
                None => writer.create_element("system-out"),
            };
            inner.write_text_content(BytesText::new(&details)).map(drop)
        })?;
        Ok(())
    }
}

/// XML has no way to write control characters, or these two.
fn legal(text: &str) -> String {
    printable(text).replace(['\u{fffe}', '\u{ffff}'], "\u{fffd}")
}

pub fn render(summary: &Summary) -> anyhow::Result<String> {
    let mut tests: Vec<_> = named(summary).into_iter().map(Test::of).collect();
    tests.extend(summary.gaps.iter().map(|gap| Test {
        class: "shards".into(),
        name: gap.shard.map_or("a damaged run".into(), |shard| format!("shard {shard}")),
        seconds: 0.0,
        fault: Some(("error", gap.text.clone())),
        details: Vec::new(),
    }));
    let count =
        |kind| tests.iter().filter(|test| test.fault.as_ref().is_some_and(|fault| fault.0 == kind)).count().to_string();
    let totals = [
        ("name", "torchleak".into()),
        ("tests", tests.len().to_string()),
        ("failures", count("failure")),
        ("errors", count("error")),
        ("time", format!("{:.3}", tests.iter().map(|test| test.seconds).sum::<f64>())),
    ];
    let (totals, skipped) = (totals.iter().map(|(key, value)| (*key, value.as_str())), count("skipped"));

    let mut writer = Writer::new_with_indent(Vec::new(), b' ', 2);
    writer.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
    writer.create_element("testsuites").with_attributes(totals.clone()).write_inner_content(|writer| {
        let suite =
            writer.create_element("testsuite").with_attributes(totals).with_attribute(("skipped", skipped.as_str()));
        suite.write_inner_content(|writer| tests.iter().try_for_each(|test| test.write(writer))).map(drop)
    })?;
    Ok(String::from_utf8(writer.into_inner())?)
}
