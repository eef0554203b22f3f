//! acpx, a command-line ACP client, with `hostler acp` as its agent.

use crate::support::{Output, Running, Sandbox, each};

#[track_caller]
fn acpx(sandbox: &Sandbox, args: &[&str]) -> Output {
    let mut acpx = sandbox.command("acpx");
    acpx.args(["--agent", "hostler acp --agent scripted", "--format", "quiet", "--ttl", "60"]);
    Running::spawn(acpx.args(args)).finish()
}

#[test]
fn one_prompt_and_its_approval() {
    let sandbox = Sandbox::with_clients();
    acpx(&sandbox, &["--approve-all", "exec", "ask"]).ok().stdout_has("permission: allow");
    assert_eq!(each(&sandbox.json(&["ls"]), "status"), ["completed"]);
}

#[test]
fn a_conversation_is_shared_with_the_cli_and_outlives_acpx() {
    let sandbox = Sandbox::with_clients();
    acpx(&sandbox, &["sessions", "new"]).ok();
    acpx(&sandbox, &["prompt", "say one"]).ok().stdout_has("one");
    let sessions = each(&sandbox.json(&["ls"]), "id");
    let [session] = sessions.as_slice() else { panic!("{sessions:?}") };
    let session = session.as_str().unwrap();
    sandbox.hostler(&["send", session, "say two"]).ok();
    acpx(&sandbox, &["prompt", "recall"]).ok().stdout_has(r#"["say one", "say two"]"#);

    acpx(&sandbox, &["sessions", "close"]).ok();
    assert_eq!(sandbox.show(session)["live"], true);
    assert_eq!(sandbox.received("initialize").len(), 1, "the agent was started again");
}
