//! The driver port: how the host talks to a run, whatever protocol its agent speaks.

mod acp;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz {
    pub use super::{acp::fuzz::*, pty::fuzz_screen as screen};
}
mod keepers;
mod offload;
mod pty;
mod pump;
pub(crate) mod remote;

use std::{collections::HashSet, sync::Arc};

use async_trait::async_trait;
use serde_json::Value;
use tokio::sync::{mpsc, oneshot, watch};

pub(crate) use self::keepers::NodeDriver;
pub use self::{keepers::KeeperDriver, pty::Terminal};
use crate::model::{
    Code, Error, Extras, Importable, LoginState, Prepared, Process, Prompt, Proof, Question,
    Response, Result, SessionId,
    record::{Conversation, RunRecord, Setting},
    report::{Output, Reserved},
};

/// Makes the handles of runs.
#[async_trait]
pub trait Driver: Send + Sync + 'static {
    /// The handle of a new run or an adopted one. It does no I/O.
    fn run(&self, session: &SessionId, number: u32, sink: Sink) -> Arc<dyn RunHandle>;

    /// The processes of the run with this identity, parents first.
    async fn processes(&self, identity: &Value, with_args: bool) -> Result<Vec<Process>>;

    /// Called once, before any run: whatever is kept for runs other than these can go.
    async fn keep_only(&self, open: &[(SessionId, u32)]);

    /// The terminal of the session's run, if it has one.
    fn terminal(&self, session: &SessionId) -> Option<Terminal> {
        let _ = session;
        None
    }

    /// The conversations that the agent has for the launch's directory. It leaves nothing running.
    async fn conversations(&self, launch: Prepared) -> Result<Vec<Importable>> {
        let _ = launch;
        Err(Error::new(Code::Unsupported, "this driver cannot list conversations"))
    }

    /// Logs the agent in by `method`, if one is given, and finds out whether it needs a login. Each
    /// page that the person is to open goes to `links`. It leaves nothing running.
    async fn log_in(
        &self,
        launch: Prepared,
        method: Option<String>,
        links: mpsc::Sender<Question>,
    ) -> Result<LoginState> {
        let _ = (launch, method, links);
        Err(Error::new(Code::Unsupported, "this driver cannot log an agent in"))
    }
}

/// One run. Dropping its handle leaves it running, for the next host to adopt.
///
/// A new run gets `reserve` and then `open`; an adopted one gets `attach`. After an `open` that
/// succeeds, and after `attach`, its output ends with `Report::Ended`.
#[async_trait]
pub trait RunHandle: Send + Sync {
    /// Gives the run an identity, and runs nothing. On failure it leaves nothing.
    async fn reserve(&self) -> Result<Reserved>;

    /// Starts the agent, and returns without waiting for its handshake.
    async fn open(&self, prepared: Prepared, opening: Opening) -> Result<()>;

    /// Carries on from the run's checkpoint. It first reports `Attached` or `Closing`.
    async fn attach(&self, run: RunRecord, opening: Opening);

    /// Gives the run a message, unless it has had this `number` or a higher one.
    ///
    /// An error promises that this call did not deliver it; its code is `agent_exited` if the run
    /// is ending. It must return promptly once `unwind` is requested.
    async fn hand_off(&self, number: u64, message: Message, unwind: Unwind) -> Result<()>;

    /// Ends every process of the run, and says what proves it. It must not wait for the sink. An
    /// `identity` that cannot be trusted is `run_quarantined`, and nothing is signalled.
    async fn close(&self, identity: &Value) -> Result<Proof>;

    /// The run is on record as ended, so whatever was kept for it can go.
    fn discard(&self);
}

/// What a new run is to do about the conversation.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Opening {
    /// The conversation to carry on. With none, a new one begins.
    pub resume: Option<Conversation>,
    /// The turn whose run was lost. If there is one, have the agent replay its history.
    pub lost: Option<LostTurn>,
    /// With a lost turn, the prompt that follows it: whatever is recovered stands ahead of this.
    pub boundary: Option<Prompt>,
    /// How far the transcript goes, if the conversation has gone on without it. If so, have the
    /// agent replay its history, and report the rest.
    pub known: Option<Known>,
    /// A prompt is to follow.
    pub for_turn: bool,
    /// The run is the agent's own interface, for a person.
    pub takeover: bool,
    /// Further directories and instructions for the agent.
    pub extras: Extras,
    /// The session's name, for hints.
    pub session_name: String,
    /// The name of its agent's profile, for hints.
    pub agent_name: String,
}

/// The last prompt that a transcript has of its conversation.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Known {
    /// Its text.
    pub prompt: String,
    /// How often the conversation has had that very prompt. With 0, none of it is known.
    pub times: usize,
    /// It had attachments, which a replay may give as further messages.
    pub has_attachments: bool,
}

/// What is stored of a turn whose run was lost.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct LostTurn {
    /// Its number.
    pub number: u32,
    /// The text of its prompt.
    pub prompt: String,
    /// The agent's text.
    pub text: String,
    /// The ids of its tool calls.
    pub tools: HashSet<String>,
}

/// An order, with everything that it refers to.
#[derive(Clone, Debug)]
#[non_exhaustive]
#[expect(missing_docs, reason = "each variant describes its fields")]
pub enum Message {
    /// A `turn`'s `prompt`, after a `preface` of Hostler's.
    Prompt { turn: u32, preface: Option<String>, prompt: Prompt },
    /// End the turn in progress.
    Cancel,
    /// Answer a `request` with an `option`, or as cancelled.
    Answer { request: String, option: Option<String> },
    /// Give a `setting` this `value`, and report `Set`.
    Set { setting: Setting, value: String },
    /// The same for the setting with this `key`, which is neither the mode nor the model.
    SetOption { key: String, value: String },
    /// Answer a question's `request` with a `response`, worded by its `form`.
    Respond { request: String, form: Value, response: Response },
    /// Put this `turn`'s `prompt` into the turn in progress, and report `Steered`.
    Steer { turn: u32, prompt: Prompt },
    /// Begin no further work unasked. Only an agent that has reported `Working` gets this.
    Pause,
}

/// Where a run's output goes.
#[derive(Clone)]
pub struct Sink {
    pub(crate) run: u32,
    pub(crate) session: mpsc::Sender<Emitted>,
}

pub(crate) struct Emitted {
    pub run: u32,
    pub output: Output,
    pub committed: oneshot::Sender<()>,
}

impl Sink {
    /// Returns once `output` is committed: true, or false if the host has let go of the run.
    pub async fn emit(&self, output: Output) -> bool {
        self.hand_over(output).await.await.is_ok()
    }

    /// Returns once the session has `output`. What it returns is told when that is committed.
    pub(crate) async fn hand_over(&self, output: Output) -> oneshot::Receiver<()> {
        let (committed, done) = oneshot::channel();
        if self.session.send(Emitted { run: self.run, output, committed }).await.is_err() {
            tracing::debug!(
                run = self.run,
                "the host let go of the run, whose output stays spooled"
            );
        }
        done
    }
}

/// Tells a hand-off that its run is being closed.
#[derive(Clone)]
pub struct Unwind(pub(crate) watch::Receiver<bool>);

impl Unwind {
    /// Whether the hand-off should return.
    pub fn is_requested(&self) -> bool {
        *self.0.borrow()
    }

    /// Returns once it should.
    pub async fn requested(&mut self) {
        // An error means that the host has let go of the run, which unwinds the hand-off too.
        let _ = self.0.wait_for(|requested| *requested).await;
    }
}
