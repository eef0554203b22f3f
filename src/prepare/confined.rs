//! What one agent needs in a sandbox: its programs, its settings, its login and its provider.

use std::path::{Path, PathBuf};

use serde_json::Value;

use super::{
    agents::{Agent, Agents},
    api_key::write_script,
};
use crate::{
    config::{McpEntry, accounts, template::Template},
    model::{Context, Environment, HostRule, Result},
    os,
    sandbox::{AgentGrant, CODEX_VERB, SANDBOX_VARIABLE},
};

const SCRIPTS: [&str; 8] = ["cjs", "jar", "js", "mjs", "py", "rb", "sh", "ts"];

#[derive(Default)]
pub struct Needs {
    pub files: AgentGrant,
    pub hosts: Vec<HostRule>,
    /// For its runs alone, and not for the set-up or a service.
    pub variables: Environment,
}

impl Needs {
    /// `whole` is the caller's environment. A session's context fills no template here, since a
    /// run can set that.
    pub(super) fn of(agent: &Agent<'_>, whole: &Environment) -> Self {
        let account = agent.builtin.map_or(&accounts::NONE, |builtin| builtin.account);
        let fill = |template: &Template| {
            template.fill(&Context::default(), whole).ok().map(|value| whole.expand_home(&value))
        };
        let (mut needs, mut env) = (Self::default(), whole.clone());
        let mut names: Vec<_> = account.variables.iter().map(|&name| name.to_owned()).collect();
        let mut urls: Vec<_> = account.hosts.iter().map(|host| format!("https://{host}")).collect();
        if let Some(profile) = agent.profile {
            env.0.extend(
                profile.env.iter().filter_map(|(name, it)| Some((name.clone(), fill(it)?))),
            );
            let command = profile.command.iter().flat_map(|command| &command.0);
            let mut words: Vec<_> = command.map(|word| whole.expand_home(word)).collect();
            for server in profile.mcp.values() {
                match server {
                    McpEntry::Http { url, .. } => urls.extend(fill(url)),
                    McpEntry::Stdio { command, .. } => {
                        words.extend(command.iter().filter_map(fill))
                    }
                }
            }
            let files = words.into_iter().map(PathBuf::from);
            needs.files.programs.extend(files.filter(|file| file.is_absolute() && is_code(file)));
        }
        for dir in account.dirs {
            let named = env.get(dir.variable).filter(|dir| !dir.is_empty());
            let path = Path::new(&env.expand_home(named.unwrap_or(dir.usual))).join(dir.below);
            if path.is_absolute() {
                needs.files.logins.extend(dir.login.map(|name| path.join(name)));
                needs.files.settings.extend(dir.settings.iter().map(|name| path.join(name)));
                needs.files.dirs.push(path);
            }
        }
        for settings in needs.files.settings.iter().filter_map(|file| read_settings(file)) {
            find_provider("", &settings, &mut urls, &mut names);
        }
        let own = agent.profile.iter().flat_map(|profile| profile.env.keys());
        let naming_urls = names.iter().chain(own).filter(|name| is_base_url(name));
        urls.extend(naming_urls.filter_map(|name| env.get(name).map(str::to_owned)));
        let urls = urls.iter().filter(|url| url.contains("://") && !url.contains('*'));
        needs.hosts = urls.filter_map(|url| url.parse().ok()).collect();
        account.env.iter().for_each(|&(name, value)| needs.variables.set(name, value));
        needs.variables.set(SANDBOX_VARIABLE, "1");
        for name in names {
            whole.get(&name).inspect(|value| needs.variables.set(&name, *value));
        }
        needs
    }
}

impl Agents<'_> {
    /// The variables that have Codex's adapter start it through [`CODEX_VERB`], in a sandbox.
    pub fn codex_in_sandbox(&self) -> Result<Vec<(&'static str, String)>> {
        if self.env.get(SANDBOX_VARIABLE).is_none() {
            return Ok(Vec::new());
        }
        let named = self.env.get("CODEX_PATH").map(PathBuf::from);
        let codex = named.or_else(|| self.bundled("codex"));
        let Some((codex, hostler)) = codex.zip(self.hostler) else { return Ok(Vec::new()) };
        let script = self.home.agent_dir("codex-in-sandbox");
        let words = [&*hostler.to_string_lossy(), CODEX_VERB]
            .map(|word| shlex::try_quote(word).unwrap_or_default().into_owned());
        write_script(
            &script,
            &format!("#!/bin/sh\nexec {} \"$HOSTLER_SANDBOXED_CODEX\" \"$@\"\n", words.join(" ")),
        )?;
        let paths = [("HOSTLER_SANDBOXED_CODEX", codex), ("CODEX_PATH", script)];
        Ok(paths.map(|(name, path)| (name, path.to_string_lossy().into_owned())).into())
    }
}

/// Other arguments may name secrets, or files that the program is to write.
fn is_code(file: &Path) -> bool {
    let is_script = |ending: &std::ffi::OsStr| SCRIPTS.iter().any(|it| ending == *it);
    let is_program = || os::program::find(&file.to_string_lossy(), "", file).is_some();
    file.extension().is_some_and(is_script) || is_program()
}

fn is_base_url(key: &str) -> bool {
    key.to_lowercase().replace('_', "").ends_with("baseurl")
}

/// None for what is no such file. A provider that is missed here is asked about like any host.
fn read_settings(file: &Path) -> Option<Value> {
    match file.extension()?.to_str()? {
        "toml" => toml::from_str(&std::fs::read_to_string(file).ok()?).ok(),
        "json" | "jsonc" => serde_json::from_slice(&std::fs::read(file).ok()?).ok(),
        _ => None,
    }
}

/// Collects the `urls` of the providers in an agent's settings, and the `names` of their keys.
fn find_provider(key: &str, value: &Value, urls: &mut Vec<String>, names: &mut Vec<String>) {
    match value {
        // Their keys are not the agent's own login.
        Value::Object(_) if key.starts_with("mcp") => {}
        Value::Object(fields) => {
            fields.iter().for_each(|(key, it)| find_provider(key, it, urls, names))
        }
        Value::Array(items) => items.iter().for_each(|it| find_provider(key, it, urls, names)),
        Value::String(url) if is_base_url(key) => urls.push(url.clone()),
        Value::String(name) if matches!(key, "env_key" | "envKey") => names.push(name.clone()),
        Value::String(text) if key == "apiKey" => names.extend(
            text.strip_prefix("{env:").and_then(|it| it.strip_suffix('}')).map(str::to_owned),
        ),
        _ => {}
    }
}
