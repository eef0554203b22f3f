//! An agent's work on its way from worktree to main, with real repositories and processes.

mod backlog;
mod checkpoints;
mod checks;
mod crashes;
mod forks;
mod half_done;
mod hooks;
mod hostile_words;
mod merging;
mod races;
mod rewind;
mod services;
mod shelving;
mod slots;
mod submodules;
mod work_state;
mod worktrees;
