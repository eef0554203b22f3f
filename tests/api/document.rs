//! The OpenAPI document, and the routes that it lists.

use std::{fmt, fs, path::Path};

use serde_json::Value;

use crate::support::{Api, Sandbox};

pub struct Operation {
    pub method: String,
    pub template: String,
    pub has_body: bool,
}

impl Operation {
    /// With `session` for its id, and 1 for any other parameter.
    pub fn path(&self, session: &str) -> String {
        let parts = self.template.split('/').map(|part| match part {
            "{id}" => session,
            _ if part.starts_with('{') => "1",
            _ => part,
        });
        parts.collect::<Vec<_>>().join("/")
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.method, self.template)
    }
}

/// All that the running daemon serves, so that a new route is tested without being listed.
pub fn operations(api: &Api) -> Vec<Operation> {
    let document = api.get("/v1/openapi.json").expect(200);
    let mut operations = Vec::new();
    for (template, item) in document["paths"].as_object().unwrap() {
        operations.extend(item.as_object().unwrap().iter().map(|(method, operation)| Operation {
            method: method.to_uppercase(),
            template: template.clone(),
            has_body: operation["requestBody"].is_object(),
        }));
    }
    assert!(operations.len() > 40);
    operations
}

#[test]
fn the_committed_openapi_document_is_current() {
    let sandbox = Sandbox::new();
    let served = Api::of(&sandbox).get("/v1/openapi.json").expect(200);
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("docs/openapi.json");
    if std::env::var_os("UPDATE_OPENAPI").is_some() {
        fs::write(&file, format!("{served:#}\n")).unwrap();
    }
    let committed = serde_json::from_slice::<Value>(&fs::read(file).unwrap_or_default());
    assert!(
        committed.is_ok_and(|committed| committed == served),
        "docs/openapi.json is stale. Run: UPDATE_OPENAPI=1 cargo nextest run --test core openapi"
    );
}

#[test]
fn the_openapi_document_defines_all_that_it_refers_to() {
    let sandbox = Sandbox::new();
    let document = Api::of(&sandbox).get("/v1/openapi.json").expect(200);
    assert_eq!(document["openapi"], "3.1.0");
    let text = document.to_string();
    let references: Vec<_> =
        text.split(r##""$ref":"#"##).skip(1).map(|rest| rest.split('"').next().unwrap()).collect();
    assert!(references.contains(&"/components/schemas/Block"));
    references
        .iter()
        .for_each(|reference| assert!(document.pointer(reference).is_some(), "{reference}"));
}
