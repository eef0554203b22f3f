//! The files before and after each turn, and the commit of a completed one.

use super::{Job, Serve};
use crate::{
    model::{
        Result, SessionId,
        node::{CommitTurn, PlanCommits, PlannedCommit, SaveAfterTurn, SaveBeforeTurn, SavedTurn},
        record::Follows,
        refs,
    },
    workspace::{self, Git, Saved, Skip},
};

/// The files before a turn that the agent began, as near as they are known.
pub(super) enum Beginning {
    /// As the turn before left them.
    Checkpoint(String),
    /// The branch had moved on to this commit since then, as by a merge or by the user's own work.
    Commit(String),
}

impl Beginning {
    pub async fn find(
        git: &Git,
        session: &SessionId,
        Follows { turn, began_at }: Follows,
        head: Option<&str>,
    ) -> Result<Option<Self>> {
        let Some(former) = Saved::find(git, &refs::after(session, turn)).await? else {
            return Ok(None);
        };
        if let Some((left_at, head)) = former.head.as_deref().zip(head) {
            let until = format!("--min-age={}", began_at.millis() / 1000);
            let range = format!("{left_at}..{head}");
            let latest =
                git.line(&["rev-list", "-1", "--first-parent", &until, &range, "--"]).await?;
            if !latest.is_empty() {
                return Ok(Some(Self::Commit(latest)));
            }
        }
        Ok(Some(Self::Checkpoint(former.commit)))
    }
}

impl Serve for SaveBeforeTurn {
    async fn serve(self, job: &Job) -> Result<()> {
        // The launch says that the directory is missing.
        if !self.checkout.path.is_dir() {
            return Ok(());
        }
        let (git, message) = (job.whole_root(&self.checkout).await?, message_before(self.turn));
        let (saved, _) = Saved::take(&git, &self.checkout.private, Skip::Large, &message).await?;
        git.keep(&refs::before(&self.session, self.turn), &saved.commit).await
    }
}

impl Serve for SaveAfterTurn {
    async fn serve(self, job: &Job) -> Result<SavedTurn> {
        let (git, name) =
            (job.whole_root(&self.checkout).await?, refs::after(&self.session, self.turn));
        let (after, incomplete) = match Saved::find(&git, &name).await? {
            Some(saved) => (saved, None),
            None => {
                let taken = Saved::take(
                    &git,
                    &self.checkout.private,
                    Skip::Large,
                    &message_after(self.turn),
                )
                .await?;
                git.keep(&name, &taken.0.commit).await.map(|()| taken)?
            }
        };
        let before = refs::before(&self.session, self.turn);
        if let Some(follows) = self.follows {
            let commit =
                match Beginning::find(&git, &self.session, follows, after.head.as_deref()).await? {
                    Some(Beginning::Commit(head)) => {
                        Some(Saved::of_clean(&git, &head, &message_before(self.turn)).await?.commit)
                    }
                    Some(Beginning::Checkpoint(commit)) => Some(commit),
                    None => None,
                };
            if let Some(commit) = commit {
                git.keep(&before, &commit).await?;
            }
        }
        let (changed, too_large) =
            tokio::join!(workspace::changed_paths(&git, &before, &after.tree), after.skipped(&git));
        // The transcript has said so already if there is no checkpoint before the turn.
        let (files_changed, mut too_large) = (changed.map_or(0, |paths| paths.len()), too_large?);
        if !too_large.is_empty()
            && let Some(earlier) =
                Saved::find(&git, &refs::after(&self.session, self.turn - 1)).await?
        {
            let known = earlier.skipped(&git).await?;
            too_large.retain(|path| !known.contains(path));
        }
        Ok(SavedTurn { files_changed, incomplete, too_large, head: after.head })
    }
}

impl Serve for PlanCommits {
    async fn serve(self, job: &Job) -> Result<Vec<PlannedCommit>> {
        let (git, mut planned) = (job.whole_root(&self.checkout).await?, Vec::new());
        let Some(&last) = self.turns.last() else { return Ok(planned) };
        let after = super::rewind::checkpoint(&git, &refs::after(&self.session, last)).await?;
        let (head, branch, committed, merging) = tokio::try_join!(
            git.commit("HEAD"),
            git.branch(),
            git.tree_of("HEAD"),
            git.commit("MERGE_HEAD")
        )?;
        if head != after.head {
            return workspace::catch_index_up(&git, &after).await.map(|()| planned);
        }
        if (after.tree == committed && merging.is_none()) || branch != self.checkout.branch {
            return Ok(planned);
        }
        // Back through the turns that were not committed, and the edits between them.
        let moments = self.turns.iter().rev().flat_map(|&turn| [(turn, false), (turn, true)]);
        for (turn, is_before_turn) in moments.collect::<Vec<_>>() {
            let name = if is_before_turn { refs::before } else { refs::after }(&self.session, turn);
            match Saved::find(&git, &name).await?.filter(|saved| saved.head == head) {
                Some(Saved { tree, .. }) if tree != committed || planned.is_empty() => {
                    planned.push(PlannedCommit { tree, turn, is_before_turn, files: Vec::new() });
                }
                _ => break,
            }
        }
        planned.reverse();
        let mut before = committed;
        for PlannedCommit { tree, files, .. } in &mut planned {
            *files = workspace::changed_paths(&git, &before, tree).await?;
            before.clone_from(tree);
        }
        Ok(planned)
    }
}

impl Serve for CommitTurn {
    async fn serve(self, job: &Job) -> Result<Option<String>> {
        let git = job.whole_root(&self.checkout).await?;
        let Some(commit) = workspace::commit_layers(&git, &self.checkout, self.commits).await?
        else {
            return Ok(None);
        };
        // A fork of this turn then starts from the commit.
        let name = refs::after(&self.session, self.turn);
        let after = super::rewind::checkpoint(&git, &name).await?;
        let clean = after.committed_as(&git, &commit, &message_after(self.turn)).await?;
        if clean.tree == after.tree {
            git.for_tidying().keep(&name, &clean.commit).await?;
        }
        Ok(Some(commit))
    }
}

fn message_before(turn: u32) -> String {
    format!("Before turn {turn}")
}

fn message_after(turn: u32) -> String {
    format!("After turn {turn}")
}
