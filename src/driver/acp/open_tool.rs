//! What is remembered of an unfinished tool call: enough to judge a request for permission that
//! names only its id.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{edit_check::FileRequest, tools::TOO_DEEP};
use crate::model::{ToolContent, ToolKind, ToolPatch, head};

pub const REMEMBERED_BYTES: usize = 512;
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
    pub id: String,
    pub title: String,
    pub kind: ToolKind,
    /// The paths that it names, as far as they fit.
    pub paths: Vec<String>,
    /// The paths that only its input names, such as the destination of a move.
    input_paths: Vec<String>,
    /// It names paths that did not fit, or that could not be read.
    has_more_paths: bool,
}

impl OpenTool {
    pub fn update(&mut self, patch: &ToolPatch, has_readable_paths: bool) {
        self.id.clone_from(&patch.id);
        self.kind = patch.kind.unwrap_or(self.kind);
        if let Some(title) = &patch.title {
            self.title = head(title, REMEMBERED_BYTES).to_owned();
        }
        let changed = patch.content.iter().flatten().filter_map(|content| match content {
            ToolContent::Diff { path, .. } => Some(path.as_str()),
            ToolContent::Other { value } if value["type"] == "diff" => value["path"].as_str(),
            _ => None,
        });
        self.has_more_paths |= !has_readable_paths;
        for path in patch.locations.iter().flatten().map(String::as_str).chain(changed) {
            self.has_more_paths |= !add_path(&mut self.paths, path);
        }
        if let Some(input) = &patch.input {
            let mut found = Vec::new();
            paths_in(input, false, &mut found);
            // Whatever a move calls its arguments, they are its two ends.
            if let Some(arguments) = input.as_object().filter(|_| self.kind == ToolKind::Move) {
                found.extend(arguments.values().filter_map(Value::as_str));
            }
            self.has_more_paths |= input == TOO_DEEP;
            for path in found {
                let is_new = !path.is_empty() && !self.paths.iter().any(|known| known == path);
                self.has_more_paths |= is_new && !add_path(&mut self.input_paths, path);
            }
        }
    }

    /// None unless the call only reads or changes files, and all of those are known.
    pub fn file_request(&self, request: &str) -> Option<FileRequest> {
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
