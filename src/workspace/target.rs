//! The branch that work lands on, and the one step that moves it.
//!
//! ```text
//! change the files of the checkout that has it -> compare and swap its ref -> read it back
//! ```
//!
//! The files go first, as they do in `git merge`. In the other order, a commit that the user made in
//! between would take the work off the branch again.

use std::path::PathBuf;

use super::{
    files::in_the_way, git::Git, locate::checkout_of, remote::TargetRef, state::State,
    switch::Journal,
};
use crate::model::{Code, Error, Result, node::Checkout, some_of};

/// A branch to land on, and the commit that it was seen at.
#[derive(Clone)]
pub struct Target {
    pub branch: String,
    pub tip: String,
}

impl Target {
    pub async fn find(git: &Git, branch: &str) -> Result<Self> {
        let missing = || Error::no_such_branch(branch).with_hint("name one with `--into`");
        let tip = TargetRef::find(git, branch).await?.ok_or_else(missing)?.tip;
        Ok(Self { branch: branch.to_owned(), tip })
    }

    /// The commit that the checkout's work is measured against. If its target has been deleted, as a
    /// branch is once it is merged, the project's current branch stands in.
    pub async fn tip_for(git: &Git, checkout: &Checkout) -> Result<Option<String>> {
        let (git, Some(target)) = (git.at(&checkout.repository), &checkout.target) else {
            return Ok(None);
        };
        if let Some(found) = TargetRef::find(&git, target).await? {
            return Ok(Some(found.tip));
        }
        match git.branch().await?.filter(|branch| Some(branch) != checkout.branch.as_ref()) {
            Some(branch) => git.tip(&branch).await,
            None => Ok(None),
        }
    }

    /// The branch that `branch` stands for, if it is a symbolic ref, as `master` may be for `main`.
    pub async fn real_name(git: &Git, branch: &str) -> Result<String> {
        let name = git.ask(&["symbolic-ref", "--quiet", &format!("refs/heads/{branch}")]).await?;
        let name = name.as_deref().and_then(|name| name.strip_prefix("refs/heads/"));
        Ok(name.unwrap_or(branch).to_owned())
    }

    /// Undoes what an earlier try of [`advance`](Self::advance) has left half done, and says
    /// whether that try has moved the branch to `commit`.
    pub async fn recover(&self, git: &Git, journal: &Journal, commit: &str) -> Result<bool> {
        journal.undo(git).await?;
        self.has(git, commit).await
    }

    /// Moves the branch forward to `commit`, with the checkout that has it, if one does. Returns
    /// false, and changes nothing, if someone else has moved the branch since it was seen.
    pub async fn advance(&self, git: &Git, journal: &Journal, commit: &str) -> Result<bool> {
        if self.has_moved(git).await? {
            return Ok(false);
        }
        let checkout = checkout_of(git, &self.branch).await?;
        let moved = async {
            match &checkout {
                Some(dir) => self.change_files(&git.at(dir), journal, commit).await?,
                None => self.check_unused(git, commit).await?,
            }
            // From the checkout, so that the log of its HEAD has the move too.
            let (git, name) = (git.at(checkout.as_deref().unwrap_or(git.dir())), self.name());
            git.run(&["update-ref", "-m", "hostler: merge", &name, commit, &self.tip]).await
        };
        let moved = moved.await;
        // A hook that fails or hangs after the move does not undo it.
        if self.has(git, commit).await? {
            if let Err(error) = self.after_move(&git.for_tidying(), journal, checkout, commit).await
            {
                tracing::warn!("after the move of `{}`: {error}", self.branch);
            }
            return Ok(true);
        }
        if let Err(error) = journal.undo(&git.for_tidying()).await {
            tracing::warn!("the undo is left to the next step: {error}");
        }
        match moved {
            Err(error) if !self.has_moved(git).await? => Err(self.explain(error, checkout)),
            _ => Ok(false),
        }
    }

    /// Does what `git merge` does after a move from this tip, which the user's tools may rely on.
    /// Returns whether there is a `post-merge` hook that was skipped.
    pub async fn run_merge_hook(&self, git: &Git, skips_hook: bool) -> Result<bool> {
        let Some(dir) = checkout_of(git, &self.branch).await? else { return Ok(false) };
        let git = git.at(&dir);
        git.run(&["update-ref", "ORIG_HEAD", &self.tip]).await?;
        if skips_hook {
            let hook = git.line(&["rev-parse", "--git-path", "hooks/post-merge"]).await?;
            return Ok(dir.join(hook).is_file());
        }
        git.run(&["hook", "run", "--ignore-missing", "post-merge", "--", "0"]).await?;
        Ok(false)
    }

    fn name(&self) -> String {
        format!("refs/heads/{}", self.branch)
    }

    async fn has_moved(&self, git: &Git) -> Result<bool> {
        Ok(git.tip(&self.branch).await?.as_ref() != Some(&self.tip))
    }

    async fn has(&self, git: &Git, commit: &str) -> Result<bool> {
        match git.tip(&self.branch).await? {
            Some(tip) => git.is_ancestor(commit, &tip).await,
            None => Ok(false),
        }
    }

    async fn change_files(&self, git: &Git, journal: &Journal, commit: &str) -> Result<()> {
        if let Some(what) = State::read(git).await?.unfinished() {
            let message = format!("git is in the middle of {what}");
            let hint = "finish or abort that, and merge again";
            return Err(Error::new(Code::InvalidState, message).with_hint(hint));
        }
        let blocking = in_the_way(git, &self.tip, commit).await?;
        if !blocking.is_empty() {
            let message = format!("these files would be overwritten: {}", some_of(&blocking, 20));
            let hint = "move them away, and merge again";
            return Err(Error::new(Code::InvalidState, message).with_hint(hint));
        }
        // A file that was only touched would count as edited.
        git.run(&["update-index", "-q", "--ignore-submodules", "--refresh"]).await?;
        journal.switch(git, &self.tip, commit).await
    }

    /// Unlike `update-ref`, a fetch refuses a branch that is being rebased or bisected.
    async fn check_unused(&self, git: &Git, commit: &str) -> Result<()> {
        let refspec = format!("{commit}:{}", self.name());
        let fetch = ["-c", "protocol.version=2", "fetch", "--dry-run", "--quiet", "--no-auto-gc"];
        git.run(&[&fetch[..], &["--no-tags", "--no-recurse-submodules", ".", &refspec]].concat())
            .await
            .map(drop)
    }

    /// The user may have left the branch meanwhile, or checked it out.
    async fn after_move(
        &self,
        git: &Git,
        journal: &Journal,
        changed: Option<PathBuf>,
        commit: &str,
    ) -> Result<()> {
        // The undo does nothing to a checkout whose HEAD has moved with the branch.
        journal.undo(git).await?;
        match checkout_of(git, &self.branch).await? {
            Some(dir) if Some(&dir) != changed.as_ref() => {
                self.change_files(&git.at(&dir), journal, commit).await?;
                journal.close().await
            }
            _ => Ok(()),
        }
    }

    fn explain(&self, error: Error, checkout: Option<PathBuf>) -> Error {
        if error.code == Code::Cancelled {
            return error;
        }
        let place = checkout.map(|dir| format!(" in {}", dir.display())).unwrap_or_default();
        let is_in_the_way = ["not uptodate", "would be overwritten"]
            .iter()
            .any(|said| error.hint.is_none() && error.message.contains(said));
        let error = error.context(format_args!("`{}` cannot be moved{place}", self.branch));
        match error.code {
            Code::DiskFull | Code::TimedOut => error,
            _ if is_in_the_way => Error { code: Code::InvalidState, retryable: false, ..error }
                .with_hint("commit or stash what is in the way, and merge again"),
            _ => Error { code: Code::InvalidState, retryable: false, ..error },
        }
    }
}
