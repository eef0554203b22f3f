//! The driver for agents that speak version 1 of the Agent Client Protocol.
//!
//! `connection` is the protocol as a value with no I/O, `pump` feeds it from a keeper's spool, and
//! `frames` is what we send. The client-side `fs` and `terminal` capabilities are not offered:
//! agents then use their own tools, inside the run's tree, and work on while the host is down.

mod connection;
mod failure;
mod frames;
mod handshake;
mod lines;
mod pump;
mod replay;
mod reset_time;
mod settings;
#[cfg(test)]
mod tests;
mod tools;
mod updates;

use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use async_trait::async_trait;
use serde_json::Value;
use tokio::{sync::watch, task::JoinSet};

use self::{
    handshake::{Agreement, Setup},
    pump::Pump,
};
use super::{Driver, LostTurn, Message, Opening, RunHandle, Sink, Unwind};
use crate::{
    config::Config,
    home::Home,
    keeper::{Identity, Keeper, KeeperOptions, Keepers, Lane, Link, Wiring},
    model::{
        Code, Error, Prepared, Process, Proof, Result, SessionId,
        record::RunRecord,
        report::{Output, Report, Reserved},
    },
};

/// The built-in [`Driver`]: each run is an ACP agent under a keeper.
pub struct AcpDriver {
    keepers: Keepers,
}

impl AcpDriver {
    /// A driver that keeps its runs' files in `home`, and is as patient as `config` says.
    pub fn new(home: &Home, keeper: KeeperOptions, config: &Config) -> Self {
        let options = keeper.with(config.orphan_after, config.close_grace, config.force_sweep);
        Self { keepers: Keepers::new(home.runs_dir(), options) }
    }
}

fn run_name(session: &SessionId, number: u32) -> String {
    format!("{session}-{number}")
}

#[async_trait]
impl Driver for AcpDriver {
    fn run(&self, session: &SessionId, number: u32, sink: Sink) -> Arc<dyn RunHandle> {
        Arc::new(AcpRun {
            keeper: self.keepers.named(&run_name(session, number)),
            sink,
            linked: OnceLock::new(),
            agreement: watch::Sender::default(),
            tasks: Mutex::default(),
        })
    }

    async fn processes(&self, identity: &Value, with_args: bool) -> Result<Vec<Process>> {
        let identity = Identity::parse(identity)?;
        let listed = tokio::task::spawn_blocking(move || identity.processes(with_args)).await;
        listed.map_err(|error| Error::io("list processes", error))?
    }

    async fn keep_only(&self, open: &[(SessionId, u32)]) {
        self.keepers.keep_only(&open.iter().map(|(id, number)| run_name(id, *number)).collect());
    }
}

struct AcpRun {
    keeper: Keeper,
    sink: Sink,
    linked: OnceLock<(Identity, Arc<Link>)>,
    /// The pump's latest word on how to address the agent.
    agreement: watch::Sender<Agreement>,
    tasks: Mutex<JoinSet<()>>,
}

impl AcpRun {
    fn tasks(&self) -> MutexGuard<'_, JoinSet<()>> {
        self.tasks.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn pump(&self, identity: Identity, link: Option<Arc<Link>>) -> Pump {
        let (keeper, sink, agreement) =
            (self.keeper.clone(), self.sink.clone(), self.agreement.clone());
        Pump { keeper, identity, link, sink, agreement }
    }

    fn linked(&self) -> Result<&(Identity, Arc<Link>)> {
        self.linked.get().ok_or_else(ending)
    }
}

fn ending() -> Error {
    Error::new(Code::AgentExited, "the run is ending")
}

#[async_trait]
impl RunHandle for AcpRun {
    async fn reserve(&self) -> Result<Reserved> {
        let (identity, link) = self.keeper.spawn().await?;
        let reserved =
            Reserved { identity: identity.to_json(), keeper_pid: Some(identity.keeper.pid) };
        let _ = self.linked.set((identity, Arc::new(link)));
        Ok(reserved)
    }

    async fn open(&self, prepared: Prepared, opening: Opening) -> Result<()> {
        let (identity, link) = self.linked()?;
        if prepared.cwd.to_str().is_none() {
            return Err(Error::new(Code::LaunchFailed, "the directory's path is not UTF-8"));
        }
        let setup = Setup::new(&prepared, &opening);
        let note = serde_json::to_string(&setup).unwrap_or_default();
        self.keeper.start(link, identity, prepared, note, Wiring::Pipes).await;
        let pump = self.pump(identity.clone(), Some(link.clone()));
        self.tasks().spawn(pump.run(None, Some(setup), opening.lost, None));
        Ok(())
    }

    async fn attach(&self, run: RunRecord, lost: Option<LostTurn>) {
        let Ok(identity) = Identity::parse(&run.identity) else {
            // The close that this asks for finds the identity unusable, and says so.
            self.sink.emit(Output { reports: vec![Report::Closing], ..Output::default() }).await;
            return;
        };
        let link = self.keeper.attach(&identity).await.map(Arc::new);
        let note = link.as_ref().and_then(|link| link.note.as_deref());
        let setup = note.and_then(|note| serde_json::from_str(note).ok());
        let is_open = setup.is_some() && link.as_ref().is_some_and(|link| !link.is_closing());
        if let Some(link) = &link {
            let _ = self.linked.set((identity.clone(), link.clone()));
        }
        let first = if is_open { Report::Attached } else { Report::Closing };
        self.tasks().spawn(self.pump(identity, link).run(run.checkpoint, setup, lost, Some(first)));
    }

    async fn hand_off(&self, number: u64, message: Message, mut unwind: Unwind) -> Result<()> {
        let (_, link) = self.linked()?;
        let frame = frames::of_message(number, message, &self.agreement.borrow())?;
        if unwind.is_requested() {
            return Err(ending());
        }
        // Once it is on its way, only the keeper's word can say that it did not arrive.
        tokio::select! {
            biased;
            taken = link.input(Lane::Orders, number, &frame) => match taken {
                Some(false) => Err(ending()),
                Some(true) | None => Ok(()),
            },
            () = unwind.requested() => Ok(()),
        }
    }

    async fn close(&self, identity: &Value) -> Result<Proof> {
        self.keeper.close(&Identity::parse(identity)?).await
    }

    fn discard(&self) {
        let keeper = self.keeper.clone();
        tokio::task::spawn_blocking(move || keeper.discard());
    }
}
