//! Asking a node about itself, from a container or pod that is made for the purpose.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::{
    control::{
        Command, Reply, Subject,
        operations::{Context, Flow, Output, Remedy, Step, Steps, missing},
    },
    model::{
        Code, Error, MachineInfo, OperationKind, Place, Result, Time,
        node::{DescribeMachine, DestroyPlace, StartPlace},
    },
};

/// Enough to pull a large image.
const START_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Examine {
    node: String,
    /// The profiles to look for.
    agents: serde_json::Value,
    began: Time,
    outcome: Option<Result<(MachineInfo, u64)>>,
    stage: Stage,
}

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
enum Stage {
    Start,
    Describe,
    Destroy,
}

impl Examine {
    pub fn new(node: String, agents: serde_json::Value, began: Time) -> Self {
        Self { node, agents, began, outcome: None, stage: Stage::Start }
    }

    fn end(&mut self) -> Flow {
        let outcome = self.outcome.take().unwrap_or_else(|| Err(missing("outcome")));
        Flow::End(outcome.map(|found| Output::Machine(Box::new(found))))
    }
}

impl Steps for Examine {
    fn listed_as(&self) -> Option<OperationKind> {
        None
    }

    fn subject(&self) -> Option<&Subject> {
        None
    }

    fn step(&self, context: &Context<'_>) -> Step {
        let place = Place::for_check(&self.node, context.id.as_str());
        match self.stage {
            Stage::Start => Step::new("starting on the node", Command::node(StartPlace { place })),
            Stage::Describe => {
                let describe = DescribeMachine { place, agents: self.agents.clone() };
                Step::new("asking the node", Command::node(describe))
            }
            Stage::Destroy => Step::new("freeing the place", Command::node(DestroyPlace { place })),
        }
    }

    fn on_reply(&mut self, reply: Reply, _: &Context<'_>) -> Result<Flow> {
        self.stage = match self.stage {
            Stage::Start => Stage::Describe,
            Stage::Describe => {
                self.outcome = Some(reply.of::<DescribeMachine>());
                Stage::Destroy
            }
            Stage::Destroy => return Ok(self.end()),
        };
        Ok(Flow::Next)
    }

    fn remedy(&self, error: &Error, context: &Context<'_>) -> Remedy {
        let has_time = context.now < self.began + START_TIMEOUT;
        if error.code == Code::NodeStarting && has_time { Remedy::Wait } else { Remedy::Fail }
    }

    /// If the place cannot be deleted now, upkeep deletes it later.
    fn on_error(&mut self, error: Error, _: &Context<'_>) -> Flow {
        if matches!(self.stage, Stage::Destroy) {
            return self.end();
        }
        (self.outcome, self.stage) = (Some(Err(error)), Stage::Destroy);
        Flow::Next
    }
}
