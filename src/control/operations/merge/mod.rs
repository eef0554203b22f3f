//! Landing sessions, one after another. Only one step changes anything that the user has: the move
//! of the target.
//!
//! ```text
//! build -> check in a scratch worktree -> move the target -> move the session's worktree after it
//!   ^  `-- conflict, or a failed check --> merge the target in -> a turn that fixes it --.
//!   `-----------------------------------------------------------------------------------'
//! ```
//!
//! The session's workspace is held from the build to the end, and the project is not: merges of
//! other sessions check at the same time. Whichever finds that the target has moved builds again.
//!
//! A check is the same operation, as a dry run that may ask for a fix. So is the run of a goal's
//! command, which `trial` adds. With `batch`, several sessions share a check.

mod batch;
mod checking;
mod queue;
mod steps;
mod trial;

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

pub(crate) use self::checking::no_check;
pub(super) use self::trial::Purpose;
use self::{batch::Batch, checking::CheckStage, trial::Trial};
use super::{Context, Flow, Remedy, Step, Steps, ask::can_be_asked, is_transient, stack};
use crate::{
    control::{Facts, Lock, Reply, Subject},
    model::{
        self, Allow, Code, DescribedBy, Description, Error, MergeStatus, Merged, OperationKind,
        Result, SANDBOX_NODE, Session, SessionName, SessionStatus, Strategy,
        node::{
            AdvanceTarget, BuildMerge, Candidate, Checkout, FollowTarget, Followed, RunMergeHook,
            Warning,
        },
    },
};

/// How often someone outside Hostler may move the target during a session's checks.
const MOVES_TOLERATED: u32 = 3;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Merge {
    is_check: bool,
    into: Option<String>,
    message: Option<String>,
    strategy: Strategy,
    allow: Vec<Allow>,
    dry_run: bool,
    keep_going: bool,
    fix: bool,
    attended: bool,
    #[serde(default)]
    describes: bool,
    #[serde(default)]
    trial: Option<Trial>,
    #[serde(default)]
    batch: Option<Batch>,
    queue: Vec<(Subject, Merged)>,
    /// The index of the session that is being landed.
    current: usize,
    /// In a dry run: the repository, the target, and where the earlier sessions would have left it.
    dry_run_tips: Vec<(PathBuf, String, String)>,
    /// The other workspace whose branch is the current target, and whose files move with it.
    target_workspace: Option<String>,
    /// Numbers the builds, so that each has a scratch worktree of its own.
    builds: u32,
    foreign_moves: u32,
    /// How many checks a node's fault has cut short.
    #[serde(default)]
    lost_checks: u32,
    /// [`Context::landings`] when the current build began. If the target moves and that count does
    /// not, someone outside Hostler has moved the target.
    landings_seen: u64,
    /// A restart came during the current `RunHook` stage, so the hook may have run already.
    #[serde(skip)]
    hook_may_have_run: bool,
    stage: Stage,
}

/// What is known of the session that is being landed.
#[derive(Clone, Debug, Serialize, Deserialize)]
struct Work {
    checkout: Checkout,
    target: String,
    title: String,
    is_completed: bool,
    /// The session's last turn ended before the agent had finished.
    #[serde(default)]
    is_cut_short: bool,
    can_fix: bool,
    #[serde(default)]
    described: Option<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Describe,
    Read,
    Build(Work),
    /// Reads the sessions again, since the target may have become a new session's branch.
    Confirm(Work, Box<Candidate>),
    /// Adds the warnings to the transcript, and then goes on to the boxed stage.
    Caution(Vec<Warning>, Box<Stage>),
    Join(Work, Box<Candidate>),
    Check(Work, Box<Candidate>, CheckStage),
    Advance(Work, Box<Candidate>),
    /// The move has failed, perhaps half way through the files of the target's checkout.
    Repair(Work, Error),
    RunHook(Work, Box<Candidate>),
    Follow(Work, Box<Candidate>),
    Note(Work, Option<Followed>),
    Announce(Option<Error>),
    Warn(Error),
    MergeTargetIn(Work, Error),
    AskForFix(Work, Error),
    AwaitFix(u32),
    CancelFix(u32, Error),
}

impl Merge {
    /// Each of the `sessions` comes with its own target.
    pub fn new(how: &model::Merge, sessions: Vec<(Subject, Option<String>)>) -> Self {
        let entry = |(subject, target): (Subject, Option<String>)| {
            let result = Merged {
                session: subject.session.clone(),
                name: subject.name.clone(),
                status: MergeStatus::Skipped,
                target: how.into.clone().or(target),
                commit: None,
                fixed: false,
                error: None,
                warnings: Vec::new(),
            };
            (subject, result)
        };
        let mut merge = Self {
            is_check: false,
            into: how.into.clone(),
            message: how.message.clone(),
            strategy: how.strategy,
            // A dry run pushes nothing.
            allow: how.allow.iter().copied().chain(how.dry_run.then_some(Allow::Push)).collect(),
            keep_going: how.keep_going,
            dry_run: how.dry_run,
            fix: how.fix,
            attended: how.attended,
            describes: how.describe,
            trial: None,
            batch: how.together.then(Batch::default),
            queue: sessions.into_iter().map(entry).collect(),
            current: 0,
            dry_run_tips: Vec::new(),
            target_workspace: None,
            builds: 0,
            foreign_moves: 0,
            lost_checks: 0,
            landings_seen: 0,
            hook_may_have_run: false,
            stage: if how.describe { Stage::Describe } else { Stage::Read },
        };
        merge.plan_batch();
        merge
    }

    /// The same steps for the dry run of a [`model::Check`].
    pub fn into_check(mut self) -> Self {
        self.allow.push(Allow::Protected);
        Self { is_check: true, ..self }
    }

    /// Notes which other workspace has the target as its branch, and returns whether that has
    /// changed. If so, the merge has to claim that workspace and read the session again.
    fn needs_other_claims(&mut self, work: &Work, others: &[Session]) -> Result<bool> {
        let owner = workspace_of_target(work, others)?.filter(|_| !self.dry_run);
        Ok(std::mem::replace(&mut self.target_workspace, owner) != self.target_workspace)
    }

    fn work_of(&mut self, session: Session, others: &[Session]) -> Result<Work> {
        if let Some(withdrawn) = self.result()?.error.clone() {
            return Err(withdrawn);
        }
        if session.removed_at.is_some() {
            return Err(removed(&session.name));
        }
        session.workspace.check_not_archived()?;
        let mut checkout = session.workspace.own_worktree()?;
        checkout.target = self.own_target(&checkout, others);
        let target = checkout.target_or_own(self.into.clone())?;
        self.result()?.target = Some(target.clone());
        if checkout.branch.as_ref() == Some(&target) {
            return Err(Error::invalid(format!("`{target}` is the session's own branch")));
        }
        Ok(Work {
            checkout,
            target,
            is_completed: session.status == SessionStatus::Completed,
            is_cut_short: matches!(
                session.status,
                SessionStatus::Cancelled | SessionStatus::Failed | SessionStatus::Interrupted
            ),
            can_fix: can_be_asked(&session),
            described: (session.workspace.own_repo().and_then(|repo| repo.description.as_ref()))
                .filter(|it| it.by != DescribedBy::Commits && !self.is_check)
                .map(Description::message),
            title: session.title,
        })
    }

    /// The ids of the workspaces that the merge holds, perhaps with repeats.
    fn workspaces(&self) -> impl Iterator<Item = &String> {
        self.target_workspace.iter().chain(self.members().map(|member| &member.workspace))
    }

    /// No prompt is let in during a merge, but an agent can go back to work by itself.
    fn check_undisturbed(&self, context: &Context<'_>) -> Result<()> {
        let Some(subject) = self.subject() else { return Ok(()) };
        if !self.workspaces().any(|workspace| context.claims.has_had_turn(workspace)) {
            return Ok(());
        }
        let message = format!(
            "an agent went back to work by itself while `{}` was being merged",
            subject.name
        );
        Err(Error::new(Code::SessionActive, message)
            .with_hint(format!("`hostler wait {}` waits for it; then try again", subject.name)))
    }

    fn after_check(
        &mut self,
        work: Work,
        candidate: Box<Candidate>,
        context: &Context<'_>,
    ) -> Result<Flow> {
        self.check_undisturbed(context)?;
        let (dry_run, is_check, result) = (self.dry_run, self.is_check, self.result()?);
        match candidate.commit.clone() {
            Some(_) if !dry_run => return Ok(self.go(Stage::Advance(work, candidate))),
            Some(commit) => {
                (result.status, result.commit) = (MergeStatus::Mergeable, Some(commit.clone()));
                // A check takes each session by itself.
                self.dry_run_tips.extend((!is_check).then_some((
                    work.checkout.repository,
                    work.target,
                    commit,
                )));
                self.note_results(MergeStatus::Mergeable);
                return Ok(self.next_session());
            }
            None => result.status = MergeStatus::UpToDate,
        }
        Ok(if dry_run { self.next_session() } else { self.after_landing(work, candidate) })
    }

    /// Why the user's `post-merge` hook must not be run now, as the end of a warning.
    fn reason_to_skip_hook(&self, work: &Work) -> Option<&'static str> {
        if work.checkout.node.as_deref() == Some(SANDBOX_NODE) {
            // Such a hook often installs or builds, and so would run the agent's code unconfined.
            Some("was not run, since the work is from a sandbox")
        } else if self.hook_may_have_run {
            // A hook may deploy or notify, and git never runs one twice for a merge.
            Some("may not have finished, since the daemon restarted")
        } else {
            None
        }
    }

    fn after_landing(&mut self, work: Work, candidate: Box<Candidate>) -> Flow {
        // A merge into another branch leaves the work to be merged into its own target too.
        if work.checkout.target.as_ref().is_some_and(|own| *own != work.target) {
            self.announce(None)
        } else if !candidate.work.is_empty {
            self.go(Stage::Follow(work, candidate))
        } else if work.is_completed {
            // The session changed nothing. It counts as landed, so those that need it can start.
            self.go(Stage::Note(work, None))
        } else {
            self.next_session()
        }
    }

    fn announce(&mut self, follow_error: Option<Error>) -> Flow {
        let has_moved = self.queue.get(self.current).is_some_and(|entry| entry.1.commit.is_some());
        match follow_error {
            follow_error if has_moved => self.go(Stage::Announce(follow_error)),
            Some(follow_error) => self.go(Stage::Warn(follow_error)),
            None => self.next_session(),
        }
    }

    fn target_has_moved(&mut self, work: Work, context: &Context<'_>) -> Result<Flow> {
        // A move by another merge of Hostler's does not count, since that merge made progress.
        self.foreign_moves += u32::from(context.landings == self.landings_seen);
        if self.foreign_moves >= MOVES_TOLERATED {
            return Err(Error::new(
                Code::Busy,
                format!("`{}` kept moving during the check", work.target),
            ));
        }
        Ok(self.start_over())
    }

    fn warn_before(&mut self, warnings: Vec<Warning>, next: Stage) -> Flow {
        self.go(if warnings.is_empty() { next } else { Stage::Caution(warnings, Box::new(next)) })
    }

    fn go(&mut self, stage: Stage) -> Flow {
        self.stage = stage;
        Flow::Next
    }

    fn fix_or_fail(&mut self, work: Work, error: Error, context: &Context<'_>) -> Flow {
        if let Some(flow) = self.narrow(context) {
            return flow;
        }
        let Some((subject, result)) = self.queue.get(self.current) else {
            return self.fail(error, context);
        };
        let is_fixable = matches!(error.code, Code::MergeConflict | Code::CheckFailed);
        if let Some(trial) = &self.trial {
            let is_due = is_fixable && trial.merges_target_in() && !context.cancelled;
            return match is_due && self.check_undisturbed(context).is_ok() {
                true => self.go(Stage::MergeTargetIn(work, error)),
                false => self.fail(error, context),
            };
        }
        let hint = if !is_fixable || result.fixed || context.cancelled {
            None
        } else if !self.fix {
            let command = if self.is_check { "check" } else { "merge" };
            Some(format!("`hostler {command} {} --fix` hands this to its agent", subject.name))
        } else if !work.can_fix {
            // A shell would run the request, and the check's output in it, as commands.
            Some("a shell or a terminal program cannot be asked for a fix; `hostler handoff` changes it".into())
        } else if self.check_undisturbed(context).is_err() {
            // A fix begins by merging the target in, which would change the files under that turn.
            Some("no fix was asked for, because an agent went back to work by itself".into())
        } else {
            return self.go(Stage::MergeTargetIn(work, error));
        };
        self.fail(hint.iter().fold(error, |error, hint| error.and_hint(hint)), context)
    }
}

fn removed(name: &str) -> Error {
    Error::new(Code::NotFound, format!("`{name}` was removed"))
}

/// The id of the workspace, among those of `others`, whose own branch is the work's target.
fn workspace_of_target(work: &Work, others: &[Session]) -> Result<Option<String>> {
    let Some(owner) = stack::owner_of(&work.target, &work.checkout, others) else {
        return Ok(None);
    };
    // A removed session has no branch. Its workspace is claimed only to hold off a restore.
    if owner.workspace.is_archived() && owner.removed_at.is_none() {
        // A restore goes by the archive, which would lack what was merged meanwhile.
        let Session { name, .. } = owner;
        let message = format!("`{}` is the branch of `{name}`, which is archived", work.target);
        let hint =
            format!("`hostler restore {name}` brings it back; `--into` names another branch");
        return Err(Error::new(Code::InvalidState, message).with_hint(hint));
    }
    Ok(Some(owner.workspace.id.clone()))
}

impl Steps for Merge {
    fn listed_as(&self) -> Option<OperationKind> {
        Some(if self.is_check { OperationKind::Check } else { OperationKind::Merge })
    }

    fn subject(&self) -> Option<&Subject> {
        self.queue.get(self.current).map(|entry| &entry.0)
    }

    fn is_about(&self, is_it: &dyn Fn(&Subject) -> bool) -> bool {
        self.members().any(is_it)
    }

    fn sessions(&self) -> Vec<SessionName> {
        self.queue.iter().map(|entry| entry.0.session_name()).collect()
    }

    fn merged(&self) -> Vec<Merged> {
        self.queue.iter().map(|entry| entry.1.clone()).collect()
    }

    fn step(&self, context: &Context<'_>) -> Step {
        self.current_step(context)
    }

    fn on_reply(&mut self, reply: Reply, context: &Context<'_>) -> Result<Flow> {
        Ok(match self.stage.clone() {
            Stage::Describe => self.go(Stage::Read),
            Stage::Read => {
                let Facts { session, others } = reply.facts()?;
                let work = self.work_of(session, &others)?;
                if !self.fits_batch(&work) {
                    return Ok(self.end_batch_here());
                }
                if let Some(parent) = self.failed_parent(&work.checkout, &others) {
                    let message = format!("it is stacked on `{parent}`, which did not land");
                    self.result()?.error = Some(Error::new(Code::InvalidState, message));
                    return Ok(self.next_session());
                }
                if self.needs_other_claims(&work, &others)? {
                    return Ok(self.start_over());
                }
                self.builds += 1;
                if self.current == self.range().start {
                    self.landings_seen = context.landings;
                }
                self.trial.iter_mut().for_each(Trial::begin_build);
                self.go(Stage::Build(work))
            }
            Stage::Build(work) => {
                let Work { checkout: Checkout { repository, .. }, target, .. } = work.clone();
                if context.claims.is_locked(&Lock::Branch(repository, target.clone())) {
                    let message = format!("a session is being created on `{target}`");
                    return Err(Error::new(Code::SessionActive, message));
                }
                self.go(Stage::Confirm(work, reply.of::<BuildMerge>()?))
            }
            Stage::Confirm(work, candidate) => {
                if self.needs_other_claims(&work, &reply.facts()?.others)? {
                    return Ok(self.start_over());
                }
                self.check_undisturbed(context)?;
                self.begin_check(work, candidate, context)?
            }
            Stage::Caution(warnings, next) => self.warn_before(warnings[1..].to_vec(), *next),
            Stage::Join(work, candidate) => self.join(work, candidate, context)?,
            Stage::Check(work, candidate, stage) => {
                self.on_check_reply((work, candidate, stage), context)?
            }
            Stage::Advance(work, candidate) => {
                if !reply.of::<AdvanceTarget>()? {
                    return self.target_has_moved(work, context);
                }
                let result = self.result()?;
                (result.status, result.commit) = (MergeStatus::Merged, candidate.commit.clone());
                self.note_results(MergeStatus::Merged);
                (self.stage, self.hook_may_have_run) = (Stage::RunHook(work, candidate), false);
                Flow::Landed
            }
            Stage::RunHook(work, candidate) => {
                let has_skipped = reply.of::<RunMergeHook>()?;
                if let Some(reason) = self.reason_to_skip_hook(&work).filter(|_| has_skipped) {
                    let hint = "`git hook run post-merge -- 0` runs it";
                    self.result()?.warnings.push(format!("your post-merge hook {reason}; {hint}"));
                }
                self.follow_target(work, candidate)
            }
            Stage::Follow(work, _) => self.go(Stage::Note(work, Some(reply.of::<FollowTarget>()?))),
            Stage::Note(_, followed) => self.announce(followed.and_then(|followed| followed.error)),
            Stage::Announce(Some(follow_error)) => self.go(Stage::Warn(follow_error)),
            Stage::Announce(None) | Stage::Warn(_) => self.next_session(),
            Stage::MergeTargetIn(Work { target, .. }, failure) if self.trial.is_some() => {
                let hint = format!("`{target}` is now merged into the working tree");
                self.fail(failure.with_hint(hint), context)
            }
            Stage::MergeTargetIn(work, failure) => self.go(Stage::AskForFix(work, failure)),
            Stage::AskForFix(..) => {
                self.result()?.fixed = true;
                self.go(Stage::AwaitFix(reply.turn()?.number))
            }
            Stage::AwaitFix(_) => self.go(Stage::Read),
            Stage::CancelFix(_, error) | Stage::Repair(_, error) => self.fail(error, context),
        })
    }

    fn remedy(&self, error: &Error, _: &Context<'_>) -> Remedy {
        match &self.stage {
            Stage::Check(_, _, stage) => stage.remedy(error),
            _ => Remedy::usual(error),
        }
    }

    fn on_error(&mut self, error: Error, context: &Context<'_>) -> Flow {
        match self.stage.clone() {
            Stage::Build(work) => self.fix_or_fail(work, error, context),
            Stage::Read if error.code == Code::NotFound => {
                self.fail(self.subject().map_or(error, |subject| removed(&subject.name)), context)
            }
            // The agent can work on a failed check without the target's latest changes.
            Stage::MergeTargetIn(_, failure @ Error { code: Code::CheckFailed, .. })
                if self.trial.is_some() && !context.cancelled =>
            {
                self.fail(failure, context)
            }
            Stage::Repair(..) if context.gives_up => self.fail(error, context),
            Stage::Repair(..) => Flow::Retry(error),
            // The merge was refused the target's lock, or was cancelled while waiting for it.
            Stage::Advance(..) if !context.has_acted => self.fail(error, context),
            Stage::Advance(work, _) => self.go(Stage::Repair(work, error)),
            Stage::Check(work, candidate, stage) => {
                self.on_check_error((work, candidate, stage), error, context)
            }
            // The target has the work, whatever becomes of the steps after that.
            Stage::RunHook(work, candidate) => {
                if let Ok(result) = self.result() {
                    let warning =
                        format!("your post-merge hook did not succeed: {}", error.message);
                    result.warnings.push(warning);
                }
                self.follow_target(work, candidate)
            }
            Stage::Follow(work, candidate) => self.go(Stage::Note(
                work,
                Some(Followed { base: candidate.work.commit, error: Some(error) }),
            )),
            Stage::Note(..) if is_transient(&error) => Flow::Retry(error),
            Stage::Note(..) => self.announce(Some(error)),
            Stage::Announce(_) | Stage::Warn(_) => self.next_session(),
            Stage::AwaitFix(turn) if context.cancelled => {
                let hint = "the target stays merged into the worktree, perhaps with conflicts; \
                            `--fix` goes on from there, and `git merge --abort` there undoes it";
                self.go(Stage::CancelFix(turn, error.with_hint(hint)))
            }
            Stage::CancelFix(_, cancelled) => self.fail(cancelled, context),
            _ => self.fail(error, context),
        }
    }

    fn resume(&mut self) {
        match &mut self.stage {
            Stage::Check(_, _, stage) => stage.resume(),
            Stage::RunHook(..) => self.hook_may_have_run = true,
            _ => {}
        }
    }
}
