//! The environments that sessions launch with. They are kept in memory only.

use std::{
    collections::HashMap,
    process::Command,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use tokio::sync::OnceCell;

use super::{authority::CREDENTIAL_VARIABLE, lock};
use crate::{
    keeper::OWNERSHIP_VARIABLE,
    model::{Environment, McpServers, SessionId, limits},
    os,
    workspace::GIT_LOCATION_VARIABLES,
};

/// Past this many, the session that was sent to longest ago falls back to the host's environment.
const KEPT: usize = 2048;
const LOGIN_SHELL_TIMEOUT: Duration = Duration::from_secs(10);

/// Authority, and the identity of another run.
const HOSTLER_VARIABLES: [&str; 6] = [
    "HOSTLER_TOKEN",
    "HOSTLER_URL",
    "HOSTLER_SESSION",
    "HOSTLER_PLACEMENT",
    CREDENTIAL_VARIABLE,
    OWNERSHIP_VARIABLE,
];

/// What agents set for their own children, as a prefix and the endings that follow it. These go by
/// exact name, since users' settings have the same prefixes.
const AGENT_MARKERS: [(&str, &str); 6] = [
    ("", "CLAUDECODE AI_AGENT GEMINI_CLI OPENCODE OPENCODE_PID OPENCODE_CLIENT QWEN_CODE"),
    ("CLAUDE_", "PID EFFORT AGENT_SDK_VERSION"),
    (
        "CLAUDE_CODE_",
        "ENTRYPOINT SESSION_ID CHILD_SESSION SESSION_ATTENDED EXECPATH SSE_PORT MESSAGING_SOCKET \
         MESSAGING_TOKEN EMIT_SESSION_STATE_EVENTS STARTUP_FAILURE_RESULTS",
    ),
    (
        "CODEX_",
        "THREAD_ID SESSION_ID TOOL_CALL_ID CI VERSION SANDBOX SANDBOX_NETWORK_DISABLED \
         MANAGED_BY_NPM MANAGED_PACKAGE_ROOT",
    ),
    ("GEMINI_CLI_", "IN_SHELL NO_RELAUNCH"),
    (
        "QWEN_CODE_",
        "SESSION_ID PROMPT_ID AGENT_ID CLI MODEL MODEL_IDENTITY PROJECT_DIR LAUNCHER_PID \
         NO_RELAUNCH STARTUP_VERSION MESSAGING_SOCKET MESSAGING_TOKEN MANAGED_NPM_ROOT \
         MANAGED_NPM_PIN PRIVATE_RELAUNCH_ENV_PROVENANCE",
    ),
];

fn scrubbed(mut env: Environment) -> Environment {
    let is_marker = |name: &str| {
        AGENT_MARKERS.iter().any(|(prefix, endings)| {
            name.strip_prefix(prefix)
                .is_some_and(|ending| endings.split(' ').any(|known| known == ending))
        })
    };
    env.0.retain(|name, _| {
        let name = name.as_str();
        !(HOSTLER_VARIABLES.contains(&name)
            || GIT_LOCATION_VARIABLES.contains(&name)
            || is_marker(name))
    });
    env
}

/// What a session has been given.
#[derive(Clone, Default)]
pub struct Given {
    /// A caller's whole environment.
    whole: Option<Arc<Environment>>,
    /// Variables that callers named one by one.
    named: Environment,
    pub mcp_servers: McpServers,
}

impl Given {
    pub fn with_mcp_servers(self, mcp_servers: McpServers) -> Self {
        Self { mcp_servers, ..self }
    }

    pub fn updated(mut self, whole: Option<Environment>, named: Environment) -> Self {
        self.whole = whole.map(|whole| Arc::new(scrubbed(whole))).or(self.whole);
        self.named.0.extend(scrubbed(named.clone()).0);
        if self.named.check().is_err() {
            self.named = scrubbed(named);
        }
        self
    }
}

pub struct Environments {
    given: Mutex<HashMap<SessionId, (Instant, Given)>>,
    own: Environment,
    from_login_shell: Option<OnceCell<Environment>>,
}

impl Environments {
    pub fn new(own: Environment, login_shell: bool) -> Self {
        Self {
            given: Mutex::default(),
            own: scrubbed(own),
            from_login_shell: login_shell.then(OnceCell::new),
        }
    }

    pub fn given(&self, id: Option<&SessionId>) -> Given {
        id.and_then(|id| Some(lock(&self.given).get(id)?.1.clone())).unwrap_or_default()
    }

    pub fn keep(&self, id: &SessionId, given: Given) {
        let mut all = lock(&self.given);
        all.insert(id.clone(), (Instant::now(), given));
        if all.len() > KEPT
            && let Some(oldest) =
                all.iter().min_by_key(|(_, kept)| kept.0).map(|(id, _)| id.clone())
        {
            all.remove(&oldest);
        }
    }

    pub fn forget(&self, id: &SessionId) {
        lock(&self.given).remove(id);
    }

    /// A session's environment, and whether that is a caller's and not the host's own.
    pub async fn of(&self, id: Option<&SessionId>) -> (Environment, bool) {
        let given = self.given(id);
        (self.resolve(&given).await, given.whole.is_some())
    }

    pub async fn resolve(&self, given: &Given) -> Environment {
        let mut env = match (&given.whole, &self.from_login_shell) {
            (Some(whole), _) => (**whole).clone(),
            (None, None) => self.own.clone(),
            (None, Some(cell)) => {
                let ask =
                    async || ask_login_shell(&self.own).await.unwrap_or_else(|| self.own.clone());
                cell.get_or_init(ask).await.clone()
            }
        };
        env.0.extend(given.named.0.clone());
        env
    }
}

async fn ask_login_shell(own: &Environment) -> Option<Environment> {
    // Profiles print things too, so the listing follows a mark.
    const MARK: &str = "hostler-environment:";
    let mut command = Command::new(own.get("SHELL").unwrap_or("/bin/sh"));
    command
        .args(["-l", "-c", &format!("printf {MARK}; exec /usr/bin/env -0")])
        .env_clear()
        .envs(&own.0);
    let output = os::command::run(command, LOGIN_SHELL_TIMEOUT, limits::ENVIRONMENT_BYTES).await;
    let output =
        output.inspect_err(|error| tracing::warn!("the login shell failed: {error}")).ok()?;
    let listing = String::from_utf8_lossy(&output.stdout);
    let entries = listing.split_once(MARK)?.1.split('\0').filter_map(|entry| entry.split_once('='));
    let env =
        Environment(entries.map(|(name, value)| (name.to_owned(), value.to_owned())).collect());
    output.status.success().then(|| scrubbed(env))
}
