//! One real agent, its mock model and one session, in an offline sandbox.

use std::ops::Deref;

use super::agent::Agent;
use crate::support::{Rig, Running, Sandbox, fixture};

pub struct Mocked {
    pub agent: Agent,
    pub model_url: String,
    pub rig: Rig,
    _model: Running,
}

impl Deref for Mocked {
    type Target = Rig;

    fn deref(&self) -> &Rig {
        &self.rig
    }
}

impl Mocked {
    pub fn new(agent: Agent) -> Self {
        let mut sandbox = Sandbox::offline();
        let (model, url) = serve(&sandbox, "mock_model.py", &["--log", "../model.jsonl"]);
        agent.set_up(&mut sandbox, &url);
        Self { agent, model_url: url, rig: Rig::of(sandbox, agent.name()), _model: model }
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
