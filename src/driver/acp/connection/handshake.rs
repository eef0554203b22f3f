//! From `initialize` to an open conversation: resumed, loaded or new.

use std::collections::BTreeMap;

use agent_client_protocol_schema::v1::InitializeResponse;
use serde_json::{Value, json};

use super::Connection;
use crate::{
    driver::acp::{
        agreement::Agreement,
        failure::RpcError,
        frames::{self, Purpose},
        handshake::{PROTOCOL_VERSION, Phase, Setup, hello},
    },
    model::{Code, Error, EventKind, Extras, McpServer, head, record::Evidence, report::Report},
};

const LOAD: &str = "session/load";
/// What Claude Code's adapter calls itself.
const CLAUDE: &str = "@agentclientprotocol/claude-agent-acp";

impl Connection {
    pub(super) fn greet(&mut self) {
        if self.state.phase != Phase::Silent {
            return;
        }
        self.ask(Phase::Greeting, "initialize", hello());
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
                self.loaded = answer;
                if self.state.replayed == 0
                    && self.state.agreement.method_to_resume(&setup) == Some(LOAD)
                {
                    self.state.phase = Phase::AwaitingReplay;
                } else {
                    self.end_replay();
                }
            }
            (Phase::Resuming, Err(error)) if !error.asks_for_login() => {
                self.on_resume_refused(&setup, &error.describe())
            }
            (Phase::Creating | Phase::Resuming, Err(error))
                if error.asks_for_login()
                    && setup.auth_method.is_some()
                    && !self.state.has_authenticated =>
            {
                self.state.has_authenticated = true;
                self.ask(
                    Phase::Authenticating,
                    "authenticate",
                    json!({"methodId": setup.auth_method}),
                );
            }
            (Phase::Authenticating, Ok(_)) => self.open(&setup),
            (Phase::Authenticating, Err(error)) => {
                let message = format!("the agent could not log in: {}", error.describe());
                self.fail(Error::new(Code::AuthRequired, message).with_hint(self.login_hint()));
            }
            (Phase::Greeting | Phase::Creating | Phase::Resuming, Err(error)) => {
                self.fail(error.classify(self.login_hint(), self.now));
            }
            (Phase::Silent | Phase::AwaitingReplay | Phase::Ready | Phase::Failed, _) => {}
        }
    }

    /// The conversation is resumed, and all of its replay has come.
    pub fn end_replay(&mut self) {
        self.reports.extend(self.replay.take().into_iter().flat_map(|replay| replay.finish()));
        let known = self.setup.as_ref().and_then(|setup| setup.resume.as_ref());
        let (id, answer) = (known.map(|known| known.id.clone()), self.loaded.take());
        self.become_ready(&id.unwrap_or_default(), true, &answer);
    }

    fn on_greeted(&mut self, setup: &Setup, answer: Value) {
        let version = answer["protocolVersion"].clone();
        let steers = answer["_meta"]["steering"]["supported"] == true;
        let answer = serde_json::from_value::<InitializeResponse>(answer);
        let Some(answer) = answer.ok().filter(|_| version == PROTOCOL_VERSION) else {
            let message =
                format!("the agent answered with ACP version {version}; Hostler speaks version 1");
            return self.fail(Error::new(Code::AgentError, message));
        };
        let can = answer.agent_capabilities;
        let (loads, resumes) = (can.load_session, can.session_capabilities.resume.is_some());
        let name =
            answer.agent_info.map(|info| head(&info.name, 128).to_owned()).unwrap_or_default();
        let takes_instructions = can.session_capabilities.system_prompt.is_some();
        self.state.agreement = Agreement {
            name: name.clone(),
            takes_directories: can.session_capabilities.additional_directories.is_some(),
            takes_instructions,
            loads,
            resumes,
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
        self.reports.push(Report::Introduced { name, steers, takes_instructions });
        if !setup.extras.directories.is_empty() && !self.state.agreement.takes_directories {
            let message = "the further directories are left out: the agent takes none";
            self.emit(EventKind::notice("launch", message));
        }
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
        self.open(setup);
    }

    fn open(&mut self, setup: &Setup) {
        let Some(known) = &setup.resume else { return self.create(setup) };
        let Some(method) = self.state.agreement.method_to_resume(setup) else {
            return self.on_resume_refused(setup, "it offers neither resume nor load");
        };
        self.replay.take_if(|_| method != LOAD);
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
        let mut place =
            json!({"cwd": setup.cwd.to_string_lossy(), "mcpServers": servers.collect::<Value>()});
        let (agreement, Extras { directories, instructions }) =
            (&self.state.agreement, &setup.extras);
        if agreement.takes_directories && !directories.is_empty() {
            place["additionalDirectories"] =
                directories.iter().map(|it| it.to_string_lossy()).collect();
        }
        if let Some(text) = instructions.as_ref().filter(|_| agreement.takes_instructions) {
            place["systemPrompt"] =
                json!({"mode": "append", "content": [{"type": "text", "text": text}]});
        }
        if agreement.name == CLAUDE {
            place["_meta"] = json!({"claudeCode": {
                // They say when it works without a prompt.
                "emitRawSDKMessages": [{"type": "system", "subtype": "session_state_changed"}],
                // A worktree of its own making is outside the session's workspace.
                "options": {"disallowedTools": ["EnterWorktree", "ExitWorktree"]},
            }});
        }
        place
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
        let current = self.learn_settings(answer);
        self.reports.push(Report::Ready {
            conversation: conversation.to_owned(),
            resumed,
            resumable: self.state.agreement.resumable,
            current,
        });
    }

    fn fail(&mut self, error: Error) {
        self.state.phase = Phase::Failed;
        self.reports.push(Report::Refused(error));
    }

    pub(super) fn login_hint(&self) -> String {
        let name = self.setup.as_ref().map(|setup| &setup.agent_name).filter(|it| !it.is_empty());
        let own = self.setup.as_ref().and_then(|setup| setup.login.as_ref());
        let ours = name.map(|name| format!("`hostler login {name}`"));
        let logins = self.state.agreement.logins.join("; ");
        let how = match (ours, own) {
            (Some(ours), Some(own)) => format!("{ours} or `{own}`"),
            (None, Some(own)) => format!("`{own}`"),
            (_, None) if logins.is_empty() => "the agent's own command".into(),
            (Some(ours), None) => format!("{ours} ({logins})"),
            (None, None) => format!("the agent's own command ({logins})"),
        };
        format!("log in with {how}, then try again")
    }
}

impl Agreement {
    fn method_to_resume(&self, setup: &Setup) -> Option<&'static str> {
        match (self.loads, self.resumes) {
            (true, resumes) if setup.wants_replay || !resumes => Some(LOAD),
            (_, true) => Some("session/resume"),
            _ => None,
        }
    }

    fn takes(&self, server: &McpServer) -> bool {
        self.takes_http_mcp || !matches!(server, McpServer::Http { .. })
    }
}
