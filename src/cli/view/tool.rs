//! Tool calls: a line that says what was done, and under it what came of it.

use super::{Palette, diff, one_line, plain};
use crate::model::{Tool, ToolContent, ToolKind, ToolStatus, tail, word};

const OUTPUT_LINES: usize = 6;
const DIFF_LINES: usize = 40;
const LINE_CHARS: usize = 200;

pub fn title(tool: &Tool) -> &str {
    if tool.title.trim().is_empty() { "a tool" } else { &tool.title }
}

/// A call that has ended, or whose turn has. Unless `whole`, long output is cut.
pub fn outcome(tool: &Tool, whole: bool, palette: Palette) -> String {
    let (mark, note) = match tool.status {
        ToolStatus::Completed => (palette.good("●"), ""),
        ToolStatus::Failed => (palette.bad("●"), " (failed)"),
        _ => (palette.warning("○"), " (unfinished)"),
    };
    let prefix = match tool.kind {
        _ if tool.subagent => "Sub-agent: ",
        ToolKind::Execute => "$ ",
        _ => "",
    };
    let heading = palette
        .bold(&format!("{prefix}{}", one_line(title(tool), if whole { 4096 } else { LINE_CHARS })));
    // What was read is for the agent, and what it says of a diff adds nothing.
    let has_diff = tool.content.iter().any(|content| matches!(content, ToolContent::Diff { .. }));
    let shows_text =
        whole || tool.status == ToolStatus::Failed || !(has_diff || tool.kind == ToolKind::Read);
    let body = body(tool, shows_text, whole || tool.subagent, palette);
    nested(tool, format!("{mark} {heading}{}\n{body}", palette.dim(note)), palette)
}

/// A sub-agent that has just begun. Its calls follow, and then what it has said.
pub fn beginning(tool: &Tool, palette: Palette) -> String {
    let heading = palette.bold(&format!("Sub-agent: {}", one_line(title(tool), LINE_CHARS)));
    nested(tool, format!("{} {heading}\n", palette.accent("◇")), palette)
}

fn nested(tool: &Tool, lines: String, palette: Palette) -> String {
    match tool.parent {
        Some(_) => indented(lines.lines().map(str::to_owned), palette),
        None => lines,
    }
}

/// All of what the agent asks to do: nothing that it could hide in a long command is cut.
pub fn request(tool: &Tool, palette: Palette) -> String {
    let kind = Some(word(&tool.kind))
        .filter(|_| tool.kind != ToolKind::Other)
        .map(|kind| format!(" ({kind})"));
    let heading = palette.bold(&plain(title(tool)).replace('\n', "\n  "));
    let mut shown =
        format!("{} {heading}{}\n", palette.warning("?"), palette.dim(&kind.unwrap_or_default()));
    let input = tool.input.as_ref().and_then(|input| match &input["command"] {
        serde_json::Value::String(command) => Some(command.clone()),
        _ if !tool.content.is_empty()
            || input.as_object().is_some_and(|fields| fields.is_empty()) =>
        {
            None
        }
        _ => Some(input.to_string()),
    });
    let changed = |path: &String| {
        tool.content
            .iter()
            .any(|content| matches!(content, ToolContent::Diff { path: own, .. } if own == path))
    };
    let details =
        input.into_iter().chain(tool.locations.iter().filter(|path| !changed(path)).cloned());
    for detail in details.filter(|detail| !tool.title.contains(detail.as_str())) {
        shown += &indented(plain(&detail).lines().map(str::to_owned), palette);
    }
    shown + &body(tool, true, true, palette)
}

fn body(tool: &Tool, shows_text: bool, whole: bool, palette: Palette) -> String {
    let part = |content: &ToolContent| match content {
        ToolContent::Text { text } if shows_text => output(text, whole, palette),
        ToolContent::Diff { path, old_text, new_text } => {
            let mut lines =
                diff::between(old_text.as_deref().unwrap_or_default(), new_text, palette);
            if let Some(more) =
                lines.len().checked_sub(DIFF_LINES).filter(|more| !whole && *more > 0)
            {
                lines.splice(DIFF_LINES.., [palette.dim(&format!("… {more} more lines"))]);
            }
            lines.insert(0, palette.accent(&one_line(path, LINE_CHARS)));
            lines
        }
        _ => Vec::new(),
    };
    indented(tool.content.iter().flat_map(part), palette)
}

/// The end of a command's output, which is where it says how it went.
fn output(text: &str, whole: bool, palette: Palette) -> Vec<String> {
    let text = text.trim_end();
    let fenced =
        text.strip_prefix("```").and_then(|text| text.strip_suffix("```")?.split_once('\n'));
    let text = fenced.map_or(text, |(_, inside)| inside.trim_end());
    if whole {
        return plain(text).lines().map(|line| palette.dim(line)).collect();
    }
    let end = plain(tail(text, 64 * 1024));
    let cut = |line: &str| palette.dim(&line.chars().take(LINE_CHARS).collect::<String>());
    let mut lines: Vec<_> = end.lines().rev().take(OUTPUT_LINES).map(cut).collect();
    if let Some(earlier) =
        text.lines().count().checked_sub(OUTPUT_LINES).filter(|earlier| *earlier > 0)
    {
        lines.push(palette.dim(&format!("… {earlier} earlier lines")));
    }
    lines.reverse();
    lines
}

fn indented(lines: impl Iterator<Item = String>, palette: Palette) -> String {
    lines.map(|line| format!("  {} {line}\n", palette.dim("│"))).collect()
}
