//! Modes and models. Agents offer them as config options, or through the older `modes` and
//! `models` fields, each with a method of its own.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::{
    connection::Connection, failure::RpcError, frames::METHOD_NOT_FOUND, handshake::Agreement,
};
use crate::model::{
    Choice, Choices, Code, Error, EventKind, Result, record::Setting, report::Report, word,
};

/// The checkpoint is rewritten with every commit, so it lists no more values than this.
const LISTED_VALUES: usize = 32;

/// How one setting is changed, and to what.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Offer {
    /// The id of its config option, if it has one.
    option: Option<String>,
    values: Vec<String>,
    /// There are more values than are listed.
    partial: bool,
}

impl Agreement {
    fn offer(&self, setting: Setting) -> &Offer {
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

    fn refusal(&self, message: String) -> Error {
        let error = Error::new(Code::Unsupported, message);
        let more = if self.partial { " and more" } else { "" };
        let hint = (!self.values.is_empty())
            .then(|| format!("it offers {}{more}", self.values.join(", ")));
        Error { hint, ..error }
    }
}

/// The method and parameters that set `setting`. A model that is not listed is still tried, since
/// agents take more than they list.
pub fn request(
    agreement: &Agreement,
    setting: Setting,
    value: &str,
) -> Result<(&'static str, Value)> {
    let offer = agreement.offer(setting);
    let listed = offer.values.iter().find(|listed| *listed == value);
    let listed =
        listed.or_else(|| offer.values.iter().find(|listed| listed.eq_ignore_ascii_case(value)));
    if setting == Setting::Mode && listed.is_none() && !offer.values.is_empty() && !offer.partial {
        return Err(offer.refusal(format!("the agent has no mode `{value}`")));
    }
    let (session, value) = (&agreement.conversation, listed.map_or(value, String::as_str));
    Ok(match (&offer.option, setting) {
        (Some(option), _) => (
            "session/set_config_option",
            json!({"sessionId": session, "configId": option, "value": value}),
        ),
        (None, Setting::Mode) => {
            ("session/set_mode", json!({"sessionId": session, "modeId": value}))
        }
        (None, Setting::Model) => {
            ("session/set_model", json!({"sessionId": session, "modelId": value}))
        }
    })
}

impl Connection {
    /// Takes note of what `answer` offers, and returns the mode and model in force.
    pub(super) fn learn_settings(&mut self, answer: &Value) -> (Option<String>, Option<String>) {
        let agreement = &mut self.state.agreement;
        let learn = |offer: &mut Offer, found: Option<(Option<String>, Choices)>| {
            let (option, choices) = found?;
            let values =
                choices.available.iter().take(LISTED_VALUES).map(|choice| choice.id.clone());
            let partial = choices.available.len() > LISTED_VALUES;
            *offer = Offer { option, values: values.collect(), partial };
            Some(choices)
        };
        let modes = || choices(&answer["modes"], "currentModeId", "availableModes", "id");
        let models = || choices(&answer["models"], "currentModelId", "availableModels", "modelId");
        let mode = config_option(answer, "mode").or_else(|| Some((None, modes()?)));
        let model = config_option(answer, "model").or_else(|| Some((None, models()?)));
        let (mode, model) =
            (learn(&mut agreement.modes, mode), learn(&mut agreement.models, model));
        let current =
            |choices: &Option<Choices>| choices.as_ref().map(|choices| choices.current.clone());
        let in_force = (current(&mode), current(&model));
        if mode.is_some() || model.is_some() {
            self.emit(EventKind::Options { mode, model });
        }
        in_force
    }

    pub(super) fn on_set(&mut self, setting: Setting, result: Result<Value, RpcError>) {
        let name = word(&setting);
        let result = result.map(|answer| drop(self.learn_settings(&answer))).map_err(|error| {
            self.state.agreement.offer(setting).refusal(match error.code {
                METHOD_NOT_FOUND => format!("the agent has no choice of {name}"),
                _ => format!("the agent refused the {name}: {}", error.describe()),
            })
        });
        self.reports.push(Report::Set(result));
    }
}

fn config_option(answer: &Value, category: &str) -> Option<(Option<String>, Choices)> {
    let options = answer["configOptions"].as_array()?;
    let find = |field: &str| options.iter().find(|option| option[field] == category);
    let option = find("id").or_else(|| find("category"))?;
    Some((
        Some(option["id"].as_str()?.to_owned()),
        choices(option, "currentValue", "options", "value")?,
    ))
}

fn choices(state: &Value, current: &str, available: &str, id: &str) -> Option<Choices> {
    // A config option's values may come in groups.
    let listed = state[available].as_array()?.iter().flat_map(|entry| {
        entry["options"].as_array().map_or(std::slice::from_ref(entry), Vec::as_slice)
    });
    let choice = |entry: &Value| {
        let id = entry[id].as_str()?;
        Some(Choice { id: id.to_owned(), name: entry["name"].as_str().unwrap_or(id).to_owned() })
    };
    Some(Choices {
        current: state[current].as_str()?.to_owned(),
        available: listed.filter_map(choice).collect(),
    })
}
