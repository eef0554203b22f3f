//! Sandboxes: what each is given, and the hosts that it may connect to.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
    sync::Arc,
    time::Duration,
};

use tokio::{task::JoinSet, time::timeout};

use super::{Host, Shared, unexpected};
use crate::{
    config::{accounts, node::Reach},
    lifecycle::{Connection, HostsChange, Passage, Reply, Request},
    model::{
        AllowedHosts, ChangeHosts, Code, Environment, Error, HostRule, ListSessions, Place, Result,
        SANDBOX_NODE, Secrets, Session, SessionId, SessionStatus, Workspace, limits,
        node::{Checkout, ReadSettings},
    },
    node::Tenant,
    os,
    sandbox::Ask,
    wire::{Channel, Reader},
};

/// The kind of note that allows a host for a project, under the project's path, a line end and the host.
const HOST_NOTE: &str = "host";
/// The questions from proxies that are worked on at once.
const ASKS: usize = 256;
/// The least time between two looks at a question, whose session may be streaming.
const PACE: Duration = Duration::from_millis(50);

fn prefix_of(project: &Path) -> String {
    format!("{}\n", project.display())
}

fn project_of(workspace: &Workspace) -> PathBuf {
    workspace.repos.first().map(|repo| repo.source.clone()).unwrap_or_default()
}

fn of_sessions(sessions: &[Session]) -> Vec<HostRule> {
    sessions.iter().flat_map(|it| &it.allow_hosts).filter_map(|rule| rule.parse().ok()).collect()
}

fn sorted_names(rules: impl IntoIterator<Item = HostRule>) -> Vec<String> {
    BTreeSet::from_iter(rules).into_iter().map(String::from).collect()
}

impl Host {
    /// The hosts that the session's sandbox may connect to.
    pub async fn allowed_hosts(&self, id: &SessionId) -> Result<AllowedHosts> {
        let (shared, workspace) = (&self.shared, self.confined_workspace(id).await?);
        let env = shared.environment_from(&shared.secrets.of(id)).await;
        let tenant = shared.tenant(&workspace, None, env).await?;
        let planned = shared.node.plan_sandbox(shared.current_config().await?, tenant).await?;
        let (grant, tenant) = planned.unwrap_or_default();
        // A host that has left the configuration passes until the agent next starts.
        let enforced = workspace.place.iter().flat_map(|it| shared.links.sandboxes.hosts(&it.id));
        let left = enforced.filter(|it| !grant.hosts.contains(it) && !tenant.allowed.contains(it));
        Ok(AllowedHosts {
            session: sorted_names(of_sessions(&shared.sessions_in(&workspace.id).await?)),
            project: sorted_names(shared.project_hosts(&project_of(&workspace)).await?),
            configured: sorted_names(left.chain(tenant.configured.iter().cloned())),
            default: sorted_names(grant.hosts),
        })
    }

    /// Allows hosts, or takes that back. It holds from the next connection on.
    pub async fn change_hosts(&self, id: &SessionId, how: ChangeHosts) -> Result<AllowedHosts> {
        let (allow, remove) = (HostRule::parse_all(&how.allow)?, HostRule::parse_all(&how.remove)?);
        let (workspace, present) =
            (self.confined_workspace(id).await?, self.allowed_hosts(id).await?);
        let is_removable =
            |rule: &String| present.session.contains(rule) || present.project.contains(rule);
        if let Some(rule) =
            sorted_names(remove.clone()).into_iter().find(|rule| !is_removable(rule))
        {
            let message = format!("no person has allowed `{rule}` for this session or its project");
            return Err(Error::new(Code::NotFound, message)
                .with_hint("name it as `hostler hosts` lists it"));
        }
        let (allow, allowed_by_project) =
            if how.project { (Vec::new(), allow) } else { (allow, Vec::new()) };
        let (shared, session) = (self.shared.clone(), id.clone());
        let change = HostsChange { allow, allowed_by_project, remove, withdraws_all: false };
        self.shared
            .uncancellable(async move { shared.change_hosts(&session, &workspace, change).await })
            .await?;
        self.allowed_hosts(id).await
    }

    async fn confined_workspace(&self, id: &SessionId) -> Result<Workspace> {
        let header = self.shared.store.header(id).await?;
        if !header.workspace.is_sandboxed() {
            let error =
                Error::new(Code::InvalidState, format!("`{}` is in no sandbox", header.name));
            return Err(error
                .with_hint(format!("`hostler move {} --to sandbox` puts it in one", header.name)));
        }
        self.shared.check_has_allow_list().await.map(|()| header.workspace)
    }
}

impl Shared {
    pub(super) async fn check_has_allow_list(&self) -> Result<()> {
        match self.links.entry(SANDBOX_NODE).await?.reach {
            Reach::Sandbox(_) => Ok(()),
            _ => Err(Error::invalid(
                "here a sandbox is a container, whose network has no allow-list",
            )),
        }
    }

    async fn sessions_in(&self, workspace: &str) -> Result<Vec<Session>> {
        self.every(ListSessions {
            workspace: Some(workspace.to_owned()),
            ..ListSessions::default()
        })
        .await
    }

    async fn project_hosts(&self, project: &Path) -> Result<Vec<HostRule>> {
        let notes = self.store.notes(HOST_NOTE, &prefix_of(project)).await?;
        Ok(notes.into_iter().filter_map(|(_, rule)| serde_json::from_value(rule).ok()).collect())
    }

    /// `scratch` is the worktree of a check of the workspace.
    async fn tenant(
        &self,
        workspace: &Workspace,
        scratch: Option<Checkout>,
        env: Environment,
    ) -> Result<Tenant> {
        let (sessions, project) = (self.sessions_in(&workspace.id).await?, project_of(workspace));
        let mut configured = match self.links.entry(SANDBOX_NODE).await?.reach {
            Reach::Sandbox(confinement) => confinement.allow_hosts,
            _ => Vec::new(),
        };
        // A file that is not trusted allows nothing.
        let settings =
            self.node.at_home(ReadSettings { project: project.clone() }, env.clone()).await;
        configured.extend(HostRule::parse_all(&settings.unwrap_or_default().allow_hosts)?);
        Ok(Tenant {
            agents: sessions
                .iter()
                .filter(|_| scratch.is_none())
                .map(|it| it.agent.clone())
                .collect(),
            checkout: scratch.or(workspace.own_worktree().ok()),
            allowed: [of_sessions(&sessions), self.project_hosts(&project).await?].concat(),
            configured,
            env,
        })
    }

    /// Gives a new place what it needs, if it is a sandbox.
    pub(super) async fn equip_new(
        self: &Arc<Self>,
        place: &Place,
        (workspace, scratch): (Option<&Workspace>, Option<Checkout>),
        env: &Environment,
    ) -> Result<()> {
        if place.node != SANDBOX_NODE {
            return Ok(());
        }
        self.answer_proxies().await?;
        let tenant = match workspace {
            Some(workspace) => self.tenant(workspace, scratch, env.clone()).await?,
            None => Tenant { env: env.clone(), ..Tenant::default() },
        };
        self.node.equip_sandbox(place, self.current_config().await?, tenant, None).await
    }

    /// The agent, its login or the configuration may have changed since the sandbox was made.
    pub(super) async fn equip_for_launch(
        &self,
        workspace: &Workspace,
        agent: &str,
        env: &Environment,
    ) -> Result<()> {
        let Some(place) = workspace.ready_place().filter(|_| workspace.is_sandboxed()) else {
            return Ok(());
        };
        let tenant = self.tenant(workspace, None, env.clone()).await?;
        self.node.equip_sandbox(place, self.current_config().await?, tenant, Some(agent)).await
    }

    /// Applies a change that was asked of `session`, wherever it has an effect.
    pub(super) async fn change_hosts(
        self: &Arc<Self>,
        session: &SessionId,
        workspace: &Workspace,
        change: HostsChange,
    ) -> Result<()> {
        let project = project_of(workspace);
        if self.project_hosts(&project).await?.len() + change.allowed_by_project.len()
            > limits::HOSTS
        {
            return Err(Error::invalid(format!("a project has at most {} hosts", limits::HOSTS)));
        }
        for (rules, is_allowed) in [(&change.allowed_by_project, true), (&change.remove, false)] {
            for rule in rules.iter().map(HostRule::to_string) {
                let key = prefix_of(&project) + &rule;
                self.store.put_note(HOST_NOTE, &key, is_allowed.then(|| rule.into())).await?;
            }
        }
        let mut sessions = self.every(ListSessions::default()).await?;
        sessions.retain(|it| it.sandbox && project_of(&it.workspace) == project);
        for other in &sessions {
            let mut own = change.clone();
            own.allow.retain(|_| other.id == *session);
            own.remove.retain(|_| other.workspace.id == workspace.id);
            if !own.allow.is_empty() || !own.remove.is_empty() || !other.pending.is_empty() {
                self.request(&other.id, Request::Hosts(own)).await?;
            }
        }
        for workspace in sessions.iter().map(|it| &it.workspace) {
            let Some(place) = &workspace.place else { continue };
            // Of two changes at once, the one that writes last may have read first.
            let mut written = None;
            while let allowed = [
                of_sessions(&self.sessions_in(&workspace.id).await?),
                self.project_hosts(&project).await?,
            ]
            .concat()
                && written.replace(allowed.clone()).as_ref() != Some(&allowed)
            {
                self.links.sandboxes.allow(&place.id, allowed).await?;
            }
        }
        Ok(())
    }

    /// Answers the proxies' questions from now on.
    pub(super) async fn answer_proxies(self: &Arc<Self>) -> Result<()> {
        let listen = async || {
            let (listener, shared) = (self.links.sandboxes.listen()?, self.clone());
            self.tasks.spawn_until_end(async move {
                let mut asks = JoinSet::new();
                loop {
                    tokio::select! {
                        Some(_) = asks.join_next() => {}
                        accepted = listener.accept(), if asks.len() < ASKS => match accepted {
                            Ok((stream, _)) => {
                                let channel = Channel::new(stream, "a proxy", Arc::new(()));
                                asks.spawn(shared.clone().answer_proxy(channel));
                            }
                            Err(_) => tokio::time::sleep(PACE).await,
                        },
                    }
                }
            });
            Ok(())
        };
        self.answers_proxies.get_or_try_init(listen).await.copied()
    }

    async fn answer_proxy(self: Arc<Self>, mut channel: Channel) -> Result<()> {
        let ask = channel.reader.receive().await?;
        match self.decide(ask, &mut channel.reader).await {
            // The proxy asks the next daemon.
            Err(error) if error.code == Code::DaemonUnavailable => Ok(()),
            verdict => channel.writer.send(&verdict).await,
        }
    }

    async fn decide(
        self: &Arc<Self>,
        Ask { workspace, to, name }: Ask,
        proxy: &mut Reader,
    ) -> Result<()> {
        let refuse = |why: &str| Error::new(Code::Forbidden, why);
        let mut changes = Host::borrowing(self, Secrets::default()).changes();
        let workspace = self.store.workspace(&workspace).await?;
        let is_quiet = to.is_in(&HostRule::parse_all(&accounts::QUIET_HOSTS)?);
        let connection = Connection { to: to.clone(), name, is_quiet };
        loop {
            let env = self.environment_from(&Secrets::default()).await;
            let Tenant { configured, allowed, .. } = self.tenant(&workspace, None, env).await?;
            if to.is_in(configured.iter().chain(&allowed)) {
                return Ok(());
            }
            // Nothing tells whose connection it is, so it goes to the likeliest session.
            let is_asked =
                |it: &Session| it.pending.iter().any(|it| it.host == Some(to.to_string()));
            let likelihood =
                |it: &Session| (is_asked(it), it.status == SessionStatus::Running, it.updated_at);
            let session = self.sessions_in(&workspace.id).await?.into_iter().max_by_key(likelihood);
            let session = session.ok_or_else(|| refuse("it has no session"))?.id;
            let until = match self.request(&session, Request::Connect(connection.clone())).await? {
                Reply::Passage(Passage::Allowed) => return Ok(()),
                Reply::Passage(Passage::Refused) => {
                    return Err(refuse("it is not on the allow-list"));
                }
                Reply::Passage(Passage::Asked(until)) => until,
                other => return Err(unexpected(&other)),
            };
            let changed = async {
                while !changes.next().await?.contains(&session) {}
                tokio::time::sleep(PACE).await;
                Ok::<_, Error>(())
            };
            let asked = |_| refuse("a person has been asked, and has not answered yet");
            tokio::select! {
                biased;
                // The proxy's client has disconnected, and must not use up a one-time answer.
                gone = proxy.receive() => return gone,
                changed = timeout(until.since(os::now()), changed) => changed.map_err(asked)??,
            }
        }
    }
}
