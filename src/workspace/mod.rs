//! The directories that agents work in, through the user's own git.
//!
//! Whatever reads a working tree goes through an index of its own, so the user's index is not
//! touched and an agent never meets our lock on it.

pub mod aside;
mod base;
mod browse;
mod commit;
mod conflicts;
mod diff;
mod files;
mod git;
mod history;
mod inspect;
mod landing;
mod layout;
mod locate;
mod merged;
mod message;
mod mirror;
mod nested;
mod populate;
mod process;
mod propose;
mod protect;
mod push;
pub mod remote;
mod reuse;
mod saved;
mod settings;
mod shelf;
mod state;
mod submodules;
mod switch;
mod sync;
mod target;
pub mod transfer;
mod trees;
mod verify;
mod warnings;
mod work;
mod worktree;

#[cfg(any(test, fuzzing))]
pub use self::diff::fuzz_numstat;
pub use self::{
    base::{Outcome, record_landing},
    browse::complete_directory,
    commit::{catch_index_up, commit_layers},
    diff::{changed_paths, diff},
    files::{Files, Skip},
    git::Git,
    inspect::Destination,
    landing::{Landing, catch_up, merge_in},
    layout::{Layout, is_repository, layout_of, object_dirs, stamp_of},
    locate::{directory, locate, main_checkout},
    message::{ask_message_hook, commit_described, read_conventions, through_message_hook},
    mirror::{Extent, check_movable},
    nested::check_keepable,
    populate::{changed_hooks, files_to_copy, populate},
    process::Supervisor,
    propose::propose_settings,
    protect::protection,
    push::push,
    reuse::{Filled, Reuse, tidy_caches},
    saved::Saved,
    settings::{check_key, find_settings, protected_by},
    shelf::{discard_if_unchanged, empty_trash, ignored_paths, mark_saving, put_back},
    submodules::update_submodules,
    switch::Journal,
    sync::{apply_sync, plan_sync},
    target::Target,
    verify::{Damage, examine, verify},
    warnings::{before_check, before_landing, left_in_submodules},
    work::Work,
    worktree::{Recreated, Worktree, no_such_directory},
};
#[cfg(feature = "cli")]
pub use self::{
    nested::untracked_in_submodules, process::check_version, push::inspect as inspect_push,
    shelf::discard,
};
