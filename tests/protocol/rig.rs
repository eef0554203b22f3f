//! One session of the scripted agent.

use std::fs;
use std::ops::Deref;
use std::path::Path;

use serde_json::Value;

use crate::support::{Output, Sandbox, write_file};

pub const SESSION: &str = "s";

pub const FAILED: i32 = 1;
pub const BAD_USAGE: i32 = 2;
pub const REFUSED: i32 = 3;
pub const NEEDS_A_PERSON: i32 = 5;
pub const USAGE_LIMIT: i32 = 75;
pub const CANCELLED: i32 = 130;

pub struct Rig(pub Sandbox);

impl Deref for Rig {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

impl Rig {
    /// The agent gets these flags.
    pub fn new(flags: &[&str]) -> Self {
        let rig = Self(Sandbox::new());
        rig.reconfigure("", flags, "");
        rig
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
        self.hostler(&[&["run", "--agent", "mine", "--name", SESSION], flags, &[prompt]].concat())
    }

    #[track_caller]
    pub fn send(&self, flags: &[&str], prompt: &str) -> Output {
        self.hostler(&[&["send", SESSION], flags, &[prompt]].concat())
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
    pub fn run_count(&self) -> usize {
        self.session()["runs"].as_array().unwrap().len()
    }

    /// All that the agent has said.
    #[track_caller]
    pub fn text(&self) -> String {
        self.hostler(&["logs", SESSION, "--text"]).ok().stdout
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

    /// The last block of each prompt that the agent received, which leaves out any preface.
    pub fn prompts(&self) -> Vec<Value> {
        let last = |params: &Value| params["prompt"].as_array().unwrap().last().cloned().unwrap();
        self.received("session/prompt").iter().map(|params| last(params)["text"].take()).collect()
    }

    /// The methods that the agent was called with, in order.
    pub fn methods(&self) -> Vec<String> {
        let method = |entry: &Value| entry["message"]["method"].as_str().map(str::to_owned);
        self.trace().iter().filter_map(method).collect()
    }

    /// The responses that the agent received.
    pub fn responses(&self) -> Vec<Value> {
        let messages = self.trace().into_iter().map(|mut entry| entry["message"].take());
        messages.filter(|message| message.is_object() && message["method"].is_null()).collect()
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
        crate::support::write_program(&self.bin.join(name), content);
    }

    /// The most memory that the daemon has had, in MiB.
    pub fn daemon_peak_mib(&self) -> u64 {
        let status = Path::new("/proc").join(self.daemon().pid.to_string()).join("status");
        let status = fs::read_to_string(status).unwrap();
        let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap();
        line.trim().trim_end_matches(" kB").parse::<u64>().unwrap() / 1024
    }
}

#[track_caller]
pub fn assert_has(value: &Value, text: &str) {
    assert!(value.as_str().is_some_and(|whole| whole.contains(text)), "no {text:?} in {value}");
}

/// A script of `update` commands.
pub fn updates(updates: &[Value]) -> String {
    updates.iter().map(|update| format!("update {update}\n")).collect()
}
