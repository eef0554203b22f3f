//! `takeover`, with the scripted terminal as the scripted agent's interface.

use super::profiles::terminals;
use crate::support::{Api, Tmux, read, write_file};

fn take_over<'a>(tmux: &'a Tmux<'a>) -> &'a Tmux<'a> {
    tmux.run("hostler takeover s").shows("scripted terminal")
}

fn leave(tmux: &Tmux<'_>) {
    tmux.write("exit 0").press("Enter").shows("status=0");
}

#[test]
fn the_queue_is_held_and_what_was_said_joins_the_transcript_once() {
    let rig = terminals("");
    rig.run_piped("acp", "say one").ok();
    let (agent, tmux) = (rig.program(), Tmux::start(&rig));

    take_over(&tmux);
    assert!(!agent.is_alive(), "two programs have the conversation");
    rig.enqueue("s", "recall");
    tmux.write("by hand").press("Enter").shows("got 7 bytes");
    let session = rig.show("s");
    assert_eq!(session["blocked"]["code"], "taken_over", "{session:#}");
    assert_eq!(session["turns"][1]["status"], "queued");
    leave(&tmux);
    rig.act("wait").ok();
    rig.act("stop").ok();
    rig.send_piped("say two").ok();

    let recalled = r#"["say one", "by hand"]"#;
    let said = ["say one", "one", "by hand", "got 7 bytes", "recall", recalled, "say two", "two"];
    assert_eq!(rig.said("s"), said);
}

#[test]
fn each_takeover_adds_only_its_own_even_if_prompts_repeat() {
    let rig = terminals("");
    rig.run_piped("acp", "say one").ok();
    let tmux = Tmux::start(&rig);
    for _ in 0..2 {
        leave(take_over(&tmux).write("say one").press("Enter").shows("got 7 bytes"));
        tmux.run("true").shows("status=0");
    }
    leave(take_over(&tmux));

    let said = ["say one", "one", "say one", "got 7 bytes", "say one", "got 7 bytes"];
    assert_eq!(rig.said("s"), said);
    assert_eq!(rig.show("s")["runtime"], "acp");
}

#[test]
fn it_waits_for_the_turn_and_outlives_a_detach_and_the_daemon() {
    let rig = terminals("");
    let gate = rig.root.join("gate");
    rig.begin("acp", "s", &format!("say held\nawait {}", gate.display()));
    rig.until_text("held");
    let tmux = Tmux::start(&rig);

    tmux.run("hostler takeover s").shows("waiting for the turn");
    write_file(&gate, "");
    tmux.shows("scripted terminal").press("C-]").shows("still held").shows("status=0");
    rig.enqueue("s", "say queued");
    rig.daemon().kill();
    assert_eq!(rig.show("s")["blocked"]["code"], "taken_over");
    tmux.run("hostler attach s").shows("scripted terminal");
    leave(tmux.write("by hand").press("Enter").shows("got 7 bytes"));
    rig.act("wait").ok();

    assert_eq!(rig.show("s")["turns"][0]["status"], "completed");
    assert_eq!(rig.said("s")[2..], ["by hand", "got 7 bytes", "say queued", "queued"]);
}

#[test]
fn it_waits_for_a_turn_that_the_agent_began_and_for_its_question() {
    let rig = terminals("");
    let own_work = "working yes ;; question ;; write own.txt whole ;; working no";
    rig.run_piped("acp", &format!("later {} {own_work}\nsay one", rig.file("wake"))).ok();
    rig.touch("wake");
    rig.follow("s").until(|event| event["kind"] == "question_asked");
    let tmux = Tmux::start(&rig);

    tmux.run("hostler takeover s").shows("waiting for the turn");
    rig.hostler(&["answer", "s", "pg"]).ok();
    leave(tmux.shows("scripted terminal"));

    assert_eq!(rig.statuses("s"), ["completed"; 2]);
    assert_eq!(read(rig.workspace("s").join("own.txt")), "whole");
}

#[test]
fn a_stop_stands_and_the_next_turn_catches_up() {
    let rig = terminals("");
    rig.run_piped("acp", "say one").ok();
    let tmux = Tmux::start(&rig);
    take_over(&tmux).write("by hand").press("Enter").shows("got 7 bytes");

    rig.act("stop").ok();
    tmux.shows("status=0");
    assert_eq!(rig.runs().len(), 2);

    rig.send_piped("say two").ok();
    assert_eq!(rig.said("s"), ["say one", "one", "by hand", "got 7 bytes", "say two", "two"]);
}

#[test]
fn an_interface_that_fails_says_why_and_releases_the_queue() {
    let rig = terminals("");
    let profile = rig.scripted_profile("broken", &[]);
    rig.configure(&format!("{profile}takeover = ['sh', '-c', 'echo no such flag; exit 2']"));
    rig.run_piped("broken", "say one").ok();

    Api::of(&rig).send("POST", "/v1/sessions/s/takeover", b"{}");

    let notice = rig.follow("s").until(|event| event["code"] == "takeover_failed");
    assert_eq!(notice["message"], "the program exited with status 2: no such flag");
    rig.send_piped("say two").ok();
    assert_eq!(rig.said("s"), ["say one", "one", "say two", "two"]);
}

#[test]
fn a_refusal_says_why_and_leaves_the_run_alone() {
    for (agent, why) in [("scripted", "no interface of its own"), ("tui", "in a terminal already")]
    {
        let rig = terminals("");
        rig.run_piped(agent, "say one").ok();
        let program = rig.program();
        Tmux::start(&rig).run("hostler takeover s").shows(why).shows("status=3");
        rig.send_piped("say two").ok();
        assert_eq!(rig.program(), program);
    }
}
