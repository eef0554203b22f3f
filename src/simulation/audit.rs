//! The invariants of operations, workspaces and the scheduler. They go by the commands that are
//! given and by what the repository and the store then have, never by who holds which claim.

use std::{
    collections::{BTreeMap, BTreeSet},
    path::{Path, PathBuf},
};

use super::{
    daemon::Job,
    dice::Fault,
    git::{TARGETS, commit_named, name_of},
    world::{SimSession, World},
};
use crate::{
    control::{Command, Execution, Input, Record, Shelving},
    lifecycle::{Caller, Demand, Request},
    model::{
        ActivityKind, Code, EventKind, MergeStatus, Operation, OperationId, OperationKind,
        OperationStatus, Result,
        node::{Call, Checkout},
        record::{Change, Commit},
        refs,
    },
};

/// How a command uses a working tree.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Use {
    /// Beside turns and other such commands.
    Shared,
    /// It reads what an exclusive operation then relies on.
    Begins,
    /// It relies on nobody having used the tree since its operation began.
    Continues,
}

/// What an operation has done so far.
#[derive(Default)]
struct Progress {
    /// The session of its last command.
    at: Option<usize>,
    /// It has given a command that changes that session's files or history, or its target.
    has_changed: bool,
    /// The sessions whose work is in its latest build, with the files that each had.
    built: Vec<(usize, u64)>,
    /// The sessions for which it has moved a target.
    landed: Vec<usize>,
    /// It has not undone its archiving of the session.
    has_archived: bool,
    has_ended: bool,
}

#[derive(Default)]
pub struct Audit {
    operations: BTreeMap<OperationId, Progress>,
    in_flight: Vec<(OperationId, PathBuf, Use)>,
    cancelled: BTreeSet<OperationId>,
    pub last_refused: Option<Caller>,
    /// Something has happened since the reconciler last looked at the refs.
    pub has_news: bool,
    /// A worktree then keeps its last measurement.
    pub has_failed_to_measure: bool,
    pub ended: u64,
}

impl Audit {
    pub fn end_command(&mut self, id: &OperationId) {
        self.in_flight.retain(|command| command.0 != *id);
    }

    pub fn restart(&mut self) {
        self.in_flight.clear();
        self.has_news = true;
    }
}

/// How the command uses its subject's working tree. A check's scratch worktree is not that.
fn use_of(execution: &Execution) -> Option<Use> {
    let is_own = |checkout: &Checkout| {
        execution.subject.as_ref().is_some_and(|it| it.workspace == checkout.workspace)
    };
    Some(match &execution.command {
        Command::CommitTurn { .. } | Command::Push(_) => Use::Shared,
        Command::RunScript { checkout, .. } if is_own(checkout) => Use::Shared,
        Command::Node(call) => match &**call {
            Call::SaveBeforeTurn(_)
            | Call::SaveAfterTurn(_)
            | Call::FindForkPoint(_)
            | Call::ReadConventions(_)
            | Call::CheckMessages(_) => Use::Shared,
            Call::BuildMerge(_)
            | Call::PlanRewind(_)
            | Call::SaveWorktree(_)
            | Call::PlanRestore(_)
            | Call::PlanSync(_)
            | Call::UndoSync(_)
            | Call::CommitDescribed(_)
            | Call::FindLanding(_)
            | Call::MirrorWork(_)
            | Call::FastForward(_) => Use::Begins,
            Call::DropWorktree(_) => Use::Continues,
            Call::AdvanceTarget(_)
            | Call::ApplySync(_)
            | Call::FollowTarget(_)
            | Call::MergeTargetIn(_) => Use::Continues,
            Call::KeepFiles(_) | Call::ResetFiles(_) | Call::RestoreWorktree(_) => Use::Continues,
            Call::RemoveWorktree(call)
                if is_own(&call.checkout) && execution.name != "creation" =>
            {
                Use::Continues
            }
            _ => return None,
        },
        _ => return None,
    })
}

/// Whether the command changes what a user has: files, a branch, a target or a history.
fn is_lasting(command: &Command) -> bool {
    use Call::*;
    match command {
        Command::Node(call) => matches!(
            **call,
            CreateWorktree(_)
                | RemoveWorktree(_)
                | DropWorktree(_)
                | RemoveBranch(_)
                | AdvanceTarget(_)
                | FollowTarget(_)
                | MergeTargetIn(_)
                | FastForward(_)
                | ApplySync(_)
                | UndoSync(_)
                | ResetFiles(_)
                | RestoreWorktree(_)
                | DeleteRefs(_)
        ),
        other => matches!(
            other,
            Command::Shelve(_) | Command::Delete | Command::Request(Request::Retract { .. })
        ),
    }
}

impl World {
    pub fn check_execution(&mut self, execution: &Execution) {
        let Execution { id, step, subject, command, .. } = execution;
        let Some(subject) = subject else { return };
        let is_a_look = [
            "reading the session",
            "reading the project's settings",
            "looking at the pull request",
        ];
        if execution.name != "watch" || !is_a_look.contains(step) {
            self.note_news();
        }
        self.seen.insert(("a step is", step));
        // A creation that fails before its first record tidies up all the same, and finds nothing.
        let has_made_nothing = *step == "undoing the creation"
            && self.git.trees.iter().all(|tree| {
                !tree.path.ends_with(&subject.workspace)
                    || (tree.files, tree.branch) == (None, None)
            })
            && !self.operations.contains_key(id);
        if (is_lasting(command) && !has_made_nothing)
            || matches!(command, Command::Send { .. } | Command::BeginRemoval)
        {
            let stored = self.operations.get(id).and_then(Record::step_name);
            check!(
                RecordThenAct,
                stored == Some(step),
                "{id} is {step}, and its record says {stored:?}"
            );
        }
        let at = self.index_of(&subject.session);
        if execution.is_listed {
            let progress = self.audit.operations.entry(id.clone()).or_default();
            check!(OperationEndsOnce, !progress.has_ended, "{id} goes on after its end");
            // After a fix, a merge asks for the workspace anew.
            let begins_anew = progress.at != at || matches!(command, Command::AwaitTurn { .. });
            progress.has_changed = (progress.has_changed && !begins_anew) || is_lasting(command);
            progress.at = at;
            if let (Command::Shelve(shelving), Some(at)) = (command, at) {
                let archives = progress.has_archived || self.sessions[at].is_current();
                progress.has_archived = archives && *shelving != Shelving::Restore;
            }
        }
        if let (Some(usage), Ok(workspace)) =
            (use_of(execution), self.workspace(&subject.workspace))
        {
            let path = workspace.path.clone();
            self.check_use(id, &path, usage);
            self.audit.in_flight.push((id.clone(), path, usage));
        }
        // The files of the worktree that has the target move with it.
        if let Command::Node(call) = command
            && let Call::AdvanceTarget(advance) = &**call
            && self.users_of(&advance.target).any(SimSession::is_current)
            && let Ok(workspace) = self.workspace(&advance.target)
            && workspace.worktree
        {
            let path = workspace.path.clone();
            self.seen.insert(("", "a merge moves another worktree's branch"));
            self.check_use(id, &path, Use::Begins);
            self.audit.in_flight.push((id.clone(), path, Use::Begins));
        }
    }

    fn check_use(&mut self, id: &OperationId, path: &Path, usage: Use) {
        let mut beside = self.audit.in_flight.iter().filter(|other| other.1 == *path);
        let clash = beside.find(|other| usage != Use::Shared || other.2 != Use::Shared);
        check!(Exclusive, clash.is_none(), "{id} uses {path:?} beside {clash:?}");
        let tree = self.git.tree(path);
        let former = std::mem::replace(&mut tree.owner, (usage != Use::Shared).then(|| id.clone()));
        let is_intact = usage != Use::Continues || former.as_ref() == Some(id);
        check!(
            Exclusive,
            is_intact,
            "{id} goes on in {path:?}, which {former:?} has used meanwhile"
        );
        let is_at_work = |session: &SimSession| {
            session.turn_at_work().is_some() && session.header.workspace.path == *path
        };
        check!(
            Exclusive,
            usage == Use::Shared || !self.sessions.iter().any(is_at_work),
            "{id} uses {path:?} during a turn"
        );
    }

    pub fn check_workspace_is_free(&self, at: usize, does: &str) {
        let path = &self.sessions[at].header.workspace.path;
        let mut steps = self.audit.in_flight.iter();
        let clash = steps.find(|other| other.2 != Use::Shared && other.1 == *path);
        check!(Exclusive, clash.is_none(), "s{at} {does} beside {clash:?}");
    }

    pub fn check_agent_may_work(&mut self, at: usize) {
        let session = &self.sessions[at];
        check!(WorktreesMatchRecords, session.is_current(), "s{at} works while it is archived");
        let workspace = &session.header.workspace;
        if workspace.repos.is_empty() || !self.is_with_files(at) {
            return;
        }
        self.check_workspace_is_free(at, "works");
        let tree = self.git.tree(&workspace.path);
        check!(
            WorktreesMatchRecords,
            tree.files.is_some() && !tree.is_half_made,
            "s{at} works in {tree:?}"
        );
        tree.owner = None;
    }

    /// What must hold for a call to delete anything. It also notes whose work a merge builds.
    pub fn check_call(&mut self, id: &OperationId, at: Option<usize>, call: &Call) {
        match call {
            Call::BuildMerge(call) => {
                let files = self.git.tree(&call.checkout.path).files;
                let built = &mut self.audit.operations.entry(id.clone()).or_default().built;
                built.retain(|_| call.onto.is_some());
                built.extend(at.zip(files));
            }
            Call::RemoveWorktree(call) => {
                let mut users = self.users_of(&call.checkout.workspace);
                let is_used = users.any(|user| user.is_current() || user.agents().next().is_some());
                check!(WorktreesMatchRecords, !is_used, "{id} deletes a worktree that is in use");
            }
            Call::DeleteRefs(call) => {
                let session = &self.sessions[at.unwrap()];
                let others = self
                    .users_of(&session.header.workspace.id)
                    .filter(|it| it.header.id != session.header.id);
                let is_free =
                    !session.can_load() && (call.prefixes.len() == 1 || others.count() == 0);
                check!(NoWorkLost, is_free, "{id} deletes refs that a session still has");
            }
            _ => {}
        }
    }

    /// `before` is where the targets were before the operation's call.
    pub fn check_landing(&mut self, id: &OperationId, before: [u64; TARGETS.len()]) {
        let Some(moved) = (0..before.len()).find(|&index| before[index] != self.git.targets[index])
        else {
            return;
        };
        let commit = self.git.targets[moved];
        let is_checked = self.git.settings.check.is_none() || self.git.checked.contains(&commit);
        let kind = self.daemon.coordinator.find(id.as_str()).map(|operation| operation.kind);
        check!(OnlyCheckedLands, kind != Ok(OperationKind::Check), "the check {id} lands {commit}");
        check!(OnlyCheckedLands, is_checked, "{id} lands {commit}, which has not passed");
        let built = self.audit.operations.entry(id.clone()).or_default().built.clone();
        let (mut tip, had) = (before[moved], before.iter().fold(0, |all, tip| all | tip));
        for (at, files) in built {
            if files & !tip != 0 {
                self.check_landed_work(id, at, commit, files & !tip & !had);
                self.seen.extend((tip != before[moved]).then_some(("", "sessions land together")));
            }
            tip |= files;
        }
        check!(OnlyCheckedLands, tip == commit, "{id} lands {commit}, and has built {tip}");
    }

    /// The session has brought the `new` edits, which no target had, into `commit`.
    fn check_landed_work(&mut self, id: &OperationId, at: usize, commit: u64, new: u64) {
        let retracted = self.git.tree(&self.sessions[at].header.workspace.path).retracted;
        let landed = new & retracted;
        check!(RetractedNeverLands, landed == 0, "{id} lands the retracted edits {landed}");
        // A fork of a session at work has a copy of its edits, which is the fork's own to land.
        for SimSession { edits, store, .. } in self.users_of(&self.sessions[at].header.workspace.id)
        {
            let mut unfinished = edits.iter().filter(|it| store.turn(it.0).record.ended.is_none());
            let landed = unfinished.find(|edit| commit & edit.1 != 0);
            check!(OnlyFinishedLands, landed.is_none(), "{id} lands {landed:?}");
        }
        self.audit.operations.entry(id.clone()).or_default().landed.push(at);
        self.check_unattended_landing(id, at, commit);
        if retracted != 0 {
            self.seen.insert(("", "a session lands after a rewind"));
        }
    }

    /// Takes note of a rewind that puts the files back, just before its commit lands.
    pub fn note_retraction(&mut self, at: usize, commit: &Commit) {
        for change in &commit.changes {
            let Change::Event { kind, .. } = change else { continue };
            let EventKind::Rewound { from, through, kept: Some(_) } = **kind else { continue };
            let SimSession { header, store, edits, .. } = &self.sessions[at];
            let taken_back = edits
                .iter()
                .filter(|edit| (from..=through).contains(&edit.0) && !store.turn(edit.0).retracted);
            let (edits, landed) = (taken_back.fold(0, |all, edit| all | edit.1), self.git.landed());
            let earlier = self.sessions[at].edits.iter().filter(|edit| edit.0 < from);
            let staying = earlier.fold(0, |all, edit| all | edit.1) & self.git.kept_edits & !landed;
            let tree = self.git.tree(&header.workspace.path);
            let files = tree.files.unwrap_or_default();
            let lost = tree.standing & staying & !files;
            check!(NoWorkLost, lost == 0, "the rewind drops {lost}, of turns that stand");
            check!(
                RetractedNeverLands,
                files & edits & !landed == 0,
                "the rewind leaves {edits} in {tree:?}"
            );
            tree.retracted |= edits;
            tree.standing &= files;
        }
    }

    /// A command that hangs must not keep a cancel from the store, or a restart would forget it.
    pub fn check_cancel_is_being_stored(&mut self, id: &OperationId) {
        let has_cancel = |record: &Record| !matches!(record, Record::Open(open) if !open.cancelled);
        let is_stored = self.operations.get(id).is_none_or(has_cancel);
        let is_writing = self.daemon.jobs.iter().any(|job| {
            matches!(job, Job::Save(own, _) | Job::Control(Input::Saved(own, _)) if own == id)
        });
        let is_repeat = !self.audit.cancelled.insert(id.clone()) || self.daemon.is_shutting_down;
        let may_have_failed = self.dice.can_strike(Fault::Store);
        check!(
            CancelInterrupts,
            is_stored || is_writing || is_repeat || may_have_failed,
            "the cancel of {id} is in memory only"
        );
    }

    pub fn check_nothing_is_lost(&self) {
        let on_disk =
            self.git.trees.iter().filter_map(|tree| tree.files).fold(0, |all, files| all | files);
        if self.git.kept_edits & !on_disk != 0 {
            let lost = self.git.kept_edits & !self.git.reachable();
            check!(NoWorkLost, lost == 0, "the edits {lost} are nowhere");
        }
    }

    pub fn check_grant(&mut self, at: usize) {
        let demand_of = |session: &SimSession| {
            session.task.as_ref().and_then(|task| task.demand).unwrap_or_default()
        };
        let has_slot = |session: &SimSession| {
            let Demand { turn, is_running, .. } = demand_of(session);
            is_running
                || (turn.is_some() && session.task.as_ref().is_some_and(|task| task.slot == turn))
        };
        let is_delegating = |parent: &SimSession| {
            let with_turn = self.sessions.iter().filter(|child| demand_of(child).turn.is_some());
            with_turn
                .filter_map(|child| child.task.as_ref())
                .any(|task| task.identity.ancestors.contains(&parent.header.id))
        };
        let turn = demand_of(&self.sessions[at]).turn;
        if turn.is_some() && !has_slot(&self.sessions[at]) {
            let holders = || self.sessions.iter().filter(|session| has_slot(session));
            let counted = holders()
                .filter(|session| !demand_of(session).awaits_person && !is_delegating(session))
                .count();
            let limit = self.control_rules.max_running;
            check!(
                WithinMaxRunning,
                counted < limit,
                "s{at} gets a slot while {counted} turns count"
            );
            if holders().count() >= limit {
                let is_lent = holders().any(is_delegating);
                self.seen.insert((
                    "a turn gets the slot of",
                    if is_lent { "its ancestor" } else { "one that waits for a person" },
                ));
            }
        }
        self.sessions[at].task.as_mut().unwrap().slot = turn;
    }

    /// What a client is told of a merge that has ended is what it did.
    pub fn check_reported(&self, operation: &Operation) {
        let (id, has_ended) = (&operation.id, operation.status != OperationStatus::Running);
        check!(
            OperationEndsOnce,
            has_ended == operation.ended_at.is_some(),
            "{operation:?} is not whole"
        );
        let is_stored = self.operations.contains_key(id);
        check!(RecordThenAct, has_ended || is_stored, "{id} is said to be on record, and is not");
        if operation.kind != OperationKind::Merge || !has_ended {
            return;
        }
        let merged =
            || operation.merged.iter().filter(|merged| merged.status == MergeStatus::Merged);
        for commit in merged().map(|merged| commit_named(merged.commit.as_ref().unwrap())) {
            check!(
                OperationEndsOnce,
                commit & !self.git.landed() == 0,
                "{id} has not landed {commit}"
            );
        }
        for &at in self.audit.operations.get(id).iter().flat_map(|progress| &progress.landed) {
            let is_told = merged().any(|merged| merged.session == self.sessions[at].header.id);
            check!(
                OperationEndsOnce,
                is_told,
                "{id} landed s{at}, and says {:?}",
                operation.merged
            );
        }
    }

    pub fn check_ended(&mut self, id: OperationId, name: &'static str, result: Result<()>) {
        if matches!(name, "query" | "measurement") {
            return;
        }
        let is_open = matches!(self.operations.get(&id), Some(Record::Open(_)));
        check!(OperationEndsOnce, !is_open, "{id} has ended, and its record has not");
        let progress = self.audit.operations.entry(id.clone()).or_default();
        check!(
            OperationEndsOnce,
            !std::mem::replace(&mut progress.has_ended, true),
            "{id} ends again"
        );
        self.audit.ended += 1;
        let code = result.as_ref().err().map(|error| error.code);
        let is_refused = matches!(
            code,
            Some(Code::SessionActive | Code::EditRetryInProgress | Code::UnmergedWork)
        );
        let how = match code {
            None => "succeeded:",
            Some(Code::Cancelled) => "cancelled:",
            _ if is_refused => "refused:",
            _ => "failed:",
        };
        self.seen.insert((how, name));
        let Some(session) = progress.at.map(|at| &self.sessions[at]) else { return };
        // A merge or a sync may have done its earlier sessions, or made its fix, and is checked by what it reports.
        // A prune deletes the sessions that it does not spare.
        let has_changed =
            progress.has_changed && !matches!(name, "merge" | "sync" | "creation" | "prune");
        check!(
            RefusalChangesNothing,
            !(is_refused && has_changed),
            "the {name} {id} is refused after a change"
        );
        let is_true = match (name, code) {
            ("archive", None) => !session.is_current(),
            ("archive", Some(_)) => !progress.has_archived,
            ("restore", None) => session.is_current(),
            // An import that cannot end its run stays, to show that run.
            ("creation", Some(_)) => {
                !session.is_stored || session.keepers.iter().any(|keeper| keeper.is_unidentifiable)
            }
            _ => true,
        };
        check!(OperationEndsOnce, is_true, "the store belies {result:?} of the {name} {id}");
    }

    pub fn check_settled(&self) {
        let coordinator = &self.daemon.coordinator;
        check!(
            Settles,
            coordinator.is_at_rest(),
            "{:?} and {:?} are left",
            coordinator.list(false),
            self.waits()
        );
        let waiters: Vec<_> = self.daemon.waiters.iter().map(|waiting| waiting.0).collect();
        check!(CallerAnswered, waiters.is_empty(), "{waiters:?} are never answered");
        for (id, record) in &self.operations {
            check!(
                OperationEndsOnce,
                matches!(record, Record::Ended(_)),
                "{id} is left as {record:?}"
            );
        }
        self.sessions.iter().for_each(SimSession::check_settled);
        for (at, session) in self.sessions.iter().enumerate().filter(|it| it.1.is_current()) {
            let is_held = session.store.session.draft || !session.store.session.needs.is_empty();
            let goal = session.store.session.running_goal().filter(|_| !is_held);
            check!(Settles, goal.is_none(), "s{at} is left with {goal:?}");
            self.check_charges_are_stored(at);
        }
        self.check_worktrees();
        self.check_work_state();
    }

    /// Why each session waits, if it does.
    pub fn waits(&self) -> Vec<Option<ActivityKind>> {
        let activities =
            self.sessions.iter().map(|it| self.daemon.coordinator.activity_of(&it.header.id));
        activities.map(|activity| activity.map(|activity| activity.kind)).collect()
    }

    fn check_worktrees(&self) {
        let half_moved = &self.git.half_moved;
        check!(WorktreesMatchRecords, half_moved.is_empty(), "{half_moved:?} are half written");
        for tree in self.git.trees.iter().filter(|tree| tree.path.starts_with("/worktrees")) {
            let workspace = self.workspaces.iter().find(|workspace| workspace.path == tree.path);
            let Some(workspace) =
                workspace.filter(|workspace| self.users_of(&workspace.id).next().is_some())
            else {
                check!(
                    WorktreesMatchRecords,
                    tree.files.is_none(),
                    "{tree:?} is left, and is nobody's"
                );
                continue;
            };
            let is_in_use = self.users_of(&workspace.id).any(SimSession::is_current);
            let is_whole = tree.files.is_some() && !tree.is_half_made && !workspace.is_archived();
            check!(
                WorktreesMatchRecords,
                is_whole || !is_in_use,
                "{workspace:?} is in use, and is {tree:?}"
            );
            let archived = self
                .git
                .refs
                .get(&refs::shelved(&workspace.id))
                .filter(|_| workspace.is_archived());
            let files = archived.map(|saved| saved.files).or(tree.files).unwrap_or_default();
            let missing = tree.standing & self.git.kept_edits & !files & !self.git.landed();
            check!(NoWorkLost, missing == 0, "{tree:?} lacks the edits {missing}, which stand");
        }
    }

    fn check_work_state(&self) {
        for session in self.sessions.iter().filter(|session| session.is_current()) {
            let id = &session.header.id;
            let met =
                session.store.session.needs.iter().find(|need| self.has_landed(&need.session));
            check!(WorkStateIsTrue, met.is_none(), "{id} waits for {met:?}, which has landed");
            let checkout = self.workspace(&session.header.workspace.id).unwrap().own_worktree();
            let Some(checkout) = checkout.ok().filter(|_| !self.audit.has_failed_to_measure) else {
                continue;
            };
            let watched = self.daemon.coordinator.worktrees_of(&session.header.placement.key);
            let watched = watched
                .into_iter()
                .find(|watched| watched.checkout.workspace == checkout.workspace);
            let shown = watched
                .and_then(|watched| watched.measured)
                .map(|measured| measured.measurement.paths.clone());
            let unlanded = self.git.work(&checkout).unwrap().files & !self.git.targets[0];
            let is_true = shown.as_ref().is_some_and(|shown| {
                shown.first() == (unlanded != 0).then(|| name_of(unlanded)).as_ref()
            });
            check!(
                WorkStateIsTrue,
                is_true,
                "{id} has the unlanded edits {unlanded}, and shows {shown:?}"
            );
            check!(
                WorkStateIsTrue,
                !checkout.landed || unlanded == 0,
                "{id} is marked as landed, and has {unlanded}"
            );
        }
    }
}
