//! The selected session's transcript, diff or details.

use std::collections::VecDeque;

use ratatui::{style::Stylize, text::Line};
use reqwest::Method;

use super::{
    feeds::{self, Events, Feed, next_of},
    text::{self, LINE_BYTES},
};
use crate::{
    cli::{
        client::{Call, Client},
        view::{
            self, Palette, Transcript,
            patch::{self, Kind},
            plain,
        },
    },
    model::{
        Diff, Error, Event, EventKind, Page, Result, Session, SessionId, WorkState, counted, head,
    },
};

/// Lines of a transcript that are kept. Earlier ones are read again when they are scrolled to.
const KEPT_LINES: usize = 5000;
const DIFF_LINES: usize = 20_000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum View {
    Transcript,
    Diff,
    Details,
}

struct Entry {
    /// In a transcript, the cursor before its event. In a diff, the number of its file.
    origin: u64,
    line: Line<'static>,
}

/// Lines, and how far they are scrolled. Only those on the screen are ever wrapped.
#[derive(Default)]
pub struct Scroll {
    entries: VecDeque<Entry>,
    /// The first entry shown, and the first row of that. With none, it follows the end.
    top: Option<(usize, usize)>,
    size: (usize, usize),
    /// The columns of a diff's numbers and signs, which a wrapped line leaves free.
    gutter: usize,
}

impl Scroll {
    fn at_start() -> Self {
        Self { top: Some((0, 0)), ..Self::default() }
    }

    pub fn of(text: &str) -> Self {
        let mut scroll = Self::at_start();
        scroll.set(text);
        scroll
    }

    fn set(&mut self, text: &str) {
        self.entries =
            text::styled(text).into_iter().map(|line| Entry { origin: 0, line }).collect();
    }

    fn rows_of(&self, index: usize) -> Vec<Line<'static>> {
        self.entries
            .get(index)
            .map_or(Vec::new(), |entry| text::wrap(&entry.line, self.size.0.max(1), self.gutter))
    }

    fn back(&self, (mut index, mut row): (usize, usize), mut rows: usize) -> (usize, usize) {
        while rows > row && index > 0 {
            (rows, index) = (rows - row, index - 1);
            row = self.rows_of(index).len();
        }
        (index, row.saturating_sub(rows))
    }

    fn last_top(&self) -> (usize, usize) {
        self.back((self.entries.len(), 0), self.size.1)
    }

    fn top(&self) -> (usize, usize) {
        self.top.map_or(self.last_top(), |top| top.min(self.last_top()))
    }

    pub fn shows_end(&self) -> bool {
        self.top() == self.last_top()
    }

    pub fn by(&mut self, rows: isize) {
        let (mut index, mut row) = self.back(self.top(), rows.min(0).unsigned_abs());
        row += rows.max(0).unsigned_abs();
        while index < self.entries.len() && row >= self.rows_of(index).len() {
            (row, index) = (row - self.rows_of(index).len(), index + 1);
        }
        self.top = Some((index, row).min(self.last_top()));
    }

    pub fn page(&self) -> isize {
        self.size.1.saturating_sub(1).max(1) as isize
    }

    pub fn visible(&mut self, width: u16, height: u16) -> Vec<Line<'static>> {
        self.size = (width.into(), height.into());
        let (index, row) = self.top();
        (index..self.entries.len())
            .flat_map(|it| self.rows_of(it))
            .skip(row)
            .take(height.into())
            .collect()
    }
}

#[derive(Clone, Copy)]
pub enum Move {
    Rows(isize),
    Pages(isize),
    Start,
    End,
    /// To the next or the previous file of a diff.
    Files(isize),
}

pub struct Pane {
    pub session: SessionId,
    client: Client,
    transcript: Scroll,
    printer: Transcript,
    /// The last line so far, which has no line break yet and is the last entry.
    open_line: String,
    cursor: u64,
    /// Until the first page has come, why not.
    loading: Option<Option<Error>>,
    hit: Option<u64>,
    events: Feed<Events>,
    /// The `before` of the page that precedes the first line.
    earlier: Option<u64>,
    earlier_page: Option<Feed<Result<Page<Event>>>>,
    diff: Option<Result<Scroll>>,
    diff_request: Option<Feed<Result<Diff>>>,
    is_diff_stale: bool,
    /// As it was when the diff was last asked for.
    work: Option<WorkState>,
    details: Scroll,
}

impl Pane {
    /// With a `hit`, it opens at the message after that cursor.
    pub fn new(client: &Client, session: SessionId, hit: Option<u64>) -> Self {
        Self {
            events: feeds::events(client.clone(), session.clone(), hit),
            session,
            client: client.clone(),
            transcript: Scroll::default(),
            printer: Transcript::kept(),
            open_line: String::new(),
            cursor: 0,
            loading: Some(None),
            hit,
            earlier: None,
            earlier_page: None,
            diff: None,
            diff_request: None,
            is_diff_stale: true,
            work: None,
            details: Scroll::at_start(),
        }
    }

    /// Asks for whatever `view` needs and lacks.
    pub fn refresh(&mut self, view: View, session: &Session) {
        if self.work != session.work {
            (self.work, self.is_diff_stale) = (session.work.clone(), true);
        }
        let (client, id) = (self.client.clone(), self.session.clone());
        if view == View::Diff && self.is_diff_stale && self.diff_request.is_none() {
            self.is_diff_stale = false;
            self.diff_request = Some(Feed::once(async move {
                client.call(Call::on(Method::GET, id.as_str(), &["diff"])).await
            }));
        } else if view == View::Transcript
            && self.transcript.size.1 > 0
            && self.transcript.top().0 == 0
            && self.earlier_page.is_none()
            && let Some(before) = self.earlier
        {
            self.earlier_page =
                Some(Feed::once(async move { feeds::tail(&client, &id, Some(before)).await }));
        }
    }

    pub fn reread_diff(&mut self) {
        self.is_diff_stale = true;
    }

    /// While a person reads far from the end, the rest waits in the daemon.
    fn has_room(&self) -> bool {
        self.transcript.top.is_none_or(|(top, _)| self.transcript.entries.len() < top + KEPT_LINES)
    }

    pub async fn take_next_message(&mut self) {
        let has_room = self.has_room();
        tokio::select! {
            events = self.events.next(), if has_room => self.on_events(events),
            page = next_of(self.earlier_page.as_mut()) => self.on_earlier(page),
            diff = next_of(self.diff_request.as_mut()) => {
                let top = self.diff.as_ref().and_then(|old| old.as_ref().ok()?.top).or(Some((0, 0)));
                self.diff = Some(diff.map(|diff| Scroll { entries: entries_of(&diff), top, size: (0, 0), gutter: 6 }));
                self.diff_request = None;
            }
        }
    }

    fn on_events(&mut self, events: Events) {
        match events {
            Events::Lost(error) => self.loading = Some(Some(error)),
            Events::First(page) => {
                (self.loading, self.earlier, self.cursor) =
                    (None, page.next, page.next.unwrap_or(0));
                page.items.iter().for_each(|event| self.add(event));
                if self.hit.is_some() {
                    self.transcript.top =
                        Some((self.transcript.entries.len().saturating_sub(2), 0));
                    self.printer.remark("── search hit ──").ok();
                    self.take_printed();
                }
            }
            Events::Later(events) => events.iter().for_each(|event| self.add(event)),
        }
        self.forget_oldest();
    }

    fn add(&mut self, event: &Event) {
        self.is_diff_stale |= match &event.kind {
            EventKind::Tool { tool, .. } => tool.has_ended(),
            kind => matches!(kind, EventKind::Checkpoint { .. } | EventKind::Rewound { .. }),
        };
        // It prints to memory, which cannot fail.
        self.printer.show(event).ok();
        self.take_printed();
        self.cursor = event.seq;
    }

    fn take_printed(&mut self) {
        let printed = self.printer.take();
        if printed.is_empty() {
            return;
        }
        let entries = &mut self.transcript.entries;
        let open = if self.open_line.is_empty() { None } else { entries.pop_back() };
        let text = std::mem::take(&mut self.open_line) + &printed;
        let mut origin = open.map_or(self.cursor, |open| open.origin);
        for line in text::styled(&text) {
            entries.push_back(Entry { origin: std::mem::replace(&mut origin, self.cursor), line });
        }
        let last = text.rsplit('\n').next().unwrap_or_default();
        if last.len() < LINE_BYTES && text::styled(last).len() == 1 {
            last.clone_into(&mut self.open_line);
        }
    }

    /// Whole events go, so that reading back from the first line's cursor repeats nothing.
    fn forget_oldest(&mut self) {
        let Scroll { entries, top, .. } = &mut self.transcript;
        let unread_from = top.map_or(entries.len(), |top| top.0);
        let Some(first_kept) =
            unread_from.checked_sub(KEPT_LINES).and_then(|index| entries.get(index))
        else {
            return;
        };
        let origin = first_kept.origin;
        let dropped = entries.iter().take_while(|entry| entry.origin < origin).count();
        if dropped > 0 {
            entries.drain(..dropped);
            top.iter_mut().for_each(|top| top.0 -= dropped);
            (self.earlier, self.earlier_page) = (Some(origin), None);
        }
    }

    fn on_earlier(&mut self, page: Result<Page<Event>>) {
        // After a failure the request stays, so it is not repeated until the session is opened again.
        let Ok(page) = page else { return };
        let (mut printer, origin) = (Transcript::kept(), page.next.unwrap_or(0));
        page.items
            .iter()
            .try_for_each(|event| printer.show(event))
            .and_then(|()| printer.finish())
            .ok();
        let lines = text::styled(&printer.take());
        let Scroll { entries, top, .. } = &mut self.transcript;
        top.iter_mut().for_each(|top| top.0 += lines.len());
        lines.into_iter().rev().for_each(|line| entries.push_front(Entry { origin, line }));
        (self.earlier, self.earlier_page) = (page.next, None);
    }

    pub fn scroll(&mut self, view: View, by: Move) {
        // An end that is far away is read directly, without the pages on the way to it.
        match (view, by) {
            (View::Transcript, Move::Start) if self.earlier.is_some() => {
                *self = Self::new(&self.client, self.session.clone(), Some(0));
                (self.hit, self.transcript.top) = (None, Some((0, 0)));
            }
            (View::Transcript, Move::End) if !self.has_room() => {
                *self = Self::new(&self.client, self.session.clone(), None);
            }
            _ => {}
        }
        let scroll = match (view, &mut self.diff) {
            (View::Transcript, _) => &mut self.transcript,
            (View::Diff, Some(Ok(diff))) => diff,
            (View::Diff, _) => return,
            (View::Details, _) => &mut self.details,
        };
        match by {
            Move::Rows(rows) => scroll.by(rows),
            Move::Pages(pages) => scroll.by(pages * scroll.page()),
            Move::Start => scroll.top = Some((0, 0)),
            Move::End => scroll.top = Some(scroll.last_top()),
            Move::Files(files) if view == View::Diff => {
                let file = scroll
                    .entries
                    .get(scroll.top().0)
                    .map_or(0, |it| it.origin)
                    .saturating_add_signed(files as i64);
                scroll.top = scroll
                    .entries
                    .iter()
                    .position(|it| it.origin == file)
                    .map(|index| (index, 0))
                    .or(scroll.top);
            }
            Move::Files(_) => {}
        }
        if view == View::Transcript && scroll.shows_end() && !matches!(by, Move::Start) {
            scroll.top = None;
        }
    }

    /// The tool call that is running, or that there is more to read.
    pub fn footnote(&self, view: View) -> Option<String> {
        let has_more = match (view, &self.diff) {
            (View::Transcript, _) if self.transcript.shows_end() => {
                return self
                    .printer
                    .running_tool()
                    .map(|title| format!("▸ {}", view::one_line(title, 200)));
            }
            (View::Transcript, _) => true,
            (View::Diff, Some(Ok(diff))) => !diff.shows_end(),
            (View::Diff, _) => false,
            (View::Details, _) => !self.details.shows_end(),
        };
        has_more.then(|| "↓ more".to_owned())
    }

    pub fn visible(
        &mut self,
        view: View,
        session: &Session,
        width: u16,
        height: u16,
    ) -> Vec<Line<'static>> {
        let note = |text: &str| vec![text.to_owned().dim().into()];
        let failure = |error| text::wrapped(&text::problem(error), width);
        match (view, &self.loading, &mut self.diff) {
            (View::Transcript, Some(Some(error)), _) => failure(error),
            (View::Transcript, Some(None), _) | (View::Diff, _, None) => note("Loading…"),
            (View::Transcript, ..) => match self.transcript.visible(width, height) {
                lines if lines.is_empty() && session.queued > 0 => {
                    note(&format!("Not started: {}", view::one_line(&session.title, 200)))
                }
                lines if lines.is_empty() => note("Nothing has been said yet."),
                lines => lines,
            },
            (View::Diff, _, Some(Err(error))) => failure(error),
            (View::Diff, _, Some(Ok(diff))) if diff.entries.is_empty() => {
                note("No changes to land.")
            }
            (View::Diff, _, Some(Ok(diff))) => diff.visible(width, height),
            (View::Details, ..) => {
                self.details.set(&view::session::details(session, Palette::ON));
                self.details.visible(width, height)
            }
        }
    }
}

/// The list of files, and then each file's numbered lines.
fn entries_of(diff: &Diff) -> VecDeque<Entry> {
    let stale = diff
        .stale
        .then(|| "Its node does not answer, so this is as of the last checkpoint.".yellow().into());
    let list = if diff.files.len() > 1 {
        text::styled(&view::diff::stat(diff, Palette::ON))
    } else {
        Vec::new()
    };
    let mut entries: VecDeque<_> =
        stale.into_iter().chain(list).map(|line| Entry { origin: 0, line }).collect();
    let (mut lines, mut origin) = (patch::lines(&diff.patch), 0);
    for patch::Line { kind, number, text } in lines.by_ref().take(DIFF_LINES) {
        let cut = if text.len() > LINE_BYTES { "…" } else { "" };
        let text = plain(head(text, LINE_BYTES)).replace('\t', "    ").replace('\n', " ") + cut;
        let number = format!("{:>4} ", number.unwrap_or_default()).dim();
        let line = match kind {
            Kind::File => {
                origin += 1;
                let names = text.trim_start_matches("diff --git ");
                let (old, new) = names.split_at_checked(names.len() / 2).unwrap_or_default();
                let same =
                    old.strip_prefix("a/").filter(|old| Some(*old) == new.strip_prefix(" b/"));
                format!("── {} ", same.unwrap_or(names)).bold().into()
            }
            Kind::Header
                if ["index ", "--- ", "+++ "].iter().any(|start| text.starts_with(start)) =>
            {
                continue;
            }
            Kind::Header => text.dim().into(),
            Kind::Hunk => text.cyan().into(),
            Kind::Context => Line::from(vec![number, format!(" {text}").into()]),
            Kind::Added => Line::from(vec![number, format!("+{text}").green()]),
            Kind::Removed => Line::from(vec![number, format!("-{text}").red()]),
        };
        entries.push_back(Entry { origin, line });
    }
    if let left @ 1.. = lines.count() {
        let line = format!("… {} more; `hostler diff` has them all", counted(left, "line"))
            .yellow()
            .into();
        entries.push_back(Entry { origin, line });
    }
    entries
}
