//! The `torchleak` package for Python: its functions, its pytest plugin and its magic.

use std::process::Command;

use crate::sandbox::{Output, Sandbox, line_of};
use crate::watch_python::with_packages;

const TORCHLEAK: &str = env!("CARGO_BIN_EXE_torchleak");
const TESTS: &str = include_str!("../programs/leak_tests.py");

/// With the package on its path. The report is wrapped to the terminal, so all blanks become one.
fn run(sandbox: &Sandbox, words: &[&str], variables: &[(&str, &str)]) -> Output {
    let mut command = Command::new(words[0]);
    command.current_dir(sandbox.path("")).args(&words[1..]).env("TMPDIR", sandbox.path(""));
    command.env("PYTHONPATH", concat!(env!("CARGO_MANIFEST_DIR"), "/clients/python"));

    command.env_remove("PYTHONDONTWRITEBYTECODE").env("JUPYTER_DATA_DIR", sandbox.path("jupyter"));
    command.env("IPYTHONDIR", sandbox.path("ipython")).env("PYTEST_PLUGINS", "torchleak._pytest");
    let output = Output::of(command.env("TORCHLEAK", TORCHLEAK).env("TORCHLEAK_BUDGET", "2s").envs(variables.to_vec()));
    let squeeze = |text: &str| Vec::from_iter(text.split_whitespace()).join(" ");
    Output { stdout: squeeze(&output.stdout), stderr: squeeze(&output.stderr), ..output }
}

/// Whether each test ended as its name says.
#[track_caller]
fn assert_as_named(sandbox: &Sandbox, count: usize) {
    let report = sandbox.read("junit.xml");
    let cases = Vec::from_iter(report.split("<testcase ").skip(1));
    for case in &cases {
        let name = case.split(" name=\"").nth(1).unwrap().split('"').next().unwrap();
        assert_eq!(case.contains("<failure"), name.contains("fails"), "{case}");
        assert!(!case.contains("<error") && !case.contains("<skipped"), "{case}");
    }
    assert_eq!(cases.len(), count);
}

#[test]
#[ignore = "needs PyTorch, and pip"]
fn marked_tests_get_their_verdicts_from_plain_pytest() {
    let sandbox = Sandbox::new();
    let python = with_packages(&sandbox, &["pytest==9.2.0", "pytest-xdist==3.9.0"]);
    sandbox.write("leak_tests.py", TESTS);
    let hook = |name| format!("def pytest_session{name}():\n    open('sessions.log', 'a').write('{name} ')\n");
    sandbox.write("conftest.py", hook("start") + &hook("finish"));
    let pytest = [&python, "-m", "pytest", "leak_tests.py", "--junitxml=junit.xml"];
    let from = |comment, holder| format!("leak from line {} of leak_tests.py into `{holder}`", line_of(TESTS, comment));
    run(&sandbox, &[&pytest[..], &["-n2"]].concat(), &[]).exits(1).says(&[
        &from("the loss", "Trainer.history"),
        &from("the float", "leak_tests.SEEN"),
        &from("the outputs", "outputs"),
        &from("the bytes", "Trainer.history"),
        "`trainer.history[*].grad_fn`",
        "the peak is over max_peak",
        "repeat number 2 raised FileExistsError",
        "expected a size",
        "1 != 2",
    ]);
    assert_as_named(&sandbox, 18);
    let sessions = sandbox.read("sessions.log");
    assert_eq!(sessions.matches("start").count(), sessions.matches("finish").count());
    let fixtures = sandbox.read("fixtures.log");
    assert_eq!(fixtures.matches("set up").count(), fixtures.matches("torn down").count());

    // In place, no fixture is set up twice, and what one test has leaked is not in the next one's peak.
    sandbox.write("fixtures.log", "");
    let chosen = ["-k", "training or peak or pytest_keeps or stricter"];
    run(&sandbox, &[&[TORCHLEAK, "watch", "--on-request", "--"], &pytest[..], &chosen].concat(), &[]).exits(1);
    assert_as_named(&sandbox, 6);
    assert_eq!(sandbox.read("fixtures.log").matches("set up").count(), 2);

    let shared = "import os, pytest, torchleak\n@pytest.fixture(scope='session', autouse=True)\n\
        def folder():\n    os.mkdir('data')\n    yield\n    os.rmdir('data')\n\
        def test_first(): pass\n@pytest.mark.no_leak\ndef test_marked(): pass\n\
        def test_asserts(): torchleak.assert_no_leak(list)\ndef test_last(): assert os.path.isdir('data')";
    sandbox.write("test_shared.py", shared);
    run(&sandbox, &[&python, "-m", "pytest", "test_shared.py"], &[]).exits(0).says(&["4 passed"]);

    for missing in ["no-such-torchleak", "true"] {
        let chosen = ["-k", "(training and passes) or unmarked"];
        let output = run(&sandbox, &[&pytest[..], &chosen].concat(), &[("TORCHLEAK", missing)]);
        output.exits(1).says(&["1 failed, 1 passed"]);
    }
}

#[test]
#[ignore = "needs Python"]
fn an_assertion_is_measured_in_a_script_and_under_unittest() {
    let sandbox = Sandbox::new();
    let script = "import torchleak\nkept = []\nfor size in (0, 100):\n    \
        torchleak.assert_no_leak(lambda: size and kept.append(bytes(size)))\n    print('clean', len(kept))";
    sandbox.write("script.py", script);
    run(&sandbox, &["python3", "script.py"], &[]).exits(1).says(&["clean 0", "from line 4 of script.py into `kept`"]);
    run(&sandbox, &[TORCHLEAK, "watch", "--on-request", "--", "python3", "-X", "dev", "script.py"], &[])
        .exits(3)
        .says(&["cannot be counted"]);

    let test = "import unittest, torchleak\nclass Test(unittest.TestCase):\n    \
        def test_a(self):\n        open('once', 'x').close()\n    \
        def test_b(self):\n        torchleak.assert_no_leak(list)\n        open('log', 'a').write('after')\n    \
        def test_c(self):\n        open('log', 'a').write(' last')";
    sandbox.write("test_it.py", test);
    run(&sandbox, &["python3", "-m", "unittest"], &[]).exits(0).says(&["Ran 3 tests"]);
    assert_eq!(sandbox.read("log"), "after last");

    let saves = "import os, torchleak\nopen('saved', 'w').write(str(os.getpid()))\ntry: torchleak.assert_no_leak(list)\n\
        finally: print('is mine:', open('saved').read() == str(os.getpid()))";
    // Without Landlock, all that can be done is to say so.
    let said = run(&sandbox, &["python3", "-c", saves], &[]);
    assert!(
        said.stdout == "is mine: True" && said.stderr.contains("--on-request") || said.stderr.contains("files again")
    );

    let frozen = "import sys, time, torchleak\nfor module in list(sys.modules.values()):\n    \
        if getattr(module, 'monotonic', 0): module.monotonic = lambda: 1.0\n\
        torchleak.assert_no_leak(list)\nkept = []\ntorchleak.assert_no_leak(lambda: kept.append(bytes(99)))";
    run(&sandbox, &[TORCHLEAK, "watch", "--on-request", "--", "python3", "-c", frozen], &[]).exits(1);
    let forked = "import os, torchleak\nos.wait() if os.fork() else torchleak.assert_no_leak(list)";
    run(&sandbox, &["python3", "-c", forked], &[]).says(&["a worker process cannot be told"]);

    let code = "import torchleak\nasync def step(): pass\ntorchleak.assert_no_leak(step)";
    run(&sandbox, &["python3", "-c", code], &[]).exits(1).says(&["does not run its body"]);
}

#[test]
#[ignore = "needs Python"]
fn a_step_marks_an_iteration_and_alone_does_nothing() {
    let sandbox = Sandbox::new();
    let marked = ["python3", "-c", "import torchleak\nfor _ in range(300): torchleak.step()"];
    run(&sandbox, &marked, &[]).exits(0);
    assert_eq!(
        run(&sandbox, &[&[TORCHLEAK, "watch", "--json", "--"], &marked[..]].concat(), &[]).case()["iterations"],
        300
    );
}

#[test]
#[ignore = "needs PyTorch, and pip"]
fn a_cell_shows_its_finding_and_its_curve_in_the_kernel_that_the_error_names() {
    let sandbox = Sandbox::new();
    let python = with_packages(&sandbox, &["ipykernel", "nbclient"]);
    sandbox.write("notebook.py", include_str!("../programs/notebook.py"));
    let setup = "%load_ext torchleak\nimport torch\nmodel, kept = torch.nn.Linear(64, 64), []";
    let leaks = "%%torchleak\nfor _ in range(400):\n    out = model(torch.ones(64, 64))\n    kept.append(out.detach())\nlen(kept)";
    let clean = "%%torchleak\nfor _ in range(300):\n    model(torch.ones(64, 64))";
    let shown = |kernel, cells: &[&str]| -> Vec<String> {
        let output = run(&sandbox, &[&[&python, "notebook.py", kernel], cells].concat(), &[]).exits(0);
        serde_json::from_str(&output.stdout).unwrap()
    };
    let says =
        |cell: &str, parts: &[&str]| parts.iter().for_each(|part| assert!(cell.contains(part), "{part}: {cell}"));

    says(&shown("python3", &["%load_ext torchleak", leaks])[1], &["-m torchleak.kernel"]);
    run(&sandbox, &[&python, "-m", "torchleak.kernel"], &[]).exits(0);
    let repeated = "%%torchleak --repeat\nkept.append(torch.ones(256))";
    let cells = shown("torchleak", &[setup, leaks, clean, "%%torchleak\n1 / 0", repeated]);
    says(&cells[1], &["16.0 KiB per iteration", "line 3 of Cell In[2]", "`kept`", "<picture> 400"]);
    says(&cells[2], &["No growth over 300 iterations", "<picture>"]);
    says(&cells[3], &["division by zero"]);
    says(&cells[4], &["1,024 B per iteration", "line 2 of Cell In[5]"]);
}
