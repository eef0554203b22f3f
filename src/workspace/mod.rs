//! The directories that agents work in, through the user's own git.
//!
//! Whatever reads a working tree goes through an index of its own, so the user's index is not
//! touched and an agent never meets our lock on it.

mod commit;
mod diff;
mod files;
mod git;
mod landing;
mod layout;
mod locate;
mod populate;
mod process;
mod push;
mod saved;
mod shelf;
mod switch;
mod target;
mod work;
mod worktree;

#[cfg(any(test, fuzzing))]
pub use self::diff::fuzz_numstat;
pub use self::{
    commit::{catch_index_up, commit_layers},
    diff::{changed_paths, diff},
    files::Files,
    git::Git,
    landing::{Landing, catch_up},
    layout::{Layout, layout_of, stamp_of},
    locate::{directory, locate},
    populate::{populate, update_submodules},
    process::Supervisor,
    push::push,
    saved::Saved,
    shelf::{check_keepable, empty_trash, ignored_paths},
    switch::Journal,
    target::Target,
    work::{Work, is_in, three_way},
    worktree::Worktree,
};
