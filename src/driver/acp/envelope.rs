//! Finding the JSON-RPC frame in a line that an agent has printed.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::{Value, value::RawValue};

use super::lines;

#[derive(Deserialize)]
pub struct Envelope<'a> {
    jsonrpc: Option<serde::de::IgnoredAny>,
    #[serde(borrow)]
    pub id: Option<&'a RawValue>,
    #[serde(borrow)]
    pub method: Option<Cow<'a, str>>,
    #[serde(borrow)]
    pub params: Option<&'a RawValue>,
    #[serde(borrow)]
    pub result: Option<&'a RawValue>,
    #[serde(borrow)]
    pub error: Option<&'a RawValue>,
}

impl Envelope<'_> {
    /// A log line in JSON may have an `id` or a `method` too.
    fn is_frame(&self) -> bool {
        let is_rpc = self.jsonrpc.is_some() || self.params.is_some() || self.result.is_some();
        is_rpc && (self.id.is_some() || self.method.is_some())
    }
}

/// The frame in `line`, with the text before and after it. A banner or a colour code that has no
/// newline of its own shares a line with a frame.
pub fn find_frame(line: &str) -> Option<(&str, Envelope<'_>, &str)> {
    let from = |start: usize| {
        let (before, rest) = line.split_at(start);
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Envelope<'_>>();
        let value = values.next()?.ok()?;
        Some((before, value, &rest[values.byte_offset()..]))
    };
    // What parses is never searched, since a log line may quote a frame.
    let found = from(line.find('{')?).or_else(|| from(line.find(r#"{"jsonrpc""#)?));
    found.filter(|(_, value, _)| value.is_frame())
}

/// The frame in `line` as a value, if it has one.
pub fn frame_in(line: &[u8]) -> Option<Value> {
    let line = lines::repair(line);
    let (before, _, after) = find_frame(&line)?;
    serde_json::from_str(&line[before.len()..line.len() - after.len()]).ok()
}

/// The JSON of a request's id as `$/cancel_request` is read, so that the two match.
pub fn one_spelling(id: &str) -> String {
    serde_json::from_str::<Value>(id).unwrap_or_default().to_string()
}
