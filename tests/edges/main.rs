//! The MCP server and the ACP face, against clients that others wrote: the official TypeScript
//! SDKs, and acpx. They run with no network.
//!
//! Run with `cargo test --test edges`. The first run installs them from npm.

#[path = "../real_agents/network.rs"]
mod network;
#[path = "../support/mod.rs"]
mod support;

mod acp_sessions;
mod acp_turns;
mod acpx;
mod editor;
mod mcp_access;
mod mcp_client;
mod mcp_tools;
mod rig;
