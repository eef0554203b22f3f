//! Who may do what. Every route, stream and MCP tool is decided by [`authorize`].
//!
//! Nothing here does I/O. [`Host::authorize`](crate::Host::authorize) gathers the [`Facts`] about
//! sessions and directories, and then calls it.

mod action;
mod approvals;
pub(crate) mod edits;
mod facts;
mod requests;
mod runs;
#[cfg(test)]
mod tests;

use serde::{Deserialize, Serialize};

use self::action::{People, Runs};
pub(crate) use self::{action::Evidence, approvals::person_allowed_command};
pub use self::{
    action::{Action, Request, Subject},
    facts::{Base, Directory, Facts, Location, Powers, Run},
    requests::{ChildRequest, TurnRequest},
};
use crate::model::{Code, Error, Result, SessionId, word};

/// What a token may do. Each includes the ones before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[cfg_attr(feature = "cli", derive(clap::ValueEnum))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Access {
    /// Read sessions, transcripts and diffs.
    Read,
    /// Answer approvals too.
    Approve,
    /// Everything but managing tokens. This runs commands as the daemon's user.
    Full,
}

/// What a run's credential is good for: its session, that session's descendants, and its
/// workspace. It scopes the API, and is no sandbox.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Scope {
    /// The run's session.
    pub session: SessionId,
    /// The id of its workspace.
    pub workspace: String,
    /// The node that it runs on, unless that is the host's own machine.
    pub node: Option<String>,
    pub(crate) hash: String,
}

/// Who makes a request.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Principal {
    /// The user whose home it is.
    Owner,
    /// A person who holds a named token.
    Token {
        /// The token's name.
        name: String,
        /// The token's scope.
        scope: Access,
    },
    /// An agent, with the credential of its run.
    Run(Scope),
    /// Someone who has shown no token.
    Anonymous,
}

/// Allows a request, or refuses it with `forbidden`. A request is refused unless a rule allows it,
/// and so is one whose rule needs a subject or a fact that is missing.
pub fn authorize(principal: &Principal, request: Request<'_>, facts: &Facts) -> Result<()> {
    use Action::{HandOff, ResumeSession, SendTurn, StopSession};
    may_attempt(principal, request.action)?;
    let (people, runs) = request.action.rule();
    match (principal, people, request.subject) {
        (Principal::Run(scope), ..) => {
            // A run's own prompts would not count as rounds, and its own cancel would notify nobody.
            let steers = matches!(request.action, StopSession | ResumeSession | SendTurn | HandOff);
            let refusal = "a run may not prompt or stop its own session while that has a goal";
            require(!(steers && facts.is_own_goal), refusal)?;
            runs::authorize(scope, runs, request.subject, facts)
        }
        (Principal::Token { name, .. }, People::OwnerOrSubject, subject) => {
            let is_own = matches!(subject, Subject::Token(named) if named == name);
            require(is_own, OWNER_ONLY)
        }
        (Principal::Owner | Principal::Token { .. } | Principal::Anonymous, ..) => Ok(()),
    }
}

/// The first step of [`authorize`], which refuses an action whatever its subject. It lets a server
/// refuse before it reads a body, and list only the tools that may work. Passing it allows nothing.
pub fn may_attempt(principal: &Principal, action: Action) -> Result<()> {
    let (people, runs) = action.rule();
    match (principal, people) {
        (Principal::Run(_), _) => {
            require(runs != Runs::Never, "a run's credential may not do this")
        }
        (Principal::Owner, _) | (_, People::Anyone) => Ok(()),
        (Principal::Anonymous, _) => {
            Err(Error::new(Code::Unauthorized, "the request has no token"))
        }
        (Principal::Token { .. }, People::Owner) => Err(forbidden(OWNER_ONLY)),
        (Principal::Token { .. }, People::OwnerOrSubject) => Ok(()),
        (Principal::Token { scope, .. }, People::Token(needed)) if *scope >= needed => Ok(()),
        (Principal::Token { scope, .. }, People::Token(needed)) => Err(forbidden(format!(
            "this takes a token with the scope `{}`, not `{}`",
            word(&needed),
            word(scope)
        ))),
    }
}

const OWNER_ONLY: &str = "only the owner's own token manages tokens";

fn forbidden(message: impl Into<String>) -> Error {
    Error::new(Code::Forbidden, message.into())
}

fn require(condition: bool, refusal: &str) -> Result<()> {
    if condition { Ok(()) } else { Err(forbidden(refusal)) }
}
