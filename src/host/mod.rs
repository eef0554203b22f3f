//! The host: one task per session that has something going on, carrying out its lifecycle's effects.

mod actor;
mod authority;
mod browse;
mod builder;
mod changes;
mod create;
mod effects;
mod environments;
mod export;
mod follow;
mod gate;
mod history;
mod import;
mod mcp_servers;
mod registry;
mod runs;
mod services;
mod site;
mod turns;
mod weak_map;
mod work;

use std::{
    fs::File,
    path::Path,
    sync::{Arc, Mutex},
};

use async_trait::async_trait;
use tokio::{
    sync::{Semaphore, watch},
    task::JoinSet,
};

#[cfg(feature = "cli")]
pub(crate) use self::authority::CREDENTIAL_VARIABLE;
use self::{
    authority::Credentials, environments::Environments, gate::Gate, registry::Registry,
    weak_map::WeakMap,
};
pub use self::{
    authority::Scope,
    builder::HostBuilder,
    changes::{Changes, Load},
    follow::Follower,
    gate::Disconnected,
};
use crate::{
    config::Config,
    driver::Driver,
    home::Home,
    keeper::Keepers,
    lifecycle::{Reply, Request, Rules},
    model::{
        Code, Environment, Error, Event, EventKind, ListSessions, Page, Placement, Result, Session,
        SessionId, nearest, record::Header,
    },
    os::lock,
    prepare::Preparer,
    store::{Candidate, Lookup, Store},
    workspace::{self, Git},
};

/// Does more after each turn that reached the agent, once Hostler's own checkpoint is made.
///
/// The workspace's next launch waits for it, and a stop does not.
#[async_trait]
pub trait Checkpointer: Send + Sync + 'static {
    /// Turn number `turn` of `session` has ended.
    async fn after_turn(&self, session: &Header, turn: u32);
}

/// Runs the sessions of one [`Home`]. Clones share it.
///
/// A request goes on even if its future is dropped. Dropping the last clone leaves the runs to the
/// next host, as [`detach`](Self::detach) does; [`shutdown`](Self::shutdown) ends them.
#[derive(Clone)]
pub struct Host {
    shared: Arc<Shared>,
    /// None in the host's own chores, which must not keep it alive.
    _owner: Option<Arc<Owner>>,
}

struct Owner(Arc<Shared>);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.abandon();
    }
}

struct Shared {
    home: Home,
    home_lock: Mutex<Option<File>>,
    rules: Rules,
    /// As it was at the start.
    config: Config,
    /// It came from the home's file, so some of it is read again at each use.
    rereads_config: bool,

    store: Arc<dyn Store>,
    driver: Arc<dyn Driver>,
    preparer: Arc<dyn Preparer>,
    checkpointer: Option<Arc<dyn Checkpointer>>,

    /// Named by session: a session has one script at a time.
    scripts: Keepers,
    services: Keepers,
    /// What goes on for as long as the host has its home.
    chores: Mutex<JoinSet<()>>,

    registry: Registry,
    credentials: Credentials,
    environments: Environments,
    /// One permit for each turn that may run.
    places: Arc<Semaphore>,
    /// By workspace id.
    gates: WeakMap<String, Gate>,
    /// Rung after each of a session's commits.
    bells: WeakMap<SessionId, watch::Sender<()>>,
    watchers: changes::Watchers,
    /// Held by a session's commit in flight, which can outlive the session's task.
    commits: WeakMap<SessionId, tokio::sync::Mutex<()>>,
    locks: WeakMap<Lock, tokio::sync::Mutex<()>>,
}

/// What is done by one task at a time. Where several are held, they are taken in this order.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Lock {
    /// Landing work in the project with this placement key.
    Merges(String),
    /// Adding, archiving or restoring a session of the project with this placement key.
    Project(String),
    /// Rewinding a session.
    History(SessionId),
    /// Running a workspace's set-up.
    Setup(String),
    /// Saving or committing a workspace's files.
    Files(String),
    /// Starting or ending a workspace's services.
    Services(String),
    /// Changing a workspace's record.
    Record(String),
}

impl Shared {
    async fn hold(&self, lock: Lock) -> tokio::sync::OwnedMutexGuard<()> {
        self.locks.get(&lock).lock_owned().await
    }

    fn current_config(&self) -> Result<Config> {
        match self.rereads_config {
            true => Config::load(self.home.config_file()),
            false => Ok(self.config.clone()),
        }
    }

    /// Git in `dir`, with a session's environment or else the host's.
    async fn git(&self, dir: &Path, session: Option<&SessionId>) -> Git {
        Git::new(dir, &self.environments.of(session).await.0).within(self.config.git_timeout)
    }

    fn chore(&self, chore: impl Future<Output = ()> + Send + 'static) {
        let mut chores = lock(&self.chores);
        while chores.try_join_next().is_some() {}
        if !self.registry.is_closed() {
            chores.spawn(chore);
        }
    }

    /// Every page of a listing.
    async fn every(&self, mut query: ListSessions) -> Result<Vec<Session>> {
        let mut all = Vec::new();
        loop {
            let page = self.store.sessions(&query).await?;
            all.extend(page.items);
            query.after = page.next;
            if page.next.is_none() {
                return Ok(all);
            }
        }
    }

    /// Adds to a session's transcript, if it can.
    async fn tell(self: &Arc<Self>, id: &SessionId, turn: Option<u32>, kind: EventKind) {
        let _ = self.request(id, Request::Tell { turn, kind: Box::new(kind) }).await;
    }

    /// Ends every task where it stands, as a crash would.
    fn abandon(&self) {
        self.registry.abandon();
        lock(&self.chores).abort_all();
    }
}

fn unexpected(reply: &Reply) -> Error {
    Error::new(Code::Internal, format!("the session gave an unexpected answer: {reply:?}"))
}

/// Runs work of several steps to its end, even if the caller goes away.
async fn to_the_end<T: Send + 'static>(
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    tokio::spawn(work).await.map_err(|error| Error::new(Code::Internal, error.to_string()))?
}

impl Host {
    /// The home that it serves.
    pub fn home(&self) -> &Home {
        &self.shared.home
    }

    /// The configuration as it was when the host started.
    pub fn config(&self) -> &Config {
        &self.shared.config
    }

    /// For the notes of the layers above.
    #[cfg(feature = "server")]
    pub(crate) fn store(&self) -> &dyn Store {
        &*self.shared.store
    }

    /// A session with its turns and runs.
    pub async fn session(&self, id: &SessionId) -> Result<Session> {
        self.shared.store.session(id).await
    }

    /// Sessions without their turns and runs, newest first.
    pub async fn sessions(&self, query: &ListSessions) -> Result<Page<Session>> {
        self.shared.store.sessions(query).await
    }

    /// At most `limit` stored events after the cursor `after`.
    pub async fn events(&self, id: &SessionId, after: u64, limit: usize) -> Result<Page<Event>> {
        self.shared.store.events(id, after, limit).await
    }

    /// The placement of a session created in `cwd`.
    pub async fn placement(&self, cwd: &Path) -> Result<Placement> {
        let git = self.shared.git(&workspace::directory(cwd)?, None).await;
        Ok(Placement::of(workspace::locate(&git).await?.map(|checkout| checkout.project)))
    }

    /// The session that `reference` means: an id, a name, or the start of an id, in that order.
    /// Where projects share a name, that of `cwd` wins.
    pub async fn resolve(&self, reference: &str, cwd: Option<&Path>) -> Result<SessionId> {
        self.choose(reference, Lookup::Reference(reference), cwd).await
    }

    /// As [`resolve`](Self::resolve), but an archived or removed session wins.
    pub async fn resolve_shelved(&self, reference: &str, cwd: Option<&Path>) -> Result<SessionId> {
        match self.choose(reference, Lookup::Shelved(reference), cwd).await {
            Err(error) if error.code == Code::NotFound => self.resolve(reference, cwd).await,
            found => found,
        }
    }

    async fn choose(
        &self,
        reference: &str,
        lookup: Lookup<'_>,
        cwd: Option<&Path>,
    ) -> Result<SessionId> {
        let mut found = match reference {
            "" => Vec::new(),
            _ => self.shared.store.find(lookup).await?,
        };
        narrow(&mut found, |candidate| candidate.id.as_str() == reference);
        narrow(&mut found, |candidate| candidate.name.eq_ignore_ascii_case(reference));
        if let Some(cwd) = cwd.filter(|_| found.len() > 1)
            && let Ok(here) = self.placement(cwd).await
        {
            narrow(&mut found, |candidate| candidate.placement == here.key);
        }
        narrow(&mut found, |candidate| !candidate.archived);
        // Archived sessions can share a name, and then it means the newest.
        found.reverse();
        found.dedup_by(|older, newer| {
            older.name.eq_ignore_ascii_case(&newer.name) && older.placement == newer.placement
        });
        match found.as_slice() {
            [only] => Ok(only.id.clone()),
            [] => {
                let recent = self.sessions(&ListSessions::default()).await?.items;
                let hint =
                    match nearest(reference, recent.iter().map(|session| session.name.as_str())) {
                        Some(name) => format!("did you mean `{name}`?"),
                        None => "`hostler ls --all` lists them".to_owned(),
                    };
                Err(Error::new(Code::NotFound, format!("there is no session `{reference}`"))
                    .with_hint(hint))
            }
            several => {
                let ids: Vec<_> =
                    several.iter().take(8).map(|candidate| candidate.id.as_str()).collect();
                let message = format!("`{reference}` fits {} sessions", several.len());
                Err(Error::new(Code::Ambiguous, message)
                    .with_hint(format!("use an id: {}", ids.join(", "))))
            }
        }
    }

    /// The environment of a session that has none of its own.
    pub async fn environment(&self) -> Environment {
        self.shared.environments.of(None).await.0
    }

    /// The environment that a session's launches, and its children's, are prepared from.
    #[cfg(feature = "server")]
    pub(crate) async fn environment_of(&self, id: &SessionId) -> Environment {
        self.shared.environments.of(Some(id)).await.0
    }

    /// The sessions that have a run, or work still to do.
    pub(crate) async fn busy_sessions(&self) -> Result<Vec<SessionId>> {
        let busy = self.shared.store.find(Lookup::Busy).await?;
        Ok(busy.into_iter().map(|candidate| candidate.id).collect())
    }

    /// Whether no session has a run or work to do, and no service runs.
    #[cfg(feature = "server")]
    pub(crate) async fn is_unused(&self) -> Result<bool> {
        let mut busy = false;
        for id in self.busy_sessions().await? {
            // A shutdown waits for a checkpoint, so that alone is no reason to stay.
            let stored = self.shared.store.snapshot(&id).await?;
            busy |= stored.session.unsaved.is_none()
                || stored.run.is_some()
                || !stored.turns.is_empty();
        }
        Ok(!busy && !self.shared.has_running_service())
    }

    /// Ends every run, script and service, then lets go of the home. Queued turns stay queued, for the next host.
    ///
    /// An error is that of a run that could not be confirmed gone. The next host tries again.
    pub async fn shutdown(&self) -> Result<()> {
        let tell = |id: &SessionId| self.shared.request(id, Request::Shutdown);
        // A session that could not be loaded has a run and no task.
        let open_runs = self.shared.store.open_runs().await.unwrap_or_default();
        let is_first_call = !self.shared.registry.is_closed();
        let mut closing: Vec<_> =
            open_runs.iter().filter(|_| is_first_call).map(|(id, _)| tell(id)).collect();
        closing.extend(self.shared.registry.close(tell));
        let (scripts, services) = (&self.shared.scripts, &self.shared.services);
        let (scripts, services) = tokio::join!(scripts.end_jobs(""), services.end_jobs(""));
        let mut outcome = scripts.and(services);
        for closed in closing {
            let closed = closed.await.map(drop);
            let is_beyond_help =
                |error: &Error| matches!(error.code, Code::NotFound | Code::RunQuarantined);
            outcome = outcome.and(
                closed.or_else(|error| if is_beyond_help(&error) { Ok(()) } else { Err(error) }),
            );
        }
        self.detach().await;
        outcome
    }

    /// Lets go of the home and leaves the runs going, for the next host to adopt.
    pub async fn detach(&self) {
        self.shared.abandon();
        self.shared.registry.quiet().await;
        lock(&self.shared.home_lock).take();
        self.shared.bells.for_each(|bell| bell.send_replace(()));
        self.shared.watchers.tell(None);
    }
}

/// Keeps only the preferred candidates, if there are any.
fn narrow(candidates: &mut Vec<Candidate>, is_preferred: impl Fn(&Candidate) -> bool) {
    if candidates.iter().any(&is_preferred) {
        candidates.retain(is_preferred);
    }
}
