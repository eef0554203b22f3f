//! Starting sessions in a sandbox, and reading what became of them.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use super::{Latch, Process, Running, Sandbox, eventually, system_tool};

const QUICK_CLOSE: &str = "close_grace = '300ms'";

/// The processes of a session's latest run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Tree {
    pub keeper: Process,
    pub agent: Process,
}

impl Sandbox {
    /// A sandbox with this configuration, whose runs get little time to close.
    pub fn quick(toml: &str) -> Self {
        let sandbox = Self::new();
        sandbox.configure_quick(toml);
        sandbox
    }

    /// For a test that ends a turn and then looks for processes. A stop does not wait for the turn's
    /// checkpoint, so its git might still run. Outside a repository there is no checkpoint.
    pub fn without_git(self) -> Self {
        if !super::uses_node() {
            std::fs::remove_dir_all(self.repo.join(".git")).unwrap();
        }
        self
    }

    pub fn configure_quick(&self, toml: &str) {
        self.configure(&format!("{QUICK_CLOSE}\n{toml}"));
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

    /// Creates a shell session whose turn goes on until the latch opens, and then says "done".
    #[track_caller]
    pub fn begin_held(&self, name: &str) -> (Tree, Latch) {
        let latch = self.latch(&format!("{name}.latch"));
        self.begin("shell", name, &format!("echo held; {}; echo done", latch.script()));
        self.follow(name).until_text("held\n");
        (self.tree(name), latch)
    }

    /// A session of the `shell` agent whose first turn ran `script`. Returns its worktree.
    #[track_caller]
    pub fn worked(&self, name: &str, script: &str) -> PathBuf {
        self.worked_with(name, &["--agent", "shell"], script)
    }

    #[track_caller]
    pub fn worked_with(&self, name: &str, flags: &[&str], prompt: &str) -> PathBuf {
        self.hostler(&[&["run", "--name", name], flags, &["--", prompt]].concat()).ok();
        self.checkpointed(name)["workspace"]["path"].as_str().unwrap().into()
    }

    /// Sends a turn that must complete, and returns its reply.
    #[track_caller]
    pub fn works_on(&self, name: &str, prompt: &str) -> String {
        let reply = self.hostler(&["send", name, "--", prompt]).ok().stdout;
        self.checkpointed(name);
        reply
    }

    /// A command waits only so long for its turn's checkpoint.
    #[track_caller]
    pub fn checkpointed(&self, name: &str) -> Value {
        eventually("the checkpoint", || {
            Some(self.show(name)).filter(|s| s["checkpointing"] != true)
        })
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

    /// The prompts and the agent's text in the transcript, in order.
    pub fn said(&self, session: &str) -> Vec<String> {
        let is_said = |event: &Value| event["kind"] == "prompt" || event["kind"] == "text";
        let said = self.events(session).into_iter().filter(is_said);
        said.map(|event| event["text"].as_str().unwrap().trim().to_owned()).collect()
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

    /// Whether any file in Hostler's home holds `needle`.
    pub fn stores(&self, needle: &str) -> bool {
        !super::files_holding(&self.hostler_home, needle).is_empty()
    }

    pub fn database(&self) -> rusqlite::Connection {
        rusqlite::Connection::open(self.hostler_home.join("hostler.db")).unwrap()
    }

    #[track_caller]
    pub fn assert_only_the_daemon_runs(&self) {
        let left: Vec<_> = self.left_running().into_iter().map(Process::describe).collect();
        assert!(left.is_empty(), "left running: {left:#?}");
    }

    /// The live processes at this moment, besides the daemon. The daemon's own git commands are
    /// waited for instead, since a stop does not wait for the checkpoint of the turn that it ends.
    #[track_caller]
    pub fn left_running(&self) -> Vec<Process> {
        let daemon = self.daemon();
        let kept = ["runs", "services"].map(|dir| self.hostler_home.join(dir));
        let is_keeper = |process: Process| {
            let names = |dir| process.arguments().iter().any(|it| Path::new(it).starts_with(dir));
            kept.iter().any(names)
        };
        let all: Vec<_> = Process::all_with_parents().collect();
        let parent_of = |child: &Process| {
            let (_, parent) = all.iter().find(|entry| entry.0 == *child)?;
            all.iter().map(|entry| entry.0).find(|process| process.pid == *parent)
        };
        let is_git = |process: &Process| {
            let mut ancestors = std::iter::successors(Some(*process), parent_of);
            ancestors.find(|it| parent_of(it) == Some(daemon)).is_some_and(|top| !is_keeper(top))
        };
        let ours = all.iter().map(|entry| entry.0).filter(|it| it.is_alive() && self.owns(*it));
        let (git, left): (Vec<_>, Vec<_>) =
            ours.filter(|it| *it != daemon && !super::is_link(&it.arguments())).partition(is_git);
        git.into_iter().for_each(Process::wait_gone);
        left
    }
}

#[track_caller]
pub fn assert_sound(database: &rusqlite::Connection) {
    let verdict: String =
        database.query_row("PRAGMA integrity_check", [], |row| row.get(0)).unwrap();
    assert_eq!(verdict, "ok");
}
