//! Logging an agent in through ACP.

use axum::{extract::State, response::Response};
use futures_util::{StreamExt, future::ready, stream};
use serde::{Deserialize, Serialize};
use tokio::sync::mpsc;
use utoipa::ToSchema;

use super::{
    App,
    access::Bearer,
    extract::{Body, Path},
    sse,
};
use crate::model::{Error, Login, LoginState};

/// Links that wait for a client to read them.
const UNREAD_LINKS: usize = 4;

#[derive(Serialize, Deserialize, ToSchema)]
#[serde(tag = "step", rename_all = "snake_case")]
pub enum LoginStep {
    /// The person is to open `url`, and do what `message` says.
    Open { url: String, message: String },
    /// The last step, if all went well.
    Done(LoginState),
    /// The last step otherwise.
    Failed { error: Error },
}

/// Log an agent in by one of its ACP methods or, with none, ask whether it needs a login. The answer
/// is a stream of server-sent steps, and closing it gives the login up.
#[utoipa::path(post, path = "/v1/agents/{agent}/login", operation_id = "logIn",
    params(("agent" = String, Path)), request_body = Option<Login>,
    responses((status = OK, content((LoginStep = "text/event-stream")))))]
pub async fn log_in(
    State(app): State<App>,
    bearer: Bearer,
    Path(agent): Path<String>,
    Body(login): Body<Login>,
) -> Response {
    let (host, (sender, mut links)) = (app.host.clone(), mpsc::channel(UNREAD_LINKS));
    let ending = stream::once(async move {
        match host.log_in(&agent, login, sender).await {
            Ok(state) => LoginStep::Done(state),
            Err(error) => LoginStep::Failed { error },
        }
    });
    let links = stream::poll_fn(move |context| links.poll_recv(context)).filter_map(|link| {
        ready(link.url.map(|url| LoginStep::Open { url, message: link.message }))
    });
    let steps = stream::select_with_strategy(links, ending, |()| stream::PollNext::Left);
    sse::respond(app, bearer, steps.map(|step| vec![step]), |_| None)
}
