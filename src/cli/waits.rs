//! Telling the user why a command is waiting.

use std::{collections::VecDeque, pin::pin, time::Duration};

use serde::de::DeserializeOwned;
use tokio::{sync::watch, task::JoinSet, time::sleep};

use super::{
    client::{Call, Client},
    view::{Output, one_line},
};
use crate::model::{Activity, Result};

/// A shorter wait needs no explanation.
const NOTABLE_WAIT: Duration = Duration::from_secs(2);
const POLL_INTERVAL: Duration = Duration::from_secs(1);
/// The error of a step that is being retried can differ each time.
const REASONS_REMEMBERED: usize = 32;

/// Why something waits, read in the background from the time that the wait becomes notable.
pub struct Reasons {
    latest: watch::Receiver<Option<String>>,
    given: VecDeque<String>,
    _reader: JoinSet<()>,
}

impl Reasons {
    pub fn poll(mut read: impl AsyncFnMut() -> Result<Option<String>> + 'static) -> Self {
        let ((sender, latest), mut reader) = (watch::channel(None), JoinSet::new());
        reader.spawn_local(async move {
            sleep(NOTABLE_WAIT).await;
            loop {
                // If the daemon is in trouble, the request that is waiting reports it.
                sender.send_replace(read().await.unwrap_or_default());
                sleep(POLL_INTERVAL).await;
            }
        });
        Self { latest, given: VecDeque::new(), _reader: reader }
    }

    pub fn of_session(client: &Client, session: &str) -> Self {
        let (client, session) = (client.clone(), session.to_owned());
        Self::poll(async move || {
            let session = client.summary(&session).await?;
            Ok(session.activity.map(|activity| reason(Some(&session.name), &activity)))
        })
    }

    pub fn current(&self) -> Option<String> {
        self.latest.borrow().clone()
    }

    /// The next reason that has not been returned before. Nothing is lost if this is dropped.
    pub async fn next(&mut self) -> String {
        while self.latest.changed().await.is_ok() {
            if let Some(reason) = self.current().filter(|reason| !self.given.contains(reason)) {
                self.given.truncate(REASONS_REMEMBERED - 1);
                self.given.push_front(reason.clone());
                return reason;
            }
        }
        std::future::pending().await
    }

    /// Runs `work`, and meanwhile prints each reason once.
    pub async fn print_during<T>(mut self, out: &Output, work: impl Future<Output = T>) -> T {
        let mut work = pin!(work);
        loop {
            tokio::select! {
                biased;
                result = &mut work => return result,
                reason = self.next() => out.note(&reason),
            }
        }
    }
}

/// One line that is safe to print.
pub fn reason(session: Option<&str>, activity: &Activity) -> String {
    let prefix = session.map(|name| format!("{name}: ")).unwrap_or_default();
    one_line(&(prefix + &activity.message), 400)
}

/// Makes a call that may have to wait for whatever else is being done to `session`.
pub async fn call<T: DeserializeOwned>(
    out: &Output,
    client: &Client,
    session: &str,
    call: Call,
) -> Result<T> {
    Reasons::of_session(client, session).print_during(out, client.call(call)).await
}
