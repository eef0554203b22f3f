//! Runs the scripts in `clients`, which make the calls that a test asks for.

use std::path::PathBuf;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::support::{Running, Sandbox, installed_by};

static INSTALLED: LazyLock<PathBuf> = LazyLock::new(|| installed_by("install-clients"));

impl Sandbox {
    /// An offline sandbox that has `node` and `acpx`.
    pub fn with_clients() -> Self {
        let sandbox = Self::offline();
        sandbox.install("node", &INSTALLED.join("node"));
        sandbox.install("acpx", &INSTALLED.join("node_modules/.bin/acpx"));
        sandbox
    }

    pub fn drive(&self, script: &str, args: &[&str]) -> Driven {
        let mut node = self.command("node");
        node.args(["--experimental-strip-types", "--no-warnings"]).arg(INSTALLED.join(script));
        Driven { script: Running::spawn(node.args(args)), calls: 0, seen: Vec::new() }
    }
}

pub struct Driven {
    pub script: Running,
    calls: u64,
    /// Every report read so far.
    pub seen: Vec<Value>,
}

impl Driven {
    /// Returns the call's id.
    pub fn begin(&mut self, method: &str, params: Value) -> u64 {
        self.calls += 1;
        self.script.write_line(json!({"id": self.calls, "method": method, "params": params}));
        self.calls
    }

    /// The first report that matches, read already or still to come.
    #[track_caller]
    pub fn until(&mut self, matches: impl Fn(&Value) -> bool) -> Value {
        loop {
            if let Some(found) = self.seen.iter().find(|report| matches(report)) {
                return found.clone();
            }
            self.seen.push(serde_json::from_str(&self.script.line()).unwrap());
        }
    }

    #[track_caller]
    pub fn result(&mut self, id: u64) -> Value {
        let mut report = self.until(|report| report["id"] == id);
        assert!(report["error"].is_null(), "{report}");
        report["result"].take()
    }

    #[track_caller]
    pub fn error(&mut self, id: u64) -> Value {
        let mut report = self.until(|report| report["id"] == id);
        assert!(report["error"].is_object(), "{report}");
        report["error"].take()
    }

    #[track_caller]
    pub fn call(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params);
        self.result(id)
    }

    #[track_caller]
    pub fn refused(&mut self, method: &str, params: Value) -> Value {
        let id = self.begin(method, params);
        self.error(id)
    }
}
