//! Sends each call to the node that has its workspace now, and keeps the ledger of places.
//!
//! A place goes into the ledger before it is made, and leaves it once it is deleted. So whatever a
//! crash leaves on a node is known here, without asking the node.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Shared, log_failure};
use crate::{
    control::{Input, PlaceFacts, Reply, Subject},
    driver::NodeDriver,
    link,
    model::{
        Code, Environment, Error, LOCAL_NODE, ListSessions, Place, Result, SANDBOX_NODE, Secrets,
        ServiceStatus, Shelf, Time, Workspace,
        node::{
            Answer, Call, DestroyPlace, EndAll, EndServices, FillPlace, ListServices, NodeCall,
            StartPlace,
        },
        record::Snapshot,
    },
    node::{CallContext, Node, RemoteLocation},
    os,
};

/// The kind of note that holds an [`Entry`], under `NODE/PLACE`.
const PLACE_NOTE: &str = "place";
/// How long a shutdown waits for a node to end what a place has, besides `close_grace`.
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(20);

#[derive(Default, Serialize, Deserialize)]
struct Entry {
    /// The workspace that it was made for. None for a check's, or one that a search has found.
    workspace: Option<String>,
    made_at: Time,
    has_services: bool,
}

fn key_of(place: &Place) -> String {
    format!("{}/{}", place.node, place.id)
}

fn has_left(node: &str) -> Error {
    Error::new(Code::NodeLost, format!("the workspace has left its place on node `{node}`"))
}

impl Shared {
    pub(super) async fn call_node(
        self: &Arc<Self>,
        mut call: Call,
        mut context: CallContext,
    ) -> Result<Answer> {
        let record = self.route(&mut call, &mut context).await?;
        let on_node = |scratch: &mut crate::model::node::Checkout| {
            Some(Place::for_check(scratch.node.as_ref()?, &scratch.name()))
                .filter(|_| scratch.is_scratch())
        };
        let (made, deleted) = match &mut call {
            Call::StartPlace(StartPlace { place }) => (Some(place.clone()), None),
            Call::DestroyPlace(DestroyPlace { place }) => (None, Some(place.clone())),
            Call::CreateWorktree(create) => (on_node(&mut create.checkout), None),
            Call::RemoveWorktree(remove) => (None, on_node(&mut remove.checkout)),
            _ => (None, None),
        };
        let [made, deleted] = [made, deleted].map(|place| place.filter(|it| it.node != LOCAL_NODE));
        let services = context.remote.as_ref().and_then(|it| it.place.clone());
        let services = services.filter(|_| call.services_of().is_some());
        let workspace = record.as_ref().map(|record| record.id.clone());
        if let Some(place) = &made {
            let workspace = workspace.clone().filter(|_| place.operation().is_none());
            self.note_place(place, Entry { workspace, made_at: os::now(), has_services: false })
                .await?;
            self.equip_new(place, (record.as_ref(), call.checkout().cloned()), &context.env)
                .await?;
        } else if let (Some(place), Call::StartService(_)) = (&services, &call) {
            self.note_services(place, true).await?;
        }
        let listing =
            matches!(call, Call::ListServices(_)).then(|| (call.clone(), context.clone()));
        let answer = self.node.call(call, context).await;
        if let Some(place) = deleted.as_ref().filter(|_| answer.is_ok()) {
            self.store.put_note(PLACE_NOTE, &key_of(place), None).await?;
        }
        // Tending tries again by itself, and with a longer pause than this would give it.
        if let Some(place) =
            made.as_ref().or(deleted.as_ref().filter(|_| answer.is_err() && workspace.is_some()))
        {
            self.tend(&place.node, made.is_some());
        }
        let is_running = |service: &crate::model::Service| service.status == ServiceStatus::Running;
        match (&services, &answer) {
            (Some(place), Ok(Answer::ListServices(all))) => {
                let any = all.iter().any(is_running);
                let is_cleared = self.note_services(place, any).await? && !any;
                // A service that started during the listing is missing from it, so list again.
                if let Some((call, context)) = listing.filter(|_| is_cleared) {
                    let again = self.node.call(call, context).await.and_then(ListServices::unpack);
                    if again.map_or(true, |all| all.iter().any(is_running)) {
                        self.note_services(place, true).await?;
                    }
                }
            }
            (Some(place), Ok(Answer::StartService(_))) => {
                self.note_services(place, true).await?;
            }
            (Some(place), Ok(Answer::StopService(_) | Answer::EndServices(()))) => {
                self.tend(&place.node, false)
            }
            _ => {}
        }
        answer
    }

    /// Makes the call fit where its workspace is now: an operation may have read that long ago.
    /// Returns the workspace's record, if the call is about one that is stored.
    async fn route(&self, call: &mut Call, context: &mut CallContext) -> Result<Option<Workspace>> {
        let named = call.services_of().cloned();
        let of_checkout = call
            .checkout()
            .filter(|it| it.is_worktree)
            .map(|it| (it.workspace.clone(), it.node.clone()));
        let (id, mut node) = match (&*call, named, of_checkout) {
            (_, Some(id), _) => (Some(id), None),
            (_, _, Some((id, node))) => (Some(id), node),
            (Call::StartPlace(_) | Call::DestroyPlace(_), ..) => (context.workspace.clone(), None),
            (Call::DiffWorktrees(diff), ..) => {
                (None, diff.from.node.clone().or(diff.to.node.clone()))
            }
            _ => return Ok(None),
        };
        let record = match id {
            None => None,
            Some(id) => match self.store.workspace(&id).await {
                Ok(record) => Some(record),
                // The workspace is being created, or is local and so can be routed without a record.
                Err(error)
                    if error.code == Code::NotFound
                        || (node.is_none() && call.checkout().is_some()) =>
                {
                    None
                }
                Err(error) => return Err(error),
            },
        };
        let mut place = None;
        if let Some(record) = &record {
            let is_removal = matches!(call, Call::RemoveWorktree(_));
            if let Call::StartPlace(StartPlace { place }) | Call::FillPlace(FillPlace { place, .. }) =
                &*call
                && record.place.as_ref().is_none_or(|own| own.id != place.id)
            {
                return Err(has_left(&place.node));
            }
            match call.checkout() {
                Some(scratch) if scratch.is_scratch() => {
                    scratch.node.take_if(|node| node == LOCAL_NODE);
                    node.clone_from(&scratch.node);
                    if let Some(left) =
                        node.as_ref().filter(|it| *it != record.node_name() && !is_removal)
                    {
                        return Err(has_left(left));
                    }
                }
                checkout => {
                    if let Some(checkout) =
                        checkout.filter(|it| it.node.is_some() || record.node.is_some())
                    {
                        (checkout.node, checkout.path) = (record.node.clone(), record.path.clone());
                    }
                    (node, place) = (record.node.clone(), record.ready_place().cloned());
                }
            }
        }
        context.remote = node.map(|node| RemoteLocation { node, place });
        Ok(record)
    }

    pub(super) fn tend(self: &Arc<Self>, node: &str, searches: bool) {
        if node != LOCAL_NODE {
            self.tell_control(Input::PlacesChanged { node: node.to_owned(), searches });
        }
    }

    async fn note_place(&self, place: &Place, entry: Entry) -> Result<()> {
        let body =
            serde_json::to_value(entry).map_err(|error| Error::io("encode a place", error))?;
        self.store.put_note(PLACE_NOTE, &key_of(place), Some(body)).await
    }

    /// Records whether the place has running services. Returns whether the entry changed.
    async fn note_services(self: &Arc<Self>, place: &Place, has_services: bool) -> Result<bool> {
        let own = self.ledger(&key_of(place)).await?.into_iter().find(|it| it.0.id == place.id);
        let Some((_, entry)) = own.filter(|(_, entry)| entry.has_services != has_services) else {
            return Ok(false);
        };
        // The place was in use until now, so its idle time starts again.
        self.note_place(place, Entry { has_services, made_at: os::now(), ..entry }).await?;
        self.tend(&place.node, false);
        Ok(true)
    }

    async fn ledger(&self, prefix: &str) -> Result<Vec<(Place, Entry)>> {
        let notes = self.store.notes(PLACE_NOTE, prefix).await?.into_iter();
        let read = |(key, body): (String, _)| {
            let (node, id) = key.split_once('/')?;
            Some((Place::new(node, id.to_owned()), serde_json::from_value(body).ok()?))
        };
        Ok(notes.filter_map(read).collect())
    }

    pub(super) async fn survey_places(&self, node: &str, found: Vec<Place>) -> Result<Reply> {
        let prefix = format!("{node}/");
        let known: BTreeSet<_> =
            self.ledger(&prefix).await?.into_iter().map(|it| it.0.id).collect();
        let unknown: Vec<_> =
            found.into_iter().filter(|place| !known.contains(&place.id)).collect();
        if !unknown.is_empty() {
            // A database from a backup may have a workspace's place, and not its entry.
            let sessions =
                self.every(ListSessions { shelf: Shelf::Any, ..ListSessions::default() }).await?;
            for place in unknown {
                let has_it = |workspace: &&Workspace| {
                    workspace.place.as_ref().is_some_and(|it| it.id == place.id)
                };
                let workspace =
                    sessions.iter().map(|it| &it.workspace).find(has_it).map(|it| it.id.clone());
                self.note_place(
                    &place,
                    Entry { workspace, made_at: os::now(), has_services: false },
                )
                .await?;
            }
        }
        let mut places = Vec::new();
        for (place, entry) in self.ledger(&prefix).await? {
            places.push(self.describe_place(place, entry).await?);
        }
        let idle_after = self.links.entry(node).await.ok().and_then(|entry| entry.idle_after());
        Ok(Reply::Places(places, idle_after))
    }

    async fn describe_place(&self, place: Place, entry: Entry) -> Result<PlaceFacts> {
        let users = ListSessions {
            workspace: entry.workspace.clone(),
            shelf: Shelf::Any,
            ..ListSessions::default()
        };
        let users = if entry.workspace.is_some() { self.every(users).await? } else { Vec::new() };
        let own = |user: &&crate::model::Session| {
            user.workspace.place.as_ref().is_some_and(|it| it.id == place.id)
        };
        let user = users.iter().filter(own).min_by_key(|user| user.archived_at).map(Subject::from);
        let is_checking = |id: &str| self.control.read(|it| it.is_running(&id.to_owned().into()));
        let mut is_busy = place.operation().is_some_and(is_checking);
        for session in users.iter().filter(|session| session.removed_at.is_none()) {
            is_busy |= match user {
                Some(_) => session.live || session.queued > 0 || session.checkpointing,
                // Deleting a pod would take the proof of its run's end with it.
                None => {
                    let Snapshot { session, run, .. } = self.store.snapshot(&session.id).await?;
                    session.is_launching_in(&place.id)
                        || run
                            .and_then(|run| NodeDriver::place_of(&run.identity))
                            .is_some_and(|it| it.id == place.id)
                }
            };
        }
        let used_at = users.iter().map(|user| user.updated_at).fold(entry.made_at, Time::max);
        let has_services = entry.has_services && user.is_some();
        Ok(PlaceFacts { place, user, is_busy, used_at, has_services })
    }

    /// Starts the upkeep of each node on which the last host left a place.
    pub(super) async fn recover_places(self: &Arc<Self>) -> Result<()> {
        let nodes: BTreeSet<_> = self.ledger("").await?.into_iter().map(|it| it.0.node).collect();
        if nodes.contains(SANDBOX_NODE) {
            log_failure("listen for the sandboxes", self.answer_proxies().await);
        }
        for node in nodes {
            self.links.offer_environment(
                &node,
                &self.environment_from(&Secrets::default()).await,
                false,
            );
            self.tend(&node, false);
        }
        Ok(())
    }

    /// For a shutdown: ends the services in every place, and `with_runs` whatever runs it has too.
    pub(super) async fn end_all_on_nodes(self: &Arc<Self>, with_runs: bool) -> Result<()> {
        let ledger =
            log_failure("list the places on nodes", self.ledger("").await).unwrap_or_default();
        let mut ending = tokio::task::JoinSet::new();
        for (place, entry) in ledger {
            let shared = self.clone();
            ending.spawn(async move {
                let timeout = 2 * shared.config.close_grace + SHUTDOWN_TIMEOUT;
                let ended =
                    link::within(timeout, &place, shared.end_in(&place, entry, with_runs)).await;
                ended.map_err(|error| error.context("a run or a service may be left"))
            });
        }
        ending.join_all().await.into_iter().collect()
    }

    async fn end_in(self: &Arc<Self>, place: &Place, entry: Entry, with_runs: bool) -> Result<()> {
        if entry.has_services {
            let workspace = entry.workspace.unwrap_or_default();
            self.call(EndServices { workspace }, Environment::default()).await?;
            self.note_services(place, false).await?;
        }
        if !with_runs {
            return Ok(());
        }
        let remote = Some(RemoteLocation { node: place.node.clone(), place: Some(place.clone()) });
        let context = CallContext { remote, ..CallContext::default() };
        match self.node.call(EndAll {}.into(), context).await {
            Err(error) if error.code != Code::NodeLost => Err(error),
            _ => Ok(()),
        }
    }
}
