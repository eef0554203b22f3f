//! A pod for each workspace, with only the rights that the shipped RBAC gives.

use serde_json::json;

use super::Machine;
use crate::support::{FAILED, assert_has, eventually, in_repository, read, write_file};

fn node_with(template: &serde_json::Value) -> String {
    format!(
        "kubernetes = {{ context = 'test', namespace = 'agents', template = {template} }}\nlink_timeout = '3s'"
    )
}

fn cluster() -> Machine {
    let machine = Machine::start("kubernetes", &[]);
    machine.configure(
        "",
        &format!("{}\n{}", node_with(&machine.facts["template"]), machine.shared_hostler()),
    );
    machine
}

fn kubectl(machine: &Machine, args: &[&str]) -> String {
    machine.client("admin", &[&["--namespace=agents"], args].concat())
}

fn pods(machine: &Machine) -> Vec<String> {
    kubectl(machine, &["get", "pods", "--output=name"]).lines().map(str::to_owned).collect()
}

#[test]
fn a_session_loses_its_link_then_its_daemon_then_its_pod_and_its_work_lands_once() {
    let machine = cluster();
    machine.repo_settings("check = 'test -s a'");
    let (before, (gate, open)) = (machine.main_tip(), machine.gate("gate"));
    machine.begin("s", &format!("say begun\n{gate}\nsh echo once >> a\nsay done"));
    machine.follow("s").until_text("begun");

    machine.tell("kill-api");
    machine.until_activity("s", "node_unreachable");
    write_file(&open, "");
    machine.daemon().kill();
    machine.until_activity("s", "node_unreachable");
    machine.tell("start-api");
    machine.hostler(&["wait", "s"]).ok();
    machine.checkpointed("s");

    machine.enqueue("s", "write half-done 1\nsay waiting\nsleep 600");
    machine.follow("s").until_text("waiting");
    kubectl(&machine, &["delete", "--wait=false", &pods(&machine)[0]]);
    machine.hostler(&["wait", "s"]).exits(FAILED);
    assert_eq!(machine.statuses("s"), ["completed", "interrupted"]);
    assert_has(&machine.show("s")["turns"][1]["error"]["message"], "was deleted");

    let reply = machine.works_on("s", "recall\nwrite b 2");
    assert!(reply.contains("say begun"), "the recap is missing: {reply}");
    assert_eq!(machine.proofs("s"), [json!("container"), json!(null)]);
    machine.hostler(&["merge", "s"]).ok();
    assert_eq!(machine.subjects(&format!("{before}..main")).len(), 1);
    assert_eq!(read(machine.repo.join("a")), "once\n");
    assert!(machine.repo.join("b").exists() && !machine.repo.join("half-done").exists());
    machine.hostler(&["archive", "s"]).ok();
    eventually("every pod to go", || pods(&machine).is_empty().then_some(()));
}

#[test]
fn a_pod_that_is_removed_by_force_proves_nothing_until_it_is_given_up() {
    let machine = cluster();
    machine.worked_with("s", &["-a", "scripted", "--approve", "all"], "write a 1");
    machine.enqueue("s", "say waiting\nsleep 600");
    machine.follow("s").until_text("waiting");
    let pod = pods(&machine).remove(0);
    kubectl(
        &machine,
        &["patch", &pod, "--type=merge", r#"--patch={"metadata":{"finalizers":null}}"#],
    );
    kubectl(&machine, &["delete", "--force", "--grace-period=0", &pod]);

    machine.until_activity("s", "node_unreachable");
    assert_eq!(machine.statuses("s"), ["completed", "running"]);
    assert!(pods(&machine).is_empty());
    machine.hostler(&["move", "s", "--give-up"]).ok();
    assert!(machine.works_on("s", "sh echo has $(cat a)").contains("has 1"));
}

#[test]
fn a_pod_that_is_pending_or_cannot_pull_its_image_says_so_and_is_not_left() {
    let machine = cluster();
    let use_template = |more: &str, image: &str| {
        let file = machine.root.join("pod.yaml");
        let spec = format!("{{ {more} containers: [{{ name: agent, image: {image} }}] }}");
        write_file(&file, format!("apiVersion: v1\nkind: Pod\nspec: {spec}\n"));
        machine.configure("", &node_with(&json!(file)));
    };
    use_template("nodeSelector: { gpu: big },", machine.facts["image"].as_str().unwrap());
    machine.begin("pending", "say hi");
    eventually("the reason", || {
        let activity = machine.until_activity("pending", "provisioning");
        activity["message"].as_str()?.contains("node affinity/selector").then_some(())
    });
    machine.hostler(&["cancel", "pending"]).ok();

    use_template("", "test.invalid/missing:1");
    let failed = machine.hostler(&["run", "-a", "shell", "true"]).exits(FAILED);
    failed.stderr_has("cannot pull its image").stderr_has("test.invalid/missing:1");
    eventually("every pod to go", || pods(&machine).is_empty().then_some(()));
}

#[test]
fn the_cluster_accepts_the_shipped_manifests() {
    let machine = Machine::start("kubernetes", &[]);
    let [daemon, pod] = ["daemon", "pod"].map(|name| {
        let copy = machine.shared.join(format!("{name}.yaml"));
        write_file(&copy, read(in_repository(&format!("packaging/kubernetes/{name}.yaml"))));
        copy
    });
    let apply = ["apply", "--dry-run=server", "--validate=strict", "--output=json", "--filename"];
    let made = kubectl(&machine, &[&apply[..], &[daemon.to_str().unwrap()]].concat());
    let made: serde_json::Value = serde_json::from_str(&made).unwrap();
    let config = machine.root.join("shipped.toml");
    write_file(&config, made["items"][0]["data"]["config.toml"].as_str().unwrap());
    hostler::Config::load(&config).unwrap();

    // No registry has its image, so that is as far as a pod can get.
    machine.configure("", &node_with(&json!(pod)));
    let failed = machine.hostler(&["run", "-a", "shell", "true"]).exits(FAILED);
    failed.stderr_has("cannot pull its image");
}

#[test]
fn a_real_agent_works() {
    super::a_real_agent_works("kubernetes", |machine| node_with(&machine.facts["template"]));
}
