//! The pull request of a session on another node.

use super::rig::{Forge, POLL};

#[test]
fn a_review_is_answered_there_and_pushed_and_merged_from_here() {
    let forge = &Forge::start("gitea");
    forge.configure(&format!("{POLL}\n{}", forge.node_profile("big")));
    forge.scripted("s", &["--on", "big"], "write a one");
    forge.teammate_pushes("main", "theirs", "x");
    let pull = forge.json(&["pr", "s", "--watch"]);

    forge.on_prompt("say two", "write a two");
    forge.comment(&pull, "reviewer", "say two");
    forge.until_pushed("hostler/s", "a", "two");
    forge.until_only_watching();

    forge.hostler(&["pr", "s", "--merge"]).ok();
    forge.status("hostler/s", "success", "green", None);
    assert_eq!(forge.until_pull("s", "state", "merged")["pull_request"]["number"], pull["number"]);
    forge.until_pushed("main", "a", "two");
    assert_eq!(forge.show("s")["node"], "big");
}
