//! What becomes of sessions and their processes when things are stopped, killed or broken.

mod adoption;
mod daemon;
mod disk;
mod flood;
mod handshake;
mod hung;
mod limits;
mod log;
mod lost_database;
mod lost_runs;
mod stopping;
mod store;
mod true_state;
