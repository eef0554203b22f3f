use std::{io::IsTerminal, time::Instant};

use super::{Output, elapsed, one_line};

const FRAMES: [char; 10] = ['⠋', '⠙', '⠹', '⠸', '⠼', '⠴', '⠦', '⠧', '⠇', '⠏'];
const ERASE_LINE: &str = "\r\x1b[2K";
/// Line wrapping is off while it is drawn, so that it is always one line to erase.
const NO_WRAP: (&str, &str) = ("\x1b[?7l", "\x1b[?7h");

/// One line on stderr that says what is going on, and for how long. It is drawn between writes of
/// output by the loop that makes them, so the two never meet.
pub struct Spinner {
    out: Option<Output>,
    started: Instant,
    frame: usize,
    is_drawn: bool,
}

impl Spinner {
    pub fn new(out: &Output) -> Self {
        let is_dumb = std::env::var_os("TERM").is_some_and(|term| term == "dumb");
        let is_enabled = !out.json && !is_dumb && std::io::stderr().is_terminal();
        Self { out: is_enabled.then_some(*out), started: Instant::now(), frame: 0, is_drawn: false }
    }

    pub fn is_enabled(&self) -> bool {
        self.out.is_some()
    }

    pub fn draw(&mut self, doing: &str) {
        let Some(out) = self.out else { return };
        self.frame = (self.frame + 1) % FRAMES.len();
        let palette = out.aside_palette;
        let line =
            palette.dim(&format!("{} · {}", one_line(doing, 60), elapsed(self.started.elapsed())));
        let frame = palette.accent(&FRAMES[self.frame].to_string());
        out.aside(&format!("{ERASE_LINE}{}{frame} {line}{}", NO_WRAP.0, NO_WRAP.1));
        self.is_drawn = true;
    }

    pub fn clear(&mut self) {
        if let Some(out) = self.out.filter(|_| std::mem::take(&mut self.is_drawn)) {
            out.aside(ERASE_LINE);
        }
    }
}

impl Drop for Spinner {
    fn drop(&mut self) {
        self.clear();
    }
}
