//! Colours, progress and shell completions.

use std::process::Command;

use crate::sandbox::{Output, Sandbox};

/// One of each source of styled text: clap's help and errors, diagnostics, our errors, and results.
const COMMANDS: [&[&str]; 8] = [
    &["--help"],
    &["run", "--no-such-flag"],
    &["check", "bad.toml"],
    &["run", "no-such-scenario"],
    &["check", "case.toml"],
    &["list"],
    &["torch", "list"],
    &["run", "case.toml"],
];

fn sandbox() -> Sandbox {
    let sandbox = Sandbox::with("iterations = 20\nstep = 'torch.ones(1)'");
    sandbox.write("bad.toml", "stpe = ''");
    sandbox.torchleak(&["torch", "install"]).exits(0);
    sandbox
}

fn shown(command: &mut Command, variables: &[(&str, &str)]) -> String {
    let plain = command.env_remove("NO_COLOR").env_remove("CLICOLOR").env_remove("CLICOLOR_FORCE").env("TERM", "xterm");
    let output = Output::of(plain.envs(variables.iter().copied()));
    output.stdout + &output.stderr
}

/// Moving the cursor ends in another letter than `m`.
fn is_styled(text: &str) -> bool {
    text.split("\x1b[")
        .skip(1)
        .any(|code| code.trim_start_matches(|c: char| c.is_ascii_digit() || c == ';').starts_with('m'))
}

#[test]
fn a_pipe_gets_neither_colour_nor_progress_unless_colour_is_forced() {
    let sandbox = sandbox();
    for arguments in COMMANDS {
        let text = shown(&mut sandbox.command(arguments), &[]);
        assert!(!text.is_empty() && !text.contains(['\x1b', '\r']), "{text:?}");
        assert!(is_styled(&shown(&mut sandbox.command(arguments), &[("CLICOLOR_FORCE", "1")])), "{arguments:?}");
    }
    assert_eq!(sandbox.run(&[]).exits(0).stderr, "");
}

#[test]
#[ignore = "needs python3; .ci/run runs it"]
fn a_terminal_gets_colour_unless_no_color_is_set() {
    let sandbox = sandbox();
    for arguments in COMMANDS {
        let on_terminal = |no_color| {
            let mut command = Command::new("python3");
            command.args(["-c", "import pty, sys; pty.spawn(sys.argv[1:])", env!("CARGO_BIN_EXE_torchleak")]);
            command.args(arguments).current_dir(sandbox.path("")).env_remove("LIBTORCH").env_remove("TORCHLEAK_TORCH");
            is_styled(&shown(&mut command, &[("NO_COLOR", no_color)]))
        };
        assert_eq!([on_terminal(""), on_terminal("1")], [true, false], "{arguments:?}");
    }
}

#[test]
fn every_shell_gets_the_commands_and_flags_but_not_the_hidden_ones() {
    let sandbox = Sandbox::new();
    for shell in ["bash", "zsh", "fish", "elvish", "powershell"] {
        let script = sandbox.torchleak(&["completions", shell]).exits(0).says(&["export", "max-memory"]).stdout;
        assert!(
            !["__worker", "(worker)", "'worker'", "\"worker\""].iter().any(|word| script.contains(word)),
            "{shell}"
        );
    }
    sandbox.torchleak(&["completions", "cmd"]).exits(2).says(&["bash"]);
}

#[test]
#[ignore = "needs bash; .ci/run runs it"]
fn bash_completes_commands_flags_and_values() {
    let script = Sandbox::new().torchleak(&["completions", "bash"]).exits(0).stdout;
    let sandbox = Sandbox::new();
    sandbox.write("completions", script);
    for (words, expected) in [("exp", "export"), ("torch rem", "remove"), ("run --engine p", "python")] {
        let ask = format!(
            "source completions; COMP_WORDS=(torchleak {words}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
            _torchleak torchleak ${{COMP_WORDS[-1]}} ${{COMP_WORDS[-2]}}; echo ${{COMPREPLY[@]}}"
        );
        let output = Output::of(Command::new("bash").args(["-c", &ask]).current_dir(sandbox.path("")));
        assert_eq!(output.exits(0).stdout.trim(), expected);
    }
}
