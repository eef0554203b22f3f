//! The state of the screen, and what messages from the daemon do to it.

use std::{collections::BTreeMap, time::Duration};

use tokio::{
    task::JoinSet,
    time::{Instant, timeout},
};

use super::{
    card::Guard,
    dialogs::Dialog,
    feeds::{self, Feed, Sessions},
    overview::Overview,
    pane::{Pane, View},
    requests::{self, Done, Request},
    task::Task,
};
use crate::{
    cli::{Shell, client::Client, commands::agents},
    model::{Code, Error, Result, Session, SessionId},
};

/// Requests in flight, and operations being followed.
const MOST_PENDING: usize = 64;
/// How long quitting waits for the daemon to take what has just been sent.
const LAST_TIMEOUT: Duration = Duration::from_secs(5);

/// Why the screen is given up, for good or for a while.
pub enum Leave {
    Quit,
    Suspend,
    Redraw,
    /// The arguments of a `hostler` command that needs the terminal.
    Run(Vec<String>),
}

pub struct App {
    pub client: Client,
    pub overview: Overview,
    pub pane: Option<Pane>,
    pub view: View,
    pub is_zoomed: bool,
    pub dialog: Option<Dialog>,
    pub guard: Guard,
    /// Whether the screen has room for all of the approval that it shows.
    pub is_card_whole: bool,
    /// Why what is shown may be out of date.
    pub offline: Option<Error>,
    /// How the last request ended.
    pub status: Option<Result<String>>,
    /// Prompts that have been typed and not sent.
    pub drafts: BTreeMap<SessionId, String>,
    /// It outlives its dialog, so that nothing typed or picked is lost.
    pub task: Task,
    /// The requests in flight.
    pub pending: Vec<Request>,
    sessions: Feed<Sessions>,
    requests: JoinSet<(Request, Result<Done>)>,
    operations: JoinSet<Result<String>>,
}

impl App {
    pub fn new(
        shell: &Shell,
        client: Client,
        sessions: Vec<Session>,
        first: Option<Session>,
    ) -> Self {
        // This machine's directory means nothing to another.
        let here = shell.dir().ok().filter(|_| shell.remote.is_none() || shell.dir.is_some());
        let mut app = Self {
            sessions: feeds::sessions(client.clone()),
            task: Task::new(here, agents::listing(shell)),
            client,
            overview: Overview::default(),
            pane: None,
            view: View::Transcript,
            is_zoomed: false,
            dialog: None,
            guard: Guard::default(),
            is_card_whole: false,
            offline: None,
            status: None,
            drafts: BTreeMap::new(),
            pending: Vec::new(),
            requests: JoinSet::new(),
            operations: JoinSet::new(),
        };
        app.overview.replace(sessions);
        first.into_iter().for_each(|session| app.overview.open(session));
        app
    }

    /// When the screen has to be drawn although nothing has happened.
    pub fn deadline(&self) -> Option<Instant> {
        let ready_at = match &self.dialog {
            Some(Dialog::Choose { ready_at, .. }) => Some(*ready_at),
            _ => None,
        };
        self.guard.deadlines().chain(ready_at).filter(|at| !self.guard.has_passed(*at)).min()
    }

    /// Time has passed, and no key is waiting.
    pub fn on_quiet(&mut self) {
        if let Some(answer) = self.guard.note_quiet() {
            self.send(Ok(answer));
        }
    }

    /// Has the pane show the selected session.
    pub fn follow_selection(&mut self) {
        let Some(session) = self.overview.selected() else { return self.pane = None };
        self.pane.take_if(|pane| pane.session != session.id);
        let pane =
            self.pane.get_or_insert_with(|| Pane::new(&self.client, session.id.clone(), None));
        pane.refresh(self.view, session);
    }

    pub fn report(&mut self, outcome: Result<String>) {
        self.status = Some(outcome).filter(|it| it.as_ref().map_or(true, |text| !text.is_empty()));
    }

    /// Returns whether the request is on its way.
    pub fn send(&mut self, request: Result<Request>) -> bool {
        let request = request.and_then(|request| match &self.offline {
            Some(_) => Err(Error::new(
                Code::DaemonUnavailable,
                "not connected to the daemon, so nothing was sent",
            )),
            None if self.requests.len() + self.operations.len() >= MOST_PENDING => {
                Err(Error::new(Code::Busy, "too many requests are waiting for the daemon"))
            }
            None => Ok(request),
        });
        self.status = request.as_ref().err().cloned().map(Err);
        let Ok(request) = request else { return false };
        self.pending.push(request.clone());
        let client = self.client.clone();
        self.requests.spawn_local(async move {
            let done = request.send(&client).await;
            (request, done)
        });
        true
    }

    pub async fn take_next_message(&mut self) {
        let (pane, search) = (self.pane.as_mut(), self.dialog.as_mut().and_then(Dialog::search));
        let of_pane = async {
            match pane {
                Some(pane) => pane.take_next_message().await,
                None => std::future::pending().await,
            }
        };
        let of_search = async {
            match search {
                Some(search) => search.take_next_message().await,
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            message = self.sessions.next() => self.on_sessions(message),
            Some(Ok((request, done))) = self.requests.join_next() => self.on_done(request, done),
            Some(Ok(outcome)) = self.operations.join_next() => self.report(outcome),
            () = self.task.take_next_message() => {}
            () = of_pane => {}
            opened = of_search => if let Some(opened) = opened {
                self.open_found(opened);
            },
        }
    }

    fn on_sessions(&mut self, message: Sessions) {
        match message {
            Sessions::All(sessions) => {
                self.overview.replace(sessions);
                if self.offline.take().is_some() {
                    self.pane.iter_mut().for_each(Pane::reread_diff);
                }
            }
            Sessions::Changed(session) => self.overview.put(*session),
            Sessions::Removed(id) => self.overview.remove(&id),
            Sessions::Lost(error) => {
                if self.offline.replace(error).is_none() {
                    self.status = None;
                }
            }
        }
    }

    /// Shows the session, at the message after the cursor if there is one.
    pub fn open_found(&mut self, (session, hit): (Session, Option<u64>)) {
        self.pane = Some(Pane::new(&self.client, session.id.clone(), hit));
        (self.dialog, self.view) = (None, View::Transcript);
        self.is_zoomed |= hit.is_some();
        self.overview.open(session);
    }

    fn on_done(&mut self, request: Request, done: Result<Done>) {
        let index = self
            .pending
            .iter()
            .position(|it| (&it.doing, &it.typed) == (&request.doing, &request.typed));
        index.into_iter().for_each(|index| drop(self.pending.remove(index)));
        match done {
            Ok(Done::Said(text)) => self.report(Ok(text)),
            Ok(Done::Started(operation)) => {
                self.operations.spawn_local(requests::outcome_of(self.client.clone(), *operation));
            }
            Ok(Done::Open(session)) => {
                self.report(Ok(format!("started {}", session.name)));
                // A person who has gone on to type something keeps their place.
                if self.dialog.is_none() {
                    self.open_found((*session, None));
                }
            }
            Ok(Done::WouldArchive(preview)) => self.ask_to_archive(&preview),
            Err(error) => {
                match (request.typed, request.session) {
                    (Some(text), Some(id)) => give_back(self.drafts.entry(id).or_default(), text),
                    (Some(text), None) => self.task.give_back(text),
                    (None, _) => {}
                }
                self.report(Err(error));
            }
        }
    }

    /// Waits for what has just been sent. Returns what is left to tell once the screen is gone.
    pub async fn finish(mut self) -> Vec<(String, String)> {
        self.close_dialog();
        if let Some((answer, _)) = self.guard.held.take() {
            self.send(Ok(answer));
        }
        let mut notes = Vec::new();
        while let Ok(Some(Ok((request, done)))) =
            timeout(LAST_TIMEOUT, self.requests.join_next()).await
        {
            notes.extend(
                done.as_ref()
                    .err()
                    .map(|error| (format!("{} failed:", request.doing), error.message.clone())),
            );
            self.on_done(request, done);
        }
        for Request { doing, typed, .. } in self.pending {
            notes.push(match typed {
                Some(text) => (format!("no answer yet to {doing}:"), text),
                None => ("no answer yet:".to_owned(), doing),
            });
        }
        for (id, text) in self.drafts.iter().filter(|draft| !draft.1.trim().is_empty()) {
            let name = self.overview.get(id).map_or(id.as_str(), |session| &session.name);
            notes.push((format!("not sent to {name}:"), text.clone()));
        }
        notes.extend(
            Some(self.task.text())
                .filter(|it| !it.trim().is_empty())
                .map(|it| ("not started:".to_owned(), it)),
        );
        notes
    }
}

/// Puts text that could not be sent before whatever has been typed since.
pub fn give_back(typed_since: &mut String, text: String) {
    *typed_since = if typed_since.is_empty() { text } else { format!("{text}\n{typed_since}") };
}
