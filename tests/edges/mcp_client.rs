//! The official MCP client, connected in each of the ways that there are.

use serde_json::{Map, Value, json};

use super::client::Driven;
use crate::support::Sandbox;

/// The first version with no `initialize`.
pub const STATELESS: Option<&str> = Some("2026-07-28");

pub struct Mcp(pub Driven);

impl Mcp {
    pub fn on_stdio(sandbox: &Sandbox, version: Option<&str>) -> Self {
        let env = json!({"HOSTLER_HOME": sandbox.hostler_home, "FROM_CLIENT": "yes"});
        Self::to(
            sandbox,
            json!({"command": "hostler", "args": ["mcp"], "env": env, "version": version}),
        )
    }

    /// With no `token`, the owner's.
    pub fn over_http(sandbox: &Sandbox, token: Option<&str>, version: Option<&str>) -> Self {
        sandbox.hostler(&["ls"]).ok();
        let owners = std::fs::read_to_string(sandbox.hostler_home.join("token")).unwrap();
        let daemon = sandbox.daemon_info();
        let url =
            format!("{}/v1/mcp?cwd={}", daemon["url"].as_str().unwrap(), sandbox.repo.display());
        Self::to(
            sandbox,
            json!({"url": url, "token": token.unwrap_or(&owners), "version": version}),
        )
    }

    /// Starts the server that the agent of `session` was offered, as Codex would: with no variables
    /// but those listed.
    pub fn as_agent_of(sandbox: &Sandbox, session: &str) -> Self {
        let servers = offered(sandbox, session);
        let server =
            servers.as_array().unwrap().iter().find(|server| server["name"] == "hostler").unwrap();
        let listed = server["env"].as_array().unwrap().iter();
        let env: Map<_, _> = listed
            .map(|pair| (pair["name"].as_str().unwrap().into(), pair["value"].clone()))
            .collect();
        Self::to(sandbox, json!({"command": server["command"], "args": server["args"], "env": env}))
    }

    fn to(sandbox: &Sandbox, server: Value) -> Self {
        Self(sandbox.drive("mcp.ts", &[&server.to_string()]))
    }

    pub fn begin(&mut self, tool: &str, arguments: Value) -> u64 {
        self.0.begin("tools/call", json!({"name": tool, "arguments": arguments}))
    }

    #[track_caller]
    pub fn answer(&mut self, id: u64) -> Value {
        let mut result = self.0.result(id);
        assert_eq!(result["isError"], false, "{result}");
        let text: Value = result["content"][0]["text"].as_str().unwrap().parse().unwrap();
        assert_eq!(text, result["structuredContent"]);
        result["structuredContent"].take()
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, arguments: Value) -> Value {
        let id = self.begin(tool, arguments);
        self.answer(id)
    }

    /// The code of the tool's error.
    #[track_caller]
    pub fn refused(&mut self, tool: &str, arguments: Value) -> Value {
        let id = self.begin(tool, arguments);
        let mut result = self.0.result(id);
        assert_eq!(result["isError"], true, "{result}");
        result["structuredContent"]["error"]["code"].take()
    }

    #[track_caller]
    pub fn start(&mut self, name: &str, prompt: &str) -> Value {
        self.call("start_session", json!({"agent": "scripted", "name": name, "prompt": prompt}))
    }

    #[track_caller]
    pub fn reply(&mut self, session: &str) -> Value {
        let mut waited = self.call("wait_for_session", json!({"session": session}));
        assert_eq!(waited["outcome"], "ended", "{waited}");
        waited["turn"]["reply"].take()
    }
}

/// The MCP servers that a scripted session's agent has.
#[track_caller]
pub fn offered(sandbox: &Sandbox, session: &str) -> Value {
    let workspace = json!(sandbox.workspace(session));
    let mut opened = sandbox.received("session/new").into_iter();
    opened.rfind(|params| params["cwd"] == workspace).unwrap()["mcpServers"].take()
}
