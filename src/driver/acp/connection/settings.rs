//! The agent's answers and updates about its settings.

use std::collections::BTreeMap;

use serde_json::Value;

use super::Connection;
use crate::{
    driver::acp::{agreement::Offer, failure::RpcError, frames::METHOD_NOT_FOUND},
    model::{
        Choice, Choices, EventKind, OfferedSetting, Result, Settings, limits, record::Setting,
        report::Report,
    },
};

/// The checkpoint is rewritten with every commit, so it lists no more values than this.
const LISTED_VALUES: usize = 32;

impl Connection {
    /// Takes note of what `answer` offers, and returns the settings in force.
    pub(super) fn learn_settings(&mut self, answer: &Value) -> Settings {
        let agreement = &mut self.state.agreement;
        let learn = |offer: &mut Offer, found: Option<(Option<String>, Choices)>| {
            let (option, choices) = found?;
            let values =
                choices.available.iter().take(LISTED_VALUES).map(|choice| choice.id.clone());
            let partial = choices.available.len() > LISTED_VALUES;
            *offer = Offer { option, values: values.collect(), partial, is_switch: false };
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
        let in_force =
            Settings { mode: current(&mode), model: current(&model), ..Settings::default() };
        if mode.is_some() || model.is_some() {
            self.emit(EventKind::Options { mode, model });
        }
        Settings { options: self.learn_options(answer), ..in_force }
    }

    /// The same for the settings other than the mode and the model.
    fn learn_options(&mut self, answer: &Value) -> BTreeMap<String, String> {
        let Some(listed) = answer["configOptions"].as_array() else { return BTreeMap::new() };
        let agreement = &mut self.state.agreement;
        let named = [&agreement.modes.option, &agreement.models.option];
        let others = listed.iter().filter_map(other_option);
        let others = others.filter(|(offer, _)| !named.contains(&&offer.option));
        let others: Vec<_> = others.take(limits::SETTINGS).collect();
        let offers = others.iter().map(|(offer, setting)| (setting.key.clone(), offer.clone()));
        let had_any = !std::mem::replace(&mut agreement.options, offers.collect()).is_empty();
        let settings: Vec<_> = others.into_iter().map(|(_, setting)| setting).collect();
        let in_force = settings.iter().map(|it| (it.key.clone(), it.current.clone())).collect();
        if had_any || !settings.is_empty() {
            self.emit(EventKind::Settings { settings });
        }
        in_force
    }

    pub(super) fn on_set(&mut self, name: &str, result: Result<Value, RpcError>) {
        let answer = match result {
            Ok(answer) => answer,
            Err(error) => {
                let none = Offer::default();
                let offer =
                    Setting::with_key(name).map_or(&none, |it| self.state.agreement.offer(it));
                let refusal = offer.refusal(match error.code {
                    METHOD_NOT_FOUND => format!("the agent has no choice of {name}"),
                    _ => format!("the agent refused the {name}: {}", error.describe()),
                });
                return self.reports.push(Report::Set(Err(refusal)));
            }
        };
        let in_force = self.learn_settings(&answer);
        self.reports.push(Report::Set(Ok(())));
        if answer["configOptions"].is_array() {
            self.reports.push(Report::InForce(in_force));
        }
    }
}

fn other_option(option: &Value) -> Option<(Offer, OfferedSetting)> {
    let id = option["id"].as_str().filter(|id| id.len() <= limits::KEY_BYTES)?;
    let (category, switch) = (option["category"].as_str(), option["currentValue"].as_bool());
    let Choices { current, available } = match switch {
        Some(is_on) => {
            let choice = |(id, name): (&str, &str)| Choice { id: id.into(), name: name.into() };
            let available = [("true", "On"), ("false", "Off")].map(choice).into();
            Choices { current: is_on.to_string(), available }
        }
        None => choices(option, "currentValue", "options", "value")?,
    };
    let offer = Offer {
        option: Some(id.to_owned()),
        values: available.iter().take(LISTED_VALUES).map(|choice| choice.id.clone()).collect(),
        partial: available.len() > LISTED_VALUES,
        is_switch: switch.is_some(),
    };
    let setting = OfferedSetting {
        key: Settings::key(category.filter(|it| *it == "thought_level").unwrap_or(id)),
        name: option["name"].as_str().unwrap_or(id).to_owned(),
        category: category.map(str::to_owned),
        current,
        available,
    };
    Some((offer, setting))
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
