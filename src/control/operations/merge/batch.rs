//! Landing several sessions after one check.
//!
//! ```text
//! build each on the one before -> check the last -> move the target once -> move each worktree
//! ```
//!
//! A batch is a range of the queue, and all of its workspaces are held throughout. It never fails:
//! it becomes smaller and begins again, until the failure is that of one session, merged as any other.

use std::{collections::VecDeque, ops::Range};

use serde::{Deserialize, Serialize};

use super::{CheckStage, Merge, Stage, Work};
use crate::{
    control::{
        Subject,
        operations::{Context, Flow, missing},
    },
    model::{MergeStatus, Result, SANDBOX_NODE, node::Candidate},
};

/// Bounds the operation's record, which holds each member's build and is written at every step.
const MOST_SESSIONS: usize = 20;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Batch {
    range: Range<usize>,
    /// A check has failed with the sessions before this index, and the cause is yet to be found.
    suspects_end: usize,
    built: Vec<(Work, Box<Candidate>)>,
    /// The members that have landed, and whose worktrees are yet to follow the target.
    landed: VecDeque<(Work, Box<Candidate>)>,
}

impl Merge {
    /// The part of the queue that is being landed.
    pub(super) fn range(&self) -> Range<usize> {
        self.batch.as_ref().map_or(self.current..self.current + 1, |batch| batch.range.clone())
    }

    pub fn members(&self) -> impl Iterator<Item = &Subject> {
        self.queue.get(self.range()).unwrap_or_default().iter().map(|entry| &entry.0)
    }

    pub fn is_in_batch(&self) -> bool {
        self.range().len() > 1
    }

    /// Begins a batch at the current session.
    pub(super) fn plan_batch(&mut self) {
        let Some(batch) = &mut self.batch else { return };
        let start = self.current;
        let has_had = |status| self.queue[..start].iter().any(|entry| entry.1.status == status);
        // A check that fails whatever it is given would be narrowed down anew for each session.
        let may_never_pass = has_had(MergeStatus::CheckFailed)
            && !has_had(MergeStatus::Merged)
            && !has_had(MergeStatus::Mergeable);
        let most = match batch.suspects_end.saturating_sub(start) {
            0 if may_never_pass => 1,
            0 => MOST_SESSIONS,
            suspects => suspects.div_ceil(2),
        };
        // A workspace lands once in a batch, since its worktree follows the target only afterwards.
        let can_join = |&index: &usize| {
            let ((subject, result), earlier) = (&self.queue[index], &self.queue[start..index]);
            result.error.is_none() && earlier.iter().all(|it| it.0.workspace != subject.workspace)
        };
        let more = (start + 1..self.queue.len().min(start + most)).take_while(can_join).count();
        batch.range = start..start + 1 + more;
        batch.built.clear();
    }

    /// Reads and builds again, from the first session of the batch.
    pub(super) fn start_over(&mut self) -> Flow {
        if let Some(batch) = &mut self.batch {
            self.current = batch.range.start;
            batch.built.clear();
        }
        self.go(Stage::Read)
    }

    /// Leaves the current session and those after it to a later batch. If the current session is
    /// the batch's first, it goes on alone.
    pub(super) fn end_batch_here(&mut self) -> Flow {
        if let Some(batch) = &mut self.batch {
            batch.range.end = self.current.max(batch.range.start + 1);
        }
        self.start_over()
    }

    /// Whether one check and one move can serve this work and all that is built.
    pub(super) fn fits_batch(&self, work: &Work) -> bool {
        let first = self.batch.as_ref().and_then(|batch| batch.built.first());
        first.is_none_or(|(first, _)| {
            let (ours, theirs) = (&work.checkout, &first.checkout);
            work.target == first.target
                // With `--into`, a stacked session's own target is still its parent's branch.
                && ours.target == theirs.target
                && (&ours.repository, &ours.node) == (&theirs.repository, &theirs.node)
                // The check would run one sandbox's code with another's variables and hosts.
                && ours.node.as_deref() != Some(SANDBOX_NODE)
        })
    }

    /// The commit that has all that is built, for the next session to be built on.
    pub(super) fn batch_tip(&self) -> Option<String> {
        let (_, last) = self.batch.as_ref()?.built.last()?;
        Some(last.commit.clone().unwrap_or(last.tip.clone()))
    }

    /// Adds the current session's build, and goes on to the next session or to the check.
    pub(super) fn join(
        &mut self,
        work: Work,
        candidate: Box<Candidate>,
        context: &Context<'_>,
    ) -> Result<Flow> {
        let batch = self.batch.as_mut().ok_or_else(|| missing("batch"))?;
        let (tip, fits) = match batch.built.first() {
            Some((_, first)) => (first.tip.clone(), first.settings == candidate.settings),
            None => (candidate.tip.clone(), candidate.commit.is_some()),
        };
        // Sessions after one that changes `.hostler.toml` must pass the new file's check.
        if !fits || batch.built.last().is_some_and(|(_, last)| last.changes_settings) {
            return Ok(self.end_batch_here());
        }
        batch.built.push((work.clone(), candidate.clone()));
        if self.current + 1 < batch.range.end {
            self.current += 1;
            return Ok(self.go(Stage::Read));
        }
        let whole = Box::new(Candidate { tip, commit: self.batch_tip(), ..*candidate });
        match whole.settings.check {
            Some(_) => Ok(self.go(Stage::Check(work, whole, CheckStage::Create))),
            None => self.after_check(work, whole, context),
        }
    }

    /// Gives each session that is built its own commit, with the `status` if it has one.
    pub(super) fn note_results(&mut self, status: MergeStatus) {
        let Some(batch) = &self.batch else { return };
        let results = self.queue.iter_mut().skip(batch.range.start).map(|entry| &mut entry.1);
        for (result, (_, candidate)) in results.zip(&batch.built) {
            result.status = if candidate.commit.is_some() { status } else { MergeStatus::UpToDate };
            result.commit.clone_from(&candidate.commit);
        }
    }

    /// The target has moved, so the worktrees follow it, from the first of the batch.
    pub(super) fn follow_target(&mut self, work: Work, candidate: Box<Candidate>) -> Flow {
        let mut first = None;
        if let Some(batch) = &mut self.batch {
            batch.landed = std::mem::take(&mut batch.built).into();
            (self.current, first) = (batch.range.start, batch.landed.pop_front());
        }
        let (work, candidate) = first.unwrap_or((work, candidate));
        self.after_landing(work, candidate)
    }

    pub(super) fn follow_next(&mut self) -> Option<Flow> {
        let (work, candidate) = self.batch.as_mut()?.landed.pop_front()?;
        self.current += 1;
        Some(self.after_landing(work, candidate))
    }

    /// Retries with a smaller batch after a failure. None if the current session has to fail.
    pub(super) fn narrow(&mut self, context: &Context<'_>) -> Option<Flow> {
        let busy = self.members().position(|it| context.claims.has_had_turn(&it.workspace));
        let batch = self.batch.as_mut()?;
        let Range { start, end } = batch.range;
        if context.cancelled {
            self.current = start;
            return None;
        } else if batch.range.len() == 1 {
            batch.suspects_end = 0;
            return None;
        }
        if let Some(busy) = busy {
            self.current = start + busy;
        } else if batch.built.len() == batch.range.len() {
            (batch.suspects_end, self.current) = (end, start + batch.range.len().div_ceil(2));
        }
        Some(self.end_batch_here())
    }
}
