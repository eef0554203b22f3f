//! Results go to stdout, and everything else to stderr.

use std::io::{self, IsTerminal, Write};

use serde::Serialize;

use super::{Palette, plain};
use crate::{
    model::{Code, Error},
    server::ErrorBody,
};

#[derive(Clone, Copy)]
pub struct Output {
    pub json: bool,
    pub is_terminal: bool,
    pub palette: Palette,
    pub aside_palette: Palette,
}

impl Output {
    pub fn new(json: bool) -> Self {
        let is_terminal = io::stdout().is_terminal();
        let aside_palette = Palette::for_stream(io::stderr().is_terminal());
        Self { json, is_terminal, palette: Palette::for_stream(is_terminal), aside_palette }
    }

    pub fn print(&self, text: &str) -> io::Result<()> {
        let mut stdout = io::stdout().lock();
        stdout.write_all(text.as_bytes())?;
        stdout.flush()
    }

    pub fn line(&self, text: &str) -> io::Result<()> {
        self.print(&format!("{text}\n"))
    }

    /// Someone else's text: byte for byte into a pipe, and harmless on a terminal.
    pub fn verbatim(&self, text: &str) -> io::Result<()> {
        if self.is_terminal { self.print(&plain(text)) } else { self.print(text) }
    }

    /// Prints `value` as JSON, or else what `describe` makes of it.
    pub fn result<T: Serialize>(
        &self,
        value: &T,
        describe: impl FnOnce(&T) -> String,
    ) -> io::Result<()> {
        let text = if self.json { serde_json::to_string(value)? } else { describe(value) };
        if text.is_empty() { Ok(()) } else { self.line(text.trim_end_matches('\n')) }
    }

    pub fn aside(&self, text: &str) {
        let _ = io::stderr().write_all(text.as_bytes());
    }

    /// A remark for a person. Under `--json`, stderr is left to errors.
    pub fn note(&self, text: &str) {
        if !self.json {
            self.aside(&format!("{}\n", self.aside_palette.dim(&plain(text))));
        }
    }

    pub fn warn(&self, text: &str) {
        self.aside(&format!("{} {}\n", self.aside_palette.warning("warning:"), plain(text)));
    }

    pub fn error(&self, error: &Error) {
        if self.json {
            let json = serde_json::to_string(&ErrorBody { error: error.clone() });
            return self.aside(&format!("{}\n", json.unwrap_or_default()));
        }
        let palette = self.aside_palette;
        // An agent that asks for permission is working as it should.
        let label = match error.code {
            Code::NeedsPerson => palette.warning("waiting:"),
            _ => palette.bad("error:"),
        };
        self.aside(&format!("{label} {}\n", plain(&error.message).replace('\n', "\n       ")));
        if let Some(hint) = &error.hint {
            self.aside(&format!(" {} {}\n", palette.accent("hint:"), plain(hint)));
        }
    }
}
