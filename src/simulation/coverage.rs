//! The situations that the schedules must reach, or their passing would show little.

use std::fmt;

use super::{
    store::Store,
    world::{SimSession, World},
};
use crate::{
    lifecycle::{Machine, probes::Probe},
    model::{
        ActivityKind, Cleanup, Code, GoalStatus, Operation, TurnOrigin, TurnStatus,
        record::LaunchOutcome,
    },
};

type WorldProbe = (&'static str, fn(&World) -> bool);
type StoreProbe = (&'static str, fn(&Store) -> bool);

/// Looked for after every move.
const IN_THE_WORLD: &[WorldProbe] = &[
    ("a turn waits for a slot", |world| world.waits().contains(&Some(ActivityKind::AwaitingSlot))),
    ("a session waits for its workspace", |world| {
        world.waits().contains(&Some(ActivityKind::AwaitingWorkspace))
    }),
    ("an operation waits for another", |world| {
        world.waits().contains(&Some(ActivityKind::AwaitingOperation))
    }),
    ("a session waits for its node", |world| {
        world.waits().contains(&Some(ActivityKind::NodeUnreachable))
    }),
    ("an agent works on behind a cut link", |world| {
        let is_cut_off =
            |it: &SimSession| it.keepers.last().is_some_and(|it| world.far.cuts_off(it));
        world.sessions.iter().any(|it| it.turn_at_work().is_some() && is_cut_off(it))
    }),
    ("an operation retries a step", |world| world.waits().contains(&Some(ActivityKind::Retrying))),
    ("two agents work in one workspace", |world| {
        let at_work = || world.sessions.iter().filter(|session| session.turn_at_work().is_some());
        let shares = |one: &SimSession| {
            at_work().filter(|other| other.header.workspace.id == one.header.workspace.id).count()
                > 1
        };
        at_work().any(shares)
    }),
    ("an agent goes back to work during a merge", |world| {
        let operations = world.daemon.coordinator.list(false);
        let is_checking = |it: &Operation| {
            it.activity.as_ref().is_some_and(|it| it.kind == ActivityKind::Checking)
        };
        operations.iter().any(is_checking)
            && world.sessions.iter().any(|it| it.own_turn().is_some())
    }),
    ("a schedule cleans up a session", |world| {
        let operations = world.daemon.coordinator.list(false);
        operations.iter().filter_map(|it| it.key.as_ref()).any(|key| key.ends_with("/remove"))
    }),
    ("two merges check at once", |world| {
        let operations = world.daemon.coordinator.list(false);
        let activities = operations.iter().filter_map(|operation| operation.activity.as_ref());
        activities.filter(|activity| activity.kind == ActivityKind::Checking).count() > 1
    }),
];

/// Looked for at the end of a schedule.
const IN_A_STORE: &[StoreProbe] = &[
    ("a run is reused", |store| store.launches.contains(&Some(LaunchOutcome::Reused))),
    ("a quarantined run is forgotten", |store| {
        let mut runs = store.runs.iter().map(|record| &record.run);
        runs.any(|run| run.cleanup == Cleanup::Quarantined && run.ended_at.is_some())
    }),
    ("a context is swapped", |store| !store.context.is_empty()),
    ("an overlay is lost", |store| ended_with(store, Code::OverlayLost)),
    ("a resume is refused", |store| ended_with(store, Code::ResumeFailed)),
    ("a setting is refused", |store| ended_with(store, Code::InvalidRequest)),
    ("a start times out", |store| ended_with(store, Code::StartTimeout)),
    ("a turn times out", |store| ended_with(store, Code::TimedOut)),
    ("a run uses too much memory", |store| ended_with(store, Code::MemoryLimit)),
    ("an agent exits in a turn", |store| ended_with(store, Code::AgentExited)),
    ("a fence refuses a delivery", |store| ended_with(store, Code::EditRetryInProgress)),
    ("a release cancels an admission", |store| ended_with(store, Code::RuntimeAdmissionCancelled)),
    ("a stricter policy ends a turn", |store| ended_with(store, Code::PolicyChanged)),
    ("a prompt is steered", |store| steering_ended(store, TurnStatus::Completed)),
    ("a steered prompt gets no word", |store| steering_ended(store, TurnStatus::Interrupted)),
    ("the agent's own turn completes", |store| own_turn_ended(store, TurnStatus::Completed)),
    ("the agent's own turn is cancelled", |store| own_turn_ended(store, TurnStatus::Cancelled)),
    ("a budget ends a turn", |store| ended_with(store, Code::BudgetReached)),
    ("a goal is met in a later round", |store| goal_is(store, GoalStatus::Met, 2)),
    ("a goal is exhausted", |store| goal_is(store, GoalStatus::Exhausted, 2)),
    ("a goal is stuck", |store| goal_is(store, GoalStatus::Stuck, 2)),
    ("a goal is cancelled", |store| goal_is(store, GoalStatus::Cancelled, 2)),
    ("a set-up fails a turn", |store| ended_with(store, Code::SetupFailed)),
];

/// What the world notes as it happens: the start of a sentence, and each of its endings.
const SEEN: &[(&str, &[&str])] = &[
    (
        "",
        &[
            "a power cut drops a commit",
            "a command that hangs is interrupted",
            "a command is sent over a half-open link",
            "a lost pod takes a turn's edit with it",
            "a run is given up with its node",
            "a follow-up takes a conversation over",
            "a session lands after a rewind",
            "sessions land together",
            "a merge moves another worktree's branch",
            "a stranger's comment is accepted",
            "a goal's work lands",
            "the best attempt lands",
        ],
    ),
    ("a turn gets the slot of", &["its ancestor", "one that waits for a person"]),
    (
        "succeeded:",
        &[
            "creation",
            "set-up",
            "checkpoint",
            "merge",
            "push",
            "rewind",
            "archive",
            "restore",
            "prune",
            "unblocking",
            "sync",
            "description",
            "pull request",
            "watch",
            "goal",
            "review",
            "attempts",
            "pick",
            "provisioning",
            "move",
            "upkeep of a node",
        ],
    ),
    (
        "failed:",
        &[
            "provisioning",
            "move",
            "creation",
            "set-up",
            "merge",
            "push",
            "rewind",
            "archive",
            "restore",
        ],
    ),
    (
        "cancelled:",
        &[
            "creation",
            "set-up",
            "checkpoint",
            "merge",
            "push",
            "rewind",
            "archive",
            "restore",
            "prune",
        ],
    ),
    ("refused:", &["merge", "rewind", "archive"]),
    (
        "a step is",
        &[
            "reading the files to fork",
            "looking for its files",
            "looking for services",
            "giving up the run",
            "freeing its place",
            "undoing the creation",
            "reading the conversation",
            "committing the turn",
            "running the checkpointer",
            "running the set-up for the check",
            "waiting for the agent's fix",
            "cancelling the fix",
            "undoing the rewind",
            "sending the prompt",
            "deleting its branch",
            "removing the half-made worktree",
            "bringing in the work that it waited for",
            "beginning a merge in the worktree",
            "reading the logs",
            "merging the pull request",
            "fetching the merge",
            "looking for its children",
        ],
    ),
    (
        "a restart finds",
        &[
            "making the worktree",
            "storing the session",
            "running the set-up",
            "running the check",
            "moving the target",
            "moving the worktree on to the target",
            "waiting for the agent's fix",
            "putting the files back",
            "retracting the turns",
            "sending the prompt",
            "saving its files",
            "deleting its worktree",
            "making the worktree again",
            "deleting its refs",
            "moving the branch",
            "opening the pull request",
            "starting the reviewer",
            "waiting for the reviewer",
            "landing the work",
            "starting a session",
        ],
    ),
];

fn ended_with(store: &Store, code: Code) -> bool {
    let endings = store.turns.iter().filter_map(|row| row.record.ended.as_ref());
    endings.filter_map(|ended| ended.0.error.as_ref()).any(|error| error.code == code)
}

fn goal_is(store: &Store, status: GoalStatus, round: u32) -> bool {
    store
        .session
        .goal
        .as_ref()
        .is_some_and(|it| it.shown.status == status && it.shown.round >= round)
}

fn steering_ended(store: &Store, status: TurnStatus) -> bool {
    store.turns.iter().any(|row| row.record.is_steered() && row.record.status() == status)
}

fn own_turn_ended(store: &Store, status: TurnStatus) -> bool {
    let mut turns = store.turns.iter().map(|row| &row.record);
    turns.any(|turn| turn.origin == TurnOrigin::Agent && turn.status() == status)
}

/// What has not been reached yet, and how much has run.
pub struct Coverage {
    in_a_machine: Vec<Probe>,
    in_the_world: Vec<WorldProbe>,
    in_a_store: Vec<StoreProbe>,
    unseen: Vec<(&'static str, &'static str)>,
    pub schedules: u64,
    steps: u64,
    crashes: u64,
    deliveries: usize,
    operations: u64,
}

impl Coverage {
    pub fn new() -> Self {
        Self {
            in_a_machine: Machine::PROBES.into(),
            in_the_world: IN_THE_WORLD.into(),
            in_a_store: IN_A_STORE.into(),
            unseen: SEEN
                .iter()
                .flat_map(|(start, ends)| ends.iter().map(|end| (*start, *end)))
                .collect(),
            schedules: 0,
            steps: 0,
            crashes: 0,
            deliveries: 0,
            operations: 0,
        }
    }

    pub fn observe(&mut self, world: &World) {
        self.in_the_world.retain(|probe| !probe.1(world));
        for task in world.sessions.iter().filter_map(|session| session.task.as_ref()) {
            self.in_a_machine.retain(|probe| !probe.1(&task.machine));
        }
    }

    pub fn count(&mut self, world: &World) {
        self.unseen.retain(|sentence| !world.seen.contains(sentence));
        for session in &world.sessions {
            self.in_a_store.retain(|probe| !probe.1(&session.store));
            self.deliveries += session.delivered.len();
        }
        self.schedules += 1;
        self.steps += world.steps;
        self.crashes += world.crashes;
        self.operations += world.audit.ended;
    }

    pub fn merge(mut self, other: Self) -> Self {
        let unreached = other.unreached();
        let is_unreached = |name: &str| unreached.iter().any(|other| other == name);
        self.in_a_machine.retain(|probe| is_unreached(probe.0));
        self.in_the_world.retain(|probe| is_unreached(probe.0));
        self.in_a_store.retain(|probe| is_unreached(probe.0));
        self.unseen.retain(|sentence| other.unseen.contains(sentence));
        self.schedules += other.schedules;
        self.steps += other.steps;
        self.crashes += other.crashes;
        self.deliveries += other.deliveries;
        self.operations += other.operations;
        self
    }

    pub fn unreached(&self) -> Vec<String> {
        let probes = (self.in_a_machine.iter().map(|probe| probe.0))
            .chain(self.in_the_world.iter().map(|probe| probe.0))
            .chain(self.in_a_store.iter().map(|probe| probe.0));
        let unseen = self.unseen.iter().map(|(start, end)| format!("{start} {end}"));
        probes.map(str::to_owned).chain(unseen).collect()
    }
}

impl fmt::Display for Coverage {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { schedules, steps, crashes, deliveries, operations, .. } = self;
        write!(
            formatter,
            "{schedules} schedules, {steps} steps, {crashes} crashes, {deliveries} deliveries, {operations} operations"
        )
    }
}
