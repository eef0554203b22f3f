//! Telling a hung daemon from a busy one, and what to say about it.
//!
//! A request may rightly take an hour, so none has a time limit. While one waits, the client asks
//! for the daemon's health on another connection, and gives up only if that gets no answer either.

use std::{cell::RefCell, rc::Rc, time::Duration};

use reqwest::RequestBuilder;
use tokio::time::{Instant, sleep, timeout};

use crate::{
    Home,
    home::Holder,
    model::{Code, Error},
    server::presence::Presence,
};

/// A daemon that gives no sign of life for this long is hung.
const SILENCE: Duration = Duration::from_secs(7);
/// How long a request waits before the first health check, and between two.
const CHECK_INTERVAL: Duration = Duration::from_secs(1);

/// Returns once the request that `health_check` makes has gone unanswered for too long.
pub async fn detect(health_check: impl Fn() -> RequestBuilder) {
    loop {
        sleep(CHECK_INTERVAL).await;
        // A refusal is a sign of life too: a daemon that is ending its runs no longer listens.
        if timeout(SILENCE - CHECK_INTERVAL, health_check().send()).await.is_err() {
            return;
        }
    }
}

/// Watches the heartbeat of a process that holds the home and does not serve.
pub struct Heartbeat {
    last: Option<Holder>,
    since: Instant,
}

impl Heartbeat {
    pub fn new() -> Self {
        Self { last: None, since: Instant::now() }
    }

    /// Whether the lock file, which now shows `holder`, has been the same for too long.
    pub fn has_stopped(&mut self, holder: Option<Holder>) -> bool {
        if self.last != holder {
            (self.last, self.since) = (holder, Instant::now());
        }
        self.since.elapsed() >= SILENCE
    }
}

/// The hang that this command has just found. Its next steps, such as the other sessions of
/// `stop a b c`, then fail at once and do not each wait to find it again.
#[derive(Clone, Default)]
pub struct RecentHang(Rc<RefCell<Option<(Instant, Error)>>>);

impl RecentHang {
    pub fn remember(&self, error: Error) -> Error {
        self.0.replace(Some((Instant::now(), error.clone())));
        error
    }

    pub fn check(&self) -> Result<(), Error> {
        match &*self.0.borrow() {
            Some((found, error)) if found.elapsed() < CHECK_INTERVAL => Err(error.clone()),
            _ => Ok(()),
        }
    }
}

pub fn of_daemon(home: &Home, daemon: &Presence) -> Error {
    let pid = daemon.pid;
    let hint = if daemon.holds(home) {
        "`hostler daemon restart` replaces it and keeps the runs; `hostler daemon stop` ends it and them".to_owned()
    } else {
        format!(
            "it does not hold this home's lock, so Hostler will not signal it; if it is this home's daemon, `kill -9 {pid}` is safe"
        )
    };
    let message = format!("the daemon, process {pid}, does not answer: it is suspended or hung");
    Error::new(Code::DaemonUnavailable, message).with_hint(hint)
}

pub fn of_remote(url: &url::Url) -> Error {
    Error::new(Code::DaemonUnavailable, format!("the daemon at {url} does not answer"))
        .with_hint("check the network, or run `hostler doctor` on its machine")
}

/// It may be a program that embeds the host, so Hostler never signals it.
pub fn of_holder(home: &Home, holder: Holder) -> Error {
    let dir = home.dir().display();
    let hint = match holder.pid {
        Some(pid) => format!(
            "let it finish, or end it with `kill -9 {pid}`: the next daemon adopts its runs"
        ),
        None => {
            format!("end the process that has {dir}/lock open: the next daemon adopts its runs")
        }
    };
    Error::new(Code::HomeLocked, format!("{holder} holds {dir}, but does not serve it"))
        .with_hint(hint)
}
