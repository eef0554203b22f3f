//! What a key does while no dialog is open.

use crossterm::event::{Event, KeyCode, KeyEventKind};
use reqwest::Method;
use serde_json::json;

use super::{
    app::{App, Leave},
    dialogs::{Choice, Dialog},
    editor::is_control,
    keys::{self, Command},
    pane::{Move, View},
    requests::Request,
    search::Search,
    text,
};
use crate::{
    cli::{
        ask,
        client::Call,
        view::{self, plain, stage::Condition},
    },
    model::{
        Approval, Code, Error, OperationKind, Result, Runtime, Session, SessionStatus, Shelved,
        counted, some_of,
    },
};

fn refusal(message: String) -> Error {
    Error::new(Code::InvalidState, message)
}

pub fn answer(
    session: &Session,
    approval: &Approval,
    option: &str,
    reason: Option<String>,
) -> Request {
    let mut body = json!({"option": option});
    reason.into_iter().for_each(|reason| body["reason"] = reason.into());
    let verbs = match option {
        "allow_once" => ("allowing", "allowed"),
        "reject_once" => ("denying", "denied"),
        _ => ("answering", "answered"),
    };
    let said =
        format!("{} `{}` in", verbs.1, view::one_line(view::tool::title(&approval.tool), 40));
    Request::simple(session, (verbs.0, &said), ask::approval_call(session, &approval.id, body))
}

impl App {
    pub fn on_input(&mut self, event: Event) -> Option<Leave> {
        let key = event.as_key_event();
        match key {
            Some(key) if key.kind == KeyEventKind::Release => return None,
            Some(key) if is_control(&key, 'z') => return Some(Leave::Suspend),
            Some(key) if is_control(&key, 'l') => return Some(Leave::Redraw),
            Some(key) if is_control(&key, 'c') && self.dialog.is_none() => {
                return Some(Leave::Quit);
            }
            _ => {}
        }
        if self.dialog.is_some() {
            return self.on_dialog_input(&event);
        }
        // Pasted text is not keys, so outside a field it does nothing.
        let key = key?;
        let command = keys::command_of(&key);
        let moves_on =
            matches!(command, Some(Command::Step(_) | Command::Select(_) | Command::Quit));
        if matches!(key.code, KeyCode::Char(_)) && !moves_on && self.guard.held.take().is_some() {
            self.report(Err(refusal("more was typed at once, so no answer was sent".to_owned())));
            self.guard.note_stray_key();
            return None;
        }
        let leave = command.and_then(|command| {
            self.run(command).unwrap_or_else(|error| {
                self.report(Err(error));
                None
            })
        });
        if matches!(key.code, KeyCode::Char(_))
            && !matches!(command, Some(Command::Scroll(_) | Command::Show(_)))
        {
            self.guard.note_stray_key();
        }
        self.follow_selection();
        leave
    }

    fn run(&mut self, command: Command) -> Result<Option<Leave>> {
        match command {
            Command::Step(rows) if self.is_zoomed => {
                return self.run(Command::Scroll(Move::Rows(rows)));
            }
            Command::Step(rows) | Command::Select(rows) => {
                // It would be read as being about the next session.
                self.status.take_if(|status| status.is_err());
                self.overview.step(rows);
            }
            Command::Scroll(by) => self.pane.iter_mut().for_each(|pane| pane.scroll(self.view, by)),
            Command::Show(view) => {
                self.view = view;
                self.pane
                    .iter_mut()
                    .filter(|_| view == View::Diff)
                    .for_each(|pane| pane.reread_diff());
            }
            Command::Zoom => self.is_zoomed = !self.is_zoomed && self.pane.is_some(),
            Command::Back if self.status.is_some() && !self.is_zoomed => self.status = None,
            Command::Back => self.is_zoomed = false,
            Command::NewTask => {
                self.task.open(&self.client, &self.overview);
                self.dialog = Some(Dialog::Task);
            }
            Command::Search => {
                self.dialog = Some(Dialog::Search(Box::new(Search::new(&self.client))))
            }
            Command::Help => self.dialog = Some(Dialog::read("Keys", &keys::help())),
            Command::Problem => {
                let error =
                    self.status.as_ref().and_then(|it| it.as_ref().err()).or(self.offline.as_ref());
                let error =
                    error.cloned().or_else(|| super::card::trouble(self.overview.selected()?));
                self.dialog =
                    error.map(|error| Dialog::read("What went wrong", &text::problem(&error)));
            }
            Command::Quit => return Ok(Some(Leave::Quit)),
            command => {
                let session = self.overview.selected().cloned();
                let session = session
                    .ok_or_else(|| refusal("there are no sessions; `c` starts one".to_owned()))?;
                return self.run_on(&session, command);
            }
        }
        Ok(None)
    }

    fn run_on(&mut self, session: &Session, command: Command) -> Result<Option<Leave>> {
        let name = &session.name;
        let is_working = matches!(
            session.status,
            SessionStatus::Running | SessionStatus::Waiting | SessionStatus::Queued
        );
        let simple = |verbs, call| Ok(Request::simple(session, verbs, call));
        let request = match command {
            Command::Allow | Command::Deny | Command::Options => {
                return self.answer(session, command).map(|()| None);
            }
            Command::Reply => {
                let draft = self.drafts.remove(&session.id);
                return Ok(self.open(Dialog::reply(session, draft.as_ref())));
            }
            Command::Dismiss if !session.pending.is_empty() || !session.questions.is_empty() => {
                Err(refusal(format!("{name} waits for an answer, which cannot be dismissed")))
            }
            Command::Dismiss => {
                let (method, said) = if session.dismissed {
                    (Method::DELETE, "brought back")
                } else {
                    (Method::PUT, "dismissed")
                };
                simple(
                    ("updating", said),
                    Call::on(method, session.id.as_str(), &["dismissal"]).repeatable(),
                )
            }
            Command::Check => {
                Request::operation(&self.client, session, OperationKind::Check, json!({}))
            }
            Command::Restore if session.archived_at.is_none() => {
                Err(refusal(format!("{name} is not archived")))
            }
            Command::Restore => {
                simple(("restoring", "restored"), Request::post(session, "restore"))
            }
            Command::Archive => Ok(Request::preview_archive(session)),
            Command::Terminal if session.runtime == Some(Runtime::Pty) => {
                return Ok(Some(Leave::Run(vec!["attach".to_owned(), session.id.to_string()])));
            }
            Command::Terminal if is_working => {
                Err(refusal(format!("{name} is in a turn, so its own interface cannot open yet")))
            }
            _ => {
                return self
                    .confirmation(session, command)
                    .map(|dialog| dialog.and_then(|it| self.open(it)));
            }
        };
        self.send(request);
        Ok(None)
    }

    fn open(&mut self, dialog: Dialog) -> Option<Leave> {
        self.dialog = Some(dialog);
        None
    }

    fn answer(&mut self, session: &Session, command: Command) -> Result<()> {
        match (session.pending.first(), session.questions.first(), command) {
            (Some(approval), _, _)
                if !self.guard.is_ready(&session.id, approval) || self.is_busy_with(session) => {}
            (Some(approval), _, Command::Deny) => {
                self.hold(answer(session, approval, "reject_once", None));
            }
            (Some(approval), _, Command::Allow) if self.is_card_whole => {
                self.hold(answer(session, approval, "allow_once", None));
            }
            (Some(approval), ..) => self.dialog = Some(Dialog::approval(session, approval)),
            (None, Some(question), _) => self.dialog = Some(Dialog::question(session, question)),
            (None, None, _) => {
                return Err(refusal(format!("{} has nothing waiting for an answer", session.name)));
            }
        }
        Ok(())
    }

    fn hold(&mut self, answer: Request) {
        self.status = None;
        self.guard.hold(answer);
    }

    pub fn is_busy_with(&self, session: &Session) -> bool {
        let held = self.guard.held.iter().map(|held| &held.0);
        self.pending.iter().chain(held).any(|it| it.session.as_ref() == Some(&session.id))
    }

    /// What cannot be taken back needs a second key, which is never the one that asked for it.
    fn confirmation(&self, session: &Session, command: Command) -> Result<Option<Dialog>> {
        let name = &session.name;
        let target = session.workspace.repos.first().and_then(|repo| repo.target.as_deref());
        let target = view::one_line(target.unwrap_or("its target"), 60);
        let start = |key, label, kind, body| {
            Ok::<_, Error>(Choice::send(
                key,
                label,
                Request::operation(&self.client, session, kind, body)?,
            ))
        };
        let size = session.work.as_ref().map(|work| {
            format!(
                "{} changed, +{} -{}. ",
                counted(work.files_changed, "file"),
                work.insertions,
                work.deletions
            )
        });
        let size = size.unwrap_or_default();
        let (title, text, choices) = match command {
            Command::Merge => (
                format!("Merge {name} into {target}?"),
                format!("{size}It lands as one commit, once the project's check has passed, if there is one."),
                vec![start('y', "merge", OperationKind::Merge, json!({}))?],
            ),
            Command::PullRequest => (
                format!("Push {name}, and {} its pull request?", if session.pull_request.is_some() { "update" } else { "open" }),
                format!("{size}A watch hands failed checks and reviews to the agent."),
                vec![
                    start('y', "push", OperationKind::PullRequest, json!({}))?,
                    start('W', "push and watch", OperationKind::PullRequest, json!({"watch": true}))?,
                    start('D', "as a draft", OperationKind::PullRequest, json!({"draft": true}))?,
                ],
            ),
            Command::Sync => (
                format!("Bring {name} up to date with {target}?"),
                "A conflict changes nothing, unless the agent is asked to resolve it. Nothing is merged.".to_owned(),
                vec![
                    start('y', "sync", OperationKind::Sync, json!({}))?,
                    start('F', "sync, and have the agent resolve conflicts", OperationKind::Sync, json!({"fix": true}))?,
                ],
            ),
            Command::Retry => {
                let (title, label, verbs, route): (_, _, _, &[&str]) = match Condition::of(session) {
                    Condition::Draft => ("Start", "start", ("starting", "started"), &["start"]),
                    Condition::GoalNotMet => ("Resume", "resume", ("resuming", "resumed"), &["goal", "resume"]),
                    _ => ("Retry", "retry", ("retrying", "retried"), &["retry"]),
                };
                let call = Call::on(Method::POST, session.id.as_str(), route);
                let call = call.body(json!({"environment": self.client.environment()}));
                (
                    format!("{title} {name}?"),
                    "Its agent goes to work.".to_owned(),
                    vec![Choice::send('y', label, Request::simple(session, verbs, call))],
                )
            }
            Command::Cancel => (
                format!("Cancel what {name} is doing?"),
                "That ends its turn, its goal, or its merge or check. Its files stay as they are.".to_owned(),
                vec![Choice::send('y', "cancel it", Request::simple(session, ("cancelling", "cancelled"), Request::post(session, "cancel")))],
            ),
            Command::Terminal => (
                format!("Open {}'s own interface on {name}?", view::one_line(&session.agent, 40)),
                "Its queue is held until you leave that. Ctrl-] detaches and comes back here.".to_owned(),
                vec![Choice::run('y', "open", vec!["takeover".to_owned(), session.id.to_string()])],
            ),
            _ => return Ok(None),
        };
        Ok(Some(Dialog::choose(title, &text, choices)))
    }

    pub fn ask_to_archive(&mut self, preview: &Shelved) {
        // The answer may come after the person has moved on.
        let Some(session) =
            self.overview.selected().filter(|it| it.id == preview.session && self.dialog.is_none())
        else {
            return;
        };
        let ignored = match preview.ignored.as_slice() {
            [] => String::new(),
            files => {
                format!("\n\nThese ignored files are not kept: {}", plain(&some_of(files, 40)))
            }
        };
        let queued = match session.queued {
            0 => String::new(),
            count => {
                format!("\n\nThis cancels {} in its queue.", counted(count as usize, "prompt"))
            }
        };
        let text = format!(
            "Its agent and services are stopped, and its work is kept in git. `u` restores it.{queued}{ignored}"
        );
        let request = Request::simple(
            session,
            ("archiving", "archived"),
            Request::post(session, "archive").repeatable(),
        );
        self.dialog = Some(Dialog::choose(
            format!("Archive {}?", session.name),
            &text,
            vec![Choice::send('y', "archive", request)],
        ));
    }
}
