//! Limits, just below and far above, with every process under a cap on memory.

use serde_json::{Value, json};

use crate::support::{Api, Sandbox, system_tool};

const MIB: usize = 1 << 20;

/// A daemon with the session `s`.
fn capped() -> (Sandbox, Api) {
    let mut sandbox = Sandbox::new();
    sandbox.wrap(vec![system_tool("prlimit").into(), format!("--data={}", 1024 * MIB).into()]);
    sandbox.hostler(&["run", "--name", "s", "say hi"]).ok();
    let api = Api::of(&sandbox);
    (sandbox, api)
}

#[test]
fn a_queue_takes_a_hundred_turns_and_refuses_the_rest() {
    let (sandbox, api) = capped();
    let mut events = sandbox.follow("s");
    sandbox.hostler(&["send", "s", "--detach", "await go"]).ok();
    events.until(|event| event["kind"] == "turn_started" && event["turn"] == 2);
    for number in 0..300 {
        let sent = api.post("/v1/sessions/s/turns", &json!({"prompt": "say queued"}));
        match number {
            ..100 => assert_eq!(sent.expect(200)["number"], number + 3),
            _ => assert_eq!(sent.expect(409)["error"]["code"], "queue_full"),
        }
    }
    assert_eq!(sandbox.show("s")["queued"], 100);
    assert_eq!(sandbox.json(&["stop", "s"])["queued"], 0);
}

#[test]
fn a_context_a_key_and_a_name_are_taken_up_to_their_limits() {
    let (sandbox, api) = capped();
    let create = |field: &str, value: Value| {
        api.post("/v1/sessions", &json!({"cwd": sandbox.home, field: value}))
    };
    let text = |bytes| Value::from("x".repeat(bytes));
    let nested = |levels| (1..levels).fold(json!({}), |inner, _| json!({"a": inner}));
    for (field, fits, past, status) in [
        ("context", json!({"a": text(255 * 1024)}), json!({"a": text(20 * MIB)}), 413),
        ("key", text(256), text(20 * MIB), 413),
        ("name", text(64), text(20 * MIB), 400),
    ] {
        create(field, fits).expect(200);
        assert!(
            create(field, past).expect(status)["error"]["message"].as_str().unwrap().len() < 1024
        );
    }
    create("context", nested(63)).expect(200);
    let deep =
        format!(r#"{{"context": {}1{}}}"#, r#"{"a":"#.repeat(1_000_000), "}".repeat(1_000_000));
    api.send("POST", "/v1/sessions", deep.as_bytes()).expect(400);
    assert_eq!(sandbox.hostler(&["send", "s", "say unharmed"]).ok().stdout, "unharmed");
}

#[test]
fn a_client_that_never_reads_holds_neither_memory_nor_the_others() {
    const OUTPUT_MIB: usize = 96;
    let (sandbox, api) = capped();
    let _unread = api.stream("/v1/sessions/s/events");
    let stream = format!("stream {} {}", OUTPUT_MIB * 16, MIB / 16);
    assert_eq!(sandbox.hostler(&["send", "s", &stream]).ok().stdout.len(), OUTPUT_MIB * MIB);

    let status = std::fs::read_to_string(format!("/proc/{}/status", sandbox.daemon().pid)).unwrap();
    let held = status.lines().find_map(|line| line.strip_prefix("RssAnon:")).unwrap();
    let held_mib = held.trim().trim_end_matches(" kB").parse::<usize>().unwrap() / 1024;
    assert!(held_mib < OUTPUT_MIB / 2, "the daemon holds {held_mib} MiB");
}

#[test]
fn a_diff_past_its_limit_still_has_its_files() {
    let (sandbox, _) = capped();
    let large = format!("{}\n", "x".repeat(1023)).repeat(65 * 1024);
    crate::support::write_file(&sandbox.workspace("s").join("large.txt"), large);
    assert_eq!(sandbox.hostler(&["diff", "s", "--json"]).exits(2).error()["code"], "too_large");
    assert_eq!(sandbox.json(&["diff", "s", "--stat"])["files"][0]["added"], 65 * 1024);
}

#[test]
fn a_workspace_takes_twenty_services_and_refuses_the_rest() {
    let (_sandbox, api) = capped();
    for number in 0..60 {
        let service = json!({"name": format!("n{number}"), "command": ["sleep", "600"]});
        let started = api.post("/v1/sessions/s/services", &service);
        match number {
            ..20 => assert_eq!(started.expect(200)["status"], "running"),
            _ => assert_eq!(started.expect(409)["error"]["code"], "limit_reached"),
        }
    }
}
