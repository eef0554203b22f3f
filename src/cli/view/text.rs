//! Text and numbers for people.

use std::time::Duration;

use jiff::{ZonedDateTime, tz::TimeZone};
use unicode_width::{UnicodeWidthChar, UnicodeWidthStr};

use crate::{model::Time, os};

/// Makes text harmless to a terminal: it cannot move the cursor, set a title, write the clipboard
/// or reorder what is shown. Colour codes are dropped, and other controls made visible.
pub fn plain(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    let mut rest = text;
    while let Some(c) = rest.chars().next() {
        rest = &rest[c.len_utf8()..];
        let colour_code = || {
            rest.strip_prefix('[')?
                .trim_start_matches(|c: char| c.is_ascii_digit() || c == ';')
                .strip_prefix('m')
        };
        match c {
            '\n' | '\t' => shown.push(c),
            '\r' if rest.is_empty() || rest.starts_with('\n') => {}
            '\r' => shown.push('\n'),
            '\x1b' if colour_code().is_some() => rest = colour_code().unwrap_or(rest),
            '\0'..='\x1f' => shown.extend(char::from_u32(0x2400 + u32::from(c))),
            '\x7f'..='\u{9f}' | '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => {
                shown.push('\u{fffd}')
            }
            _ => shown.push(c),
        }
    }
    shown
}

/// The start of `text`, harmless and on one line of at most this many terminal `columns`.
pub fn one_line(text: &str, columns: usize) -> String {
    let start = plain(crate::model::head(text.trim(), 8 * columns + 64));
    let line = start.split_whitespace().collect::<Vec<_>>().join(" ");
    if line.width() <= columns {
        return line;
    }
    let mut used = 0;
    let fits = |c: &char| {
        used += c.width().unwrap_or(0);
        used < columns
    };
    line.chars().take_while(fits).chain(['…']).collect()
}

pub fn elapsed(duration: Duration) -> String {
    match duration.as_secs() {
        0..10 => format!("{:.1}s", duration.as_secs_f32()),
        seconds @ 10..60 => format!("{seconds}s"),
        seconds @ 60..3600 => format!("{}m {}s", seconds / 60, seconds % 60),
        seconds => format!("{}h {}m", seconds / 3600, seconds / 60 % 60),
    }
}

pub fn ago(time: Time) -> String {
    match os::now().since(time).as_secs() {
        seconds @ 0..60 => format!("{seconds}s ago"),
        seconds @ 60..3600 => format!("{}m ago", seconds / 60),
        seconds @ 3600..86400 => format!("{}h ago", seconds / 3600),
        seconds => format!("{}d ago", seconds / 86400),
    }
}

pub fn local_time(time: Time) -> String {
    ZonedDateTime::new(time.timestamp(), TimeZone::system())
        .strftime("%Y-%m-%d %H:%M:%S %Z")
        .to_string()
}

pub fn size(bytes: u64) -> String {
    bytesize::ByteSize(bytes).display().iec().to_string()
}

pub fn count(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        1000..1_000_000 => format!("{:.1}k", number as f64 / 1e3),
        _ => format!("{:.1}M", number as f64 / 1e6),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_is_cut_by_its_columns() {
        assert_eq!(one_line("日本語", 6), "日本語");
        assert_eq!(one_line("日本語です", 6), "日本…");
        assert_eq!(one_line("abc\ndefg", 6), "abc d…");
    }

    #[test]
    fn no_control_reaches_the_terminal() {
        assert_eq!(plain("\x1b[1;31mred\x1b[0m\tok\r\n"), "red\tok\n");
        assert_eq!(plain("\x1b]52;c;eA==\x07 \x1b[2J\x08"), "␛]52;c;eA==␇ ␛[2J␈");
        assert_eq!(plain("rm -rf /\rls \u{9b}\u{202e}"), "rm -rf /\nls \u{fffd}\u{fffd}");
    }
}
