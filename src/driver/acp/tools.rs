//! Reading a tool call.

use serde::Deserialize;
use serde_json::Value;

use crate::model::{ToolContent, ToolKind, ToolPatch, ToolStatus, deeper_than};

/// Leaves room, under the JSON reader's limit of 128, for the records that wrap a value.
const STORABLE_DEPTH: usize = 100;
pub const TOO_DEEP: &str = "(nested too deeply to keep)";

pub fn storable(value: Value) -> Value {
    if deeper_than(&value, STORABLE_DEPTH) { TOO_DEEP.into() } else { value }
}

pub fn take(call: &mut Value, field: &str) -> Value {
    call.get_mut(field).map(Value::take).unwrap_or_default()
}

fn take_text(call: &mut Value, field: &str) -> Option<String> {
    match take(call, field) {
        Value::String(text) => Some(text),
        _ => None,
    }
}

/// Reads a `tool_call` or an update to one. A field that is malformed is left as it was.
pub fn patch(call: &mut Value, announces: bool) -> Option<ToolPatch> {
    let id = call["toolCallId"].as_str()?.to_owned();
    // Codex sends a command's output only here, a piece at a time.
    let output = &call["_meta"];
    let appended = output["terminal_output_delta"]["data"]
        .as_str()
        .or(output["terminal_output"]["data"].as_str());
    let appended = appended.unwrap_or_default().to_owned();
    let path = |location: &Value| location["path"].as_str().map(str::to_owned);
    let locations = call["locations"].as_array().map(|all| all.iter().filter_map(path).collect());
    let content = match take(call, "content") {
        // A terminal is only a name for output that arrives as above.
        Value::Array(parts) if parts.iter().any(|part| part["type"] == "terminal") => None,
        Value::Array(parts) => Some(parts.into_iter().map(content).collect()),
        _ => None,
    };
    let mut value = |field| Some(storable(take(call, field))).filter(|value| !value.is_null());
    Some(ToolPatch {
        input: value("rawInput"),
        output: value("rawOutput"),
        kind: ToolKind::deserialize(&call["kind"]).ok(),
        status: ToolStatus::deserialize(&call["status"]).ok(),
        title: take_text(call, "title"),
        id,
        announces,
        content,
        locations,
        appended,
        ..ToolPatch::default()
    })
}

fn content(mut part: Value) -> ToolContent {
    if part["type"] == "diff" && part["path"].is_string() && part["newText"].is_string() {
        let old_text = take_text(&mut part, "oldText");
        let mut text = |field| take_text(&mut part, field).unwrap_or_default();
        return ToolContent::Diff { path: text("path"), old_text, new_text: text("newText") };
    }
    match part.get_mut("content").filter(|block| block["text"].is_string()) {
        Some(block) => ToolContent::Text { text: take_text(block, "text").unwrap_or_default() },
        None => ToolContent::Other { value: storable(part) },
    }
}

/// Whether [`patch`] keeps every path in the call's locations and diffs.
pub fn has_readable_paths(call: &Value) -> bool {
    let all = |list: &Value, is_readable: fn(&Value) -> bool| {
        list.is_null() || list.as_array().is_some_and(|items| items.iter().all(is_readable))
    };
    let has = |kind: &str| {
        call["content"].as_array().into_iter().flatten().any(|part| part["type"] == kind)
    };
    all(&call["locations"], |location| location["path"].is_string())
        && all(&call["content"], |part| part["type"] != "diff" || part["path"].is_string())
        && !(has("terminal") && has("diff"))
}
