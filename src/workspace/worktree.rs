//! Hostler's own worktrees: planning, making and taking one away.

use std::{
    fs::{File, Metadata},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use super::{
    Saved,
    diff::changed_paths,
    git::Git,
    layout::{own_dir, repository_dir},
    shelf,
    verify::{examine, verify},
};
use crate::model::{
    Code, Error, Repo, Result, Workspace, head,
    node::{Checkout, Location, Start, Warning},
    refs, slug,
};
use crate::os::tasks::blocking;

const GIT_CRYPT: &str = "git-crypt";

/// A worktree that has been made again.
pub struct Recreated {
    /// For the workspace's record.
    pub branch: String,
    pub warning: Option<Warning>,
}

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
        let (commit, full) = git.resolve(base).await?;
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
        let path = Self::path_for(worktrees, &start.project, &unique);
        let Start { project: source, commit, target } = start.clone();
        let repo = Repo::new(source, Some(branch), Some(commit), target);
        Ok(Workspace::new(id, path, true, Some(repo)))
    }

    /// Where the worktree `name` of a project goes.
    pub fn path_for(worktrees: &Path, project: &Path, name: &str) -> PathBuf {
        // A bare repository is often `.bare`, in the directory that has the project's name.
        let mut names = project.iter().rev().map(|name| name.to_string_lossy());
        let project = slug(&names.find(|name| name != ".bare").unwrap_or_default(), usize::MAX);
        worktrees.join(project).join(name)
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
        // Git makes a worktree only in an empty directory, so a mounted one is begun elsewhere.
        let aside = self
            .is_mounted()
            .then(|| self.checkout.repository.with_file_name(self.checkout.name()));
        let path = aside.as_ref().unwrap_or(&self.checkout.path).to_string_lossy();
        let is_plain = aside.is_none() && self.git_crypt_keys().is_none();
        let add =
            ["worktree", "add", "--quiet", if is_plain { "--checkout" } else { "--no-checkout" }];
        self.source.run(&[&add, how, &["--", &path, commit]].concat()).await?;
        if is_plain {
            return Ok(());
        }
        aside.as_deref().map(|aside| self.take_link(aside)).transpose()?;
        self.link_git_crypt_keys()?;
        let (git, no_commit) = (self.git(), "0".repeat(commit.len()));
        git.run(&["reset", "--quiet", "--hard", "--no-recurse-submodules"]).await?;
        if aside.is_some() {
            self.age_files().await?;
        }
        let hook =
            ["hook", "run", "--ignore-missing", "post-checkout", "--", &no_commit, commit, "1"];
        git.run(&hook).await.map(drop)
    }

    /// Whether its directory is a sandbox's, and has nothing yet. That and its `.git` are mounts,
    /// which can be written to but not replaced.
    pub(super) fn is_mounted(&self) -> bool {
        let link = self.checkout.path.join(".git").symlink_metadata();
        link.is_ok_and(|link| link.is_file() && link.len() == 0)
    }

    /// Git stores again each file that is no older than the index, and where the objects are borrowed
    /// read-only that makes a copy. So the files of the checkout's last second are made older.
    async fn age_files(&self) -> Result<()> {
        let (git, root) = (self.git(), self.checkout.path.clone());
        let paths = git.list(&["ls-files", "-z"]).await?;
        let age = move || {
            let written = own_dir(&root).join("index").metadata()?;
            let earlier = written.modified()? - Duration::from_secs(1);
            let is_recent = |file: Metadata| file.is_file() && file.mtime() >= written.mtime();
            let files = paths.iter().map(|path| root.join(path));
            let mut recent = files.filter(|file| file.symlink_metadata().is_ok_and(is_recent));
            recent.try_for_each(|file| File::open(file)?.set_modified(earlier))
        };
        blocking(move || age().map_err(|error| Error::io("set the files' times", error))).await?;
        git.run(&["update-index", "-q", "--refresh"]).await.map(drop)
    }

    /// Makes it the worktree that was begun in `aside`.
    fn take_link(&self, aside: &Path) -> Result<()> {
        let link = self.checkout.path.join(".git");
        let take = || {
            std::fs::write(&link, std::fs::read(aside.join(".git"))?)?;
            std::fs::write(own_dir(aside).join("gitdir"), format!("{}\n", link.display()))?;
            std::fs::remove_dir_all(aside)
        };
        take().map_err(|error| Error::io(format_args!("write {}", link.display()), error))
    }

    fn git_crypt_keys(&self) -> Option<PathBuf> {
        Some(repository_dir(&self.checkout.repository)?.join(GIT_CRYPT))
            .filter(|keys| keys.is_dir())
    }

    /// git-crypt looks for its keys in each worktree's own git directory, and fails without them.
    fn link_git_crypt_keys(&self) -> Result<()> {
        let (Some(keys), link) =
            (self.git_crypt_keys(), own_dir(&self.checkout.path).join(GIT_CRYPT))
        else {
            return Ok(());
        };
        std::os::unix::fs::symlink(keys, &link)
            .map_err(|error| Error::io(format_args!("make {}", link.display()), error))
    }

    /// Makes a directory that has lost its link a worktree again. No file in it changes, so what
    /// the branch lacks, as in a new clone, shows as uncommitted work.
    pub async fn link_again(&self) -> Result<()> {
        let Checkout { path, branch, base, .. } = self.checkout;
        let (branch, base) =
            (branch.as_deref().unwrap_or_default(), base.as_deref().unwrap_or_default());
        // It exits with 1 whether or not it has mended the link, so the link is read back.
        self.source.attempt(&["worktree", "repair", &path.to_string_lossy()]).await?;
        if examine(self.checkout).is_ok() {
            return Ok(());
        }
        if self.source.commit(base).await?.is_none() {
            let message = format!(
                "the repository lacks the commit {} that the work began from",
                head(base, 10)
            );
            let hint = format!(
                "fetch it; or take the files from {}, and use `hostler rm --force`",
                path.display()
            );
            return Err(Error::new(Code::InvalidState, message).with_hint(hint));
        }
        // Git makes a worktree only in an empty directory, so it makes one aside, whose link is moved.
        let aside = path.with_extension("linking");
        let (place, is_new) = (aside.to_string_lossy(), self.tip().await?.is_none());
        self.source.attempt(&["worktree", "remove", "--force", "--", &place]).await?;
        let how = if is_new {
            vec!["--no-track", "-b", branch, "--", &place, base]
        } else {
            vec!["--force", "--", &place, branch]
        };
        self.source
            .run(&[&["worktree", "add", "--quiet", "--no-checkout"], &how[..]].concat())
            .await?;
        self.source.at(&aside).run(&["read-tree", "HEAD"]).await?;
        std::fs::rename(aside.join(".git"), path.join(".git"))
            .and_then(|()| std::fs::remove_dir(&aside))
            .map_err(|error| Error::io(format_args!("link {}", path.display()), error))?;
        self.link_git_crypt_keys()?;
        self.git().run(&["worktree", "repair"]).await?;
        verify(self.checkout).map(drop)
    }

    /// Makes the worktree again, at the same path and as it was `saved`. If its branch has since
    /// been moved or checked out elsewhere, it gets a new one.
    pub async fn recreate(&self, saved: &Saved) -> Result<Recreated> {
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
            Ok(_) => &own,
            Err(_) => attach(&another).await.map(|_| &another)?,
        };
        saved.restore(&git, &[]).await?;
        // The session's own files come back even where the checkout is sparse.
        if let Some(base) = self.checkout.base.as_deref()
            && git.is_set("core.sparseCheckout").await?
        {
            let listed = git
                .list_paths(
                    &["ls-files", "-t", "-z"],
                    &changed_paths(&git, base, &saved.tree).await?,
                )
                .await?;
            let absent: Vec<_> = listed
                .iter()
                .filter_map(|entry| entry.strip_prefix("S "))
                .map(str::to_owned)
                .collect();
            git.on_paths(&["checkout-index", "--ignore-skip-worktree-bits", "--index"], &absent)
                .await?;
            git.run(&["update-index", "--force-write-index"]).await?;
        }
        self.settle_branch(branch, head).await
    }

    /// Decides which branch the record names, for a worktree that was made on `made_on` at `head`.
    /// While the old branch is still the workspace's own, its commits must not be dropped.
    async fn settle_branch(&self, made_on: &str, head: &str) -> Result<Recreated> {
        let (git, own) = (self.git(), self.checkout.branch.as_deref().unwrap_or_default());
        let on = |branch: &str| Recreated { branch: branch.to_owned(), warning: None };
        let agreed = git.commit(&refs::agreed(&self.checkout.workspace)).await?;
        let (Some(agreed), Some(tip)) = (agreed, git.tip(own).await?) else {
            return Ok(on(made_on));
        };
        if git.is_ancestor(&tip, head).await? {
            return Ok(on(made_on));
        }
        let has_only_moved_on = agreed == head && git.is_ancestor(head, &tip).await?;
        if has_only_moved_on
            && git.attempt(&["switch", "--quiet", "--", own]).await?.status.success()
        {
            return git.forget(&format!("refs/heads/{made_on}")).await.map(|()| on(own));
        }
        // A merge is refused for as long as the record names a branch that the worktree is not on.
        let message = format!(
            "the worktree is on `{made_on}`, and lacks commits of `{own}`; \
             bring the work onto that, and `git switch` to it"
        );
        Ok(Recreated { warning: Some(Warning::new("other_branch", message)), ..on(own) })
    }

    /// Removes the directory. Whatever was only there must have been saved.
    pub async fn remove_files(&self) -> Result<()> {
        let path = &self.checkout.path;
        shelf::discard(path).await?;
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

    /// How many commits behind `tips` no other branch, tag or remote has. The `ignored`
    /// branches do not count.
    pub async fn own_commits(&self, tips: &[String], ignored: &[String]) -> Result<usize> {
        if tips.is_empty() {
            return Ok(0);
        }
        let ignored = self.checkout.branch.iter().chain(ignored);
        let excluded: Vec<_> = ignored.map(|branch| format!("--exclude={branch}")).collect();
        let mut count = vec!["rev-list", "--count"];
        count.extend(tips.iter().map(String::as_str));
        count.push("--not");
        count.extend(excluded.iter().map(String::as_str).chain([
            "--branches",
            "--tags",
            "--remotes",
        ]));
        Ok(self.source.line(&count).await?.parse().unwrap_or(1))
    }
}

pub fn no_such_directory(dir: &Path) -> Error {
    Error::new(Code::DirectoryNotFound, format!("the worktree has no directory {}", dir.display()))
        .with_hint("name a committed directory, from the repository's root")
}

/// An existing branch is refused, since a session's branch goes when the session does.
async fn check_new_branch(git: &Git, branch: &str) -> Result<String> {
    let name = format!("refs/heads/{branch}");
    let is_odd = branch.starts_with('-') || matches!(branch, "HEAD" | "@") || branch.contains('\0');
    if is_odd || !git.attempt(&["check-ref-format", &name]).await?.status.success() {
        return Err(Error::invalid(format!("`{branch}` cannot be the name of a branch")));
    }
    // A branch `a` and a branch `a/b` cannot both exist.
    let under =
        git.line(&["for-each-ref", "--count=1", "--format=%(refname:lstrip=2)", &name]).await?;
    let mut clash = Some(under.as_str()).filter(|under| !under.is_empty());
    for above in branch.match_indices('/').map(|(end, _)| &branch[..end]) {
        clash = clash.or(git.tip(above).await?.map(|_| above));
    }
    let (message, hint) = match clash {
        None => return Ok(branch.to_owned()),
        Some(same) if same == branch => (
            format!("there is a branch `{branch}` already"),
            format!("choose another name; `--base {branch}` starts from that branch"),
        ),
        Some(other) => (
            format!("git cannot have a branch `{branch}` beside the branch `{other}`"),
            "choose another name".to_owned(),
        ),
    };
    Err(Error::new(Code::NameTaken, message).with_hint(hint))
}
