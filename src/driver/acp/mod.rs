//! Agents that speak version 1 of the Agent Client Protocol.
//!
//! `connection` is the protocol as a value with no I/O, `pump` feeds it from a keeper's spool, and
//! `frames` is what we send. The client-side `fs` and `terminal` capabilities are not offered:
//! agents then use their own tools, inside the run's tree, and work on while the host is down.

mod agreement;
mod brief;
mod catch_up;
mod chunks;
mod connection;
mod edit_check;
mod envelope;
mod failure;
mod frames;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod handshake;
mod lines;
mod listing;
mod login;
mod messages;
mod open_tool;
mod pump;
mod questions;
mod replay;
mod reset_time;
mod settings;
mod subagents;
#[cfg(test)]
mod tests;
mod tools;

pub(super) use self::{
    agreement::Agreement, edit_check::EditCheck, frames::of_message, handshake::Setup,
    listing::conversations, login::log_in, pump::Pump, replay::Replay,
};
