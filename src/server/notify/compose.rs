//! What a notification says.

use serde_json::{Value, json};

use crate::{
    config::Occasion,
    model::{Error, Result, TurnStatus, head, record::Announcement, word},
    server::App,
};

/// The most of any one text that an agent wrote.
const TEXT_BYTES: usize = 2048;
const OPTIONS: usize = 16;

/// None if there is nothing to say any more.
pub async fn compose(app: &App, news: &Announcement) -> Result<Option<(Vec<Occasion>, Value)>> {
    let Some(session) = app.host.summary(&news.session).await? else { return Ok(None) };
    let origin = app.host.config().public_url.as_ref().unwrap_or(&app.presence.url);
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
    let (event, occasion, needs_person, message) = match (&news.approval, &news.question) {
        _ if news.notice.is_some() => {
            body["reason"] = json!(news.notice.as_ref().map(|(_, code)| code));
            body["pull_request"] = json!(session.pull_request);
            let message = format!("{name}: its pull request needs you");
            ("pull_request", Occasion::NeedsPerson, true, message)
        }
        (None, Some(id)) => {
            let Some(question) = session.questions.iter().find(|question| question.id == *id)
            else {
                return Ok(None);
            };
            body["question"] = json!({"id": id, "message": head(&question.summary(), TEXT_BYTES)});
            ("question_asked", Occasion::QuestionAsked, true, format!("{name} has a question"))
        }
        (Some(id), _) => {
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
        (None, None) => {
            let turn = app.host.turn(&session.id, news.turn.unwrap_or_default()).await?;
            let reply = turn.reply.as_deref().map(|reply| head(reply, TEXT_BYTES));
            let error = turn.error.map(|error| Error {
                message: head(&error.message, TEXT_BYTES).to_owned(),
                ..error
            });
            body["turn"] = json!({"number": turn.number, "origin": turn.origin, "status": turn.status, "error": error, "reply": reply});
            let went_wrong = matches!(turn.status, TurnStatus::Failed | TurnStatus::Interrupted);
            (
                "turn_ended",
                Occasion::TurnEnded,
                went_wrong,
                format!("{name}: turn {} {}", turn.number, word(&turn.status)),
            )
        }
    };
    body["event"] = event.into();
    body["needs_person"] = needs_person.into();
    // Chat services show this field and read markup in it, so it has none of the agent's words.
    body["text"] = format!("{message} {link}").into();
    body["message"] = message.into();
    Ok(Some((
        [occasion].into_iter().chain(needs_person.then_some(Occasion::NeedsPerson)).collect(),
        body,
    )))
}
