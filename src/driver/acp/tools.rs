//! Tool calls and requests for permission.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    connection::{Connection, one_spelling},
    edit_check::FileRequest,
    frames::INVALID_PARAMS,
    questions,
};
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
const TOO_DEEP: &str = "(nested too deeply to keep)";
/// The keys of a tool's input that hold a path: these, and those with one of the endings.
const PATH_KEYS: [&str; 9] =
    ["source", "src", "from", "destination", "dest", "dst", "to", "target", "cwd"];
const PATH_KEY_ENDINGS: [&str; 7] =
    ["path", "paths", "file", "files", "filename", "dir", "directory"];
/// The lines of an `apply_patch` text that name a file.
const PATCH_HEADERS: [&str; 4] =
    ["*** Add File:", "*** Update File:", "*** Delete File:", "*** Move to:"];

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct OpenTool {
    id: String,
    title: String,
    kind: ToolKind,
    /// The paths that it names, as far as they fit.
    paths: Vec<String>,
    /// The paths that only its input names, such as the destination of a move.
    input_paths: Vec<String>,
    /// It names paths that did not fit, or that could not be read.
    has_more_paths: bool,
}

pub fn storable(value: Value) -> Value {
    if deeper_than(&value, STORABLE_DEPTH) { TOO_DEEP.into() } else { value }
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

/// Collects the paths in a tool's input. With `is_path`, every string counts as one.
fn paths_in<'a>(input: &'a Value, is_path: bool, found: &mut Vec<&'a str>) {
    match input {
        Value::String(path) if is_path => found.push(path),
        Value::String(text) => {
            let named = |line: &'a str| {
                PATCH_HEADERS.iter().find_map(|header| line.trim_start().strip_prefix(header))
            };
            found.extend(text.lines().filter_map(named).map(str::trim));
        }
        Value::Array(items) => items.iter().for_each(|item| paths_in(item, is_path, found)),
        Value::Object(fields) => {
            for (key, value) in fields {
                found.extend(key.starts_with('/').then_some(key.as_str()));
                let key = key.to_lowercase();
                let is_path = PATH_KEYS.contains(&&*key)
                    || PATH_KEY_ENDINGS.iter().any(|ending| key.ends_with(ending));
                paths_in(value, is_path, found);
            }
        }
        _ => {}
    }
}

/// Adds `path` to the list unless it is there. Returns false if it does not fit.
fn add_path(paths: &mut Vec<String>, path: &str) -> bool {
    if paths.iter().any(|known| known == path) {
        return true;
    }
    let fits = paths.iter().map(String::len).sum::<usize>() + path.len() <= 4 * REMEMBERED_BYTES;
    if fits {
        paths.push(path.to_owned());
    }
    fits
}

impl OpenTool {
    /// None unless the call only reads or changes files, and all of those are known.
    fn file_request(&self, request: &str) -> Option<FileRequest> {
        let mut paths = [&self.paths[..], &self.input_paths].concat();
        paths.sort();
        paths.dedup();
        let writes = match self.kind {
            ToolKind::Read | ToolKind::Search => false,
            ToolKind::Edit | ToolKind::Delete => true,
            // With one path, the other end of the move is unknown.
            ToolKind::Move if paths.len() > 1 => true,
            _ => return None,
        };
        let is_known = !self.paths.is_empty() && !self.has_more_paths;
        is_known.then(|| FileRequest { request: request.to_owned(), paths, writes })
    }
}

impl Connection {
    pub(super) fn on_tool(&mut self, patch: ToolPatch, has_readable_paths: bool) {
        self.state.signs.has_output = true;
        self.remember(&patch, has_readable_paths);
        match self.reports.last_mut() {
            Some(Report::Tool(earlier))
                if (&earlier.id, &earlier.parent) == (&patch.id, &patch.parent) =>
            {
                earlier.absorb(patch)
            }
            _ => self.reports.push(Report::Tool(patch)),
        }
    }

    fn remember(&mut self, patch: &ToolPatch, has_readable_paths: bool) -> OpenTool {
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
            ToolContent::Diff { path, .. } => Some(path.as_str()),
            ToolContent::Other { value } if value["type"] == "diff" => value["path"].as_str(),
            _ => None,
        });
        tool.has_more_paths |= !has_readable_paths;
        for path in patch.locations.iter().flatten().map(String::as_str).chain(changed) {
            tool.has_more_paths |= !add_path(&mut tool.paths, path);
        }
        if let Some(input) = &patch.input {
            let mut found = Vec::new();
            paths_in(input, false, &mut found);
            // Whatever a move calls its arguments, they are its two ends.
            if let Some(arguments) = input.as_object().filter(|_| tool.kind == ToolKind::Move) {
                found.extend(arguments.values().filter_map(Value::as_str));
            }
            tool.has_more_paths |= input == TOO_DEEP;
            for path in found {
                let is_new = !path.is_empty() && !tool.paths.iter().any(|known| known == path);
                tool.has_more_paths |= is_new && !add_path(&mut tool.input_paths, path);
            }
        }
        if !patch.ends_call() && patch.id.len() <= REMEMBERED_BYTES {
            open.truncate(OPEN_TOOLS - 1);
            open.push_front(tool.clone());
        }
        tool
    }

    pub(super) fn on_permission_request(&mut self, id: &str, params: &str) {
        let (bytes, mut params) = (params.len(), serde_json::from_str(params).unwrap_or_default());
        if let Some(question) = questions::read_qwen(&params) {
            return self.on_question(id, Some(question), bytes);
        }
        let option = |option: &Value| {
            let id = option["optionId"].as_str()?.to_owned();
            let name = option["name"].as_str().unwrap_or(&id).to_owned();
            Some(ApprovalOption { kind: Deserialize::deserialize(&option["kind"]).ok()?, id, name })
        };
        let options: Vec<_> =
            params["options"].as_array().into_iter().flatten().filter_map(option).collect();
        let is_readable = has_readable_paths(&params["toolCall"]);
        // Qwen Code titles an MCP call with its arguments alone, which says nothing of what it is.
        let name = params["toolCall"]["_meta"]["toolName"].as_str();
        let mcp_name = name.filter(|name| name.starts_with("mcp__")).map(str::to_owned);
        let Some(patch) =
            patch(&mut take(&mut params, "toolCall"), false).filter(|_| !options.is_empty())
        else {
            self.warn("frame_skipped", "a malformed request for permission was refused".into());
            return self.refuse(id, INVALID_PARAMS, "Invalid params");
        };
        let known = self.remember(&patch, is_readable);
        let request = one_spelling(id);
        self.file_requests.extend(known.file_request(&request));
        let mut tool = Tool {
            title: known.title,
            kind: known.kind,
            locations: known.paths,
            ..Tool::default()
        };
        patch.clone().apply(&mut tool);
        tool.title = mcp_name.unwrap_or(tool.title);
        let bytes = serde_json::to_vec(&tool).map_or(usize::MAX, |json| json.len());
        if bytes > APPROVAL_BYTES {
            // The warning comes first, since a listing has room only for a title's start.
            let cut = |text: &str| head(text, APPROVAL_BYTES / 8).to_owned();
            let title = format!("[{} KiB, not shown whole] {}", bytes / 1024, cut(&tool.title));
            let input = tool.input.map(|input| cut(&input.to_string()).into());
            tool = Tool { id: tool.id, title, kind: tool.kind, input, ..Tool::default() };
        }
        self.on_tool(patch, is_readable);
        // `check_file_requests` sets `within_workspace` before the report is handed over.
        let (tool, within_workspace) = (Box::new(tool), false);
        self.reports.push(Report::Asked { request, tool, options, within_workspace });
    }
}
