//! A session written out whole.

use std::{collections::HashMap, fmt::Write};

use super::Host;
use crate::model::{
    Event, EventKind, ExportFormat, Result, Session, SessionId, Tool, ToolContent, word,
};

impl Host {
    /// The session and its transcript as one document. As JSON it is `{"session", "events"}`.
    pub async fn export(&self, id: &SessionId, format: ExportFormat) -> Result<String> {
        let session = self.session(id).await?;
        let (mut events, mut after) = (Vec::new(), Some(0));
        while let Some(cursor) = after {
            let page = self.events(id, cursor, 1000).await?;
            events.extend(page.items);
            after = page.next.filter(|_| cursor < session.last_seq);
        }
        Ok(match format {
            ExportFormat::Json => {
                serde_json::json!({"session": session, "events": events}).to_string() + "\n"
            }
            ExportFormat::Markdown => markdown(&session, events),
        })
    }
}

fn markdown(session: &Session, mut events: Vec<Event>) -> String {
    // A tool call stands where it began.
    events.sort_by_key(|event| match event.kind {
        EventKind::Tool { first_seq, .. } => first_seq,
        _ => event.seq,
    });
    let retracted: HashMap<_, _> =
        session.turns.iter().flatten().map(|turn| (turn.number, turn.retracted)).collect();
    let mut page = format!("# {}\n\n{} · {}\n", session.name, session.agent, session.created_at);
    let mut is_replying = false;
    for Event { turn, kind, .. } in events {
        let part = match kind {
            EventKind::Text { text } => {
                page += if std::mem::replace(&mut is_replying, true) { "" } else { "\n" };
                page += &text;
                continue;
            }
            EventKind::Prompt { text, attachments } => {
                let number = turn.unwrap_or_default();
                let mark = if retracted.get(&number) == Some(&true) { " (retracted)" } else { "" };
                let attached =
                    attachments.into_iter().map(|file| format!("(attached: {})", file.name));
                let lines: Vec<_> = text.lines().map(str::to_owned).chain(attached).collect();
                let title = turn.map_or("Outside Hostler".into(), |_| format!("Turn {number}"));
                format!("## {title}{mark}\n\n> {}\n", lines.join("\n> "))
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
            _ => continue,
        };
        is_replying = false;
        page += if page.ends_with('\n') { "\n" } else { "\n\n" };
        page += &part;
    }
    page
}

fn tool_call(tool: &Tool) -> String {
    let mut said = format!("{} ({})\n", tool.title, word(&tool.status));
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
