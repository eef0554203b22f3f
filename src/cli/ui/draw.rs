//! Where everything goes on the screen.

use ratatui::{
    Frame,
    layout::{Constraint, Layout, Rect},
    style::{Style, Stylize},
    text::{Line, Span},
    widgets::{Block, BorderType, Borders, Clear, Padding, Paragraph},
};

use super::{
    app::App,
    card,
    dialogs::Dialog,
    overview::Group,
    pane::View,
    text::{self, cell, hints},
};
use crate::{
    cli::view::{
        self, Palette, one_line,
        stage::{self, Condition},
    },
    model::{Runtime, Session, SessionStatus},
};

const SMALLEST: (u16, u16) = (30, 10);
/// From this width, the list and the pane stand side by side.
const WIDE: u16 = 180;
const STATUS_ROWS: usize = 2;

pub fn all(frame: &mut Frame, app: &mut App) {
    app.follow_selection();
    let area = frame.area();
    if area.width < SMALLEST.0 || area.height < SMALLEST.1 {
        app.guard.note_shown(None);
        return frame.render_widget("The window is too small.", area);
    }
    let status = status_lines(app, area.width);
    let rows = [
        Constraint::Length(1),
        Constraint::Fill(1),
        Constraint::Length(status.len() as u16),
        Constraint::Length(1),
    ];
    let [header, body, status_area, footer] = area.layout(&Layout::vertical(rows));
    // A reply goes under what it replies to. The other dialogs go over the screen.
    let typed_rows = match &app.dialog {
        Some(Dialog::Reply { editor, .. } | Dialog::Denial { editor, .. }) => {
            editor.height(body.width - 4, body.height / 3).max(1) + 2
        }
        _ => 0,
    };
    let [body, composer] =
        body.layout(&Layout::vertical([Constraint::Fill(1), Constraint::Length(typed_rows)]));
    let session = app.overview.selected().cloned();
    let mut position = None;
    match &session {
        None => welcome(frame, body),
        Some(session) if app.is_zoomed => pane(frame, app, session, body),
        Some(session) => {
            let height =
                (app.overview.sessions().len() + 1).min(usize::from(body.height) / 2) as u16;
            let [list, rest] = body.layout(&match area.width >= WIDE {
                true => Layout::horizontal([Constraint::Fill(1); 2]),
                false => Layout::vertical([Constraint::Length(height), Constraint::Fill(1)]),
            });
            app.overview.draw(frame, list);
            position = app.overview.position(list.height);
            pane(frame, app, session, rest);
        }
    }
    let shown = session.as_ref().filter(|_| app.dialog.is_none());
    app.guard.note_shown(shown.and_then(|session| Some((&session.id, session.pending.first()?))));
    // The pane knows only now whether it has lines enough to fill its room.
    app.follow_selection();

    let totals = app.overview.totals().into_iter().filter(|_| app.offline.is_none());
    let title = [" Hostler".bold()].into_iter().chain(totals);
    frame.render_widget(title.collect::<Line>(), header);
    let corner = match &app.offline {
        Some(_) => " offline, reconnecting ".red().bold().reversed(),
        None => format!("{} ", position.unwrap_or_default()).dim(),
    };
    frame.render_widget(Line::from(corner).right_aligned(), header);
    if app.offline.is_some() || (app.dialog.is_some() && typed_rows == 0) {
        frame.buffer_mut().set_style(body, Style::new().dim().not_bold().not_reversed());
    }
    frame.render_widget(Paragraph::new(status), status_area);
    let keys = match app.dialog.is_some() {
        true => dialog(frame, app, if typed_rows == 0 { body } else { composer }),
        false => hints(&keys_for(app, session.as_ref()), footer.width),
    };
    frame.render_widget(keys, footer);
}

fn welcome(frame: &mut Frame, area: Rect) {
    let lines = vec![
        Line::from("No sessions yet.".bold()),
        Line::default(),
        Line::from(vec!["Press ".into(), "c".cyan().bold(), " to give an agent a task.".into()]),
    ];
    frame.render_widget(
        Paragraph::new(lines).centered(),
        area.centered_vertically(Constraint::Length(3)),
    );
}

fn status_lines(app: &App, width: u16) -> Vec<Line<'static>> {
    let line = |text: &str| format!(" {}", one_line(text, usize::from(width) - 2));
    let held = app.guard.held.as_ref().map(|held| &held.0);
    match (&app.status, held.or(app.pending.last()), &app.offline) {
        (Some(Err(error)), ..) => {
            let mut lines = text::wrapped(&text::problem(error), width - 2);
            if lines.len() > STATUS_ROWS {
                lines.splice(STATUS_ROWS.., [Line::from("… ! shows the rest".dim())]);
            }
            lines.iter_mut().for_each(|line| line.spans.insert(0, " ".into()));
            lines
        }
        (_, _, Some(error)) => vec![line(&error.message).red().into()],
        (_, Some(request), _) => vec![line(&format!("{}…", request.doing)).cyan().into()],
        (Some(Ok(said)), ..) => vec![line(said).green().into()],
        (None, None, None) => Vec::new(),
    }
}

fn pane(frame: &mut Frame, app: &mut App, session: &Session, area: Rect) {
    let tab = |(key, name, view): (&str, &str, View)| match view == app.view {
        true => format!("[{key} {name}]").bold().not_dim(),
        false => format!(" {key} {name} ").dim(),
    };
    let tabs = [
        ("1", "Transcript", View::Transcript),
        ("2", "Diff", View::Diff),
        ("3", "Details", View::Details),
    ];
    let tabs: Line =
        tabs.into_iter().filter(|it| area.width >= 70 || it.2 == app.view).map(tab).collect();
    let room = usize::from(area.width).saturating_sub(tabs.width() + 5);
    let name = one_line(&session.name, room);
    let project = session.placement.project.as_ref().and_then(|path| path.file_name());
    let facts = [
        project.map(|name| name.to_string_lossy()),
        Some(session.agent.as_str().into()),
        Some(stage::title(session).into()),
    ];
    let about =
        facts.into_iter().flatten().filter(|fact| !fact.is_empty()).collect::<Vec<_>>().join(" · ");
    let about = cell(&about, room.saturating_sub(Span::raw(&name).width() + 1));
    let title = Line::from(vec![
        format!(" {name} ").bold().not_dim(),
        format!("{} ", about.trim_end()).dim(),
    ]);
    let block = framed(Style::new().dim()).title(title).title(tabs.right_aligned());
    let Some(pane) = &mut app.pane else { return };

    let inner = block.inner(area);
    let mut card =
        card::text_of(session).map_or(Vec::new(), |text| text::wrapped(&text, inner.width));
    let most = usize::from(if session.pending.is_empty() {
        inner.height / 3
    } else {
        inner.height * 2 / 3
    })
    .max(2);
    app.is_card_whole = card.len() <= most && card.len() < inner.height.into();
    if let Some(hidden @ 1..) = card.len().checked_sub(most) {
        let key =
            if session.pending.is_empty() && session.questions.is_empty() { '!' } else { 'a' };
        card.splice(
            most - 1..,
            [format!("… {} more lines; {key} shows them", hidden + 1).yellow().into()],
        );
    }
    let card_rows = if card.is_empty() { 0 } else { card.len() as u16 + 1 };
    let [lines, card_area] =
        inner.layout(&Layout::vertical([Constraint::Fill(1), Constraint::Length(card_rows)]));
    frame.render_widget(
        Paragraph::new(pane.visible(app.view, session, lines.width, lines.height)),
        lines,
    );
    let footnote = pane
        .footnote(app.view)
        .filter(|it| session.status == SessionStatus::Running || !it.starts_with('▸'));
    let footnote = footnote
        .map(|it| format!(" {} ", one_line(&it, usize::from(area.width) - 6)).cyan().not_dim());
    frame.render_widget(block.title_bottom(footnote.unwrap_or_default()), area);
    let waiting = session.pending.len() + session.questions.len();
    let more = if waiting > 1 { format!(" 1 of {waiting} ") } else { String::new() };
    let rule = Block::new().borders(Borders::TOP).border_style(Style::new().yellow()).title(more);
    frame.render_widget(Paragraph::new(card).block(rule), card_area);
}

fn framed(border: Style) -> Block<'static> {
    Block::bordered()
        .border_type(BorderType::Rounded)
        .border_style(border)
        .padding(Padding::horizontal(1))
}

/// The keys that matter most for this session come first, since a narrow screen drops the last.
fn keys_for(app: &App, session: Option<&Session>) -> Vec<(&'static str, &'static str)> {
    let Some(session) = session else {
        return vec![("c", "new"), ("/", "search"), ("q", "quit"), ("?", "keys")];
    };
    let is_ready = session.pending.first().is_some_and(|it| app.guard.is_ready(&session.id, it))
        && !app.is_busy_with(session);
    let has_changes = session.work.as_ref().is_some_and(|work| work.files_changed > 0);
    let mut keys = match Condition::of(session) {
        Condition::Approval if is_ready => {
            vec![
                ("a", if app.is_card_whole { "allow" } else { "read and allow" }),
                ("d", "deny"),
                ("o", "options"),
            ]
        }
        Condition::Approval => Vec::new(),
        Condition::Question => vec![("a", "answer")],
        Condition::Archived => vec![("u", "restore")],
        Condition::Draft => vec![("r", "start"), ("i", "reply")],
        Condition::Failed | Condition::Budget | Condition::Paused => {
            vec![("r", "retry"), ("i", "reply"), ("e", "dismiss")]
        }
        Condition::GoalNotMet => vec![("r", "resume"), ("i", "reply")],
        Condition::CannotLand => {
            vec![("i", "reply"), ("s", "sync"), ("t", "check"), ("e", "dismiss")]
        }
        Condition::Merged => vec![("x", "archive"), ("i", "reply")],
        _ if Group::of(session) == Group::Running => vec![("i", "reply"), ("X", "cancel")],
        _ if has_changes => vec![
            ("v", "review"),
            ("m", "merge"),
            ("p", "pull request"),
            ("t", "check"),
            ("i", "reply"),
        ],
        _ => vec![("i", "reply"), ("e", "dismiss"), ("x", "archive")],
    };
    if app.view == View::Diff {
        keys.iter_mut().filter(|key| key.0 == "v").for_each(|key| *key = ("n N", "files"));
    }
    if session.runtime == Some(Runtime::Pty) {
        keys.insert(0, ("T", "attach"));
    }
    keys.extend(app.is_zoomed.then_some(("Esc", "back")));
    keys.extend([("c", "new"), ("/", "search")]);
    keys.extend((!app.is_zoomed).then_some(("Enter", "full screen")));
    keys.extend([
        ("j k", if app.is_zoomed { "scroll" } else { "move" }),
        ("q", "quit"),
        ("?", "keys"),
    ]);
    keys
}

/// Draws the open dialog over `body`, and returns the keys that it takes.
fn dialog(frame: &mut Frame, app: &mut App, body: Rect) -> Line<'static> {
    let width = (body.width - 2).min(100);
    // Without its border and padding.
    let (columns, rows) = (width - 4, body.height.saturating_sub(2).max(1));
    let open = |frame: &mut Frame, title: &str, area: Rect| {
        let title = format!(" {} ", one_line(title, usize::from(area.width) - 4));
        let block = framed(Style::new().cyan()).title(title.bold());
        // Whole rows are cleared, so that no wide character beside it is cut in two.
        frame.render_widget(Clear, Rect { x: body.x, width: body.width, ..area });
        frame.render_widget(&block, area);
        block.inner(area)
    };
    let centred = |height: u16| {
        body.centered(Constraint::Length(width), Constraint::Length(height.min(rows) + 2))
    };
    let keys = |keys: &[(&str, &str)]| hints(keys, body.width);
    match &mut app.dialog {
        None => Line::default(),
        Some(Dialog::Choose { title, text, choices, ready_at }) => {
            let lines = text.visible(columns, rows);
            let area = open(frame, title, centred(lines.len() as u16));
            frame.render_widget(Paragraph::new(lines), area);
            let offered = choices
                .iter()
                .filter(|it| !it.label.is_empty() && (!it.needs_reading || text.shows_end()));
            let offered = offered.filter(|_| app.guard.has_passed(*ready_at));
            let offered: Vec<_> = offered.map(|it| (it.key.to_string(), it.label)).collect();
            let more = (!text.shows_end()).then_some(("j Space", "read on"));
            let all =
                more.into_iter().chain(offered.iter().map(|(key, label)| (key.as_str(), *label)));
            keys(&all.chain([("Esc", "close")]).collect::<Vec<_>>())
        }
        Some(Dialog::Reply { session, editor }) => {
            let area = open(frame, &format!("To {}", session.name), body);
            editor.draw(frame, area, true);
            match app.overview.get(&session.id).is_some_and(|it| {
                matches!(it.status, SessionStatus::Running | SessionStatus::Waiting)
            }) {
                true => keys(&[
                    ("Enter", "queue"),
                    ("Alt-Enter", "steer"),
                    ("^X", "interrupt and send"),
                    ("^J", "new line"),
                    ("Esc", "keep"),
                ]),
                false => keys(&[("Enter", "send"), ("^J", "new line"), ("Esc", "keep for later")]),
            }
        }
        Some(Dialog::Denial { session, editor, .. }) => {
            let area = open(frame, &format!("Deny what {} asks", session.name), body);
            editor.draw(frame, area, true);
            keys(&[("Enter", "deny"), ("Esc", "close")])
        }
        Some(Dialog::Question { session, form, editor, mistake }) => {
            let mistake = mistake
                .as_ref()
                .map(|error| format!("\n{}", text::problem(error)))
                .unwrap_or_default();
            let text = view::question::heading(&form.question, Palette::ON)
                + &form.prompt(Palette::ON)
                + &mistake;
            let mut lines = text::wrapped(&text, columns);
            // The options are at the end, and the transcript has the start.
            lines.drain(..lines.len().saturating_sub(usize::from(rows) - 1));
            let area =
                open(frame, &format!("{} asks", session.name), centred(lines.len() as u16 + 1));
            let [asked, field] =
                area.layout(&Layout::vertical([Constraint::Fill(1), Constraint::Length(1)]));
            frame.render_widget(Paragraph::new(lines), asked);
            editor.draw(frame, Rect { x: field.x + 2, width: field.width - 2, ..field }, true);
            keys(&[("Enter", "answer"), ("Esc", "close")])
        }
        Some(Dialog::Task) => {
            let area = open(frame, "New session", centred(app.task.height(columns)));
            app.task.draw(frame, area);
            keys(&[
                ("Enter", "start"),
                ("Tab", "next field"),
                ("← →", "change it"),
                ("^J", "new line"),
                ("Esc", "keep for later"),
            ])
        }
        Some(Dialog::Search(search)) => {
            let area = open(frame, "Search", centred(rows.min(22)));
            search.draw(frame, area);
            keys(&[("↑ ↓", "move"), ("Enter", "open"), ("Esc", "close")])
        }
    }
}
