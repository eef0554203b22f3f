//! The command and the claims of each stage of a merge.

use std::{collections::BTreeSet, path::PathBuf};

use super::{Merge, Stage, Trial, Work};
use crate::{
    control::{
        Claim, Command, Detail, Lock, Mode, Subject, WorkspaceChange,
        operations::{
            Context, Describe, Step, Wish,
            ask::{RESOLVE_CONFLICTS, quoted},
        },
    },
    lifecycle::Request,
    model::{
        ActivityKind, Code, Error, NewTurn, head,
        node::{
            AdvanceTarget, BuildMerge, Candidate, Checkout, FollowTarget, Followed, MergeMessage,
            MergeTargetIn, RepairTarget, RunMergeHook, Warning,
        },
    },
};

impl Merge {
    pub(super) fn current_step(&self, context: &Context<'_>) -> Step {
        let Some((subject, result)) = self.queue.get(self.current) else {
            return Step::new("reading the session", Command::Read(Detail::Summary));
        };
        let key = |what: &str| format!("merge/{}/{}/{what}", context.id, self.current + 1);
        let notice = |code: &str, message| {
            Step::new("adding a notice", Command::notice(key(code), None, code, message))
        };
        let target = result.target.as_deref().unwrap_or_default();
        let step = match self.stage.clone() {
            Stage::Describe => {
                let wish = Wish {
                    attended: self.attended,
                    key_prefix: Some(key("describe")),
                    ..Wish::default()
                };
                let describe = Describe::new(subject.clone(), wish);
                return Step::child("describing the work", describe, key("describe"))
                    .recorded()
                    .shown_as(ActivityKind::Describing);
            }
            Stage::Read => Step::new("reading the session", Command::Read(Detail::Project)),
            Stage::Confirm(..) => Step::new("building the merge", Command::Read(Detail::Project)),
            Stage::Join(..) => Step::new("building the merge", Command::Read(Detail::Summary)),
            Stage::Build(work) => {
                Step::new("building the merge", Command::node(self.build(subject, work, context)))
            }
            Stage::Caution(warnings, _) => match warnings.first() {
                Some(Warning { code, message }) => notice(code, message.clone()),
                None => Step::new("reading the session", Command::Read(Detail::Summary)),
            },
            Stage::Check(_, candidate, stage) => {
                let adapt = |candidate, trial: &Trial| trial.adapt(candidate);
                stage.step(subject, self.trial.iter().fold(*candidate, adapt))
            }
            Stage::Advance(
                Work { checkout: Checkout { repository, .. }, target, .. },
                candidate,
            ) => {
                let lock = Claim::Lock(Lock::Target(repository.clone(), target.clone()));
                let (from, to) = (candidate.tip, candidate.commit.unwrap_or_default());
                // A cancel that gets this far was made before a restart.
                let is_cancelled = context.cancelled;
                let advance =
                    Command::node(AdvanceTarget { repository, target, from, to, is_cancelled });
                Step::new("moving the target", advance).holding([lock]).decisive()
            }
            Stage::RunHook(work, candidate) => {
                let skips_hook = self.reason_to_skip_hook(&work).is_some();
                let Work { checkout: Checkout { repository, .. }, target, .. } = work;
                let hook = RunMergeHook { repository, target, from: candidate.tip, skips_hook };
                Step::new("running the post-merge hook", Command::node(hook))
            }
            Stage::Repair(Work { checkout: Checkout { repository, .. }, target, .. }, _) => {
                let lock = Claim::Lock(Lock::Target(repository.clone(), target.clone()));
                let repair = Command::node(RepairTarget { repository, target });
                Step::new("putting the target's files back", repair).holding([lock]).must_finish()
            }
            Stage::Follow(Work { checkout, .. }, candidate) => {
                let Candidate { tip: from, commit, work, .. } = *candidate;
                let landed = commit.unwrap_or(from.clone());
                let follow = Command::node(FollowTarget { checkout, work, from, landed });
                Step::new("moving the worktree on to the target", follow).must_finish()
            }
            Stage::Note(Work { checkout: Checkout { repository, .. }, target, .. }, followed) => {
                let change = match followed {
                    Some(Followed { base, .. }) => {
                        WorkspaceChange::Rebased { repository, base, landed_on: Some(target) }
                    }
                    None => WorkspaceChange::Landed { repository, landed: true },
                };
                Step::update("noting that it has landed", subject, change)
            }
            Stage::Announce(_) => {
                let commit = head(result.commit.as_deref().unwrap_or_default(), 10);
                notice("merged", format!("merged into `{target}` as {commit}")).must_finish()
            }
            Stage::Warn(error) => notice(
                "base_not_moved",
                format!("the worktree was not wholly moved on to `{target}`: {error}"),
            )
            .must_finish(),
            Stage::MergeTargetIn(Work { checkout, target, .. }, _) => Step::new(
                "merging the target into the worktree",
                Command::node(MergeTargetIn { checkout, target, commit: None }),
            )
            .decisive(),
            Stage::AskForFix(work, failure) => {
                let turn = NewTurn {
                    key: Some(key("fix")),
                    ..NewTurn::new(request_for_fix(&work.target, &failure))
                };
                Step::new(
                    "asking the agent for a fix",
                    Command::Send { turn: Box::new(turn), ends_rewind: false },
                )
                .must_finish()
            }
            // The turn needs the workspace, so nothing is held from here on.
            Stage::AwaitFix(turn) => {
                let wait = Command::AwaitTurn { turn, attended: self.attended };
                return Step::new("waiting for the agent's fix", wait)
                    .recorded()
                    .shown_as(ActivityKind::Fixing);
            }
            Stage::CancelFix(turn, _) => {
                let cancel = Command::Request(Request::Cancel { turn: Some(turn) });
                return Step::new("cancelling the fix", cancel)
                    .must_finish()
                    .shown_as(ActivityKind::Fixing);
            }
        };
        let activity = if self.is_check { ActivityKind::Checking } else { ActivityKind::Merging };
        step.holding(self.claims()).recorded().shown_as(activity)
    }

    /// Sessions and workspaces are claimed in the order of their ids, so two merges cannot wait for
    /// each other.
    fn claims(&self) -> Vec<Claim> {
        let sessions: BTreeSet<_> = self.members().map(Subject::lock).collect();
        let workspaces: BTreeSet<_> = self.workspaces().cloned().collect();
        let workspaces = workspaces.into_iter().map(|id| Claim::Workspace(id, Mode::Exclusive));
        sessions.into_iter().map(Claim::Lock).chain(workspaces).collect()
    }

    fn build(&self, subject: &Subject, work: Work, context: &Context<'_>) -> BuildMerge {
        let Work { checkout, target, title, described, .. } = work;
        let is_its_target =
            |tip: &&(PathBuf, String, String)| tip.0 == checkout.repository && tip.1 == target;
        let dry_run_tip = self.dry_run_tips.iter().rfind(is_its_target).map(|tip| tip.2.clone());
        BuildMerge {
            onto: self.batch_tip().or(dry_run_tip),
            checkout,
            target,
            strategy: self.strategy,
            allow: self.allow.clone(),
            message: MergeMessage {
                given: self.message.clone(),
                described,
                session_name: subject.name.clone(),
                session_title: title,
            },
            scratch_id: format!("{}-{}", context.id, self.builds),
            is_in_batch: self.is_in_batch(),
        }
    }
}

fn request_for_fix(target: &str, failure: &Error) -> String {
    let quoted = quoted(&failure.message);
    let task = match failure.code {
        Code::MergeConflict => RESOLVE_CONFLICTS,
        _ => "Fix the cause, without weakening the check",
    };
    format!(
        "Make this work mergeable into `{target}`\n\nThe merge failed:\n{quoted}\n\
         `{target}` is now merged into your working tree. {task}. Do not abort the merge."
    )
}
