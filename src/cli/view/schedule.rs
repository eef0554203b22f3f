//! Schedules, in a table and in a sentence.

use std::time::Duration;

use super::{Palette, Table, ago, local_time, one_line};
use crate::model::{FiringStatus, Schedule, Timing, word};

fn timing(Timing { cron, every_seconds, time_zone, .. }: &Timing) -> String {
    let every = humantime::format_duration(Duration::from_secs(every_seconds.unwrap_or_default()));
    let zone = time_zone.as_ref().map(|zone| format!(" {zone}")).unwrap_or_default();
    cron.as_ref().map_or(format!("every {every}"), |line| one_line(&format!("{line}{zone}"), 80))
}

fn next(schedule: &Schedule) -> String {
    let otherwise = if schedule.paused { "paused" } else { "after this run" };
    schedule.next_at.map_or(otherwise.to_owned(), local_time)
}

pub fn summary(schedule: &Schedule) -> String {
    let (name, timing) = (&schedule.name, timing(&schedule.timing));
    match schedule.paused {
        true => format!("{name} ({timing}) is paused"),
        false => format!("{name} ({timing}) next fires {}", next(schedule)),
    }
}

pub fn list(schedules: &[Schedule], palette: Palette) -> String {
    let mut table = Table::new(&["NAME", "WHEN", "NEXT", "LAST", "AGENT", "PROMPT"], palette);
    let mut failures = String::new();
    for schedule in schedules {
        let last = schedule.last.as_ref().map(|last| {
            let status = match last.status {
                FiringStatus::Running => palette.accent("running"),
                FiringStatus::Failed => palette.bad("failed"),
                FiringStatus::Archived => "nothing to land".to_owned(),
                status => palette.good(&word(&status)),
            };
            let session = last.session.as_ref().map(|it| format!(" ({})", it.name));
            format!("{status}, {}{}", ago(last.at), session.unwrap_or_default())
        });
        table.row([
            palette.bold(&schedule.name),
            timing(&schedule.timing),
            next(schedule),
            last.unwrap_or(palette.dim("-")),
            one_line(&schedule.agent, 24)
                + &schedule
                    .node
                    .as_ref()
                    .map_or(String::new(), |it| palette.dim(&format!(" {}", super::nodes::on(it)))),
            one_line(&schedule.title, 48),
        ]);
        if let Some(error) = schedule.last.as_ref().and_then(|last| last.error.as_ref()) {
            let name = palette.warning(&format!("{}:", schedule.name));
            failures += &format!("{name} {}\n", one_line(&error.message, 200));
        }
    }
    table.to_string() + &failures
}
