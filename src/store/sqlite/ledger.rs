//! The ledger of what sessions have used, and agents' reports of their accounts' limits.

use rusqlite::{Connection, Row, params};

use super::{
    commit::execute,
    failure::{Fallible, to_json},
    read,
};
use crate::model::{Charge, Charges, LedgerEntry, Quota, Time};

const QUARTER_MILLIS: i64 = 15 * 60 * 1000;

fn quarter_of(at: Time) -> i64 {
    at.millis() / QUARTER_MILLIS * QUARTER_MILLIS
}

pub fn charge(db: &Connection, session: i64, at: Time, charge: &Charge) -> Fallible<()> {
    let sql = "INSERT INTO usage
               SELECT id, ?2, agent, name, project, parent, ?3, ?4, ?5 FROM sessions WHERE ordinal = ?1
               ON CONFLICT DO UPDATE
               SET tokens = tokens + ?3, millis = millis + ?5,
                   micro_usd = coalesce(micro_usd + ?4, micro_usd, ?4)";
    let Charge { tokens, micro_usd, millis } = charge;
    execute(db, sql, params![session, quarter_of(at), tokens, micro_usd, millis]).map(drop)
}

pub fn put_quota(db: &Connection, session: i64, at: Time, quota: &Quota) -> Fallible<()> {
    let sql = "SELECT agent FROM sessions WHERE ordinal = ?";
    let quota =
        Quota { agent: db.query_row(sql, [session], |row| row.get(0))?, at, ..quota.clone() };
    let key = format!("{}/{}", quota.agent, quota.window);
    execute(db, "REPLACE INTO notes VALUES (?, ?, ?)", params![Quota::KIND, key, to_json(&quota)?])
        .map(drop)
}

/// From a row with these three columns, which are null in a sum of nothing.
pub fn charge_of(row: &Row<'_>) -> Fallible<Charge> {
    let or_zero = |column| row.get::<_, Option<u64>>(column).map(Option::unwrap_or_default);
    Ok(Charge {
        tokens: or_zero("tokens")?,
        micro_usd: row.get("micro_usd")?,
        millis: or_zero("millis")?,
    })
}

/// The condition for `charges`, and the value that it binds.
pub fn condition(charges: Charges<'_>) -> (&'static str, rusqlite::types::Value) {
    // A pruned session is known only from the ledger, and one that used nothing only from its record.
    const FAMILY: &str = "session IN (
        WITH RECURSIVE family (id) AS (
            SELECT ?1
            UNION SELECT sessions.id FROM sessions JOIN family ON parent = family.id
            UNION SELECT session FROM usage JOIN family ON parent = family.id
        ) SELECT id FROM family)";
    match charges {
        Charges::OfFamily(id) => (FAMILY, id.to_string().into()),
        Charges::Since(time) => ("at >= ?1", quarter_of(time).into()),
    }
}

pub fn sum(db: &Connection, condition: &str, value: &rusqlite::types::Value) -> Fallible<Charge> {
    let sql = format!(
        "SELECT sum(tokens) AS tokens, sum(micro_usd) AS micro_usd, sum(millis) AS millis
         FROM usage WHERE {condition}"
    );
    Ok(read::all(db, &sql, [value], charge_of)?.pop().unwrap_or_default())
}

pub fn entries(db: &Connection, since: Time) -> Fallible<Vec<LedgerEntry>> {
    read::all(db, "SELECT * FROM usage WHERE at >= ? ORDER BY at", [quarter_of(since)], |row| {
        Ok(LedgerEntry {
            at: Time::from_millis(row.get("at")?),
            session: row.get::<_, String>("session")?.into(),
            name: row.get("name")?,
            agent: row.get("agent")?,
            project: row.get::<_, Option<String>>("project")?.map(Into::into),
            charge: charge_of(row)?,
        })
    })
}
