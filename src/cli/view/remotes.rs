//! Syncs, pull requests and held comments.

use super::{Palette, Table, one_line, plain};
use crate::model::{
    ChecksStatus, Comment, Error, PullRequest, PullRequestState, ReviewStatus, Session, SyncStatus,
    Synced, counted, forge::quote,
};

pub fn synced(results: &[Synced], palette: Palette) -> String {
    let mut table = Table::new(&[], palette);
    for result in results {
        let target = one_line(result.target.as_deref().unwrap_or("its target"), 200);
        let taken = [
            (result.from_target > 0)
                .then(|| format!("{} from {target}", counted(result.from_target, "commit"))),
            (result.from_others > 0)
                .then(|| format!("{} that others pushed", counted(result.from_others, "commit"))),
        ];
        let taken =
            taken.into_iter().flatten().reduce(|first, second| format!("{first} and {second}"));
        let taken = taken.map_or(format!(" on {target}"), |taken| format!(": took in {taken}"));
        let said = match result.status {
            SyncStatus::Rebased => palette.good("rebased") + &taken,
            SyncStatus::Merged => {
                palette.good("merged") + &taken + if result.fixed { ", after a fix" } else { "" }
            }
            SyncStatus::UpToDate => format!("up to date with {target}"),
            SyncStatus::Undone => format!(
                "undone; {} has the files as they were",
                result.kept.as_deref().unwrap_or_default()
            ),
            SyncStatus::Conflict => palette.bad("conflicts"),
            SyncStatus::Failed => palette.bad("not synced"),
            SyncStatus::Skipped => palette.dim("skipped"),
        };
        table.row([palette.bold(&result.name), said]);
    }
    table.to_string()
}

/// Such as "#12 open, checks failed, approved, watched".
pub fn pull_request(pull: &PullRequest, palette: Palette) -> String {
    let state = match pull.state {
        PullRequestState::Open if pull.draft => palette.dim("draft"),
        PullRequestState::Open => "open".to_owned(),
        PullRequestState::Merged => return format!("#{} {}", pull.number, palette.good("merged")),
        PullRequestState::Closed => return format!("#{} {}", pull.number, palette.bad("closed")),
    };
    let checks = match pull.checks {
        ChecksStatus::None => None,
        ChecksStatus::Pending => Some(palette.accent("checks pending")),
        ChecksStatus::Passed => Some(palette.good("checks passed")),
        ChecksStatus::Failed => Some(palette.bad("checks failed")),
    };
    let review = match pull.review {
        ReviewStatus::None => None,
        ReviewStatus::Approved => Some(palette.good("approved")),
        ReviewStatus::ChangesRequested => Some(palette.warning("changes requested")),
    };
    let watch = pull.watch.as_ref().map(|watch| match (&watch.paused, watch.merge) {
        (Some(_), _) => palette.warning("paused"),
        (None, Some(_)) => palette.dim("merges when ready"),
        (None, None) => palette.dim("watched"),
    });
    let stale = pull.problem.as_ref().map(|_| palette.warning("not reachable"));
    let notes: String = [checks, review, watch, stale]
        .into_iter()
        .flatten()
        .map(|note| format!(", {note}"))
        .collect();
    format!("#{} {state}{notes}", pull.number)
}

/// Why an open pull request is not being followed, or not being answered.
pub fn troubles(session: &Session) -> impl Iterator<Item = &Error> {
    let open = session.pull_request.iter().filter(|pull| pull.state == PullRequestState::Open);
    open.flat_map(|pull| {
        pull.problem.iter().chain(pull.watch.iter().flat_map(|watch| &watch.paused))
    })
}

/// A line for each thing on the forge that waits for a person.
pub fn waiting(session: &Session, palette: Palette) -> String {
    let (name, held) = (&session.name, session.held_comments.len());
    let held = (held > 0)
        .then(|| format!("{} held; `hostler comments {name}` shows why", counted(held, "comment")));
    let troubles = troubles(session).map(|error| one_line(&error.message, 200));
    troubles
        .chain(held)
        .map(|line| format!("{} {line}\n", palette.warning(&format!("{name}:"))))
        .collect()
}

/// Each comment just as the agent would get it.
pub fn held(session: &Session, palette: Palette) -> String {
    let show = |Comment { id, author, path, line, text }: &Comment| {
        let line = line.map(|line| format!(":{line}")).unwrap_or_default();
        let place = path.as_ref().map(|path| format!(" on {path}{line}")).unwrap_or_default();
        let about = one_line(&format!("by {author}{place}, who has no write access"), 400);
        format!("{} {about}\n{}\n", palette.bold(&one_line(id, 100)), plain(&quote::block(text)))
    };
    let how = format!(
        "`hostler comments {} --accept ID` gives one to the agent, and `--dismiss` drops it",
        session.name
    );
    session.held_comments.iter().map(show).collect::<String>() + &palette.dim(&how)
}
