//! What people and agents do with a home: create sessions, start operations, and cancel or stop them.

use std::{sync::Arc, time::Duration};

use super::{
    callers::{LENT, MakeRequest, REQUESTS, context, prompt},
    commands::COMMAND_TIMEOUT,
    git::{REPOSITORY, Saved, TARGETS, name_of},
    node::plan_worktree,
    places::NODE,
    store::Once,
    world::{SimSession, World},
};
use crate::{
    control::{
        Claim, Input, Lock, Mode, NewRecord, Order, Output, Reason, Until, Waiter,
        operations::{
            self, Create, Draft, Fate, Origin, Prune, Push, Replacement, Restore, Rewind, Shelve,
            Site,
        },
    },
    lifecycle::{Request, Submission},
    model::{
        ApprovalPolicy, Environment, Merge, Need, OperationId, Overlay, Placement, Prompt, Repo,
        Result, Secrets, Settings, TurnStatus, Workspace, WorkspaceState,
        node::{Seed, Start},
        record::{Conversation, Evidence, Header, LastTurn, Outcome, Snapshot, TurnRecord},
        refs,
    },
};

const MOST_SESSIONS: usize = 5;

type Act = fn(&mut World, usize);

#[derive(Clone, Copy)]
pub enum Habit {
    Request(MakeRequest),
    Act(Act),
}

/// Each with its weight outside a project, and in one.
const ACTS: [([usize; 2], Act); 20] = [
    ([2, 2], |world, at| world.stop_family(at, Reason::Stop, Box::new(|_, _| {}))),
    ([1, 1], |world, at| {
        let raised = world.dice.one_in(2);
        world.fence(at, raised);
    }),
    ([1, 1], World::set_needs),
    ([2, 1], World::tighten_during_a_turn),
    ([1, 1], |world, _| world.shut_down()),
    ([1, 5], World::rewind),
    ([1, 4], World::archive),
    ([1, 4], |world, at| world.start(Restore::new(world.sessions[at].subject()).into())),
    ([0, 3], |world, _| {
        let force = world.dice.one_in(3);
        world.start(Prune::new(None, Duration::ZERO, force).into())
    }),
    ([0, 8], World::merge),
    ([0, 1], |world, at| {
        world.start(Push::new(world.sessions[at].subject(), Default::default()).into())
    }),
    ([0, 3], |world, at| _ = world.create(at, false)),
    ([0, 3], |world, _| world.cancel_some_operation()),
    ([0, 1], |world, at| {
        let id = world.sessions[at].header.id.clone();
        world.request_then(at, Request::Cancel { turn: None }, |world, _| {
            world.ask_control(|waiter| Input::Stop(waiter, id, Reason::Cancel), None);
        });
    }),
    ([0, 1], World::disconnect),
    ([0, 5], World::use_remote),
    ([0, 1], World::give_goal),
    ([0, 4], |world, _| world.act_on_forge()),
    ([0, 3], |world, _| _ = world.await_look()),
    ([0, 1], |world, _| {
        let timeout = Duration::from_secs(2);
        world.ask_control(|waiter| Input::Settle { waiter, placement: None, timeout }, None);
    }),
];

fn loose_workspace() -> Workspace {
    Workspace::new("w0".into(), "/loose".into(), false, None)
}

impl World {
    /// A schedule keeps to some habits, so that rare pairs of them meet often.
    pub fn choose_habits(&mut self, has_project: bool) -> Vec<Habit> {
        // In a project, most of the requests to a session are prompts.
        let requests = REQUESTS.map(|(weight, make)| {
            (if has_project { weight * 2 / 3 } else { weight }, Habit::Request(make))
        });
        let acts = ACTS.map(|(weights, act)| (weights[usize::from(has_project)], Habit::Act(act)));
        let chosen = requests
            .into_iter()
            .chain(acts)
            .filter(|habit| self.dice.below(8) < 2 + habit.0 as u32);
        chosen.flat_map(|(weight, habit)| std::iter::repeat_n(habit, weight)).collect()
    }

    pub fn act_as_user(&mut self, habits: &[Habit]) {
        let at = self.dice.index(self.sessions.len());
        if !self.sessions[at].is_stored {
            return;
        }
        match self.dice.pick(habits) {
            Habit::Request(make) => {
                let request = make(self, at);
                self.request_as_user(at, request);
            }
            Habit::Act(act) => act(self, at),
        }
    }

    /// Stores the sessions that the home begins with, as if an earlier host had made them.
    pub fn populate(&mut self, has_project: bool) {
        for at in 0..if has_project { self.dice.pick(&[1, 2, 2, 3]) } else { 1 } {
            let mut workspace = match has_project {
                false => loose_workspace(),
                true => plan_worktree(format!("w{at}"), 0),
            };
            if at > 0 && self.dice.one_in(3) {
                workspace = self.sessions[at - 1].header.workspace.clone();
            } else {
                workspace.auto_commit = self.git.settings.auto_commit == Some(true);
                workspace.node = (self.far.is_used && !self.dice.one_in(4)).then(|| NODE.into());
                if has_project && self.git.settings.setup.is_some() {
                    workspace.state = WorkspaceState::Unprepared;
                }
                if has_project {
                    self.git.tree(&workspace.path).put(Saved::default());
                }
                self.workspaces.push(workspace.clone());
            }
            let mut record = self.new_record(workspace, None);
            let has_worked = has_project && !self.dice.one_in(3);
            if has_worked {
                record.snapshot = Snapshot::default();
            } else if at > 0 && self.dice.one_in(2) {
                record.snapshot.session.needs = self.need_for(0).into_iter().collect();
            }
            self.store_session(at, &record);
            match has_worked {
                true => {
                    (1..=self.dice.pick(&[1, 2])).for_each(|turn| self.add_completed_turn(at, turn))
                }
                false => self.request(at, Request::Wake(record.overlay)),
            }
        }
        if self.dice.one_in(2) {
            self.git.targets[0] |= self.git.new_edit();
        }
        let last = self.sessions.len() - 1;
        if has_project && self.sessions[0].store.session.last.is_some() && self.dice.one_in(4) {
            self.add_pull_request(0);
        }
        if self.sessions[last].store.turns.first().is_some_and(|row| row.record.ended.is_some())
            && self.dice.one_in(3)
        {
            self.put_away(last);
        }
        if has_project && self.dice.one_in(4) {
            (0..=last).for_each(|at| self.send_prompt(at));
        }
        self.tell_control(Input::Tick);
    }

    /// Leaves a session as an archive or a removal does.
    fn put_away(&mut self, at: usize) {
        let store = &mut self.sessions[at].store;
        (store.archived_at, store.removed_at) =
            (Some(self.now), self.dice.one_in(2).then_some(self.now));
        let Workspace { id, path, .. } = &self.sessions[at].header.workspace;
        if !self.users_of(id).any(SimSession::is_current) {
            let tree = self.git.tree(path);
            let saved = tree.state().unwrap();
            tree.files = None;
            self.git.refs.insert(refs::shelved(id), saved);
            self.workspaces.last_mut().unwrap().state = WorkspaceState::Shelved;
        }
    }

    /// Stores one session outside git, with no turn.
    pub fn add_empty_session(&mut self) {
        let workspace = loose_workspace();
        self.workspaces.push(workspace.clone());
        let record =
            NewRecord { snapshot: Snapshot::default(), ..self.new_record(workspace, None) };
        self.store_session(0, &record);
    }

    fn add_completed_turn(&mut self, at: usize, number: u32) {
        let (edit, session) = (self.git.new_edit(), &mut self.sessions[at]);
        let (started_at, ended) =
            (Some(self.now), Some((Outcome::plain(TurnStatus::Completed), self.now)));
        let turn = TurnRecord {
            number,
            started_at,
            shown: true,
            delivered: true,
            ended,
            ..TurnRecord::default()
        };
        session.store.add_turn(turn, prompt("earlier".into()), None);
        session.store.events.insert(Once::TurnEnded(Some(number)));
        session.store.session.counts.turns = number;
        let (status, origin) = (TurnStatus::Completed, Default::default());
        session.store.session.last = Some(LastTurn {
            number,
            status,
            delivered: true,
            lent: false,
            started_at: None,
            gave_up: false,
            fresh: false,
            timeout: None,
            origin,
        });
        let (id, origin, evidence) =
            ("earlier".into(), session.header.id.clone(), Evidence::Answered);
        session.store.session.conversation = Some(Conversation::new(id, origin, evidence));
        session.edits.push((number, edit));
        let tree = self.git.tree(&session.header.workspace.path);
        let before = tree.state().unwrap();
        let after = Saved { files: before.files | edit, ..before };
        tree.put(after);
        tree.standing |= edit;
        self.git.kept_edits |= edit;
        self.git.refs.extend([
            (refs::before(&session.header.id, number), before),
            (refs::after(&session.header.id, number), after),
        ]);
    }

    /// Adds a session that is not stored yet: empty, a draft or started; with an overlay or without.
    pub fn new_record(&mut self, workspace: Workspace, parent: Option<usize>) -> NewRecord {
        let at = self.sessions.len();
        let header = Header {
            id: format!("s{at}").into(),
            name: format!("n{at}"),
            agent: "agent".into(),
            placement: Placement::of(workspace.repos.first().map(|repo| repo.source.clone())),
            parent: parent.map(|parent| self.sessions[parent].header.id.clone()),
            workspace,
        };
        self.sessions.push(SimSession::new(header.clone()));
        let (mut snapshot, mut overlay) = (Snapshot::default(), None);
        if self.dice.one_in(3) {
            snapshot.session.approve = ApprovalPolicy::All;
        }
        if !self.dice.one_in(4) {
            overlay = self.dice.one_in(8).then(|| Overlay::new(context(LENT, "first".into())));
            snapshot.turns.push(TurnRecord {
                number: 1,
                lent: overlay.is_some(),
                ..TurnRecord::default()
            });
            snapshot.session.counts.turns = 1;
            snapshot.session.draft = parent.is_none() && self.dice.one_in(4);
        }
        let prompt = Some(Prompt::from("first"));
        NewRecord {
            header,
            snapshot,
            prompt,
            key: None,
            events: Vec::new(),
            overlay,
            has_new_workspace: false,
        }
    }

    /// Creates a session in any kind of site, beside, from or `under` the one `at` this index.
    fn create(&mut self, at: usize, under: bool) -> Option<usize> {
        let (new, other) = (self.sessions.len(), &self.sessions[at]);
        let known = self
            .workspace(&other.header.workspace.id)
            .ok()
            .filter(|_| new < MOST_SESSIONS && other.can_load())?
            .clone();
        let (source, settings) = (other.subject(), self.git.settings.clone());
        let mut workspace = plan_worktree(format!("w{new}"), 0);
        workspace.node.clone_from(&known.node);
        let site = match self.dice.below(if under { 5 } else { 7 }) {
            0 | 1 => {
                workspace = known;
                Site::Shared
            }
            2 => {
                let origin = Origin::Fork {
                    source: source.clone(),
                    checkout: known.checkout().ok()?,
                    turn: self.dice.one_in(3).then_some(1),
                };
                Site::Worktree { origin, branch: Some(workspace.id.clone()), dir: None, settings }
            }
            3 | 4 => {
                let start = Start {
                    project: REPOSITORY.into(),
                    commit: name_of(self.git.targets[0]),
                    target: Some(TARGETS[0].into()),
                };
                Site::Worktree {
                    origin: Origin::Start(start, Seed::Nothing),
                    branch: Some(workspace.id.clone()),
                    dir: None,
                    settings,
                }
            }
            _ => {
                let repo = Repo::new(REPOSITORY.into(), None, None, None);
                workspace = Workspace::new(workspace.id, REPOSITORY.into(), false, Some(repo));
                Site::InPlace
            }
        };
        let mut record = self.new_record(workspace, under.then_some(at));
        let imports =
            (matches!(site, Site::InPlace) && self.dice.one_in(2)).then(|| "theirs".to_owned());
        if let Some(id) = imports.clone() {
            let (origin, evidence) = (record.header.id.clone(), Evidence::Answered);
            record.snapshot = Snapshot::default();
            record.snapshot.session.conversation = Some(Conversation::new(id, origin, evidence));
            record.snapshot.session.behind = true;
        } else if !under && self.dice.one_in(2) {
            match site {
                Site::Shared => record.snapshot.session.follows = Some(source.session),
                _ => record.snapshot.session.needs = self.need_for(at).into_iter().collect(),
            }
        }
        record.key = self.dice.one_in(4).then(|| "key".into());
        if self.dice.one_in(4) {
            record.header.name = "wanted".into();
            self.sessions[new].header.name = "wanted".into();
        }
        let (is_name_chosen, leaves_changes_in) =
            (self.dice.one_in(2), self.dice.one_in(2).then(|| REPOSITORY.into()));
        let draft =
            Draft { record, site, is_name_chosen, imports, leaves_changes_in, changes: Vec::new() };
        self.start(Create::new(draft).into());
        Some(new)
    }

    fn send_prompt(&mut self, at: usize) {
        let prompt = prompt(self.next_serial().to_string());
        self.request(at, Request::Send(Box::new(Submission { prompt, ..Submission::default() })));
    }

    /// An agent at work gives a child a prompt, and ends its own turn only after the child's.
    pub fn delegate(&mut self, parent: usize) {
        let session = &self.sessions[parent];
        let has_credential =
            session.task.as_ref().is_some_and(|task| task.machine.credential().is_some());
        if !has_credential || !session.header.workspace.worktree {
            return;
        }
        let id = Some(&self.sessions[parent].header.id);
        let known = self
            .sessions
            .iter()
            .position(|child| child.is_current() && child.header.parent.as_ref() == id);
        if let Some(child) = known {
            self.send_prompt(child);
        }
        let child = known.or_else(|| self.create(parent, true));
        self.sessions[parent].keepers.last_mut().unwrap().awaits = child;
    }

    /// Waits for its output, its end or its record, or gives up waiting.
    pub fn start(&mut self, order: Order) {
        let is_merge = matches!(order.kind, operations::Kind::Merge(_));
        let until =
            if is_merge { self.dice.pick(&[Until::Recorded, Until::Ended]) } else { Until::Output };
        let waiter = self.ask_control(|waiter| Input::Start(waiter, Box::new(order), until), None);
        if self.dice.one_in(8) {
            self.later(move |world| world.tell_control(Input::Leave(waiter)));
        }
    }

    pub fn merge(&mut self, at: usize) {
        let together = self.dice.one_in(4);
        let more = if together { 1 + self.dice.index(3) } else { usize::from(self.dice.one_in(3)) };
        let others: Vec<_> = (0..more).map(|_| self.dice.index(self.sessions.len())).collect();
        let named = [at].into_iter().chain(others).map(|at| &self.sessions[at]);
        let named = named.filter(|session| session.can_load() && session.header.workspace.worktree);
        let sessions: Vec<_> =
            named.map(|session| (session.subject(), Some(TARGETS[0].to_owned()))).collect();
        let (fix, is_check) = (self.dice.one_in(2), self.dice.one_in(5));
        let how = Merge {
            into: self.dice.one_in(4).then(|| self.dice.pick(&TARGETS[1..]).into()),
            dry_run: is_check || (!fix && self.dice.one_in(6)),
            keep_going: is_check || self.dice.one_in(3),
            together: together && !is_check,
            fix,
            attended: self.dice.one_in(2),
            ..Merge::default()
        };
        let environment = self.dice.one_in(4).then(|| Arc::new(Environment::default()));
        let (key, secrets) = (
            self.dice.one_in(5).then(|| "key".into()),
            Secrets { environment, ..Secrets::default() },
        );
        if !sessions.is_empty() {
            let merge = operations::Merge::new(&how, sessions);
            self.start(Order {
                kind: if is_check { merge.into_check() } else { merge }.into(),
                key,
                secrets,
            });
        }
    }

    fn rewind(&mut self, at: usize) {
        let turn =
            self.dice.one_in(3).then(|| self.recent(self.sessions[at].store.session.counts.turns));
        let key = if self.dice.one_in(3) {
            "rewind".to_owned()
        } else {
            format!("rewind-{}", self.next_serial())
        };
        let send = self.dice.one_in(2).then(|| Replacement {
            prompt: Prompt::from("instead"),
            key,
            approve: None,
            settings: Settings::default(),
            extras: Default::default(),
            timeout: None,
        });
        let session = &self.sessions[at];
        let keep_files = session.header.workspace.repos.is_empty() || self.dice.one_in(5);
        let key = send.as_ref().map(|send| send.key.clone());
        if session.can_load() {
            let kind = Rewind::new(session.subject(), turn, keep_files, send).into();
            self.start(Order { kind, key, secrets: Secrets::default() });
        }
    }

    fn archive(&mut self, at: usize) {
        let fates = [
            Fate::Archive,
            Fate::Archive,
            Fate::Remove { force: true },
            Fate::Remove { force: false },
        ];
        let fate = self.dice.pick(&fates);
        if self.sessions[at].can_load() {
            self.start(Shelve::new(self.sessions[at].subject(), fate).into());
        }
    }

    fn cancel_some_operation(&mut self) {
        let mut running = self.daemon.coordinator.list(false);
        // To give up one that keeps failing leaves its remains on purpose.
        running.retain(|operation| operation.error.is_none());
        // That is refused.
        running.retain(|operation| operation.kind != crate::model::OperationKind::Schedule);
        if !running.is_empty() {
            let operation = running.swap_remove(self.dice.index(running.len()));
            self.cancel(operation.id);
        }
    }

    pub fn cancel(&mut self, id: OperationId) {
        // A shutdown has its own deadline.
        let hung = self.daemon.hung.iter_mut().find(|hung| hung.execution.id == id);
        if let Some(hung) = hung.filter(|_| !self.daemon.is_shutting_down) {
            (hung.is_cancelled, hung.times_out_at) = (true, self.now + COMMAND_TIMEOUT);
        }
        self.ask_control(|waiter| Input::Cancel(waiter, id.clone()), None);
        self.check_cancel_is_being_stored(&id);
    }

    /// A merge waits for its fix as long as that is queued. If the queue needs a person, they give up.
    pub fn cancel_stalled_fix(&mut self) -> bool {
        let stalled = self
            .daemon
            .awaited_turns
            .iter()
            .find(|awaited| self.sessions[awaited.at].store.is_held());
        stalled.map(|awaited| awaited.id.clone()).map(|id| self.cancel(id)).is_some()
    }

    /// The need for a session that has a branch.
    fn need_for(&self, at: usize) -> Option<Need> {
        let Header { id, name, workspace, .. } = &self.sessions[at].header;
        (self.sessions[at].can_load() && workspace.worktree)
            .then(|| Need { session: id.clone(), name: name.clone() })
    }

    /// The first session can wait only for one that is gone, so there is no cycle.
    fn set_needs(&mut self, at: usize) {
        let gone = Need { session: String::from("gone").into(), name: "gone".into() };
        let need = if at == 0 { Some(gone) } else { self.need_for(at - 1) };
        let needs = need.filter(|_| self.dice.one_in(2)).into_iter().collect();
        let placement = self.sessions[at].header.placement.key.clone();
        self.request_then(at, Request::Needs(needs), |world, result| {
            if result.is_ok() {
                world.tell_control(Input::ProjectChanged(placement));
            }
        });
    }

    pub fn fence(&mut self, at: usize, raised: bool) {
        let claim = Claim::Lock(Lock::Session(self.sessions[at].header.id.clone()));
        self.with_lease(claim, false, move |world, lease| {
            world.request_then(at, Request::Fence(raised), move |world, _| {
                world.tell_control(Input::Leave(lease))
            });
        });
    }

    /// Keeps launches out of a workspace and closes its runs, or else lets them in again.
    fn disconnect(&mut self, at: usize) {
        if self.reconnect() {
            return;
        }
        let workspace = self.sessions[at].header.workspace.id.clone();
        self.with_lease(
            Claim::Workspace(workspace.clone(), Mode::Disconnect),
            true,
            move |world, lease| {
                world.daemon.disconnects.push(lease);
                for user in 0..world.sessions.len() {
                    if world.sessions[user].is_current()
                        && world.sessions[user].header.workspace.id == workspace
                    {
                        world.request(user, Request::Release { run: None });
                    }
                }
            },
        );
    }

    pub fn reconnect(&mut self) -> bool {
        self.daemon.disconnects.pop().map(|lease| self.tell_control(Input::Leave(lease))).is_some()
    }

    fn with_lease(
        &mut self,
        claim: Claim,
        waits: bool,
        work: impl FnOnce(&mut Self, Waiter) + 'static,
    ) {
        let waiter = Waiter(self.next_serial());
        let then = move |world: &mut Self, result: Result<Output>| {
            if result.is_ok() {
                work(world, waiter);
            }
        };
        self.daemon.waiters.push((waiter, Some(Box::new(then))));
        self.tell_control(Input::Acquire { waiter, claim, waits });
    }
}
