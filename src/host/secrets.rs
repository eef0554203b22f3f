//! The values of the sessions' launch specifications. They are kept in memory only, and a session's
//! machine decides when its values change.

use std::{
    collections::HashMap,
    sync::{Arc, Mutex},
    time::Instant,
};

use tokio::sync::OnceCell;

use super::{Host, Shared, authority::CREDENTIAL_VARIABLE, log_failure};
use crate::{
    model::{
        Environment, GIT_LOCATION_VARIABLES, McpServers, Result, Secrets, SessionId,
        node::{LoginEnvironment, NodeCall},
    },
    node::{CallContext, Node},
    os::lock,
};

/// Past this many, the session that was sent to longest ago loses its values, as in a restart.
const KEPT: usize = 2048;
/// The variable that points a client at a daemon other than its home's.
pub const URL_VARIABLE: &str = "HOSTLER_URL";

/// Authority, and the identity of another run.
const HOSTLER_VARIABLES: [&str; 6] = [
    "HOSTLER_TOKEN",
    URL_VARIABLE,
    "HOSTLER_SESSION",
    "HOSTLER_PLACEMENT",
    CREDENTIAL_VARIABLE,
    crate::node::OWNERSHIP_VARIABLE,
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

/// The values that a request brings, without the variables that no run may inherit.
pub fn secrets_of(
    environment: Option<Environment>,
    variables: Environment,
    mcp_servers: Option<McpServers>,
) -> Secrets {
    Secrets {
        environment: environment.map(|whole| Arc::new(scrubbed(whole))),
        variables: scrubbed(variables),
        mcp_servers,
    }
}

pub struct SecretStore {
    by_session: Mutex<HashMap<SessionId, (Instant, Secrets)>>,
    /// The environment of a session that was given none.
    own: Environment,
    /// If that is to go through the login shell: the result, once it has been needed.
    from_login_shell: Option<OnceCell<Environment>>,
}

impl SecretStore {
    pub fn new(own: Environment, login_shell: bool) -> Self {
        Self {
            by_session: Mutex::default(),
            own: scrubbed(own),
            from_login_shell: login_shell.then(OnceCell::new),
        }
    }

    pub fn of(&self, id: &SessionId) -> Secrets {
        lock(&self.by_session).get(id).map(|kept| kept.1.clone()).unwrap_or_default()
    }

    pub fn keep(&self, id: &SessionId, secrets: Secrets) {
        let mut all = lock(&self.by_session);
        all.insert(id.clone(), (Instant::now(), secrets));
        if all.len() > KEPT
            && let Some(oldest) =
                all.iter().min_by_key(|(_, kept)| kept.0).map(|(id, _)| id.clone())
        {
            all.remove(&oldest);
        }
    }

    pub fn forget(&self, id: &SessionId) {
        lock(&self.by_session).remove(id);
    }
}

impl Shared {
    /// The whole environment of a program that is started with these values.
    pub(super) async fn environment_from(&self, secrets: &Secrets) -> Environment {
        let own = &self.secrets.own;
        let ask_login_shell = async || {
            let context = CallContext { env: own.clone(), ..CallContext::default() };
            let answer = self.node.call(LoginEnvironment {}.into(), context).await;
            let env = log_failure(
                "get the login shell's environment",
                answer.and_then(LoginEnvironment::unpack),
            );
            env.map_or_else(|| own.clone(), scrubbed)
        };
        let mut env = match (&secrets.environment, &self.secrets.from_login_shell) {
            (Some(whole), _) => (**whole).clone(),
            (None, None) => own.clone(),
            (None, Some(cell)) => cell.get_or_init(ask_login_shell).await.clone(),
        };
        env.0.extend(secrets.variables.0.clone());
        env
    }
}

impl Host {
    /// This host, for requests that bring the caller's whole `environment`. A session takes it for
    /// its launches only if it accepts the request. A merge or a push uses it and keeps nothing.
    pub fn with_environment(&self, environment: Option<Environment>) -> Result<Self> {
        environment.iter().try_for_each(Environment::check)?;
        Ok(self.offering(&secrets_of(environment, Environment::default(), None)))
    }

    pub(super) fn offering(&self, secrets: &Secrets) -> Self {
        Self { offered: self.offered.clone().with(secrets), ..self.clone() }
    }

    /// The environment of a session that has none of its own.
    pub async fn environment(&self) -> Environment {
        self.shared.environment_from(&self.offered).await
    }

    /// The environment that a session's launches, and its children's, are prepared from.
    pub(crate) async fn environment_of(&self, id: &SessionId) -> Environment {
        self.shared.environment_from(&self.shared.secrets.of(id).with(&self.offered)).await
    }
}
