//! How a turn ended, by every sign that agents give.

use agent_client_protocol_schema::v1::Usage;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::reset_time;
use crate::model::{Code, Error, Time, TokenUsage, TurnStatus, head, record::Outcome};

const AUTH_REQUIRED: i64 = -32000;
const UNEXPLAINED: &str = "the agent reported a system error";
const MESSAGE_BYTES: usize = 2048;

/// Words, in lower case, by which agents and model services name a usage limit.
const LIMIT_PHRASES: [&str; 12] = [
    "usage limit",
    "usage_limit",
    "usagelimit",
    "rate limit",
    "rate_limit",
    "too many requests",
    "quota exceeded",
    "insufficient_quota",
    "resource_exhausted",
    "hit your",
    "out of usage",
    "out of extra usage",
];

/// The same for a login that is missing or has expired, which some send as an internal error.
const LOGIN_PHRASES: [&str; 10] = [
    "401 unauthorized",
    "status: 401",
    "status 401",
    "error: 401",
    "authentication_error",
    "authentication_failed",
    "invalid api key",
    "invalid_api_key",
    "incorrect api key",
    "token has expired",
];

/// The same for a conversation that no longer fits the model's context.
const LENGTH_PHRASES: [&str; 5] = [
    "prompt is too long",
    "context_length_exceeded",
    "context window",
    "maximum context length",
    "exceeds the maximum number of tokens",
];

#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub struct RpcError {
    pub code: i64,
    message: String,
    data: Value,
}

impl RpcError {
    pub fn parse(json: &str) -> Self {
        serde_json::from_str(json).unwrap_or_else(|_| Self::saying(json))
    }

    pub fn unreadable(error: &serde_json::Error) -> Self {
        Self::saying(&format!("its answer cannot be read: {error}"))
    }

    fn saying(message: &str) -> Self {
        Self { message: message.to_owned(), ..Self::default() }
    }

    /// The message, and whatever `data` adds: agents often put the real cause there.
    pub fn describe(&self) -> String {
        let data = &self.data;
        let detail = [data, &data["message"], &data["details"]].into_iter().find_map(Value::as_str);
        let text = match detail {
            Some(detail) if !self.message.contains(detail) => format!("{}: {detail}", self.message),
            None if !data.is_null() && self.message.len() < 20 => {
                format!("{}: {data}", self.message)
            }
            _ if self.message.is_empty() => format!("the agent answered with error {}", self.code),
            _ => self.message.clone(),
        };
        head(text.trim().trim_start_matches("Internal error: "), MESSAGE_BYTES).to_owned()
    }

    fn says(&self, phrases: &[&str]) -> bool {
        let said = format!("{} {}", self.message, self.data).to_lowercase();
        phrases.iter().any(|phrase| said.contains(phrase))
    }

    fn is_usage_limit(&self) -> bool {
        self.code == 429 || self.says(&LIMIT_PHRASES)
    }

    pub fn asks_for_login(&self) -> bool {
        let has_status = self.describe().starts_with("401 ")
            || self.data["details"].as_str().is_some_and(|it| it.starts_with("401 "));
        let is_refused =
            matches!(self.code, AUTH_REQUIRED | 401) || has_status || self.says(&LOGIN_PHRASES);
        (is_refused && !self.is_usage_limit())
            || self.message.starts_with("Missing environment variable")
    }

    pub fn classify(&self, login_hint: String, now: Time) -> Error {
        let said = self.describe();
        if self.asks_for_login() {
            Error::new(Code::AuthRequired, format!("the agent needs a login: {said}"))
                .with_hint(login_hint)
        } else if self.is_usage_limit() {
            let resets_at = reset_time::find(&said, now, &TimeZone::system());
            Error {
                resets_at,
                ..Error::new(Code::UsageLimit, format!("a usage limit is reached: {said}"))
            }
        } else {
            Error::new(Code::AgentError, said)
        }
    }
}

/// What the agent has let on, during this turn, about how it will end.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Signs {
    /// Codex reports a model's error as a change of status, then text, then a normal end of turn.
    error_text: Option<String>,
    /// Claude Code says that a limit is reached, and when it resets, with its usage.
    limit_resets_at: Option<Time>,
    pub has_output: bool,
}

impl Signs {
    pub fn on_update(&mut self, update: &Value) {
        match update["_meta"]["codex"]["threadStatus"]["type"].as_str() {
            Some("systemError") => self.error_text = Some(String::new()),
            Some("active") => self.error_text = None,
            _ => {}
        }
        let limit = &update["_meta"]["_claude/rateLimit"];
        if let Some(status) = limit["status"].as_str() {
            let seconds = limit["resetsAt"].as_i64().filter(|_| status == "rejected");
            self.limit_resets_at =
                seconds.map(|seconds| Time::from_millis(seconds.saturating_mul(1000)));
        }
    }

    pub fn on_text(&mut self, text: &str) {
        if let Some(error) = &mut self.error_text {
            *error += head(text, MESSAGE_BYTES.saturating_sub(error.len()));
        }
    }

    /// The error that the agent has reported so far, if it has.
    pub fn failure(&self, login_hint: impl FnOnce() -> String, now: Time) -> Option<Error> {
        let text = Some(self.error_text.as_deref()?.trim()).filter(|text| !text.is_empty());
        Some(RpcError::saying(text.unwrap_or(UNEXPLAINED)).classify(login_hint(), now))
    }

    pub fn outcome(
        self,
        answer: Result<Value, RpcError>,
        login_hint: String,
        now: Time,
    ) -> Outcome {
        let fail = |error: &RpcError| {
            let mut error = error.classify(login_hint, now);
            if self.limit_resets_at.is_some() && error.code != Code::AuthRequired {
                error = Error {
                    resets_at: self.limit_resets_at,
                    ..Error::new(Code::UsageLimit, error.message)
                };
            }
            Outcome::because(TurnStatus::Failed, error)
        };
        let answer = match answer {
            Ok(answer) => answer,
            Err(error) => return fail(&error),
        };
        let stop_reason = answer["stopReason"].as_str().map(|reason| head(reason, 64).to_owned());
        let failed =
            |code, message| Outcome::because(TurnStatus::Failed, Error::new(code, message));
        let outcome = match (stop_reason.as_deref(), self.error_text.as_deref().map(str::trim)) {
            (Some("cancelled"), _) => Outcome::plain(TurnStatus::Cancelled),
            (Some("refusal"), _) => failed(Code::Refusal, "the model refused to go on"),
            (Some("max_tokens"), _) => {
                failed(Code::TokenLimit, "the model reached its limit of tokens")
            }
            (Some("max_turn_requests"), _) => {
                failed(Code::TokenLimit, "the agent reached its limit of requests for one turn")
            }
            (_, Some("")) => fail(&RpcError::saying(UNEXPLAINED)),
            (_, Some(text)) => fail(&RpcError::saying(text)),
            (_, None) => Outcome::plain(TurnStatus::Completed),
        };
        let usage = Usage::deserialize(&answer["usage"]).ok().map(|usage| TokenUsage {
            input_tokens: usage.input_tokens,
            output_tokens: usage.output_tokens,
            total_tokens: usage.total_tokens,
            thought_tokens: usage.thought_tokens,
            cached_read_tokens: usage.cached_read_tokens,
            cached_write_tokens: usage.cached_write_tokens,
        });
        Outcome { stop_reason, usage, ..outcome }
    }
}

/// A retry cannot help a conversation that has grown too long, so this says what does.
pub fn add_length_hint(error: &mut Error, session_name: &str) {
    if error.code == Code::AgentError && RpcError::saying(&error.message).says(&LENGTH_PHRASES) {
        error.hint = Some(format!(
            "`hostler send {session_name} /compact` shortens the conversation, and \
             `hostler send {session_name} --fresh PROMPT` begins a new one, with a recap"
        ));
    }
}
