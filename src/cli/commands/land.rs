//! `push` and `trust`.

use reqwest::Method;
use serde_json::json;

use crate::{
    cli::{
        Shell,
        client::{Call, Client},
        exit::{DONE, Outcome},
        interrupts::Interrupts,
        operation::Expected,
        view::{self, Table, one_line},
    },
    model::{OperationKind, Pushed, Result, Trusted},
};

pub async fn trust_project(client: &Client, cwd: String) -> Result<Trusted> {
    client.call(Call::new(Method::POST, &["trust"]).body(json!({"cwd": cwd})).repeatable()).await
}

pub async fn trust(shell: &Shell) -> Outcome {
    let trusted = trust_project(&Client::connect(shell).await?, shell.dir()?).await?;
    shell.out.result(&trusted, |Trusted { file, settings }| {
        let Some(file) = file else { return "this project has no .hostler.toml".to_owned() };
        let mut table = Table::new(&[], shell.out.palette);
        let copy = Some(settings.copy.join(", ")).filter(|copy| !copy.is_empty());
        for (label, value) in
            [("setup", &settings.setup), ("check", &settings.check), ("copy", &copy)]
        {
            value.iter().for_each(|value| table.row([format!("  {label}"), one_line(value, 4096)]));
        }
        format!("trusted {}\n{table}", view::plain(&file.to_string_lossy()))
    })?;
    Ok(DONE)
}

pub async fn push(shell: &Shell, session: &str, remote: Option<String>, force: bool) -> Outcome {
    let client = Client::connect(shell).await?;
    let body = json!({"remote": remote, "force": force, "environment": client.environment()});
    let id = client.summary(session).await?.id;
    let call = Call::on(Method::POST, id.as_str(), &["push"]).body(body).repeatable();
    let expected = Expected::new(OperationKind::Push, Some(id.as_str()));
    let pushed: Pushed =
        expected.call(&shell.out, &client, call, &mut Interrupts::catch()?).await?;
    shell.out.result(&pushed, |pushed| {
        view::plain(&format!("pushed {} to {}\n{}", pushed.branch, pushed.remote, pushed.message))
    })?;
    if pushed.uncommitted && !shell.out.json {
        shell.out.warn("the worktree has uncommitted changes, which were not pushed");
    }
    Ok(DONE)
}
