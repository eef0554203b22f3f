//! Which key means what. Where the dashboard has a key for something, this is the same one.

use crossterm::event::{KeyCode, KeyEvent, KeyModifiers};

use super::pane::{Move, View};
use crate::cli::view::Palette;

#[derive(Clone, Copy)]
pub enum Command {
    /// So many sessions on, or in a full-screen pane so many rows.
    Step(isize),
    Select(isize),
    Scroll(Move),
    Show(View),
    Zoom,
    Back,
    Allow,
    Deny,
    Options,
    Reply,
    Retry,
    Cancel,
    Dismiss,
    Check,
    Merge,
    PullRequest,
    Sync,
    Archive,
    Restore,
    Terminal,
    NewTask,
    Search,
    Problem,
    Help,
    Quit,
}

pub fn command_of(key: &KeyEvent) -> Option<Command> {
    use Command::*;
    Some(match (key.code, key.modifiers - KeyModifiers::SHIFT) {
        (KeyCode::Char('k'), KeyModifiers::CONTROL) => Search,
        (KeyCode::Char('d' | 'f'), KeyModifiers::CONTROL) => Scroll(Move::Pages(1)),
        (KeyCode::Char('u' | 'b'), KeyModifiers::CONTROL) => Scroll(Move::Pages(-1)),
        (_, modifiers) if !modifiers.is_empty() => return None,
        (KeyCode::Char('j') | KeyCode::Down, _) => Step(1),
        (KeyCode::Char('k') | KeyCode::Up, _) => Step(-1),
        (KeyCode::Char(']'), _) => Select(1),
        (KeyCode::Char('['), _) => Select(-1),
        (KeyCode::Char('J'), _) => Scroll(Move::Rows(1)),
        (KeyCode::Char('K'), _) => Scroll(Move::Rows(-1)),
        (KeyCode::PageDown | KeyCode::Char(' '), _) => Scroll(Move::Pages(1)),
        (KeyCode::PageUp, _) => Scroll(Move::Pages(-1)),
        (KeyCode::Char('g') | KeyCode::Home, _) => Scroll(Move::Start),
        (KeyCode::Char('G') | KeyCode::End, _) => Scroll(Move::End),
        (KeyCode::Char('n'), _) => Scroll(Move::Files(1)),
        (KeyCode::Char('N'), _) => Scroll(Move::Files(-1)),
        (KeyCode::Char('1'), _) => Show(View::Transcript),
        (KeyCode::Char('2' | 'v'), _) => Show(View::Diff),
        (KeyCode::Char('3'), _) => Show(View::Details),
        (KeyCode::Enter, _) => Zoom,
        (KeyCode::Esc, _) => Back,
        (KeyCode::Char(letter), _) => match letter {
            'a' => Allow,
            'd' => Deny,
            'o' => Options,
            'i' => Reply,
            'r' => Retry,
            'X' => Cancel,
            'e' => Dismiss,
            't' => Check,
            'm' => Merge,
            'p' => PullRequest,
            's' => Sync,
            'x' => Archive,
            'u' => Restore,
            'T' => Terminal,
            'c' => NewTask,
            '/' => Search,
            '!' => Problem,
            '?' => Help,
            'q' => Quit,
            _ => return None,
        },
        _ => return None,
    })
}

const HELP: [[(&str, &str); 2]; 15] = [
    [("j k", "Next or previous session"), ("a d", "Allow or deny; answer")],
    [("[ ]", "The same, in full screen too"), ("o", "All of an approval's options")],
    [("1 2 3", "Transcript, diff, details"), ("i", "Reply; Alt-Enter steers")],
    [("Enter", "Full screen; Esc goes back"), ("r", "Retry, resume or start")],
    [("J K", "Scroll by a line"), ("X", "Cancel the turn")],
    [("^D ^U", "Scroll by a page"), ("e", "Dismiss, or undo that")],
    [("g G", "Scroll to the start or the end"), ("T", "Attach to its terminal")],
    [("n N", "Next or previous file"), ("", "")],
    [("", ""), ("t", "Run the check")],
    [("c", "New session"), ("m", "Merge")],
    [("/", "Search sessions and transcripts"), ("p", "Open or update a pull request")],
    [("!", "All of the last error"), ("s", "Sync with its target")],
    [("^L", "Draw the screen again"), ("x", "Archive")],
    [("^Z", "Suspend"), ("u", "Restore")],
    [("q", "Quit; the agents go on"), ("", "")],
];

pub fn help() -> String {
    let palette = Palette::ON;
    let key = |key: &str, width: usize| palette.bold(&palette.accent(&format!("{key:<width$}")));
    let row = |[left, right]: &[(&str, &str); 2]| {
        format!("{}{:<33}{}{}\n", key(left.0, 6), left.1, key(right.0, 4), right.1)
    };
    HELP.iter().map(row).collect()
}
