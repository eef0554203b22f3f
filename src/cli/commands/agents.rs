//! `agents` and `agents install`.

use std::{
    fs, io,
    process::{Command, Stdio},
};

use reqwest::Method;
use serde_json::json;

use crate::{
    cli::{
        Shell,
        client::{Call, Client},
        exit::{DONE, Outcome},
        view::{Palette, Table, one_line},
    },
    config::builtin,
    model::{AgentInfo, AgentState, Code, Error, nearest},
    os,
};

pub async fn list(shell: &Shell) -> Outcome {
    let own = |name| std::env::var(name).ok().filter(|_| shell.remote.is_none());
    let call =
        Call::new(Method::GET, &["agents"]).query("path", own("PATH")).query("home", own("HOME"));
    let agents: Vec<AgentInfo> = Client::connect(shell).await?.call(call).await?;
    shell.out.result(&agents, |agents| table(agents, shell.out.palette))?;
    Ok(DONE)
}

fn table(agents: &[AgentInfo], palette: Palette) -> String {
    let mut table = Table::new(&["AGENT", "STATE", "WHAT IT IS", ""], palette);
    for agent in agents {
        let state = match agent.state {
            AgentState::Ready if agent.default => palette.good("ready, default"),
            AgentState::Ready => palette.good("ready"),
            AgentState::AdapterMissing => palette.warning("no adapter"),
            AgentState::NotInstalled => palette.dim("not installed"),
        };
        let note =
            agent.hint.clone().or(agent.path.as_ref().map(|path| path.display().to_string()));
        table.row([
            palette.bold(&one_line(&agent.name, 64)),
            state,
            one_line(&agent.description, 64),
            palette.dim(&one_line(&note.unwrap_or_default(), 200)),
        ]);
    }
    table.to_string()
}

pub fn install(shell: &Shell, name: &str, latest: bool) -> Outcome {
    shell.refuse_remote("installing an agent")?;
    let installable = || builtin::AGENTS.iter().filter_map(|agent| Some((agent, agent.package?)));
    let Some((agent, (package, tested))) =
        installable().find(|(agent, _)| agent.name.eq_ignore_ascii_case(name))
    else {
        let names = || installable().map(|(agent, _)| agent.name);
        let hint = nearest(name, names()).map(|near| format!("did you mean `{near}`?"));
        let hint = hint.unwrap_or_else(|| {
            format!("it can install {}", names().collect::<Vec<_>>().join(", "))
        });
        return Err(Error::new(Code::UnknownAgent, format!("Hostler cannot install `{name}`"))
            .with_hint(hint)
            .into());
    };
    let dir = shell.home.agent_dir(agent.name);
    let failed = |error| Error::io(format_args!("install into {}", dir.display()), error);
    let parent = dir.parent().unwrap_or(&dir);
    os::disk::create_private_dir(parent)?;
    // Installed beside its place and then moved in, so that a failure leaves the old one working.
    let staging =
        tempfile::Builder::new().prefix(".install-").tempdir_in(parent).map_err(failed)?;
    let (new, old) = (staging.path().join("new"), staging.path().join("old"));
    let spec = format!("{package}@{}", if latest { "latest" } else { tested });
    shell.out.note(&format!("installing {spec} with npm"));
    let mut npm = Command::new("npm");
    npm.args(["install", "--no-audit", "--no-fund", "--prefix"]).arg(&new).arg(&spec);
    let chatter = || if shell.out.json { Stdio::null() } else { io::stderr().into() };
    let status =
        npm.stdin(Stdio::null()).stdout(chatter()).stderr(chatter()).status().map_err(|error| {
            match error.kind() {
                io::ErrorKind::NotFound => {
                    Error::new(Code::ProgramNotFound, "npm is not on the PATH")
                        .with_hint("install Node.js 22 or later")
                }
                _ => Error::io("run npm", error),
            }
        })?;
    let program = format!("node_modules/.bin/{}", agent.command[0]);
    if !status.success() || !new.join(&program).exists() {
        return Err(Error::new(
            Code::LaunchFailed,
            format!("npm did not install {spec} ({status})"),
        )
        .into());
    }
    let _ = fs::rename(&dir, &old);
    fs::rename(&new, &dir).map_err(failed)?;
    let installed = json!({"name": agent.name, "package": spec, "path": dir.join(program)});
    shell.out.result(&installed, |_| {
        format!("{} is ready: `hostler run --agent {} PROMPT`", agent.title, agent.name)
    })?;
    Ok(DONE)
}
