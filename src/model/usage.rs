//! What sessions have used, and what accounts have left.

use std::{ops::AddAssign, path::PathBuf, time::Duration};

use serde::{Deserialize, Serialize};

use super::{Cost, SessionId, Time};

/// Tokens, cost and working time, added up.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Usage {
    /// As the agents count them, cached input included.
    pub total_tokens: u64,
    /// The agents' own estimate, in US dollars. None where they report none.
    pub cost: Option<Cost>,
    /// How long the agents were at work. Time spent waiting for a person is left out.
    pub working_ms: u64,
}

/// Usage in whole units, as the store adds it up.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Charge {
    /// Tokens.
    pub tokens: u64,
    /// Millionths of a US dollar. None if no cost was reported.
    pub micro_usd: Option<u64>,
    /// Working time.
    pub millis: u64,
}

impl Charge {
    /// The most that one report counts for, so that no sum overflows SQLite's integers.
    pub(crate) const LARGEST: u64 = 1 << 40;

    pub(crate) fn micro_usd_of(usd: f64) -> u64 {
        ((usd * 1e6).round() as u64).min(Self::LARGEST)
    }

    pub(crate) fn time(&self) -> Duration {
        Duration::from_millis(self.millis)
    }
}

impl AddAssign for Charge {
    fn add_assign(&mut self, other: Self) {
        self.tokens = self.tokens.saturating_add(other.tokens);
        self.millis = self.millis.saturating_add(other.millis);
        self.micro_usd =
            self.micro_usd.into_iter().chain(other.micro_usd).reduce(u64::saturating_add);
    }
}

impl From<Charge> for Usage {
    fn from(Charge { tokens, micro_usd, millis }: Charge) -> Self {
        let cost = micro_usd.map(|it| Cost { amount: it as f64 / 1e6, currency: "USD".into() });
        Self { total_tokens: tokens, cost, working_ms: millis }
    }
}

impl From<&Usage> for Charge {
    fn from(usage: &Usage) -> Self {
        let micro_usd = usage.cost.as_ref().map(|cost| Self::micro_usd_of(cost.amount));
        Self { tokens: usage.total_tokens, micro_usd, millis: usage.working_ms }
    }
}

/// Which charges to add up.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub enum Charges<'a> {
    /// Those of a session and its descendants.
    OfFamily(&'a SessionId),
    /// Those of every session since this time.
    Since(Time),
}

/// What one session used with one agent in a quarter of an hour. It outlives the session.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct LedgerEntry {
    /// When the quarter began. Days begin with one in every time zone.
    pub at: Time,
    /// The session.
    pub session: SessionId,
    /// Its name at the time.
    pub name: String,
    /// Its agent at the time.
    pub agent: String,
    /// Its project.
    pub project: Option<PathBuf>,
    /// What it used.
    pub charge: Charge,
}

/// What to report on.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::IntoParams), into_params(parameter_in = Query))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct UsageQuery {
    /// How far back to go, such as `12h`. Whole days are calendar days, with today the last of them.
    /// Default: `7d`.
    #[serde(default, deserialize_with = "super::duration")]
    #[cfg_attr(feature = "server", param(value_type = Option<String>))]
    pub since: Option<Duration>,
    /// The IANA time zone in which days begin. Default: the host's.
    pub time_zone: Option<String>,
}

/// Usage over a period, in four views of the same total.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct UsageReport {
    /// When the period began.
    pub since: Time,
    /// All of it.
    pub total: Usage,
    /// The days that have any, oldest first.
    pub by_day: Vec<UsageRow>,
    /// The most tokens first.
    pub by_agent: Vec<UsageRow>,
    /// The most tokens first. Sessions outside git have an empty `key`.
    pub by_project: Vec<UsageRow>,
    /// The most tokens first.
    pub by_session: Vec<UsageRow>,
    /// The latest that each agent has said of its account's limits.
    pub quotas: Vec<Quota>,
    /// How today's budget stands, if there is one.
    pub daily_budget: Option<super::BudgetUse>,
}

/// One line of a [`UsageReport`].
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct UsageRow {
    /// A date as `2026-01-31`, an agent's name, a project's path or a session's id.
    pub key: String,
    /// The same for people.
    pub label: String,
    /// What it used.
    pub usage: Usage,
}

/// One limit of the account that an agent is logged in to.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Quota {
    /// The profile that reported it.
    pub agent: String,
    /// The agent's name for the limit, such as `five_hour`.
    pub window: String,
    /// The part that is used, from 0 to 1, if the agent said.
    pub used: Option<f64>,
    /// Requests are being refused.
    pub reached: bool,
    /// When it resets.
    pub resets_at: Option<Time>,
    /// When it was reported.
    pub at: Time,
}

impl Quota {
    /// The kind of note that holds one, under its agent and window.
    pub const KIND: &str = "quota";
}
