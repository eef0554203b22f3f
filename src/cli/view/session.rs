//! Sessions and their processes, in tables.

use std::{collections::HashMap, time::Duration};

use super::{
    Palette, Table, ago, elapsed, goal, local_time, one_line, operation, plain, question, remotes,
    size, tool, usage,
};
use crate::{
    model::some_of,
    model::{
        ActivityKind, CheckStatus, Cleanup, Code, Overlap, Place, Process, Proof, Run, Session,
        SessionStatus, Turn, TurnOrigin, TurnStatus, WorkState, counted, word,
    },
    os,
};

/// A running turn's silence is mentioned once it is this long.
const NOTABLE_SILENCE: Duration = Duration::from_secs(10);

pub fn turn_status(status: TurnStatus, palette: Palette) -> String {
    let paint = match status {
        TurnStatus::Completed => Palette::good,
        TurnStatus::Failed | TurnStatus::Interrupted => Palette::bad,
        TurnStatus::Running => Palette::accent,
        TurnStatus::Queued | TurnStatus::Cancelled => Palette::warning,
    };
    paint(palette, &word(&status))
}

fn status(session: &Session, palette: Palette) -> String {
    let paint = match session.status {
        SessionStatus::Completed => Palette::good,
        SessionStatus::Failed | SessionStatus::Interrupted => Palette::bad,
        SessionStatus::Running => Palette::accent,
        SessionStatus::Waiting | SessionStatus::Stopping => Palette::warning,
        _ => Palette::dim,
    };
    let quiet = session
        .quiet_since
        .map(|since| os::now().since(since))
        .filter(|quiet| *quiet >= NOTABLE_SILENCE);
    let said_by_status =
        matches!(session.status, SessionStatus::Draft | SessionStatus::Queued).into();
    let activity = session.activity.as_ref().map(|activity| label(activity.kind));
    // A session whose set-up runs is `queued` to programs, but it is not waiting in any queue.
    let is_setting_up = session.status == SessionStatus::Queued
        && session.activity.as_ref().is_some_and(|activity| {
            matches!(activity.kind, ActivityKind::SettingUp | ActivityKind::Provisioning)
        });
    let (headline, activity) = match activity {
        Some(label) if is_setting_up => (palette.accent(&label), None),
        activity => (paint(palette, &word(&session.status)), activity),
    };
    let is_landed = session.workspace.repos.iter().any(|repo| repo.landed);
    let notes = [
        activity,
        (!session.questions.is_empty()).then(|| "has a question".to_owned()),
        session.pending.iter().any(|it| it.host.is_some()).then(|| "asks for a host".to_owned()),
        quiet.map(|quiet| format!("quiet for {}", elapsed(quiet))),
        (session.queued > said_by_status).then(|| format!("{} queued", session.queued)),
        session
            .blocked
            .as_ref()
            .and_then(|blocked| match blocked.code.is_of_budget() {
                true => Some("held by a budget"),
                false => (session.queued > 0 && session.needs.is_empty()).then_some("paused"),
            })
            .map(str::to_owned),
        session.needs.first().map(|_| {
            format!(
                "needs {}",
                some_of(&session.needs.iter().map(|need| &need.name).collect::<Vec<_>>(), 3)
            )
        }),
        is_landed.then(|| "merged".to_owned()),
        session.dismissed.then(|| "dismissed".to_owned()),
        session
            .archived_at
            .map(|_| if session.removed_at.is_some() { "removed" } else { "archived" }.to_owned()),
    ];
    let notes: String = notes.into_iter().flatten().map(|note| format!(", {note}")).collect();
    let goal = session
        .goal
        .as_ref()
        .filter(|goal| !(goal.dismissed || (is_landed && goal.needs_person())));
    let goal = goal.map(|it| palette.dim(", ") + &goal::status(it, palette));
    headline + &goal.unwrap_or_default() + &palette.dim(&notes)
}

pub fn label(kind: ActivityKind) -> String {
    match kind {
        ActivityKind::AwaitingSlot => "waiting for a slot".to_owned(),
        ActivityKind::AwaitingWorkspace => "waiting for its workspace".to_owned(),
        ActivityKind::AwaitingOperation => "waiting for an operation".to_owned(),
        ActivityKind::Unknown => "busy".to_owned(),
        other => word(&other).replace('_', " "),
    }
}

/// The work that has not landed, such as "2 files +10 -3, 1 behind".
fn work(session: &Session, palette: Palette) -> Option<String> {
    let work = session.work.as_ref()?;
    let has_changes = work.files_changed > 0;
    let size = has_changes.then(|| {
        format!("{} +{} -{}", counted(work.files_changed, "file"), work.insertions, work.deletions)
    });
    let behind =
        (has_changes && work.behind > 0).then(|| palette.dim(&format!("{} behind", work.behind)));
    let conflicts = (!work.conflicts.is_empty()).then(|| palette.bad("conflicts"));
    let check = work.check.as_ref().filter(|it| has_changes || it.status != CheckStatus::Passed);
    let check = check.map(|check| check_status(check.status, "check ", palette));
    let problem = work.problem.as_ref().map(|problem| {
        palette.bad(if problem.code == Code::DirectoryNotFound { "damaged" } else { "needs you" })
    });
    let parts: Vec<_> = [size, behind, conflicts, check, problem].into_iter().flatten().collect();
    (!parts.is_empty()).then(|| parts.join(", "))
}

fn disk(session: &Session) -> Option<String> {
    session.work.as_ref()?.disk_bytes.map(size)
}

fn pull_request(session: &Session, palette: Palette) -> Option<String> {
    session.pull_request.as_ref().map(|pull| remotes::pull_request(pull, palette))
}

fn check_status(status: CheckStatus, prefix: &str, palette: Palette) -> String {
    let paint = match status {
        CheckStatus::Running => Palette::accent,
        CheckStatus::Passed => Palette::good,
        CheckStatus::Failed => Palette::bad,
        CheckStatus::Stale => Palette::dim,
    };
    paint(palette, &format!("{prefix}{}", word(&status)))
}

/// A line for what is wrong with the session's work, if anything is.
fn problem(session: &Session, palette: Palette) -> Option<String> {
    let problem = session.work.as_ref()?.problem.as_ref()?;
    let name = palette.warning(&format!("{}:", session.name));
    Some(format!("{name} {}\n", one_line(&problem.message, 200)))
}

pub fn proof(proof: Proof) -> &'static str {
    match proof {
        Proof::Kernel => "the kernel says that no process is left",
        Proof::Reboot => "the machine has been restarted",
        Proof::Sweep => "a search found none of its processes",
        Proof::Container => "its container has ended",
    }
}

pub fn list(sessions: &[Session], with_project: bool, with_disk: bool, palette: Palette) -> String {
    const DISK_COLUMN: usize = 4;
    let mut headings = vec![
        "NAME",
        "AGENT",
        "STATUS",
        "WORK",
        "LIVE",
        "UPDATED",
        "ID",
        if with_project { "PROJECT" } else { "TITLE" },
    ];
    headings.splice(DISK_COLUMN..DISK_COLUMN, with_disk.then_some("DISK"));
    let mut table = Table::new(&headings, palette);
    for session in sessions {
        let project =
            session.placement.project.as_ref().map_or("-".into(), |path| path.to_string_lossy());
        let mut cells =
            vec![
                palette.bold(&session.name),
                one_line(&session.agent, 24)
                    + &session.workspace.node.as_ref().map_or(String::new(), |it| {
                        palette.dim(&format!(" {}", super::nodes::on(it)))
                    }),
                status(session, palette),
                [work(session, palette), pull_request(session, palette)]
                    .into_iter()
                    .flatten()
                    .reduce(|work, pull| format!("{work}; {pull}"))
                    .unwrap_or_else(|| palette.dim("-")),
                if session.live { "yes" } else { "no" }.to_owned(),
                ago(session.updated_at),
                palette.dim(session.id.as_str()),
                if with_project {
                    one_line(&project, 200)
                } else {
                    one_line(super::stage::title(session), 48)
                },
            ];
        let disk = with_disk.then(|| disk(session).unwrap_or_else(|| palette.dim("-")));
        cells.splice(DISK_COLUMN..DISK_COLUMN, disk);
        table.row(cells);
    }
    let mut shown = table.to_string();
    shown.extend(sessions.iter().filter_map(|session| problem(session, palette)));
    shown.extend(sessions.iter().map(|session| remotes::waiting(session, palette)));
    for (index, session) in sessions.iter().enumerate() {
        let is_told =
            |overlap: &&Overlap| sessions[..index].iter().any(|other| other.id == overlap.session);
        shown.extend(
            session
                .overlaps
                .iter()
                .filter(|overlap| !is_told(overlap))
                .map(|overlap| warning(session, overlap, palette)),
        );
    }
    shown
}

fn warning(session: &Session, overlap: &Overlap, palette: Palette) -> String {
    let files = one_line(&some_of(&overlap.files, 5), 400);
    format!(
        "{} {} and {} both change {files}\n",
        palette.warning("overlap:"),
        session.name,
        overlap.name
    )
}

pub fn details(session: &Session, palette: Palette) -> String {
    let name = &session.name;
    let mut facts = Table::new(&[], palette);
    let mut fact = |label: &str, value: Option<String>| {
        value.into_iter().for_each(|value| facts.row([palette.dim(label), value]));
    };
    let text = |value: &Option<String>| value.as_deref().map(|value| one_line(value, 200));
    fact("session", Some(format!("{} {}", palette.bold(name), palette.dim(session.id.as_str()))));
    fact(
        "status",
        Some(status(session, palette) + if session.live { "; its agent is live" } else { "" }),
    );
    fact(
        "activity",
        session.activity.as_ref().map(|activity| {
            let id = activity.operation.as_ref().map(|id| format!(" (operation {id})"));
            operation::activity(activity) + &palette.dim(&id.unwrap_or_default())
        }),
    );
    fact("title", text(&session.agent_title));
    fact("agent", Some(one_line(&session.agent, 200)));
    fact("model", text(&session.model));
    fact("mode", text(&session.mode));
    let others =
        session.settings.iter().filter(|(key, _)| !["mode", "model"].contains(&key.as_str()));
    let others: Vec<_> = others.map(|(key, value)| format!("{key}={value}")).collect();
    fact("settings", (!others.is_empty()).then(|| one_line(&others.join(" "), 400)));
    let gap = session
        .unenforced
        .as_ref()
        .map(|gap| palette.warning(&format!(", but {}", one_line(gap, 400))));
    fact("approve", Some(word(&session.approve) + &gap.unwrap_or_default()));
    fact("instructions", text(&session.instructions));
    let (workspace, place) = (&session.workspace, session.workspace.ready_place());
    let place_of = |place: &Place| palette.dim(&format!(" (place {})", place.id));
    fact(
        "node",
        workspace.node.clone().map(|node| node + &place.map(place_of).unwrap_or_default()),
    );
    fact("hosts", Some(session.allow_hosts.join(", ")).filter(|hosts| !hosts.is_empty()));
    fact(
        "directory",
        Some(match (&workspace.node, place) {
            (Some(_), None) => palette.dim("none now; it is made when it is needed"),
            _ => plain(&workspace.agent_dir().to_string_lossy()),
        }),
    );
    fact("disk", disk(session));
    for dir in &session.add_dirs {
        fact("also", Some(plain(&dir.to_string_lossy())));
    }
    fact("branch", session.workspace.repos.first().and_then(|repo| text(&repo.branch)));
    fact("target", session.workspace.repos.first().and_then(|repo| text(&repo.target)));
    fact("work", work(session, palette));
    let comments = session.review_comments.map(|it| counted(it.count, "comment"));
    fact(
        "review",
        comments.map(|count| format!("{count} not sent; `hostler review {name}` shows them")),
    );
    let conflicts =
        session.work.as_ref().map(|work| &work.conflicts).filter(|files| !files.is_empty());
    fact("conflicts", conflicts.map(|files| one_line(&some_of(files, 5), 400)));
    if let Some(WorkState { check, problem, .. }) = &session.work {
        fact(
            "check",
            check
                .as_ref()
                .map(|it| format!("{}, {}", check_status(it.status, "", palette), ago(it.at))),
        );
        let has_failed = check.as_ref().is_some_and(|check| check.status == CheckStatus::Failed);
        let outcome = session.workspace.repos.iter().find_map(|repo| repo.checked.as_ref());
        let failure = outcome.and_then(|outcome| outcome.error.as_ref()).filter(|_| has_failed);
        for (label, error) in [("", failure), ("problem", problem.as_ref())] {
            let first_line = error.and_then(|error| error.message.lines().next());
            fact(label, first_line.map(|line| palette.bad(&one_line(line, 400))));
            fact("", error.and_then(|error| error.hint.as_deref()).map(|hint| one_line(hint, 400)));
        }
    }
    let description = session.workspace.repos.first().and_then(|repo| repo.description.as_ref());
    fact("described", description.map(|it| one_line(&it.title, 200)));
    fact("pull request", pull_request(session, palette));
    fact("", session.pull_request.as_ref().map(|pull| one_line(&pull.url, 400)));
    for error in remotes::troubles(session) {
        fact("", Some(palette.warning(&one_line(&error.message, 400))));
        for step in error.hint.iter().flat_map(|hint| hint.split("; ")) {
            fact("", Some(one_line(step, 400)));
        }
    }
    fact("used", (session.usage != Default::default()).then(|| usage::sentence(&session.usage)));
    fact("budget", session.budget.map(|budget| budget.to_string()));
    fact("attempt", session.attempt.as_ref().map(|it| format!("{} at {}", it.number, it.name)));
    fact("reviews", session.reviews.as_ref().map(ToString::to_string));
    fact("schedule", session.schedule.clone());
    fact("conversation", text(&session.conversation_id));
    fact("parent", session.parent.as_ref().map(ToString::to_string));
    fact("created", Some(local_time(session.created_at)));
    if let Some(blocked) = &session.blocked {
        fact("blocked", Some(palette.warning(&one_line(&blocked.message, 400))));
        fact(
            "",
            blocked
                .until
                .map(|until| format!("it carries on at {}", local_time(until)))
                .or(text(&blocked.hint)),
        );
    }
    let mut shown = facts.to_string();
    shown.extend(session.overlaps.iter().map(|overlap| warning(session, overlap, palette)));
    let goal = session.goal.iter().filter(|goal| !goal.dismissed);
    shown.extend(goal.map(|it| format!("\n{}", goal::details(name, it, palette))));
    for approval in &session.pending {
        let id = &approval.id;
        let option = |it: &crate::model::ApprovalOption| {
            palette.dim(&format!(
                "    --option {}: {}",
                one_line(&it.id, 100),
                one_line(&it.name, 200)
            )) + "\n"
        };
        let options: String = approval.options.iter().map(option).collect();
        let how =
            palette.dim(&format!("  `hostler approve {name} {id}` or `hostler deny {name} {id}`"));
        shown += &format!("\n{}{how}\n{options}", tool::request(&approval.tool, palette));
    }
    shown.extend(
        session.questions.iter().map(|it| format!("\n{}", question::whole(name, it, palette))),
    );
    if !session.held_comments.is_empty() {
        shown += &format!("\n{}\n", remotes::held(session, palette));
    }
    shown
        + &turns(session.turns.as_deref().unwrap_or_default(), palette)
        + &runs(session.runs.as_deref().unwrap_or_default(), palette)
}

fn turns(turns: &[Turn], palette: Palette) -> String {
    let mut table = Table::new(&["TURN", "STATUS", "TOOK", "PROMPT"], palette);
    for turn in turns {
        let took = turn
            .started_at
            .map(|start| elapsed(turn.ended_at.unwrap_or_else(os::now).since(start)));
        table.row([
            turn.number.to_string(),
            if turn.retracted {
                palette.dim("retracted")
            } else if let Some(into) =
                turn.steered_into.filter(|_| turn.status == TurnStatus::Completed)
            {
                palette.dim(&format!("steered into {into}"))
            } else {
                turn_status(turn.status, palette)
            },
            took.unwrap_or_default(),
            match turn.origin {
                TurnOrigin::Agent => palette.dim("(the agent went on by itself)"),
                _ => one_line(&turn.title, 72),
            },
        ]);
        if let Some(error) = &turn.error {
            table.row([
                String::new(),
                String::new(),
                String::new(),
                palette.bad(&one_line(&error.message, 400)),
            ]);
        }
    }
    if turns.is_empty() { String::new() } else { format!("\n{table}") }
}

fn runs(runs: &[Run], palette: Palette) -> String {
    let mut table = Table::new(&["RUN", "PID", "CLEANUP", ""], palette);
    for run in runs {
        let paint = if matches!(run.cleanup, Cleanup::Failed | Cleanup::Quarantined) {
            Palette::bad
        } else {
            |_, text: &str| text.to_owned()
        };
        let note = run.error.as_deref().or(run.proof.map(proof)).unwrap_or_default();
        let pid = run.pid.map_or("-".to_owned(), |pid| pid.to_string());
        table.row([
            run.number.to_string(),
            pid,
            paint(palette, &word(&run.cleanup)),
            palette.dim(&one_line(note, 400)),
        ]);
    }
    if runs.is_empty() { String::new() } else { format!("\n{table}") }
}

pub fn processes(processes: &[Process], palette: Palette) -> String {
    let mut children = HashMap::<Option<u32>, Vec<&Process>>::new();
    for process in processes.iter().rev() {
        let parent = processes.iter().map(|other| other.pid).find(|pid| *pid == process.parent);
        children.entry(parent).or_default().push(process);
    }
    let mut table = Table::new(&["PID", "MEMORY", "CPU", "STARTED", "PROGRAM"], palette);
    let mut below = |parent, depth| {
        children.remove(&parent).into_iter().flatten().map(move |child| (child, depth))
    };
    let mut unlisted: Vec<_> = below(None, 0).collect();
    while let Some((process, depth)) = unlisted.pop() {
        let command = process.args.as_ref().map_or(process.name.clone(), |args| args.join(" "));
        table.row([
            process.pid.to_string(),
            size(process.memory_bytes),
            elapsed(Duration::from_millis(process.cpu_ms)),
            ago(process.started_at),
            "  ".repeat(depth) + &one_line(&command, 1000),
        ]);
        unlisted.extend(below(Some(process.pid), depth + 1));
    }
    if processes.len() > 1 {
        table.row([
            palette.dim("total"),
            size(processes.iter().map(|process| process.memory_bytes).sum()),
        ]);
    }
    table.to_string()
}
