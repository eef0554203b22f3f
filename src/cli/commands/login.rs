//! `login`.

use std::{
    io,
    pin::pin,
    process::{Command, Stdio},
};

use futures_util::StreamExt;
use reqwest::Method;
use serde_json::json;

use crate::{
    cli::{
        Shell,
        client::{Call, Client},
        exit::{DONE, Outcome},
        stream, view,
    },
    model::{Code, Environment, Error, LoginMethod, LoginState, Placement, Prepared, Result},
    prepare::{Launch, Preparer, ProfilePreparer},
    server::LoginStep,
};

pub async fn for_editor(shell: &Shell, agent: Option<String>) -> Outcome {
    shell.refuse_remote("an editor's login")?;
    let agent = preparer(shell).choose_agent(agent.as_deref(), &own_environment()).await?;
    run(shell, &agent, None).await
}

pub async fn run(shell: &Shell, agent: &str, method: Option<String>) -> Outcome {
    let client = Client::connect(shell).await?;
    let launch = match shell.remote {
        None => Some(prepare(shell, agent).await?),
        Some(_) => None,
    };
    let own_login = launch.as_ref().and_then(|launch| Some((launch, launch.login.as_ref()?)));
    let mut by_acp = None;
    if let Some((launch, login)) = own_login.filter(|_| method.is_none()) {
        shell.out.note(&format!("running `{login}`"));
        run_in_terminal(shell, &["/bin/sh".into(), "-c".into(), login.clone()], &launch.env)?;
        // Only an ACP agent can be asked how that went.
        if launch.pty.is_some() {
            shell
                .out
                .result(&LoginState::default(), |_| format!("the login of {agent} has ended"))?;
            return Ok(DONE);
        }
    } else {
        let offered = ask_daemon(shell, &client, agent, None).await?.methods;
        let LoginMethod { id, terminal, .. } = choose(agent, offered, method)?;
        match (terminal, launch) {
            (Some(terminal), Some(Prepared { command, mut env, .. })) => {
                env.0.extend(terminal.env.0);
                run_in_terminal(shell, &[command, terminal.args].concat(), &env)?;
            }
            _ => by_acp = Some(id),
        }
    }
    if by_acp.is_some() {
        ask_daemon(shell, &client, agent, by_acp).await?;
    }
    // A new process shows whether the login was saved.
    let state = ask_daemon(shell, &client, agent, None).await?;
    if state.needed {
        return Err(
            Error::new(Code::AuthRequired, format!("{agent} still asks for a login")).into()
        );
    }
    shell.out.result(&state, |_| {
        format!("{agent} has run its login, and starts without asking for one")
    })?;
    Ok(DONE)
}

fn preparer(shell: &Shell) -> ProfilePreparer {
    ProfilePreparer::new(shell.home.clone(), std::env::current_exe().ok())
}

fn own_environment() -> Environment {
    let text = |(name, value): (std::ffi::OsString, std::ffi::OsString)| {
        name.into_string().ok().zip(value.into_string().ok())
    };
    Environment(std::env::vars_os().filter_map(text).collect())
}

/// The agent's command and variables, such as a second account's home.
async fn prepare(shell: &Shell, agent: &str) -> Result<Prepared> {
    let (preparer, env) = (preparer(shell), own_environment());
    let agent = preparer.choose_agent(Some(agent), &env).await?;
    let launch = Launch::stand_in("login", agent, Placement::of(None), shell.dir()?.into(), env)?;
    preparer.prepare(Launch { for_login: true, ..launch }).await
}

fn choose(agent: &str, mut offered: Vec<LoginMethod>, id: Option<String>) -> Result<LoginMethod> {
    let each =
        offered.iter().map(|it| format!("--method {} ({})", it.id, view::one_line(&it.name, 60)));
    let hint = each.collect::<Vec<_>>().join(", ");
    match (offered.iter().position(|method| Some(&method.id) == id.as_ref()), id, offered.len()) {
        (Some(index), ..) => Ok(offered.swap_remove(index)),
        (None, None, 1) => Ok(offered.swap_remove(0)),
        (.., 0) => Err(Error::new(Code::Unsupported, format!("{agent} offers no login"))
            .with_hint("if it has a command for that, make it the `login` of its profile")),
        (None, None, _) => {
            Err(Error::new(Code::Ambiguous, format!("{agent} has several ways to log in"))
                .with_hint(hint))
        }
        (None, Some(id), _) => {
            Err(Error::new(Code::Unsupported, format!("{agent} has no login `{id}`"))
                .with_hint(hint))
        }
    }
}

fn run_in_terminal(shell: &Shell, command: &[String], env: &Environment) -> Result<()> {
    let (program, args) =
        command.split_first().ok_or_else(|| Error::invalid("there is no command"))?;
    let stdout = if shell.out.json { io::stderr().into() } else { Stdio::inherit() };
    let status = Command::new(program).args(args).envs(&env.0).stdout(stdout).status();
    match status.map_err(|error| Error::io(format_args!("run {program}"), error))? {
        status if status.success() => Ok(()),
        status => Err(Error::new(Code::AuthRequired, format!("the login failed ({status})"))),
    }
}

async fn ask_daemon(
    shell: &Shell,
    client: &Client,
    agent: &str,
    method: Option<String>,
) -> Result<LoginState> {
    let body = json!({"method": method, "environment": client.environment()});
    let call = Call::new(Method::POST, &["agents", agent, "login"]).body(body);
    let mut steps = pin!(stream::data_of(client.open(call.streaming()).await?));
    while let Some(step) = steps.next().await {
        match serde_json::from_str(&step) {
            Ok(LoginStep::Done(state)) => return Ok(state),
            Ok(LoginStep::Failed { error }) => return Err(error),
            Ok(LoginStep::Open { .. }) if shell.out.json => shell.out.aside(&format!("{step}\n")),
            Ok(LoginStep::Open { url, message }) => {
                shell.out.aside(&view::plain(&format!("{message}\n{url}\n")))
            }
            Err(_) => {}
        }
    }
    Err(Error::new(Code::DaemonUnavailable, "the daemon went away during the login"))
}
