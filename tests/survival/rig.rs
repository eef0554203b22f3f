//! The steps and checks that these tests share.

use std::path::{Path, PathBuf};
use std::process::Command;

use rustix::process::Signal;
use serde_json::Value;

use crate::support::{Process, Running, Sandbox, eventually, system_tool, write_file};

const QUICK_CLOSE: &str = "close_grace = '300ms'";

/// The processes of a session's latest run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tree {
    pub keeper: Process,
    pub agent: Process,
}

/// Holds a turn of the shell agent until the test opens it.
pub struct Gate(pub PathBuf);

impl Gate {
    pub fn wait(&self) -> String {
        format!("until [ -e '{}' ]; do sleep 0.02; done", self.0.display())
    }

    /// Opens it from inside a turn, for the test to wait on.
    pub fn open_command(&self) -> String {
        format!(": > '{}'", self.0.display())
    }

    pub fn open(&self) {
        write_file(&self.0, "");
    }

    #[track_caller]
    pub fn until_open(&self) {
        eventually(&self.0.to_string_lossy(), || self.0.exists().then_some(()));
    }
}

impl Sandbox {
    /// A sandbox with this configuration, whose runs get little time to close.
    pub fn quick(toml: &str) -> Self {
        let sandbox = Self::new();
        sandbox.configure_quick(toml);
        sandbox
    }

    pub fn configure_quick(&self, toml: &str) {
        self.configure(&format!("{QUICK_CLOSE}\n{toml}"));
    }

    pub fn gate(&self, name: &str) -> Gate {
        Gate(self.root.join(name))
    }

    /// Creates a session, and returns once its first turn is accepted.
    #[track_caller]
    pub fn begin(&self, agent: &str, name: &str, prompt: &str) {
        self.hostler(&["run", "--here", "--detach", "-a", agent, "-n", name, prompt]).ok();
    }

    /// Creates a session, and returns the reply to its first turn.
    #[track_caller]
    pub fn complete(&self, agent: &str, name: &str, prompt: &str) -> String {
        self.hostler(&["run", "--here", "-a", agent, "-n", name, prompt]).ok().stdout
    }

    /// Creates a shell session whose turn goes on until the gate opens, and then says "done".
    #[track_caller]
    pub fn begin_held(&self, name: &str) -> (Tree, Gate) {
        let gate = self.gate(&format!("{name}.gate"));
        self.begin("shell", name, &format!("echo held; {}; echo done", gate.wait()));
        self.follow(name).until_text("held\n");
        (self.tree(name), gate)
    }

    #[track_caller]
    pub fn reply(&self, session: &str, prompt: &str) -> String {
        self.hostler(&["send", session, prompt]).ok().stdout.trim_end().to_owned()
    }

    #[track_caller]
    pub fn enqueue(&self, session: &str, prompt: &str) {
        self.hostler(&["send", "--detach", session, prompt]).ok();
    }

    #[track_caller]
    pub fn text(&self, session: &str) -> String {
        self.hostler(&["logs", session, "--text"]).ok().stdout
    }

    #[track_caller]
    pub fn tree(&self, session: &str) -> Tree {
        let run = self.each(session, "runs", None).pop().expect("the session has had no run");
        Tree { keeper: Process::of(&run["keeper_pid"]), agent: Process::of(&run["pid"]) }
    }

    #[track_caller]
    pub fn statuses(&self, session: &str) -> Vec<Value> {
        self.each(session, "turns", Some("status"))
    }

    /// A null for a run that is not confirmed gone.
    #[track_caller]
    pub fn proofs(&self, session: &str) -> Vec<Value> {
        self.each(session, "runs", Some("proof"))
    }

    #[track_caller]
    fn each(&self, session: &str, list: &str, field: Option<&str>) -> Vec<Value> {
        let shown = self.show(session);
        let items = shown[list].as_array().unwrap().iter();
        items.map(|item| field.map_or(item, |field| &item[field]).clone()).collect()
    }

    /// The prompts that scripted agents got, without what Hostler put ahead of them.
    pub fn prompts(&self) -> Vec<Value> {
        let text = |call: Value| call["prompt"].as_array().unwrap().last().unwrap()["text"].clone();
        self.received("session/prompt").into_iter().map(text).collect()
    }

    /// Returns the first entry of the scripted agents' trace that matches.
    #[track_caller]
    pub fn until_traced(&self, matches: impl Fn(&Value) -> bool) -> Value {
        eventually("an entry in the trace", || self.trace().into_iter().find(&matches))
    }

    /// A prompt for the scripted agent that leaves one tagged child of each kind.
    pub fn spawning(&self, kinds: &[&str]) -> String {
        kinds.iter().map(|kind| format!("spawn {kind} {}\n", self.tag)).collect()
    }

    /// A tagged process that is the test's own child, and no run's.
    pub fn bystander(&self) -> Running {
        let mut command = Command::new(system_tool("sh"));
        command.env_clear().args(["-c", "echo up; read -r _", &self.tag]);
        let mut bystander = Running::spawn(&mut command);
        bystander.line();
        bystander
    }

    /// Runs the daemon as the test's child, and returns once it serves.
    pub fn serve(&self) -> Running {
        let mut serving = self.spawn(&["serve", "--json"]);
        serving.line();
        serving
    }

    pub fn database(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.hostler_home.join("hostler.db")).unwrap()
    }

    #[track_caller]
    pub fn assert_only_the_daemon_runs(&self) {
        let daemon = self.daemon();
        let left = self.processes().into_iter().filter(|process| *process != daemon);
        let left: Vec<_> = left.map(Process::arguments).collect();
        assert!(left.is_empty(), "left running: {left:#?}");
    }
}

/// Kills them as if in one instant: none gets to react to another's death.
pub fn kill_together(processes: &[Process]) {
    processes.iter().for_each(|process| process.signal(Signal::STOP));
    processes.iter().for_each(|process| process.kill());
}

/// Through `cp`: a file that one thread writes while another forks is busy, and cannot be run.
pub fn copy_program(from: impl AsRef<Path>, to: &Path) {
    let mut command = Command::new(system_tool("cp"));
    command.env_clear().arg("--remove-destination").arg(from.as_ref()).arg(to);
    Running::spawn(&mut command).finish().ok();
}

pub fn is_root() -> bool {
    rustix::process::geteuid().is_root()
}

#[track_caller]
pub fn assert_sound(database: &rusqlite::Connection) {
    let verdict: String =
        database.query_row("PRAGMA integrity_check", [], |row| row.get(0)).unwrap();
    assert_eq!(verdict, "ok");
}
