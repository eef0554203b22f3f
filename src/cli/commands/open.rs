//! `open`.

use std::{process::Stdio, time::Duration};

use reqwest::Method;
use serde_json::json;
use url::Url;

use crate::{
    cli::{
        Shell,
        client::{Call, Client},
        exit::{DONE, Outcome},
    },
    model::{Code, Error},
    os,
    server::tokens::routes::SignInLink,
};

/// An opener that has not failed by now is the browser itself.
const OPENER_TIMEOUT: Duration = Duration::from_secs(2);

pub async fn open(shell: &Shell, session: Option<&str>, print: bool) -> Outcome {
    if !cfg!(feature = "dashboard") {
        let error = Error::new(Code::Unsupported, "this build has no dashboard");
        return Err(error.with_hint("build Hostler with the `dashboard` feature").into());
    }
    let (client, out) = (Client::connect(shell).await?, &shell.out);
    let (mut page, _) = client.address().await?;
    match session {
        Some(session) => page.set_path(&format!("/sessions/{}", client.session(session).await?.id)),
        None => page.set_path("/"),
    }
    let link: SignInLink = client.call(Call::new(Method::POST, &["sign-in-links"])).await?;
    page.set_fragment(Some(&format!("sign-in={}", link.code)));
    let through_public_url = |public: &String| {
        let mut url = Url::parse(public).ok()?;
        url.set_path(page.path());
        Some(String::from(url))
    };
    let public_url = link.public_url.as_ref().and_then(through_public_url);

    if !print && !out.json {
        if start_browser(page.clone(), shell.dir().ok()).await {
            out.note(&format!("the dashboard is at {}", page.origin().ascii_serialization()));
            return Ok(DONE);
        }
        out.note("no browser could be started; this link signs one in, once");
    }
    let result =
        json!({"url": page.as_str(), "public_url": public_url, "expires_at": link.expires_at});
    out.result(&result, |_| page.to_string())?;
    if let Some(public_url) = public_url.filter(|url| !out.json && url != page.as_str()) {
        out.note(&format!("from another device: {public_url}"));
    }
    Ok(DONE)
}

/// The page offers `project` for the first session.
async fn start_browser(mut page: Url, project: Option<String>) -> bool {
    if let Some(project) = project {
        page.query_pairs_mut().append_pair("project", &project);
    }
    let chosen = std::env::var("BROWSER").unwrap_or_default();
    let is_set = |name: &&str| std::env::var_os(name).is_some_and(|value| !value.is_empty());
    // Without a display, xdg-open would start a text browser.
    let has_display = ["DISPLAY", "WAYLAND_DISPLAY", "WSL_DISTRO_NAME"].iter().any(is_set);
    let desktop = ["xdg-open", "wslview"].into_iter().filter(|_| has_display);
    let desktop = desktop.chain(cfg!(target_os = "macos").then_some("open"));
    for words in chosen.split(':').chain(desktop).filter_map(shlex::split) {
        let Some((program, args)) = words.split_first() else { continue };
        let mut command = std::process::Command::new(program);
        command.args(args.iter().filter(|arg| *arg != "%s")).arg(page.as_str());
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(Stdio::null());
        os::spawn::in_own_session(&mut command);
        let Ok(mut opener) = tokio::process::Command::from(command).spawn() else { continue };
        match tokio::time::timeout(OPENER_TIMEOUT, opener.wait()).await {
            Ok(exit) if !exit.as_ref().is_ok_and(|status| status.success()) => {}
            _ => return true,
        }
    }
    false
}
