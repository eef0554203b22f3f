//! The tool by which a reviewer gives its verdict.

use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{asker::Asker, tools::Tool};
use crate::{
    authority::Action,
    model::{self, Code, Error, Result, Verdict},
    server::access::Bearer,
};

/// Give your verdict on the work that you were asked to review. Without one, it does not land.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SubmitReview {
    /// `approve` only if it can land as it is.
    #[schemars(with = "String", extend("enum" = ["approve", "request_changes"]))]
    verdict: Decision,
    /// Why, in a few sentences.
    #[serde(default)]
    summary: String,
    /// What is wrong, and where.
    #[serde(default)]
    #[schemars(with = "Vec<String>", extend("items" = finding_schema()))]
    findings: Vec<Finding>,
}

#[derive(Deserialize, PartialEq)]
#[serde(rename_all = "snake_case")]
enum Decision {
    Approve,
    RequestChanges,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Finding {
    path: String,
    line: Option<u32>,
    message: String,
}

/// Written out, since a derived one would be a reference, which some models' APIs refuse.
fn finding_schema() -> Value {
    let properties = json!({
        "path": {"type": "string", "description": "From the repository's root"},
        "line": {"type": "integer", "description": "In the file as it is now, from 1"},
        "message": {"type": "string"},
    });
    json!({"type": "object", "properties": properties, "required": ["path", "message"]})
}

impl Tool for SubmitReview {
    const NAME: &str = "submit_review";
    const ACTION: Action = Action::SubmitReview;

    async fn call(self, asker: &Asker) -> Result<Value> {
        let (host, Bearer::Run(scope)) = (&asker.app.host, &asker.bearer) else {
            return Err(Error::new(Code::Forbidden, "only a reviewer's own run gives a verdict"));
        };
        host.authorize(&asker.bearer.principal(), Self::ACTION).await?;
        // The reviewer's directory is gone by the time that anyone reads its findings.
        let root = format!("{}/", host.session(&scope.session).await?.workspace.path.display());
        let findings = self.findings.into_iter().map(|Finding { path, line, message }| {
            let path = path.trim_start_matches(&root).trim_start_matches("./").to_owned();
            model::Finding { path, line: line.filter(|line| *line > 0), message }
        });
        let approved = self.verdict == Decision::Approve;
        let verdict = Verdict { approved, summary: self.summary, findings: findings.collect() };
        host.submit_review(scope, verdict).await?;
        Ok(json!({"approved": approved}))
    }
}
