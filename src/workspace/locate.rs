//! Where a directory stands: in which repository, on which branch.

use std::path::{Path, PathBuf};

use super::{
    git::{Git, failure},
    layout::{Layout, is_git_dir, layout_of, own_dir},
};
use crate::model::{Code, Error, Result, node::Location};

/// `path` with links resolved, if it is a directory that a session can work in.
pub fn directory(path: &Path) -> Result<PathBuf> {
    if !path.is_absolute() {
        return Err(Error::invalid(format!("`cwd` must be an absolute path, not {path:?}")));
    }
    let missing =
        |why: &str| Error::new(Code::DirectoryNotFound, format!("{} {why}", path.display()));
    let resolved = path.canonicalize().map_err(|error| match error.kind() {
        std::io::ErrorKind::NotFound => missing("does not exist"),
        _ => missing(&format!("cannot be used: {error}")),
    })?;
    match (resolved.is_dir(), resolved.to_str()) {
        (true, Some(_)) => Ok(resolved),
        (true, None) => Err(missing("has a path that is not UTF-8")),
        (false, _) => Err(missing("is not a directory")),
    }
}

/// The working tree that holds git's directory; none outside git.
pub async fn locate(git: &Git) -> Result<Option<Location>> {
    if matches!(layout_of(git.dir()), Layout::OutsideGit) {
        return Ok(None);
    }
    let args = ["rev-parse", "--is-bare-repository"];
    let output = git.attempt(&args).await?;
    if !output.status.success() {
        // Any other refusal, such as of a repository that someone else owns, must not pass for
        // "outside git": the agent would then work in the user's own files.
        let is_outside =
            String::from_utf8_lossy(&output.stderr).contains("not a git repository (or any");
        return if is_outside { Ok(None) } else { Err(failure(&args, &output)) };
    }
    let is_bare = output.stdout.starts_with(b"true");
    let path = async |which| {
        directory(Path::new(&git.line(&["rev-parse", "--path-format=absolute", which]).await?))
    };
    let (root, common, head, branch) = tokio::try_join!(
        path(if is_bare { "--git-dir" } else { "--show-toplevel" }),
        path("--git-common-dir"),
        git.commit("HEAD"),
        git.branch(),
    )?;
    let project = match common.parent().filter(|_| common.ends_with(".git")) {
        Some(main) => main.to_owned(),
        // A main working tree whose git directory is elsewhere, as a submodule's is.
        None if own_dir(&root).canonicalize().is_ok_and(|own| own == common) => root.clone(),
        None => match git.ask(&["config", "--local", "core.worktree"]).await? {
            Some(main) => directory(&common.join(main))?,
            None => common,
        },
    };
    Ok(Some(Location { root, is_bare, project, head, branch }))
}

/// The root of the working tree that has `branch` checked out. `repository` is git in the project.
pub async fn checkout_of(repository: &Git, branch: &str) -> Result<Option<PathBuf>> {
    let listing = repository.run(&["worktree", "list", "--porcelain", "-z"]).await?;
    let wanted = format!("branch refs/heads/{branch}");
    let entries =
        listing.split("\0\0").filter(|entry| entry.split('\0').any(|field| field == wanted));
    let paths = entries.filter_map(|entry| entry.split('\0').next()?.strip_prefix("worktree "));
    // Git lists a main working tree by its git directory, if that is elsewhere.
    let root = |path| if is_git_dir(Path::new(path)) { repository.dir() } else { Path::new(path) };
    // It also lists one whose directory has been deleted.
    Ok(paths.map(root).find(|root| root.exists()).map(Path::to_owned))
}

/// Git in the checkout that the project's settings and copied files come from. In a bare
/// repository, that is the worktree of its default branch, if there is one.
pub async fn main_checkout(repository: &Git) -> Result<Option<Git>> {
    if !repository.is_bare().await? {
        return Ok(Some(repository.clone()));
    }
    let Some(branch) = repository.branch().await? else { return Ok(None) };
    Ok(checkout_of(repository, &branch).await?.map(|dir| repository.at(&dir)))
}
