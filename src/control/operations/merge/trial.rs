//! Running a goal's command on a merge that is built.
//!
//! Work that leaves the protected files alone takes one run. Otherwise there are up to three:
//!
//! | Files | If it fails |
//! | --- | --- |
//! | The target's protected files, and the new ones | The work has failed |
//! | As the work has them, so that tests added to an old file run too | The work has failed |
//! | The target's protected files alone | A new one may be what makes it pass, so a person looks |

use serde::{Deserialize, Serialize};

use super::{CheckStage, Merge, Stage, Work};
use crate::{
    control::{
        Subject,
        operations::{Context, Flow, Output},
    },
    model::{
        self, Code, Error, MergeStatus, Result,
        node::{Candidate, Warning},
        record::{GoalRecord, Passed},
        some_of,
    },
};

/// Why a goal's command is run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(in crate::control) enum Purpose {
    /// To see whether it passes before any work.
    Opening,
    /// After a turn.
    Round,
    /// To land the work that has passed, on a target that may have moved since.
    Landing,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Trial {
    purpose: Purpose,
    until: Option<String>,
    uses_check: bool,
    /// A failure goes back to the agent, so the target is first merged into its worktree.
    hands_back: bool,
    /// The merged result has changes that the worktree lacks.
    is_behind: bool,
    passed: Option<Passed>,
    /// The runs that are left, with the current one first.
    runs: Vec<Run>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Run {
    Restored(String),
    AsItIs,
    WithoutAdded(String),
}

impl Trial {
    pub fn is_running(&self) -> bool {
        !self.runs.is_empty()
    }

    /// Whether the current run is just what `hostler check` would do.
    pub fn is_plain_check(&self) -> bool {
        self.uses_check
            && self.purpose != Purpose::Opening
            && self.runs.first() == Some(&Run::AsItIs)
    }

    pub fn merges_target_in(&self) -> bool {
        self.hands_back && self.is_behind
    }

    pub fn begin_build(&mut self) {
        (self.is_behind, self.runs) = (true, Vec::new());
    }

    /// The candidate with the files and the command of the current run.
    pub fn adapt(&self, mut candidate: Candidate) -> Candidate {
        let Some(run) = self.runs.first() else { return candidate };
        if let Run::Restored(commit) | Run::WithoutAdded(commit) = run {
            candidate.scratch.base = Some(commit.clone());
        }
        // The last run's pod may not be gone yet, so its name is not free.
        if candidate.scratch.node.is_some() {
            candidate.scratch.path.as_mut_os_string().push(format!("-{}", self.runs.len()));
        }
        candidate.settings.check = self.until.clone().or(candidate.settings.check);
        candidate
    }

    fn pass(&mut self, candidate: &Candidate, relies_on: Vec<String>) {
        self.passed = Some(Passed {
            key: candidate.key.clone(),
            protect: candidate.settings.protect.clone(),
            work_tree: candidate.work.tree.clone(),
            changed: candidate.protection.changed.clone(),
            relies_on,
            has_work: candidate.commit.is_some(),
        });
    }
}

impl Merge {
    /// A check of the goal's command or, for a landing, a merge that holds the work to it. Unless
    /// it is a landing, it ends with `Output::Passed`.
    pub(in crate::control) fn for_goal(
        subject: Subject,
        goal: &GoalRecord,
        purpose: Purpose,
    ) -> Self {
        let is_check = purpose != Purpose::Landing;
        let how = model::Merge { dry_run: is_check, ..model::Merge::default() };
        let mut merge = Self::new(&how, vec![(subject, None)]);
        if is_check {
            merge = merge.into_check();
        }
        let trial = Trial {
            purpose,
            until: goal.shown.until.clone(),
            uses_check: goal.shown.until_check,
            hands_back: purpose != Purpose::Opening && goal.shown.is_running(),
            is_behind: true,
            passed: goal.passed.clone(),
            runs: Vec::new(),
        };
        Self { trial: Some(trial), ..merge }
    }

    /// Starts the goal's runs, or reuses a pass. None if the merge goes on as an ordinary one.
    pub(super) fn begin_trial(
        &mut self,
        work: &Work,
        candidate: &Candidate,
    ) -> Result<Option<Flow>> {
        let Some(trial) = &mut self.trial else { return Ok(None) };
        trial.is_behind = candidate.key.tree != candidate.work.tree;
        let (is_landing, former) = (trial.purpose == Purpose::Landing, trial.passed.as_ref());
        if is_landing && candidate.commit.is_none() {
            return Ok(None);
        } else if is_landing && former.is_none_or(|it| it.work_tree != candidate.work.tree) {
            return Err(Error::new(Code::SessionActive, "the work has changed since it passed"));
        } else if trial.uses_check && candidate.settings.check.is_none() {
            return Err(super::checking::no_check());
        }
        let holding =
            former.filter(|it| it.key == candidate.key && it.protect == candidate.settings.protect);
        if holding.is_none() && (trial.uses_check || trial.until.is_some()) {
            let protection = candidate.protection.clone();
            let (first, last) = (
                protection.restored.map(Run::Restored),
                protection.without_added.map(Run::WithoutAdded),
            );
            trial.runs = first.into_iter().chain([Run::AsItIs]).chain(last).collect();
            let unmatched = protection.unmatched.iter().map(|pattern| {
                let message = format!("`{pattern}` in `protect` names no file of the target");
                Warning::new("protects_nothing", message)
            });
            let mut warnings: Vec<_> = unmatched.chain(candidate.check_warnings.clone()).collect();
            warnings.retain(|_| trial.purpose == Purpose::Opening);
            let check = Stage::Check(work.clone(), Box::new(candidate.clone()), CheckStage::Create);
            return Ok(Some(self.warn_before(warnings, check)));
        }
        let relies_on = holding.map(|it| it.relies_on.clone()).unwrap_or_default();
        if is_landing && !relies_on.is_empty() {
            return Err(passes_only_with(relies_on));
        }
        trial.pass(candidate, relies_on);
        let Some(passed) = trial.passed.clone().filter(|_| !is_landing) else { return Ok(None) };
        self.result()?.status =
            if passed.has_work { MergeStatus::Mergeable } else { MergeStatus::UpToDate };
        Ok(Some(Flow::End(Ok(Output::Passed(Box::new(passed))))))
    }

    /// The current run has ended, with this `error` if it failed.
    pub(super) fn after_run(
        &mut self,
        work: Work,
        candidate: Box<Candidate>,
        error: Option<Error>,
        context: &Context<'_>,
    ) -> Result<Flow> {
        let Some(trial) = &mut self.trial else { return Ok(Flow::Next) };
        let scratch = trial.adapt((*candidate).clone()).scratch.path;
        let relies_on = match (trial.runs.remove(0), error) {
            (_, None) if trial.is_running() => {
                return Ok(self.go(Stage::Check(work, candidate, CheckStage::Create)));
            }
            (_, None) => Vec::new(),
            (
                Run::WithoutAdded(_),
                Some(Error { code: Code::CheckFailed | Code::SetupFailed, .. }),
            ) => candidate.protection.added.clone(),
            (run, Some(mut error)) => {
                trial.runs.clear();
                // The scratch worktree is gone, and has another path in each run.
                error.message = error.message.replace(&*scratch.to_string_lossy(), ".");
                let changed = &candidate.protection.changed;
                if !changed.is_empty() && error.code == Code::CheckFailed {
                    let files = some_of(changed, 5);
                    error.message += &match run {
                        Run::Restored(_) => format!(
                            "\nIt ran with {files} as the target has them, since changes to \
                             protected files do not count."
                        ),
                        _ => format!("\nIt passes without the work's changes to {files}."),
                    };
                }
                return Ok(self.fix_or_fail(work, error, context));
            }
        };
        trial.pass(&candidate, relies_on);
        self.check_undisturbed(context)?;
        self.begin_check(work, candidate, context)
    }
}

fn passes_only_with(files: Vec<String>) -> Error {
    let message =
        format!("the goal's command passes only with new protected files: {}", some_of(&files, 5));
    let hint = "read them with `hostler diff`; `hostler merge` lands them";
    Error { files, ..Error::new(Code::NeedsPerson, message).with_hint(hint) }
}
