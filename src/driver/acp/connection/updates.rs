//! `session/update` notifications. A kind that we cannot read is kept as the agent sent it.

use agent_client_protocol_schema::v1::SessionUpdate;
use serde::Deserialize;
use serde_json::Value;

use super::Connection;
use crate::{
    driver::acp::{
        chunks::{FrameTemplate, Speaker},
        handshake::Phase,
        subagents, tools,
    },
    model::{Command, Cost, EventKind, PlanEntry, Quota, Time, report::Report, word},
};

/// Gemini CLI announces a change of mode as if it were part of a reply. It is dropped and never
/// believed: a model can write the same words.
const MODE_ANNOUNCEMENT: &str = "[MODE_UPDATE] ";

impl Connection {
    /// Handles a line that differs from the last chunk's only in its text. Returns whether it does.
    pub(super) fn on_templated_chunk(&mut self, line: &[u8]) -> bool {
        let template = self.last_chunk.as_ref().filter(|template| self.is_ours(&template.session));
        let text = template.and_then(|template| template.text_of(line));
        text.map(|text| self.on_chunk(&text)).is_some()
    }

    /// The text of a line that fits `last_chunk`.
    fn on_chunk(&mut self, text: &str) {
        let Some(template) = self.last_chunk.take() else { return };
        if template.speaker == Speaker::Agent && self.is_live() && !text.is_empty() {
            self.note_message(template.message.as_deref());
        }
        self.on_text(template.speaker, text);
        self.last_chunk = Some(template);
    }

    pub(super) fn on_update(&mut self, params: &str, line: &str) {
        if let Some((template, text)) = FrameTemplate::of(params, line)
            && self.is_ours(&template.session)
        {
            self.last_chunk = Some(template);
            return self.on_chunk(&text);
        }
        match serde_json::from_str::<Value>(params) {
            Ok(mut params) if params["update"].is_object() => {
                let update = params["update"].take();
                let session = params["sessionId"].as_str().unwrap_or_default();
                let caller = subagents::calling_tool(&update["_meta"]);
                if let Some(call) = caller.filter(|call| update["toolCallId"] != *call) {
                    self.on_update_under_call(call.to_owned(), update);
                } else if self.is_ours(session) {
                    self.on_other(update);
                } else if self.is_subagent(session) {
                    self.on_update_of_subagent(session, update);
                } else {
                    self.keep_raw(update);
                }
            }
            Ok(_) => self.warn("frame_skipped", "an update with no content was skipped".into()),
            Err(error) => self.warn("frame_skipped", format!("an update was skipped: {error}")),
        }
    }

    /// An agent's own sub-agents have other ids.
    fn is_ours(&self, session: &str) -> bool {
        let ours = &self.state.agreement.conversation;
        ours.is_empty() || session.is_empty() || ours == session
    }

    /// Whether what the agent says of the conversation is news, and not a replay.
    pub(super) fn is_live(&self) -> bool {
        !matches!(self.state.phase, Phase::Resuming | Phase::AwaitingReplay | Phase::Failed)
    }

    pub(super) fn on_text(&mut self, speaker: Speaker, text: &str) {
        if !self.is_live() {
            self.state.replayed += 1;
            return self.replay.iter_mut().for_each(|replay| replay.on_text(speaker, text));
        }
        if speaker == Speaker::Agent {
            let modes = &self.state.agreement.modes;
            if text.strip_prefix(MODE_ANNOUNCEMENT).is_some_and(|mode| modes.lists(mode.trim())) {
                return;
            }
            self.state.signs.on_text(text);
        }
        self.state.signs.has_output |= speaker != Speaker::User && !text.is_empty();
        match (speaker, self.reports.last_mut()) {
            // An echo of the prompt, which the transcript has.
            (Speaker::User, _) => {}
            _ if text.is_empty() => {}
            (Speaker::Agent, Some(Report::Event(EventKind::Text { text: earlier })))
            | (Speaker::Thought, Some(Report::Event(EventKind::Thought { text: earlier }))) => {
                *earlier += text;
            }
            (Speaker::Agent, _) => self.emit(EventKind::Text { text: text.to_owned() }),
            (Speaker::Thought, _) => self.emit(EventKind::Thought { text: text.to_owned() }),
        }
        if speaker == Speaker::Agent {
            self.report_failure();
        }
    }

    /// Work that the agent began by itself has no answer in which to fail.
    fn report_failure(&mut self) {
        let failure = self.state.signs.failure(|| self.login_hint(), self.now);
        self.reports.extend(failure.map(Report::Failing));
    }

    fn on_other(&mut self, mut update: Value) {
        if self.is_live() {
            self.state.signs.on_update(&update);
            self.reports.extend(quota_in(&update).map(Report::Quota));
        }
        let kind = update["sessionUpdate"].as_str().unwrap_or_default().to_owned();
        match kind.as_str() {
            "tool_call" | "tool_call_update" => {
                let is_readable = tools::has_readable_paths(&update);
                match tools::patch(&mut update, kind == "tool_call") {
                    Some(patch) if self.is_live() => self.on_tool(patch, is_readable),
                    Some(patch) => {
                        self.state.replayed += 1;
                        if let Some(replay) = &mut self.replay {
                            replay.on_tool(patch);
                        }
                    }
                    None => self.keep_raw(update),
                }
            }
            "config_option_update" => {
                let in_force = self.learn_settings(&update);
                self.reports.extend(in_force.mode.clone().map(Report::ModeChanged));
                self.reports.push(Report::InForce(in_force));
            }
            "agent_message_chunk" if self.is_live() => self.on_content(update),
            "notice" if self.state.phase != Phase::Failed => self.on_notice(update),
            "compaction_update" if self.is_live() => self.on_compaction(update),
            "subagent_update" if self.is_live() => self.on_subagent_update(None, update),
            "session_info_update" if self.is_live() => {
                self.on_session_info(&update);
                self.report_failure();
                self.keep_raw(update);
            }
            _ => match SessionUpdate::deserialize(&update).ok().and_then(report_of) {
                Some(report @ Report::Event(EventKind::Commands { .. })) => {
                    self.reports.push(report)
                }
                Some(report) if self.is_live() => {
                    self.state.signs.has_output |=
                        matches!(report, Report::Event(EventKind::Plan { .. }));
                    self.reports.push(report)
                }
                _ => self.keep_raw(update),
            },
        }
    }

    pub(super) fn keep_raw(&mut self, update: Value) {
        if self.is_live() {
            self.emit(EventKind::Raw { update: tools::storable(update) });
        }
    }
}

/// Claude Code's adapter passes on what the API says of the account's limits.
fn quota_in(update: &Value) -> Option<Box<Quota>> {
    const WINDOWS: [&str; 5] =
        ["five_hour", "seven_day", "seven_day_opus", "seven_day_sonnet", "overage"];
    let limit = &update["_meta"]["_claude/rateLimit"];
    // Each window is stored, so an agent cannot make up more of them.
    let window = WINDOWS.into_iter().find(|known| limit["rateLimitType"] == *known);
    Some(Box::new(Quota {
        reached: limit["status"].as_str()? == "rejected",
        window: window.unwrap_or("other").to_owned(),
        used: limit["utilization"].as_f64().map(|part| part.clamp(0.0, 1.0)),
        resets_at: limit["resetsAt"].as_i64().map(|at| Time::from_millis(at.saturating_mul(1000))),
        ..Quota::default()
    }))
}

fn report_of(update: SessionUpdate) -> Option<Report> {
    Some(Report::Event(match update {
        SessionUpdate::CurrentModeUpdate(update) => {
            return Some(Report::ModeChanged(update.current_mode_id.to_string()));
        }
        SessionUpdate::Plan(plan) => {
            let entries = plan.entries.into_iter().map(|entry| PlanEntry {
                status: word(&entry.status),
                priority: word(&entry.priority),
                content: entry.content,
            });
            EventKind::Plan { entries: entries.collect() }
        }
        SessionUpdate::AvailableCommandsUpdate(update) => {
            let commands = update.available_commands.into_iter();
            let commands = commands
                .map(|command| Command { name: command.name, description: command.description });
            EventKind::Commands { commands: commands.collect() }
        }
        SessionUpdate::UsageUpdate(usage) => {
            let cost = usage.cost.map(|cost| Cost { amount: cost.amount, currency: cost.currency });
            EventKind::Usage { used: usage.used, size: usage.size, cost }
        }
        _ => return None,
    }))
}
