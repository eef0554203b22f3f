//! Hostler's own worktrees: planning, making and taking one away.

use std::path::Path;

use super::{Checkout, Saved, git::Git, shelf};
use crate::model::{Code, Error, Repo, Result, Workspace, head};

const SLUG_BYTES: usize = 40;

/// Lower-case words and digits joined by hyphens: safe as a branch, a file name and an argument.
pub fn slug(text: &str, most_words: usize) -> String {
    let words =
        head(text, 1024).split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    let slug = words.take(most_words).collect::<Vec<_>>().join("-").to_lowercase();
    let slug = head(&slug, SLUG_BYTES).trim_end_matches('-');
    if slug.is_empty() { "session" } else { slug }.to_owned()
}

/// Where a new worktree's work begins, and where it is to go.
pub struct Start {
    pub project: std::path::PathBuf,
    pub commit: String,
    pub target: Option<String>,
}

impl Start {
    /// From `base`, or else from the checkout's HEAD. If `base` is a branch, that is the target.
    pub async fn of(git: &Git, checkout: &Checkout, base: Option<&str>) -> Result<Self> {
        let project = checkout.project.clone();
        let Some(base) = base else {
            let unborn = Error::new(
                Code::InvalidState,
                "the repository has no commit to start a worktree from",
            )
            .with_hint("make a first commit, or work in this directory with `--here`");
            return Ok(Self {
                project,
                commit: checkout.head.clone().ok_or(unborn)?,
                target: checkout.branch.clone(),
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
            _ => checkout.branch.clone(),
        };
        Ok(Self { project, commit, target })
    }
}

pub struct Worktree<'a> {
    workspace: &'a Workspace,
    pub repo: &'a Repo,
    /// Git in the repository's main checkout.
    pub source: Git,
}

impl<'a> Worktree<'a> {
    /// None if the workspace is the user's own directory.
    pub fn of(workspace: &'a Workspace, git: &Git) -> Option<Self> {
        let repo = workspace.repos.first().filter(|_| workspace.worktree)?;
        Some(Self { workspace, repo, source: git.at(&repo.source) })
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
                plain.unwrap_or(format!("{prefix}{unique}"))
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
    pub fn plan_scratch(&self, worktrees: &Path, id: String, commit: &str) -> Workspace {
        let repo = Repo { branch: None, base_commit: Some(commit.to_owned()), ..self.repo.clone() };
        let path = worktrees.join(".checks").join(&id);
        Workspace::new(id, path, true, Some(repo))
    }

    /// Git in the worktree.
    pub fn git(&self) -> Git {
        self.source.at(&self.workspace.path)
    }

    pub fn exists(&self) -> bool {
        self.workspace.path.is_dir()
    }

    pub async fn tip(&self) -> Result<Option<String>> {
        match &self.repo.branch {
            Some(branch) => self.source.tip(branch).await,
            None => Ok(None),
        }
    }

    pub async fn create(&self) -> Result<()> {
        let how = match &self.repo.branch {
            Some(branch) => vec!["--no-track", "-b", branch],
            None => vec!["--detach"],
        };
        self.add(&how, self.repo.base_commit.as_deref().unwrap_or_default()).await
    }

    async fn add(&self, how: &[&str], commit: &str) -> Result<()> {
        let path = self.workspace.path.to_string_lossy();
        self.source
            .run(&[&["worktree", "add", "--quiet"], how, &["--", &path, commit]].concat())
            .await
            .map(drop)
    }

    /// Makes the worktree again, at the same path and as it was `saved`. If its branch has since
    /// been moved or checked out elsewhere, it gets a new one. Returns the branch.
    pub async fn recreate(&self, saved: &Saved) -> Result<String> {
        let head = saved.head.as_deref().or(self.repo.base_commit.as_deref()).unwrap_or_default();
        self.add(&["--detach"], head).await?;
        let (git, own) = (self.git(), self.repo.branch.clone().unwrap_or_default());
        let another = format!("{own}-{}", head_of(&saved.commit));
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

    /// Takes back a creation that failed or was cut short. No agent has worked in it.
    pub async fn undo_creation(&self) -> Result<()> {
        self.remove_files().await?;
        self.remove_branch_at(self.repo.base_commit.as_deref()).await;
        Ok(())
    }

    /// Removes the directory. Whatever was only there must have been saved.
    pub async fn remove_files(&self) -> Result<()> {
        let path = &self.workspace.path;
        shelf::discard(path, path.ancestors().nth(2).unwrap_or(path)).await?;
        // Git does not know a worktree whose creation failed early, or whose repository has gone.
        let _ = self
            .source
            .run(&["worktree", "remove", "--force", "--force", "--", &path.to_string_lossy()])
            .await;
        Ok(())
    }

    /// Deletes the branch if it is at `commit`. Git refuses if the user has it checked out.
    pub async fn remove_branch_at(&self, commit: Option<&str>) {
        if let Some(branch) = self.repo.branch.as_ref().filter(|_| commit.is_some())
            && self.tip().await.ok().flatten().as_deref() == commit
        {
            let _ = self.source.run(&["branch", "--delete", "--force", "--", branch]).await;
        }
    }

    /// How many commits behind `tips` no other branch, tag or remote has.
    pub async fn own_commits(&self, tips: &[String]) -> Result<usize> {
        if tips.is_empty() {
            return Ok(0);
        }
        let exclude = format!("--exclude={}", self.repo.branch.as_deref().unwrap_or_default());
        let mut count = vec!["rev-list", "--count"];
        count.extend(tips.iter().map(String::as_str));
        count.extend(["--not", &exclude, "--branches", "--tags", "--remotes"]);
        Ok(self.source.line(&count).await?.parse().unwrap_or(1))
    }
}

fn head_of(commit: &str) -> &str {
    head(commit, 6)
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
