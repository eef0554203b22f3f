//! The JSON-RPC frames that we send.

use serde_json::{Value, json};

use super::{agreement::Agreement, handshake::CODEX, questions, settings};
use crate::{
    driver::Message,
    model::{Block, Code, Error, Prompt, Result, record::Setting},
};

pub const METHOD_NOT_FOUND: i64 = -32601;
pub const INVALID_PARAMS: i64 = -32602;

/// What a request of ours is for. Its id says so, which spares a table of open requests that
/// would have to survive a restart.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Purpose {
    Handshake(u64),
    Prompt(u64),
    Set(Setting, u64),
    SetOption(u64),
    Steer(u64),
    Pause(u64),
}

impl Purpose {
    /// The numbers are those of version 0.1, whose runs are adopted with requests still open.
    fn id(self) -> Value {
        match self {
            Self::Handshake(frame) => (4 * frame).into(),
            Self::Prompt(turn) => (4 * turn + 1).into(),
            Self::Set(Setting::Model, order) => (4 * order + 2).into(),
            Self::Set(Setting::Mode, order) => (4 * order + 3).into(),
            Self::SetOption(order) => format!("option-{order}").into(),
            Self::Steer(turn) => format!("steer-{turn}").into(),
            Self::Pause(order) => format!("pause-{order}").into(),
        }
    }

    /// `id` is the JSON of an answer's id.
    pub fn of(id: &str) -> Option<Self> {
        let id = id.trim_matches('"');
        let (word, number) = id.split_once('-').unwrap_or(("", id));
        let number: u64 = number.parse().ok()?;
        Some(match (word, number % 4) {
            ("", 0) => Self::Handshake(number / 4),
            ("", 1) => Self::Prompt(number / 4),
            ("", 2) => Self::Set(Setting::Model, number / 4),
            ("", _) => Self::Set(Setting::Mode, number / 4),
            ("option", _) => Self::SetOption(number),
            ("steer", _) => Self::Steer(number),
            _ => return None,
        })
        .filter(|_| !id.starts_with('-'))
    }
}

fn frame<const N: usize>(fields: [(&str, Value); N]) -> Vec<u8> {
    let fields = [("jsonrpc", "2.0".into())].into_iter().chain(fields);
    let mut frame = fields.collect::<Value>().to_string().into_bytes();
    frame.push(b'\n');
    frame
}

pub fn request(purpose: Purpose, method: &str, params: Value) -> Vec<u8> {
    frame([("id", purpose.id()), ("method", method.into()), ("params", params)])
}

/// `id` is the JSON of the agent's request's id.
pub fn answer(id: &str, result: Value) -> Vec<u8> {
    frame([("id", serde_json::from_str(id).unwrap_or_default()), ("result", result)])
}

pub fn refusal(id: &str, code: i64, message: &str) -> Vec<u8> {
    let id = serde_json::from_str(id).unwrap_or_default();
    frame([("id", id), ("error", json!({"code": code, "message": message}))])
}

pub fn of_message(number: u64, message: Message, agreement: &Agreement) -> Result<Vec<u8>> {
    let session = &agreement.conversation;
    Ok(match message {
        Message::Prompt { turn, preface, prompt } => {
            let mut params = json!({"sessionId": session});
            params["prompt"] = blocks(preface, prompt, agreement)?.into();
            request(Purpose::Prompt(turn.into()), "session/prompt", params)
        }
        Message::Cancel => {
            frame([("method", "session/cancel".into()), ("params", json!({"sessionId": session}))])
        }
        Message::Answer { request, option } => {
            let outcome = match option {
                Some(option) => json!({"outcome": "selected", "optionId": option}),
                None => json!({"outcome": "cancelled"}),
            };
            answer(&request, json!({"outcome": outcome}))
        }
        Message::Respond { request, form, response } => {
            answer(&request, questions::result(&form, response))
        }
        Message::Steer { turn, prompt } => {
            // Otherwise an agent that has just finished begins a turn that no answer ends.
            let meta = json!({"steering": {"idleBehavior": "promptRequired"}});
            let mut params = json!({"sessionId": session, "_meta": meta});
            params["prompt"] = blocks(None, prompt, agreement)?.into();
            request(Purpose::Steer(turn.into()), "_session/steering", params)
        }
        Message::Pause if agreement.name == CODEX => {
            let params = json!({"sessionId": session, "action": "pause"});
            request(Purpose::Pause(number), "_session/goal", params)
        }
        Message::Pause => Vec::new(),
        Message::SetOption { key, value } => {
            let params = settings::option_request(agreement, &key, &value)?;
            request(Purpose::SetOption(number), "session/set_config_option", params)
        }
        Message::Set { setting, value } => {
            let (method, params) = settings::request(agreement, setting, &value)?;
            request(Purpose::Set(setting, number), method, params)
        }
    })
}

fn blocks(preface: Option<String>, prompt: Prompt, agreement: &Agreement) -> Result<Vec<Value>> {
    let refused =
        |what| Err(Error::new(Code::Unsupported, format!("the agent does not take {what}")));
    let fit = |block| match block {
        Block::Image(_) if !agreement.takes_images => refused("images"),
        Block::Audio(_) if !agreement.takes_audio => refused("audio"),
        // Every agent takes text and links.
        Block::Resource { resource } if !agreement.takes_resources => Ok(match resource.text {
            Some(text) => Block::Text { text: format!("{}:\n{text}", resource.uri) },
            None => Block::ResourceLink { name: resource.uri.clone(), uri: resource.uri },
        }),
        block => Ok(block),
    };
    // The mark lets an agent that takes prompts literally, as the shell does, pass over it.
    let preface = preface
        .map(|text| Ok(json!({"type": "text", "text": text, "_meta": {"hostler": "preface"}})));
    preface.into_iter().chain(prompt.0.into_iter().map(|block| Ok(json!(fit(block)?)))).collect()
}
