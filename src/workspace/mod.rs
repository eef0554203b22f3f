//! The directories that agents work in, through the user's own git.
//!
//! Whatever reads a working tree goes through an index of its own, so the user's index is not
//! touched and an agent never meets our lock on it.

mod commit;
mod diff;
mod files;
mod furnish;
mod git;
mod landing;
mod locate;
mod push;
pub mod refs;
mod saved;
mod shelf;
mod target;
mod work;
mod worktree;

#[cfg(any(test, fuzzing))]
pub use self::diff::fuzz_numstat;
pub use self::{
    commit::{Layer, catch_index_up, commit_layers},
    diff::{changed_paths, diff},
    files::Files,
    furnish::{furnish, update_submodules},
    git::{GIT_LOCATION_VARIABLES, Git},
    landing::Landing,
    locate::{Checkout, directory, locate},
    push::push,
    saved::Saved,
    shelf::{check_keepable, empty_trash, ignored_paths},
    target::Target,
    work::{Work, is_in, some_of},
    worktree::{Start, Worktree, slug},
};
