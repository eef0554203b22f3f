//! Goals, their reviews, and attempts side by side.

use super::{Palette, Table, one_line, plain, usage};
use crate::model::{
    AttemptResult, Code, Comparison, Error, Goal, GoalStatus, Ranked, Review, counted, some_of,
    word,
};

/// Such as "goal round 2/10", or "goal met".
pub fn status(goal: &Goal, palette: Palette) -> String {
    let text = format!("goal {}", word(&goal.status));
    match goal.status {
        GoalStatus::Running => {
            palette.accent(&format!("goal round {}/{}", goal.round, goal.max_rounds))
        }
        GoalStatus::Met if goal.error.is_some() => palette.warning("goal met, not landed"),
        GoalStatus::Met => palette.good(&text),
        GoalStatus::Cancelled => palette.dim(&text),
        _ => palette.bad(&text),
    }
}

/// The error of a goal that has ended, with what a person can do about it.
pub fn with_next_step(name: &str, goal: &Goal, error: Error) -> Error {
    let resume = format!("`hostler goal {name} --resume` goes on");
    match (goal.status, error.code) {
        (GoalStatus::Met | GoalStatus::Running, _) | (_, Code::BudgetReached) => error,
        (_, Code::CheckFailed | Code::MergeConflict | Code::ChangesRequested) => error.with_hint(
            format!("{resume}, and `hostler send {name} PROMPT` moves on without the goal"),
        ),
        _ => error.and_hint(&resume),
    }
}

pub fn details(name: &str, goal: &Goal, palette: Palette) -> String {
    let mut facts = Table::new(&[], palette);
    let mut fact = |label: &str, value: Option<String>| {
        value.into_iter().for_each(|value| facts.row([palette.dim(label), value]));
    };
    let command = goal.until.as_deref().map(|command| one_line(command, 400));
    fact("status", Some(status(goal, palette)));
    fact("round", Some(format!("{} of {}", goal.round, goal.max_rounds)));
    fact("until", command.or(goal.until_check.then(|| "the repository's check passes".into())));
    fact("", goal.passed_at_start.then(|| palette.warning("it passed before any work was done")));
    fact("reviewer", goal.review_by.as_deref().map(|agent| one_line(agent, 64)));
    fact("then", goal.then.as_ref().map(word));
    let protected = Some(&goal.protected).filter(|files| !files.is_empty());
    fact("protected", protected.map(|files| palette.warning(&one_line(&some_of(files, 5), 400))));
    let mut shown = facts.to_string();
    shown.extend(goal.review.iter().map(|it| review(it, palette)));
    if let Some(error) = goal.error.clone().map(|error| with_next_step(name, goal, error)) {
        if error.code != Code::ChangesRequested {
            shown += &format!("\n{}\n", plain(&error.message));
        }
        shown.extend(error.hint.map(|hint| palette.dim(&one_line(&hint, 400)) + "\n"));
    }
    shown
}

fn review(review: &Review, palette: Palette) -> String {
    let Some(verdict) = &review.verdict else { return String::new() };
    let decision =
        if verdict.approved { palette.good("approves") } else { palette.bad("asks for changes") };
    let age = if review.outdated { palette.dim(", of earlier work") } else { String::new() };
    let summary = plain(verdict.summary.trim());
    let colon = if summary.is_empty() { "" } else { ": " };
    let mut shown = format!("\nreview {} {decision}{age}{colon}{summary}\n", review.number);
    for finding in &verdict.findings {
        let line = finding.line.map(|line| format!(":{line}")).unwrap_or_default();
        let place = palette.bold(&format!("{}{line}", one_line(&finding.path, 200)));
        shown += &format!("  {place} {}\n", one_line(&finding.message, 2000));
    }
    shown
}

pub fn comparison(comparison: &Comparison, palette: Palette) -> String {
    let headings = ["NAME", "AGENT", "RESULT", "DIFF", "TOKENS", "COST", "TIME", "NOTE"];
    let mut table = Table::new(&headings, palette);
    for Ranked { result, session } in &comparison.attempts {
        let paint = match result {
            AttemptResult::Landed | AttemptResult::Passed => Palette::good,
            AttemptResult::Running => Palette::accent,
            AttemptResult::Unchecked => Palette::dim,
            AttemptResult::Failed => Palette::bad,
        };
        let model = session.model.as_ref().map(|model| format!(" {model}")).unwrap_or_default();
        let diff = session.work.as_ref().filter(|work| work.files_changed > 0).map(|work| {
            format!(
                "{} +{} -{}",
                counted(work.files_changed, "file"),
                work.insertions,
                work.deletions
            )
        });
        let goal = session.goal.as_ref();
        let notes = [
            goal.map(|goal| match goal.status {
                GoalStatus::Running => status(goal, palette),
                _ => format!("{} in {}", status(goal, palette), counted(goal.round, "round")),
            }),
            goal.filter(|goal| !goal.protected.is_empty())
                .map(|_| palette.warning("changes protected files")),
            session.pull_request.as_ref().map(|pull| format!("pull request #{}", pull.number)),
            session.archived_at.map(|_| palette.dim("archived")),
        ];
        let facts = [
            palette.bold(&session.name),
            one_line(&format!("{}{model}", session.agent), 40),
            paint(palette, &word(result)),
            diff.unwrap_or(palette.dim("-")),
        ];
        let notes = notes.into_iter().flatten().collect::<Vec<_>>().join(", ");
        table.row(facts.into_iter().chain(usage::cells(&session.usage, palette)).chain([notes]));
    }
    table.to_string()
}
