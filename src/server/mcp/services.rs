//! Tools for a workspace's services.

use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{asker::Asker, reading::PAGE_BYTES, tools::Tool};
use crate::{
    authority::Action,
    model::{NewService, Result, tail},
};

/// Start a long-lived command, such as a dev server, in the workspace. It outlives your turn, and
/// gets a free port in the variable PORT.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StartService {
    name: String,
    /// The program and its arguments. No shell reads them.
    command: Vec<String>,
    /// The session whose workspace it is. Default: your own.
    session: Option<String>,
}

impl Tool for StartService {
    const NAME: &str = "start_service";
    const ACTION: Action = Action::StartService;

    async fn call(self, asker: &Asker) -> Result<Value> {
        let id = asker.session_or_own(Self::ACTION, self.session.as_deref()).await?;
        let mut new = NewService::new(self.name, self.command);
        new.environment = asker.environment();
        Ok(json!(asker.app.host.start_service(&id, new).await?))
    }
}

/// End every process of a service.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct StopService {
    name: String,
    /// The session whose workspace it is. Default: your own.
    session: Option<String>,
}

impl Tool for StopService {
    const NAME: &str = "stop_service";
    const ACTION: Action = Action::StopService;

    async fn call(self, asker: &Asker) -> Result<Value> {
        let id = asker.session_or_own(Self::ACTION, self.session.as_deref()).await?;
        Ok(json!(asker.app.host.stop_service(&id, &self.name).await?))
    }
}

/// List the workspace's services, with their ports and whether they run.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ListServices {
    /// The session whose workspace it is. Default: your own.
    session: Option<String>,
}

impl Tool for ListServices {
    const NAME: &str = "list_services";
    const ACTION: Action = Action::ReadServices;

    async fn call(self, asker: &Asker) -> Result<Value> {
        let id = asker.session_or_own(Self::ACTION, self.session.as_deref()).await?;
        Ok(json!({"services": asker.app.host.services(&id).await?}))
    }
}

/// Read the latest output of a service.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReadServiceLog {
    name: String,
    /// The `next` of an earlier call, to get only what is new.
    after: Option<u64>,
    /// The session whose workspace it is. Default: your own.
    session: Option<String>,
}

impl Tool for ReadServiceLog {
    const NAME: &str = "read_service_log";
    const ACTION: Action = Action::ReadServices;

    async fn call(self, asker: &Asker) -> Result<Value> {
        /// A service may write as fast as this reads.
        const MOST_READS: usize = 256;
        let (host, id) =
            (&asker.app.host, asker.session_or_own(Self::ACTION, self.session.as_deref()).await?);
        let (mut text, mut next, mut running) = (String::new(), self.after.unwrap_or(0), true);
        for _ in 0..MOST_READS {
            let part = host.service_log(&id, &self.name, next).await?;
            (next, running) = (part.next, part.running);
            if part.text.is_empty() {
                break;
            }
            text = tail(&(text + &part.text), PAGE_BYTES).to_owned();
        }
        Ok(json!({"text": text, "next": next, "running": running}))
    }
}
