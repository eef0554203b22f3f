//! Carries out a lifecycle's effects through the ports. Nothing is decided here.

use std::{sync::Arc, time::Duration};

use tokio::{sync::watch, time::timeout};

use super::{
    Shared,
    actor::{Actor, Admission, Done, OwnedRun},
    authority, history, unexpected, work,
};
use crate::{
    driver::{Message, Opening, RunHandle, Sink, Unwind},
    home::HOME_VARIABLE,
    lifecycle::{self, Effect, Input, Preparation, Reply, Request, Usage},
    model::{
        Code, Context, Error, Result, SessionId,
        record::{Commit, Header, Order, Preface, Unsaved},
    },
    prepare::{Launch, Spent},
};

/// A preparer that hangs must not keep a run from being confirmed gone.
const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(10);

impl Actor {
    pub fn carry_out(&mut self, effect: Effect) {
        let (shared, header) = (self.shared.clone(), self.header.clone());
        match effect {
            Effect::Reply(caller, result) => drop(self.callers.remove(&caller).map(|answer| answer.send(result))),
            Effect::Commit(commit) => self.commit(commit),
            Effect::Admit { ticket, turn, cold, follows } => {
                let needs_place = turn.is_some() && !self.has_place();
                let admit = async move { Done::Admitted(ticket, Box::new(admit(&shared, &header, turn, needs_place, cold, follows).await)) };
                self.admitting = Some((ticket, self.effects.spawn(admit)));
            }
            Effect::Prepare { launch, context, takeover } => self.spawn(async move {
                Input::Prepared { launch, result: prepare(&shared, &header, launch, context, takeover).await }
            }),
            Effect::CleanUp { launch } => self.spawn(async move {
                let spent = Spent { session: (*header).clone(), launch, keep_recoverable: true };
                if timeout(CLEAN_UP_TIMEOUT, shared.preparer.clean_up(spent)).await.is_err() {
                    tracing::warn!(session = %header.id, launch, "the preparer's cleanup timed out");
                }
                Input::CleanedUp { launch }
            }),
            Effect::Reserve { run } => {
                let handle = self.handle(run);
                self.spawn(async move { Input::Reserved { run, result: handle.reserve().await } });
            }
            Effect::Open { run, prepared, opening } => {
                let handle = self.handle(run);
                self.effects.spawn(async move {
                    let open = async { handle.open(*prepared, read_opening(&shared, &header, opening).await?).await };
                    open.await.err().map_or(Done::Nothing, |error| Done::Input(Input::OpenFailed { run, error }))
                });
            }
            Effect::Attach { run, recover } => {
                let handle = self.handle(run.run.number);
                self.effects.spawn(async move {
                    let opening = history::to_recover(&*shared.store, &header.id, recover).await;
                    handle.attach(*run, opening.unwrap_or_default()).await;
                    Done::Nothing
                });
            }
            Effect::HandOff { run, number, order } => {
                let owned = self.owned(run);
                let (handle, unwind) = (owned.handle.clone(), Unwind(owned.unwind.subscribe()));
                self.spawn(async move {
                    let result = hand_off(&shared, &header.id, &*handle, (number, order), unwind).await;
                    Input::HandedOff { run, order: number, result }
                });
            }
            Effect::Unwind { run } => drop(self.owned(run).unwind.send_replace(true)),
            Effect::Acknowledge { run } => {
                let owned = self.run.as_mut().filter(|owned| owned.number == run && !owned.unacknowledged.is_empty());
                owned.map(|owned| owned.unacknowledged.remove(0).send(()));
            }
            Effect::Inspect { run, identity, agent } => self.spawn(async move {
                let processes = shared.driver.processes(&identity, false).await.unwrap_or_default();
                let children = processes.iter().filter(|process| Some(process.pid) != agent);
                let usage = Usage {
                    memory_bytes: processes.iter().map(|process| process.memory_bytes).sum(),
                    youngest_child: children.map(|process| process.started_at).max(),
                };
                Input::Inspected { run, usage }
            }),
            Effect::Close { run, identity } => {
                let handle = self.handle(run);
                self.spawn(async move { Input::Closed { run, result: handle.close(&identity).await } });
            }
            Effect::Discard { run } => self.handle(run).discard(),
            Effect::Checkpoint(unsaved) => self.checkpoint(unsaved),
        }
    }

    /// It belongs to the workspace, so it goes on when this task has ended.
    fn checkpoint(&mut self, unsaved: Unsaved) {
        let (shared, header, turn) = (self.shared.clone(), self.header.clone(), unsaved.turn);
        let pending = shared.gates.get(&header.workspace.id).hold_for_checkpoint();
        let active = shared.registry.activity();
        let saving = tokio::spawn(async move {
            let events = work::checkpoint::after_turn(&shared, &header, unsaved).await;
            drop(active);
            if let Some(checkpointer) = &shared.checkpointer {
                checkpointer.after_turn(&header, turn).await;
            }
            (events, pending)
        });
        self.spawn(async move {
            Input::Checkpointed {
                turn,
                events: saving.await.map(|saved| saved.0).unwrap_or_default(),
            }
        });
    }

    fn spawn(&mut self, effect: impl Future<Output = Input> + Send + 'static) {
        self.effects.spawn(async { Done::Input(effect.await) });
    }

    /// A commit outlives this task, and the host waits for it before it lets go of the home.
    fn commit(&mut self, commit: Commit) {
        let Some(active) = self.shared.registry.activity() else { return };
        let (shared, id, bell) = (self.shared.clone(), self.header.id.clone(), self.bell.clone());
        let in_flight = self.shared.commits.get(&id).try_lock_owned().ok();
        let committing = tokio::spawn(async move {
            let result = shared.store.commit(&id, commit).await;
            match &result {
                Ok(_) => {
                    bell.send_replace(());
                    shared.watchers.tell(Some(&id));
                }
                Err(error) => tracing::warn!(session = %id, "a commit failed: {error}"),
            }
            drop((shared, active, in_flight));
            result
        });
        self.spawn(async {
            let result = committing
                .await
                .unwrap_or_else(|error| Err(Error::new(Code::Internal, error.to_string())));
            Input::Committed(result)
        });
    }

    fn owned(&mut self, run: u32) -> &mut OwnedRun {
        self.run.take_if(|owned| owned.number != run);
        self.run.get_or_insert_with(|| OwnedRun {
            number: run,
            handle: self.shared.driver.run(
                &self.header.id,
                run,
                Sink { run, session: self.output.clone() },
            ),
            unwind: watch::Sender::new(false),
            unacknowledged: Vec::new(),
        })
    }

    fn handle(&mut self, run: u32) -> Arc<dyn RunHandle> {
        self.owned(run).handle.clone()
    }
}

async fn admit(
    shared: &Arc<Shared>,
    session: &Header,
    turn: Option<u32>,
    needs_place: bool,
    cold: bool,
    follows: Option<SessionId>,
) -> Result<Admission> {
    let gate = shared.gates.get(&session.workspace.id);
    // A place is not held through a disconnect, nor the gate while waiting for a place. It is held
    // through a checkpoint, which begins just as a place comes free, or the line would be shuffled.
    let (pass, place) = loop {
        gate.reconnection().await;
        let place =
            if needs_place { shared.places.clone().acquire_owned().await.ok() } else { None };
        if let Some(pass) = gate.enter().await {
            break (pass, place);
        }
    };
    let header = if cold { Some(shared.store.header(&session.id).await?) } else { None };
    if !session.workspace.repos.is_empty() {
        work::scripts::set_up(shared, session, turn).await?;
        work::checkpoint::before_turn(shared, session, turn).await;
    }
    let taken_over = match follows {
        None => None,
        Some(source) => {
            match shared.request(&source, Request::Yield { to: session.id.clone() }).await? {
                Reply::Yielded(conversation) => conversation,
                other => return Err(unexpected(&other)),
            }
        }
    };
    Ok(Admission { pass, place, header, taken_over })
}

async fn prepare(
    shared: &Shared,
    session: &Header,
    number: u32,
    context: Context,
    takeover: Option<String>,
) -> Result<Box<Preparation>> {
    let (secret, credential) = authority::mint(&shared.home)?;
    let (env, is_its_own) = shared.environments.of(Some(&session.id)).await;
    let launch = Launch { session: session.clone(), number, context, env, takeover };
    let prepared = timeout(shared.rules.start_timeout, shared.preparer.prepare(launch)).await;
    let mut prepared = prepared
        .map_err(|_| Error::new(Code::StartTimeout, "the launch was not prepared in time"))??;
    if !is_its_own {
        prepared
            .notices
            .push("no caller's environment is at hand, so this run has the daemon's".into());
    }
    let env = &mut prepared.env;
    env.set("PWD", prepared.cwd.to_string_lossy());
    env.set("HOSTLER_SESSION", session.id.as_str());
    env.set("HOSTLER_PLACEMENT", serde_json::to_string(&session.placement).unwrap_or_default());
    env.set(authority::CREDENTIAL_VARIABLE, secret);
    if !shared.home.is_default() {
        env.set(HOME_VARIABLE, shared.home.dir().to_string_lossy());
    }
    super::mcp_servers::add(shared, &session.id, &mut prepared);
    Ok(Box::new(Preparation { prepared, credential }))
}

async fn read_opening(
    shared: &Shared,
    session: &Header,
    opening: lifecycle::Opening,
) -> Result<Opening> {
    let lifecycle::Opening { resume, recover, turn, takeover } = opening;
    let opening =
        history::to_recover(&*shared.store, &session.id, recover.filter(|_| !takeover)).await?;
    let boundary = match turn.filter(|_| opening.lost.is_some()) {
        Some(turn) => Some(shared.store.prompt(&session.id, turn).await?),
        None => None,
    };
    Ok(Opening {
        resume,
        boundary,
        for_turn: turn.is_some(),
        takeover,
        session_name: session.name.clone(),
        ..opening
    })
}

async fn hand_off(
    shared: &Shared,
    id: &SessionId,
    handle: &dyn RunHandle,
    (number, order): (u64, Order),
    mut unwind: Unwind,
) -> Result<()> {
    let message = tokio::select! {
        message = read_message(shared, id, order) => message?,
        () = unwind.requested() => return Err(Error::new(Code::AgentExited, "the run is ending")),
    };
    handle.hand_off(number, message, unwind).await
}

async fn read_message(shared: &Shared, id: &SessionId, order: Order) -> Result<Message> {
    Ok(match order {
        Order::Prompt { turn, preface } => {
            let preface = match preface {
                Some(Preface::Recap) => history::recap(&*shared.store, id).await?,
                Some(Preface::CarryOn) => Some(history::CARRY_ON.to_owned()),
                None => None,
            };
            Message::Prompt { turn, preface, prompt: shared.store.prompt(id, turn).await? }
        }
        Order::Cancel => Message::Cancel,
        Order::Answer { request, option } => Message::Answer { request, option },
        Order::Set { setting, value } => Message::Set { setting, value },
    })
}
