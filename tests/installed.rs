//! The suites that need installed tools: agents and clients from npm, forges, nginx, tmux, nodes,
//! bubblewrap and the last release. `scripts/test` installs them all.

mod support;

mod confined;
mod edges;
mod forges;
mod machines;
mod proxy;
mod real_agents;
mod terminal;
mod upgrade;
