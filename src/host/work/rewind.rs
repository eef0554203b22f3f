//! Edit and retry. The plan is stored first, and each step can be repeated, so after a crash the
//! next host completes it or undoes it:
//!
//! ```text
//! store the plan -> fence -> close the run -> keep the files -> put the old ones back
//!                -> retract the turns -> send the prompt, which lifts the fence -> drop the plan
//! ```

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{repo_of, users};
use crate::{
    host::{Host, Lock, to_the_end},
    lifecycle::{Request, Submission},
    model::{
        ApprovalPolicy, Code, Error, EventKind, ListSessions, NewTurn, Prompt, Result, Rewind,
        Rewound, Session, SessionId, Settings, Shelf, Turn, Workspace,
    },
    os,
    workspace::{Files, Git, Saved, refs},
};

const NOTE: &str = "rewind";

#[derive(Serialize, Deserialize)]
struct Plan {
    id: String,
    from: u32,
    through: u32,
    /// The checkpoint to go back to; none if the files stay.
    files: Option<String>,
    send: Option<Replacement>,
}

#[derive(Serialize, Deserialize)]
struct Replacement {
    prompt: Prompt,
    key: String,
    approve: Option<ApprovalPolicy>,
    settings: Settings,
    timeout: Option<Duration>,
}

impl Host {
    /// Retracts turns, puts the files back as they were before them, and sends a prompt in their
    /// place. The agent goes on in a new conversation, with a recap of the turns that stand.
    pub async fn rewind(&self, id: &SessionId, how: Rewind) -> Result<Rewound> {
        how.send.iter().try_for_each(NewTurn::check)?;
        if how.send.as_ref().is_some_and(|send| send.overlay.is_some()) {
            return Err(Error::invalid("a rewind must survive a crash, which an overlay cannot"));
        }
        let (host, id) = (self.clone(), id.clone());
        to_the_end(async move {
            let _exclusive = host.shared.hold(Lock::History(id.clone())).await;
            if let Some(send) = &how.send
                && let Some(first) = host.repeated(&id, send.key.as_deref(), &send.prompt).await?
            {
                return host.as_it_went(&id, first).await;
            }
            let plan = host.plan(&id, how).await?;
            host.shared.store.put_note(NOTE, id.as_str(), serde_json::to_value(&plan).ok()).await?;
            host.carry_out(&id, plan).await
        })
        .await
    }

    /// The answer to a repeated request.
    async fn as_it_went(&self, id: &SessionId, turn: Turn) -> Result<Rewound> {
        let turns = self.session(id).await?.turns.unwrap_or_default();
        let earlier = turns.iter().rev().filter(|earlier| earlier.number < turn.number);
        let from = earlier
            .take_while(|earlier| earlier.retracted)
            .last()
            .map_or(turn.number, |first| first.number);
        Ok(Rewound { from, through: turn.number - 1, kept: None, turn: Some(turn) })
    }

    pub(super) async fn resume_rewinds(&self) {
        for (id, plan) in self.shared.store.notes(NOTE, "").await.unwrap_or_default() {
            let (id, Ok(plan)) = (SessionId::from(id), serde_json::from_value(plan)) else {
                continue;
            };
            let exclusive = self.shared.hold(Lock::History(id.clone())).await;
            let host = Self { shared: self.shared.clone(), _owner: None };
            self.shared.chore(async move {
                if let Err(error) = host.carry_out(&id, plan).await {
                    let message = format!(
                        "a rewind that a restart cut short could not be completed: {error}"
                    );
                    host.shared.tell(&id, None, EventKind::notice("rewind_failed", message)).await;
                }
                drop(exclusive);
            });
        }
    }

    async fn plan(&self, id: &SessionId, how: Rewind) -> Result<Plan> {
        let session = self.session(id).await?;
        let (turns, name) = (session.turns.as_deref().unwrap_or_default(), &session.name);
        if self.shared.store.snapshot(id).await?.session.fenced {
            return Err(Error::new(
                Code::EditRetryInProgress,
                "the session's history is being rewritten",
            ));
        }
        if turns.iter().any(|turn| !turn.status.has_ended()) {
            return Err(busy(name));
        }
        let stands = |turn: &&Turn| turn.delivered && !turn.retracted;
        let from = match how.turn {
            Some(number) if self.turn(id, number).await?.retracted => {
                return Err(Error::new(
                    Code::InvalidState,
                    format!("turn {number} is retracted already"),
                ));
            }
            Some(number) => Some(number),
            None => turns.iter().rfind(stands).map(|turn| turn.number),
        };
        let undone: Vec<_> = turns
            .iter()
            .filter(stands)
            .filter(|turn| Some(turn.number) >= from)
            .map(|turn| turn.number)
            .collect();
        let from = from
            .ok_or_else(|| Error::new(Code::InvalidState, "the session has no turn to retract"))?;
        let files = match how.keep_files || undone.is_empty() {
            true => None,
            false => {
                let keeping =
                    format!("`hostler rewind {name} --keep-files` retracts only the turns");
                Some(
                    self.files_before(&session, &undone)
                        .await
                        .map_err(|error| error.with_hint(keeping))?,
                )
            }
        };
        let plan = os::random_hex(4)?;
        let send = how.send.map(|send| {
            self.update_environment(id, send.environment, send.env);
            send.mcp_servers.map(|servers| self.keep_mcp_servers(id, servers));
            let (key, settings) = (
                send.key.unwrap_or(format!("rewind-{plan}")),
                Settings { mode: send.mode, model: send.model },
            );
            Replacement {
                prompt: send.prompt,
                key,
                approve: send.approve,
                settings,
                timeout: send.timeout,
            }
        });
        Ok(Plan {
            id: plan,
            from,
            through: turns.last().map_or(from, |turn| turn.number),
            files,
            send,
        })
    }

    /// The checkpoint before the `undone` turns, if going back to it touches only their work.
    async fn files_before(&self, session: &Session, undone: &[u32]) -> Result<String> {
        let (id, workspace) = (&session.id, &session.workspace);
        let refuse = |why: &str| {
            Err(Error::new(Code::InvalidState, format!("the files cannot be put back: {why}")))
        };
        super::check_present(workspace)?;
        repo_of(workspace)?;
        let git = self.shared.git(&workspace.path, Some(id)).await.at_root().await?;
        let neighbours = match workspace.worktree {
            true => users(&self.shared, workspace, Shelf::Current).await?,
            false => {
                self.shared
                    .every(ListSessions {
                        placement: Some(session.placement.key.clone()),
                        ..ListSessions::default()
                    })
                    .await?
            }
        };
        if let Some(other) = neighbours.iter().find(|other| {
            other.id != *id
                && other.workspace.path.starts_with(git.dir())
                && other.workspace.worktree == workspace.worktree
        }) {
            return refuse(&format!("`{}` works in the same directory", other.name));
        }
        self.shared.gates.get(&workspace.id).checkpoints().await;
        let Some(before) = Saved::find(&git, &refs::before(id, undone[0])).await? else {
            return refuse(&format!("turn {} has no checkpoint", undone[0]));
        };
        if workspace.worktree {
            let is_on_its_branch = git.branch().await? == repo_of(workspace)?.branch;
            return if is_on_its_branch {
                Ok(before.commit)
            } else {
                refuse("the worktree is on another branch")
            };
        }
        // The directory is the user's own, so all that has changed must be these turns' doing.
        let mut tree = before.tree;
        for &turn in undone {
            if git.tree_of(&refs::before(id, turn)).await? != tree {
                return refuse("they were edited between the turns");
            }
            tree = git.tree_of(&refs::after(id, turn)).await?;
        }
        match (Files::read(&git, &[]).await?.tree == tree, git.commit("HEAD").await? == before.head)
        {
            (true, true) => Ok(before.commit),
            (false, _) => refuse("they have been edited since"),
            (_, false) => refuse("your branch has moved since"),
        }
    }

    async fn carry_out(&self, id: &SessionId, plan: Plan) -> Result<Rewound> {
        let (shared, Plan { from, through, .. }) = (&self.shared, &plan);
        let kept = plan.files.as_ref().map(|_| refs::retracted(id, &plan.id));
        let outcome = async {
            if !self.turn(id, *from).await?.retracted {
                self.retract(id, &plan, kept.as_deref()).await?;
            }
            let Some(send) = &plan.send else { return Ok(None) };
            let Settings { mode, model } = send.settings.clone();
            let (key, approve, timeout) = (Some(send.key.clone()), send.approve, send.timeout);
            let turn =
                NewTurn { key, approve, mode, model, timeout, ..NewTurn::new(send.prompt.clone()) };
            self.submit(id, turn, Submission { lifts_fence: true, ..Submission::default() })
                .await
                .map(Some)
        };
        let outcome: Result<Option<Turn>> = outcome.await;
        // If the host is going away, or cannot write, these fail and the plan stays for the next.
        match self.fence_history(id, false).await {
            Err(error) if !matches!(error.code, Code::NotFound | Code::InvalidState) => {
                return outcome.and(Err(error));
            }
            _ => shared.store.put_note(NOTE, id.as_str(), None).await?,
        }
        Ok(Rewound { from: *from, through: *through, kept, turn: outcome? })
    }

    async fn retract(&self, id: &SessionId, plan: &Plan, kept: Option<&str>) -> Result<()> {
        let shared = &self.shared;
        self.fence_history(id, true).await?;
        let (session, stored) =
            tokio::try_join!(shared.store.header(id), shared.store.snapshot(id))?;
        if !stored.turns.is_empty() || stored.session.counts.turns != plan.through {
            return Err(busy(&session.name));
        }
        let _shut = self.shut_gate(&session.workspace.id).await;
        shared.request(id, Request::Release { run: None }).await?;
        let retract = Request::Retract {
            from: plan.from,
            through: plan.through,
            kept: kept.map(str::to_owned),
        };
        let Some((files, kept)) = plan.files.as_deref().zip(kept) else {
            return shared.request(id, retract).await.map(drop);
        };
        let git = shared.git(&session.workspace.path, Some(id)).await.at_root().await?;
        let _exclusive = shared.hold(Lock::Files(session.workspace.id.clone())).await;
        let gone = || Error::new(Code::GitFailed, "the checkpoint has gone");
        let before = Saved::find(&git, files).await?.ok_or_else(gone)?;
        let present = keep_files(&git, &session.workspace, kept, &before).await?;
        if let Err(error) = before.go_back(&git, &session.workspace.private).await {
            let undone = present.go_back(&git, &session.workspace.private).await;
            return Err(if undone.is_ok() {
                error
            } else {
                error.with_hint(format!("the files as they were are in {kept}"))
            });
        }
        shared.request(id, retract).await?;
        super::update_repo(shared, &session.workspace.id, |repo| repo.landed = false).await
    }
}

/// Saves the files in the ref `name`, and returns the state that the rewind first found.
async fn keep_files(git: &Git, workspace: &Workspace, name: &str, before: &Saved) -> Result<Saved> {
    let message = "Work that a rewind retracted";
    let now = Saved::take_exactly(git, &workspace.private, message, Some(&before.tree)).await?;
    match Saved::find(git, name).await? {
        // Someone may have edited them since the crash.
        Some(first) => git
            .keep(&format!("{name}-{}", crate::model::head(&now.commit, 8)), &now.commit)
            .await
            .map(|()| first),
        None => git.keep(name, &now.commit).await.map(|()| now),
    }
}

fn busy(name: &str) -> Error {
    Error::new(Code::SessionActive, "the session has a turn that has not ended")
        .with_hint(format!("`hostler stop {name}` ends it, and `hostler wait {name}` waits for it"))
}
