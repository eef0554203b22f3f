//! The HTTP API: who may use it, from where, and what it sends out.
#![cfg(feature = "cli")]

mod access;
mod bad_rpc;
mod browse;
mod changes;
mod document;
mod hook;
mod http;
mod limits;
mod malformed;
mod notify;
mod remote;
mod sessions;
#[path = "../support/mod.rs"]
mod support;
mod system;
mod tokens;
