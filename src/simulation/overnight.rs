//! Goals, reviewers, attempts, schedules and budgets: who starts them, what the host does for them,
//! and what must hold of them.

use std::{collections::BTreeMap, time::Duration};

use jiff::tz::TimeZone;

use super::{
    callers::prompt,
    dice::Fault,
    git::{REPOSITORY, TARGETS, commit_named, name_of},
    node::plan_worktree,
    world::{SimSession, World},
};
use crate::{
    control::{
        Command, Input, Order, Output, Reply, Role, Subject,
        operations::{Amendment, Attempts, Create, Draft, Origin, Pick, Schedule, Site},
    },
    lifecycle::{Request, Submission},
    model::{
        Allowance, Attempt, Budget, BudgetUse, Charge, Code, Error, GoalStatus, NewGoal,
        NewSchedule, NewSession, OperationId, OperationKind, Result, SetBudget, Then, Timing,
        Verdict,
        node::{Seed, Start},
        record::{Change, Commit, GoalRecord, Proposal, ReviewTask, Snapshot, TurnRecord},
        report::Report,
    },
};

pub const GOAL_COMMAND: &str = "goal";
pub const TOKENS_PER_TURN: u64 = 10;
/// Beyond these, a reviewer or a firing cannot be made.
const MOST_SESSIONS: usize = 9;
const SCHEDULE: &str = "nightly";

/// What the invariants go by.
#[derive(Default)]
pub struct Night {
    /// The commits on which a goal's own command has passed.
    pub proven: Vec<u64>,
    /// The files that a reviewer had when it approved.
    approved: Vec<u64>,
    /// The attempt that each group has landed.
    winners: BTreeMap<String, usize>,
}

fn tokens(turns: u64) -> Budget {
    Budget { tokens: Some(turns * TOKENS_PER_TURN), ..Budget::default() }
}

impl World {
    fn random_goal(&mut self) -> NewGoal {
        let until_check = self.git.settings.check.is_some() && self.dice.one_in(2);
        NewGoal {
            until: (!until_check).then(|| GOAL_COMMAND.into()),
            until_check,
            max_rounds: Some(1 + self.dice.below(3)),
            review_by: self.dice.one_in(2).then(|| "agent".into()),
            then: self.dice.pick(&[None, Some(Then::Merge), Some(Then::Merge), Some(Then::Pr)]),
        }
    }

    /// A schedule that leaves its sessions mostly alone, so that their work gets somewhere.
    pub fn begin_night(&mut self) {
        self.dice.calm_down();
        self.agents_delegate = false;
        match self.dice.below(5) {
            0 | 1 => self.start_attempts(),
            2 => self.add_schedule(),
            _ => self.give_goal(0),
        }
    }

    pub fn give_goal(&mut self, at: usize) {
        let header = &self.sessions[at].header;
        let parent = header.parent.as_ref().and_then(|parent| self.index_of(parent));
        let is_parents =
            parent.is_some_and(|it| self.sessions[it].header.workspace.id == header.workspace.id);
        if !header.workspace.worktree || is_parents {
            return;
        }
        let (prompt, goal) = (prompt(self.next_serial().to_string()), Some(self.random_goal()));
        self.request_as_user(
            at,
            Request::Send(Box::new(Submission { prompt, goal, ..Default::default() })),
        );
        if self.dice.one_in(3) {
            self.raise_budget(at);
        }
    }

    /// It is never lowered, so whatever was admitted stays within it.
    pub fn raise_budget(&mut self, at: usize) {
        let session = &mut self.sessions[at];
        session.turns_budgeted += 1 + session.store.turns.len() as u64 / 2;
        let change = SetBudget { budget: tokens(session.turns_budgeted), replace: false };
        self.request_as_user(at, Request::Budget(Some(change)));
    }

    pub fn meddle(&mut self, at: usize) {
        match self.dice.below(6) {
            0 => self.request_as_user(at, Request::ResumeGoal { max_rounds: Some(4) }),
            1 => self.raise_budget(at),
            2 => self.give_goal(at),
            3 => {
                let group = self
                    .sessions
                    .iter()
                    .filter(|it| it.is_current() && it.store.session.attempt.is_some());
                let group: Vec<_> = group.map(SimSession::subject).collect();
                if let Some(kept) = group.last().cloned() {
                    self.start(Pick::new(kept, group).into());
                }
            }
            _ => {
                use Amendment::{Pause, Remove, Resume, Run};
                let amendment = self.dice.pick(&[Run, Run, Run, Pause, Resume, Resume, Remove]);
                self.ask_control(|waiter| Input::Amend(waiter, SCHEDULE.into(), amendment), None);
            }
        }
    }

    /// A session in a new worktree, with one turn.
    fn plan_session(&mut self, origin: Option<Origin>, parent: Option<usize>) -> (usize, Draft) {
        let new = self.sessions.len();
        let workspace = plan_worktree(format!("w{new}"), 0);
        let (project, commit) = (REPOSITORY.into(), name_of(self.git.targets[0]));
        let start = Start { project, commit, target: Some(TARGETS[0].into()) };
        let site = Site::Worktree {
            origin: origin.unwrap_or(Origin::Start(start, Seed::Nothing)),
            branch: Some(workspace.id.clone()),
            dir: None,
            settings: self.git.settings.clone(),
        };
        let mut record = self.new_record(workspace, parent);
        (record.snapshot, record.overlay) = (Snapshot::default(), None);
        record.snapshot.turns.push(TurnRecord { number: 1, ..TurnRecord::default() });
        record.snapshot.session.counts.turns = 1;
        let (imports, leaves_changes_in, changes) = Default::default();
        (new, Draft { record, site, is_name_chosen: true, imports, leaves_changes_in, changes })
    }

    fn start_attempts(&mut self) {
        let mut goal = (!self.dice.one_in(4)).then(|| self.random_goal());
        let then = goal.as_mut().and_then(|goal| goal.then.take());
        let checks = goal.is_none() && self.git.settings.check.is_some();
        let mut attempts = Vec::new();
        for number in 1..=2 {
            let (at, mut draft) = self.plan_session(None, None);
            let session = &mut draft.record.snapshot.session;
            session.goal = goal.as_ref().map(|goal| Box::new(GoalRecord::new(goal, 1)));
            Role::Attempt(Attempt { group: "group".into(), name: "task".into(), number }, None)
                .cast(&mut draft);
            let mut workspace = plan_worktree(format!("w{at}"), self.git.targets[0]);
            workspace.auto_commit = self.git.settings.auto_commit == Some(true);
            let start = super::git::Saved::clean(self.git.targets[0]);
            self.git.tree(&workspace.path).put(start);
            self.workspaces.push(workspace.clone());
            draft.record.header.workspace = workspace;
            self.store_session(at, &draft.record);
            attempts.push(self.sessions[at].subject());
        }
        self.tell_control(Input::ProjectChanged(attempts[0].placement.clone()));
        let kind = Attempts::new("group".into(), attempts, checks, then);
        self.start(Order { key: Some("group".into()), ..kind.into() });
    }

    /// Few schedules get this far, so those that do are worth a crash.
    pub fn is_landing_an_attempt(&self) -> bool {
        let mut keys = self.daemon.coordinator.list(false).into_iter().filter_map(|it| it.key);
        keys.any(|key| key.starts_with("attempts/") && key.ends_with("/land"))
    }

    fn add_schedule(&mut self) {
        let goal = self.dice.one_in(3).then(|| self.random_goal());
        let new = NewSchedule {
            name: SCHEDULE.into(),
            keep: Some(Duration::from_secs(self.dice.pick(&[0, 5, 600]))),
            session: NewSession { goal, ..NewSession::default() },
            ..NewSchedule::default()
        };
        let timing =
            Timing { cron: None, every_seconds: Some(1), time_zone: None, since: self.now };
        self.start(Schedule::new(new, timing).into());
    }

    /// Carries out `Command::Create`, as `Host::create_for` does.
    pub fn create_for(
        &mut self,
        id: OperationId,
        author: Option<usize>,
        new: NewSession,
        role: Role,
    ) {
        let answer = |world: &Self, at: usize| {
            Reply::Session(Some(Box::new(world.view(&world.sessions[at]))))
        };
        if let Some(first) = self.sessions.iter().position(|it| it.is_stored && it.key == new.key) {
            return self.report(id, Ok(answer(self, first)));
        } else if self.sessions.len() >= MOST_SESSIONS
            || author.is_some_and(|at| !self.sessions[at].can_load())
        {
            return self.report(id, Err(Error::new(Code::LimitReached, "it cannot be made")));
        }
        let origin = author.map(|at| {
            let source = self.sessions[at].subject();
            let checkout = self.workspace(&source.workspace).unwrap().checkout().unwrap();
            Origin::Fork { source, checkout, turn: None }
        });
        if author.is_none() {
            self.check_firing(new.key.as_deref().unwrap());
        }
        let (_, mut draft) = self.plan_session(origin, author);
        draft.record.key = new.key;
        draft.record.snapshot.session.goal =
            new.goal.map(|goal| Box::new(GoalRecord::new(&goal, 1)));
        role.cast(&mut draft);
        let then = move |world: &mut Self, created: Result<Output>| {
            let created = created.and_then(|output| match output {
                Output::Created { id, .. } => {
                    let at = world.index_of(&id).filter(|&at| world.sessions[at].can_load());
                    at.map(|at| answer(world, at)).ok_or(Error::new(Code::NotFound, "it is gone"))
                }
                other => panic!("a creation gave {other:?}"),
            });
            world.report(id, created);
        };
        self.run_operation(Create::new(draft), Some(Box::new(then)));
    }

    pub fn serve_night(&mut self, subject: Option<&Subject>, command: Command) -> Result<Reply> {
        self.dice.fail_if(Fault::Store, Code::StoreLocked)?;
        Ok(match command {
            Command::ReadTask => Reply::Text(subject.unwrap().name.clone()),
            Command::ReadAttempts => {
                let kept = self.sessions.iter().filter(|session| session.can_load());
                Reply::Sessions(kept.map(|session| self.view(session)).collect())
            }
            Command::FindFiring(timing, after) => {
                Reply::Time(timing.next_after(after, &TimeZone::UTC)?)
            }
            _ => Reply::Done,
        })
    }

    /// As the host reads it from the store.
    pub fn allowance(&self, at: usize) -> Allowance {
        let parent_of = |&at: &usize| self.index_of(self.sessions[at].header.parent.as_ref()?);
        let lineage = |at| std::iter::successors(Some(at), parent_of);
        let use_of = |owner: usize| {
            let mut used = Charge::default();
            let family =
                (0..self.sessions.len()).filter(|&other| lineage(other).any(|it| it == owner));
            family.for_each(|member| used += self.sessions[member].store.used);
            let (session, budget) =
                (&self.sessions[owner], self.sessions[owner].store.session.budget);
            let session = Some(session.subject().session_name());
            (!budget.is_empty()).then(|| BudgetUse { session, budget, used: used.into() })
        };
        Allowance { budgets: lineage(at).filter_map(use_of).collect(), ..Allowance::default() }
    }

    /// Says whether the agent, which is at work, is one that leaves the files alone.
    pub fn work_unattended(&mut self, at: usize, turn: u32) -> bool {
        let SimSession { store, header, task, .. } = &self.sessions[at];
        let Some(ReviewTask { verdict, .. }) = &store.session.review else {
            let has_task = store.session.goal.is_some() || store.session.schedule.is_some();
            return has_task && (turn as usize + at).is_multiple_of(3);
        };
        let has_credential = task.as_ref().is_some_and(|task| task.machine.credential().is_some());
        if verdict.is_none() && has_credential && !self.dice.one_in(3) {
            let approved = !self.dice.one_in(3);
            self.night
                .approved
                .extend(self.git.tree(&header.workspace.path).files.filter(|_| approved));
            self.request(at, Request::Verdict(Verdict { approved, ..Verdict::default() }));
        }
        !self.dice.one_in(24)
    }

    /// Ends what would go on for ever, or waits for a person, and says whether there was any.
    pub fn end_night(&mut self) -> bool {
        if !self.daemon.coordinator.schedules().is_empty() {
            self.ask_control(
                |waiter| Input::Amend(waiter, SCHEDULE.into(), Amendment::Remove),
                None,
            );
            return true;
        }
        let is_held = |session: &SimSession| {
            let has_turn = session.store.open_turns().next().is_some();
            session.can_load()
                && (session.store.session.fenced || (has_turn && session.store.is_held()))
        };
        let stalled = self.daemon.coordinator.list(false).into_iter().find(|operation| {
            use OperationKind::{Attempts, Goal, Review};
            let mut sessions = operation.sessions.iter().filter_map(|it| self.index_of(&it.id));
            matches!(operation.kind, Goal | Review | Attempts)
                && !operation.cancelling
                && sessions.any(|at| is_held(&self.sessions[at]))
        });
        if let Some(operation) = stalled {
            self.cancel(operation.id);
            return true;
        }
        // A session keeps the wait of a cancelled operation until it next comes to rest.
        let awaited = self.sessions.iter().position(|session| {
            is_held(session)
                && (!session.store.session.needs.is_empty() || session.store.is_quarantined())
                && session.task.as_ref().is_some_and(|task| !task.callers.is_empty())
        });
        let Some(at) = awaited else { return false };
        let is_quarantined = self.sessions[at].store.is_quarantined();
        self.request(at, if is_quarantined { Request::Forget } else { Request::Needs(Vec::new()) });
        true
    }

    fn check_firing(&self, key: &str) {
        for SimSession { header, store, .. } in self.sessions.iter().filter(|it| it.is_current()) {
            let first = store.turns.first().filter(|_| store.session.schedule.is_some());
            // A person's prompt that went ahead of it may have failed, and paused the queue.
            let is_overtaken = store.turns.iter().any(|row| row.record.ahead_of == Some(1));
            let is_running = !is_overtaken && first.is_some_and(|row| row.record.ended.is_none());
            check!(FiringsNeverOverlap, !is_running, "{key} begins beside {}", header.id);
        }
    }

    fn check_proof(&self, at: usize, goal: &GoalRecord, merged: u64, work: u64) {
        let passed = if goal.shown.until_check { &self.git.checked } else { &self.night.proven };
        check!(
            GoalIsProven,
            passed.contains(&merged),
            "the goal of s{at} has not passed on {merged}"
        );
        let is_approved = goal.shown.review_by.is_none() || self.night.approved.contains(&work);
        check!(GoalIsProven, is_approved, "nobody has approved the files {work} of s{at}");
    }

    /// The merge `id` has moved a target to `commit`.
    pub fn check_unattended_landing(&mut self, id: &OperationId, at: usize, commit: u64) {
        let key = self.daemon.coordinator.find(id.as_str()).ok().and_then(|merge| merge.key);
        let Some(key) = key.filter(|key| key.ends_with("/land")) else { return };
        let SimSession { header, store, .. } = &self.sessions[at];
        // It may have been cancelled, and replaced, once the merge was past turning back.
        let is_its_own = |goal: &&GoalRecord| goal.passed.is_some();
        if let Some(goal) = store.session.goal.as_deref().filter(is_its_own) {
            let work = self.git.find_tree(&header.workspace.path).unwrap().files.unwrap();
            // An agent can go back to work by itself at any moment.
            self.check_proof(at, goal, commit, work & commit);
        }
        self.seen.insert(("", "a goal's work lands"));
        if key.starts_with("attempts/") {
            let winner = *self.night.winners.entry("group".into()).or_insert(at);
            check!(OneAttemptLands, winner == at, "s{at} lands after s{winner}");
            self.seen.insert(("", "the best attempt lands"));
        }
    }

    /// Just before the commit is stored.
    pub fn check_goal_commit(&mut self, at: usize, commit: &Commit) {
        let mut former = self.sessions[at].store.session.goal.as_deref();
        for change in &commit.changes {
            let Change::Session(session) = change else { continue };
            let Some(goal) = session.goal.as_deref() else { continue };
            let (shown, had_ended) = (&goal.shown, former.is_some_and(|it| !it.shown.is_running()));
            check!(RoundOnce, shown.round <= shown.max_rounds, "s{at} is in round {}", shown.round);
            if shown.status == GoalStatus::Met && !had_ended {
                let passed = goal.passed.as_ref().expect("a goal that is met has passed");
                let work = self.git.checkpoint(&passed.work_tree).unwrap().files;
                let work = if passed.has_work {
                    work
                } else {
                    *self.night.approved.last().unwrap_or(&work)
                };
                self.check_proof(at, goal, commit_named(&passed.key.tree), work);
            }
            former = Some(goal);
        }
        if let Some(Proposal::Accept { key: Some(key), session, .. }) = &commit.proposal
            && key.starts_with("goal/")
        {
            let (before, after) = (&former.unwrap().shown, &session.goal.as_ref().unwrap().shown);
            let is_next = *key == format!("goal/{}/{}", before.first_turn, before.round + 1);
            let is_due = before.is_running() && after.round == before.round + 1;
            check!(RoundOnce, is_next && is_due, "{key} is sent to {before:?}");
        }
    }

    /// The turn is about to be held to its budgets.
    pub fn check_charges_are_stored(&self, at: usize) {
        let SimSession { store, keepers, .. } = &self.sessions[at];
        let answered =
            store.turns.iter().filter_map(|row| row.record.ended.as_ref()?.0.usage.as_ref());
        let owed = answered.count() as u64 * TOKENS_PER_TURN;
        check!(
            ChargedOnce,
            store.used.tokens == owed,
            "s{at} is charged {:?}, not {owed}",
            store.used
        );
        let begun =
            store.open_turns().find(|turn| turn.delivered && turn.origin == Default::default());
        let has_used = |report: &Report| {
            matches!(report, Report::Answered { turn, outcome }
                if Some(*turn) == begun.map(|it| it.number) && outcome.usage.is_some())
        };
        let is_answered =
            keepers.last().is_some_and(|it| it.is_idle() && it.spool.iter().any(has_used));
        let has_moved_on = self.sessions[at].task.as_ref().is_some_and(|task| {
            task.machine.open_turns().all(|turn| Some(turn.number) != begun.map(|it| it.number))
        });
        check!(
            ChargedOnce,
            !(is_answered && has_moved_on),
            "s{at} goes on before its last turn is stored"
        );
    }
}
