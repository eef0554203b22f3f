//! Filling a question's form in from what a person types, as arguments or a line at a time.

use serde_json::{Map, Value};

use crate::{
    cli::view::{self, Palette},
    model::{Error, Field, FieldKind, Question, Response, Result},
};

const DECLINE: &str = "/decline";
/// The option by which Codex says that the answer is in the free text.
const OTHER: &str = "None of the above";

type Content = Map<String, Value>;

/// The answer that these arguments of `hostler answer` give.
pub fn from_arguments(question: &Question, arguments: &[String]) -> Result<Response> {
    let main: Vec<_> = question.main_fields().collect();
    let mut values = Vec::<(&Field, Vec<&str>)>::new();
    for argument in arguments {
        let named = argument.split_once('=').map(|(name, value)| (question.field(name), value));
        let (field, value) = match (named, main.as_slice()) {
            (Some((Ok(field), value)), _) => (field, value),
            (_, [only]) => (*only, argument.as_str()),
            (Some((Err(error), _)), _) => return Err(error),
            (None, []) => return Err(Error::invalid("this question takes no values")),
            (None, several) => {
                let each: Vec<_> =
                    several.iter().map(|field| format!("{}=VALUE", field.name)).collect();
                return Err(Error::invalid(
                    "this question has several fields, so name the one for each value",
                )
                .with_hint(each.join(" ")));
            }
        };
        match values.iter_mut().find(|(known, _)| known.name == field.name) {
            Some((_, words)) => words.push(value),
            None => values.push((field, vec![value])),
        }
    }
    let mut content = Content::new();
    for (field, words) in values {
        fill(question, field, &words, &mut content)?;
    }
    Ok(Response::accept(content))
}

/// The value of the option that `typed` names: by its value, its label or its number.
fn option_for(field: &Field, typed: &str) -> Option<String> {
    let (options, folded) = (&field.options, typed.trim().to_lowercase());
    let exact = options.iter().find(|option| option.value == typed);
    let is_alike = |text: &str| text.to_lowercase() == folded;
    let alike = || options.iter().find(|it| is_alike(&it.value) || is_alike(&it.title));
    let numbered = || options.get(folded.parse::<usize>().ok()?.checked_sub(1)?);
    exact.or_else(alike).or_else(numbered).map(|option| option.value.clone())
}

fn fill(question: &Question, field: &Field, words: &[&str], content: &mut Content) -> Result<()> {
    let text = words.join(" ");
    let listed = || {
        let split = |word: &&str| match option_for(field, word) {
            Some(value) => vec![Some(value)],
            None => word.split(',').map(|part| option_for(field, part)).collect(),
        };
        words.iter().flat_map(split).collect::<Option<Value>>()
    };
    let value = match field.kind {
        FieldKind::Array => listed(),
        FieldKind::Boolean => match text.to_lowercase().as_str() {
            "y" | "yes" | "true" | "on" => Some(true.into()),
            "n" | "no" | "false" | "off" => Some(false.into()),
            _ => None,
        },
        FieldKind::Number | FieldKind::Integer => text.trim().parse().ok().map(Value::Number),
        _ if field.options.is_empty() => Some(text.as_str().into()),
        _ => option_for(field, &text).map(Value::from),
    };
    let free_text =
        question.fields.iter().find(|it| it.free_text_for.as_ref() == Some(&field.name));
    let other = field.options.iter().find(|option| option.value == OTHER);
    match (value, free_text.filter(|_| !field.required || other.is_some())) {
        (None, Some(free_text)) => {
            content.extend(other.map(|other| (field.name.clone(), other.value.as_str().into())));
            content.insert(free_text.name.clone(), text.into());
        }
        (value, _) => {
            let value = value.unwrap_or(text.into());
            let fits = field.check(&value, &question.schema["properties"][&field.name]);
            fits.map_err(|why| Error::invalid(format!("`{}` {why}", field.name)))?;
            content.insert(field.name.clone(), value);
        }
    }
    Ok(())
}

/// A question that is being answered on a terminal, one field after another.
pub struct Form {
    pub question: Question,
    filled: usize,
    content: Content,
}

impl Form {
    pub fn new(question: Question) -> Self {
        Self { question, filled: 0, content: Content::new() }
    }

    fn field(&self) -> Option<&Field> {
        self.question.main_fields().nth(self.filled)
    }

    pub fn is_secret(&self) -> bool {
        self.field().is_some_and(|field| field.secret)
    }

    pub fn prompt(&self, palette: Palette) -> String {
        let Some(field) = self.field() else {
            let ask = if self.question.url.is_some() { "Have you opened it?" } else { "Go on?" };
            return format!("  {} [y] yes  [n] no: ", palette.bold(ask));
        };
        let skip = if field.required && field.default.is_none() { "" } else { "Enter skips, " };
        let help = palette.dim(&format!("({skip}{DECLINE} declines)"));
        let field = view::question::field(&self.question, field, palette);
        format!("{field}  {} {help}: ", palette.bold("Answer"))
    }

    /// Takes one typed line. Returns the response once it is complete.
    pub fn take(&mut self, line: &str) -> Result<Option<Response>> {
        let Some(field) = self.question.main_fields().nth(self.filled) else {
            return Ok(match line.to_lowercase().as_str() {
                "y" | "yes" => Some(Response::default()),
                "n" | "no" | DECLINE => Some(Response::decline()),
                _ => None,
            });
        };
        match line {
            DECLINE => return Ok(Some(Response::decline())),
            "" if field.required && field.default.is_none() => return Ok(None),
            "" => {}
            line => fill(&self.question, field, &[line], &mut self.content)?,
        }
        self.filled += 1;
        Ok(self.field().is_none().then(|| Response::accept(std::mem::take(&mut self.content))))
    }
}
