//! Questions that the agent asks, or withdraws.

use indexmap::IndexMap;
use serde_json::{Value, value::RawValue};

use super::Connection;
use crate::{
    driver::acp::{
        envelope::one_spelling,
        frames::INVALID_PARAMS,
        questions::{form_of_link, read},
    },
    model::{Question, limits, report::Report},
};

/// The names of a form's fields, in the agent's order.
fn field_names(params: &str) -> Option<Vec<String>> {
    type Object<'a> = IndexMap<String, &'a RawValue>;
    let object = |json| serde_json::from_str::<Object<'_>>(json).ok();
    let schema = object(object(params)?.get("requestedSchema")?.get())?;
    Some(object(schema.get("properties")?.get())?.into_keys().collect())
}

impl Connection {
    pub(super) fn on_elicitation(&mut self, id: &str, params: &str) {
        let fitting = if params.len() <= limits::QUESTION_BYTES { params } else { "" };
        let parsed = serde_json::from_str(fitting).unwrap_or_default();
        let names = field_names(fitting).unwrap_or_default();
        let read = read(&parsed).map(|(form, question)| (form, question.in_order(&names)));
        self.on_question(id, read, params.len());
    }

    pub(super) fn on_question(&mut self, id: &str, read: Option<(Value, Question)>, bytes: usize) {
        let Some((form, question)) = read.filter(|_| bytes <= limits::QUESTION_BYTES) else {
            self.warn(
                "frame_skipped",
                "a question that is malformed or too large was refused".into(),
            );
            return self.refuse(id, INVALID_PARAMS, "Invalid params");
        };
        self.state.signs.has_output = true;
        let (request, question) = (one_spelling(id), Box::new(question));
        self.reports.push(Report::Questioned { request, form, question });
    }

    pub(super) fn on_elicitation_complete(&mut self, params: &str) {
        let form = form_of_link(&serde_json::from_str(params).unwrap_or_default());
        self.reports.push(Report::Fulfilled { form });
    }
}
