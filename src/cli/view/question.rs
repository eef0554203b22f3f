//! An agent's questions, and what they were answered with.

use serde_json::{Map, Value};

use super::{Palette, one_line, plain};
use crate::model::{Field, FieldKind, Question, ResponseAction};

pub fn heading(question: &Question, palette: Palette) -> String {
    let message = palette.bold(&plain(question.message.trim()).replace('\n', "\n  "));
    let link = question.url.as_ref().map(|url| format!("  {}\n", palette.accent(&plain(url))));
    format!("{} {message}\n{}", palette.warning("?"), link.unwrap_or_default())
}

/// A field with its options, and a line on what else may be typed.
pub fn field(question: &Question, field: &Field, palette: Palette) -> String {
    let about = |text: &Option<String>| {
        let text = text.as_ref().filter(|text| **text != question.message);
        text.map(|text| palette.dim(&format!(" · {}", one_line(text, 400)))).unwrap_or_default()
    };
    let name = palette.dim(&format!("({})", one_line(&field.name, 200)));
    let title =
        Some(&field.title).filter(|title| **title != field.name && **title != question.message);
    let title = title.map(|title| one_line(title, 1000) + " ").unwrap_or_default();
    let mut shown = format!("  {title}{name}{}\n", about(&field.description));
    for (index, option) in field.options.iter().enumerate() {
        let title = one_line(&option.title, 400);
        shown += &format!("    [{}] {title}{}\n", index + 1, about(&option.description));
    }
    let has_free_text =
        question.fields.iter().any(|it| it.free_text_for.as_ref() == Some(&field.name));
    let notes = [
        match field.kind {
            FieldKind::Array => Some("several, with commas between".to_owned()),
            FieldKind::Boolean => Some("yes or no".to_owned()),
            FieldKind::Number | FieldKind::Integer => Some("a number".to_owned()),
            _ => None,
        },
        has_free_text.then(|| "or your own words".to_owned()),
        field.default.as_ref().map(|value| format!("default: {}", one_line(&typed(value), 200))),
    ];
    let notes: Vec<_> = notes.into_iter().flatten().collect();
    if !notes.is_empty() {
        shown += &format!("    {}\n", palette.dim(&notes.join("; ")));
    }
    shown
}

/// All of a question, and the command that answers it.
pub fn whole(session: &str, question: &Question, palette: Palette) -> String {
    let fields: Vec<_> = question.main_fields().collect();
    let values = match fields.as_slice() {
        [_] => " VALUE".to_owned(),
        [] => " --accept".to_owned(),
        several => several.iter().map(|it| format!(" {}=VALUE", one_line(&it.name, 200))).collect(),
    };
    let how =
        format!("  `hostler answer {session} --question {}{values}`, or --decline", question.id);
    let fields: String = fields.into_iter().map(|it| field(question, it, palette)).collect();
    format!("{}{fields}{}\n", heading(question, palette), palette.dim(&how))
}

fn typed(value: &Value) -> String {
    match value {
        Value::String(text) => text.clone(),
        Value::Array(items) => items.iter().map(typed).collect::<Vec<_>>().join(", "),
        other => other.to_string(),
    }
}

pub fn answered(id: &str, action: ResponseAction, content: &Map<String, Value>) -> String {
    let values = one_line(&content.values().map(typed).collect::<Vec<_>>().join("; "), 400);
    match action {
        ResponseAction::Accept if values.is_empty() => format!("question {id} was answered"),
        ResponseAction::Accept => format!("question {id} was answered: {values}"),
        ResponseAction::Decline => format!("question {id} was declined"),
        _ => format!("question {id} was withdrawn"),
    }
}
