//! The scripted agent's profile, and what it recorded. Its commands are listed in its `--help`.

use std::fs;
use std::path::PathBuf;

use serde_json::{Value, json};

use super::{Sandbox, fixture, json_lines};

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

    fn trace_path(&self) -> PathBuf {
        self.root.join("trace.jsonl")
    }
}
