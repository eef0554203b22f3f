//! Ctrl-C, for the commands that have something to cancel before they leave.

use futures_util::{FutureExt, future::select_all};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::model::{Code, Error, Result};

/// Each value gets its own copy of every signal that comes after it was made. Once one has been
/// made, Ctrl-C no longer ends the process, so every later wait must listen to one.
pub struct Interrupts {
    signals: Vec<Signal>,
    has_come: bool,
}

impl Interrupts {
    pub fn catch() -> Result<Self> {
        Self::catch_these(&[SignalKind::interrupt()])
    }

    pub fn catch_these(kinds: &[SignalKind]) -> Result<Self> {
        let signals = kinds.iter().map(|kind| signal(*kind)).collect::<std::io::Result<_>>();
        let signals = signals.map_err(|error| Error::io("handle signals", error))?;
        Ok(Self { signals, has_come: false })
    }

    pub async fn next(&mut self) {
        select_all(self.signals.iter_mut().map(|signal| Box::pin(signal.recv()))).await;
        self.has_come = true;
    }

    /// Runs `work`, which must change nothing, unless an interrupt has come or comes meanwhile.
    pub async fn guard<T>(&mut self, work: impl Future<Output = Result<T>>) -> Result<T> {
        self.next().now_or_never();
        if !self.has_come {
            tokio::select! {
                result = work => return result,
                () = self.next() => {}
            }
        }
        Err(Error::new(Code::Cancelled, "nothing was changed"))
    }
}
