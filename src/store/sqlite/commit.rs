//! Writes to a session's records.

use rusqlite::{Connection, Params, params};

use super::{
    failure::{Fallible, from_json, to_json},
    ledger, read,
    transcript::Transcript,
};
use crate::{
    model::{
        Code, Context, Error, EventKind, Prompt, SessionId, Time,
        record::{
            Announcement, Change, Commit, Header, Proposal, RunRecord, SessionRecord, TurnRecord,
            title_of,
        },
        word,
    },
    store::{Creation, Shelving},
};

pub fn execute(db: &Connection, sql: &str, values: impl Params) -> Fallible<usize> {
    Ok(db.prepare_cached(sql)?.execute(values)?)
}

pub fn create(db: &Connection, creation: &Creation) -> Fallible<()> {
    let Creation { header, snapshot, prompt, key, events, at } = creation;
    if db.prepare_cached("SELECT 1 FROM sessions WHERE key = ?")?.exists([key])? {
        return Err(Error::new(Code::KeyConflict, "the key has been used").into());
    }
    check_name_is_free(db, &header.name, header)?;
    execute(
        db,
        "INSERT INTO sessions (id, name, agent, placement, project, parent, workspace, base_commit,
                               key, busy, state, context, created_at, updated_at)
         VALUES (?1, ?2, ?3, ?4, ?5, ?6, ?7, ?8, ?9, ?10, ?11, ?12, ?13, ?13)",
        params![
            header.id.as_str(),
            header.name,
            header.agent,
            header.placement.key,
            header.placement.project.as_ref().and_then(|path| path.to_str()),
            header.parent.as_ref().map(SessionId::as_str),
            header.workspace.id,
            header.workspace.repos.first().and_then(|repo| repo.base_commit.as_ref()),
            key,
            !snapshot.turns.is_empty() && !snapshot.session.draft,
            to_json(&snapshot.session)?,
            to_json(&snapshot.context)?,
            at.millis(),
        ],
    )?;
    let mut writer = Writer::open(db, &header.id, *at)?;
    for (turn, prompt) in snapshot.turns.iter().zip(prompt) {
        writer.add_turn(turn, prompt, key.as_deref())?;
    }
    let turn = snapshot.turns.first().map(|turn| turn.number);
    events.iter().try_for_each(|event| writer.transcript.append(turn, event))?;
    writer.put_session(&snapshot.session)?;
    writer.finish(None)
}

fn check_name_is_free(db: &Connection, name: &str, header: &Header) -> Fallible<()> {
    let sql = "SELECT 1 FROM sessions
               WHERE name = ? AND placement = ? AND archived_at IS NULL AND id <> ?";
    match db.prepare_cached(sql)?.exists([name, &header.placement.key, header.id.as_str()])? {
        true => Err(Error::new(Code::NameTaken, format!("`{name}` is taken")).into()),
        false => Ok(()),
    }
}

pub fn rename(db: &Connection, id: &SessionId, name: &str) -> Fallible<()> {
    check_name_is_free(db, name, &read::header(db, id)?)?;
    // Commands would take such a name for the other session.
    let sql = "SELECT 1 FROM sessions WHERE id = ? AND id <> ?";
    if db.prepare_cached(sql)?.exists([name, id.as_str()])? {
        return Err(Error::new(Code::NameTaken, format!("`{name}` is another session's id")).into());
    }
    execute(db, "UPDATE sessions SET name = ? WHERE id = ?", [name, id.as_str()])?;
    execute(db, "UPDATE usage SET name = ? WHERE session = ?", [name, id.as_str()]).map(drop)
}

/// Whether the commit is a chunk or two of streamed text, which is quicker to write than to hand
/// to another thread.
pub fn is_small_text(commit: &Commit) -> bool {
    let is_small = |change: &Change| match change {
        Change::Checkpoint { checkpoint, .. } => checkpoint.len() < 8192,
        Change::Event { kind, .. } => {
            matches!(&**kind, EventKind::Text { text } | EventKind::Thought { text } if text.len() < 4096)
        }
        _ => false,
    };
    let Commit { sync, proposal, changes, .. } = commit;
    !sync && proposal.is_none() && changes.len() <= 4 && changes.iter().all(is_small)
}

pub fn apply(db: &Connection, id: &SessionId, commit: &Commit) -> Fallible<bool> {
    let mut writer = Writer::open(db, id, commit.at)?;
    commit.changes.iter().try_for_each(|change| writer.change(change))?;
    let granted =
        commit.proposal.as_ref().map_or(Ok(false), |proposal| writer.propose(proposal))?;
    writer.finish(Some(commit.busy))?;
    Ok(granted)
}

pub fn shelve(db: &Connection, id: &SessionId, shelving: &Shelving) -> Fallible<()> {
    let (change, value): (_, rusqlite::types::Value) = match shelving {
        Shelving::Archive(at) => {
            ("archived_at = coalesce(archived_at, ?), removed_at = NULL", at.millis().into())
        }
        Shelving::Remove(at) => ("removed_at = ?, key = NULL, busy = 0", at.millis().into()),
        Shelving::Restore(name) => {
            ("name = ?, archived_at = NULL, removed_at = NULL", name.clone().into())
        }
    };
    let sql = format!("UPDATE sessions SET {change} WHERE id = ? AND NOT deleted");
    match execute(db, &sql, params![value, id.as_str()])? {
        0 => Err(read::not_found(format!("session {id}"))),
        _ => Ok(()),
    }
}

struct Writer<'a> {
    db: &'a Connection,
    session: i64,
    at: Time,
    transcript: Transcript<'a>,
}

impl<'a> Writer<'a> {
    fn open(db: &'a Connection, id: &SessionId, at: Time) -> Fallible<Self> {
        let session = read::ordinal(db, id)?;
        Ok(Self { db, session, at, transcript: Transcript::open(db, session, at)? })
    }

    /// `updated_at` follows the transcript, so housekeeping does not make a session look active.
    fn finish(self, busy: Option<bool>) -> Fallible<()> {
        // Apart, since to set a column rewrites its index even if the value is the same.
        let sql = "UPDATE sessions SET busy = ?1 WHERE ordinal = ?2 AND busy <> ?1";
        execute(self.db, sql, params![busy, self.session])?;
        let sql = "UPDATE sessions SET seq = ?1, updated_at = ?2 WHERE ordinal = ?3 AND seq <> ?1";
        execute(self.db, sql, params![self.transcript.seq, self.at.millis(), self.session])
            .map(drop)
    }

    fn change(&mut self, change: &Change) -> Fallible<()> {
        let (db, session, at) = (self.db, self.session, self.at.millis());
        match change {
            Change::Session(record) => self.put_session(record),
            Change::Turn(turn) => self.put_turn(turn),
            Change::AgentTurn(turn) => {
                self.add_turn(turn, &Prompt::default(), None)?;
                self.put_turn(turn)
            }
            Change::Run(run) => self.put_run(run),
            Change::Checkpoint { run, checkpoint } => {
                let sql = "UPDATE runs SET checkpoint = ? WHERE session = ? AND number = ?";
                execute(db, sql, params![checkpoint, session, run]).map(drop)
            }
            Change::Claim { launch, turn } => {
                let sql =
                    "INSERT INTO launches (session, number, turn, claimed_at) VALUES (?, ?, ?, ?)";
                execute(db, sql, params![session, launch, turn, at]).map(drop)
            }
            Change::Resolve { launch, outcome } => {
                let sql = "UPDATE launches SET outcome = ?, resolved_at = ?
                           WHERE session = ? AND number = ? AND outcome IS NULL";
                execute(db, sql, params![word(outcome), at, session, launch]).map(drop)
            }
            Change::Event { turn, kind } => self.transcript.append(*turn, kind),
            Change::Tool { turn, patch } => self.transcript.patch_tool(*turn, (**patch).clone()),
            Change::ShowPrompt { turn } => {
                let prompt = read::prompt(db, session, *turn)?;
                let (text, attachments) = (prompt.text(), prompt.attachments());
                self.transcript.append(Some(*turn), &EventKind::Prompt { text, attachments })
            }
            Change::Retract { from, through } => {
                // A prompt that was steered into a turn that stands is part of that turn.
                let sql = "UPDATE turns SET retracted = 1
                           WHERE session = ?1 AND number BETWEEN ?2 AND ?3
                           AND coalesce(state ->> '$.steer.into', number) >= ?2";
                execute(db, sql, params![session, from, through]).map(drop)
            }
            Change::Announce(news) => {
                let values = params![Announcement::KIND, news.id(), to_json(news)?];
                execute(db, "REPLACE INTO notes VALUES (?, ?, ?)", values).map(drop)
            }
            Change::Charge(charge) => ledger::charge(db, session, self.at, charge),
            Change::Quota(quota) => ledger::put_quota(db, session, self.at, quota),
            Change::Agent(agent) => {
                let sql = "UPDATE sessions SET agent = ? WHERE ordinal = ?";
                execute(db, sql, params![agent, session]).map(drop)
            }
        }
    }

    fn propose(&mut self, proposal: &Proposal) -> Fallible<bool> {
        let (db, ordinal) = (self.db, self.session);
        match proposal {
            Proposal::Accept { turn, prompt, key, session } => {
                if let Some(key) = key
                    && read::turn_with_key(db, ordinal, key)?.is_some()
                {
                    return Ok(false);
                }
                match prompt {
                    Some(prompt) => self.add_turn(turn, prompt, key.as_deref())?,
                    None => {
                        let retried = read::prompt(db, ordinal, turn.retry_of.unwrap_or(0))?;
                        self.add_turn(turn, &retried, None)?;
                    }
                }
                self.put_session(session)?;
            }
            Proposal::Confirm { run, proof } => {
                self.put_run(run)?;
                let ended = EventKind::RunEnded { run: run.run.number, proof: *proof };
                self.transcript.append(None, &ended)?;
            }
            Proposal::Swap(swap) => {
                let sql = "SELECT context FROM sessions WHERE ordinal = ?";
                let stored: String = db.query_row(sql, [ordinal], |row| row.get(0))?;
                if from_json::<Context>(&stored)? != swap.expected {
                    return Ok(false);
                }
                let sql = "UPDATE sessions SET context = ? WHERE ordinal = ?";
                execute(db, sql, params![to_json(&swap.replacement)?, ordinal])?;
            }
        }
        Ok(true)
    }

    fn put_session(&self, record: &SessionRecord) -> Fallible<()> {
        let sql = "UPDATE sessions SET state = ?, has_needs = ? WHERE ordinal = ?";
        execute(self.db, sql, params![to_json(record)?, !record.needs.is_empty(), self.session])
            .map(drop)
    }

    fn add_turn(&mut self, turn: &TurnRecord, prompt: &Prompt, key: Option<&str>) -> Fallible<()> {
        let (session, number, after_seq) = (self.session, turn.number, self.transcript.seq);
        let sql = "INSERT INTO turns (session, number, status, key, title, after_seq, state)
                   VALUES (?, ?, 'queued', ?, ?, ?, ?)";
        execute(
            self.db,
            sql,
            params![session, number, key, title_of(prompt), after_seq, to_json(turn)?],
        )?;
        let sql = "INSERT INTO prompts (session, turn, blocks) VALUES (?, ?, ?)";
        execute(self.db, sql, params![session, number, to_json(prompt)?])?;
        self.transcript.append(Some(number), &EventKind::TurnQueued)
    }

    fn put_turn(&mut self, turn: &TurnRecord) -> Fallible<()> {
        let is_answered = turn.ended.is_some() && turn.delivered && !turn.is_steered();
        if is_answered {
            self.transcript.fold_calls()?;
        }
        let reply = is_answered.then(|| self.transcript.final_message(turn.number)).transpose()?;
        let sql = "UPDATE turns SET status = ?, state = ?, reply = ?, key = iif(?, NULL, key)
                   WHERE session = ? AND number = ?";
        let status = word(&turn.status());
        let values =
            params![status, to_json(turn)?, reply, turn.frees_key(), self.session, turn.number];
        execute(self.db, sql, values).map(drop)
    }

    fn put_run(&self, record: &RunRecord) -> Fallible<()> {
        let sql = "INSERT INTO runs (session, number, conversation, ended_at, state)
                   VALUES (?1, ?2, ?3, ?4, ?5)
                   ON CONFLICT (session, number) DO UPDATE
                   SET conversation = ?3, ended_at = ?4, state = ?5,
                       checkpoint = iif(?4 IS NULL, checkpoint, NULL)";
        let (number, ended_at) = (record.run.number, record.run.ended_at.map(Time::millis));
        let values = params![self.session, number, record.conversation, ended_at, to_json(record)?];
        execute(self.db, sql, values).map(drop)
    }
}
