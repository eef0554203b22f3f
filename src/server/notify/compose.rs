//! What a notification says.

use serde_json::{Value, json};

use crate::{
    config::Occasion,
    model::{Error, Result, Session, TurnStatus, head, record::Announcement, word},
    server::App,
};

/// The most of any one text that an agent wrote.
const TEXT_BYTES: usize = 2048;
const OPTIONS: usize = 16;

/// None if there is nothing to say any more.
pub async fn compose(app: &App, news: &Announcement) -> Result<Option<(Vec<Occasion>, Value)>> {
    let origin = app.host.config().public_url.as_ref().unwrap_or(&app.presence.url);
    if let Some((name, error)) = news.schedule.as_deref() {
        let (link, message) =
            (format!("{origin}/schedules"), format!("schedule {name} could not start its session"));
        let schedule = json!({"name": name, "error": shortened(error.clone())});
        let body = json!({"id": news.id(), "at": news.at, "link": link, "schedule": schedule});
        return Ok(Some(finish(body, ("schedule_failed", Occasion::NeedsPerson, true, message))));
    }
    let Some(session) = app.host.summary(&news.session).await? else { return Ok(None) };
    let (name, link) = (&session.name, format!("{origin}/sessions/{}", session.id));
    let about = json!({
        "id": session.id,
        "name": name,
        "agent": session.agent,
        "status": session.status,
        "project": session.placement.project,
    });
    let mut body = json!({
        "id": news.id(),
        "at": news.at,
        "link": link,
        "session": about,
    });
    let headline = match (&news.notice, &news.approval, &news.question) {
        (Some((_, code)), ..) => of_notice(code, &session, &mut body),
        (_, None, Some(id)) => {
            let Some(question) = session.questions.iter().find(|question| question.id == *id)
            else {
                return Ok(None);
            };
            body["question"] = json!({"id": id, "message": head(&question.summary(), TEXT_BYTES)});
            ("question_asked", Occasion::QuestionAsked, true, format!("{name} has a question"))
        }
        (_, Some(id), _) => {
            let Some(approval) = session.pending.iter().find(|approval| approval.id == *id) else {
                return Ok(None);
            };
            let options = approval.options.iter().take(OPTIONS).map(|option| {
                let (id, name) = (head(&option.id, TEXT_BYTES), head(&option.name, TEXT_BYTES));
                json!({"id": id, "name": name, "kind": option.kind})
            });
            let (title, options) =
                (head(&approval.tool.title, TEXT_BYTES), Value::from_iter(options));
            body["approval"] = json!({"id": id, "title": title, "options": options});
            (
                "approval_requested",
                Occasion::ApprovalRequested,
                true,
                format!("{name} asks for permission"),
            )
        }
        (None, None, None) => {
            let turn = app.host.turn(&session.id, news.turn.unwrap_or_default()).await?;
            let reply = turn.reply.as_deref().map(|reply| head(reply, TEXT_BYTES));
            let error = turn.error.map(shortened);
            let has_met_budget = error.as_ref().is_some_and(|error| error.code.is_of_budget());
            body["turn"] = json!({"number": turn.number, "origin": turn.origin, "status": turn.status, "error": error, "reply": reply});
            let went_wrong = matches!(turn.status, TurnStatus::Failed | TurnStatus::Interrupted)
                || has_met_budget;
            (
                "turn_ended",
                Occasion::TurnEnded,
                went_wrong,
                format!("{name}: turn {} {}", turn.number, word(&turn.status)),
            )
        }
    };
    Ok(Some(finish(body, headline)))
}

/// The event's name, its occasion, whether it needs a person, and its message.
type Headline = (&'static str, Occasion, bool, String);

fn shortened(error: Error) -> Error {
    Error { message: head(&error.message, TEXT_BYTES).to_owned(), ..error }
}

fn of_notice(code: &str, session: &Session, body: &mut Value) -> Headline {
    let name = &session.name;
    let task = session.attempt.as_ref().map_or(name, |attempt| &attempt.name);
    body["reason"] = code.into();
    if let Some((status, goal)) = code.strip_prefix("goal_").zip(session.goal.as_ref()) {
        let error = goal.error.clone().map(shortened);
        body["goal"] = json!({"status": status, "round": goal.round, "error": error});
        // One attempt's failure is no call for help, since another may pass.
        let needs_person = goal.needs_person() && session.attempt.is_none();
        return (
            "goal_ended",
            Occasion::TurnEnded,
            needs_person,
            format!("{name}: its goal is {status}"),
        );
    }
    match code {
        "attempt_picked" => (
            "attempts_ended",
            Occasion::TurnEnded,
            false,
            format!("{task}: {name} was the best attempt"),
        ),
        "attempts_failed" => (
            "attempts_ended",
            Occasion::TurnEnded,
            true,
            format!("{task}: no attempt has passed or landed"),
        ),
        "budget_unmeasurable" => {
            let message = format!("{name}: its agent does not report what its budget limits");
            ("budget", Occasion::NeedsPerson, true, message)
        }
        _ => {
            body["pull_request"] = json!(session.pull_request);
            (
                "pull_request",
                Occasion::NeedsPerson,
                true,
                format!("{name}: its pull request needs you"),
            )
        }
    }
}

fn finish(
    mut body: Value,
    (event, occasion, needs_person, message): Headline,
) -> (Vec<Occasion>, Value) {
    body["event"] = event.into();
    body["needs_person"] = needs_person.into();
    // Chat services show this field and read markup in it, so it has none of the agent's words.
    body["text"] = format!("{message} {}", body["link"].as_str().unwrap_or_default()).into();
    body["message"] = message.into();
    ([occasion].into_iter().chain(needs_person.then_some(Occasion::NeedsPerson)).collect(), body)
}
