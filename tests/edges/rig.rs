//! A sandbox with a network of its own, and the scripts in `clients` that tests work.

use std::ops::Deref;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::network::Network;
use crate::support::{Running, Sandbox};

/// The installer alone keeps the caller's environment and network, to reach the registry.
static INSTALLED: LazyLock<PathBuf> = LazyLock::new(|| {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/install-clients");
    let output = Command::new(script).stderr(Stdio::inherit()).output().unwrap();
    assert!(output.status.success(), "{script} failed");
    String::from_utf8(output.stdout).unwrap().trim_end().into()
});

pub struct Rig {
    // Dropped in this order: the sandbox needs the network to stop its daemon.
    pub sandbox: Sandbox,
    _network: Network,
}

impl Deref for Rig {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Rig {
    pub fn new() -> Self {
        let network = Network::new();
        let mut sandbox = Sandbox::new();
        sandbox.wrap(network.enter());
        sandbox.install("node", &INSTALLED.join("node"));
        sandbox.install("acpx", &INSTALLED.join("node_modules/.bin/acpx"));
        Self { sandbox, _network: network }
    }

    pub fn drive(&self, script: &str, args: &[&str]) -> Driven {
        let mut node = self.command("node");
        node.args(["--experimental-strip-types", "--no-warnings"]).arg(INSTALLED.join(script));
        Driven { script: Running::spawn(node.args(args)), calls: 0, seen: Vec::new() }
    }

    /// Whether any file in Hostler's home holds `needle`.
    pub fn stores(&self, needle: &str) -> bool {
        !crate::support::files_holding(&self.hostler_home, needle).is_empty()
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

/// One field of each object in a JSON array.
#[track_caller]
pub fn each(items: &Value, field: &str) -> Vec<Value> {
    items.as_array().expect("an array").iter().map(|item| item[field].clone()).collect()
}
