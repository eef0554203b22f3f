//! `import`.

use reqwest::Method;
use serde_json::json;

use crate::{
    cli::{
        Shell,
        client::{Call, Client},
        exit::{DONE, Outcome},
        interrupts::Interrupts,
        operation::Expected,
        view::{Table, ago, one_line},
    },
    model::{Importable, OperationKind, Session},
};

pub async fn run(
    shell: &Shell,
    conversation: Option<String>,
    agent: Option<String>,
    name: Option<String>,
) -> Outcome {
    let (client, out) = (Client::connect(shell).await?, &shell.out);
    let body = json!({"agent": agent, "cwd": shell.dir()?, "conversation_id": conversation, "name": name, "environment": client.environment()});
    if conversation.is_some() {
        let call = Call::new(Method::POST, &["imports"]).body(body);
        let expected = Expected::new(OperationKind::Import, name.as_deref());
        let session: Session = expected.call(out, &client, call, &mut Interrupts::catch()?).await?;
        out.result(&session, |Session { name, .. }| format!("imported as {name}; `hostler logs {name}` shows it, and `hostler send {name}` goes on"))?;
        return Ok(DONE);
    }
    let found: Vec<Importable> =
        client.call(Call::new(Method::POST, &["imports", "list"]).body(body).repeatable()).await?;
    let mut table = Table::new(&["CONVERSATION", "UPDATED", "SESSION", "TITLE"], out.palette);
    for Importable { id, title, updated_at, session } in &found {
        let session = session.as_ref().map(ToString::to_string);
        table.row([
            one_line(id, 200),
            updated_at.map(ago).unwrap_or_default(),
            session.unwrap_or_default(),
            one_line(title.as_deref().unwrap_or_default(), 60),
        ]);
    }
    out.result(&found, |found| if found.is_empty() { String::new() } else { table.to_string() })?;
    out.note(if found.is_empty() {
        "the agent has no conversations for this directory"
    } else {
        "add a conversation's id to adopt it"
    });
    Ok(DONE)
}
