//! A sandbox through kills, and what is left of it afterwards.

use super::world::World;
use crate::support::{HOSTLER, Running, copy_program, eventually, write_file};

const UNTIL_GO: &str = "echo waiting; until [ -e go ]; do sleep 0.02; done";

#[test]
fn a_turn_keeps_its_network_while_there_is_no_daemon() {
    let world = World::new();
    world.confined("s", &["--allow-host", "registry.example"], "true");
    let dir = world.workspace("s");
    world.enqueue("s", &format!("{UNTIL_GO}; curl -s registry.example:8080; : > done"));
    world.follow("s").until_text("waiting");
    world.daemon().kill();
    write_file(&dir.join("go"), "");
    eventually("the request", || dir.join("done").exists().then_some(()));
    world.hostler(&["wait", "s"]).ok();
    assert_eq!(world.text("s"), "waiting\nhello from registry.example:8080\n");
    assert_eq!(world.show("s")["runs"].as_array().unwrap().len(), 1);
}

#[test]
fn a_connection_waits_for_its_answer_through_a_restart() {
    let world = World::new();
    world.confined("s", &["--detach"], "curl -s unlisted.example:8080");
    let asked = world.until_asked("s");
    world.daemon().kill();
    assert_eq!(world.until_asked("s"), asked);
    world.hostler(&["approve", "s"]).ok();
    world.hostler(&["wait", "s"]).ok();
    assert_eq!(world.text("s"), "hello from unlisted.example:8080\n");
}

#[test]
fn a_sandbox_ends_with_its_proxy_and_starts_again_with_its_files() {
    let world = World::new();
    let script = format!("echo kept > ~/note; echo 1 > a; {UNTIL_GO}; : {}", world.tag);
    world.confined("s", &["--detach"], &script);
    world.follow("s").until_text("waiting");
    let inside = world.running("keeper");
    world.running("sandbox-proxy")[0].kill();
    inside.into_iter().for_each(|process| process.wait_gone());
    world.hostler(&["wait", "s"]).exits(1);
    assert_eq!(world.works_on("s", "cat ~/note a"), "kept\n1\n");
}

#[test]
fn a_deleted_sandbox_is_made_again_from_its_last_checkpoint() {
    let world = World::new();
    world.confined("s", &[], "echo 1 > a");
    world.checkpointed("s");
    world.hostler(&["daemon", "stop"]).ok();
    std::fs::remove_dir_all(&world.sandboxes()[0]).unwrap();
    assert_eq!(world.works_on("s", "cat a"), "1\n");
}

#[test]
fn what_has_left_its_keeper_ends_with_the_sandbox() {
    let world = World::new();
    // It is out of the sweep's sight, and its keeper is dead.
    let escape = format!(
        "(env -i setsid sh -c 'sleep 1000; :' {} </dev/null >/dev/null 2>&1 &); {UNTIL_GO}",
        world.tag
    );
    for ending in [&["daemon", "stop"][..], &["archive", "s"]] {
        match ending[0] {
            "daemon" => drop(world.confined("s", &["--detach"], &escape)),
            _ => world.enqueue("s", &escape),
        }
        let stray = eventually("the stray", || {
            world.tagged().into_iter().find(|it| it.arguments()[0] == "sh")
        });
        let is_runs = |it: &crate::support::Process| it.arguments().concat().contains("/runs/");
        world.running("keeper").into_iter().filter(is_runs).for_each(|keeper| keeper.kill());
        world.hostler(&["wait", "s"]).exits(1);
        world.hostler(ending).ok();
        stray.wait_gone();
    }
}

#[test]
fn with_no_daemon_a_sandbox_ends_by_itself() {
    let world = World::new();
    world.configure("orphan_after = '1s'\nclose_grace = '200ms'");
    world.confined("s", &[], "true");
    world.checkpointed("s");
    let proxy = world.running("sandbox-proxy")[0];
    world.daemon().kill();
    proxy.wait_gone();
    assert_eq!((world.running("keeper"), world.running("sandbox-init")), (vec![], vec![]));
}

#[test]
fn a_daemon_whose_program_an_upgrade_deleted_still_offers_sandboxes_and_tools() {
    let world = World::new();
    let old = world.root.join("hostler-old");
    copy_program(HOSTLER, &old);
    Running::spawn(world.command("env").arg(&old).args(["daemon", "restart"])).finish().ok();
    let daemon = world.daemon().pid;
    std::fs::remove_file(old).unwrap();

    assert_eq!(world.confined("confined", &[], "echo inside").trim(), "inside");
    let listed =
        world.hostler(&["run", "--agent", "scripted", "--name", "free", "mcp list_sessions {}"]);

    let listed = listed.ok().stdout;
    assert!(listed.contains("\"free\""), "{listed}");
    assert_eq!(world.daemon().pid, daemon);
}
