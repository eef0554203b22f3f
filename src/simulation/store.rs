//! One session's rows, with the semantics and constraints of the SQLite store.

use std::{collections::BTreeSet, sync::Arc};

use crate::model::{
    Charge, Cleanup, Context, EventKind, Prompt, Time,
    record::{
        Change, Commit, LaunchOutcome, Proposal, RunRecord, SessionRecord, Snapshot, TurnRecord,
    },
};

#[derive(Clone)]
pub struct TurnRow {
    pub record: TurnRecord,
    pub prompt: Arc<Prompt>,
    pub key: Option<String>,
    pub retracted: bool,
}

/// What may be in the transcript only once.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Once {
    Prompt(u32),
    TurnStarted(Option<u32>),
    TurnEnded(Option<u32>),
    RunStarted(u32),
    RunEnded(u32),
    Text(String),
    Asked(String),
    Answered(String),
    Questioned(String),
    Responded(String),
    Rewound(u32),
    Commented(String),
}

#[derive(Clone, Default)]
pub struct Store {
    pub session: SessionRecord,
    pub context: Context,
    pub turns: Vec<TurnRow>,
    pub runs: Vec<RunRecord>,
    pub launches: Vec<Option<LaunchOutcome>>,
    pub events: BTreeSet<Once>,
    /// The approvals that are about hosts, and the connections that their answers still allow.
    about_hosts: Vec<String>,
    pub passages: u32,
    /// The notices that say of a run that its last output may be missing.
    pub given_up: Vec<String>,
    pub used: Charge,
    pub busy: bool,
    pub updated_at: Time,
    pub archived_at: Option<Time>,
    pub removed_at: Option<Time>,
    /// The open run and its highest order, as of the last synced commit.
    pub synced: Option<(u32, u64)>,
    checkpoint: Option<Arc<str>>,
}

impl Store {
    pub fn snapshot(&self) -> Snapshot {
        let with_checkpoint =
            |run: &RunRecord| RunRecord { checkpoint: self.checkpoint.clone(), ..run.clone() };
        Snapshot {
            session: self.session.clone(),
            context: self.context.clone(),
            turns: self.open_turns().cloned().collect(),
            run: self.open_run().map(with_checkpoint),
            archived: self.archived_at.is_some(),
        }
    }

    pub fn turn(&self, number: u32) -> &TurnRow {
        &self.turns[number as usize - 1]
    }

    pub fn open_turns(&self) -> impl Iterator<Item = &TurnRecord> {
        self.turns.iter().map(|row| &row.record).filter(|turn| turn.ended.is_none())
    }

    pub fn open_run(&self) -> Option<&RunRecord> {
        self.runs.last().filter(|run| run.run.ended_at.is_none())
    }

    /// Whether its queued turns wait for a person.
    pub fn is_held(&self) -> bool {
        let SessionRecord { draft, pause, needs, .. } = &self.session;
        self.is_quarantined() || *draft || pause.is_some() || !needs.is_empty()
    }

    pub fn is_quarantined(&self) -> bool {
        self.open_run().is_some_and(|run| run.run.cleanup == Cleanup::Quarantined)
    }

    /// The turns that were `withdrawn` by number may end out of order.
    pub fn apply(&mut self, commit: Commit, withdrawn: &[u32]) -> bool {
        if commit.changes.iter().any(|change| matches!(change, Change::Event { .. })) {
            self.updated_at = commit.at;
        }
        commit.changes.into_iter().for_each(|change| self.change(change, withdrawn));
        let granted = commit.proposal.is_some_and(|proposal| self.propose(proposal));
        self.busy = commit.busy;
        if commit.sync {
            self.synced = self.open_run().map(|run| (run.run.number, run.orders));
        }
        granted
    }

    fn change(&mut self, change: Change, withdrawn: &[u32]) {
        match change {
            Change::Session(session) => self.session = *session,
            Change::Turn(turn) => self.put_turn(*turn, withdrawn),
            Change::AgentTurn(turn) => self.add_turn(*turn, Arc::default(), None),
            Change::Run(run) => self.put_run(*run),
            Change::Checkpoint { run, checkpoint } => {
                if self.open_run().is_some_and(|open| open.run.number == run) {
                    self.checkpoint = Some(checkpoint);
                }
            }
            Change::Claim { launch, .. } => {
                self.launches.push(None);
                let is_next = launch as usize == self.launches.len();
                check!(LaunchResolvedOnce, is_next, "launch {launch} is claimed out of turn");
            }
            Change::Resolve { launch, outcome } => {
                let former = self.launches[launch as usize - 1].replace(outcome);
                check!(LaunchResolvedOnce, former.is_none(), "launch {launch} is resolved again");
            }
            Change::Event { turn, kind } => self.append_event(turn, &kind),
            Change::Retract { from, through } => {
                for row in &mut self.turns[from as usize - 1..through as usize] {
                    row.retracted |= row.record.steer.is_none_or(|steer| steer.into >= from);
                }
                let overtaken = self.turns.len() > through as usize;
                check!(RetractedNeverLands, !overtaken, "a turn was accepted during the rewind");
            }
            Change::Charge(charge) => self.used += charge,
            Change::Tool { .. } | Change::Agent(_) | Change::Announce(_) | Change::Quota(_) => {}
            Change::ShowPrompt { turn } => self.append(Once::Prompt(turn)),
        }
    }

    fn append_event(&mut self, turn: Option<u32>, kind: &EventKind) {
        match kind {
            EventKind::ApprovalRequested(approval) if approval.host.is_some() => {
                self.about_hosts.push(approval.id.clone())
            }
            EventKind::ApprovalAnswered { id, option: Some(option), by }
                if self.about_hosts.contains(id) =>
            {
                check!(OnlyPersonAllowsHost, by == "person", "approval {id} is answered by {by}");
                self.passages += u32::from(option.kind == crate::model::OptionKind::AllowOnce);
            }
            EventKind::Notice { code, message } if code == "output_given_up" => {
                self.given_up.push(message.clone())
            }
            _ => {}
        }
        self.append(match kind {
            EventKind::TurnStarted => Once::TurnStarted(turn),
            EventKind::TurnEnded { .. } => Once::TurnEnded(turn),
            EventKind::RunStarted { run } => Once::RunStarted(*run),
            EventKind::Text { text } => Once::Text(text.clone()),
            EventKind::ApprovalRequested(approval) => Once::Asked(approval.id.clone()),
            EventKind::ApprovalAnswered { id, .. } => Once::Answered(id.clone()),
            EventKind::QuestionAsked(question) => Once::Questioned(question.id.clone()),
            EventKind::QuestionAnswered { id, .. } => Once::Responded(id.clone()),
            EventKind::Rewound { from, .. } => Once::Rewound(*from),
            _ => return,
        })
    }

    fn propose(&mut self, proposal: Proposal) -> bool {
        match proposal {
            Proposal::Accept { turn, prompt, key, session } => {
                if key.is_some() && self.turns.iter().any(|row| row.key == key) {
                    return false;
                }
                let prompt = prompt.unwrap_or_else(|| {
                    self.turn(turn.retry_of.expect("a prompt or a turn to retry")).prompt.clone()
                });
                self.add_turn(*turn, prompt, key);
                self.session = *session;
            }
            Proposal::Confirm { run, .. } => {
                self.append(Once::RunEnded(run.run.number));
                self.put_run(*run);
            }
            Proposal::Swap(swap) if swap.expected != self.context => return false,
            Proposal::Swap(swap) => self.context = swap.replacement,
        }
        true
    }

    fn append(&mut self, event: Once) {
        check!(EventStoredOnce, !self.events.contains(&event), "{event:?} is stored again");
        self.events.insert(event);
    }

    pub fn add_turn(&mut self, record: TurnRecord, prompt: Arc<Prompt>, key: Option<String>) {
        let number = record.number;
        self.turns.push(TurnRow { record, prompt, key, retracted: false });
        check!(TurnEndsOnce, number as usize == self.turns.len(), "turn {number} is misnumbered");
    }

    fn put_turn(&mut self, turn: TurnRecord, withdrawn: &[u32]) {
        let number = turn.number;
        let has_ended = self.turn(number).record.ended.is_some();
        check!(TurnEndsOnce, !has_ended, "turn {number} changes after its end");
        let may_overtake = turn.retry_of.is_some()
            || turn.ahead_of.is_some()
            || turn.is_steered()
            || withdrawn.contains(&number);
        if turn.ended.is_some() && !may_overtake {
            let overtakes = self.open_turns().any(|it| it.number < number && !it.is_steered());
            check!(TurnEndsOnce, !overtakes, "turn {number} ends before an earlier one");
        }
        let row = &mut self.turns[number as usize - 1];
        row.key.take_if(|_| turn.frees_key());
        row.record = turn;
    }

    fn put_run(&mut self, record: RunRecord) {
        let number = record.run.number;
        match self.open_run().map(|open| open.run.number) {
            Some(open) => {
                check!(OneRun, open == number, "run {number} is stored while {open} is open");
                self.runs.pop();
            }
            None => {
                let is_new = self.runs.iter().all(|run| run.run.number < number);
                check!(OneRun, is_new, "run {number} changes after its end");
                self.checkpoint = None;
            }
        }
        self.runs.push(record);
    }
}
