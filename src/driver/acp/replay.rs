//! What an agent's replay can add to a turn whose run was lost. The rest of a replay is discarded.

use super::{
    catch_up::{CatchUp, ends_with_prompt},
    chunks::Speaker,
};
use crate::{
    driver::{LostTurn, Opening},
    model::{EventKind, ToolContent, ToolPatch, limits, report::Report, tail},
};

/// The most that is recovered: text, and tool calls with their content.
const RECOVERED_BYTES: usize = limits::FRAME_BYTES;
const RECOVERED_TOOLS: usize = 1000;

/// What is wanted of a replay.
pub enum Replay {
    Lost(LostReplay),
    History(CatchUp),
}

impl Replay {
    pub fn wanted(opening: Opening) -> Option<Self> {
        let history = opening.known.map(|known| Self::History(CatchUp::after(known)));
        history.or(opening.lost.map(|lost| Self::Lost(LostReplay::new(lost))))
    }

    pub(super) fn on_text(&mut self, speaker: Speaker, text: &str) {
        match self {
            Self::Lost(replay) => replay.on_text(speaker, text),
            Self::History(replay) => replay.on_text(speaker, text),
        }
    }

    pub(super) fn on_tool(&mut self, patch: ToolPatch) {
        match self {
            Self::Lost(replay) => replay.on_tool(patch),
            Self::History(replay) => replay.on_tool(size_of_patch(&patch), patch),
        }
    }

    pub(super) fn finish(self) -> Vec<Report> {
        match self {
            Self::Lost(replay) => replay.finish(),
            Self::History(replay) => replay.finish(),
        }
    }
}

pub struct LostReplay {
    lost: LostTurn,
    /// The end of the last user message, and its last chunk's length.
    asked: (String, usize),
    user_spoke_last: bool,
    text: String,
    tools: Vec<ToolPatch>,
    bytes: usize,
}

impl LostReplay {
    pub fn new(lost: LostTurn) -> Self {
        let (asked, text, tools) = Default::default();
        Self { lost, asked, user_spoke_last: false, text, tools, bytes: 0 }
    }

    pub fn on_text(&mut self, speaker: Speaker, text: &str) {
        let user_spoke_last =
            std::mem::replace(&mut self.user_spoke_last, speaker == Speaker::User);
        match speaker {
            Speaker::User => {
                let earlier = if user_spoke_last { self.asked.0.as_str() } else { "" };
                let kept = self.lost.prompt.len() + 64;
                self.asked =
                    (tail(&[earlier, tail(text, kept)].concat(), kept).to_owned(), text.len());
                (self.text, self.tools, self.bytes) = Default::default();
            }
            Speaker::Agent if self.has_room(text.len()) => self.text += text,
            _ => {}
        }
    }

    pub fn on_tool(&mut self, patch: ToolPatch) {
        self.user_spoke_last = false;
        if self.lost.tools.contains(&patch.id) || !self.has_room(size_of_patch(&patch)) {
            return;
        }
        match self.tools.iter().position(|known| known.id == patch.id) {
            Some(index) => self.tools[index].absorb(patch),
            None if self.tools.len() < RECOVERED_TOOLS => self.tools.push(patch),
            None => {}
        }
    }

    fn has_room(&mut self, bytes: usize) -> bool {
        self.bytes = self.bytes.saturating_add(bytes);
        self.bytes <= RECOVERED_BYTES
    }

    fn ends_with_lost_prompt(&self) -> bool {
        let ((asked, last_chunk), prompt) = (&self.asked, &self.lost.prompt);
        tail(asked, *last_chunk).trim() == prompt.trim() || ends_with_prompt(asked, prompt)
    }

    pub fn finish(self) -> Vec<Report> {
        let turn = self.lost.number;
        let ours = self.lost.text.as_str();
        let addition = self.text.strip_prefix(ours).or(ours.starts_with(&self.text).then_some(""));
        let mut reports = Vec::new();
        let is_its_replay = self.ends_with_lost_prompt();
        if !is_its_replay || addition.is_none() {
            let message =
                format!("the agent's own record of turn {turn} differs from this transcript");
            reports.push(Report::Event(EventKind::notice("history_mismatch", message)));
        }
        if is_its_replay {
            let text = addition.unwrap_or_default().to_owned();
            reports.push(Report::Recovered { turn, text, tools: self.tools });
        }
        reports
    }
}

fn size_of_patch(patch: &ToolPatch) -> usize {
    let content = patch.content.iter().flatten().map(|content| match content {
        ToolContent::Text { text } => text.len(),
        ToolContent::Diff { old_text, new_text, .. } => {
            new_text.len() + old_text.as_ref().map_or(0, String::len)
        }
        ToolContent::Other { value } => value.to_string().len(),
    });
    let values = patch.input.iter().chain(&patch.output).map(|value| value.to_string().len());
    content.chain(values).sum::<usize>() + patch.appended.len()
}
