//! The main flow, with the promised output and exit statuses.

use serde_json::{Value, json};

use crate::support::{Process, Running, Sandbox, json_lines};

fn keys(object: &Value) -> Vec<&str> {
    object.as_object().unwrap().keys().map(String::as_str).collect()
}

#[track_caller]
fn assert_has_keys(object: &Value, expected: &str) {
    let missing: Vec<_> = expected.split(' ').filter(|key| !keys(object).contains(key)).collect();
    assert!(missing.is_empty(), "{missing:?} are missing from {object}");
}

#[test]
fn a_session_is_run_continued_stopped_resumed_and_reviewed() {
    let sandbox = Sandbox::new();
    let first = sandbox.hostler(&["run", "--name", "fix", "write a.txt one"]).ok();
    assert_eq!(first.stdout, "wrote a.txt", "a pipe carries the reply alone");
    assert!(first.stderr.contains("Write a.txt"), "{first}");
    assert!(!sandbox.repo.join("a.txt").exists());
    let agent = Process::of(&sandbox.show("fix")["runs"][0]["pid"]);

    assert_eq!(sandbox.hostler(&["send", "fix", "say two"]).ok().stdout, "two");
    assert_eq!(sandbox.show("fix")["runs"].as_array().unwrap().len(), 1);

    let stopped = sandbox.json(&["stop", "fix"]);
    assert!(!agent.is_alive());
    assert_eq!((&stopped["status"], &stopped["live"]), (&json!("completed"), &json!(false)));
    assert_eq!(stopped["runs"][0]["cleanup"], "confirmed");
    assert_eq!(stopped["runs"][0]["proof"], "kernel");

    let recalled = sandbox.hostler(&["send", "fix", "recall"]).ok().json();
    assert_eq!(recalled, json!(["write a.txt one", "say two"]));
    assert_eq!(sandbox.show("fix")["conversation_id"], stopped["conversation_id"]);
    sandbox.hostler(&["diff", "fix"]).ok().stdout_has("+++ b/a.txt").stdout_has("+one");
    sandbox.hostler(&["diff", "fix", "--stat"]).ok().stdout_has("a.txt  +1 -0");
}

#[test]
fn json_has_the_promised_shapes() {
    let sandbox = Sandbox::new();
    let events =
        json_lines(&sandbox.hostler(&["run", "--json", "--name", "s", "say hi"]).ok().stdout);
    let kinds: Vec<_> = events.iter().map(|event| event["kind"].as_str().unwrap()).collect();
    assert_eq!(
        kinds,
        ["turn_queued", "run_started", "prompt", "turn_started", "text", "turn_ended"]
    );
    assert_has_keys(&events[4], "session seq at turn kind text");

    let accepted = sandbox.json(&["send", "s", "--detach", "ask"]);
    assert_eq!(accepted["turn"]["number"], 2);
    sandbox.hostler(&["wait", "s"]).exits(5);
    let session = sandbox.show("s");
    assert_eq!(accepted["session"]["id"], session["id"]);
    assert_has_keys(&session, "id name agent status live blocked pending conversation_id context");
    assert_has_keys(&session, "created_at updated_at archived_at workspace turns runs");
    assert_has_keys(&session["pending"][0], "id tool options");
    assert_has_keys(&session["workspace"], "id path repos");
    assert_has_keys(&session["workspace"]["repos"][0], "source branch base_commit target landed");
    assert_has_keys(
        &session["turns"][0],
        "number status stop_reason error reply usage started_at ended_at",
    );
    assert_has_keys(&session["runs"][0], "number pid keeper_pid cleanup proof");
    assert_eq!(
        (&session["status"], &session["turns"][0]["reply"]),
        (&json!("waiting"), &json!("hi"))
    );

    let listed = &sandbox.json(&["ls", "--needs-me"])[0];
    assert!(
        listed["id"] == session["id"]
            && !keys(listed).contains(&"turns")
            && !keys(listed).contains(&"runs")
    );
    assert_has_keys(
        &sandbox.hostler(&["show", "t", "--json"]).exits(4).error(),
        "code message retryable hint",
    );
    assert_has_keys(&sandbox.daemon_info(), "pid url version");
}

#[test]
fn a_session_is_named_by_name_id_or_prefix_and_this_project_wins() {
    let sandbox = Sandbox::new();
    let here = sandbox
        .hostler(&["run", "--detach", "--name", "same", "say a"])
        .ok()
        .stdout
        .trim()
        .to_owned();
    let in_dir = |dir: &std::path::Path, args: &[&str]| {
        Running::spawn(sandbox.command("hostler").current_dir(dir).args(args)).finish()
    };
    let loose = in_dir(&sandbox.home, &["run", "--detach", "--name", "same", "say b"])
        .ok()
        .stdout
        .trim()
        .to_owned();
    for reference in ["same", "SAME", &here, &here[..8]] {
        assert_eq!(sandbox.show(reference)["id"], here.as_str());
    }
    assert_eq!(
        in_dir(&sandbox.home, &["show", "same", "--json"]).ok().json()["id"],
        loose.as_str()
    );
    assert_eq!(
        in_dir(&sandbox.workspace(&here), &["ls", "--json"]).ok().json()[0]["id"],
        here.as_str()
    );
    assert_eq!(sandbox.json(&["ls"]).as_array().unwrap().len(), 1);
    assert_eq!(sandbox.json(&["ls", "--all"]).as_array().unwrap().len(), 2);
    sandbox.hostler(&["run", "--name", "same", "say c"]).exits(3).stderr_has("hostler send same");
    sandbox.hostler(&["show", "sane"]).exits(4).stderr_has("did you mean `same`?");

    let names = [(); 2].map(|()| {
        sandbox.json(&["run", "--detach", "say Hello, World!"])["session"]["name"].clone()
    });
    assert_eq!(names, ["say-hello-world", "say-hello-world-2"]);
}

#[test]
fn a_key_makes_a_submit_idempotent() {
    let sandbox = Sandbox::new();
    let racing = [(); 4].map(|()| sandbox.spawn(&["run", "--key", "k", "--name", "s", "say once"]));
    racing.into_iter().for_each(|run| assert_eq!(run.finish().ok().stdout, "once"));
    for _ in 0..2 {
        assert_eq!(sandbox.hostler(&["send", "s", "--key", "j", "say twice"]).ok().stdout, "twice");
    }
    assert_eq!(sandbox.hostler(&["run", "--key", "k", "say once"]).ok().stdout, "once");
    assert_eq!(sandbox.received("session/prompt").len(), 2);
    for args in [&["send", "s", "--key", "j", "say else"][..], &["run", "--key", "k", "say else"]] {
        assert_eq!(
            sandbox.hostler(&[args, &["--json"]].concat()).exits(3).error()["code"],
            "key_conflict"
        );
    }
    assert_eq!(sandbox.json(&["ls"]).as_array().unwrap().len(), 1);
}

#[test]
fn cancel_interrupt_and_timeout_end_a_turn_and_keep_the_run() {
    let sandbox = Sandbox::new();
    let attached = sandbox.spawn(&["run", "--name", "s", "--json", "say go\nsleep 600"]);
    let mut attached = crate::support::Events::new(attached);
    attached.until_text("go");
    sandbox.hostler(&["send", "s", "--detach", "say withdrawn"]).ok();
    sandbox.hostler(&["cancel", "s", "--turn", "2"]).ok().stdout_has("turn 2 cancelled");
    sandbox.hostler(&["wait", "s", "--timeout", "50ms"]).exits(124);
    sandbox.hostler(&["cancel", "s"]).ok().stdout_has("turn 1 cancelled");
    sandbox.hostler(&["wait", "s"]).exits(130);

    sandbox.hostler(&["send", "s", "--timeout", "300ms", "sleep 600"]).exits(124);
    sandbox.hostler(&["send", "s", "--detach", "say again\nsleep 600"]).ok();
    sandbox.follow("s").until_text("again");
    assert_eq!(
        sandbox.hostler(&["send", "s", "--interrupt", "say instead"]).ok().stdout,
        "instead"
    );
    sandbox.hostler(&["wait", "s", "--turn", "3"]).exits(124);
    sandbox.hostler(&["wait", "s", "--turn", "9"]).exits(4);
    let session = sandbox.show("s");
    assert_eq!(
        (session["runs"].as_array().unwrap().len(), &session["turns"][1]["delivered"]),
        (1, &json!(false))
    );
}

#[test]
fn wait_covers_several_sessions() {
    let sandbox = Sandbox::new();
    for (name, prompt) in [("good", "say ok"), ("bad", "crash"), ("slow", "sleep 600")] {
        sandbox.hostler(&["run", "--detach", "--name", name, prompt]).ok();
    }
    sandbox
        .hostler(&["wait", "bad", "good"])
        .exits(1)
        .stdout_has("good: turn 1 completed")
        .stderr_has("status 70");
    assert_eq!(sandbox.json(&["wait", "--any", "slow", "good"])["name"], "good");
}

#[test]
fn an_approval_that_cannot_be_asked_waits_for_approve_or_deny() {
    let sandbox = Sandbox::new();
    sandbox.hostler(&["run", "--name", "s", "ask"]).exits(5).stderr_has("hostler approve s 1");
    sandbox.hostler(&["approve", "s", "--always"]).exits(2).stderr_has("allow_always");
    sandbox.hostler(&["approve", "s", "7"]).exits(4);
    sandbox
        .hostler(&["approve", "s"])
        .ok()
        .stdout_has("request 1")
        .stdout_has("Run a guarded action");
    sandbox.hostler(&["deny", "s", "1"]).exits(3);
    sandbox.hostler(&["wait", "s"]).ok();
    sandbox.hostler(&["send", "s", "ask"]).exits(5);
    sandbox.hostler(&["deny", "s"]).ok();
    sandbox.hostler(&["wait", "s"]).ok();
    sandbox.hostler(&["deny", "s"]).exits(3);
    assert_eq!(
        sandbox.hostler(&["logs", "s", "--text"]).ok().stdout,
        "permission: allowpermission: reject"
    );
}

#[test]
fn logs_read_on_from_any_cursor() {
    let sandbox = Sandbox::new();
    let reply = sandbox.hostler(&["run", "--name", "s", "stream 50000"]).ok().stdout;
    assert_eq!(reply.len(), 50000 * 32);
    assert!(sandbox.hostler(&["logs", "s", "--text"]).ok().stdout == reply);
    let started =
        sandbox.events("s").into_iter().find(|event| event["kind"] == "turn_started").unwrap();
    let cursor = (started["seq"].as_u64().unwrap() + 1001).to_string();
    assert!(
        sandbox.hostler(&["logs", "s", "--text", "--after", &cursor]).ok().stdout == reply[1001..]
    );
}

#[test]
fn once_leaves_nothing_however_the_turn_ends() {
    let sandbox = Sandbox::new();
    let spawn = format!("spawn daemon {}", sandbox.tag);
    for (ending, status) in [("say done", 0), ("crash", 1), ("ask", 5)] {
        sandbox.hostler(&["run", "--once", &format!("{spawn}\n{ending}")]).exits(status);
        assert_eq!(sandbox.processes(), [], "after {ending}");
    }
    let mut run = sandbox.spawn(&["run", "--once", &format!("{spawn}\nsleep 600")]);
    run.line();
    run.process().signal(rustix::process::Signal::TERM);
    run.finish().exits(130);
    assert_eq!(sandbox.processes(), []);

    sandbox.hostler(&["ls"]).ok();
    sandbox.hostler(&["run", "--once", "say done"]).ok();
    assert!(sandbox.daemon().is_alive(), "a daemon that it did not start stays");
    sandbox.assert_only_the_daemon_runs();
}

#[test]
fn only_some_commands_start_the_daemon() {
    let sandbox = Sandbox::new();
    sandbox.hostler(&["daemon", "status"]).exits(3);
    sandbox.hostler(&["daemon", "stop"]).ok();
    assert_eq!(sandbox.json(&["doctor"])["ok"], true);
    assert_eq!(sandbox.processes(), []);
    sandbox.hostler(&["agents"]).ok();
    assert_eq!(sandbox.json(&["daemon", "status"])["pid"], sandbox.daemon().pid);

    let mut older = sandbox.daemon_info();
    older["version"] = "0.0.9".into();
    std::fs::write(sandbox.hostler_home.join("daemon.json"), older.to_string()).unwrap();
    sandbox.hostler(&["ls"]).ok().stderr_has("hostler daemon restart");
}

#[test]
fn a_launch_has_the_callers_environment_without_foreign_authority() {
    let mut sandbox = Sandbox::new();
    sandbox.hostler(&["ls"]).ok();
    let hidden = ["CLAUDECODE", "CODEX_THREAD_ID", "GIT_DIR", "HOSTLER_TOKEN"];
    hidden.iter().chain(&["MINE"]).for_each(|name| sandbox.set_env(name, "set"));
    let script: String = hidden
        .iter()
        .chain(&["MINE", "EXTRA", "HOSTLER_SESSION"])
        .map(|name| format!("env {name}\n"))
        .collect();
    let seen = sandbox.hostler(&["run", "--name", "s", "--env", "EXTRA=a=b", &script]).ok().stdout;
    let unset: String = hidden.iter().map(|name| format!("{name} is unset")).collect();
    assert_eq!(
        seen,
        format!(
            "{unset}MINE=setEXTRA=a=bHOSTLER_SESSION={}",
            sandbox.show("s")["id"].as_str().unwrap()
        )
    );
}

#[test]
fn a_draft_waits_for_start_and_a_follow_up_takes_the_conversation() {
    let sandbox = Sandbox::new();
    sandbox.hostler(&["run", "--draft", "--name", "a", "say first"]).ok();
    assert_eq!(sandbox.show("a")["status"], "draft");
    assert_eq!(sandbox.hostler(&["start", "a", "--follow"]).ok().stdout, "first");
    sandbox.hostler(&["start", "a"]).exits(3);

    assert_eq!(
        sandbox.hostler(&["run", "--follow-up", "a", "--name", "b", "recall"]).ok().json(),
        json!(["say first"])
    );
    assert_eq!(
        (sandbox.workspace("a"), &sandbox.show("a")["live"]),
        (sandbox.workspace("b"), &json!(false))
    );
    sandbox.hostler(&["send", "a", "say no"]).exits(3).stderr_has("--fresh");
    sandbox.hostler(&["rm", "a"]).ok();
    assert!(sandbox.workspace("b").is_dir());
}

#[test]
fn reprepare_swaps_the_context_only_if_it_is_the_expected_one() {
    let sandbox = Sandbox::new();
    let profile = sandbox.scripted_profile("regional", &[]);
    sandbox.configure(&format!("{profile}\nenv = {{ REGION = '{{{{context.region}}}}' }}"));
    let (eu, us) = (r#"{"region": "eu"}"#, r#"{"region": "us"}"#);
    assert_eq!(
        sandbox
            .hostler(&["run", "-a", "regional", "-n", "s", "--context", eu, "env REGION"])
            .ok()
            .stdout,
        "REGION=eu"
    );
    sandbox.hostler(&["reprepare", "s", "--expect", us, "--context", us]).exits(3);
    sandbox.hostler(&["reprepare", "s", "--expect", eu, "--context", us]).ok();
    assert_eq!(
        sandbox.hostler(&["send", "s", "--overlay", eu, "env REGION"]).ok().stdout,
        "REGION=eu"
    );
    assert_eq!(sandbox.hostler(&["send", "s", "env REGION"]).ok().stdout, "REGION=us");
}
