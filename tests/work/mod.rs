//! An agent's work on its way from worktree to main, with real repositories and processes.

mod backlog;
mod checkpoints;
mod checks;
mod crashes;
mod forks;
mod hostile_words;
mod merging;
mod rewind;
mod services;
mod shelving;
mod submodules;
mod worktrees;
