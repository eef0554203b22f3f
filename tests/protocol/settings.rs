//! `--model` and `--mode`.

use serde_json::json;

use crate::support::{FAILED, Rig};

const OFFER: [&str; 4] = ["--modes", "auto,careful,plan", "--models", "small,large"];

fn are_set_again_after_every_resume(flags: &[&str]) {
    let rig = Rig::new(&[&OFFER, flags].concat());
    let chosen = "mode=careful model=large";
    rig.run(&["--mode", "careful", "--model", "large"], "settings").ok().stdout_has(chosen);
    for _ in 0..2 {
        rig.act("stop").ok();
        rig.send(&[], "settings").ok().stdout_has(chosen);
    }
    rig.send(&[], "settings").ok().stdout_has(chosen);
    let calls = rig.methods().iter().filter(|method| method.starts_with("session/set_")).count();
    assert_eq!(calls, 6, "two for each of three runs");

    rig.send(&["--mode", "plan"], "settings").ok().stdout_has("mode=plan model=large");
    let session = rig.session();
    assert_eq!(json!([session["mode"], session["model"]]), json!(["plan", "large"]));
    assert_eq!(rig.runs().len(), 3);
}

#[test]
fn they_are_set_again_after_resume() {
    are_set_again_after_every_resume(&[]);
}

#[test]
fn as_config_options_they_are_set_again_after_load() {
    are_set_again_after_every_resume(&["--config-options", "--no-resume"]);
}

#[test]
fn a_wrong_choice_lists_the_right_ones_and_is_not_kept() {
    let rig = Rig::new(&OFFER);
    rig.run(&["--model", "large"], "say one").ok();
    rig.send(&["--mode", "wild"], "say two").exits(FAILED).stderr_has("auto, careful, plan");
    rig.send(&["--model", "huge"], "say three").exits(FAILED).stderr_has("small, large");
    rig.send(&[], "settings").ok().stdout_has("mode=auto model=large");
    assert_eq!(rig.prompts(), ["say one", "settings"]);
}

#[test]
fn an_agent_with_no_choice_says_so() {
    let rig = Rig::new(&[]);
    rig.run(&["--model", "large"], "say one").exits(FAILED).stderr_has("no choice of model");
    assert!(rig.prompts().is_empty());
}

#[test]
fn a_profile_gives_defaults_and_a_wrong_one_is_only_a_notice() {
    let rig = Rig::new(&[]);
    rig.reconfigure("", &OFFER, "mode = 'careful'\nmodel = 'retired'");
    rig.run(&[], "settings").ok().stdout_has("mode=careful model=small");
    rig.send(&["--mode", "plan"], "settings").ok().stdout_has("mode=plan");
    assert_eq!(rig.notices("setting_refused").len(), 1);
}

#[test]
fn a_mode_that_the_agent_leaves_is_not_forced_back() {
    let rig = Rig::new(&OFFER);
    let left = json!({"sessionUpdate": "current_mode_update", "currentModeId": "careful"});
    rig.run(&["--mode", "plan"], &format!("update {left}")).ok();
    rig.act("stop").ok();
    rig.send(&[], "settings").ok().stdout_has("mode=careful");
}

#[test]
fn reply_text_never_chooses_the_mode() {
    let rig = Rig::new(&OFFER);
    let script = "say [MODE_UPDATE] auto\nsay [MODE_UPDATE] is what Gemini prints";
    rig.run(&["--mode", "plan"], script).ok();
    assert_eq!(rig.text(), "[MODE_UPDATE] is what Gemini prints");
    rig.act("stop").ok();
    rig.send(&[], "settings").ok().stdout_has("mode=plan");
}

#[test]
fn a_built_in_agent_gets_the_mode_in_which_it_asks() {
    let rig = Rig::new(&[]);
    let modes = ["--modes", "agent,read-only,workspace-write"];
    rig.configure(&rig.scripted_profile("codex", &modes));
    let mode_with = |flags: &[&str]| {
        let run = [&["run", "--agent", "codex"], flags, &["settings"]].concat();
        rig.hostler(&run).ok().stdout.trim().to_owned()
    };
    assert_eq!(mode_with(&[]), "mode=read-only");
    assert_eq!(mode_with(&["--approve", "edits"]), "mode=read-only");
    assert_eq!(mode_with(&["--approve", "all"]), "mode=workspace-write");
    assert_eq!(mode_with(&["--mode", "agent"]), "mode=agent");
    assert_eq!(mode_with(&["--env", "INITIAL_AGENT_MODE=agent"]), "mode=agent");
}

#[test]
fn a_mode_that_a_turn_names_is_sent_though_the_agent_left_it_unasked() {
    let rig = Rig::new(&OFFER);
    let leave = r#"update {"sessionUpdate":"current_mode_update","currentModeId":"plan"}"#;
    rig.run(&[], leave).ok();
    rig.send(&["--mode", "auto"], "settings").ok();
    assert_eq!(rig.methods().iter().filter(|method| *method == "session/set_mode").count(), 1);
}
