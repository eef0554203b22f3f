//! Reads of a session's records, and the views made from them.

use std::collections::BTreeMap;

use rusqlite::{Connection, OptionalExtension, Params, Row, params};
use serde::de::DeserializeOwned;

use super::{
    failure::{Fallible, from_json},
    ledger,
};
use crate::{
    model::{
        Blocked, Cleanup, Code, Error, LaunchTotals, ListSessions, Page, Placement, Prompt,
        ReviewComments, Run, Session, SessionId, SessionStatus, Settings, Shelf, Time, Turn,
        Workspace,
        record::{Header, RunRecord, SessionRecord, Snapshot, TurnRecord},
    },
    store::{Candidate, Lookup},
};

const PAGE_SESSIONS: usize = 200;
const MOST_SESSIONS: usize = 1000;

const SESSIONS: &str = "
    SELECT s.*, w.state AS workspace_state,
        (SELECT title FROM turns WHERE session = ordinal AND number = 1) AS title,
        (SELECT state FROM runs WHERE session = ordinal AND ended_at IS NULL) AS run,
        (SELECT iif(json_valid(state), state -> '$.runtime', NULL) FROM runs WHERE session = ordinal
         ORDER BY number DESC LIMIT 1) AS runtime,
        (SELECT count(*) FILTER (WHERE status = 'queued') FROM turns
         WHERE session = ordinal AND status IN ('queued', 'running')) AS queued,
        (SELECT count(*) FILTER (WHERE status = 'running') FROM turns
         WHERE session = ordinal AND status IN ('queued', 'running')) AS running,
        (SELECT state FROM turns WHERE session = ordinal AND status IN ('queued', 'running')
         AND NOT json_valid(state)) AS damaged_turn,
        iif(has_needs AND json_valid(s.state),
            (SELECT json_group_object(needed.id, needed.name) FROM json_each(s.state, '$.needs') need
             JOIN sessions needed ON needed.id = need.value ->> '$.session'), NULL) AS need_names,
        (SELECT sum(tokens) FROM usage WHERE session = s.id) AS tokens,
        (SELECT sum(micro_usd) FROM usage WHERE session = s.id) AS micro_usd,
        (SELECT sum(millis) FROM usage WHERE session = s.id) AS millis
    FROM sessions s JOIN workspaces w ON w.id = s.workspace";

pub fn all<T>(
    db: &Connection,
    sql: &str,
    values: impl Params,
    each: impl FnMut(&Row<'_>) -> Fallible<T>,
) -> Fallible<Vec<T>> {
    db.prepare_cached(sql)?.query_and_then(values, each)?.collect()
}

fn json<T: DeserializeOwned>(row: &Row<'_>, column: &str) -> Fallible<T> {
    from_json(&row.get::<_, String>(column)?)
}

fn time(row: &Row<'_>, column: &str) -> Fallible<Option<Time>> {
    Ok(row.get::<_, Option<i64>>(column)?.map(Time::from_millis))
}

pub fn not_found(what: String) -> super::failure::Failure {
    Error::new(Code::NotFound, format!("there is no {what}")).into()
}

pub fn ordinal(db: &Connection, id: &SessionId) -> Fallible<i64> {
    let mut select =
        db.prepare_cached("SELECT ordinal FROM sessions WHERE id = ? AND removed_at IS NULL")?;
    let found = select.query_row([id.as_str()], |row| row.get(0)).optional()?;
    found.ok_or_else(|| not_found(format!("session {id}")))
}

fn one_session<T>(
    db: &Connection,
    id: &SessionId,
    read: fn(&Row<'_>) -> Fallible<T>,
) -> Fallible<T> {
    let found =
        all(db, &format!("{SESSIONS} WHERE s.id = ? AND removed_at IS NULL"), [id.as_str()], read)?
            .pop();
    found.ok_or_else(|| not_found(format!("session {id}")))
}

pub fn header(db: &Connection, id: &SessionId) -> Fallible<Header> {
    one_session(db, id, header_of)
}

fn header_of(row: &Row<'_>) -> Fallible<Header> {
    let mut workspace: Workspace = json(row, "workspace_state")?;
    if let Some(repo) = workspace.repos.first_mut().filter(|_| !workspace.worktree) {
        repo.base_commit = row.get("base_commit")?;
    }
    Ok(Header {
        id: row.get::<_, String>("id")?.into(),
        name: row.get("name")?,
        agent: row.get("agent")?,
        placement: Placement::of(row.get::<_, Option<String>>("project")?.map(Into::into)),
        parent: row.get::<_, Option<String>>("parent")?.map(Into::into),
        workspace,
    })
}

pub fn snapshot(db: &Connection, id: &SessionId) -> Fallible<Snapshot> {
    let ordinal = ordinal(db, id)?;
    let (session, context, archived_at) = one_session(db, id, |row| {
        Ok((json(row, "state")?, json(row, "context")?, time(row, "archived_at")?))
    })?;
    let sql = "SELECT state FROM turns WHERE session = ? AND status IN ('queued', 'running')";
    let mut turns: Vec<TurnRecord> = all(db, sql, [ordinal], |row| json(row, "state"))?;
    turns.sort_by_key(|turn| turn.number);
    let sql = "SELECT state, checkpoint FROM runs WHERE session = ? AND ended_at IS NULL";
    let run = |row: &Row<'_>| Ok(RunRecord { checkpoint: row.get(1)?, ..json(row, "state")? });
    let run = all(db, sql, [ordinal], run)?.pop();
    Ok(Snapshot { session, context, turns, run, archived: archived_at.is_some() })
}

/// A session whose records are damaged is still listed, and says so.
fn summary_of(row: &Row<'_>) -> Fallible<Session> {
    let Header { id, name, agent, placement, parent, workspace } = header_of(row)?;
    let records = || -> Fallible<_> {
        let damaged_turn = row.get::<_, Option<String>>("damaged_turn")?;
        damaged_turn.as_deref().map(from_json::<TurnRecord>).transpose()?;
        let run =
            row.get::<_, Option<String>>("run")?.as_deref().map(from_json::<Run>).transpose()?;
        let mut record: SessionRecord = json(row, "state")?;
        // The record has the names that they had when they were first needed.
        if let Some(names) = row.get::<_, Option<String>>("need_names")? {
            let mut names: BTreeMap<SessionId, String> = from_json(&names)?;
            for need in &mut record.needs {
                need.name = names.remove(&need.session).unwrap_or(std::mem::take(&mut need.name));
            }
        }
        Ok((record, json(row, "context")?, run))
    };
    let (damage, (record, context, run)) = match records() {
        Ok(records) => (None, records),
        Err(failure) => (Some(failure.0), Default::default()),
    };
    let (queued, running): (u32, bool) = (row.get("queued")?, row.get("running")?);
    let updated_at = Time::from_millis(row.get("updated_at")?);
    let (status, blocked) = match damage {
        None => (record.status(running, queued > 0), record.blocked(&name, run.as_ref())),
        Some(Error { code, message, .. }) => {
            let hint = Some(format!("`hostler logs {name}` still reads its transcript"));
            (SessionStatus::Failed, Some(Blocked { code, message, hint, until: None, cause: None }))
        }
    };
    let settings =
        if record.in_force == Settings::default() { &record.settings } else { &record.in_force }
            .clone();
    Ok(Session {
        status,
        draft: record.draft,
        awaits_reply: matches!(status, SessionStatus::Completed | SessionStatus::Cancelled)
            && record.awaits_reply(&workspace),
        dismissed: record.is_dismissed(),
        review_comments: ReviewComments::of(&record.comments),
        live: run.is_some_and(|run| run.cleanup == Cleanup::Active),
        runtime: row.get::<_, Option<String>>("runtime")?.and_then(|json| from_json(&json).ok()),
        blocked,
        pending: (record.pending.into_iter().map(|pending| pending.approval))
            .chain(record.hosts.waiting.into_iter().map(|pending| pending.approval))
            .collect(),
        allow_hosts: record.hosts.allowed.into_iter().map(String::from).collect(),
        sandbox: workspace.is_sandboxed(),
        questions: record.questions.into_iter().map(|pending| pending.question).collect(),
        unenforced: record.unenforced,
        settings: settings.iter().map(|(key, value)| (key.to_owned(), value.clone())).collect(),
        add_dirs: record.extras.directories,
        instructions: record.extras.instructions,
        agent_title: record.title,
        conversation_id: record.conversation.map(|conversation| conversation.id),
        context,
        approve: record.approve,
        model: record.settings.model,
        mode: record.settings.mode,
        title: row.get::<_, Option<String>>("title")?.unwrap_or_default(),
        queued,
        last_seq: row.get("seq")?,
        quiet_since: (status == SessionStatus::Running).then_some(updated_at),
        created_at: Time::from_millis(row.get("created_at")?),
        updated_at,
        archived_at: time(row, "archived_at")?,
        removed_at: time(row, "removed_at")?,
        needs: record.needs,
        checkpointing: record.unsaved.is_some(),
        overlaps: Vec::new(),
        activity: None,
        work: None,
        pull_request: None,
        held_comments: Vec::new(),
        usage: ledger::charge_of(row)?.into(),
        budget: Some(record.budget).filter(|budget| !budget.is_empty()),
        goal: record.goal.map(|goal| goal.shown),
        attempt: record.attempt,
        reviews: record.review.map(|task| task.author),
        schedule: record.schedule,
        node: workspace.node_name().to_owned(),
        id,
        name,
        agent,
        placement,
        parent,
        workspace,
        turns: None,
        runs: None,
        launches: None,
    })
}

pub fn session(db: &Connection, id: &SessionId) -> Fallible<Session> {
    let ordinal = [ordinal(db, id)?];
    let turns = all(db, "SELECT * FROM turns WHERE session = ? ORDER BY number", ordinal, turn_of)?;
    let sql = "SELECT state FROM runs WHERE session = ? ORDER BY number";
    let runs = all(db, sql, ordinal, |row| json(row, "state"))?;
    let sql = "SELECT count(*), count(outcome), count(*) FILTER (WHERE outcome = 'spawned')
               FROM launches WHERE session = ?";
    let totals = |row: &Row<'_>| {
        Ok(LaunchTotals { claims: row.get(0)?, resolved: row.get(1)?, processes: row.get(2)? })
    };
    let launches = all(db, sql, ordinal, totals)?.pop();
    Ok(Session {
        turns: Some(turns),
        runs: Some(runs),
        launches,
        ..one_session(db, id, summary_of)?
    })
}

pub fn sessions(db: &Connection, query: &ListSessions) -> Fallible<Page<Session>> {
    let limit = query.limit.unwrap_or(PAGE_SESSIONS).clamp(1, MOST_SESSIONS);
    let filters = [
        ("id", query.id.as_ref().map(SessionId::as_str)),
        ("placement", query.placement.as_deref()),
        ("parent", query.parent.as_ref().map(SessionId::as_str)),
        ("workspace", query.workspace.as_deref()),
    ];
    // Only the filters in use are in the statement, so that their indexes serve it.
    let filters = filters.into_iter().filter_map(|(column, value)| Some((column, value?)));
    let (columns, values): (Vec<_>, Vec<_>) = filters.unzip();
    let conditions: String = columns.iter().map(|column| format!(" AND s.{column} = ?")).collect();
    let shelf = match query.shelf {
        Shelf::Current => "archived_at IS NULL",
        Shelf::Archived => "archived_at IS NOT NULL AND removed_at IS NULL",
        Shelf::Kept => "removed_at IS NULL",
        Shelf::Removed => "removed_at IS NOT NULL",
        Shelf::Any => "TRUE",
    };
    let sql = format!(
        "{SESSIONS} WHERE {shelf} AND NOT deleted AND ordinal < ?{conditions}
         ORDER BY ordinal DESC LIMIT ?"
    );
    let (before, wanted) = (query.after.unwrap_or(u64::MAX).min(i64::MAX as u64), limit + 1);
    let mut bound: Vec<&dyn rusqlite::ToSql> = vec![&before];
    bound.extend(values.iter().map(|value| value as &dyn rusqlite::ToSql));
    bound.push(&wanted);
    let mut found =
        all(db, &sql, &*bound, |row| Ok((row.get::<_, u64>("ordinal")?, summary_of(row)?)))?;
    let next = (found.len() > limit).then(|| found[limit - 1].0);
    found.truncate(limit);
    Ok(Page { items: found.into_iter().map(|(_, session)| session).collect(), next })
}

pub fn condition(lookup: Lookup<'_>) -> (&'static str, Option<String>) {
    match lookup {
        // Ids are lower-case hexadecimal, so every id with this start sorts before the bound.
        Lookup::Reference(text) => (
            "(name = ?1 OR (id >= lower(?1) AND id < lower(?1) || 'g')) AND removed_at IS NULL",
            Some(text.to_owned()),
        ),
        Lookup::Shelved(text) => (
            "(name = ?1 OR (id >= lower(?1) AND id < lower(?1) || 'g')) AND archived_at NOTNULL",
            Some(text.to_owned()),
        ),
        Lookup::Conversation(id) => (
            "removed_at IS NULL AND iif(json_valid(state), state ->> '$.conversation.id', NULL) = ?1",
            Some(id.to_owned()),
        ),
        Lookup::Needy => ("has_needs", None),
        Lookup::Key(key) => ("key = ?1", Some(key.to_owned())),
        Lookup::Busy => ("busy", None),
    }
}

pub fn find(db: &Connection, condition: &str, text: Option<&str>) -> Fallible<Vec<Candidate>> {
    let sql = format!(
        "SELECT id, name, placement, archived_at NOTNULL FROM sessions WHERE {condition}
         AND NOT deleted ORDER BY +ordinal"
    );
    all(db, &sql, rusqlite::params_from_iter(text), |row| {
        Ok(Candidate {
            id: row.get::<_, String>(0)?.into(),
            name: row.get(1)?,
            placement: row.get(2)?,
            archived: row.get(3)?,
        })
    })
}

pub fn turn(db: &Connection, session: i64, number: u32) -> Fallible<Turn> {
    let sql = "SELECT * FROM turns WHERE session = ? AND number = ?";
    let found = all(db, sql, params![session, number], turn_of)?.pop();
    found.ok_or_else(|| not_found(format!("turn {number}")))
}

fn turn_of(row: &Row<'_>) -> Fallible<Turn> {
    let record: TurnRecord = json(row, "state")?;
    let status = record.status();
    let steered_into =
        record.steer.filter(|steer| steer.sent && status.has_ended()).map(|it| it.into);
    let (outcome, ended_at) = record.ended.unzip();
    let (stop_reason, error, usage) = outcome
        .map(|outcome| (outcome.stop_reason, outcome.error, outcome.usage))
        .unwrap_or_default();
    Ok(Turn {
        number: record.number,
        status,
        title: row.get("title")?,
        key: row.get("key")?,
        stop_reason,
        error,
        reply: row.get("reply")?,
        usage,
        delivered: record.delivered,
        origin: record.origin,
        retry_of: record.retry_of,
        ahead_of: record.ahead_of,
        steered_into,
        repeated: false,
        retracted: row.get("retracted")?,
        after_seq: row.get("after_seq")?,
        started_at: record.started_at,
        ended_at,
    })
}

pub fn turn_with_key(db: &Connection, session: i64, key: &str) -> Fallible<Option<u32>> {
    let sql = "SELECT number FROM turns WHERE session = ? AND key = ?";
    Ok(all(db, sql, params![session, key], |row| Ok(row.get(0)?))?.pop())
}

pub fn prompt(db: &Connection, session: i64, turn: u32) -> Fallible<Prompt> {
    let sql = "SELECT blocks FROM prompts WHERE session = ? AND turn = ?";
    let found = all(db, sql, params![session, turn], |row| json(row, "blocks"))?.pop();
    found.ok_or_else(|| not_found(format!("turn {turn}")))
}

pub fn workspace(db: &Connection, id: &str) -> Fallible<Workspace> {
    let found =
        all(db, "SELECT state FROM workspaces WHERE id = ?", [id], |row| json(row, "state"));
    found?.pop().ok_or_else(|| not_found(format!("workspace {id}")))
}

pub fn small_prompt(db: &Connection, id: &SessionId, turn: u32) -> Fallible<Option<Prompt>> {
    let sql = "SELECT blocks FROM prompts WHERE session = ? AND turn = ? AND octet_length(blocks) < 65536";
    Ok(all(db, sql, params![ordinal(db, id)?, turn], |row| json(row, "blocks"))?.pop())
}
