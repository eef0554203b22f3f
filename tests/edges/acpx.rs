//! acpx, a command-line ACP client, with `hostler acp` as its agent.

use crate::rig::{Rig, each};
use crate::support::{Output, Running};

#[track_caller]
fn acpx(rig: &Rig, args: &[&str]) -> Output {
    let mut acpx = rig.command("acpx");
    acpx.args(["--agent", "hostler acp --agent scripted", "--format", "quiet", "--ttl", "60"]);
    Running::spawn(acpx.args(args)).finish()
}

#[test]
fn one_prompt_and_its_approval() {
    let rig = Rig::new();
    acpx(&rig, &["--approve-all", "exec", "ask"]).ok().stdout_has("permission: allow");
    assert_eq!(each(&rig.json(&["ls"]), "status"), ["completed"]);
}

#[test]
fn a_conversation_is_shared_with_the_cli_and_outlives_acpx() {
    let rig = Rig::new();
    acpx(&rig, &["sessions", "new"]).ok();
    acpx(&rig, &["prompt", "say one"]).ok().stdout_has("one");
    let sessions = each(&rig.json(&["ls"]), "id");
    let [session] = sessions.as_slice() else { panic!("{sessions:?}") };
    let session = session.as_str().unwrap();
    rig.hostler(&["send", session, "say two"]).ok();
    acpx(&rig, &["prompt", "recall"]).ok().stdout_has(r#"["say one", "say two"]"#);

    acpx(&rig, &["sessions", "close"]).ok();
    assert_eq!(rig.show(session)["live"], true);
    assert_eq!(rig.received("initialize").len(), 1, "the agent was started again");
}
