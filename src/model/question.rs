//! Questions: an agent asks for an answer, where an approval asks for permission.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::{Error, Result, limits, nearest};

/// What the transcript has in place of an answer that the agent marked as secret.
const HIDDEN: &str = "(hidden)";
/// How agents name the field for free text that goes with a choice.
const FREE_TEXT_ENDINGS: [&str; 2] = ["_custom", "_note"];

/// Something that an agent wants a person to fill in, or to do on a web page.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Question {
    /// Unique within the session.
    pub id: String,
    /// What the agent asks.
    pub message: String,
    /// The form, as the JSON Schema of a flat object. Null if it has a `url` instead.
    pub schema: Value,
    /// The form's fields, read from the schema, in the order in which to show them.
    #[serde(default)]
    pub fields: Vec<Field>,
    /// The page to open. It is always `http` or `https`.
    #[serde(default)]
    pub url: Option<String>,
}

/// One field of a [`Question`].
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct Field {
    /// Its key in an answer.
    pub name: String,
    /// Its label.
    pub title: String,
    /// More about it.
    pub description: Option<String>,
    /// What it holds.
    pub kind: FieldKind,
    /// The values to choose from. With none, any value of its kind will do.
    pub options: Vec<FieldOption>,
    /// An answer must have it.
    pub required: bool,
    /// What it holds if an answer leaves it out.
    pub default: Option<Value>,
    /// Its value is left out of the transcript.
    pub secret: bool,
    /// The field with options that this one gives free text for.
    pub free_text_for: Option<String>,
}

/// What a [`Field`] holds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FieldKind {
    /// Any number.
    Number,
    /// A whole number.
    Integer,
    /// True or false.
    Boolean,
    /// Several of its options.
    Array,
    /// Text.
    #[default]
    #[serde(other)]
    String,
}

/// One value that a [`Field`] offers.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[non_exhaustive]
pub struct FieldOption {
    /// What an answer has.
    pub value: String,
    /// Its label.
    pub title: String,
    /// More about it.
    pub description: Option<String>,
}

/// An answer to a [`Question`].
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(default, deny_unknown_fields)]
#[non_exhaustive]
pub struct Response {
    /// Default: `accept`.
    pub action: ResponseAction,
    /// With `accept`, a value for each field that is filled in.
    #[cfg_attr(feature = "server", schema(value_type = Object))]
    pub content: Map<String, Value>,
}

/// What a person does about a [`Question`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ResponseAction {
    /// Answers it, or agrees to open its page.
    #[default]
    Accept,
    /// Will not answer.
    Decline,
    /// Puts it away without a choice.
    Cancel,
}

impl Response {
    /// An answer with these values.
    pub fn accept(content: Map<String, Value>) -> Self {
        Self { action: ResponseAction::Accept, content }
    }

    /// A refusal to answer.
    pub fn decline() -> Self {
        Self { action: ResponseAction::Decline, content: Map::new() }
    }

    pub(crate) fn cancel() -> Self {
        Self { action: ResponseAction::Cancel, content: Map::new() }
    }
}

impl Question {
    /// A question with a form. The session gives it its id.
    pub fn form(message: String, schema: Value) -> Self {
        Self { message, fields: fields_of(&schema), schema, ..Self::default() }
    }

    /// Puts the fields in the order of these names, which a parsed schema has lost.
    pub(crate) fn in_order(mut self, names: &[String]) -> Self {
        self.fields.sort_by_cached_key(|field| {
            let main = field.free_text_for.as_ref().unwrap_or(&field.name);
            names.iter().position(|name| name == main)
        });
        self
    }

    /// A question that sends the person to a page.
    pub fn link(message: String, url: String) -> Self {
        Self { message, url: Some(url), ..Self::default() }
    }

    /// Its fields but for those that only give free text for another.
    pub(crate) fn main_fields(&self) -> impl Iterator<Item = &Field> {
        self.fields.iter().filter(|field| field.free_text_for.is_none())
    }

    /// What it asks, in one text. Codex has the same message for all its questions.
    pub(crate) fn summary(&self) -> String {
        let titles = self.main_fields().map(|field| field.title.as_str());
        let asked = titles.filter(|title| title.ends_with('?') && !self.message.contains(title));
        [self.message.as_str()].into_iter().chain(asked).collect::<Vec<_>>().join(" ")
    }

    /// The response with the form's defaults filled in, if it fits the form.
    pub(crate) fn check(&self, mut response: Response) -> Result<Response> {
        let content = &mut response.content;
        content.retain(|_, value| !value.is_null());
        if response.action != ResponseAction::Accept {
            let refusal = || Error::invalid("only `accept` has `content`");
            return content.is_empty().then_some(response).ok_or_else(refusal);
        }
        let bytes = serde_json::to_vec(content).map_or(0, |json| json.len());
        if bytes > limits::QUESTION_BYTES {
            return Err(Error::too_large("the answer", bytes, limits::QUESTION_BYTES));
        }
        content.keys().try_for_each(|name| self.field(name).map(drop))?;
        for field in &self.fields {
            if let Some(default) = field.default.clone() {
                content.entry(&field.name).or_insert(default);
            }
            let fits = match content.get(&field.name) {
                Some(value) => field.check(value, &self.schema["properties"][&field.name]),
                None if field.required => Err("needs a value".to_owned()),
                None => Ok(()),
            };
            fits.map_err(|why| Error::invalid(format!("`{}` {why}", field.name)))?;
        }
        Ok(response)
    }

    pub(crate) fn field(&self, name: &str) -> Result<&Field> {
        self.fields.iter().find(|field| field.name == name).ok_or_else(|| {
            let names = || self.fields.iter().map(|field| field.name.as_str());
            let hint = match nearest(name, names()) {
                Some(near) => format!("did you mean `{near}`?"),
                None if self.fields.is_empty() => "it takes no values".to_owned(),
                None => format!("it has {}", names().collect::<Vec<_>>().join(", ")),
            };
            Error::invalid(format!("question {} has no field `{name}`", self.id)).with_hint(hint)
        })
    }

    /// The values as the transcript may have them.
    pub(crate) fn without_secrets(&self, mut content: Map<String, Value>) -> Map<String, Value> {
        for field in self.fields.iter().filter(|field| field.secret) {
            content.entry(&field.name).and_modify(|value| *value = HIDDEN.into());
        }
        content
    }
}

impl Field {
    /// The error completes a sentence that begins with the field's name. It never quotes the value.
    pub(crate) fn check(&self, value: &Value, schema: &Value) -> Result<(), String> {
        let offers = |value: &Value| {
            let is_listed = |text| self.options.iter().any(|option| option.value == text);
            value.as_str().is_some_and(|text| self.options.is_empty() || is_listed(text))
        };
        let offered = || {
            let values = self.options.iter().map(|FieldOption { value, title, .. }| {
                if title == value { value.clone() } else { format!("{value} ({title})") }
            });
            values.collect::<Vec<_>>().join(", ")
        };
        let listed = list(&schema["enum"]);
        let (size, bounds, unit) = match (self.kind, value) {
            (FieldKind::Number | FieldKind::Integer, _)
                if !listed.is_empty() && listed.iter().all(|it| it.as_f64() != value.as_f64()) =>
            {
                return Err(format!("must be one of {}", schema["enum"]));
            }
            (FieldKind::Boolean, Value::Bool(_)) => return Ok(()),
            (FieldKind::String, Value::String(text)) if offers(value) => {
                (text.chars().count() as f64, ["minLength", "maxLength"], " characters long")
            }
            (FieldKind::Array, Value::Array(items)) if items.iter().all(offers) => {
                (items.len() as f64, ["minItems", "maxItems"], " values")
            }
            (FieldKind::Number | FieldKind::Integer, Value::Number(number))
                if self.kind == FieldKind::Number || number.is_i64() =>
            {
                (number.as_f64().unwrap_or_default(), ["minimum", "maximum"], "")
            }
            (FieldKind::Boolean, _) => return Err("must be true or false".into()),
            (FieldKind::Number, _) => return Err("must be a number".into()),
            (FieldKind::Integer, _) => return Err("must be a whole number".into()),
            (FieldKind::Array, _) => return Err(format!("must be a list out of {}", offered())),
            _ if self.options.is_empty() => return Err("must be text".into()),
            _ => return Err(format!("must be one of {}", offered())),
        };
        match bounds.map(|bound| schema[bound].as_f64()) {
            [Some(least), _] if size < least => Err(format!("must be at least {least}{unit}")),
            [_, Some(most)] if size > most => Err(format!("must be at most {most}{unit}")),
            _ => Ok(()),
        }
    }
}

fn text(value: &Value) -> Option<String> {
    value.as_str().filter(|text| !text.is_empty()).map(str::to_owned)
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn options_of(schema: &Value) -> Vec<FieldOption> {
    let titled = [list(&schema["oneOf"]), list(&schema["anyOf"])].into_iter().flatten();
    let titled = titled.map(|it| (&it["const"], &it["title"], &it["description"]));
    let plain = list(&schema["enum"]).iter().enumerate();
    let plain = plain.map(|(index, value)| (value, &schema["enumNames"][index], &Value::Null));
    let option = |(value, title, description): (&Value, &Value, &Value)| {
        let value = value.as_str()?.to_owned();
        let title = text(title).unwrap_or(value.clone());
        Some(FieldOption { value, title, description: text(description) })
    };
    titled.chain(plain).filter_map(option).collect()
}

fn fields_of(schema: &Value) -> Vec<Field> {
    let properties = &schema["properties"];
    let place = |name: &str| list(&schema["required"]).iter().position(|other| other == name);
    let field = |(name, property): (&String, &Value)| {
        let kind = FieldKind::deserialize(&property["type"]).unwrap_or_default();
        let main = FREE_TEXT_ENDINGS.iter().find_map(|ending| name.strip_suffix(ending));
        let options = |of: &Value| [options_of(of), options_of(&of["items"])].concat();
        Field {
            name: name.clone(),
            title: text(&property["title"]).unwrap_or(name.clone()),
            description: text(&property["description"]),
            kind,
            options: options(property),
            required: place(name).is_some(),
            default: Some(property["default"].clone()).filter(|value| !value.is_null()),
            secret: property["_meta"]["codex"]["isSecret"] == true
                || property["format"] == "password",
            free_text_for: main
                .filter(|main| place(name).is_none() && !options(&properties[main]).is_empty())
                .map(str::to_owned),
        }
    };
    let mut fields: Vec<_> = properties.as_object().into_iter().flatten().map(field).collect();
    // A JSON object keeps no order, but the list of required fields does.
    fields.sort_by_cached_key(|field| {
        let main = field.free_text_for.as_ref().unwrap_or(&field.name);
        (place(main).unwrap_or(usize::MAX), main.clone(), field.free_text_for.is_some())
    });
    fields
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn question() -> Question {
        let properties = json!({
            "port": {"type": "integer", "minimum": 1, "maximum": 65535},
            "db": {"type": "string", "oneOf": [{"const": "pg", "title": "Postgres"}]},
            "db_note": {"type": "string", "maxLength": 2},
            "extras": {"type": "array", "items": {"enum": ["a", "b"]}, "minItems": 1},
            "tls": {"type": "boolean", "default": true},
            "version": {"type": "integer", "enum": [1, 2]},
        });
        Question::form(String::new(), json!({"properties": properties, "required": ["port", "db"]}))
    }

    fn check(content: Value) -> Result<Value> {
        let response = Response::accept(serde_json::from_value(content).unwrap());
        question().check(response).map(|response| response.content.into())
    }

    #[test]
    fn required_fields_come_first_each_with_its_free_text() {
        let names: Vec<_> = question().fields.into_iter().map(|field| field.name).collect();
        assert_eq!(names, ["port", "db", "db_note", "extras", "tls", "version"]);
    }

    #[test]
    fn an_answer_gains_defaults_and_must_fit_the_form() {
        let answer = check(json!({"port": 80, "db": "pg", "db_note": "éé", "extras": null}));
        assert_eq!(answer.unwrap(), json!({"port": 80, "db": "pg", "db_note": "éé", "tls": true}));
        for (field, value, complaint) in [
            ("port", json!(null), "`port` needs a value"),
            ("port", json!(1.5), "`port` must be a whole number"),
            ("port", json!(0), "`port` must be at least 1"),
            ("db", json!("Postgres"), "`db` must be one of pg (Postgres)"),
            ("db_note", json!("abc"), "`db_note` must be at most 2 characters long"),
            ("extras", json!(["c"]), "`extras` must be a list out of a, b"),
            ("extras", json!([]), "`extras` must be at least 1 values"),
            ("tls", json!("yes"), "`tls` must be true or false"),
            ("version", json!(9), "`version` must be one of [1,2]"),
            ("prot", json!(1), "question  has no field `prot`"),
        ] {
            let mut content = json!({"port": 80, "db": "pg"});
            content[field] = value;
            assert_eq!(check(content).unwrap_err().message, complaint);
        }
    }
}
