//! An agent's own settings, and what else a session gives its agent to work with.

use std::{collections::BTreeMap, path::PathBuf};

use serde::{Deserialize, Serialize};

use super::{Choice, Error, Prompt, Result, check_words, limits};

/// The agent's own settings.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Settings {
    /// The id of a mode.
    pub mode: Option<String>,
    /// The id of a model.
    pub model: Option<String>,
    /// The others, by key.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub options: BTreeMap<String, String>,
}

impl Settings {
    pub(crate) const MODE: &str = "mode";
    pub(crate) const MODEL: &str = "model";
    pub(crate) const EFFORT: &str = "effort";

    /// Settings as a caller gives them. `mode` and `model` win over the same keys in `others`.
    pub(crate) fn chosen(
        mode: Option<String>,
        model: Option<String>,
        others: BTreeMap<String, String>,
    ) -> Self {
        let mut settings = Self::default();
        for (name, value) in others {
            settings.set(&Self::key(&name), Some(value));
        }
        Self { mode: mode.or(settings.mode), model: model.or(settings.model), ..settings }
    }

    /// Settings that agents name differently have one key, so that they survive a hand-off.
    pub(crate) fn key(name: &str) -> String {
        match name.to_lowercase().replace('-', "_").as_str() {
            "effort" | "reasoning_effort" | "thought_level" => Self::EFFORT.into(),
            "fast" | "fast_mode" => "fast".into(),
            key @ (Self::MODE | Self::MODEL) => key.into(),
            _ => name.into(),
        }
    }

    /// The effort that the prompt sets, if it is Claude Code's `/effort`. That command changes the
    /// setting and tells no client.
    pub(crate) fn effort_in(prompt: &Prompt) -> Option<String> {
        let [super::Block::Text { text }] = prompt.0.as_slice() else { return None };
        let level = text.trim().strip_prefix("/effort ")?.trim();
        let is_word = level.len() < 16 && level.chars().all(|c| c.is_ascii_lowercase());
        is_word.then(|| if level == "auto" { "default" } else { level }.to_owned())
    }

    pub(crate) fn get(&self, key: &str) -> Option<&String> {
        match key {
            Self::MODE => self.mode.as_ref(),
            Self::MODEL => self.model.as_ref(),
            _ => self.options.get(key),
        }
    }

    pub(crate) fn set(&mut self, key: &str, value: Option<String>) {
        match (key, value) {
            (Self::MODE, value) => self.mode = value,
            (Self::MODEL, value) => self.model = value,
            (_, Some(value)) => drop(self.options.insert(key.to_owned(), value)),
            (_, None) => drop(self.options.remove(key)),
        }
    }

    /// The model comes first, since it decides which of the others there are.
    pub(crate) fn iter(&self) -> impl Iterator<Item = (&str, &String)> {
        let named = [(Self::MODEL, &self.model), (Self::MODE, &self.mode)];
        let named = named.into_iter().filter_map(|(key, value)| Some((key, value.as_ref()?)));
        named.chain(self.options.iter().map(|(key, value)| (key.as_str(), value)))
    }

    /// Takes every value that `later` has.
    pub(crate) fn update(&mut self, later: &Self) {
        later.iter().for_each(|(key, value)| self.set(key, Some(value.clone())));
    }
}

pub(crate) fn check_settings(settings: &BTreeMap<String, String>) -> Result<()> {
    if settings.len() > limits::SETTINGS {
        return Err(Error::invalid(format!("there are more than {} settings", limits::SETTINGS)));
    }
    settings.iter().try_for_each(|(key, value)| {
        check_words([("setting's key", &Some(key.clone())), ("setting", &Some(value.clone()))])
    })
}

/// A setting that the agent offers besides its mode and model.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct OfferedSetting {
    /// What `--set` takes.
    pub key: String,
    /// The agent's label for it.
    pub name: String,
    /// ACP's word for what it is about, such as `thought_level`.
    pub category: Option<String>,
    /// The value in force.
    pub current: String,
    /// The values on offer. A switch has `true` and `false`.
    pub available: Vec<Choice>,
}

/// What an agent is given when its conversation is opened. A change needs a new run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Extras {
    /// Directories that it may use besides its own.
    pub directories: Vec<PathBuf>,
    /// Text to add to its system prompt.
    pub instructions: Option<String>,
}

impl Extras {
    pub(crate) fn check(directories: &[PathBuf], instructions: Option<&String>) -> Result<()> {
        let bytes = instructions.map_or(0, String::len);
        if bytes > limits::INSTRUCTIONS_BYTES {
            return Err(Error::too_large("`instructions`", bytes, limits::INSTRUCTIONS_BYTES));
        }
        if directories.len() > limits::DIRECTORIES {
            let most = limits::DIRECTORIES;
            return Err(Error::invalid(format!("there are more than {most} further directories")));
        }
        Ok(())
    }

    /// Directories add up, and instructions are replaced. Empty instructions remove them.
    pub(crate) fn add(&mut self, more: &Self) {
        self.directories.retain(|known| !more.directories.contains(known));
        self.directories.extend(more.directories.iter().cloned());
        self.directories.sort();
        self.directories.dedup();
        if let Some(text) = &more.instructions {
            self.instructions = Some(text.clone()).filter(|text| !text.trim().is_empty());
        }
    }
}

/// What is known of whether an agent asks before it acts.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct Oversight {
    /// The modes in which its requests reach the client. With none, its mode has no bearing.
    pub asking_modes: Vec<String>,
    /// A new mode takes effect only with the next turn.
    pub keeps_mode_for_turn: bool,
    /// Why no policy holds for it in any mode.
    pub gap: Option<String>,
}

/// How to treat an agent that is known only once it has said its name.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct KnownAgent {
    /// The mode to use where the user has chosen none.
    pub mode: Option<String>,
    /// The mode to use instead while the approval policy allows everything.
    pub editing_mode: Option<String>,
    /// Whether it asks.
    pub oversight: Oversight,
}
