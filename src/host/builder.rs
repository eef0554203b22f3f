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
    driver::{AcpDriver, Driver},
    home::Home,
    keeper::KeeperOptions,
    lifecycle::{Request, Rules},
    model::{Environment, Error, Result, SessionStatus},
    os,
    prepare::{Preparer, ProfilePreparer},
    store::{SqliteStore, Store},
    workspace::{Git, Worktree},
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

    /// What to do after each turn. By default, nothing.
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
    pub fn login_shell(self, login_shell: bool) -> Self {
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
    pub async fn end_runs(self) -> Result<()> {
        let host = self.assemble().await?;
        // A shutdown goes on without this list, but here it is all that there is to go by.
        host.shared.store.open_runs().await?;
        host.shutdown().await
    }

    async fn assemble(self) -> Result<Host> {
        let (home, config, store) = (self.home.clone(), self.config, self.store);
        let open = move || -> Result<_> {
            let config = config.map_or_else(|| Config::load(home.config_file()), Ok)?;
            let home_lock = home.lock()?;
            os::balance_reserve(&home.dir().join("reserve"));
            let built_in = || SqliteStore::open(&home.database()).map(|store| Arc::new(store) as _);
            Ok((config, home_lock, store.map_or_else(built_in, Ok)?))
        };
        let opened = tokio::task::spawn_blocking(open).await;
        let (config, home_lock, store) =
            opened.map_err(|error| Error::io("open the home", error))??;
        let home = self.home;
        let shared = Arc::new(Shared {
            home_lock: Mutex::new(Some(home_lock)),
            rules: Rules {
                start_timeout: config.start_timeout,
                cancel_grace: config.cancel_grace,
                idle_after: config.idle_after,
                wait_on_limit: config.on_limit == OnLimit::Wait,
            },
            default_policy: config.approve,
            store,
            driver: self
                .driver
                .unwrap_or_else(|| Arc::new(AcpDriver::new(&home, self.keeper, &config))),
            preparer: self
                .preparer
                .unwrap_or_else(|| Arc::new(ProfilePreparer::new(home.clone(), None))),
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
            commits: WeakMap::default(),
            projects: WeakMap::default(),
            home,
        });
        Ok(Host { _owner: Arc::new(Owner(shared.clone())), shared })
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
        let unused = shared.store.unused_workspaces().await.unwrap_or_default();
        self.wake_busy_sessions().await?;
        let shared = shared.clone();
        // These are creations and removals that a crash cut short.
        tokio::spawn(async move {
            for workspace in unused.iter().filter(|workspace| workspace.worktree) {
                let git = Git::new(&workspace.path, &shared.environments.for_git(None).await);
                if let Some(worktree) = Worktree::of(workspace, &git)
                    && worktree.undo_creation().await.is_ok()
                {
                    let _ = shared.store.delete_workspace(&workspace.id).await;
                }
            }
        });
        Ok(())
    }
}
