//! Events as a person reads them.

use std::io;

use super::{Output, Palette, count, elapsed, one_line, plain, question, session, size, tool};
use crate::model::{
    Cost, Event, EventKind, OptionKind, PlanEntry, Time, TokenUsage, Tool, ToolContent, ToolStatus,
    Turn, TurnStatus, counted,
};

/// Unfinished tool calls held back until they end. Past this, the oldest is shown as it is.
const HELD_TOOLS: usize = 64;

#[derive(Clone, Copy, PartialEq)]
enum Voice {
    Reply,
    Thought,
    Script,
    Other,
}

pub struct Transcript {
    out: Output,
    /// What has been shown and not yet taken, if it is kept in place of being printed.
    kept: Option<String>,
    /// Only the reply goes to stdout; the prompt is the user's own and errors are reported apart.
    is_live: bool,
    verbose: bool,
    palette: Palette,
    /// Whose line is unfinished.
    mid_line: Option<Voice>,
    running: Vec<(u64, Tool)>,
    /// The last finished call, whose state may come again.
    finished: Option<u64>,
    /// The call whose diff was shown when it was asked about.
    pub asked_about: Option<String>,
    turn_began: Option<Time>,
    /// What goes between the reply so far and another message, if there is a reply so far.
    gap: &'static str,
    /// The tokens used of the context window, and its size.
    context: Option<(u64, u64)>,
}

impl Transcript {
    /// For a command that is attached to a turn.
    pub fn live(out: &Output) -> Self {
        Self { is_live: true, palette: out.aside_palette, ..Self::log(out, false) }
    }

    /// For `logs`: everything goes to stdout.
    pub fn log(out: &Output, verbose: bool) -> Self {
        Self {
            out: *out,
            kept: None,
            is_live: false,
            verbose,
            palette: out.palette,
            mid_line: None,
            running: Vec::new(),
            finished: None,
            asked_about: None,
            turn_began: None,
            gap: "",
            context: None,
        }
    }

    /// For a screen: as `log`, but the text is kept, in colour, for `take`.
    pub fn kept() -> Self {
        Self {
            kept: Some(String::new()),
            palette: Palette::ON,
            ..Self::log(&Output::new(false), false)
        }
    }

    pub fn take(&mut self) -> String {
        self.kept.as_mut().map(std::mem::take).unwrap_or_default()
    }

    pub fn is_at_line_start(&self) -> bool {
        self.mid_line.is_none()
    }

    pub fn running_tool(&self) -> Option<&str> {
        self.running.last().map(|(_, running)| tool::title(running))
    }

    pub fn show(&mut self, event: &Event) -> io::Result<()> {
        let palette = self.palette;
        match &event.kind {
            EventKind::Text { text } => {
                self.gap = gap_after(text);
                self.write(Voice::Reply, text)
            }
            EventKind::MessageBreak => {
                // On a terminal, whatever stands between two messages parts them already.
                let is_apart =
                    self.mid_line != Some(Voice::Reply) && (self.out.is_terminal || !self.is_live);
                let gap = std::mem::take(&mut self.gap);
                if is_apart { Ok(()) } else { self.write(Voice::Reply, gap) }
            }
            EventKind::Image { mime_type, data } => {
                let bytes = size(data.len() as u64 / 4 * 3);
                self.remark(&format!(
                    "[{}, {bytes}; the dashboard shows it]",
                    one_line(mime_type, 64)
                ))
            }
            EventKind::Compaction { status, text, .. } => {
                let text = text.as_ref().filter(|_| self.verbose || status == "failed");
                let text = text.map(|text| format!(": {}", plain(text))).unwrap_or_default();
                match status.as_str() {
                    "in_progress" => self.remark("compacting the conversation"),
                    status => self.remark(&format!("compaction {}{text}", one_line(status, 32))),
                }
            }
            EventKind::QuestionAsked(asked) if !self.is_live => {
                self.remark(&format!("question {}: {}", asked.id, one_line(&asked.summary(), 400)))
            }
            EventKind::QuestionAnswered { id, action, content, .. } => {
                self.remark(&question::answered(id, *action, content))
            }
            EventKind::TurnEnded { stop_reason: Some(reason), .. } if reason == Turn::STEERED => {
                self.remark("steered into the turn in progress")
            }
            EventKind::Thought { text } => self.write(Voice::Thought, text),
            EventKind::Script { text, .. } => self.write(Voice::Script, text),
            EventKind::Checkpoint { files_changed: files @ 1.., commit } => {
                let commit = commit.as_ref().map(|commit| {
                    format!(", committed as {}", one_line(crate::model::head(commit, 10), 10))
                });
                let gap = if self.is_live { "" } else { "\n" };
                self.remark(&format!(
                    "{} changed{}{gap}",
                    counted(files, "file"),
                    commit.unwrap_or_default()
                ))
            }
            EventKind::Rewound { from, through, kept } => self.block(&format!(
                "{} {}\n",
                palette.warning("!"),
                rewound(*from, *through, kept.as_deref())
            )),
            EventKind::Forked { name, .. } => self.remark(&format!("forked from {}", plain(name))),
            EventKind::Prompt { text, attachments } if !self.is_live => {
                let attached = attachments.iter().map(|file| {
                    format!("[{}, {}]", one_line(&file.name, 200), size(file.bytes as u64))
                });
                let lines: Vec<_> =
                    plain(text).lines().map(str::to_owned).chain(attached).collect();
                self.block(
                    &lines
                        .iter()
                        .map(|line| format!("{} {}\n", palette.accent("›"), palette.bold(line)))
                        .collect::<String>(),
                )
            }
            EventKind::TurnStarted => {
                (self.turn_began, self.gap) = (Some(event.at), "");
                Ok(())
            }
            EventKind::Tool { tool, first_seq } => self.on_tool(tool, *first_seq),
            EventKind::Plan { entries } => self.block(&plan(entries, palette)),
            EventKind::Usage { used, size, .. } => {
                self.context = Some((*used, *size));
                Ok(())
            }
            EventKind::ApprovalRequested(approval) if !self.is_live => self.remark(&format!(
                "approval {}: {}",
                approval.id,
                one_line(tool::title(&approval.tool), 200)
            )),
            EventKind::ApprovalAnswered { id, option, by } => {
                let allowed = option.as_ref().is_some_and(|option| {
                    matches!(option.kind, OptionKind::AllowOnce | OptionKind::AllowAlways)
                });
                match (by.as_str(), allowed) {
                    ("policy", true) if self.is_live => Ok(()),
                    ("cancel", _) => self.remark(&format!("approval {id} was withdrawn")),
                    (_, true) => {
                        let lasting =
                            option.as_ref().filter(|it| it.kind == OptionKind::AllowAlways);
                        let how = lasting.map(|it| format!(": {}", one_line(&it.name, 200)));
                        self.remark(&format!(
                            "approval {id} was allowed by {}{}",
                            who(by),
                            how.unwrap_or_default()
                        ))
                    }
                    (_, false) => self.remark(&format!("approval {id} was refused by {}", who(by))),
                }
            }
            EventKind::Notice { message, .. } => {
                self.block(&format!("{} {}\n", palette.warning("!"), plain(message)))
            }
            EventKind::Diagnostic { text } if self.verbose => self.block(
                &plain(text)
                    .lines()
                    .map(|line| palette.dim(&format!("stderr: {line}")) + "\n")
                    .collect::<String>(),
            ),
            EventKind::RunStarted { run } if self.verbose => {
                self.remark(&format!("run {run} started"))
            }
            EventKind::RunEnded { run, proof } if self.verbose => {
                self.remark(&format!("run {run} is gone: {}", session::proof(*proof)))
            }
            EventKind::TurnEnded { status, error, usage, cost, .. } => {
                self.finish()?;
                let line = self.ending(event, *status, usage.as_ref(), cost.as_ref());
                let cause = error
                    .as_ref()
                    .filter(|_| !self.is_live)
                    .map(|error| format!("  {}\n", plain(&error.message).replace('\n', "\n  ")));
                self.block(&format!(
                    "{line}\n{}{}",
                    cause.unwrap_or_default(),
                    if self.is_live { "" } else { "\n" }
                ))
            }
            _ => Ok(()),
        }
    }

    /// Shows the calls that are still held back.
    pub fn finish(&mut self) -> io::Result<()> {
        for (_, unfinished) in std::mem::take(&mut self.running) {
            self.block(&tool::outcome(&unfinished, self.verbose, self.palette))?;
        }
        self.end_line()
    }

    fn on_tool(&mut self, tool: &Tool, first_seq: u64) -> io::Result<()> {
        let is_new = self.running.extract_if(.., |(began, _)| *began == first_seq).count() == 0;
        if tool.subagent && is_new && !tool.has_ended() {
            self.block(&tool::beginning(tool, self.palette))?;
        }
        if tool.has_ended() {
            let is_news = self.finished.replace(first_seq) != Some(first_seq);
            let mut tool = tool.clone();
            if self.asked_about.take_if(|id| *id == tool.id).is_some()
                && tool.status == ToolStatus::Completed
            {
                let is_diff = |content: &ToolContent| matches!(content, ToolContent::Diff { .. });
                if tool.content.iter().any(is_diff) {
                    tool.content.clear();
                }
            }
            return if is_news {
                self.block(&tool::outcome(&tool, self.verbose, self.palette))
            } else {
                Ok(())
            };
        }
        self.running.push((first_seq, tool.clone()));
        if self.running.len() > HELD_TOOLS {
            let (_, oldest) = self.running.remove(0);
            self.block(&tool::outcome(&oldest, self.verbose, self.palette))?;
        }
        self.end_line()
    }

    fn ending(
        &mut self,
        event: &Event,
        status: TurnStatus,
        usage: Option<&TokenUsage>,
        cost: Option<&Cost>,
    ) -> String {
        let mut facts = Vec::new();
        facts.extend(self.turn_began.take().map(|began| elapsed(event.at.since(began))));
        facts.extend(usage.map(|usage| format!("{} tokens", count(usage.total_tokens))));
        if let Some((used, size)) = self.context.take() {
            facts.extend(
                used.saturating_mul(100)
                    .checked_div(size)
                    .map(|percent| format!("{percent}% of context")),
            );
        }
        facts.extend(cost.map(|cost| super::usage::dollars(cost.amount)));
        let facts: String = facts.iter().map(|fact| format!(" · {fact}")).collect();
        let turn = self.palette.dim(&format!("turn {}", event.turn.unwrap_or(0)));
        format!("{turn} {}{}", session::turn_status(status, self.palette), self.palette.dim(&facts))
    }

    pub fn remark(&mut self, text: &str) -> io::Result<()> {
        self.block(&format!("{}\n", self.palette.dim(text)))
    }

    /// Whole lines of ours, whose foreign parts have been made harmless.
    fn block(&mut self, lines: &str) -> io::Result<()> {
        self.write(Voice::Other, lines)
    }

    /// The line break goes where the rest goes, so a reply in a pipe gains nothing.
    pub fn end_line(&mut self) -> io::Result<()> {
        match self.mid_line.take() {
            Some(_) => self.write_aside("\n"),
            None => Ok(()),
        }
    }

    fn write(&mut self, voice: Voice, text: &str) -> io::Result<()> {
        if text.is_empty() {
            return Ok(());
        }
        if self.mid_line != Some(voice) {
            self.end_line()?;
        }
        self.mid_line = (!text.ends_with('\n')).then_some(voice);
        match voice {
            Voice::Reply if self.is_live => self.out.verbatim(text),
            Voice::Reply => self.write_aside(&plain(text)),
            Voice::Thought | Voice::Script => self.write_aside(&self.palette.dim(&plain(text))),
            Voice::Other => self.write_aside(text),
        }
    }

    fn write_aside(&mut self, text: &str) -> io::Result<()> {
        match &mut self.kept {
            Some(kept) => *kept += text,
            None if self.is_live => self.out.aside(text),
            None => self.out.print(text)?,
        }
        Ok(())
    }
}

/// What makes a blank line after `text`.
pub fn gap_after(text: &str) -> &'static str {
    &"\n\n"[text.bytes().rev().take(2).take_while(|byte| *byte == b'\n').count()..]
}

pub fn rewound(from: u32, through: u32, kept: Option<&str>) -> String {
    let turns = if from == through {
        format!("turn {from} is")
    } else {
        format!("turns {from} to {through} are")
    };
    let kept = kept.map(|kept| format!("; the files as they were are kept in {}", plain(kept)));
    format!("{turns} retracted{}", kept.unwrap_or_default())
}

fn who(by: &str) -> &str {
    if by == "policy" { "the session's policy" } else { "a person" }
}

fn plan(entries: &[PlanEntry], palette: Palette) -> String {
    let step = |entry: &PlanEntry| {
        let text = one_line(&entry.content, 200);
        match entry.status.as_str() {
            "completed" => format!("  {} {}\n", palette.good("✓"), palette.dim(&text)),
            "in_progress" => format!("  {} {}\n", palette.accent("▸"), palette.bold(&text)),
            _ => format!("  · {text}\n"),
        }
    };
    format!("{}\n{}", palette.bold("Plan"), entries.iter().map(step).collect::<String>())
}
