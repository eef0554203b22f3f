//! Reading a session's work: its diff, whether it has landed, and whose it overlaps.

use std::collections::{BTreeSet, HashMap};

use tokio::task::JoinSet;

use super::{at_work, repo_of, update_repo, worktree_of};
use crate::{
    host::{Host, Shared},
    model::{
        Code, Diff, Error, ListSessions, Overlap, Pushed, Result, Session, SessionId, Workspace,
    },
    workspace::{self, Files, Git, Saved, Work, refs},
};

/// How many of a project's most recently active worktrees a review reads.
const REVIEWED: usize = 32;
const READ_AT_ONCE: usize = 4;
const OVERLAP_FILES: usize = 50;

pub struct Standing {
    /// What its unlanded work changes.
    pub paths: BTreeSet<String>,
    pub landed: bool,
}

async fn target_tip(git: &Git, workspace: &Workspace) -> Result<Option<String>> {
    let repo = repo_of(workspace)?;
    match &repo.target {
        Some(target) => git.at(&repo.source).tip(target).await,
        None => Ok(None),
    }
}

/// Where the work that has not landed begins, and the tree of its files, on disk or shelved.
async fn unlanded(
    git: &Git,
    workspace: &Workspace,
    target: Option<&str>,
) -> Result<(Option<String>, String)> {
    let repo = repo_of(workspace)?;
    let source = git.at(&repo.source);
    if workspace.is_away()
        && let Some(saved) = Saved::find(&source, &refs::shelved(&workspace.id)).await?
    {
        return Ok((Work::base(&source, repo, saved.head.as_slice(), target).await?, saved.tree));
    }
    let work = Work::read(git, repo, &workspace.private, target).await?;
    Ok((work.base, work.files.tree))
}

/// How a worktree's work stands to its target now. The record of that is brought up to date.
pub async fn standing(
    shared: &Shared,
    session: &SessionId,
    workspace: &Workspace,
) -> Result<Standing> {
    let (git, repo) = (shared.git(&workspace.path, Some(session)).await, repo_of(workspace)?);
    let target = target_tip(&git, workspace).await?;
    let (base, tree) = unlanded(&git, workspace, target.as_deref()).await?;
    let (source, from) = (git.at(&repo.source), base.as_deref().unwrap_or("HEAD"));
    let mut paths = workspace::changed_paths(&source, from, &tree).await?;
    let landed = match &target {
        // Its base moves when the target takes its commits as they are, but also when an agent
        // catches up with the target before it begins.
        _ if paths.is_empty() => {
            repo.landed
                || (base != repo.base_commit && at_work(shared, workspace).await?.is_empty())
        }
        Some(target) => workspace::is_in(&source, from, &tree, target).await?,
        None => false,
    };
    if landed {
        paths.clear();
    }
    if landed != repo.landed {
        // Unless a merge or a checkpoint has spoken meanwhile.
        update_repo(shared, &workspace.id, |now| {
            now.landed = if now == repo { landed } else { now.landed }
        })
        .await?;
    }
    Ok(Standing { paths: paths.into_iter().collect(), landed })
}

impl Host {
    /// The session's changes that have not landed, committed or not; or those of one `turn`.
    pub async fn diff(&self, id: &SessionId, turn: Option<u32>) -> Result<Diff> {
        self.compare(id, turn, true).await
    }

    /// As [`diff`](Self::diff) with an empty `patch`, and so with no limit on the changes' size.
    pub async fn diff_stat(&self, id: &SessionId, turn: Option<u32>) -> Result<Diff> {
        self.compare(id, turn, false).await
    }

    async fn compare(&self, id: &SessionId, turn: Option<u32>, with_patch: bool) -> Result<Diff> {
        let workspace = self.shared.store.header(id).await?.workspace;
        let (git, repo) = (self.shared.git(&workspace.path, Some(id)).await, repo_of(&workspace)?);
        let source = git.at(&repo.source);
        if let Some(turn) = turn {
            self.turn(id, turn).await?;
            let missing =
                || Error::new(Code::InvalidState, format!("turn {turn} has no checkpoint"));
            let before = source.commit(&refs::before(id, turn)).await?.ok_or_else(missing)?;
            let after = match source.commit(&refs::after(id, turn)).await? {
                Some(after) => after,
                None if self.is_unsaved(id, turn).await? => {
                    Files::read(&git.at_root().await?, &workspace.private).await?.tree
                }
                // It never reached the agent.
                None => before.clone(),
            };
            return workspace::diff(&source, Some(before), &after, with_patch).await;
        }
        let target = target_tip(&git, &workspace).await?;
        let (base, tree) = unlanded(&git, &workspace, target.as_deref()).await?;
        let git = if workspace.is_away() { source } else { git.at_root().await? };
        workspace::diff(&git, base, &tree, with_patch).await
    }

    async fn is_unsaved(&self, id: &SessionId, turn: u32) -> Result<bool> {
        let turn = self.turn(id, turn).await?;
        Ok(turn.delivered || !turn.status.has_ended())
    }

    /// Reads the worktrees of these sessions' projects, to fill in `overlaps` and to notice work
    /// that has landed by other means. A worktree that cannot be read is passed over.
    pub async fn review(&self, sessions: &mut [Session]) -> Result<()> {
        let has_files =
            |session: &Session| session.workspace.worktree && session.archived_at.is_none();
        let projects: BTreeSet<_> = sessions
            .iter()
            .filter(|session| has_files(session))
            .map(|session| session.placement.key.clone())
            .collect();
        for project in projects {
            let query =
                ListSessions { placement: Some(project.clone()), ..ListSessions::default() };
            let mut others = self.sessions(&query).await?.items;
            others.retain(|other| {
                has_files(other) && !other.workspace.repos.iter().any(|repo| repo.landed)
            });
            others.sort_by_key(|other| std::cmp::Reverse(other.updated_at));
            others.truncate(REVIEWED);
            if let [only] = sessions {
                others.retain(|other| other.id != only.id);
                others.push(only.clone());
            }
            let standings = self.standings(&others).await;
            for session in sessions.iter_mut().filter(|session| session.placement.key == project) {
                let Some(own) = standings.get(&session.workspace.id) else { continue };
                session.workspace.repos.iter_mut().for_each(|repo| repo.landed = own.landed);
                let overlap = |other: &Session| {
                    let theirs = standings
                        .get(&other.workspace.id)
                        .filter(|_| other.workspace.id != session.workspace.id)?;
                    let files: Vec<_> = own
                        .paths
                        .intersection(&theirs.paths)
                        .take(OVERLAP_FILES)
                        .cloned()
                        .collect();
                    (!files.is_empty()).then(|| Overlap {
                        session: other.id.clone(),
                        name: other.name.clone(),
                        files,
                    })
                };
                session.overlaps = others.iter().filter_map(overlap).collect();
            }
            if standings.values().any(|standing| standing.landed) {
                self.release_dependants().await;
            }
        }
        Ok(())
    }

    /// By workspace id.
    async fn standings(&self, sessions: &[Session]) -> HashMap<String, Standing> {
        let workspaces: HashMap<_, _> =
            sessions.iter().map(|session| (&session.workspace.id, session)).collect();
        let (mut reading, mut read) = (JoinSet::new(), Vec::new());
        for session in workspaces.into_values() {
            if reading.len() >= READ_AT_ONCE {
                read.extend(reading.join_next().await.and_then(Result::ok));
            }
            let (shared, id, workspace) =
                (self.shared.clone(), session.id.clone(), session.workspace.clone());
            reading.spawn(async move {
                standing(&shared, &id, &workspace).await.map(|found| (workspace.id, found))
            });
        }
        read.into_iter().chain(reading.join_all().await).flatten().collect()
    }

    /// Pushes the session's branch to `remote`, or to the usual one. With `force` it replaces what
    /// was last seen there.
    pub async fn push(&self, id: &SessionId, remote: Option<&str>, force: bool) -> Result<Pushed> {
        let workspace = self.shared.store.header(id).await?.workspace;
        let worktree = worktree_of(&workspace, &self.shared.git(&workspace.path, Some(id)).await)?;
        self.shared.gates.get(&workspace.id).checkpoints().await;
        let git = if worktree.exists() { worktree.git() } else { worktree.source.clone() };
        let mut pushed = workspace::push(
            &git,
            worktree.repo.branch.as_deref().unwrap_or_default(),
            remote,
            force,
        )
        .await?;
        if worktree.exists() {
            let tip = git.tree_of(&format!("refs/heads/{}", pushed.branch)).await?;
            pushed.uncommitted = Files::read(&git, &workspace.private).await?.tree != tip;
        }
        Ok(pushed)
    }
}
