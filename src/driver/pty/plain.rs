//! Lines of output whose text is known without a terminal emulator.
//!
//! The emulator takes microseconds for each line that scrolls, and a program such as `yes` prints
//! faster than that. The backlog would delay the end of its turn, and a stop.

use std::ops::Range;

const TAB_COLUMNS: usize = 8;

/// Whole lines that hold nothing but text, tabs and colours.
pub struct PlainLines {
    /// The bytes of output that they span.
    pub length: usize,
    /// As the screen would show them, each ending in a newline.
    pub text: String,
    /// Where in the output their colour codes are.
    pub colours: Vec<Range<usize>>,
}

impl PlainLines {
    /// The plain lines that `output` begins with, but for the last `spared`, on a screen `cols` wide.
    /// Also returns how many bytes were looked at.
    pub fn at_start_of(output: &[u8], cols: usize, spared: usize) -> (Option<Self>, usize) {
        let (mut text, mut colours) = (Vec::new(), Vec::new());
        let scanned = scan(output, cols, &mut text, &mut colours);
        let before_spared = |bytes| Some(memchr::memrchr_iter(b'\n', bytes).nth(spared)? + 1);
        let Some((length, text_length)) =
            before_spared(&output[..scanned]).zip(before_spared(&text))
        else {
            return (None, scanned);
        };
        text.truncate(text_length);
        colours.retain(|colour| colour.end <= length);
        (String::from_utf8(text).ok().map(|text| Self { length, text, colours }), scanned)
    }
}

/// Returns the offset of the first byte that needs the emulator.
fn scan(output: &[u8], cols: usize, text: &mut Vec<u8>, colours: &mut Vec<Range<usize>>) -> usize {
    // A tab leaves blanks only if text follows it.
    let (mut rest, mut line_start, mut blanks) = (output, 0, 0);
    loop {
        let at = output.len() - rest.len();
        rest = match rest {
            [b'\r', b'\n', rest @ ..] => {
                text.push(b'\n');
                (line_start, blanks) = (text.len(), 0);
                rest
            }
            // A terminal inside another, as with `ssh -t`, doubles the carriage return.
            [b'\r', b'\r', ..] => &rest[1..],
            [b'\r', rest @ ..] if text.len() == line_start && blanks == 0 => rest,
            // These are the C1 controls.
            [0xC2, 0x80..=0x9F, ..] => return at,
            [byte @ (b' '..=b'~' | 0x80..), rest @ ..] => {
                if blanks > 0 {
                    text.resize(text.len() + std::mem::take(&mut blanks), b' ');
                }
                text.push(*byte);
                rest
            }
            [b'\t', rest @ ..] => {
                let line = &text[line_start..];
                let stop = (line.len() + blanks + 1).next_multiple_of(TAB_COLUMNS);
                if stop >= cols || !line.is_ascii() {
                    return at;
                }
                blanks = stop - line.len();
                rest
            }
            // It erases the rest of a line that is blank already. Compilers and grep send it.
            [0x1B, b'[', b'K', rest @ ..] => rest,
            [0x1B, b'[', rest @ ..] => {
                let is_parameter = |byte: &&u8| matches!(byte, b'0'..=b';');
                let parameters = rest.iter().take_while(is_parameter).count();
                let [b'm', rest @ ..] = &rest[parameters..] else { return at };
                colours.push(at..output.len() - rest.len());
                rest
            }
            _ => return at,
        };
    }
}
