//! `token`.

use reqwest::Method;
use serde_json::json;

use crate::{
    cli::{
        Shell,
        args::TokenCommand,
        client::{Call, Client},
        exit::{DONE, Outcome},
        view::{Table, local_time},
    },
    model::word,
    server::tokens::{Token, routes::Issued},
};

pub async fn run(shell: &Shell, command: TokenCommand) -> Outcome {
    let (client, out) = (Client::connect(shell).await?, &shell.out);
    match command {
        TokenCommand::Create { name, scope, expires } => {
            let body = json!({"name": name, "scope": scope, "expires_in": expires.map(|life| life.as_secs_f64())});
            let issued: Issued =
                client.call(Call::new(Method::POST, &["tokens"]).body(body)).await?;
            out.result(&issued, |issued| issued.secret.clone())?;
            out.note(&format!(
                "this `{}` token is shown only once; use it as HOSTLER_TOKEN",
                word(&scope)
            ));
        }
        TokenCommand::Ls => {
            let tokens: Vec<Token> = client.call(Call::new(Method::GET, &["tokens"])).await?;
            let mut table = Table::new(&["NAME", "SCOPE", "CREATED", "EXPIRES"], out.palette);
            for token in &tokens {
                let expires = token.expires_at.map_or("never".to_owned(), local_time);
                table.row([
                    token.name.clone(),
                    word(&token.scope),
                    local_time(token.created_at),
                    expires,
                ]);
            }
            out.result(&tokens, |_| table.to_string())?;
        }
        TokenCommand::Revoke { name } => {
            let token: Token = client.call(Call::new(Method::DELETE, &["tokens", &name])).await?;
            out.result(&token, |token| format!("revoked {}", token.name))?;
        }
    }
    Ok(DONE)
}
