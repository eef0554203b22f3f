//! What becomes of sessions and their processes when things are stopped, killed or broken.

mod adoption;
mod daemon;
mod disk;
mod handshake;
mod limits;
mod lost_runs;
mod stopping;
mod store;
mod true_state;
