//! The daemon itself, and the agents that it knows.

use std::time::Duration;

use axum::{Json, extract::State};
use serde::{Deserialize, Serialize};
use tokio::sync::oneshot;
use utoipa::{IntoParams, ToSchema};

use super::{
    App,
    daemon::Exit,
    extract::{Body, Query},
    failure::JsonResult,
};
use crate::model::{AgentInfo, Code, Environment, Error};

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Health {
    /// The daemon's process.
    pub pid: u32,
    /// Where it listens.
    pub url: String,
    /// Where others reach it, if that is configured.
    pub public_url: Option<String>,
    /// Its version.
    pub version: String,
    /// How many sessions have a run, or work still to do.
    pub busy_sessions: usize,
    /// A command started it, so after a reboot no schedule fires until another command does.
    #[serde(default)]
    pub on_demand: bool,
}

/// The daemon's state.
#[utoipa::path(get, path = "/v1/health", operation_id = "getHealth", responses((status = OK, body = Health)))]
pub async fn health(State(app): State<App>) -> JsonResult<Health> {
    let presence = app.presence.clone();
    let busy_sessions = app.host.busy_sessions().await?.len();
    Ok(Json(Health {
        pid: presence.pid,
        url: presence.url,
        public_url: app.host.config().public_url.clone(),
        version: presence.version,
        busy_sessions,
        on_demand: app.is_on_demand,
    }))
}

#[derive(Default, Deserialize, ToSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Stop {
    /// Leave the runs going, for the next daemon.
    keep_runs: bool,
    /// Stop only if no session is busy and no other client is connected.
    if_unused: bool,
}

#[derive(Serialize, Deserialize, ToSchema)]
pub struct Stopped {
    /// Whether the daemon is exiting.
    pub stopped: bool,
}

/// Stop the daemon, and by default every run. The answer comes once they are gone.
#[utoipa::path(post, path = "/v1/daemon/stop", operation_id = "stopDaemon",
    request_body = Option<Stop>, responses((status = OK, body = Stopped)))]
pub async fn stop(State(app): State<App>, Body(stop): Body<Stop>) -> JsonResult<Stopped> {
    if stop.if_unused {
        super::notify::flush(&app).await;
    }
    if stop.if_unused && !(is_only_client(&app).await && app.host.is_unused().await?) {
        return Ok(Json(Stopped { stopped: false }));
    }
    let (done, outcome) = oneshot::channel();
    let _ = app.exit.try_send(Exit { keep_runs: stop.keep_runs, done: Some(done) });
    outcome
        .await
        .map_err(|_| Error::new(Code::DaemonUnavailable, "the daemon is exiting already"))??;
    Ok(Json(Stopped { stopped: true }))
}

/// The caller has only just closed its own stream, so that gets a moment to be noticed.
async fn is_only_client(app: &App) -> bool {
    for _ in 0..50 {
        // This request is one.
        if app.in_use.len() <= 1 {
            return true;
        }
        tokio::time::sleep(Duration::from_millis(10)).await;
    }
    false
}

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Query)]
pub struct Search {
    /// The PATH to search. Default: the daemon's.
    path: Option<String>,
    /// What `~` stands for. It goes with `path`.
    home: Option<String>,
}

/// The agent profiles, and which are ready.
#[utoipa::path(get, path = "/v1/agents", operation_id = "listAgents",
    params(Search), responses((status = OK, body = Vec<AgentInfo>)))]
pub async fn agents(
    State(app): State<App>,
    bearer: super::access::Bearer,
    Query(search): Query<Search>,
) -> JsonResult<Vec<AgentInfo>> {
    let is_from_node = matches!(bearer, super::access::Bearer::Run(scope) if scope.node.is_some());
    let env = match search.path.filter(|_| !is_from_node) {
        Some(path) => {
            let home = search.home.map(|home| ("HOME".to_owned(), home));
            Environment([("PATH".to_owned(), path)].into_iter().chain(home).collect())
        }
        None => app.host.environment().await,
    };
    Ok(Json(app.profiles.agents(&env)?))
}
