//! What an agent has said of itself: what it takes, and the settings that it offers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::model::{Code, Error, record::Setting};

/// What the agent has told us about how to address it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Agreement {
    /// Its name for itself.
    pub name: String,
    pub conversation: String,
    pub takes_images: bool,
    pub takes_audio: bool,
    pub takes_resources: bool,
    pub takes_http_mcp: bool,
    pub takes_directories: bool,
    pub takes_instructions: bool,
    pub resumable: bool,
    pub loads: bool,
    pub resumes: bool,
    pub modes: Offer,
    pub models: Offer,
    /// Its other settings, by key.
    pub options: BTreeMap<String, Offer>,
    /// The names of the ways to log in that it lists.
    pub logins: Vec<String>,
}

/// How one setting is changed, and to what.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Offer {
    /// The id of its config option, if it has one.
    pub option: Option<String>,
    pub values: Vec<String>,
    /// There are more values than are listed.
    pub partial: bool,
    /// It takes a JSON boolean.
    pub is_switch: bool,
}

impl Agreement {
    pub fn offer(&self, setting: Setting) -> &Offer {
        match setting {
            Setting::Mode => &self.modes,
            Setting::Model => &self.models,
        }
    }
}

impl Offer {
    pub fn lists(&self, value: &str) -> bool {
        self.values.iter().any(|listed| listed == value)
    }

    pub fn refusal(&self, message: String) -> Error {
        let error = Error::new(Code::Unsupported, message);
        let more = if self.partial { " and more" } else { "" };
        let hint = (!self.values.is_empty())
            .then(|| format!("it offers {}{more}", self.values.join(", ")));
        Error { hint, ..error }
    }
}
