//! What one sandbox is given. It is a file in the sandbox's directory, so that the sandbox can be
//! started again with no caller at hand. It has no secret.

use std::{
    collections::{BTreeMap, BTreeSet},
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use super::{PROXY_PORT, mounts::PROGRAM_DIR, toolchains};
use crate::{
    config::node::Confinement,
    model::{Environment, HostRule},
};

const KEPT: [&str; 10] =
    ["PATH", "HOME", "USER", "LOGNAME", "SHELL", "TERM", "COLORTERM", "LANG", "LANGUAGE", "TZ"];
/// Each names a directory in the project's cache.
const CACHES: [(&str, &str); 8] = [
    ("XDG_CACHE_HOME", "xdg"),
    ("npm_config_cache", "npm"),
    ("pnpm_config_store_dir", "pnpm"),
    ("YARN_GLOBAL_FOLDER", "yarn"),
    ("BUN_INSTALL_CACHE_DIR", "bun"),
    ("CARGO_HOME", "cargo"),
    ("GOMODCACHE", "go"),
    ("GRADLE_USER_HOME", "gradle"),
];
const USUAL_PATH: &str = "/usr/local/bin:/usr/bin:/bin";
const SPARE_HOME: &str = "/home/sandbox";

#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Grant {
    /// None for a sandbox that is only being tried.
    pub work: Option<Work>,
    /// The few variables of a caller's that everything inside has.
    pub env: Environment,
    /// Where the user's programs keep their data, which is no part of a toolchain.
    pub data_homes: Vec<PathBuf>,
    pub agents: BTreeMap<String, AgentGrant>,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    pub ports: BTreeSet<u16>,
    /// All that it may connect to, but for what a person has allowed.
    pub hosts: BTreeSet<HostRule>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Work {
    pub workspace: String,
    /// The name of the worktree's directory.
    pub name: String,
    pub repository: PathBuf,
    /// The directories of the repository's objects.
    pub objects: Vec<PathBuf>,
    pub is_check: bool,
}

#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct AgentGrant {
    /// Seen with whatever they are installed with.
    pub programs: Vec<PathBuf>,
    /// Where it keeps its history. The sandbox has its own of each.
    pub dirs: Vec<PathBuf>,
    /// Read-only, since the agent runs what they say outside too.
    pub settings: Vec<PathBuf>,
    /// Shared and writable: a refresh token works once, so a copy would sign the original out.
    pub logins: Vec<PathBuf>,
}

impl Grant {
    /// What every sandbox is given, for a caller with this `whole` environment.
    pub fn new(confinement: &Confinement, whole: &Environment) -> Self {
        let is_kept = |name: &str| {
            KEPT.contains(&name) || name.starts_with("LC_") || toolchains::is_variable(name)
        };
        let mut env = whole.clone();
        env.0.retain(|name, _| is_kept(name));
        if env.get("HOME").map(Path::new).is_none_or(|it| it.is_relative() || it.parent().is_none())
        {
            env.set("HOME", SPARE_HOME);
        }
        env.0.entry("PATH".into()).or_insert(USUAL_PATH.into());
        let expand =
            |paths: &[String]| paths.iter().map(|it| whole.expand_home(it).into()).collect();
        Self {
            env,
            data_homes: whole
                .get("XDG_DATA_HOME")
                .into_iter()
                .chain(["~/.local/share"])
                .map(|dir| whole.expand_home(dir).into())
                .collect(),
            read: expand(&confinement.read),
            write: expand(&confinement.write),
            ..Self::default()
        }
    }

    pub(super) fn user_home(&self) -> &Path {
        Path::new(self.env.get("HOME").unwrap_or(SPARE_HOME))
    }

    pub(super) fn env_inside(&self, cache: Option<&Path>) -> Environment {
        let mut env = self.env.clone();
        env.set("PATH", format!("{PROGRAM_DIR}:{}", self.env.get("PATH").unwrap_or(USUAL_PATH)));
        for (name, dir) in CACHES {
            cache.inspect(|cache| env.set(name, cache.join(dir).to_string_lossy()));
        }
        let (proxy, own) = (format!("http://127.0.0.1:{PROXY_PORT}"), "localhost,127.0.0.1,::1");
        for (name, value) in [("http_proxy", &*proxy), ("https_proxy", &proxy), ("no_proxy", own)] {
            env.set(name, value);
            env.set(name.to_uppercase(), value);
        }
        // Node.js heeds those only when it is told to.
        env.set("NODE_USE_ENV_PROXY", "1");
        env
    }

    /// The agents that have files of their own.
    pub(super) fn agents_with_files(&self) -> BTreeSet<String> {
        let has_files = |it: &&AgentGrant| **it != AgentGrant::default();
        self.agents.iter().filter(|it| has_files(&it.1)).map(|it| it.0.clone()).collect()
    }

    /// A hash of all that the mounts depend on. A mount stays with its file when another
    /// is renamed over that, as at a new login, so the files' identities count too.
    pub(super) fn digest(&self) -> String {
        let mounted = Self { hosts: BTreeSet::new(), ..self.clone() };
        let mut digest =
            Sha256::new().chain_update(serde_json::to_vec(&mounted).unwrap_or_default());
        let own = self.agents.values().flat_map(|it| it.logins.iter().chain(&it.settings));
        for path in own.chain(&self.read).chain(&self.write) {
            digest.update(path.metadata().map_or(0, |file| file.ino()).to_le_bytes());
        }
        hex::encode(digest.finalize())
    }
}
