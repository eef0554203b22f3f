//! The allow-list, and the approvals that change it.

use serde_json::json;

use super::world::World;
use crate::support::{BAD_USAGE, column, write_file};

const GET: &str = "curl -s unlisted.example:8080";
const HELLO: &str = "hello from unlisted.example:8080\n";

/// Sends a turn that asks about a host, gives the `answer`, and returns the turn's reply.
fn answered(world: &World, session: &str, answer: &[&str]) -> String {
    let turn = world.spawn(&["send", session, GET]);
    assert_eq!(world.until_asked(session)["host"], "unlisted.example:8080");
    world.hostler(&[&answer[..1], &[session], &answer[1..]].concat()).ok();
    turn.finish().ok().stdout
}

#[test]
fn listed_hosts_are_reached_by_request_by_tunnel_and_on_loopback() {
    let world = World::new();
    world.configure("[nodes.sandbox]\nallow_hosts = ['*.example:8081']");
    world.repo_settings("allow_hosts = ['https://registry.example:8080/simple']");
    let script = "curl -s registry.example:8080; curl -sp other.example:8081; curl -s localhost:8081
                  curl -s -H 'Host: unlisted.example' registry.example:8080
                  python3 -c 'print(\"x\" * 2_000_000)' | curl -s --data-binary @- other.example:8081 | /usr/bin/wc -c
                  curl -s registry.example:8080 other.example:8080; curl -s localhost:8080 || echo no port";
    let said =
        world.confined("s", &["--approve", "deny", "--allow-host", "127.0.0.1:8081"], script);
    let expected = [
        "hello from registry.example:8080",
        "hello from other.example:8081",
        "hello from localhost:8081",
        "hello from registry.example:8080",
        "2000001",
        "hello from registry.example:8080",
        "hostler: this sandbox may not connect to other.example:8080: it is not on the allow-list",
        "no port",
    ];
    assert_eq!(said.lines().collect::<Vec<_>>(), expected);
    assert_eq!(world.show("s")["pending"], json!([]));
    let hosts = world.json(&["hosts", "s"]);
    assert_eq!(hosts["configured"], json!(["*.example:8081", "registry.example:8080"]));
    assert!(hosts["default"].as_array().unwrap().contains(&json!("pypi.org:443")));
}

#[test]
fn only_a_person_allows_a_host_once_for_the_session_or_for_the_project() {
    let world = World::new();
    for name in ["s", "t"] {
        world.confined(name, &["--approve", "all"], "true");
    }
    assert_eq!(answered(&world, "s", &["approve"]), HELLO);
    assert_eq!(answered(&world, "s", &["approve", "--always"]), HELLO);
    assert_eq!(world.works_on("s", GET), HELLO);

    assert!(answered(&world, "t", &["deny"]).contains("not on the allow-list"));
    assert!(world.works_on("t", &format!("{GET}; {GET}")).contains("not on the allow-list"));
    assert_eq!(
        (world.notices("t", "host_refused").len(), world.requests().lines().count()),
        (2, 3)
    );

    world.hostler(&["hosts", "s", "--remove", "unlisted.example:8080"]).ok();
    assert_eq!(answered(&world, "s", &["approve", "--option", "allow_project"]), HELLO);
    world.hostler(&["daemon", "stop"]).ok();
    assert_eq!(
        (world.works_on("t", GET), world.confined("u", &[], GET)),
        (HELLO.into(), HELLO.into())
    );
    assert_eq!(world.json(&["hosts", "u"])["project"], json!(["unlisted.example:8080"]));

    world.hostler(&["hosts", "u", "--remove", "unlisted.example:8080"]).ok();
    assert!(world.works_on("t", GET).contains("not on the allow-list"));
    let answers =
        world.events("s").into_iter().filter(|event| event["kind"] == "approval_answered");
    assert_eq!(column(&answers.collect(), "by"), ["person"; 3]);
}

#[test]
fn a_question_outlasts_its_turn_and_the_daemon_and_holds_up_nothing() {
    let world = World::new();
    world.confined("s", &["--approve", "all"], "echo 1 > a");
    let turn = world.spawn(&[
        "send",
        "s",
        &format!("{GET} & until [ -e go ]; do sleep 0.02; done; kill $!"),
    ]);
    let asked = world.until_asked("s");
    write_file(&world.workspace("s").join("go"), "");
    turn.finish().ok().stderr_has("may not connect to unlisted.example:8080");
    world.hostler(&["policy", "s", "all"]).ok();
    world.hostler(&["stop", "s"]).ok();
    world.daemon().kill();
    assert_eq!(
        (world.needing_me(), &world.show("s")["pending"]),
        (vec!["s".into()], &json!([asked]))
    );
    world.hostler(&["ls"]).ok().stdout_has("asks for a host");
    world.hostler(&["merge", "s"]).ok();

    world.hostler(&["hosts", "s", "--allow", "*.example"]).ok();
    assert_eq!((world.works_on("s", GET), &world.show("s")["pending"]), (HELLO.into(), &json!([])));
}

#[test]
fn once_is_kept_for_the_next_connection_and_a_move_withdraws_the_question() {
    let world = World::new();
    let give_up = format!("rm -f go; {GET} & until [ -e go ]; do sleep 0.02; done; kill $!; wait");
    world.confined("s", &[], "true");
    let ask_and_give_up = || {
        world.enqueue("s", &give_up);
        world.until_asked("s");
        write_file(&world.workspace("s").join("go"), "");
        world.hostler(&["wait", "s"]).ok();
    };
    ask_and_give_up();
    world.hostler(&["approve", "s"]).ok();
    assert_eq!(world.works_on("s", GET), HELLO);

    ask_and_give_up();
    world.hostler(&["move", "s", "--to", "local"]).ok();
    assert_eq!(world.show("s")["pending"], json!([]));
}

#[test]
fn a_check_asks_through_its_session() {
    let world = World::new();
    world.repo_settings("check = 'curl -sf unlisted.example:8080'");
    world.confined("s", &[], "echo 1 > a");
    let merge = world.spawn(&["merge", "s"]);
    world.until_asked("s");
    world.hostler(&["approve", "s"]).ok();
    merge.finish().ok();
}

#[test]
fn a_program_that_tries_many_hosts_fills_no_inbox() {
    let world = World::new();
    let many = "for it in $(/usr/bin/seq 40); do curl -s h$it.example & done; wait";
    world.confined("s", &["--detach", "--approve", "all"], many);
    crate::support::eventually("the questions", || world.show("s")["pending"].get(15).cloned());
    assert_eq!(world.show("s")["pending"].get(16), None);
    world.hostler(&["stop", "s"]).ok();
    world.hostler(&["archive", "s"]).ok();
    assert_eq!(world.show("s")["pending"], json!([]));
}

#[test]
fn the_companys_proxy_is_used_for_listed_hosts_only_and_its_login_stays_outside() {
    let mut world = World::new();
    for name in ["http_proxy", "HTTPS_PROXY"] {
        world.set_env(name, "http://me:secret@127.0.0.1:3129");
    }
    world.set_env("NO_PROXY", "other.example");
    let flags =
        ["--approve", "deny", "--allow-host", "outside.test", "--allow-host", "other.example"];
    let script = "curl -s outside.test/a unlisted.example:8080; curl -sp outside.test; curl -s other.example:8080; env";
    let said = world.confined("s", &flags, script);
    let expected = [
        "Upstream GET outside.test http://outside.test/a",
        "Upstream CONNECT outside.test:80 outside.test:80",
        "Web GET outside.test /",
        "Web GET other.example:8080 /",
    ];
    assert_eq!(world.requests().lines().collect::<Vec<_>>(), expected, "{said}");
    assert!(!said.contains("secret") && !world.stores("me:secret"), "{said}");
}

#[test]
fn a_service_is_reached_from_inside_and_from_the_users_browser() {
    let world = World::new();
    world.confined("s", &[], "echo served > page");
    let serve = "exec python3 -m http.server --bind 127.0.0.1 $PORT";
    let started =
        world.hostler(&["service", "start", "--json", "s", "web", "--", "sh", "-c", serve]);
    let service = started.ok().json();
    let get = |port| {
        format!(
            "curl -s --retry 60 --retry-all-errors --retry-delay 1 localhost:{}/page",
            service[port]
        )
    };
    assert_eq!(world.works_on("s", &get("node_port")), "served\n");
    assert_eq!(world.sh(&world.repo, &get("port")), "served\n");
}

#[test]
fn a_wrong_host_is_refused_with_its_cause() {
    let world = World::new();
    world
        .start_confined("s", &["--allow-host", "a, b"], "true")
        .exits(BAD_USAGE)
        .stderr_has("is not a host");
    let unconfined = ["run", "-a", "shell", "--allow-host", "pypi.org", "true"];
    world.hostler(&unconfined).exits(BAD_USAGE).stderr_has("add `--sandbox`");
    world.commit(".hostler.toml", "\nallow_hosts = ['pypi.org/simple']");
    world.hostler(&["trust"]).exits(BAD_USAGE).stderr_has("line 2");
    world.commit(".hostler.toml", "allow_hosts = 'unlisted.example'");
    world.start_confined("s", &[], GET).exits(3).stderr_has("hostler trust");
    assert_eq!(world.json(&["ls"]), json!([]));
}
