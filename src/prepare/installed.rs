//! The agents that `hostler agents install` has taken from a registry. Each has a file in its
//! directory that says how to start it, and is then a profile like any other.

use std::{collections::BTreeMap, fs, path::PathBuf};

use serde::{Deserialize, Serialize};

use crate::{
    config::{CommandLine, Config, Profile, template::Template},
    home::Home,
};

#[derive(Debug, Serialize, Deserialize)]
pub struct Installed {
    pub description: String,
    pub version: String,
    /// Its program is an absolute path.
    pub command: Vec<String>,
    pub env: BTreeMap<String, String>,
}

pub fn file(home: &Home, name: &str) -> PathBuf {
    home.agent_dir(name).join("agent.json")
}

/// A profile of the user's that has the same name, and extends it, changes the keys that it sets.
pub fn add_profiles(home: &Home, config: &mut Config) {
    add_with(home, config, |profile| profile);
}

/// As [`add_profiles`], with only their names: each node has its own installation.
pub fn add_names(home: &Home, config: &mut Config) {
    add_with(home, config, |_| Profile::default());
}

fn add_with(home: &Home, config: &mut Config, adapt: impl Fn(Profile) -> Profile) {
    for entry in fs::read_dir(home.agent_dir("")).into_iter().flatten().flatten() {
        let name = entry.file_name().to_string_lossy().into_owned();
        let Ok(json) = fs::read(file(home, &name)) else { continue };
        match serde_json::from_slice::<Installed>(&json) {
            Ok(installed) if !installed.command.is_empty() => {
                let profile = Profile {
                    description: Some(installed.description),
                    command: Some(CommandLine(installed.command)),
                    env: installed
                        .env
                        .into_iter()
                        .map(|(name, value)| (name, Template::literal(value)))
                        .collect(),
                    ..Profile::default()
                };
                let mut own = config.agents.remove(&name).unwrap_or_default();
                own.extends.take_if(|base| *base == name);
                config.agents.insert(name, own.inherit(&adapt(profile)));
            }
            _ => tracing::warn!("the installed agent `{name}` is damaged, and is left out"),
        }
    }
}
