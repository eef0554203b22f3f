//! Looking after one node's places: those that nothing needs are deleted, and idle containers are
//! released. It is neither listed nor recorded, and ends once the node has no place.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Move;
use crate::{
    control::{
        Command, PlaceFacts, Reply, Subject,
        operations::{Context, Flow, Output, Remedy, Step, Steps},
    },
    model::{
        Error, OperationKind, Place, Result, Time,
        node::{DestroyPlace, ListPlaces, ListServices},
    },
};

/// How soon it looks again while a place waits for its run or its check to end.
const SOON: Duration = Duration::from_secs(2);
const LONGEST: Duration = Duration::from_secs(10 * 60);

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Tend {
    node: String,
    /// The node is to be asked what it has, or has been since this host started.
    must_search: bool,
    has_searched: bool,
    /// Something has changed since the last survey began.
    is_stale: bool,
    needs_host: bool,
    /// The rounds in a row that left something undone.
    setbacks: u32,
    /// This one has.
    has_leftovers: bool,
    /// What is left of this round, last first, and when the next is due.
    chores: Vec<Stage>,
    due: Time,
    stage: Stage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Stage {
    Search,
    Survey(Vec<Place>),
    Destroy(Place),
    Release(Subject, String),
    /// A listing forwards the ports of those that run, as after a restart.
    ListServices(Subject),
    Sleep(Time),
}

impl Tend {
    pub fn new(node: String, searches: bool) -> Self {
        Self {
            node,
            must_search: false,
            has_searched: searches,
            is_stale: false,
            needs_host: true,
            setbacks: 0,
            has_leftovers: false,
            chores: Vec::new(),
            due: Time::default(),
            stage: if searches { Stage::Search } else { Stage::Survey(Vec::new()) },
        }
    }

    pub fn node(&self) -> &str {
        &self.node
    }

    #[cfg(feature = "server")]
    pub fn needs_host(&self) -> bool {
        self.needs_host
    }

    pub fn look_again(&mut self, searches: bool) {
        self.is_stale = true;
        self.must_search |= searches && !self.has_searched;
    }

    fn plan(&mut self, places: Vec<PlaceFacts>, idle_after: Option<Duration>, now: Time) {
        (self.due, self.needs_host) = (now + LONGEST, false);
        for PlaceFacts { place, user, is_busy, used_at, has_services } in places {
            self.needs_host |= has_services || (idle_after.is_some() && user.is_some());
            let idle_at = idle_after.map(|after| if is_busy { now } else { used_at } + after);
            match (user, idle_at) {
                (None, _) if is_busy => self.has_leftovers = true,
                (None, _) => self.chores.push(Stage::Destroy(place)),
                (Some(user), _) if has_services => self.chores.push(Stage::ListServices(user)),
                (Some(user), Some(at)) if at <= now => {
                    self.chores.push(Stage::Release(user, place.id))
                }
                (Some(_), at) => self.due = self.due.min(at.unwrap_or(self.due)),
            }
        }
    }

    fn next_chore(&mut self, now: Time) -> Flow {
        self.stage = self.chores.pop().unwrap_or_else(|| {
            let has_leftovers = std::mem::take(&mut self.has_leftovers);
            let backoff = SOON.saturating_mul(1 << self.setbacks.min(10)).min(LONGEST);
            self.setbacks = if has_leftovers { self.setbacks + 1 } else { 0 };
            Stage::Sleep(if has_leftovers { self.due.min(now + backoff) } else { self.due })
        });
        Flow::Next
    }
}

impl Steps for Tend {
    fn listed_as(&self) -> Option<OperationKind> {
        None
    }

    fn subject(&self) -> Option<&Subject> {
        None
    }

    fn outlasts_shutdown(&self) -> bool {
        true
    }

    fn step(&self, context: &Context<'_>) -> Step {
        let node = self.node.clone();
        match self.stage.clone() {
            Stage::Search => {
                Step::new("listing a node's places", Command::node(ListPlaces { node }))
            }
            Stage::Survey(found) => {
                Step::new("reading a node's places", Command::SurveyPlaces { node, found })
            }
            Stage::Destroy(place) => Step::new(
                "deleting a place that is not needed",
                Command::node(DestroyPlace { place }),
            ),
            Stage::Release(user, place) => {
                let key = format!("release/{}", context.id);
                Step::child("releasing an idle place", Move::release(user, place), key)
            }
            Stage::ListServices(Subject { workspace, .. }) => {
                Step::new("looking for services", Command::node(ListServices { workspace }))
            }
            Stage::Sleep(until) => Step::new("waiting", Command::Sleep(until)),
        }
    }

    fn on_reply(&mut self, reply: Reply, context: &Context<'_>) -> Result<Flow> {
        self.stage = match (&self.stage, reply) {
            (Stage::Search, reply) => Stage::Survey(reply.of::<ListPlaces>()?),
            (Stage::Survey(_), Reply::Places(places, idle_after)) => {
                if places.is_empty() && !self.is_stale && !self.has_leftovers {
                    return Ok(Flow::End(Ok(Output::Done)));
                }
                self.plan(places, idle_after, context.now);
                return Ok(self.next_chore(context.now));
            }
            (Stage::Sleep(_), _) => {
                self.is_stale = false;
                self.has_searched |= self.must_search;
                match std::mem::take(&mut self.must_search) {
                    true => Stage::Search,
                    false => Stage::Survey(Vec::new()),
                }
            }
            (chore, _) => {
                // A release that finds the place in use changes nothing, and so wakes nobody.
                self.has_leftovers |= matches!(chore, Stage::Release(..));
                return Ok(self.next_chore(context.now));
            }
        };
        Ok(Flow::Next)
    }

    /// It backs off for longer than a step does, since nobody waits for it.
    fn remedy(&self, _: &Error, _: &Context<'_>) -> Remedy {
        Remedy::Fail
    }

    fn on_error(&mut self, error: Error, context: &Context<'_>) -> Flow {
        if context.cancelled {
            return Flow::End(Err(error));
        }
        match self.stage {
            // The next place that is made there asks again.
            Stage::Search => {
                (self.has_searched, self.stage) = (false, Stage::Survey(Vec::new()));
                return Flow::Next;
            }
            Stage::Survey(_) => return Flow::Retry(error),
            _ => self.has_leftovers = true,
        }
        self.next_chore(context.now)
    }
}
