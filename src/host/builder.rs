use std::{
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{
    sync::Semaphore,
    time::{Instant, timeout_at},
};

use super::{Checkpointer, Host, Owner, Shared, environments::Environments, weak_map::WeakMap};
use crate::{
    config::{Config, OnLimit},
    driver::{Driver, KeeperDriver},
    home::Home,
    keeper::{KeeperOptions, Keepers},
    lifecycle::{Request, Rules},
    model::{Environment, Error, Result, SessionStatus},
    os,
    prepare::{Preparer, ProfilePreparer},
    store::{SqliteStore, Store},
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

    /// Pass that environment through the user's login shell when it is first needed.
    #[must_use]
    #[cfg(feature = "server")]
    pub(crate) fn login_shell(self, login_shell: bool) -> Self {
        Self { login_shell, ..self }
    }

    /// Takes the home, and picks up every session that an earlier host left with work to do.
    /// It does not wait for their runs: one that is broken holds up no other.
    pub async fn start(self) -> Result<Host> {
        let host = self.assemble().await?;
        host.recover().await?;
        Ok(host)
    }

    /// Takes the home only to end the runs that an earlier host left. It launches nothing.
    #[cfg(feature = "cli")]
    pub(crate) async fn end_runs(self) -> Result<()> {
        let host = self.assemble().await?;
        // A shutdown goes on without this list, but here it is all that there is to go by.
        host.shared.store.open_runs().await?;
        host.shutdown().await
    }

    async fn assemble(self) -> Result<Host> {
        let rereads_config = self.config.is_none();
        let (home, config, store) = (self.home.clone(), self.config, self.store);
        let open = move || -> Result<_> {
            let config = config.map_or_else(|| Config::load(home.config_file()), Ok)?;
            let home_lock = home.lock()?;
            os::disk::balance_reserve(&home.dir().join("reserve"));
            let built_in = || SqliteStore::open(&home.database()).map(|store| Arc::new(store) as _);
            Ok((config, home_lock, store.map_or_else(built_in, Ok)?))
        };
        let opened = tokio::task::spawn_blocking(open).await;
        let (config, home_lock, store) =
            opened.map_err(|error| Error::io("open the home", error))??;
        let home = self.home;
        let keepers = |dir, orphan_after| {
            Keepers::new(
                dir,
                self.keeper.clone().with(orphan_after, config.close_grace, config.force_sweep),
            )
        };
        let shared = Arc::new(Shared {
            home_lock: Mutex::new(Some(home_lock)),
            rules: Rules {
                start_timeout: config.start_timeout,
                cancel_grace: config.cancel_grace,
                idle_after: config.idle_after,
                wait_on_limit: config.on_limit == OnLimit::Wait,
                checkpoints: self.checkpointer.is_some(),
                announces: !config.notify.is_empty(),
            },
            // Nobody would be there to act on a script's result.
            scripts: keepers(home.scripts_dir(), Duration::ZERO),
            services: keepers(home.services_dir(), config.orphan_after),
            chores: Mutex::default(),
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
            environments: Environments::new(
                self.environment.unwrap_or_else(os::environment),
                self.login_shell,
            ),
            places: Arc::new(Semaphore::new(config.max_running.get().into())),
            gates: WeakMap::default(),
            bells: WeakMap::default(),
            watchers: Default::default(),
            commits: WeakMap::default(),
            locks: WeakMap::default(),
            config,
            rereads_config,
            home,
        });
        Ok(Host { _owner: Some(Arc::new(Owner(shared.clone()))), shared })
    }
}

impl Host {
    /// Turns in progress take their places under `max_running` first, and the rest line up again.
    async fn wake_busy_sessions(&self) -> Result<()> {
        let deadline = Instant::now() + ORDERLY_RECOVERY;
        let mut line = Vec::new();
        for id in self.busy_sessions().await? {
            let session = timeout_at(deadline, self.session(&id)).await.ok().and_then(Result::ok);
            let queued = session.filter(|session| session.status == SessionStatus::Queued);
            line.push((queued.map(|session| session.updated_at), id));
        }
        line.sort();
        for (_, id) in line {
            let _ = timeout_at(deadline, self.shared.request(&id, Request::Wake(None))).await;
        }
        Ok(())
    }

    async fn recover(&self) -> Result<()> {
        let shared = &self.shared;
        shared.driver.keep_only(&shared.store.open_runs().await?).await;
        self.adopt_services();
        self.recover_work().await;
        self.wake_busy_sessions().await
    }
}
