//! When to look at a pull request next.
//!
//! GitHub gives a user 5,000 requests an hour, and does not count one whose answer has not changed.
//! Each pull request pays for its own requests by waiting, at a price that grows with the number of
//! pull requests on its forge. So together they stay under a fifth of the quota, with no shared budget.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::Time;

/// The time in which all pull requests together may make one counted request: 600 an hour.
const PER_REQUEST: Duration = Duration::from_secs(6);
/// How much unused time one may save up, so that a quiet one answers a change at once.
const SAVED: Duration = Duration::from_secs(600);
const LONGEST_PAUSE: Duration = Duration::from_secs(900);

/// What one pull request has to know of the others on its forge.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Load {
    /// The least time between two looks.
    pub interval: Duration,
    pub pull_requests: u32,
    /// Until when the forge has told any of them to stay away.
    pub limited_until: Time,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(super) struct Pace {
    pub next_at: Time,
    paid_until: Time,
}

impl Pace {
    /// A look has just taken this many counted requests.
    pub fn charge(&mut self, cost: u32, load: Load, now: Time) {
        let earliest = Time::from_millis(now.millis() - SAVED.as_millis() as i64);
        self.paid_until = self.paid_until.max(earliest) + PER_REQUEST * cost * load.pull_requests;
        self.next_at = self.paid_until.max(now + load.interval);
    }
}

/// How long to wait after this many failures in a row.
pub(super) fn pause(failures: u32, load: Load) -> Duration {
    let doubled = load.interval.saturating_mul(1 << failures.saturating_sub(1).min(10));
    doubled.min(LONGEST_PAUSE.max(load.interval))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The most requests in any hour of a day, and the longest wait.
    fn watch(pull_requests: u32, cost_of: impl Fn(usize) -> u32) -> (u32, Duration) {
        let load = Load { interval: Duration::from_secs(60), pull_requests, ..Load::default() };
        let (start, hour) = (Time::from_millis(1 << 40), Duration::from_secs(3600));
        let (mut pace, mut now, mut looks) = (Pace::default(), start, Vec::new());
        while now < start + hour * 24 {
            looks.push((now, cost_of(looks.len())));
            pace.charge(cost_of(looks.len() - 1), load, now);
            now = pace.next_at;
        }
        let in_hour =
            |from: Time| looks.iter().filter(move |it| it.0 >= from && it.0 < from + hour);
        let most = looks.iter().map(|look| in_hour(look.0).map(|it| it.1).sum::<u32>()).max();
        let longest = looks.windows(2).skip(1).map(|pair| pair[1].0.since(pair[0].0)).max();
        (most.unwrap() * pull_requests, longest.unwrap())
    }

    #[test]
    fn fifty_pull_requests_stay_under_a_fifth_of_the_quota_whatever_changes() {
        // A look is six requests. In the worst case every answer is new each time.
        for cost in 1..=6 {
            let (requests, _) = watch(50, |_| cost);
            assert!(requests < 1000, "{requests} an hour at {cost} for each look");
        }
        let (requests, longest) = watch(50, |look| if look == 0 { 6 } else { 0 });
        assert_eq!((requests, longest), (300, Duration::from_secs(60)));
    }
}
