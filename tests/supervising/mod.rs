//! Keeping track of many sessions: search, the inbox, and a newcomer's first commands.

mod first_steps;
mod inbox;
mod search;
