//! `rename`, `dismiss` and `review`.

use reqwest::Method;
use serde_json::json;

use super::read::from_root;
use crate::{
    cli::{
        Shell, args,
        client::{Call, Client},
        exit::{DONE, Outcome},
        view::{Palette, one_line, patch, plain},
    },
    model::{
        Code, CommentedLine, Diff, Error, NewReviewComment, Page, Result, ReviewComment, Session,
        SessionStatus, Turn, counted,
    },
    os,
};

pub async fn rename(shell: &Shell, session: &str, name: &str) -> Outcome {
    let client = Client::connect(shell).await?;
    // By id, so that the call can be repeated once the old name is gone.
    let old = client.summary(session).await?;
    let call = Call::on(Method::PUT, old.id.as_str(), &["name"]).body(json!({"name": name}));
    let renamed: Session = client.call(call.repeatable()).await?;
    shell.out.result(&renamed, |renamed| format!("{} is now {}", old.name, renamed.name))?;
    Ok(DONE)
}

pub async fn dismiss(shell: &Shell, session: &str, undo: bool) -> Outcome {
    let call = Call::on(if undo { Method::DELETE } else { Method::PUT }, session, &["dismissal"]);
    let session: Session = Client::connect(shell).await?.call(call.repeatable()).await?;
    shell.out.result(&session, |session| match (session.dismissed, undo) {
        (true, _) if session.status == SessionStatus::Running => {
            format!("{} is dismissed until this turn ends", session.name)
        }
        (true, _) => format!("{} is dismissed until its next turn", session.name),
        (false, true) => format!("{} is no longer dismissed", session.name),
        (false, false) => format!("{} still waits for your answer", session.name),
    })?;
    Ok(DONE)
}

pub async fn review(shell: &Shell, how: args::Review) -> Outcome {
    let (client, out) = (Client::connect(shell).await?, &shell.out);
    let session = client.summary(&how.session).await?;
    let (id, name) = (session.id.as_str(), &session.name);
    let list = async || {
        client.call::<Page<ReviewComment>>(Call::on(Method::GET, id, &["review-comments"])).await
    };
    // Everything is checked before anything is changed.
    let (known, mut added) = (list().await?.items, Vec::new());
    if let Some(unknown) = how.delete.iter().find(|id| known.iter().all(|it| it.id != **id)) {
        return Err(
            Error::new(Code::NotFound, format!("`{name}` has no comment `{unknown}`")).into()
        );
    }
    for [place, text] in how.add.as_chunks().0 {
        added.push(comment_at(shell, &client, &session, place, text).await?);
    }
    for comment in added {
        let call = Call::on(Method::PUT, id, &["review-comments", &os::random_hex(3)?]);
        client.call::<ReviewComment>(call.body(json!(comment)).repeatable()).await?;
    }
    for comment in &how.delete {
        let call = Call::on(Method::DELETE, id, &["review-comments", comment]);
        client.call::<Page<ReviewComment>>(call.repeatable()).await?;
    }
    let comments = list().await?.items;
    if how.send {
        let body = json!({"key": os::random_hex(12)?, "environment": client.environment()});
        let turn: Turn =
            client.call(Call::on(Method::POST, id, &["review"]).body(body).repeatable()).await?;
        out.result(&turn, |turn| {
            format!("sent {} to {name} as turn {}", counted(comments.len(), "comment"), turn.number)
        })?;
        return Ok(DONE);
    }
    out.result(&comments, |all| all.iter().map(|it| describe(it, out.palette)).collect())?;
    out.note(&match comments.len() {
        0 => format!("no comments wait; `hostler review {name} --add FILE:LINE TEXT` adds one"),
        _ => format!("`hostler review {name} --send` sends them to the agent"),
    });
    Ok(DONE)
}

async fn comment_at(
    shell: &Shell,
    client: &Client,
    session: &Session,
    place: &str,
    text: &str,
) -> Result<NewReviewComment> {
    let parsed =
        place.rsplit_once(':').and_then(|(path, line)| Some((path, line.parse::<u32>().ok()?)));
    let (typed, number) =
        parsed.ok_or_else(|| Error::invalid(format!("`{place}` is not FILE:LINE")))?;
    let path = from_root(shell, session, &[typed.to_owned()])?.concat();
    let call = Call::on(Method::GET, session.id.as_str(), &["diff"])
        .query("paths", Some(format!(":(literal){path}")));
    let diff: Diff = client.call(call).await?;
    let is_new_line =
        |line: &patch::Line| matches!(line.kind, patch::Kind::Added | patch::Kind::Context);
    let is_one_file = matches!(diff.files.as_slice(), [only] if only.path == path);
    let lines: Vec<_> =
        patch::lines(&diff.patch).filter(|it| is_one_file && is_new_line(it)).collect();
    let at = lines.iter().position(|line| line.number == Some(number)).ok_or_else(|| {
        Error::new(Code::NotFound, format!("the diff does not show line {number} of {path}"))
            .with_hint(format!(
                "`hostler diff {} -- {typed}` shows the lines that it has",
                session.name
            ))
    })?;
    let texts = |lines: &[patch::Line]| lines.iter().map(|line| line.text.to_owned()).collect();
    let line = CommentedLine {
        number,
        removed: false,
        text: lines[at].text.to_owned(),
        before: texts(&lines[at.saturating_sub(3)..at]),
        after: texts(&lines[at + 1..lines.len().min(at + 4)]),
    };
    Ok(NewReviewComment { path, line, text: text.to_owned() })
}

fn describe(comment: &ReviewComment, palette: Palette) -> String {
    format!(
        "{} {}\n  {}\n  {}\n",
        palette.bold(&one_line(&comment.location(), 200)),
        palette.dim(&comment.id),
        palette.dim(&format!("> {}", one_line(&comment.line.text, 200))),
        plain(comment.text.trim()).replace('\n', "\n  "),
    )
}
