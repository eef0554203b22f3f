//! `agents`.

use reqwest::Method;

use crate::{
    cli::{
        Shell,
        client::{Call, Client},
        exit::{DONE, Outcome},
        view::{Palette, Table, one_line},
    },
    model::{AgentInfo, AgentState},
};

/// The agents as this command's own environment finds them.
pub fn listing(shell: &Shell) -> Call {
    let own = |name| std::env::var(name).ok().filter(|_| shell.remote.is_none());
    Call::new(Method::GET, &["agents"]).query("path", own("PATH")).query("home", own("HOME"))
}

pub async fn list(shell: &Shell) -> Outcome {
    let agents: Vec<AgentInfo> = Client::connect(shell).await?.call(listing(shell)).await?;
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
