//! What goes into the machine and what comes out.

use std::{sync::Arc, time::Duration};

use super::{Connection, HostsChange, Passage};
use crate::model::{
    Allowance, Answer, ApprovalOption, ApprovalPolicy, Budget, Context, ContextSwap, Ensured,
    Error, EventKind, Extras, GoalStatus, HostRule, Need, NewGoal, Overlay, Prepared, Process,
    Prompt, Proof, Response, Result, Review, ReviewComment, Secrets, SessionId, SetBudget,
    Settings, Time, Verdict,
    record::{
        Commit, Conversation, GoalRecord, LastTurn, Order, Passed, ReviewTask, RunRecord, Unsaved,
    },
    report::{Output, Reserved},
};

/// Whoever waits for the answer to a request. Each is answered exactly once.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(crate) struct Caller(pub u64);

/// Names an attempt before it has claimed a launch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Ticket(pub u64);

#[derive(Debug)]
pub(crate) enum Input {
    /// The values become the session's if the request is accepted.
    Request(Caller, Request, Secrets),
    /// The machine's deadline may have passed.
    Tick,
    /// The commit in flight is over. If it was stored: whether its proposal was too.
    Committed(Result<bool>),
    /// The attempt has the workspace and, if it is for a turn, a slot.
    Granted(Ticket),
    /// The attempt may go on.
    Admitted(Ticket, Result<Admitted>),
    Prepared {
        launch: u32,
        result: Result<Box<Preparation>>,
    },
    CleanedUp {
        launch: u32,
    },
    Reserved {
        run: u32,
        result: Result<Reserved>,
    },
    /// The run did not get its command, and no output follows.
    OpenFailed {
        run: u32,
        error: Error,
    },
    Output {
        run: u32,
        output: Output,
    },
    /// An error means that the run certainly did not get the order from this call.
    HandedOff {
        run: u32,
        order: u64,
        result: Result<()>,
    },
    Inspected {
        run: u32,
        /// None if the processes could not be listed.
        usage: Option<Usage>,
    },
    Closed {
        run: u32,
        result: Result<Proof>,
    },
    /// A turn's checkpoint is over, with this to say.
    Checkpointed {
        turn: u32,
        events: Vec<EventKind>,
    },
    Allowance(Result<Allowance>),
}

#[derive(Debug, Default)]
pub(crate) struct Admitted {
    /// The conversation that the session was to take over.
    pub taken_over: Option<Conversation>,
    /// The id of the workspace's place, if it is on another node.
    pub place: Option<String>,
}

#[derive(Debug)]
pub(crate) enum Request {
    /// Carry on with what is stored. A new session's first turn gets its overlay this way.
    Wake(Option<Overlay>),
    Send(Box<Submission>),
    Start {
        await_delivery: bool,
    },
    Retry {
        at: Option<Time>,
    },
    /// End this turn, or the one in progress.
    Cancel {
        turn: Option<u32>,
    },
    Answer {
        id: Option<String>,
        answer: Answer,
    },
    /// Answer this question, or the only one.
    Respond {
        id: Option<String>,
        response: Response,
    },
    Policy(ApprovalPolicy),
    /// Its sandbox wants a host that neither the project nor the configuration allows.
    Connect(Connection),
    Hosts(HostsChange),
    Ensure,
    Reprepare {
        overlay: Option<Overlay>,
        swap: Option<Box<ContextSwap>>,
    },
    /// Once no turn is in progress, replace the run with the agent's own interface.
    Takeover,
    Stop,
    /// Close this run, or whichever there is, without cancelling the session.
    Release {
        run: Option<u32>,
    },
    Cleanup {
        run: u32,
    },
    /// Stop tracking a quarantined run.
    Forget,
    /// Close a run that began by then, and stop tracking it if its node does not answer.
    GiveUp {
        before: Time,
    },
    /// Nothing but the values that come with it.
    KeepSecrets,
    Fence(bool),
    /// Close the run and take no other work, if no turn has been added after turn `through`.
    BeginRewind {
        through: u32,
    },
    /// Version 0.1 used the fence for a rewind. Make that a rewind of this version.
    AdoptRewind,
    /// Take these turns back, and with them the conversation.
    Retract {
        from: u32,
        through: u32,
        kept: Option<String>,
    },
    EndRewind,
    /// Go on with another agent, in a new conversation.
    Handoff {
        agent: String,
    },
    /// Replace the sessions that it waits for.
    Needs(Vec<Need>),
    /// Of the needs that it `had`, only the `unmet` are left. Ignored if they have been replaced.
    NeedsMet {
        had: Vec<Need>,
        unmet: Vec<Need>,
    },
    /// Add to the transcript, unless the last addition with a `key` had this one.
    Tell {
        turn: Option<u32>,
        kind: Box<EventKind>,
        key: Option<String>,
    },
    /// As `Tell` with a key, for a notice that someone else is to get too.
    Report {
        key: String,
        code: &'static str,
        message: String,
        to: Audience,
    },
    /// The store has restored the session.
    Restored,
    /// Give the conversation up to a follow-up session.
    Yield {
        to: SessionId,
    },
    /// Stop, and refuse all work until the removal has ended.
    BeginRemoval,
    /// The store now has the session `archived`, and perhaps `removed` too.
    EndRemoval {
        archived: bool,
        removed: bool,
    },
    /// Close the run, and leave the queue to the next host.
    Shutdown,
    /// Answer with `Rest`, when that is due.
    Await(Wait),
    /// Ignored unless the goal that began with this turn is running.
    Goal {
        first_turn: u32,
        change: GoalChange,
    },
    ResumeGoal {
        max_rounds: Option<u32>,
    },
    /// A reviewer's own verdict.
    Verdict(Verdict),
    /// Change its budget. With none, a budget that it may be under has changed.
    Budget(Option<SetBudget>),
    /// Whether a person has seen how its last turn ended.
    Dismiss(bool),
    SaveComment(Box<ReviewComment>),
    DeleteComment(String),
    /// The store has given the session this name.
    Renamed(String),
}

/// What an operation waits for in a session.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Wait {
    /// No turn runs or is going to, and no goal does.
    Rest,
    /// The goal that began with this turn has work to check, or has ended.
    Goal(u32),
}

/// What a goal's operation has found.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum GoalChange {
    /// Its command has been tried on the work as it was.
    Opened {
        passes: bool,
    },
    Passed(Box<Passed>),
    Reviewed(Box<Review>),
    /// With an `after_turn`, it is refused if the session has had a later turn.
    End {
        status: GoalStatus,
        error: Option<Error>,
        after_turn: Option<u32>,
    },
}

/// What makes a prompt a goal's next round.
#[derive(Clone, Debug, serde::Serialize, serde::Deserialize)]
pub(crate) struct Round {
    pub first_turn: u32,
    /// It is refused if the session has had a later turn.
    pub after_turn: u32,
    pub failure: Error,
    pub digests: (u64, u64),
}

/// A session as it is stored when a [`Wait`] is over.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Rest {
    /// The number of its latest turn.
    pub turns: u32,
    pub last: Option<LastTurn>,
    pub goal: Option<GoalRecord>,
    pub review: Option<ReviewTask>,
}

/// Who gets a notice, besides the readers of the transcript.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Audience {
    /// With its next prompt.
    Agent,
    /// As a notification.
    Person,
}

#[derive(Debug, Default)]
pub(crate) struct Submission {
    pub prompt: Arc<Prompt>,
    pub key: Option<String>,
    pub overlay: Option<Overlay>,
    pub approve: Option<ApprovalPolicy>,
    pub settings: Settings,
    pub timeout: Option<Duration>,
    pub extras: Extras,
    pub interrupt: bool,
    /// It goes ahead of the queue.
    pub is_next: bool,
    pub steer: bool,
    pub fresh: bool,
    /// It replaces the turns that a rewind retracted, and accepting it ends the rewind.
    pub ends_rewind: bool,
    pub await_delivery: bool,
    /// The goal that it begins.
    pub goal: Option<NewGoal>,
    pub round: Option<Round>,
    pub budget: Budget,
    /// The review comments that the prompt is made of.
    pub comments: Vec<ReviewComment>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Reply {
    Done,
    Turn(u32),
    Live(Ensured),
    Answered {
        id: String,
        option: Option<ApprovalOption>,
    },
    AnsweredHost {
        id: String,
        option: Option<ApprovalOption>,
        /// The answer allows this for the whole project.
        for_project: Option<HostRule>,
    },
    Passage(Passage),
    /// The id of the question.
    Responded(String),
    Yielded(Option<Conversation>),
    Rest(Box<Rest>),
}

#[derive(Debug)]
pub(crate) struct Preparation {
    pub prepared: Prepared,
    /// The hash of the credential in its environment.
    pub credential: String,
}

/// What a new run is to do about the conversation.
#[derive(Debug)]
pub(crate) struct Opening {
    pub resume: Option<Conversation>,
    pub recover: Option<Recovery>,
    /// The turn that the run is for.
    pub turn: Option<u32>,
    pub takeover: bool,
    pub extras: Extras,
}

/// What the transcript may lack, and a replay can add.
#[derive(Clone, Copy, Debug)]
pub(crate) enum Recovery {
    /// The end of this turn, whose run was lost.
    Turn(u32),
    /// What was said outside Hostler.
    History,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Usage {
    pub memory_bytes: u64,
    /// When the youngest process other than the agent's own started.
    pub youngest_child: Option<Time>,
}

impl Usage {
    /// The sums of a run's `processes`, of which `agent` is the agent's own.
    pub fn of(processes: &[Process], agent: Option<u32>) -> Self {
        let children = processes.iter().filter(|process| Some(process.pid) != agent);
        Self {
            memory_bytes: processes.iter().map(|process| process.memory_bytes).sum(),
            youngest_child: children.map(|process| process.started_at).max(),
        }
    }
}

#[derive(Debug)]
pub(crate) enum Effect {
    Reply(Caller, Result<Reply>),
    Commit(Commit),
    /// The session's values have changed. The host keeps them while the machine is cold.
    KeepSecrets(Secrets),
    /// Have the workspace set up, and saved before a `turn`. A `cold` launch also reads from the
    /// store what it will be prepared from.
    Admit {
        ticket: Ticket,
        turn: Option<u32>,
        cold: bool,
        follows: Option<SessionId>,
    },
    /// The context has its overlay applied.
    Prepare {
        launch: u32,
        context: Context,
        /// The conversation to open in the agent's own interface.
        takeover: Option<String>,
    },
    CleanUp {
        launch: u32,
    },
    Reserve {
        run: u32,
    },
    Open {
        run: u32,
        prepared: Box<Prepared>,
        opening: Opening,
    },
    Attach {
        run: Box<RunRecord>,
        recover: Option<Recovery>,
    },
    HandOff {
        run: u32,
        number: u64,
        order: Order,
        /// To go ahead of a prompt, for an agent that has no system prompt to add them to.
        instructions: Option<String>,
        news: Vec<String>,
    },
    /// Make the hand-off in flight return.
    Unwind {
        run: u32,
    },
    /// The run's last output is committed; it may send more.
    Acknowledge {
        run: u32,
    },
    Inspect {
        run: u32,
        identity: serde_json::Value,
        agent: Option<u32>,
    },
    Close {
        run: u32,
        identity: serde_json::Value,
    },
    /// The run is on record as ended, so what the driver kept of it can go.
    Discard {
        run: u32,
    },
    /// Save the workspace's files as this turn left them. The next admission waits for it.
    Checkpoint(Unsaved),
    /// Read the budgets that the session is under, and answer with `Allowance`.
    ReadAllowance,
}
