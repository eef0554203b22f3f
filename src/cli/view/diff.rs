//! Diffs: a session's from git, and a tool call's from two texts.

use std::time::Duration;

use similar::{ChangeTag, TextDiff};

use super::{Palette, Table, one_line, plain};
use crate::model::Diff;

const CONTEXT_LINES: usize = 2;

pub fn coloured(patch: &str, palette: Palette) -> String {
    let mut in_header = false;
    let mut paint = |line: &str| {
        in_header = line.starts_with("diff --git ") || (in_header && !line.starts_with("@@"));
        let shown = plain(line);
        match line.chars().next() {
            _ if in_header => palette.bold(&shown),
            Some('@') => palette.accent(&shown),
            Some('+') => palette.good(&shown),
            Some('-') => palette.bad(&shown),
            _ => shown,
        }
    };
    patch.lines().map(|line| paint(line) + "\n").collect()
}

pub fn stat(diff: &Diff, palette: Palette) -> String {
    let mut table = Table::new(&[], palette);
    for file in &diff.files {
        let from = file.old_path.as_ref().map(|old| format!("{old} → ")).unwrap_or_default();
        let change = match file.added.zip(file.removed) {
            Some((added, removed)) => format!(
                "{} {}",
                palette.good(&format!("+{added}")),
                palette.bad(&format!("-{removed}"))
            ),
            None => "binary".to_owned(),
        };
        table.row([one_line(&format!("{from}{}", file.path), 200), change]);
    }
    table.to_string()
}

/// The changed lines with a little context.
pub fn between(old: &str, new: &str, palette: Palette) -> Vec<String> {
    let diff = TextDiff::configure().timeout(Duration::from_millis(200)).diff_lines(old, new);
    let mut lines = Vec::new();
    for group in diff.grouped_ops(CONTEXT_LINES) {
        if !lines.is_empty() {
            lines.push(palette.dim("⋮"));
        }
        for change in group.iter().flat_map(|op| diff.iter_changes(op)) {
            let text = plain(change.value().trim_end_matches(['\r', '\n'])).replace('\n', " ");
            lines.push(match change.tag() {
                ChangeTag::Insert => palette.good(&format!("+ {text}")),
                ChangeTag::Delete => palette.bad(&format!("- {text}")),
                ChangeTag::Equal => palette.dim(&format!("  {text}")),
            });
        }
    }
    lines
}
