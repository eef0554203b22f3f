//! When to press Enter after a paste. One that is read with the paste is taken for a part of it.

use std::time::{Duration, Instant};

const PAUSE: Duration = Duration::from_millis(200);
/// No event says that a program has read its input.
const LOOK_INTERVAL: Duration = Duration::from_millis(25);

pub struct Enter {
    unread_at: Instant,
}

impl Enter {
    pub fn after_paste() -> Self {
        Self { unread_at: Instant::now() }
    }

    pub fn is_due(&mut self, paste_is_unread: bool) -> bool {
        if paste_is_unread {
            self.unread_at = Instant::now();
        }
        self.unread_at.elapsed() >= PAUSE
    }

    pub fn timeout(&self) -> Duration {
        PAUSE.saturating_sub(self.unread_at.elapsed()).min(LOOK_INTERVAL)
    }
}
