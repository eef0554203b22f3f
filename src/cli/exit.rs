//! Exit statuses.

use axum::http::StatusCode;

use super::view::Output;
use crate::model::{Code, Error, Goal, GoalStatus, TurnStatus};

pub const DONE: u8 = 0;
pub const FAILED: u8 = 1;
pub const USAGE: u8 = 2;
const REFUSED: u8 = 3;
const NOT_FOUND: u8 = 4;
pub const NEEDS_PERSON: u8 = 5;
const USAGE_LIMIT: u8 = 75;
const TIMED_OUT: u8 = 124;
pub const CANCELLED: u8 = 130;
/// As a shell reports SIGPIPE.
const BROKEN_PIPE: u8 = 141;

/// A command's exit status, or the error that cut it short.
pub type Outcome = Result<u8, Exit>;

pub struct Exit {
    pub status: u8,
    pub error: Option<Box<Error>>,
}

impl Exit {
    pub fn report(self, out: &Output) -> u8 {
        self.error.inspect(|error| out.error(error));
        self.status
    }
}

impl From<Error> for Exit {
    fn from(error: Error) -> Self {
        let status = match (error.code, error.code.http_status()) {
            (Code::NeedsPerson, _) => NEEDS_PERSON,
            (Code::UsageLimit, _) => USAGE_LIMIT,
            (Code::TimedOut, _) => TIMED_OUT,
            (Code::Cancelled, _) => CANCELLED,
            (_, StatusCode::BAD_REQUEST | StatusCode::PAYLOAD_TOO_LARGE) => USAGE,
            (_, StatusCode::CONFLICT) => REFUSED,
            (_, StatusCode::NOT_FOUND) => NOT_FOUND,
            _ => FAILED,
        };
        Self { status, error: Some(Box::new(error)) }
    }
}

/// Only writes of output fail this way. A reader that has left needs no message.
impl From<std::io::Error> for Exit {
    fn from(error: std::io::Error) -> Self {
        match error.kind() {
            std::io::ErrorKind::BrokenPipe => Self { status: BROKEN_PIPE, error: None },
            _ => Error::io("write the output", error).into(),
        }
    }
}

pub fn of_turn(status: TurnStatus, error: Option<&Error>) -> u8 {
    match (status, error.map(|error| error.code)) {
        (TurnStatus::Completed, _) => DONE,
        (_, Some(Code::UsageLimit)) => USAGE_LIMIT,
        (_, Some(Code::TimedOut)) => TIMED_OUT,
        (_, Some(code)) if code.is_of_budget() => NEEDS_PERSON,
        (TurnStatus::Cancelled, _) => CANCELLED,
        _ => FAILED,
    }
}

/// For the goal of the session `name`, which has ended.
pub fn of_goal(name: &str, goal: &Goal) -> Outcome {
    let status = match (goal.status, &goal.error) {
        (GoalStatus::Met, None) => return Ok(DONE),
        (GoalStatus::Cancelled, _) => return Ok(CANCELLED),
        (GoalStatus::Met, Some(_)) => NEEDS_PERSON,
        _ => FAILED,
    };
    let error = goal
        .error
        .clone()
        .map(|error| Box::new(super::view::goal::with_next_step(name, goal, error)));
    Err(Exit { status, error })
}
