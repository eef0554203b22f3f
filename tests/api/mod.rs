//! The HTTP API: who may use it, from where, and what it sends out.

mod access;
mod authority;
mod bad_rpc;
mod browse;
mod changes;
mod document;
mod hook;
mod limits;
mod malformed;
mod notify;
mod push;
mod remote;
mod sessions;
mod system;
mod tokens;
