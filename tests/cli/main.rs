//! The commands, as a user or a script meets them.
#![cfg(feature = "cli")]

mod bad_input;
mod commands;
#[path = "../api/http.rs"]
mod http;
mod pty;
mod shell_agent;
#[path = "../support/mod.rs"]
mod support;
mod terminal;
