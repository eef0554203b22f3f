//! A container for each workspace, from Podman.

use super::Machine;
use crate::support::{FAILED, eventually};

fn podman(settings: &str, keys: &str) -> Machine {
    let machine = Machine::start("podman", &[]);
    let (image, hostler) = (&machine.facts["image"], machine.shared_hostler());
    machine.configure(settings, &format!("container = {{ image = {image} }}\n{hostler}\n{keys}"));
    machine
}

fn containers(machine: &Machine) -> Vec<String> {
    let listed = machine.client("client", &["ps", "--all", "--format={{.Names}}"]);
    listed.lines().map(str::to_owned).collect()
}

#[test]
fn a_session_outlives_its_container_and_only_ours_are_removed() {
    let machine = podman("", "");
    let image = machine.facts["image"].as_str().unwrap();
    machine
        .client("client", &["create", "--name=theirs", "--label=hostler/node=far", image, "true"]);
    machine.repo_settings("check = 'test ! -e /tmp/of-agent'");
    machine.worked_with(
        "s",
        &["-a", "scripted", "--approve", "all"],
        "write a 1\ntouch /tmp/of-agent",
    );
    machine.enqueue("s", "say waiting\nsleep 600");
    machine.follow("s").until_text("waiting");

    let own = containers(&machine).into_iter().find(|name| name != "theirs").unwrap();
    machine.client("client", &["kill", &own]);
    machine.hostler(&["wait", "s"]).exits(FAILED);
    assert_eq!(machine.proofs("s"), ["container"]);
    assert!(machine.works_on("s", "touch /tmp/of-agent\nsh echo has $(cat a)").contains("has 1"));

    machine.hostler(&["merge", "s"]).ok();
    machine.hostler(&["nodes", "check", "far"]).ok().stdout_has("scripted");
    machine.hostler(&["archive", "s"]).ok();
    eventually("our containers to be removed", || {
        (containers(&machine) == ["theirs"]).then_some(())
    });
}

#[test]
fn an_idle_container_is_released_unless_it_has_a_service() {
    let machine = podman("idle_after = '200ms'", "idle_after = '1s'");
    machine.worked_with("serves", &["-a", "shell"], "true");
    machine.hostler(&["service", "start", "serves", "idle", "--", "sleep", "600"]).ok();
    machine.worked_with("s", &["-a", "shell", "--no-auto-commit"], "echo 1 > a");

    eventually("the release", || machine.show("s")["workspace"]["place"].is_null().then_some(()));
    eventually("one container to go", || (containers(&machine).len() == 1).then_some(()));
    assert_eq!(machine.json(&["service", "ls", "serves"])[0]["status"], "running");
    assert_eq!(machine.changed(&["s"]), ["a"]);
    assert_eq!(machine.works_on("s", "git status --short"), "?? a\n");
    machine.hostler(&["service", "stop", "serves", "idle"]).ok();
    eventually("both to go", || containers(&machine).is_empty().then_some(()));
}

#[test]
fn a_container_can_be_the_sandbox_as_on_macos() {
    let machine = Machine::start("podman", &[]);
    let (image, hostler) = (&machine.facts["image"], machine.shared_hostler());
    let table = format!("container = {{ image = {image} }}\n{hostler}");
    machine.configure("", &format!("{table}\n[nodes.sandbox]\n{table}"));
    machine.worked_with("s", &["-a", "shell", "--sandbox"], "echo $HOSTLER_SANDBOX > a");
    assert_eq!((containers(&machine).len(), &machine.show("s")["sandbox"]), (1, &true.into()));
    machine.hostler(&["hosts", "s"]).exits(2).stderr_has("no allow-list");
    machine.hostler(&["merge", "s"]).ok();
    assert_eq!(crate::support::read(machine.repo.join("a")), "1\n");
}
