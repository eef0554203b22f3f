//! Archiving or removing a session.
//!
//! ```text
//! stop -> save the worktree in a ref -> mark it archived -> delete the directory -> hide it
//! ```
//!
//! So at every moment its files are whole on disk, or in the ref.

use serde::{Deserialize, Serialize};

use super::{Context, Flow, Output, Remedy, Step, Steps, restore::last_checkpoints, stack};
use crate::{
    control::{Claim, Command, Detail, Facts, Mode, Reply, Shelving, Subject, WorkspaceChange},
    lifecycle::Request,
    model::{
        ActivityKind, Code, Error, OperationKind, Place, Result, Shelved, WorkspaceState,
        node::{
            Archived, CheckKeepable, Checkout, DestroyPlace, EndServices, FindUnmerged,
            MeasureWork, RemoveBranch, RemoveWorktree, SaveWorktree,
        },
    },
};

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Fate {
    Archive,
    Remove { force: bool },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Shelve {
    subject: Subject,
    fate: Fate,
    was_archived: bool,
    /// Other sessions' branches, which do not count as keeping its work.
    unsafe_branches: Vec<String>,
    /// The refs that may have its work if its files are gone, the best first.
    checkpoints: Vec<String>,
    /// The sessions stacked on it. Once it is removed, nothing tells them that it had landed.
    children: Vec<Subject>,
    /// By the first read, it is refused if it has unmerged work. The plan decides that again.
    must_be_merged: bool,
    /// Known once the session is stopped and the workspace's members are held still.
    plan: Option<Plan>,
    saved: Option<Archived>,
    /// The session may be marked as archived, so a failure has that to undo.
    has_marked: bool,
    /// The workspace's state before it was marked.
    former_state: Option<WorkspaceState>,
    error: Option<Error>,
    stage: Stage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
struct Plan {
    /// No other current session uses the workspace, so its services and its worktree go too.
    is_last_user: bool,
    /// No archived one does either, so a removal takes the branch too.
    is_only_user: bool,
    worktree: Option<Checkout>,
    #[serde(default)]
    place: Option<Place>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Read,
    FindCheckpoints(Checkout),
    /// If the session has landed, each session that is stacked on it gets its target.
    AskIfLanded(Checkout),
    Retarget(Checkout, Subject),
    /// These two come before the stop, so that a refusal does not cost the session its run.
    CheckMerged(Checkout),
    CheckKeepable(Checkout),
    Stop,
    Plan,
    /// Again, for what the last turn left.
    RecheckMerged(Checkout),
    EndServices,
    Save(Checkout),
    MarkSession,
    MarkWorkspace(Checkout),
    RemoveFiles(Checkout),
    FreePlace(Place),
    RemoveBranch(Checkout),
    Hide,
    UndoWorkspace(WorkspaceState),
    UndoSession,
    Finish,
}

impl Plan {
    fn of(Facts { session, others }: &Facts) -> Self {
        let users = || others.iter().filter(|other| other.workspace.id == session.workspace.id);
        Self {
            is_last_user: users().all(|other| other.archived_at.is_some()),
            is_only_user: users().all(|other| other.removed_at.is_some()),
            worktree: session.workspace.own_worktree().ok(),
            place: session.workspace.place.clone(),
        }
    }
}

impl Shelve {
    pub fn new(subject: Subject, fate: Fate) -> Self {
        let (plan, saved, error) = (None, None, None);
        Self {
            subject,
            fate,
            was_archived: false,
            unsafe_branches: Vec::new(),
            checkpoints: Vec::new(),
            children: Vec::new(),
            must_be_merged: false,
            plan,
            saved,
            has_marked: false,
            former_state: None,
            error,
            stage: Stage::Read,
        }
    }

    fn worktree_to_check(&self, plan: &Plan) -> Option<Checkout> {
        plan.worktree
            .clone()
            .filter(|_| plan.is_only_user && self.fate == Fate::Remove { force: false })
    }

    fn worktree_to_remove(&self) -> Option<Checkout> {
        self.plan.as_ref().filter(|plan| plan.is_last_user)?.worktree.clone()
    }

    fn is_last_user(&self) -> bool {
        self.plan.as_ref().is_some_and(|plan| plan.is_last_user)
    }

    fn after_checks(&self) -> Stage {
        if self.is_last_user() { Stage::EndServices } else { Stage::MarkSession }
    }

    fn after_files(&self) -> Stage {
        let is_only_user = self.plan.as_ref().is_some_and(|plan| plan.is_only_user);
        match self.worktree_to_remove() {
            _ if self.fate == Fate::Archive => Stage::Finish,
            Some(checkout) if is_only_user && self.saved.is_some() => Stage::RemoveBranch(checkout),
            _ => Stage::Hide,
        }
    }

    fn first_check(&self, checkout: Checkout) -> Stage {
        if self.must_be_merged {
            Stage::CheckMerged(checkout)
        } else {
            Stage::CheckKeepable(checkout)
        }
    }

    fn retarget_next_child(&mut self, checkout: Checkout) -> Stage {
        match self.children.pop() {
            Some(child) => Stage::Retarget(checkout, child),
            None => self.first_check(checkout),
        }
    }

    fn refuse_unmerged(&self, reply: Reply) -> Result<()> {
        let (name, Some(what)) = (&self.subject.name, reply.of::<FindUnmerged>()?) else {
            return Ok(());
        };
        let hint = format!(
            "see it with `hostler diff {name}`; `hostler rm {name} --force` keeps it until `hostler prune`"
        );
        Err(Error::new(Code::UnmergedWork, format!("`{name}` has {what}")).with_hint(hint))
    }

    fn end(&mut self) -> Flow {
        let stays =
            self.worktree_to_remove().filter(|it| self.saved.is_none() && !it.is_archived());
        let left = stays.map(|checkout| checkout.path);
        let Archived { kept, ignored, .. } = self.saved.take().unwrap_or_default();
        let Subject { session, name, .. } = self.subject.clone();
        let shelved = Output::Shelved(Shelved { session, name, kept, ignored, left });
        Flow::End(self.error.take().map_or(Ok(shelved), Err))
    }
}

impl Steps for Shelve {
    fn listed_as(&self) -> Option<OperationKind> {
        Some(if self.fate == Fate::Archive {
            OperationKind::Archive
        } else {
            OperationKind::Remove
        })
    }

    fn subject(&self) -> Option<&Subject> {
        Some(&self.subject)
    }

    fn step(&self, _: &Context<'_>) -> Step {
        let (subject, checkpoints) = (&self.subject, self.checkpoints.clone());
        let mark_workspace =
            |state| Step::update("updating its record", subject, WorkspaceChange::State(state));
        let mark_session =
            |shelving| Step::new("updating its record", Command::Shelve(shelving)).must_finish();
        let step = match self.stage.clone() {
            Stage::Read if self.fate != Fate::Archive => {
                Step::new("reading the session", Command::Read(Detail::Project))
            }
            Stage::Read | Stage::Plan => {
                Step::new("reading the session", Command::Read(Detail::Users))
            }
            Stage::FindCheckpoints(..) => {
                Step::new("reading the session", Command::Read(Detail::History))
            }
            Stage::AskIfLanded(checkout) => {
                let call = MeasureWork { checkout, at_work: true, with_disk: false };
                Step::new("looking for unmerged work", Command::node(call))
            }
            Stage::Retarget(Checkout { repository, branch, target, .. }, child) => {
                let (from, to) = branch.zip(target).unwrap_or_default();
                let change = WorkspaceChange::Retargeted { repository, from, to };
                Step::update("noting a stacked session's new target", &child, change)
            }
            Stage::CheckMerged(checkout) | Stage::RecheckMerged(checkout) => {
                let unsafe_branches = self.unsafe_branches.clone();
                let call = FindUnmerged { checkout, unsafe_branches, checkpoints };
                Step::new("looking for unmerged work", Command::node(call))
            }
            Stage::CheckKeepable(checkout) => {
                Step::new("looking for unmerged work", Command::node(CheckKeepable { checkout }))
            }
            Stage::Stop => Step::new("stopping the session", Command::BeginRemoval).recorded(),
            Stage::EndServices => {
                let call = EndServices { workspace: subject.workspace.clone() };
                Step::new("ending its services", Command::node(call))
            }
            Stage::Save(checkout) => {
                let as_merged =
                    self.plan.as_ref().and_then(|it| self.worktree_to_check(it)).is_some();
                let call = SaveWorktree { checkout, as_merged, checkpoints };
                Step::new("saving its files", Command::node(call))
            }
            Stage::MarkSession => mark_session(Shelving::Archive),
            Stage::MarkWorkspace(_) => mark_workspace(WorkspaceState::Shelved),
            Stage::RemoveFiles(checkout) => Step::new(
                "deleting its worktree",
                Command::node(RemoveWorktree { checkout, saved: self.saved.clone() }),
            )
            .must_finish(),
            Stage::FreePlace(place) => {
                Step::new("freeing its place", Command::node(DestroyPlace { place })).must_finish()
            }
            Stage::RemoveBranch(checkout) => {
                let at = self.saved.as_ref().and_then(|saved| saved.head.clone());
                Step::new("deleting its branch", Command::node(RemoveBranch { checkout, at }))
                    .must_finish()
            }
            Stage::Hide => mark_session(Shelving::Remove),
            Stage::UndoWorkspace(state) => mark_workspace(state),
            Stage::UndoSession => mark_session(Shelving::Restore),
            Stage::Finish => {
                let archived = self.error.is_none() || self.was_archived;
                let removed = self.error.is_none() && self.fate != Fate::Archive;
                let end = Command::Request(Request::EndRemoval { archived, removed });
                Step::new("updating its record", end).must_finish()
            }
        };
        // After a restart the files are saved again, and a cancel must not skip that.
        let step = if self.has_marked { step.must_finish() } else { step };
        let mut claims = vec![Claim::Lock(subject.lock())];
        let has_failed = self.error.is_some() && !self.has_marked;
        if !has_failed && (self.plan.is_some() || matches!(self.stage, Stage::Plan)) {
            claims.push(subject.claim(Mode::Members));
        }
        if !has_failed && self.is_last_user() {
            claims.extend([subject.claim(Mode::Exclusive), subject.claim(Mode::Services)]);
        }
        step.holding(claims).shown_as(ActivityKind::Archiving)
    }

    fn on_reply(&mut self, reply: Reply, _: &Context<'_>) -> Result<Flow> {
        self.stage = match self.stage.clone() {
            Stage::Read => {
                let facts = reply.facts()?;
                if facts.session.removed_at.is_some() {
                    // A repeated removal waits here for the first, and finds it done.
                    let gone = Error::new(Code::NotFound, "the session was removed");
                    self.error = (self.fate == Fate::Archive).then_some(gone);
                    return Ok(self.end());
                }
                self.was_archived = facts.session.archived_at.is_some();
                let plan = Plan::of(&facts);
                let unsafe_branches =
                    plan.worktree.iter().flat_map(|it| stack::unsafe_branches(it, &facts.others));
                self.unsafe_branches = unsafe_branches.collect();
                self.must_be_merged = self.worktree_to_check(&plan).is_some();
                match plan.worktree.filter(|_| plan.is_last_user || self.must_be_merged) {
                    Some(checkout) => {
                        self.children = stack::children_of(&checkout, &facts.others);
                        Stage::FindCheckpoints(checkout)
                    }
                    None => Stage::Stop,
                }
            }
            Stage::FindCheckpoints(checkout) => {
                self.checkpoints = last_checkpoints(&reply.facts()?.session);
                match self.children.is_empty() {
                    true => self.first_check(checkout),
                    false => Stage::AskIfLanded(checkout),
                }
            }
            Stage::AskIfLanded(checkout) => {
                match reply.of::<MeasureWork>()?.landed && checkout.target.is_some() {
                    true => self.retarget_next_child(checkout),
                    false => self.first_check(checkout),
                }
            }
            Stage::Retarget(checkout, _) => self.retarget_next_child(checkout),
            Stage::CheckMerged(checkout) => {
                self.refuse_unmerged(reply).map(|()| Stage::CheckKeepable(checkout))?
            }
            Stage::CheckKeepable(_) => Stage::Stop,
            Stage::Stop if self.has_marked => self.after_checks(),
            Stage::Stop => match &self.plan {
                Some(plan) => {
                    self.worktree_to_check(plan).map_or(self.after_checks(), Stage::RecheckMerged)
                }
                None => Stage::Plan,
            },
            Stage::Plan => {
                let plan = Plan::of(&reply.facts()?);
                let to_check = self.worktree_to_check(&plan);
                self.plan = Some(plan);
                to_check.map_or(self.after_checks(), Stage::RecheckMerged)
            }
            Stage::RecheckMerged(_) => self.refuse_unmerged(reply).map(|()| self.after_checks())?,
            Stage::EndServices => self.worktree_to_remove().map_or(Stage::MarkSession, Stage::Save),
            Stage::Save(_) => {
                self.saved = reply.of::<SaveWorktree>()?;
                Stage::MarkSession
            }
            Stage::MarkSession => match (self.worktree_to_remove(), &self.saved) {
                (Some(checkout), Some(Archived { kept: Some(_), .. })) => {
                    Stage::MarkWorkspace(checkout)
                }
                (Some(checkout), Some(_)) => Stage::RemoveFiles(checkout),
                _ => self.after_files(),
            },
            Stage::MarkWorkspace(checkout) => {
                // From here on, a worktree that is missing is in its ref.
                let planned = self.plan.as_mut().and_then(|plan| plan.worktree.as_mut());
                if let Some(planned) = planned.filter(|planned| !planned.is_archived()) {
                    self.former_state =
                        Some(std::mem::replace(&mut planned.state, WorkspaceState::Shelved));
                }
                Stage::RemoveFiles(checkout)
            }
            Stage::RemoveFiles(_) => match self.plan.as_ref().and_then(|plan| plan.place.clone()) {
                Some(place) => Stage::FreePlace(place),
                None => self.after_files(),
            },
            Stage::FreePlace(_) => self.after_files(),
            Stage::RemoveBranch(_) => Stage::Hide,
            Stage::UndoWorkspace(_) => Stage::UndoSession,
            Stage::Hide | Stage::UndoSession => Stage::Finish,
            Stage::Finish => return Ok(self.end()),
        };
        self.has_marked |= matches!(self.stage, Stage::MarkSession);
        Ok(Flow::Next)
    }

    fn remedy(&self, error: &Error, _: &Context<'_>) -> Remedy {
        if matches!(self.stage, Stage::FreePlace(_)) { Remedy::Fail } else { Remedy::usual(error) }
    }

    fn on_error(&mut self, error: Error, context: &Context<'_>) -> Flow {
        self.stage = match self.stage {
            // An agent at work can spoil the reading. Saving the files has the last word.
            Stage::CheckKeepable(_) if error.code != Code::UnmergedWork && !context.cancelled => {
                Stage::Stop
            }
            // Work that cannot be read has not landed, and `--force` must still remove it.
            Stage::AskIfLanded(ref checkout) if !context.cancelled => {
                self.first_check(checkout.clone())
            }
            Stage::Read
            | Stage::FindCheckpoints(..)
            | Stage::AskIfLanded(..)
            | Stage::Retarget(..)
            | Stage::CheckMerged(_)
            | Stage::CheckKeepable(_) => {
                return Flow::End(Err(error));
            }
            Stage::Finish if error.code == Code::Busy => return Flow::Retry(error),
            // A session that cannot be loaded has no machine to tell.
            Stage::Finish => return self.end(),
            // No workspace has the place any more, so upkeep deletes it once its node answers.
            Stage::FreePlace(_) => self.after_files(),
            // The branch is left, and holds nothing that the archive's ref does not.
            Stage::RemoveBranch(_) => Stage::Hide,
            _ if !self.has_marked => {
                self.error = Some(error);
                Stage::Finish
            }
            // Deleting is one rename, so after a failure the directory is whole.
            Stage::Stop | Stage::EndServices | Stage::Save(_) | Stage::RemoveFiles(_)
                if context.gives_up || matches!(self.stage, Stage::RemoveFiles(_)) =>
            {
                self.error = Some(error);
                match self.former_state {
                    _ if self.was_archived => Stage::Finish,
                    Some(state) => Stage::UndoWorkspace(state),
                    None => Stage::UndoSession,
                }
            }
            _ => return Flow::Retry(error),
        };
        Flow::Next
    }

    /// The machine has forgotten that it is to refuse work, and someone may have edited the files.
    fn resume(&mut self) {
        use Stage::*;
        if matches!(
            self.stage,
            Plan | RecheckMerged(_)
                | EndServices
                | Save(_)
                | MarkSession
                | MarkWorkspace(_)
                | RemoveFiles(_)
        ) {
            self.stage = Stop;
        }
    }
}
