//! The part of a script's output that explains its failure: the first complaints, and the end.

use std::collections::VecDeque;

use super::head;

const LAST_LINES: usize = 30;
const EARLY_LINES: usize = 30;
/// Compilers and test runners put the place and the values just under a complaint.
const LINES_AFTER_COMPLAINT: usize = 3;
const LINE_BYTES: usize = 300;
const COMPLAINTS: [&str; 8] =
    ["error", "fail", "failed", "failure", "fatal", "panicked", "traceback", "assertionerror"];

/// It takes output of any length, in pieces, and keeps a bounded part.
#[derive(Default)]
pub(crate) struct Excerpt {
    /// Lines from before the last ones, each with its number.
    early: Vec<(usize, String)>,
    last: VecDeque<(usize, String)>,
    /// Early lines before this number follow a complaint, and are kept.
    keep_until: usize,
    lines: usize,
    open_line: String,
    /// A carriage return has come, so the open line is drawn anew unless it ends here.
    is_redrawn: bool,
}

impl Excerpt {
    pub fn push(&mut self, text: &str) {
        for c in text.chars() {
            match c {
                '\n' => self.end_line(),
                '\r' => self.is_redrawn = true,
                _ if std::mem::take(&mut self.is_redrawn) => self.open_line = c.to_string(),
                // Colour codes take room that is given back later.
                _ if self.open_line.len() < 4 * LINE_BYTES => self.open_line.push(c),
                _ => {}
            }
        }
    }

    fn end_line(&mut self) {
        let line = without_escapes(&std::mem::take(&mut self.open_line));
        self.last.push_back((self.lines, head(line.trim_end(), LINE_BYTES).to_owned()));
        self.lines += 1;
        if self.last.len() > LAST_LINES
            && let Some((number, line)) = self.last.pop_front()
            && self.early.len() < EARLY_LINES
        {
            if is_complaint(&line) {
                self.keep_until = number + 1 + LINES_AFTER_COMPLAINT;
            }
            if number < self.keep_until {
                self.early.push((number, line));
            }
        }
    }

    /// The text, with `…` for each gap, and the number of all lines if it has a gap.
    pub fn finish(mut self) -> (String, Option<usize>) {
        if !self.open_line.is_empty() {
            self.end_line();
        }
        let has_gap = self.early.len() + self.last.len() < self.lines;
        let (mut text, mut next) = (String::new(), 0);
        for (number, line) in self.early.into_iter().chain(self.last) {
            text.extend([if number == next { "" } else { "…\n" }, &line, "\n"]);
            next = number + 1;
        }
        (text.trim_end().to_owned(), has_gap.then_some(self.lines))
    }
}

/// Whole words only, and not in a line that reports a pass: tests are often named after errors.
fn is_complaint(line: &str) -> bool {
    let line = line.to_lowercase();
    let words: Vec<_> = line.split(|c: char| !c.is_alphanumeric() && c != '_').collect();
    let reports_pass = words.iter().any(|word| matches!(*word, "ok" | "pass" | "passed" | "0"))
        || line.contains(['✓', '✔']);
    line.starts_with("not ok")
        || line.starts_with("error")
        || line.contains(['✗', '✘', '✕'])
        || (!reports_pass && words.iter().any(|word| COMPLAINTS.contains(word)))
}

fn without_escapes(line: &str) -> String {
    let mut parts = line.split("\x1b[");
    let start = parts.next().unwrap_or_default();
    let rest =
        parts.map(|part| part.split_once(|c| ('@'..='~').contains(&c)).map_or("", |it| it.1));
    let text: String = [start].into_iter().chain(rest).collect();
    text.replace(|c: char| c.is_control() && c != '\t', "")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn excerpt_of(pieces: &[&str]) -> (String, Option<usize>) {
        let mut excerpt = Excerpt::default();
        pieces.iter().for_each(|piece| excerpt.push(piece));
        excerpt.finish()
    }

    #[test]
    fn short_output_is_whole_but_for_colours_and_redrawn_lines() {
        let pieces = ["\x1b[31mred\x1b", "[0m\r", "\n10%\r100%\nno end\0"];
        assert_eq!(excerpt_of(&pieces), ("red\n100%\nno end".into(), None));
    }

    #[test]
    fn an_early_complaint_is_kept_and_passing_tests_are_not() {
        let passes = "test error::is_shown ... ok\n".repeat(1000);
        let (text, lines) = excerpt_of(&[&passes, "FAILED adds\n  left: 1\n", &passes, "the end"]);
        assert!(text.starts_with("…\nFAILED adds\n  left: 1\n"), "{text}");
        assert!(text.ends_with("ok\nthe end"), "{text}");
        assert_eq!((text.lines().count(), lines), (2 + 4 + LAST_LINES, Some(2003)));
    }

    #[test]
    fn a_flood_of_long_complaints_is_bounded() {
        let line = format!("error: {}\n", "é".repeat(5000));
        let (text, _) = excerpt_of(&[&line.repeat(500)]);
        assert!(text.len() < (EARLY_LINES + LAST_LINES + 1) * (LINE_BYTES + 1));
    }
}
