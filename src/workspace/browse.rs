//! Completing a typed directory, for a person who picks a project.

use std::path::Path;

use crate::{
    model::{Directories, Directory},
    os::disk::expand_home,
};

const SHOWN: usize = 50;
/// A directory such as `/nix/store` is not read to its end.
const ENTRIES_READ: usize = 10_000;

/// As a shell completes it, except that letter case does not matter, and nothing means the home.
pub fn complete_directory(typed: &str) -> Directories {
    let typed = if matches!(typed, "" | "~") { "~/" } else { typed };
    let (parent, start) = typed.rsplit_once('/').unwrap_or(("~", typed));
    let parent = expand_home(Path::new(&format!("{parent}/")));
    let fits = |name: &str| {
        name.to_lowercase().starts_with(&start.to_lowercase())
            && (start.starts_with('.') || !name.starts_with('.'))
    };
    let entries =
        parent.is_absolute().then(|| parent.read_dir().ok()).flatten().into_iter().flatten();
    let found = entries
        .take(ENTRIES_READ)
        .flatten()
        .filter(|entry| entry.file_name().to_str().is_some_and(fits));
    let directory = |path: std::path::PathBuf| {
        Some(Directory {
            is_repository: path.join(".git").exists(),
            path: path.to_str()?.to_owned(),
        })
    };
    let mut items: Vec<_> = found
        .map(|entry| entry.path())
        .filter(|path| path.is_dir())
        .filter_map(directory)
        .collect();
    items.sort_by_cached_key(|it| (!it.is_repository, it.path.to_lowercase()));
    items.truncate(SHOWN);
    Directories { path: expand_home(Path::new(typed)).to_string_lossy().into_owned(), items }
}
