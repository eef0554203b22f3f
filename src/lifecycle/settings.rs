//! Which settings a run is given, and which of the agent's own changes the session keeps.

use super::{Machine, run::LiveRun};
use crate::model::{
    ApprovalPolicy, EventKind, Result, Settings,
    record::{Order, Setting, TurnRecord},
};

impl LiveRun {
    /// The key and value of the setting that it has not answered yet.
    pub fn pending_setting(&self) -> Option<(&str, &String)> {
        let named = self.record.setting.as_ref().map(|(setting, value)| (setting.key(), value));
        named.or(self.record.option.as_ref().map(|(key, value)| (key.as_str(), value)))
    }
}

impl Machine {
    /// Orders the next setting that differs from what is wanted, and says whether none did.
    /// There is no answer while one is under way.
    pub(super) fn configure_run(&mut self) -> Option<bool> {
        let run = self.run.as_ref().filter(|run| run.pending_setting().is_none())?;
        let wanted = self.wanted_settings();
        let differs = |(key, value): &(&str, &String)| run.record.applied.get(key) != Some(value);
        match wanted.iter().find(differs).filter(|_| !run.record.run.takeover) {
            Some((key, value)) => self.order_setting(key, value.clone()),
            None => return Some(true),
        }
        Some(false)
    }

    pub(super) fn order_setting(&mut self, key: &str, value: String) {
        let Some(run) = &mut self.run else { return };
        run.answer_by = Some(self.now + self.rules.start_timeout);
        let order = match Setting::with_key(key) {
            Some(setting) => {
                run.record.setting = Some((setting, value.clone()));
                Order::Set { setting, value }
            }
            None => {
                run.record.option = Some((key.to_owned(), value.clone()));
                Order::SetOption { key: key.to_owned(), value }
            }
        };
        self.order(order);
    }

    fn started_turn(&self) -> Option<&TurnRecord> {
        self.turns.front().filter(|turn| turn.started_at.is_some())
    }

    /// The profile's, then the session's, then those of the turn that is about to be delivered.
    pub(super) fn wanted_settings(&self) -> Settings {
        let Some(LiveRun { record, .. }) = &self.run else { return Settings::default() };
        let mut wanted = record.defaults.clone();
        // Not under `edits`: in that mode the agent could change a hook without asking.
        if self.session.approve == ApprovalPolicy::All {
            wanted.mode = record.editing_mode.clone().or(wanted.mode);
        }
        wanted.update(&self.session.settings);
        if let Some(turn) = self.started_turn().filter(|turn| !turn.delivered) {
            wanted.options.extend(turn.effort.clone().map(|it| (Settings::EFFORT.into(), it)));
            wanted.update(&turn.settings);
        }
        wanted
    }

    pub(super) fn on_set(&mut self, result: Result<()>) {
        let Some(run) = &mut self.run else { return };
        let Some((key, value)) = run.pending_setting().map(|it| (it.0.to_owned(), it.1.clone()))
        else {
            return;
        };
        (run.record.setting, run.record.option, run.answer_by) = (None, None, None);
        if let Err(error) = result {
            let is_in = |settings: &Settings| settings.get(&key) == Some(&value);
            let turn = self.started_turn();
            let is_kept = is_in(&self.session.settings);
            // Another model or agent may lack an option, but a kept mode or model must be had.
            if turn.is_some_and(|turn| is_in(&turn.settings))
                || (is_kept && Setting::with_key(&key).is_some())
            {
                if self.attempt.as_ref().is_some_and(|attempt| attempt.is_readying()) {
                    self.fail_attempt(error);
                }
                return;
            }
            if !is_in(&self.wanted_settings()) {
                return;
            }
            // The command is still sent, and the agent says what it makes of it.
            let is_command = |turn: &&mut TurnRecord| {
                key == Settings::EFFORT && turn.effort.as_ref() == Some(&value)
            };
            if let Some(turn) = self.turns.front_mut().filter(is_command) {
                return turn.effort = None;
            }
            let message = match is_kept {
                true => format!("the session's {key} was not set, and is dropped: {error}"),
                false => format!("the profile's {key} was not set: {error}"),
            };
            self.session.settings.options.remove(&key);
            self.tell(EventKind::notice("setting_refused", message));
        } else {
            self.session.in_force.set(&key, Some(value.clone()));
        }
        if let Some(LiveRun { record, .. }) = &mut self.run {
            // A new model comes with defaults of its own.
            if key == Settings::MODEL {
                record.applied.options.clear();
            }
            record.applied.set(&key, Some(value));
        }
    }

    /// The agent has taken the settings of the first turn, so they are the session's.
    pub(super) fn keep_settings_of_turn(&mut self) {
        let Some(turn) = self.turns.front() else { return };
        let kept = &mut self.session.settings;
        kept.options.extend(turn.effort.clone().map(|it| (Settings::EFFORT.into(), it)));
        kept.update(&turn.settings);
    }

    /// The agent has taken a command that sets its effort, and will not report that.
    pub(super) fn keep_effort(&mut self, effort: String) {
        if self.session.in_force.get(Settings::EFFORT).is_some() {
            self.session.in_force.set(Settings::EFFORT, Some(effort.clone()));
            self.session.settings.set(Settings::EFFORT, Some(effort));
        }
    }

    /// A setting that changes during a turn was changed by the user's command, such as `/model`.
    pub(super) fn on_in_force(&mut self, reported: Settings) {
        let is_in_turn = self.delivered_turn().is_some();
        let Some(run) = &mut self.run else { return };
        let Self { session, .. } = self;
        if is_in_turn && run.pending_setting().is_none() {
            for (key, value) in reported.iter().filter(|(key, _)| *key != Settings::MODE) {
                if session.in_force.get(key).is_some_and(|former| former != value) {
                    session.settings.set(key, Some(value.clone()));
                    run.record.applied.set(key, Some(value.clone()));
                }
            }
        }
        session.in_force.options.clear();
        session.in_force.update(&reported);
    }

    pub(super) fn on_mode_changed(&mut self, mode: String) {
        self.session.in_force.mode = Some(mode.clone());
        // The agent left the chosen mode with the user's consent, as on leaving a plan.
        let is_kept = self.delivered_turn().is_some() && self.session.settings.mode.is_some();
        if let Some(run) = self.run.as_mut().filter(|_| is_kept) {
            run.record.applied.mode = Some(mode.clone());
            self.session.settings.mode = Some(mode);
        }
    }
}
