//! Answering approvals and questions, and setting the policy that answers approvals.

use axum::{Json, extract::State};
use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

use super::{
    App,
    access::Bearer,
    extract::{AuthorizedSession, Body, CwdQuery, Path, Reference},
    failure::JsonResult,
};
use crate::{
    authority::Action,
    model::{Answer, ApprovalOption, ApprovalPolicy, Error, Response, ResponseAction, Session},
};

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Choose {
    /// An option's id or label, or a kind such as `allow_once`.
    option: String,
    /// With `reject_once`, what to tell the agent. It is a prompt, and needs the scope for one.
    reason: Option<String>,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Answered {
    /// The approval.
    pub id: String,
    /// The option chosen; none if it was refused and the agent offered no option for that.
    pub option: Option<ApprovalOption>,
}

/// Answer an approval. A second answer is refused with 409.
#[utoipa::path(post, path = "/v1/sessions/{id}/approvals/{request}", operation_id = "answerApproval",
    params(Reference, CwdQuery, ("request" = String, Path)), request_body = Choose,
    responses((status = OK, body = Answered)))]
pub async fn approve(
    State(app): State<App>,
    bearer: Bearer,
    AuthorizedSession(id): AuthorizedSession,
    Path((_, request)): Path<(String, String)>,
    Body(Choose { option, reason }): Body<Choose>,
) -> JsonResult<Answered> {
    let (id, option) = match reason {
        None => app.host.answer(&id, Some(&request), Answer::Option(option)).await?,
        Some(reason) if option == "reject_once" => {
            app.host.authorize(&bearer.principal(), Action::SendTurn.on(&id)).await?;
            app.host.deny(&id, &request, &reason).await?
        }
        Some(_) => {
            return Err(Error::invalid("a `reason` goes with the option `reject_once`").into());
        }
    };
    Ok(Json(Answered { id, option }))
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Responded {
    /// The question.
    pub id: String,
    /// What was done about it.
    pub action: ResponseAction,
}

/// Answer a question, or decline to. An answer that does not fit its form is refused with 400, and
/// a second answer with 409.
#[utoipa::path(post, path = "/v1/sessions/{id}/questions/{question}", operation_id = "answerQuestion",
    params(Reference, CwdQuery, ("question" = String, Path)), request_body = Response,
    responses((status = OK, body = Responded)))]
pub async fn respond(
    State(app): State<App>,
    AuthorizedSession(id): AuthorizedSession,
    Path((_, question)): Path<(String, String)>,
    Body(response): Body<Response>,
) -> JsonResult<Responded> {
    let action = response.action;
    Ok(Json(Responded { id: app.host.respond(&id, Some(&question), response).await?, action }))
}

#[derive(Deserialize, ToSchema)]
#[serde(deny_unknown_fields)]
pub struct Policy {
    /// Who answers approvals from now on.
    approve: ApprovalPolicy,
}

/// Change the approval policy at once. Unless it becomes laxer, the agent is also taken out of any
/// mode in which it does not ask.
#[utoipa::path(put, path = "/v1/sessions/{id}/policy", operation_id = "setPolicy",
    params(Reference, CwdQuery), request_body = Policy, responses((status = OK, body = Session)))]
pub async fn set_policy(
    State(app): State<App>,
    AuthorizedSession(id): AuthorizedSession,
    Body(Policy { approve }): Body<Policy>,
) -> JsonResult<Session> {
    app.host.set_policy(&id, approve).await?;
    Ok(Json(app.host.session(&id).await?))
}
