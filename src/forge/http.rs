//! Requests to Gitea and Forgejo, over HTTP with a token.

use super::api::{Request, Response};
use crate::{
    config::{ForgeEntry, text},
    model::{Code, Error, Result, forge::ForgeRepo},
    node::CallContext,
};

const TOKEN_VARIABLES: [&str; 2] = ["GITEA_TOKEN", "FORGEJO_TOKEN"];

pub fn login_hint(repo: &ForgeRepo, entry: Option<&ForgeEntry>) -> String {
    let named = entry.and_then(|entry| entry.token_env.clone().or(entry.token_file.clone()));
    let usual = || {
        format!(
            "{}, or in a `token_file` under `[forges.\"{}\"]` in config.toml",
            TOKEN_VARIABLES[0], repo.host
        )
    };
    format!(
        "make a token for repositories and issues at {}/user/settings/applications, and put it in {}",
        repo.url,
        named.unwrap_or_else(usual)
    )
}

/// A host that has a token of its own in the configuration is never sent the general one.
async fn token(entry: Option<&ForgeEntry>, context: &CallContext) -> Result<Option<String>> {
    let variable =
        |name: &str| context.env.get(name).map(str::to_owned).filter(|it| !it.trim().is_empty());
    let (named, file) =
        entry.map_or((None, None), |it| (it.token_env.as_deref(), it.token_file.as_deref()));
    let token = match (named.and_then(variable), file) {
        (None, Some(file)) => {
            let unreadable = |why| {
                Error::new(
                    Code::ForgeLoginRequired,
                    format!("the token in {file} cannot be read: {why}"),
                )
            };
            let bytes = tokio::fs::read(context.env.expand_home(file)).await;
            let text = bytes.map_err(|error| error.to_string()).and_then(text::decode_typed);
            Some(text.map_err(unreadable)?)
        }
        (None, None) if named.is_none() => TOKEN_VARIABLES.into_iter().find_map(variable),
        (token, _) => token,
    };
    Ok(token.map(|token| token.trim().to_owned()))
}

pub async fn send(
    repo: &ForgeRepo,
    entry: Option<&ForgeEntry>,
    context: &CallContext,
    request: &Request<'_>,
) -> Result<Response> {
    let missing = || {
        Error::new(Code::ForgeLoginRequired, format!("there is no token for {}", repo.host))
            .with_hint(login_hint(repo, entry))
    };
    let token = token(entry, context).await?.ok_or_else(missing)?;
    let sent =
        context.interrupt.run_until_cancelled(exchange(&repo.url, Some(&token), request)).await;
    sent.unwrap_or_else(|| Err(Error::new(Code::Cancelled, "it was cancelled")))
}

/// Asks with no token, since nothing is known of the host yet.
pub async fn is_gitea(root: &str, context: &CallContext) -> bool {
    let request = Request { method: "GET", path: "version", body: None, etag: None };
    let answer = context.interrupt.run_until_cancelled(exchange(root, None, &request)).await;
    // The second is what one says that shows nothing without a login.
    let marks = ["\"version\"", "Only signed in user"];
    matches!(answer, Some(Ok(response)) if marks.iter().any(|mark| response.body.contains(mark)))
}

#[cfg(feature = "http")]
async fn exchange(root: &str, token: Option<&str>, request: &Request<'_>) -> Result<Response> {
    use crate::{model::limits, outbound};
    const TIMEOUT: std::time::Duration = std::time::Duration::from_secs(60);

    let invalid =
        |why: String| Error::new(Code::InvalidConfig, format!("{root} cannot be asked: {why}"));
    let url = url::Url::parse(&format!("{root}/api/v1/{}", request.path))
        .map_err(|error| invalid(error.to_string()))?;
    let method = request.method.parse().map_err(|_| invalid(request.method.to_owned()))?;
    let failed = |error: reqwest::Error| {
        let message = format!("{root} gave no answer: {}", outbound::cause_of(&error));
        Error { retryable: !error.is_builder(), ..Error::new(Code::ForgeFailed, message) }
    };
    let mut builder =
        outbound::client_for(&url).map_err(failed)?.request(method, url).timeout(TIMEOUT);
    if let Some(token) = token {
        builder = builder.bearer_auth(token);
    }
    if let Some(body) = request.body {
        builder = builder.json(body);
    }
    let mut response = builder.send().await.map_err(failed)?;
    let mut body = Vec::new();
    while let Some(chunk) = response.chunk().await.map_err(failed)? {
        body.extend_from_slice(&chunk);
        if body.len() > limits::DIFF_BYTES {
            return Err(Error::too_large("the forge's answer", body.len(), limits::DIFF_BYTES));
        }
    }
    let headers = response.headers().iter();
    let headers = headers
        .filter_map(|(name, value)| Some((name.to_string(), value.to_str().ok()?.to_owned())));
    Ok(Response {
        status: response.status().as_u16(),
        headers: headers.collect(),
        body: String::from_utf8_lossy(&body).into_owned(),
    })
}

#[cfg(not(feature = "http"))]
async fn exchange(_: &str, _: Option<&str>, _: &Request<'_>) -> Result<Response> {
    Err(Error::new(Code::Unsupported, "Gitea and Forgejo need the crate's feature `http`"))
}
