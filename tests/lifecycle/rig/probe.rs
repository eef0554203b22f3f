//! What the wrapped ports have seen, and what they are to do next.

use std::sync::{Arc, Mutex, MutexGuard, Weak};

use hostler::{
    Error, Result,
    driver::Opening,
    model::{Code, EventKind, Prepared, SessionId, record::LaunchOutcome},
    prepare::{Launch, Spent},
};
use tokio::sync::{oneshot, watch};

/// A place in a port where a call can be counted, failed or held.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Point {
    Header,
    Snapshot,
    Transcript,
    /// Any other read of one session.
    Read,
    /// A commit that is none of the three below.
    Commit,
    Accept,
    Confirm,
    Swap,
    Prepare,
    CleanUp,
    Reserve,
    Open,
    Attach,
    /// Of a prompt.
    HandOff,
    Close,
    Checkpoint,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Fault {
    Fail(&'static str),
    Panic,
    /// A commit leaves out its proposal; a snapshot has a run whose identity is unusable.
    Mangle,
}

/// Holds one call until it is dropped.
pub struct Hold {
    reached: watch::Receiver<bool>,
    verdict: oneshot::Sender<Fault>,
}

impl Hold {
    pub async fn reached(&self) {
        self.reached.clone().wait_for(|reached| *reached).await.unwrap();
    }

    pub fn release(self) {}

    pub fn end_with(self, fault: Fault) {
        let _ = self.verdict.send(fault);
    }
}

struct Trap {
    point: Point,
    reached: watch::Sender<bool>,
    verdict: oneshot::Receiver<Fault>,
}

#[derive(Default)]
pub struct Seen {
    pub calls: Vec<Point>,
    /// The preparations that succeeded.
    pub prepared: Vec<Launch>,
    pub spent: Vec<Spent>,
    pub opened: Vec<(SessionId, Prepared, Opening)>,
    pub outcomes: Vec<LaunchOutcome>,
    /// The runs whose handles the host holds.
    pub owned: Vec<u32>,
    /// The host's own copies of the events that it has committed.
    pub events: Vec<Weak<EventKind>>,
    traps: Vec<Trap>,
}

#[derive(Clone, Default)]
pub struct Probe(Arc<Mutex<Seen>>);

impl Probe {
    pub fn seen(&self) -> MutexGuard<'_, Seen> {
        self.0.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }

    pub fn count(&self, point: Point) -> usize {
        self.seen().calls.iter().filter(|call| **call == point).count()
    }

    pub fn reset_counts(&self) {
        self.seen().calls.clear();
    }

    pub fn last_outcome(&self) -> LaunchOutcome {
        *self.seen().outcomes.last().unwrap()
    }

    pub fn last_open(&self) -> (Prepared, Opening) {
        let (_, prepared, opening) = self.seen().opened.last().unwrap().clone();
        (prepared, opening)
    }

    /// Holds the next call at `point` that nothing else is waiting for.
    pub fn hold(&self, point: Point) -> Hold {
        let ((arrived, reached), (verdict, decided)) = (watch::channel(false), oneshot::channel());
        self.seen().traps.push(Trap { point, reached: arrived, verdict: decided });
        Hold { reached, verdict }
    }

    pub fn inject(&self, point: Point, fault: Fault) {
        self.hold(point).end_with(fault);
    }

    /// Called by a port. Says whether to mangle the call.
    pub async fn pass(&self, point: Point) -> Result<bool> {
        let trap = {
            let mut seen = self.seen();
            seen.calls.push(point);
            seen.traps.extract_if(.., |trap| trap.point == point).next()
        };
        let Some(trap) = trap else { return Ok(false) };
        trap.reached.send_replace(true);
        match trap.verdict.await {
            Ok(Fault::Fail(message)) => Err(Error::new(Code::Internal, message)),
            Ok(Fault::Panic) => panic!("{point:?} was told to panic"),
            Ok(Fault::Mangle) => Ok(true),
            Err(_) => Ok(false),
        }
    }
}
