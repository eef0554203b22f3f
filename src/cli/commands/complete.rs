//! `completions`, and the answers that its script asks this program for.

use std::{io::Write, time::Duration};

use clap::{Arg, Command};
use clap_complete::{ArgValueCandidates, CompleteEnv, CompletionCandidate, env::Shells};
use reqwest::Method;

use super::read::all_sessions;
use crate::{
    cli::{
        Shell, Where, args,
        client::{Call, Client},
        exit::{DONE, Outcome},
        view::{one_line, stage},
    },
    model::{AgentInfo, AgentState, Error, NodeInfo, Result},
    server::presence::Presence,
};

/// The script sets it to the shell's name.
const VARIABLE: &str = "HOSTLER_COMPLETE";
/// A Tab that does nothing is better than a shell that hangs.
const TIMEOUT: Duration = Duration::from_secs(2);
/// Zsh runs a file in its `fpath` as the completer itself, the first time that it needs one.
const ZSH_FIRST_CALL: &str =
    "if [[ $funcstack[1] == _hostler ]]; then _clap_dynamic_completer_hostler \"$@\"; fi\n";

pub fn script(shell: clap_complete::Shell) -> Outcome {
    let (name, shells) = (shell.to_string(), Shells::builtins());
    let completer = shells
        .completer(&name)
        .ok_or_else(|| Error::invalid(format!("{name} is not supported")))?;
    let mut stdout = std::io::stdout();
    completer.write_registration(VARIABLE, "hostler", "hostler", "hostler", &mut stdout)?;
    if shell == clap_complete::Shell::Zsh {
        stdout.write_all(ZSH_FIRST_CALL.as_bytes())?;
    }
    Ok(DONE)
}

/// If a shell has started this process to complete a word, answers it and exits.
pub fn answer_shell() {
    CompleteEnv::with_factory(|| with_names(args::command())).var(VARIABLE).complete();
}

#[derive(Clone, Copy)]
enum Names {
    /// On this shelf.
    Sessions(&'static str),
    Agents,
    Nodes,
}

fn names_for(command: &str, arg: &Arg) -> Option<Names> {
    let value = arg.get_value_names().and_then(|names| names.first()).map(|name| name.as_str());
    match (command, arg.get_id().as_str(), value) {
        ("restore", "session", _) => Some(Names::Sessions("any")),
        (_, "session" | "sessions" | "others" | "needs" | "follow_up" | "workspace", _)
        | (_, _, Some("SESSION")) => Some(Names::Sessions("current")),
        (_, "agent" | "review_by", _) => Some(Names::Agents),
        (_, "node", _) | (_, _, Some("NODE")) => Some(Names::Nodes),
        _ => None,
    }
}

fn with_names(command: Command) -> Command {
    let name = command.get_name().to_owned();
    let offer = |arg: Arg| match names_for(&name, &arg) {
        Some(names) => arg.add(ArgValueCandidates::new(move || look_up(names).unwrap_or_default())),
        None => arg,
    };
    command.mut_args(offer).mut_subcommands(with_names)
}

fn look_up(names: Names) -> Option<Vec<CompletionCandidate>> {
    let shell = Shell::new(true, Where::default(), true).ok()?;
    // A Tab must not undo `daemon stop`, which would also set queued turns going.
    if shell.remote.is_none() && Presence::was_stopped(&shell.home) {
        return None;
    }
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().ok()?;
    let found =
        runtime.block_on(async { tokio::time::timeout(TIMEOUT, list(&shell, names)).await });
    let candidate = |(name, about): (String, String)| {
        CompletionCandidate::new(name).help(Some(one_line(&about, 60).into()))
    };
    Some(found.ok()?.ok()?.into_iter().map(candidate).collect())
}

/// Each name, with a few words about it.
async fn list(shell: &Shell, names: Names) -> Result<Vec<(String, String)>> {
    let client = Client::connect(shell).await?;
    Ok(match names {
        Names::Sessions(shelf) => {
            let cwd = shell.dir().ok().filter(|_| shell.remote.is_none() || shell.dir.is_some());
            let mut sessions =
                all_sessions(&client, &[("cwd", cwd), ("shelf", Some(shelf.to_owned()))]).await?;
            // A name that only one project has works from anywhere.
            if sessions.is_empty() {
                sessions = all_sessions(&client, &[("shelf", Some(shelf.to_owned()))]).await?;
            }
            sessions.iter().map(|it| (it.name.clone(), stage::title(it).to_owned())).collect()
        }
        Names::Agents => {
            let agents: Vec<AgentInfo> = client.call(super::agents::listing(shell)).await?;
            let ready = agents.into_iter().filter(|agent| agent.state == AgentState::Ready);
            ready.map(|agent| (agent.name, agent.description)).collect()
        }
        Names::Nodes => {
            let nodes: Vec<NodeInfo> = client.call(Call::new(Method::GET, &["nodes"])).await?;
            nodes.into_iter().map(|node| (node.name, crate::model::word(&node.kind))).collect()
        }
    })
}
