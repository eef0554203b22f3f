//! Carries out a lifecycle's effects through the ports. Nothing is decided here.

use std::{sync::Arc, time::Duration};

use tokio::{sync::watch, time::timeout};

use tracing::Instrument;

use super::{
    Host, Shared,
    actor::{Actor, Admission, Done, OwnedRun},
    authority, history, log_failure, unexpected,
};
use crate::{
    control::{
        self, Output, Subject,
        operations::{Checkpoint, SetUp},
    },
    driver::{Message, NodeDriver, Opening, RunHandle, Sink, Unwind},
    home::HOME_VARIABLE,
    lifecycle::{self, Admitted, Effect, Input, Preparation, Reply, Request, Usage},
    link,
    model::{
        Allowance, Budget, Code, Context, Error, EventKind, Place, Result, SessionId,
        record::{Change, Commit, Header, Order, Preface, Proposal, Unsaved},
        word,
    },
    prepare::{Launch, Spent},
};

/// A preparer that hangs must not keep a run from being confirmed gone.
const CLEAN_UP_TIMEOUT: Duration = Duration::from_secs(10);

impl Actor {
    pub fn carry_out(&mut self, effect: Effect) {
        let (shared, header) = (self.shared.clone(), self.header.clone());
        match effect {
            Effect::Reply(caller, result) => {
                drop(self.callers.remove(&caller).map(|answer| answer.send(result)))
            }
            Effect::Commit(commit) => self.commit(commit),
            Effect::KeepSecrets(secrets) => shared.secrets.keep(&header.id, secrets),
            Effect::Admit { ticket, turn, cold, follows } => {
                let admit = async move {
                    Done::Admitted(
                        ticket,
                        Box::new(admit(&shared, &header, turn, cold, follows).await),
                    )
                };
                self.admitting = Some((ticket, self.effects.spawn(admit.in_current_span())));
            }
            Effect::Prepare { launch, context, takeover } => self.spawn(async move {
                Input::Prepared {
                    launch,
                    result: prepare(&shared, &header, launch, context, takeover).await,
                }
            }),
            Effect::CleanUp { launch } => self.spawn(async move {
                let spent = Spent { session: (*header).clone(), launch, keep_recoverable: true };
                if timeout(CLEAN_UP_TIMEOUT, shared.preparer.clean_up(spent)).await.is_err() {
                    tracing::warn!(launch, "the preparer's cleanup timed out");
                }
                Input::CleanedUp { launch }
            }),
            Effect::Reserve { run } => {
                let handle =
                    self.own_in(run, header.workspace.ready_place().cloned()).handle.clone();
                self.spawn(async move { Input::Reserved { run, result: handle.reserve().await } });
            }
            Effect::Open { run, prepared, opening } => {
                let handle = self.handle(run);
                self.effects.spawn(async move {
                    let open = async {
                        handle.open(*prepared, read_opening(&shared, &header, opening).await?).await
                    };
                    open.await.err().map_or(Done::Nothing, |error| {
                        Done::Input(Input::OpenFailed { run, error })
                    })
                });
            }
            Effect::Attach { run, recover } => {
                let place = NodeDriver::place_of(&run.identity);
                let handle = self.own_in(run.run.number, place).handle.clone();
                self.effects.spawn(async move {
                    let opening = history::to_recover(&*shared.store, &header.id, recover).await;
                    handle
                        .attach(
                            *run,
                            log_failure("read what a replay may add", opening).unwrap_or_default(),
                        )
                        .await;
                    Done::Nothing
                });
            }
            Effect::HandOff { run, number, order, instructions, news } => {
                let owned = self.owned(run);
                let (handle, unwind) = (owned.handle.clone(), Unwind(owned.unwind.subscribe()));
                self.spawn(async move {
                    let message = read_message(&shared, &header.id, order, instructions, news);
                    let result = hand_off(&*handle, number, message, unwind).await;
                    Input::HandedOff { run, order: number, result }
                });
            }
            Effect::Unwind { run } => drop(self.owned(run).unwind.send_replace(true)),
            Effect::Acknowledge { run } => {
                let owned = self
                    .run
                    .as_mut()
                    .filter(|owned| owned.number == run && !owned.unacknowledged.is_empty());
                owned.map(|owned| owned.unacknowledged.remove(0).send(()));
            }
            Effect::Inspect { run, identity, agent } => self.spawn(async move {
                let processes = log_failure(
                    "list the run's processes",
                    shared.processes(&identity, false).await,
                );
                let usage = processes.map(|processes| Usage::of(&processes, agent));
                Input::Inspected { run, usage }
            }),
            Effect::Close { run, identity } => {
                let handle = self.handle(run);
                self.spawn(
                    async move { Input::Closed { run, result: handle.close(&identity).await } },
                );
            }
            Effect::Discard { run } => self.handle(run).discard(),
            Effect::Checkpoint(unsaved) => self.checkpoint(unsaved),
            Effect::ReadAllowance => self.spawn(async move {
                let read = allowance_of(&shared, &header.id).await;
                Input::Allowance(
                    read.inspect_err(|error| tracing::warn!("could not read its budgets: {error}")),
                )
            }),
        }
    }

    fn checkpoint(&mut self, unsaved: Unsaved) {
        let checkpoint = Checkpoint::after(
            Subject::from(&*self.header),
            unsaved,
            self.shared.checkpointer.is_some(),
        );
        let saving = self.shared.run_operation(checkpoint);
        self.spawn(async move {
            let events = match unless_halted(saving).await {
                Ok(Output::Events(events)) => events,
                failed => {
                    let error = failed.map_or_else(|error| error, |output| output.unexpected());
                    vec![EventKind::notice(
                        "checkpoint_failed",
                        format!("the checkpoint was not made: {error}"),
                    )]
                }
            };
            Input::Checkpointed { turn: unsaved.turn, events }
        });
    }

    fn spawn(&mut self, effect: impl Future<Output = Input> + Send + 'static) {
        self.effects.spawn(async { Done::Input(effect.await) }.in_current_span());
    }

    /// A commit outlives this task, and the host waits for it before it releases the home.
    fn commit(&mut self, mut commit: Commit) {
        if !self.shared.announces() {
            commit.changes.retain(|change| !matches!(change, Change::Announce(_)));
        }
        log_transitions(&commit);
        let (shared, id, signal) =
            (self.shared.clone(), self.header.id.clone(), self.commit_signal.clone());
        let in_flight = self.commit_in_flight.clone().try_lock_owned().ok();
        // The reconciler must learn of new `needs`, even if the request that set them has failed.
        let has_needs =
            |change: &Change| matches!(change, Change::Session(record) if !record.needs.is_empty());
        let placement_with_needs =
            commit.changes.iter().any(has_needs).then(|| self.header.placement.key.clone());
        let committing = self.shared.tasks.spawn(async move {
            let result = shared.store.commit(&id, commit).await;
            match &result {
                Ok(_) => {
                    signal.send_replace(());
                    shared.watchers.tell(Some(&id));
                    if let Some(placement) = placement_with_needs {
                        shared.tell_control(control::Input::ProjectChanged(placement));
                    }
                }
                Err(error) => tracing::warn!(session = %id, "a commit failed: {error}"),
            }
            drop((shared, in_flight));
            result
        });
        self.spawn(async {
            let result = committing
                .await
                .unwrap_or_else(|error| Err(Error::new(Code::Internal, error.to_string())));
            Input::Committed(result)
        });
    }

    /// A run's first effect says which `place` it is in, if it is on another node.
    fn own_in(&mut self, run: u32, place: Option<Place>) -> &mut OwnedRun {
        self.run.take_if(|owned| owned.number != run);
        self.run.get_or_insert_with(|| {
            let (id, sink) = (&self.header.id, Sink { run, session: self.output.clone() });
            let handle = match place {
                Some(place) => self.shared.node_driver.run(place, id, sink),
                None => self.shared.driver.run(id, run, sink),
            };
            OwnedRun {
                number: run,
                handle,
                unwind: watch::Sender::new(false),
                unacknowledged: Vec::new(),
            }
        })
    }

    fn owned(&mut self, run: u32) -> &mut OwnedRun {
        self.own_in(run, None)
    }

    fn handle(&mut self, run: u32) -> Arc<dyn RunHandle> {
        self.owned(run).handle.clone()
    }
}

/// One line for each change of a turn, a run or an approval. Prompts and output are left out.
fn log_transitions(commit: &Commit) {
    for change in &commit.changes {
        let Change::Event { turn, kind } = change else { continue };
        match &**kind {
            EventKind::TurnStarted => tracing::info!(turn, "turn started"),
            EventKind::TurnEnded { status, error, .. } => {
                let code = error.as_ref().map(|error| word(&error.code));
                tracing::info!(turn, code, "turn {}", word(status));
            }
            EventKind::RunStarted { run } => tracing::info!(run, "run started"),
            EventKind::ApprovalRequested(approval) => {
                tracing::info!(approval = approval.id, "approval requested")
            }
            EventKind::ApprovalAnswered { id, by, .. } => {
                tracing::info!(approval = id, by, "approval answered")
            }
            EventKind::QuestionAsked(question) => {
                tracing::info!(question = question.id, "question asked")
            }
            EventKind::QuestionAnswered { id, by, .. } => {
                tracing::info!(question = id, by, "question answered")
            }
            EventKind::Rewound { from, through, .. } => {
                tracing::info!(from, through, "turns retracted")
            }
            EventKind::Notice { code, .. } => tracing::info!(turn, code, "notice"),
            _ => {}
        }
    }
    match &commit.proposal {
        Some(Proposal::Accept { turn, .. }) => {
            tracing::info!(turn = turn.number, "accepting a turn")
        }
        Some(Proposal::Confirm { run, proof }) => {
            tracing::info!(run = run.run.number, proof = word(proof), "run ended")
        }
        _ => {}
    }
}

/// An operation that the host's halt cut short has not failed: the next host does it again. The
/// session's task is ending too, so it is told nothing.
async fn unless_halted(operation: impl Future<Output = Result<Output>>) -> Result<Output> {
    match operation.await {
        Err(error) if error == Error::shutting_down() => std::future::pending().await,
        result => result,
    }
}

async fn allowance_of(shared: &Arc<Shared>, id: &SessionId) -> Result<Allowance> {
    Host::borrowing(shared, shared.secrets.of(id)).allowance(id, Budget::default()).await
}

async fn admit(
    shared: &Arc<Shared>,
    session: &Header,
    turn: Option<u32>,
    cold: bool,
    follows: Option<SessionId>,
) -> Result<Admission> {
    if turn.is_some() {
        allowance_of(shared, &session.id).await?.check()?;
    }
    let secrets = shared.secrets.of(&session.id);
    if let (Some(node), Some(callers)) = (&session.workspace.node, &secrets.environment) {
        shared.links.offer_environment(node, callers, true);
    }
    let (header, place) = make_ready(shared, session, turn, cold).await?;
    let taken_over = match follows {
        None => None,
        Some(source) => {
            match shared.request(&source, Request::Yield { to: session.id.clone() }).await? {
                Reply::Yielded(conversation) => conversation,
                other => return Err(unexpected(&other)),
            }
        }
    };
    Ok(Admission { header, admitted: Admitted { taken_over, place } })
}

/// Sets the workspace up and saves it. Returns the session for a new run, and the id of its place.
async fn make_ready(
    shared: &Arc<Shared>,
    session: &Header,
    turn: Option<u32>,
    cold: bool,
) -> Result<(Option<Header>, Option<String>)> {
    if !session.workspace.repos.is_empty() {
        unless_halted(shared.run_operation(SetUp::new(session.into(), turn).warm(!cold))).await?;
    }
    if let Some(number) = turn.filter(|_| !session.workspace.repos.is_empty())
        && let Output::Events(notices) =
            unless_halted(shared.run_operation(Checkpoint::before(session.into(), number))).await?
    {
        for notice in notices {
            shared.tell(&session.id, turn, notice).await;
        }
    }
    if !cold && session.workspace.node.is_none() {
        return Ok((None, None));
    }
    let header = shared.store.header(&session.id).await?;
    let place = header.workspace.place_for_launch()?;
    Ok((cold.then_some(header), place))
}

async fn prepare(
    shared: &Shared,
    session: &Header,
    number: u32,
    context: Context,
    takeover: Option<String>,
) -> Result<Box<Preparation>> {
    let secrets = shared.secrets.of(&session.id);
    let env = shared.environment_from(&secrets).await;
    let place = session.workspace.ready_place();
    shared.equip_for_launch(&session.workspace, &session.agent, &env).await?;
    let (env, home_env) = match place {
        Some(place) => (
            shared.links.entry_in_use(&place.node).await?.variables(&env, &secrets.variables),
            Some(env),
        ),
        None => (env, None),
    };
    let launch = Launch {
        session: session.clone(),
        number,
        context,
        env,
        takeover,
        for_login: false,
        home_env,
    };
    let prepared = timeout(shared.rules.start_timeout, shared.preparer.prepare(launch)).await;
    let mut prepared = prepared
        .map_err(|_| Error::new(Code::StartTimeout, "the launch was not prepared in time"))??;
    let mut home = shared.home.dir().to_owned();
    if let Some(place) = place {
        let finish = shared.node.finish_launch(place, prepared);
        (prepared, home) = link::within(shared.rules.start_timeout, place, finish).await?;
    } else if secrets.environment.is_none() {
        prepared
            .notices
            .push("no caller's environment is at hand, so this run has the daemon's".into());
    }
    let ((secret, credential), env) = (authority::mint(&home)?, &mut prepared.env);
    env.set("PWD", prepared.cwd.to_string_lossy());
    if session.workspace.worktree {
        env.confine_git_to(&session.workspace.path);
    }
    env.set("HOSTLER_SESSION", session.id.as_str());
    env.set("HOSTLER_PLACEMENT", serde_json::to_string(&session.placement).unwrap_or_default());
    env.set(authority::CREDENTIAL_VARIABLE, secret);
    if place.is_some() || !shared.home.is_default() {
        env.set(HOME_VARIABLE, home.to_string_lossy());
    }
    super::mcp_servers::add(&home, secrets.mcp_servers.unwrap_or_default(), &mut prepared);
    Ok(Box::new(Preparation { prepared, credential }))
}

async fn read_opening(
    shared: &Shared,
    session: &Header,
    opening: lifecycle::Opening,
) -> Result<Opening> {
    let lifecycle::Opening { resume, recover, turn, takeover, extras } = opening;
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
        extras,
        session_name: session.name.clone(),
        agent_name: session.agent.clone(),
        ..opening
    })
}

async fn hand_off(
    handle: &dyn RunHandle,
    number: u64,
    message: impl Future<Output = Result<Message>>,
    mut unwind: Unwind,
) -> Result<()> {
    let message = tokio::select! {
        message = message => message?,
        () = unwind.requested() => return Err(Error::new(Code::AgentExited, "the run is ending")),
    };
    handle.hand_off(number, message, unwind).await
}

async fn read_message(
    shared: &Shared,
    id: &SessionId,
    order: Order,
    instructions: Option<String>,
    news: Vec<String>,
) -> Result<Message> {
    Ok(match order {
        Order::Prompt { turn, preface } => {
            let preface = match preface {
                Some(Preface::Recap) => history::recap(&*shared.store, id).await?,
                Some(Preface::CarryOn) => Some(history::CARRY_ON.to_owned()),
                None => None,
            };
            let parts = [instructions.map(|text| history::instructions(&text)), preface];
            let news = news.iter().map(|news| history::news(news));
            let preface = news.chain(parts.into_iter().flatten()).reduce(|all, part| all + &part);
            Message::Prompt { turn, preface, prompt: shared.store.prompt(id, turn).await? }
        }
        Order::Steer { turn } => {
            Message::Steer { turn, prompt: shared.store.prompt(id, turn).await? }
        }
        Order::Cancel => Message::Cancel,
        Order::Pause => Message::Pause,
        Order::Respond { request, form, response } => Message::Respond { request, form, response },
        Order::SetOption { key, value } => Message::SetOption { key, value },
        Order::Answer { request, option } => Message::Answer { request, option },
        Order::Set { setting, value } => Message::Set { setting, value },
    })
}
