//! Giving a session's agent a prompt, and waiting for its answer, as part of an operation.

use serde::{Deserialize, Serialize};

use super::{Context, Step};
use crate::{
    control::{Command, Reply},
    lifecycle::Request,
    model::{Error, NewTurn, Result, Runtime, SHELL_AGENT, Session, Turn},
};

/// A shell or a terminal program would run the request, and whatever it quotes, as commands.
pub(super) fn can_be_asked(session: &Session) -> bool {
    session.agent != SHELL_AGENT && session.runtime != Some(Runtime::Pty)
}

pub(super) const RESOLVE_CONFLICTS: &str = "Resolve the conflicts, keeping the intent of both sides, \
    and remove every conflict marker. A binary or deleted file has no markers, so go by `git status`. \
    If a file is right as it is, say so with `git add`";

/// Sets text that is not Hostler's apart in a prompt.
pub(super) fn quoted(text: &str) -> String {
    text.lines().map(|line| format!("> {line}\n")).collect()
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum Ask {
    /// Under a key, so that a repeat sends nothing.
    Send {
        prompt: String,
        key: String,
    },
    Await(u32),
    Cancel(u32, Error),
}

pub(super) enum Progress {
    Waiting(Ask),
    Answered(Box<Turn>),
}

impl Ask {
    /// It holds no claim, since the turn needs the workspace. Unless it is `attended`, an approval
    /// or a question fails it.
    pub fn step(self, attended: bool) -> Step {
        match self {
            Self::Send { prompt, key } => Self::sending(prompt, key),
            Self::Await(turn) => {
                Step::new("waiting for the agent", Command::AwaitTurn { turn, attended })
            }
            Self::Cancel(turn, _) => {
                let cancel = Command::Request(Request::Cancel { turn: Some(turn) });
                Step::new("cancelling the agent's turn", cancel).must_finish()
            }
        }
    }

    /// A step that gives `Turn`.
    pub fn sending(prompt: String, key: String) -> Step {
        let turn = NewTurn { key: Some(key), ..NewTurn::new(prompt) };
        Step::new("asking the agent", Command::Prompt(Box::new(turn))).decisive()
    }

    pub fn on_reply(self, reply: Reply) -> Result<Progress> {
        match self {
            Self::Send { .. } => Ok(Progress::Waiting(Self::Await(reply.turn()?.number))),
            Self::Await(_) => Ok(Progress::Answered(Box::new(reply.turn()?))),
            Self::Cancel(_, cancelled) => Err(cancelled),
        }
    }

    /// What is left to do, or else the error that it ends with.
    pub fn on_error(self, error: Error, context: &Context<'_>) -> Result<Self> {
        match self {
            Self::Await(turn) if context.cancelled => Ok(Self::Cancel(turn, error)),
            Self::Cancel(_, cancelled) => Err(cancelled),
            _ => Err(error),
        }
    }
}
