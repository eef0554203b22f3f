//! The requests that callers make, and what the answers promise them.

use std::{sync::Arc, time::Duration};

use super::{
    super::{Caller, Input, Reply, Request, Submission},
    daemon::Job,
    world::World,
};
use crate::model::{
    Answer, ApprovalPolicy, Block, Context, ContextSwap, Need, OptionKind, Overlay, Prompt, Result,
    Secrets, Settings, record::TurnRecord,
};

/// The key of a turn's overlay. Its value is the text of that turn's prompt.
pub const LENT: &str = "lent";
/// The only key of the stored context.
pub const VERSION: &str = "version";

/// What a caller asked for, as far as the answer can be checked.
#[derive(Debug)]
pub enum Asked {
    Send {
        prompt: Arc<Prompt>,
        await_delivery: bool,
    },
    /// The turns and runs that were stored by then.
    Stop {
        turns: usize,
        runs: usize,
    },
    Release {
        run: Option<u32>,
    },
    Swap(Context),
    Removal,
    Shutdown,
    Other,
}

type Habit = fn(&mut World) -> Request;

/// Every kind of request but the end of a removal, which follows its beginning.
const HABITS: [(usize, Habit); 20] = [
    (8, World::random_send),
    (2, World::random_reprepare),
    (2, |world| Request::Start { await_delivery: world.dice.one_in(2) }),
    (2, |world| Request::Retry {
        at: world.dice.one_in(3).then(|| world.now + Duration::from_secs(3)),
    }),
    (3, |world| {
        let turn = world.recent(world.store.session.counts.turns);
        Request::Cancel { turn: world.dice.one_in(2).then_some(turn) }
    }),
    (3, |world| {
        let id = world.recent(world.store.session.counts.approvals);
        let answer =
            Answer::Kind(world.dice.pick(&[OptionKind::AllowOnce, OptionKind::RejectOnce]));
        Request::Answer { id: world.dice.one_in(2).then(|| id.to_string()), answer }
    }),
    (2, |_| Request::Ensure),
    (2, |_| Request::Stop),
    (1, |world| {
        let run = world.recent(world.store.session.counts.runs);
        Request::Release { run: world.dice.one_in(2).then_some(run) }
    }),
    (1, |world| Request::Cleanup { run: world.recent(world.store.session.counts.runs) }),
    (1, |_| Request::Forget),
    (1, |_| Request::Takeover),
    (1, |_| Request::Wake(None)),
    (1, |world| Request::Fence(world.dice.one_in(2))),
    (1, |world| Request::Yield { to: world.dice.pick(&["heir", "rival"]).to_owned().into() }),
    (1, |world| match world.store.session.rewind {
        None => Request::BeginRewind { through: world.store.session.counts.turns },
        Some(_) if world.dice.one_in(2) => Request::Retract { from: 1, through: 1, kept: None },
        Some(_) => Request::EndRewind,
    }),
    (1, |_| Request::Handoff { agent: "other".into() }),
    (1, |world| {
        let need = Need { session: String::from("other").into(), name: "other".into() };
        Request::Needs(world.dice.one_in(2).then_some(need).into_iter().collect())
    }),
    (1, |_| Request::BeginRemoval),
    (1, |_| Request::Shutdown),
];

fn context(key: &str, value: String) -> Context {
    Context::from_iter([(key.to_owned(), value.into())])
}

fn prompt(text: String) -> Arc<Prompt> {
    Arc::new(Prompt(vec![Block::Text { text }]))
}

impl World {
    /// Empty, a draft or started; on its own or following another; with an overlay or without.
    pub fn create_session(&mut self) {
        if self.dice.one_in(4) {
            return;
        }
        let (draft, lent) = (self.dice.one_in(4), self.dice.one_in(8));
        let turn = TurnRecord { number: 1, lent, ..TurnRecord::default() };
        self.store.add_turn(turn, prompt("first".into()), None);
        self.store.session.counts.turns = 1;
        self.store.session.draft = draft;
        self.store.session.follows = self.dice.one_in(6).then(|| "source".to_owned().into());
        self.store.busy = !draft;
        self.request(Request::Wake(lent.then(|| Overlay::new(context(LENT, "first".into())))));
    }

    /// A schedule keeps to some kinds of request, so that rare pairs of them meet often.
    pub fn choose_habits(&mut self) -> Vec<Habit> {
        let chosen = HABITS.into_iter().filter(|habit| self.dice.below(8) < 2 + habit.0 as u32);
        chosen.flat_map(|(weight, habit)| std::iter::repeat_n(habit, weight)).collect()
    }

    pub fn random_request(&mut self, habits: &[Habit]) {
        // The host takes no new requests for a cold session once it is shutting down.
        if !(self.daemon.shutting_down && self.daemon.machine.is_none()) {
            let request = self.dice.pick(habits)(self);
            self.request(request);
        }
    }

    fn recent(&mut self, highest: u32) -> u32 {
        (highest + 1).saturating_sub(self.dice.pick(&[0, 1, 1, 1, 2, 3]))
    }

    fn random_send(&mut self) -> Request {
        let (dice, text) = (&mut self.dice, self.requests.to_string());
        let policies = [
            ApprovalPolicy::Deny,
            ApprovalPolicy::default(),
            ApprovalPolicy::Edits,
            ApprovalPolicy::All,
        ];
        Request::Send(Box::new(Submission {
            overlay: dice.one_in(5).then(|| Overlay::new(context(LENT, text.clone()))),
            prompt: prompt(text),
            key: dice.one_in(5).then(|| "key".into()),
            approve: dice.one_in(5).then(|| dice.pick(&policies)),
            settings: Settings {
                model: dice.one_in(6).then(|| dice.pick(&["a", "b"]).into()),
                mode: dice.one_in(10).then(|| "ask".into()),
            },
            timeout: dice.one_in(6).then_some(Duration::from_secs(1)),
            interrupt: dice.one_in(6),
            fresh: dice.one_in(8),
            ends_rewind: dice.one_in(12),
            await_delivery: dice.one_in(2),
        }))
    }

    fn random_reprepare(&mut self) -> Request {
        let replacement = context(VERSION, self.requests.to_string());
        let expected =
            if self.dice.one_in(6) { Context::new() } else { self.store.context.clone() };
        Request::Reprepare {
            overlay: self.dice.one_in(2).then(|| Overlay::new(context("lasting", "yes".into()))),
            swap: self.dice.one_in(2).then(|| Box::new(ContextSwap { expected, replacement })),
        }
    }

    pub fn request(&mut self, request: Request) {
        let asked = match &request {
            Request::Send(send) => {
                Asked::Send { prompt: send.prompt.clone(), await_delivery: send.await_delivery }
            }
            Request::Stop => {
                Asked::Stop { turns: self.store.turns.len(), runs: self.store.runs.len() }
            }
            Request::Release { run } => Asked::Release { run: *run },
            Request::Cleanup { run } => Asked::Release { run: Some(*run) },
            Request::Reprepare { swap: Some(swap), .. } => Asked::Swap(swap.replacement.clone()),
            // The workspace's gate lets one removal through at a time.
            Request::BeginRemoval if self.is_removing() => return,
            Request::BeginRemoval => Asked::Removal,
            Request::Shutdown => Asked::Shutdown,
            Request::Cancel { turn } => {
                self.store.withdrawn.extend(turn);
                Asked::Other
            }
            _ => Asked::Other,
        };
        self.daemon.shutting_down |= matches!(asked, Asked::Shutdown);
        if let Some(handle) = &self.daemon.handle
            && let Some(keeper) = handle.keeper
        {
            self.keepers[keeper].revoked |= match asked {
                Asked::Stop { .. } | Asked::Shutdown => true,
                Asked::Release { run } => run.is_none_or(|run| run == handle.run),
                _ => false,
            };
        }
        self.requests += 1;
        let caller = Caller(self.requests);
        self.daemon.callers.push((caller, asked));
        self.step(Input::Request(caller, request, Secrets::default()));
    }

    pub fn is_removing(&self) -> bool {
        self.daemon.callers.iter().any(|caller| matches!(caller.1, Asked::Removal))
            || self.daemon.jobs.iter().any(|job| matches!(job, Job::Remove { .. }))
    }

    pub fn on_reply(&mut self, caller: Caller, result: &Result<Reply>) {
        let index = self.daemon.callers.iter().position(|waiting| waiting.0 == caller);
        check!(CallerAnswered, index.is_some(), "{caller:?} is answered again");
        let (_, asked) = self.daemon.callers.swap_remove(index.unwrap());
        let store = &self.store;
        let turn_of = |prompt| store.turns.iter().find(|row| Arc::ptr_eq(&row.prompt, prompt));
        let is_true = match (&asked, result) {
            (Asked::Send { prompt, await_delivery }, Ok(reply)) => {
                turn_of(prompt).is_some_and(|row| {
                    *reply == Reply::Turn(row.record.number)
                        && (row.record.delivered || !await_delivery)
                })
            }
            (Asked::Send { prompt, await_delivery: false }, Err(_)) => turn_of(prompt).is_none(),
            (Asked::Stop { turns, runs }, Ok(_)) => {
                store.turns[..*turns].iter().all(|row| row.record.ended.is_some())
                    && store.runs[..*runs].iter().all(|run| run.run.ended_at.is_some())
            }
            (Asked::Release { run: Some(run) }, Ok(_)) => {
                store.open_run().is_none_or(|open| open.run.number != *run)
            }
            (Asked::Swap(replacement), _) => (store.context == *replacement) == result.is_ok(),
            (Asked::Shutdown, Ok(_)) => store.open_run().is_none(),
            _ => true,
        };
        check!(CallerAnswered, is_true, "the store belies {result:?} to {asked:?}");
        match asked {
            Asked::Removal => self.daemon.jobs.push(Job::Remove { stopped: result.is_ok() }),
            Asked::Shutdown => self.daemon.jobs.push(Job::Exit),
            _ => {}
        }
    }
}
