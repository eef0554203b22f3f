//! Names, dismissals and review comments, and what a listing says of a session that waits.

use serde_json::{Value, json};

use crate::support::{Api, BAD_USAGE, NEEDS_A_PERSON, REFUSED, Sandbox, column, eventually};

#[test]
fn a_renamed_session_keeps_its_run_its_branch_and_those_that_wait_for_it() {
    let sandbox = Sandbox::new();
    let dir = sandbox.worked_with("old", &[], "write a.txt one");
    sandbox.worked_with("twin", &[], "write a.txt two");
    sandbox.hostler(&["run", "-n", "next", "--needs", "old", "say next"]).ok();
    sandbox.hostler(&["rename", "old", "TWIN"]).exits(REFUSED).stderr_has("taken");
    let id = sandbox.show("twin")["id"].as_str().unwrap().to_owned();
    sandbox.hostler(&["rename", "old", &id]).exits(REFUSED).stderr_has("another session's id");
    sandbox.hostler(&["rename", "old", "no/slash"]).exits(BAD_USAGE);
    sandbox.hostler(&["rename", "old", "new"]).ok().stdout_has("old is now new");

    sandbox.hostler(&["retry", "new"]).exits(REFUSED).stderr_has("hostler send new");
    eventually("the overlap", || {
        (column(&sandbox.show("twin")["overlaps"], "name") == ["new"]).then_some(())
    });
    sandbox.daemon().kill();
    assert_eq!(column(&sandbox.show("next")["needs"], "name"), ["new"]);
    sandbox.hostler(&["usage", "--by", "session"]).ok().stdout_has("new");
    assert_ne!(sandbox.worked_with("old", &[], "write b.txt one"), dir);
    sandbox.works_on("new", "write c.txt one");
    assert_eq!(
        (sandbox.workspace("new"), sandbox.show("new")["runs"].as_array().unwrap().len()),
        (dir, 1)
    );
    sandbox.hostler(&["merge", "new"]).ok();
    sandbox.hostler(&["wait", "next"]).ok();
}

#[test]
fn a_dismissal_lasts_until_the_next_turn_and_hides_no_approval() {
    let sandbox = Sandbox::new();
    sandbox.hostler(&["run", "-n", "s", "fail -32000 broken"]).exits(1);
    sandbox.hostler(&["dismiss", "s"]).ok();
    sandbox.daemon().kill();
    sandbox.hostler(&["stop", "s"]).ok();
    assert!(sandbox.needing_me().is_empty() && sandbox.show("s")["dismissed"] == true);
    sandbox.hostler(&["dismiss", "s", "--undo"]).ok();
    assert_eq!(sandbox.needing_me(), ["s"]);

    sandbox.hostler(&["dismiss", "s"]).ok();
    let asked = sandbox.hostler(&["send", "s", "ask\nfail -32000 again"]).exits(NEEDS_A_PERSON);
    assert!(
        asked.stderr.contains("waiting: `s` asks") && !asked.stderr.contains("error"),
        "{}",
        asked.stderr
    );
    sandbox.hostler(&["dismiss", "s"]).ok().stdout_has("still waits");
    assert_eq!(sandbox.needing_me(), ["s"]);
    sandbox.hostler(&["approve", "s"]).ok();
    sandbox.hostler(&["wait", "s"]).exits(1);
    assert_eq!(sandbox.needing_me(), ["s"]);
}

#[test]
fn review_comments_survive_a_kill_and_are_sent_once() {
    let sandbox = Sandbox::new();
    sandbox.worked_with("s", &[], "sh printf 'one\\ntwo\\none\\n' > a.txt");
    sandbox
        .hostler(&["review", "s", "--add", "a.txt:9", "x"])
        .exits(4)
        .stderr_has("does not show line 9");
    sandbox.hostler(&["review", "s", "--add", "a.txt:1", " "]).exits(BAD_USAGE);
    sandbox
        .hostler(&[
            "review",
            "s",
            "--add",
            "a.txt:3",
            "- why again?",
            "--add",
            "a.txt:1",
            "Fine",
            "--add",
            "a.txt:2",
            "No",
        ])
        .ok();
    sandbox.daemon().kill();
    let comments = sandbox.json(&["review", "s"]);
    assert_eq!(comments[0]["line"]["before"], json!(["one", "two"]));
    sandbox.hostler(&["review", "s", "--delete", comments[2]["id"].as_str().unwrap()]).ok();
    assert_eq!(sandbox.show("s")["review_comments"]["count"], 2);

    let api = Api::of(&sandbox);
    let send =
        |key: usize| api.post("/v1/sessions/s/review", &json!({"key": key.to_string()})).status;
    let statuses: Vec<_> = std::thread::scope(|scope| {
        let senders: Vec<_> = (0..8).map(|key| scope.spawn(move || send(key))).collect();
        senders.into_iter().map(|sender| sender.join().unwrap()).collect()
    });
    assert_eq!(statuses.iter().filter(|status| **status == 409).count(), 7, "{statuses:?}");
    assert_eq!(send(statuses.iter().position(|status| *status == 200).unwrap()), 200);
    sandbox.hostler(&["wait", "s"]).ok();
    let prompt = "Please address these review comments.\n\na.txt:1\n> one\nFine\n\na.txt:3\n> one\n- why again?";
    assert_eq!(sandbox.last_prompt(), prompt);
    let session = sandbox.show("s");
    assert_eq!(
        (session["turns"].as_array().unwrap().len(), &session["review_comments"]),
        (2, &Value::Null)
    );
}

#[test]
fn comments_are_never_given_to_a_shell() {
    let sandbox = Sandbox::new();
    let dir = sandbox.worked("s", "echo one > a.txt");
    let review = ["review", "s", "--add", "a.txt:1", "echo > ran", "--send"];
    sandbox.hostler(&review).exits(REFUSED).stderr_has("as commands");
    assert!(!dir.join("ran").exists() && sandbox.show("s")["review_comments"]["count"] == 1);
}

#[test]
fn a_turn_that_gave_up_or_followed_the_merge_awaits_a_reply() {
    let sandbox = Sandbox::new();
    let awaits = || sandbox.checkpointed("s")["awaits_reply"] == true;
    sandbox.worked_with("s", &[], "write a.txt one");
    sandbox.hostler(&["send", "s", "end cancelled"]).exits(130);
    assert!(awaits());
    sandbox.enqueue("s", "say working\nsleep 600");
    sandbox.follow("s").until_text("working");
    sandbox.hostler(&["cancel", "s"]).ok();
    assert!(!awaits());
    sandbox.works_on("s", "say done");
    sandbox.hostler(&["merge", "s"]).ok();
    assert!(!awaits());
    sandbox.works_on("s", "say which one do you mean?");
    assert!(awaits());
}

#[test]
fn a_draft_starts_from_its_target_as_that_is_then_unless_it_names_a_base() {
    let sandbox = Sandbox::new();
    let first = sandbox.main_tip();
    for (name, flags) in [("plain", &[][..]), ("pinned", &["--base", &first]), ("edited", &[])] {
        sandbox
            .hostler(&[&["run", "-a", "shell", "--draft", "-n", name, "ls"], flags].concat())
            .ok();
    }
    sandbox
        .sh(&sandbox.workspace("edited"), "echo mine > mine && git add . && git commit -qm Mine");
    sandbox.commit("later", "x");
    assert_eq!(sandbox.show("plain")["draft"], true);
    for (name, files) in [
        ("plain", "README.md\nlater\n"),
        ("pinned", "README.md\n"),
        ("edited", "README.md\nmine\n"),
    ] {
        assert_eq!(sandbox.hostler(&["start", "--follow", name]).ok().stdout, files);
    }
    sandbox.commit("latest", "x");
    assert_eq!(sandbox.works_on("plain", "ls"), "README.md\nlater\n");
    assert!(sandbox.changed(&["plain"]).is_empty() && !sandbox.has_landed("plain"));
}

#[test]
fn a_draft_whose_need_has_landed_still_catches_up_when_it_starts() {
    let sandbox = Sandbox::new();
    sandbox.worked("api", "echo > api");
    sandbox.hostler(&["run", "-a", "shell", "--draft", "--needs", "api", "-n", "s", "ls"]).ok();
    sandbox.hostler(&["merge", "api"]).ok();
    eventually("its release", || (sandbox.show("s")["needs"] == json!([])).then_some(()));
    sandbox.commit("later", "x");
    assert_eq!(sandbox.hostler(&["start", "--follow", "s"]).ok().stdout, "README.md\napi\nlater\n");
}

#[test]
fn a_catch_up_that_was_cut_short_is_no_merge() {
    let sandbox = Sandbox::new();
    sandbox.hostler(&["run", "-a", "shell", "--draft", "-n", "s", "ls"]).ok();
    sandbox.hostler(&["run", "-a", "shell", "--needs", "s", "-n", "next", "ls"]).ok();
    sandbox.commit("later", "x");
    let (_, busy) = sandbox.begin_held("busy");
    let moved = sandbox.latch("moved");
    sandbox.git_hook("post-merge", &moved.script());
    sandbox.hostler(&["start", "s"]).ok();
    moved.reached();
    // Its branch has moved, the daemon has no record of that, and the next daemon has no slot for it.
    sandbox.daemon().kill();
    moved.open();
    sandbox.configure("max_running = 1");

    sandbox.hostler(&["ls", "--review"]).ok();
    assert!(!sandbox.has_landed("s"));
    busy.open();
    sandbox.hostler(&["wait", "s"]).ok();
    assert_eq!(sandbox.hostler(&["logs", "s", "--text"]).ok().stdout, "README.md\nlater\n");
    assert!(!sandbox.has_landed("s"));
    assert_eq!(column(&sandbox.show("next")["needs"], "name"), ["s"]);
}

#[test]
fn a_draft_that_was_finished_and_merged_by_hand_has_landed() {
    let sandbox = Sandbox::new();
    sandbox.hostler(&["run", "-a", "shell", "--draft", "-n", "s", "ls"]).ok();
    sandbox.hostler(&["run", "-a", "shell", "--needs", "s", "-n", "next", "ls"]).ok();
    sandbox.sh(&sandbox.workspace("s"), "echo 1 > mine; git add mine; git commit -qm Mine");
    sandbox.git(&["merge", "--quiet", "hostler/s"]);
    sandbox.follow("next").until_text("README.md\nmine\n");
    assert!(sandbox.has_landed("s"));
}

#[test]
fn a_draft_takes_nothing_that_only_its_targets_upstream_has() {
    let sandbox = Sandbox::new();
    sandbox.hostler(&["run", "-a", "shell", "--draft", "-n", "s", "ls"]).ok();
    sandbox.commit("theirs", "x");
    let script =
        "git clone -q --bare . ../origin; git remote add origin ../origin; git fetch -q origin
                  git branch -q -u origin/main; git reset -q --hard HEAD~";
    sandbox.sh(&sandbox.repo, script);
    assert_eq!(sandbox.hostler(&["start", "--follow", "s"]).ok().stdout, "README.md\n");
}

#[test]
fn a_draft_is_set_up_before_its_service_starts_and_still_catches_up_later() {
    let sandbox = Sandbox::new();
    sandbox.repo_settings("setup = ': > installed'");
    sandbox.hostler(&["run", "--draft", "-n", "s", "say hi"]).ok();
    sandbox.hostler(&["service", "start", "s", "dev", "--", "sleep", "600"]).ok();
    assert!(sandbox.workspace("s").join("installed").exists());
    sandbox.commit("later", "x");
    sandbox.hostler(&["start", "--follow", "s"]).ok();
    assert!(sandbox.workspace("s").join("later").exists());
}

#[test]
fn an_approval_that_is_too_large_says_so_and_shows_its_start() {
    let sandbox = Sandbox::new();
    let command = format!("rm -r build; {}", "true; ".repeat(50_000));
    let call = json!({"toolCall": {"title": "Tidy", "rawInput": {"command": command}}});
    let body = json!({"cwd": sandbox.repo, "name": "s", "prompt": format!("ask {call}")});
    assert_eq!(Api::of(&sandbox).post("/v1/sessions", &body).status, 200);
    let asked = sandbox.hostler(&["wait", "s"]).exits(NEEDS_A_PERSON);
    asked.stderr_has("KiB, not shown whole] Tidy");
    let input = &sandbox.show("s")["pending"][0]["tool"]["input"];
    assert!(input.as_str().unwrap().contains("rm -r build"));
}

#[test]
fn a_turns_cost_is_its_own() {
    let sandbox = Sandbox::new();
    let total = |amount: f64| {
        let update = json!({"sessionUpdate": "usage_update", "used": 1, "size": 10, "cost": {"amount": amount, "currency": "USD"}});
        format!("update {update}")
    };
    sandbox.hostler(&["run", "-n", "s", &total(1.5)]).ok().stderr_has("$1.50");
    sandbox.hostler(&["send", "s", &total(1.75)]).ok().stderr_has("$0.25");
    assert!(!sandbox.hostler(&["send", "s", "say free"]).ok().stderr.contains('$'));
    sandbox.hostler(&["logs", "s"]).ok().stdout_has("$0.25");
    assert_eq!(sandbox.show("s")["usage"]["cost"]["amount"], 1.75);
}
