//! Hostler's own worktrees: making one, and removing one without losing work.

use std::path::Path;

use super::{Checkout, changes, git::Git};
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

/// Work that would go with a worktree.
pub struct Unmerged {
    /// A commit that holds all of it.
    commit: String,
    pub description: String,
}

pub struct Worktree<'a> {
    workspace: &'a Workspace,
    repo: &'a Repo,
    /// Git in the repository's main checkout.
    source: Git,
}

impl<'a> Worktree<'a> {
    /// None if the workspace is the user's own directory.
    pub fn of(workspace: &'a Workspace, git: &Git) -> Option<Self> {
        let repo = workspace.repos.first().filter(|_| workspace.worktree)?;
        Some(Self { workspace, repo, source: git.at(&repo.source) })
    }

    /// Names a worktree of `checkout` under `dir`, and a branch for it. Nothing is made yet.
    pub async fn plan(
        git: &Git,
        checkout: Checkout,
        dir: &Path,
        id: String,
        name: &str,
    ) -> Result<Workspace> {
        if checkout.head.is_none() {
            let hint = "make a first commit, or work in this directory with `--here`";
            return Err(Error::new(
                Code::InvalidState,
                "the repository has no commit to start a worktree from",
            )
            .with_hint(hint));
        }
        let name = slug(name, usize::MAX);
        let unique = format!("{name}-{}", head(&id, 6));
        // A branch `a` and a branch `a/b` cannot both exist.
        let prefix =
            if git.commit("refs/heads/hostler").await?.is_some() { "hostler-" } else { "hostler/" };
        let same =
            git.run(&["for-each-ref", "--count=1", &format!("refs/heads/{prefix}{name}")]).await?;
        let branch = format!("{prefix}{}", if same.is_empty() { &name } else { &unique });
        let project =
            slug(&checkout.project.file_name().unwrap_or_default().to_string_lossy(), usize::MAX);
        let repo = Repo {
            source: checkout.project,
            branch: Some(branch),
            base_commit: checkout.head,
            target: checkout.branch,
            landed: false,
        };
        Ok(Workspace {
            id,
            path: dir.join(project).join(unique),
            worktree: true,
            repos: vec![repo],
        })
    }

    fn branch(&self) -> &str {
        self.repo.branch.as_deref().unwrap_or_default()
    }

    fn base(&self) -> &str {
        self.repo.base_commit.as_deref().unwrap_or_default()
    }

    async fn tip(&self) -> Result<Option<String>> {
        self.source.commit(&format!("refs/heads/{}", self.branch())).await
    }

    pub async fn create(&self) -> Result<()> {
        let path = self.workspace.path.to_string_lossy();
        let args = [
            "worktree",
            "add",
            "--quiet",
            "--no-track",
            "-b",
            self.branch(),
            "--",
            &path,
            self.base(),
        ];
        self.source.run(&args).await.map(drop)
    }

    /// Takes back a creation that failed or was cut short. No agent has worked in it.
    pub async fn undo_creation(&self) -> Result<()> {
        let tip = self.tip().await.ok().flatten();
        self.remove_files().await?;
        self.remove_branch(tip.filter(|tip| tip == self.base())).await;
        Ok(())
    }

    /// What exists only here: uncommitted changes, and commits that no other branch or tag has.
    pub async fn unmerged(&self) -> Result<Option<Unmerged>> {
        if !self.workspace.path.is_dir() && !self.repo.source.is_dir() {
            return Ok(None);
        }
        let mut tips: Vec<_> = self.tip().await?.into_iter().collect();
        let mut tree = None;
        if self.workspace.path.is_dir() {
            let git = self.source.at(&self.workspace.path);
            let head = git.commit("HEAD").await?;
            tips.extend(head.filter(|head| !tips.contains(head)));
            let is_dirty = !git
                .run(&[
                    "status",
                    "--porcelain",
                    "--untracked-files=normal",
                    "--ignore-submodules=none",
                ])
                .await?
                .is_empty();
            tree = if is_dirty { Some(self.whole_tree(&git).await?) } else { None };
        }
        let exclude = format!("--exclude={}", self.branch());
        let mut count = vec!["rev-list", "--count"];
        count.extend(tips.iter().map(String::as_str));
        count.extend(["--not", &exclude, "--branches", "--tags", "--remotes"]);
        let commits =
            if tips.is_empty() { "0".to_owned() } else { self.source.line(&count).await? };
        let description = match (commits.as_str(), &tree) {
            ("0", None) => return Ok(None),
            ("0", Some(_)) => "uncommitted changes".to_owned(),
            (commits, None) => format!("{commits} unmerged commit(s)"),
            (commits, Some(_)) => format!("{commits} unmerged commit(s) and uncommitted changes"),
        };
        let tree = tree.unwrap_or_else(|| format!("{}^{{tree}}", tips[0]));
        let mut commit =
            vec!["commit-tree", "--no-gpg-sign", "-m", "Work of a removed Hostler session", &tree];
        commit.extend(tips.iter().flat_map(|tip| ["-p", tip]));
        let names =
            ["GIT_AUTHOR_NAME", "GIT_COMMITTER_NAME", "GIT_AUTHOR_EMAIL", "GIT_COMMITTER_EMAIL"];
        let git = names.iter().fold(self.source.clone(), |git, name| git.with(name, "hostler"));
        Ok(Some(Unmerged { commit: git.line(&commit).await?, description }))
    }

    /// A tree with every file, or an error: a nested repository's files would not be in it.
    async fn whole_tree(&self, git: &Git) -> Result<String> {
        let snapshot = changes::snapshot(git).await?;
        let listing = git.run(&["ls-tree", "-r", "-z", &snapshot.tree]).await?;
        let nested =
            listing.split('\0').filter_map(|entry| entry.strip_prefix("160000 ")?.split_once('\t'));
        let nested =
            nested.map(|(_, path)| path).find(|path| git.dir().join(path).join(".git").exists());
        let why = nested.map(|path| format!("{path} is a repository of its own"));
        match why.or(snapshot.incomplete.map(|error| error.message)) {
            None => Ok(snapshot.tree),
            Some(why) => {
                let hint = format!("move that out of {}, or delete it", git.dir().display());
                Err(Error::new(
                    Code::UnmergedWork,
                    format!("not all of the work can be kept: {why}"),
                )
                .with_hint(hint))
            }
        }
    }

    /// Keeps `work` in a ref that garbage collection respects, and returns the ref's name.
    pub async fn keep(&self, work: &Unmerged) -> Result<String> {
        let dir = self.workspace.path.file_name().unwrap_or_default().to_string_lossy();
        let name = format!("refs/hostler/removed/{dir}-{}", head(&work.commit, 7));
        self.source.run(&["update-ref", &name, &work.commit]).await.map(|_| name)
    }

    /// Removes the files and the branch. Whatever was only there must have been kept.
    pub async fn remove(&self) -> Result<()> {
        let tip = self.tip().await.ok().flatten();
        self.remove_files().await?;
        self.remove_branch(tip).await;
        Ok(())
    }

    async fn remove_files(&self) -> Result<()> {
        let path = &self.workspace.path;
        let removed = self
            .source
            .run(&["worktree", "remove", "--force", "--force", "--", &path.to_string_lossy()])
            .await;
        // Git does not know a worktree whose creation failed early, or whose repository has gone.
        if removed.is_err() && path.exists() {
            let removed = tokio::fs::remove_dir_all(path).await;
            removed.map_err(|error| Error::io(format_args!("remove {}", path.display()), error))?;
        }
        Ok(())
    }

    /// Git refuses if the user has the branch checked out, and then it stays.
    async fn remove_branch(&self, seen_at: Option<String>) {
        if seen_at.is_some() && self.tip().await.ok().flatten() == seen_at {
            let _ = self.source.run(&["branch", "--delete", "--force", "--", self.branch()]).await;
        }
    }
}
