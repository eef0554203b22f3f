//! Sessions that are part of something larger: a review, several attempts, or a schedule.

use super::operations::{Draft, Origin, Site};
use crate::model::{
    Attempt,
    node::Start,
    record::{ReviewTask, SessionRecord},
};

/// What a session is for, if it is part of something larger.
#[derive(Clone, Debug)]
pub(crate) enum Role {
    /// It is a fork of the session whose files it reviews, and that session's child.
    Reviewer,
    /// Later attempts carry the first one's `Start`, so that all begin at the same commit.
    Attempt(Attempt, Option<Start>),
    /// With the schedule's name.
    Scheduled(String),
}

impl Role {
    /// Makes the draft what the role calls for.
    pub fn cast(self, draft: &mut Draft) {
        let session = &mut draft.record.snapshot.session;
        match self {
            Self::Scheduled(name) => (session.schedule, draft.is_name_chosen) = (Some(name), true),
            Self::Attempt(attempt, shared) => {
                // They all begin with the same files, so the first speaks for the rest.
                session.goal.iter_mut().for_each(|goal| goal.is_opening &= attempt.number == 1);
                (session.attempt, session.draft) = (Some(attempt), true);
                if let (Site::Worktree { origin: Origin::Start(start, _), .. }, Some(shared)) =
                    (&mut draft.site, shared)
                {
                    *start = shared;
                }
            }
            Self::Reviewer => {
                let Some(author) = draft.record.header.parent.clone() else { return };
                // It gets the files, and nothing that the author has said or was allowed.
                *session = SessionRecord {
                    approve: session.approve,
                    counts: session.counts,
                    launch: std::mem::take(&mut session.launch),
                    review: Some(ReviewTask { author, verdict: None, is_abandoned: false }),
                    ..SessionRecord::default()
                };
                draft
                    .record
                    .snapshot
                    .turns
                    .iter_mut()
                    .for_each(|turn| turn.settings = Default::default());
                (draft.record.events, draft.is_name_chosen) = (Vec::new(), true);
                if let Site::Worktree { settings, dir, .. } = &mut draft.site {
                    (settings.setup, *dir) = (None, None);
                }
            }
        }
    }
}
