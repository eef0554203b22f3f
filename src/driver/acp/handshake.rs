//! From `initialize` to an open conversation: resumed, loaded or new.

use std::{collections::BTreeMap, path::PathBuf};

use agent_client_protocol_schema::v1::InitializeResponse;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    connection::Connection,
    edit_check::Launched,
    failure::RpcError,
    frames::{self, Purpose},
    settings::Offer,
};
use crate::{
    driver::Opening,
    model::{
        Code, Error, EventKind, McpServer, Prepared, Settings,
        record::{Conversation, Evidence},
        report::Report,
    },
};

const PROTOCOL_VERSION: u64 = 1;

/// What the handshake needs. It may hold secrets, so the keeper holds it in memory.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Setup {
    pub cwd: PathBuf,
    pub mcp: BTreeMap<String, McpServer>,
    pub resume: Option<Conversation>,
    pub wants_replay: bool,
    pub login: Option<String>,
    pub session_name: String,
    pub launched: Launched,
}

impl Setup {
    pub fn new(prepared: &Prepared, opening: &Opening) -> Self {
        Self {
            cwd: prepared.cwd.clone(),
            mcp: prepared.mcp.clone(),
            resume: opening.resume.clone(),
            wants_replay: opening.lost.is_some() || opening.known.is_some(),
            login: prepared.login.clone(),
            session_name: opening.session_name.clone(),
            launched: Launched::new(prepared),
        }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Phase {
    #[default]
    Silent,
    Greeting,
    Creating,
    /// Whatever the agent says of the conversation now is a replay.
    Resuming,
    Ready,
    Failed,
}

/// What the agent has told us about how to address it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Agreement {
    pub conversation: String,
    pub takes_images: bool,
    pub takes_audio: bool,
    pub takes_resources: bool,
    pub takes_http_mcp: bool,
    pub resumable: bool,
    pub modes: Offer,
    pub models: Offer,
    /// The names of the ways to log in that it lists.
    pub logins: Vec<String>,
}

impl Connection {
    pub(super) fn greet(&mut self) {
        if self.state.phase != Phase::Silent {
            return;
        }
        let client = json!({"name": "hostler", "version": env!("CARGO_PKG_VERSION")});
        let params = json!({"protocolVersion": PROTOCOL_VERSION, "clientCapabilities": {}, "clientInfo": client});
        self.ask(Phase::Greeting, "initialize", params);
    }

    fn ask(&mut self, phase: Phase, method: &str, params: Value) {
        self.state.frames += 1;
        let number = self.state.frames;
        (self.state.phase, self.state.phase_frame) = (phase, number);
        self.outbox.push((number, frames::request(Purpose::Handshake(number), method, params)));
    }

    pub(super) fn on_handshake(&mut self, result: Result<Value, RpcError>) {
        // With the keeper gone there is no setup, and no run to make ready.
        let Some(setup) = self.setup.clone() else {
            self.state.phase = Phase::Failed;
            return;
        };
        match (self.state.phase, result) {
            (Phase::Greeting, Ok(answer)) => self.on_greeted(&setup, answer),
            (Phase::Creating, Ok(answer)) => match answer["sessionId"].as_str() {
                Some(id) => self.become_ready(id, false, &answer),
                None => self.fail(Error::new(Code::AgentError, "the agent gave its session no id")),
            },
            (Phase::Resuming, Ok(answer)) => {
                self.reports
                    .extend(self.replay.take().into_iter().flat_map(|replay| replay.finish()));
                self.become_ready(
                    setup.resume.as_ref().map_or("", |known| &known.id),
                    true,
                    &answer,
                );
            }
            (Phase::Resuming, Err(error)) if !error.asks_for_login() => {
                self.on_resume_refused(&setup, &error.describe())
            }
            (Phase::Greeting | Phase::Creating | Phase::Resuming, Err(error)) => {
                self.fail(error.classify(self.login_hint(), self.now));
            }
            (Phase::Silent | Phase::Ready | Phase::Failed, _) => {}
        }
    }

    fn on_greeted(&mut self, setup: &Setup, answer: Value) {
        let version = answer["protocolVersion"].clone();
        let answer = serde_json::from_value::<InitializeResponse>(answer);
        let Some(answer) = answer.ok().filter(|_| version == PROTOCOL_VERSION) else {
            let message =
                format!("the agent answered with ACP version {version}; Hostler speaks version 1");
            return self.fail(Error::new(Code::AgentError, message));
        };
        let can = answer.agent_capabilities;
        let (loads, resumes) = (can.load_session, can.session_capabilities.resume.is_some());
        self.state.agreement = Agreement {
            takes_images: can.prompt_capabilities.image,
            takes_audio: can.prompt_capabilities.audio,
            takes_resources: can.prompt_capabilities.embedded_context,
            takes_http_mcp: can.mcp_capabilities.http,
            resumable: loads || resumes,
            logins: answer
                .auth_methods
                .iter()
                .take(4)
                .map(|method| method.name().to_owned())
                .collect(),
            ..Agreement::default()
        };
        self.reports.push(Report::Greeted);
        for (name, _) in setup
            .mcp
            .iter()
            .filter(|(_, server)| !self.state.agreement.takes(server))
            .collect::<Vec<_>>()
        {
            let message =
                format!("MCP server `{name}` is left out: the agent takes none over HTTP");
            self.emit(EventKind::notice("launch", message));
        }
        let Some(known) = &setup.resume else { return self.create(setup) };
        let method = match (loads, resumes) {
            (true, _) if setup.wants_replay || !resumes => "session/load",
            (_, true) => "session/resume",
            _ => return self.on_resume_refused(setup, "it offers neither resume nor load"),
        };
        self.replay.take_if(|_| method != "session/load");
        let mut params = self.place(setup);
        params["sessionId"] = known.id.as_str().into();
        self.ask(Phase::Resuming, method, params);
    }

    fn create(&mut self, setup: &Setup) {
        self.replay = None;
        self.ask(Phase::Creating, "session/new", self.place(setup));
    }

    fn place(&self, setup: &Setup) -> Value {
        let pairs = |map: &BTreeMap<String, String>| -> Value {
            map.iter().map(|(name, value)| json!({"name": name, "value": value})).collect()
        };
        let servers = setup.mcp.iter().filter(|(_, server)| self.state.agreement.takes(server));
        let servers = servers.map(|(name, server)| match server {
            McpServer::Http { url, headers } => {
                json!({"type": "http", "name": name, "url": url, "headers": pairs(headers)})
            }
            McpServer::Stdio { command, env } => {
                let args = command.get(1..).unwrap_or_default();
                json!({"name": name, "command": command.first(), "args": args, "env": pairs(env)})
            }
        });
        json!({"cwd": setup.cwd.to_string_lossy(), "mcpServers": servers.collect::<Value>()})
    }

    /// A conversation that the agent is known to have had is never silently replaced.
    fn on_resume_refused(&mut self, setup: &Setup, why: &str) {
        if setup.resume.as_ref().is_some_and(|known| known.evidence < Evidence::Answered) {
            return self.create(setup);
        }
        let name = &setup.session_name;
        let hint = format!("`hostler send {name} --fresh PROMPT` begins a new one, with a recap");
        let message = format!("the agent would not resume the conversation: {why}");
        self.fail(Error::new(Code::ResumeFailed, message).with_hint(hint));
    }

    fn become_ready(&mut self, conversation: &str, resumed: bool, answer: &Value) {
        self.state.phase = Phase::Ready;
        self.state.agreement.conversation = conversation.to_owned();
        let (mode, model) = self.learn_settings(answer);
        self.reports.push(Report::Ready {
            conversation: conversation.to_owned(),
            resumed,
            resumable: self.state.agreement.resumable,
            current: Settings { mode, model },
        });
    }

    fn fail(&mut self, error: Error) {
        self.state.phase = Phase::Failed;
        self.reports.push(Report::Refused(error));
    }

    pub(super) fn login_hint(&self) -> String {
        let logins = &self.state.agreement.logins;
        match self.setup.as_ref().and_then(|setup| setup.login.as_ref()) {
            Some(command) => format!("log in with `{command}`, then try again"),
            None if logins.is_empty() => {
                "log in with the agent's own command, then try again".into()
            }
            None => format!(
                "log in with the agent's own command ({}), then try again",
                logins.join("; ")
            ),
        }
    }
}

impl Agreement {
    fn takes(&self, server: &McpServer) -> bool {
        self.takes_http_mcp || !matches!(server, McpServer::Http { .. })
    }
}
