//! Bringing an archived or removed session back, with its worktree at the same path.
//!
//! The session stays archived until its files are whole, so nothing can work in half a worktree.

use serde::{Deserialize, Serialize};

use super::{Context, Flow, Output, Step, Steps, is_transient};
use crate::{
    control::{Claim, Command, Detail, Mode, Reply, Shelving, Subject, WorkspaceChange},
    lifecycle::Request,
    model::{
        ActivityKind, Code, Error, OperationKind, RepoSettings, Result, WorkspaceState,
        node::{Checkout, PlanRestore, ReadSettings, RemoveWorktree, RestoreWorktree, Restored},
    },
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Restore {
    subject: Subject,
    settings: RepoSettings,
    stage: Stage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Read,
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
        Self { subject, settings: RepoSettings::default(), stage: Stage::Read }
    }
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
            Stage::ReadSettings(Checkout { repository: project, .. }) => {
                Step::new("reading .hostler.toml", Command::node(ReadSettings { project }))
            }
            Stage::Plan(checkout) => {
                Step::new("looking for its files", Command::node(PlanRestore { checkout }))
                    .holding(files)
            }
            Stage::MarkRestoring(_) => {
                mark(WorkspaceState::Restoring).holding(files).recorded().decisive()
            }
            Stage::Recreate(checkout) => {
                let call = RestoreWorktree { checkout, copy: self.settings.copy.clone() };
                Step::new("making the worktree again", Command::node(call)).holding(files)
            }
            Stage::MarkReady(Checkout { repository, .. }, Restored { branch, private }) => {
                let state = match self.settings.setup {
                    Some(_) => WorkspaceState::Unprepared,
                    None => WorkspaceState::Ready,
                };
                let change = WorkspaceChange::Restored { repository, branch, private, state };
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
                let remove = Command::node(RemoveWorktree { checkout });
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
                    _ if session.archived_at.is_none() => return Ok(Flow::End(Ok(Output::Done))),
                    Ok(checkout) if checkout.is_archived() => Stage::ReadSettings(checkout),
                    _ => Stage::Unarchive,
                }
            }
            Stage::ReadSettings(checkout) => {
                self.settings = reply.of::<ReadSettings>()?;
                Stage::Plan(checkout)
            }
            Stage::Plan(checkout) => {
                let as_it_is =
                    Restored { branch: checkout.branch.clone(), private: checkout.private.clone() };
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
            Stage::Read | Stage::ReadSettings(_) | Stage::Plan(_) | Stage::MarkRestoring(_) => {
                Flow::End(Err(error))
            }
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
