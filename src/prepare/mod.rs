//! The preparer port: how a session's context becomes a launch.

mod agents;
mod api_key;
mod confined;
pub(crate) mod installed;
pub(crate) mod portable;
mod profiles;
mod terminal;

use std::path::PathBuf;

use async_trait::async_trait;

pub use self::profiles::ProfilePreparer;
use crate::model::{
    Context, Environment, Placement, Prepared, Result, Unreported, Workspace, record::Header,
};

/// One launch to prepare.
#[derive(Clone)]
#[non_exhaustive]
pub struct Launch {
    /// The session, its agent, its placement and its workspace.
    pub session: Header,
    /// The launch's number in the session's ledger.
    pub number: u32,
    /// The session's context, with any overlay applied. It may hold lent secrets.
    pub context: Context,
    /// The session's environment. If its workspace is on another node, these are only the
    /// variables that go there, which the node adds to its own.
    pub env: Environment,
    /// The conversation to open in the agent's own terminal interface, in place of an ordinary run.
    pub takeover: Option<String>,
    /// The agent is started to save a login, so it must not be given one that stands in for that.
    pub for_login: bool,
    /// On another node, `env` has only the variables that go there. This is the whole of it.
    pub(crate) home_env: Option<Environment>,
}

impl Launch {
    /// A launch in `dir` that belongs to no session. A preparer prepares for one, so it is made up.
    pub(crate) fn stand_in(
        purpose: &str,
        agent: String,
        placement: Placement,
        dir: PathBuf,
        env: Environment,
    ) -> Result<Self> {
        let id = format!("{purpose}-{}", crate::os::random_hex(4)?);
        let workspace = Workspace::new(id.clone(), dir, false, None);
        let session =
            Header { id: id.clone().into(), name: id, agent, placement, parent: None, workspace };
        Ok(Self {
            session,
            number: 1,
            context: Context::new(),
            env,
            takeover: None,
            for_login: false,
            home_env: None,
        })
    }
}

/// A preparation that is no longer in use.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Spent {
    /// The session, its agent, its placement and its workspace.
    pub session: Header,
    /// The number of the launch that was prepared.
    pub launch: u32,
    /// The session may be resumed, so whatever that needs must stay.
    pub keep_recoverable: bool,
}

/// Turns contexts into launches, and cleans up after them.
#[async_trait]
pub trait Preparer: Send + Sync + 'static {
    /// The agent that a new session gets, given the name that was asked for. An error here
    /// refuses the session before anything is created.
    async fn choose_agent(&self, name: Option<&str>, env: &Environment) -> Result<String>;

    /// As [`choose_agent`](Self::choose_agent), for a session on another node. The agent need not
    /// be installed here.
    async fn choose_agent_for_node(&self, name: Option<&str>, env: &Environment) -> Result<String> {
        self.choose_agent(name, env).await
    }

    /// Whether the agent runs commands without asking for permission, as a shell does. A run may
    /// use such an agent only if it may run commands itself.
    async fn never_asks(&self, agent: &str, env: &Environment) -> Result<bool> {
        let _ = (agent, env);
        Ok(false)
    }

    /// Whether the agent would run a prompt as commands, as a shell or a terminal program does.
    /// Such an agent is given no goal.
    async fn runs_prompts(&self, agent: &str, env: &Environment) -> Result<bool> {
        let _ = (agent, env);
        Ok(false)
    }

    /// The figures that the agent is known not to report, so that a budget on one is refused at
    /// once. Otherwise that is found out by its first answer.
    async fn unreported(&self, agent: &str, env: &Environment) -> Result<Unreported> {
        let _ = (agent, env);
        Ok(Unreported::default())
    }

    /// Prepares a launch. If this fails, it leaves nothing to clean up. It is dropped if it takes
    /// longer than `start_timeout`.
    async fn prepare(&self, launch: Launch) -> Result<Prepared>;

    /// Called once for each preparation, when its run is gone or was never started. After a crash
    /// it may be called again, or for a preparation that had not finished.
    async fn clean_up(&self, spent: Spent) {
        let _ = spent;
    }
}
