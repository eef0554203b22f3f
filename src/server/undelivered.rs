//! Why a notification or a push did not arrive.

use std::time::Duration;

use reqwest::{Response, header::RETRY_AFTER};

use crate::{model::Time, os};

/// A receiver that asks for more is tried again after this long.
const LONGEST_PAUSE: Duration = Duration::from_secs(2 * 3600);

pub struct Undelivered {
    /// For the log, so it has neither the URL nor a header's value: both can be secret.
    pub reason: String,
    /// Until when the receiver asked to be sent nothing.
    pub paused_until: Option<Time>,
}

impl Undelivered {
    pub fn refused(response: &Response) -> Self {
        let now = os::now();
        let header = response.headers().get(RETRY_AFTER).and_then(|value| value.to_str().ok());
        let pause = header.and_then(|header| now.wait_for_retry(header));
        Self {
            reason: format!("the answer was {}", response.status()),
            paused_until: pause.map(|pause| now + pause.min(LONGEST_PAUSE)),
        }
    }
}

impl From<String> for Undelivered {
    fn from(reason: String) -> Self {
        Self { reason, paused_until: None }
    }
}
