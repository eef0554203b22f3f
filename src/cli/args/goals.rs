//! The flags of goals, attempts, budgets, schedules and usage.

use std::time::Duration;

use clap::{ArgGroup, Args, Subcommand, ValueEnum};

use super::Run;
use crate::model::{Then, parse_duration};

#[derive(Args)]
#[command(next_help_heading = "The goal")]
#[command(group = ArgGroup::new("goal").args(["until", "until_check", "review_by", "then"]).multiple(true))]
pub struct Bounds {
    /// Go on until this command passes on the merged result
    #[arg(long, value_name = "COMMAND")]
    pub until: Option<String>,
    /// Go on until the repository's check does
    #[arg(long, conflicts_with = "until")]
    pub until_check: bool,
    /// Give up after this many prompts. Default: 10
    #[arg(long, value_name = "N", requires = "goal")]
    pub max_rounds: Option<u32>,
    /// Have this agent read the work, and go on until it approves
    #[arg(long, value_name = "AGENT")]
    pub review_by: Option<String>,
    /// What to do with the work once it has passed; alone, it implies --until-check
    #[arg(long, ignore_case = true)]
    pub then: Option<Then>,
    /// The most to use, with children and reviewers: 5usd, 2m-tokens or 90m, once for each
    #[arg(long, value_name = "AMOUNT")]
    pub budget: Vec<String>,
}

#[derive(Args)]
pub struct Goal {
    pub session: String,
    /// Take up a goal that is exhausted, stuck or cancelled
    #[arg(long)]
    pub resume: bool,
    /// Its new bound; this resumes it too
    #[arg(long, value_name = "N")]
    pub max_rounds: Option<u32>,
}

#[derive(Args)]
pub struct Budget {
    /// Without one, today's budget is shown
    pub session: Option<String>,
    /// New totals, such as 10usd, 4m-tokens or 3h; work that the budget has ended goes on
    #[arg(value_name = "AMOUNT")]
    pub amounts: Vec<String>,
    /// Change the daily budget, for today alone
    #[arg(long, value_name = "AMOUNT", num_args = 0.., conflicts_with = "session")]
    pub today: Option<Vec<String>>,
    /// Drop the amounts that are not given; with none, the budget is lifted
    #[arg(long)]
    pub replace: bool,
}

#[derive(Args)]
pub struct Compare {
    /// The task's name, or one of its attempts
    pub name: String,
    /// Wait until all have ended, and the best has landed if that was asked
    #[arg(long)]
    pub wait: bool,
}

#[derive(Args)]
pub struct Usage {
    /// How far back to go, such as 12h; whole days are calendar days, with today. Default: 7d
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub since: Option<Duration>,
    /// What each line is
    #[arg(long, default_value = "day", ignore_case = true)]
    pub by: Grouping,
}

#[derive(Clone, Copy, ValueEnum)]
pub enum Grouping {
    Day,
    Agent,
    Project,
    Session,
}

#[derive(Subcommand)]
pub enum ScheduleCommand {
    /// Add a task that is run again and again, each time as a new session
    Add(Box<AddSchedule>),
    /// List the schedules, with their next and last firings
    #[command(alias = "list")]
    Ls,
    /// Fire one now
    Run { name: String },
    /// Keep one from firing
    Pause { name: String },
    /// Let one fire again
    Resume { name: String },
    /// Delete one; its sessions stay
    Rm { name: String },
}

/// The flags of `run` that are about one session, and that a schedule refuses.
const NOT_FOR_A_SCHEDULE: [&str; 16] = [
    "name",
    "once",
    "draft",
    "follow_up",
    "workspace",
    "needs",
    "issue",
    "pr",
    "accept",
    "branch",
    "include_changes",
    "attempts",
    "detach",
    "key",
    "overlay",
    "env",
];

#[derive(Args)]
#[command(group = ArgGroup::new("timing").args(["cron", "every"]).required(true))]
#[command(mut_args = |arg| match NOT_FOR_A_SCHEDULE.contains(&arg.get_id().as_str()) {
    true => arg.hide(true),
    false => arg,
})]
pub struct AddSchedule {
    /// Its sessions are named NAME-1, NAME-2 and so on
    #[arg(value_name = "NAME")]
    pub schedule: String,
    /// Minute, hour, day, month and weekday, such as "0 3 * * 1-5"; or a word such as @daily
    #[arg(long, value_name = "EXPR")]
    pub cron: Option<String>,
    /// The time between firings, from now, such as 6h or 1d
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub every: Option<Duration>,
    /// Such as Europe/Berlin. Default: this machine's
    #[arg(long, value_name = "ZONE", visible_alias = "tz", alias = "timezone")]
    pub time_zone: Option<String>,
    /// Clean its sessions up this long after their last activity. Default: 7d
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    pub keep: Option<Duration>,
    #[command(flatten)]
    pub run: Run,
}
