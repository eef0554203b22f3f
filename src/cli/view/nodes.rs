//! Nodes, for people.

use super::{Palette, Table, one_line, plain, size};
use crate::model::{
    AgentState, MachineInfo, Moved, NodeInfo, NodeKind, NodeReport, SANDBOX_NODE, Workspace,
    some_of, word,
};

pub const UNCONFINED: &str =
    "with `--approve all` and no sandbox, the agent can do unattended whatever its user can";

pub fn on(node: &str) -> String {
    if node == SANDBOX_NODE { "in a sandbox".to_owned() } else { format!("on {node}") }
}

/// Where a workspace is, in a few words.
pub fn location(workspace: &Workspace) -> String {
    match &workspace.node {
        Some(node) => on(node),
        None => plain(&workspace.path.to_string_lossy()),
    }
}

fn ready_agents(machine: &MachineInfo) -> String {
    let ready = machine.agents.iter().filter(|agent| agent.state == AgentState::Ready);
    one_line(&ready.map(|agent| &*agent.name).collect::<Vec<_>>().join(" "), 200)
}

fn load(machine: &MachineInfo) -> String {
    let load = machine.load.map_or("?".to_owned(), |load| format!("{load:.1}"));
    format!("{load} of {}", machine.cpus)
}

pub fn list(nodes: &[(NodeInfo, Option<NodeReport>)], palette: Palette) -> String {
    let headings = ["NAME", "KIND", "ADDRESS", "SESSIONS", "REACH", "VERSION", "LOAD", "AGENTS"];
    let (mut table, mut problems) = (Table::new(&headings, palette), String::new());
    for (node, report) in nodes {
        let reach = match report {
            None if node.kind == NodeKind::Unknown => palette.bad("not configured"),
            None => palette.dim("-"),
            Some(NodeReport { problem: Some(problem), .. }) => {
                let name = palette.warning(&format!("{}:", node.name));
                problems += &format!("{name} {}\n", one_line(&problem.message, 400));
                palette.bad("no")
            }
            Some(NodeReport { round_trip_ms: Some(ms @ 1..), .. }) => {
                palette.good(&format!("{ms} ms"))
            }
            Some(_) => palette.good("yes"),
        };
        let machine = report.as_ref().and_then(|report| report.machine.as_ref());
        let about = |say: fn(&MachineInfo) -> String| machine.map_or(palette.dim("-"), say);
        table.row([
            palette.bold(&node.name) + if node.default { " *" } else { "" },
            word(&node.kind),
            one_line(&node.address, 40),
            node.sessions.to_string(),
            reach,
            about(|machine| one_line(&machine.version, 20)),
            about(load),
            about(ready_agents),
        ]);
    }
    table.to_string() + &problems
}

pub fn report(report: &NodeReport, palette: Palette) -> String {
    let mut facts = Table::new(&[], palette);
    let mut fact = |label: &str, value: Option<String>| {
        value.into_iter().for_each(|value| facts.row([palette.dim(label), value]));
    };
    fact("node", Some(palette.bold(&report.name)));
    fact("round trip", report.round_trip_ms.map(|ms| format!("{ms} ms")));
    if let Some(machine) = &report.machine {
        fact("hostler", Some(one_line(&format!("{}, {}", machine.version, machine.platform), 80)));
        fact("load", Some(load(machine) + " processors"));
        fact("memory", machine.free_memory_bytes.map(|bytes| size(bytes) + " free"));
        fact("disk", machine.free_disk_bytes.map(|bytes| size(bytes) + " free"));
        fact("agents", Some(ready_agents(machine)));
        for agent in machine.agents.iter().filter(|it| it.state == AgentState::AdapterMissing) {
            let hint = agent.hint.as_deref().unwrap_or("its adapter is missing");
            fact("", Some(palette.warning(&one_line(&format!("{}: {hint}", agent.name), 400))));
        }
    }
    facts.to_string()
}

pub fn moved(Moved { sessions, from, to, ignored }: &Moved) -> String {
    let names = some_of(&sessions.iter().map(|session| &session.name).collect::<Vec<_>>(), 10);
    let left = match &ignored[..] {
        [] => String::new(),
        paths => format!("; these ignored files did not go along: {}", some_of(paths, 10)),
    };
    plain(&match from == to {
        true => format!("{names} goes on from the last checkpoint, in a new place on {to}"),
        false => format!("moved {names} from {from} to {to}{left}"),
    })
}
