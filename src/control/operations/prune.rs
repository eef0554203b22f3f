//! Deleting removed sessions for good, one at a time, so that nothing else waits for all of it.
//!
//! A session that was removed because its work was merged is spared if that is no longer so.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Context, Flow, Output, Step, Steps, is_transient, stack};
use crate::{
    control::{Claim, Command, Detail, Facts, Mode, Reply, Subject},
    model::{
        ActivityKind, Code, Error, OperationKind, Result, Session, SessionName, Time, counted,
        limits,
        node::{Checkout, DeleteRefs, FindUnmerged, WasRemovedAsMerged},
        refs, some_of,
    },
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Prune {
    placement: Option<String>,
    older_than: Duration,
    force: bool,
    /// Each with the work that only it has.
    spared: Vec<(SessionName, String)>,
    subject: Option<Subject>,
    stage: Stage,
    /// For the caller, who is gone after a restart.
    #[serde(skip)]
    pruned: Vec<Session>,
    #[serde(skip)]
    current: Option<Box<Session>>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Find,
    /// It may have been restored before its claims were granted.
    Confirm {
        removed_at: Option<Time>,
    },
    AskIfMerged(Checkout, Vec<String>),
    FindUnmerged(Checkout, Vec<String>),
    DeleteRefs {
        checkouts: Vec<Checkout>,
        is_last_user: bool,
    },
    Delete,
}

impl Prune {
    pub fn new(placement: Option<String>, older_than: Duration, force: bool) -> Self {
        Self {
            placement,
            older_than,
            force,
            spared: Vec::new(),
            subject: None,
            stage: Stage::Find,
            pruned: Vec::new(),
            current: None,
        }
    }

    fn end(&mut self) -> Flow {
        let Some((first, what)) = self.spared.first() else {
            return Flow::End(Ok(Output::Pruned(std::mem::take(&mut self.pruned))));
        };
        let others: Vec<_> = self.spared[1..].iter().map(|spared| &spared.0.name).collect();
        let mut message = format!("`{}` was removed as merged, but now has {what}", first.name);
        if !others.is_empty() {
            message += &format!("; so have {}", some_of(&others, 10));
        }
        if !self.pruned.is_empty() {
            message += &format!("; {} deleted", counted(self.pruned.len(), "other session"));
        }
        let hint = format!(
            "`hostler restore {}` brings it back; `hostler prune --force` deletes it all the same",
            first.name
        );
        Flow::End(Err(Error::new(Code::UnmergedWork, message).with_hint(hint)))
    }

    fn find_next(&mut self) -> Flow {
        (self.subject, self.stage) = (None, Stage::Find);
        Flow::Next
    }
}

impl Steps for Prune {
    fn listed_as(&self) -> Option<OperationKind> {
        Some(OperationKind::Prune)
    }

    fn subject(&self) -> Option<&Subject> {
        self.subject.as_ref()
    }

    fn step(&self, _: &Context<'_>) -> Step {
        let step = match (&self.stage, &self.subject) {
            (Stage::Find, _) | (_, None) => {
                let find = Command::NextRemoved {
                    placement: self.placement.clone(),
                    older_than: self.older_than,
                    spared: self.spared.iter().map(|spared| spared.0.id.clone()).collect(),
                };
                Step::new("looking for removed sessions", find)
            }
            (Stage::Confirm { .. }, _) => Step::new(
                "reading the session",
                Command::Read(if self.force { Detail::Users } else { Detail::Project }),
            ),
            (Stage::AskIfMerged(checkout, _), _) => {
                let call = WasRemovedAsMerged { checkout: checkout.clone() };
                Step::new("looking for unmerged work", Command::node(call))
            }
            (Stage::FindUnmerged(checkout, branches), _) => {
                let call = FindUnmerged {
                    checkout: checkout.clone(),
                    unsafe_branches: branches.clone(),
                    checkpoints: Vec::new(),
                };
                Step::new("looking for unmerged work", Command::node(call))
            }
            (Stage::DeleteRefs { checkouts, is_last_user }, Some(subject)) => {
                let shared = is_last_user.then(|| refs::of_workspace(&subject.workspace));
                let prefixes =
                    [refs::of_session(&subject.session)].into_iter().chain(shared).collect();
                let repository = checkouts.last().map(|checkout| checkout.repository.clone());
                let call = DeleteRefs { repository: repository.unwrap_or_default(), prefixes };
                Step::new("deleting its refs", Command::node(call)).recorded().decisive()
            }
            (Stage::Delete, _) => {
                Step::new("deleting its history", Command::Delete).recorded().must_finish()
            }
        };
        let claims =
            self.subject.iter().flat_map(|it| [Claim::Lock(it.lock()), it.claim(Mode::Members)]);
        step.holding(claims).shown_as(ActivityKind::Pruning)
    }

    fn on_reply(&mut self, reply: Reply, _: &Context<'_>) -> Result<Flow> {
        let (checkouts, is_last_user) = match self.stage.clone() {
            Stage::Find => {
                let Some(session) = reply.session()? else { return Ok(self.end()) };
                self.subject = Some(Subject::from(&session));
                self.stage = Stage::Confirm { removed_at: session.removed_at };
                return Ok(Flow::Next);
            }
            Stage::Confirm { removed_at } => {
                let Facts { session, others } = reply.facts()?;
                if session.removed_at != removed_at {
                    return Ok(self.find_next());
                }
                let checkouts: Vec<_> = session.workspace.checkouts().collect();
                let is_last_user =
                    others.iter().all(|other| other.workspace.id != session.workspace.id);
                let worktree = session.workspace.own_worktree().ok();
                self.current = Some(Box::new(session));
                if let Some(checkout) = worktree.filter(|_| is_last_user && !self.force) {
                    let unsafe_branches = stack::unsafe_branches(&checkout, &others);
                    self.stage = Stage::AskIfMerged(checkout, unsafe_branches);
                    return Ok(Flow::Next);
                }
                (checkouts, is_last_user)
            }
            Stage::AskIfMerged(checkout, branches) => {
                if reply.of::<WasRemovedAsMerged>()? {
                    self.stage = Stage::FindUnmerged(checkout, branches);
                    return Ok(Flow::Next);
                }
                (vec![checkout], true)
            }
            Stage::FindUnmerged(checkout, _) => {
                if let Some((what, subject)) =
                    reply.of::<FindUnmerged>()?.zip(self.subject.as_ref())
                {
                    self.spared.push((subject.session_name(), what));
                    let is_full = self.spared.len() >= limits::SESSIONS_NAMED;
                    return Ok(if is_full { self.end() } else { self.find_next() });
                }
                (vec![checkout], true)
            }
            Stage::DeleteRefs { mut checkouts, is_last_user } => {
                checkouts.pop();
                (checkouts, is_last_user)
            }
            Stage::Delete => {
                self.pruned.extend(self.current.take().map(|session| *session));
                return Ok(self.find_next());
            }
        };
        self.stage = if checkouts.is_empty() {
            Stage::Delete
        } else {
            Stage::DeleteRefs { checkouts, is_last_user }
        };
        Ok(Flow::Next)
    }

    fn on_error(&mut self, error: Error, context: &Context<'_>) -> Flow {
        match self.stage {
            // Another prune has got to it first.
            Stage::Confirm { .. } if error.code == Code::NotFound => self.find_next(),
            Stage::DeleteRefs { .. } if context.gives_up => {
                self.stage = Stage::Delete;
                Flow::Next
            }
            // Some of its refs may be gone, so it must not be left for a restore.
            Stage::DeleteRefs { .. } if context.has_acted => Flow::Retry(error),
            Stage::Delete if is_transient(&error) => Flow::Retry(error),
            _ => Flow::End(Err(error)),
        }
    }
}
