//! What a run is told, and when: one order at a time, each after its commit.

use super::{
    Effect, Machine, Reply,
    attempt::Stage,
    run::{Birth, LiveRun},
};
use crate::model::{
    Code, Error, EventKind, Result,
    record::{Change, Evidence, LaunchOutcome, Order, Preface, TurnRecord},
};

impl Machine {
    pub(super) fn order(&mut self, order: Order) {
        let Some(run) = self.run.as_mut().filter(|run| run.close.is_none()) else { return };
        run.record.orders += 1;
        run.record.owed.push((run.record.orders, order));
        run.orders_epoch = self.journal.mark();
    }

    pub(super) fn send_order(&mut self) -> bool {
        let can_send = |run: &&mut LiveRun| {
            run.close.is_none()
                && matches!(run.birth, Birth::Running)
                && run.handing_off.is_none()
                && self.journal.is_durable(run.orders_epoch)
        };
        let Some(run) = self.run.as_mut().filter(can_send) else { return false };
        let Some((number, order)) = run.record.owed.first().cloned() else { return false };
        run.handing_off = Some(number);
        let agent = &run.record.agent;
        let instructs =
            matches!(order, Order::Prompt { turn, .. } if agent.instructed_in == Some(turn));
        let instructions = agent.extras.instructions.clone().filter(|_| instructs);
        let is_its_turn = |record: &&TurnRecord| matches!(order, Order::Prompt { turn, .. } if turn == record.number);
        let news = self.turns.iter().find(is_its_turn).map(|turn| turn.news.clone());
        let (run, news) = (run.number(), news.unwrap_or_default());
        self.effects.push(Effect::HandOff { run, number, order, instructions, news });
        true
    }

    /// From here on the turn counts as delivered, until the driver is certain that it is not.
    pub(super) fn dispatch(&mut self) {
        self.keep_settings_of_turn();
        let (Some(turn), Some(run)) = (self.turns.front_mut(), &mut self.run) else { return };
        let agent = &mut run.record.agent;
        if !agent.takes_instructions && agent.extras.instructions.is_some() {
            agent.instructed_in.get_or_insert(turn.number);
        }
        let preface = match &self.session.conversation {
            Some(new) if new.evidence == Evidence::None => new.owes_recap.then_some(Preface::Recap),
            _ => turn.continues.then_some(Preface::CarryOn),
        };
        run.record.first_prompt_at.get_or_insert(self.now);
        turn.delivered = true;
        if !turn.is_command {
            turn.news.append(&mut self.session.news);
        }
        let number = turn.number;
        if !std::mem::replace(&mut turn.shown, true) {
            self.journal.push(Change::ShowPrompt { turn: number });
            self.tell(EventKind::TurnStarted);
        }
        self.order(Order::Prompt { turn: number, preface });
        self.enter(Stage::HandingOff);
    }

    pub(super) fn on_handed_off(&mut self, run: u32, number: u64, result: Result<()>) {
        let Some(run) = self.run.as_mut().filter(|live| live.number() == run) else { return };
        run.handing_off = None;
        let inherited = number <= run.inherited_orders;
        let Some(index) = run.record.owed.iter().position(|owed| owed.0 == number) else { return };
        let (_, order) = run.record.owed.remove(index);
        match (order, result) {
            // An earlier host may have sent it, so the only safe course is to end the run.
            (_, Err(_)) if inherited => self.close_run(),
            (Order::Prompt { turn, .. }, _) if self.delivered_turn() != Some(turn) => {}
            (Order::Prompt { .. }, Ok(())) => self.confirm_delivery(),
            (Order::Prompt { .. }, Err(error)) => self.take_back_delivery(Some(error)),
            (Order::Steer { turn }, Err(error)) => self.queue_instead(turn, &error.message),
            (Order::Set { .. } | Order::SetOption { .. }, Err(error))
                if error.code != Code::AgentExited =>
            {
                self.on_set(Err(error))
            }
            // The agent would wait for ever for an answer that it did not get.
            (_, Err(_)) => self.close_run(),
            (_, Ok(())) => {}
        }
    }

    pub(super) fn confirm_delivery(&mut self) {
        let Some(turn) = self.delivered_turn() else { return };
        // Not at dispatch: a prompt that is taken back must leave the recap to the next one.
        if let Some(conversation) = &mut self.session.conversation {
            conversation.evidence = conversation.evidence.max(Evidence::Prompted);
        }
        // Whatever the agent was doing is now part of this turn.
        self.run.iter_mut().for_each(|run| run.record.agent.unclaimed = false);
        if self.attempt.take_if(|attempt| matches!(attempt.stage, Stage::HandingOff)).is_some() {
            self.resolve(LaunchOutcome::Reused);
        }
        self.answer_awaiting_delivery(turn, &Ok(Reply::Turn(turn)));
    }

    /// The agent certainly does not have the prompt: the driver refused it, or the run is ending.
    pub(super) fn take_back_delivery(&mut self, refusal: Option<Error>) {
        let (Some(turn), Some(run)) = (self.turns.front_mut(), &mut self.run) else { return };
        turn.delivered = false;
        self.session.news.splice(..0, turn.news.drain(..));
        run.record.agent.instructed_in.take_if(|number| *number == turn.number);
        let run_ends = run.close.is_some();
        self.enter(Stage::Readying);
        self.journal.mark();
        match refusal {
            Some(error) if error.code != Code::AgentExited && !run_ends => self.fail_attempt(error),
            _ if self.shutting_down => self.abandon_attempt(),
            _ => self.close_run(),
        }
    }
}
