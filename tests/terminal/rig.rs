//! A sandbox with terminal profiles, and one session in it.

use std::{fs, ops::Deref};

use serde_json::{Value, json};

use crate::support::{Output, Process, Sandbox, eventually, fixture, json_lines, write_file};

pub const CANCELLED: i32 = 130;

pub struct Rig(Sandbox);

impl Deref for Rig {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

impl Rig {
    pub fn new() -> Self {
        Self::with("")
    }

    /// `tui` is the scripted terminal, and `acp` the scripted agent with that as its interface.
    /// `bash` is interactive, and `sh` runs once for each turn.
    pub fn with(profiles: &str) -> Self {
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
        Self(sandbox)
    }

    /// Creates the session `s`, and waits for its first turn.
    #[track_caller]
    pub fn run(&self, agent: &str, prompt: &str) -> Output {
        self.spawn(&["run", "--here", "-a", agent, "-n", "s", "-"]).feed(prompt).finish()
    }

    #[track_caller]
    pub fn begin(&self, agent: &str, prompt: &str) {
        self.hostler(&["run", "--here", "--detach", "-a", agent, "-n", "s", prompt]).ok();
    }

    #[track_caller]
    pub fn send(&self, prompt: &str) -> Output {
        self.spawn(&["send", "s", "-"]).feed(prompt).finish()
    }

    #[track_caller]
    pub fn enqueue(&self, prompt: &str) {
        self.hostler(&["send", "--detach", "s", prompt]).ok();
    }

    /// Runs a command that takes nothing but the session.
    #[track_caller]
    pub fn on(&self, command: &str) -> Output {
        self.hostler(&[command, "s"])
    }

    pub fn text(&self) -> String {
        self.hostler(&["logs", "s", "--text"]).ok().stdout
    }

    pub fn until_text(&self, text: &str) {
        self.follow("s").until_text(text);
    }

    pub fn runs(&self) -> Vec<Value> {
        self.show("s")["runs"].as_array().unwrap().clone()
    }

    pub fn program(&self) -> Process {
        Process::of(&self.runs().last().unwrap()["pid"])
    }

    /// The prompts that the scripted terminal has taken, once there are `count` or more.
    #[track_caller]
    pub fn typed(&self, count: usize) -> Vec<Value> {
        eventually("prompts to arrive", || {
            let text = fs::read_to_string(self.root.join("typed")).ok()?;
            Some(json_lines(text.rsplit_once('\n')?.0)).filter(|typed| typed.len() >= count)
        })
    }

    /// Has the scripted terminal read on after `deaf`.
    pub fn let_it_read(&self) {
        write_file(&self.root.join("typed.go"), "");
    }

    /// The prompts and the agent's text in the transcript, in order.
    pub fn said(&self, session: &str) -> Vec<String> {
        let is_said = |event: &Value| event["kind"] == "prompt" || event["kind"] == "text";
        let said = self.events(session).into_iter().filter(is_said);
        said.map(|event| event["text"].as_str().unwrap().trim().to_owned()).collect()
    }
}

/// Over 20 KB, in lines that all differ.
pub fn long_prompt() -> String {
    let lines: Vec<_> = (0..400).map(|line| format!("{line}\t{}", "é—x ".repeat(7))).collect();
    lines.join("\n") + "end"
}
