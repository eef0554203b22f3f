//! The files before and after each turn, and the commit of a completed one.

use std::sync::Arc;

use super::{at_work, update_repo};
use crate::{
    host::{Lock, Shared},
    model::{
        EventKind, Result, Workspace, head,
        record::{Header, Unsaved},
    },
    workspace::{self, Git, Layer, Saved, refs},
};

/// How many earlier turns without a commit are told apart when one is made.
const TURNS_APART: u32 = 20;
const SUBJECT_BYTES: usize = 72;
const BODY_BYTES: usize = 2000;

fn trouble(what: &str, error: &crate::Error) -> EventKind {
    EventKind::notice("checkpoint_failed", format!("{what}: {error}"))
}

async fn open(shared: &Shared, session: &Header) -> Result<(Workspace, Git)> {
    let workspace = shared.store.workspace(&session.workspace.id).await?;
    let git = shared.git(&workspace.path, Some(&session.id)).await.at_root().await?;
    Ok((workspace, git))
}

/// A turn runs even if its files cannot be saved, and says so.
pub async fn before_turn(shared: &Arc<Shared>, session: &Header, turn: Option<u32>) {
    let Some(turn) = turn.filter(|_| session.workspace.path.is_dir()) else { return };
    let save = async {
        let _exclusive = shared.hold(Lock::Files(session.workspace.id.clone())).await;
        let (workspace, git) = open(shared, session).await?;
        let (saved, _) =
            Saved::take(&git, &workspace.private, &format!("Before turn {turn}")).await?;
        git.keep(&refs::before(&session.id, turn), &saved.commit).await
    };
    if let Err(error) = save.await {
        shared
            .tell(
                &session.id,
                Some(turn),
                trouble("the files before this turn were not saved", &error),
            )
            .await;
    }
}

/// Returns what there is to say of it. After a crash it is simply called again.
pub async fn after_turn(shared: &Shared, session: &Header, unsaved: Unsaved) -> Vec<EventKind> {
    if session.workspace.repos.is_empty() {
        return vec![EventKind::Checkpoint { files_changed: 0, commit: None }];
    }
    let _exclusive = shared.hold(Lock::Files(session.workspace.id.clone())).await;
    let mut events = Vec::new();
    let (files, commit) =
        save_and_commit(shared, session, unsaved, &mut events).await.unwrap_or_else(|error| {
            events.push(trouble("the files after this turn were not saved", &error));
            (0, None)
        });
    events.push(EventKind::Checkpoint { files_changed: files, commit });
    events
}

async fn save_and_commit(
    shared: &Shared,
    session: &Header,
    Unsaved { turn, completed }: Unsaved,
    events: &mut Vec<EventKind>,
) -> Result<(usize, Option<String>)> {
    let (workspace, git) = open(shared, session).await?;
    let (name, message) = (refs::after(&session.id, turn), format!("After turn {turn}"));
    let after = match Saved::find(&git, &name).await? {
        Some(saved) => saved,
        None => {
            let (saved, incomplete) = Saved::take(&git, &workspace.private, &message).await?;
            events.extend(incomplete.map(|error| trouble("some files were not saved", &error)));
            git.keep(&name, &saved.commit).await.map(|()| saved)?
        }
    };
    let before = refs::before(&session.id, turn);
    let files =
        workspace::changed_paths(&git, &before, &after.tree).await.map_or(0, |paths| paths.len());
    if files > 0 && workspace.worktree {
        update_repo(shared, &workspace.id, |repo| repo.landed = false).await?;
    }
    if !completed || !workspace.auto_commit {
        return Ok((files, None));
    }
    match commit(shared, session, (&workspace, &git), turn, &after).await {
        Ok(Some(commit)) => {
            // A fork of this turn then starts from the commit.
            let clean = Saved::of_clean(&git, &commit, &message).await?;
            if clean.tree == after.tree {
                git.keep(&name, &clean.commit).await?;
            }
            Ok((files, Some(commit)))
        }
        Ok(None) => Ok((files, None)),
        Err(error) => {
            let message =
                format!("the turn's work is kept in the worktree, but was not committed: {error}");
            events.push(EventKind::notice("commit_failed", message));
            Ok((files, None))
        }
    }
}

async fn commit(
    shared: &Shared,
    session: &Header,
    (workspace, git): (&Workspace, &Git),
    turn: u32,
    after: &Saved,
) -> Result<Option<String>> {
    let (head, branch, committed, merging) = tokio::try_join!(
        git.commit("HEAD"),
        git.branch(),
        git.tree_of("HEAD"),
        git.commit("MERGE_HEAD")
    )?;
    let own_branch = workspace.repos.first().and_then(|repo| repo.branch.as_ref());
    if head != after.head {
        return workspace::catch_index_up(git, after).await.map(|()| None);
    }
    let is_clean = after.tree == committed && merging.is_none();
    if is_clean || branch.as_ref() != own_branch {
        return Ok(None);
    }
    // Another session's work is half done. Its own turn's end commits both.
    if at_work(shared, workspace).await?.iter().any(|other| other.id != session.id) {
        return Ok(None);
    }
    let mut layers = Vec::new();
    'turns: for number in (turn.saturating_sub(TURNS_APART) + 1..=turn).rev() {
        if number != turn
            && !shared
                .store
                .turn(&session.id, number)
                .await
                .is_ok_and(|turn| turn.delivered && !turn.retracted)
        {
            continue;
        }
        for name in [refs::after(&session.id, number), refs::before(&session.id, number)] {
            let saved = Saved::find(git, &name).await?;
            let Some(Saved { tree, .. }) = saved.filter(|saved| saved.head == head) else {
                break 'turns;
            };
            if tree == committed && !layers.is_empty() {
                break 'turns;
            }
            let message = match name.ends_with("after") {
                true => message_of(
                    &shared.store.prompt(&session.id, number).await?.text(),
                    session,
                    number,
                ),
                false => format!("Keep the edits made before turn {number}"),
            };
            layers.push(Layer { tree, message });
        }
    }
    layers.reverse();
    workspace::commit_layers(git, layers).await
}

/// The prompt's first line is the subject. If that is not all of the prompt, the body has more.
fn message_of(prompt: &str, session: &Header, turn: u32) -> String {
    let prompt =
        head(prompt.trim(), BODY_BYTES).replace(|c: char| c.is_control() && c != '\n', " ");
    let line = prompt.lines().next().unwrap_or_default().trim();
    let subject = match head(line, SUBJECT_BYTES) {
        "" => format!("Turn {turn}"),
        whole if whole == line => whole.to_owned(),
        start => start.rsplit_once(' ').map_or(start, |(words, _)| words).to_owned(),
    };
    let body = if subject == prompt { String::new() } else { format!("{prompt}\n\n") };
    format!("{subject}\n\n{body}Hostler-Session: {} ({}), turn {turn}", session.name, session.agent)
}
