//! The commands and the HTTP API, as a user or a script meets them.
#![cfg(feature = "cli")]

mod api;
mod bad_input;
mod commands;
mod http;
mod pty;
mod shell_agent;
#[path = "../support/mod.rs"]
mod support;
mod terminal;
mod worktrees;
