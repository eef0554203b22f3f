//! The branch that work lands on, and the one step that moves it.

use std::path::PathBuf;

use super::git::Git;
use crate::model::{Code, Error, Result};

/// A branch to land on, and the commit that it was seen at.
#[derive(Clone)]
pub struct Target {
    pub branch: String,
    pub tip: String,
}

impl Target {
    pub async fn find(git: &Git, branch: &str) -> Result<Self> {
        let missing = || {
            Error::new(Code::NotFound, format!("there is no branch `{branch}`"))
                .with_hint("name one with `--into`")
        };
        Ok(Self { branch: branch.to_owned(), tip: git.tip(branch).await?.ok_or_else(missing)? })
    }

    /// Moves the branch forward to `commit`, with the checkout that has it, if one does. Returns
    /// false, and changes nothing, if someone else has moved the branch since it was seen.
    pub async fn advance(&self, git: &Git, commit: &str) -> Result<bool> {
        let has_moved =
            async || Ok::<_, Error>(git.tip(&self.branch).await?.as_ref() != Some(&self.tip));
        let has_landed =
            async || git.is_ancestor(commit, &format!("refs/heads/{}", self.branch)).await;
        if has_moved().await? {
            // This very call may have moved it, before a restart.
            return has_landed().await;
        }
        let checkout = self.checkout(git).await?;
        let refspec = format!("{commit}:refs/heads/{}", self.branch);
        let moved = match &checkout {
            Some(dir) => {
                let only_forward = [
                    "merge",
                    "--quiet",
                    "--ff-only",
                    "--no-squash",
                    "--no-autostash",
                    "--no-overwrite-ignore",
                    commit,
                ];
                git.at(dir).run(&only_forward).await
            }
            // Unlike `update-ref`, this refuses a branch that is being rebased or bisected.
            None => {
                let quietly = [
                    "fetch",
                    "--quiet",
                    "--no-write-fetch-head",
                    "--no-auto-gc",
                    "--no-tags",
                    "--no-recurse-submodules",
                ];
                git.run(&[&["-c", "protocol.version=2"], &quietly[..], &[".", &refspec]].concat())
                    .await
            }
        };
        match moved {
            Ok(_) => Ok(true),
            // A hook that fails or hangs after the move does not undo it.
            Err(_) if has_moved().await? => has_landed().await,
            Err(error) if error.code == Code::Cancelled => Err(error),
            Err(error) => {
                let place =
                    checkout.map(|dir| format!(" in {}", dir.display())).unwrap_or_default();
                let error = error.context(format_args!("`{}` cannot be moved{place}", self.branch));
                Err(Error { code: Code::InvalidState, retryable: false, ..error }
                    .with_hint("commit or stash what is in the way, and merge again"))
            }
        }
    }

    async fn checkout(&self, git: &Git) -> Result<Option<PathBuf>> {
        let listing = git.run(&["worktree", "list", "--porcelain", "-z"]).await?;
        let wanted = format!("branch refs/heads/{}", self.branch);
        let entry =
            listing.split("\0\0").find(|entry| entry.split('\0').any(|field| field == wanted));
        Ok(entry
            .and_then(|entry| entry.split('\0').next()?.strip_prefix("worktree "))
            .map(PathBuf::from))
    }
}
