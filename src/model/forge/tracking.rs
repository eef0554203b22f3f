//! All that a restart must not forget of a pull request, and the changes to it.
//!
//! It is part of the workspace's record. So one write both marks a comment as handled and stores
//! the prompt that carries it, and the prompt is then sent under a key that is stored with it.

use serde::{Deserialize, Serialize};

use super::{ForgeRepo, Head, Pull, PullText};
use crate::model::{
    ChecksStatus, Code, Comment, Error, PullRequest, PullRequestState, RemoteBranch, Repo, Result,
    ReviewStatus, SessionId, Watch, limits,
};

/// More than the comments that are ever read of one pull request.
const HANDLED: usize = 5000;
/// The prefix of the idempotency key of each turn that a watch sends.
pub const WATCH_KEY: &str = "watch/";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tracking {
    pub repo: ForgeRepo,
    /// The git remote that is that repository.
    pub remote: String,
    pub head: Head,
    /// Its base when Hostler last pushed to it.
    pub base: String,
    /// The session whose agent gets the rounds.
    pub session: SessionId,
    /// The text that Hostler last gave the forge. If the forge has another, a person has edited it.
    pub published: Option<PullText>,
    /// The commit that Hostler last pushed.
    pub pushed: Option<String>,
    /// The ids of the comments, failures and conflicts that have been put in a round, or held.
    pub handled: Vec<String>,
    /// Held comments that a person has accepted, for the next round.
    pub accepted: Vec<Comment>,
    pub round: Option<Round>,
    /// Goes up with each round and each push. It keeps keys apart, and voids an earlier look.
    pub serial: u32,
    /// A digest of the last failure that the agent was given, until the checks pass.
    pub last_failure: Option<String>,
    /// Since a person last ran `pr`, files were changed by something else than a turn of a round.
    /// A watch neither pushes that work, nor merges without it.
    pub has_other_work: bool,
    /// Its author has no write access, and can push to its branch.
    pub is_outsiders: bool,
    /// Nothing is left to follow: it is closed, or it is merged and the worktree has gone on.
    pub is_over: bool,
}

/// One answer to what has happened to a pull request: a sync, a turn if there is a prompt, a push.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Round {
    pub prompt: Option<String>,
    /// Of its turn.
    pub key: String,
    /// Set once the turn is accepted.
    pub turn: Option<u32>,
    /// The head whose check has failed. If it is the head after the round too, nothing checks again.
    pub must_move: Option<String>,
    /// Its turn has a comment that may be an objection to the merge, and has changed no file yet.
    pub must_edit: bool,
    pub is_pushed: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum PullChange {
    /// It has been opened, updated or adopted.
    Published {
        repo: ForgeRepo,
        remote: String,
        pull: Box<Pull>,
        session: SessionId,
        upstream: RemoteBranch,
        /// Otherwise its base becomes the session's target.
        keeps_target: bool,
        text: Option<PullText>,
        pushed: Option<String>,
        /// None leaves the watch as it is.
        watch: Option<Box<Watch>>,
        /// The key of the round whose push this was.
        round: Option<String>,
    },
    Seen {
        pull: Box<Pull>,
        checks: ChecksStatus,
        review: ReviewStatus,
        serial: u32,
    },
    Unreachable(Error),
    /// Its author has no write access.
    ByOutsider,
    /// It was seen closed, and has been reopened since.
    Reopened,
    /// The comments with these ids are in the session's first prompt.
    Handled(Vec<String>),
    /// Marks these as handled, and holds as many as there is room for.
    Held(Vec<Comment>),
    /// Takes these out of the held comments. With `queue`, the accepted ones go into the next round.
    Settled {
        accepted: Vec<String>,
        dismissed: Vec<String>,
        queue: bool,
    },
    RoundBegun {
        round: Round,
        handled: Vec<String>,
        failure: Option<String>,
        serial: u32,
    },
    RoundSent(u32),
    RoundEnded,
    /// The failures and conflicts with these ids are a person's to deal with.
    Paused(Error, Vec<String>),
    Unwatched,
    Over,
}

impl PullChange {
    /// Doing it twice does no harm.
    pub fn apply(self, record: &mut Repo) {
        match self {
            Self::Published {
                repo,
                remote,
                pull,
                session,
                upstream,
                keeps_target,
                text,
                pushed,
                watch,
                round,
            } => {
                let is_known = record.pull_request.as_ref().is_some_and(|it| it.url == pull.url);
                if !is_known {
                    let serial = record.tracking.as_ref().map_or(0, |former| former.serial);
                    let tracking =
                        Tracking { serial, ..Tracking::new(repo, &remote, &pull, session.clone()) };
                    (record.pull_request, record.tracking) =
                        (Some(view_of(&pull)), Some(Box::new(tracking)));
                }
                record.upstream = Some(upstream);
                if !keeps_target {
                    record.target = Some(format!("{remote}/{}", pull.base));
                }
                let Some((view, tracking)) = record.tracked() else { return };
                let head = pushed.clone().unwrap_or(pull.commit.clone());
                // The forge may not have caught up with the push yet.
                let checks = if view.head == head { view.checks } else { ChecksStatus::None };
                let (review, former) = (view.review, view.watch.take());
                *view = PullRequest { head, checks, review, watch: former, ..view_of(&pull) };
                tracking.published = text.or(tracking.published.take());
                (tracking.pushed, tracking.is_over) = (pushed, false);
                (tracking.base, tracking.serial) = (pull.base, tracking.serial + 1);
                if let Some(own) =
                    tracking.round.as_mut().filter(|it| Some(&it.key) == round.as_ref())
                {
                    own.is_pushed = true;
                }
                tracking.has_other_work &= round.is_some();
                if let Some(watch) = watch {
                    // A prompt that the agent has not had yet is still due.
                    tracking.round.take_if(|round| round.turn.is_some());
                    (tracking.session, tracking.last_failure) = (session, None);
                    view.watch = Some(*watch);
                }
            }
            Self::Seen { pull, checks, review, serial } => {
                let Some((view, tracking)) = record.tracked().filter(|it| it.1.serial == serial)
                else {
                    return;
                };
                // The work goes where the forge says, whoever has changed the base there.
                let has_moved = view.base != pull.base || pull.state == PullRequestState::Merged;
                let target = has_moved.then(|| format!("{}/{}", tracking.remote, pull.base));
                *view = PullRequest { checks, review, watch: view.watch.take(), ..view_of(&pull) };
                tracking.last_failure.take_if(|_| checks == ChecksStatus::Passed);
                record.target = target.or(record.target.take());
            }
            Self::Held(comments) => {
                for comment in comments {
                    let is_new = record.tracking.as_mut().is_none_or(|it| it.handle(&comment.id));
                    if is_new && record.held_comments.len() < limits::HELD_COMMENTS {
                        record.held_comments.push(comment);
                    }
                }
            }
            Self::Settled { accepted, dismissed, queue } => {
                record.held_comments.retain(|held| !dismissed.contains(&held.id));
                let taken = record.held_comments.extract_if(.., |held| accepted.contains(&held.id));
                let taken: Vec<_> = taken.collect();
                if let Some(tracking) = record.tracking.as_mut().filter(|_| queue) {
                    tracking.accepted.extend(taken);
                }
            }
            other => {
                if let Some((view, tracking)) = record.tracked() {
                    other.apply_to_tracked(view, tracking);
                    // With no watch, no round would ever deliver these.
                    let stranded =
                        view.watch.is_none().then(|| std::mem::take(&mut tracking.accepted));
                    record.held_comments.extend(stranded.into_iter().flatten());
                }
            }
        }
    }

    fn apply_to_tracked(self, view: &mut PullRequest, tracking: &mut Tracking) {
        match (self, &mut view.watch) {
            (Self::Unreachable(error), _) => view.problem = Some(error),
            (Self::RoundBegun { round, handled, failure, serial }, Some(watch))
                if tracking.serial == serial =>
            {
                handled.iter().for_each(|id| _ = tracking.handle(id));
                tracking.accepted.retain(|comment| !handled.contains(&comment.id));
                tracking.last_failure = failure.or(tracking.last_failure.take());
                (tracking.round, tracking.serial) = (Some(round), tracking.serial + 1);
                watch.rounds += 1;
            }
            (Self::ByOutsider, _) => tracking.is_outsiders = true,
            (Self::Reopened, _) => (view.state, tracking.is_over) = (PullRequestState::Open, false),
            (Self::Handled(ids), _) => ids.iter().for_each(|id| _ = tracking.handle(id)),
            (Self::RoundSent(turn), _) => {
                tracking.round.iter_mut().for_each(|round| round.turn = Some(turn));
            }
            (Self::RoundEnded, _) => tracking.round = None,
            (Self::Paused(error, handled), Some(watch)) => {
                handled.iter().for_each(|id| _ = tracking.handle(id));
                watch.paused = Some(error);
            }
            (Self::Unwatched, watch) => *watch = None,
            // A `hostler pr` with a stale answer from the forge may have marked the pull request as
            // open again. Tracking must then go on, or the record would say "open" forever.
            (Self::Over, watch) if view.state != PullRequestState::Open => {
                (*watch, tracking.round, tracking.is_over) = (None, None, true);
            }
            _ => {}
        }
    }
}

fn view_of(pull: &Pull) -> PullRequest {
    PullRequest {
        url: pull.url.clone(),
        number: pull.number,
        state: pull.state,
        draft: pull.draft,
        checks: ChecksStatus::None,
        review: ReviewStatus::None,
        head: pull.commit.clone(),
        base: pull.base.clone(),
        watch: None,
        problem: None,
    }
}

impl Tracking {
    /// Fails if a watch may not push or merge by itself.
    pub fn check_no_other_work(&self) -> Result<()> {
        let message = "its files have changed since the last `hostler pr`, and not in a round";
        if self.has_other_work { Err(Error::new(Code::NeedsPerson, message)) } else { Ok(()) }
    }

    /// Files have been changed, by the turn with this key if there is one.
    pub fn note_edit(&mut self, key: Option<&str>) {
        self.has_other_work |= !key.is_some_and(|key| key.starts_with(WATCH_KEY));
        if let Some(round) = self.round.as_mut().filter(|round| Some(&*round.key) == key) {
            round.must_edit = false;
        }
    }

    fn new(repo: ForgeRepo, remote: &str, pull: &Pull, session: SessionId) -> Self {
        Self {
            repo,
            remote: remote.to_owned(),
            head: pull.head.clone(),
            base: pull.base.clone(),
            session,
            published: None,
            pushed: None,
            handled: Vec::new(),
            accepted: Vec::new(),
            round: None,
            serial: 0,
            last_failure: None,
            has_other_work: false,
            is_outsiders: false,
            is_over: false,
        }
    }

    /// Says whether the id was new.
    fn handle(&mut self, id: &str) -> bool {
        let is_new = self.handled.iter().all(|known| known != id);
        if is_new {
            self.handled.drain(..self.handled.len().saturating_sub(HANDLED - 1));
            self.handled.push(id.to_owned());
        }
        is_new
    }
}

impl Repo {
    fn tracked(&mut self) -> Option<(&mut PullRequest, &mut Tracking)> {
        self.pull_request.as_mut().zip(self.tracking.as_deref_mut())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::forge::ForgeKind;

    /// Whether tracking ends when the tracker is done, and the record has the pull request in `state`.
    fn ends_in(state: PullRequestState) -> bool {
        let repo = ForgeRepo {
            kind: ForgeKind::Gitea,
            host: "forge.test".into(),
            url: "https://forge.test".into(),
            path: "team/app".into(),
        };
        let pull = Pull {
            number: 1,
            url: "https://forge.test/team/app/pulls/1".into(),
            state,
            draft: false,
            text: PullText { title: "Fix".into(), body: String::new() },
            head: Head { repo: repo.path.clone(), branch: "fix".into() },
            commit: "c1".into(),
            base: "main".into(),
            conflict: None,
            merged_as: None,
        };
        let mut tracking = Tracking::new(repo, "origin", &pull, SessionId::from("s1".to_owned()));
        PullChange::Over.apply_to_tracked(&mut view_of(&pull), &mut tracking);
        tracking.is_over
    }

    #[test]
    fn tracking_goes_on_while_the_record_says_open() {
        assert!(!ends_in(PullRequestState::Open));
        assert!(ends_in(PullRequestState::Closed));
        assert!(ends_in(PullRequestState::Merged));
    }
}
