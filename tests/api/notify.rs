//! Notifications, with no client attached.

use std::{
    fs,
    time::{Duration, Instant},
};

use serde_json::{Value, json};

use super::{hook::Hook, system::metric};
use crate::support::{Api, Sandbox, eventually, write_file};

fn configured(toml: &str) -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.configure(toml);
    sandbox
}

/// Returns the session's id.
fn start(sandbox: &Sandbox, name: &str, script: &str) -> String {
    sandbox.hostler(&["run", "--detach", "--name", name, script]).ok().stdout.trim().to_owned()
}

fn counted(api: &Api, outcome: &str) -> Option<f64> {
    metric(api, &format!("hostler_notifications_total{{outcome=\"{outcome}\"}}"))
}

#[test]
fn a_post_tells_of_an_approval_and_of_the_turns_end() {
    let hook = Hook::new();
    let headers = "headers = { X-Home = 'at {{env.HOME}}' }";
    let sandbox =
        configured(&format!("public_url = 'https://agents.example'\n{}{headers}", hook.entry()));
    let id = start(&sandbox, "s", "ask");
    let delivery = hook.next();
    assert_eq!(delivery.headers["x-home"], format!("at {}", sandbox.home.display()));
    assert_eq!(delivery.headers["content-type"], "application/json");
    assert_eq!(delivery.body["id"], delivery.headers["idempotency-key"]);
    let asked = delivery.accept();
    assert_eq!(
        (&asked["event"], &asked["needs_person"]),
        (&json!("approval_requested"), &json!(true))
    );
    assert_eq!(asked["link"], format!("https://agents.example/sessions/{id}"));
    assert_eq!(asked["approval"]["options"][0]["kind"], "allow_once");

    sandbox.hostler(&["approve", "s", asked["approval"]["id"].as_str().unwrap()]).ok();
    let ended = hook.next().accept();
    assert_eq!((&ended["event"], &ended["needs_person"]), (&json!("turn_ended"), &json!(false)));
    assert_eq!(ended["turn"]["reply"], "permission: allow");
    assert_ne!(ended["id"], asked["id"]);
}

#[test]
fn a_question_and_the_agents_own_turn_are_told_of() {
    let hook = Hook::new();
    let sandbox = configured(&hook.entry());
    let wake = sandbox.latch("wake");
    start(
        &sandbox,
        "s",
        &format!("later {} working yes ;; question ;; working no", wake.0.display()),
    );
    assert_eq!(hook.next().accept()["turn"]["origin"], "user");
    wake.open();
    let asked = hook.next().accept();
    let facts = json!([asked["event"], asked["needs_person"], asked["question"]["message"]]);
    assert_eq!(facts, json!(["question_asked", true, "Which database?"]));
    sandbox.hostler(&["answer", "s", "pg"]).ok();
    assert_eq!(hook.next().accept()["turn"]["origin"], "agent");
}

#[test]
fn each_entry_gets_its_own_events_whatever_another_does() {
    let (failing, urgent) = (Hook::new(), Hook::new());
    let sandbox =
        configured(&format!("{}{}events = ['needs_person']", failing.entry(), urgent.entry()));
    start(&sandbox, "s", "say fine");
    assert_eq!(failing.next().answer("500 No")["turn"]["status"], "completed");
    let script = format!("fail -32000 {}", "x".repeat(10_000));
    sandbox.hostler(&["send", "s", "--detach", &script]).ok();
    let first = urgent.next().accept();
    assert_eq!((&first["turn"]["number"], &first["turn"]["status"]), (&json!(2), &json!("failed")));
    assert!(first["turn"]["error"]["message"].as_str().unwrap().len() <= 2048);
}

#[test]
fn retries_keep_the_id_follow_no_redirect_and_come_to_an_end() {
    let (hook, elsewhere) = (Hook::new(), Hook::new());
    let sandbox = configured(&format!("{}retries = 2", hook.entry()));
    start(&sandbox, "s", "say hi");
    let first = hook.next().answer("503 Later");
    assert_eq!(hook.next().answer(&format!("307 There\r\nlocation: {}", elsewhere.url())), first);
    assert_eq!(hook.next().body, first);
    let api = Api::of(&sandbox);
    eventually("it to be given up", || counted(&api, "given_up"));
    assert_eq!(counted(&api, "failed"), Some(3.0));
    assert!(hook.is_quiet() && elsewhere.is_quiet());
}

#[test]
fn retry_after_holds_back_later_notifications_too_and_outlasts_the_daemon() {
    let hook = Hook::new();
    let sandbox = configured(&hook.entry());
    start(&sandbox, "s", "say one");
    let refused = hook.next();
    let refused_at = Instant::now();
    refused.answer("429 Slow down\r\nretry-after: 5");
    let api = Api::of(&sandbox);
    eventually("the refusal's record", || counted(&api, "failed"));
    sandbox.daemon().kill();
    sandbox.reply("s", "say two");

    let next = hook.next();
    // Stored times are in whole milliseconds.
    assert!(refused_at.elapsed() >= Duration::from_millis(4999));
    let replies = [next.accept(), hook.next().accept()].map(|body| body["turn"]["reply"].clone());
    assert_eq!(replies, ["one", "two"]);
}

#[test]
fn a_killed_daemon_repeats_what_was_not_accepted_and_nothing_else() {
    let hook = Hook::new();
    let sandbox = configured(&hook.entry());
    start(&sandbox, "s", "say one");
    let unanswered = hook.next();
    sandbox.daemon().kill();
    let api = Api::of(&sandbox);
    assert_eq!(hook.next().accept(), unanswered.body);
    eventually("the delivery's record", || counted(&api, "sent"));

    // This turn ends while there is no daemon.
    let [go, done] = ["go", "done"].map(|name| sandbox.root.join(name));
    let script = format!("say two\nawait {}\ntouch {}", go.display(), done.display());
    sandbox.hostler(&["send", "s", "--detach", &script]).ok();
    sandbox.follow("s").until_text("two");
    sandbox.daemon().kill();
    write_file(&go, "");
    eventually("the turn's end", || done.exists().then_some(()));
    Api::of(&sandbox);
    assert_eq!(hook.next().accept()["turn"]["number"], 2);
}

#[test]
fn a_try_that_a_crash_cuts_short_counts() {
    let hook = Hook::new();
    let sandbox = configured(&format!("{}retries = 1", hook.entry()));
    start(&sandbox, "s", "say hi");
    for _ in 0..2 {
        let _unanswered = hook.next();
        sandbox.daemon().kill();
        Api::of(&sandbox);
    }
    let api = Api::of(&sandbox);
    eventually("it to be given up", || counted(&api, "given_up"));
    assert!(hook.is_quiet());
}

#[test]
fn run_once_notifies_before_its_daemon_exits() {
    let sandbox = configured("[[notify]]\ncommand = ['sh', '-c', 'sleep 1; cat > ~/got']");
    sandbox.hostler(&["run", "--once", "say hi"]).ok();
    sandbox.hostler(&["daemon", "status"]).exits(3);
    let got: Value = serde_json::from_slice(&fs::read(sandbox.home.join("got")).unwrap()).unwrap();
    assert_eq!(got["turn"]["reply"], "hi");
}

#[test]
fn a_command_is_retried_and_gets_an_agents_words_only_as_input() {
    let sandbox = configured("[[notify]]\ncommand = ['sh', '~/hook.sh', 'fixed']");
    // Each event fails once, and is then kept.
    let script = r#"cd; mkdir "$HOSTLER_NOTIFY_ID" && exit 1
        { echo "arguments: $*"; env; } > "$HOSTLER_NOTIFY_EVENT.env"; cat > "$HOSTLER_NOTIFY_EVENT""#;
    write_file(&sandbox.home.join("hook.sh"), script);
    let hostile = r#"HOSTILE'"; $(mkdir ~/owned) `mkdir ~/owned` {{env.HOME}} <!channel> \"#;
    let ask = json!({"toolCall": {"title": hostile}});
    start(&sandbox, "s", &format!("ask {ask}\nsay {hostile}"));
    let receive = |event: &str| {
        let body: Value = eventually(event, || {
            serde_json::from_slice(&fs::read(sandbox.home.join(event)).ok()?).ok()
        });
        let env = fs::read_to_string(sandbox.home.join(format!("{event}.env"))).unwrap();
        assert!(env.starts_with("arguments: fixed\n"), "{env}");
        assert!(env.contains(&format!("HOSTLER_NOTIFY_LINK={}\n", body["link"].as_str().unwrap())));
        assert!(!format!("{env}{}{}", body["text"], body["message"]).contains("HOSTILE"));
        body
    };
    assert_eq!(receive("approval_requested")["approval"]["title"], hostile);
    sandbox.hostler(&["approve", "s"]).ok();
    assert!(receive("turn_ended")["turn"]["reply"].as_str().unwrap().ends_with(hostile));
    assert!(!sandbox.home.join("owned").exists());
    assert_eq!(counted(&Api::of(&sandbox), "failed"), Some(2.0));
}
