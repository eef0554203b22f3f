//! The queue for `max_running`, and the launches that wait in it.
//!
//! A launch gets its workspace and its slot in the same step, so it never holds one while it waits
//! for the other. A turn does not count while it waits for a person, or while a descendant has a
//! turn. When that is over it goes on at once, and no new turn starts until there is room again.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    Coordinator, Effect,
    claims::{Claim, Holder},
    workspace::Mode,
};
use crate::{
    lifecycle::{Demand, Ticket},
    model::{Activity, ActivityKind, SessionId, Time},
};

/// Who a session is, as far as that matters here.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Identity {
    pub id: SessionId,
    pub name: String,
    pub workspace: String,
    /// The key of its placement.
    pub placement: String,
    pub ancestors: Vec<SessionId>,
}

#[derive(Debug)]
pub(super) struct Entry {
    pub identity: Identity,
    pub demand: Demand,
    /// The launch that has been let in.
    pub granted: Option<Ticket>,
    /// The turn that has been given a slot.
    slot: Option<u32>,
    /// Its position in the queue.
    arrival: u64,
    /// Why its launch waits.
    pub waiting: Option<Activity>,
    /// Since when its run's node has not answered.
    pub unreachable_since: Option<Time>,
}

impl Entry {
    fn has_slot(&self) -> bool {
        self.demand.is_running || (self.slot.is_some() && self.slot == self.demand.turn)
    }

    fn waiting_launch(&self) -> Option<Ticket> {
        self.demand.launch.filter(|_| self.granted.is_none())
    }
}

#[derive(Debug, Default)]
pub(super) struct Scheduler {
    /// Only the sessions that demand something.
    pub sessions: BTreeMap<SessionId, Entry>,
    arrivals: u64,
}

impl Scheduler {
    pub fn slots_in_use(&self) -> usize {
        let with_turn = self.sessions.values().filter(|entry| entry.demand.turn.is_some());
        let delegating: BTreeSet<_> =
            with_turn.flat_map(|entry| &entry.identity.ancestors).collect();
        let counts = |entry: &&Entry| {
            entry.has_slot()
                && !entry.demand.awaits_person
                && !delegating.contains(&entry.identity.id)
        };
        self.sessions.values().filter(counts).count()
    }
}

impl Coordinator {
    pub(super) fn on_demand(&mut self, identity: Identity, demand: Demand) {
        let (id, holder) = (identity.id.clone(), Holder::Session(identity.id.clone()));
        self.claims.loading.retain(|loading| *loading != id);
        let Scheduler { sessions, arrivals } = &mut self.scheduler;
        let entry = sessions.entry(id.clone()).or_insert_with(|| Entry {
            identity,
            demand: Demand::default(),
            granted: None,
            slot: None,
            arrival: 0,
            waiting: None,
            unreachable_since: None,
        });
        let former = std::mem::replace(&mut entry.demand, demand);
        if former.is_unreachable != demand.is_unreachable {
            entry.unreachable_since = demand.is_unreachable.then_some(self.now);
            self.effects.push(Effect::Changed(id.clone()));
        }
        entry.granted.take_if(|granted| Some(*granted) != demand.launch);
        // A turn that has to launch again keeps its position.
        if former.turn != demand.turn || (demand.turn.is_none() && former.launch != demand.launch) {
            *arrivals += 1;
            (entry.arrival, entry.slot) = (*arrivals, None);
        }
        let held = [
            (Mode::Launch, entry.granted.is_some()),
            (Mode::Turn, demand.is_running),
            (Mode::Unsaved, demand.is_unsaved),
        ];
        for (mode, is_held) in held {
            let claim = Claim::Workspace(entry.identity.workspace.clone(), mode);
            match is_held {
                true => self.claims.hold(&holder, &claim),
                false => self.claims.release(&holder, &claim),
            }
        }
        if entry.waiting_launch().is_none() && entry.waiting.take().is_some() {
            self.effects.push(Effect::Changed(id.clone()));
        }
        if demand == Demand::default() {
            sessions.remove(&id);
        }
        if former.launch.is_some() && former.launch != demand.launch {
            self.cancel_work_for_launch(&id, demand.launch.is_some());
        }
    }

    /// Lets in every launch that can go, oldest first. Says whether there was one.
    pub(super) fn admit_launches(&mut self) -> bool {
        let waiting = self.scheduler.sessions.values();
        let mut waiting: Vec<_> = waiting
            .filter_map(|entry| {
                Some((entry.arrival, entry.identity.id.clone(), entry.waiting_launch()?))
            })
            .collect();
        if waiting.is_empty() || self.is_shutting_down {
            return false;
        }
        waiting.sort_by_key(|launch| launch.0);
        let mut in_use = self.scheduler.slots_in_use();
        let mut admitted_any = false;
        for (_, id, ticket) in waiting {
            let entry = &self.scheduler.sessions[&id];
            let needs_slot = entry.demand.turn.is_some() && !entry.has_slot();
            let workspace = entry.identity.workspace.clone();
            let waiting = match self.claims.launch_blocker(&workspace, &id) {
                Some(holder) => Some(self.waiting_for(ActivityKind::AwaitingWorkspace, holder)),
                None if needs_slot && in_use >= self.rules.max_running => {
                    let limit = self.rules.max_running;
                    let message = format!("waiting for a slot: `max_running` is {limit}");
                    Some(self.activity(ActivityKind::AwaitingSlot, message, None))
                }
                None => None,
            };
            let Some(entry) = self.scheduler.sessions.get_mut(&id) else { continue };
            if waiting.is_none() {
                (entry.granted, entry.slot) = (Some(ticket), entry.demand.turn);
                self.claims
                    .hold(&Holder::Session(id.clone()), &Claim::Workspace(workspace, Mode::Launch));
                self.effects.push(Effect::Grant(id.clone(), ticket));
                in_use += usize::from(needs_slot);
                admitted_any = true;
            }
            if super::activity::replace(&mut entry.waiting, waiting) {
                self.effects.push(Effect::Changed(id));
            }
        }
        admitted_any
    }
}
