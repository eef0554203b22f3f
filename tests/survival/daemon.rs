//! How the daemon starts and ends.

use std::collections::HashSet;

use rustix::process::Signal;

use crate::support::{
    Process, Running, Sandbox, child_kinds, json_lines, keepers_proof, write_file,
};

#[test]
fn a_second_daemon_fails_and_names_the_holder() {
    let sandbox = Sandbox::new();
    let first = sandbox.serve();

    let second = sandbox.hostler(&["serve"]).exits(3);

    second.stderr_has(&format!("process {}", first.process().pid));
    assert_eq!(sandbox.json(&["daemon", "status"])["pid"], first.process().pid);
}

#[test]
fn a_daemon_is_no_descendant_of_the_command_that_started_it() {
    let sandbox = Sandbox::new();
    let mut attached = sandbox.spawn(&["run", "--json", "sleep 600"]);
    attached.line();
    let mut ancestors = std::iter::successors(Some(sandbox.daemon()), |process| process.parent());
    assert!(ancestors.all(|ancestor| ancestor != attached.process()));
}

#[test]
fn ten_commands_that_race_to_start_a_daemon_get_one() {
    let sandbox = Sandbox::new().without_git();
    let racers: Vec<_> = (0..10)
        .map(|_| sandbox.spawn(&["run", "--here", "-a", "shell", "--json", "-d", "true"]))
        .collect();
    let accepted: Vec<_> = racers.into_iter().map(|racer| racer.finish().ok().json()).collect();

    let ids: HashSet<_> = accepted.iter().map(|answer| &answer["session"]["id"]).collect();
    assert_eq!(ids.len(), 10);
    ids.iter().for_each(|id| drop(sandbox.json(&["stop", id.as_str().unwrap()])));
    sandbox.assert_only_the_daemon_runs();
}

fn ends_every_run(end: impl FnOnce(&Sandbox, Running)) {
    let sandbox = Sandbox::quick("");
    let serving = sandbox.serve();
    sandbox.complete("scripted", "idle", &sandbox.spawning(child_kinds()));
    sandbox.begin_held("busy");

    end(&sandbox, serving);

    assert_eq!(sandbox.processes(), []);
    assert_eq!([sandbox.proofs("idle"), sandbox.proofs("busy")], [[keepers_proof()]; 2]);
    assert_eq!(sandbox.statuses("idle"), ["completed"]);
    assert_eq!(sandbox.statuses("busy"), ["interrupted"]);
    assert_eq!(sandbox.reply("busy", "echo again"), "again");
}

#[test]
fn daemon_stop_ends_every_run() {
    ends_every_run(|sandbox, _serving| drop(sandbox.hostler(&["daemon", "stop"]).ok()));
}

#[test]
fn daemon_stop_ends_the_runs_of_a_killed_daemon() {
    ends_every_run(|sandbox, serving| {
        serving.process().kill();
        sandbox.hostler(&["daemon", "stop"]).ok();
    });
}

#[test]
fn ctrl_c_on_serve_ends_every_run() {
    ends_every_run(|_, serving| {
        serving.process().signal(Signal::INT);
        serving.finish().ok();
    });
}

#[test]
fn sigterm_on_serve_leaves_runs_to_the_next_daemon() {
    let sandbox = Sandbox::quick("");
    let serving = sandbox.serve();
    let (tree, latch) = sandbox.begin_held("s");

    serving.process().signal(Signal::TERM);
    serving.finish().ok();

    latch.open();
    sandbox.hostler(&["wait", "s"]).ok();
    assert_eq!((sandbox.tree("s"), sandbox.text("s")), (tree, "held\ndone\n".into()));
}

#[test]
fn a_client_does_not_bring_back_a_daemon_that_was_stopped() {
    let sandbox = Sandbox::quick("");
    sandbox.begin_held("s");
    let mut follower = sandbox.spawn(&["logs", "s", "-f", "--json"]);
    follower.line();

    sandbox.hostler(&["daemon", "stop"]).ok();

    assert_eq!(follower.finish().exits(1).error()["code"], "daemon_unavailable");
    assert_eq!(sandbox.processes(), []);
}

#[test]
fn restart_leaves_the_daemon_alone_if_the_configuration_is_bad() {
    let sandbox = Sandbox::new();
    let serving = sandbox.serve();
    write_file(&sandbox.hostler_home.join("config.toml"), "idle_after = 'soon'");

    sandbox.hostler(&["daemon", "restart"]).exits(2);

    assert_eq!(sandbox.json(&["daemon", "status"])["pid"], serving.process().pid);
}

#[test]
fn a_command_inside_a_run_starts_no_daemon() {
    let sandbox = Sandbox::quick("");
    let (killed, tried) = (sandbox.latch("killed"), sandbox.latch("tried"));
    let commands = "hostler ls --json; hostler serve --json; hostler daemon restart --json";
    let script = format!("echo held; {}; {commands}; {}", killed.script(), tried.open_command());
    sandbox.begin("shell", "s", &script);
    sandbox.follow("s").until_text("held");

    sandbox.daemon().kill();
    killed.open();
    tried.until_open();

    sandbox.hostler(&["daemon", "status"]).exits(3);
    sandbox.hostler(&["wait", "s"]).ok();
    let errors = json_lines(sandbox.text("s").trim_start_matches("held\n"));
    let codes: Vec<_> = errors.iter().map(|line| &line["error"]["code"]).collect();
    assert_eq!(codes, ["daemon_unavailable", "forbidden", "forbidden"]);
}

#[test]
fn a_run_is_adopted_in_a_home_with_a_very_long_path() {
    let mut sandbox = Sandbox::new();
    sandbox.hostler_home.extend(std::iter::repeat_n("a long name, é".repeat(10), 2));
    sandbox.set_env("HOSTLER_HOME", sandbox.hostler_home.clone());
    sandbox.configure_quick("");
    let (tree, latch) = sandbox.begin_held("s");

    sandbox.daemon().kill();
    latch.open();

    sandbox.hostler(&["wait", "s"]).ok();
    assert_eq!(sandbox.tree("s"), tree);
    sandbox.hostler(&["run", "-a", "shell", "cat README.md"]).ok().stdout_has("# Test");
}

#[test]
fn a_home_too_long_for_sqlite_is_refused_with_the_reason() {
    let mut sandbox = Sandbox::new();
    sandbox
        .set_env("HOSTLER_HOME", sandbox.root.join(["x".repeat(250), "y".repeat(250)].join("/")));

    sandbox.hostler(&["ls"]).exits(2).stderr_has("too long");
}

#[test]
fn neither_a_keeper_nor_its_agent_holds_a_descriptor_that_leaked_to_it() {
    let sandbox = Sandbox::new();
    let leaked = sandbox.root.join("leaked");
    let mut serve = sandbox.command("sh");
    let mut daemon =
        Running::spawn(serve.args(["-c", r#"exec hostler serve --json 9>"$0""#]).arg(&leaked));
    daemon.line();

    let (tree, _latch) = sandbox.begin_held("s");

    let holds = |process: Process| {
        let open = std::fs::read_dir(format!("/proc/{}/fd", process.pid)).unwrap().flatten();
        open.filter_map(|fd| fd.path().read_link().ok()).any(|path| path == leaked)
    };
    assert_eq!([daemon.process(), tree.keeper, tree.agent].map(holds), [true, false, false]);
}
