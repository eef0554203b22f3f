//! One agent, its mock model and one session, in a sandbox with a network of its own.

use serde_json::Value;

use crate::agent::Agent;
use crate::network::Network;
use crate::support::{Output, Running, Sandbox, fixture};

pub const SESSION: &str = "real";
pub const NEEDS_A_PERSON: i32 = 5;

pub struct Rig {
    pub agent: Agent,
    pub model_url: String,
    // Dropped in this order: the sandbox needs the network to stop its daemon.
    pub sandbox: Sandbox,
    _model: Running,
    _network: Network,
}

impl Rig {
    pub fn new(agent: Agent) -> Self {
        let network = Network::new();
        let mut sandbox = Sandbox::new();
        sandbox.wrap(network.enter());
        let (model, url) = serve(&sandbox, "mock_model.py", &["--log", "../model.jsonl"]);
        agent.set_up(&mut sandbox, &url);
        Self { agent, model_url: url, sandbox, _model: model, _network: network }
    }

    /// Creates the session.
    #[track_caller]
    pub fn run(&self, flags: &[&str], prompt: &str) -> Output {
        let run = ["run", "--agent", self.agent.name(), "--name", SESSION];
        self.sandbox.hostler(&[&run, flags, &[prompt]].concat())
    }

    #[track_caller]
    pub fn send(&self, prompt: &str) -> Output {
        self.sandbox.hostler(&["send", SESSION, prompt])
    }

    /// Runs a command that takes nothing but the session.
    #[track_caller]
    pub fn hostler(&self, command: &str) -> Output {
        self.sandbox.hostler(&[command, SESSION])
    }

    #[track_caller]
    pub fn session(&self) -> Value {
        self.sandbox.show(SESSION)
    }
}

/// Starts a mock server, which prints its port once it listens, and returns it with its URL.
pub fn serve(sandbox: &Sandbox, script: &str, args: &[&str]) -> (Running, String) {
    let mut server = Running::spawn(sandbox.command("python3").arg(fixture(script)).args(args));
    let url = format!("http://127.0.0.1:{}", server.line());
    (server, url)
}

/// Has the agent run a command. Codex asks only for one that must leave its own sandbox.
pub fn shell(command: &str) -> String {
    format!("ESCALATE {command}")
}

/// The length of a JSON array.
#[track_caller]
pub fn count(items: &Value) -> usize {
    items.as_array().expect("an array").len()
}
