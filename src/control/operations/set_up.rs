//! Making a workspace ready for a launch: it is verified each time, and the repository's set-up
//! command runs until it has passed there.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Context, Flow, Output, Step, Steps, is_transient};
use crate::{
    control::{Command, Mode, Reply, Script, Subject, WorkspaceChange},
    model::{
        ActivityKind, Code, Error, OperationKind, Result, WorkspaceState,
        node::{Checkout, PrepareCheckout, ReadSettings},
    },
};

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
    stage: Stage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Read,
    Verify(Checkout),
    ReadSettings(Checkout),
    Run(Checkout, String),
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
            stage: Stage::Read,
        }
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

    fn step(&self, _: &Context<'_>) -> Step {
        let step = match &self.stage {
            Stage::Read | Stage::Abandoned => {
                Step::new("reading the workspace", Command::ReadWorkspace)
            }
            Stage::Verify(checkout) => {
                let call = PrepareCheckout { checkout: checkout.clone(), dir: self.dir.clone() };
                Step::new("verifying the workspace", Command::node(call))
            }
            Stage::ReadSettings(checkout) => {
                let call = ReadSettings { project: checkout.repository.clone() };
                Step::new("reading .hostler.toml", Command::node(call))
            }
            Stage::Run(checkout, command) => {
                let (command, checkout) = (command.clone(), Box::new(checkout.clone()));
                let run = Command::RunScript {
                    script: Script::Setup,
                    command,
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
                self.dir = workspace.dir;
                self.next_checkout()
            }
            Stage::Verify(checkout) if self.is_unprepared => Stage::ReadSettings(checkout),
            Stage::ReadSettings(checkout) => match reply.of::<ReadSettings>()?.setup {
                Some(command) => Stage::Run(checkout, command),
                None => self.next_checkout(),
            },
            Stage::Verify(_) | Stage::Run(..) => self.next_checkout(),
            Stage::MarkReady => return Ok(Flow::End(Ok(Output::Done))),
            Stage::Abandoned => {
                return Err(Error::new(Code::Interrupted, "a restart cut the set-up short"));
            }
        };
        let is_done = matches!(self.stage, Stage::MarkReady) && !self.is_unprepared;
        Ok(if is_done { Flow::End(Ok(Output::Done)) } else { Flow::Next })
    }

    fn on_error(&mut self, error: Error, _: &Context<'_>) -> Flow {
        match self.stage {
            Stage::MarkReady if is_transient(&error) => Flow::Retry(error),
            Stage::Run(..) => {
                let hint = format!(
                    "fix the cause, then `hostler retry {}` runs it again",
                    self.subject.name
                );
                Flow::End(Err(error.and_hint(&hint)))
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
