//! Frames of text, which are nearly all of the traffic.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

const LONGEST_TEMPLATE: usize = 1024;

#[derive(Clone, Copy, PartialEq, Deserialize)]
pub enum Speaker {
    #[serde(rename = "agent_message_chunk")]
    Agent,
    #[serde(rename = "agent_thought_chunk")]
    Thought,
    #[serde(rename = "user_message_chunk")]
    User,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Notification<'a> {
    #[serde(borrow, default)]
    session_id: Cow<'a, str>,
    #[serde(borrow)]
    update: Update<'a>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Update<'a> {
    session_update: Speaker,
    #[serde(borrow)]
    content: Content<'a>,
    #[serde(default)]
    message_id: serde_json::Value,
    #[serde(default, rename = "_meta")]
    meta: serde_json::Value,
}

#[derive(Deserialize)]
struct Content<'a> {
    #[serde(borrow)]
    text: &'a RawValue,
}

/// A chunk's line without its text. The next line most often differs only in its text, and then
/// only the text needs parsing.
pub struct FrameTemplate {
    pub session: String,
    pub speaker: Speaker,
    pub message: Option<String>,
    /// What stands before the text and after it, unless that is long.
    around: Option<(String, String)>,
}

impl FrameTemplate {
    /// The template and the text of an update that is a chunk. Its `params` are a part of `line`.
    pub fn of(params: &str, line: &str) -> Option<(Self, String)> {
        let Notification { session_id, update } = serde_json::from_str(params).ok()?;
        if super::subagents::calling_tool(&update.meta).is_some() {
            return None;
        }
        let literal = update.content.text.get();
        let around = || {
            let start = literal.as_ptr().addr().checked_sub(line.as_ptr().addr())?;
            let (before, after) = (line.get(..start)?, line.get(start + literal.len()..)?);
            (before.len() + after.len() <= LONGEST_TEMPLATE).then(|| (before.into(), after.into()))
        };
        let text = serde_json::from_str(literal).ok()?;
        let (speaker, message) =
            (update.session_update, update.message_id.as_str().map(Into::into));
        Some((Self { session: session_id.into_owned(), speaker, message, around: around() }, text))
    }

    pub fn text_of(&self, line: &[u8]) -> Option<String> {
        let (before, after) = self.around.as_ref()?;
        let literal = line.strip_prefix(before.as_bytes())?.strip_suffix(after.as_bytes())?;
        serde_json::from_slice(literal).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_line_that_differs_by_one_string_fits() {
        let line = |text: &str| {
            let update =
                format!(r#""sessionUpdate":"agent_message_chunk","content":{{"text":{text}}}"#);
            format!(r#"{{"update":{{{update}}}}}"#)
        };
        let first = line(r#""one""#);
        let (template, text) = FrameTemplate::of(&first, &first).unwrap();
        assert_eq!(text, "one");
        assert_eq!(template.text_of(line(r#""t\"wo\n""#).as_bytes()).unwrap(), "t\"wo\n");
        for other in [r#""a","more":"b""#, "7", r#""\ud83d""#, r#""open"#] {
            assert_eq!(template.text_of(line(other).as_bytes()), None, "{other}");
        }
        assert_eq!(template.text_of(first.replace("message", "thought").as_bytes()), None);
    }
}
