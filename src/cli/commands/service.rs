//! `service`.

use std::time::Duration;

use reqwest::Method;
use serde_json::json;

use crate::{
    cli::{
        Shell,
        args::ServiceCommand,
        client::{Call, Client},
        exit::{DONE, Outcome},
        view::{Palette, Table, ago, one_line},
        waits,
    },
    model::{Service, ServiceLog, ServiceStatus},
};

const LOG_POLL: Duration = Duration::from_millis(200);

pub async fn run(shell: &Shell, command: ServiceCommand) -> Outcome {
    let (client, palette) = (Client::connect(shell).await?, shell.out.palette);
    let environment = client.environment();
    let (call, session) = match command {
        ServiceCommand::Start { session, name, command } => {
            let body = json!({"name": name, "command": command, "environment": environment});
            (Call::on(Method::POST, &session, &["services"]).body(body), session)
        }
        ServiceCommand::Stop { session, name } => {
            (Call::on(Method::POST, &session, &["services", &name, "stop"]), session)
        }
        ServiceCommand::Restart { session, name } => {
            let call = Call::on(Method::POST, &session, &["services", &name, "restart"]);
            (call.body(json!({"environment": environment})), session)
        }
        ServiceCommand::Rm { session, name } => {
            let call = Call::on(Method::DELETE, &session, &["services", &name]);
            let left: Vec<Service> = waits::call(&shell.out, &client, &session, call).await?;
            shell.out.result(&left, |_| format!("removed {name}"))?;
            return Ok(DONE);
        }
        ServiceCommand::Logs { session, name, follow } => {
            return logs(shell, &client, &session, &name, follow).await;
        }
        ServiceCommand::Ls { session } => {
            let services: Vec<Service> =
                client.call(Call::on(Method::GET, &session, &["services"])).await?;
            if services.is_empty() && !shell.out.json {
                shell.out.note(&format!(
                    "no services; `hostler service start {session} NAME -- COMMAND` starts one"
                ));
            } else {
                shell.out.result(&services, |services| list(services, palette))?;
            }
            return Ok(DONE);
        }
    };
    let service: Service = waits::call(&shell.out, &client, &session, call.repeatable()).await?;
    shell.out.result(&service, |service| match service.status {
        ServiceStatus::Running => format!(
            "{} is running, with PORT={1}: http://localhost:{1}",
            service.name, service.port
        ),
        _ => format!("{}: {}", service.name, status(service, palette)),
    })?;
    Ok(DONE)
}

fn status(service: &Service, palette: Palette) -> String {
    match (service.status, service.exit_code) {
        (ServiceStatus::Running, _) => palette.good("running"),
        (_, Some(0)) => "exited".to_owned(),
        (_, Some(code)) => palette.bad(&format!("exited with {code}")),
        (_, None) => palette.dim("stopped"),
    }
}

fn list(services: &[Service], palette: Palette) -> String {
    let mut table = Table::new(&["NAME", "STATUS", "PORT", "STARTED", "COMMAND"], palette);
    for service in services {
        let command = shlex::try_join(service.command.iter().map(String::as_str));
        let command = one_line(&command.unwrap_or_default(), 100);
        let is_silent = service.status == ServiceStatus::Running && !service.listening;
        table.row([
            palette.bold(&service.name),
            status(service, palette),
            service.port.to_string()
                + &palette.dim(if is_silent { " (not listening)" } else { "" }),
            ago(service.started_at),
            command,
        ]);
    }
    table.to_string()
}

async fn logs(shell: &Shell, client: &Client, session: &str, name: &str, follow: bool) -> Outcome {
    let mut after = 0;
    loop {
        let call =
            Call::on(Method::GET, session, &["services", name, "log"]).query("after", Some(after));
        let log: ServiceLog = client.call(call).await?;
        let is_caught_up = log.text.len() < 64 * 1024;
        match (log.text.is_empty(), shell.out.json) {
            (true, _) => {}
            (_, true) => shell.out.result(&log, |_| String::new())?,
            (_, false) => shell.out.verbatim(&log.text)?,
        }
        after = log.next;
        if is_caught_up && !(follow && log.running) {
            return Ok(DONE);
        } else if is_caught_up {
            tokio::time::sleep(LOG_POLL).await;
        }
    }
}
