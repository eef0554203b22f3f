//! Looking at a run's terminal, and typing into it.

use std::{
    collections::HashMap,
    sync::{
        Arc, Mutex, MutexGuard, OnceLock, Weak,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use tokio::sync::broadcast::{self, error::RecvError};
use tokio_util::task::{TaskTracker, task_tracker::TaskTrackerToken};

use super::{Setup, screen::Screen};
use crate::{
    driver::Message,
    keeper::Link,
    model::{Code, Error, Result, SessionId},
    os::lock,
};

/// Viewers get output in chunks of at most this size.
const CHUNK_BYTES: usize = 64 * 1024;
/// A viewer that is further behind than this many chunks gets the screen afresh.
const BEHIND_CHUNKS: usize = 256;
/// Each cell takes memory, so a terminal is no larger than this.
const LARGEST: (u16, u16) = (500, 1000);

/// What a terminal run's pump shares with those who send to it and look at it.
pub struct SharedTerminal {
    pub(super) setup: Setup,
    screen: Mutex<Screen>,
    /// None marks the end of the run.
    output: broadcast::Sender<Option<Arc<[u8]>>>,
    link: Option<Arc<Link>>,
    pub(super) has_started: AtomicBool,
    /// Set at the end of the run: whether the program left by itself.
    exited: Arc<OnceLock<bool>>,
    /// Counts the viewers whose own terminals answer the program's questions.
    typists: TaskTracker,
}

impl SharedTerminal {
    pub(super) fn new(
        setup: Setup,
        screen: Screen,
        link: Option<Arc<Link>>,
        has_started: bool,
    ) -> Self {
        let (screen, output) = (Mutex::new(screen), broadcast::Sender::new(BEHIND_CHUNKS));
        Self {
            setup,
            screen,
            output,
            link,
            has_started: has_started.into(),
            exited: Arc::default(),
            typists: TaskTracker::new(),
        }
    }

    pub(super) fn screen(&self) -> MutexGuard<'_, Screen> {
        lock(&self.screen)
    }

    /// Under one lock, so that a viewer gets each byte either in its drawing or after it.
    pub(super) fn write(&self, bytes: &[u8]) {
        let mut screen = self.screen();
        screen.write(bytes);
        if self.output.receiver_count() > 0 {
            for chunk in bytes.chunks(CHUNK_BYTES) {
                // It fails only if the last viewer has just left.
                let _ = self.output.send(Some(chunk.into()));
            }
        }
    }

    /// Returns whether there were any.
    pub(super) async fn answer_questions(&self) -> bool {
        let answers = self.screen().take_answers();
        if let Some(link) =
            self.link.as_ref().filter(|_| !answers.is_empty() && self.typists.is_empty())
        {
            // A program that asks and never reads must not hold its own output up.
            let typing = link.type_keys(answers.as_bytes());
            if tokio::time::timeout(std::time::Duration::ZERO, typing).await.is_err() {
                tracing::debug!("dropped the terminal's answers, since the program is not reading");
            }
        }
        !answers.is_empty()
    }

    pub(super) fn end(&self, exited: bool) {
        let _screen = self.screen();
        self.exited.get_or_init(|| exited);
        // It fails only if nobody is watching.
        let _ = self.output.send(None);
    }

    pub fn frame(&self, message: Message) -> Result<Vec<u8>> {
        let typing = self.setup.typing(
            message,
            self.has_started.load(Relaxed),
            self.screen().wants_brackets(),
        )?;
        serde_json::to_vec(&typing).map_err(|error| Error::io("encode the input", error))
    }
}

#[derive(Default)]
pub struct Terminals(Mutex<HashMap<SessionId, Weak<SharedTerminal>>>);

impl Terminals {
    pub fn add(&self, session: &SessionId, live: &Arc<SharedTerminal>) {
        let mut all = lock(&self.0);
        all.retain(|_, live| live.strong_count() > 0);
        all.insert(session.clone(), Arc::downgrade(live));
    }

    pub fn view(&self, session: &SessionId) -> Option<Terminal> {
        let live = lock(&self.0).get(session)?.upgrade()?;
        Some(Terminal {
            output: live.output.subscribe(),
            live: Arc::downgrade(&live),
            exited: live.exited.clone(),
            is_drawn: false,
            typist: None,
        })
    }
}

/// One viewer's window on a run's terminal. Dropping it changes nothing for the run.
pub struct Terminal {
    live: Weak<SharedTerminal>,
    output: broadcast::Receiver<Option<Arc<[u8]>>>,
    exited: Arc<OnceLock<bool>>,
    is_drawn: bool,
    typist: Option<TaskTrackerToken>,
}

fn gone() -> Error {
    Error::new(Code::DaemonUnavailable, "the host has let go of the run")
}

impl Terminal {
    /// The next bytes for a real terminal: first a drawing of the screen, then the output as it
    /// comes. None once the run is over. Nothing is lost if this future is dropped.
    pub async fn next(&mut self) -> Result<Option<Arc<[u8]>>> {
        loop {
            if let Some(live) = self.live.upgrade().filter(|_| !self.is_drawn) {
                let screen = live.screen();
                (self.output, self.is_drawn) = (live.output.subscribe(), true);
                return Ok(Some(screen.drawing().into_bytes().into()));
            }
            if self.exited.get().is_some() && self.output.is_empty() {
                return Ok(None);
            }
            match self.output.recv().await {
                Ok(bytes) => return Ok(bytes),
                Err(RecvError::Lagged(_)) => self.is_drawn = false,
                Err(RecvError::Closed) => return Err(gone()),
            }
        }
    }

    /// Whether the program has left by itself, and was not closed, as by a stop.
    pub fn has_exited(&self) -> bool {
        self.exited.get() == Some(&true)
    }

    /// From now on this viewer's terminal answers the program's questions, and the host does not.
    /// There is no link once the run is gone, which `next` tells in its turn.
    fn link(&mut self) -> Option<Arc<Link>> {
        let live = self.live.upgrade()?;
        self.typist.get_or_insert_with(|| live.typists.token());
        live.link.clone()
    }

    /// Types into the terminal. It waits while the program is not reading.
    pub async fn type_keys(&mut self, keys: &[u8]) {
        if let Some(link) = self.link() {
            link.type_keys(keys).await;
        }
    }

    /// Gives the terminal a new size, within 500 rows and 1000 columns.
    pub async fn resize(&mut self, rows: u16, cols: u16) {
        if let Some(link) = self.link() {
            link.resize(rows.clamp(2, LARGEST.0), cols.clamp(2, LARGEST.1)).await;
        }
    }
}
