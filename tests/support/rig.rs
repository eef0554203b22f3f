//! A sandbox with one session, so that a test need not name it or its agent.

use std::fs;
use std::ops::{Deref, DerefMut};
use std::path::Path;

use serde_json::Value;

use super::{Output, Process, Sandbox, write_file, write_program};

pub const SESSION: &str = "s";

pub struct Rig {
    pub sandbox: Sandbox,
    agent: &'static str,
}

impl Deref for Rig {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl DerefMut for Rig {
    fn deref_mut(&mut self) -> &mut Sandbox {
        &mut self.sandbox
    }
}

impl Rig {
    /// For the scripted agent, which gets these flags and the name `mine`.
    pub fn new(flags: &[&str]) -> Self {
        let rig = Self::of(Sandbox::new(), "mine");
        rig.reconfigure("", flags, "");
        rig
    }

    /// For an agent that the sandbox has already.
    pub fn of(sandbox: Sandbox, agent: &'static str) -> Self {
        Self { sandbox, agent }
    }

    /// `settings` begin the configuration, and `profile` goes into the agent's table.
    pub fn reconfigure(&self, settings: &str, flags: &[&str], profile: &str) {
        self.configure(&format!("{settings}\n{}{profile}", self.scripted_profile("mine", flags)));
    }

    /// Has a shell command run ahead of the agent, on the same pipes.
    pub fn launch_after(&self, command: &str) {
        self.script("launcher", &format!("#!/bin/sh\n{command}\nexec \"$@\"\n"));
        let profile = self.scripted_profile("mine", &[]);
        self.configure(&profile.replace("command = [", "command = ['launcher', "));
    }

    /// Creates the session.
    #[track_caller]
    pub fn run(&self, flags: &[&str], prompt: &str) -> Output {
        self.hostler(
            &[&["run", "--agent", self.agent, "--name", SESSION], flags, &[prompt]].concat(),
        )
    }

    #[track_caller]
    pub fn send(&self, flags: &[&str], prompt: &str) -> Output {
        self.hostler(&[&["send", SESSION], flags, &[prompt]].concat())
    }

    /// Creates the session outside a worktree, with its prompt on stdin.
    #[track_caller]
    pub fn run_piped(&self, agent: &str, prompt: &str) -> Output {
        self.spawn(&["run", "--here", "-a", agent, "-n", SESSION, "-"]).feed(prompt).finish()
    }

    #[track_caller]
    pub fn send_piped(&self, prompt: &str) -> Output {
        self.spawn(&["send", SESSION, "-"]).feed(prompt).finish()
    }

    /// Runs a command that takes nothing but the session.
    #[track_caller]
    pub fn act(&self, command: &str) -> Output {
        self.hostler(&[command, SESSION])
    }

    #[track_caller]
    pub fn session(&self) -> Value {
        self.show(SESSION)
    }

    #[track_caller]
    pub fn turn(&self, number: usize) -> Value {
        self.session()["turns"][number - 1].take()
    }

    #[track_caller]
    pub fn runs(&self) -> Vec<Value> {
        self.session()["runs"].as_array().unwrap().clone()
    }

    /// The agent's process in the latest run.
    #[track_caller]
    pub fn program(&self) -> Process {
        Process::of(&self.runs().last().unwrap()["pid"])
    }

    #[track_caller]
    pub fn until_text(&self, text: &str) {
        self.follow(SESSION).until_text(text);
    }

    /// All that the agent has said.
    #[track_caller]
    pub fn text(&self) -> String {
        self.sandbox.text(SESSION)
    }

    #[track_caller]
    pub fn events_of(&self, kind: &str) -> Vec<Value> {
        self.events(SESSION).into_iter().filter(|event| event["kind"] == kind).collect()
    }

    /// The messages of the notices with this code.
    #[track_caller]
    pub fn notices(&self, code: &str) -> Vec<String> {
        let notices = self.events_of("notice").into_iter().filter(|event| event["code"] == code);
        notices.map(|event| event["message"].as_str().unwrap().to_owned()).collect()
    }

    /// A path outside the workspace.
    pub fn file(&self, name: &str) -> String {
        self.root.join(name).to_str().unwrap().to_owned()
    }

    pub fn touch(&self, name: &str) {
        write_file(&self.root.join(name), "");
    }

    /// Puts a script on PATH.
    pub fn script(&self, name: &str, content: &str) {
        write_program(&self.bin.join(name), content);
    }

    /// The most memory that the daemon has had, in MiB.
    pub fn daemon_peak_mib(&self) -> u64 {
        let status = Path::new("/proc").join(self.daemon().pid.to_string()).join("status");
        let status = fs::read_to_string(status).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() / 1024
    }
}
