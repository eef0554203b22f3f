//! Starting, resuming and speaking ACP, through the real binary and the scripted agent.

mod agents;
mod approvals;
mod attachments;
mod edits;
mod endings;
mod limits;
mod profiles;
mod resuming;
mod settings;
mod starting;
mod updates;
mod wire;
