//! What a run's pump works with, whichever protocol it reads and wherever its keeper is.

use std::{fmt::Display, io, sync::Arc};

use serde_json::Value;

use super::{
    Sink,
    offload::blocking,
    remote::{RemoteIdentity, RemoteKeeper},
};
use crate::{
    keeper::{Cause, Identity, Keeper, Link, Receipt, SpoolReader},
    model::{
        Code, Error, EventKind, Place,
        report::{Output, Report},
    },
};

/// Spool is freed in steps of this size, each behind a synced commit.
pub const FREE_BYTES: u64 = 8 * 1024 * 1024;

/// A pump's state, as it is stored beside the output that led to it.
pub fn encode_checkpoint(state: &impl serde::Serialize) -> Option<Arc<str>> {
    let json = serde_json::to_string(state);
    json.inspect_err(|error| tracing::error!(%error, "could not encode a checkpoint"))
        .ok()
        .map(Arc::from)
}

/// A run's keeper.
#[derive(Clone)]
pub enum Kept {
    Here(Keeper),
    There(Arc<RemoteKeeper>),
}

/// A run's processes, and the machine that has them.
#[derive(Clone)]
pub struct RunIdentity {
    pub processes: Identity,
    pub place: Option<Place>,
}

impl RunIdentity {
    /// That of a run on a node has another shape, so no pid in it can be taken for one of ours.
    pub fn to_json(&self) -> Value {
        let run = self.processes.to_json();
        match self.place.clone() {
            Some(place) => serde_json::to_value(RemoteIdentity { place, run }).unwrap_or_default(),
            None => run,
        }
    }
}

pub struct PumpContext {
    pub keeper: Kept,
    pub identity: RunIdentity,
    /// None once the keeper cannot be reached.
    pub link: Option<Arc<Link>>,
    pub sink: Sink,
}

impl PumpContext {
    pub async fn report(&self, reports: impl IntoIterator<Item = Report>) {
        let reports: Vec<_> = reports.into_iter().collect();
        if !reports.is_empty() {
            self.sink.emit(Output { reports, ..Output::default() }).await;
        }
    }

    pub fn remote(&self) -> Option<&RemoteKeeper> {
        match &self.keeper {
            Kept::Here(_) => None,
            Kept::There(keeper) => Some(keeper),
        }
    }

    pub async fn open_spool(&self, offset: u64) -> io::Result<SpoolReader> {
        match self.keeper.clone() {
            Kept::Here(keeper) => blocking(move || keeper.spool(offset)).await,
            Kept::There(keeper) => keeper.open_spool(offset),
        }
    }

    /// Returns once the keeper is gone, and its spool is whole.
    pub async fn keeper_exit(&self) {
        match self.remote() {
            None => self.identity.processes.keeper_exit().await,
            Some(keeper) => drop(keeper.end().await),
        }
    }

    pub async fn receipt(&self) -> Option<Receipt> {
        match self.keeper.clone() {
            Kept::Here(keeper) => blocking(move || keeper.receipt()).await,
            Kept::There(keeper) => keeper.end().await.ok().flatten(),
        }
    }

    /// Whether the agent has written nothing after `offset`. A link that is cut is silent too.
    pub async fn is_silent_after(&self, offset: u64) -> bool {
        match self.remote() {
            None => true,
            Some(keeper) => keeper.is_silent_after(offset).await,
        }
    }

    /// Has the run closed, since its output cannot be read, and waits for that.
    pub async fn close_unreadable(&self, error: impl Display) {
        tracing::error!(%error, "the run's output cannot be read");
        self.remote().into_iter().for_each(RemoteKeeper::abandon_spool);
        let message = format!("the run's output cannot be read, so it is being closed: {error}");
        self.report([Report::Event(EventKind::notice("output_lost", message)), Report::Closing])
            .await;
        self.keeper_exit().await;
    }

    /// A pump's last report.
    pub async fn report_end(&self, receipt: Option<Receipt>, was_ready: bool, stderr: String) {
        tracing::debug!(was_ready, "read the run's output to its end");
        let lost_bytes = receipt.as_ref().map_or(0, |receipt| receipt.lost_bytes);
        let loss = (lost_bytes > 0).then(|| {
            let message = format!("the disk would not take the last {lost_bytes} bytes of output");
            Report::Event(EventKind::notice("output_lost", message))
        });
        let of_node = match self.remote() {
            Some(keeper) => keeper.fault(was_ready).await,
            None => None,
        };
        let own_exit = receipt.as_ref().filter(|receipt| receipt.cause == Cause::AgentEnded);
        let exit = own_exit.and_then(|receipt| receipt.exit_code).map(Report::Exited);
        let cause = of_node.unwrap_or_else(|| cause_of(receipt, was_ready));
        self.report(loss.into_iter().chain(exit).chain([Report::Ended { cause, stderr }])).await;
    }
}

/// Why a run ended.
fn cause_of(receipt: Option<Receipt>, was_ready: bool) -> Error {
    let interrupted = |message: &str| Error::new(Code::Interrupted, message);
    let Some(receipt) = receipt else {
        return interrupted("the run was lost: its keeper was killed, or the machine restarted");
    };
    let when = if was_ready { "" } else { " before it was ready" };
    match (receipt.cause, receipt.start_error, receipt.exit_code, receipt.signal) {
        (_, Some(error), ..) => Error::new(Code::LaunchFailed, format!("could not start {error}")),
        (Cause::Requested, ..) => interrupted("the run was closed"),
        (Cause::Orphaned, ..) => {
            interrupted("the run was closed, since no daemon came back for it")
        }
        (Cause::AgentEnded, _, Some(code), _) => {
            Error::new(Code::AgentExited, format!("the agent exited with status {code}{when}"))
        }
        // SIGHUP, SIGINT, SIGKILL and SIGTERM come from outside. Other signals are crashes.
        (Cause::AgentEnded, _, None, signal) => {
            let from_outside = matches!(signal, Some(1 | 2 | 9 | 15)) && was_ready;
            let code = if from_outside { Code::Interrupted } else { Code::AgentExited };
            Error::new(
                code,
                format!("the agent was killed by signal {}{when}", signal.unwrap_or(0)),
            )
        }
    }
}
