//! An ACP connection as a value: lines go in; reports and frames come out.
//!
//! Its [`State`] is committed with the reports, and what it does depends on nothing else, so
//! reading the spool again after a crash makes the same reports and the same numbered frames.
//!
//! The files here handle what comes in. Those of the same names beside this directory have the values
//! and the parsers, and know nothing of a connection.

mod edit_check;
mod handshake;
mod messages;
mod questions;
mod settings;
mod subagents;
mod tools;
mod updates;

use std::collections::VecDeque;

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use super::{
    agreement::Agreement,
    chunks::FrameTemplate,
    edit_check::FileRequest,
    envelope::{Envelope, find_frame},
    failure::{RpcError, Signs, add_length_hint},
    frames::{self, METHOD_NOT_FOUND, Purpose},
    handshake::{Phase, Setup},
    lines::{self, Line},
    messages::Said,
    open_tool::OpenTool,
    questions::METHOD as ELICITATION,
    replay::Replay,
    subagents::Subagent,
};
use crate::model::{EventKind, Time, TurnStatus, head, limits, report::Report, tail};

/// The shell agent's name for itself.
const SHELL: &str = "hostler-shell";
const STDERR_TAIL_BYTES: usize = 2048;
const STRAY_LINE_BYTES: usize = 2048;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct State {
    pub phase: Phase,
    /// The number of the frame whose answer ends this phase.
    pub phase_frame: u64,
    pub agreement: Agreement,
    /// The number of the last frame made here.
    pub frames: u64,
    pub open_tools: VecDeque<OpenTool>,
    pub signs: Signs,
    pub said: Said,
    /// The newest first.
    pub subagents: Vec<Subagent>,
    /// How many updates of a replay have come.
    pub replayed: u64,
    /// The profile's way to log in has been tried.
    pub has_authenticated: bool,
    /// The keeper was told to close, so no reply completes a turn any more.
    pub cut_off: bool,
    pub stderr_tail: String,
    diagnostic_bytes: usize,
}

pub struct Connection {
    pub state: State,
    /// None if the keeper, which holds it, is gone.
    pub setup: Option<Setup>,
    pub replay: Option<Replay>,
    pub now: Time,
    pub reports: Vec<Report>,
    pub outbox: Vec<(u64, Vec<u8>)>,
    /// The requests in `reports` whose paths are still to be checked.
    pub(super) file_requests: Vec<FileRequest>,
    pub(super) last_chunk: Option<FrameTemplate>,
    /// The answer to a load whose replay is late.
    pub(super) loaded: Value,
}

impl Connection {
    pub fn new(state: State, setup: Option<Setup>, replay: Option<Replay>, now: Time) -> Self {
        // No checkpoint falls inside a replay, so from a later phase none is to come.
        let may_replay =
            matches!(state.phase, Phase::Silent | Phase::Greeting | Phase::Authenticating);
        let replay = replay.filter(|_| may_replay);
        let mut connection = Self {
            state,
            setup,
            replay,
            now,
            reports: Vec::new(),
            outbox: Vec::new(),
            file_requests: Vec::new(),
            last_chunk: None,
            loaded: Value::Null,
        };
        connection.greet();
        connection
    }

    /// What a replay has shown so far is only in memory, so nothing is committed during one.
    pub fn can_checkpoint(&self) -> bool {
        match self.state.phase {
            Phase::Resuming => self.replay.is_none(),
            Phase::AwaitingReplay => false,
            _ => true,
        }
    }

    pub fn on_line(&mut self, line: Line<'_>) {
        let Line::Whole(line) = line else {
            let limit = limits::FRAME_BYTES >> 20;
            return self
                .warn("frame_skipped", format!("a frame of more than {limit} MiB was skipped"));
        };
        if self.on_templated_chunk(line) {
            return;
        }
        let line = lines::repair(line);
        let Some((before, frame, after)) = find_frame(&line) else { return self.on_stray(&line) };
        self.on_stray(before);
        self.on_frame(frame, &line[before.len()..line.len() - after.len()]);
        self.on_stray(after);
    }

    fn on_frame(&mut self, frame: Envelope<'_>, source: &str) {
        let params = frame.params.map_or("null", RawValue::get);
        match (frame.method.as_deref(), frame.id.map(RawValue::get)) {
            (Some("session/update"), None) => self.on_update(params, source),
            (Some("$/cancel_request"), None) => {
                let params: Value = serde_json::from_str(params).unwrap_or_default();
                self.reports.push(Report::Withdrawn { request: params["requestId"].to_string() });
            }
            (Some("session/request_permission"), Some(id)) => {
                self.on_permission_request(id, params)
            }
            (Some(ELICITATION), Some(id)) => self.on_elicitation(id, params),
            (Some("elicitation/complete"), None) => self.on_elicitation_complete(params),
            (Some("_claude/sdkMessage"), None) => self.on_claude_message(params),
            (Some(_), Some(id)) => self.refuse(id, METHOD_NOT_FOUND, "Method not found"),
            (None, Some(id)) => {
                let result = match frame.error {
                    Some(error) => Err(RpcError::parse(error.get())),
                    None => serde_json::from_str(frame.result.map_or("null", RawValue::get))
                        .map_err(|error| RpcError::unreadable(&error)),
                };
                self.on_response(id, result);
            }
            (_, None) => {}
        }
    }

    fn on_response(&mut self, id: &str, result: Result<Value, RpcError>) {
        match Purpose::of(id) {
            Some(Purpose::Handshake(frame)) if frame == self.state.phase_frame => {
                self.on_handshake(result)
            }
            Some(Purpose::Prompt(turn)) if !self.state.cut_off => self.on_answered(turn, result),
            Some(Purpose::Set(setting, _)) => self.on_set(setting.key(), result),
            Some(Purpose::SetOption(_)) => self.on_set("setting", result),
            Some(Purpose::Steer(turn)) => {
                let is_taken = |answer: Value| {
                    matches!(answer["outcome"].as_str(), Some("injected" | "startedNewTurn"))
                };
                let taken = result.is_ok_and(is_taken);
                self.reports.extend(turn.try_into().map(|turn| Report::Steered { turn, taken }));
            }
            _ => {}
        }
    }

    fn on_answered(&mut self, turn: u64, result: Result<Value, RpcError>) {
        self.state.said.message = None;
        let signs = std::mem::take(&mut self.state.signs);
        // Many commands print nothing, but a model always says something.
        let is_empty = !signs.has_output && self.state.agreement.name != SHELL;
        let mut outcome = Box::new(signs.outcome(result, self.login_hint(), self.now));
        if let (Some(error), Some(setup)) = (&mut outcome.error, &self.setup) {
            add_length_hint(error, &setup.session_name);
        }
        if is_empty && outcome.status == TurnStatus::Completed {
            self.emit(EventKind::notice(
                "empty_turn",
                "the agent ended the turn without any output",
            ));
        }
        self.reports.extend(turn.try_into().map(|turn| Report::Answered { turn, outcome }));
    }

    pub fn refuse(&mut self, id: &str, code: i64, message: &str) {
        self.state.frames += 1;
        self.outbox.push((self.state.frames, frames::refusal(id, code, message)));
    }

    pub fn on_stderr(&mut self, bytes: &[u8]) {
        let text = String::from_utf8_lossy(bytes);
        let kept = &mut self.state.stderr_tail;
        *kept += tail(&text, STDERR_TAIL_BYTES);
        *kept = tail(kept, STDERR_TAIL_BYTES).to_owned();
        self.diagnose(&text);
    }

    fn on_stray(&mut self, text: &str) {
        if !text.trim().is_empty() {
            self.diagnose(&format!("{}\n", head(text, STRAY_LINE_BYTES)));
        }
    }

    fn diagnose(&mut self, text: &str) {
        if !self.spend_on_diagnostics(text.len()) {
            return;
        }
        match self.reports.last_mut() {
            Some(Report::Event(EventKind::Diagnostic { text: earlier })) => *earlier += text,
            _ => self.emit(EventKind::Diagnostic { text: text.to_owned() }),
        }
    }

    /// A notice that an agent can cause without end, and which therefore counts as a diagnostic.
    pub fn warn(&mut self, code: &str, message: String) {
        if self.spend_on_diagnostics(message.len()) {
            self.emit(EventKind::notice(code, message));
        }
    }

    fn spend_on_diagnostics(&mut self, bytes: usize) -> bool {
        let spent = self.state.diagnostic_bytes;
        self.state.diagnostic_bytes = spent.saturating_add(bytes);
        let has_room = self.state.diagnostic_bytes <= limits::DIAGNOSTIC_BYTES;
        if !has_room && spent <= limits::DIAGNOSTIC_BYTES {
            let text = "[the rest of this run's diagnostics is not stored]\n".to_owned();
            self.emit(EventKind::Diagnostic { text });
        }
        has_room
    }

    pub fn emit(&mut self, kind: EventKind) {
        self.reports.push(Report::Event(kind));
    }
}
