//! Adding the ledger up for people.

use std::{cmp::Reverse, collections::BTreeMap, time::Duration};

use jiff::{Span, tz::TimeZone};

use super::{Host, budgets::start_of_day};
use crate::{
    model::{
        Charge, Error, LedgerEntry, Quota, Result, Time, UsageQuery, UsageReport, UsageRow, head,
    },
    os,
};

const DAY_SECONDS: u64 = 24 * 60 * 60;
const USUAL_PERIOD: Duration = Duration::from_secs(7 * DAY_SECONDS);

/// The zone with this IANA name, or else the host's.
pub(super) fn time_zone(name: Option<&str>) -> Result<TimeZone> {
    name.map_or(Ok(TimeZone::system()), |name| {
        TimeZone::get(name).map_err(|_| {
            Error::invalid(format!("this machine knows no time zone `{}`", head(name, 64)))
                .with_hint("give a name such as `Europe/Berlin` or `UTC`")
        })
    })
}

fn start_of_period(period: Duration, now: Time, zone: &TimeZone) -> Time {
    let seconds = period.as_secs();
    if seconds == 0 || !seconds.is_multiple_of(DAY_SECONDS) {
        let millis = i64::try_from(period.as_millis()).unwrap_or(i64::MAX);
        return Time::from_millis(now.millis().saturating_sub(millis));
    }
    let earlier =
        Span::new().try_days(i64::try_from(seconds / DAY_SECONDS - 1).unwrap_or(i64::MAX));
    let first =
        earlier.and_then(|days| now.timestamp().to_zoned_datetime(zone.clone()).checked_sub(days));
    first.map_or(Time::default(), |first| start_of_day(first.timestamp().into(), zone))
}

/// In order of key. `name` gives an entry's key and label.
fn rows(entries: &[LedgerEntry], name: impl Fn(&LedgerEntry) -> (String, String)) -> Vec<UsageRow> {
    let mut sums = BTreeMap::<_, (String, Charge)>::new();
    for entry in entries {
        let (key, label) = name(entry);
        let sum = sums.entry(key).or_default();
        sum.0 = label;
        sum.1 += entry.charge;
    }
    sums.into_iter().map(|(key, (label, sum))| UsageRow { key, label, usage: sum.into() }).collect()
}

fn largest_first(mut rows: Vec<UsageRow>) -> Vec<UsageRow> {
    rows.sort_by_key(|row| Reverse((row.usage.total_tokens, row.usage.working_ms)));
    rows
}

impl Host {
    /// Tokens, cost and time over a period, with sessions that have since been pruned.
    pub async fn usage(&self, query: &UsageQuery) -> Result<UsageReport> {
        let zone = time_zone(query.time_zone.as_deref())?;
        let since = start_of_period(query.since.unwrap_or(USUAL_PERIOD), os::now(), &zone);
        let entries = self.shared.store.ledger(since).await?;
        let mut total = Charge::default();
        entries.iter().for_each(|entry| total += entry.charge);
        let twice = |text: String| (text.clone(), text);
        let project = |entry: &LedgerEntry| match &entry.project {
            Some(path) => twice(path.to_string_lossy().into_owned()),
            None => (String::new(), "outside git".to_owned()),
        };
        let quotas = self.shared.store.notes(Quota::KIND, "").await?.into_iter();
        Ok(UsageReport {
            since,
            total: total.into(),
            by_day: rows(&entries, |it| {
                twice(zone.to_datetime(it.at.timestamp()).date().to_string())
            }),
            by_agent: largest_first(rows(&entries, |it| twice(it.agent.clone()))),
            by_project: largest_first(rows(&entries, project)),
            by_session: largest_first(rows(&entries, |it| {
                (it.session.to_string(), it.name.clone())
            })),
            quotas: quotas.filter_map(|(_, quota)| serde_json::from_value(quota).ok()).collect(),
            daily_budget: self.shared.daily_budget().await?,
        })
    }
}
