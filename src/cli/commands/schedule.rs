//! `schedule`.

use std::time::Duration;

use reqwest::Method;
use serde_json::{Value, json};

use super::{attempts, land, prompt::session_fields};
use crate::{
    cli::{
        Shell,
        args::{AddSchedule, ScheduleCommand},
        client::{Call, Client},
        exit::{DONE, Exit, FAILED, Outcome},
        view,
    },
    model::{Error, Schedule},
    server::Health,
};

const NO_DAEMON_LATER: &str = if cfg!(target_os = "linux") {
    "schedules fire only while the daemon runs, and nothing starts this one again after a reboot. \
     To keep it up, copy hostler.service to ~/.config/systemd/user/ and run: hostler daemon stop && \
     systemctl --user enable --now hostler && loginctl enable-linger"
} else {
    "schedules fire only while the daemon runs, and nothing starts this one again after a reboot. \
     To keep it up, have `hostler serve` run at login"
};

pub async fn run(shell: &Shell, command: ScheduleCommand) -> Outcome {
    let (method, name, verb) = match command {
        ScheduleCommand::Add(how) => return add(shell, *how).await,
        ScheduleCommand::Ls => return list(shell).await,
        ScheduleCommand::Run { name } => (Method::POST, name, Some("run")),
        ScheduleCommand::Pause { name } => (Method::POST, name, Some("pause")),
        ScheduleCommand::Resume { name } => (Method::POST, name, Some("resume")),
        ScheduleCommand::Rm { name } => (Method::DELETE, name, None),
    };
    let path: Vec<_> = ["schedules", &name].into_iter().chain(verb).collect();
    let call = Call::new(method, &path);
    let call = if matches!(verb, Some("pause" | "resume")) { call.repeatable() } else { call };
    let schedule: Schedule = Client::connect(shell).await?.call(call).await?;
    let (name, last) = (&schedule.name, schedule.last.as_ref());
    let said = match (verb, last.and_then(|last| last.session.as_ref())) {
        (Some("run"), Some(session)) => format!("{name} has started the session {}", session.name),
        (Some("run"), None) => {
            return Err(Exit {
                status: FAILED,
                error: last.and_then(|it| it.error.clone()).map(Box::new),
            });
        }
        (Some(_), _) => view::schedule::summary(&schedule),
        (None, _) => format!("{name} is deleted, and its sessions stay"),
    };
    shell.out.result(&schedule, |_| said)?;
    Ok(DONE)
}

async fn list(shell: &Shell) -> Outcome {
    let call = Call::new(Method::GET, &["schedules"]);
    let schedules: Vec<Schedule> = Client::connect(shell).await?.call(call).await?;
    if schedules.is_empty() && !shell.out.json {
        shell.out.note("there are no schedules; `hostler schedule add` makes one");
        return Ok(DONE);
    }
    shell.out.result(&schedules, |all| view::schedule::list(all, shell.out.palette))?;
    Ok(DONE)
}

async fn add(shell: &Shell, how: AddSchedule) -> Outcome {
    let AddSchedule { schedule: name, cron, every, time_zone, keep, run } = how;
    if attempts::are_asked_for(&run) {
        return Err(Error::invalid(
            "each firing makes one session, so a schedule takes no attempts",
        )
        .into());
    } else if run.once || run.turn.key.is_some() {
        return Err(Error::invalid("`--once` and `--key` do not go with a schedule").into());
    }
    let trust = run.trust;
    let mut session = session_fields(shell, run)?;
    session["key"] = Value::Null;
    let client = Client::connect(shell).await?;
    if trust {
        land::trust_project(&client, shell.dir()?, None).await?;
    }
    let span = |duration: Duration| humantime::format_duration(duration).to_string();
    // The daemon may be elsewhere, or have been started with another `TZ`.
    let time_zone =
        time_zone.or_else(|| jiff::tz::TimeZone::system().iana_name().map(str::to_owned));
    let body = json!({
        "name": name,
        "cron": cron,
        "every": every.map(span),
        "time_zone": time_zone,
        "keep": keep.map(span),
        "session": session,
    });
    let add = Call::new(Method::POST, &["schedules"]).body(body).repeatable();
    let schedule: Schedule = client.call(add).await?;
    shell.out.result(&schedule, view::schedule::summary)?;
    if schedule.unconfined {
        shell.out.warn(&format!(
            "{}; add it again with `--sandbox` to confine it",
            view::nodes::UNCONFINED
        ));
    }
    let kept = span(Duration::from_secs(schedule.keep_seconds));
    shell.out.note(&format!("its sessions are cleaned up {kept} after their last activity"));
    if client.call::<Health>(Call::new(Method::GET, &["health"])).await?.on_demand {
        shell.out.warn(NO_DAEMON_LATER);
    }
    Ok(DONE)
}
