//! What an agent says besides plain text and tool calls: where a message ends, pictures, notices,
//! compaction, its title, and whether it is at work.

use serde_json::Value;

use super::Connection;
use crate::{
    driver::acp::{chunks::Speaker, messages::begins_another},
    model::{EventKind, head, report::Report},
};

const TITLE_BYTES: usize = 200;
const NOTICE_BYTES: usize = 4096;

fn is_news(last: &mut Option<u32>, text: &str) -> bool {
    let checksum = crc32fast::hash(text.as_bytes());
    last.replace(checksum) != Some(checksum)
}

impl Connection {
    pub(super) fn note_message(&mut self, id: Option<&str>) {
        if begins_another(&mut self.state.said.message, id) {
            self.emit(EventKind::MessageBreak);
        }
    }

    /// A part of the reply that is no text.
    pub(super) fn on_content(&mut self, update: Value) {
        let content = &update["content"];
        let field = |name: &str| content[name].as_str();
        let is_image = |kind: &&str| {
            let is_plain = |c: char| c.is_ascii_alphanumeric() || "+-.".contains(c);
            kind.strip_prefix("image/").is_some_and(|rest| rest.chars().all(is_plain))
        };
        match (field("type"), field("mimeType").filter(is_image).zip(field("data")), field("uri")) {
            (Some("image"), Some((mime_type, data)), _) => {
                self.state.signs.has_output = true;
                self.emit(EventKind::Image { mime_type: mime_type.into(), data: data.into() });
            }
            (Some("resource_link"), _, Some(uri)) => {
                let link = format!("[{}]({uri})", field("name").unwrap_or(uri));
                self.on_text(Speaker::Agent, &link);
            }
            _ => self.keep_raw(update),
        }
    }

    pub(super) fn on_notice(&mut self, update: Value) {
        let Some(title) = update["title"].as_str() else { return self.keep_raw(update) };
        let code = match update["severity"].as_str() {
            Some("error") => "agent_error",
            Some("warning") => "agent_warning",
            _ => "agent_info",
        };
        let parts = [Some(title), update["description"].as_str()].into_iter().flatten();
        let message = parts.map(|part| head(part, NOTICE_BYTES)).collect::<Vec<_>>().join(": ");
        self.state.signs.has_output = true;
        if is_news(&mut self.state.said.notice, &message) {
            self.emit(EventKind::notice(code, message));
        }
    }

    pub(super) fn on_compaction(&mut self, update: Value) {
        let (Some(id), Some(status)) = (update["compactionId"].as_str(), update["status"].as_str())
        else {
            return self.keep_raw(update);
        };
        let summary = update["summary"].as_array().into_iter().flatten();
        let texts =
            summary.filter_map(|block| block["text"].as_str()).chain(update["error"].as_str());
        let text = Some(texts.collect::<Vec<_>>().join("\n")).filter(|text| !text.is_empty());
        self.state.signs.has_output = true;
        if is_news(&mut self.state.said.compaction, &format!("{id} {status}")) || text.is_some() {
            self.emit(EventKind::Compaction { id: id.into(), status: status.into(), text });
        }
    }

    pub(super) fn on_session_info(&mut self, update: &Value) {
        if let Some(title) = update["title"].as_str() {
            let words: Vec<_> = head(title.trim_start(), TITLE_BYTES).split_whitespace().collect();
            self.reports.extend((!words.is_empty()).then(|| Report::Titled(words.join(" "))));
        }
        if let Some(status) = update["_meta"]["codex"]["threadStatus"]["type"].as_str() {
            self.note_working(status == "active");
        }
    }

    /// Claude Code's adapter passes these on because the handshake asks for them.
    pub(super) fn on_claude_message(&mut self, params: &str) {
        let params: Value = serde_json::from_str(params).unwrap_or_default();
        let message = &params["message"];
        if message["subtype"] == "session_state_changed" && self.is_live() {
            self.note_working(message["state"] != "idle");
        }
    }

    fn note_working(&mut self, is_working: bool) {
        if self.state.said.is_working.replace(is_working) != Some(is_working) {
            self.reports.push(Report::Working(is_working));
        }
    }
}
