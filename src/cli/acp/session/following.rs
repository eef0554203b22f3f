//! Showing the editor what happens in a session, whoever sent the turn.

use std::io::Write;

use reqwest::Method;
use serde_json::{Value, json};

use super::{Open, question_id};
use crate::{
    cli::{
        acp::{settings::MODE, updates},
        attach,
        client::Call,
        stream::Received,
    },
    model::{Approval, Error, EventKind},
};

impl Open {
    pub(super) async fn on_events(&mut self, batch: Vec<Received>) {
        let (mut is_stale, mut requested) = (false, Vec::new());
        for Received { event, .. } in batch {
            self.cursor = event.seq;
            let own_turn = event.turn.filter(|turn| self.prompts.contains_key(turn));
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
                EventKind::ApprovalRequested(approval) => requested.push(approval),
                EventKind::ApprovalAnswered { id, .. } => {
                    requested.retain(|approval| approval.id != id);
                    self.withdraw_question(&id).await;
                }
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
        if (is_stale && !is_starting) || !requested.is_empty() {
            self.refresh().await;
        }
        // The policy may have answered, in an event that is still to come.
        requested.retain(|approval| self.session.pending.iter().any(|open| open.id == approval.id));
        for approval in requested {
            self.ask(&approval).await;
        }
    }

    /// A stopping daemon still sends the turn's end, so a failure here is passed over.
    async fn refresh(&mut self) {
        if let Ok(session) = self.face.client.session(self.session.id.as_str()).await {
            self.settings.on_session(&session);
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
        for id in std::mem::take(&mut self.prompts).into_values() {
            self.face.respond(&id, Err(error.clone())).await;
        }
    }

    pub(super) async fn ask(&mut self, approval: &Approval) {
        if !self.asked.contains(&approval.id) {
            self.asked.push(approval.id.clone());
            let id = question_id(&self.name, &approval.id);
            let question = updates::question(&self.name, approval);
            self.face.peer.ask(&id, "session/request_permission", question).await;
        }
    }

    async fn withdraw_question(&mut self, approval: &str) {
        if let Some(index) = self.asked.iter().position(|asked| asked == approval) {
            self.asked.remove(index);
            let params = json!({"requestId": question_id(&self.name, approval)});
            self.face.peer.notify("$/cancel_request", params).await;
        }
    }

    pub(super) async fn show(&mut self, event: &EventKind) {
        if let Some(update) = self.updates.of(event) {
            self.update(update).await;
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
        if self.face.takes_notices.get() {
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
