//! Updates of tool calls, and requests for permission.

use serde::Deserialize;
use serde_json::Value;

use super::Connection;
use crate::{
    driver::acp::{
        envelope::one_spelling,
        frames::INVALID_PARAMS,
        open_tool::{OpenTool, REMEMBERED_BYTES},
        questions,
        tools::{has_readable_paths, patch, take},
    },
    model::{ApprovalOption, Tool, ToolPatch, head, report::Report},
};

/// Unfinished calls remembered, to complete a request for permission that names only an id.
const OPEN_TOOLS: usize = 16;
/// A larger request is shown without its content, which its `tool` event has.
const APPROVAL_BYTES: usize = 256 * 1024;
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
        tool.update(patch, has_readable_paths);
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
