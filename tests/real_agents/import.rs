//! Adopting a conversation of which Hostler has no record.

use super::{mocked::Mocked, takeover::prompts};
use crate::support::SESSION;

pub fn its_own_conversation_is_adopted(rig: &Mocked) {
    let (sandbox, agent) = (&rig.sandbox, rig.agent.name());
    // The conversation is had under another Hostler home, so only the agent knows of it.
    let mut elsewhere = sandbox.command("hostler");
    elsewhere.env("HOSTLER_HOME", sandbox.root.join("elsewhere"));
    elsewhere.args(["run", "--once", "--here", "--agent", agent, "SAY marmalade"]);
    crate::support::Running::spawn(&mut elsewhere).finish().ok();

    let listed = sandbox.json(&["import", "--agent", agent]);
    let [found] = &listed.as_array().unwrap()[..] else { panic!("{listed:#}") };
    sandbox.json(&["import", "--agent", agent, "--name", SESSION, found["id"].as_str().unwrap()]);

    assert_eq!(prompts(rig), ["SAY marmalade"]);
    rig.send(&[], "RECALL").ok().stdout_has(r#"RECALLED ["SAY marmalade"]"#);
    let text = sandbox.hostler(&["logs", SESSION, "--text"]).ok().stdout;
    assert_eq!(text.matches("marmalade").count(), 2, "{text}");
}
