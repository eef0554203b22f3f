//! Hostler's own worktrees: planning, making and taking one away.

use std::path::Path;

use super::{Saved, git::Git, shelf};
use crate::model::{
    Code, Error, Repo, Result, Workspace, head,
    node::{Checkout, Location, Start},
    slug,
};

impl Start {
    /// From `base`, or else from the working tree's HEAD. If `base` is a branch, that is the target.
    pub async fn of(git: &Git, location: &Location, base: Option<&str>) -> Result<Self> {
        let project = location.project.clone();
        let Some(base) = base else {
            let unborn = Error::new(
                Code::InvalidState,
                "the repository has no commit to start a worktree from",
            )
            .with_hint("make a first commit, or work in this directory with `--here`");
            return Ok(Self {
                project,
                commit: location.head.clone().ok_or(unborn)?,
                target: location.branch.clone(),
            });
        };
        let commit =
            git.commit(base).await.ok().flatten().filter(|_| !base.starts_with(['-', '^']));
        let commit = commit.ok_or_else(|| {
            Error::invalid(format!("`{base}` names no commit in this repository"))
        })?;
        let full = git
            .line(&["rev-parse", "--verify", "--symbolic-full-name", "--end-of-options", base])
            .await?;
        let tracked = || Some(full.strip_prefix("refs/remotes/")?.split_once('/')?.1);
        let target = match full.strip_prefix("refs/heads/").or_else(tracked) {
            Some(branch) if git.tip(branch).await?.is_some() => Some(branch.to_owned()),
            _ => location.branch.clone(),
        };
        Ok(Self { project, commit, target })
    }
}

pub struct Worktree<'a> {
    checkout: &'a Checkout,
    /// Git in the repository's main checkout.
    pub source: Git,
}

impl<'a> Worktree<'a> {
    /// Refuses the user's own directory, which is never made or deleted.
    pub fn of(checkout: &'a Checkout, git: &Git) -> Result<Self> {
        if !checkout.is_worktree {
            return Err(Error::invalid(format!(
                "{} is no worktree of Hostler's",
                checkout.path.display()
            )));
        }
        Ok(Self { checkout, source: git.at(&checkout.repository) })
    }

    /// Names a worktree under `worktrees`, and a new branch for it. Nothing is made yet.
    pub async fn plan(
        git: &Git,
        start: &Start,
        worktrees: &Path,
        id: String,
        name: &str,
        branch: Option<&str>,
    ) -> Result<Workspace> {
        let name = slug(name, usize::MAX);
        let unique = format!("{name}-{}", head(&id, 6));
        let branch = match branch {
            Some(branch) => check_new_branch(git, branch).await?,
            None => {
                // A branch `a` and a branch `a/b` cannot both exist.
                let prefix =
                    if git.tip("hostler").await?.is_some() { "hostler-" } else { "hostler/" };
                let plain = check_new_branch(git, &format!("{prefix}{name}")).await;
                match plain {
                    Err(error) if matches!(error.code, Code::NameTaken | Code::InvalidRequest) => {
                        format!("{prefix}{unique}")
                    }
                    plain => plain?,
                }
            }
        };
        let project =
            slug(&start.project.file_name().unwrap_or_default().to_string_lossy(), usize::MAX);
        let repo = Repo {
            source: start.project.clone(),
            branch: Some(branch),
            base_commit: Some(start.commit.clone()),
            target: start.target.clone(),
            landed: false,
        };
        Ok(Workspace::new(id, worktrees.join(project).join(unique), true, Some(repo)))
    }

    /// A worktree with no branch, at `commit` of the same repository.
    pub fn plan_scratch(&self, worktrees: &Path, id: &str, commit: &str) -> Checkout {
        let (path, base) = (worktrees.join(".checks").join(id), Some(commit.to_owned()));
        Checkout { path, base, branch: None, private: Vec::new(), ..self.checkout.clone() }
    }

    /// Git in the worktree.
    pub fn git(&self) -> Git {
        self.source.at(&self.checkout.path)
    }

    pub fn exists(&self) -> bool {
        self.checkout.path.is_dir()
    }

    pub async fn tip(&self) -> Result<Option<String>> {
        match &self.checkout.branch {
            Some(branch) => self.source.tip(branch).await,
            None => Ok(None),
        }
    }

    pub async fn create(&self) -> Result<()> {
        let how = match &self.checkout.branch {
            Some(branch) => vec!["--no-track", "-b", branch],
            None => vec!["--detach"],
        };
        self.add(&how, self.checkout.base.as_deref().unwrap_or_default()).await
    }

    async fn add(&self, how: &[&str], commit: &str) -> Result<()> {
        let path = self.checkout.path.to_string_lossy();
        self.source
            .run(&[&["worktree", "add", "--quiet"], how, &["--", &path, commit]].concat())
            .await
            .map(drop)
    }

    /// Makes the worktree again, at the same path and as it was `saved`. If its branch has since
    /// been moved or checked out elsewhere, it gets a new one. Returns the branch.
    pub async fn recreate(&self, saved: &Saved) -> Result<String> {
        let head = saved.head.as_deref().or(self.checkout.base.as_deref()).unwrap_or_default();
        self.add(&["--detach"], head).await?;
        let (git, own) = (self.git(), self.checkout.branch.clone().unwrap_or_default());
        let another = format!("{own}-{}", crate::model::head(&saved.commit, 6));
        let attach = async |branch: &str| match git.tip(branch).await? {
            None => git.run(&["switch", "--quiet", "--no-track", "--create", branch]).await,
            Some(tip) if tip == head => git.run(&["switch", "--quiet", "--", branch]).await,
            Some(_) => Err(Error::new(Code::GitFailed, format!("the branch `{branch}` has moved"))),
        };
        let branch = match attach(&own).await {
            Ok(_) => own,
            Err(_) => attach(&another).await.map(|_| another)?,
        };
        saved.restore(&git, &[]).await.map(|()| branch)
    }

    /// Removes the directory. Whatever was only there must have been saved.
    pub async fn remove_files(&self) -> Result<()> {
        let path = &self.checkout.path;
        shelf::discard(path, path.ancestors().nth(2).unwrap_or(path)).await?;
        // Git does not know a worktree whose creation failed early, or whose repository has gone.
        let forget = ["worktree", "remove", "--force", "--force", "--", &path.to_string_lossy()];
        match self.source.attempt(&forget).await {
            Ok(output) if output.status.success() => {}
            Ok(output) => tracing::debug!(
                "git did not forget the worktree: {}",
                String::from_utf8_lossy(&output.stderr)
            ),
            Err(error) => tracing::warn!("git did not forget the worktree: {error}"),
        }
        Ok(())
    }

    /// Deletes the branch if it is at `commit`. Git refuses if the user has it checked out.
    pub async fn remove_branch_at(&self, commit: Option<&str>) -> Result<()> {
        if let Some(branch) = self.checkout.branch.as_ref().filter(|_| commit.is_some())
            && self.tip().await?.as_deref() == commit
        {
            self.source.run(&["branch", "--delete", "--force", "--", branch]).await?;
        }
        Ok(())
    }

    /// How many commits behind `tips` no other branch, tag or remote has.
    pub async fn own_commits(&self, tips: &[String]) -> Result<usize> {
        if tips.is_empty() {
            return Ok(0);
        }
        let exclude = format!("--exclude={}", self.checkout.branch.as_deref().unwrap_or_default());
        let mut count = vec!["rev-list", "--count"];
        count.extend(tips.iter().map(String::as_str));
        count.extend(["--not", &exclude, "--branches", "--tags", "--remotes"]);
        Ok(self.source.line(&count).await?.parse().unwrap_or(1))
    }
}

/// An existing branch is refused, since a session's branch goes when the session does.
async fn check_new_branch(git: &Git, branch: &str) -> Result<String> {
    let name = format!("refs/heads/{branch}");
    let is_odd = branch.starts_with('-') || matches!(branch, "HEAD" | "@") || branch.contains('\0');
    if is_odd || !git.attempt(&["check-ref-format", &name]).await?.status.success() {
        return Err(Error::invalid(format!("`{branch}` cannot be the name of a branch")));
    }
    if !git.run(&["for-each-ref", "--count=1", &name]).await?.is_empty() {
        let hint = format!("choose another name; `--base {branch}` starts from that branch");
        return Err(Error::new(Code::NameTaken, format!("there is a branch `{branch}` already"))
            .with_hint(hint));
    }
    Ok(branch.to_owned())
}
