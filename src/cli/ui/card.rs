//! What the selected session asks of a person, shown under its transcript.

use std::time::Duration;

use tokio::time::Instant;

use super::{requests::Request, text};
use crate::{
    cli::view::{self, Palette, stage::Condition},
    model::{Approval, CheckStatus, Code, Error, Session, SessionId, counted, some_of},
};

/// Why the session cannot go on, or its work cannot land.
pub fn trouble(session: &Session) -> Option<Error> {
    let said = |message: String| Some(Error::new(Code::NeedsPerson, message));
    match Condition::of(session) {
        Condition::Budget | Condition::Failed | Condition::Paused | Condition::Held => {
            let blocked = session.blocked.as_ref()?;
            match blocked.until {
                Some(until) => said(format!("it carries on at {}", view::local_time(until))),
                None => said(blocked.cause.as_ref().unwrap_or(&blocked.message).clone()),
            }
        }
        Condition::GoalNotMet => session.goal.as_ref()?.error.clone(),
        Condition::CannotLand => {
            let work = session.work.as_ref()?;
            let has_failed = work.check.as_ref().is_some_and(|it| it.status == CheckStatus::Failed);
            let check = session
                .workspace
                .repos
                .iter()
                .find_map(|repo| repo.checked.as_ref()?.error.clone());
            match work.conflicts.as_slice() {
                [] => work.problem.clone().or(check.filter(|_| has_failed)),
                files => said(format!("conflicts in {}", some_of(files, 5))),
            }
        }
        Condition::Forge => view::remotes::troubles(session).next().cloned().or_else(|| {
            let held = counted(session.held_comments.len(), "comment");
            said(format!("{held} held; `hostler comments {}` shows them", session.name))
        }),
        _ => None,
    }
}

pub fn text_of(session: &Session) -> Option<String> {
    let approval = session.pending.first().map(|it| view::tool::request(&it.tool, Palette::ON));
    approval
        .or_else(|| session.questions.first().map(|it| view::question::heading(it, Palette::ON)))
        .or_else(|| trouble(session).map(|error| text::problem(&Error { hint: None, ..error })))
}

/// Keeps a key that was meant for something else from answering an approval.
///
/// An approval takes a key only once it has been on the screen for a moment, and no other letter
/// has been typed in that time. So neither a held key, a double press, nor a word typed outside
/// the composer allows what the person has not seen. The answer is then held for as long again,
/// since its key may be the first of a word.
#[derive(Default)]
pub struct Guard {
    /// The approval on the screen, and when it begins to take keys.
    shown: Option<(SessionId, String, Instant)>,
    /// An answer, and when it is sent.
    pub held: Option<(Request, Instant)>,
    /// When no key was last waiting to be read. On a busy machine the clock alone would show a
    /// pause between two letters that were typed together.
    quiet_at: Option<Instant>,
}

/// Longer than the gap between two letters of a word.
pub const SETTLING: Duration = Duration::from_millis(400);

impl Guard {
    pub fn note_shown(&mut self, shown: Option<(&SessionId, &Approval)>) {
        let known = self
            .shown
            .take()
            .filter(|(session, id, _)| shown.is_some_and(|it| it.0 == session && it.1.id == *id));
        self.shown = known.or_else(|| {
            shown.map(|(session, it)| (session.clone(), it.id.clone(), Instant::now() + SETTLING))
        });
    }

    pub fn note_stray_key(&mut self) {
        self.shown.iter_mut().for_each(|shown| shown.2 = Instant::now() + SETTLING);
    }

    pub fn is_ready(&self, session: &SessionId, approval: &Approval) -> bool {
        self.shown.as_ref().is_some_and(|(its, id, at)| {
            its == session && *id == approval.id && self.has_passed(*at)
        })
    }

    pub fn has_passed(&self, at: Instant) -> bool {
        self.quiet_at >= Some(at)
    }

    pub fn hold(&mut self, answer: Request) {
        self.held = Some((answer, Instant::now() + SETTLING));
    }

    /// Returns the held answer, if its time has come.
    pub fn note_quiet(&mut self) -> Option<Request> {
        let now = *self.quiet_at.insert(Instant::now());
        self.held.take_if(|held| held.1 <= now).map(|held| held.0)
    }

    /// When an answer is sent, and when the screen has to show that it takes keys.
    pub fn deadlines(&self) -> impl Iterator<Item = Instant> {
        self.shown.iter().map(|shown| shown.2).chain(self.held.iter().map(|held| held.1))
    }
}
