//! A host in a sandbox, and the checks that end every scenario.

mod ports;
mod probe;
mod reading;
mod steps;

use std::sync::Arc;

use hostler::{
    Config, Home, Host, KeeperOptions,
    driver::KeeperDriver,
    model::{Environment, ListSessions},
    prepare::ProfilePreparer,
    store::SqliteStore,
};
pub use hostler::{
    model::{
        Cleanup, Code, EventKind, NewSession, NewTurn, SessionId, SessionStatus, TurnStatus,
        record::LaunchOutcome,
    },
    store::Store,
};
pub use serde_json::json;

use self::{ports::Probed, probe::Probe};
pub use self::{
    probe::{Fault, Point},
    steps::{BUSY, allow, context, lending, now_or_never},
};
use crate::support::{DEADLINE, HOSTLER, Sandbox};

/// The agent's environment and MCP server show what its launch was prepared from.
const PROFILE: &str = r#"
[agents.scripted.env]
WHO = "{{context.who}}"
[agents.scripted.mcp.tools]
url = "http://tools.invalid/mcp"
headers = { X-Who = "{{context.who}}" }
"#;

pub struct Rig {
    pub host: Host,
    pub probe: Probe,
    /// The host's store, without the probe.
    pub store: Arc<SqliteStore>,
    pub sandbox: Sandbox,
    /// How many runs the scenario has put in quarantine on purpose.
    pub quarantined: usize,
}

pub fn scenario(body: impl AsyncFnOnce(&mut Rig)) {
    configured("", body);
}

/// Runs `body` on one thread, where tasks run in the order that they were woken.
pub fn configured(settings: &str, body: impl AsyncFnOnce(&mut Rig)) {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let (sandbox, probe) = (Sandbox::new(), Probe::default());
    sandbox.configure(&format!("default_agent = \"scripted\"\n{settings}\n{PROFILE}"));
    let whole = async {
        let store = Arc::new(SqliteStore::open(&home(&sandbox).database()).unwrap());
        let host = start_host(&sandbox, &store, &probe).await;
        let mut rig = Rig { host, probe: probe.clone(), store, sandbox, quarantined: 0 };
        body(&mut rig).await;
        rig.finish().await;
    };
    let in_time = runtime.block_on(async { tokio::time::timeout(DEADLINE, whole).await.is_ok() });
    assert!(in_time, "stuck after {:?}", probe.seen().calls);
}

fn home(sandbox: &Sandbox) -> Home {
    Home::at(&sandbox.hostler_home).unwrap()
}

async fn start_host(sandbox: &Sandbox, store: &Arc<SqliteStore>, probe: &Probe) -> Host {
    let (home, keeper) = (home(sandbox), KeeperOptions::program(HOSTLER));
    let config = Config::load(home.config_file()).unwrap();
    let mut env = Environment::default();
    env.set("HOME", sandbox.home.to_string_lossy());
    env.set("PATH", sandbox.bin.to_string_lossy());
    env.set("GIT_CONFIG_NOSYSTEM", "1");
    Host::builder(home.clone(), keeper.clone())
        .environment(env)
        .store(Probed(store.clone(), probe.clone()))
        .driver(Probed(KeeperDriver::new(&home, keeper, &config), probe.clone()))
        .preparer(Probed(ProfilePreparer::new(home, None), probe.clone()))
        .checkpointer(probe.clone())
        .start()
        .await
        .unwrap()
}

impl Rig {
    /// Leaves the runs going and loses all that was in memory, as a crash does.
    pub async fn restart(&mut self) {
        self.host.detach().await;
        self.host = start_host(&self.sandbox, &self.store, &self.probe).await;
    }

    async fn finish(self) {
        self.host.shutdown().await.unwrap();
        let mut unconfirmed = Vec::new();
        for listed in self.store.sessions(&ListSessions::default()).await.unwrap().items {
            let session = self.session(&listed.id).await;
            let launches = session.launches.unwrap();
            assert_eq!(launches.claims, launches.resolved, "a launch has no outcome");
            let cleanups = session.runs.unwrap().into_iter().map(|run| run.cleanup);
            unconfirmed.extend(cleanups.filter(|cleanup| *cleanup != Cleanup::Confirmed));
        }
        assert_eq!(unconfirmed, vec![Cleanup::Quarantined; self.quarantined]);
        self.sandbox.processes().into_iter().for_each(|process| process.wait_gone());

        let seen = self.probe.seen();
        for (id, prepared, _) in &seen.opened {
            let credential = prepared.env.get("HOSTLER_CREDENTIAL").unwrap();
            assert!(!self.accepts(credential), "a credential of {id} outlived its run");
        }
        for launch in &seen.prepared {
            let cleanups = seen.spent.iter().filter(|spent| {
                (&spent.session.id, spent.launch) == (&launch.session.id, launch.number)
            });
            assert_eq!(cleanups.count(), 1, "cleanups of launch {}", launch.number);
        }
    }
}
