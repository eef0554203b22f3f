//! The table of tools, and how a call reaches one.

use std::sync::{Arc, OnceLock};

use futures_util::future::BoxFuture;
use rmcp::{
    ErrorData, RoleServer, ServerHandler,
    model::{
        self, CacheScope, CallToolRequestParams, CallToolResponse, CallToolResult, Implementation,
        JsonObject, ListToolsResult, PaginatedRequestParams, ServerCapabilities, ServerConfig,
        ToolAnnotations,
    },
    schemars::{self, JsonSchema},
    service::RequestContext,
};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use super::{asker::Asker, reading, review, services, steering};
use crate::{
    authority::{Action, may_attempt},
    model::{Code, Error, Result},
    server::access::token_ended,
};

const INSTRUCTIONS: &str = "Hostler runs coding agents as sessions, each in its own git worktree. \
    To delegate, call start_session and then wait_for_session, which gives the answer. Run a dev \
    server with start_service, so that it outlives your turn.";

/// A tool's arguments. Their doc comments are what a model reads.
pub trait Tool: DeserializeOwned + JsonSchema + Send + 'static {
    const NAME: &str;
    /// What a call is authorized as. `Asker::session` checks it on the session that a call names.
    const ACTION: Action;

    fn call(self, asker: &Asker) -> impl Future<Output = Result<Value>> + Send;
}

struct Entry {
    name: &'static str,
    action: Action,
    schema: fn() -> Value,
    call: fn(&Asker, Value) -> BoxFuture<'_, Result<Value>>,
}

static TOOLS: [Entry; 15] = [
    Entry::of::<steering::StartSession>(),
    Entry::of::<steering::SendMessage>(),
    Entry::of::<steering::WaitForSession>(),
    Entry::of::<steering::StopSession>(),
    Entry::of::<steering::AddDraft>(),
    Entry::of::<reading::ReadSession>(),
    Entry::of::<reading::GetDiff>(),
    Entry::of::<reading::ListSessions>(),
    Entry::of::<reading::SearchSessions>(),
    Entry::of::<reading::ListAgents>(),
    Entry::of::<services::StartService>(),
    Entry::of::<services::StopService>(),
    Entry::of::<services::ListServices>(),
    Entry::of::<services::ReadServiceLog>(),
    Entry::of::<review::SubmitReview>(),
];

impl Entry {
    const fn of<T: Tool>() -> Self {
        Self {
            name: T::NAME,
            action: T::ACTION,
            schema: || schemars::schema_for!(T).to_value(),
            call: |asker, arguments| {
                Box::pin(async move {
                    may_attempt(&asker.bearer.principal(), T::ACTION)?;
                    let tool: T = serde_json::from_value(arguments).map_err(|error| {
                        Error::invalid(format!("the arguments are not valid: {error}"))
                    })?;
                    tool.call(asker).await
                })
            },
        }
    }

    fn describe(&self) -> model::Tool {
        let mut schema = (self.schema)();
        let description = schema["description"].as_str().unwrap_or_default().replace('\n', " ");
        let mut properties = JsonObject::new();
        for (name, property) in schema["properties"].as_object().into_iter().flatten() {
            properties.insert(name.clone(), plain(property));
        }
        let mut input = JsonObject::new();
        input.insert("type".into(), "object".into());
        input.insert("properties".into(), properties.into());
        if schema["required"].is_array() {
            input.insert("required".into(), schema["required"].take());
        }
        model::Tool::new(self.name, description, input)
            .with_annotations(ToolAnnotations::new().read_only(self.action.is_read_only()))
    }
}

/// Models' APIs take different parts of JSON Schema, so only the plainest is used: one type for
/// each property, and no formats.
fn plain(property: &Value) -> Value {
    let kind = &property["type"];
    let mut plain = json!({"type": kind.get(0).unwrap_or(kind)});
    for keyword in ["description", "enum", "items"] {
        if let Some(value) = property.get(keyword) {
            plain[keyword] = value.clone();
        }
    }
    plain
}

/// Serves one request.
#[derive(Clone)]
pub struct Server {
    asker: Arc<Asker>,
    interruption: Arc<OnceLock<Error>>,
}

impl Server {
    pub fn new(asker: Asker) -> Self {
        Self { asker: Arc::new(asker), interruption: Arc::default() }
    }

    /// A failure that is the request's and not the tool's, so that a client can try again.
    pub fn interruption(&self) -> Option<Error> {
        self.interruption.get().cloned()
    }
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("hostler", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let principal = self.asker.bearer.principal();
        let is_reviewer = self.asker.is_reviewer().await;
        let allowed = TOOLS.iter().filter(|tool| {
            may_attempt(&principal, tool.action).is_ok()
                && (is_reviewer || tool.action != Action::SubmitReview)
        });
        let listed = ListToolsResult::with_all_items(allowed.map(Entry::describe).collect());
        Ok(listed.with_ttl_ms(0).with_cache_scope(CacheScope::Private))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let Some(tool) = TOOLS.iter().find(|tool| tool.name == request.name) else {
            let error = Error::new(Code::NotFound, "there is no such tool");
            return Err(ErrorData::invalid_params(error.message.clone(), Some(json!(error))));
        };
        let arguments = request.arguments.unwrap_or_default().into();
        let result = tokio::select! {
            result = (tool.call)(&self.asker, arguments) => result,
            () = context.ct.cancelled() => Err(Error::new(Code::Cancelled, "the client has left")),
            () = self.asker.bearer.revocation(&self.asker.app) => Err(token_ended()),
        };
        Ok(match result {
            Ok(value) => CallToolResult::structured(value),
            Err(error) => {
                if matches!(error.code, Code::DaemonUnavailable | Code::Unauthorized) {
                    let _ = self.interruption.set(error.clone());
                }
                CallToolResult::structured_error(json!({"error": error}))
            }
        }
        .into())
    }
}
