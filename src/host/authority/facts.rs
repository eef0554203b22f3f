//! Gathers the facts that a run's request is judged on. It decides nothing.

use std::path::Path;

use crate::{
    authority::{
        Base, ChildRequest, Directory, Evidence, Facts, Location, Powers, Request, Run, Scope,
        Subject, person_allowed_command,
    },
    host::Host,
    model::{
        ApprovalPolicy, Event, ListSessions, Result, SessionId, Shelf, Workspace,
        node::{FindRefs, ResolveDirectory},
        record::{Header, Snapshot},
    },
};

/// How far back in a transcript a person's approval is looked for.
const APPROVAL_PAGES: usize = 32;
const PAGE_EVENTS: usize = 200;

/// Whether a person chose the session's mode, so that Hostler no longer makes its agent ask.
fn has_chosen_mode(state: &Snapshot) -> bool {
    state.session.settings.mode.is_some()
        || state.turns.iter().any(|turn| turn.settings.mode.is_some())
}

impl Host {
    pub(super) async fn gather_facts(&self, scope: &Scope, request: Request<'_>) -> Result<Facts> {
        let (mut facts, evidence) = (Facts::default(), request.action.evidence());
        let named: Vec<_> = match request.subject {
            _ if evidence == Evidence::None => return Ok(facts),
            Subject::None | Subject::Token(_) => return Ok(facts),
            Subject::Session(id) | Subject::Turn(id, _) | Subject::Agent(id, _) => vec![id],
            Subject::Child(child) => child.named_sessions().collect(),
        };
        for &id in &named {
            if self.reaches(scope, id).await? {
                facts.in_scope.push(id.clone());
            }
        }
        if facts.in_scope.len() < named.len() {
            return Ok(facts);
        }
        let store = &self.shared.store;
        if named.contains(&&scope.session) && !request.action.is_read_only() {
            facts.is_own_goal =
                store.snapshot(&scope.session).await?.session.running_goal().is_some();
        }
        if let Subject::Session(id) = request.subject {
            facts.workspace = Some(store.header(id).await?.workspace.id);
        }
        if evidence == Evidence::Relation {
            return Ok(facts);
        }
        let own = store.header(&scope.session).await?;
        let run = self.describe_run(&own).await?;
        facts.run = Some(run);
        match request.subject {
            Subject::Session(id) | Subject::Turn(id, _) => {
                facts.subject = Some(self.powers_of(id, None, &own).await?);
            }
            Subject::Agent(id, agent) => {
                facts.subject = Some(self.powers_of(id, Some(agent), &own).await?);
            }
            Subject::Child(child) => {
                self.describe_child(scope, &own, run.policy, child, &mut facts).await?;
            }
            Subject::None | Subject::Token(_) => {}
        }
        Ok(facts)
    }

    /// Whether `agent`, or else the default one, never asks in the environment of `session`.
    async fn agent_never_asks(&self, agent: Option<&str>, session: &SessionId) -> Result<bool> {
        let (preparer, env) = (&self.shared.preparer, self.environment_of(session).await);
        if let Some(agent) = agent {
            return preparer.never_asks(agent, &env).await;
        }
        let is_here = self.shared.store.header(session).await?.workspace.node.is_none();
        preparer.never_asks(&self.choose_agent(None, &env, is_here).await?, &env).await
    }

    async fn describe_run(&self, own: &Header) -> Result<Run> {
        let state = self.shared.store.snapshot(&own.id).await?;
        let policy = state.session.approve;
        let waits_for_person = matches!(policy, ApprovalPolicy::Ask | ApprovalPolicy::Edits);
        let is_approved = match state
            .turns
            .iter()
            .find(|turn| turn.started_at.is_some())
            .filter(|_| waits_for_person)
        {
            Some(turn) => person_allowed_command(&self.recent_events(&own.id).await?, turn.number),
            None => false,
        };
        let never_asks =
            has_chosen_mode(&state) || self.agent_never_asks(Some(&own.agent), &own.id).await?;
        Ok(Run { policy, never_asks, is_approved, auto_commit: own.workspace.auto_commit })
    }

    /// The end of the session's transcript, oldest first.
    async fn recent_events(&self, id: &SessionId) -> Result<Vec<Event>> {
        let (mut pages, mut next) = (Vec::new(), Some(u64::MAX));
        while let Some(before) = next.filter(|_| pages.len() < APPROVAL_PAGES) {
            let page = self.events_before(id, before, PAGE_EVENTS).await?;
            next = page.next;
            pages.push(page.items);
        }
        Ok(pages.into_iter().rev().flatten().collect())
    }

    /// A hand-off to `new_agent` drops the session's mode.
    async fn powers_of(
        &self,
        id: &SessionId,
        new_agent: Option<&str>,
        own: &Header,
    ) -> Result<Powers> {
        let store = &self.shared.store;
        let (header, state) = tokio::try_join!(store.header(id), store.snapshot(id))?;
        let never_asks = (new_agent.is_none() && has_chosen_mode(&state))
            || self.agent_never_asks(new_agent.or(Some(&header.agent)), id).await?;
        let location = Location::of_workspace(&header.workspace, &own.workspace);
        Ok(Powers { policy: state.session.approve, never_asks, location })
    }

    async fn describe_child(
        &self,
        scope: &Scope,
        own: &Header,
        policy: ApprovalPolicy,
        child: &ChildRequest,
        facts: &mut Facts,
    ) -> Result<()> {
        let (mut agent, mut inherits_mode) = (child.agent.clone(), false);
        let (location, has_new_worktree) = if let Some(id) = child.source() {
            let source = self.shared.store.header(id).await?;
            if child.follow_up.is_some() || child.fork.is_some() {
                let agent = agent.get_or_insert_with(|| source.agent.clone());
                inherits_mode = agent.eq_ignore_ascii_case(&source.agent)
                    && has_chosen_mode(&self.shared.store.snapshot(id).await?);
            }
            (Location::of_workspace(&source.workspace, &own.workspace), child.fork.is_some())
        } else if scope.node.is_some() {
            // Its `cwd` is not this machine's, and stands for its own workspace.
            let project = own.workspace.own_worktree()?.repository;
            facts.directory = Some(Directory::Open);
            facts.base = match child.base.as_deref() {
                None | Some("HEAD") => Some(Base::Open),
                Some(base) => Some(self.describe_base(scope, own, &project, &project, base).await?),
            };
            match child.worktree {
                Some(false) => (Location::OwnWorkspace, false),
                _ => (Location::OwnProject, true),
            }
        } else {
            let dir = self.call(ResolveDirectory { path: child.cwd.clone() }).await?;
            let worktree = self.worktree_around(&dir).await?;
            let is_open = match &worktree {
                Some(worktree) => self.is_used_in_scope(scope, worktree).await?,
                None => true,
            };
            facts.directory = Some(if is_open { Directory::Open } else { Directory::OutOfScope });
            if !is_open {
                return Ok(());
            }
            let placement = self.placement(&dir).await?;
            let has_new_worktree = placement.project.is_some() && child.worktree != Some(false);
            let here = match &worktree {
                Some(worktree) if worktree.id != own.workspace.id => {
                    Location::of_workspace(worktree, &own.workspace)
                }
                _ => Location::of_directory(&dir, &own.workspace),
            };
            let own_project = own.workspace.repos.first().map(|repo| &repo.source);
            let location = match here {
                _ if !has_new_worktree => here,
                // The uncommitted changes of a directory are as private as the directory.
                Location::Elsewhere if child.include_changes => here,
                _ if placement.project.as_ref() == own_project => Location::OwnProject,
                _ => Location::Elsewhere,
            };
            if let Some(base) = &child.base {
                facts.base = Some(match &placement.project {
                    Some(project) => self.describe_base(scope, own, &dir, project, base).await?,
                    // Creating the session fails, and says why.
                    None => Base::Open,
                });
            }
            (location, has_new_worktree)
        };
        if has_new_worktree
            && policy == ApprovalPolicy::Edits
            && let Some(repo) = own.workspace.repos.first()
        {
            let settings = self.project(&repo.source).await?.settings;
            facts.runs_setup = settings.is_some_and(|settings| settings.setup.is_some());
        }
        let never_asks = inherits_mode || self.agent_never_asks(agent.as_deref(), &own.id).await?;
        facts.subject = Some(Powers { policy, never_asks, location });
        Ok(())
    }

    /// The worktree of Hostler's that `dir` is in.
    async fn worktree_around(&self, dir: &Path) -> Result<Option<Workspace>> {
        let worktrees = self.shared.home.worktrees_dir();
        for root in dir.ancestors().take_while(|above| above.starts_with(&worktrees)) {
            let found = self.shared.store.workspace_at(root).await?;
            if let Some(worktree) = found.filter(|workspace| workspace.worktree) {
                return Ok(Some(worktree));
            }
        }
        Ok(None)
    }

    async fn is_used_in_scope(&self, scope: &Scope, workspace: &Workspace) -> Result<bool> {
        let workspace = Some(workspace.id.clone());
        let users = ListSessions { workspace, shelf: Shelf::Any, ..ListSessions::default() };
        for user in self.shared.every(users).await? {
            if self.reaches(scope, &user.id).await? {
                return Ok(true);
            }
        }
        Ok(false)
    }

    async fn describe_base(
        &self,
        scope: &Scope,
        own: &Header,
        dir: &Path,
        project: &Path,
        base: &str,
    ) -> Result<Base> {
        let all = ListSessions { shelf: Shelf::Any, ..ListSessions::default() };
        let mut open = Vec::from_iter(own.workspace.repos.first().and_then(|r| r.target.clone()));
        let mut foreign = Vec::new();
        for session in self.shared.every(all).await? {
            let workspace = &session.workspace;
            let repo = workspace.repos.first();
            let Some(repo) = repo.filter(|repo| workspace.worktree && repo.source == project)
            else {
                continue;
            };
            let is_in_scope = self.reaches(scope, &session.id).await?;
            if is_in_scope { &mut open } else { &mut foreign }.extend(repo.branch.clone());
        }
        foreign.retain(|branch| !open.contains(branch));
        let find = FindRefs { dir: dir.to_owned(), revision: base.to_owned() };
        let (name, containing) = self.call_for(&own.id, find).await?;
        Ok(Base::of(&name, &containing, &foreign))
    }
}
