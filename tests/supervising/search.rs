//! `search`.

use serde_json::{Value, json};

use crate::support::{Api, BAD_USAGE, Sandbox, column, eventually};

fn hits(sandbox: &Sandbox, args: &[&str]) -> Value {
    eventually("the index", || {
        let mut found = sandbox.json(&[&["search"], args].concat());
        (found["indexing"] == false).then(|| found["items"].take())
    })
}

#[test]
fn it_finds_prompts_replies_and_tools_in_the_archive_and_opens_at_the_message() {
    let sandbox = Sandbox::new();
    sandbox.worked_with(
        "old",
        &[],
        "say earlier\nwrite walrus.txt x\ncalls 1\nreply \"the \\u0077alrus is fixed\"",
    );
    sandbox.hostler(&["archive", "old"]).ok();
    sandbox
        .hostler(&["-C", sandbox.home.to_str().unwrap(), "run", "-n", "loose", "say walruses"])
        .ok();
    sandbox.daemon().kill();

    let found = hits(&sandbox, &["walrus"]);
    assert_eq!(column(&found, "kind"), ["reply", "reply", "tool", "prompt"]);
    assert_eq!(
        (&found[0]["name"], &found[0]["archived"], &found[0]["turn"]),
        (&json!("old"), &json!(true), &json!(1))
    );
    let after = found[0]["after_seq"].to_string();
    assert_eq!(
        sandbox.hostler(&["logs", "old", "--text", "--after", &after]).ok().stdout.trim(),
        "the walrus is fixed"
    );
    assert_eq!(
        column(&hits(&sandbox, &["--all", "walrus"]), "name")[..3],
        ["loose", "loose", "old"]
    );
    assert_eq!(
        column(&hits(&sandbox, &["--session", "loose", "walrus"]), "name"),
        ["loose", "loose"]
    );
    sandbox
        .hostler(&["search", "walrus", "fixed", "-n", "1"])
        .ok()
        .stdout_has("old · archived · turn 1 · reply")
        .stderr_has("there are more");
    sandbox.hostler(&["search", "narwhal"]).ok().stderr_has("--all searches every one");
    sandbox.hostler(&["search", " "]).exits(BAD_USAGE);
    sandbox.hostler(&["search", &"x".repeat(2000)]).exits(BAD_USAGE);

    sandbox.hostler(&["rm", "--force", "old"]).ok();
    assert_eq!(hits(&sandbox, &["walrus"]), json!([]));
    sandbox.hostler(&["prune"]).ok();
    let sql = "SELECT count(*) FROM message_words WHERE message_words MATCH 'fixed'";
    assert_eq!(sandbox.database().query_row(sql, [], |row| row.get(0)), Ok(0));
}

#[test]
fn a_home_is_indexed_with_nobody_searching() {
    let sandbox = Sandbox::new();
    sandbox.complete("scripted", "s", "say hello");
    let count = || {
        sandbox
            .database()
            .query_row("SELECT count(*) FROM messages", [], |row| row.get::<_, u32>(0))
            .unwrap()
    };
    eventually("the prompt and the reply", || (count() == 2).then_some(()));
}

#[test]
fn a_run_finds_only_itself_and_its_children() {
    let sandbox = Sandbox::new();
    sandbox.worked_with("other", &[], "say needle of another");
    let said = sandbox
        .hostler(&["run", "-n", "own", "--approve", "all", "env HOSTLER_CREDENTIAL"])
        .ok()
        .stdout;
    let run = Api::of(&sandbox).with_token(said.strip_prefix("HOSTLER_CREDENTIAL=").unwrap());
    let child = json!({"name": "child", "cwd": sandbox.workspace("own"), "prompt": "say needle"});
    run.post("/v1/sessions", &child).expect(200);
    sandbox.hostler(&["wait", "child"]).ok();
    sandbox.worked_with("later", &[], "say needle too");
    assert_eq!(hits(&sandbox, &["needle"]).as_array().unwrap().len(), 6);

    let found = run.get("/v1/search?q=needle&limit=2").expect(200);
    assert_eq!(
        (column(&found["items"], "name"), &found["next"]),
        (vec!["child".to_owned(); 2], &Value::Null)
    );
    assert_eq!(run.get("/v1/search?q=needle&session=other").status, 403);
    let through_mcp = sandbox.reply("own", r#"mcp search_sessions {"query": "needle"}"#);
    assert!(through_mcp.contains("child") && !through_mcp.contains("another"), "{through_mcp}");
}
