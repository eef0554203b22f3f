//! Terminal programs as sessions, `attach` under tmux, takeover and import.
//!
//! Run with `cargo test --test terminal`. It needs tmux.

#[path = "../support/mod.rs"]
mod support;

#[path = "../api/http.rs"]
mod http;

mod attach;
mod import;
mod interactive;
mod per_turn;
mod rig;
mod socket;
mod survival;
mod takeover;
