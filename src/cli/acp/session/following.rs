//! Showing the editor what happens in a session, whoever sent the turn.

use std::io::Write;

use reqwest::Method;
use serde_json::{Value, json};

use super::Open;
use crate::{
    cli::{
        acp::{settings::MODE, updates},
        attach,
        client::Call,
        stream::Received,
    },
    model::{Error, EventKind, Turn},
};

impl Open {
    pub(super) async fn on_events(&mut self, batch: Vec<Received>) {
        let (mut is_stale, mut requested, mut asked) = (false, Vec::new(), Vec::new());
        let mut is_titled = false;
        for Received { event, .. } in batch {
            self.cursor = event.seq;
            let own_turn = event.turn.filter(|turn| self.prompts.contains_key(turn));
            if let Some(turn) = event.turn.filter(|turn| self.steers.contains_key(turn))
                && self.on_steering(turn, &event.kind).await
            {
                continue;
            }
            if let Some(turn) = own_turn.filter(|_| attach::may_go_on(&event.kind))
                && self.follow_prompt(turn).await
            {
                continue;
            }
            match event.kind {
                EventKind::Prompt { .. } if own_turn.is_some() => {}
                EventKind::TurnEnded { status, stop_reason, error, .. } => {
                    self.refresh().await;
                    if let Some(id) = own_turn.and_then(|turn| self.prompts.remove(&turn)) {
                        let ending = updates::ending(status, stop_reason.as_deref(), error);
                        self.face.respond(&id, ending).await;
                    }
                    self.fail_blocked_prompts().await;
                }
                EventKind::ApprovalRequested(approval) => requested.push(approval.id),
                EventKind::ApprovalAnswered { id, .. } => self.withdraw_approval(&id).await,
                EventKind::QuestionAsked(question) => asked.push(question.id),
                EventKind::QuestionAnswered { id, .. } => self.withdraw_question(&id).await,
                EventKind::Settings { settings } => {
                    self.settings.on_others(settings);
                    is_stale = true;
                }
                // The session has the title, which is read from this.
                EventKind::Raw { update } => is_titled |= update["title"].is_string(),
                EventKind::Options { mode, model } => {
                    self.settings.on_offer(mode, model);
                    is_stale = true;
                }
                EventKind::Notice { message, .. } => self.notice(&message).await,
                kind => self.show(&kind).await,
            }
        }
        // A starting agent offers its defaults, before the choices are set again.
        let is_starting = !self.prompts.is_empty();
        if (is_stale && !is_starting) || is_titled || !requested.is_empty() || !asked.is_empty() {
            self.refresh().await;
        }
        // The policy may have answered, in an event that is still to come.
        for approval in requested {
            self.ask_approval(&approval).await;
        }
        for question in asked {
            self.ask_question(&question).await;
        }
    }

    /// Leaves the editor's prompt open if another turn carries it on, and says whether one does.
    async fn follow_prompt(&mut self, turn: u32) -> bool {
        let client = &self.face.client;
        let Ok(mut session) = client.session(self.session.id.as_str()).await else { return false };
        let next = attach::answering_turn(client, &mut session, turn).await.unwrap_or(turn);
        let id = self.prompts.remove(&turn);
        self.prompts.extend(id.map(|id| (next, id)));
        next != turn
    }

    /// Answers the editor's request to steer once the event says how that went. Returns whether the
    /// editor is to be spared the event.
    async fn on_steering(&mut self, turn: u32, event: &EventKind) -> bool {
        let outcome = match event {
            EventKind::TurnEnded { stop_reason, .. }
                if stop_reason.as_deref() == Some(Turn::STEERED) =>
            {
                "injected"
            }
            EventKind::TurnEnded { .. } => "failed",
            EventKind::Notice { code, .. } if code == "not_steered" => "startedNewTurn",
            EventKind::TurnStarted => "startedNewTurn",
            other => return matches!(other, EventKind::Prompt { .. }),
        };
        if let Some(id) = self.steers.remove(&turn) {
            self.face.respond(&id, Ok(json!({"outcome": outcome}))).await;
        }
        false
    }

    /// A stopping daemon still sends the turn's end, so a failure here is passed over.
    async fn refresh(&mut self) {
        if let Ok(session) = self.face.client.session(self.session.id.as_str()).await {
            self.settings.on_session(&session);
            if let Some(title) = session
                .agent_title
                .as_ref()
                .filter(|it| Some(*it) != self.session.agent_title.as_ref())
            {
                self.update(json!({"sessionUpdate": "session_info_update", "title": title})).await;
            }
            self.session = session;
            self.show_settings().await;
        }
    }

    /// Prompts behind a failed turn would otherwise never be answered. They are withdrawn first,
    /// since the user will send again what the editor shows as failed.
    async fn fail_blocked_prompts(&mut self) {
        let turns = self.session.turns.iter().flatten();
        let is_unread = turns
            .filter(|turn| self.prompts.contains_key(&turn.number))
            .any(|turn| turn.status.has_ended());
        if let Some(error) = attach::blocked(&self.session).filter(|_| !is_unread) {
            for turn in self.prompts.keys() {
                let cancel = Call::on(Method::POST, self.session.id.as_str(), &["cancel"]);
                let cancel = cancel.body(json!({"turn": turn})).repeatable();
                let _ = self.face.client.call::<Value>(cancel).await;
            }
            self.fail_prompts(&error).await;
        }
    }

    pub(super) async fn fail_prompts(&mut self, error: &Error) {
        let steers = std::mem::take(&mut self.steers).into_values();
        for id in std::mem::take(&mut self.prompts).into_values().chain(steers) {
            self.face.respond(&id, Err(error.clone())).await;
        }
    }

    pub(super) async fn show(&mut self, event: &EventKind) {
        for (subagent, update) in self.updates.of(event, self.face.editor.get()) {
            let params =
                json!({"sessionId": subagent.as_ref().unwrap_or(&self.name), "update": update});
            self.face.peer.notify("session/update", params).await;
        }
    }

    pub(super) async fn show_settings(&mut self) {
        let options = self.settings.config_options();
        let before = std::mem::replace(&mut self.shown, options.clone());
        if before == options {
            return;
        }
        let mut before = before.as_array().into_iter().flatten();
        let mode_before = before.find(|option| option["id"] == MODE);
        let is_new = |mode: &&str| mode_before.is_none_or(|shown| shown["currentValue"] != *mode);
        if let Some(mode) = self.settings.current(MODE).filter(is_new) {
            self.update(json!({"sessionUpdate": "current_mode_update", "currentModeId": mode}))
                .await;
        }
        self.update(json!({"sessionUpdate": "config_option_update", "configOptions": options}))
            .await;
    }

    /// An editor that takes no notices keeps stderr in its log.
    pub(super) async fn notice(&self, message: &str) {
        if self.face.editor.get().notices {
            self.update(
                json!({"sessionUpdate": "notice", "severity": "warning", "title": message}),
            )
            .await;
        } else {
            let _ =
                writeln!(std::io::stderr(), "{}: {}", self.session.name, message.escape_debug());
        }
    }

    async fn update(&self, update: Value) {
        let params = json!({"sessionId": self.name, "update": update});
        self.face.peer.notify("session/update", params).await;
    }
}
