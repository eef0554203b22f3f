//! Keeping a worktree's work in a ref, and bringing it back from there.

use std::path::Path;

use super::{Job, Serve, reading::Unlanded, rewind::checkpoint};
use crate::{
    model::{
        Code, Error, Result, WorkspaceState, counted,
        node::{
            Archived, CheckKeepable, Checkout, DeleteRefs, FindUnmerged, ListIgnored, PlanRestore,
            RestoreWorktree, Restored, SaveWorktree, WasRemovedAsMerged,
        },
        refs,
    },
    workspace::{self, Damage, Files, Recreated, Saved, Worktree},
};

const MESSAGE: &str = "Work of an archived Hostler session";
/// How often a worktree is saved again because someone has written in it meanwhile.
const SAVES: usize = 4;

/// Where a worktree's work is.
enum Source {
    Files,
    Archive(Saved),
    /// The directory is gone, so its branch and its checkpoints have all that is left.
    Branch,
    /// Git cannot read it.
    CutOff(Damage),
}

async fn source_of(job: &Job, checkout: &Checkout) -> Result<Source> {
    match workspace::examine(checkout) {
        Ok(_) if checkout.state != WorkspaceState::Restoring => Ok(Source::Files),
        Err(damage @ Damage::NoRepository) => Ok(Source::CutOff(damage)),
        _ if checkout.saved_in().is_some() => {
            let name = checkout.saved_in().unwrap_or_default();
            let saved = Saved::find(&job.source(checkout), &name).await?;
            Ok(saved.map_or(Source::Branch, Source::Archive))
        }
        Ok(_) | Err(Damage::NoFiles) => Ok(Source::Branch),
        Err(damage) => Ok(Source::CutOff(damage)),
    }
}

/// The first of the `checkpoints` that was taken on the branch's tip. One from before a merge or a
/// commit would take that back.
async fn checkpoint_at_tip(
    worktree: &Worktree<'_>,
    checkpoints: &[String],
) -> Result<Option<Saved>> {
    let tip = worktree.tip().await?;
    for name in checkpoints {
        let saved = Saved::find(&worktree.source, name).await?;
        if let Some(saved) = saved.filter(|saved| tip.is_none() || saved.head == tip) {
            return Ok(Some(saved));
        }
    }
    Ok(None)
}

impl Serve for FindUnmerged {
    async fn serve(self, job: &Job) -> Result<Option<String>> {
        let (checkout, worktree) = (&self.checkout, Worktree::of(&self.checkout, &job.git)?);
        let (mut tips, mut is_dirty, mut was_lost) = (Vec::new(), false, false);
        match source_of(job, checkout).await? {
            Source::CutOff(damage) => {
                return Ok(Some(format!(
                    "work that cannot be read, since {}",
                    damage.explain(checkout)
                )));
            }
            Source::Branch => {
                tips.extend(worktree.tip().await?);
                if let Some(Saved { tree, head: Some(head), .. }) =
                    checkpoint_at_tip(&worktree, &self.checkpoints).await?
                {
                    is_dirty = worktree.source.tree_of(&head).await? != tree;
                }
            }
            Source::Files | Source::Archive(_) => {
                let unlanded = Unlanded::read(&job.git, checkout).await?;
                let (work, head) = (&unlanded.work, unlanded.work.parents.first());
                // The worktree may have left the branch, and its commits, behind.
                if let Some(tip) = worktree.tip().await?
                    && !work.git.is_ancestor(&tip, head.map_or(&tip, |head| head)).await?
                {
                    tips.push(tip);
                }
                if let Some(head) = head.filter(|_| !unlanded.is_landed(checkout, false)) {
                    tips.push(head.clone());
                    is_dirty = work.git.tree_of(head).await? != work.tree;
                    was_lost = unlanded.has_changes && !work.base()?.lost.is_empty();
                }
            }
        }
        let commits = worktree.own_commits(&tips, &self.unsafe_branches).await?;
        Ok(match (commits, is_dirty) {
            (0, false) => was_lost.then(|| "work that its target no longer has".to_owned()),
            (0, true) => Some("uncommitted changes".to_owned()),
            (_, false) => Some(counted(commits, "unmerged commit")),
            (_, true) => {
                Some(format!("{} and uncommitted changes", counted(commits, "unmerged commit")))
            }
        })
    }
}

impl Serve for WasRemovedAsMerged {
    async fn serve(self, job: &Job) -> Result<bool> {
        let name = refs::removed_as_merged(&self.checkout.workspace);
        Ok(workspace::is_repository(&self.checkout.repository)
            && job.source(&self.checkout).commit(&name).await?.is_some())
    }
}

impl Serve for CheckKeepable {
    async fn serve(self, job: &Job) -> Result<()> {
        let checkout = &self.checkout;
        if !matches!(source_of(job, checkout).await?, Source::Files) {
            return Ok(());
        }
        let git = job.root(checkout)?.leaving_no_objects().await?;
        let files = Files::read(&git, &checkout.private).await?;
        workspace::check_keepable(&git, &checkout.repository, &files.tree).await
    }
}

impl Serve for ListIgnored {
    async fn serve(self, job: &Job) -> Result<Vec<String>> {
        let Ok(git) = job.root(&self.checkout) else { return Ok(Vec::new()) };
        // The failure is logged. It must not keep the session from being archived.
        let mut ignored = workspace::ignored_paths(&git).await.unwrap_or_default();
        let mut copies = self.checkout.private;
        copies.retain(|copy| !ignored.iter().any(|path| Path::new(copy).starts_with(path)));
        ignored.extend(
            copies.into_iter().filter(|copy| git.dir().join(copy).symlink_metadata().is_ok()),
        );
        Ok(ignored)
    }
}

impl Serve for SaveWorktree {
    async fn serve(self, job: &Job) -> Result<Option<Archived>> {
        let (checkout, worktree) = (&self.checkout, Worktree::of(&self.checkout, &job.git)?);
        workspace::put_back(&checkout.path)?;
        let ignored = ListIgnored { checkout: checkout.clone() }.serve(job).await?;
        let saved = match source_of(job, checkout).await? {
            Source::CutOff(_) => return Ok(None),
            Source::Files => {
                let saved = save_files(job, checkout).await?;
                note_left_branch(&worktree, checkout, &saved).await.map(|()| saved)?
            }
            Source::Archive(saved) => saved,
            Source::Branch => {
                match (
                    checkpoint_at_tip(&worktree, &self.checkpoints).await?,
                    worktree.tip().await?,
                ) {
                    (Some(saved), _) => saved,
                    (None, Some(tip)) => Saved::of_clean(&worktree.source, &tip, MESSAGE).await?,
                    (None, None) => return Ok(Some(Archived::default())),
                }
            }
        };
        let (name, mark) =
            (refs::shelved(&checkout.workspace), refs::removed_as_merged(&checkout.workspace));
        worktree.source.keep(&name, &saved.commit).await?;
        match self.as_merged {
            true => worktree.source.keep(&mark, &saved.commit).await?,
            false => worktree.source.forget(&mark).await?,
        }
        Ok(Some(Archived { kept: Some(name), head: saved.head, ignored }))
    }
}

/// In the middle of a rebase, say, the branch has commits that the files lack. A restore must not
/// take it for one that somebody else has moved, and go on without them.
async fn note_left_branch(
    worktree: &Worktree<'_>,
    checkout: &Checkout,
    saved: &Saved,
) -> Result<()> {
    let (git, agreed) = (&worktree.source, refs::agreed(&checkout.workspace));
    match worktree.tip().await?.zip(saved.head.as_ref()) {
        Some((tip, head)) if !git.is_ancestor(&tip, head).await? => git.keep(&agreed, &tip).await,
        _ => git.forget(&agreed).await,
    }
}

pub(super) async fn save_files(job: &Job, checkout: &Checkout) -> Result<Saved> {
    let git = job.whole_root(checkout).await?;
    workspace::mark_saving(git.dir())?;
    let saved = Saved::take_exactly(&git, &checkout.private, MESSAGE, None).await?;
    workspace::check_keepable(&git, &checkout.repository, &saved.tree).await.map(|()| saved)
}

/// Deletes the files of a worktree that has been saved, and first saves what was written since in
/// the ref `saved_in`.
pub(super) async fn discard_saved(
    job: &Job,
    checkout: &Checkout,
    saved_in: &str,
    mut ignored: Vec<String>,
) -> Result<()> {
    workspace::put_back(&checkout.path)?;
    if !matches!(source_of(job, checkout).await?, Source::Files) {
        return Ok(());
    }
    for _ in 0..SAVES {
        if workspace::discard_if_unchanged(&checkout.path, &ignored).await? {
            return Ok(());
        }
        ignored = ListIgnored { checkout: checkout.clone() }.serve(job).await?;
        let saved = save_files(job, checkout).await?;
        job.source(checkout).keep(saved_in, &saved.commit).await?;
    }
    let message = format!("some program keeps writing in {}", checkout.path.display());
    Err(Error::new(Code::InvalidState, message).with_hint("end it, and try again"))
}

impl Serve for PlanRestore {
    async fn serve(self, job: &Job) -> Result<bool> {
        let (checkout, worktree) = (&self.checkout, Worktree::of(&self.checkout, &job.git)?);
        let (git, name) = (&worktree.source, refs::shelved(&checkout.workspace));
        workspace::put_back(&checkout.path)?;
        match (workspace::examine(checkout), checkout.state) {
            (Err(damage @ Damage::NoRepository), _) => Err(damage.explain(checkout)),
            (_, WorkspaceState::Restoring) | (Err(Damage::NoFiles), WorkspaceState::Shelved) => {
                checkpoint(git, &name).await.map(|_| true)
            }
            // If it is archived, the directory was never deleted.
            (Ok(_), _) => Ok(false),
            (Err(_), WorkspaceState::Shelved) => {
                let error = Error::new(
                    Code::InvalidState,
                    format!("{} is in the way", checkout.path.display()),
                );
                Err(error.with_hint("move it, and restore again"))
            }
            (Err(Damage::Unlinked), _) => worktree.link_again().await.map(|()| false),
            (Err(Damage::NoFiles), _) => {
                if let Some(saved) = checkpoint_at_tip(&worktree, &self.checkpoints).await? {
                    return git.keep(&name, &saved.commit).await.map(|()| true);
                }
                let start = worktree.tip().await?.or(checkout.base.clone()).unwrap_or_default();
                git.keep(&name, &Saved::of_clean(git, &start, MESSAGE).await?.commit)
                    .await
                    .map(|()| true)
            }
            (Err(damage), _) => Err(damage.explain(checkout)),
        }
    }
}

impl Serve for RestoreWorktree {
    async fn serve(self, job: &Job) -> Result<Restored> {
        let worktree = Worktree::of(&self.checkout, &job.git)?;
        let saved = checkpoint(&worktree.source, &refs::shelved(&self.checkout.workspace)).await?;
        worktree.remove_files().await?;
        let Recreated { branch, warning } = worktree.recreate(&saved).await?;
        let mut copies =
            workspace::populate(&worktree.source, &self.checkout.path, &self.copy).await?;
        copies.warnings.extend(warning);
        Ok(Restored { branch: Some(branch), copies })
    }
}

impl Serve for DeleteRefs {
    async fn serve(self, job: &Job) -> Result<()> {
        // The refs of a repository that is gone have gone with it.
        for prefix in self.prefixes.iter().filter(|_| workspace::is_repository(&self.repository)) {
            job.git.at(&self.repository).forget(prefix).await?;
        }
        Ok(())
    }
}
