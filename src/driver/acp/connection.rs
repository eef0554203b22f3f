//! An ACP connection as a value: lines go in; reports and frames come out.
//!
//! Its [`State`] is committed with the reports, and what it does depends on nothing else, so
//! reading the spool again after a crash makes the same reports and the same numbered frames.

use std::{borrow::Cow, collections::VecDeque};

use serde::{Deserialize, Serialize};
use serde_json::{Value, value::RawValue};

use super::{
    chunks::FrameTemplate,
    edit_check::FileRequest,
    failure::{RpcError, Signs},
    frames::{self, METHOD_NOT_FOUND, Purpose},
    handshake::{Agreement, Phase, Setup},
    lines::{self, Line},
    messages::Said,
    questions,
    replay::Replay,
    subagents::Subagent,
    tools::OpenTool,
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

#[derive(Deserialize)]
struct Envelope<'a> {
    jsonrpc: Option<serde::de::IgnoredAny>,
    #[serde(borrow)]
    id: Option<&'a RawValue>,
    #[serde(borrow)]
    method: Option<Cow<'a, str>>,
    #[serde(borrow)]
    params: Option<&'a RawValue>,
    #[serde(borrow)]
    result: Option<&'a RawValue>,
    #[serde(borrow)]
    error: Option<&'a RawValue>,
}

impl Envelope<'_> {
    /// A log line in JSON may have an `id` or a `method` too.
    fn is_frame(&self) -> bool {
        let is_rpc = self.jsonrpc.is_some() || self.params.is_some() || self.result.is_some();
        is_rpc && (self.id.is_some() || self.method.is_some())
    }
}

/// The frame in `line`, with the text before and after it. A banner or a colour code that has no
/// newline of its own shares a line with a frame.
fn find_frame(line: &str) -> Option<(&str, Envelope<'_>, &str)> {
    let from = |start: usize| {
        let (before, rest) = line.split_at(start);
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Envelope<'_>>();
        let value = values.next()?.ok()?;
        Some((before, value, &rest[values.byte_offset()..]))
    };
    // What parses is never searched, since a log line may quote a frame.
    let found = from(line.find('{')?).or_else(|| from(line.find(r#"{"jsonrpc""#)?));
    found.filter(|(_, value, _)| value.is_frame())
}

/// The frame in `line` as a value, if it has one.
pub fn frame_in(line: &[u8]) -> Option<Value> {
    let line = lines::repair(line);
    let (before, _, after) = find_frame(&line)?;
    serde_json::from_str(&line[before.len()..line.len() - after.len()]).ok()
}

/// The JSON of a request's id as `$/cancel_request` is read, so that the two match.
pub fn one_spelling(id: &str) -> String {
    serde_json::from_str::<Value>(id).unwrap_or_default().to_string()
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
            (Some(questions::METHOD), Some(id)) => self.on_elicitation(id, params),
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
        let outcome = Box::new(self.with_hint(signs.outcome(result, self.login_hint(), self.now)));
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
