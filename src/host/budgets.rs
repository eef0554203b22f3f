//! Reading and changing budgets. `lifecycle/metering.rs` holds turns to them.

use jiff::tz::TimeZone;
use serde::{Deserialize, Serialize};

use super::{Host, Shared, log_failure};
use crate::{
    control::{Claim, Lock},
    lifecycle::Request,
    model::{
        Allowance, Budget, BudgetUse, Charges, Code, Error, ListSessions, Result, SHELL_AGENT,
        Secrets, Session, SessionId, SessionName, SetBudget, Time, Unreported,
    },
    os,
};

/// The kind of note that holds a change to the daily budget. There is one, under an empty key.
const TODAY_NOTE: &str = "daily_budget";

#[derive(Serialize, Deserialize)]
struct ForOneDay {
    /// When that day began.
    day: Time,
    budget: Budget,
}

pub(super) fn start_of_day(at: Time, zone: &TimeZone) -> Time {
    at.timestamp()
        .to_zoned_datetime(zone.clone())
        .start_of_day()
        .map_or(at, |start| start.timestamp().into())
}

impl Shared {
    /// When today began, and its budget.
    async fn today(&self) -> Result<ForOneDay> {
        let day = start_of_day(os::now(), &TimeZone::system());
        let changed = self.store.notes(TODAY_NOTE, "").await?.pop();
        let changed = changed.and_then(|(_, body)| serde_json::from_value::<ForOneDay>(body).ok());
        if let Some(changed) = changed.filter(|changed| changed.day == day) {
            return Ok(changed);
        }
        // A slip in editing the file must not end the night's work, nor lift its budget.
        let config = log_failure("read the daily budget", self.current_config().await);
        Ok(ForOneDay { day, budget: config.as_deref().unwrap_or(&self.config).daily_budget })
    }

    pub(super) async fn daily_budget(&self) -> Result<Option<BudgetUse>> {
        let ForOneDay { day, budget } = self.today().await?;
        if budget.is_empty() {
            return Ok(None);
        }
        let used = self.store.used(Charges::Since(day)).await?.into();
        Ok(Some(BudgetUse { session: None, budget, used }))
    }
}

impl Host {
    /// The budgets that the session is under: its own, its ancestors' and today's.
    pub async fn budgets(&self, id: &SessionId) -> Result<Vec<BudgetUse>> {
        self.shared.store.header(id).await?;
        self.budgets_over(Some(id)).await
    }

    /// Today's budget, and what all sessions have used of it.
    pub async fn daily_budget(&self) -> Result<Option<BudgetUse>> {
        self.shared.daily_budget().await
    }

    async fn budgets_over(&self, id: Option<&SessionId>) -> Result<Vec<BudgetUse>> {
        let (mut budgets, mut next) = (Vec::new(), id.cloned());
        // A removed ancestor's budget still holds.
        while let Some(id) = next
            && let Some(Session { id, name, budget, parent, .. }) = self.shared.listed(&id).await?
        {
            if let Some(budget) = budget {
                let used = self.shared.store.used(Charges::OfFamily(&id)).await?.into();
                budgets.push(BudgetUse { session: Some(SessionName { id, name }), budget, used });
            }
            next = parent;
        }
        budgets.extend(self.shared.daily_budget().await?);
        Ok(budgets)
    }

    /// What `agent` would be held to in the session `id` or in a child of it, with an `own` budget too.
    pub(super) async fn allowance_under(
        &self,
        id: Option<&SessionId>,
        agent: &str,
        own: Option<BudgetUse>,
    ) -> Result<Allowance> {
        let mut budgets: Vec<_> = own.into_iter().chain(self.budgets_over(id).await?).collect();
        // The shell uses no model, so the day's money and tokens are nothing to it.
        for daily in budgets.iter_mut().filter(|it| it.session.is_none() && agent == SHELL_AGENT) {
            (daily.budget.usd, daily.budget.tokens) = (None, None);
        }
        let unreported = match budgets.is_empty() {
            true => Unreported::default(),
            false => self.shared.preparer.unreported(agent, &self.environment().await).await?,
        };
        Ok(Allowance { budgets, agent: agent.to_owned(), unreported })
    }

    /// As the store has it, with an `own` budget too.
    pub(super) async fn allowance(&self, id: &SessionId, own: Budget) -> Result<Allowance> {
        let header = self.shared.store.header(id).await?;
        let mut allowance =
            self.allowance_under(Some(id), &header.agent, unused(id, &header.name, own)).await?;
        if !allowance.budgets.is_empty() {
            let learned = self.shared.store.snapshot(id).await?.session.meter.unreported();
            allowance.unreported = allowance.unreported.or(learned);
        }
        Ok(allowance)
    }

    /// Fails if the session's agent does not report what `budget` limits.
    pub(super) async fn check_budget_fits(&self, id: &SessionId, budget: Budget) -> Result<()> {
        if budget.is_empty() {
            return Ok(());
        }
        let mut allowance = self.allowance(id, budget).await?;
        allowance.budgets.truncate(1);
        allowance.check_measurable()
    }

    /// Changes the session's budget, and returns those that it is then under. Work that a budget has
    /// ended goes on, in its descendants too.
    pub async fn set_budget(&self, id: &SessionId, change: SetBudget) -> Result<Vec<BudgetUse>> {
        change.budget.check()?;
        self.check_budget_fits(id, change.budget).await?;
        let (host, id) = (self.clone(), id.clone());
        let change = async move {
            host.shared.request(&id, Request::Budget(Some(change))).await?;
            let placement = Some(host.shared.store.header(&id).await?.placement.key);
            for other in host.shared.every(ListSessions { placement, ..Default::default() }).await?
            {
                if other.id != id && host.lineage(&other.id).await?.contains(&id) {
                    host.replenish(&other).await;
                }
            }
            host.budgets(&id).await
        };
        self.shared.uncancellable(change).await
    }

    /// Changes the daily budget for today alone. Work that it has ended goes on.
    pub async fn set_daily_budget(&self, change: SetBudget) -> Result<Option<BudgetUse>> {
        change.budget.check()?;
        let host = Self::borrowing(&self.shared, Secrets::default());
        let change = async move {
            let shared = &host.shared;
            let _lease = shared.acquire(Claim::Lock(Lock::DailyBudget), true).await?;
            let ForOneDay { day, budget } = shared.today().await?;
            let today = ForOneDay { day, budget: change.applied_to(budget) };
            let body =
                serde_json::to_value(today).map_err(|error| Error::io("encode a budget", error))?;
            shared.store.put_note(TODAY_NOTE, "", Some(body)).await?;
            let firings = host.schedules().list().into_iter().filter_map(|it| it.last?.session);
            let latest: Vec<_> = firings.map(|session| session.id).collect();
            for session in shared.every(ListSessions::default()).await? {
                // A night of held firings would all do the same task at once.
                let is_superseded = session.schedule.is_some() && !latest.contains(&session.id);
                if !(is_superseded && is_held_by_budget(&session)) {
                    host.replenish(&session).await;
                }
            }
            shared.daily_budget().await
        };
        self.shared.uncancellable(change).await
    }

    async fn replenish(&self, session: &Session) {
        if is_held_by_budget(session) || session.live {
            let told = self.shared.request(&session.id, Request::Budget(None)).await;
            log_failure("tell a session of its new budget", told);
        }
    }
}

fn is_held_by_budget(session: &Session) -> bool {
    let goal = session.goal.as_ref().and_then(|goal| goal.error.as_ref()).map(|it| it.code);
    session.blocked.iter().map(|it| it.code).chain(goal).any(Code::is_of_budget)
}

/// A budget that is about to be set.
pub(super) fn unused(id: &SessionId, name: &str, budget: Budget) -> Option<BudgetUse> {
    let session = Some(SessionName { id: id.clone(), name: name.to_owned() });
    (!budget.is_empty()).then(|| BudgetUse { session, budget, used: Default::default() })
}
