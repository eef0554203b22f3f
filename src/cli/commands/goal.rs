//! `goal`, and the goal and budget of a new turn.

use reqwest::Method;
use serde_json::{Value, json};

use crate::{
    cli::{
        Shell, args,
        client::{Call, Client},
        exit::{DONE, Outcome},
        view,
    },
    model::{Budget, Code, Error, NewGoal, Result},
};

/// Only the fields that are given, since a daemon of version 0.1 refuses those that it does not know.
pub fn add_fields(body: &mut Value, bounds: args::Bounds) -> Result<()> {
    let args::Bounds { until, until_check, max_rounds, review_by, then, budget } = bounds;
    let goal = NewGoal { until, until_check, max_rounds, review_by, then };
    if goal != NewGoal::default() {
        goal.check()?;
        body["goal"] = json!(goal);
    }
    if !budget.is_empty() {
        body["budget"] = Budget::of(budget.iter().map(String::as_str))?.amounts().into();
    }
    Ok(())
}

pub async fn run(shell: &Shell, how: args::Goal) -> Outcome {
    let (client, resumes) = (Client::connect(shell).await?, how.resume || how.max_rounds.is_some());
    let body = json!({"max_rounds": how.max_rounds, "environment": client.environment()});
    let session = match resumes {
        true => {
            client
                .call(Call::on(Method::POST, &how.session, &["goal", "resume"]).body(body))
                .await?
        }
        false => client.summary(&how.session).await?,
    };
    let name = &session.name;
    let Some(goal) = &session.goal else {
        let hint = format!("`hostler send {name} --until COMMAND PROMPT` gives it one");
        return Err(Error::new(Code::NotFound, format!("`{name}` has no goal"))
            .with_hint(hint)
            .into());
    };
    shell.out.result(goal, |goal| view::goal::details(name, goal, shell.out.palette))?;
    if resumes {
        shell.out.note(&format!("`hostler wait {name}` waits for it"));
    }
    Ok(DONE)
}
