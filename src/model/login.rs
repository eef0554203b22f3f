//! Logging an agent in through ACP.

use serde::{Deserialize, Serialize};

use super::Environment;

/// Which agent to log in, and how.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Login {
    /// The id of one of its methods. With none, it is only asked whether it needs a login.
    pub method: Option<String>,
    /// As for a turn.
    pub environment: Option<Environment>,
}

/// Whether an agent needs a login, and how it can get one.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct LoginState {
    /// It refuses to open a conversation. Some agents open one, and refuse only its first prompt.
    pub needed: bool,
    /// The methods that it offers.
    pub methods: Vec<LoginMethod>,
}

/// One way to log an agent in.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct LoginMethod {
    /// What `--method` takes.
    pub id: String,
    /// The agent's label for it.
    pub name: String,
    /// More about it.
    pub description: Option<String>,
    /// How it is run, if it needs a terminal.
    pub terminal: Option<TerminalLogin>,
}

/// A login that is the agent's own command, run in a terminal.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct TerminalLogin {
    /// Arguments to add to that command.
    pub args: Vec<String>,
    /// Variables to add to its environment.
    pub env: Environment,
}
