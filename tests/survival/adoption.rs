//! A turn goes on in the same agent process when the daemon is killed, restarted or upgraded.

use std::fs;

use crate::support::{Events, HOSTLER, Sandbox, assert_same_transcript, copy_program};

/// Runs `scenario` once for each way of losing the daemon, which it gets as a function.
pub fn for_each_loss(scenario: impl Fn(&Sandbox, &dyn Fn())) {
    let sandbox = Sandbox::quick("");
    eprintln!("with kill -9");
    scenario(&sandbox, &|| sandbox.daemon().kill());

    let sandbox = Sandbox::quick("");
    let restart = |sandbox: &Sandbox| {
        let old = sandbox.daemon();
        sandbox.hostler(&["daemon", "restart"]).ok();
        assert!(!old.is_alive());
    };
    eprintln!("with `daemon restart`");
    scenario(&sandbox, &|| restart(&sandbox));

    let sandbox = Sandbox::quick("");
    let install = || {
        let next = sandbox.bin.join("hostler.next");
        copy_program(HOSTLER, &next);
        fs::rename(next, sandbox.bin.join("hostler")).unwrap();
    };
    install();
    eprintln!("with a replaced binary");
    scenario(&sandbox, &|| {
        install();
        restart(&sandbox);
    });
}

#[test]
fn a_turn_goes_on_with_no_event_lost_or_repeated() {
    for_each_loss(|sandbox, lose_daemon| {
        let [lost, written, back] = ["lost", "written", "back"].map(|name| sandbox.latch(name));
        let count = |to| format!("while [ $i -lt {to} ]; do echo $i; i=$((i + 1)); done");
        let steps =
            [count(3000), lost.script(), count(6000), written.open_command(), back.script()];
        let script = format!("i=0; {}; {}", steps.join("; "), count(9000));
        let mut attached = sandbox.spawn(&["run", "--here", "-a", "shell", "-n", "s", &script]);
        attached.line();
        let mut follower = sandbox.follow("s");
        follower.until_text("0\n");
        let tree = sandbox.tree("s");

        lose_daemon();
        lost.open();
        written.until_open();
        assert_eq!(sandbox.show("s")["status"], "running");
        back.open();

        let expected: String = (0..9000).map(|number| format!("{number}\n")).collect();
        assert_eq!(attached.finish().ok().stdout, expected);
        follower.until_kind("checkpoint");
        assert_eq!(follower.text(), expected);
        assert_same_transcript(&follower.seen, &sandbox.events("s"));
        assert_eq!(sandbox.tree("s"), tree);
    });
}

#[test]
fn a_turn_that_ends_while_no_daemon_runs_is_completed() {
    let sandbox = Sandbox::quick("");
    let (latch, answered) = (sandbox.latch("latch"), sandbox.latch("answered"));
    // The job outlives the command, so it can tell when the agent has seen that end.
    let tell = format!("while [ -e /proc/$$ ]; do sleep 0.02; done; {}", answered.open_command());
    sandbox.begin("shell", "s", &format!("({tell}) & echo held; {}; echo done", latch.script()));
    sandbox.follow("s").until_text("held");

    sandbox.daemon().kill();
    latch.open();
    answered.until_open();

    sandbox.hostler(&["wait", "s"]).ok();
    assert_eq!(sandbox.text("s"), "held\ndone\n");
}

#[test]
fn a_flood_of_output_survives_kill_after_kill() {
    const CHUNKS: usize = 60_000;
    let sandbox = Sandbox::quick("");
    // Large enough for the spool to be freed on the way.
    sandbox.begin("scripted", "s", &format!("stream {CHUNKS} 100"));
    for _ in 0..5 {
        let cursor = sandbox.show("s")["last_seq"].to_string();
        let mut events =
            Events::new(sandbox.spawn(&["logs", "s", "-f", "--json", "--after", &cursor]));
        if sandbox.statuses("s") != ["completed"] {
            events.until(|event| event["kind"] == "text" || event["kind"] == "turn_ended");
        }
        sandbox.daemon().kill();
    }

    sandbox.hostler(&["wait", "s"]).ok();
    let expected: String =
        (0..CHUNKS).map(|index| format!("{:x<99}\n", format!("{index} "))).collect();
    assert!(sandbox.text("s") == expected, "the text is not what the agent sent");
}

#[test]
fn an_approval_can_be_answered_and_queued_prompts_run_once() {
    for_each_loss(|sandbox, lose_daemon| {
        sandbox.begin("scripted", "s", "ask");
        let request = sandbox.follow("s").until_kind("approval_requested");
        sandbox.enqueue("s", "say  two");
        sandbox.enqueue("s", "say  three");
        let tree = sandbox.tree("s");

        lose_daemon();
        assert_eq!(sandbox.show("s")["pending"][0]["id"], request["id"]);
        sandbox.hostler(&["approve", "s"]).ok();
        lose_daemon();

        sandbox.hostler(&["wait", "s"]).ok();
        assert_eq!(sandbox.text("s"), "permission: allow two three");
        assert_eq!(sandbox.prompts(), ["ask", "say  two", "say  three"]);
        let trace = sandbox.trace();
        assert_eq!(trace.iter().filter(|entry| entry["message"]["result"].is_object()).count(), 1);
        assert_eq!(sandbox.tree("s"), tree);
    });
}

#[test]
fn an_idle_run_is_adopted_and_its_credential_is_valid_again() {
    for_each_loss(|sandbox, lose_daemon| {
        sandbox.complete("shell", "s", "true");
        let tree = sandbox.tree("s");

        lose_daemon();

        let own = sandbox.reply("s", r#"hostler path "$HOSTLER_SESSION""#);
        assert_eq!(own, sandbox.repo.to_str().unwrap());
        // Refused, so it was the run's credential that the call carried.
        let restart = sandbox.reply("s", "hostler daemon stop --json; true");
        assert!(restart.contains("forbidden"), "{restart}");
        assert_eq!(sandbox.tree("s"), tree);
    });
}

#[test]
fn a_cancel_in_progress_is_carried_through() {
    for_each_loss(|sandbox, lose_daemon| {
        sandbox.configure_quick("cancel_grace = '1s'");
        sandbox.begin("scripted", "s", "hang");
        sandbox.follow("s").until_text("hanging");
        sandbox.hostler(&["send", "s", "--interrupt", "--detach", "say next"]).ok();

        lose_daemon();

        sandbox.hostler(&["wait", "s"]).ok();
        assert_eq!(sandbox.statuses("s"), ["cancelled", "completed"]);
        assert_eq!(sandbox.prompts(), ["hang", "say next"]);
    });
}

#[test]
fn a_daemon_whose_binary_is_gone_still_starts_runs() {
    let sandbox = Sandbox::quick("");
    let binary = sandbox.bin.join("hostler");
    copy_program(HOSTLER, &binary);
    sandbox.json(&["ls"]);

    fs::remove_file(binary).unwrap();
    sandbox.install("hostler", HOSTLER.as_ref());

    assert_eq!(sandbox.complete("shell", "s", "echo up"), "up\n");
}

#[test]
fn a_turn_whose_overlay_was_lost_in_a_crash_fails_and_is_not_delivered() {
    let sandbox = Sandbox::new();
    let profile = sandbox.scripted_profile("lender", &[]);
    let lends = "env = { TOKEN = '{{context.token}}' }";
    sandbox.configure_quick(&format!("max_running = 1\n{profile}{lends}"));
    sandbox.complete("lender", "s", "say one");
    let (_, latch) = sandbox.begin_held("ahead");
    let send = sandbox.spawn(&["send", "s", "-d", "--overlay", r#"{"token":"lent"}"#, "env TOKEN"]);
    sandbox.follow("s").until(|event| event["kind"] == "turn_queued" && event["turn"] == 2);

    drop(send);
    sandbox.daemon().kill();
    latch.open();

    assert_eq!(sandbox.hostler(&["wait", "s", "--json"]).exits(1).error()["code"], "overlay_lost");
    assert_eq!(sandbox.prompts(), ["say one"]);
    assert_eq!(sandbox.reply("s", "env TOKEN"), "TOKEN is unset");
}

#[test]
fn an_overlay_that_reached_its_run_survives_a_crash_and_serves_one_turn() {
    let sandbox = Sandbox::quick("[agents.shell]\nenv = { TOKEN = '{{context.token}}' }");
    sandbox.complete("shell", "s", "true");
    let latch = sandbox.latch("latch");
    let script = format!("echo held; {}; echo \"[$TOKEN]\"", latch.script());
    sandbox.hostler(&["send", "s", "-d", "--overlay", r#"{"token":"lent"}"#, &script]).ok();
    sandbox.follow("s").until_text("held");

    sandbox.daemon().kill();
    latch.open();

    assert_eq!(sandbox.reply("s", r#"echo "[$TOKEN]""#), "[]");
    assert_eq!(sandbox.text("s"), "held\n[lent]\n[]\n");
}
