//! Making a workspace ready for a launch: it is verified each time, and the repository's set-up
//! command runs until it has passed there.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Context, Flow, Output, Provision, Remedy, Step, Steps, is_transient};
use crate::{
    control::{Command, Mode, Reply, Script, Subject, WorkspaceChange},
    model::{
        ActivityKind, Code, Error, OperationKind, RepoSettings, Result, WorkspaceState,
        node::{Checkout, FastForward, PrepareCheckout, ReadSettings},
    },
};

/// How many places may be lost during one set-up.
const PROVISIONS: u32 = 3;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SetUp {
    subject: Subject,
    /// The turn that its output goes under.
    turn: Option<u32>,
    /// The checkouts that are still to be set up.
    pending: Vec<Checkout>,
    is_unprepared: bool,
    /// The subdirectory that the agent works in.
    dir: Option<PathBuf>,
    /// The set-up is for a service, so the end of a launch does not cancel it.
    #[serde(default)]
    is_for_a_service: bool,
    /// A run is there, and the checkpoint that follows finds out as much as a verification would.
    #[serde(default)]
    is_warm: bool,
    /// The places that it has had made.
    #[serde(default)]
    provisions: u32,
    stage: Stage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Read,
    Provision,
    Verify(Checkout),
    NoteCatchUp(Checkout),
    CatchUp(Checkout),
    Rebase(Checkout, String),
    ReadSettings(Checkout),
    /// With the command, and what `reuse` names.
    Run(Checkout, String, #[serde(default)] Vec<String>),
    MarkReady,
    /// A restart has cut it short. The launch that needs it asks again.
    Abandoned,
}

impl SetUp {
    pub fn new(subject: Subject, turn: Option<u32>) -> Self {
        Self {
            subject,
            turn,
            pending: Vec::new(),
            is_unprepared: false,
            dir: None,
            is_for_a_service: false,
            is_warm: false,
            provisions: 0,
            stage: Stage::Read,
        }
    }

    /// For a turn on a run that is live. On another node that saves a round trip.
    pub fn warm(self, is_warm: bool) -> Self {
        Self { is_warm, ..self }
    }

    pub fn for_service(subject: Subject) -> Self {
        Self { is_for_a_service: true, ..Self::new(subject, None) }
    }

    pub fn is_for_a_launch(&self) -> bool {
        !self.is_for_a_service
    }

    /// The draft keeps its base, and is not tried again.
    fn stay(checkout: Checkout) -> Stage {
        let base = checkout.base.clone().unwrap_or_default();
        Stage::Rebase(checkout, base)
    }

    fn next_checkout(&mut self) -> Stage {
        self.pending.pop().map_or(Stage::MarkReady, Stage::Verify)
    }
}

impl Steps for SetUp {
    fn listed_as(&self) -> Option<OperationKind> {
        Some(OperationKind::Setup)
    }

    fn subject(&self) -> Option<&Subject> {
        Some(&self.subject)
    }

    fn changes_work(&self) -> bool {
        false
    }

    fn step(&self, context: &Context<'_>) -> Step {
        let step = match &self.stage {
            Stage::Read | Stage::Abandoned => {
                Step::new("reading the workspace", Command::ReadWorkspace)
            }
            Stage::Provision => {
                let provision = Provision::new(self.subject.clone());
                Step::child("waiting for its place", provision, format!("place/{}", context.id))
            }
            Stage::Verify(checkout) => {
                let call = PrepareCheckout { checkout: checkout.clone(), dir: self.dir.clone() };
                Step::new("verifying the workspace", Command::node(call))
            }
            Stage::NoteCatchUp(checkout) => {
                let change =
                    WorkspaceChange::CatchingUp { repository: checkout.repository.clone() };
                Step::update("noting that it catches up", &self.subject, change)
            }
            Stage::CatchUp(checkout) => {
                let call = FastForward {
                    checkout: checkout.clone(),
                    landed_on: Vec::new(),
                    takes_upstream: false,
                };
                Step::new("catching up with its target", Command::node(call)).decisive()
            }
            Stage::Rebase(checkout, base) => {
                let (repository, base) = (checkout.repository.clone(), base.clone());
                let change = WorkspaceChange::CaughtUp { repository, base };
                Step::update("noting its new base", &self.subject, change)
            }
            Stage::ReadSettings(checkout) => {
                let call = ReadSettings { project: checkout.repository.clone() };
                Step::new("reading .hostler.toml", Command::node(call))
            }
            Stage::Run(checkout, command, reuse) => {
                let (command, checkout) = (command.clone(), Box::new(checkout.clone()));
                let run = Command::RunScript {
                    script: Script::Setup,
                    command,
                    reuse: reuse.clone(),
                    checkout,
                    turn: self.turn,
                };
                Step::new("running the set-up", run).recorded().shown_as(ActivityKind::SettingUp)
            }
            Stage::MarkReady => {
                let change = WorkspaceChange::State(WorkspaceState::Ready);
                Step::update("noting that the set-up passed", &self.subject, change)
            }
        };
        step.holding([self.subject.claim(Mode::SetUp)])
    }

    fn on_reply(&mut self, reply: Reply, _: &Context<'_>) -> Result<Flow> {
        self.stage = match self.stage.clone() {
            Stage::Read => {
                let workspace = reply.workspace()?;
                self.is_unprepared = workspace.state == WorkspaceState::Unprepared;
                self.pending = workspace.checkouts().collect();
                self.pending.reverse();
                self.dir.clone_from(&workspace.dir);
                match (&workspace.node, workspace.ready_place()) {
                    (Some(_), None) => Stage::Provision,
                    (Some(_), _) if self.is_warm && !self.is_unprepared => Stage::MarkReady,
                    _ => self.next_checkout(),
                }
            }
            Stage::Provision => {
                self.provisions += 1;
                Stage::Read
            }
            Stage::Verify(checkout) if checkout.is_draft && self.is_for_a_launch() => {
                Stage::NoteCatchUp(checkout)
            }
            Stage::NoteCatchUp(checkout) => Stage::CatchUp(checkout),
            Stage::CatchUp(checkout) => match reply.of::<FastForward>()? {
                Some(followed) => Stage::Rebase(checkout, followed.base),
                None => Self::stay(checkout),
            },
            Stage::Verify(checkout) | Stage::Rebase(checkout, _) if self.is_unprepared => {
                Stage::ReadSettings(checkout)
            }
            Stage::ReadSettings(checkout) => match reply.of::<ReadSettings>()? {
                RepoSettings { setup: Some(command), reuse, .. } => {
                    Stage::Run(checkout, command, reuse)
                }
                _ => self.next_checkout(),
            },
            Stage::Verify(_) | Stage::Rebase(..) | Stage::Run(..) => self.next_checkout(),
            Stage::MarkReady => return Ok(Flow::End(Ok(Output::Done))),
            Stage::Abandoned => {
                return Err(Error::new(Code::Interrupted, "a restart cut the set-up short"));
            }
        };
        let is_done = matches!(self.stage, Stage::MarkReady) && !self.is_unprepared;
        Ok(if is_done { Flow::End(Ok(Output::Done)) } else { Flow::Next })
    }

    /// A new place needs all of the set-up, and not just the step that failed.
    fn remedy(&self, error: &Error, _: &Context<'_>) -> Remedy {
        if error.code == Code::NodeLost { Remedy::Fail } else { Remedy::Wait }
    }

    fn on_error(&mut self, error: Error, context: &Context<'_>) -> Flow {
        let is_lost = error.code == Code::NodeLost && self.provisions < PROVISIONS;
        match self.stage {
            Stage::Run(..) if error.is_out_of_memory() => {
                let message = format!("the set-up failed: {}", error.message);
                Flow::End(Err(Error::new(Code::SetupFailed, message)))
            }
            // Someone has worked in it by hand, or its target has been rewritten.
            Stage::CatchUp(ref checkout) if !error.is_node_fault() && !context.cancelled => {
                tracing::info!("the draft starts where it was made: {error}");
                self.stage = Self::stay(checkout.clone());
                Flow::Next
            }
            Stage::Verify(_) | Stage::CatchUp(_) | Stage::Run(..) if is_lost => {
                self.stage = Stage::Provision;
                Flow::Next
            }
            Stage::MarkReady if is_transient(&error) => Flow::Retry(error),
            Stage::Run(..) if !error.is_node_fault() => {
                let hint = format!(
                    "fix the cause, then `hostler retry {}` runs it again",
                    self.subject.name
                );
                Flow::End(Err(error.and_hint(&hint)))
            }
            // The runner has already retried the node, so the launch must not retry too.
            _ if error.is_node_fault() => {
                Flow::End(Err(Error { code: Code::LaunchFailed, ..error }))
            }
            _ => Flow::End(Err(error)),
        }
    }

    fn resume(&mut self) {
        if !matches!(self.stage, Stage::MarkReady) {
            self.stage = Stage::Abandoned;
        }
    }
}
