//! The MCP server and the ACP face, against clients that others wrote: the official TypeScript
//! SDKs, and acpx. They run with no network.
//!
//! The first run installs them from npm.

mod acp_features;
mod acp_sessions;
mod acp_turns;
mod acpx;
mod client;
mod editor;
mod mcp_access;
mod mcp_client;
mod mcp_tools;
