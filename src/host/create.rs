//! Turning a request for a session into a draft, which the create operation then makes.

use super::{Host, Shared, history, placing::needs_worktree, secrets::secrets_of};
use crate::{
    control::{
        NewRecord, Order, Output, Role, Subject, WorkspaceChange,
        operations::{Create, Draft, Origin, Site},
    },
    model::{
        self, Code, Error, EventKind, Importable, NewSession, NewTurn, Placement, Repo,
        RepoSettings, Result, Session, SessionId, Settings, Workspace, limits,
        node::{FindStart, Locate, Location, ReadSettings, ResolveDirectory, Seed, Start},
        record::{Conversation, Evidence, Header, SessionRecord, Snapshot, TurnRecord, title_of},
        slug,
    },
    os,
    store::Lookup,
};

pub(super) const ID_BYTES: usize = 6;
const NAME_WORDS: usize = 4;
/// How often another name is tried when sessions that are created at once choose the same.
const NAME_TRIES: usize = 12;

/// Where a new session is to work.
pub(super) struct Plan {
    pub site: Site,
    /// For a new worktree, only its id counts.
    pub workspace: Workspace,
    pub placement: Placement,
    /// What the session's transcript is to begin with.
    pub events: Vec<EventKind>,
    pub leaves_changes_in: Option<std::path::PathBuf>,
}

impl Host {
    /// Creates a session, in a new worktree unless told otherwise. It returns once the session
    /// and its first turn are accepted.
    pub async fn create(&self, new: NewSession) -> Result<Session> {
        let host = self.offering(&secrets_of(new.environment.clone(), new.env.clone(), None));
        self.shared.uncancellable(async move { host.create_under(None, new, None).await }).await
    }

    /// The session gets the values that this handle offers.
    pub(super) async fn create_under(
        &self,
        parent: Option<Header>,
        new: NewSession,
        imported: Option<Importable>,
    ) -> Result<Session> {
        new.check()?;
        new.name.as_deref().map(check_name).transpose()?;
        if let Some(key) = &new.key
            && let Some(first) = self.shared.store.find(Lookup::Key(key)).await?.pop()
        {
            return self.repeat(&first.id, new).await;
        }
        let is_for_a_person = parent.is_none();
        let (draft, stem) = self.draft(parent, &new, imported).await?;
        // A session would wait for its node, but whoever asks may well have mistyped its address.
        if let (Some(node), Site::Worktree { .. }, true) =
            (&draft.record.header.workspace.node, &draft.site, is_for_a_person)
        {
            self.reach_node(node).await?;
        }
        match self.make(draft, &stem, &new).await? {
            (id, true) => self.repeat(&id, new).await,
            (id, false) => self.session(&id).await,
        }
    }

    /// Creates a session for a `role`. If one has its key, that is returned and nothing is sent.
    pub(super) async fn create_for(&self, new: NewSession, role: Role) -> Result<Session> {
        let key = new.key.as_deref().unwrap_or_default();
        if let Some(first) = self.shared.store.find(Lookup::Key(key)).await?.pop() {
            return self.shared.store.session(&first.id).await;
        }
        let parent = match (&role, &new.fork) {
            (Role::Reviewer, Some(fork)) => Some(self.shared.store.header(&fork.session).await?),
            _ => None,
        };
        let (mut draft, _) = self.draft(parent, &new, None).await?;
        role.cast(&mut draft);
        let (id, _) = self.make(draft, new.name.as_deref().unwrap_or_default(), &new).await?;
        self.shared.store.session(&id).await
    }

    /// Returns the session, and whether an earlier request with the same key created it.
    async fn make(
        &self,
        mut draft: Draft,
        stem: &str,
        new: &NewSession,
    ) -> Result<(SessionId, bool)> {
        let mut tried = Vec::new();
        loop {
            let header = &mut draft.record.header;
            if draft.is_name_chosen {
                header.name = self.shared.free_name(stem, &header.placement.key, &tried).await?;
                tried.push(header.name.clone());
            }
            let placement = header.placement.key.clone();
            let order = Order {
                kind: Create::new(draft.clone()).into(),
                key: new.key.clone(),
                secrets: self.offered.clone(),
            };
            match self.shared.run_operation(order).await {
                Ok(Output::Created { id, is_repeat }) => {
                    if !is_repeat && !new.needs.is_empty() {
                        self.shared.settle_after_change(&placement).await;
                    }
                    return Ok((id, is_repeat));
                }
                Ok(other) => return Err(other.unexpected()),
                // Another session has the name, or is being created with it.
                Err(error)
                    if matches!(error.code, Code::NameTaken | Code::SessionActive)
                        && draft.is_name_chosen
                        && new.branch.is_none()
                        && tried.len() < NAME_TRIES => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// Also returns what a name is to be made from, if the caller gave none.
    pub(super) async fn draft(
        &self,
        parent: Option<Header>,
        new: &NewSession,
        imported: Option<Importable>,
    ) -> Result<(Draft, String)> {
        let source = match (&new.follow_up, &new.fork) {
            (Some(id), _) => Some(self.source_to_follow(id, new.agent.as_deref()).await?),
            (_, Some(fork)) => Some(self.shared.store.session(&fork.session).await?),
            _ => None,
        };
        let asked = new.agent.as_deref().or(source.as_ref().map(|source| source.agent.as_str()));
        let node = self.node_for(new, parent.as_ref()).await?;
        let has_our_programs = match &node {
            Some(node) => self.shared.links.entry(node).await.is_ok_and(|it| it.is_bubblewrap()),
            None => true,
        };
        let agent = self.choose_agent(asked, &self.environment().await, has_our_programs).await?;
        let id = SessionId::from(os::random_hex(ID_BYTES)?);
        let mut topic = self.read_topic(new, &agent, &id).await?;
        let prompt = topic.as_ref().map(|topic| topic.prompt.clone()).or(new.prompt.clone());
        let (new, start) =
            (&NewSession { prompt, ..new.clone() }, topic.as_mut().and_then(|it| it.start.take()));
        let has_start = start.is_some();
        let names_no_session =
            new.follow_up.is_none() && new.workspace.is_none() && new.fork.is_none();
        let Plan { site, mut workspace, placement, mut events, leaves_changes_in } = match &parent {
            Some(parent) if parent.workspace.node.is_some() && names_no_session => {
                self.plan_beside(new, parent).await?
            }
            _ => self.plan_site(new, start, parent.is_some()).await?,
        };
        match (&site, &node) {
            (Site::Worktree { .. }, _) => workspace.node.clone_from(&node),
            (_, Some(node)) if workspace.node.is_none() => return Err(needs_worktree(node)),
            _ => {}
        }
        if workspace.is_sandboxed() && !new.add_dirs.is_empty() {
            let message = "a sandbox has a further directory only if `read` or `write` in [nodes.sandbox] names it";
            events.push(EventKind::notice("not_in_sandbox", message));
        }
        events.extend(topic.iter().flat_map(|topic| topic.events.clone()));
        let placement = parent.as_ref().map_or(placement, |parent| parent.placement.clone());

        let mut snapshot = self.first_state(new, source.as_ref(), &agent, node.is_none()).await?;
        snapshot.session.needs = self.check_needs(&id, &placement, &new.needs).await?;
        let from = parent.as_ref().map(|it| &it.id).or(source.as_ref().map(|it| &it.id));
        snapshot.session.hosts.allowed = self.first_hosts(new, &workspace, from).await?;
        if let Some(parent) = &parent {
            self.shared.check_room_for_child(Some(&parent.id)).await?;
            // A variable that a restart has lost is missed by the child too.
            snapshot.session.launch.variables =
                self.shared.store.snapshot(&parent.id).await?.session.launch.variables;
        }
        snapshot.session.launch.add(&self.offered);
        if let Some(Importable { id: theirs, .. }) = &imported {
            let conversation = Conversation::new(theirs.clone(), id.clone(), Evidence::Answered);
            (snapshot.session.conversation, snapshot.session.behind) = (Some(conversation), true);
        }

        let title = imported.as_ref().and_then(|imported| imported.title.as_ref());
        let otherwise = title.or(source.as_ref().map(|source| &source.name)).unwrap_or(&agent);
        let title =
            topic.as_ref().map(|topic| topic.title.clone()).or(new.prompt.as_ref().map(title_of));
        let stem = slug(title.as_ref().unwrap_or(otherwise), NAME_WORDS);
        let (name, parent) = (new.name.clone().unwrap_or_default(), parent.map(|parent| parent.id));
        let record = NewRecord {
            header: Header { id, name, agent, placement, parent, workspace },
            snapshot,
            prompt: new.prompt.clone(),
            key: new.key.clone(),
            events,
            overlay: new.overlay.clone(),
            has_new_workspace: false,
        };
        let imports = imported.map(|imported| imported.id);
        let is_name_chosen = new.name.is_none();
        let mut changes = topic.map(|topic| topic.changes).unwrap_or_default();
        let begins_at_target = names_no_session
            && new.base.is_none()
            && !new.include_changes
            && !has_start
            && record.header.parent.is_none();
        changes.extend(
            (record.snapshot.session.draft && begins_at_target)
                .then_some(WorkspaceChange::ForDraft),
        );
        let mut draft = Draft { record, site, is_name_chosen, imports, leaves_changes_in, changes };
        self.add_bounds(&mut draft, new).await?;
        Ok((draft, stem))
    }

    /// The session that the key was first used for. If its prompt failed before delivery, and so
    /// freed the key, it is sent again.
    async fn repeat(&self, first: &SessionId, new: NewSession) -> Result<Session> {
        let from_forge = new.is_from_forge();
        let NewSession { mut prompt, key, overlay, model, mode, settings, timeout, goal, .. } = new;
        // The forge's text may have changed since.
        if from_forge {
            prompt = Some(self.shared.store.prompt(first, 1).await?);
        }
        let Some(prompt) = prompt else { return self.session(first).await };
        // The session's goal may be retrying that prompt by itself.
        let mut session = self.session(first).await?;
        if session.goal.as_ref().is_some_and(model::Goal::is_running)
            && session.turns.iter().flatten().all(|turn| turn.key != key)
        {
            session.turns.iter_mut().flatten().take(1).for_each(|turn| turn.repeated = true);
            return Ok(session);
        }
        let turn =
            NewTurn { key, overlay, model, mode, settings, timeout, goal, ..NewTurn::new(prompt) };
        let sent = self.send(first, turn).await?;
        let mut session = self.session(first).await?;
        for turn in session.turns.iter_mut().flatten().filter(|turn| turn.number == sent.number) {
            turn.repeated = sent.repeated;
        }
        Ok(session)
    }

    /// A new worktree begins at the `pull` request, if one is given.
    async fn plan_site(
        &self,
        new: &NewSession,
        pull: Option<(Start, Seed)>,
        is_child: bool,
    ) -> Result<Plan> {
        let (store, id) = (&self.shared.store, os::random_hex(ID_BYTES)?);
        if let Some(other) = new.follow_up.as_ref().or(new.workspace.as_ref()) {
            let Header { workspace, placement, .. } = store.header(other).await?;
            self.settings_for(new, workspace.repos.first().map(|repo| &*repo.source)).await?;
            return Ok(Plan {
                site: Site::Shared,
                workspace,
                placement,
                events: Vec::new(),
                leaves_changes_in: None,
            });
        }
        if let Some(fork) = &new.fork {
            let other = store.header(&fork.session).await?;
            let checkout = other.workspace.checkout()?;
            let mut settings = self.settings_for(new, Some(&checkout.repository)).await?;
            if new.auto_commit.is_none() && checkout.is_worktree && !other.workspace.auto_commit {
                settings.auto_commit = Some(false);
            }
            let turn = match fork.turn {
                Some(turn) => Some(self.turn(&other.id, turn).await?.steered_into.unwrap_or(turn)),
                None => None,
            };
            if let Some(turn) = turn
                && !self.turn(&other.id, turn).await?.status.has_ended()
            {
                return Err(Error::new(Code::SessionActive, format!("turn {turn} has not ended")));
            }
            let recap =
                history::what_was_said(&**store, &other.id, turn.unwrap_or(u32::MAX)).await?;
            let workspace = Workspace::new(id, checkout.repository.clone(), true, None);
            let dir = new.dir.clone().or(other.workspace.dir.clone());
            let origin = Origin::Fork { source: Subject::from(&other), checkout, turn };
            let site = Site::Worktree { origin, branch: new.branch.clone(), dir, settings };
            let events = vec![EventKind::Forked { source: other.id, name: other.name, recap }];
            return Ok(Plan {
                site,
                workspace,
                placement: other.placement,
                events,
                leaves_changes_in: None,
            });
        }
        let cwd = self.call(ResolveDirectory { path: new.cwd.clone() }).await?;
        let location = self.call(Locate { dir: cwd.clone() }).await?;
        let placement = Placement::of(location.as_ref().map(|location| location.project.clone()));
        let settings = self.settings_for(new, placement.project.as_deref()).await?;
        let wants_worktree = new.worktree == Some(true)
            || new.base.is_some()
            || new.target.is_some()
            || new.branch.is_some()
            || new.dir.is_some();
        let mut plan = Plan {
            site: Site::InPlace,
            workspace: Workspace::new(id, cwd, false, None),
            placement,
            events: Vec::new(),
            leaves_changes_in: None,
        };
        match location {
            None if wants_worktree => {
                return Err(Error::not_in_repository(&plan.workspace.path));
            }
            None => {}
            Some(Location { is_bare: true, .. }) if new.worktree == Some(false) => {}
            Some(Location { root, project, head, branch, .. }) if new.worktree == Some(false) => {
                match store.workspace_at(&root).await? {
                    // Inside a worktree of ours, that is the workspace, so it cannot be removed from under us.
                    Some(ours) if ours.worktree => {
                        (plan.site, plan.workspace) = (Site::Shared, ours)
                    }
                    _ => plan.workspace.repos.push(Repo::new(project, branch, head, None)),
                }
            }
            Some(location) => {
                let origin = match pull {
                    Some((start, seed)) => Origin::Start(start, seed),
                    None => {
                        let is_stacked = is_child
                            || store
                                .workspace_at(&location.root)
                                .await?
                                .is_some_and(|it| it.worktree);
                        let usual = settings.target.clone().filter(|_| !is_stacked);
                        self.find_start(new, &location, usual, &mut plan).await?
                    }
                };
                let below = plan.workspace.path.strip_prefix(&location.root).ok();
                if let Some(below) =
                    below.filter(|it| new.dir.is_none() && it.file_name().is_some())
                {
                    let message = format!(
                        "the agent starts at the worktree's root; `--dir {}` would start it where you are",
                        below.display()
                    );
                    plan.events.push(EventKind::notice("starts_at_root", message));
                }
                plan.site = Site::Worktree {
                    origin,
                    branch: new.branch.clone(),
                    dir: new
                        .dir
                        .as_ref()
                        .map(|dir| dir.iter().filter(|part| *part != ".").collect()),
                    settings,
                };
            }
        }
        Ok(plan)
    }

    /// The project's `usual` target gives way to any other that the request names.
    async fn find_start(
        &self,
        new: &NewSession,
        location: &Location,
        usual: Option<String>,
        plan: &mut Plan,
    ) -> Result<Origin> {
        let usual = usual.filter(|usual| new.base.as_ref().is_none_or(|base| base == usual));
        let (target, brings_changes) =
            (new.target.clone().or(usual), new.include_changes && !location.is_bare);
        if !new.include_changes && new.base.is_none() && target.is_none() && !location.is_bare {
            plan.leaves_changes_in = Some(location.root.clone());
        }
        // Uncommitted changes are changes to HEAD.
        let base = new.base.clone().or((brings_changes && target.is_some()).then(|| "HEAD".into()));
        let (start, warnings) =
            self.call(FindStart { location: location.clone(), base, target }).await?;
        plan.events.extend(warnings.into_iter().map(|it| EventKind::notice(&it.code, it.message)));
        let seed =
            if brings_changes { Seed::ChangesIn(location.root.clone()) } else { Seed::Nothing };
        Ok(Origin::Start(start, seed))
    }

    pub(super) async fn settings_for(
        &self,
        new: &NewSession,
        project: Option<&std::path::Path>,
    ) -> Result<RepoSettings> {
        let Some(project) = project else { return Ok(RepoSettings::default()) };
        let settings = self.call(ReadSettings { project: project.to_owned() }).await?;
        let by_default = self.shared.current_config().await?.auto_commit;
        Ok(RepoSettings {
            auto_commit: new.auto_commit.or(settings.auto_commit).or(Some(by_default)),
            ..settings
        })
    }

    /// The source itself has the last word, when the follow-up starts. This spares a session that
    /// could only fail.
    async fn source_to_follow(&self, id: &SessionId, agent: Option<&str>) -> Result<Session> {
        let source = self.shared.store.session(id).await?;
        let stored = self.shared.store.snapshot(id).await?;
        let name = &source.name;
        let (code, message) = match stored.session.moved_to {
            Some(to) => (
                Code::ConversationMoved,
                format!("session {to} has taken over the conversation of `{name}`"),
            ),
            None if agent.is_some_and(|agent| !agent.eq_ignore_ascii_case(&source.agent)) => (
                Code::InvalidRequest,
                format!("a follow-up of `{name}` has its agent, `{}`", source.agent),
            ),
            None if !stored.turns.is_empty() => {
                (Code::SessionActive, format!("`{name}` has a turn that has not ended"))
            }
            None if source.conversation_id.is_none() => {
                (Code::InvalidState, format!("`{name}` has no conversation yet"))
            }
            None => return Ok(source),
        };
        Err(Error::new(code, message))
    }

    async fn first_state(
        &self,
        new: &NewSession,
        source: Option<&Session>,
        agent: &str,
        is_here: bool,
    ) -> Result<Snapshot> {
        let turn = new.prompt.as_ref().map(|prompt| TurnRecord {
            number: 1,
            effort: Settings::effort_in(prompt),
            is_command: prompt.text().starts_with('/'),
            timeout: new.timeout,
            lent: new.overlay.is_some(),
            ..TurnRecord::default()
        });
        let mut session = SessionRecord {
            draft: new.draft && turn.is_some(),
            approve: match new.approve.or(source.map(|source| source.approve)) {
                Some(policy) => policy,
                None => self.shared.current_config().await?.approve,
            },
            begins_anew: new.fork.is_some(),
            follows: new.follow_up.clone(),
            ..SessionRecord::default()
        };
        session.counts.turns = turn.iter().count() as u32;
        let mut chosen =
            Settings::chosen(new.mode.clone(), new.model.clone(), new.settings.clone());
        if let Some(source) = source {
            let SessionRecord { settings, extras, tightening, place, .. } =
                self.shared.store.snapshot(&source.id).await?.session;
            (session.settings.options, session.extras) = (settings.options, extras);
            // The agent's own history of the conversation is there.
            session.place = place.filter(|_| new.follow_up.is_some());
            // A mode that it inherits gives way to a stricter policy. One that it is given does not.
            let is_stricter = tightening.is_some() || session.approve < source.approve;
            session.tightening = (is_stricter && chosen.mode.is_none()).then_some(1);
        }
        session
            .extras
            .add(&self.extras(is_here, new.add_dirs.clone(), new.instructions.clone()).await?);
        let same_agent = source.filter(|source| source.agent == agent);
        chosen.mode = chosen.mode.or(same_agent.and_then(|source| source.mode.clone()));
        chosen.model = chosen.model.or(same_agent.and_then(|source| source.model.clone()));
        // With a turn, the settings become the session's only once the agent has taken them.
        let mut turns: Vec<_> = turn.into_iter().collect();
        turns.first_mut().map_or(&mut session.settings, |turn| &mut turn.settings).update(&chosen);
        let inherited = source.filter(|_| new.context.is_empty()).map(|source| &source.context);
        let context = inherited.unwrap_or(&new.context).clone();
        Ok(Snapshot { session, context, turns, ..Snapshot::default() })
    }
}

impl Shared {
    /// `stem`, or that with a number if it is taken or has been `tried`.
    pub(super) async fn free_name(
        &self,
        stem: &str,
        placement: &str,
        tried: &[String],
    ) -> Result<String> {
        let short = model::head(stem, limits::NAME_BYTES - 8);
        let numbered = (2..10).map(|number| format!("{short}-{number}"));
        for name in [stem.to_owned()].into_iter().chain(numbered) {
            if !tried.contains(&name) && !self.is_name_taken(&name, placement).await? {
                return Ok(name);
            }
        }
        Ok(format!("{short}-{}", os::random_hex(3)?))
    }

    pub(super) async fn is_name_taken(&self, name: &str, placement: &str) -> Result<bool> {
        let found = self.store.find(Lookup::Reference(name)).await?;
        Ok(found.iter().any(|other| {
            !other.archived && other.placement == placement && other.name.eq_ignore_ascii_case(name)
        }))
    }
}

/// As [`model::check_name`], with a name that would do.
pub fn check_name(name: &str) -> Result<()> {
    model::check_name(name)
        .map_err(|error| error.with_hint(format!("try `{}`", slug(name, usize::MAX))))
}
