//! Lets Codex run on an API key alone, as in CI.
//!
//! Its server takes no key from the environment. Its adapter can log in with one, which Codex then
//! saves in the user's home, unless it was started with an option that the adapter cannot pass on.
//! So the adapter is pointed at a script that adds that option.

use std::{
    fs,
    io::Write,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use super::agents::Agents;
use crate::{
    model::{Error, Result},
    os,
};

const KEYS: [&str; 2] = ["CODEX_API_KEY", "OPENAI_API_KEY"];
const STORE_OPTION: &str = "cli_auth_credentials_store";
const AUTH_VARIABLE: &str = "DEFAULT_AUTH_REQUEST";
const SCRIPT: &str =
    "#!/bin/sh\nexec \"$HOSTLER_CODEX\" -c cli_auth_credentials_store=ephemeral \"$@\"\n";

impl Agents<'_> {
    /// The variables to add. There are none without a key, or if Codex may have a login of its own.
    pub fn codex_key_login(&self) -> Result<Vec<(&'static str, String)>> {
        let variable = |name| self.env.get(name).filter(|value| !value.trim().is_empty());
        let home = PathBuf::from(
            variable("CODEX_HOME").map_or(self.env.expand_home("~/.codex"), Into::into),
        );
        let config = fs::read_to_string(home.join("config.toml")).unwrap_or_default();
        let config: toml::Table = config.parse().unwrap_or_default();
        let may_use_keyring =
            config.get(STORE_OPTION).is_some_and(|store| store.as_str() != Some("file"));
        let has_login = may_use_keyring || home.join("auth.json").exists();
        if has_login
            || variable(AUTH_VARIABLE).is_some()
            || !KEYS.into_iter().any(|key| variable(key).is_some())
        {
            return Ok(Vec::new());
        }
        let script = self.home.agent_dir("codex-with-key");
        let named = variable("CODEX_PATH").map(PathBuf::from);
        let Some(codex) = named.or_else(|| self.bundled("codex")) else { return Ok(Vec::new()) };
        write_script(&script, SCRIPT)?;
        Ok(vec![
            ("HOSTLER_CODEX", codex.to_string_lossy().into_owned()),
            ("CODEX_PATH", script.to_string_lossy().into_owned()),
            (AUTH_VARIABLE, r#"{"methodId":"api-key"}"#.to_owned()),
        ])
    }
}

/// By rename, since another launch may be about to run it.
pub(super) fn write_script(path: &Path, script: &str) -> Result<()> {
    if fs::read_to_string(path).is_ok_and(|present| present == script) {
        return Ok(());
    }
    let dir = path.parent().unwrap_or(path);
    os::disk::create_private_dir(dir)?;
    let write = || {
        let mut file = tempfile::NamedTempFile::new_in(dir)?;
        file.write_all(script.as_bytes())?;
        file.as_file().set_permissions(fs::Permissions::from_mode(0o700))?;
        file.into_temp_path().persist(path).map_err(|failure| failure.error)
    };
    write().map_err(|error| Error::io(format_args!("write {}", path.display()), error))
}
