//! `daemon stop` after the database was deleted.

use std::fs;

use crate::support::{Sandbox, eventually};

/// Starts an agent that ignores SIGTERM, a service and a set-up, and does `then` with no database.
fn everything_ends(then: impl FnOnce(&Sandbox, &dyn Fn())) {
    let sandbox = Sandbox::quick("");
    sandbox.begin("scripted", "s", &(sandbox.spawning(&["setsid", "ignore-term"]) + "hang"));
    sandbox.follow("s").until_text("hanging");
    sandbox.hostler(&["service", "start", "s", "web", "--", "sleep", "600"]).ok();
    let begun = sandbox.root.join("begun");
    sandbox.commit(".hostler.toml", format!("setup = ': > {}; sleep 600'", begun.display()));
    sandbox.hostler(&["trust"]).ok();
    sandbox.hostler(&["run", "--detach", "-n", "other", "say hi"]).ok();
    eventually("the set-up to begin", || begun.exists().then_some(()));

    then(&sandbox, &|| {
        for file in ["hostler.db", "hostler.db-wal", "hostler.db-shm"] {
            fs::remove_file(sandbox.hostler_home.join(file)).unwrap();
        }
    });

    sandbox.hostler(&["daemon", "stop"]).ok().stdout_has("ended");
    assert_eq!(sandbox.processes(), []);
}

#[test]
fn under_a_running_daemon() {
    everything_ends(|_, delete| delete());
}

#[test]
fn with_no_daemon() {
    everything_ends(|sandbox, delete| {
        sandbox.daemon().kill();
        delete();
    });
}

#[test]
fn under_a_daemon_that_began_with_an_empty_database() {
    everything_ends(|sandbox, delete| {
        sandbox.daemon().kill();
        delete();
        assert_eq!(sandbox.json(&["ls"]), serde_json::json!([]));
    });
}

#[test]
fn with_neither_daemon_nor_keeper() {
    everything_ends(|sandbox, delete| {
        let keeper = sandbox.tree("s").keeper;
        sandbox.daemon().kill();
        keeper.kill();
        delete();
    });
}

#[test]
fn with_keepers_of_the_first_release_which_have_no_identity_file() {
    everything_ends(|sandbox, delete| {
        sandbox.daemon().kill();
        delete();
        for run in fs::read_dir(sandbox.hostler_home.join("runs")).unwrap() {
            fs::remove_file(run.unwrap().path().join("identity")).unwrap();
        }
        sandbox.hostler(&["ls"]).ok();
    });
}
