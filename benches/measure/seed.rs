//! A large history, made by copying one real session's rows.

use rusqlite::Connection;

use crate::{daemon::Daemon, support::Sandbox};

/// Adds `sessions` named `seeded-N`, each with a turn and `events` events.
pub fn history(sandbox: &Sandbox, sessions: usize, events: usize) {
    let mut daemon = Daemon::start(sandbox);
    let session = daemon.open(&sandbox.home);
    session.turn(&mut daemon.http, "say hi");
    sandbox.hostler(&["daemon", "stop"]).ok();
    let copy = format!(
        "PRAGMA synchronous = OFF; PRAGMA journal_mode = OFF; PRAGMA cache_size = -500000;
         CREATE TEMP TABLE numbers AS WITH RECURSIVE up(n) AS
             (SELECT 1 UNION ALL SELECT n + 1 FROM up WHERE n < max({sessions}, {events})) SELECT n FROM up;
         CREATE TEMP TABLE model AS SELECT * FROM sessions ORDER BY ordinal DESC LIMIT 1;
         INSERT INTO sessions (id, name, agent, placement, workspace, busy, seq, created_at, updated_at, state, context)
             SELECT lower(hex(randomblob(6))), 'seeded-' || n, agent, placement, workspace, 0, 40 * {events},
                    created_at, updated_at, state, context FROM model, numbers WHERE n <= {sessions};
         CREATE TEMP TABLE copies AS SELECT ordinal FROM sessions WHERE ordinal > (SELECT ordinal FROM model);
         INSERT INTO turns (session, number, status, title, after_seq, state, reply)
             SELECT copies.ordinal, number, status, title, 0, turns.state, reply FROM copies, turns, model
             WHERE session = model.ordinal;
         INSERT INTO events (session, seq, at, turn, kind, body)
             SELECT ordinal, 40 * n, 0, 1, iif(n % 2, 'text', 'thought'), printf('%039d', n) || char(10)
             FROM copies CROSS JOIN numbers WHERE n <= {events};
         PRAGMA journal_mode = WAL;"
    );
    Connection::open(sandbox.hostler_home.join("hostler.db"))
        .unwrap()
        .execute_batch(&copy)
        .unwrap();
}
