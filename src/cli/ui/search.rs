//! Finding a session by its name, or a message by its words.

use std::time::Duration;

use crossterm::event::{Event, KeyCode};
use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    style::{Color, Stylize},
    text::{Line, Span},
    widgets::Paragraph,
};
use reqwest::Method;

use super::{
    editor::{Editor, is_control},
    feeds::{Feed, next_of},
    overview::{Overview, state_of},
    text::{self, cell},
};
use crate::{
    cli::{
        client::{Call, Client},
        view::{plain, stage},
    },
    model::{Error, Hit, Result, SearchResults, Session, tail},
};

/// Typing goes on for a moment before the daemon is asked.
const PAUSE: Duration = Duration::from_millis(80);
const HITS: usize = 50;
const SESSIONS: usize = 5;
const NAME_COLUMNS: usize = 16;

/// A session to show, and the cursor of the message to show it at.
pub type Found = (Session, Option<u64>);

pub struct Search {
    client: Client,
    editor: Editor,
    sessions: Vec<Session>,
    results: Option<Result<SearchResults>>,
    request: Option<Feed<Result<SearchResults>>>,
    /// A hit's session is read before it is shown, since it may be archived.
    opening: Option<Feed<Result<Found>>>,
    selected: usize,
}

impl Search {
    pub fn new(client: &Client) -> Self {
        let editor =
            Editor::line("A session's name, or words from a prompt, a reply or a tool call");
        Self {
            client: client.clone(),
            editor,
            sessions: Vec::new(),
            results: None,
            request: None,
            opening: None,
            selected: 0,
        }
    }

    fn hits(&self) -> &[Hit] {
        self.results.iter().flatten().next().map_or(&[], |results| &results.items)
    }

    pub async fn take_next_message(&mut self) -> Option<Found> {
        tokio::select! {
            results = next_of(self.request.as_mut()) => (self.results, self.request) = (Some(results), None),
            found = next_of(self.opening.as_mut()) => match found {
                Ok(found) => return Some(found),
                Err(error) => (self.results, self.opening) = (Some(Err(error)), None),
            },
        }
        None
    }

    pub fn on_input(&mut self, event: &Event, overview: &Overview) -> Option<Found> {
        let (key, before) = (event.as_key_event(), self.editor.text());
        let last = (self.sessions.len() + self.hits().len()).saturating_sub(1);
        match key {
            Some(key) if key.code == KeyCode::Down || is_control(&key, 'n') => {
                self.selected = last.min(self.selected + 1)
            }
            Some(key) if key.code == KeyCode::Up || is_control(&key, 'p') => {
                self.selected = self.selected.saturating_sub(1)
            }
            Some(key) if key.code == KeyCode::Enter => return self.open(),
            _ => self.editor.on_input(event),
        }
        if self.editor.text() != before {
            self.look_up(overview);
        }
        None
    }

    fn open(&mut self) -> Option<Found> {
        if let Some(session) = self.sessions.get(self.selected) {
            return Some((session.clone(), None));
        }
        let (client, hit) =
            (self.client.clone(), self.hits().get(self.selected - self.sessions.len())?.clone());
        self.opening = Some(Feed::once(async move {
            Ok((client.summary(hit.session.as_str()).await?, Some(hit.after_seq)))
        }));
        None
    }

    fn look_up(&mut self, overview: &Overview) {
        let words = self.editor.text().trim().to_lowercase();
        let rank = |session: &Session| {
            let (name, title) = (session.name.to_lowercase(), stage::title(session).to_lowercase());
            [name == words, name.starts_with(&words), name.contains(&words), title.contains(&words)]
                .iter()
                .position(|it| *it)
        };
        let mut ranked: Vec<_> =
            overview.sessions().iter().filter_map(|it| Some((rank(it)?, it))).collect();
        ranked.sort_by_key(|ranked| ranked.0);
        self.sessions = ranked
            .into_iter()
            .take(if words.is_empty() { 0 } else { SESSIONS })
            .map(|it| it.1.clone())
            .collect();
        // The last words' hits go at once, so that Enter never opens one of them by mistake.
        (self.results, self.opening, self.selected) = (None, None, 0);
        let (client, call) =
            (self.client.clone(), Call::new(Method::GET, &["search"]).query("q", Some(&words)));
        self.request = (!words.is_empty()).then(|| {
            Feed::once(async move {
                tokio::time::sleep(PAUSE).await;
                client.call(call.query("limit", Some(HITS))).await
            })
        });
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect) {
        let [field, list] =
            area.layout(&Layout::vertical([Constraint::Length(2), Constraint::Fill(1)]));
        self.editor.draw(frame, field, true);
        let rows = self.sessions.iter().map(session_row).chain(self.hits().iter().map(hit_row));
        let mark = |(index, mut row): (usize, Line<'static>)| {
            row.spans.insert(0, if index == self.selected { "> " } else { "  " }.into());
            if index == self.selected {
                row.spans
                    .iter_mut()
                    .for_each(|span| span.style = span.style.not_dim().fg(Color::Reset));
                row.push_span(" ".repeat(usize::from(area.width).saturating_sub(row.width())));
                row = row.reversed();
            }
            row
        };
        let mut lines: Vec<_> = rows.enumerate().map(mark).collect();
        let note = |text: &'static str| vec![Line::from(text.dim())];
        lines.extend(match &self.results {
            None if self.request.is_some() => note("  Searching…"),
            Some(Err(error)) => {
                text::wrapped(&text::problem(&Error { hint: None, ..error.clone() }), list.width)
            }
            Some(Ok(results)) if results.indexing => {
                note("  Older transcripts are still being indexed.")
            }
            Some(Ok(results)) if results.next.is_some() => {
                note("  There are more. Add a word to narrow it.")
            }
            Some(Ok(_)) if lines.is_empty() => note("  Nothing was found."),
            _ => Vec::new(),
        });
        let first = (self.selected + 2).saturating_sub(list.height.into());
        frame.render_widget(Paragraph::new(lines.split_off(first.min(lines.len()))), list);
    }
}

fn session_row(session: &Session) -> Line<'static> {
    let about = format!(" {} · {}", state_of(session), cell(stage::title(session), 200).trim_end());
    Line::from(vec![cell(&session.name, NAME_COLUMNS).bold(), about.dim()])
}

fn hit_row(hit: &Hit) -> Line<'static> {
    /// So that the first match is on the screen.
    const LEAD_BYTES: usize = 20;
    let kind = format!(" {:<7}", crate::model::word(&hit.kind)).dim();
    let parts = hit.snippet.iter().enumerate().map(|(index, part)| match plain(&part.text) {
        text if part.matched => text.yellow().bold(),
        text if index == 0 && text.len() > LEAD_BYTES => {
            let lead = tail(&text, LEAD_BYTES);
            Span::from(format!("…{}", lead.find(' ').map_or(lead, |space| &lead[space..])))
        }
        text => text.into(),
    });
    let archived = hit.archived.then(|| "(archived) ".dim());
    [cell(&hit.name, NAME_COLUMNS).into(), kind].into_iter().chain(archived).chain(parts).collect()
}
