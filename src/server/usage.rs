//! Usage and budgets.

use axum::{Json, extract::State};

use super::{
    App,
    extract::{AuthorizedSession, Body, CwdQuery, Query, Reference},
    failure::JsonResult,
};
use crate::model::{BudgetUse, SetBudget, UsageQuery, UsageReport};

/// Tokens, cost and working time by day, agent, project and session, with the accounts' quotas.
#[utoipa::path(get, path = "/v1/usage", operation_id = "getUsage",
    params(UsageQuery), responses((status = OK, body = UsageReport)))]
pub async fn report(
    State(app): State<App>,
    Query(query): Query<UsageQuery>,
) -> JsonResult<UsageReport> {
    Ok(Json(app.host.usage(&query).await?))
}

/// The budgets that the session is under: its own, its ancestors' and today's.
#[utoipa::path(get, path = "/v1/sessions/{id}/budget", operation_id = "getBudgets",
    params(Reference, CwdQuery), responses((status = OK, body = Vec<BudgetUse>)))]
pub async fn budgets(
    State(app): State<App>,
    AuthorizedSession(id): AuthorizedSession,
) -> JsonResult<Vec<BudgetUse>> {
    Ok(Json(app.host.budgets(&id).await?))
}

/// Change the session's budget. Work that a budget has ended goes on, in its descendants too.
#[utoipa::path(put, path = "/v1/sessions/{id}/budget", operation_id = "setBudget",
    params(Reference, CwdQuery), request_body = Option<SetBudget>, responses((status = OK, body = Vec<BudgetUse>)))]
pub async fn set_budget(
    State(app): State<App>,
    AuthorizedSession(id): AuthorizedSession,
    Body(change): Body<SetBudget>,
) -> JsonResult<Vec<BudgetUse>> {
    Ok(Json(app.host.set_budget(&id, change).await?))
}

/// Today's budget. The list is empty if there is none.
#[utoipa::path(get, path = "/v1/budget", operation_id = "getDailyBudget",
    responses((status = OK, body = Vec<BudgetUse>)))]
pub async fn daily_budget(State(app): State<App>) -> JsonResult<Vec<BudgetUse>> {
    Ok(Json(app.host.daily_budget().await?.into_iter().collect()))
}

/// Change the daily budget for today alone. Work that it has ended goes on.
#[utoipa::path(put, path = "/v1/budget", operation_id = "setDailyBudget",
    request_body = Option<SetBudget>, responses((status = OK, body = Vec<BudgetUse>)))]
pub async fn set_daily_budget(
    State(app): State<App>,
    Body(change): Body<SetBudget>,
) -> JsonResult<Vec<BudgetUse>> {
    Ok(Json(app.host.set_daily_budget(change).await?.into_iter().collect()))
}
