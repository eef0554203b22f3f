//! Profiles of terminal programs, and what the scripted terminal recorded.

use std::fs;

use serde_json::{Value, json};

use crate::support::{Rig, Sandbox, eventually, fixture, json_lines, write_file};

/// `tui` is the scripted terminal, and `acp` the scripted agent with that as its interface.
/// `bash` is interactive, and `sh` runs once for each turn. `profiles` adds more.
pub fn terminals(profiles: &str) -> Rig {
    let sandbox = Sandbox::new();
    let (program, record) = (fixture("scripted_terminal.py"), sandbox.root.join("typed"));
    let history = sandbox.root.join("scripted/{{conversation}}.jsonl");
    let tui = json!(["python3", program, "--record", record]);
    let first = json!(["python3", program, "--record", record, "{{prompt}}"]);
    let takeover = json!(["python3", program, "--record", record, "--history", history]);
    let acp = sandbox.scripted_profile("acp", &["--list"]);
    sandbox.configure(&format!(
        r#"
        close_grace = "300ms"
        [agents.tui]
        runtime = "pty"
        command = {tui}
        [agents.first]
        runtime = "pty"
        command = {first}
        interactive = true
        [agents.bash]
        runtime = "pty"
        command = "bash --norc"
        env = {{ PS1 = "$ " }}
        [agents.sh]
        runtime = "pty"
        command = ["sh", "-c", "{{{{prompt}}}}"]
        {acp}takeover = {takeover}
        {profiles}
        "#
    ));
    Rig::of(sandbox, "tui")
}

/// The prompts that the scripted terminal has taken, once there are `count` or more.
#[track_caller]
pub fn typed(rig: &Rig, count: usize) -> Vec<Value> {
    eventually("prompts to arrive", || {
        let text = fs::read_to_string(rig.root.join("typed")).ok()?;
        Some(json_lines(text.rsplit_once('\n')?.0)).filter(|typed| typed.len() >= count)
    })
}

/// Has the scripted terminal read on after `deaf`.
pub fn let_it_read(rig: &Rig) {
    write_file(&rig.root.join("typed.go"), "");
}

/// Over 20 KB, in lines that all differ.
pub fn long_prompt() -> String {
    let lines: Vec<_> = (0..400).map(|line| format!("{line}\t{}", "é—x ".repeat(7))).collect();
    lines.join("\n") + "end"
}
