//! From ACP to the agent's own interface on the same conversation, and back.

use super::{mocked::Mocked, terminal::settle_in};
use crate::support::{SESSION, Tmux};

fn enter(tmux: &Tmux<'_>, text: &str) {
    tmux.call(&["set-buffer", "--", text]);
    tmux.call(&["paste-buffer", "-p"]);
    tmux.shows(text);
    // Gemini takes an Enter that comes faster than a person's for a newline, and gives no sign.
    std::thread::sleep(std::time::Duration::from_millis(500));
    tmux.press("Enter");
}

pub fn what_is_said_in_its_own_interface_joins_once(rig: &Mocked) {
    let sandbox = &rig.sandbox;
    settle_in(rig);
    rig.run(&[], "SAY marmalade").ok();
    let conversation = rig.session()["conversation_id"].take();
    let tmux = Tmux::start(sandbox);

    tmux.run(&format!("hostler takeover {SESSION}")).shows("SAY marmalade");
    sandbox.hostler(&["send", "--detach", SESSION, "RECALL again"]).ok();
    enter(&tmux, "RECALL");
    // OpenCode draws the brackets around it only until it has read them as Markdown.
    tmux.shows("RECALLED");
    tmux.shows(r#""SAY marmalade""#);
    assert_eq!(rig.session()["turns"][1]["status"], "queued");
    enter(&tmux, "/exit");
    tmux.shows("status=0");
    rig.act("wait").ok();

    let session = rig.session();
    assert_eq!(session["conversation_id"], conversation);
    let reply = session["turns"][1]["reply"].as_str().unwrap();
    assert!(reply.contains(r#"RECALLED ["SAY marmalade", "RECALL"]"#), "{reply}");
    assert_eq!(prompts(rig), ["SAY marmalade", "RECALL", "RECALL again"]);
    let text = sandbox.hostler(&["logs", SESSION, "--text"]).ok().stdout;
    assert_eq!(text.matches(r#"RECALLED ["SAY marmalade"]"#).count(), 1, "{text}");
    assert_eq!(text.matches("marmalade").count(), 3, "{text}");
}

pub fn prompts(rig: &Mocked) -> Vec<String> {
    let events = rig.sandbox.events(SESSION).into_iter().filter(|event| event["kind"] == "prompt");
    events.map(|event| event["text"].as_str().unwrap().trim().to_owned()).collect()
}
