//! Requests through `gh api` and `glab api`, which have the user's login, proxy and certificates.

use super::api::{Request, Response};
use crate::{
    model::{
        Code, Error, Result,
        forge::{ForgeKind, ForgeRepo},
        head,
        node::{NodeCall, ProgramOutput, RunProgram},
    },
    node::{CallContext, Node},
};

/// No question, no check for updates and no report of usage for each request.
const QUIET: [(&str, &str); 7] = [
    ("GH_PROMPT_DISABLED", "1"),
    ("GH_NO_UPDATE_NOTIFIER", "1"),
    ("GH_TELEMETRY", "false"),
    ("GLAB_NO_PROMPT", "true"),
    ("GLAB_CHECK_UPDATE", "false"),
    ("GLAB_SEND_TELEMETRY", "false"),
    ("NO_COLOR", "1"),
];
/// These put colours or warnings among the headers.
const NOISY: [&str; 3] = ["CLICOLOR_FORCE", "GH_FORCE_TTY", "NO_PROMPT"];
/// Recent versions of `gh` print a coloured log only with this, and older ones do not know it.
const ALLOW_COLOURS: &str = "--allow-escape-sequences";
const GH_NO_LOGIN: i32 = 4;

/// The program, the variable that names its host, and where to get it.
fn program(repo: &ForgeRepo) -> (&'static str, &'static str, &'static str) {
    match repo.kind {
        ForgeKind::GitLab => ("glab", "GITLAB_HOST", "https://gitlab.com/gitlab-org/cli"),
        _ => ("gh", "GH_HOST", "https://cli.github.com"),
    }
}

fn web_host(repo: &ForgeRepo) -> &str {
    repo.url.split('/').nth(2).unwrap_or(&repo.host)
}

pub fn login_hint(repo: &ForgeRepo) -> String {
    format!("log in with `{} auth login --hostname {}`", program(repo).0, web_host(repo))
}

pub async fn send(
    repo: &ForgeRepo,
    node: &dyn Node,
    context: &CallContext,
    request: &Request<'_>,
) -> Result<Response> {
    let mut output = run(repo, node, context, request, None).await?;
    if output.stderr.contains(ALLOW_COLOURS) && request.method == "GET" {
        output = run(repo, node, context, request, Some(ALLOW_COLOURS)).await?;
    }
    // It exits with 1 for any status but a success, and still prints the response.
    if let Some(response) =
        parse(&output.stdout).filter(|it| output.exit_code == 0 || it.status >= 300)
    {
        return Ok(response);
    }
    let said = output.stderr.split_whitespace().collect::<Vec<_>>().join(" ");
    let (name, host) = (program(repo).0, web_host(repo));
    if (name == "gh" && output.exit_code == GH_NO_LOGIN) || said.contains("Unauthenticated") {
        let error =
            Error::new(Code::ForgeLoginRequired, format!("`{name}` has no login for {host}"));
        return Err(error.with_hint(login_hint(repo)));
    }
    let message = format!("`{name}` got no answer from {host}: {}", head(&said, 1000));
    Err(Error { retryable: true, ..Error::new(Code::ForgeFailed, message) })
}

async fn run(
    repo: &ForgeRepo,
    node: &dyn Node,
    context: &CallContext,
    Request { method, path, body, etag }: &Request<'_>,
    flag: Option<&str>,
) -> Result<ProgramOutput> {
    let ((name, host_variable, home), host, mut context) =
        (program(repo), web_host(repo), context.clone());
    QUIET.into_iter().for_each(|(name, value)| context.env.set(name, value));
    context.env.0.retain(|name, _| !NOISY.contains(&name.as_str()));
    let mut command = vec![name, "api", path, "--include", "--method", method];
    // The flag takes no port.
    match host.contains(':') {
        true => context.env.set(host_variable, host),
        false => command.extend(["--hostname", host]),
    }
    let condition = etag.map(|etag| format!("If-None-Match: {etag}"));
    command.extend(condition.iter().flat_map(|header| ["--header", header]).chain(flag));
    // As a file, since both programs read some values of their flags as lists or as file names.
    command.extend(
        body.iter().flat_map(|_| ["--header", "Content-Type: application/json", "--input"]),
    );
    let call = RunProgram {
        command: command.into_iter().map(str::to_owned).collect(),
        input: body.map(ToString::to_string),
    };
    match node.call(call.into(), context).await.and_then(RunProgram::unpack) {
        Err(error) if error.code == Code::ProgramNotFound => {
            Err(error.with_hint(format!("install it from {home}, and {}", login_hint(repo))))
        }
        Err(error) if error.code == Code::TimedOut => {
            Err(Error { code: Code::ForgeFailed, retryable: true, ..error })
        }
        ran => ran,
    }
}

fn parse(printed: &str) -> Option<Response> {
    let (top, body) = printed.split_once("\n\r\n")?;
    let mut lines = top.lines();
    let status = lines.next()?.strip_prefix("HTTP/")?.split(' ').nth(1)?.trim().parse().ok()?;
    let headers = lines.filter_map(|line| line.split_once(':'));
    let headers = headers.map(|(name, value)| (name.to_lowercase(), value.trim().to_owned()));
    Some(Response { status, headers: headers.collect(), body: body.to_owned() })
}
