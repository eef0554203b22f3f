//! Bringing sessions up to date with their remotes, one after another, or undoing that.
//!
//! ```text
//! fetch -> build -> move the branch and the files -> note the new base -> tell the agent
//!            ^  `-- conflict --> merge it into the worktree -> a turn that resolves it --.
//!            `--------------------------------------------------------------------------'
//! ```
//!
//! The workspace is not held during the fetch, which may be slow.

use serde::{Deserialize, Serialize};

use super::{
    Context, Flow, Output, Step, Steps,
    ask::{Ask, Progress, can_be_asked},
    is_transient, missing, stack,
};
use crate::{
    control::{Claim, Command, Detail, Facts, Mode, Reply, Subject, WorkspaceChange},
    lifecycle::{Audience, Request},
    model::{
        ActivityKind, BeforeSync, Code, Error, OperationKind, RemoteBranch, Result, SessionName,
        SyncSessions, SyncStatus, SyncStrategy, Synced, counted,
        forge::quote,
        head,
        node::{
            ApplySync, Checkout, Fetch, Fetched, MergeTargetIn, PlanSync, SyncMove, SyncPlan,
            SyncWhen, UndoSync,
        },
        refs, some_of,
    },
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Syncing {
    strategy: Option<SyncStrategy>,
    when: SyncWhen,
    fix: bool,
    attended: bool,
    undo: bool,
    /// For a pull request: its base and its branch, which the session may not have on record yet.
    ends: Option<(String, RemoteBranch)>,
    /// How the keys of its turns begin, if not with its own id.
    key_prefix: Option<String>,
    queue: Vec<(Subject, Synced)>,
    current: usize,
    /// Of the current session: what was fetched, how it was before its first change, and the commits
    /// whose conflicts its agent has been given.
    fetched: Option<Fetched>,
    before: Option<BeforeSync>,
    fixed: Vec<String>,
    stage: Stage,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Stage {
    Read,
    Fetch(Checkout),
    Plan {
        checkout: Checkout,
        can_fix: bool,
        /// An outsider owns the remote branch, so only a person's own `sync` may take its changes.
        is_guarded: bool,
    },
    Apply(Checkout, Box<SyncMove>),
    MergeIn {
        checkout: Checkout,
        commit: String,
        name: String,
        conflict: Error,
    },
    Fix(Checkout, Ask),
    Undo(Checkout, BeforeSync),
    /// Stores the worktree's new base, and then tells the agent the news, if there is any.
    Note {
        checkout: Checkout,
        base: Option<String>,
        news: Option<String>,
    },
    Tell(String),
}

impl Syncing {
    pub fn new(how: &SyncSessions, sessions: Vec<Subject>) -> Self {
        let entry = |subject: Subject| {
            let result = Synced {
                session: subject.session.clone(),
                name: subject.name.clone(),
                status: SyncStatus::Skipped,
                target: None,
                from_target: 0,
                from_others: 0,
                fixed: false,
                kept: None,
                error: None,
                warnings: Vec::new(),
            };
            (subject, result)
        };
        Self {
            strategy: how.strategy,
            when: SyncWhen::Always,
            fix: how.fix,
            attended: how.attended,
            undo: how.undo,
            ends: None,
            key_prefix: None,
            queue: sessions.into_iter().map(entry).collect(),
            current: 0,
            fetched: None,
            before: None,
            fixed: Vec::new(),
            stage: Stage::Read,
        }
    }

    /// The same sync, as a step towards a push to the pull request with these `ends`.
    pub fn for_pull_request(
        self,
        ends: (String, RemoteBranch),
        when: SyncWhen,
        key_prefix: String,
    ) -> Self {
        Self { ends: Some(ends), when, key_prefix: Some(key_prefix), ..self }
    }

    fn result(&mut self) -> Result<&mut Synced> {
        self.queue.get_mut(self.current).map(|entry| &mut entry.1).ok_or_else(|| missing("session"))
    }

    fn key(&self, what: &str, context: &Context<'_>) -> String {
        let own = || format!("sync/{}/{}", context.id, self.current + 1);
        format!("{}/{what}", self.key_prefix.clone().unwrap_or_else(own))
    }

    fn after_reading(&mut self, Facts { session, others }: Facts) -> Result<Stage> {
        session.workspace.check_not_archived()?;
        let mut checkout = session.workspace.own_worktree()?;
        if self.undo {
            let nothing =
                Error::new(Code::InvalidState, format!("`{}` has no sync to undo", session.name));
            let before = session.workspace.own_repo().and_then(|repo| repo.before_sync.clone());
            let hint = "one can be undone until a turn changes files, or the work lands";
            return Ok(Stage::Undo(checkout, before.ok_or(nothing.with_hint(hint))?));
        }
        checkout.target = stack::current_target(&checkout, &others);
        if let Some((base, branch)) = self.ends.clone() {
            (checkout.target, checkout.upstream) = (Some(base), Some(branch));
        }
        Ok(match self.fetched {
            None => Stage::Fetch(checkout),
            Some(_) => {
                let tracking = session.workspace.tracking();
                let is_guarded = self.ends.is_some() && tracking.is_some_and(|it| it.is_outsiders);
                Stage::Plan { checkout, can_fix: can_be_asked(&session), is_guarded }
            }
        })
    }

    fn after_planning(
        &mut self,
        checkout: Checkout,
        can_fix: bool,
        plan: SyncPlan,
    ) -> Result<Stage> {
        let (before, commit, name, is_target, commits, conflict) = match plan {
            SyncPlan::Move(plan) => return Ok(Stage::Apply(checkout, plan)),
            SyncPlan::UpToDate => {
                let result = self.result()?;
                result.status =
                    if result.fixed { SyncStatus::Merged } else { SyncStatus::UpToDate };
                return Ok(Stage::Note { base: checkout.base.clone(), checkout, news: None });
            }
            SyncPlan::Conflict { before, commit, name, is_target, commits, error } => {
                (*before, commit, name, is_target, commits, error)
            }
        };
        if self.fixed.contains(&commit) || self.fixed.len() >= 2 {
            return Err(conflict.and_hint("its agent has not resolved them"));
        } else if !self.fix {
            let hint =
                format!("`hostler sync {} --fix` hands this to its agent", self.result()?.name);
            return Err(conflict.and_hint(&hint));
        } else if !can_fix {
            return Err(
                conflict.and_hint("a shell or a terminal program cannot be asked for a fix")
            );
        }
        self.fixed.push(commit.clone());
        self.before.get_or_insert(before);
        let result = self.result()?;
        *(if is_target { &mut result.from_target } else { &mut result.from_others }) += commits;
        Ok(Stage::MergeIn { checkout, commit, name, conflict })
    }

    fn after_moving(
        &mut self,
        checkout: Checkout,
        plan: SyncMove,
        trouble: Option<Error>,
    ) -> Result<Stage> {
        let SyncMove { before, base, has_merge_commit, from_target, from_others, files, .. } = plan;
        self.before.get_or_insert(before);
        let result = self.result()?;
        result.status =
            if has_merge_commit || result.fixed { SyncStatus::Merged } else { SyncStatus::Rebased };
        result.from_target += from_target;
        result.from_others += from_others;
        result
            .warnings
            .extend(trouble.map(|error| format!("a submodule is not up to date: {error}")));
        let (target, commits) =
            (result.target.as_deref().unwrap_or_default(), counted(from_target, "new commit"));
        let moves = [
            (from_others > 0).then(|| {
                format!("took in {} that others pushed to it", counted(from_others, "commit"))
            }),
            (base != checkout.base || from_target > 0)
                .then(|| format!("caught up with `{target}` ({commits})")),
        ];
        let moves =
            moves.into_iter().flatten().reduce(|first, second| format!("{first} and {second}"));
        let changed = match files.is_empty() {
            true => "no file".to_owned(),
            false => some_of(&files, 10).replace(char::is_control, " "),
        };
        let moves = moves.unwrap_or("moved to its remote branch".into());
        Ok(Stage::Note {
            checkout,
            base,
            news: Some(format!("the branch {moves}, which changed {changed}")),
        })
    }

    fn next_session(&mut self, context: &Context<'_>) -> Flow {
        if context.cancelled || self.current + 1 >= self.queue.len() {
            let failure = self.queue.iter().find_map(|entry| entry.1.error.clone());
            let is_cut_short = self.current + 1 < self.queue.len();
            let cancelled =
                is_cut_short.then(|| Error::new(Code::Cancelled, "the sync was cancelled"));
            return Flow::End(failure.or(cancelled).map_or(Ok(Output::Done), Err));
        }
        (self.current, self.fetched, self.before) = (self.current + 1, None, None);
        self.fixed.clear();
        self.stage = Stage::Read;
        Flow::Next
    }

    /// A sync that has begun a merge in the `checkout` can still be undone.
    fn fail(&mut self, error: Error, checkout: Option<Checkout>, context: &Context<'_>) -> Flow {
        let checkout = checkout.filter(|_| self.before.is_some());
        if let Ok(result) = self.result() {
            let is_conflict = error.code == Code::MergeConflict;
            result.status = if is_conflict { SyncStatus::Conflict } else { SyncStatus::Failed };
            let undo = checkout
                .as_ref()
                .map(|_| format!("`hostler sync {} --undo` goes back", result.name));
            result.error = Some(undo.iter().fold(error, |error, hint| error.and_hint(hint)));
        }
        let Some(checkout) = checkout else { return self.next_session(context) };
        self.stage = Stage::Note { base: checkout.base.clone(), checkout, news: None };
        Flow::Next
    }
}

/// An outsider's new commits would run in hooks and tests, and a person accepted only earlier ones.
pub(super) fn outsiders_commits(session: &str) -> Error {
    let message =
        "the pull request is by someone without write access, and its commits have changed";
    Error::new(Code::NeedsPerson, message)
        .with_hint(format!("read them there, and `hostler sync {session}` takes them in"))
}

fn request_for_fix(checkout: &Checkout, name: &str, conflict: &Error) -> String {
    // The first line becomes the subject of the merge commit.
    let own = checkout.branch.as_deref().unwrap_or_default();
    let name = if name.is_empty() { "the other branch" } else { name };
    format!(
        "Merge {name} into {own}\n\nThe merge has been begun in your working tree, and these files \
         conflict:\n{}\nResolve the conflicts, keeping the intent of both sides, and remove every \
         conflict marker. A binary or deleted file has no markers, so go by `git status`. If a file is \
         right as it is, say so with `git add`. Do not abort the merge.",
        quote::block(&conflict.files[..conflict.files.len().min(50)].join("\n"))
    )
}

impl Steps for Syncing {
    fn listed_as(&self) -> Option<OperationKind> {
        Some(OperationKind::Sync)
    }

    fn subject(&self) -> Option<&Subject> {
        self.queue.get(self.current).map(|entry| &entry.0)
    }

    fn sessions(&self) -> Vec<SessionName> {
        self.queue.iter().map(|entry| entry.0.session_name()).collect()
    }

    fn synced(&self) -> Vec<Synced> {
        self.queue.iter().map(|entry| entry.1.clone()).collect()
    }

    fn step(&self, context: &Context<'_>) -> Step {
        let read = Step::new("reading the session", Command::Read(Detail::Project));
        let Some(subject) = self.subject() else { return read };
        let files = [Claim::Lock(subject.lock()), subject.claim(Mode::Exclusive)];
        let step = match self.stage.clone() {
            Stage::Read if self.fetched.is_none() && !self.undo => read,
            Stage::Read => read.holding(files),
            Stage::Fetch(checkout) => Step::new("fetching", Command::node(Fetch { checkout })),
            Stage::Plan { checkout, .. } => {
                let (fetched, strategy, when) =
                    (self.fetched.clone().unwrap_or_default(), self.strategy, self.when);
                let plan = Command::node(PlanSync { checkout, fetched, strategy, when });
                Step::new("building the sync", plan).holding(files)
            }
            Stage::Apply(checkout, plan) => {
                Step::new("moving the branch", Command::node(ApplySync { checkout, plan }))
                    .holding(files)
                    .decisive()
            }
            Stage::MergeIn { checkout, commit, name, .. } => {
                let merge =
                    Command::node(MergeTargetIn { checkout, target: name, commit: Some(commit) });
                Step::new("beginning a merge in the worktree", merge).holding(files).decisive()
            }
            Stage::Fix(_, ask) => ask.step(self.attended).shown_as(ActivityKind::Fixing),
            Stage::Undo(checkout, before) => {
                let kept = refs::synced(&subject.workspace, context.id.as_str());
                Step::new(
                    "putting the files back",
                    Command::node(UndoSync { checkout, before, kept }),
                )
                .holding(files)
                .decisive()
            }
            Stage::Note { checkout: Checkout { repository, .. }, base, news } => {
                let change = WorkspaceChange::Synced {
                    repository,
                    base,
                    before: self.before.clone(),
                    is_undone: self.undo,
                };
                let step = Step::update("noting its new base", subject, change);
                // No prompt may get in between the move and the news of it.
                if news.is_some() { step.holding(files) } else { step }
            }
            Stage::Tell(message) => {
                let key = format!("sync/{}/{}", context.id, self.current + 1);
                let report = Request::Report { key, code: "synced", message, to: Audience::Agent };
                Step::new("telling the agent", Command::Request(report))
                    .holding(files)
                    .must_finish()
            }
        };
        step.recorded().shown_as(ActivityKind::Syncing)
    }

    fn on_reply(&mut self, reply: Reply, context: &Context<'_>) -> Result<Flow> {
        self.stage = match self.stage.clone() {
            Stage::Read => self.after_reading(reply.facts()?)?,
            Stage::Fetch(_) => {
                let mut fetched = reply.of::<Fetch>()?;
                match fetched.failure.take() {
                    Some(error) if self.ends.is_some() => return Err(error),
                    Some(error) => {
                        self.result()?.warnings.push(format!("it goes by the last fetch: {error}"))
                    }
                    None => {}
                }
                self.result()?.target.clone_from(&fetched.target);
                self.fetched = Some(fetched);
                Stage::Read
            }
            Stage::Plan { checkout, can_fix, is_guarded } => {
                let plan = reply.of::<PlanSync>()?;
                if let Some(subject) =
                    self.subject().filter(|it| context.claims.has_had_turn(&it.workspace))
                {
                    let message =
                        format!("the agent of `{}` went back to work by itself", subject.name);
                    return Err(Error::new(Code::SessionActive, message));
                }
                if is_guarded && plan.follows_remote() {
                    return Err(outsiders_commits(&self.result()?.name));
                }
                self.after_planning(checkout, can_fix, plan)?
            }
            Stage::Apply(checkout, plan) => {
                self.after_moving(checkout, *plan, reply.of::<ApplySync>()?)?
            }
            Stage::MergeIn { checkout, commit, name, conflict } => {
                self.result()?.fixed = true;
                let key = self.key(&format!("fix-{}", head(&commit, 12)), context);
                let prompt = request_for_fix(&checkout, &name, &conflict);
                Stage::Fix(checkout, Ask::Send { prompt, key })
            }
            Stage::Fix(checkout, ask) => match ask.on_reply(reply)? {
                Progress::Waiting(ask) => Stage::Fix(checkout, ask),
                Progress::Answered(_) => Stage::Read,
            },
            Stage::Undo(checkout, before) => {
                let result = self.result()?;
                result.kept = Some(refs::synced(&checkout.workspace, context.id.as_str()));
                result.status = SyncStatus::Undone;
                let news = Some(
                    "the last sync was undone, so the files are as they were before it".into(),
                );
                Stage::Note { checkout, base: before.base, news }
            }
            Stage::Note { news: Some(news), .. } => Stage::Tell(news),
            Stage::Note { .. } | Stage::Tell(_) => return Ok(self.next_session(context)),
        };
        Ok(Flow::Next)
    }

    fn on_error(&mut self, error: Error, context: &Context<'_>) -> Flow {
        match self.stage.clone() {
            Stage::Note { .. } if is_transient(&error) && !context.gives_up => Flow::Retry(error),
            Stage::Tell(_) => self.next_session(context),
            Stage::Fix(checkout, ask) => match ask.on_error(error, context) {
                Ok(ask) => {
                    self.stage = Stage::Fix(checkout, ask);
                    Flow::Next
                }
                Err(error) => self.fail(error, Some(checkout), context),
            },
            Stage::Plan { checkout, .. }
            | Stage::Apply(checkout, _)
            | Stage::MergeIn { checkout, .. } => self.fail(error, Some(checkout), context),
            _ => self.fail(error, None, context),
        }
    }
}
