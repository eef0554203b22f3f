//! A session written out whole.

use std::{collections::HashSet, fmt::Write};

use super::Host;
use crate::model::{
    Event, EventKind, ExportFormat, ResponseAction, Result, Session, SessionId, Tool, ToolContent,
    Turn, TurnOrigin, word,
};

/// A session and its transcript as one document, read a part at a time.
pub struct Export {
    host: Host,
    id: SessionId,
    /// Where the transcript ended when the export began.
    end: u64,
    /// None once all of the transcript is written.
    after: Option<u64>,
    opening: Option<String>,
    format: Format,
}

enum Format {
    Json { is_first: bool },
    Markdown(Markdown),
}

struct Markdown {
    retracted: HashSet<u32>,
    begun_by_agent: HashSet<u32>,
    is_replying: bool,
    ends_line: bool,
}

impl Host {
    /// The session and its transcript as one document. As JSON it is `{"session", "events"}`.
    pub async fn export(&self, id: &SessionId, format: ExportFormat) -> Result<String> {
        let (mut export, mut document) = (self.export_in_parts(id, format).await?, String::new());
        while let Some(part) = export.next().await? {
            document += &part;
        }
        Ok(document)
    }

    /// The same document, without all of it in memory at once.
    pub async fn export_in_parts(&self, id: &SessionId, format: ExportFormat) -> Result<Export> {
        let session = self.session(id).await?;
        let (opening, format) = match format {
            ExportFormat::Json => (
                format!(r#"{{"session":{},"events":["#, serde_json::json!(session)),
                Format::Json { is_first: true },
            ),
            ExportFormat::Markdown => (
                format!("# {}\n\n{} · {}\n", session.name, session.agent, session.created_at),
                Format::Markdown(Markdown::of(&session)),
            ),
        };
        let (host, id, opening) = (self.clone(), session.id, Some(opening));
        Ok(Export { host, id, end: session.last_seq, after: Some(0), opening, format })
    }
}

impl Export {
    /// The next part of the document, or none at its end.
    pub async fn next(&mut self) -> Result<Option<String>> {
        let Some(cursor) = self.after else { return Ok(None) };
        let page = self.host.events(&self.id, cursor, 1000).await?;
        self.after = page.next.filter(|_| cursor < self.end);
        let mut part = self.opening.take().unwrap_or_default();
        match &mut self.format {
            Format::Json { is_first } => {
                for event in page.items {
                    part += if std::mem::take(is_first) { "" } else { "," };
                    part += &serde_json::json!(event).to_string();
                }
                part += if self.after.is_none() { "]}\n" } else { "" };
            }
            Format::Markdown(markdown) => markdown.write(page.items, &mut part),
        }
        Ok(Some(part))
    }
}

impl Markdown {
    fn of(session: &Session) -> Self {
        let numbers = |is_wanted: fn(&&Turn) -> bool| {
            session.turns.iter().flatten().filter(is_wanted).map(|turn| turn.number).collect()
        };
        Self {
            retracted: numbers(|turn| turn.retracted),
            begun_by_agent: numbers(|turn| turn.origin == TurnOrigin::Agent),
            is_replying: false,
            ends_line: true,
        }
    }

    fn write(&mut self, mut events: Vec<Event>, page: &mut String) {
        // A tool call stands where it began, or as near to that as this page goes.
        events.sort_by_key(|event| match event.kind {
            EventKind::Tool { first_seq, .. } => first_seq,
            _ => event.seq,
        });
        for Event { turn, kind, .. } in events {
            let is_reply = matches!(kind, EventKind::Text { .. });
            self.is_replying &= kind != EventKind::MessageBreak;
            let Some(part) = self.part(turn, kind) else { continue };
            if !(std::mem::replace(&mut self.is_replying, is_reply) && is_reply) {
                *page += if self.ends_line { "\n" } else { "\n\n" };
            }
            self.ends_line = part.ends_with('\n');
            *page += &part;
        }
    }

    fn heading(&self, turn: Option<u32>) -> String {
        match turn {
            Some(number) if self.retracted.contains(&number) => {
                format!("## Turn {number} (retracted)\n")
            }
            Some(number) => format!("## Turn {number}\n"),
            None => "## Outside Hostler\n".to_owned(),
        }
    }

    fn part(&self, turn: Option<u32>, kind: EventKind) -> Option<String> {
        Some(match kind {
            EventKind::Text { text } => text,
            EventKind::Prompt { text, attachments } => {
                let attached =
                    attachments.into_iter().map(|file| format!("(attached: {})", file.name));
                let lines: Vec<_> = text.lines().map(str::to_owned).chain(attached).collect();
                format!("{}\n> {}\n", self.heading(turn), lines.join("\n> "))
            }
            EventKind::TurnStarted if self.begun_by_agent.contains(&turn?) => self.heading(turn),
            EventKind::Image { mime_type, data } => {
                let data =
                    data.replace(|c: char| !c.is_ascii_alphanumeric() && !"+/=".contains(c), "");
                format!("![An image](data:{mime_type};base64,{data})\n")
            }
            EventKind::QuestionAsked(question) => {
                let parts = [Some(question.summary()), question.url].into_iter().flatten();
                fenced("question", &parts.collect::<Vec<_>>().join("\n"))
            }
            EventKind::QuestionAnswered { action: ResponseAction::Accept, content, .. } => {
                fenced("answer", &serde_json::Value::from(content).to_string())
            }
            EventKind::QuestionAnswered { .. } => "*It was not answered.*\n".to_owned(),
            EventKind::Compaction { status, text, .. } if status != "in_progress" => {
                fenced("compaction", &text.unwrap_or(status))
            }
            EventKind::TurnEnded { stop_reason: Some(reason), .. } if reason == Turn::STEERED => {
                "*This went into the turn in progress.*\n".to_owned()
            }
            EventKind::Tool { tool, .. } => tool_call(&tool),
            EventKind::Plan { entries } => entries.iter().fold(String::new(), |mut list, entry| {
                let _ = writeln!(
                    list,
                    "- [{}] {}",
                    if entry.status == "completed" { 'x' } else { ' ' },
                    entry.content.replace('\n', " ")
                );
                list
            }),
            EventKind::Script { text, .. } => fenced("", &text),
            EventKind::Notice { message, .. } => fenced("", &message),
            EventKind::Forked { name, .. } => format!("*Forked from {name}.*\n"),
            EventKind::Rewound { from, through, .. } if from == through => {
                format!("*Turn {from} is retracted here.*\n")
            }
            EventKind::Rewound { from, through, .. } => {
                format!("*Turns {from} to {through} are retracted here.*\n")
            }
            EventKind::TurnEnded { status, error: Some(error), .. } => {
                format!("*Turn {}:*\n\n{}", word(&status), fenced("", &error.message))
            }
            EventKind::TurnEnded { status, .. } => format!("*Turn {}.*\n", word(&status)),
            _ => return None,
        })
    }
}

fn tool_call(tool: &Tool) -> String {
    let whose = if tool.parent.is_some() { "A sub-agent: " } else { "" };
    let mut said = format!("{whose}{} ({})\n", tool.title, word(&tool.status));
    for content in &tool.content {
        match content {
            ToolContent::Text { text } => said += &format!("\n{text}\n"),
            ToolContent::Diff { path, .. } => said += &format!("\nedited {path}\n"),
            _ => {}
        }
    }
    fenced("tool", &said)
}

/// With a fence longer than any in the text, so that the text cannot end it.
fn fenced(language: &str, text: &str) -> String {
    let longest = text.split(|c| c != '`').map(str::len).max().unwrap_or(0);
    let fence = "`".repeat(longest.max(2) + 1);
    format!("{fence}{language}\n{}\n{fence}\n", text.trim_end())
}
