//! What the store keeps, and the commits that change it.
//!
//! A session's records are all that is needed to carry on after a crash. They are stored as JSON,
//! so a field added later needs a default.

mod commit;
mod goal;
mod hosts;
mod run;
mod session;
mod turn;

pub use self::{
    commit::{Announcement, Change, Commit, Proposal},
    run::{AgentRecord, LaunchOutcome, Order, Preface, RunRecord, Setting, Tenure},
    session::{
        Conversation, Counts, Evidence, Follows, Header, LastAgent, LastTurn, Pause,
        PendingApproval, PendingQuestion, RewindStage, SessionRecord, Snapshot, Unsaved,
    },
    turn::{Outcome, Steer, TurnRecord, title_of},
};
pub(crate) use self::{
    goal::{GoalRecord, Meter, Passed, ReviewTask},
    hosts::{HostsRecord, PendingHost},
};
