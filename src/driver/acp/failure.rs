//! How a turn ended, by every sign that agents give.

use agent_client_protocol_schema::v1::Usage;
use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::reset_time;
use crate::model::{Code, Error, Time, TokenUsage, TurnStatus, head, record::Outcome};

const AUTH_REQUIRED: i64 = -32000;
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

    fn is_usage_limit(&self) -> bool {
        let said = format!("{} {}", self.message, self.data).to_lowercase();
        self.code == 429 || LIMIT_PHRASES.iter().any(|phrase| said.contains(phrase))
    }

    pub fn asks_for_login(&self) -> bool {
        (matches!(self.code, AUTH_REQUIRED | 401) && !self.is_usage_limit())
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
            (_, Some("")) => fail(&RpcError::saying("the agent reported a system error")),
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
