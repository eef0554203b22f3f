//! Tasks that recur, and when they are next due.

use std::time::Duration;

use croner::{
    Cron,
    parser::{CronParser, FixedTimeRule, Seconds, Year},
};
use jiff::{Span, tz::TimeZone};
use serde::{Deserialize, Serialize};

use super::{Error, NewSession, Result, SessionName, Time, check_name, check_words, head};

const DAY: Duration = Duration::from_secs(24 * 60 * 60);

/// A task to run again and again, each time as a new session.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewSchedule {
    /// Unique in the home. Its sessions are named `NAME-1`, `NAME-2` and so on.
    pub name: String,
    /// Minute, hour, day, month and weekday, as in a crontab; or a word such as `@daily`.
    pub cron: Option<String>,
    /// The time between firings, from now. Whole days keep their time of day across daylight saving.
    #[serde(default, deserialize_with = "super::duration")]
    #[cfg_attr(feature = "server", schema(value_type = Option<super::Span>))]
    pub every: Option<Duration>,
    /// An IANA name such as `Europe/Berlin`. Default: the host's.
    pub time_zone: Option<String>,
    /// How long after its last activity one of its sessions is cleaned up. Default: `7d`.
    #[serde(default, deserialize_with = "super::duration")]
    #[cfg_attr(feature = "server", schema(value_type = Option<super::Span>))]
    pub keep: Option<Duration>,
    /// What each firing creates. It runs in the host's environment, since a caller's is not stored.
    pub session: NewSession,
}

impl NewSchedule {
    /// How long sessions are kept unless `keep` says otherwise.
    pub const KEEP: Duration = Duration::from_secs(7 * DAY.as_secs());
    /// Leaves room in a session's name for the firing's number.
    const NAME_BYTES: usize = 48;

    pub(crate) fn check(&self) -> Result<()> {
        check_name(&self.name)?;
        if self.name.len() > Self::NAME_BYTES {
            return Err(Error::too_large("the name", self.name.len(), Self::NAME_BYTES));
        }
        check_words([("cron line", &self.cron), ("time zone", &self.time_zone)])?;
        if self.cron.is_some() == self.every.is_some() {
            return Err(Error::invalid("a schedule has either `cron` or `every`"));
        } else if self.every.is_some_and(|every| every.is_zero() || every.subsec_nanos() > 0) {
            return Err(Error::invalid("`every` is a whole number of seconds, and at least one"));
        }
        let new = &self.session;
        new.check()?;
        let unfit = [
            ("name", new.name.is_some()),
            ("key", new.key.is_some()),
            ("issue", new.issue.is_some()),
            ("include_changes", new.include_changes),
            ("env", !new.env.0.is_empty()),
        ];
        new.check_repeatable("a schedule", unfit)
    }
}

/// When a schedule fires.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Timing {
    /// Its cron line.
    pub cron: Option<String>,
    /// Or else its interval.
    pub every_seconds: Option<u64>,
    /// An IANA name. None for the host's own zone, where that has no name.
    pub time_zone: Option<String>,
    /// When it was added, which is what an interval counts from.
    pub since: Time,
}

impl Timing {
    /// The first firing that is later than `after`. `zone` is the one that it names.
    pub(crate) fn next_after(&self, after: Time, zone: &TimeZone) -> Result<Time> {
        let never = |cause: &dyn std::fmt::Display| {
            Error::invalid(format!("the schedule would never fire: {cause}"))
        };
        if let Some(line) = &self.cron {
            let from = after.timestamp().to_zoned_datetime(zone.clone());
            let next = parse_cron(line)?.find_next_occurrence(&from, false);
            return Ok(next.map_err(|_| never(&"no date fits its cron line"))?.timestamp().into());
        }
        let every = self.every_seconds.unwrap_or(1).max(1);
        let passed = after.since(self.since).as_secs() / every;
        if !every.is_multiple_of(DAY.as_secs()) {
            return Ok(self.since + Duration::from_secs(every.saturating_mul(passed + 1)));
        }
        // A day is not always 24 hours long, so the count may be one out either way.
        let (start, mut count) =
            (self.since.timestamp().to_zoned_datetime(zone.clone()), passed.max(1));
        loop {
            let days = i64::try_from(every / DAY.as_secs() * count).unwrap_or(i64::MAX);
            let next = Span::new().try_days(days).and_then(|days| start.checked_add(days));
            match Time::from(next.map_err(|error| never(&error))?.timestamp()) {
                next if next > after => return Ok(next),
                _ => count += 1,
            }
        }
    }
}

/// As in cron itself, a fixed time that the clocks skip fires when they have changed, and one that
/// they repeat fires once.
fn parse_cron(line: &str) -> Result<Cron> {
    let parser = CronParser::builder().seconds(Seconds::Disallowed).year(Year::Disallowed);
    parser.fixed_time_rule(FixedTimeRule::NoWildcard).build().parse(line).map_err(|error| {
        Error::invalid(format!("`{}` is not a cron line: {error}", head(line, 80)))
            .with_hint("it has minute, hour, day, month and weekday, as in `0 3 * * 1-5`")
    })
}

/// A task that recurs.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Schedule {
    /// Unique in the home.
    pub name: String,
    /// When it fires.
    #[serde(flatten)]
    pub timing: Timing,
    /// How long after their last activity its sessions are cleaned up.
    pub keep_seconds: u64,
    /// The start of its prompt.
    pub title: String,
    /// The profile that it runs.
    pub agent: String,
    /// The node that it names. With none, its sessions go to `default_node`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub node: Option<String>,
    /// When it was added, its sessions had the policy `all` and no sandbox.
    #[serde(default)]
    pub unconfined: bool,
    /// The directory that its sessions start from.
    #[cfg_attr(feature = "server", schema(value_type = String))]
    pub cwd: std::path::PathBuf,
    /// It fires only when it is told to.
    pub paused: bool,
    /// When it next fires. None while it is paused or a firing is in progress.
    pub next_at: Option<Time>,
    /// Its latest firing.
    pub last: Option<Firing>,
}

/// One run of a [`Schedule`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Firing {
    /// From 1.
    pub number: u32,
    /// When it began.
    pub at: Time,
    /// How far it is.
    pub status: FiringStatus,
    /// Its session, once that is made.
    pub session: Option<SessionName>,
    /// Why it failed.
    pub error: Option<Error>,
    /// A person has seen that it failed.
    #[serde(default)]
    pub dismissed: bool,
}

/// The stages of a [`Firing`].
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FiringStatus {
    /// Its session is being made, or is at work.
    Running,
    /// It ended well, and its session stays for a person to look at.
    Completed,
    /// It ended well and left no work to land, so its session is archived.
    Archived,
    /// Its session could not be made, or did not end well.
    Failed,
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The next firings after `from`, as the clocks of Berlin show them.
    fn firings(cron: Option<&str>, every_seconds: Option<u64>, from: &str) -> Vec<String> {
        let zone = TimeZone::posix("CET-1CEST,M3.5.0,M10.5.0/3").unwrap();
        let since = Time::from(from.parse::<jiff::Timestamp>().unwrap());
        let timing = Timing { cron: cron.map(Into::into), every_seconds, time_zone: None, since };
        let next = |after: &Time| Some(timing.next_after(*after, &zone).unwrap());
        let show = |at: Time| {
            at.timestamp().to_zoned_datetime(zone.clone()).strftime("%d %R%z").to_string()
        };
        std::iter::successors(Some(since), next).skip(1).take(3).map(show).collect()
    }

    #[test]
    fn a_time_that_the_clocks_skip_fires_when_they_have_changed() {
        assert_eq!(
            firings(Some("30 2 * * *"), None, "2027-03-27T00:00:00.250+01:00"),
            ["27 02:30+0100", "28 03:00+0200", "29 02:30+0200"]
        );
    }

    #[test]
    fn a_time_that_the_clocks_repeat_fires_once() {
        assert_eq!(
            firings(Some("30 2,14 * * *"), None, "2027-10-31T00:00:00+02:00"),
            ["31 02:30+0200", "31 14:30+0100", "01 02:30+0100"]
        );
        assert_eq!(
            firings(Some("0 * * * *"), None, "2027-10-31T01:30:00+02:00"),
            ["31 02:00+0200", "31 02:00+0100", "31 03:00+0100"]
        );
    }

    #[test]
    fn whole_days_keep_their_time_of_day_and_hours_their_length() {
        assert_eq!(
            firings(None, Some(86_400), "2027-03-26T09:00:00+01:00"),
            ["27 09:00+0100", "28 09:00+0200", "29 09:00+0200"]
        );
        assert_eq!(
            firings(None, Some(86_400), "2027-10-29T09:00:00+02:00"),
            ["30 09:00+0200", "31 09:00+0100", "01 09:00+0100"]
        );
        assert_eq!(
            firings(None, Some(12 * 3600), "2027-03-27T09:00:00+01:00"),
            ["27 21:00+0100", "28 10:00+0200", "28 22:00+0200"]
        );
    }

    #[test]
    fn a_line_that_is_wrong_or_never_fires_is_refused() {
        for line in ["* * * *", "0 0 3 * * *", "61 * * * *", "*/0 * * * *", "0 0 30 2 *", "daily"] {
            let (cron, since) = (Some(line.into()), Time::from_millis(1));
            let timing = Timing { cron, every_seconds: None, time_zone: None, since };
            assert!(timing.next_after(since, &TimeZone::UTC).is_err(), "{line}");
        }
    }
}
