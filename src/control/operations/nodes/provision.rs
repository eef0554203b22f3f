//! Giving a workspace a place on its node, with its worktree made from the mirror.
//!
//! ```text
//! note the place -> start its container -> send the files -> note that it is ready
//! ```
//!
//! It has no record of its own: the workspace's says which place is being made, and whoever needs
//! that after a restart carries on with it.

use serde::{Deserialize, Serialize};

use crate::{
    control::{
        Command, Mode, Reply, Subject, WorkspaceChange,
        operations::{Context, Flow, Output, Remedy, Step, Steps, is_outage},
    },
    model::{
        ActivityKind, Code, Error, OperationKind, Place, RepoSettings, Result, Workspace,
        WorkspaceState,
        node::{Checkout, Copies, FillPlace, Filled, FindPlace, ReadSettings, StartPlace, Warning},
    },
};

/// How many places may be lost while they are being made.
const TRIES: u32 = 3;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Provision {
    subject: Subject,
    settings: RepoSettings,
    /// The id of the last place that was found to be gone.
    lost: Option<String>,
    /// What became of the place that the workspace had.
    loss: Option<String>,
    /// The places that it has made.
    made: u32,
    stage: Stage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Stage {
    Read,
    /// Another operation may have made it since the caller's was lost.
    Find(Checkout, Place),
    Note {
        from: Option<Place>,
        place: Place,
    },
    ReadSettings(Checkout, Place),
    Start(Checkout, Place),
    Fill(Checkout, Place),
    NoteReady(Place, Filled),
    Warn(Vec<Warning>),
    /// A pod that cannot start would stay pending for good.
    Undo(Place, Error),
}

impl Provision {
    pub fn new(subject: Subject) -> Self {
        Self {
            subject,
            settings: RepoSettings::default(),
            lost: None,
            loss: None,
            made: 0,
            stage: Stage::Read,
        }
    }

    /// None if there is nothing to do.
    fn plan(&mut self, workspace: &Workspace, context: &Context<'_>) -> Result<Option<Stage>> {
        workspace.check_not_archived()?;
        let Some(node) = &workspace.node else { return Ok(None) };
        let checkout = workspace.own_worktree()?;
        Ok(Some(match workspace.place.clone() {
            Some(place) if Some(&place.id) != self.lost.as_ref() => match place.is_ready() {
                true => Stage::Find(checkout, place),
                false => Stage::ReadSettings(checkout, place),
            },
            from => {
                self.made += 1;
                Stage::Note {
                    from,
                    place: Place::new(node, format!("{}-{}", context.id, self.made)),
                }
            }
        }))
    }

    fn warn(&mut self, warnings: Vec<Warning>) -> Flow {
        if warnings.is_empty() {
            return Flow::End(Ok(Output::Done));
        }
        self.stage = Stage::Warn(warnings);
        Flow::Next
    }
}

impl Steps for Provision {
    fn listed_as(&self) -> Option<OperationKind> {
        Some(OperationKind::Provision)
    }

    fn subject(&self) -> Option<&Subject> {
        Some(&self.subject)
    }

    fn step(&self, context: &Context<'_>) -> Step {
        let note = |change| Step::update("noting its place", &self.subject, change);
        let step = match self.stage.clone() {
            Stage::Read => Step::new("reading the workspace", Command::ReadWorkspace),
            Stage::Find(checkout, _) => {
                Step::new("looking for its files", Command::node(FindPlace { checkout }))
            }
            Stage::Note { from, place } => {
                let node = place.node.clone();
                note(WorkspaceChange::Placed {
                    from: (Some(node.clone()), from),
                    node,
                    place: Some(place),
                })
            }
            Stage::ReadSettings(Checkout { repository: project, .. }, _) => {
                Step::new("reading .hostler.toml", Command::node(ReadSettings { project }))
            }
            Stage::Start(_, place) => {
                Step::new("starting on its node", Command::node(StartPlace { place }))
            }
            Stage::Fill(checkout, place) => {
                let fill = FillPlace { checkout, place, copy: self.settings.copy.clone() };
                Step::new("sending the files to its node", Command::node(fill))
            }
            Stage::NoteReady(place, filled) => {
                let state = match self.settings.setup {
                    Some(_) => WorkspaceState::Unprepared,
                    None => WorkspaceState::Ready,
                };
                note(WorkspaceChange::Filled { place, filled, state })
            }
            Stage::Warn(mut warnings) => {
                let Warning { code, message } = warnings.remove(0);
                let key = format!("{}/{code}", context.id);
                Step::new("adding a notice", Command::notice(key, None, &code, message))
            }
            Stage::Undo(place, _) => {
                let node = place.node.clone();
                let from = (Some(node.clone()), Some(Place { uid: None, ..place }));
                note(WorkspaceChange::Placed { from, node, place: None })
            }
        };
        step.holding([self.subject.claim(Mode::Place)]).shown_as(ActivityKind::Provisioning)
    }

    fn on_reply(&mut self, reply: Reply, context: &Context<'_>) -> Result<Flow> {
        self.stage = match self.stage.clone() {
            Stage::Read => match self.plan(&reply.workspace()?, context)? {
                Some(stage) => stage,
                None => return Ok(Flow::End(Ok(Output::Done))),
            },
            Stage::Find(..) => return Ok(Flow::End(Ok(Output::Done))),
            Stage::Note { .. } => Stage::Read,
            Stage::ReadSettings(checkout, place) => {
                self.settings = reply.of::<ReadSettings>()?;
                Stage::Start(checkout, place)
            }
            Stage::Start(checkout, place) => {
                Stage::Fill(checkout, Place { uid: Some(reply.of::<StartPlace>()?), ..place })
            }
            Stage::Fill(_, place) => Stage::NoteReady(place, reply.of::<FillPlace>()?),
            Stage::NoteReady(_, Filled { copies: Copies { mut warnings, .. }, .. }) => {
                let say = |loss| {
                    format!("{loss}, so the workspace was made again from its last checkpoint")
                };
                warnings.extend(self.loss.take().map(|loss| Warning::new("place_lost", say(loss))));
                return Ok(self.warn(warnings));
            }
            Stage::Warn(warnings) => return Ok(self.warn(warnings[1..].to_vec())),
            Stage::Undo(_, error) => return Ok(Flow::End(Err(error))),
        };
        Ok(Flow::Next)
    }

    fn remedy(&self, error: &Error, _: &Context<'_>) -> Remedy {
        if error.code == Code::NodeLost { Remedy::Fail } else { Remedy::Wait }
    }

    fn on_error(&mut self, error: Error, context: &Context<'_>) -> Flow {
        let is_lost = error.code == Code::NodeLost && self.made < TRIES;
        self.stage = match self.stage.clone() {
            Stage::Find(_, place) | Stage::Start(_, place) | Stage::Fill(_, place) if is_lost => {
                if matches!(self.stage, Stage::Find(..)) {
                    self.loss = Some(error.message);
                }
                self.lost = Some(place.id);
                Stage::Read
            }
            Stage::ReadSettings(_, place) | Stage::Start(_, place) | Stage::Fill(_, place) => {
                Stage::Undo(place, error)
            }
            Stage::Note { .. } | Stage::NoteReady(..)
                if is_outage(&error) && !context.cancelled =>
            {
                return Flow::Retry(error);
            }
            Stage::Warn(_) => return Flow::End(Ok(Output::Done)),
            Stage::Undo(_, first) => return Flow::End(Err(first)),
            _ => return Flow::End(Err(error)),
        };
        Flow::Next
    }
}
