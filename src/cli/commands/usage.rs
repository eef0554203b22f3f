//! `usage` and `budget`.

use reqwest::Method;
use serde_json::json;

use crate::{
    cli::{
        Shell,
        args::{self, Grouping},
        client::{Call, Client},
        exit::{DONE, Outcome},
        view,
    },
    model::{Budget, BudgetUse, Error, UsageReport},
};

pub async fn report(shell: &Shell, how: args::Usage) -> Outcome {
    let call = Call::new(Method::GET, &["usage"])
        .query("since", how.since.map(humantime::format_duration))
        .query("time_zone", jiff::tz::TimeZone::system().iana_name());
    let report: UsageReport = Client::connect(shell).await?.call(call).await?;
    let (heading, rows) = match how.by {
        Grouping::Day => ("DAY", &report.by_day),
        Grouping::Agent => ("AGENT", &report.by_agent),
        Grouping::Project => ("PROJECT", &report.by_project),
        Grouping::Session => ("SESSION", &report.by_session),
    };
    shell
        .out
        .result(&report, |report| view::usage::report(report, heading, rows, shell.out.palette))?;
    Ok(DONE)
}

pub async fn budget(shell: &Shell, how: args::Budget) -> Outcome {
    if how.replace && how.session.is_none() && how.today.is_none() {
        return Err(Error::invalid("name a session, or give `--today`").into());
    }
    let amounts =
        Budget::of(how.amounts.iter().chain(how.today.iter().flatten()).map(String::as_str))?;
    let changes = how.replace || !amounts.is_empty();
    let method = if changes { Method::PUT } else { Method::GET };
    let mut call = match &how.session {
        Some(session) => Call::on(method, session, &["budget"]),
        None => Call::new(method, &["budget"]),
    };
    if changes {
        call = call.body(json!({"budget": amounts.amounts(), "replace": how.replace})).repeatable();
    }
    let budgets: Vec<BudgetUse> = Client::connect(shell).await?.call(call).await?;
    shell.out.result(&budgets, |budgets| match &budgets[..] {
        [] => "there is no budget".to_owned(),
        budgets => view::usage::budgets(budgets, shell.out.palette),
    })?;
    Ok(DONE)
}
