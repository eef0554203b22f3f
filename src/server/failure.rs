//! Errors as HTTP responses.

use axum::{
    Json,
    http::{HeaderValue, StatusCode, header},
    response::{IntoResponse, Response},
};
use serde::{Deserialize, Serialize};
use utoipa::{
    PartialSchema, ToSchema,
    openapi::{Content, OpenApi, Ref, ResponseBuilder},
};

use crate::model::{Code, Error};

/// The body of every response that is not a success.
#[derive(Serialize, Deserialize, ToSchema)]
pub struct ErrorBody {
    pub error: Error,
}

pub struct Refusal(pub Error);

pub type JsonResult<T> = Result<Json<T>, Refusal>;

impl From<Error> for Refusal {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl Code {
    pub(crate) fn http_status(self) -> StatusCode {
        use Code::*;
        match self {
            InvalidRequest | InvalidConfig | UnknownAgent | NoAgent | Unsupported | Ambiguous
            | DirectoryNotFound | BudgetUnmeasurable => StatusCode::BAD_REQUEST,
            Unauthorized => StatusCode::UNAUTHORIZED,
            Forbidden => StatusCode::FORBIDDEN,
            NotFound => StatusCode::NOT_FOUND,
            NameTaken
            | KeyConflict
            | QueueFull
            | LimitReached
            | SessionActive
            | SessionNotAdmitted
            | RuntimeAdmissionCancelled
            | RuntimeCleanupPending
            | RunQuarantined
            | ContextConflict
            | EditRetryInProgress
            | ConversationMoved
            | AlreadyAnswered
            | UnmergedWork
            | Untrusted
            | NeedsUnmet
            | TakenOver
            | ServiceConflict
            | InvalidState
            | HomeLocked
            | OverlayLost
            | Cancelled
            | BudgetReached
            | NeedsPerson => StatusCode::CONFLICT,
            TooLarge => StatusCode::PAYLOAD_TOO_LARGE,
            ProgramNotFound | InterpreterNotFound | GitFailed | MergeConflict | SetupFailed
            | CheckFailed | ChangesRequested | GoalNotMet | SandboxUnavailable => {
                StatusCode::UNPROCESSABLE_ENTITY
            }
            LaunchFailed | StartTimeout | AuthRequired | ResumeFailed | AgentExited
            | AgentError | Refusal | TokenLimit | UsageLimit | MemoryLimit | Interrupted
            | PolicyChanged | TimedOut | ForgeFailed | ForgeLoginRequired | RateLimited => {
                StatusCode::BAD_GATEWAY
            }
            StoreLocked | DaemonUnavailable | Busy | NodeUnreachable | NodeStarting | NodeLost => {
                StatusCode::SERVICE_UNAVAILABLE
            }
            DiskFull => StatusCode::INSUFFICIENT_STORAGE,
            CloseFailed | CleanupUnconfirmed | StoreFailed | StoreTooNew | Internal | Unknown => {
                StatusCode::INTERNAL_SERVER_ERROR
            }
        }
    }
}

impl IntoResponse for Refusal {
    fn into_response(self) -> Response {
        let status = self.0.code.http_status();
        let mut response = (status, Json(ErrorBody { error: self.0 })).into_response();
        if status == StatusCode::UNAUTHORIZED {
            response
                .headers_mut()
                .insert(header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"));
        }
        response
    }
}

pub async fn method_not_allowed() -> Response {
    let error = Error::invalid("the route does not take this method");
    (StatusCode::METHOD_NOT_ALLOWED, Json(ErrorBody { error })).into_response()
}

/// Every operation fails in the same shape, so it is added here and not at each route.
pub fn document_errors(document: &mut OpenApi) {
    let mut schemas = vec![(ErrorBody::name().into_owned(), ErrorBody::schema())];
    ErrorBody::schemas(&mut schemas);
    document.components.get_or_insert_default().schemas.extend(schemas);
    let content = Content::new(Some(Ref::from_schema_name(ErrorBody::name())));
    let response =
        ResponseBuilder::new().description("An error").content("application/json", content).build();
    for path in document.paths.paths.values_mut() {
        for operation in
            [&mut path.get, &mut path.post, &mut path.put, &mut path.patch, &mut path.delete]
                .into_iter()
                .flatten()
        {
            operation.responses.responses.insert("default".into(), response.clone().into());
        }
    }
}
