//! Follows a command that prints one event a line.

use std::time::Instant;

use serde_json::Value;

use super::{DEADLINE, Running};

pub struct Events {
    stream: Running,
    /// Every event read so far.
    pub seen: Vec<Value>,
}

impl Events {
    pub fn new(stream: Running) -> Self {
        Self { stream, seen: Vec::new() }
    }

    /// Reads on to the next event that matches.
    #[track_caller]
    pub fn until(&mut self, mut matches: impl FnMut(&Value) -> bool) -> Value {
        let deadline = Instant::now() + DEADLINE;
        loop {
            let line = self.stream.line_by(deadline);
            let event: Value =
                serde_json::from_str(&line).unwrap_or_else(|error| panic!("{error} in {line:?}"));
            self.seen.push(event.clone());
            if matches(&event) {
                return event;
            }
        }
    }

    #[track_caller]
    pub fn until_kind(&mut self, kind: &str) -> Value {
        self.until(|event| event["kind"] == kind)
    }

    /// Reads on until the text from here contains `needle`, however it is cut into events.
    #[track_caller]
    pub fn until_text(&mut self, needle: &str) -> String {
        let mut text = String::new();
        self.until(|event| {
            text.extend(text_of(event));
            text.contains(needle)
        });
        text
    }

    /// The agent's text in the events read so far.
    pub fn text(&self) -> String {
        self.seen.iter().filter_map(text_of).collect()
    }
}

fn text_of(event: &Value) -> Option<&str> {
    event["text"].as_str().filter(|_| event["kind"] == "text")
}
