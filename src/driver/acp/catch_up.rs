//! What a replay adds to a transcript when the conversation has gone on outside Hostler.

use std::collections::VecDeque;

use super::chunks::Speaker;
use crate::{
    driver::Known,
    model::{EventKind, ToolPatch, limits, report::Report},
};

/// The most that is added. Past it, the oldest is left out.
const KEPT_BYTES: usize = limits::FRAME_BYTES;
const REPORT_BYTES: usize = 256;
/// How the messages begin that agents put in the user's mouth.
const NOT_THE_USERS: [&str; 7] = [
    "<session_context>",
    "<environment_context>",
    "<command-name>",
    "<local-command-",
    "<task-notification>",
    "<system-reminder>",
    "[Hostler] ",
];

pub struct CatchUp {
    known: Known,
    /// How often the last known prompt has gone by.
    seen: usize,
    /// What is being said answers a prompt that the transcript lacks.
    is_news: bool,
    /// The agent has said nothing since the last known prompt.
    is_in_known: bool,
    news: VecDeque<(usize, Report)>,
    bytes: usize,
    is_cut: bool,
}

impl CatchUp {
    pub fn after(known: Known) -> Self {
        Self {
            is_news: known.times == 0,
            known,
            seen: 0,
            is_in_known: false,
            news: VecDeque::new(),
            bytes: 0,
            is_cut: false,
        }
    }

    pub fn on_text(&mut self, speaker: Speaker, text: &str) {
        let text = text.to_owned();
        let bytes = text.len();
        self.is_in_known &= speaker == Speaker::User;
        let kind = match speaker {
            Speaker::Agent => EventKind::Text { text },
            Speaker::Thought => EventKind::Thought { text },
            Speaker::User
                if self.seen < self.known.times && ends_with_prompt(&text, &self.known.prompt) =>
            {
                // The agent may have dropped some of them, so any one can be the last.
                (self.seen, self.is_news, self.bytes) = (self.seen + 1, false, 0);
                self.is_in_known = true;
                return self.news.clear();
            }
            Speaker::User if self.is_in_known && self.known.has_attachments => return,
            Speaker::User
                if text.trim().is_empty()
                    || NOT_THE_USERS.iter().any(|start| text.starts_with(start)) =>
            {
                return;
            }
            Speaker::User => {
                self.is_news = self.seen > 0 || self.known.times == 0;
                EventKind::Prompt { text, attachments: Vec::new() }
            }
        };
        self.keep(bytes, Report::Event(kind));
    }

    pub fn on_tool(&mut self, bytes: usize, patch: ToolPatch) {
        self.is_in_known = false;
        self.keep(bytes, Report::Tool(patch));
    }

    fn keep(&mut self, bytes: usize, report: Report) {
        if self.is_news {
            self.bytes += bytes + REPORT_BYTES;
            self.news.push_back((bytes + REPORT_BYTES, report));
        }
        while self.bytes > KEPT_BYTES
            && let Some((bytes, _)) = self.news.pop_front()
        {
            (self.bytes, self.is_cut) = (self.bytes - bytes, true);
        }
    }

    pub fn finish(self) -> Vec<Report> {
        let notice = match (self.seen, self.known.times) {
            (0, 1..) => Some((
                "history_mismatch",
                "what was said outside Hostler could not be found in the agent's record",
            )),
            _ if self.is_cut => {
                Some(("history_added", "the end of what was said outside Hostler follows"))
            }
            _ if !self.news.is_empty() => {
                Some(("history_added", "what was said outside Hostler follows"))
            }
            _ => None,
        };
        let notice = notice.map(|(code, message)| Report::Event(EventKind::notice(code, message)));
        notice.into_iter().chain(self.news.into_iter().map(|(_, report)| report)).collect()
    }
}

/// A prompt may follow a preface of Hostler's, or an earlier prompt that got no answer.
pub fn ends_with_prompt(text: &str, prompt: &str) -> bool {
    let before = text.trim_end().strip_suffix(prompt.trim());
    before.is_some_and(|before| {
        before.trim().is_empty() || before.trim_end_matches(' ').ends_with('\n')
    })
}

#[cfg(test)]
mod tests {
    use super::{Speaker::*, *};

    /// What is added after the known prompt "last": texts, and the codes of notices.
    fn added(has_attachments: bool, replay: &[(Speaker, &str)]) -> Vec<String> {
        let mut catch_up =
            CatchUp::after(Known { prompt: "last".into(), times: 1, has_attachments });
        replay.iter().for_each(|(speaker, text)| catch_up.on_text(*speaker, text));
        let word = |report| match report {
            Report::Event(EventKind::Prompt { text, .. } | EventKind::Text { text }) => text,
            Report::Event(EventKind::Notice { code, .. }) => code.to_string(),
            _ => unreachable!(),
        };
        catch_up.finish().into_iter().map(word).collect()
    }

    #[test]
    fn an_attachment_is_no_new_prompt_but_what_follows_an_unanswered_one_is() {
        let replay = [(User, "last"), (User, "more"), (Agent, "a"), (User, "new"), (Agent, "b")];
        assert_eq!(added(true, &replay), ["history_added", "new", "b"]);
        assert_eq!(added(false, &replay), ["history_added", "more", "a", "new", "b"]);
    }

    #[test]
    fn a_replay_without_the_known_prompt_adds_only_a_notice() {
        assert_eq!(added(false, &[(User, "at last"), (Agent, "a")]), ["history_mismatch"]);
    }
}
