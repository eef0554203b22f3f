use std::{
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::time::{Instant, timeout_at};

use super::{
    Checkpointer, Host, Owner, Shared, control::Control, log_failure, recovery,
    secrets::SecretStore, weak_map::WeakMap,
};
use crate::{
    config::{Config, CurrentConfig, OnLimit},
    control::{self, Coordinator, Input},
    driver::{Driver, KeeperDriver, NodeDriver},
    forge::Forges,
    home::Home,
    keeper::KeeperOptions,
    lifecycle::{Request, Rules},
    link::Links,
    model::{
        Environment, Result, Secrets, SessionId, SessionStatus, node::Recover, record::Announcement,
    },
    node::{LocalNode, Nodes},
    os::{self, tasks::Tasks},
    prepare::{Preparer, ProfilePreparer},
    store::{Lookup, SqliteStore, Store},
};

/// How long a starting host may spend on picking its sessions up in order.
const ORDERLY_RECOVERY: Duration = Duration::from_secs(2);

/// Puts a [`Host`] together. Each port that is not given is the built-in one.
pub struct HostBuilder {
    home: Home,
    keeper: KeeperOptions,
    config: Option<Config>,
    store: Option<Arc<dyn Store>>,
    driver: Option<Arc<dyn Driver>>,
    preparer: Option<Arc<dyn Preparer>>,
    checkpointer: Option<Arc<dyn Checkpointer>>,
    environment: Option<Environment>,
    login_shell: bool,
    node_program: Option<PathBuf>,
}

impl Host {
    /// A host for `home`, whose built-in driver starts keepers as `keeper` says.
    pub fn builder(home: Home, keeper: KeeperOptions) -> HostBuilder {
        HostBuilder {
            home,
            keeper,
            config: None,
            store: None,
            driver: None,
            preparer: None,
            checkpointer: None,
            environment: None,
            login_shell: false,
            node_program: None,
        }
    }
}

impl HostBuilder {
    /// The settings to use instead of those in the home's `config.toml`.
    #[must_use]
    pub fn config(self, config: Config) -> Self {
        Self { config: Some(config), ..self }
    }

    /// Where to keep sessions.
    #[must_use]
    pub fn store(self, store: impl Store) -> Self {
        Self { store: Some(Arc::new(store)), ..self }
    }

    /// How to run agents.
    #[must_use]
    pub fn driver(self, driver: impl Driver) -> Self {
        Self { driver: Some(Arc::new(driver)), ..self }
    }

    /// How to turn contexts into launches.
    #[must_use]
    pub fn preparer(self, preparer: impl Preparer) -> Self {
        Self { preparer: Some(Arc::new(preparer)), ..self }
    }

    /// What else to do after each turn.
    #[must_use]
    pub fn checkpointer(self, checkpointer: impl Checkpointer) -> Self {
        Self { checkpointer: Some(Arc::new(checkpointer)), ..self }
    }

    /// The environment of a session that has none of its own. By default, this process's.
    #[must_use]
    pub fn environment(self, environment: Environment) -> Self {
        Self { environment: Some(environment), ..self }
    }

    /// A `hostler` of this version, to upload to the nodes that lack one and have this machine's
    /// platform, and to run in sandboxes. Without it, each node needs its own and there is no sandbox.
    #[must_use]
    pub fn node_program(self, program: impl Into<PathBuf>) -> Self {
        Self { node_program: Some(program.into()), ..self }
    }

    /// Pass that environment through the user's login shell when it is first needed.
    #[must_use]
    #[cfg(feature = "server")]
    pub(crate) fn login_shell(self, login_shell: bool) -> Self {
        Self { login_shell, ..self }
    }

    /// Takes the home, and picks up every session that an earlier host left with work to do.
    /// It does not wait for their runs: one that is broken holds up no other.
    pub async fn start(self) -> Result<Host> {
        let (host, busy) = self.assemble().await?;
        host.recover(busy).await?;
        Ok(host)
    }

    /// Takes the home only to end the runs that an earlier host left, and returns whether there
    /// were any. It launches nothing.
    #[cfg(feature = "cli")]
    pub(crate) async fn end_runs(self) -> Result<bool> {
        let (host, busy) = self.assemble().await?;
        drop(host.shared.ask_control(Input::Shutdown));
        busy.into_iter().for_each(|id| host.shared.tell_control(Input::NotLoaded(id)));
        // A shutdown goes on without this list, but here it is all that there is to go by.
        let any = !host.shared.store.open_runs().await?.is_empty();
        host.shared.recover_places().await?;
        host.shutdown().await.map(|()| any)
    }

    /// Also returns the sessions that have work to pick up.
    async fn assemble(self) -> Result<(Host, Vec<SessionId>)> {
        let rereads_config = self.config.is_none();
        let (home, config, store) = (self.home.clone(), self.config, self.store);
        let open = move || -> Result<_> {
            let config = config.map_or_else(|| Config::load(home.config_file()), Ok)?;
            let home_lock = home.lock()?;
            os::disk::balance_reserve(&home.dir().join("reserve"));
            let built_in = || SqliteStore::open(&home.database()).map(|store| Arc::new(store) as _);
            Ok((config, home_lock, store.map_or_else(built_in, Ok)?))
        };
        let (config, home_lock, store): (_, _, Arc<dyn Store>) = os::tasks::blocking(open).await?;
        let (home, tasks) = (self.home, Tasks::on_current_runtime());
        let busy: Vec<_> =
            store.find(Lookup::Busy).await?.into_iter().map(|candidate| candidate.id).collect();
        let coordinator = Coordinator::recover(
            control::Rules {
                max_running: config.max_running.get().into(),
                grace: config.close_grace,
                forge_poll: config.forge_poll,
            },
            os::random_number()?,
            recovery::stored_operations(&*store).await?,
            busy.clone(),
            os::now(),
        );
        let node = Arc::new(LocalNode::new(&home, &self.keeper, &config, tasks.clone())?);
        let environment = self.environment.unwrap_or_else(os::environment);
        let file = rereads_config.then(|| home.config_file().to_owned());
        let current_config = Arc::new(CurrentConfig::new(config.clone(), file));
        let (settings, program) = ((&config, current_config.clone()), self.node_program);
        let links =
            Arc::new(Links::new(&home, settings, program, environment.clone(), tasks.clone()));
        let announces = !config.notify.is_empty()
            || !store.notes(Announcement::SUBSCRIPTION_KIND, "").await?.is_empty();
        let shared = Arc::new(Shared {
            home_lock: Mutex::new(Some(home_lock)),
            rules: Rules {
                start_timeout: config.start_timeout,
                cancel_grace: config.cancel_grace,
                idle_after: config.idle_after,
                wait_on_limit: config.on_limit == OnLimit::Wait,
                checkpoints: self.checkpointer.is_some(),
            },
            announces: announces.into(),
            forge: Arc::new(Forges(node.clone())),
            node: Nodes::new(node, links.clone(), tasks.clone()),
            node_driver: NodeDriver::new(&home, links.clone(), tasks.clone()),
            links,
            answers_proxies: Default::default(),
            store,
            driver: self
                .driver
                .unwrap_or_else(|| Arc::new(KeeperDriver::new(&home, self.keeper, &config))),
            preparer: self.preparer.unwrap_or_else(|| {
                let mut profiles = ProfilePreparer::new(home.clone(), None);
                profiles.fixed = (!rereads_config).then(|| config.clone());
                Arc::new(profiles)
            }),
            checkpointer: self.checkpointer,
            registry: super::Registry::default(),
            credentials: super::Credentials::default(),
            secrets: SecretStore::new(environment, self.login_shell),
            control: Control::new(coordinator),
            commit_signals: WeakMap::default(),
            watchers: Default::default(),
            tasks,
            config,
            current_config,
            home,
        });
        shared.start_timer();
        let _owner = Some(Arc::new(Owner(shared.clone())));
        Ok((Host { shared, offered: Secrets::default(), _owner }, busy))
    }
}

impl Host {
    async fn recover(&self, busy: Vec<SessionId>) -> Result<()> {
        let shared = &self.shared;
        shared.driver.keep_only(&shared.store.open_runs().await?).await;
        shared.call(Recover {}, Environment::default()).await?;
        shared.recover_places().await?;
        shared.tell_control(Input::Tick);
        self.wake(busy).await;
        Ok(())
    }

    /// Turns in progress take their slots under `max_running` first, and the rest queue again.
    async fn wake(&self, sessions: Vec<SessionId>) {
        let deadline = Instant::now() + ORDERLY_RECOVERY;
        let mut queue = Vec::new();
        for id in sessions {
            let read = timeout_at(deadline, self.shared.store.session(&id)).await.ok();
            let session = read.and_then(|read| log_failure("read a busy session", read));
            let queued = session.filter(|session| session.status == SessionStatus::Queued);
            queue.push((queued.map(|session| session.updated_at), id));
        }
        queue.sort();
        for (_, id) in queue {
            // Past the deadline it is woken all the same, only not waited for.
            if let Ok(woken) =
                timeout_at(deadline, self.shared.request(&id, Request::Wake(None))).await
            {
                log_failure("wake a busy session", woken);
            }
        }
    }
}
