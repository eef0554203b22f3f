//! A session's mode, model and approval policy, as an editor shows and sets them. The host takes
//! them with a turn, so a choice is held here until the next prompt.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::model::{Choice, Choices, Code, Error, Result, Session, word};

/// Each id is also a field of a turn.
pub const MODE: &str = "mode";
const MODEL: &str = "model";
const APPROVE: &str = "approve";

const OPTIONS: [(&str, &str, Option<&str>); 3] =
    [(MODE, "Mode", Some("mode")), (MODEL, "Model", Some("model")), (APPROVE, "Approvals", None)];

const POLICIES: [(&str, &str); 4] = [
    ("ask", "Ask"),
    ("edits", "Allow edits in the workspace"),
    ("all", "Allow everything"),
    ("deny", "Refuse everything"),
];

#[derive(Default)]
pub struct Settings {
    offered: BTreeMap<&'static str, Choices>,
    /// Chosen in the editor, and not yet the session's.
    chosen: BTreeMap<&'static str, String>,
}

impl Settings {
    pub fn on_offer(&mut self, mode: Option<Choices>, model: Option<Choices>) {
        for (id, choices) in [(MODE, mode), (MODEL, model)] {
            self.offered.extend(choices.map(|choices| (id, choices)));
        }
    }

    /// Not every agent announces a change, so what the session has on record comes first.
    pub fn on_session(&mut self, session: &Session) {
        let available = POLICIES.map(|(id, name)| Choice { id: id.into(), name: name.into() });
        let policies = Choices { current: word(&session.approve), available: available.into() };
        self.offered.insert(APPROVE, policies);
        for (id, value) in [(MODE, &session.mode), (MODEL, &session.model)] {
            if let (Some(choices), Some(value)) = (self.offered.get_mut(id), value) {
                choices.current.clone_from(value);
            }
        }
    }

    pub fn choose(&mut self, option: &str, value: String) -> Result<()> {
        let unsupported = |message| Error::new(Code::Unsupported, message);
        let offered = self.offered.get_key_value(option);
        let (&id, choices) =
            offered.ok_or_else(|| unsupported(format!("the agent has no choice of `{option}`")))?;
        if !choices.available.iter().any(|choice| choice.id == value) {
            return Err(unsupported(format!("`{value}` is not on offer for `{option}`")));
        }
        self.chosen.insert(id, value);
        Ok(())
    }

    pub fn add_to(&self, turn: &mut Value) {
        for (id, value) in &self.chosen {
            turn[id] = value.as_str().into();
        }
    }

    /// A turn has taken the choices. If the agent refuses one, that turn fails and the next is free.
    pub fn on_sent(&mut self) {
        for (id, value) in std::mem::take(&mut self.chosen) {
            self.offered.entry(id).and_modify(|choices| choices.current = value);
        }
    }

    pub fn current(&self, id: &str) -> Option<&str> {
        self.chosen.get(id).or(Some(&self.offered.get(id)?.current)).map(String::as_str)
    }

    /// The mode again, for editors that know no config options.
    pub fn modes(&self) -> Option<Value> {
        let available = &self.offered.get(MODE)?.available;
        Some(json!({"currentModeId": self.current(MODE), "availableModes": available}))
    }

    pub fn config_options(&self) -> Value {
        let describe = |(id, name, category)| {
            let choices = self.offered.get(id)?.available.iter();
            let options = choices.map(|choice| json!({"value": choice.id, "name": choice.name}));
            Some(json!({
                "id": id,
                "name": name,
                "category": category,
                "type": "select",
                "currentValue": self.current(id),
                "options": options.collect::<Value>(),
            }))
        };
        OPTIONS.into_iter().filter_map(describe).collect()
    }
}
