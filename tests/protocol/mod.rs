//! Starting, resuming and speaking ACP, through the real binary and the scripted agent.

mod agents;
mod approvals;
mod attachments;
mod edits;
mod endings;
mod limits;
mod login;
mod options;
mod own_work;
mod policy;
mod profiles;
mod questions;
mod registry;
mod resuming;
mod settings;
mod starting;
mod steering;
mod tool_output;
mod transcript;
mod updates;
mod wire;
