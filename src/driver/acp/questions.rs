//! Questions. ACP calls them elicitations; Qwen Code sends its own as requests for permission.

use serde_json::{Map, Value, json};

use super::tools::storable;
use crate::model::{Question, Response, ResponseAction};

pub const METHOD: &str = "elicitation/create";

/// The question in an elicitation, and its form: what an answer or a later notice needs of it.
pub fn read(params: &Value) -> Option<(Value, Question)> {
    let message = params["message"].as_str()?.to_owned();
    match params["mode"].as_str() {
        Some("url") => {
            // Any other scheme could run code where the link is shown.
            let is_web = |url: &&str| {
                let scheme = url.split_once("://").map(|(scheme, _)| scheme.to_lowercase());
                matches!(scheme.as_deref(), Some("http" | "https"))
                    && !url.contains(|c: char| c.is_control() || c.is_whitespace())
            };
            let url = params["url"].as_str().filter(is_web)?.to_owned();
            Some((form_of_link(params), Question::link(message, url)))
        }
        Some("form") | None => {
            let schema =
                Some(storable(params["requestedSchema"].clone())).filter(Value::is_object)?;
            Some((Value::Null, Question::form(message, schema)))
        }
        Some(_) => None,
    }
}

pub fn form_of_link(params: &Value) -> Value {
    json!({"elicitation": params["elicitationId"].as_str()})
}

/// Qwen Code's questions, in the form that Claude Code's adapter gives the same tool.
pub fn read_qwen(params: &Value) -> Option<(Value, Question)> {
    let meta = &params["toolCall"]["_meta"];
    let asked = meta["qwenQuestions"].as_array();
    let asked = asked.filter(|_| meta["qwenInteractionKind"] == "user_question")?;
    let mut properties = Map::new();
    for (index, question) in asked.iter().enumerate() {
        let option = |option: &Value| {
            let (label, about) = (option["label"].as_str(), option["description"].as_str());
            json!({"const": label, "title": label, "description": about})
        };
        let options: Value =
            question["options"].as_array().into_iter().flatten().map(option).collect();
        let mut field = match question["multiSelect"] == true {
            true => json!({"type": "array", "items": {"anyOf": options}}),
            false => json!({"type": "string", "oneOf": options}),
        };
        field["title"] = question["question"].as_str().into();
        field["description"] = question["header"].as_str().into();
        properties.insert(format!("question_{index}"), field);
        properties.insert(
            format!("question_{index}_custom"),
            json!({"type": "string", "title": "Other"}),
        );
    }
    let option = |kind: &str| {
        let mut options = params["options"].as_array().into_iter().flatten();
        options.find(|option| option["kind"] == kind).and_then(|option| option["optionId"].as_str())
    };
    let form = json!({"qwen": asked.len(), "accept": option("allow_once")?, "decline": option("reject_once")});
    let message = match asked.as_slice() {
        [only] => only["question"].as_str().unwrap_or_default(),
        _ => "Please answer these questions.",
    };
    let schema = json!({"type": "object", "properties": properties});
    let names: Vec<_> = (0..asked.len()).map(|index| format!("question_{index}")).collect();
    Some((form, Question::form(message.to_owned(), schema).in_order(&names)))
}

/// The result that gives the agent this response.
pub fn result(form: &Value, Response { action, content }: Response) -> Value {
    let Some(count) = form["qwen"].as_u64() else {
        let mut result = json!({"action": action});
        if action == ResponseAction::Accept && form.is_null() {
            result["content"] = content.into();
        }
        return result;
    };
    let option = match action {
        ResponseAction::Accept => &form["accept"],
        ResponseAction::Decline => &form["decline"],
        ResponseAction::Cancel => &Value::Null,
    };
    if option.is_null() {
        return json!({"outcome": {"outcome": "cancelled"}});
    }
    let answer = |index: u64| {
        let names = [format!("question_{index}"), format!("question_{index}_custom")];
        let values = names.iter().filter_map(|name| content.get(name));
        let values = values
            .flat_map(|value| value.as_array().map_or(std::slice::from_ref(value), Vec::as_slice));
        let words: Vec<_> = values.filter_map(Value::as_str).collect();
        (!words.is_empty()).then(|| (index.to_string(), words.join(", ")))
    };
    let answers: Value = (0..count).filter_map(answer).collect();
    json!({"outcome": {"outcome": "selected", "optionId": option}, "answers": answers})
}
