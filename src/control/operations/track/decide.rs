//! The next actions for a pull request, from its record and the last look at it.

use std::time::Duration;

use super::{
    Action, Track, first_key,
    round::{News, is_ready_to_merge},
};
use crate::{
    control::{
        Lock,
        operations::{
            Context, MergedUpstream, Publish, Syncing, ask::can_be_asked, sync::outsiders_commits,
        },
    },
    model::{
        ChecksStatus, Code, Error, PullRequest, PullRequestState, Repo, Result, Session,
        SessionStatus, SyncSessions, TurnStatus, Watch, counted,
        forge::{
            CommentFilter, EditPull, MergePull, Observation, Observe, PullChange, ReadLogs, Round,
            Tracking, WATCH_KEY,
        },
        limits,
        node::{Checkout, ReadSettings, SyncWhen},
        some_of,
    },
};

/// How long a failed check waits for the others to end, so that one round has all of the failures.
const AWAIT_CHECKS: Duration = Duration::from_secs(600);

/// A session with a pull request that is not over.
struct Case<'a> {
    session: &'a Session,
    record: &'a Repo,
    view: &'a PullRequest,
    tracking: &'a Tracking,
    /// With the pull request's base as its target.
    checkout: Checkout,
    seen: Option<Observation>,
    /// The session was read under a claim on its files, so no checkpoint or rewind is under way.
    is_settled: bool,
}

impl Case<'_> {
    /// A session whose turn failed or was interrupted is not idle, since it waits for a person.
    fn is_idle(&self) -> bool {
        use SessionStatus::*;
        let Session { queued, blocked, status, .. } = self.session;
        *queued == 0 && blocked.is_none() && matches!(status, Completed | Cancelled | Draft)
    }

    /// Fails if the session has changed since its push, or an outsider has moved the head.
    fn check_may_merge(&self, head: &str) -> Result<()> {
        self.tracking.check_no_other_work()?;
        if self.tracking.is_outsiders && self.tracking.pushed.as_deref() != Some(head) {
            Err(outsiders_commits(&self.session.name))
        } else {
            Ok(())
        }
    }

    /// The base that the session's target calls for. None while it is stacked on another session.
    fn wanted_base(&self) -> Option<&str> {
        self.record.target.as_ref()?.strip_prefix(&self.tracking.remote)?.strip_prefix('/')
    }
}

impl Track {
    /// None once nothing is left to follow.
    pub(super) fn decide(
        &mut self,
        session: &Session,
        context: &Context<'_>,
    ) -> Option<Vec<Action>> {
        let is_settled = std::mem::take(&mut self.memory.waits_for_files);
        let record = session.workspace.own_repo()?;
        let (view, tracking) =
            (record.pull_request.as_ref()?, record.tracking.as_deref().filter(|it| !it.is_over)?);
        let target = Some(format!("{}/{}", tracking.remote, view.base));
        let checkout = Checkout { target, ..session.workspace.own_worktree().ok()? };
        let is_own = tracking.session == session.id && session.archived_at.is_none();
        let watch = view.watch.as_ref().filter(|_| is_own);
        self.is_watching = watch.is_some();

        let memory = &mut self.memory;
        memory.watch = watch.cloned();
        memory.reads_turns =
            watch.is_some_and(|it| it.paused.is_none()) && tracking.round.is_some();
        if memory.reads_turns && session.turns.is_none() {
            return Some(Vec::new());
        }
        memory.forge.clone_from(&tracking.repo.url);
        (memory.serial, memory.problem) = (tracking.serial, view.problem.clone());
        memory.limited_until = memory
            .limited_until
            .max(view.problem.as_ref().and_then(|it| it.resets_at).unwrap_or_default());
        let seen = memory
            .seen
            .as_ref()
            .filter(|seen| seen.0 == tracking.serial)
            .map(|seen| (*seen.1).clone());
        let case = Case { session, record, view, tracking, checkout, seen, is_settled };
        if let Some(actions) = self.take_note(&case) {
            return Some(actions);
        }

        let limited_until = self.memory.limited_until.max(context.load.limited_until);
        let (look_at, act_at) =
            (self.memory.pace.next_at.max(limited_until), self.memory.retry_at.max(limited_until));
        if look_at <= context.now {
            let filter =
                |_| CommentFilter { handled: tracking.handled.clone(), trusted: Vec::new() };
            let (repo, cache) = (tracking.repo.clone(), self.memory.cache.clone());
            let look = Action::Observe(Observe {
                repo,
                number: view.number,
                comments: watch.map(filter),
                cache,
            });
            let settings = watch
                .map(|_| Action::ReadSettings(ReadSettings { project: record.source.clone() }));
            return Some(settings.into_iter().chain([look]).collect());
        }
        let acts = act_at <= context.now && view.problem.is_none();
        let actions =
            acts.then(|| self.act(&case, watch.filter(|watch| watch.paused.is_none()), context));
        let wake_at = if act_at > context.now { look_at.min(act_at) } else { look_at };
        Some(actions.flatten().unwrap_or(vec![Action::Sleep(wake_at)]))
    }

    /// Brings the record up to the last look.
    fn take_note(
        &self,
        Case { view, tracking, record, seen, .. }: &Case<'_>,
    ) -> Option<Vec<Action>> {
        if view.state == PullRequestState::Closed {
            let message = format!("{} was closed, and not merged", view.url);
            let tell = Action::Tell {
                key: self.key("closed"),
                code: "pull_request_closed",
                message,
                calls: true,
            };
            return Some(vec![tell, Action::Change(PullChange::Over)]);
        }
        let seen @ Observation { pull, review, comments, .. } = seen.as_ref()?;
        let checks = seen.checks_status();
        if (view.state, view.draft, view.checks, view.review)
            != (pull.state, pull.draft, checks, *review)
            || (&view.head, &view.base, &view.problem) != (&pull.commit, &pull.base, &None)
        {
            let (pull, review, serial) = (Box::new(pull.clone()), *review, tracking.serial);
            return Some(vec![Action::Change(PullChange::Seen { pull, checks, review, serial })]);
        }
        let held: Vec<_> = comments
            .untrusted
            .iter()
            .filter(|it| !tracking.handled.contains(&it.id))
            .cloned()
            .collect();
        let key = format!("held/{}", held.first()?.id);
        let mut message = format!(
            "{} from outside the project waits for you: `hostler comments {}`",
            counted(held.len(), "comment"),
            self.subject.name
        );
        if record.held_comments.len() + held.len() > limits::HELD_COMMENTS {
            message += &format!(
                ". It holds {} at most, so read the rest on the forge",
                limits::HELD_COMMENTS
            );
        }
        Some(vec![
            Action::Tell { key, code: "comments_held", message, calls: true },
            Action::Change(PullChange::Held(held)),
        ])
    }

    fn act(
        &mut self,
        case: &Case<'_>,
        watch: Option<&Watch>,
        context: &Context<'_>,
    ) -> Option<Vec<Action>> {
        let Case { view, tracking, seen, .. } = case;
        if view.state == PullRequestState::Merged {
            let land = MergedUpstream::new(self.subject.clone(), &seen.as_ref()?.pull);
            return Some(vec![Action::Land(land.into(), self.key("merged"))]);
        }
        if let (Some(_), Some(round)) = (watch, &tracking.round) {
            return self.go_on_with(round, case);
        }
        // A person is pushing, and what was seen is about to be void.
        if context.claims.is_locked(&Lock::PullRequest(self.subject.workspace.clone())) {
            return None;
        }
        let seen = seen.as_ref()?;
        if let Some(base) = case.wanted_base().filter(|base| *base != seen.pull.base) {
            let (repo, pull) = (tracking.repo.clone(), seen.pull.clone());
            return Some(vec![Action::Retarget(EditPull {
                repo,
                pull,
                text: None,
                base: Some(base.to_owned()),
            })]);
        }
        self.answer(seen, watch.filter(|_| case.is_idle())?, case, context)
    }

    /// Whether the last turn that the round has asked for has ended without completing.
    fn is_cut_short(&self, round: &Round, session: &Session) -> bool {
        let (turns, own) = (session.turns.as_deref().unwrap_or_default(), self.key(""));
        let is_own = |key: &str| key == round.key || key.starts_with(&own);
        let last = turns.iter().rfind(|turn| first_key(turns, turn.number).is_some_and(is_own));
        last.is_some_and(|turn| turn.status.has_ended() && turn.status != TurnStatus::Completed)
    }

    /// Each step may have been taken before a restart, and does no harm if it is taken again.
    fn go_on_with(&self, round: &Round, case: &Case<'_>) -> Option<Vec<Action>> {
        let (subject, round_key) = (self.subject.clone(), Some(&round.key));
        if round.is_pushed {
            let mut actions = Vec::new();
            let is_unmoved = round.must_move.is_some() && round.must_move == case.tracking.pushed;
            if is_unmoved || round.must_edit {
                let message = "the agent has changed nothing for a failed check or a comment";
                actions = self.pause(Error::new(Code::CheckFailed, message), Vec::new());
            }
            actions.push(Action::Change(PullChange::RoundEnded));
            return Some(actions);
        }
        let Session { queued, blocked, .. } = case.session;
        let may_be_retried = *queued > 0 || blocked.as_ref().is_some_and(|it| it.until.is_some());
        if self.is_cut_short(round, case.session) && !may_be_retried {
            let error = Error::new(Code::NeedsPerson, "the agent's turn has not completed");
            return Some(self.pause(error, Vec::new()));
        } else if !case.is_idle() {
            return None;
        } else if let Err(error) = case.tracking.check_no_other_work() {
            return Some(self.pause(error, Vec::new()));
        }
        Some(vec![match (round.turn, round.prompt.clone()) {
            (None, _) if self.memory.synced.as_ref() != round_key => {
                let how = SyncSessions { fix: true, attended: true, ..SyncSessions::default() };
                let (ends, key) = (
                    case.checkout.target.clone().zip(case.checkout.upstream.clone())?,
                    self.key("sync"),
                );
                let sync = Syncing::new(&how, vec![subject]).for_pull_request(
                    ends,
                    SyncWhen::InConflict,
                    key.clone(),
                );
                Action::Sync(sync.into(), key, round.key.clone())
            }
            (None, Some(prompt)) => Action::Send { prompt, key: round.key.clone() },
            _ => {
                let key = self.key("push");
                Action::Push(
                    Publish::for_round(subject, round.key.clone(), key.clone()).into(),
                    key,
                )
            }
        }])
    }

    fn answer(
        &mut self,
        seen: &Observation,
        watch: &Watch,
        case: &Case<'_>,
        context: &Context<'_>,
    ) -> Option<Vec<Action>> {
        let (tracking, memory, mut news) =
            (case.tracking, &mut self.memory, News::of(seen, case.tracking));
        let is_running = seen.checks.iter().any(|check| check.status == ChecksStatus::Pending);
        memory.failed_since =
            (!news.failures.is_empty()).then(|| memory.failed_since.unwrap_or(context.now));
        if is_running
            && news.comments.is_empty()
            && memory.failed_since.is_some_and(|since| context.now < since + AWAIT_CHECKS)
        {
            news.failures.clear();
        }
        // Git can judge only a head that the session has.
        if let Some(id) =
            news.conflict.clone().filter(|_| tracking.pushed.as_ref() == Some(&seen.pull.commit))
        {
            match memory.probed.as_ref().filter(|probed| probed.0 == id) {
                Some((_, is_real)) => news.conflict = is_real.then_some(id),
                None => {
                    return Some(vec![
                        Action::Fetch(case.checkout.clone()),
                        Action::Probe(case.checkout.clone(), id),
                    ]);
                }
            }
        }
        let (ids, repo) = (news.ids(), tracking.repo.clone());
        if ids.is_empty() {
            let strategy =
                watch.merge.filter(|_| is_ready_to_merge(seen) && case.wanted_base().is_some())?;
            // Another session of the workspace is at work.
            if context.claims.has_turn(&self.subject.workspace, None) {
                return None;
            }
            let (number, commit) = (seen.pull.number, seen.pull.commit.clone());
            memory.waits_for_files = !case.is_settled;
            return Some(match case.check_may_merge(&commit) {
                _ if !case.is_settled => Vec::new(),
                Ok(()) => vec![
                    Action::ReadCheck(case.checkout.clone()),
                    Action::Merge(MergePull { repo, number, commit, strategy }),
                ],
                Err(error) => self.pause(error, Vec::new()),
            });
        } else if let Err(error) = tracking.check_no_other_work() {
            return Some(self.pause(error, Vec::new()));
        }
        let logs = match memory.logs.take().filter(|logs| logs.0 == ids) {
            Some((_, logs)) => logs,
            None if news.failures.is_empty() => Vec::new(),
            None => {
                return Some(vec![Action::ReadLogs(
                    ReadLogs { repo, checks: news.checks() },
                    news,
                )]);
            }
        };
        let (failure, prompt) = (news.failure_digest(&logs), news.prompt(seen.pull.number, &logs));
        if watch.rounds >= watch.max_rounds {
            let message = format!("it has had its {}", counted(watch.max_rounds, "round"));
            return Some(self.pause(Error::new(Code::LimitReached, message), Vec::new()));
        } else if failure.is_some() && failure == tracking.last_failure {
            let (ids, names): (_, Vec<_>) =
                news.failures.into_iter().map(|(id, check)| (id, check.name)).unzip();
            let message =
                format!("{} failed in the same way after the agent's fix", some_of(&names, 5));
            return Some(self.pause(Error::new(Code::CheckFailed, message), ids));
        } else if prompt.is_some() && !can_be_asked(case.session) {
            let message =
                "a shell or a terminal program cannot be given a comment or a failed check";
            return Some(self.pause(Error::new(Code::InvalidState, message), ids));
        }
        let must_move = failure.is_some().then(|| seen.pull.commit.clone());
        let must_edit = watch.merge.is_some() && !news.comments.is_empty();
        let key = format!("{WATCH_KEY}{}/{}", seen.pull.number, tracking.serial);
        let round = Round { prompt, key, turn: None, must_move, must_edit, is_pushed: false };
        Some(vec![Action::Change(PullChange::RoundBegun {
            round,
            handled: ids,
            failure,
            serial: tracking.serial,
        })])
    }
}
