//! The workspace machine: who may touch one workspace's checkouts now, and who is next.
//!
//! Sessions and operations ask for a [`Mode`], and are admitted, queued or refused. [`Mode::waits_for`]
//! is the whole policy. A mode covers every checkout of the workspace at once.

use serde::{Deserialize, Serialize};

use super::claims::{Holder, Verdict};

/// A way of using a workspace.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Mode {
    /// A session is starting a run, or handing it a prompt.
    Launch,
    /// An agent is at work.
    Turn,
    /// A turn has ended, and its checkpoint is not on record yet.
    Unsaved,
    /// A checkpoint is being saved or committed.
    Save,
    /// The repository's set-up is running.
    SetUp,
    /// The work is being forked or pushed.
    Read,
    /// The work is being measured in the background. It holds nobody up: whoever would make the
    /// measurement wrong ends it.
    Measure,
    /// Merge, rewind, archive or restore: nobody else may use the files.
    Exclusive,
    /// No launch may begin.
    Disconnect,
    /// A session is joining or leaving the workspace.
    Members,
    /// A service is being started or stopped.
    Services,
    /// The workspace is being given a place on its node, or is leaving one.
    Place,
    /// The workspace's record is being read and written back.
    Record,
}

impl Mode {
    /// Whether a request for this mode has to wait while `held` is held.
    fn waits_for(self, held: Self) -> bool {
        use Mode::*;
        match self {
            Turn | Unsaved => false,
            Launch => matches!(held, Unsaved | Exclusive | Disconnect),
            Save => matches!(held, Save | Exclusive),
            SetUp => matches!(held, SetUp | Exclusive),
            Read => matches!(held, Unsaved | Save | Exclusive),
            Measure => matches!(held, Launch | Turn | Save | SetUp | Exclusive),
            Exclusive => matches!(held, Launch | Turn | Unsaved | Save | SetUp | Read | Exclusive),
            Disconnect => matches!(held, Launch | Unsaved | Save),
            Members | Services | Place | Record => held == self,
        }
    }

    /// A save or a set-up is part of a launch or a turn that is inside already. If it queued behind
    /// a request that waits for that launch, neither would ever go on.
    fn overtakes(self, queued: Self) -> bool {
        matches!(self, Self::Save | Self::SetUp) && queued != self
    }
}

#[derive(Debug, Default)]
pub(super) struct WorkspaceMachine {
    holders: Vec<(Holder, Mode)>,
    /// Oldest first. Launches are not in it: they wait in the scheduler's queue.
    queue: Vec<(Holder, Mode)>,
}

impl WorkspaceMachine {
    /// Asking again is how a queued holder learns that it is admitted.
    pub fn request(&mut self, holder: &Holder, mode: Mode) -> Verdict {
        let refusal = match mode {
            // A turn can last for hours, and what it leaves is not what the caller has seen.
            Mode::Exclusive => self.holders_of(Mode::Turn).next(),
            Mode::Measure => self.blocker(holder, mode),
            _ => None,
        };
        if let Some(busy) = refusal.cloned() {
            self.release(holder, mode);
            return Verdict::Refused(busy);
        }
        if let Some(blocker) = self.blocker(holder, mode).cloned() {
            self.enqueue(holder, mode);
            return Verdict::Queued(blocker);
        }
        self.hold(holder, mode);
        Verdict::Admitted
    }

    pub fn enqueue(&mut self, holder: &Holder, mode: Mode) {
        if !self.queue.iter().any(|entry| is(entry, holder, mode)) {
            self.queue.push((holder.clone(), mode));
        }
    }

    /// Takes note of a use that is a fact already, such as a turn that was adopted after a restart.
    pub fn hold(&mut self, holder: &Holder, mode: Mode) {
        self.release(holder, mode);
        self.holders.push((holder.clone(), mode));
    }

    /// Ends a hold, or withdraws a request.
    pub fn release(&mut self, holder: &Holder, mode: Mode) {
        self.holders.retain(|entry| !is(entry, holder, mode));
        self.queue.retain(|entry| !is(entry, holder, mode));
    }

    /// Who keeps `holder` from being admitted now.
    pub fn blocker(&self, holder: &Holder, mode: Mode) -> Option<&Holder> {
        // A running turn that needs a new run goes first, since those in the queue wait for it.
        let is_inside = self.holders.iter().any(|entry| is(entry, holder, Mode::Turn));
        let ahead = self.queue.iter().take_while(|entry| !is(entry, holder, mode));
        let ahead = ahead.filter(|entry| !is_inside && !mode.overtakes(entry.1));
        let blocking = self.holders.iter().chain(ahead).find(|entry| mode.waits_for(entry.1));
        blocking.map(|entry| &entry.0)
    }

    pub fn holders_of(&self, mode: Mode) -> impl Iterator<Item = &Holder> {
        self.holders.iter().filter(move |entry| entry.1 == mode).map(|entry| &entry.0)
    }

    /// Whether the files may have changed under a measurement.
    pub fn spoils_measurement(&self) -> bool {
        self.holders.iter().any(|entry| Mode::Measure.waits_for(entry.1))
    }

    pub fn is_idle(&self) -> bool {
        self.holders.is_empty() && self.queue.is_empty()
    }
}

fn is(entry: &(Holder, Mode), holder: &Holder, mode: Mode) -> bool {
    entry.1 == mode && entry.0 == *holder
}
