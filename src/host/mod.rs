//! The host: one task per session that has something going on, carrying out its lifecycle's effects.

mod actor;
mod authority;
mod builder;
mod create;
mod effects;
mod environments;
mod follow;
mod gate;
mod history;
mod registry;
mod remove;
mod runs;
mod turns;
mod weak_map;

use std::{
    fs::File,
    path::Path,
    sync::{Arc, Mutex, MutexGuard, PoisonError},
};

use async_trait::async_trait;
use tokio::sync::{Semaphore, watch};

#[cfg(feature = "cli")]
pub(crate) use self::authority::CREDENTIAL_VARIABLE;
use self::{
    authority::Credentials, environments::Environments, gate::Gate, registry::Registry,
    weak_map::WeakMap,
};
pub use self::{authority::Scope, builder::HostBuilder, follow::Follower, gate::Disconnected};
use crate::{
    driver::Driver,
    home::Home,
    lifecycle::{Reply, Request, Rules},
    model::{
        ApprovalPolicy, Code, Diff, Environment, Error, Event, ListSessions, Page, Placement,
        Result, Session, SessionId, nearest, record::Header,
    },
    prepare::Preparer,
    store::{Candidate, Lookup, Store},
    workspace::{self, Git},
};

/// Saves a workspace's files after each turn that reached the agent.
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
    _owner: Arc<Owner>,
}

struct Owner(Arc<Shared>);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.registry.abandon();
    }
}

struct Shared {
    home: Home,
    home_lock: Mutex<Option<File>>,
    rules: Rules,
    default_policy: ApprovalPolicy,

    store: Arc<dyn Store>,
    driver: Arc<dyn Driver>,
    preparer: Arc<dyn Preparer>,
    checkpointer: Option<Arc<dyn Checkpointer>>,

    registry: Registry,
    credentials: Credentials,
    environments: Environments,
    /// One permit for each turn that may run.
    places: Arc<Semaphore>,
    /// By workspace id.
    gates: WeakMap<String, Gate>,
    /// Rung after each of a session's commits.
    bells: WeakMap<SessionId, watch::Sender<()>>,
    /// Held by a session's commit in flight, which can outlive the session's task.
    commits: WeakMap<SessionId, tokio::sync::Mutex<()>>,
    /// By placement key. Held while a session or a worktree is added or removed.
    projects: WeakMap<String, tokio::sync::Mutex<()>>,
}

/// Nothing that is done under these locks can leave their data half changed.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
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
        let git =
            Git::new(&workspace::directory(cwd)?, &self.shared.environments.for_git(None).await);
        Ok(Placement::of(workspace::locate(&git).await?.map(|checkout| checkout.project)))
    }

    /// The session that `reference` means: an id, a name, or the start of an id, in that order.
    /// Where projects share a name, that of `cwd` wins.
    pub async fn resolve(&self, reference: &str, cwd: Option<&Path>) -> Result<SessionId> {
        let mut found = match reference {
            "" => Vec::new(),
            _ => self.shared.store.find(Lookup::Reference(reference)).await?,
        };
        narrow(&mut found, |candidate| candidate.id.as_str() == reference);
        narrow(&mut found, |candidate| candidate.name.eq_ignore_ascii_case(reference));
        if let Some(cwd) = cwd.filter(|_| found.len() > 1)
            && let Ok(here) = self.placement(cwd).await
        {
            narrow(&mut found, |candidate| candidate.placement == here.key);
        }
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

    /// The session's changes, committed or not.
    pub async fn diff(&self, id: &SessionId) -> Result<Diff> {
        let workspace = self.shared.store.header(id).await?.workspace;
        let git = Git::new(&workspace.path, &self.shared.environments.for_git(Some(id)).await);
        workspace::diff(&git, &workspace).await
    }

    /// The environment of a session that has none of its own.
    pub async fn environment(&self) -> Environment {
        self.shared.environments.of(None).await.0
    }

    /// The sessions that have a run, or work still to do.
    pub async fn busy_sessions(&self) -> Result<Vec<SessionId>> {
        let busy = self.shared.store.find(Lookup::Busy).await?;
        Ok(busy.into_iter().map(|candidate| candidate.id).collect())
    }

    /// Ends every run, then lets go of the home. Queued turns stay queued, for the next host.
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
        let mut outcome = Ok(());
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
        self.shared.registry.abandon();
        self.shared.registry.quiet().await;
        lock(&self.shared.home_lock).take();
        self.shared.bells.for_each(|bell| bell.send_replace(()));
    }
}

/// Keeps only the preferred candidates, if there are any.
fn narrow(candidates: &mut Vec<Candidate>, is_preferred: impl Fn(&Candidate) -> bool) {
    if candidates.iter().any(&is_preferred) {
        candidates.retain(is_preferred);
    }
}
