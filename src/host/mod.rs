//! The host: it carries out what the session machines and the coordinator decide, through the ports.

mod actor;
mod answers;
mod attempts;
mod authority;
mod browse;
mod budgets;
mod builder;
mod changes;
mod control;
mod create;
mod diffs;
mod effects;
mod execute;
mod export;
mod follow;
mod goals;
mod handles;
mod history;
mod import;
mod inbox;
mod login;
mod lookup;
mod mcp_servers;
mod needs;
mod nodes;
mod operations;
mod places;
mod placing;
mod recovery;
mod registry;
mod remotes;
mod runs;
mod sandboxes;
mod schedules;
mod search;
mod secrets;
mod services;
mod shutdown;
mod topic;
mod turns;
mod usage;
pub(crate) mod weak_map;
mod work_state;

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering},
};

use async_trait::async_trait;
use tokio::sync::watch;

#[cfg(feature = "cli")]
pub(crate) use self::{authority::CREDENTIAL_VARIABLE, secrets::URL_VARIABLE};
use self::{
    authority::Credentials, control::Control, registry::Registry, secrets::SecretStore,
    weak_map::WeakMap,
};
pub use self::{
    authority::Scope,
    builder::HostBuilder,
    changes::{Changes, Load},
    export::Export,
    follow::Follower,
    handles::{RunsHandle, TranscriptHandle, TurnsHandle, WorkspaceHandle},
    operations::Operations,
    runs::Disconnected,
    schedules::Schedules,
};
use crate::{
    config::{Config, CurrentConfig},
    driver::{Driver, NodeDriver},
    forge::Forge,
    home::{Home, HomeLock},
    lifecycle::{Reply, Request, Rules},
    link::Links,
    model::{
        Code, Environment, Error, Event, EventKind, ListSessions, Page, Result, Secrets, Session,
        SessionId,
        forge::ForgeCall,
        node::{Answer, Call, NodeCall},
        record::Header,
    },
    node::{CallContext, Nodes},
    os::{lock, tasks::Tasks},
    prepare::Preparer,
    store::Store,
};

/// Does more after each turn that reached the agent, once Hostler's own checkpoint is made.
///
/// The workspace's next launch waits for it, for at most `script_timeout`, and a stop does not.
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
    /// The values that come with each request through this handle.
    offered: Secrets,
    /// None in the host's own tasks, which must not keep it alive.
    _owner: Option<Arc<Owner>>,
}

struct Owner(Arc<Shared>);

impl Drop for Owner {
    fn drop(&mut self) {
        self.0.halt();
    }
}

struct Shared {
    home: Home,
    /// None once the home is released.
    home_lock: Mutex<Option<HomeLock>>,
    rules: Rules,
    /// Whether anyone takes notifications. Otherwise their announcements are not stored.
    announces: AtomicBool,
    /// As it was at the start.
    config: Config,
    current_config: Arc<CurrentConfig>,

    store: Arc<dyn Store>,
    driver: Arc<dyn Driver>,
    preparer: Arc<dyn Preparer>,
    node: Nodes,
    node_driver: NodeDriver,
    links: Arc<Links>,
    /// Set once the sandboxes' proxies have someone to ask.
    answers_proxies: tokio::sync::OnceCell<()>,
    forge: Arc<dyn Forge>,
    checkpointer: Option<Arc<dyn Checkpointer>>,

    tasks: Tasks,
    registry: Registry,
    control: Control,
    credentials: Credentials,
    secrets: SecretStore,
    /// For those who follow one session: changed after each of its commits.
    commit_signals: WeakMap<SessionId, watch::Sender<()>>,
    watchers: changes::Watchers,
}

impl Shared {
    async fn current_config(&self) -> Result<Arc<Config>> {
        self.current_config.get().await
    }

    fn announces(&self) -> bool {
        self.announces.load(Ordering::Acquire)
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
        let told = self.request(id, Request::Tell { turn, kind: Box::new(kind), key: None }).await;
        log_failure("add to the transcript", told);
    }

    /// Wakes those who follow the session, or watch all of them.
    fn announce_commit(&self, id: &SessionId) {
        self.commit_signals.get(id).send_replace(());
        self.watchers.tell(Some(id));
    }

    /// Runs `work` even if the caller goes away. It is dropped only when the host halts.
    fn uncancellable<T: Send + 'static, F: Future<Output = Result<T>> + Send + 'static>(
        &self,
        work: F,
    ) -> impl Future<Output = Result<T>> + use<T, F> {
        let tasks = self.tasks.clone();
        let task = self.tasks.spawn(async move {
            tokio::select! {
                biased;
                result = work => result,
                () = tasks.ending() => Err(Error::shutting_down()),
            }
        });
        async { task.await.map_err(|panic| Error::new(Code::Internal, panic.to_string()))? }
    }

    /// A call that is no step of an operation. If the caller goes away it is interrupted, and ends
    /// its processes in the background.
    async fn call<C: NodeCall>(self: &Arc<Self>, call: C, env: Environment) -> Result<C::Answer> {
        self.call_in(call, CallContext { env, ..CallContext::default() }).await
    }

    async fn call_in<C: NodeCall>(
        self: &Arc<Self>,
        call: C,
        context: CallContext,
    ) -> Result<C::Answer> {
        C::unpack(self.call_on_task(call.into(), context).await?)
    }

    /// Not generic, so that the task is compiled once for every type of call.
    async fn call_on_task(self: &Arc<Self>, call: Call, context: CallContext) -> Result<Answer> {
        let context = CallContext { interrupt: self.tasks.child_token(), ..context };
        let (shared, _interrupts) = (self.clone(), context.interrupt.clone().drop_guard());
        let answer = self.tasks.spawn(async move { shared.call_node(call, context).await }).await;
        answer.map_err(|panic| Error::new(Code::Internal, panic.to_string()))?
    }
}

fn unexpected(reply: &Reply) -> Error {
    Error::new(Code::Internal, format!("the session gave an unexpected answer: {reply:?}"))
}

/// For a failure that must not stop what is going on. `what` is as in "could not …".
fn log_failure<T>(what: &str, result: Result<T>) -> Option<T> {
    result.inspect_err(|error| tracing::warn!("could not {what}: {error}")).ok()
}

impl Host {
    /// A handle for the host's own tasks.
    fn borrowing(shared: &Arc<Shared>, offered: Secrets) -> Self {
        Self { shared: shared.clone(), offered, _owner: None }
    }

    /// Calls the node with the caller's environment, or else the host's.
    async fn call<C: NodeCall>(&self, call: C) -> Result<C::Answer> {
        self.shared.call(call, self.environment().await).await
    }

    /// Calls a forge with the caller's environment, or else the host's.
    async fn ask_forge<C: ForgeCall>(&self, call: C) -> Result<C::Answer> {
        let (env, interrupt) = (self.environment().await, self.shared.tasks.child_token());
        let (context, config) = (
            CallContext { env, interrupt, ..CallContext::default() },
            self.shared.current_config().await?,
        );
        C::unpack(self.shared.forge.call(call.into(), context, &config).await?)
    }

    /// Calls the node with a session's environment.
    async fn call_for<C: NodeCall>(&self, id: &SessionId, call: C) -> Result<C::Answer> {
        self.shared.call(call, self.environment_of(id).await).await
    }

    /// Posts a request with the values that this handle offers. The answer may be awaited.
    fn request(
        &self,
        id: &SessionId,
        request: Request,
    ) -> impl Future<Output = Result<Reply>> + use<> {
        self.shared.request_with(id, request, self.offered.clone())
    }

    /// The home that it serves.
    pub fn home(&self) -> &Home {
        &self.shared.home
    }

    /// The configuration as it was when the host started.
    pub fn config(&self) -> &Config {
        &self.shared.config
    }

    /// The connections that programs on other nodes make. Only the first caller gets them.
    #[cfg(feature = "server")]
    pub(crate) fn take_node_connections(
        &self,
    ) -> Option<tokio::sync::mpsc::Receiver<crate::link::NodeConnection>> {
        self.shared.links.take_connections()
    }

    #[cfg(feature = "server")]
    pub(crate) fn is_announcing(&self) -> bool {
        self.shared.announces()
    }

    /// Someone has subscribed to notifications.
    #[cfg(feature = "server")]
    pub(crate) fn start_announcing(&self) {
        self.shared.announces.store(true, Ordering::Release);
    }

    /// For the notes of the layers above.
    #[cfg(feature = "server")]
    pub(crate) fn store(&self) -> &dyn Store {
        &*self.shared.store
    }

    /// A session with its turns and runs.
    pub async fn session(&self, id: &SessionId) -> Result<Session> {
        let mut session = self.shared.store.session(id).await?;
        self.shared.add_live_state(std::slice::from_mut(&mut session));
        Ok(session)
    }

    /// Sessions without their turns and runs, newest first. It runs no git and changes nothing.
    pub async fn sessions(&self, query: &ListSessions) -> Result<Page<Session>> {
        if query.id.is_none() {
            self.shared.settle_before_read(query.placement.as_deref()).await;
        }
        let mut page = self.shared.store.sessions(query).await?;
        self.shared.add_live_state(&mut page.items);
        Ok(page)
    }

    /// At most `limit` stored events after the cursor `after`.
    pub async fn events(&self, id: &SessionId, after: u64, limit: usize) -> Result<Page<Event>> {
        self.shared.store.events(id, after, limit).await
    }

    /// The sessions that have a run, or work still to do.
    #[cfg(feature = "server")]
    pub(crate) async fn busy_sessions(&self) -> Result<Vec<SessionId>> {
        let busy = self.shared.store.find(crate::store::Lookup::Busy).await?;
        Ok(busy.into_iter().map(|candidate| candidate.id).collect())
    }

    /// Whether no session has a run or work to do, no operation is in progress and no service runs.
    #[cfg(feature = "server")]
    pub(crate) async fn is_unused(&self) -> Result<bool> {
        use crate::model::{OperationKind, node::HasRunningService};
        // A shutdown waits for a checkpoint, so that alone is no reason to stay.
        let mut busy = self.schedules().list().iter().any(|schedule| !schedule.paused)
            || self.operations().running().iter().any(|running| match running.kind {
                OperationKind::Checkpoint => false,
                OperationKind::Schedule => !running.sessions.is_empty(),
                _ => true,
            })
            || self.shared.control.read(|coordinator| coordinator.is_needed_by_nodes());
        for id in self.busy_sessions().await? {
            let stored = self.shared.store.snapshot(&id).await?;
            busy |= stored.session.unsaved.is_none()
                || stored.run.is_some()
                || !stored.turns.is_empty()
                || stored.session.running_goal().is_some();
        }
        Ok(!busy && !self.shared.call(HasRunningService {}, Environment::default()).await?)
    }
}
