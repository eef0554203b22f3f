//! An agent's work on its way from worktree to main, with real repositories and processes.
#![cfg(feature = "cli")]

mod backlog;
mod checkpoints;
mod checks;
mod crashes;
mod forks;
mod hostile_words;
mod merging;
mod rewind;
mod rig;
mod services;
mod shelving;
mod submodules;
#[path = "../support/mod.rs"]
mod support;
mod worktrees;
