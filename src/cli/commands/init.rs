//! `init`.

use reqwest::Method;
use serde_json::json;

use super::land::trust_project;
use crate::{
    cli::{
        Shell, args,
        ask::{self, Asker},
        client::{Call, Client},
        exit::{DONE, Outcome},
    },
    model::{Code, Error, ProposedSettings},
};

pub async fn run(shell: &Shell, args::Init { dry_run, trust }: args::Init) -> Outcome {
    let (client, out, cwd) = (Client::connect(shell).await?, &shell.out, shell.dir()?);
    let propose = |dry_run: bool| {
        let body = json!({"cwd": cwd, "dry_run": dry_run});
        client.call::<ProposedSettings>(
            Call::new(Method::POST, &["project", "init"]).body(body).repeatable(),
        )
    };
    let asks = !dry_run && !trust && Asker::can_ask(out);
    let shown = propose(dry_run || asks).await?;
    out.result(&shown, |shown| shown.text.clone())?;
    shown.warnings.iter().filter(|_| !out.json).for_each(|warning| out.warn(warning));
    if dry_run {
        return Ok(DONE);
    }
    let file = shown.file.display();
    if asks {
        ask::confirm(out, &format!("Write this to {file}, and allow its commands to run?")).await?;
        if propose(false).await?.text != shown.text {
            let error = Error::new(
                Code::InvalidState,
                format!("the project changed meanwhile, so {file} is not what was shown"),
            );
            return Err(error.with_hint("read it, then run `hostler trust`").into());
        }
    }
    if asks || trust {
        trust_project(&client, cwd.clone(), None).await?;
        out.note(&format!("wrote and trusted {file}; commit it to share it with your team"));
    } else {
        out.note(&format!("wrote {file}; `hostler trust` allows its commands to run"));
    }
    Ok(DONE)
}
