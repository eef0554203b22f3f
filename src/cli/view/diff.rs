//! Diffs: a session's from git, and a tool call's from two texts.

use imara_diff::{Algorithm, BasicLineDiffPrinter, InternedInput, UnifiedDiffConfig};

use super::{Palette, Table, one_line, plain};
use crate::model::Diff;

const CONTEXT_LINES: u32 = 2;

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
    let input = InternedInput::new(old, new);
    let mut diff = imara_diff::Diff::compute(Algorithm::Myers, &input);
    diff.postprocess_lines(&input);
    let (printer, mut config) =
        (BasicLineDiffPrinter(&input.interner), UnifiedDiffConfig::default());
    config.context_len(CONTEXT_LINES);
    let patch = diff.unified_diff(&printer, config, &input).to_string();
    let paint = |line: &str| {
        let (sign, text) = line.split_at_checked(1).unwrap_or_default();
        let text = plain(text).replace('\n', " ");
        match sign {
            "@" => palette.dim("⋮"),
            "+" => palette.good(&format!("+ {text}")),
            "-" => palette.bad(&format!("- {text}")),
            _ => palette.dim(&format!("  {text}")),
        }
    };
    patch.lines().skip(1).map(paint).collect()
}
