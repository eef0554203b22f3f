//! The scripted agent's profile, and what it recorded. Its commands are listed in its `--help`.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::{Sandbox, column, eventually, fixture, json_lines};

impl Sandbox {
    /// An `[agents.NAME]` table for the scripted agent. Keys may be appended to it.
    pub fn scripted_profile(&self, name: &str, flags: &[&str]) -> String {
        let mut command = vec![
            json!(self.bin.join("python3")),
            json!(fixture("scripted_agent.py")),
            json!("--state-dir"),
            json!(self.root.join("scripted")),
            json!("--trace"),
            json!(self.trace_path()),
            json!("--rules"),
            json!(self.rules_path()),
        ];
        command.extend(flags.iter().map(|flag| json!(flag)));
        // A JSON array of strings is TOML too.
        format!("[agents.{name}]\ncommand = {}\n", Value::Array(command))
    }

    /// `{"ns", "pid", "event", "message"}` for each start, message, end of input and SIGTERM.
    pub fn trace(&self) -> Vec<Value> {
        let text = fs::read_to_string(self.trace_path()).unwrap_or_default();
        // An agent may be in the middle of the last line.
        json_lines(text.rsplit_once('\n').map_or("", |(whole, _)| whole))
    }

    /// The parameters of each call of `method` that a scripted agent received, in order.
    pub fn received(&self, method: &str) -> Vec<Value> {
        let calls = self.trace().into_iter().filter(|entry| entry["message"]["method"] == method);
        calls.map(|mut entry| entry["message"]["params"].take()).collect()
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

    /// The text of the last prompt that a scripted agent got.
    pub fn last_prompt(&self) -> String {
        column(&self.received("session/prompt").pop().unwrap()["prompt"], "text").concat()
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

    fn trace_path(&self) -> PathBuf {
        self.root.join("trace.jsonl")
    }
}

/// A script of `update` commands.
pub fn updates(updates: &[Value]) -> String {
    updates.iter().map(|update| format!("update {update}\n")).collect()
}

/// A line of script that sends `update` as the sub-agent whose session has the id `child`.
pub fn update_of(child: &str, update: Value) -> String {
    let params = json!({"sessionId": child, "update": update});
    format!("frame {}\n", json!({"method": "session/update", "params": params}))
}
