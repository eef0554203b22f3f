//! Terminal programs as sessions, `attach` under tmux, takeover and import.
//!
//! It needs tmux.

mod attach;
mod import;
mod interactive;
mod per_turn;
mod profiles;
mod socket;
mod survival;
mod takeover;
mod ui;
