//! Cuts an agent's stdout into lines, in bounded memory, from any stored position.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use crate::model::limits;

pub enum Line<'a> {
    Whole(&'a [u8]),
    /// It was longer than a frame may be.
    Skipped,
}

/// Where in the spool to read on from.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Position {
    /// The record in which the unfinished line begins.
    pub resume: u64,
    /// The bytes of that record that belong to earlier lines.
    skip: usize,
    /// The records before this have been handled, but for their part of the unfinished line.
    pub seen: u64,
    /// The unfinished line is too long, and is being dropped.
    skipping: bool,
}

pub struct Lines {
    position: Position,
    unfinished: Vec<u8>,
    limit: usize,
}

impl Lines {
    pub fn from(position: Position) -> Self {
        Self { position, unfinished: Vec::new(), limit: limits::FRAME_BYTES }
    }

    pub fn position(&self) -> Position {
        self.position
    }

    /// The length of the unfinished line.
    pub fn held_bytes(&self) -> usize {
        self.unfinished.len()
    }

    /// Takes note of a record that is not stdout, and says whether it is new.
    pub fn pass(&mut self, span: &std::ops::Range<u64>) -> bool {
        let is_new = span.end > self.position.seen;
        if is_new {
            self.reach(span.end);
        }
        is_new
    }

    /// Gives `each` the lines that this record of stdout finishes.
    pub fn feed(
        &mut self,
        span: std::ops::Range<u64>,
        record: &[u8],
        mut each: impl FnMut(Line<'_>),
    ) {
        let mut start = if span.start == self.position.resume { self.position.skip } else { 0 };
        while let Some(length) = record.get(start..).and_then(|rest| memchr::memchr(b'\n', rest)) {
            let part = &record[start..start + length];
            start += length + 1;
            if !self.unfinished.is_empty() {
                self.hold(part);
            }
            let held = std::mem::take(&mut self.unfinished);
            let skipped = std::mem::take(&mut self.position.skipping) || part.len() > self.limit;
            each(if skipped {
                Line::Skipped
            } else {
                Line::Whole(if held.is_empty() { part } else { &held })
            });
        }
        if self.unfinished.is_empty() {
            (self.position.resume, self.position.skip) = (span.start, start);
        }
        self.hold(record.get(start..).unwrap_or_default());
        self.reach(span.end);
    }

    /// The last line, if the output ended inside one.
    pub fn take_unfinished(&mut self) -> Vec<u8> {
        let unfinished = std::mem::take(&mut self.unfinished);
        self.reach(self.position.seen);
        unfinished
    }

    fn hold(&mut self, part: &[u8]) {
        self.position.skipping |= self.unfinished.len() + part.len() > self.limit;
        if self.position.skipping {
            self.unfinished = Vec::new();
        } else {
            self.unfinished.extend_from_slice(part);
        }
    }

    fn reach(&mut self, end: u64) {
        self.position.seen = self.position.seen.max(end);
        if self.unfinished.is_empty() {
            (self.position.resume, self.position.skip) = (end, 0);
        }
    }
}

/// Makes a line's text valid: bad UTF-8 and halves of surrogate pairs become U+FFFD. JavaScript
/// writes such halves when a chunk ends inside an emoji, and a JSON parser refuses the whole frame.
pub fn repair(line: &[u8]) -> Cow<'_, str> {
    // The lossy reader is far slower, even over text that is valid.
    let mut text = str::from_utf8(line).map_or_else(|_| String::from_utf8_lossy(line), Cow::from);
    let unit_at = |text: &str, at: usize| {
        u16::from_str_radix(text.get(at..at + 6)?.strip_prefix("\\u")?, 16).ok()
    };
    let mut at = 0;
    while let Some(found) = text.as_bytes().get(at..).and_then(|rest| memchr::memchr(b'\\', rest)) {
        at += found;
        at += match unit_at(&text, at) {
            Some(0xD800..0xDC00) if matches!(unit_at(&text, at + 6), Some(0xDC00..0xE000)) => 12,
            Some(0xD800..0xE000) => {
                text.to_mut().replace_range(at + 2..at + 6, "fffd");
                6
            }
            _ => 2,
        };
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Feeds random cuts of random lines, with a restart from the stored position at random.
    #[test]
    fn every_line_comes_once_wherever_the_cuts_and_restarts_fall() {
        for seed in 0..2000 {
            let mut random = fastrand::Rng::with_seed(seed);
            let sent: Vec<Vec<u8>> = (0..8).map(|n| vec![b'a' + n; random.usize(0..14)]).collect();
            let stream = [sent.join(&b'\n'), vec![b'\n']].concat();
            let (mut records, mut rest) = (Vec::new(), stream.as_slice());
            while !rest.is_empty() {
                let (record, later) = rest.split_at(random.usize(1..=rest.len().min(12)));
                records.extend(random.bool().then_some(None).into_iter().chain([Some(record)]));
                rest = later;
            }
            let restart = |position| Lines { limit: 10, ..Lines::from(position) };
            let (mut lines, mut next) = (restart(Position::default()), 0);
            let (mut got, mut others) = (Vec::new(), 0);
            while let Some(record) = records.get(next as usize) {
                match record {
                    Some(bytes) => lines.feed(next..next + 1, bytes, |line| {
                        got.push(if let Line::Whole(line) = line {
                            Some(line.to_vec())
                        } else {
                            None
                        });
                    }),
                    None => others += usize::from(lines.pass(&(next..next + 1))),
                }
                next += 1;
                if random.u8(..4) == 0 {
                    lines = restart(lines.position());
                    next = lines.position().resume;
                }
            }
            let expected: Vec<_> =
                sent.into_iter().map(|line| (line.len() <= 10).then_some(line)).collect();
            assert_eq!(got, expected, "seed {seed}");
            assert_eq!(
                others,
                records.iter().filter(|record| record.is_none()).count(),
                "seed {seed}"
            );
        }
    }

    #[test]
    fn only_lone_surrogates_are_replaced() {
        assert_eq!(repair(br#""\ud83d\ude00 \\ud83d \n""#), r#""\ud83d\ude00 \\ud83d \n""#);
        assert_eq!(repair(br#""\ude00 \uD83D""#), r#""\ufffd \ufffd""#);
        assert_eq!(repair(b"a\xff\\"), "a\u{fffd}\\");
    }
}
