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
mod work;
mod worktree;

pub use self::{
    commit::{Layer, commit_layers},
    diff::{changed_paths, diff},
    files::Files,
    furnish::furnish,
    git::{GIT_LOCATION_VARIABLES, Git},
    landing::{Landing, Target},
    locate::{Checkout, directory, locate},
    push::push,
    saved::Saved,
    shelf::{check_keepable, empty_trash, ignored_paths},
    work::{Work, some_of},
    worktree::{Start, Worktree, slug},
};
