//! Saving the files before and after a turn, and committing a completed one.
//!
//! It has no record of its own: the session's record says that a checkpoint is due, in the same
//! commit that ends the turn. It never fails, but says in the transcript what it could not do.

use serde::{Deserialize, Serialize};

use super::{Context, Flow, Output, Remedy, Step, Steps, is_transient, track::first_key};
use crate::{
    control::{Command, Detail, Mode, Reply, Subject, WorkspaceChange},
    model::{
        ActivityKind, Code, Error, EventKind, OperationKind, RefusedCommit, Result, limits,
        node::{Checkout, SaveAfterTurn, SaveBeforeTurn},
        record::{Follows, Unsaved},
        some_of,
    },
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Checkpoint {
    subject: Subject,
    turn: u32,
    moment: Moment,
    follows: Option<Follows>,
    /// The workspace commits each completed turn.
    auto_commit: bool,
    /// Assumed until the workspace has been read.
    is_worktree: bool,
    /// A round of a watch is in progress, so it matters whether the turn is that round's.
    has_round: bool,
    /// The checkouts that are still to be saved.
    pending: Vec<Checkout>,
    files_changed: usize,
    /// HEAD as the checkpoint after the turn found it.
    head: Option<String>,
    commit: Option<String>,
    notices: Vec<EventKind>,
    stage: Stage,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
enum Moment {
    Before,
    After { completed: bool, has_checkpointer: bool },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum Stage {
    Read,
    Save(Checkout),
    ReadTurn(Checkout),
    MarkUnlanded { checkout: Checkout, key: Option<String> },
    Commit(Checkout),
    MarkCommitted(Checkout, Option<RefusedCommit>),
    RunCheckpointer,
}

impl Checkpoint {
    pub fn before(subject: Subject, turn: u32) -> Self {
        let (pending, notices, stage) = (Vec::new(), Vec::new(), Stage::Read);
        let moment = Moment::Before;
        Self {
            subject,
            turn,
            moment,
            follows: None,
            auto_commit: false,
            is_worktree: true,
            has_round: false,
            pending,
            files_changed: 0,
            head: None,
            commit: None,
            notices,
            stage,
        }
    }

    pub fn after(subject: Subject, unsaved: Unsaved, has_checkpointer: bool) -> Self {
        let moment = Moment::After { completed: unsaved.completed, has_checkpointer };
        Self { moment, follows: unsaved.follows, ..Self::before(subject, unsaved.turn) }
    }

    pub fn is_before_turn(&self) -> bool {
        self.moment == Moment::Before
    }

    fn notice(&mut self, code: &str, what: &str, error: &Error) {
        self.notices.push(EventKind::notice(code, format!("{what}: {error}")));
    }

    fn after_saving(&mut self, checkout: Checkout, context: &Context<'_>) -> Flow {
        // Another session's work is half done. The end of its own turn commits both.
        let is_shared =
            context.claims.has_turn(&self.subject.workspace, Some(&self.subject.session));
        if self.auto_commit
            && !is_shared
            && matches!(self.moment, Moment::After { completed: true, .. })
        {
            self.stage = Stage::Commit(checkout);
            return Flow::Next;
        }
        self.next_checkout()
    }

    fn after_commit(&mut self, checkout: Checkout, error: Option<Error>) -> Flow {
        let refused = error.map(|error| RefusedCommit { head: self.head.clone(), error });
        if refused == checkout.refused_commit {
            return self.next_checkout();
        }
        self.stage = Stage::MarkCommitted(checkout, refused);
        Flow::Next
    }

    fn next_checkout(&mut self) -> Flow {
        self.stage = match (self.pending.pop(), self.moment) {
            (Some(checkout), _) => Stage::Save(checkout),
            (None, Moment::After { has_checkpointer: true, .. }) => Stage::RunCheckpointer,
            (None, _) => return self.end(),
        };
        Flow::Next
    }

    fn end(&mut self) -> Flow {
        let mut events = std::mem::take(&mut self.notices);
        if !self.is_before_turn() {
            events.push(EventKind::Checkpoint {
                files_changed: self.files_changed,
                commit: self.commit.take(),
            });
        }
        Flow::End(Ok(Output::Events(events)))
    }
}

impl Steps for Checkpoint {
    fn listed_as(&self) -> Option<OperationKind> {
        Some(OperationKind::Checkpoint)
    }

    fn subject(&self) -> Option<&Subject> {
        Some(&self.subject)
    }

    fn changes_work(&self) -> bool {
        self.is_worktree && !self.is_before_turn()
    }

    fn step(&self, _: &Context<'_>) -> Step {
        let (session, turn) = (self.subject.session.clone(), self.turn);
        let step = match self.stage.clone() {
            Stage::Read => Step::new("saving the files", Command::ReadWorkspace),
            Stage::Save(checkout) if self.is_before_turn() => Step::new(
                "saving the files",
                Command::node(SaveBeforeTurn { checkout, session, turn }),
            ),
            Stage::Save(checkout) => Step::new(
                "saving the files",
                Command::node(SaveAfterTurn { checkout, session, turn, follows: self.follows }),
            ),
            Stage::ReadTurn(_) => Step::new("saving the files", Command::Read(Detail::History)),
            Stage::MarkUnlanded { checkout: Checkout { repository, .. }, key } => Step::update(
                "saving the files",
                &self.subject,
                WorkspaceChange::Edited { repository, is_retracted: false, key },
            ),
            Stage::Commit(checkout) => Step::new(
                "committing the turn",
                Command::CommitTurn { checkout: Box::new(checkout), turn },
            ),
            Stage::MarkCommitted(Checkout { repository, .. }, refused) => Step::update(
                "committing the turn",
                &self.subject,
                WorkspaceChange::Committed { repository, refused },
            ),
            Stage::RunCheckpointer => {
                let step = Step::new("running the checkpointer", Command::RunCheckpointer { turn });
                return step.shown_as(ActivityKind::Checkpointing);
            }
        };
        step.holding([self.subject.claim(Mode::Save)]).shown_as(ActivityKind::Checkpointing)
    }

    fn on_reply(&mut self, reply: Reply, context: &Context<'_>) -> Result<Flow> {
        Ok(match self.stage.clone() {
            Stage::Read => {
                let workspace = reply.workspace()?;
                (self.auto_commit, self.is_worktree) = (workspace.auto_commit, workspace.worktree);
                let tracking = workspace.tracking();
                self.has_round = tracking.is_some_and(|it| it.round.is_some());
                self.pending = workspace.checkouts().collect();
                self.next_checkout()
            }
            Stage::Save(_) if self.is_before_turn() => self.next_checkout(),
            Stage::Save(checkout) => {
                let saved = reply.of::<SaveAfterTurn>()?;
                self.files_changed += saved.files_changed;
                if let Some(error) = &saved.incomplete {
                    self.notice("checkpoint_failed", "some files were not saved", error);
                }
                if !saved.too_large.is_empty() {
                    let message = format!(
                        "checkpoints and automatic commits leave out untracked files over {} MiB: {}",
                        limits::CHECKPOINT_FILE_BYTES >> 20,
                        some_of(&saved.too_large, 5)
                    );
                    self.notices.push(EventKind::notice("too_large_for_checkpoint", message));
                }
                self.head = saved.head;
                if saved.files_changed == 0 || !checkout.is_worktree {
                    return Ok(self.after_saving(checkout, context));
                }
                self.stage = match self.has_round {
                    true => Stage::ReadTurn(checkout),
                    false => Stage::MarkUnlanded { checkout, key: None },
                };
                Flow::Next
            }
            Stage::ReadTurn(checkout) => {
                let turns = reply.facts()?.session.turns.unwrap_or_default();
                let key = first_key(&turns, self.turn).map(str::to_owned);
                self.stage = Stage::MarkUnlanded { checkout, key };
                Flow::Next
            }
            Stage::MarkUnlanded { checkout, .. } => self.after_saving(checkout, context),
            Stage::Commit(checkout) => {
                let Reply::Commit(commit) = reply else { return Err(reply.unexpected()) };
                self.commit = commit.or(self.commit.take());
                self.after_commit(checkout, None)
            }
            Stage::MarkCommitted(..) => self.next_checkout(),
            Stage::RunCheckpointer => self.end(),
        })
    }

    /// What a lost place had is not in a new one.
    fn remedy(&self, error: &Error, _: &Context<'_>) -> Remedy {
        match Remedy::usual(error) {
            Remedy::Provision if !self.is_before_turn() => Remedy::Fail,
            usual => usual,
        }
    }

    fn on_error(&mut self, error: Error, _: &Context<'_>) -> Flow {
        let (code, what) = match self.stage.clone() {
            Stage::ReadTurn(_) | Stage::MarkUnlanded { .. } | Stage::MarkCommitted(..)
                if is_transient(&error) =>
            {
                return Flow::Retry(error);
            }
            Stage::ReadTurn(checkout) => {
                self.stage = Stage::MarkUnlanded { checkout, key: None };
                return Flow::Next;
            }
            Stage::Read if error.code == Code::StoreLocked && !self.is_before_turn() => {
                return Flow::Retry(error);
            }
            Stage::RunCheckpointer => {
                self.notice("checkpoint_failed", "the checkpointer did not finish", &error);
                return self.end();
            }
            // Its launch has ended, so no turn follows.
            _ if self.is_before_turn() && error.code == Code::Cancelled => {
                return Flow::End(Err(error));
            }
            _ if self.is_before_turn() => {
                ("checkpoint_failed", "the files before this turn were not saved")
            }
            Stage::Commit(checkout) => {
                let what = "the turn's work is kept in the worktree, but was not committed";
                self.notice("commit_failed", what, &error);
                let refusal = (error.code != Code::Cancelled)
                    .then(|| Error { cause: None, ..error.context(what) });
                return self.after_commit(checkout, refusal);
            }
            Stage::MarkCommitted(..) => return self.next_checkout(),
            _ => ("checkpoint_failed", "the files after this turn were not saved"),
        };
        self.notice(code, what, &error);
        self.next_checkout()
    }
}
