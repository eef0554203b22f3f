//! Taking a workspace out of its place: to move it, to give its node up, or because it is idle.
//!
//! ```text
//! close the runs -> end the services -> fetch all that it has -> note where it belongs -> delete
//!      a node that is given up, and does not answer: note where it belongs -> forget the runs
//! ```
//!
//! Giving up claims nothing but the record, since whatever holds the workspace waits for that node.

use serde::{Deserialize, Serialize};

use super::Provision;
use crate::{
    control::{
        Command, Detail, Facts, Mode, Reply, Subject, WorkspaceChange,
        operations::{Context, Flow, Output, Remedy, Step, Steps, is_outage, missing},
    },
    lifecycle::{HostsChange, Request},
    model::{
        ActivityKind, Code, Error, LOCAL_NODE, Moved, OperationKind, Place, Result, SANDBOX_NODE,
        ServiceStatus, Session, Time,
        node::{
            Checkout, DestroyPlace, DropWorktree, EndServices, FindPlace, ListServices, MirrorWork,
        },
        some_of,
    },
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Move {
    subject: Subject,
    /// None for a new place on the same node.
    to: Option<String>,
    why: Why,
    /// Where the workspace was.
    from: Option<(Checkout, Option<Place>)>,
    /// Its sessions, and how many of them the current stage is done with.
    users: Vec<Subject>,
    done: usize,
    ignored: Vec<String>,
    stage: Stage,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Why {
    Asked,
    /// The place with this id has been idle.
    Idle(String),
    /// It is an ordinary move if the place answers.
    GiveUp,
    /// The place did not answer then.
    GivenUp(Time),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Read,
    Probe,
    ListServices,
    CloseRuns,
    EndServices,
    Mirror,
    DropWorktree,
    Note,
    Confirm,
    ForgetRuns,
    Destroy,
    Announce,
    /// What its sandbox was asking about means nothing where it goes.
    WithdrawHosts,
    /// A directory of this machine is made at once, since people open it.
    Provision,
}

impl Move {
    pub fn new(subject: Subject, to: Option<String>, gives_up: bool) -> Self {
        let (users, ignored, stage) = (Vec::new(), Vec::new(), Stage::Read);
        let why = if gives_up { Why::GiveUp } else { Why::Asked };
        Self { subject, to, why, from: None, users, done: 0, ignored, stage }
    }

    /// Releases the place with this id, if nothing runs there.
    pub(super) fn release(subject: Subject, place: String) -> Self {
        Self { why: Why::Idle(place), ..Self::new(subject, None, false) }
    }

    fn origin(&self) -> &str {
        self.from.as_ref().and_then(|from| from.0.node.as_deref()).unwrap_or(LOCAL_NODE)
    }

    fn destination(&self) -> &str {
        self.to.as_deref().unwrap_or(self.origin())
    }

    fn place(&self) -> Option<&Place> {
        self.from.as_ref()?.1.as_ref()
    }

    fn end(&mut self) -> Flow {
        let (from, to) = (self.origin().to_owned(), self.destination().to_owned());
        let sessions = self.users.iter().map(Subject::session_name).collect();
        let ignored = std::mem::take(&mut self.ignored);
        Flow::End(Ok(Output::Moved(Moved { sessions, from, to, ignored })))
    }

    /// Nothing has moved, so no session is named.
    fn stay(&mut self) -> Flow {
        self.users.clear();
        self.end()
    }

    fn go(&mut self, stage: Stage) -> Flow {
        (self.stage, self.done) = (stage, 0);
        Flow::Next
    }

    fn has_next_user(&self) -> bool {
        self.done + 1 < self.users.len()
    }

    /// Repeats the stage for the next session.
    fn next_user(&mut self) -> Flow {
        self.done += 1;
        Flow::Next
    }

    fn plan(&mut self, Facts { session, others }: Facts, now: Time) -> Result<Flow> {
        let workspace = session.workspace.clone();
        workspace.check_not_archived()?;
        self.from = Some((workspace.own_worktree()?, workspace.place.clone()));
        let mut users: Vec<_> = [session].into_iter().chain(others).collect();
        users.retain(|user| user.archived_at.is_none());
        self.users = users.iter().map(Subject::from).collect();
        let is_in_use = |user: &Session| user.live || user.queued > 0;
        Ok(match &self.why {
            _ if users.is_empty() => {
                return Err(Error::new(Code::InvalidState, "the session is archived"));
            }
            Why::Idle(id) if self.place().is_none_or(|own| own.id != *id) => self.stay(),
            Why::Idle(_) if users.iter().any(is_in_use) => self.stay(),
            Why::Idle(_) => self.go(Stage::ListServices),
            Why::Asked if self.origin() == self.destination() => self.stay(),
            Why::Asked => self.go(Stage::CloseRuns),
            _ if workspace.node.is_none() => self.move_in_order(),
            _ if workspace.ready_place().is_some() => self.go(Stage::Probe),
            _ => self.give_up(now),
        })
    }

    fn move_in_order(&mut self) -> Flow {
        if self.origin() == self.destination() {
            return self.stay();
        }
        self.why = Why::Asked;
        self.go(Stage::Read)
    }

    fn give_up(&mut self, now: Time) -> Flow {
        self.why = Why::GivenUp(now);
        self.go(Stage::Note)
    }

    fn after_leaving(&mut self) -> Flow {
        match self.why {
            Why::Idle(_) => self.end(),
            _ => self.go(Stage::Announce),
        }
    }

    fn after_announcing(&mut self) -> Flow {
        let has_left_sandbox = self.origin() == SANDBOX_NODE && self.destination() != SANDBOX_NODE;
        if has_left_sandbox && self.stage == Stage::Announce {
            self.stage = Stage::WithdrawHosts;
            return Flow::Next;
        }
        self.stage = Stage::Announce;
        match self.destination() == LOCAL_NODE {
            _ if self.has_next_user() => self.next_user(),
            true => self.go(Stage::Provision),
            false => self.end(),
        }
    }

    fn notice(&self) -> String {
        let (from, to) = (self.origin(), self.destination());
        match (&self.why, &self.ignored[..]) {
            (Why::GivenUp(_), _) => {
                format!(
                    "its place on `{from}` was given up; it goes on from its last checkpoint, on `{to}`"
                )
            }
            (_, []) => format!("moved from `{from}` to `{to}`"),
            (_, ignored) => {
                format!(
                    "moved from `{from}` to `{to}`, without the ignored {}",
                    some_of(ignored, 5)
                )
            }
        }
    }
}

impl Steps for Move {
    fn listed_as(&self) -> Option<OperationKind> {
        Some(OperationKind::Move)
    }

    fn subject(&self) -> Option<&Subject> {
        let is_for_each = matches!(
            self.stage,
            Stage::CloseRuns | Stage::ForgetRuns | Stage::Announce | Stage::WithdrawHosts
        );
        self.users.get(self.done).filter(|_| is_for_each).or(Some(&self.subject))
    }

    fn step(&self, context: &Context<'_>) -> Step {
        let workspace = self.subject.workspace.clone();
        let step = match (self.stage, self.from.clone()) {
            (Stage::Read, _) => Step::new("reading the session", Command::Read(Detail::Users)),
            (Stage::Probe, Some((checkout, _))) => {
                Step::new("trying its node", Command::node(FindPlace { checkout }))
            }
            (Stage::ListServices, _) => {
                Step::new("looking for services", Command::node(ListServices { workspace }))
            }
            (Stage::CloseRuns, _) => {
                Step::new("closing the run", Command::Request(Request::Release { run: None }))
            }
            (Stage::EndServices, _) => {
                Step::new("ending its services", Command::node(EndServices { workspace }))
            }
            (Stage::Mirror, Some((checkout, _))) => {
                Step::new("fetching its files", Command::node(MirrorWork { checkout }))
            }
            (Stage::DropWorktree, Some((checkout, _))) => {
                let drop = DropWorktree { checkout, ignored: self.ignored.clone() };
                Step::new("deleting its worktree", Command::node(drop)).recorded().decisive()
            }
            (Stage::Note, Some((checkout, place))) => {
                let (from, node) = ((checkout.node, place), self.destination().to_owned());
                let change = WorkspaceChange::Placed { from, node, place: None };
                let step = Step::update("noting its node", &self.subject, change);
                // What a crash leaves of a release is only a place that is not on record.
                if matches!(self.why, Why::Idle(_)) { step } else { step.recorded() }
            }
            (Stage::Confirm, _) => {
                Step::new("noting its node", Command::ReadWorkspace).must_finish()
            }
            (Stage::ForgetRuns, _) => {
                let before = if let Why::GivenUp(at) = self.why { at } else { context.now };
                Step::new("giving up the run", Command::Request(Request::GiveUp { before }))
                    .must_finish()
            }
            (Stage::Destroy, Some((_, Some(place)))) => {
                Step::new("freeing its place", Command::node(DestroyPlace { place }))
            }
            (Stage::Announce, _) => {
                let notice = Command::notice(context.id.to_string(), None, "moved", self.notice());
                Step::new("adding a notice", notice).must_finish()
            }
            (Stage::WithdrawHosts, _) => {
                let change = HostsChange { withdraws_all: true, ..HostsChange::default() };
                Step::new(
                    "withdrawing its requests for hosts",
                    Command::Request(Request::Hosts(change)),
                )
                .must_finish()
            }
            (Stage::Provision, _) => {
                let (provision, key) = (Provision::new(self.subject.clone()), context.id);
                Step::child("making the worktree", provision, format!("place/{key}"))
            }
            _ => Step::failing(missing("workspace")),
        };
        let has_left = matches!(
            self.stage,
            Stage::Destroy | Stage::Announce | Stage::WithdrawHosts | Stage::Provision
        );
        let modes = [Mode::Members, Mode::Exclusive, Mode::Services, Mode::Place];
        let is_in_order = matches!(self.why, Why::Asked | Why::Idle(_)) && !has_left;
        let claims = modes.into_iter().filter(|_| is_in_order).map(|mode| self.subject.claim(mode));
        step.holding(claims).shown_as(ActivityKind::Moving)
    }

    fn on_reply(&mut self, reply: Reply, context: &Context<'_>) -> Result<Flow> {
        Ok(match self.stage {
            Stage::Read => self.plan(reply.facts()?, context.now)?,
            Stage::Probe => self.move_in_order(),
            Stage::ListServices => {
                let services = reply.of::<ListServices>()?;
                match services.iter().any(|service| service.status == ServiceStatus::Running) {
                    true => self.stay(),
                    // A run that is not live may still be closing.
                    false => self.go(Stage::CloseRuns),
                }
            }
            Stage::CloseRuns | Stage::ForgetRuns if self.has_next_user() => self.next_user(),
            Stage::CloseRuns => self.go(Stage::EndServices),
            Stage::EndServices => self.go(Stage::Mirror),
            Stage::Mirror => {
                self.ignored = reply.of::<MirrorWork>()?;
                let is_here = self.from.as_ref().is_some_and(|from| from.0.node.is_none());
                self.go(if is_here { Stage::DropWorktree } else { Stage::Note })
            }
            Stage::DropWorktree => self.go(Stage::Note),
            Stage::Note => self.go(Stage::Confirm),
            Stage::Confirm => {
                let workspace = reply.workspace()?;
                let id_of = |place: Option<&Place>| place.map(|place| place.id.clone());
                let has_left = workspace.node_name() == self.destination()
                    && (self.place().is_none()
                        || id_of(workspace.place.as_ref()) != id_of(self.place()));
                match self.why {
                    // Its place was made or replaced since the read.
                    Why::GivenUp(_) if !has_left => {
                        self.why = Why::GiveUp;
                        self.go(Stage::Read)
                    }
                    // Not a refusal, since the workspace's runs and services have been ended.
                    _ if !has_left => {
                        return Err(Error::new(
                            Code::Interrupted,
                            "its node was given up meanwhile",
                        ));
                    }
                    Why::GivenUp(_) => self.go(Stage::ForgetRuns),
                    _ if self.place().is_some() => self.go(Stage::Destroy),
                    _ => self.after_leaving(),
                }
            }
            Stage::ForgetRuns | Stage::Destroy => self.after_leaving(),
            Stage::Announce | Stage::WithdrawHosts => self.after_announcing(),
            Stage::Provision => self.end(),
        })
    }

    /// A move does not wait for a node: its caller can give the node up, and a release is retried.
    fn remedy(&self, _: &Error, _: &Context<'_>) -> Remedy {
        Remedy::Fail
    }

    fn on_error(&mut self, error: Error, context: &Context<'_>) -> Flow {
        match self.stage {
            Stage::Probe if error.is_node_fault() => self.give_up(context.now),
            Stage::CloseRuns | Stage::ForgetRuns if error.code == Code::NotFound => {
                self.on_reply(Reply::Done, context).unwrap_or_else(|error| Flow::End(Err(error)))
            }
            // Its files may be only in the mirror by now, and the record must say so.
            Stage::DropWorktree
                if error.code != Code::InvalidState && context.has_acted && !context.gives_up =>
            {
                Flow::Retry(error)
            }
            Stage::Note if !context.gives_up => Flow::Retry(error),
            Stage::Confirm | Stage::ForgetRuns if is_outage(&error) && !context.gives_up => {
                Flow::Retry(error)
            }
            // No workspace has the place any more, so upkeep deletes it once its node answers.
            Stage::Destroy => self.after_leaving(),
            Stage::Announce | Stage::WithdrawHosts => self.after_announcing(),
            Stage::Provision => {
                Flow::End(Err(error.context("it has moved, but its worktree is not made yet")))
            }
            _ => Flow::End(Err(error)),
        }
    }
}
