//! What a session says of who approves is true.

use serde_json::json;

use crate::support::{BAD_USAGE, NEEDS_A_PERSON, Rig, SESSION, assert_has, each};

const CLAUDE: [&str; 5] = [
    "--name",
    "@agentclientprotocol/claude-agent-acp",
    "--config-options",
    "--modes",
    "auto,default,acceptEdits",
];
const CODEX: [&str; 4] =
    ["--name", "@agentclientprotocol/codex-acp", "--modes", "agent,read-only,workspace-write"];

fn plan() -> String {
    let options = json!([
        {"optionId": "auto", "name": "Yes, and use auto mode", "kind": "allow_always"},
        {"optionId": "acceptEdits", "name": "Yes, and accept edits", "kind": "allow_always"},
        {"optionId": "default", "name": "Yes", "kind": "allow_once"},
        {"optionId": "plan", "name": "No", "kind": "reject_once"},
    ]);
    format!("ask {}", json!({"options": options}))
}

#[test]
fn any_option_is_chosen_by_its_id_or_label() {
    let rig = Rig::new(&[]);
    rig.run(&[], &plan()).exits(NEEDS_A_PERSON);
    let approve = |option| rig.hostler(&["approve", SESSION, "--option", option]);
    approve("nothing").exits(BAD_USAGE).stderr_has("auto, acceptEdits, default, plan");
    approve("yes, and ACCEPT edits").ok().stdout_has("Yes, and accept edits");
    rig.act("wait").ok();
    assert_eq!(rig.text(), "permission: acceptEdits");
}

#[test]
fn a_mode_that_an_approval_leads_to_is_shown_and_can_be_taken_back() {
    let rig = Rig::new(&CLAUDE);
    rig.run(&[], &format!("{}\nset mode auto", plan())).exits(NEEDS_A_PERSON);
    assert!(rig.session()["unenforced"].is_null());
    rig.hostler(&["approve", SESSION, "--always"]).ok().stdout_has("Yes, and use auto mode");
    rig.act("wait").ok();
    assert_has(&rig.session()["unenforced"], "in mode `auto` it acts without asking");
    rig.act("show").ok().stdout_has("acts without asking");

    rig.hostler(&["policy", SESSION, "ask"]).ok();

    assert_eq!(rig.reply(SESSION, "settings"), "mode=default");
    assert!(rig.session()["unenforced"].is_null());
}

#[test]
fn the_reason_for_a_denial_reaches_the_agent() {
    for (flags, method) in [(&["--steers"][..], "_session/steering"), (&[], "session/prompt")] {
        let rig = Rig::new(flags);
        rig.run(&[], "ask").exits(NEEDS_A_PERSON);
        rig.hostler(&["deny", SESSION, "--reason", " "]).exits(BAD_USAGE);
        rig.hostler(&["deny", SESSION, "--reason", "say use the other one"]).ok();
        rig.act("wait").ok();
        let told = rig.received(method).pop().unwrap();
        assert_has(&told["prompt"][0]["text"], "Run a guarded action\n\nsay use the other one");
        assert!(rig.text().contains("permission: reject"));
    }
}

#[test]
fn a_new_policy_answers_what_waits() {
    let rig = Rig::new(&[]);
    rig.run(&[], "ask").exits(NEEDS_A_PERSON);
    rig.hostler(&["policy", SESSION, "deny"]).ok();
    rig.act("wait").ok();
    assert_eq!(rig.text(), "permission: reject");
    rig.daemon().kill();
    assert_eq!(rig.session()["approve"], "deny");
}

#[test]
fn a_stricter_policy_reaches_the_turn_in_progress() {
    let rig = Rig::new(&CLAUDE);
    let script = format!("say begun.\nawait {}\nsettings", rig.file("gate"));
    rig.run(&["--detach", "--approve", "all", "--mode", "acceptEdits"], &script).ok();
    rig.until_text("begun.");

    rig.hostler(&["policy", SESSION, "ask"]).ok();

    rig.follow(SESSION).until(|event| event["mode"]["current"] == "default");
    rig.touch("gate");
    rig.act("wait").ok();
    assert_eq!(rig.turn(1)["reply"], "begun.mode=default");
}

#[test]
fn an_agent_that_keeps_its_mode_for_a_turn_carries_on_in_another() {
    let rig = Rig::new(&CODEX);
    let script = format!("settings\nawait {}\nsay .done", rig.file("gate"));
    let attached = rig.spawn(&["run", "-a", "mine", "-n", SESSION, "--approve", "all", &script]);
    rig.until_traced(|entry| entry["message"]["method"] == "session/prompt");
    rig.until_text("mode=workspace-write");

    rig.hostler(&["policy", SESSION, "deny"]).ok();

    let waiting = rig.spawn(&["wait", SESSION, "--turn", "1"]);
    rig.until_text("mode=read-only");
    rig.touch("gate");
    attached.finish().ok().stdout_has("mode=read-only.done");
    waiting.finish().ok().stdout_has("turn 2 completed");
    assert_eq!(each(&rig.session()["turns"], "status"), ["interrupted", "completed"]);
    assert_eq!(rig.turn(1)["error"]["code"], "policy_changed");
}

#[test]
fn a_mode_that_a_stricter_policy_took_back_does_not_return() {
    let rig = Rig::new(&CLAUDE);
    let asks = |args: &[&str]| {
        let reply = rig.hostler(args).ok().stdout_has("mode=").stdout;
        reply.trim_end().ends_with("mode=default")
    };
    rig.run(&["--approve", "all", "--mode", "auto"], "say hi").ok();
    assert!(!asks(&["fork", SESSION, "settings"]));
    assert!(asks(&["fork", SESSION, "--approve", "deny", "settings"]));
    assert!(!asks(&["fork", SESSION, "--approve", "deny", "--mode", "auto", "settings"]));

    rig.enqueue(SESSION, &format!("await {}", rig.file("gate")));
    rig.send(&["--detach", "--mode", "acceptEdits"], "settings").ok();
    rig.hostler(&["policy", SESSION, "ask"]).ok();
    rig.touch("gate");
    rig.act("wait").ok();
    assert_eq!(rig.turn(3)["reply"], "mode=default");

    assert!(!asks(&["send", SESSION, "--approve", "deny", "--mode", "auto", "settings"]));
    rig.act("stop").ok();
    rig.hostler(&["policy", SESSION, "deny"]).ok();
    assert!(asks(&["run", "--follow-up", SESSION, "settings"]));
}

#[test]
fn a_known_agent_is_made_to_ask_under_any_profile() {
    let by_its_name = Rig::new(&CODEX);
    let by_extends = Rig::new(&[]);
    by_extends.reconfigure("", &CODEX[2..], "extends = 'codex'");
    for rig in [by_its_name, by_extends] {
        rig.run(&["--approve", "deny"], "settings").ok().stdout_has("mode=read-only");
        assert!(rig.session()["unenforced"].is_null());
    }
}

#[test]
fn a_policy_that_cannot_be_enforced_says_so() {
    let unknown = Rig::new(&[]);
    unknown.run(&["--approve", "deny"], "say hi").ok().stderr_has("nothing makes it ask");
    unknown.act("stop").ok();
    for (policy, is_said) in [("ask", false), ("all", false), ("deny", true)] {
        assert_eq!(unknown.json(&["policy", SESSION, policy])["unenforced"].is_string(), is_said);
    }

    let wrapped = Rig::new(&["--name", "OpenCode"]);
    wrapped.run(&[], "say hi").ok().stderr_has("extends = \"opencode\"");
    wrapped.hostler(&["policy", SESSION, "all"]).ok();
    assert!(wrapped.session()["unenforced"].is_null());
}

#[test]
fn a_profile_extends_only_what_there_is() {
    let rig = Rig::new(&[]);
    rig.configure("[agents.work]\nextends = 'codx'");
    rig.run(&[], "say hi").exits(BAD_USAGE).stderr_has("did you mean `codex`?");
    rig.configure("[agents.a]\nextends = 'b'\n[agents.b]\nextends = 'a'");
    rig.run(&[], "say hi").exits(BAD_USAGE).stderr_has("extends");
    rig.configure("[agents.mine]\nextends = 'scripted'\nenv = { ACCOUNT = '~/second' }");
    let account = format!("ACCOUNT={}/second", rig.home.display());
    rig.run(&[], "env ACCOUNT").ok().stdout_has(&account);
}
