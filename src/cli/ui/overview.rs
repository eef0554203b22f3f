//! The list of sessions, with those that need a person first.

use ratatui::{
    Frame,
    layout::Rect,
    style::{Style, Stylize},
    text::{Line, Span},
    widgets::Paragraph,
};
use unicode_width::UnicodeWidthStr;

use super::text::cell;
use crate::{
    cli::view::{
        self,
        stage::{self, Condition},
    },
    model::{CheckStatus, ChecksStatus, PullRequestState, Session, SessionId},
};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    /// An agent is standing still until it has an answer.
    Asking,
    NeedsYou,
    Review,
    Running,
    Backlog,
    Done,
}

impl Group {
    pub fn of(session: &Session) -> Self {
        use Condition::*;
        match Condition::of(session) {
            Approval | Question => Self::Asking,
            GoalNotMet | Forge => Self::NeedsYou,
            Running | Stopping | Queued | Paused => Self::Running,
            _ if session.activity.is_some() => Self::Running,
            // What becomes of a reviewer shows in the goal that it reviews for.
            _ if session.dismissed || session.reviews.is_some() => Self::Done,
            Budget | Failed | CannotLand | AwaitsReply => Self::NeedsYou,
            Finished | Cancelled => Self::Review,
            Held | Draft | Idle => Self::Backlog,
            Merged | Archived => Self::Done,
        }
    }

    /// Each has a shape of its own, for a terminal without colour.
    fn mark(self) -> (&'static str, Style) {
        match self {
            Self::Asking => ("?", Style::new().yellow().bold()),
            Self::NeedsYou => ("!", Style::new().red().bold()),
            Self::Review => ("✓", Style::new().green()),
            Self::Running => ("▸", Style::new().cyan()),
            Self::Backlog => ("○", Style::new().dim()),
            Self::Done => ("·", Style::new().dim()),
        }
    }
}

#[derive(Default)]
pub struct Overview {
    /// In the order shown.
    sessions: Vec<Session>,
    /// By id, so that a key never acts on another session because the rows have moved.
    selected: Option<SessionId>,
    first_row: usize,
}

impl Overview {
    pub fn sessions(&self) -> &[Session] {
        &self.sessions
    }

    pub fn get(&self, id: &SessionId) -> Option<&Session> {
        self.sessions.iter().find(|session| session.id == *id)
    }

    pub fn selected(&self) -> Option<&Session> {
        self.get(self.selected.as_ref()?)
    }

    fn index(&self) -> Option<usize> {
        self.sessions.iter().position(|session| Some(&session.id) == self.selected.as_ref())
    }

    pub fn replace(&mut self, mut sessions: Vec<Session>) {
        let is_missing = |session: &&Session| sessions.iter().all(|it| it.id != session.id);
        sessions.extend(
            self.selected().filter(|it| it.archived_at.is_some()).filter(is_missing).cloned(),
        );
        self.change(|all| *all = sessions);
    }

    pub fn put(&mut self, session: Session) {
        self.change(|all| {
            all.retain(|old| old.id != session.id);
            all.push(session);
        });
    }

    pub fn remove(&mut self, id: &SessionId) {
        self.change(|all| all.retain(|session| session.id != *id));
    }

    /// The session may be archived, or so new that the feed has yet to bring it.
    pub fn open(&mut self, session: Session) {
        self.selected = Some(session.id.clone());
        match self.get(&session.id) {
            Some(_) => self.change(|_| {}),
            None => self.put(session),
        }
    }

    pub fn step(&mut self, rows: isize) {
        let index = self.index().unwrap_or(0).saturating_add_signed(rows);
        let session = self.sessions.get(index).or(self.sessions.last());
        self.selected = session.map(|session| session.id.clone());
        self.change(|_| {});
    }

    /// An archived session is listed only while it is selected, so that `u` can bring it back.
    fn change(&mut self, change: impl FnOnce(&mut Vec<Session>)) {
        let (index, selected) = (self.index().unwrap_or(0), self.selected.clone());
        change(&mut self.sessions);
        self.sessions.retain(|it| it.archived_at.is_none() || Some(&it.id) == selected.as_ref());
        self.sessions.sort_by_cached_key(|it| {
            (Group::of(it), std::cmp::Reverse(it.created_at), it.id.clone())
        });
        if self.index().is_none() {
            self.selected =
                self.sessions.get(index).or(self.sessions.last()).map(|it| it.id.clone());
        }
    }

    /// Such as "2 need you · 5 running".
    pub fn totals(&self) -> Vec<Span<'static>> {
        let count = |groups: &[Group]| {
            self.sessions.iter().filter(|it| groups.contains(&Group::of(it))).count()
        };
        let waiting = count(&[Group::Asking, Group::NeedsYou]);
        let totals = [
            (waiting, if waiting == 1 { "needs you" } else { "need you" }, Group::Asking),
            (count(&[Group::Review]), "to review", Group::Review),
            (count(&[Group::Running]), "running", Group::Running),
            (count(&[Group::Backlog]), "not started", Group::Backlog),
        ];
        let spans = |(count, what, group): (usize, &str, Group)| {
            ["  ".into(), Span::styled(format!("{count} {what}"), group.mark().1)]
        };
        totals.into_iter().filter(|total| total.0 > 0).flat_map(spans).collect()
    }

    pub fn draw(&mut self, frame: &mut Frame, area: Rect) {
        let (rows, index) =
            (usize::from(area.height.saturating_sub(1)).max(1), self.index().unwrap_or(0));
        self.first_row = self
            .first_row
            .clamp((index + 1).saturating_sub(rows), index)
            .min(self.sessions.len().saturating_sub(rows));
        let has_projects =
            self.sessions.iter().any(|it| it.placement != self.sessions[0].placement);
        let cells: Vec<_> = self.sessions.iter().map(|it| cells_of(it, has_projects)).collect();
        let (widths, gap) =
            (widths_of(&cells, area.width.into()), " ".repeat(gap_at(area.width.into())));
        let line = |start: [Span<'static>; 2], cells: &[Cell; COLUMNS.len()]| {
            let shown = cells.iter().zip(widths).filter(|(_, width)| *width > 0);
            let spans = shown.map(|((text, style), width)| {
                Span::styled(format!("{}{gap}", cell(text, width)), *style)
            });
            start.into_iter().chain(spans).collect::<Line>()
        };
        let mut lines = vec![line(
            [" ".into(), "  ".into()],
            &COLUMNS.map(|it| (it.heading.to_owned(), Style::new().dim())),
        )];
        for (at, (session, cells)) in
            self.sessions.iter().zip(&cells).enumerate().skip(self.first_row).take(rows)
        {
            let (mark, style) = Group::of(session).mark();
            let mut row = line(
                [
                    if at == index { ">" } else { " " }.into(),
                    Span::styled(format!("{mark} "), style),
                ],
                cells,
            );
            if at == index {
                row.spans.iter_mut().for_each(|span| span.style = Style::new());
                row.push_span(" ".repeat(usize::from(area.width).saturating_sub(row.width())));
                row = row.reversed();
            }
            lines.push(row);
        }
        frame.render_widget(Paragraph::new(lines), area);
    }

    /// Such as "3 of 14", if not all of them fit in `rows`.
    pub fn position(&self, rows: u16) -> Option<String> {
        let index = self.index().filter(|_| self.sessions.len() >= usize::from(rows))?;
        Some(format!("{} of {}", index + 1, self.sessions.len()))
    }
}

type Cell = (String, Style);

#[derive(Clone, Copy)]
struct Column {
    heading: &'static str,
    widest: usize,
    /// The narrowest screen that shows it.
    from: usize,
}

const fn column(heading: &'static str, widest: usize, from: usize) -> Column {
    Column { heading, widest, from }
}

/// The one that takes whatever room the others leave.
const ACTIVITY: usize = 5;
const COLUMNS: [Column; 10] = [
    column("SESSION", 28, 0),
    column("TITLE", 32, 160),
    column("PROJECT", 14, 90),
    column("AGENT", 14, 110),
    column("STATE", 16, 0),
    column("ACTIVITY", 0, 0),
    column("DIFF", 13, 60),
    column("CHECK", 7, 70),
    column("PR", 8, 70),
    column("COST", 7, 76),
];

fn gap_at(screen: usize) -> usize {
    if screen >= 100 { 2 } else { 1 }
}

/// A column that is empty in every row is left out.
fn widths_of(rows: &[[Cell; COLUMNS.len()]], screen: usize) -> [usize; COLUMNS.len()] {
    let mut widths: [usize; COLUMNS.len()] = std::array::from_fn(|index| {
        let Column { heading, widest, from } = COLUMNS[index];
        let widest = if index == 0 { widest.min(screen / 4).max(8) } else { widest };
        match rows.iter().map(|row| row[index].0.width()).max() {
            Some(needed @ 1..) if screen >= from => needed.max(heading.len()).min(widest),
            _ => 0,
        }
    });
    let used: usize =
        widths.iter().filter(|width| **width > 0).map(|width| width + gap_at(screen)).sum();
    widths[ACTIVITY] = screen.saturating_sub(used + gap_at(screen) + 3);
    widths
}

fn cells_of(session: &Session, with_project: bool) -> [Cell; COLUMNS.len()] {
    let (group, plain, dim) = (Group::of(session), Style::new(), Style::new().dim());
    let work = session.work.as_ref();
    let project = session
        .placement
        .project
        .as_ref()
        .and_then(|path| path.file_name())
        .filter(|_| with_project);
    let project = project.map(|name| name.to_string_lossy().into_owned()).unwrap_or_default();
    let node = session.workspace.node.as_ref().map(|node| format!("@{node}")).unwrap_or_default();
    let diff = work
        .filter(|it| it.files_changed > 0)
        .map(|it| format!("+{} -{}", view::count(it.insertions), view::count(it.deletions)));
    let check = work
        .filter(|it| it.files_changed > 0 || it.needs_person())
        .and_then(|it| it.check.as_ref())
        .map(|check| match check.status {
            CheckStatus::Running => ("runs", plain.cyan()),
            CheckStatus::Passed => ("pass", plain.green()),
            CheckStatus::Failed => ("FAIL", plain.red()),
            CheckStatus::Stale => ("stale", dim),
        });
    let pull = session.pull_request.as_ref().map(|pull| {
        let (mark, style) = match (pull.state, pull.checks) {
            (PullRequestState::Merged | PullRequestState::Closed, _) => ("·", dim),
            (_, ChecksStatus::Passed) => ("✓", plain.green()),
            (_, ChecksStatus::Failed) => ("✗", plain.red()),
            (_, ChecksStatus::Pending) => ("…", plain.cyan()),
            (_, ChecksStatus::None) => ("", plain),
        };
        (format!("#{}{mark}", pull.number), style)
    });
    let title = (stage::title(session).to_owned(), dim);
    let activity =
        activity_of(session).map(|text| (text, if group == Group::Done { dim } else { plain }));
    [
        (format!("{}{node}", session.name), if group == Group::Done { dim } else { plain.bold() }),
        if activity.is_some() { title.clone() } else { Cell::default() },
        (project, dim),
        (session.agent.clone(), dim),
        (state_of(session), group.mark().1.not_bold()),
        activity.unwrap_or(title),
        (diff.unwrap_or_default(), plain),
        check.map(|(text, style)| (text.to_owned(), style)).unwrap_or_default(),
        pull.unwrap_or_default(),
        (
            session
                .usage
                .cost
                .as_ref()
                .map(|cost| format!("${:.2}", cost.amount))
                .unwrap_or_default(),
            dim,
        ),
    ]
}

pub fn state_of(session: &Session) -> String {
    let goal = session.goal.as_ref().filter(|goal| goal.is_running());
    match (Condition::of(session), &session.activity, goal) {
        (asking @ (Condition::Approval | Condition::Question), ..) => asking.label().to_owned(),
        (_, Some(activity), _) => view::session::label(activity.kind),
        (Condition::Running, _, Some(goal)) => format!("goal {}/{}", goal.round, goal.max_rounds),
        (condition, ..) => condition.label().to_owned(),
    }
}

/// What it asks, what is wrong with it, or what is being done for it.
fn activity_of(session: &Session) -> Option<String> {
    let approval = session.pending.first().map(|it| view::tool::title(&it.tool).to_owned());
    approval
        .or_else(|| session.questions.first().map(|question| question.summary()))
        .or_else(|| session.activity.as_ref().map(|activity| activity.message.clone()))
        .or_else(|| super::card::trouble(session).map(|error| error.message))
}
