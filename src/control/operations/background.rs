//! The reconciler's own work. It is neither listed nor recorded, since the next host does it anew.

use std::{path::PathBuf, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Context, Flow, Output, Step, Steps, is_transient};
use crate::{
    control::{Command, Measured, Mode, Reply, Subject, WorkspaceChange},
    model::{
        Error, OperationKind, Result, Time,
        node::{Checkout, MeasureWork, Measurement, StampRefs},
    },
};

/// One read.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) enum Query {
    Projects,
    Survey(String),
    Stamps(Vec<Checkout>),
}

impl Steps for Query {
    fn listed_as(&self) -> Option<OperationKind> {
        None
    }

    fn subject(&self) -> Option<&Subject> {
        None
    }

    fn step(&self, _: &Context<'_>) -> Step {
        match self {
            Self::Projects => Step::new("listing the projects", Command::ListProjects),
            Self::Survey(placement) => {
                Step::new("listing the worktrees", Command::Survey { placement: placement.clone() })
            }
            Self::Stamps(checkouts) => Step::new(
                "looking at the refs",
                Command::node(StampRefs { checkouts: checkouts.clone() }),
            ),
        }
    }

    fn on_reply(&mut self, reply: Reply, _: &Context<'_>) -> Result<Flow> {
        Ok(Flow::End(Ok(match reply {
            Reply::Projects(placements) => Output::Projects(placements),
            Reply::Survey(survey) => Output::Survey(survey),
            reply => Output::Stamps(reply.of::<StampRefs>()?),
        })))
    }

    fn on_error(&mut self, error: Error, context: &Context<'_>) -> Flow {
        if context.cancelled { Flow::End(Err(error)) } else { Flow::Retry(error) }
    }
}

/// Measures one worktree's work against its target, and stores the result.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Measure {
    subject: Subject,
    stamp: u64,
    at: Time,
    former: Option<Arc<Measurement>>,
    stage: Stage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Stage {
    Read,
    Measure(Checkout),
    Mark(Checkout, Measured),
    Save(Measured),
}

impl Measure {
    pub fn new(subject: Subject, stamp: u64, at: Time, former: Option<Arc<Measurement>>) -> Self {
        Self { subject, stamp, at, former, stage: Stage::Read }
    }

    /// The last measurement, unless its disk use is due to be added up again.
    fn fresh_disk_use(&self) -> Option<&Measurement> {
        self.former.as_deref().filter(|former| former.disk_due.is_some_and(|due| self.at < due))
    }
}

impl Steps for Measure {
    fn listed_as(&self) -> Option<OperationKind> {
        None
    }

    fn subject(&self) -> Option<&Subject> {
        Some(&self.subject)
    }

    fn step(&self, _: &Context<'_>) -> Step {
        let step = match &self.stage {
            Stage::Read => Step::new("reading the workspace", Command::ReadWorkspace),
            Stage::Measure(checkout) => {
                let call = MeasureWork {
                    checkout: checkout.clone(),
                    at_work: false,
                    with_disk: self.fresh_disk_use().is_none(),
                };
                Step::new("measuring the work", Command::node(call))
            }
            Stage::Mark(checkout, measured) => {
                let (repository, landed) =
                    (checkout.repository.clone(), measured.measurement.landed);
                let change = WorkspaceChange::Landed { repository, landed };
                Step::update("noting whether it has landed", &self.subject, change).decisive()
            }
            Stage::Save(measured) => Step::new(
                "saving the measurement",
                Command::SaveMeasured(Box::new(measured.clone())),
            ),
        };
        step.holding([self.subject.claim(Mode::Measure)])
    }

    fn on_reply(&mut self, reply: Reply, context: &Context<'_>) -> Result<Flow> {
        self.stage = match self.stage.clone() {
            Stage::Read => Stage::Measure(reply.workspace()?.own_worktree()?),
            Stage::Measure(checkout) => {
                let mut measurement = reply.of::<MeasureWork>()?;
                if let Some(former) = self.fresh_disk_use() {
                    (measurement.work.disk_bytes, measurement.disk_due) =
                        (former.work.disk_bytes, former.disk_due);
                }
                let measurement = Arc::new(measurement);
                let measured = Measured { stamp: self.stamp, at: self.at, measurement };
                let is_same = self.former.as_ref() == Some(&measured.measurement);
                if measured.measurement.landed != checkout.landed {
                    Stage::Mark(checkout, measured)
                } else if is_same && !context.cancelled {
                    return Ok(Flow::End(Ok(Output::Measured(measured))));
                } else {
                    Stage::Save(measured)
                }
            }
            Stage::Mark(_, measured) => Stage::Save(measured),
            Stage::Save(measured) => return Ok(Flow::End(Ok(Output::Measured(measured)))),
        };
        Ok(Flow::Next)
    }

    fn on_error(&mut self, error: Error, context: &Context<'_>) -> Flow {
        // Nothing would measure it again after a passing fault of the store. Git may fail for good.
        let is_store = !matches!(self.stage, Stage::Measure(_));
        if is_store && is_transient(&error) && !context.cancelled {
            Flow::Retry(error)
        } else {
            Flow::End(Err(error))
        }
    }
}

/// Has a stacked session follow its parent, which has landed, to that one's target.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Retarget {
    pub subject: Subject,
    pub repository: PathBuf,
    pub from: String,
    pub to: String,
}

impl Steps for Retarget {
    fn listed_as(&self) -> Option<OperationKind> {
        None
    }

    fn subject(&self) -> Option<&Subject> {
        Some(&self.subject)
    }

    fn step(&self, _: &Context<'_>) -> Step {
        let Self { subject, repository, from, to } = self.clone();
        let change = WorkspaceChange::Retargeted { repository, from, to };
        Step::update("noting its new target", &subject, change)
    }

    fn on_reply(&mut self, _: Reply, _: &Context<'_>) -> Result<Flow> {
        Ok(Flow::End(Ok(Output::Done)))
    }
}
