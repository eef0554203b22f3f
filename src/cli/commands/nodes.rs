//! `nodes` and `move`.

use reqwest::Method;
use serde_json::json;
use tokio::task::JoinSet;

use crate::{
    cli::{
        Shell,
        args::{self, NodesCommand},
        client::{Call, Client},
        exit::{DONE, Exit, FAILED, Outcome},
        interrupts::Interrupts,
        operation::Expected,
        view::nodes as view,
    },
    model::{Moved, NodeInfo, NodeReport, OperationKind, Result},
};

/// How many nodes a listing asks at once.
const AT_ONCE: usize = 16;

pub async fn run(shell: &Shell, command: Option<NodesCommand>) -> Outcome {
    let (client, out) = (Client::connect(shell).await?, &shell.out);
    match command {
        None => {
            let nodes = list(&client).await?;
            let entry = |(node, report): &(NodeInfo, Option<NodeReport>)| {
                let mut entry = json!(node);
                entry["report"] = json!(report);
                entry
            };
            out.result(&Vec::from_iter(nodes.iter().map(entry)), |_| {
                view::list(&nodes, out.palette)
            })?;
        }
        Some(NodesCommand::Check { node }) => {
            let report = check(client, node, false).await?;
            if out.json || report.problem.is_none() {
                out.result(&report, |report| view::report(report, out.palette))?;
            }
            if let Some(problem) = report.problem {
                return Err(Exit { status: FAILED, error: (!out.json).then(|| Box::new(problem)) });
            }
        }
        Some(NodesCommand::GiveUp { node, to }) => {
            let body = json!({"to": to, "environment": client.environment()});
            let call = Call::new(Method::POST, &["nodes", &node, "give-up"]).body(body);
            let moved: Vec<Moved> = client.call(call.repeatable()).await?;
            out.result(&moved, |moved| match &moved[..] {
                [] => format!("no session is out of reach on {node}"),
                all => all.iter().map(view::moved).collect::<Vec<_>>().join("\n"),
            })?;
        }
    }
    Ok(DONE)
}

async fn check(client: Client, node: String, quick: bool) -> Result<NodeReport> {
    let body = json!({"quick": quick, "environment": client.environment()});
    client.call(Call::new(Method::POST, &["nodes", &node, "check"]).body(body).repeatable()).await
}

/// A node has no report if the caller may not check it, or it has left the configuration.
async fn list(client: &Client) -> Result<Vec<(NodeInfo, Option<NodeReport>)>> {
    let nodes: Vec<NodeInfo> = client.call(Call::new(Method::GET, &["nodes"])).await?;
    let mut listed = Vec::new();
    for some in nodes.chunks(AT_ONCE) {
        let mut checks = JoinSet::new();
        for node in some {
            checks.spawn_local(check(client.clone(), node.name.clone(), true));
        }
        let reports: Vec<_> = checks.join_all().await.into_iter().flatten().collect();
        let report_of = |node: &NodeInfo| reports.iter().find(|it| it.name == node.name).cloned();
        listed.extend(some.iter().map(|node| (node.clone(), report_of(node))));
    }
    Ok(listed)
}

pub async fn move_session(
    shell: &Shell,
    args::Move { session, to, give_up }: args::Move,
) -> Outcome {
    let client = Client::connect(shell).await?;
    let body = json!({"to": to, "give_up": give_up, "environment": client.environment()});
    let call = Call::on(Method::POST, &session, &["move"]).body(body).repeatable();
    let expected = Expected::new(OperationKind::Move, Some(&session));
    let moved: Moved = expected.call(&shell.out, &client, call, &mut Interrupts::catch()?).await?;
    shell.out.result(&moved, |moved| match moved.sessions.is_empty() {
        true if give_up => format!("{session} is within reach on {}, so it stays", moved.to),
        true => format!("{session} is on {} already", moved.to),
        false => view::moved(moved),
    })?;
    Ok(DONE)
}
