//! Each kind of page in a real browser.

use serde_json::{Value, json};

use crate::chromium::Chromium;
use crate::history::nights;
use crate::hostile::{PLANTED, write_everything};
use crate::sandbox::Sandbox;

const UNFOLD: &str = "document.querySelectorAll('details').forEach(details => details.open = true)";

fn set_width(browser: &mut Chromium, width: u32) {
    let screen = json!({"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": false});
    browser.call("Emulation.setDeviceMetricsOverride", screen);
}

fn assert_sound(browser: &mut Chromium, sandbox: &Sandbox, folder: &str) {
    // Alone in a folder, as it is once attached.
    let attached = Sandbox::new();
    attached.write("index.html", sandbox.read(format!("{folder}/index.html")));
    browser.open(&attached.path("index.html"));
    browser.evaluate(UNFOLD);
    let found = browser.evaluate(
        "({
            overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
            planted: window.planted ?? document.querySelector('img, [onerror], [onload]')?.outerHTML ?? null,
            scripts: document.scripts.length,
            has_curve: [...document.querySelectorAll('.chart .curve')].some(line => line.getBoundingClientRect().width > 100),
            dead_links: [...document.links].map(link => link.hash).filter(hash => !document.getElementById(hash.slice(1))),
        })",
    );
    assert_eq!(
        found,
        json!({"overflow": 0, "planted": null, "scripts": 1, "has_curve": true, "dead_links": []}),
        "{folder}"
    );
    // The log also gets all that the page's own policy had to block.
    for trouble in ["Runtime.exceptionThrown", "Log.entryAdded"] {
        assert_eq!(browser.events(trouble), Vec::<&Value>::new(), "{folder}");
    }
    let requests = browser.events("Network.requestWillBeSent");
    let urls: Vec<_> =
        requests.iter().filter_map(|sent| sent["request"]["url"].as_str()).filter(|url| *url != "data:,").collect();
    assert_eq!(urls, [format!("file://{}", attached.path("index.html").display())], "{folder}");
}

/// The texts of a column of the first kernel table, after a click on its heading.
fn sorted_by(browser: &mut Chromium, column: usize) -> Vec<String> {
    let cells = browser.evaluate(&format!(
        "{{ const table = document.querySelector('.kernels');
            table.querySelectorAll('th button')[{column}].click();
            [...table.tBodies[0].rows].map(row => row.cells[{column}].textContent) }}"
    ));
    serde_json::from_value(cells).unwrap()
}

fn seconds(text: &str) -> f64 {
    let (number, unit) = text.split_once(' ').unwrap();
    let thousands = ["s", "ms", "µs", "ns"].iter().position(|known| *known == unit).unwrap();
    number.parse::<f64>().unwrap() / 1000f64.powi(thousands as i32)
}

#[test]
#[ignore = "needs chromium"]
fn every_kind_of_page_works_offline_on_a_phone_and_runs_nothing_planted() {
    let (sandbox, mut browser) = (write_everything(), Chromium::start());
    set_width(&mut browser, 375);
    for folder in ["run", "merged", "compared", "analysis"] {
        assert_sound(&mut browser, &sandbox, folder);
        assert!(browser.evaluate("document.body.innerText").as_str().unwrap().contains(PLANTED), "{folder}");
    }
    browser.open(&sandbox.path("night/report/index.html"));
    let found =
        browser.evaluate("[document.documentElement.scrollWidth, window.planted ?? null, document.body.innerText]");
    assert!(
        found[0].as_u64() <= Some(375) && found[1].is_null() && found[2].as_str().unwrap().contains(PLANTED),
        "{found}"
    );
    let history = nights();
    history.torchleak(&["report", "nights", "--page", "--out", "history"]).exits(1);
    assert_sound(&mut browser, &history, "history");

    let baseline = concat!(env!("CARGO_MANIFEST_DIR"), "/results/baseline");
    sandbox.torchleak(&["report", baseline, "--page", "--out", "matrix"]).exits(0);
    assert!(sandbox.read("matrix/index.html").len() < 1 << 20);
    assert_sound(&mut browser, &sandbox, "matrix");
    assert_eq!(browser.evaluate("document.querySelectorAll('.grid td a').length"), 200);

    let times = sorted_by(&mut browser, 3);
    let times: Vec<_> = times.iter().map(|text| seconds(text)).collect();
    assert!(times.is_sorted_by(|a, b| a >= b) && times[0] > 100.0 * times[times.len() - 1], "{times:?}");
    assert!(sorted_by(&mut browser, 3).iter().map(|text| seconds(text)).is_sorted());
    let names = sorted_by(&mut browser, 0);
    assert!(names.iter().filter_map(|name| name.to_lowercase().chars().next()).is_sorted(), "{names:?}");

    let link = "{ const link = document.querySelector('.grid td a'), target = document.querySelector(link.hash);
                  target.open = false; link.click(); target.open }";
    assert_eq!(browser.evaluate(link), true);

    let mut colours = |scheme: &str| {
        browser.call(
            "Emulation.setEmulatedMedia",
            json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
        );
        let red = browser
            .evaluate("['color', 'backgroundColor'].map(of => +getComputedStyle(document.body)[of].match(/\\d+/))");
        serde_json::from_value::<[u8; 2]>(red).unwrap()
    };
    assert!(matches!((colours("light"), colours("dark")), ([..60, 200..=255], [200..=255, ..60])));

    browser.call("Emulation.setScriptExecutionDisabled", json!({"value": true}));
    assert_sound(&mut browser, &sandbox, "matrix");
    assert_eq!(browser.evaluate("document.querySelectorAll('button').length"), 0);
    assert!(browser.evaluate("document.body.innerText").as_str().unwrap().contains("aten::addmm"));
}
