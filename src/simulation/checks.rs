//! The invariants of one session, which span its rows, its keepers and its task. They go by what
//! the machine did, never by its own idea of its state.

use super::{
    callers::{LENT, VERSION},
    daemon::Job,
    keeper::{Keeper, Phase},
    store::Once,
    world::{SimSession, World},
};
use crate::lifecycle::Effect;
use crate::model::{
    Cleanup, EventKind,
    record::{LaunchOutcome, RunRecord},
    report::Report,
};

impl SimSession {
    fn keeper_of(&self, run: &RunRecord) -> &Keeper {
        &self.keepers[run.identity.as_u64().unwrap() as usize]
    }

    /// The agents that are alive, but for those that quarantine has put beyond reach.
    pub fn agents(&self) -> impl Iterator<Item = &Keeper> {
        self.keepers.iter().filter(|keeper| keeper.has_agent() && !keeper.is_unidentifiable)
    }

    pub fn check_one_agent(&self) {
        check!(OneRun, self.agents().count() <= 1, "two agents are alive");
    }

    pub fn check_credential(&self) {
        if self.task.as_ref().and_then(|task| task.machine.credential()).is_none() {
            return;
        }
        let handle = self.handle().filter(|handle| handle.vouched_for);
        let keeper = handle.and_then(|handle| handle.keeper).map(|id| &self.keepers[id]);
        let is_open = keeper.is_some_and(|keeper| !keeper.revoked)
            && self.store.open_run().is_some_and(|run| run.run.cleanup == Cleanup::Active);
        check!(CredentialDies, is_open, "the credential of a run that may be closing is valid");
    }

    fn is_steered(&self, turn: u32) -> bool {
        self.steered.contains(&turn) && !self.keepers.iter().any(|it| it.has_given_back(turn))
    }

    pub fn check_not_had(&self, turn: u32) {
        let has_had = self.delivered.contains(&turn) || self.is_steered(turn);
        check!(DeliveredOnce, !has_had, "turn {turn} is delivered again");
    }

    /// For a machine that has just taken a step.
    pub fn check_own_work_is_seen(&self) {
        let (Some(task), Some(keeper)) = (&self.task, self.keepers.last()) else { return };
        let is_read = self.handle().is_some_and(|it| it.cursor == Some(keeper.spool.len()));
        let is_said = keeper.works_unasked && keeper.signals && is_read;
        check!(OwnWorkIsSeen, !(is_said && task.machine.seems_idle()), "the agent works unseen");
    }

    pub fn check_delivery(&self, turn: u32, keeper: &Keeper) {
        let row = self.store.turn(turn);
        self.check_not_had(turn);
        check!(DeliveredOnce, row.record.delivered, "turn {turn} arrives, but is undelivered");
        let context = &self.preparations[&keeper.launch.unwrap()].context;
        let lent = context.get(LENT).and_then(|text| text.as_str());
        let its_own = row.record.lent.then(|| row.prompt.text());
        check!(OverlayContained, lent == its_own.as_deref(), "turn {turn} runs with {lent:?}");
        let is_current = context.get(VERSION) == self.store.context.get(VERSION);
        check!(OverlayContained, is_current, "turn {turn} runs with a context that is not stored");
    }

    pub fn check_store(&self) {
        let store = &self.store;
        for &turn in &self.delivered {
            let is_marked = store.turn(turn).record.delivered;
            check!(DeliveredOnce, is_marked, "turn {turn} arrived, but is marked undelivered");
        }
        for &turn in self.steered.iter().filter(|turn| self.is_steered(**turn)) {
            let record = &store.turn(turn).record;
            let is_marked = record.delivered || (record.is_steered() && record.ended.is_none());
            check!(DeliveredOnce, is_marked, "turn {turn} was steered, but is marked undelivered");
        }
        let started = store.open_turns().filter(|turn| turn.started_at.is_some()).count();
        check!(TurnEndsOnce, started <= 1, "{started} turns are running");
        let is_clean = store.context.keys().all(|key| key == VERSION);
        check!(OverlayContained, is_clean, "the stored context is {:?}", store.context);
        if let Some(run) = store.runs.last().filter(|run| run.run.cleanup == Cleanup::Confirmed) {
            let is_gone = self.keeper_of(run).phase == Phase::Gone;
            check!(OneRun, is_gone, "run {} is confirmed, but alive", run.run.number);
        }
    }

    pub fn check_settled(&self) {
        let (store, id) = (&self.store, &self.header.id);
        if let Some(task) = &self.task {
            let asked: Vec<_> = task.callers.iter().map(|waiting| &waiting.asked).collect();
            check!(CallerAnswered, asked.is_empty(), "{id} never answers {asked:?}");
            check!(Settles, false, "{id} never goes cold, and demands {:?}", task.demand);
        }
        check!(Settles, self.agents().count() == 0, "an agent is left running");
        for (launch, preparation) in &self.preparations {
            check!(CleanedUpOnce, preparation.is_cleaned_up, "launch {launch} is never cleaned up");
        }
        if !self.can_load() {
            return;
        }
        let session = &store.session;
        check!(Settles, store.is_quarantined() || store.open_run().is_none(), "a run stays open");
        let is_held = store.is_held() && self.is_current();
        for turn in store.turns.iter().map(|row| &row.record) {
            let (number, has_ended) = (turn.number, turn.ended.is_some());
            let may_wait = is_held && turn.started_at.is_none() && turn.verdict.is_none();
            check!(TurnEndsOnce, has_ended || may_wait, "turn {number} of {id} never ends");
            let is_told = store.events.contains(&Once::TurnEnded(Some(number)));
            check!(EventStoredOnce, is_told == has_ended, "turn {number}'s end is not told");
        }
        let is_at_rest = !session.stopping
            && !session.awaits_person()
            && session.prepared.is_empty()
            && session.rewind.is_none()
            && session.unsaved.is_none();
        check!(Settles, is_at_rest, "{id} is left as {session:?}");
        let launches = &store.launches;
        check!(LaunchResolvedOnce, !launches.contains(&None), "the launches are {launches:?}");
        let spawned = launches.iter().filter(|outcome| **outcome == Some(LaunchOutcome::Spawned));
        check!(LaunchResolvedOnce, spawned.count() == store.runs.len(), "runs and launches differ");
        let confirmed = store.runs.iter().filter(|run| run.run.cleanup == Cleanup::Confirmed);
        let is_told =
            |number| store.given_up.iter().any(|it| it.starts_with(&format!("run {number} ")));
        for report in confirmed
            .filter(|run| !is_told(run.run.number))
            .flat_map(|run| &self.keeper_of(run).spool)
        {
            if let Report::Event(EventKind::Text { text }) = report {
                let is_stored = store.events.contains(&Once::Text(text.clone()));
                check!(EventStoredOnce, is_stored, "the output {text} is lost");
            }
        }
    }
}

impl World {
    pub fn check_effect(&mut self, at: usize, effect: &Effect) {
        let session = &mut self.sessions[at];
        let synced = session.store.synced;
        match *effect {
            Effect::Prepare { launch, .. } => {
                let is_known = session.store.session.prepared.contains(&launch);
                check!(RecordThenRun, is_known, "launch {launch} is prepared before its claim");
            }
            Effect::Reserve { run } => {
                let open = session.store.open_run().map(|open| open.run.number);
                check!(OneRun, session.agents().count() == 0, "run {run} begins beside {open:?}");
            }
            Effect::Open { run, .. } => {
                let is_stored = synced.is_some_and(|synced| synced.0 == run);
                check!(RecordThenRun, is_stored, "run {run} gets its command before its commit");
            }
            Effect::HandOff { run, number, .. } => {
                let is_stored = synced.is_some_and(|synced| synced.0 == run && synced.1 >= number);
                check!(RecordThenRun, is_stored, "order {number} is sent before its commit");
            }
            Effect::Close { run, ref identity } => {
                let closed = session.handle().is_some_and(|handle| handle.closed);
                check!(ClosedOnce, !closed, "run {run} is closed again");
                session.keepers[identity.as_u64().unwrap() as usize].revoked = true;
            }
            Effect::Discard { run } => {
                let is_open = session.store.open_run().is_some_and(|open| open.run.number == run);
                check!(OneRun, !is_open, "run {run} is discarded before its end is on record");
            }
            Effect::CleanUp { launch } => {
                let is_being_made = |job: &Job| matches!(job, Job::Perform(of, Effect::Prepare { launch: made, .. }) if (*of, *made) == (at, launch));
                let in_use = session.agents().any(|keeper| keeper.launch == Some(launch))
                    || self.daemon.jobs.iter().any(is_being_made);
                check!(CleanedUpOnce, !in_use, "launch {launch} is cleaned up while in use");
                let again = session.cleaned_up.contains(&launch);
                check!(CleanedUpOnce, !again, "launch {launch} is cleaned up again");
                session.cleaned_up.push(launch);
            }
            _ => {}
        }
    }
}
