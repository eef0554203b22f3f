//! Profiles, and the templates in them.

use serde_json::json;

use crate::support::{BAD_USAGE, Rig};

const TEMPLATES: &str = r#"
    env.REGION = "{{context.place.region}}"
    env.API_KEY = "{{env.WORK_KEY}}"
    hostler_mcp = false
    mcp.tracker.url = "http://127.0.0.1:9/mcp"
    mcp.tracker.headers.Authorization = "Bearer {{context.token}}"
    mcp.local.command = ["cat", "{{context.place.region}}"]
    mcp.local.env.KEY = "{{env.WORK_KEY}}"
"#;
const CONTEXT: &str = r#"{"place": {"region": "north"}, "token": "t0"}"#;

fn templated(flags: &[&str]) -> Rig {
    let rig = Rig::new(&[]);
    rig.reconfigure("", flags, TEMPLATES);
    rig
}

#[test]
fn templates_are_filled_from_the_context_and_the_environment() {
    let mut rig = templated(&[]);
    rig.set_env("WORK_KEY", "k0");
    rig.run(&["--context", CONTEXT], "env REGION\nenv API_KEY").ok();

    assert_eq!(rig.text(), "REGION=northAPI_KEY=k0");
    let servers = json!([
        {"name": "local", "command": rig.bin.join("cat"), "args": ["north"],
         "env": [{"name": "KEY", "value": "k0"}]},
        {"type": "http", "name": "tracker", "url": "http://127.0.0.1:9/mcp",
         "headers": [{"name": "Authorization", "value": "Bearer t0"}]},
    ]);
    assert_eq!(rig.received("session/new")[0]["mcpServers"], servers);
    assert_eq!(rig.notices("launch"), [""; 0]);
}

#[test]
fn an_entry_with_a_missing_key_is_left_out_with_a_notice() {
    let rig = templated(&[]);
    rig.run(
        &["--context", r#"{"place": {"region": "north"}}"#],
        "env REGION\nenv API_KEY\nservers",
    )
    .ok()
    .stderr_has("API_KEY is left out: `env.WORK_KEY` is not set")
    .stderr_has("`tracker` is left out: `context.token` is not set")
    .stderr_has("`local` is left out");
    assert_eq!(rig.text(), "REGION=northAPI_KEY is unset[]");
}

#[test]
fn the_notice_says_when_an_inherited_value_stands_in() {
    let mut rig = templated(&[]);
    rig.set_env("API_KEY", "personal");
    rig.run(&[], "env API_KEY")
        .ok()
        .stdout_has("API_KEY=personal")
        .stderr_has("API_KEY keeps its inherited value: `env.WORK_KEY` is not set");
}

#[test]
fn a_value_that_would_break_its_header_is_left_out_and_not_shown() {
    let rig = templated(&[]);
    rig.run(&["--overlay", r#"{"token": "s3cret\r\nX: y"}"#], "servers").ok().stdout_has("[]");
    let notices = rig.notices("launch").concat();
    assert!(notices.contains("control character") && !notices.contains("s3cret"), "{notices}");
}

#[test]
fn an_http_server_is_left_out_for_an_agent_that_takes_none() {
    let rig = templated(&["--no-http-mcp"]);
    rig.run(&["--context", CONTEXT], "servers").ok().stdout_has("[]").stderr_has("none over HTTP");
}

#[test]
fn a_broken_configuration_is_named_and_costs_no_session() {
    let rig = Rig::new(&[]);
    rig.run(&[], "say one").ok();
    rig.configure("\naprove = 'all'");
    let other = rig.hostler(&["run", "--agent", "scripted", "hi"]);
    other.exits(BAD_USAGE).stderr_has("config.toml, line 2").stderr_has("did you mean `approve`?");
    rig.send(&[], "say two").ok();
}
