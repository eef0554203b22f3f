//! A database that is locked, or has a broken session in it.

use std::{fs::File, os::unix::fs::FileExt};

use crate::support::{Sandbox, assert_sound, child_kinds, eventually, keepers_proof, write_file};

fn lock(sandbox: &Sandbox) -> rusqlite::Connection {
    let database = sandbox.database();
    database.execute_batch("BEGIN IMMEDIATE").unwrap();
    database
}

#[test]
fn a_locked_database_does_not_keep_a_stop_from_killing() {
    let sandbox = Sandbox::quick("");
    sandbox.begin("scripted", "s", &(sandbox.spawning(child_kinds()) + "hang"));
    sandbox.follow("s").until_text("hanging");
    let tree = sandbox.tree("s");
    let lock = lock(&sandbox);

    let stop = sandbox.hostler(&["stop", "s", "--json"]).exits(1);

    assert_eq!(stop.error()["code"], "store_locked");
    tree.keeper.wait_gone();
    sandbox.assert_only_the_daemon_runs();
    assert!(sandbox.proofs("s")[0].is_null());

    drop(lock);
    assert_eq!(sandbox.follow("s").until_kind("run_ended")["proof"], keepers_proof());
    assert_eq!(sandbox.reply("s", "say again"), "again");
    assert_eq!(sandbox.statuses("s"), ["cancelled", "completed"]);
    assert_sound(&sandbox.database());
}

#[test]
fn a_locked_database_refuses_prompts_and_loses_no_output() {
    let sandbox = Sandbox::quick("");
    let (tree, latch) = sandbox.begin_held("s");
    let lock = lock(&sandbox);

    latch.open();
    let send = sandbox.hostler(&["send", "s", "--json", "echo refused"]).exits(1);

    assert_eq!(send.error()["code"], "store_locked");
    drop(lock);
    sandbox.reply("s", "echo again");
    assert_eq!((sandbox.tree("s"), sandbox.text("s")), (tree, "held\ndone\nagain\n".into()));
}

#[test]
fn a_locked_database_does_not_keep_a_stop_from_killing_when_no_daemon_runs() {
    let sandbox = Sandbox::quick("");
    let (tree, _gate) = sandbox.begin_held("s");
    sandbox.daemon().kill();
    let _lock = lock(&sandbox);

    let stop = sandbox.hostler(&["stop", "s", "--json"]).exits(1);

    assert_eq!(stop.error()["code"], "store_locked");
    tree.keeper.wait_gone();
}

#[test]
fn a_locked_database_does_not_keep_daemon_stop_from_killing() {
    let sandbox = Sandbox::quick("");
    let (tree, _gate) = sandbox.begin_held("s");
    let lock = lock(&sandbox);

    let stop = sandbox.hostler(&["daemon", "stop", "--json"]).exits(1);

    assert_eq!(stop.error()["code"], "store_locked");
    tree.keeper.wait_gone();
    assert_eq!(sandbox.processes(), []);
    drop(lock);
    assert_eq!(sandbox.follow("s").until_kind("run_ended")["proof"], keepers_proof());
}

fn others_carry_on_despite(damage: &str) {
    let sandbox = Sandbox::quick("");
    let (broken, _gate) = sandbox.begin_held("broken");
    let (tree, latch) = sandbox.begin_held("sound");
    sandbox.daemon().kill();
    assert_eq!(sandbox.database().execute(damage, []).unwrap(), 1);

    latch.open();

    sandbox.hostler(&["wait", "sound"]).ok();
    assert_eq!(sandbox.tree("sound"), tree);
    assert_eq!(sandbox.json(&["ls"]).as_array().unwrap().len(), 2);
    eventually("the damage to show", || {
        let is_ended = !broken.keeper.is_alive();
        (is_ended || sandbox.hostler(&["doctor"]).stdout.contains("`broken`")).then_some(())
    });
    sandbox.hostler(&["daemon", "stop"]);
    assert_eq!(sandbox.processes(), []);
}

#[test]
fn a_broken_session_record_holds_up_no_other_session() {
    others_carry_on_despite("UPDATE sessions SET state = '{' WHERE name = 'broken'");
}

#[test]
fn a_broken_turn_record_holds_up_no_other_session() {
    others_carry_on_despite("UPDATE turns SET state = '{' WHERE session = 1");
}

#[test]
fn a_broken_run_record_holds_up_no_other_session() {
    others_carry_on_despite("UPDATE runs SET state = '{' WHERE session = 1");
}

#[test]
fn a_broken_checkpoint_holds_up_no_other_session() {
    others_carry_on_despite("UPDATE runs SET checkpoint = '{' WHERE session = 1");
}

#[test]
fn daemon_stop_ends_runs_even_if_the_database_is_destroyed() {
    let sandbox = Sandbox::quick("");
    sandbox.begin_held("s");
    sandbox.daemon().kill();
    for file in ["hostler.db", "hostler.db-wal"] {
        write_file(&sandbox.hostler_home.join(file), [b'x'; 8192]);
    }

    let stop = sandbox.hostler(&["daemon", "stop", "--json"]).exits(1);

    assert_eq!(stop.error()["code"], "store_failed");
    assert_eq!(sandbox.processes(), []);
}

/// The database of a stopped daemon, with one session in it.
fn at_rest() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.scripted("s", &[], "say hi");
    sandbox.hostler(&["daemon", "stop"]).ok();
    sandbox
}

#[track_caller]
fn assert_doctor_finds(sandbox: &Sandbox, fault: &str) {
    for command in ["stop", "restart"] {
        sandbox.hostler(&["daemon", command]).ok();
        let said = sandbox.hostler(&["doctor"]).exits(1).stdout;
        assert!(said.contains("✗ database") && said.contains(fault), "{said}");
    }
}

#[test]
fn doctor_finds_a_corrupt_page_that_no_listing_reads() {
    let sandbox = at_rest();
    let database = sandbox.database();
    database.execute_batch("CREATE TABLE unread (text); PRAGMA wal_checkpoint(TRUNCATE)").unwrap();
    let offset = "SELECT (rootpage - 1) * page_size FROM sqlite_schema, pragma_page_size
                  WHERE sqlite_schema.name = 'unread'";
    let offset: u64 = database.query_row(offset, [], |row| row.get(0)).unwrap();
    drop(database);
    let file = File::options().write(true).open(sandbox.hostler_home.join("hostler.db")).unwrap();
    file.write_all_at(&[0xff; 64], offset).unwrap();

    assert_doctor_finds(&sandbox, "the database is corrupt");
}

#[test]
fn doctor_finds_a_database_that_is_not_in_wal_mode() {
    let sandbox = at_rest();
    sandbox.database().pragma_update(None, "journal_mode", "delete").unwrap();

    assert_doctor_finds(&sandbox, "not in WAL mode");

    sandbox.hostler(&["daemon", "stop"]).ok();
    sandbox.database().pragma_update(None, "journal_mode", "wal").unwrap();
    assert!(sandbox.hostler(&["doctor"]).ok().stdout.contains("1 session"));
}
