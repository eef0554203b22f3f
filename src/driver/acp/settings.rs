//! An agent's settings. It offers them as config options. Modes and models may also come in the
//! older `modes` and `models` fields, each with a method of its own.

use serde_json::{Value, json};

use super::agreement::Agreement;
use crate::model::{Code, Error, Result, nearest, record::Setting};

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

/// The parameters that set the option with this key.
pub fn option_request(agreement: &Agreement, key: &str, value: &str) -> Result<Value> {
    let found = agreement.options.iter().find(|(known, _)| known.eq_ignore_ascii_case(key));
    let Some((_, offer)) = found else {
        let keys = || agreement.options.keys().map(String::as_str);
        let hint = match nearest(key, keys()) {
            Some(near) => format!("did you mean `{near}`?"),
            None if agreement.options.is_empty() => "it offers none besides a mode or model".into(),
            None => format!("it offers {}", keys().collect::<Vec<_>>().join(", ")),
        };
        let error = Error::new(Code::Unsupported, format!("the agent has no setting `{key}`"));
        return Err(error.with_hint(hint));
    };
    let mut params = json!({"sessionId": agreement.conversation, "configId": offer.option});
    // One agent's switch is another's choice between `on` and `off`.
    let is_same = |listed: &&String| {
        listed.eq_ignore_ascii_case(value)
            || as_switch(listed).is_some_and(|is_on| as_switch(value) == Some(is_on))
    };
    match offer.values.iter().find(|listed| *listed == value).or(offer.values.iter().find(is_same))
    {
        Some(listed) if offer.is_switch => {
            (params["type"], params["value"]) = ("boolean".into(), (listed == "true").into());
        }
        Some(listed) => params["value"] = listed.as_str().into(),
        None if offer.partial => params["value"] = value.into(),
        None => return Err(offer.refusal(format!("the agent's `{key}` cannot be `{value}`"))),
    }
    Ok(params)
}

fn as_switch(value: &str) -> Option<bool> {
    match value.to_lowercase().as_str() {
        "true" | "on" | "yes" => Some(true),
        "false" | "off" | "no" => Some(false),
        _ => None,
    }
}
