//! Bringing an archived or removed session back, with its worktree at the same path; or repairing
//! a worktree that is damaged.
//!
//! The session stays archived until its files are whole, so nothing can work in half a worktree.

use serde::{Deserialize, Serialize};

use super::{Context, Flow, Output, Step, Steps, is_transient};
use crate::{
    control::{Claim, Command, Detail, Mode, Reply, Shelving, Subject, WorkspaceChange},
    lifecycle::Request,
    model::{
        ActivityKind, Code, Error, OperationKind, RepoSettings, Result, Session, Turn,
        WorkspaceState,
        node::{
            Checkout, Copies, PlanRestore, ReadSettings, RemoveWorktree, RestoreWorktree, Restored,
            VerifyCheckout,
        },
        refs,
    },
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Restore {
    subject: Subject,
    settings: RepoSettings,
    /// The refs to make a worktree whose files are gone again from, the best first.
    checkpoints: Vec<String>,
    stage: Stage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Read,
    Verify(Checkout),
    FindCheckpoints(Checkout),
    /// An idle agent would go on in the directory that was deleted.
    CloseRun(Checkout),
    ReadSettings(Checkout),
    Plan(Checkout),
    MarkRestoring(Checkout),
    Recreate(Checkout),
    MarkReady(Checkout, Restored),
    Unarchive,
    Wake,
    UndoFiles(Checkout, Error),
    UndoMark(Error),
}

impl Restore {
    pub fn new(subject: Subject) -> Self {
        Self {
            subject,
            settings: RepoSettings::default(),
            checkpoints: Vec::new(),
            stage: Stage::Read,
        }
    }
}

/// The refs that may have the files as they last were. None has work that a rewind has retracted.
pub(super) fn last_checkpoints(session: &Session) -> Vec<String> {
    let mut turns = Turn::in_run_order(session.turns.iter().flatten());
    turns.retain(|turn| turn.has_run());
    let standing = turns.iter().rposition(|turn| !turn.retracted);
    let retracted = turns.get(standing.map_or(0, |last| last + 1));
    let own = standing.map(|last| turns[last].number).into_iter();
    let own =
        own.flat_map(|turn| [refs::after(&session.id, turn), refs::before(&session.id, turn)]);
    retracted.map(|turn| refs::before(&session.id, turn.number)).into_iter().chain(own).collect()
}

impl Steps for Restore {
    fn listed_as(&self) -> Option<OperationKind> {
        Some(OperationKind::Restore)
    }

    fn subject(&self) -> Option<&Subject> {
        Some(&self.subject)
    }

    fn step(&self, _: &Context<'_>) -> Step {
        let mark = |state| {
            Step::update("updating its record", &self.subject, WorkspaceChange::State(state))
        };
        let files = [self.subject.claim(Mode::Exclusive)];
        let step = match self.stage.clone() {
            Stage::Read => Step::new("reading the session", Command::Read(Detail::Summary)),
            Stage::Verify(checkout) => {
                Step::new("verifying the workspace", Command::node(VerifyCheckout { checkout }))
            }
            Stage::FindCheckpoints(_) => {
                Step::new("reading the session", Command::Read(Detail::History)).holding(files)
            }
            Stage::CloseRun(_) => {
                Step::new("closing the run", Command::Request(Request::Release { run: None }))
                    .holding(files)
            }
            Stage::ReadSettings(Checkout { repository: project, .. }) => {
                Step::new("reading .hostler.toml", Command::node(ReadSettings { project }))
            }
            Stage::Plan(checkout) => {
                let call = PlanRestore { checkout, checkpoints: self.checkpoints.clone() };
                Step::new("looking for its files", Command::node(call)).holding(files)
            }
            Stage::MarkRestoring(_) => {
                mark(WorkspaceState::Restoring).holding(files).recorded().decisive()
            }
            Stage::Recreate(checkout) => {
                let call = RestoreWorktree { checkout, copy: self.settings.copy.clone() };
                Step::new("making the worktree again", Command::node(call)).holding(files)
            }
            Stage::MarkReady(Checkout { repository, .. }, Restored { branch, copies }) => {
                let state = match self.settings.setup {
                    Some(_) => WorkspaceState::Unprepared,
                    None => WorkspaceState::Ready,
                };
                let change = WorkspaceChange::Restored { repository, branch, copies, state };
                Step::update("updating its record", &self.subject, change).holding(files).recorded()
            }
            Stage::Unarchive => {
                Step::new("updating its record", Command::Shelve(Shelving::Restore))
                    .recorded()
                    .must_finish()
            }
            Stage::Wake => {
                Step::new("updating its record", Command::Request(Request::Restored)).must_finish()
            }
            Stage::UndoFiles(checkout, _) => {
                let remove = Command::node(RemoveWorktree { checkout, saved: None });
                Step::new("removing the half-made worktree", remove).holding(files).must_finish()
            }
            Stage::UndoMark(_) => mark(WorkspaceState::Shelved).holding(files),
        };
        let claims = [Claim::Lock(self.subject.lock()), self.subject.claim(Mode::Members)];
        step.holding(claims).shown_as(ActivityKind::Restoring)
    }

    fn on_reply(&mut self, reply: Reply, _: &Context<'_>) -> Result<Flow> {
        self.stage = match self.stage.clone() {
            Stage::Read => {
                let session = reply.facts()?.session;
                match session.workspace.own_worktree() {
                    Ok(checkout) if checkout.is_archived() => Stage::ReadSettings(checkout),
                    _ if session.archived_at.is_some() => Stage::Unarchive,
                    Ok(checkout) => Stage::Verify(checkout),
                    Err(_) => return Ok(Flow::End(Ok(Output::Done))),
                }
            }
            Stage::Verify(_) => return Ok(Flow::End(Ok(Output::Done))),
            Stage::FindCheckpoints(checkout) => {
                self.checkpoints = last_checkpoints(&reply.facts()?.session);
                Stage::CloseRun(checkout)
            }
            Stage::CloseRun(checkout) => Stage::ReadSettings(checkout),
            Stage::ReadSettings(checkout) => {
                self.settings = reply.of::<ReadSettings>()?;
                Stage::Plan(checkout)
            }
            Stage::Plan(checkout) => {
                let as_it_is =
                    Restored { branch: checkout.branch.clone(), copies: Copies::default() };
                match reply.of::<PlanRestore>()? {
                    true => Stage::MarkRestoring(checkout),
                    false => Stage::MarkReady(checkout, as_it_is),
                }
            }
            Stage::MarkRestoring(checkout) => Stage::Recreate(checkout),
            Stage::Recreate(checkout) => Stage::MarkReady(checkout, reply.of::<RestoreWorktree>()?),
            Stage::MarkReady(..) => Stage::Unarchive,
            Stage::Unarchive => Stage::Wake,
            Stage::Wake => return Ok(Flow::End(Ok(Output::Done))),
            Stage::UndoFiles(_, error) => Stage::UndoMark(error),
            Stage::UndoMark(error) => return Ok(Flow::End(Err(error))),
        };
        Ok(Flow::Next)
    }

    fn on_error(&mut self, error: Error, context: &Context<'_>) -> Flow {
        match self.stage.clone() {
            Stage::Verify(checkout) if error.code == Code::DirectoryNotFound => {
                self.stage = Stage::FindCheckpoints(checkout);
                Flow::Next
            }
            Stage::Read
            | Stage::Verify(_)
            | Stage::FindCheckpoints(_)
            | Stage::CloseRun(_)
            | Stage::ReadSettings(_)
            | Stage::Plan(_)
            | Stage::MarkRestoring(_) => Flow::End(Err(error)),
            Stage::Recreate(checkout) => {
                self.stage = Stage::UndoFiles(checkout, error);
                Flow::Next
            }
            // The workspace stays marked as half restored, so the next restore begins anew.
            Stage::UndoFiles(_, error) if context.gives_up => Flow::End(Err(error)),
            // A session that cannot be loaded has no machine to tell.
            Stage::Wake if error.code != Code::Busy => Flow::End(Ok(Output::Done)),
            // Another session has taken the name just now.
            _ if is_transient(&error) || error.code == Code::NameTaken => Flow::Retry(error),
            Stage::UndoFiles(..) => Flow::Retry(error),
            _ => Flow::End(Err(error)),
        }
    }
}
