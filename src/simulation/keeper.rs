//! A keeper and its agent. They outlive the daemon: output waits in a spool, and each order's
//! number is taken once.

use std::{collections::VecDeque, time::Duration};

use serde_json::Value;

use super::{
    dice::{Dice, Fault},
    overnight::TOKENS_PER_TURN,
};
use crate::model::{
    ApprovalOption, Code, Error, EventKind, OptionKind, Question, Settings, Time, TokenUsage,
    TurnStatus,
    record::{Conversation, Evidence, Order, Outcome},
    report::Report,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Phase {
    #[default]
    AwaitingCommand,
    Starting,
    Greeted,
    Ready,
    Refused,
    Closing,
    Gone,
}

#[derive(Default)]
pub struct Keeper {
    /// Its place among the world's keepers, which is also its identity.
    pub id: usize,
    pub phase: Phase,
    pub spool: Vec<Report>,
    /// The launch whose command it got.
    pub launch: Option<u32>,
    pub resume: Option<Conversation>,
    /// It is beyond reach: quarantined, or given up with its node.
    pub is_unidentifiable: bool,
    /// The id of its pod, if it is on the other node.
    pub place: Option<String>,
    pub cause: Option<Code>,
    /// The daemon has begun to close it.
    pub revoked: bool,
    /// The child session that its agent waits for before it ends its turn.
    pub awaits: Option<usize>,
    /// Its agent is at work with no prompt.
    pub works_unasked: bool,
    /// Its agent says when it begins and stops working.
    pub signals: bool,
    has_had_prompt: bool,
    highest_order: u64,
    stdin: VecDeque<Order>,
    turn: Option<u32>,
    cancelled: bool,
    asking: Vec<String>,
    answered: Vec<String>,
}

impl Keeper {
    pub fn new(id: usize) -> Self {
        Self { id, ..Self::default() }
    }

    pub fn is_open(&self) -> bool {
        !matches!(self.phase, Phase::Closing | Phase::Gone)
    }

    pub fn has_agent(&self) -> bool {
        self.launch.is_some() && self.phase != Phase::Gone
    }

    /// The turn that its agent has been given and has not answered.
    pub fn turn(&self) -> Option<u32> {
        let unread = self.stdin.iter().find_map(|order| match order {
            Order::Prompt { turn, .. } => Some(*turn),
            _ => None,
        });
        self.turn.or(unread).filter(|_| self.is_open() && !self.is_unidentifiable)
    }

    /// Whether its agent has said that it did not take this prompt into its turn.
    pub fn has_given_back(&self, number: u32) -> bool {
        let is_it =
            |it: &Report| matches!(*it, Report::Steered { turn, taken: false } if turn == number);
        self.spool.iter().any(is_it)
    }

    pub fn start(&mut self, launch: u32, resume: Option<Conversation>) {
        if self.phase == Phase::AwaitingCommand {
            (self.phase, self.launch, self.resume) = (Phase::Starting, Some(launch), resume);
            self.spool.push(Report::Started { pid: 2, identity: Value::from(self.id) });
        }
    }

    pub fn has_had(&self, number: u64) -> bool {
        number <= self.highest_order
    }

    pub fn take(&mut self, number: u64, order: Order) {
        if let Order::Answer { request, .. } | Order::Respond { request, .. } = &order {
            let is_first = !self.answered.contains(request);
            check!(ApprovalAnsweredOnce, is_first, "request {request} is answered again");
            self.answered.push(request.clone());
        }
        self.highest_order = number;
        self.stdin.push_back(order);
    }

    pub fn begin_closing(&mut self, cause: Code) {
        if self.is_open() {
            (self.phase, self.cause) = (Phase::Closing, Some(cause));
            self.spool.push(Report::Closing);
        }
    }

    pub fn end(&mut self) {
        self.begin_closing(Code::Interrupted);
        self.phase = Phase::Gone;
    }

    fn is_working(&self) -> bool {
        self.turn.is_some() || self.works_unasked
    }

    pub fn is_idle(&self) -> bool {
        self.phase == Phase::Ready && self.has_had_prompt && !self.is_working()
    }

    pub fn go_back_to_work(&mut self) {
        (self.works_unasked, self.cancelled) = (true, false);
        match self.signals {
            true => self.signal(true),
            false => self.say(),
        }
    }

    fn signal(&mut self, is_working: bool) {
        self.spool.extend(self.signals.then_some(Report::Working(is_working)));
    }

    /// A name that nothing else in the session has.
    fn new_name(&self) -> String {
        format!("{}.{}", self.id, self.spool.len())
    }

    fn say(&mut self) {
        self.spool.push(Report::Event(EventKind::Text { text: self.new_name() }));
    }

    pub fn can_act(&self, is_child_busy: bool) -> bool {
        match self.phase {
            Phase::Starting | Phase::Greeted => true,
            Phase::Closing => self.cause == Some(Code::AgentExited),
            Phase::Ready => {
                let waits = is_child_busy || !self.asking.is_empty();
                let works = self.is_working() && (self.cancelled || !waits);
                works || !self.stdin.is_empty()
            }
            _ => false,
        }
    }

    pub fn act(&mut self, dice: &mut Dice, now: Time) {
        match self.phase {
            Phase::Closing => self.end(),
            Phase::Starting => {
                self.phase = Phase::Greeted;
                self.signals = dice.one_in(2);
                let (name, steers) = (String::new(), !dice.one_in(4));
                let introduced = Report::Introduced { name, steers, takes_instructions: false };
                self.spool.extend([Report::Greeted, introduced]);
            }
            Phase::Greeted => self.finish_handshake(dice),
            _ => match self.stdin.pop_front() {
                Some(order) => self.obey(order, dice),
                None => self.work(dice, now),
            },
        }
    }

    fn finish_handshake(&mut self, dice: &mut Dice) {
        let resumed = match self.resume.take() {
            Some(known) if !dice.strikes(Fault::RefusedResume) => Some(known.id),
            Some(known) if known.evidence == Evidence::Answered => {
                self.phase = Phase::Refused;
                return self.spool.push(Report::Refused(Error::new(Code::ResumeFailed, "")));
            }
            _ => None,
        };
        self.phase = Phase::Ready;
        self.spool.push(Report::Ready {
            resumed: resumed.is_some(),
            conversation: resumed.unwrap_or_else(|| self.id.to_string()),
            resumable: true,
            current: Settings::default(),
        });
    }

    fn obey(&mut self, order: Order, dice: &mut Dice) {
        match order {
            Order::Prompt { turn, .. } => {
                let former = self.turn.replace(turn);
                check!(TurnEndsOnce, former.is_none(), "turn {turn} arrives during {former:?}");
                (self.cancelled, self.works_unasked, self.has_had_prompt) = (false, false, true);
                self.signal(true);
            }
            Order::Steer { .. } if dice.strikes(Fault::IgnoredSteer) => {}
            Order::Steer { turn } => {
                self.spool.push(Report::Steered { turn, taken: self.is_working() });
            }
            Order::Pause => {}
            Order::Cancel => self.cancelled = !dice.strikes(Fault::IgnoredCancel),
            Order::Answer { request, .. } | Order::Respond { request, .. } => {
                self.asking.retain(|other| *other != request);
            }
            Order::Set { .. } | Order::SetOption { .. } => {
                let refusal = dice.strikes(Fault::RefusedSetting).then(|| Error::invalid(""));
                self.spool.push(Report::Set(refusal.map_or(Ok(()), Err)));
            }
        }
    }

    fn work(&mut self, dice: &mut Dice, now: Time) {
        match dice.below(5) {
            0 | 1 => self.say(),
            2 => self.ask(self.new_name(), dice),
            _ => self.answer(dice, now),
        }
    }

    fn ask(&mut self, request: String, dice: &mut Dice) {
        let option = |kind| ApprovalOption { id: String::new(), name: String::new(), kind };
        self.spool.push(match dice.one_in(3) {
            true => Report::Questioned {
                request: request.clone(),
                form: Value::Null,
                question: Box::new(Question::default()),
            },
            false => Report::Asked {
                request: request.clone(),
                tool: Box::default(),
                options: [OptionKind::AllowOnce, OptionKind::RejectOnce].map(option).into(),
                within_workspace: dice.one_in(2),
            },
        });
        match dice.below(6) {
            0 => self.spool.push(Report::Withdrawn { request }),
            1 => self.spool.push(Report::ModeChanged("plan".into())),
            _ => self.asking.push(request),
        }
    }

    fn answer(&mut self, dice: &mut Dice, now: Time) {
        let failed = |error| Outcome::because(TurnStatus::Failed, error);
        let outcome = if self.cancelled {
            Outcome::plain(TurnStatus::Cancelled)
        } else if dice.strikes(Fault::UsageLimit) {
            let resets_at = dice.one_in(2).then(|| now + Duration::from_secs(20));
            failed(Error { resets_at, ..Error::new(Code::UsageLimit, "") })
        } else if dice.strikes(Fault::FailedTurn) {
            failed(Error::new(dice.pick(&[Code::AgentError, Code::AuthRequired]), ""))
        } else {
            Outcome {
                stop_reason: Some("end_turn".into()),
                usage: Some(TokenUsage { total_tokens: TOKENS_PER_TURN, ..TokenUsage::default() }),
                ..Outcome::plain(TurnStatus::Completed)
            }
        };
        self.asking.clear();
        (self.awaits, self.works_unasked) = (None, false);
        let outcome = Box::new(outcome);
        self.spool.extend(self.turn.take().map(|turn| Report::Answered { turn, outcome }));
        self.signal(false);
    }
}
