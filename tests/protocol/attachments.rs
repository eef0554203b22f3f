//! `--attach`, fitted to what the agent takes.

use serde_json::{Value, json};

use crate::support::{BAD_USAGE, FAILED, Rig, write_file};

fn with_files(flags: &[&str]) -> Rig {
    let rig = Rig::new(flags);
    write_file(&rig.repo.join("shot.png"), b"\x89PNG");
    write_file(&rig.repo.join("my notes.ts"), "say héllo");
    write_file(&rig.repo.join("data.bin"), b"\xff\x00\x01");
    rig
}

fn uri(rig: &Rig, name: &str) -> String {
    format!("file://{}/{name}", rig.repo.display())
}

fn blocks(rig: &Rig) -> Value {
    rig.received("session/prompt")[0]["prompt"].take()
}

#[test]
fn images_and_files_reach_an_agent_that_takes_them() {
    let rig = with_files(&["--takes", "image", "--takes", "embeddedContext"]);
    let flags = ["--attach", "shot.png", "--attach", "my notes.ts", "--attach", "data.bin"];
    rig.run(&flags, "say look").ok();

    let binary = json!({"uri": uri(&rig, "data.bin"), "mimeType": "application/octet-stream",
                        "blob": "/wAB"});
    let expected = json!([
        {"type": "text", "text": "say look"},
        {"type": "image", "mimeType": "image/png", "data": "iVBORw=="},
        {"type": "resource", "resource": {"uri": uri(&rig, "my%20notes.ts"), "text": "say héllo"}},
        {"type": "resource", "resource": binary},
    ]);
    assert_eq!(blocks(&rig), expected);
    assert_eq!(rig.events_of("prompt")[0]["attachments"].as_array().unwrap().len(), 3);
}

#[test]
fn files_become_text_and_links_for_an_agent_that_takes_nothing_else() {
    let rig = with_files(&[]);
    rig.run(&["--attach", "my notes.ts", "--attach", "data.bin"], "say look").ok();
    let blocks = blocks(&rig);
    assert_eq!(blocks[1]["text"], format!("{}:\nsay héllo", uri(&rig, "my%20notes.ts")));
    assert_eq!(blocks[2]["type"], "resource_link");
    assert_eq!(blocks[2]["uri"], uri(&rig, "data.bin"));
}

#[test]
fn an_image_is_never_silently_left_out() {
    let rig = with_files(&[]);
    rig.run(&["--attach", "shot.png"], "say look").exits(FAILED).stderr_has("does not take images");
    rig.send(&[], "say plain").ok();
    assert_eq!(rig.prompts(), ["say plain"]);
}

#[test]
fn a_file_that_is_missing_or_too_large_creates_nothing() {
    let rig = Rig::new(&[]);
    rig.run(&["--attach", "absent.png"], "hi").exits(BAD_USAGE).stderr_has("absent.png");
    std::fs::File::create(rig.repo.join("big.png")).unwrap().set_len(33 << 20).unwrap();
    rig.run(&["--attach", "big.png"], "hi").exits(BAD_USAGE).stderr_has("limit");
    assert_eq!(rig.json(&["ls"]), json!([]));
}
