//! A session's settings and approval policy, as an editor shows and sets them. The host takes
//! settings with a turn, so a choice is held here until the next prompt.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::model::{Choice, Choices, Code, Error, OfferedSetting, Result, Session, word};

/// Each id is also a field of a turn.
pub const MODE: &str = "mode";
const MODEL: &str = "model";
pub const APPROVE: &str = "approve";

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
    offered: BTreeMap<String, Choices>,
    /// The id, name and category of each setting besides `OPTIONS`.
    others: Vec<(String, String, Option<String>)>,
    /// Chosen in the editor, and not yet the session's.
    chosen: BTreeMap<String, String>,
}

impl Settings {
    pub fn on_offer(&mut self, mode: Option<Choices>, model: Option<Choices>) {
        for (id, choices) in [(MODE, mode), (MODEL, model)] {
            self.offered.extend(choices.map(|choices| (id.to_owned(), choices)));
        }
    }

    pub fn on_others(&mut self, settings: Vec<OfferedSetting>) {
        self.others.drain(..).for_each(|(id, ..)| drop(self.offered.remove(&id)));
        for OfferedSetting { key, name, category, current, available } in settings {
            if OPTIONS.iter().all(|option| option.0 != key) {
                self.offered.insert(key.clone(), Choices { current, available });
                self.others.push((key, name, category));
            }
        }
    }

    /// Not every agent announces a change, so what the session has on record comes first.
    pub fn on_session(&mut self, session: &Session) {
        let available = POLICIES.map(|(id, name)| Choice { id: id.into(), name: name.into() });
        let policies = Choices { current: word(&session.approve), available: available.into() };
        self.offered.insert(APPROVE.into(), policies);
        let named = [(MODE, &session.mode), (MODEL, &session.model)];
        for (id, value) in
            named.map(|(id, chosen)| (id, chosen.as_ref().or(session.settings.get(id))))
        {
            if let (Some(choices), Some(value)) = (self.offered.get_mut(id), value) {
                choices.current.clone_from(value);
            }
        }
    }

    pub fn choose(&mut self, option: &str, value: String) -> Result<()> {
        let unsupported = |message| Error::new(Code::Unsupported, message);
        let offered = self.offered.get(option);
        let choices =
            offered.ok_or_else(|| unsupported(format!("the agent has no choice of `{option}`")))?;
        if !choices.available.iter().any(|choice| choice.id == value) {
            return Err(unsupported(format!("`{value}` is not on offer for `{option}`")));
        }
        self.chosen.insert(option.to_owned(), value);
        Ok(())
    }

    pub fn add_to(&self, turn: &mut Value) {
        for (id, value) in &self.chosen {
            let is_field = OPTIONS.iter().any(|option| option.0 == id);
            *if is_field { &mut turn[id] } else { &mut turn["settings"][id] } =
                value.as_str().into();
        }
    }

    /// The policy needs no turn, and the session has it now.
    pub fn on_policy_set(&mut self, session: &Session) {
        self.chosen.remove(APPROVE);
        self.on_session(session);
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
        let describe = |(id, name, category): (&str, &str, Option<&str>)| {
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
        let others =
            self.others.iter().map(|(id, name, category)| (&**id, &**name, category.as_deref()));
        OPTIONS.into_iter().chain(others).filter_map(describe).collect()
    }
}
