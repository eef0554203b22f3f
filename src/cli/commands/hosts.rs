//! `hosts`.

use reqwest::Method;
use serde_json::json;

use crate::{
    cli::{
        Shell, args,
        client::{Call, Client},
        exit::{DONE, Outcome},
        view::Table,
    },
    model::AllowedHosts,
};

pub async fn run(
    shell: &Shell,
    args::Hosts { session, allow, project, remove }: args::Hosts,
) -> Outcome {
    let (client, is_change) =
        (Client::connect(shell).await?, !allow.is_empty() || !remove.is_empty());
    let id = client.summary(&session).await?.id;
    let call = match is_change {
        true => Call::on(Method::POST, id.as_str(), &["hosts"])
            .body(json!({"allow": allow, "project": project, "remove": remove})),
        false => Call::on(Method::GET, id.as_str(), &["hosts"]),
    };
    let hosts: AllowedHosts = client.call(call).await?;
    shell.out.result(&hosts, |AllowedHosts { session, project, configured, default }| {
        let mut table = Table::new(&["HOST", "ALLOWED"], shell.out.palette);
        let lists = [
            (session, "for this session"),
            (project, "for this project"),
            (configured, "by `allow_hosts`"),
            (default, "by default"),
        ];
        // After a change, only what a change can touch.
        for (hosts, why) in &lists[..if is_change { 2 } else { 4 }] {
            hosts.iter().for_each(|host| table.row([host.clone(), (*why).to_owned()]));
        }
        match is_change && session.is_empty() && project.is_empty() {
            true => "only the configured and the default hosts are allowed now".to_owned(),
            false => table.to_string(),
        }
    })?;
    Ok(DONE)
}
