//! What can be told of a repository from its files, for the reads that must start no git.

use std::{
    fs,
    hash::{DefaultHasher, Hash, Hasher},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use crate::{config::REPO_FILE, model::node::Checkout};

/// The path in one of git's link files, which may be relative to the file's directory.
pub(super) fn read_link_file(file: &Path, prefix: &str) -> Option<PathBuf> {
    let text = fs::read_to_string(file).ok()?;
    Some(file.parent()?.join(text.strip_prefix(prefix)?.trim_end_matches(['\n', '\r'])))
}

/// Whether `dir` is itself a git directory, as a bare repository is.
pub(super) fn is_git_dir(dir: &Path) -> bool {
    dir.join("HEAD").is_file() && dir.join("objects").is_dir() && dir.join("refs").is_dir()
}

/// The git directory of one working tree, given its root.
pub(super) fn own_dir(root: &Path) -> PathBuf {
    read_link_file(&root.join(".git"), "gitdir: ").unwrap_or(root.join(".git"))
}

/// The git directory that all working trees of a repository share, given the root of one.
pub(super) fn common_dir(root: &Path) -> Option<PathBuf> {
    let own = own_dir(root);
    let common = read_link_file(&own.join("commondir"), "").unwrap_or(own);
    common.canonicalize().ok().filter(|dir| is_git_dir(dir))
}

/// As [`common_dir`], for a project, which may be a bare repository.
pub(super) fn repository_dir(project: &Path) -> Option<PathBuf> {
    common_dir(project).or_else(|| project.canonicalize().ok().filter(|dir| is_git_dir(dir)))
}

pub fn is_repository(project: &Path) -> bool {
    repository_dir(project).is_some()
}

/// The directory of the project's objects, and then those that it borrows from.
pub fn object_dirs(project: &Path) -> Vec<PathBuf> {
    let mut dirs = Vec::from_iter(repository_dir(project).map(|dir| dir.join("objects")));
    let mut next = 0;
    while let Some(dir) = dirs.get(next).cloned() {
        let listed = fs::read_to_string(dir.join("info/alternates")).unwrap_or_default();
        for line in listed.lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
            // Git looks for an absolute one by its name, links and all.
            let real = dir.join(line).canonicalize().ok();
            let other = real.map(|real| if line.starts_with('/') { line.into() } else { real });
            dirs.extend(other.filter(|other| !dirs.contains(other)));
        }
        next += 1;
    }
    dirs
}

/// The nearest directory at or above `dir` that has a `.git`.
pub(super) fn root_above(dir: &Path) -> Option<&Path> {
    dir.ancestors().find(|above| above.join(".git").exists())
}

/// What the files say of the project that a directory is in.
pub enum Layout {
    OutsideGit,
    /// The root of the main working tree.
    Project(PathBuf),
    /// A submodule, a bare repository or a damaged one: only git can tell.
    Unusual,
}

pub fn layout_of(dir: &Path) -> Layout {
    let root = match root_above(dir) {
        _ if is_git_dir(dir) => return Layout::Unusual,
        None => return Layout::OutsideGit,
        Some(root) => root,
    };
    let common = common_dir(root).filter(|common| common.ends_with(".git"));
    common
        .as_deref()
        .and_then(Path::parent)
        .map_or(Layout::Unusual, |main| Layout::Project(main.to_owned()))
}

/// A number that changes when the checkout's branch or its target moves, when the project's
/// settings are edited, and when the worktree loses its link. Git moves a ref by renaming a new
/// file into place, in either format of refs, so the files' identities tell.
pub fn stamp_of(checkout: &Checkout) -> u64 {
    let common = repository_dir(&checkout.repository).unwrap_or(checkout.repository.clone());
    let branches =
        checkout.branch.iter().chain(&checkout.target).map(|branch| format!("refs/heads/{branch}"));
    // A target is a remote's branch, or most likely follows the one of its name on `origin`.
    let on_remote =
        |target| [format!("refs/remotes/{target}"), format!("refs/remotes/origin/{target}")];
    let branches = branches.chain(checkout.target.iter().flat_map(on_remote));
    let refs = branches.chain(["packed-refs", "reftable/tables.list"].map(str::to_owned));
    let link = checkout.node.is_none().then(|| own_dir(&checkout.path).join("commondir"));
    let others = [checkout.repository.join(REPO_FILE)].into_iter().chain(link);
    let mut hasher = DefaultHasher::new();
    for file in refs.map(|file| common.join(file)).chain(others) {
        let identity =
            |file: fs::Metadata| (file.ino(), file.len(), file.ctime(), file.ctime_nsec());
        file.metadata().ok().map(identity).hash(&mut hasher);
    }
    hasher.finish()
}
