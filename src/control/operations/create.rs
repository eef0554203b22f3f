//! Creating a session, with its worktree, or importing a conversation as one.
//!
//! The prompt and the overlay are in no record until the session itself is stored, and the caller
//! is not answered before that. So a creation that a restart cuts short is undone, and the caller's
//! repeat, which waits for the same key and name, makes the one session.

use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::{Context, Flow, Output, Remedy, Step, Steps, is_transient, missing};
use crate::{
    control::{Claim, Command, Detail, Lock, Mode, NewRecord, Reply, Subject, WorkspaceChange},
    lifecycle::Request,
    model::{
        ActivityKind, Code, Error, EventKind, OperationKind, RepoSettings, Result, SessionId,
        Workspace, WorkspaceState,
        node::{
            Checkout, CreateWorktree, FindForkPoint, ListUncommitted, PlanWorktree, RemoveBranch,
            RemoveWorktree, ResolveDirectory, Seed, Start,
        },
        slug, some_of,
    },
};

/// All that is decided of a new session before anything is made.
#[derive(Clone, Debug)]
pub(crate) struct Draft {
    /// Its header's workspace stands in for the one that the site gives, and names the node.
    pub record: NewRecord,
    pub site: Site,
    /// Hostler chose the name, so if it is in use the caller tries another.
    pub is_name_chosen: bool,
    /// The agent's conversation that it imports.
    pub imports: Option<String>,
    /// The user's working tree, if its uncommitted changes stay behind and so call for a notice.
    pub leaves_changes_in: Option<PathBuf>,
    /// What a new worktree's record begins with, such as the pull request that it starts from.
    pub changes: Vec<WorkspaceChange>,
}

/// Where a new session is to work.
#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "there is one for each creation, in a boxed draft")]
pub(crate) enum Site {
    /// In the header's workspace, which exists.
    Shared,
    /// In the header's directory, which is the user's own.
    InPlace,
    Worktree {
        origin: Origin,
        branch: Option<String>,
        /// Where in it the agent starts.
        dir: Option<PathBuf>,
        settings: RepoSettings,
    },
}

#[derive(Clone, Debug)]
#[allow(clippy::large_enum_variant, reason = "there is one for each creation, in a boxed draft")]
pub(crate) enum Origin {
    Start(Start, Seed),
    Fork { source: Subject, checkout: Checkout, turn: Option<u32> },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Create {
    subject: Subject,
    parent: Option<SessionId>,
    is_import: bool,
    /// The session is in the store.
    is_inserted: bool,
    /// What keeps another creation from taking the same key, name, branch or directory.
    locks: Vec<Lock>,
    /// The worktree that may have been made.
    worktree: Option<Checkout>,
    error: Option<Error>,
    stage: Stage,
    #[serde(skip)]
    draft: Option<Box<Draft>>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Check,
    FindInPlace,
    FindShared,
    CheckShared,
    FindForkPoint,
    ListChangesLeft,
    PlanWorktree,
    CreateWorktree,
    Insert,
    /// After a restart: was the session stored?
    FindInserted,
    UndoFiles,
    UndoBranch,
    UndoRecord,
    /// An import's first run replays the conversation into the transcript.
    Replay,
    UndoImportStop,
    UndoImportDelete,
    UndoImportFinish,
    /// The session stays, since its run is quarantined.
    KeepImport,
}

impl Create {
    pub fn new(draft: Draft) -> Self {
        let (header, subject) = (&draft.record.header, Subject::from(&draft.record.header));
        let mut locks: Vec<_> = draft.record.key.clone().map(Lock::Key).into_iter().collect();
        locks.push(Lock::Name(subject.placement.clone(), subject.name.to_ascii_lowercase()));
        if let Site::Worktree { origin, branch, .. } = &draft.site {
            let usual = || format!("hostler/{}", slug(&subject.name, usize::MAX));
            locks.push(Lock::Branch(origin.repository(), branch.clone().unwrap_or_else(usual)));
        }
        locks.extend(draft.imports.clone().map(Lock::Conversation));
        if matches!(draft.site, Site::InPlace) {
            locks.push(Lock::Directory(header.workspace.path.clone()));
        }
        let (parent, is_import) = (header.parent.clone(), draft.imports.is_some());
        let draft = Some(Box::new(draft));
        Self {
            subject,
            parent,
            is_import,
            is_inserted: false,
            locks,
            worktree: None,
            error: None,
            stage: Stage::Check,
            draft,
        }
    }

    /// The operation that removes a worktree which version 0.1 made for no session in the end.
    pub fn undo(subject: Subject, worktree: Checkout) -> Self {
        Self {
            subject,
            parent: None,
            is_import: false,
            is_inserted: false,
            locks: Vec::new(),
            worktree: Some(worktree),
            error: Some(cut_short()),
            stage: Stage::UndoFiles,
            draft: None,
        }
    }

    fn draft(&mut self) -> Result<&mut Draft> {
        self.draft.as_deref_mut().ok_or_else(|| missing("draft"))
    }

    fn use_workspace(&mut self, workspace: Workspace) -> Result<()> {
        self.subject.workspace.clone_from(&workspace.id);
        self.draft().map(|draft| draft.record.header.workspace = workspace)
    }

    fn created(&self) -> Flow {
        Flow::End(Ok(Output::Created { id: self.subject.session.clone(), is_repeat: false }))
    }

    fn after_insert(&mut self) -> Flow {
        self.is_inserted = true;
        if !self.is_import {
            return self.created();
        }
        self.stage = Stage::Replay;
        Flow::Next
    }

    fn failed(&mut self) -> Flow {
        Flow::End(Err(self.error.take().unwrap_or_else(cut_short)))
    }

    /// The steps up to the session's record, which need the draft.
    fn making(&self, draft: &Draft) -> Option<Step> {
        let NewRecord { header, key, .. } = &draft.record;
        let members = [self.subject.claim(Mode::Members)];
        Some(match (self.stage, &draft.site) {
            (Stage::Check, _) => {
                let conversation = draft.imports.clone().map(|id| (header.agent.clone(), id));
                let name = self.locks.iter().find(|lock| matches!(lock, Lock::Name(..)));
                Step {
                    must_be_free: name.filter(|_| draft.is_name_chosen).cloned(),
                    ..Step::new(
                        "checking the name",
                        Command::CheckNew { key: key.clone(), conversation },
                    )
                }
            }
            (Stage::ListChangesLeft, _) => {
                let call = ListUncommitted { dir: draft.leaves_changes_in.clone()? };
                Step::new("looking for your uncommitted changes", Command::node(call))
            }
            (Stage::FindInPlace, _) => Step::new(
                "finding the workspace",
                Command::ReadWorkspaceAt(Box::new(header.workspace.clone())),
            ),
            (Stage::FindShared, _) => {
                Step::new("finding the workspace", Command::ReadWorkspace).holding(members)
            }
            (Stage::CheckShared, _) => {
                let call = ResolveDirectory { path: header.workspace.path.clone() };
                Step::new("finding the workspace", Command::node(call)).holding(members)
            }
            (
                Stage::FindForkPoint,
                Site::Worktree { origin: Origin::Fork { source, checkout, turn }, .. },
            ) => {
                let call = FindForkPoint {
                    checkout: checkout.clone(),
                    session: source.session.clone(),
                    turn: *turn,
                };
                Step::new("reading the files to fork", Command::node(call))
                    .holding([source.claim(Mode::Read)])
            }
            (
                Stage::PlanWorktree,
                Site::Worktree { origin: Origin::Start(start, _), branch, .. },
            ) => {
                let Subject { workspace: id, name, .. } = self.subject.clone();
                let call = PlanWorktree { id, name, start: start.clone(), branch: branch.clone() };
                Step::new("choosing a branch", Command::node(call))
            }
            (
                Stage::CreateWorktree,
                Site::Worktree { origin: Origin::Start(_, seed), settings, dir, .. },
            ) => {
                let call = CreateWorktree {
                    checkout: self.worktree.clone()?,
                    copy: settings.copy.clone(),
                    seed: seed.clone(),
                    dir: dir.clone(),
                };
                Step::new("making the worktree", Command::node(call)).recorded()
            }
            (Stage::Insert, site) => {
                let has_new_workspace = !matches!(site, Site::Shared);
                let record = NewRecord { has_new_workspace, ..draft.record.clone() };
                let children =
                    self.parent.clone().map(|parent| Claim::Lock(Lock::Children(parent)));
                let step = Step::new("storing the session", Command::Insert(Box::new(record)));
                let step = step.holding(members.into_iter().chain(children)).decisive();
                // The session's own record is all that one without a worktree needs.
                if self.is_import { step.recorded() } else { step }
            }
            _ => return None,
        })
    }
}

fn notice_of_changes_left(mut paths: Vec<String>) -> Option<EventKind> {
    paths.retain(|path| !matches!(path.as_str(), ".hostler.toml" | ".worktreeinclude"));
    let message = format!(
        "your uncommitted changes ({}) are not in the worktree; `--include-changes` brings them",
        some_of(&paths, 3)
    );
    (!paths.is_empty()).then(|| EventKind::notice("changes_left_behind", message))
}

impl Origin {
    fn repository(&self) -> PathBuf {
        match self {
            Self::Start(start, _) => start.project.clone(),
            Self::Fork { checkout, .. } => checkout.repository.clone(),
        }
    }
}

fn cut_short() -> Error {
    Error::new(Code::Interrupted, "a restart cut the creation short, and it was undone")
}

impl Steps for Create {
    fn listed_as(&self) -> Option<OperationKind> {
        Some(if self.is_import { OperationKind::Import } else { OperationKind::Create })
    }

    fn subject(&self) -> Option<&Subject> {
        Some(&self.subject)
    }

    fn has_stored_sessions(&self) -> bool {
        self.is_inserted
    }

    fn changes_work(&self) -> bool {
        let waits = |draft: &Draft| !draft.record.snapshot.session.needs.is_empty();
        self.worktree.is_some()
            || self
                .draft
                .as_deref()
                .is_some_and(|draft| waits(draft) || draft.record.header.workspace.worktree)
    }

    fn step(&self, _: &Context<'_>) -> Step {
        let undo = |command| Step::new("undoing the creation", command).must_finish();
        let making = self.draft.as_deref().and_then(|draft| self.making(draft));
        let step = making.unwrap_or_else(|| match (self.stage, self.worktree.clone()) {
            (Stage::UndoFiles, Some(checkout)) => {
                undo(Command::node(RemoveWorktree { checkout, saved: None }))
            }
            (Stage::UndoBranch, Some(checkout)) => {
                undo(Command::node(RemoveBranch { at: checkout.base.clone(), checkout }))
            }
            (Stage::UndoRecord, _) => undo(Command::DeleteWorkspace),
            (Stage::Replay, _) => {
                Step::new("reading the conversation", Command::Request(Request::Ensure))
            }
            (Stage::UndoImportStop, _) => undo(Command::BeginRemoval),
            (Stage::UndoImportDelete, _) => undo(Command::Delete),
            (Stage::UndoImportFinish, _) => {
                undo(Command::Request(Request::EndRemoval { archived: false, removed: true }))
            }
            (Stage::KeepImport, _) => {
                undo(Command::Request(Request::EndRemoval { archived: false, removed: false }))
            }
            _ => Step::new("looking for the session", Command::Read(Detail::Summary)).must_finish(),
        });
        use Stage::*;
        let claims = match self.stage {
            // The agent may be slow, and others may want the directory meanwhile.
            Replay => Vec::new(),
            // The session is stored, so someone may be archiving it.
            UndoImportStop | UndoImportDelete | UndoImportFinish | KeepImport => {
                vec![Claim::Lock(self.subject.lock())]
            }
            _ => self.locks.iter().cloned().map(Claim::Lock).collect(),
        };
        step.holding(claims).shown_as(ActivityKind::Creating)
    }

    fn on_reply(&mut self, reply: Reply, _: &Context<'_>) -> Result<Flow> {
        self.stage = match self.stage {
            Stage::Check => match (reply.session()?, &*self.draft()?) {
                (Some(first), _) => {
                    return Ok(Flow::End(Ok(Output::Created { id: first.id, is_repeat: true })));
                }
                (None, Draft { site, leaves_changes_in, .. }) => match site {
                    Site::Shared => Stage::FindShared,
                    Site::InPlace => Stage::FindInPlace,
                    Site::Worktree { origin: Origin::Fork { .. }, .. } => Stage::FindForkPoint,
                    Site::Worktree { .. } if leaves_changes_in.is_some() => Stage::ListChangesLeft,
                    Site::Worktree { .. } => Stage::PlanWorktree,
                },
            },
            Stage::ListChangesLeft => {
                let notice = notice_of_changes_left(reply.of::<ListUncommitted>()?);
                self.draft()?.record.events.extend(notice);
                Stage::PlanWorktree
            }
            Stage::FindInPlace => self.use_workspace(reply.workspace()?).map(|()| Stage::Insert)?,
            Stage::FindShared => {
                let workspace = reply.workspace()?;
                workspace.check_not_archived()?;
                let next =
                    if workspace.node.is_some() { Stage::Insert } else { Stage::CheckShared };
                self.use_workspace(workspace).map(|()| next)?
            }
            Stage::CheckShared => Stage::Insert,
            Stage::FindForkPoint => {
                let (start, seed) = reply.of::<FindForkPoint>()?;
                if let Site::Worktree { origin, .. } = &mut self.draft()?.site {
                    *origin = Origin::Start(start, seed);
                }
                Stage::PlanWorktree
            }
            Stage::PlanWorktree => {
                let mut workspace = reply.of::<PlanWorktree>()?;
                if let Site::Worktree { settings, dir, .. } = &self.draft()?.site {
                    workspace.dir.clone_from(dir);
                    workspace.auto_commit = settings.auto_commit == Some(true);
                    workspace.state = if settings.setup.is_some() {
                        WorkspaceState::Unprepared
                    } else {
                        WorkspaceState::Ready
                    };
                }
                workspace.node = self.draft()?.record.header.workspace.node.clone();
                self.draft()?.changes.drain(..).for_each(|change| change.apply(&mut workspace));
                self.worktree = Some(workspace.own_worktree()?);
                self.use_workspace(workspace).map(|()| Stage::CreateWorktree)?
            }
            Stage::CreateWorktree => {
                let (mut copies, record) =
                    (reply.of::<CreateWorktree>()?, &mut self.draft()?.record);
                let warnings = copies.warnings.drain(..);
                record.events.extend(warnings.map(|it| EventKind::notice(&it.code, it.message)));
                copies.add_to(&mut record.header.workspace);
                Stage::Insert
            }
            Stage::Insert | Stage::FindInserted => return Ok(self.after_insert()),
            Stage::Replay => return Ok(self.created()),
            Stage::UndoFiles => Stage::UndoBranch,
            Stage::UndoBranch => Stage::UndoRecord,
            Stage::UndoImportStop => Stage::UndoImportDelete,
            Stage::UndoImportDelete => Stage::UndoImportFinish,
            Stage::UndoRecord | Stage::UndoImportFinish | Stage::KeepImport => {
                return Ok(self.failed());
            }
        };
        Ok(Flow::Next)
    }

    /// A creation does not wait for a node, since it holds a name's lock and its caller is waiting.
    fn remedy(&self, _: &Error, _: &Context<'_>) -> Remedy {
        Remedy::Fail
    }

    fn on_error(&mut self, error: Error, context: &Context<'_>) -> Flow {
        self.stage = match self.stage {
            // The list is only for a notice, so the creation goes on without it.
            Stage::ListChangesLeft if !context.cancelled => Stage::PlanWorktree,
            Stage::FindInserted if error.code != Code::NotFound => return Flow::Retry(error),
            Stage::CreateWorktree | Stage::Insert | Stage::FindInserted
                if self.worktree.is_some() =>
            {
                self.error = (self.stage != Stage::FindInserted).then_some(error);
                Stage::UndoFiles
            }
            Stage::FindInserted => return self.failed(),
            // The imported session has nothing yet but its conversation's id, so it is undone.
            Stage::Replay => {
                self.error = Some(error);
                Stage::UndoImportStop
            }
            Stage::UndoFiles if context.gives_up => Stage::UndoBranch,
            Stage::UndoFiles => return Flow::Retry(error),
            // What is left is a branch with no commit of its own.
            Stage::UndoBranch => Stage::UndoRecord,
            Stage::UndoImportStop if error.code == Code::NotFound => Stage::UndoImportDelete,
            Stage::UndoImportStop if error.code == Code::RunQuarantined => Stage::KeepImport,
            Stage::UndoImportStop | Stage::UndoImportDelete => return Flow::Retry(error),
            Stage::UndoRecord if is_transient(&error) => return Flow::Retry(error),
            Stage::UndoRecord | Stage::UndoImportFinish | Stage::KeepImport => {
                return self.failed();
            }
            _ => return Flow::End(Err(error)),
        };
        Flow::Next
    }

    fn resume(&mut self) {
        self.stage = match self.stage {
            Stage::CreateWorktree => Stage::UndoFiles,
            Stage::Insert => Stage::FindInserted,
            // The machine has forgotten that it is to refuse work.
            Stage::UndoImportDelete => Stage::UndoImportStop,
            stage => stage,
        };
    }
}
