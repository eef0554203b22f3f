//! The official ACP client, as an editor whose agent is `hostler acp`.

use std::ops::{Deref, DerefMut};

use serde_json::{Value, json};

use super::client::Driven;
use crate::support::Sandbox;

pub struct Editor {
    client: Driven,
    cwd: Value,
    pub session: String,
}

impl Deref for Editor {
    type Target = Driven;

    fn deref(&self) -> &Driven {
        &self.client
    }
}

impl DerefMut for Editor {
    fn deref_mut(&mut self) -> &mut Driven {
        &mut self.client
    }
}

impl Editor {
    /// Initialized, with no session.
    pub fn start(sandbox: &Sandbox, agent: &str) -> Self {
        Self::that_can(sandbox, agent, json!({"session": {"notices": {}}}))
    }

    pub fn that_can(sandbox: &Sandbox, agent: &str, can: Value) -> Self {
        let mut client = sandbox.drive("acp.ts", &["hostler", "acp", "--agent", agent]);
        let greeting =
            client.call("initialize", json!({"protocolVersion": 1, "clientCapabilities": can}));
        assert_eq!(greeting["protocolVersion"], 1);
        Self { client, cwd: json!(sandbox.repo), session: String::new() }
    }

    /// With a new session of the scripted agent.
    pub fn new(sandbox: &Sandbox) -> Self {
        let mut editor = Self::start(sandbox, "scripted");
        editor.create(json!([]));
        editor
    }

    #[track_caller]
    pub fn create(&mut self, servers: Value) -> Value {
        let answer =
            self.client.call("session/new", json!({"cwd": self.cwd, "mcpServers": servers}));
        self.session = answer["sessionId"].as_str().unwrap().to_owned();
        answer
    }

    /// `method` is `session/load` or `session/resume`.
    #[track_caller]
    pub fn open(&mut self, method: &str, session: &str, servers: Value) -> Value {
        self.session = session.to_owned();
        self.client
            .call(method, json!({"sessionId": session, "cwd": self.cwd, "mcpServers": servers}))
    }

    pub fn send(&mut self, text: &str) -> u64 {
        let prompt = json!({"sessionId": self.session, "prompt": [{"type": "text", "text": text}]});
        self.client.begin("session/prompt", prompt)
    }

    /// The reply of a turn that must end well. What was seen before it is forgotten.
    #[track_caller]
    pub fn prompt(&mut self, text: &str) -> String {
        self.seen.clear();
        let id = self.send(text);
        assert_eq!(self.result(id), json!({"stopReason": "end_turn"}));
        self.text("agent_message_chunk")
    }

    #[track_caller]
    pub fn until_text(&mut self, text: &str) {
        self.until(|report| {
            report["update"]["sessionUpdate"] == "agent_message_chunk"
                && report["update"]["content"]["text"].as_str().unwrap().contains(text)
        });
    }

    pub fn updates(&self, kind: &str) -> Vec<&Value> {
        let updates = self.seen.iter().map(|report| &report["update"]);
        updates.filter(|update| update["sessionUpdate"] == kind).collect()
    }

    pub fn text(&self, kind: &str) -> String {
        self.updates(kind)
            .iter()
            .map(|update| update["content"]["text"].as_str().unwrap())
            .collect()
    }

    /// Closes the agent's input, which it must take as the sign to exit. Returns the session.
    #[track_caller]
    pub fn quit(self) -> String {
        // The SDK reports there what it cannot parse.
        assert_eq!(self.client.script.finish().ok().stderr, "");
        self.session
    }
}
