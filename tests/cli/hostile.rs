//! A hostile title, name, note, line of code or label stays text in every file that is written.

use std::collections::BTreeSet;

use quick_xml::events::Event;

use crate::sandbox::Sandbox;

pub const PLANTED: &str = "<script>window.planted=1</script><img src=x onerror=window.planted=2>";
/// What a spreadsheet, Markdown, XML, a terminal and a path each take for their own.
const SIGNS: &str = "=1+1\"'>|[a](b)*c*]]>&lt;../";
const CONTROLS: &str = "\\u001b[31m\\u202e\\uffff\\n# d";

/// `run/`, `merged/` with a history, `compared/`, `night/` and `analysis/`.
pub fn write_everything() -> Sandbox {
    let sandbox = Sandbox::new();
    let text = format!("\"{}{PLANTED}{CONTROLS}{}\"", SIGNS.replace('"', "\\\""), "w".repeat(120));
    let scenario = format!(
        "title = {text}\niterations = 30\nsetup = 'kept = []'\nstep = '''\n-1 + 1  # {PLANTED}\n\
         kept.append(torch.ones(256))  # ;;;</td></style></textarea>{PLANTED}\n'''\n\
         [params]\nlabel = {text}\n[variants.{text}]\nnote = {text}\n[variants.'../../up']\nstep = 'pass'\n"
    );
    let file = "=-<img src=x onerror=window.planted=3>\"|`$(x)`.toml";
    sandbox.write(file, scenario);
    sandbox.torchleak(&["run", file, "--out", "run"]).exits(1);
    sandbox.torchleak(&["run", file, "--out", "again", "--variant", "../../up"]).exits(0);
    let merged = sandbox.torchleak(&["report", "run", "again", "--out", "merged"]).exits(1).says(&["recorded 2 times"]);
    assert!(!merged.stdout.contains('\u{1b}'));

    sandbox.torchleak(&["compare", "run", "run", "--out", "compared"]).exits(0);

    sandbox.write("matrix.toml", format!("[jobs.a]\nbuilds = ['2.14.1']\nscenarios = [{file:?}]"));
    sandbox.torchleak(&["nightly", "--matrix=matrix.toml", "--out=night", "--history=night/history"]).exits(1);

    let label = format!("{SIGNS}{PLANTED}\u{1} memory (MiB)").replace('"', "\"\"");
    let rows: String = (0..40).map(|step| format!("{step},{},1\n", 500 + 4 * step)).collect();
    let log = "<img src=x onerror=window.planted=4>.csv";
    sandbox.write(log, format!("step,\"{label}\",`<img src=x>`<img src=x>\n{rows}"));
    sandbox.torchleak(&["analyze", log, "--out", "analysis"]).exits(1);
    sandbox
}

/// The names of a well-formed document's elements.
fn elements(xml: &str) -> BTreeSet<String> {
    let (mut reader, mut names) = (quick_xml::Reader::from_str(xml), BTreeSet::new());
    loop {
        match reader.read_event().unwrap() {
            Event::Start(tag) | Event::Empty(tag) => {
                assert!(tag.attributes().all(|attribute| attribute.is_ok()), "{tag:?}");
                names.insert(tag.name().as_ref().to_owned());
            }
            Event::Eof => return names,
            _ => {}
        }
    }
}

#[test]
fn hostile_text_stays_text_in_every_kind_of_file_and_in_their_names() {
    let (sandbox, mut with_text) = (write_everything(), BTreeSet::new());
    // The five folders, `again` and the three inputs.
    assert_eq!(std::fs::read_dir(sandbox.path("")).unwrap().count(), 9);
    for folder in ["run", "merged", "compared", "night", "analysis"] {
        for entry in walkdir::WalkDir::new(sandbox.path(folder)).into_iter().map(Result::unwrap) {
            let (name, path) = (entry.file_name().to_str().unwrap(), entry.path());
            let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "_-.".contains(c));
            assert!(is_plain && !name.starts_with(['-', '.']), "{name}");
            let kind = path.extension().unwrap_or_default().to_str().unwrap();
            if ["", "png", "json", "zst"].contains(&kind) {
                continue;
            }
            let text = sandbox.read(path);
            assert!(!text.contains(['\u{1}', '\u{1b}']), "{path:?}");
            let is_inert = match kind {
                "html" => !text.contains("<img") && text.matches("<script").count() == 1 && !text.contains('\u{202e}'),
                "svg" | "xml" => {
                    let names = elements(&text);
                    !names.contains("script") && !names.contains("img") && !text.contains('\u{ffff}')
                }
                "csv" => sandbox
                    .table(path.to_str().unwrap())
                    .iter()
                    .flat_map(|row| row.values())
                    .all(|cell| !cell.starts_with(['=', '+', '-', '@']) || cell.parse::<f64>().is_ok()),
                "md" => {
                    let columns = |row: &str| row.replace("\\|", "").matches('|').count();
                    let is_even = |table: &str| {
                        BTreeSet::from_iter(table.lines().filter(|line| line.starts_with('|')).map(columns)).len() < 2
                    };
                    let own =
                        text.replace("<details><summary>", "").replace("</summary>", "").replace("</details>", "");
                    !own.contains(['<', '>'])
                        && !text.lines().any(|line| !line.starts_with("<details>") && line.contains("[a](b)"))
                        && !text.contains("\n# d")
                        && text.split("\n\n").all(is_even)
                }
                // A layer, a file, a line and an operator, and then the bytes.
                "folded" => text.lines().all(|line| {
                    line.split(';').count() <= 4 && line.rsplit(' ').next().unwrap().parse::<u64>().is_ok()
                }),
                _ => panic!("{path:?} is of a kind that is not checked"),
            };
            assert!(is_inert, "{path:?}:\n{text}");
            with_text.extend(text.contains("window.planted").then(|| format!("{folder} {kind}")));
        }
    }
    let all = "analysis html, analysis svg, compared html, compared md, merged csv, merged folded, merged html, merged md, merged svg, merged xml, night csv, night folded, night html, night md, night svg, night xml, run csv, run folded, run html, run svg";
    assert_eq!(Vec::from_iter(with_text).join(", "), all);
}
