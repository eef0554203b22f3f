//! Running the repository's set-up command before a launch, unless it has passed in this workspace.

use serde::{Deserialize, Serialize};

use super::{Context, Flow, Output, Step, Steps, is_transient};
use crate::{
    control::{Command, Mode, Reply, Script, Subject, WorkspaceChange},
    model::{
        ActivityKind, Code, Error, OperationKind, Result, WorkspaceState,
        node::{Checkout, ReadSettings},
    },
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct SetUp {
    subject: Subject,
    /// The turn that its output goes under.
    turn: Option<u32>,
    /// The checkouts that are still to be set up.
    pending: Vec<Checkout>,
    stage: Stage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Read,
    ReadSettings(Checkout),
    Run(Checkout, String),
    MarkReady,
    /// A restart has cut it short. The launch that needs it asks again.
    Abandoned,
}

impl SetUp {
    pub fn new(subject: Subject, turn: Option<u32>) -> Self {
        Self { subject, turn, pending: Vec::new(), stage: Stage::Read }
    }

    fn next_checkout(&mut self) -> Stage {
        self.pending.pop().map_or(Stage::MarkReady, Stage::ReadSettings)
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
                if workspace.state != WorkspaceState::Unprepared {
                    return Ok(Flow::End(Ok(Output::Done)));
                }
                self.pending = workspace.checkouts().collect();
                self.pending.reverse();
                self.next_checkout()
            }
            Stage::ReadSettings(checkout) => match reply.of::<ReadSettings>()?.setup {
                Some(command) => Stage::Run(checkout, command),
                None => self.next_checkout(),
            },
            Stage::Run(..) => self.next_checkout(),
            Stage::MarkReady => return Ok(Flow::End(Ok(Output::Done))),
            Stage::Abandoned => {
                return Err(Error::new(Code::Interrupted, "a restart cut the set-up short"));
            }
        };
        Ok(Flow::Next)
    }

    fn on_error(&mut self, error: Error, _: &Context<'_>) -> Flow {
        match self.stage {
            Stage::MarkReady if is_transient(&error) => Flow::Retry(error),
            Stage::Run(..) => {
                let hint = format!(
                    "fix the cause, then `hostler retry {}` runs it again",
                    self.subject.name
                );
                Flow::End(Err(error.with_hint(hint)))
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
