//! `sync`, `describe`, `pr` and `comments`.

use std::io::Write;

use reqwest::Method;
use serde_json::{Value, json};

use super::{
    merge::exit_status,
    watch::{Start, Watcher},
};
use crate::{
    cli::{
        Shell, args,
        ask::Asker,
        client::{Call, Client},
        editor,
        exit::{DONE, Exit, Outcome},
        input,
        interrupts::Interrupts,
        view::{self, remotes},
    },
    model::{Code, Description, Error, Operation, OperationKind, Result, Session, SyncStrategy},
    os,
};

/// One request that starts an operation on these sessions.
struct Request<'a> {
    kind: OperationKind,
    call: Call,
    body: Value,
    sessions: &'a [Session],
    detach: bool,
}

impl Request<'_> {
    /// Returns the operation once it has ended, or none if it was left to go on.
    async fn follow(mut self, shell: &Shell, client: &Client) -> Result<Option<Operation>, Exit> {
        let out = &shell.out;
        self.body["attended"] = (!self.detach && Asker::can_ask(out)).into();
        self.body["key"] = os::random_hex(12)?.into();
        self.body["environment"] = json!(client.environment());
        let start = Start::new(self.kind, self.call, self.body);
        if self.detach {
            return start.detached(out, client).await;
        }
        let mut interrupts = Interrupts::catch()?;
        let (started, is_interrupted) = start.attached(client, &mut interrupts).await?;
        let mut watcher = Watcher::new(out, client, &started?, self.sessions, Some(start));
        watcher.follows_fixes = true;
        if is_interrupted {
            watcher.cancel()?;
        }
        watcher.until_ended_or_left(&mut interrupts).await.map(Some)
    }
}

pub async fn sync(shell: &Shell, sync: args::Sync) -> Outcome {
    let (client, mut sessions) = (Client::connect(shell).await?, Vec::new());
    for name in &sync.sessions {
        sessions.push(client.summary(name).await?);
    }
    let strategy =
        sync.rebase.then_some(SyncStrategy::Rebase).or(sync.merge.then_some(SyncStrategy::Merge));
    let ids: Vec<_> = sessions.iter().map(|session| &session.id).collect();
    let body = json!({"sessions": ids, "strategy": strategy, "fix": sync.fix, "undo": sync.undo});
    let call = Call::new(Method::POST, &["syncs"]);
    let request =
        Request { kind: OperationKind::Sync, call, body, sessions: &sessions, detach: sync.detach };
    let Some(ended) = request.follow(shell, &client).await? else { return Ok(DONE) };
    shell.out.result(&ended.synced, |results| remotes::synced(results, shell.out.palette))?;
    exit_status(&shell.out, ended)
}

pub async fn describe(shell: &Shell, describe: args::Describe) -> Outcome {
    let (mut body, client) = (given_text(&describe.text)?, Client::connect(shell).await?);
    body["again"] = describe.again.into();
    let mut description = run_describe(shell, &client, &describe.session, body).await?;
    if describe.text.edit
        && let Some(edited) = edit(&description).await?
    {
        description = run_describe(shell, &client, &describe.session, edited).await?;
    }
    shell.out.result(&description, |description| view::plain(&description.message()))?;
    Ok(DONE)
}

async fn run_describe(
    shell: &Shell,
    client: &Client,
    session: &str,
    body: Value,
) -> Result<Description, Exit> {
    let sessions = &[client.summary(session).await?];
    let (kind, id) = (OperationKind::Describe, sessions[0].id.as_str());
    let call = Call::on(Method::POST, id, &["description"]);
    if let Some(ended) =
        (Request { kind, call, body, sessions, detach: false }).follow(shell, client).await?
    {
        exit_status(&shell.out, ended)?;
    }
    let stored =
        client.summary(id).await?.workspace.repos.into_iter().find_map(|repo| repo.description);
    Ok(stored.ok_or_else(|| {
        Error::new(Code::InvalidState, "the work was merged or retracted meanwhile")
    })?)
}

fn given_text(text: &args::Text) -> Result<Value> {
    let from_file = text.body_file.as_deref().map(input::description).transpose()?;
    Ok(json!({"title": text.title, "body": from_file.or(text.body.clone())}))
}

/// The title and the body as the user's editor leaves them. None if they are as they were.
async fn edit(description: &Description) -> Result<Option<Value>> {
    let failed = |error| Error::io("write a file for your editor", error);
    let mut file =
        tempfile::Builder::new().prefix("hostler-").suffix(".md").tempfile().map_err(failed)?;
    writeln!(file, "{}", description.message()).map_err(failed)?;
    editor::open(file.path()).await.map_err(|error| Error {
        message: format!("{}, so nothing was changed", error.message),
        ..error
    })?;
    let text = input::description(file.path())?;
    let (title, body) = text.trim().split_once('\n').unwrap_or((text.trim(), ""));
    Ok((text.trim() != description.message())
        .then(|| json!({"title": title.trim(), "body": body.trim()})))
}

pub async fn pull_request(shell: &Shell, pr: args::Pr) -> Outcome {
    let (mut text, client) = (given_text(&pr.text)?, Client::connect(shell).await?);
    if pr.text.edit {
        let description = run_describe(shell, &client, &pr.session, text.clone()).await?;
        text = edit(&description).await?.unwrap_or(text);
    }
    let sessions = &[client.summary(&pr.session).await?];
    let (kind, id) = (OperationKind::PullRequest, sessions[0].id.as_str());
    let body = json!({
        "draft": pr.draft,
        "watch": pr.watch,
        "merge": pr.merge,
        "max_rounds": pr.max_rounds,
        "title": text["title"],
        "body": text["body"],
        "into": pr.into,
        "remote": pr.remote,
        "fix": pr.fix,
        "allow": pr.allow,
    });
    let call = Call::on(Method::POST, id, &["pull-request"]);
    let request = Request { kind, call, body, sessions, detach: pr.detach };
    let Some(ended) = request.follow(shell, &client).await? else { return Ok(DONE) };
    exit_status(&shell.out, ended)?;
    let session = client.summary(id).await?;
    let pull = session
        .pull_request
        .ok_or_else(|| Error::new(Code::Internal, "the session has no pull request"))?;
    shell.out.result(&pull, |pull| view::plain(&pull.url))?;
    if pull.watch.is_some() {
        let name = &session.name;
        shell.out.note(&format!("it is being watched; `hostler logs {name} -f` follows that, and `hostler stop {name}` ends it"));
    }
    Ok(DONE)
}

pub async fn comments(
    shell: &Shell,
    args::Comments { session, accept, dismiss }: args::Comments,
) -> Outcome {
    let (client, out) = (Client::connect(shell).await?, &shell.out);
    let mut session = client.summary(&session).await?;
    if !accept.is_empty() || dismiss.is_some() {
        let others = session
            .held_comments
            .iter()
            .map(|held| held.id.clone())
            .filter(|id| !accept.contains(id));
        let dismiss = dismiss
            .map(|named| if named.is_empty() { others.collect() } else { named })
            .unwrap_or_default();
        let body = json!({"accept": accept, "dismiss": dismiss});
        session = client
            .call(Call::on(Method::POST, session.id.as_str(), &["comments"]).body(body))
            .await?;
        out.note(&format!("accepted {}, dismissed {}", accept.len(), dismiss.len()));
    }
    match session.held_comments.is_empty() && !out.json {
        true => out.note("no comment is held"),
        false => out.result(&session.held_comments, |_| remotes::held(&session, out.palette))?,
    }
    Ok(DONE)
}
