//! A terminal's screen, and its output as readable text.

use std::{collections::HashSet, num::NonZeroU16};

use serde::{Deserialize, Serialize};

use super::plain::PlainLines;
use crate::{keeper::FIRST_SIZE, model::tail};

/// Output is read in slices this long, so that the scrollback has room for all that scrolls.
const SLICE_BYTES: usize = 256;
/// Scrolled text that may wait for the program to stop redrawing.
const WAITING_BYTES: usize = 64 * 1024;
const ANSWER_BYTES: usize = 1024;

/// Enough to draw a screen again.
#[derive(Serialize, Deserialize)]
pub struct SavedScreen {
    size: (u16, u16),
    drawing: String,
    scrolled: String,
    told: String,
}

pub struct Screen {
    parser: vt100::Parser<Answers>,
    /// The lines that have left the top since text was last taken.
    scrolled: String,
    /// The screen's text when text was last taken.
    told: String,
}

/// What a terminal says to the questions that programs will not start without.
#[derive(Default)]
struct Answers(String);

impl vt100::Callbacks for Answers {
    fn unhandled_csi(
        &mut self,
        screen: &mut vt100::Screen,
        private: Option<u8>,
        _: Option<u8>,
        params: &[&[u16]],
        last: char,
    ) {
        let (row, col) = screen.cursor_position();
        match (private, params.first().and_then(|param| param.first()), last) {
            _ if self.0.len() > ANSWER_BYTES => {}
            (None, Some(6), 'n') => self.0 += &format!("\x1b[{};{}R", row + 1, col + 1),
            (None, Some(5), 'n') => self.0 += "\x1b[0n",
            (None, None | Some(0), 'c') => self.0 += "\x1b[?62;22c",
            _ => {}
        }
    }
}

fn at_least_one(count: u16) -> NonZeroU16 {
    NonZeroU16::new(count).unwrap_or(NonZeroU16::MIN)
}

impl Screen {
    pub fn new(picture: Option<SavedScreen>) -> Self {
        let blank = || SavedScreen {
            size: FIRST_SIZE,
            drawing: String::new(),
            scrolled: String::new(),
            told: String::new(),
        };
        let SavedScreen { size: (rows, cols), drawing, scrolled, told } =
            picture.unwrap_or_else(blank);
        let mut parser = vt100::Parser::new_with_callbacks(
            at_least_one(rows),
            at_least_one(cols),
            2 * SLICE_BYTES,
            Answers::default(),
        );
        parser.process(drawing.as_bytes());
        Self { parser, scrolled, told }
    }

    pub fn save(&self) -> SavedScreen {
        let (rows, cols) = self.parser.screen().size();
        SavedScreen {
            size: (rows.get(), cols.get()),
            drawing: self.drawing(),
            scrolled: self.scrolled.clone(),
            told: self.told.clone(),
        }
    }

    /// What makes a real terminal show this screen, in its modes.
    pub fn drawing(&self) -> String {
        let screen = self.parser.screen();
        format!(
            "{}{}",
            if screen.alternate_screen() { "\x1b[?1049h" } else { "" },
            screen.state_formatted()
        )
    }

    pub fn last_text(&self) -> String {
        tail(self.told.trim(), 2048).to_owned()
    }

    pub fn wants_brackets(&self) -> bool {
        self.parser.screen().bracketed_paste()
    }

    pub fn write(&mut self, output: &[u8]) {
        // Output before `scanned` has been searched for plain lines already.
        let (mut at, mut scanned) = (0, 0);
        while at < output.len() {
            let slice = &output[at..output.len().min(at + SLICE_BYTES)];
            let Some(newline) = memchr::memrchr(b'\n', slice) else {
                self.emulate(slice);
                at += slice.len();
                continue;
            };
            self.emulate(&slice[..newline]);
            let has_scrolled = self.emulate(b"\n");
            at += newline + 1;
            let (rows, cols) = self.parser.screen().size();
            // So no sequence is open, no row is held in place, and the cursor's row is blank.
            let is_scrolling =
                has_scrolled && self.parser.screen().cursor_position() == (rows.get() - 1, 0);
            if is_scrolling && at >= scanned {
                let (lines, length) =
                    PlainLines::at_start_of(&output[at..], cols.get().into(), rows.get().into());
                scanned = at + length;
                if let Some(lines) = lines {
                    self.scroll_past(&lines, &output[at..]);
                    at += lines.length;
                }
            }
        }
    }

    /// Returns whether any row has left the top of the screen.
    fn emulate(&mut self, slice: &[u8]) -> bool {
        // The parser can drop what follows the end of a cut character, unless that end comes alone.
        let continuation = slice.iter().take_while(|byte| matches!(byte, 0x80..=0xBF)).count();
        self.parser.process(&slice[..continuation]);
        self.parser.process(&slice[continuation..]);
        let has_scrolled = self.parser.screen().scrollback_len() > 0;
        self.read_scrollback();
        has_scrolled
    }

    /// Scrolls the screen's rows and then `lines` off the top. It leaves a blank screen, which the
    /// lines that follow them in `output` fill again.
    fn scroll_past(&mut self, lines: &PlainLines, output: &[u8]) {
        for _ in 1..self.parser.screen().size().0.get() {
            self.emulate(b"\n");
        }
        self.scrolled += &lines.text;
        self.parser.process(b"\x1b[H");
        lines.colours.iter().for_each(|colour| self.parser.process(&output[colour.clone()]));
    }

    pub fn resize(&mut self, rows: u16, cols: u16) {
        let (rows, cols) = (at_least_one(rows), at_least_one(cols));
        let screen = self.parser.screen();
        if screen.size() == (rows, cols) {
            // Viewers repeat their size, and a resize would move a cursor that is about to wrap.
            return;
        } else if screen.size().1 == cols || screen.alternate_screen() {
            self.parser.set_size(rows, cols);
        } else {
            // Only the screen is replaced, since the parser may be in the middle of a sequence.
            let was_all_told = self.scrolled.is_empty() && self.told == self.visible_text();
            *self.parser.screen_mut() = rewrapped(self.parser.screen(), rows, cols);
            self.read_scrollback();
            // A wide character that moves to the next row leaves a blank, which is no new text.
            if was_all_told {
                (self.scrolled, self.told) = (String::new(), self.visible_text());
            }
        }
        self.read_scrollback();
    }

    pub fn take_answers(&mut self) -> String {
        std::mem::take(&mut self.parser.callbacks_mut().0)
    }

    fn read_scrollback(&mut self) {
        let screen = self.parser.screen_mut();
        let mut left = screen.scrollback_len();
        while left > 0 {
            screen.set_scrollback(left);
            let rows = left.min(screen.size().0.get().into());
            self.scrolled.extend(lines_of(screen).take(rows));
            left -= rows;
        }
        screen.set_scrollback(0);
        screen.clear_scrollback();
    }

    fn visible_text(&self) -> String {
        let screen = self.parser.screen();
        let mut lines: Vec<_> = lines_of(screen).collect();
        let last = lines.iter().rposition(|line| line != "\n").unwrap_or(0);
        lines.truncate(last.max(screen.cursor_position().0.into()) + 1);
        let mut visible = lines.concat();
        visible.truncate(visible.strip_suffix('\n').map_or(visible.len(), str::len));
        visible
    }

    /// The text that is new since the last call. Output that only grows is given exactly, at once.
    /// Of a redrawn screen it gives the new lines, and only when the program `is_still`, since a
    /// spinner would otherwise fill the transcript.
    pub fn take_new_text(&mut self, is_still: bool) -> String {
        let (screen, visible) = (self.parser.screen(), self.visible_text());
        let whole = format!("{}{visible}", self.scrolled);
        // The alternate screen is laid out with blanks, even on its first drawing.
        let news = match whole.strip_prefix(&self.told).filter(|_| !screen.alternate_screen()) {
            Some(added) => added.to_owned(),
            None if is_still || self.scrolled.len() > WAITING_BYTES => {
                let old: HashSet<_> = self.told.lines().map(str::trim_end).chain([""]).collect();
                let new = whole.lines().map(str::trim_end).filter(|line| !old.contains(line));
                new.map(|line| format!("\n{line}")).collect()
            }
            None => return String::new(),
        };
        (self.scrolled, self.told) = (String::new(), visible);
        news
    }
}

/// The screen at another size, with its lines wrapped anew as a terminal wraps them. The emulator's
/// own resize would cut their ends off.
fn rewrapped(screen: &vt100::Screen, rows: NonZeroU16, cols: NonZeroU16) -> vt100::Screen {
    let ((old_rows, old_cols), (row, col)) = (screen.size(), screen.cursor_position());
    let scrollback = 2 * SLICE_BYTES + usize::from(old_rows.get()) * usize::from(old_cols.get());
    let mut parser = vt100::Parser::new(rows, cols, scrollback);
    let text = screen.contents_formatted_basic();
    let mut lines: Vec<_> = text.split('\n').collect();
    // Which line has the cursor, and how many columns into it.
    let line = (0..row).filter(|above| !screen.row_wrapped(*above)).count();
    let wraps = (0..row).rev().take_while(|above| screen.row_wrapped(*above)).count();
    let offset = wraps * usize::from(old_cols.get()) + usize::from(col);
    lines.truncate(lines.iter().rposition(|line| !line.is_empty()).unwrap_or(0).max(line) + 1);
    let position = |parser: &vt100::Parser| {
        usize::from(parser.screen().cursor_position().0) + parser.screen().scrollback_len()
    };
    let mut cursor_row = 0;
    for (index, text) in lines.iter().enumerate() {
        parser.process(if index == 0 { b"" } else { b"\r\n" });
        if index == line {
            cursor_row = position(&parser) + offset / usize::from(cols.get());
        }
        parser.process(text.as_bytes());
    }
    let row = cursor_row.saturating_sub(parser.screen().scrollback_len()) + 1;
    let col = offset % usize::from(cols.get()) + 1;
    let hidden = if screen.hide_cursor() { "\x1b[?25l" } else { "" };
    let modes = screen.input_mode_formatted() + &screen.attributes_formatted();
    parser.process(format!("\x1b[{row};{col}H{hidden}{modes}").as_bytes());
    parser.screen().clone()
}

/// Each row's text. One that wraps has no line break.
fn lines_of(screen: &vt100::Screen) -> impl Iterator<Item = String> {
    let rows = screen.rows(0, screen.size().1.get()).zip(0..);
    rows.map(|(text, row)| if screen.row_wrapped(row) { text } else { text + "\n" })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_output_is_told_exactly_however_it_is_cut() {
        let text: String =
            (0..60).map(|line| format!("{line} {}\n", "é".repeat(line % 7 * 50))).collect();
        let output = text.replace('\n', "\r\n").replace("10 ", "\x1b[1m10\x1b[m ");
        for size in [13, 4096, usize::MAX] {
            let (mut screen, mut told) = (Screen::new(None), String::new());
            for part in output.as_bytes().chunks(size) {
                screen.write(part);
                told += &screen.take_new_text(false);
            }
            assert_eq!(told, text, "in parts of {size}");
        }
    }

    #[test]
    fn nothing_is_lost_after_a_character_that_is_cut_in_two() {
        let text = "é 語é.é🐎";
        for cut in 0..text.len() {
            let mut screen = Screen::new(None);
            screen.write(&text.as_bytes()[..cut]);
            screen.write(&text.as_bytes()[cut..]);
            assert_eq!(screen.take_new_text(false), text, "cut at {cut}");
        }
    }

    #[test]
    fn a_flood_of_plain_lines_gives_what_the_emulator_gives() {
        let alphabets: [(u16, &[&str]); 3] = [
            (200, &["y", " ", "word ", "\t", "\x1b[1;31m", "\x1b[m", "\x1b[K", "\r\n", "\r\n"]),
            (200, &["y", " ", "é", "語", "\x1b[44m", "\x1b[m", "\r\n", "\r\r\n\r"]),
            (10, &["y", " ", "word ", "é", "\r\n"]),
        ];
        let other = [
            "\r",
            "\n",
            "\x08",
            "\x1b[A",
            "\x1b[2;4r",
            "\x1b[r",
            "\x1b[?1049h",
            "\x1b[?1049l",
            "\x1b]0;",
            "\x07",
        ];
        for seed in 0..90 {
            let (cols, plain) = alphabets[seed as usize % alphabets.len()];
            let mut random = fastrand::Rng::with_seed(seed);
            let mut piece = || match random.u16(..400) {
                0 => other[random.usize(..other.len())],
                _ => plain[random.usize(..plain.len())],
            };
            // What has scrolled off the main screen can be read only while that screen is shown.
            let output = (0..1500).map(|_| piece()).collect::<String>() + "\x07\x1b[?1049l";
            let [mut fast, mut slow] = [(); 2].map(|()| Screen::new(None));
            fast.resize(5, cols);
            slow.resize(5, cols);
            fast.write(output.as_bytes());
            output.as_bytes().chunks(SLICE_BYTES).for_each(|slice| _ = slow.emulate(slice));
            assert_eq!(fast.scrolled, slow.scrolled, "seed {seed}");
            assert_eq!(fast.drawing(), slow.drawing(), "seed {seed}");
        }
    }

    #[test]
    fn a_redrawn_line_is_told_once_it_is_still_and_a_picture_carries_on() {
        let mut screen = Screen::new(None);
        screen.write(b"\x1b[?2004htitle\r\nstep 1");
        assert_eq!(screen.take_new_text(false), "title\nstep 1");
        screen.write(b"\rstep 2");
        assert_eq!(screen.take_new_text(false), "");
        let mut screen = Screen::new(Some(screen.save()));
        screen.write(b"\rstep 3\x1b[6n");
        assert_eq!(screen.take_new_text(true), "\nstep 3");
        assert!(screen.wants_brackets());
        assert_eq!(screen.take_answers(), "\x1b[2;7R");
    }

    #[test]
    fn a_change_of_width_loses_no_text_colour_or_mode() {
        let (mut screen, long) = (Screen::new(None), "語x".repeat(20));
        screen.resize(10, 80);
        screen.write(format!("\x1b[?2004h\x1b[31m{long}\x1b[m\r\n$ typed\x1b[").as_bytes());
        let (text, drawing) = (screen.take_new_text(true), screen.drawing());
        screen.resize(10, 24);
        assert_eq!(lines_of(screen.parser.screen()).collect::<String>().trim_end(), text);
        assert_eq!(screen.parser.screen().cursor_position(), (3, 7));
        screen.resize(10, 80);
        assert_eq!(screen.drawing(), drawing);
        screen.resize(2, 24);
        screen.write(b"1m!");
        assert_eq!(screen.take_new_text(true), "!");
    }

    #[test]
    fn no_change_of_width_tells_a_line_again() {
        let mut screen = Screen::new(None);
        screen.write(format!("{}\r\n$ ", "x語".repeat(50)).as_bytes());
        screen.take_new_text(true);
        for cols in (11..90).step_by(3) {
            screen.resize(10, cols);
            assert_eq!(screen.take_new_text(true), "", "at {cols} columns");
        }
    }

    #[test]
    fn a_full_screen_is_told_without_its_blanks() {
        let mut screen = Screen::new(None);
        screen.write(b"\x1b[?1049htop    \x1b[30Hbottom");
        assert_eq!(screen.take_new_text(false), "");
        assert_eq!(screen.take_new_text(true), "\ntop\nbottom");
        assert_eq!(screen.take_new_text(true), "");
    }
}
