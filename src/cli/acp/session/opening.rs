//! `session/new`, `session/load` and `session/resume`.

use reqwest::Method;
use serde_json::{Value, json};

use super::Open;
use crate::{
    cli::acp::requests::Opening,
    model::{Event, EventKind, McpServers, Page, Result, Session},
};

impl Open {
    pub(super) async fn open(
        &mut self,
        id: &Value,
        how: Opening,
        servers: McpServers,
    ) -> Result<()> {
        if let Err(error) = self.prepare(how, servers).await {
            if how == Opening::New {
                // The editor never learns its id, and it has nothing in it.
                let _ = self.face.client.call::<Value>(self.call(Method::DELETE, &[])).await;
            }
            return Err(error);
        }
        let afterwards = self.read_transcript(how).await?;
        self.session = self.face.client.session(self.session.id.as_str()).await?;
        self.settings.on_session(&self.session);
        self.shown = self.settings.config_options();
        let mut answer = json!({"modes": self.settings.modes(), "configOptions": self.shown});
        if how == Opening::New {
            answer["sessionId"] = self.name.as_str().into();
        }
        self.face.respond(id, Ok(answer)).await;
        for event in afterwards {
            match event {
                EventKind::Notice { message, .. } => self.notice(&message).await,
                other => self.show(&other).await,
            }
        }
        for approval in self.session.pending.clone() {
            self.ask_approval(&approval.id).await;
        }
        for question in self.session.questions.clone() {
            self.ask_question(&question.id).await;
        }
        self.follow();
        Ok(())
    }

    /// A new session's agent is started now, for its modes, and so that a failure shows at once.
    async fn prepare(&mut self, how: Opening, servers: McpServers) -> Result<()> {
        let client = &self.face.client;
        client.start_stopped_daemon().await?;
        // A run's credential may give none.
        if !(self.face.is_in_run && servers.0.is_empty()) {
            let body = json!({"servers": servers, "environment": client.environment()});
            self.session = client.call(self.call(Method::PUT, &["mcp-servers"]).body(body)).await?;
        }
        self.servers = servers;
        if how == Opening::New {
            client.call::<Session>(self.call(Method::POST, &["ensure"])).await?;
        }
        Ok(())
    }

    /// Learns the settings, and for a load replays the conversation. Returns what the editor is to
    /// be told once it knows the session.
    async fn read_transcript(&mut self, how: Opening) -> Result<Vec<EventKind>> {
        // A session that is followed already has the rest still to come, as live events.
        let end = if self.shown.is_null() { u64::MAX } else { self.cursor };
        let turns = self.session.turns.iter().flatten();
        let retracted: Vec<_> =
            turns.filter(|turn| turn.retracted).map(|turn| turn.number).collect();
        let (mut commands, mut notices, mut after) = (None, Vec::new(), Some(0));
        if how == Opening::Load {
            self.updates = Default::default();
        }
        while after.is_some_and(|after| after < end) {
            let call = self.call(Method::GET, &["events"]).query("after", after);
            let page: Page<Event> = self.face.client.call(call).await?;
            after = page.next;
            for Event { seq, turn, mut kind, .. } in page.items {
                if seq > end && !cut_back(&mut kind, seq - end) {
                    break;
                }
                self.cursor = self.cursor.max(seq.min(end));
                match kind {
                    EventKind::Options { mode, model } => self.settings.on_offer(mode, model),
                    EventKind::Settings { settings } => self.settings.on_others(settings),
                    EventKind::Commands { .. } => commands = Some(kind),
                    EventKind::Notice { .. } if how == Opening::New => notices.push(kind),
                    _ if turn.is_some_and(|turn| retracted.contains(&turn)) => {}
                    _ if how == Opening::Load => self.show(&kind).await,
                    _ => {}
                }
            }
        }
        notices.extend(commands);
        Ok(notices)
    }
}

/// Takes `excess` bytes off the end of an event's text, and says whether any is left. Stored text
/// is cut into events anew each time it is read, so one may reach past a cursor.
fn cut_back(event: &mut EventKind, excess: u64) -> bool {
    let (EventKind::Text { text } | EventKind::Thought { text }) = event else { return false };
    let kept = crate::model::head(text, text.len().saturating_sub(excess as usize)).len();
    text.truncate(kept);
    kept > 0
}
