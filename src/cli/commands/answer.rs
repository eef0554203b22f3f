//! `approve`, `deny`, `answer` and `policy`.

use reqwest::Method;
use serde_json::json;

use crate::{
    cli::{
        Shell, args,
        ask::{self, Asker, Said, form},
        client::{Call, Client},
        exit::{DONE, Outcome},
        view,
    },
    model::{
        ApprovalPolicy, Code, Error, OptionKind, Question, Response, ResponseAction, Result,
        Session, word,
    },
    server::{Answered, Responded},
};

/// The id of the only one of `waiting`, which are ids with their titles.
fn only(name: &str, what: &str, waiting: Vec<(&String, String)>) -> Result<String> {
    match waiting.as_slice() {
        [(id, _)] => Ok((*id).clone()),
        [] => Err(Error::new(Code::InvalidState, format!("`{name}` has no {what} waiting"))),
        several => {
            let each =
                several.iter().map(|(id, title)| format!("{id} ({})", view::one_line(title, 60)));
            Err(Error::new(
                Code::Ambiguous,
                format!("`{name}` has {} {what}s waiting", several.len()),
            )
            .with_hint(format!("name one: {}", each.collect::<Vec<_>>().join(", "))))
        }
    }
}

/// `option` is an option's id or label, or a kind.
pub async fn settle(
    shell: &Shell,
    session: &str,
    request: Option<String>,
    option: &str,
    reason: Option<String>,
) -> Outcome {
    let client = Client::connect(shell).await?;
    let session = client.session(session).await?;
    let name = &session.name;
    let waiting = session.pending.iter().map(|it| (&it.id, it.tool.title.clone()));
    let request = request.map_or_else(|| only(name, "approval", waiting.collect()), Ok)?;
    let mut body = json!({"option": option});
    // A daemon of version 0.1 refuses a field that it does not know.
    reason.into_iter().for_each(|reason| body["reason"] = reason.into());
    let answered: Answered = client.call(ask::approval_call(&session, &request, body)).await?;
    let asked = session.pending.iter().find(|approval| approval.id == answered.id);
    let title = asked.map(|it| format!(": {}", view::one_line(view::tool::title(&it.tool), 200)));
    let (verb, label) = match &answered.option {
        Some(it) if it.kind == OptionKind::AllowOnce && option == "allow_once" => {
            ("approved", None)
        }
        Some(it) if matches!(it.kind, OptionKind::AllowOnce | OptionKind::AllowAlways) => {
            ("approved", Some(&it.name))
        }
        Some(it) if it.kind == OptionKind::Other => ("answered", Some(&it.name)),
        _ => ("denied", None),
    };
    let label = label.map(|label| format!(" ({})", view::one_line(label, 200)));
    shell.out.result(&answered, |answered| {
        format!(
            "{verb} request {} of {name}{}{}",
            answered.id,
            title.unwrap_or_default(),
            label.unwrap_or_default()
        )
    })?;
    Ok(DONE)
}

pub async fn answer(shell: &Shell, how: args::Answer) -> Outcome {
    let client = Client::connect(shell).await?;
    let session = client.summary(&how.session).await?;
    let waiting = session.questions.iter().map(|it| (&it.id, it.summary()));
    let id = how.question.map_or_else(|| only(&session.name, "question", waiting.collect()), Ok)?;
    let response = match session.questions.iter().find(|question| question.id == id) {
        _ if how.decline => Response::decline(),
        Some(question) if how.values.is_empty() && !how.accept => {
            inline(shell, &session, question).await?
        }
        Some(question) => form::from_arguments(question, &how.values)?,
        None => return Err(settled(&client, &session, &id).await.into()),
    };
    let responded: Responded = client.call(ask::question_call(&session, &id, &response)).await?;
    let verb = if responded.action == ResponseAction::Accept { "answered" } else { "declined" };
    shell.out.result(&responded, |_| format!("{verb} question {id} of {}", session.name))?;
    Ok(DONE)
}

/// Why a question that does not wait cannot be answered. The daemon knows whether there was one,
/// and refuses this response even if one has just been asked.
async fn settled(client: &Client, session: &Session, id: &str) -> Error {
    let content = [(String::new(), json!(""))].into_iter().collect();
    let unfit = Response { content, ..Response::decline() };
    let refusal = client.call::<Responded>(ask::question_call(session, id, &unfit)).await.err();
    let unknown = || Error::new(Code::NotFound, format!("there is no question {id}"));
    refusal.filter(|error| error.code != Code::InvalidRequest).unwrap_or_else(unknown)
}

async fn inline(shell: &Shell, session: &Session, question: &Question) -> Result<Response> {
    let out = &shell.out;
    if Asker::can_ask(out) {
        let only =
            Session { pending: Vec::new(), questions: vec![question.clone()], ..session.clone() };
        let mut asker = Asker::default();
        asker.ask(&only, out);
        if let Some(Said::Response(_, response)) = asker.said(out).await {
            return Ok(response);
        }
    } else if !out.json {
        out.aside(&view::question::whole(&session.name, question, out.aside_palette));
    }
    Err(Error::invalid("no answer was given").with_hint("give its values, --accept or --decline"))
}

pub async fn policy(shell: &Shell, session: &str, policy: ApprovalPolicy) -> Outcome {
    let call = Call::on(Method::PUT, session, &["policy"]).body(json!({"approve": policy}));
    let session: Session = Client::connect(shell).await?.call(call.repeatable()).await?;
    shell
        .out
        .result(&session, |it| format!("{} has the policy `{}`", it.name, word(&it.approve)))?;
    Ok(DONE)
}
