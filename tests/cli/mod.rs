//! The commands, as a user or a script meets them.

mod bad_input;
mod commands;
mod operations;
mod pty;
mod shell_agent;
mod terminal;
