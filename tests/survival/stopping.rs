//! A stop leaves nothing of a run, and touches nothing else.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::support::{
    CHILD_KINDS, HOSTLER, Process, Running, Sandbox, child_kinds, copy_program, elusive_child,
    eventually, fixture, is_root, keepers_proof, sweeps, system_tool,
};

const NOBODY: u32 = 65534;

fn stop_ends_children(sandbox: &Sandbox, kinds: &[&str], proof: &str) {
    sandbox.complete("scripted", "s", &sandbox.spawning(kinds));
    let children = sandbox.tagged();
    assert_eq!(children.len(), kinds.len());
    assert_listed(sandbox, &children);

    let stopped = sandbox.json(&["stop", "s"]);

    sandbox.assert_only_the_daemon_runs();
    assert_eq!(stopped["runs"][0]["cleanup"], "confirmed");
    assert_eq!(stopped["runs"][0]["proof"], proof);
    assert_eq!((&stopped["live"], &stopped["status"]), (&json!(false), &json!("completed")));
}

fn assert_listed(sandbox: &Sandbox, processes: &[Process]) {
    let listed = sandbox.json(&["ps", "s"]);
    let listed = listed.as_array().unwrap();
    let entry = |process: Process| listed.iter().find(|entry| entry["pid"] == process.pid);
    for &process in processes {
        let entry = entry(process).unwrap_or_else(|| panic!("no {process:?} in {listed:?}"));
        assert!(entry["memory_bytes"].as_u64() > Some(0) && entry["cpu_ms"].is_u64(), "{entry}");
    }
    assert_eq!(entry(sandbox.tree("s").keeper), None);
}

#[test]
fn stop_ends_all_five_kinds_of_child() {
    stop_ends_children(&Sandbox::quick(""), child_kinds(), keepers_proof());
}

#[test]
fn stop_ends_all_five_kinds_of_child_for_an_ordinary_user() {
    let mut sandbox = Sandbox::quick("");
    if is_root() {
        hand_to_nobody(&mut sandbox);
    }
    stop_ends_children(&sandbox, child_kinds(), keepers_proof());
    assert_ne!(fs::metadata(sandbox.hostler_home.join("daemon.json")).unwrap().uid(), 0);
}

/// The checkout may be closed to that user, so the binary and the agent are copied out of it.
fn hand_to_nobody(sandbox: &mut Sandbox) {
    copy_program(HOSTLER, &sandbox.bin.join("hostler"));
    let (fixtures, copy) = (fixture(""), sandbox.root.join("fixtures/"));
    let mut cp = Command::new(system_tool("cp"));
    Running::spawn(cp.env_clear().arg("-R").arg(&fixtures).arg(&copy)).finish().ok();
    let config = sandbox.hostler_home.join("config.toml");
    let toml = fs::read_to_string(&config).unwrap();
    fs::write(config, toml.replace(fixtures.to_str().unwrap(), copy.to_str().unwrap())).unwrap();
    let mut chown = Command::new(system_tool("chown"));
    chown.env_clear().args(["-R", "-h", &format!("{NOBODY}:{NOBODY}")]).arg(&sandbox.root);
    Running::spawn(&mut chown).finish().ok();
    sandbox.wrap(vec![
        system_tool("setpriv").into(),
        format!("--reuid={NOBODY}").into(),
        format!("--regid={NOBODY}").into(),
        "--clear-groups".into(),
    ]);
}

#[test]
fn the_sweep_ends_every_child_that_can_be_traced() {
    let traceable = ["plain", "setsid", "daemon", "ignore-term"];
    stop_ends_children(&Sandbox::quick("force_sweep = true"), &traceable, "sweep");
}

#[test]
fn the_sweep_ends_an_orphan_with_no_environment_in_the_agents_process_session() {
    let sandbox = Sandbox::quick("force_sweep = true");
    let job = format!("env -i /bin/sh -c 'echo up; /bin/sleep 120; :' {} &", sandbox.tag);
    sandbox.complete("shell", "s", &job);
    sandbox.follow("s").until_text("up");
    assert_listed(&sandbox, &sandbox.tagged());

    sandbox.hostler(&["stop", "s"]).ok();

    sandbox.assert_only_the_daemon_runs();
}

#[test]
fn the_sweep_misses_a_child_with_no_environment_parent_or_process_session() {
    let sandbox = Sandbox::quick("force_sweep = true");
    sandbox.complete("scripted", "s", &sandbox.spawning(&CHILD_KINDS));

    sandbox.hostler(&["stop", "s"]).ok();

    let left: Vec<_> = sandbox.tagged().into_iter().map(Process::arguments).collect();
    assert!(matches!(&left[..], [only] if only.contains(&"daemon-noenv".into())), "{left:?}");
    assert_eq!(sandbox.proofs("s"), ["sweep"]);
}

#[test]
fn stop_ends_a_launcher_and_the_agent_that_it_would_leave() {
    let sandbox = Sandbox::new().without_git();
    let launcher = r#"command = ["sh", "-c", '"$@"; exit', "launcher", "#;
    let profile = sandbox.scripted_profile("launched", &[]).replace("command = [", launcher);
    sandbox.configure_quick(&profile);
    sandbox.begin("launched", "s", "hang");
    sandbox.follow("s").until_text("hanging");
    let agent = Process::of(&sandbox.trace()[0]["pid"]);
    assert_eq!(agent.parent(), Some(sandbox.tree("s").agent));

    sandbox.hostler(&["stop", "s"]).ok();

    sandbox.assert_only_the_daemon_runs();
    assert_eq!(sandbox.statuses("s"), ["cancelled"]);
}

#[test]
fn stop_ends_a_deaf_detached_job_and_spares_its_look_alike() {
    let sandbox = Sandbox::quick("");
    let script = "trap '' TERM; echo up; /bin/sleep 120; :";
    let mut command = Command::new("/bin/sh");
    let mut look_alike = Running::spawn(command.env_clear().args(["-c", script, &sandbox.tag]));
    look_alike.line();
    let emptied = if sweeps() { "" } else { "env -i" };
    let job = format!("setsid {emptied} /bin/sh -c \"{script}\" {} &", sandbox.tag);
    sandbox.complete("shell", "s", &job);
    sandbox.follow("s").until_text("up");
    let mut jobs = sandbox.tagged();
    jobs.retain(|job| *job != look_alike.process());
    assert_eq!(jobs.len(), 1);
    assert_listed(&sandbox, &jobs);

    sandbox.hostler(&["stop", "s"]).ok();

    assert_eq!(sandbox.tagged(), [look_alike.process()]);
    let sleepers = sandbox.processes_with(|args| args == ["/bin/sleep", "120"]);
    assert_eq!(
        sleepers.iter().map(|s| s.parent()).collect::<Vec<_>>(),
        [Some(look_alike.process())]
    );
    sleepers[0].kill();
}

#[test]
fn stop_ends_a_job_that_keeps_forking() {
    let sandbox = Sandbox::quick("");
    let job =
        "trap '' TERM; hop() { [ $1 -lt 5000 ] && { sleep 0.01; hop $(($1 + 1)) & }; }; hop 0";
    sandbox.complete("shell", "s", job);

    sandbox.hostler(&["stop", "s"]).ok();

    sandbox.assert_only_the_daemon_runs();
    assert_eq!(sandbox.proofs("s"), [keepers_proof()]);
}

#[test]
fn stop_ends_a_run_whose_keeper_and_agent_are_suspended() {
    let sandbox = Sandbox::quick("").without_git();
    let (tree, _gate) = sandbox.begin_held("s");
    tree.keeper.signal(Signal::STOP);
    tree.agent.signal(Signal::STOP);

    sandbox.hostler(&["stop", "s"]).ok();

    sandbox.assert_only_the_daemon_runs();
    assert_eq!(sandbox.proofs("s"), [keepers_proof()]);
}

#[test]
fn stop_gives_the_agent_time_to_save_and_a_resume_remembers() {
    let sandbox = Sandbox::new();
    sandbox.configure(&sandbox.scripted_profile("slow", &["--save-after-eof", "1"]));
    sandbox.complete("slow", "s", "say one");

    sandbox.hostler(&["stop", "s"]).ok();

    assert!(sandbox.trace().iter().all(|entry| entry["event"] != "sigterm"));
    assert_eq!(sandbox.reply("s", "recall"), r#"["say one"]"#);
}

#[test]
fn a_stop_that_the_daemon_does_not_live_to_see_completes_after_a_restart() {
    let sandbox = Sandbox::new().without_git();
    sandbox.configure("close_grace = '1m'");
    sandbox.begin("scripted", "s", &(sandbox.spawning(&[elusive_child()]) + "hang"));
    sandbox.follow("s").until_text("hanging");
    sandbox.enqueue("s", "say never");
    let tree = sandbox.tree("s");
    let stop = sandbox.spawn(&["stop", "s"]);
    sandbox.until_traced(|entry| entry["event"] == "eof");
    eventually("the stop to show", || (sandbox.show("s")["status"] == "stopping").then_some(()));

    drop(stop);
    sandbox.daemon().kill();
    assert_eq!(sandbox.show("s")["status"], "stopping");
    tree.agent.kill();

    sandbox.follow("s").until_kind("run_ended");
    sandbox.assert_only_the_daemon_runs();
    assert_eq!(sandbox.statuses("s"), ["cancelled", "cancelled"]);
    assert_eq!((sandbox.proofs("s"), sandbox.prompts().len()), (vec![json!(keepers_proof())], 1));
}

fn children_stop_with_their_parent(verb: &str) {
    let sandbox = Sandbox::quick("").without_git();
    let start = |name: &str| format!("hostler run --here --detach -a shell -n {name}");
    let grandchild = format!("{} 'echo up; sleep 120'", start("grandchild"));
    sandbox.complete("shell", "parent", &format!("{} \"{grandchild}\"", start("child")));
    sandbox.hostler(&["wait", "child"]).ok();
    sandbox.follow("grandchild").until_text("up");

    sandbox.hostler(&[verb, "parent"]).ok();

    sandbox.assert_only_the_daemon_runs();
    assert_eq!(sandbox.proofs("child"), [keepers_proof()]);
    assert_eq!(sandbox.statuses("grandchild"), ["cancelled"]);
}

#[test]
fn stopping_a_parent_stops_its_descendants() {
    children_stop_with_their_parent("stop");
}

#[test]
fn removing_a_parent_stops_its_descendants() {
    children_stop_with_their_parent("rm");
}

#[test]
fn two_hundred_sessions_leave_no_process_thread_or_descriptor() {
    const SESSIONS: usize = 200;
    /// Pooled readers, each with the database and its log open, come and go with the load.
    const POOLED_DESCRIPTORS: usize = 8;
    let sandbox = Sandbox::new();
    sandbox.configure(
        "[agents.terminal]\nruntime = 'pty'\ninteractive = true\nquiet_after = '50ms'\n\
         command = ['sh', '-c', 'eval \"$0\"; exec cat', '{{prompt}}']",
    );
    sandbox.complete("shell", "first", "true");
    sandbox.hostler(&["stop", "first"]).ok();
    let daemon = sandbox.daemon();
    let count = |dir| fs::read_dir(format!("/proc/{}/{dir}", daemon.pid)).unwrap().count();
    let (threads, descriptors) = (count("task"), count("fd"));
    let names: Vec<_> = (0..SESSIONS).map(|number| format!("s{number}")).collect();
    let for_each_session = |step: &(dyn Fn(&str) + Sync)| {
        std::thread::scope(|scope| {
            for names in names.chunks(SESSIONS / 4) {
                scope.spawn(move || names.iter().for_each(|name| step(name)));
            }
        });
    };

    let agent =
        |name: &str| if name.ends_with(['0', '2', '4', '6', '8']) { "shell" } else { "terminal" };
    for_each_session(&|name| drop(sandbox.complete(agent(name), name, "sleep 120 &")));
    let is_live = |session: &&Value| session["live"] == true;
    assert_eq!(sandbox.json(&["ls"]).as_array().unwrap().iter().filter(is_live).count(), SESSIONS);
    for_each_session(&|name| drop(sandbox.hostler(&["stop", name]).ok()));

    sandbox.assert_only_the_daemon_runs();
    let until = |what, holds: &dyn Fn() -> bool| eventually(what, || holds().then_some(()));
    until("descriptors to close", &|| count("fd") <= descriptors + POOLED_DESCRIPTORS);
    until("threads to end", &|| count("task") <= threads);
    until("spools to go", &|| {
        fs::read_dir(sandbox.hostler_home.join("runs")).unwrap().count() == 0
    });
}
