//! What a session uses, and when that ends its turn.
//!
//! A charge is stored in the commit of the report that it comes from, so none is counted twice.
//! A budget covers other sessions too, so what is left of it is read from the store: when a turn is
//! admitted, and from time to time while it runs.

use std::time::Duration;

use super::{Effect, Machine};
use crate::model::{
    Allowance, Charge, Cost, EventKind, Result, Time, TurnOrigin, TurnStatus,
    record::{Announcement, Change, Outcome},
};

/// A shorter turn is held to its budgets only when it is admitted.
const FIRST_READING: Duration = Duration::from_secs(1);
const READING_INTERVAL: Duration = Duration::from_secs(5);
/// The interval for a session with no budget, in case one is set during the turn.
const IDLE_READING_INTERVAL: Duration = Duration::from_secs(60);
const SHORTEST_INTERVAL: Duration = Duration::from_millis(100);
/// A longer gap between two readings is a machine that was asleep or switched off.
const LONGEST_CHARGE: Duration = Duration::from_secs(10 * 60);

/// Where the reading of a session's budgets stands.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Reading {
    Due(Time),
    /// `is_outdated` if there have been charges since the reading began, so another is needed.
    InFlight {
        is_outdated: bool,
    },
}

impl Machine {
    fn charge(&mut self, charge: Charge) {
        self.journal.push(Change::Charge(charge));
        self.charge_epoch = self.journal.next_commit();
    }

    fn charge_time(&mut self, since: Time) {
        let millis = self.now.since(since).min(LONGEST_CHARGE).as_millis() as u64;
        if millis > 0 {
            self.charge(Charge { millis, ..Charge::default() });
        }
    }

    /// Starts or stops the clock, and says whether it had to.
    pub(super) fn keep_time(&mut self) -> bool {
        let is_working = self.delivered_turn().is_some() && !self.session.awaits_person();
        let since = self.session.meter.working_since;
        if is_working == since.is_some() {
            return false;
        }
        self.session.meter.working_since = is_working.then_some(self.now);
        match (since, &mut self.reading) {
            (Some(since), _) => self.charge_time(since),
            (None, Reading::Due(at)) => *at = self.now + FIRST_READING,
            (None, Reading::InFlight { is_outdated }) => *is_outdated = true,
        }
        true
    }

    /// Agents report the cost of the whole conversation. One that falls has been reset, unless it
    /// is zero, which is what Claude Code reports after a crash.
    pub(super) fn on_cost(&mut self, cost: &Cost) {
        let Some(conversation) = self.session.conversation.as_mut() else { return };
        if !cost.currency.eq_ignore_ascii_case("USD") {
            return;
        }
        let total = Charge::micro_usd_of(cost.amount);
        let added = total.checked_sub(conversation.micro_usd).unwrap_or(total);
        if total > 0 {
            conversation.micro_usd = total;
        }
        if self.delivered_turn().is_some() {
            self.session.meter.turn_micro_usd =
                self.session.meter.turn_micro_usd.saturating_add(added);
        }
        if !std::mem::replace(&mut self.session.meter.has_cost, true) || added > 0 {
            self.charge(Charge { micro_usd: Some(added), ..Charge::default() });
            match &mut self.reading {
                Reading::Due(at) => *at = (*at).min(self.now + SHORTEST_INTERVAL),
                Reading::InFlight { is_outdated } => *is_outdated = true,
            }
        }
    }

    /// For the turn in progress, as it ends.
    pub(super) fn take_turn_cost(&mut self) -> Option<Cost> {
        let micro_usd =
            Some(std::mem::take(&mut self.session.meter.turn_micro_usd)).filter(|it| *it > 0)?;
        Some(Cost { amount: micro_usd as f64 / 1e6, currency: "USD".to_owned() })
    }

    /// Takes note of how the turn in progress ends.
    pub(super) fn meter_turn(&mut self, outcome: &Outcome) {
        if let Some(usage) = &outcome.usage {
            self.session.meter.has_tokens = true;
            let tokens = usage.total_tokens.min(Charge::LARGEST);
            self.charge(Charge { tokens, ..Charge::default() });
        }
        // A slash command may never reach the model.
        let is_answer = outcome.status == TurnStatus::Completed
            && self.turns.front().is_some_and(|it| it.origin == TurnOrigin::User && !it.is_command);
        let meter = &mut self.session.meter;
        if is_answer
            && !std::mem::replace(&mut meter.has_answered, true)
            && !(meter.has_cost && meter.has_tokens)
        {
            self.read_allowance();
        }
    }

    pub(super) fn reading_deadline(&self) -> Option<Time> {
        match self.reading {
            Reading::Due(at) => self.session.meter.working_since.map(|_| at),
            Reading::InFlight { .. } => None,
        }
    }

    pub(super) fn read_allowance(&mut self) {
        if let Reading::InFlight { is_outdated } = &mut self.reading {
            return *is_outdated = true;
        }
        if let Some(since) = self.session.meter.working_since {
            self.session.meter.working_since = Some(self.now);
            self.charge_time(since);
        }
        self.reading = Reading::InFlight { is_outdated: false };
        self.journal.hold(Effect::ReadAllowance);
    }

    pub(super) fn on_allowance(&mut self, allowance: Result<Allowance>) {
        let is_outdated = self.reading == Reading::InFlight { is_outdated: true };
        let interval = match &allowance {
            _ if is_outdated => Duration::ZERO,
            Ok(allowance) if allowance.budgets.is_empty() => IDLE_READING_INTERVAL,
            Ok(allowance) => {
                let left = allowance.budgets.iter().filter_map(|budget| budget.time_left());
                left.filter(|left| !left.is_zero()).fold(READING_INTERVAL, Duration::min)
            }
            Err(_) => READING_INTERVAL,
        };
        self.reading = Reading::Due(self.now + interval.max(SHORTEST_INTERVAL));
        // The budget may have been raised since.
        let Some(allowance) = allowance.ok().filter(|_| !std::mem::take(&mut self.is_budget_new))
        else {
            return;
        };
        if self.delivered_turn().is_some() {
            if let Err(error) = allowance.check() {
                self.condemn_running(Outcome::because(TurnStatus::Cancelled, error));
            }
        } else if let Err(error) = allowance.check_measurable() {
            let code = "budget_unmeasurable";
            let message = format!("{error}, and its next turn will be refused");
            self.tell_of(None, EventKind::notice(code, message));
            let notice = Some((code.to_owned(), code.to_owned()));
            self.announce(None, |news| Announcement { notice, ..news });
        }
    }

    /// A budget that it may be under has changed.
    pub(super) fn note_new_budget(&mut self) {
        self.charge_epoch = self.journal.next_commit();
        match &mut self.reading {
            Reading::Due(at) => *at = self.now,
            Reading::InFlight { is_outdated } => (*is_outdated, self.is_budget_new) = (true, true),
        }
        self.replenish();
    }
}
