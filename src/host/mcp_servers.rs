//! The MCP servers that a launch gets besides its profile's: a caller's, and Hostler's own.

use std::{collections::BTreeMap, path::Path};

use super::{Host, authority::CREDENTIAL_VARIABLE, secrets::URL_VARIABLE};
use crate::{
    home::HOME_VARIABLE,
    lifecycle::Request,
    model::{Code, McpServer, McpServers, Prepared, Reprepare, Result, Secrets, SessionId},
};

const OWN_NAME: &str = "hostler";

/// These put a server's listed variables on a command line, where every user of the machine can
/// read them. They pass their own environment on, and the credential with it.
const SHOW_VARIABLES: [&str; 2] = ["claude-agent-acp", "claude-code-acp"];

impl Host {
    /// Replaces the servers that callers have given the session. They are kept in memory only. An
    /// agent takes servers only as it starts, so if they differ, a run that is idle is replaced.
    pub async fn set_mcp_servers(&self, id: &SessionId, servers: McpServers) -> Result<()> {
        servers.check()?;
        let differ = self.shared.secrets.of(id).mcp_servers.unwrap_or_default() != servers;
        let host = self.offering(&Secrets { mcp_servers: Some(servers), ..Secrets::default() });
        host.request(id, Request::KeepSecrets).await?;
        if !differ || !self.session(id).await?.live {
            return Ok(());
        }
        match self.reprepare(id, Reprepare::default()).await {
            Err(error) if error.code != Code::SessionActive => Err(error),
            _ => Ok(()),
        }
    }
}

/// Adds them to a launch that has its credential. `home` is as the run's node has it.
pub fn add(home: &Path, callers: McpServers, prepared: &mut Prepared) {
    prepared.mcp.extend(callers.0);
    if let Some(program) = &prepared.hostler_mcp {
        let command = vec![program.to_string_lossy().into_owned(), "mcp".into()];
        let own = McpServer::Stdio { command, env: BTreeMap::new() };
        prepared.mcp.entry(OWN_NAME.to_owned()).or_insert(own);
    }
    let shows_variables =
        prepared.command.iter().any(|word| SHOW_VARIABLES.iter().any(|name| word.contains(name)));
    let credential = prepared.env.get(CREDENTIAL_VARIABLE).filter(|_| !shows_variables);
    // An editor passes on the `hostler mcp` that it has for itself, which would act as the owner.
    for server in prepared.mcp.values_mut() {
        let McpServer::Stdio { command, env } = server else { continue };
        let is_hostler = |program: &Path| {
            program.ends_with(OWN_NAME) || prepared.hostler_mcp.as_deref() == Some(program)
        };
        let is_ours = matches!(&command[..], [program, verb] if is_hostler(program.as_ref()) && verb == "mcp");
        if is_ours && !env.contains_key(URL_VARIABLE) {
            command.push("--in-run".into());
            // Listed, since Codex passes no variables on.
            env.insert(HOME_VARIABLE.into(), home.to_string_lossy().into_owned());
            env.extend(credential.map(|secret| (CREDENTIAL_VARIABLE.into(), secret.into())));
        }
    }
}
