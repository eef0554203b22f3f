//! What each command does.

pub mod agents;
mod answer;
mod attempts;
pub mod complete;
pub mod daemon;
mod doctor;
mod goal;
mod history;
mod hosts;
mod import;
mod inbox;
mod init;
mod install;
mod land;
mod login;
mod logs;
mod manuals;
pub mod merge;
mod nodes;
mod open;
mod ops;
mod prompt;
pub mod read;
mod remotes;
mod schedule;
mod search;
mod service;
mod shelf;
mod steer;
mod terminal;
mod token;
mod usage;
mod wait;
mod watch;

use super::{
    Shell,
    args::{AgentsCommand, Command, DaemonCommand},
    ask,
    exit::{DONE, Exit, Outcome},
    interrupts::Interrupts,
};
use crate::model::Push;

pub async fn run(command: Command, shell: Shell) -> Outcome {
    let shell = &shell;
    match command {
        Command::Run(run) => Box::pin(prompt::run(shell, *run)).await,
        Command::Send(send) => prompt::send(shell, *send).await,
        Command::Start { session, follow } => prompt::start(shell, &session, follow).await,
        Command::Retry { session, at, follow } => {
            prompt::retry(shell, &session, at.as_deref(), follow).await
        }
        Command::Wait(wait) => ask::interruptible(&shell.out, wait::wait(shell, wait)).await,

        Command::Cancel { session, turn } => steer::cancel(shell, &session, turn).await,
        Command::Stop { sessions } => {
            each(shell, &sessions, async |it| steer::stop(shell, it).await).await
        }
        Command::Reprepare(how) => steer::reprepare(shell, how).await,
        Command::Approve { session, request, always, option } => {
            let kind = if always { "allow_always" } else { "allow_once" };
            answer::settle(shell, &session, request, option.as_deref().unwrap_or(kind), None).await
        }
        Command::Deny { session, request, reason } => {
            answer::settle(shell, &session, request, "reject_once", reason).await
        }
        Command::Answer(how) => ask::interruptible(&shell.out, answer::answer(shell, how)).await,
        Command::Policy { session, policy } => answer::policy(shell, &session, policy).await,
        Command::Needs { session, others, .. } => steer::needs(shell, &session, others).await,

        Command::Goal(how) => goal::run(shell, how).await,
        Command::Compare(how) => {
            ask::interruptible(&shell.out, attempts::compare(shell, how)).await
        }
        Command::Pick { session } => attempts::pick(shell, &session).await,
        Command::Schedule(command) => schedule::run(shell, command).await,
        Command::Budget(how) => usage::budget(shell, how).await,
        Command::Usage(how) => usage::report(shell, how).await,

        Command::Check(check) => merge::check(shell, check).await,
        Command::Merge(merge) => merge::run(shell, merge).await,
        Command::Ops(ops) => ops::run(shell, ops).await,
        Command::Push { session, remote, force, allow } => {
            land::push(shell, &session, Push { remote, force, allow }).await
        }
        Command::Sync(sync) => remotes::sync(shell, sync).await,
        Command::Describe(describe) => remotes::describe(shell, describe).await,
        Command::Pr(pr) => remotes::pull_request(shell, pr).await,
        Command::Comments(comments) => remotes::comments(shell, comments).await,
        Command::Trust => land::trust(shell).await,
        Command::Rewind(rewind) => history::rewind(shell, rewind).await,
        Command::Fork(fork) => history::fork(shell, fork).await,
        Command::Handoff(handoff) => history::hand_off(shell, handoff).await,
        Command::Attach { session } => terminal::attach(shell, &session).await,
        Command::Takeover { session } => terminal::take_over(shell, &session).await,
        Command::Import { conversation, agent, name } => {
            import::run(shell, conversation, agent, name).await
        }
        Command::Service(command) => service::run(shell, command).await,

        Command::Archive { sessions, merged, force, dry_run } => {
            let sessions = if merged { shelf::merged(shell).await? } else { sessions };
            let interrupts = &mut Interrupts::catch()?;
            let archive =
                async |it: &str| shelf::archive(shell, it, force, dry_run, interrupts).await;
            each(shell, &sessions, archive).await
        }
        Command::Restore { session } => shelf::restore(shell, &session).await,
        Command::Rm { sessions, merged, force } => {
            let sessions = if merged { shelf::merged(shell).await? } else { sessions };
            let how = shelf::Removal { asks: !force, takes_unmerged: force && !merged };
            let interrupts = &mut Interrupts::catch()?;
            each(shell, &sessions, async |it| shelf::remove(shell, it, how, interrupts).await).await
        }
        Command::Prune { all, older_than, force } => {
            shelf::prune(shell, all, older_than, force).await
        }
        Command::Export { session, format, output } => {
            shelf::export(shell, &session, format, output).await
        }

        Command::Open { session, print } => open::open(shell, session.as_deref(), print).await,
        Command::Ls(ls) => read::list(shell, ls).await,
        Command::Show { session } => read::show(shell, &session).await,
        Command::Ps { session, args } => read::processes(shell, &session, args).await,
        Command::Path { session } => read::path(shell, &session).await,
        Command::Logs(logs) => ask::interruptible(&shell.out, logs::run(shell, logs)).await,
        Command::Diff(how) => read::diff(shell, how).await,
        Command::Edit { session } => read::edit(shell, &session).await,
        Command::Search(how) => search::run(shell, how).await,
        Command::Ui { session } => super::ui::run(shell, session).await,

        Command::Review(how) => inbox::review(shell, how).await,
        Command::Rename { session, name } => inbox::rename(shell, &session, &name).await,
        Command::Dismiss { sessions, undo } => {
            each(shell, &sessions, async |it| inbox::dismiss(shell, it, undo).await).await
        }
        Command::Init(how) => ask::interruptible(&shell.out, init::run(shell, how)).await,

        Command::Nodes { command } => nodes::run(shell, command).await,
        Command::Hosts(how) => hosts::run(shell, how).await,
        Command::Move(how) => nodes::move_session(shell, how).await,

        Command::Agents { command: None } => agents::list(shell).await,
        Command::Agents { command: Some(AgentsCommand::Install(how)) } => {
            install::run(shell, how).await
        }
        Command::Login { agent, method } => login::run(shell, &agent, method).await,
        Command::Token(command) => token::run(shell, command).await,
        Command::Mcp { in_run } => super::mcp::serve(shell, in_run).await,
        Command::Acp { agent, login: true, .. } => login::for_editor(shell, agent).await,
        Command::Acp { agent, approve, .. } => super::acp::serve(shell, agent, approve).await,
        Command::Serve { detached, managed } => daemon::serve(shell, detached, managed).await,
        Command::Daemon(DaemonCommand::Status) => daemon::status(shell).await,
        Command::Daemon(DaemonCommand::Stop) => daemon::stop(shell).await,
        Command::Daemon(DaemonCommand::Restart) => daemon::restart(shell).await,
        Command::Doctor { forget: None } => doctor::check(shell).await,
        Command::Doctor { forget: Some(session) } => doctor::forget(shell, &session).await,
        Command::Completions { shell } => complete::script(shell),
        Command::Man { into } => manuals::pages(&into),
    }
}

/// One session's failure does not keep the command from the rest. The first decides the status.
async fn each(
    shell: &Shell,
    sessions: &[String],
    mut act: impl AsyncFnMut(&str) -> Outcome,
) -> Outcome {
    let mut first_failure = None;
    for session in sessions {
        let status = act(session).await.unwrap_or_else(|exit: Exit| exit.report(&shell.out));
        first_failure = first_failure.or(Some(status).filter(|status| *status != DONE));
    }
    Ok(first_failure.unwrap_or(DONE))
}
