//! Starting, resuming and speaking ACP, through the real binary and the scripted agent.

#![cfg(feature = "cli")]

#[path = "../support/mod.rs"]
mod support;

mod agents;
mod approvals;
mod attachments;
mod endings;
mod limits;
mod profiles;
mod resuming;
mod rig;
mod settings;
mod starting;
mod updates;
mod wire;
