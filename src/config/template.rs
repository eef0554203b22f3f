//! Strings with `{{context.path}}` and `{{env.NAME}}` in them.

use serde::{Deserialize, Deserializer};
use serde_json::Value;

use crate::model::{Context, Environment};

#[derive(Clone, Debug, PartialEq)]
pub struct Template(Vec<Part>);

#[derive(Clone, Debug, PartialEq)]
enum Part {
    Text(String),
    Context(String),
    Env(String),
}

impl Template {
    pub fn literal(text: String) -> Self {
        Self(vec![Part::Text(text)])
    }

    /// Braces around anything but a dotted name are plain text, so JSON can be a value.
    pub fn parse(mut text: &str) -> Result<Self, String> {
        let is_name = |c: char| c.is_alphanumeric() || "._-".contains(c);
        let mut parts = Vec::new();
        while let Some(start) = text.find("{{") {
            let inside = text[start + 2..].split_once("}}").map(|(name, rest)| (name.trim(), rest));
            let Some((name, rest)) =
                inside.filter(|(name, _)| !name.is_empty() && name.chars().all(is_name))
            else {
                parts.push(Part::Text(text[..=start].to_owned()));
                text = &text[start + 1..];
                continue;
            };
            parts.push(Part::Text(text[..start].to_owned()));
            parts.push(match name.split_once('.') {
                Some(("context", path)) => Part::Context(path.to_owned()),
                Some(("env", name)) => Part::Env(name.to_owned()),
                _ => return Err(format!("`{{{{{name}}}}}` must begin with `context.` or `env.`")),
            });
            text = rest;
        }
        parts.push(Part::Text(text.to_owned()));
        Ok(Self(parts))
    }

    /// Fills it in, or names the key that is missing. What is filled in is never read again.
    pub fn fill(&self, context: &Context, env: &Environment) -> Result<String, String> {
        let fill = |part: &Part| match part {
            Part::Text(text) => Ok(text.clone()),
            Part::Env(name) => {
                env.get(name).map(str::to_owned).ok_or(format!("`env.{name}` is not set"))
            }
            Part::Context(path) => match lookup(context, path) {
                Some(Value::String(text)) => Ok(text.clone()),
                Some(Value::Null) | None => Err(format!("`context.{path}` is not set")),
                Some(other) => Ok(other.to_string()),
            },
        };
        self.0.iter().map(fill).collect()
    }
}

fn lookup<'a>(context: &'a Context, path: &str) -> Option<&'a Value> {
    let mut steps = path.split('.');
    let first = context.get(steps.next()?)?;
    steps.try_fold(first, |value, step| {
        value.get(step).or_else(|| value.get(step.parse::<usize>().ok()?))
    })
}

impl<'de> Deserialize<'de> for Template {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        Self::parse(&super::values::scalar(from)?).map_err(serde::de::Error::custom)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn fill(text: &str) -> Result<String, String> {
        let context = serde_json::json!({"a": {"b": [7, "{{env.X}}"]}, "none": null});
        let env = Environment([("X".to_owned(), "x".to_owned())].into());
        Template::parse(text)?.fill(context.as_object().unwrap(), &env)
    }

    #[test]
    fn values_are_filled_in_once() {
        assert_eq!(
            fill("{{ env.X }}-{{context.a.b.0}}-{{context.a.b.1}}").unwrap(),
            "x-7-{{env.X}}"
        );
        assert_eq!(fill(r#"{"k":{{{env.X}}}} {{"a":1}} {{"#).unwrap(), r#"{"k":{x}} {{"a":1}} {{"#);
    }

    #[test]
    fn a_missing_or_null_key_is_named() {
        assert_eq!(fill("{{context.a.c}}").unwrap_err(), "`context.a.c` is not set");
        assert_eq!(fill("{{context.none}}").unwrap_err(), "`context.none` is not set");
        assert_eq!(fill("{{env.Y}}").unwrap_err(), "`env.Y` is not set");
    }
}
