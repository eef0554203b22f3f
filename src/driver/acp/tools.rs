//! Tool calls and requests for permission.

use std::path::{Component, Path};

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{connection::Connection, frames::INVALID_PARAMS};
use crate::model::{
    ApprovalOption, Tool, ToolContent, ToolKind, ToolPatch, ToolStatus, deeper_than, head,
    report::Report,
};

/// Unfinished calls remembered, to complete a request for permission that names only an id.
const OPEN_TOOLS: usize = 16;
const REMEMBERED_BYTES: usize = 512;
/// A larger request is shown without its content, which its `tool` event has.
const APPROVAL_BYTES: usize = 256 * 1024;
/// Leaves room, under the JSON reader's limit of 128, for the records that wrap a value.
const STORABLE_DEPTH: usize = 100;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OpenTool {
    id: String,
    title: String,
    kind: ToolKind,
    /// The paths that it names, as far as they fit.
    paths: Vec<String>,
    /// It names more paths than that.
    has_more_paths: bool,
}

pub fn storable(value: Value) -> Value {
    if deeper_than(&value, STORABLE_DEPTH) { "(nested too deeply to keep)".into() } else { value }
}

fn take(call: &mut Value, field: &str) -> Value {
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

impl Connection {
    pub(super) fn on_tool(&mut self, patch: ToolPatch) {
        self.remember(&patch);
        match self.reports.last_mut() {
            Some(Report::Tool(earlier)) if earlier.id == patch.id => earlier.absorb(patch),
            _ => self.reports.push(Report::Tool(patch)),
        }
    }

    fn remember(&mut self, patch: &ToolPatch) -> OpenTool {
        let open = &mut self.state.open_tools;
        let known =
            open.iter().position(|tool| tool.id == patch.id).and_then(|index| open.remove(index));
        let mut tool = known.filter(|_| !patch.announces).unwrap_or_default();
        tool.id.clone_from(&patch.id);
        tool.kind = patch.kind.unwrap_or(tool.kind);
        if let Some(title) = &patch.title {
            tool.title = head(title, REMEMBERED_BYTES).to_owned();
        }
        let changed = patch.content.iter().flatten().filter_map(|content| match content {
            ToolContent::Diff { path, .. } => Some(path),
            _ => None,
        });
        for path in patch.locations.iter().flatten().chain(changed) {
            let room =
                (4 * REMEMBERED_BYTES).saturating_sub(tool.paths.iter().map(String::len).sum());
            match (tool.paths.contains(path), path.len() <= room) {
                (true, _) => {}
                (false, true) => tool.paths.push(path.clone()),
                (false, false) => tool.has_more_paths = true,
            }
        }
        let has_ended = matches!(patch.status, Some(ToolStatus::Completed | ToolStatus::Failed));
        if !has_ended && patch.id.len() <= REMEMBERED_BYTES {
            open.truncate(OPEN_TOOLS - 1);
            open.push_front(tool.clone());
        }
        tool
    }

    pub(super) fn on_permission_request(&mut self, id: &str, params: &str) {
        let mut params: Value = serde_json::from_str(params).unwrap_or_default();
        let option = |option: &Value| {
            let id = option["optionId"].as_str()?.to_owned();
            let name = option["name"].as_str().unwrap_or(&id).to_owned();
            Some(ApprovalOption { kind: Deserialize::deserialize(&option["kind"]).ok()?, id, name })
        };
        let options: Vec<_> =
            params["options"].as_array().into_iter().flatten().filter_map(option).collect();
        let Some(patch) =
            patch(&mut take(&mut params, "toolCall"), false).filter(|_| !options.is_empty())
        else {
            self.warn("frame_skipped", "a malformed request for permission was refused".into());
            return self.refuse(id, INVALID_PARAMS, "Invalid params");
        };
        let known = self.remember(&patch);
        let only_reads_or_edits = matches!(
            known.kind,
            ToolKind::Read | ToolKind::Search | ToolKind::Edit | ToolKind::Delete | ToolKind::Move
        );
        let within_workspace = only_reads_or_edits
            && !known.paths.is_empty()
            && !known.has_more_paths
            && self
                .setup
                .as_ref()
                .is_some_and(|setup| known.paths.iter().all(|path| is_within(&setup.cwd, path)));
        let mut tool = Tool {
            title: known.title,
            kind: known.kind,
            locations: known.paths,
            ..Tool::default()
        };
        patch.clone().apply(&mut tool);
        if serde_json::to_vec(&tool).map_or(true, |json| json.len() > APPROVAL_BYTES) {
            let title = head(&tool.title, APPROVAL_BYTES / 2).to_owned();
            tool = Tool { id: tool.id, title, kind: tool.kind, ..Tool::default() };
        }
        self.on_tool(patch);
        // In one spelling, so that a later `$/cancel_request` matches it.
        let request = serde_json::from_str::<Value>(id).unwrap_or_default().to_string();
        self.reports.push(Report::Asked {
            request,
            tool: Box::new(tool),
            options,
            within_workspace,
        });
    }
}

/// Whether `path` is inside `root` with links followed, and not in git's own files, where a write
/// can run a command. This is the connection's one look at the disk; no frame depends on it.
fn is_within(root: &Path, path: &str) -> bool {
    // To us these are relative paths. To an agent they are a home directory and a URL.
    if path.starts_with('~') || path.split('/').next().is_some_and(|first| first.contains(':')) {
        return false;
    }
    let path = root.join(path);
    let existing = path.ancestors().find(|ancestor| ancestor.symlink_metadata().is_ok());
    let resolved = existing.and_then(|existing| {
        Some(existing.canonicalize().ok()?.join(path.strip_prefix(existing).ok()?))
    });
    let is_plain = |part: Component<'_>| matches!(part, Component::Normal(name) if !name.eq_ignore_ascii_case(".git"));
    resolved.zip(root.canonicalize().ok()).is_some_and(|(path, root)| {
        path.strip_prefix(root).is_ok_and(|inside| inside.components().all(is_plain))
    })
}
