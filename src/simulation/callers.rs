//! The requests that callers make of one session, and what the answers promise them.

use std::{sync::Arc, time::Duration};

use super::store::Once;
use super::{daemon::Then, world::World};
use crate::{
    lifecycle::{Caller, Connection, Input, Passage, Reply, Request, Submission},
    model::{
        Answer, ApprovalPolicy, Block, Context, ContextSwap, Endpoint, Extras, NewReviewComment,
        OptionKind, Overlay, Prompt, Response, Result, ReviewComment, Secrets, Settings,
        record::{SessionRecord, TurnRecord},
    },
};

/// The key of a turn's overlay. Its value is the text of that turn's prompt.
pub const LENT: &str = "lent";
/// The only key of the stored context.
pub const VERSION: &str = "version";
/// The variable that some sends bring. Its value is the text of their prompt.
const TOKEN: &str = "TOKEN";
const POLICIES: [ApprovalPolicy; 4] =
    [ApprovalPolicy::Deny, ApprovalPolicy::Ask, ApprovalPolicy::Edits, ApprovalPolicy::All];

/// What a caller asked for, as far as the answer can be checked.
#[derive(Debug)]
pub enum Asked {
    Send {
        prompt: Arc<Prompt>,
        await_delivery: bool,
        comments: Vec<ReviewComment>,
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
    Shutdown,
    Other,
}

pub struct Waiting {
    caller: Caller,
    pub asked: Asked,
    then: Option<Then<Reply>>,
}

pub type MakeRequest = fn(&mut World, usize) -> Request;

/// The requests that go straight to a session, with their weights. The rest come from `users`.
pub const REQUESTS: [(usize, MakeRequest); 18] = [
    (8, |world, at| {
        let stored = &world.sessions[at].store.session.comments;
        let comments = if world.dice.one_in(2) { stored.clone() } else { Vec::new() };
        Request::Send(Box::new(Submission { comments, ..world.random_submission() }))
    }),
    (1, |world, _| {
        let (id, text) = (world.dice.pick(&["a", "b"]), world.next_serial().to_string());
        let new = NewReviewComment { path: "file".into(), text, ..Default::default() };
        Request::SaveComment(Box::new(ReviewComment::new(id, new, world.now).unwrap()))
    }),
    (2, World::random_reprepare),
    (2, |world, _| Request::Start { await_delivery: world.dice.one_in(2) }),
    (2, |world, _| Request::Retry {
        at: world.dice.one_in(3).then(|| world.now + Duration::from_secs(3)),
    }),
    (3, |world, at| {
        let turn = world.recent(world.sessions[at].store.session.counts.turns);
        Request::Cancel { turn: world.dice.one_in(2).then_some(turn) }
    }),
    (3, |world, at| {
        let id = world.recent(world.sessions[at].store.session.counts.approvals);
        let answer =
            Answer::Kind(world.dice.pick(&[OptionKind::AllowOnce, OptionKind::RejectOnce]));
        Request::Answer { id: world.dice.one_in(2).then(|| id.to_string()), answer }
    }),
    (2, |world, at| {
        let id = world.recent(world.sessions[at].store.session.counts.questions);
        let id = world.dice.one_in(2).then(|| id.to_string());
        Request::Respond { id, response: Response::default() }
    }),
    (2, |world, _| Request::Policy(world.dice.pick(&POLICIES))),
    (2, |world, _| {
        let to = Endpoint { host: world.dice.pick(&["a", "b"]).into(), port: 443 };
        Request::Connect(Connection { to, name: None, is_quiet: false })
    }),
    (2, |_, _| Request::Ensure),
    (1, |world, at| {
        let run = world.recent(world.sessions[at].store.session.counts.runs);
        Request::Release { run: world.dice.one_in(2).then_some(run) }
    }),
    (1, |world, at| Request::Cleanup {
        run: world.recent(world.sessions[at].store.session.counts.runs),
    }),
    (1, |_, _| Request::Forget),
    (1, |_, _| Request::Takeover),
    (1, |_, _| Request::Wake(None)),
    (1, |world, _| Request::Yield { to: world.dice.pick(&["heir", "rival"]).to_owned().into() }),
    (1, |_, _| Request::Handoff { agent: "other".into() }),
];

pub fn context(key: &str, value: String) -> Context {
    Context::from_iter([(key.to_owned(), value.into())])
}

pub fn prompt(text: String) -> Arc<Prompt> {
    Arc::new(Prompt(vec![Block::Text { text }]))
}

impl World {
    pub fn recent(&mut self, highest: u32) -> u32 {
        (highest + 1).saturating_sub(self.dice.pick(&[0, 1, 1, 1, 2, 3]))
    }

    pub fn random_submission(&mut self) -> Submission {
        let (text, dice) = (self.next_serial().to_string(), &mut self.dice);
        let (is_lent, interrupt) = (dice.one_in(5), dice.one_in(6));
        let effort = dice.one_in(10).then(|| (Settings::EFFORT.to_owned(), "high".to_owned()));
        Submission {
            goal: None,
            round: None,
            comments: Vec::new(),
            budget: Default::default(),
            overlay: is_lent.then(|| Overlay::new(context(LENT, text.clone()))),
            prompt: prompt(text),
            key: dice.one_in(5).then(|| "key".into()),
            approve: dice.one_in(5).then(|| dice.pick(&POLICIES)),
            settings: Settings {
                model: dice.one_in(6).then(|| dice.pick(&["a", "b"]).into()),
                mode: dice.one_in(10).then(|| "ask".into()),
                options: effort.into_iter().collect(),
            },
            timeout: dice.one_in(6).then_some(Duration::from_secs(1)),
            extras: Extras {
                instructions: dice.one_in(12).then(|| dice.pick(&["a", "b"]).into()),
                ..Extras::default()
            },
            interrupt,
            is_next: dice.one_in(10),
            steer: !is_lent && !interrupt && dice.one_in(4),
            fresh: dice.one_in(8),
            ends_rewind: false,
            await_delivery: dice.one_in(2),
        }
    }

    /// By chance alone, a stricter policy would almost never meet a running turn in a lax mode.
    pub fn tighten_during_a_turn(&mut self, at: usize) {
        let approve = Some(ApprovalPolicy::All);
        let send = Submission { approve, await_delivery: true, ..self.random_submission() };
        self.request_then(at, Request::Send(Box::new(send)), move |world, _| {
            world.request(at, Request::Policy(ApprovalPolicy::Ask));
        });
    }

    fn random_reprepare(&mut self, at: usize) -> Request {
        let replacement = context(VERSION, self.next_serial().to_string());
        let expected = if self.dice.one_in(6) {
            Context::new()
        } else {
            self.sessions[at].store.context.clone()
        };
        Request::Reprepare {
            overlay: self.dice.one_in(2).then(|| Overlay::new(context("lasting", "yes".into()))),
            swap: self.dice.one_in(2).then(|| Box::new(ContextSwap { expected, replacement })),
        }
    }

    pub fn request(&mut self, at: usize, request: Request) {
        self.post(at, request, Secrets::default(), None);
    }

    pub fn request_then(
        &mut self,
        at: usize,
        request: Request,
        then: impl FnOnce(&mut Self, Result<Reply>) + 'static,
    ) {
        self.post(at, request, Secrets::default(), Some(Box::new(then)));
    }

    /// Makes a user's request, and checks that it changes nothing if it is refused on the spot.
    pub fn request_as_user(&mut self, at: usize, request: Request) {
        let mut secrets = Secrets::default();
        if let Request::Send(send) = &request
            && self.dice.one_in(12)
        {
            secrets.variables.set(TOKEN, send.prompt.text());
        }
        // These begin to close the run, and may then learn that it is quarantined.
        let closes = matches!(
            request,
            Request::Release { .. }
                | Request::Cleanup { .. }
                | Request::Yield { .. }
                | Request::Handoff { .. }
        );
        let task = self.sessions[at].task.as_ref();
        let is_quiet =
            task.is_some_and(|task| task.machine.deadline().is_none_or(|due| due > self.now));
        let before = self.state_of(at).filter(|_| is_quiet && !closes);
        self.audit.last_refused = None;
        let caller = self.post(at, request, secrets, None);
        if let (Some(before), true) = (before, self.audit.last_refused == Some(caller)) {
            let after = self.state_of(at);
            let is_same = after.as_ref().is_none_or(|after| *after == before);
            check!(RefusalChangesNothing, is_same, "{before:?} became {after:?}");
        }
    }

    fn state_of(&self, at: usize) -> Option<(SessionRecord, Vec<TurnRecord>)> {
        let machine = &self.sessions[at].task.as_ref()?.machine;
        Some((machine.record().clone(), machine.open_turns().cloned().collect()))
    }

    fn post(
        &mut self,
        at: usize,
        request: Request,
        secrets: Secrets,
        then: Option<Then<Reply>>,
    ) -> Caller {
        let caller = Caller(self.next_serial());
        if let Err(error) = self.load(at) {
            if let Some(then) = then {
                self.later(|world| then(world, Err(error)));
            }
            return caller;
        }
        let session = &mut self.sessions[at];
        let asked = match &request {
            Request::Send(send) => {
                let (prompt, comments) = (send.prompt.clone(), send.comments.clone());
                Asked::Send { prompt, await_delivery: send.await_delivery, comments }
            }
            Request::Stop | Request::BeginRemoval => {
                Asked::Stop { turns: session.store.turns.len(), runs: session.store.runs.len() }
            }
            Request::Release { run } => Asked::Release { run: *run },
            Request::Cleanup { run } => Asked::Release { run: Some(*run) },
            Request::Reprepare { swap: Some(swap), .. } => Asked::Swap(swap.replacement.clone()),
            Request::Shutdown => Asked::Shutdown,
            Request::Cancel { turn } => {
                session.withdrawn.extend(turn);
                Asked::Other
            }
            _ => Asked::Other,
        };
        if let Some((run, Some(keeper))) =
            session.handle().map(|handle| (handle.run, handle.keeper))
        {
            session.keepers[keeper].revoked |= match asked {
                Asked::Stop { .. } | Asked::Shutdown => true,
                Asked::Release { run: named } => named.is_none_or(|named| named == run),
                _ => false,
            };
        }
        session.task.as_mut().unwrap().callers.push(Waiting { caller, asked, then });
        self.step(at, Input::Request(caller, request, secrets));
        caller
    }

    pub fn on_reply(&mut self, at: usize, caller: Caller, result: Result<Reply>) {
        let session = &mut self.sessions[at];
        let callers = &mut session.task.as_mut().unwrap().callers;
        let index = callers.iter().position(|waiting| waiting.caller == caller);
        check!(CallerAnswered, index.is_some(), "{caller:?} is answered again");
        let Waiting { asked, then, .. } = callers.swap_remove(index.unwrap());
        if result == Ok(Reply::Passage(Passage::Allowed)) {
            let left = session.store.passages.checked_sub(1);
            check!(OnlyPersonAllowsHost, left.is_some(), "no stored answer allows this connection");
            session.store.passages = left.unwrap();
        }
        if let (Asked::Send { comments, .. }, Ok(_)) = (&asked, &result) {
            for comment in comments {
                let is_once = !session.store.session.comments.contains(comment)
                    && session.store.events.insert(Once::Commented(comment.text.clone()));
                check!(CallerAnswered, is_once, "{comment:?} is sent twice, or still waits");
            }
        }
        let store = &session.store;
        let turn_of = |prompt| store.turns.iter().find(|row| Arc::ptr_eq(&row.prompt, prompt));
        let is_true = match (&asked, &result) {
            (Asked::Send { prompt, await_delivery, .. }, Ok(reply)) => {
                turn_of(prompt).is_some_and(|row| {
                    *reply == Reply::Turn(row.record.number)
                        && (row.record.delivered || !await_delivery)
                })
            }
            (Asked::Send { prompt, await_delivery, .. }, Err(_)) => {
                let is_refused = turn_of(prompt).is_none();
                let has_its_value = session
                    .secrets
                    .variables
                    .get(TOKEN)
                    .is_some_and(|value| *value == prompt.text());
                check!(
                    RefusalChangesNothing,
                    !(is_refused && has_its_value),
                    "a refused send's variable is kept"
                );
                is_refused || *await_delivery
            }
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
        if result.is_err() {
            self.audit.last_refused = Some(caller);
        }
        if let Some(then) = then {
            self.later(|world| then(world, result));
        }
    }
}
