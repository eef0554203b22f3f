//! An agent's other settings, further directories and added instructions.

use serde_json::json;

use crate::support::{Api, BAD_USAGE, Rig, SESSION, column};

const OFFERS: [&str; 7] = [
    "--config-options",
    "--models",
    "a,b",
    "--option",
    "effort=high,low",
    "--option",
    "fast=off,on",
];

#[test]
fn a_setting_is_kept_through_a_stop_and_a_kill() {
    let rig = Rig::new(&OFFERS);
    rig.run(&["--set", "effort=low"], "settings").ok().stdout_has("effort=low fast=off");
    rig.send(&["--set", "fast=true"], "settings").ok().stdout_has("effort=low fast=on");
    rig.act("stop").ok();
    rig.daemon().kill();
    assert_eq!(rig.reply(SESSION, "settings"), "model=a effort=low fast=on");
    assert_eq!(rig.session()["settings"], json!({"model": "a", "effort": "low", "fast": "on"}));
    rig.act("show").ok().stdout_has("effort=low");
}

#[test]
fn what_is_not_offered_is_refused_with_what_is() {
    let rig = Rig::new(&OFFERS);
    rig.run(&[], "say hi").ok();
    let refused = |setting| {
        let output = rig.send(&["--set", setting], "say never");
        assert!(!output.status.success(), "{output}");
        output
    };
    refused("efort=low").stderr_has("did you mean `effort`?");
    refused("effort=most").stderr_has("high, low");
    refused("effort").exits(BAD_USAGE);
    assert_eq!(rig.reply(SESSION, "settings"), "model=a effort=high fast=off");
    assert_eq!(rig.prompts().len(), 2);
}

#[test]
fn a_setting_that_a_command_changes_is_kept() {
    let rig = Rig::new(&OFFERS);
    rig.run(&[], "set model b").ok();
    rig.send(&[], "/effort low").ok();
    rig.act("stop").ok();
    assert_eq!(rig.reply(SESSION, "settings"), "model=b effort=low fast=off");
}

#[test]
fn a_hand_off_keeps_the_settings_that_the_next_agent_has() {
    let rig = Rig::new(&[]);
    let other = ["--config-options", "--option", "reasoning_effort=high,low"];
    rig.reconfigure("", &OFFERS, &rig.scripted_profile("other", &other));
    rig.run(&["--set", "effort=low", "--set", "fast=on", "--model", "b"], "say hi").ok();
    let sent = rig.hostler(&["handoff", SESSION, "--agent", "other", "settings"]).ok();
    sent.stdout_has("reasoning_effort=low").stderr_has("fast was not set");

    rig.hostler(&["handoff", SESSION, "--agent", "scripted", "say hi"]).ok();
    assert_eq!(rig.notices("setting_refused").len(), 2);
    assert_eq!(rig.events_of("settings").pop().unwrap()["settings"], json!([]));
}

#[test]
fn a_profile_has_settings_of_its_own() {
    let rig = Rig::new(&[]);
    rig.reconfigure("", &OFFERS, "settings = { effort = 'low', fast = true }");
    rig.run(&[], "settings").ok().stdout_has("effort=low fast=on");
    rig.send(&["--set", "effort=high"], "settings").ok().stdout_has("effort=high fast=on");
}

#[test]
fn directories_and_instructions_are_given_to_every_run() {
    let rig = Rig::new(&["--offers", "additionalDirectories", "--offers", "systemPrompt"]);
    rig.run(&["--add-dir", "../missing"], "say no").exits(BAD_USAGE).stderr_has("missing");
    rig.run(&["--add-dir", "../home", "--instructions", "Be brief."], "say one").ok();
    rig.send(&["-C", &rig.file("bin"), "--add-dir", "."], "say two")
        .ok()
        .stderr_has("is restarted");
    rig.send(&[], "say three").ok();

    let (new, resumed) = (rig.received("session/new"), rig.received("session/resume"));
    assert_eq!((new.len(), resumed.len()), (1, 1));
    assert_eq!(new[0]["additionalDirectories"], json!([rig.home]));
    assert_eq!(resumed[0]["additionalDirectories"], json!([rig.bin, rig.home]));
    for opened in [&new[0], &resumed[0]] {
        assert_eq!(column(&opened["systemPrompt"]["content"], "text"), ["Be brief."]);
    }
    assert_eq!(rig.last_prompt(), "say three");
}

#[test]
fn an_agent_that_takes_neither_gets_the_instructions_with_its_first_prompt() {
    let rig = Rig::new(&[]);
    let run = rig.run(&["--add-dir", "../home", "--instructions", "Be brief."], "say one").ok();
    run.stderr_has("the further directories are left out");
    assert!(rig.last_prompt().contains("Be brief."));
    rig.send(&[], "say two").ok();
    assert_eq!(rig.last_prompt(), "say two");
}

#[test]
fn a_run_cannot_change_what_its_session_was_given() {
    let rig = Rig::new(&OFFERS);
    let said = rig.run(&["--instructions", "Be brief."], "env HOSTLER_CREDENTIAL").ok().stdout;
    let run = Api::of(&rig).with_token(said.split_once("CREDENTIAL=").unwrap().1.trim());
    for (field, value) in [
        ("instructions", json!("")),
        ("settings", json!({"mode": "any"})),
        ("add_dirs", json!([rig.home])),
    ] {
        run.post("/v1/sessions/s/turns", &json!({"prompt": "say hi", field: value})).expect(403);
    }
    run.post("/v1/sessions/s/turns", &json!({"prompt": "say hi"})).expect(200);
}
