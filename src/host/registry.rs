//! The sessions that have a task, and how requests reach them.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::{
    sync::{mpsc, oneshot, watch},
    task::AbortHandle,
};
use tracing::Instrument;

use super::{Shared, actor, lock, log_failure};
use crate::{
    lifecycle::{Reply, Request, Ticket},
    model::{Code, Error, Result, Secrets, SessionId},
};

const INBOX: usize = 1024;
/// How long after a panic a session is picked up again.
const REVIVE_AFTER: Duration = Duration::from_secs(5);

pub struct Mail {
    pub request: Request,
    pub secrets: Secrets,
    pub answer: oneshot::Sender<Result<Reply>>,
}

struct Resident {
    inbox: mpsc::Sender<Mail>,
    /// The latest launch that the coordinator has let in. Unlike the inbox, it cannot be full.
    granted: watch::Sender<Option<Ticket>>,
    /// Held by the session's commit in flight, which outlives a task that panics.
    commit_in_flight: Arc<tokio::sync::Mutex<()>>,
    task: AbortHandle,
}

#[derive(Default)]
struct Residents {
    by_id: HashMap<SessionId, Resident>,
    /// No more tasks are started.
    closed: bool,
}

#[derive(Default)]
pub struct Registry {
    residents: Mutex<Residents>,
}

impl Registry {
    pub fn len(&self) -> usize {
        lock(&self.residents).by_id.len()
    }

    pub fn is_closed(&self) -> bool {
        lock(&self.residents).closed
    }

    /// Starts no more tasks, and calls `each` for those that there are.
    pub fn close<T>(&self, each: impl Fn(&SessionId) -> T) -> Vec<T> {
        let mut residents = lock(&self.residents);
        residents.closed = true;
        let ids: Vec<_> = residents.by_id.keys().cloned().collect();
        drop(residents);
        ids.iter().map(each).collect()
    }

    /// Ends every task where it stands, as a crash would.
    pub fn abandon(&self) {
        let mut residents = lock(&self.residents);
        residents.closed = true;
        residents.by_id.drain().for_each(|(_, resident)| resident.task.abort());
    }

    pub fn grant(&self, id: &SessionId, ticket: Ticket) {
        if let Some(resident) = lock(&self.residents).by_id.get(id) {
            resident.granted.send_replace(Some(ticket));
        }
    }

    /// Removes a session's entry unless mail has come. Mail is sent under the same lock, so none
    /// can be left unread.
    pub fn leave(&self, id: &SessionId, inbox: &mpsc::Receiver<Mail>) -> bool {
        let mut residents = lock(&self.residents);
        let is_done = inbox.is_empty();
        if is_done {
            residents.by_id.remove(id);
        }
        is_done
    }
}

impl Shared {
    /// Posts a request at once, starting the session's task if need be. The answer may be awaited.
    pub(super) fn request(
        self: &Arc<Self>,
        id: &SessionId,
        request: Request,
    ) -> impl Future<Output = Result<Reply>> + use<> {
        self.request_with(id, request, Secrets::default())
    }

    /// The `secrets` become the session's if it accepts the request.
    pub(super) fn request_with(
        self: &Arc<Self>,
        id: &SessionId,
        request: Request,
        secrets: Secrets,
    ) -> impl Future<Output = Result<Reply>> + use<> {
        let (answer, answered) = oneshot::channel();
        let posted = self.post(id, Mail { request, secrets, answer });
        let shared = self.clone();
        async move {
            posted?;
            answered.await.map_err(|_| match shared.registry.is_closed() {
                true => Error::shutting_down(),
                false => Error::new(
                    Code::Internal,
                    "the session's task failed; the daemon's log says why",
                ),
            })?
        }
    }

    fn post(self: &Arc<Self>, id: &SessionId, mail: Mail) -> Result<()> {
        let mut residents = lock(&self.registry.residents);
        if residents.closed && !residents.by_id.contains_key(id) {
            return Err(Error::shutting_down());
        }
        let resident = residents
            .by_id
            .entry(id.clone())
            .or_insert_with(|| self.start_task(id.clone(), Arc::default()));
        if resident.inbox.is_closed() {
            *resident = self.start_task(id.clone(), resident.commit_in_flight.clone());
        }
        let posted = resident.inbox.try_send(mail);
        posted.map_err(|_| Error::new(Code::Busy, "the session cannot take another request now"))
    }

    /// A panic costs one session its task. Its entry stays, so that a shutdown finds it, and its
    /// next request picks it up again from the store.
    fn start_task(
        self: &Arc<Self>,
        id: SessionId,
        commit_in_flight: Arc<tokio::sync::Mutex<()>>,
    ) -> Resident {
        let ((inbox, mail), (granted, grants)) = (mpsc::channel(INBOX), watch::channel(None));
        let span = tracing::info_span!(parent: None, "session", %id, name = tracing::field::Empty);
        let run = actor::run(self.clone(), id.clone(), mail, grants, commit_in_flight.clone());
        let task = self.tasks.spawn(run.instrument(span));
        let resident = Resident { inbox, granted, commit_in_flight, task: task.abort_handle() };
        let shared = self.clone();
        self.tasks.spawn_until_end(async move {
            if task.await.is_err_and(|error| error.is_panic()) {
                tracing::error!(session = %id, "the session's task panicked");
                tokio::time::sleep(REVIVE_AFTER).await;
                log_failure(
                    "pick the session up again",
                    shared.request(&id, Request::Wake(None)).await,
                );
            }
        });
        resident
    }
}
