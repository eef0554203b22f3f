//! Bad input gets a clear error, and loses nothing.

use serde_json::json;

use crate::support::{Sandbox, write_file};

#[test]
fn a_refused_run_says_why_and_creates_nothing() {
    let sandbox = Sandbox::new();
    for (args, status, said) in [
        (&["--agent", "scripte", "hi"][..], 2, "did you mean `scripted`?"),
        (&["--agent", "codex", "hi"], 1, "hostler agents install codex"),
        (&[" \n"], 2, "the prompt is empty"),
        (&["--name", "a b/c", "hi"], 2, "try `a-b-c`"),
        (&["--name=--force", "hi"], 2, "begins with a letter"),
        (&["--context", "[1]", "hi"], 2, "not a JSON object"),
        (&["--context", "@missing.json", "hi"], 2, "missing.json cannot be read"),
        (&["--attach", "missing.png", "hi"], 2, "missing.png cannot be read"),
        (&["--timeout", "soon", "hi"], 2, "not a duration"),
        (&["--env", "UNSET", "hi"], 2, "not set here"),
        (&["--follow-up", "nobody", "hi"], 4, "no session `nobody`"),
    ] {
        sandbox.hostler(&[&["run"], args].concat()).exits(status).stderr_has(said);
        let error = sandbox.hostler(&[&["run", "--json"], args].concat()).exits(status).error();
        assert!(error["message"].is_string(), "{args:?}: {error}");
    }
    assert_eq!(sandbox.json(&["ls", "--all"]), json!([]));
    assert_eq!(sandbox.git(&["branch", "--format=%(refname:short)"]), "main");
}

#[test]
fn a_mistyped_command_line_is_understood_or_explained() {
    let sandbox = Sandbox::new();
    sandbox.hostler(&["run", "fix", "the", "bug"]).exits(2).stderr_has("in quotes");
    sandbox.hostler(&["RUN", "--name", "a", "say Hi"]).ok().stdout_has("Hi");
    sandbox.hostler(&["sned", "a", "hi"]).exits(2).stderr_has("'send'");
}

#[test]
fn one_wrong_name_does_not_keep_a_command_from_the_other_sessions() {
    let sandbox = Sandbox::new();
    for name in ["a", "b"] {
        sandbox.hostler(&["run", "--name", name, "say hi"]).ok();
    }
    sandbox.hostler(&["stop", "a", "nobody", "b"]).exits(4).stderr_has("no session `nobody`");
    assert_eq!([&sandbox.show("a")["live"], &sandbox.show("b")["live"]], [false, false]);
    sandbox.hostler(&["rm", "a", "b"]).ok();
    assert_eq!(sandbox.json(&["ls"]), json!([]));
}

#[test]
fn an_error_about_an_overlay_does_not_quote_it() {
    let sandbox = Sandbox::new();
    let refused = sandbox.hostler(&["run", "--overlay", r#"{"token": s3cret}"#, "hi"]).exits(2);
    assert!(refused.stderr.contains("column") && !refused.stderr.contains("s3cret"), "{refused}");
}

#[test]
fn a_prompt_is_taken_up_to_its_limit() {
    const LIMIT: usize = 32 * 1024 * 1024;
    let sandbox = Sandbox::new();
    let prompt = |bytes| format!("say ok{}", " ".repeat(bytes - 6));
    sandbox.spawn(&["run", "-"]).feed(prompt(LIMIT + 1)).finish().exits(2).stderr_has("limit");
    assert_eq!(sandbox.spawn(&["run", "-"]).feed(prompt(LIMIT)).finish().ok().stdout, "ok");
}

#[test]
fn a_prompt_on_stdin_may_be_utf16_or_have_a_bom() {
    let sandbox = Sandbox::new();
    let text = "\u{feff}say héllo\r\n";
    let utf16: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    for bytes in [text.as_bytes(), &utf16] {
        assert_eq!(sandbox.spawn(&["run", "-"]).feed(bytes).finish().ok().stdout, "héllo");
    }
    sandbox
        .spawn(&["run", "-"])
        .feed(b"say\n\xe9".as_slice())
        .finish()
        .exits(2)
        .stderr_has("line 2 is not UTF-8");
}

#[test]
fn a_broken_configuration_is_named_and_costs_no_run() {
    let sandbox = Sandbox::new();
    let config = sandbox.hostler_home.join("config.toml");
    write_file(&config, "\nidle_aftr = '1m'\n");
    for command in ["ls", "doctor", "serve"] {
        let refused = sandbox.hostler(&[command]).exits(2);
        let said = refused.stdout + &refused.stderr;
        assert!(said.contains("config.toml, line 2") && said.contains("`idle_after`?"), "{said}");
    }
    sandbox.configure("");
    sandbox.hostler(&["run", "--name", "s", "say one"]).ok();
    let daemon = sandbox.daemon();

    write_file(&config, "approve = ");
    sandbox.hostler(&["run", "say no"]).exits(2).stderr_has("line 1");
    sandbox.hostler(&["daemon", "restart"]).exits(2).stderr_has("left as it is");
    assert!(daemon.is_alive());
    assert_eq!(sandbox.hostler(&["send", "s", "say two"]).ok().stdout, "two");
    sandbox.hostler(&["stop", "s"]).ok();
}

#[test]
fn a_changed_setting_applies_at_once_or_says_that_it_needs_a_restart() {
    let sandbox = Sandbox::new();
    sandbox.hostler(&["run", "--name", "s", "say one"]).ok();
    let agent = sandbox.show("s")["runs"][0]["pid"].take();

    sandbox.configure("approve = 'all'");
    let asked = sandbox.hostler(&["run", "ask"]).ok().stdout_has("allow");
    assert!(!asked.stderr.contains("restart"), "{asked}");

    sandbox.configure("max_running = 1");
    sandbox.hostler(&["ls"]).ok().stderr_has("`hostler daemon restart` applies it");
    sandbox.hostler(&["daemon", "restart"]).ok();
    assert_eq!(sandbox.hostler(&["ls"]).ok().stderr, "");
    sandbox.hostler(&["send", "s", "--detach", "sleep 600"]).ok();
    assert_eq!(sandbox.json(&["run", "--detach", "say later"])["session"]["status"], "queued");
    assert_eq!(sandbox.show("s")["runs"], json!([sandbox.show("s")["runs"][0]]));
    assert_eq!(sandbox.show("s")["runs"][0]["pid"], agent);
}

#[test]
fn a_tilde_that_the_shell_left_alone_is_the_home_directory() {
    let mut sandbox = Sandbox::new();
    sandbox.set_env("HOSTLER_HOME", "~/../hostler");
    write_file(&sandbox.home.join("context.json"), "\u{feff}{\r\n\"a\": 1\r\n}\r\n");
    sandbox.hostler(&["run", "--cwd=~", "-n", "s", "--context=@~/context.json", "say hi"]).ok();
    let session = sandbox.show("S");
    assert_eq!(session["context"], json!({"a": 1}));
    assert_eq!(session["workspace"]["path"], json!(sandbox.home));
    sandbox.hostler(&["export", "s", "--output=~/s.md"]).ok();
    assert!(sandbox.home.join("s.md").is_file() && !sandbox.repo.join("~").exists());
}

#[test]
fn a_script_saved_with_crlf_runs() {
    let sandbox = Sandbox::new();
    write_file(&sandbox.repo.join(".hostler.toml"), "setup = '''\r\necho a > b\r\n'''\r\n");
    let run = sandbox.spawn(&["run", "--trust", "--agent", "SHELL", "-"]);
    assert_eq!(run.feed("cat b\r\necho c\r\n").finish().ok().stdout, "a\nc\n");
}

#[test]
fn a_full_queue_refuses_the_next_prompt_and_keeps_the_rest() {
    let sandbox = Sandbox::new();
    sandbox.hostler(&["run", "--name", "s", "ask"]).exits(5);
    let api = crate::support::Api::of(&sandbox);
    for _ in 0..100 {
        api.post("/v1/sessions/s/turns", &json!({"prompt": "say ."})).expect(200);
    }
    sandbox.hostler(&["send", "s", "say more"]).exits(3).stderr_has("100 turns are waiting");
    sandbox.hostler(&["approve", "s"]).ok();
    sandbox.hostler(&["wait", "s"]).ok();
    assert_eq!(
        sandbox.hostler(&["logs", "s", "--text"]).ok().stdout,
        format!("permission: allow{}", ".".repeat(100))
    );
}
