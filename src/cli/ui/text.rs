//! Styled text for the screen, made from what the other commands print.

use ansi_to_tui::IntoText;
use ratatui::{
    style::{Style, Stylize},
    text::{Line, Span},
};
use unicode_width::UnicodeWidthStr;

use crate::{
    cli::view::{Palette, one_line, plain},
    model::{Error, some_of},
};

const TAB: &str = "    ";
/// A longer line is broken, since all of a line is wrapped each time that any of it is drawn.
pub const LINE_BYTES: usize = 4096;

/// The only escapes in `text` are our own colours, since agents' text has been through `plain`.
pub fn styled(text: &str) -> Vec<Line<'static>> {
    let lines = text.replace('\t', TAB).into_text().map(|text| text.lines).unwrap_or_default();
    lines.into_iter().flat_map(pieces).collect()
}

fn pieces(line: Line<'static>) -> Vec<Line<'static>> {
    if line.spans.iter().map(|span| span.content.len()).sum::<usize>() <= LINE_BYTES {
        return vec![line];
    }
    let mut letters = line.styled_graphemes(Style::new()).map(|it| (it.symbol, it.style));
    let next = || Some(letters.by_ref().take(LINE_BYTES).collect::<Vec<_>>());
    std::iter::from_fn(next).take_while(|it| !it.is_empty()).map(|it| joined(&it)).collect()
}

/// Rows of at most `width` columns, broken after a space where there is one. The later rows keep the
/// line's own indentation, and at least `gutter` columns of it.
pub fn wrap(line: &Line<'_>, width: usize, gutter: usize) -> Vec<Line<'static>> {
    let letters =
        || line.styled_graphemes(Style::new()).map(|letter| (letter.symbol, letter.style));
    let mut indent: Vec<_> =
        letters().take_while(|(symbol, _)| [" ", "│"].contains(symbol)).collect();
    indent.resize(indent.len().max(gutter).min(width / 4), (" ", Style::new()));
    let (mut rows, mut row, mut used) = (Vec::new(), Vec::new(), 0);
    for letter in letters() {
        let columns = letter.0.width();
        while used + columns > width && row.len() > indent.len() {
            let space = row.iter().rposition(|(symbol, _): &(&str, Style)| *symbol == " ");
            let rest = row.split_off(
                space
                    .filter(|at| *at > (row.len() + indent.len()) / 2)
                    .map_or(row.len(), |at| at + 1),
            );
            rows.push(joined(&std::mem::replace(&mut row, [&indent[..], &rest].concat())));
            used = row.iter().map(|(symbol, _)| symbol.width()).sum();
        }
        row.push(letter);
        used += columns;
    }
    rows.push(joined(&row));
    rows
}

fn joined(letters: &[(&str, Style)]) -> Line<'static> {
    let runs = letters.chunk_by(|one, next| one.1 == next.1);
    runs.map(|run| Span::styled(run.iter().map(|it| it.0).collect::<String>(), run[0].1)).collect()
}

pub fn wrapped(text: &str, width: u16) -> Vec<Line<'static>> {
    styled(text).iter().flat_map(|line| wrap(line, width.into(), 0)).collect()
}

/// Anyone's text, cut or padded to exactly `width` columns.
pub fn cell(text: &str, width: usize) -> String {
    let text = if width == 0 { String::new() } else { one_line(text, width) };
    let padding = " ".repeat(width.saturating_sub(text.width()));
    text + &padding
}

/// Keys and what they do, as many as fit. The last is always shown.
pub fn hints(keys: &[(&str, &str)], width: u16) -> Line<'static> {
    let size = |(key, does): &(&str, &str)| key.width() + does.width() + 3;
    let mut room = usize::from(width).saturating_sub(keys.last().map_or(0, size));
    let fits = |(index, hint): &(usize, &(&str, &str))| {
        let left = room.checked_sub(size(hint));
        room = left.unwrap_or(0);
        left.is_some() || index + 1 == keys.len()
    };
    let spans = |(_, (key, does)): (usize, &(&str, &str))| {
        [format!(" {key}").cyan().bold(), format!(" {does} ").dim()]
    };
    keys.iter().enumerate().filter(fits).flat_map(spans).collect()
}

/// All that an error says.
pub fn problem(error: &Error) -> String {
    let files =
        Some(some_of(&error.files, 20)).filter(|it| !it.is_empty() && !error.message.contains(it));
    let more =
        files.iter().chain(&error.hint).map(|line| format!("\n{}", Palette::ON.dim(&plain(line))));
    Palette::ON.bad(&plain(error.message.trim_end())) + &more.collect::<String>()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rows(text: &str, width: u16) -> Vec<String> {
        wrapped(text, width).iter().map(ToString::to_string).collect()
    }

    #[test]
    fn rows_break_at_spaces_and_never_inside_a_wide_character() {
        assert_eq!(rows("one two three", 9), ["one two ", "three"]);
        assert_eq!(rows("a日本語e\u{301}", 4), ["a日", "本語", "e\u{301}"]);
        assert_eq!(rows("  │ rm -r build/output", 16), ["  │ rm -r build/", "  │ output"]);
        assert_eq!(rows("ab\n\ncd", 1), ["a", "b", "", "c", "d"]);
    }

    #[test]
    fn no_row_is_too_wide_and_no_letter_is_lost() {
        let mut random = fastrand::Rng::with_seed(1);
        for width in (2..40).cycle().take(2000) {
            let text: String =
                (0..80).map(|_| *random.choice(&[' ', ' ', 'a', '語', '│']).unwrap()).collect();
            let (rows, letters) = (rows(&text, width), |text: &str| text.replace([' ', '│'], ""));
            assert!(rows.iter().all(|row| row.width() <= width.into()), "{width}: {rows:?}");
            assert_eq!(letters(&rows.concat()), letters(&text));
        }
    }

    #[test]
    fn a_very_long_line_is_kept_in_pieces() {
        let text = "語".repeat(2 * LINE_BYTES + 1);
        let lines: Vec<_> = styled(&text).iter().map(ToString::to_string).collect();
        assert_eq!((lines.len(), lines.concat()), (3, text));
    }

    #[test]
    fn a_cell_has_its_width_whatever_is_in_it() {
        for text in ["", "日本語です", "a\x1b[2Jb\nc", "🐎🐎🐎"] {
            assert!((0..9).all(|width| cell(text, width).width() == width), "{text:?}");
        }
    }
}
