//! Whether a workspace's directory is still a working tree of its repository.
//!
//! Git looks for a repository in each directory above its own. Where the link to ours is gone, it
//! would find another, such as that of a home directory, and save or change that one's files.

use std::path::{Path, PathBuf};

use super::layout::{common_dir, own_dir, read_link_file, repository_dir, root_above};
use crate::model::{Code, Error, Result, node::Checkout};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Damage {
    /// The repository has been moved or deleted.
    NoRepository,
    /// The directory is missing or empty.
    NoFiles,
    /// The files are there, but `.git` is gone, or the repository does not know the worktree.
    Unlinked,
    /// Its `.git` is a repository, or a link to another working tree.
    OtherRepository,
}

/// The root of the checkout's working tree, or what is wrong with it. It runs no git.
pub fn examine(checkout: &Checkout) -> Result<PathBuf, Damage> {
    let (path, repository) = (&checkout.path, repository_dir(&checkout.repository));
    let repository = repository.ok_or(Damage::NoRepository)?;
    if !checkout.is_worktree {
        let root = root_above(path).filter(|_| path.is_dir()).ok_or(Damage::NoFiles)?;
        let is_ours = common_dir(root) == Some(repository);
        return if is_ours { Ok(root.to_owned()) } else { Err(Damage::OtherRepository) };
    }
    // The path is another machine's, whatever this one has there.
    if checkout.node.is_some() || !has_files(path) {
        return Err(Damage::NoFiles);
    }
    let Some(common) = common_dir(path) else {
        return Err(if path.join(".git").is_dir() {
            Damage::OtherRepository
        } else {
            Damage::Unlinked
        });
    };
    let resolved = |link: Option<PathBuf>| link?.canonicalize().ok();
    let link_back = resolved(read_link_file(&own_dir(path).join("gitdir"), ""));
    match common == repository && link_back == resolved(Some(path.join(".git"))) {
        true => Ok(path.clone()),
        false => Err(Damage::OtherRepository),
    }
}

fn has_files(dir: &Path) -> bool {
    dir.read_dir().is_ok_and(|mut entries| entries.next().is_some())
}

/// As [`examine`], with an error that says how to go on.
pub fn verify(checkout: &Checkout) -> Result<PathBuf> {
    examine(checkout).map_err(|damage| damage.explain(checkout))
}

impl Damage {
    pub fn explain(self, checkout: &Checkout) -> Error {
        let (path, repository) = (checkout.path.display(), checkout.repository.display());
        let (message, hint) = match self {
            Self::NoRepository => (
                format!("the repository is no longer at {repository}"),
                format!(
                    "move it back, or make a symbolic link there to its new place; \
                     or take the files from {path}, and use `hostler rm --force`"
                ),
            ),
            Self::NoFiles if checkout.is_worktree => (
                format!("the worktree {path} does not exist, or is empty"),
                "`hostler restore` makes it again from its last checkpoint".to_owned(),
            ),
            Self::Unlinked => (
                format!("{path} is no longer a worktree of {repository}"),
                "`hostler restore` links it again, and keeps its files".to_owned(),
            ),
            Self::OtherRepository if checkout.is_worktree => (
                format!("{path} is no longer a worktree of {repository}: it has another `.git`"),
                "move that `.git` away; `hostler restore` then links the worktree again".to_owned(),
            ),
            Self::NoFiles | Self::OtherRepository => (
                format!("{path} does not exist, or is no longer in the repository {repository}"),
                "put it back, or remove the session with `hostler rm`".to_owned(),
            ),
        };
        Error::new(Code::DirectoryNotFound, message).with_hint(hint)
    }
}
