//! Work that an agent begins by itself is a turn.

use serde_json::json;

use crate::support::{FAILED, NEEDS_A_PERSON, REFUSED, Rig, SESSION, count, eventually, read};

/// After a first turn that writes a file, the agent runs `commands` once the file `wake` exists.
fn waking(settings: &str, commands: &[&str]) -> Rig {
    let rig = Rig::new(&[]);
    rig.reconfigure(settings, &[], "quiet_after = '1s'");
    let commands = commands.join(" ;; ").replace("GATE", &rig.file("gate"));
    rig.run(&[], &format!("later {} {commands}\nwrite first.txt one", rig.file("wake"))).ok();
    rig.checkpointed(SESSION);
    rig
}

fn until_ended(rig: &Rig, turn: u32) -> serde_json::Value {
    rig.follow(SESSION).until(|event| event["kind"] == "turn_ended" && event["turn"] == turn)
}

const HALF_DONE: [&str; 5] =
    ["working yes", "write own.txt half", "await GATE", "write own.txt whole", "working no"];

#[test]
fn it_runs_holds_a_merge_back_and_is_checkpointed() {
    let rig = waking("", &HALF_DONE);
    rig.touch("wake");
    rig.until_text("wrote own.txt");
    let session = rig.session();
    assert_eq!(
        json!([session["status"], session["turns"][1]["origin"]]),
        json!(["running", "agent"])
    );
    assert_eq!(session["turns"][0]["origin"], "user");
    rig.act("merge").exits(REFUSED);

    rig.daemon().kill();
    assert_eq!(rig.session()["status"], "running");
    rig.enqueue(SESSION, "say queued");
    rig.touch("gate");

    rig.act("wait").ok();
    assert_eq!(rig.statuses(SESSION), ["completed"; 3]);
    let diff = rig.hostler(&["diff", SESSION, "--turn", "2"]).ok().stdout_has("+whole").stdout;
    assert!(!diff.contains("first.txt"), "{diff}");
    rig.act("merge").ok();
    assert_eq!(read(rig.repo.join("own.txt")), "whole");
}

#[test]
fn it_can_be_cancelled_and_rewound() {
    let rig = waking("", &HALF_DONE);
    rig.touch("wake");
    rig.until_text("wrote own.txt");

    rig.act("cancel").ok();

    assert_eq!(until_ended(&rig, 2)["status"], "cancelled");
    assert_eq!(rig.checkpointed(SESSION)["live"], true);
    rig.hostler(&["merge", SESSION, "--dry-run"]).ok().stderr_has("may be half done");
    rig.act("rewind").ok();
    let workspace = rig.workspace(SESSION);
    assert!(workspace.join("first.txt").exists() && !workspace.join("own.txt").exists());
}

#[test]
fn what_was_committed_before_it_began_is_not_its_work() {
    for merges in [false, true] {
        let rig = waking("", &HALF_DONE);
        let workspace = rig.workspace(SESSION);
        if merges {
            rig.commit("mine.txt", "mine");
            rig.act("merge").ok();
        } else {
            rig.sh(&workspace, "echo mine > mine.txt; git add mine.txt; git commit -m mine");
        }
        let before = rig.git_in(&workspace, &["rev-parse", "HEAD"]);
        let has_only_its_own = || {
            let diff = rig.hostler(&["diff", SESSION, "--turn", "2"]).ok().stdout;
            diff.contains("own.txt") && !diff.contains("mine.txt")
        };
        rig.touch("wake");
        rig.until_text("wrote own.txt");
        assert!(has_only_its_own());
        rig.touch("gate");
        rig.act("wait").ok();
        rig.checkpointed(SESSION);
        assert!(has_only_its_own());
        let message = rig.git_in(&workspace, &["log", "-1", "--format=%B"]);
        assert!(message.starts_with("Update ") && message.contains("\n\nlater "), "{message}");

        rig.act("rewind").ok();
        assert_eq!(rig.git_in(&workspace, &["rev-parse", "HEAD"]), before);
        assert!(workspace.join("mine.txt").exists() && !workspace.join("own.txt").exists());
    }
}

#[test]
fn an_agent_that_goes_on_after_a_cancel_loses_its_run() {
    let rig = waking("cancel_grace = '300ms'", &["working yes", "say deaf", "block GATE"]);
    rig.touch("wake");
    rig.until_text("deaf");
    let agent = rig.program();
    rig.act("cancel").ok();
    assert_eq!(until_ended(&rig, 2)["status"], "cancelled");
    agent.wait_gone();
}

#[test]
fn an_archive_or_a_removal_loses_none_of_it() {
    let rig = waking("", &HALF_DONE);
    rig.act("merge").ok();
    rig.touch("wake");
    rig.until_text("wrote own.txt");

    rig.act("rm").exits(REFUSED);
    assert_eq!(rig.session()["status"], "running");

    rig.act("archive").ok();
    rig.hostler(&["prune"]).ok();
    rig.act("restore").ok();
    assert_eq!(read(rig.workspace(SESSION).join("own.txt")), "half");
}

#[test]
fn work_that_begins_during_a_merge_keeps_it_from_landing() {
    let cases: [(&[&str], _, _); 3] = [
        (&[], "true", REFUSED),
        (&["--into", "other"], "true", REFUSED),
        (&["--fix"], "false", FAILED),
    ];
    for (flags, verdict, status) in cases {
        let rig = waking("", &HALF_DONE);
        let (latch, workspace) = (rig.latch("check"), rig.workspace(SESSION));
        rig.repo_settings(&format!("check = \"{}; {verdict}\"", latch.script()));
        rig.commit("theirs.txt", "theirs");
        rig.git(&["branch", "other"]);
        let tips = || rig.git(&["for-each-ref", "refs/heads"]);
        let (before, merging) = (tips(), rig.spawn(&[&["merge", SESSION], flags].concat()));
        latch.reached();
        rig.touch("wake");
        rig.until_text("wrote own.txt");

        latch.open();

        merging.finish().exits(status).stderr_has("went back to work by itself");
        assert_eq!((tips(), read(workspace.join("own.txt"))), (before, "half".into()));
        assert!(!workspace.join("theirs.txt").exists());
        assert_eq!(rig.json(&["ops"]), json!([]));
    }
}

#[test]
fn without_a_signal_it_ends_when_the_agent_is_quiet_and_no_call_is_open() {
    let call = |kind, status| {
        format!(
            "update {}",
            json!({"sessionUpdate": kind, "toolCallId": "c", "title": "Build", "status": status})
        )
    };
    let (begin, end) = (call("tool_call", "in_progress"), call("tool_call_update", "completed"));
    let rig = waking("", &[&begin, "sleep 2.5", &end, "say built"]);
    rig.touch("wake");
    assert_eq!(until_ended(&rig, 2)["status"], "completed");
    assert_eq!(rig.turn(2)["reply"], "built");
    assert_eq!(count(&rig.session()["turns"]), 2);
}

#[test]
fn it_is_not_idle_and_its_approvals_reach_a_person() {
    let rig = Rig::new(&[]);
    rig.reconfigure("idle_after = '1s'", &[], "");
    let work = "working yes ;; sleep 3 ;; ask ;; working no";
    let (wake, begun) = (rig.file("wake"), rig.file("begun"));
    // It begins within the prompted turn, as a goal does.
    rig.run(
        &["--detach"],
        &format!("later {wake} touch {begun} ;; sleep 0.3 ;; {work}\ntouch {wake}\nawait {begun}"),
    )
    .ok();
    rig.follow(SESSION).until_kind("approval_requested");
    rig.act("wait").exits(NEEDS_A_PERSON);
    rig.act("approve").ok();
    assert_eq!(until_ended(&rig, 2)["status"], "completed");
    eventually("the idle release", || (rig.session()["live"] == false).then_some(()));
}

#[test]
fn stray_metadata_begins_no_turn() {
    let stray = [
        json!({"sessionUpdate": "usage_update", "used": 1, "size": 2}),
        json!({"sessionUpdate": "available_commands_update", "availableCommands": []}),
        json!({"sessionUpdate": "tool_call_update", "toolCallId": "old", "status": "completed"}),
        json!({"sessionUpdate": "notice", "severity": "info", "title": "Fine"}),
        json!({"sessionUpdate": "session_info_update", "title": "The last word"}),
    ]
    .map(|update| format!("update {update}"));
    let rig = waking("", &[&["working no"], &stray.each_ref().map(String::as_str)[..]].concat());
    rig.touch("wake");
    eventually("the title", || (rig.session()["agent_title"] == "The last word").then_some(()));
    assert_eq!(rig.statuses(SESSION), ["completed"]);
}

#[test]
fn a_late_replay_begins_no_turn_and_is_not_stored_again() {
    let rig = Rig::new(&["--no-resume", "--late-replay"]);
    rig.run(&[], "say one.").ok();
    rig.act("stop").ok();
    assert_eq!(rig.reply(SESSION, "say two."), "two.");
    assert_eq!(rig.said(SESSION), ["say one.", "one.", "say two.", "two."]);
}

#[test]
fn once_waits_for_the_work_that_a_command_sets_going_within_its_timeout() {
    let goal = |rig: &Rig, work: &str| {
        let wake = rig.file("wake");
        format!(
            "/goal\nlater {wake} sleep 0.2 ;; working yes ;; {work} ;; working no\ntouch {wake}"
        )
    };
    let rig = Rig::new(&[]);
    rig.run(&["--once", "--here"], &goal(&rig, "sleep 1 ;; say met")).ok().stdout_has("met");
    assert_eq!(rig.statuses(SESSION), ["completed"; 2]);

    let rig = Rig::new(&[]);
    rig.reconfigure("cancel_grace = '300ms'", &[], "");
    rig.run(&["--once", "--timeout", "3s"], &goal(&rig, "sleep 600")).exits(124);
    assert_eq!(rig.statuses(SESSION), ["completed", "cancelled"]);
}

#[test]
fn it_does_not_make_a_turn_that_was_cut_short_a_finished_one() {
    for (ending, status, exit) in
        [("end cancelled", "cancelled", 130), ("fail -32603 no", "failed", 1)]
    {
        let rig = Rig::new(&[]);
        let later = format!("later {} working yes ;; say late ;; working no", rig.file("wake"));
        rig.run(&[], &format!("{later}\nwrite half.txt half\n{ending}")).exits(exit);
        rig.touch("wake");
        assert_eq!(until_ended(&rig, 2)["status"], "completed");

        assert_eq!(rig.checkpointed(SESSION)["status"], status);
        rig.act("wait").exits(exit).stdout_has("turn 1");
        assert_eq!(rig.git_in(&rig.workspace(SESSION), &["status", "--short"]), "?? half.txt");
    }
}
