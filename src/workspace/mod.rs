//! The directories that agents work in, through the user's own git.

mod changes;
mod git;
mod locate;
mod worktree;

pub use self::{
    changes::diff,
    git::{GIT_LOCATION_VARIABLES, Git},
    locate::{Checkout, directory, locate},
    worktree::{Unmerged, Worktree, slug},
};
