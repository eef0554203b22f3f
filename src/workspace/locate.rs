//! Where a directory stands: in which repository, on which branch.

use std::path::{Path, PathBuf};

use super::git::{Git, failure};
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
    if !git.dir().ancestors().any(|dir| dir.join(".git").exists()) {
        return Ok(None);
    }
    let args = ["rev-parse", "--show-toplevel"];
    let output = git.attempt(&args).await?;
    if !output.status.success() {
        // Any other refusal, such as of a repository that someone else owns, must not pass for
        // "outside git": the agent would then work in the user's own files.
        let is_outside =
            String::from_utf8_lossy(&output.stderr).contains("not a git repository (or any");
        return if is_outside { Ok(None) } else { Err(failure(&args, &output)) };
    }
    let root =
        directory(Path::new(String::from_utf8_lossy(&output.stdout).trim_end_matches('\n')))?;
    let (common, head, branch) = tokio::try_join!(
        git.line(&["rev-parse", "--path-format=absolute", "--git-common-dir"]),
        git.commit("HEAD"),
        git.branch(),
    )?;
    let common = directory(Path::new(&common))?;
    let project = match common.parent().filter(|_| common.ends_with(".git")) {
        Some(main) => main.to_owned(),
        // A submodule names its working tree; a bare repository has none.
        None => match git.ask(&["config", "--local", "core.worktree"]).await? {
            Some(main) => directory(&common.join(main))?,
            None => common,
        },
    };
    Ok(Some(Location { root, project, head, branch }))
}
