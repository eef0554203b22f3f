//! Keeps one operation following each open pull request, and wakes it when there is news at home.

use super::{
    Coordinator, Kind, Order, Subject,
    operations::{Load, Track},
    record::OpenRecord,
    running::Running,
};
use crate::model::Secrets;

impl Running {
    fn as_tracker(&self) -> Option<&Track> {
        match &self.record.state {
            Kind::Track(track) => Some(track),
            _ => None,
        }
    }

    /// One that is cancelled counts until it has ended, so that no second one acts beside it.
    fn tracks(&self, workspace: &str) -> bool {
        self.as_tracker().is_some() && self.subject().is_some_and(|it| it.workspace == workspace)
    }
}

impl Coordinator {
    pub(super) fn load_for(&self, record: &OpenRecord) -> Load {
        let mut load = Load { interval: self.rules.forge_poll, ..Load::default() };
        let Kind::Track(own) = &record.state else { return load };
        // A watch that has not read its record yet may be on any forge.
        let forges = self.operations.iter().filter_map(Running::as_tracker).map(Track::forge);
        for (_, limited_until) in forges.filter(|it| it.0.is_empty() || it.0 == own.forge().0) {
            load.pull_requests += 1;
            load.limited_until = load.limited_until.max(limited_until);
        }
        load
    }

    /// Starts and ends a project's trackers as its survey says, and says whether there was any to.
    pub(super) fn keep_trackers(&mut self, placement: &str) -> bool {
        let wanted = self.pull_requests_of(placement);
        let mut has_moved = false;
        for running in &mut self.operations {
            let is_unwanted = |subject: &Subject| {
                subject.placement == placement
                    && wanted.iter().all(|it| it.workspace != subject.workspace)
            };
            if running.as_tracker().is_some()
                && !running.record.cancelled
                && running.subject().is_some_and(is_unwanted)
            {
                running.cancel(self.rules.grace);
                has_moved = true;
            }
        }
        self.interrupt_overdue();
        for subject in wanted {
            let Some(running) = self.operations.iter_mut().find(|it| it.tracks(&subject.workspace))
            else {
                self.begin(Track::new(subject, false).into());
                has_moved = true;
                continue;
            };
            // The session that has the watch was restored, or another has taken the watch over.
            if let Kind::Track(track) = &mut running.record.state
                && track.move_to(subject)
            {
                running.wake();
                has_moved = true;
            }
        }
        has_moved
    }

    /// Tells a workspace's tracker of an operation that has succeeded there.
    pub(super) fn wake_tracker(&mut self, ended: &OpenRecord, secrets: Secrets) {
        let Some(subject) = ended.state.steps().subject().filter(|_| !self.is_shutting_down) else {
            return;
        };
        let tracker = self.operations.iter_mut().find(|running| running.tracks(&subject.workspace));
        match (&ended.state, tracker) {
            (Kind::Checkpoint(_) | Kind::Settle(_), Some(tracker)) => tracker.wake(),
            // The forge's token may be in that caller's environment, which the session does not get.
            (Kind::Publish(_), Some(tracker)) => {
                if let Kind::Track(track) = &mut tracker.record.state {
                    track.refresh();
                }
                tracker.secrets = std::mem::take(&mut tracker.secrets).with(&secrets);
                tracker.wake();
            }
            (Kind::Publish(publish), None) => {
                let kind = Track::new(subject.clone(), publish.watches()).into();
                self.begin(Order { kind, key: None, secrets });
            }
            _ => {}
        }
    }
}
