//! Adopting conversations that the scripted agent had by itself.

use serde_json::{Value, json};

use super::profiles::terminals;
use crate::support::{Rig, write_file};

/// A conversation of one exchange, with an id that begins with `start`.
fn had(rig: &Rig, start: &str, cwd: &std::path::Path, prompt: &str) -> String {
    let id = format!("{start:0<32}");
    let lines = [("user", prompt), ("agent", "an answer")]
        .map(|(role, text)| format!("{}\n", json!({"role": role, "text": text})));
    write_file(&rig.root.join(format!("scripted/{id}.jsonl")), lines.concat());
    write_file(&rig.root.join(format!("scripted/{id}.cwd")), cwd.to_str().unwrap());
    id
}

fn refusal(rig: &Rig, args: &[&str]) -> Value {
    rig.hostler(&[&["import", "--json", "--agent"], args].concat()).error()["code"].take()
}

#[test]
fn it_lists_every_page_for_this_directory_and_leaves_nothing_running() {
    let rig = terminals("");
    let here = ["a1", "a2", "a3"].map(|start| had(&rig, start, &rig.repo, "a question"));
    had(&rig, "b1", &rig.home, "elsewhere");

    let listed = rig.json(&["import", "--agent", "acp"]);

    let ids: Vec<_> = listed.as_array().unwrap().iter().map(|entry| entry["id"].clone()).collect();
    assert_eq!(ids, here);
    rig.hostler(&["import", "--agent", "acp"]).ok().stdout_has("a question");
    assert_eq!(rig.processes_with(|words| words.contains(&"--list".to_owned())), []);
    assert_eq!(rig.json(&["ls"]), json!([]));
}

#[test]
fn an_adopted_conversation_has_its_history_once_and_goes_on() {
    let rig = terminals("");
    let id = had(&rig, "a1", &rig.repo, "a question");

    let session = rig.json(&["import", "--agent", "acp", "--name", "s", "a1"]);

    assert_eq!(session["conversation_id"], id);
    assert_eq!(rig.workspace("s"), rig.repo);
    assert_eq!(rig.said("s"), ["a question", "an answer"]);
    rig.act("export").ok().stdout_has("## Outside Hostler\n\n> a question");
    rig.act("stop").ok();
    rig.send_piped("recall").ok();
    assert_eq!(rig.said("s"), ["a question", "an answer", "recall", r#"["a question"]"#]);
    assert_eq!(rig.json(&["import", "--agent", "acp"])[0]["session"], session["id"]);
    assert_eq!(refusal(&rig, &["acp", &id]), "conversation_moved");
}

#[test]
fn of_several_imports_at_once_only_one_gets_the_conversation() {
    let rig = terminals("");
    let id = had(&rig, "a1", &rig.repo, "a question");
    rig.hostler(&["ls"]).ok();
    let imports = [(); 4].map(|()| rig.spawn(&["import", "--agent", "acp", &id]));
    let adopted = imports.map(|import| import.finish().status.success());
    assert_eq!(adopted.iter().filter(|adopted| **adopted).count(), 1);
    assert_eq!(rig.json(&["ls"]).as_array().unwrap().len(), 1);
}

#[test]
fn what_cannot_be_adopted_is_refused_and_leaves_no_session() {
    let rig = terminals("");
    for start in ["a1", "a2"] {
        had(&rig, start, &rig.repo, "a question");
    }
    assert_eq!(refusal(&rig, &["acp", "a"]), "ambiguous");
    assert_eq!(refusal(&rig, &["acp", "ff"]), "not_found");
    assert_eq!(refusal(&rig, &["scripted"]), "unsupported");
    assert_eq!(refusal(&rig, &["tui"]), "unsupported");
    let flags = ["--list", "--refuse", "session/load", "-32603 it is damaged"];
    rig.configure(&rig.scripted_profile("acp", &flags));
    assert_eq!(refusal(&rig, &["acp", "a1"]), "resume_failed");
    assert_eq!(rig.json(&["ls"]), json!([]));
}

#[test]
fn a_banner_on_the_answers_line_does_not_lose_the_list() {
    let rig = terminals("");
    let banner = r#"command = ["sh", "-c", 'printf Welcome; exec "$@"', "launcher", "#;
    rig.configure(&rig.scripted_profile("loud", &["--list"]).replace("command = [", banner));
    let id = had(&rig, "a1", &rig.repo, "a question");
    assert_eq!(rig.json(&["import", "--agent", "loud"])[0]["id"], id);
}
