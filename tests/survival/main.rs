//! What becomes of sessions and their processes when things are stopped, killed or broken.

#![cfg(feature = "cli")]

#[path = "../support/mod.rs"]
mod support;

mod adoption;
mod daemon;
mod disk;
mod handshake;
mod limits;
mod lost_runs;
mod rig;
mod stopping;
mod store;
mod true_state;
