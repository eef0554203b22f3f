//! A home that the last release's own program made, taken over by this build while it is in use.

use crate::support::{
    HOSTLER, Sandbox, assert_sound, copy_program, installed_by, keepers_proof, read, scatter_work,
};

#[test]
fn a_home_in_use_by_the_last_release_is_adopted_whole() {
    let sandbox = Sandbox::new();
    let program = sandbox.bin.join("hostler");
    copy_program(installed_by("install-release"), &program);
    let old_version = sandbox.hostler(&["--version"]).ok().stdout;

    let archived = sandbox.worked("archived", "echo 1 > committed");
    scatter_work(&sandbox, &archived, "by hand");
    let before_archiving = sandbox.tree_state(&archived);
    sandbox.hostler(&["archive", "archived"]).ok();
    assert!(!archived.exists());

    let [killed, spooled, adopted] = ["killed", "spooled", "adopted"].map(|it| sandbox.latch(it));
    let long_turn = format!(
        "say before,\nawait {}\nsay spooled,\ntouch {}\nawait {}\nwrite made late\nsay ,after",
        killed.0.display(),
        spooled.0.display(),
        adopted.0.display(),
    );
    sandbox.hostler(&["run", "--detach", "--name", "running", &long_turn]).ok();
    sandbox.follow("running").until_text("before,");
    sandbox.enqueue("running", "say ,queued");

    sandbox.hostler(&["run", "--detach", "--name", "asking", "ask"]).ok();
    let request = sandbox.follow("asking").until_kind("approval_requested");
    let live_runs = || ["running", "asking"].map(|name| sandbox.tree(name));
    let old_runs = live_runs();

    // The rewind is held where it saves the files that it retracts, before it puts any back.
    let rewound = sandbox.worked_with("rewound", &[], "write a one");
    sandbox.works_on("rewound", "write a two\nwrite b two");
    let saving = sandbox.latch("saving");
    let hook = format!("case $(cat) in */retracted/*) {};; esac", saving.script());
    sandbox.git_hook("reference-transaction", &hook);
    let client = sandbox.spawn(&["rewind", "rewound", "write c three"]);
    let git = saving.reached().parent().unwrap();

    // The client first, or it would start a daemon and ask again.
    drop(client);
    sandbox.daemon().kill();
    saving.open();
    git.wait_gone();
    killed.open();
    spooled.until_open();
    assert!(rewound.join("b").exists() && !rewound.join("c").exists());

    std::fs::remove_file(program).unwrap();
    sandbox.install("hostler", HOSTLER.as_ref());
    assert_ne!(sandbox.hostler(&["--version"]).ok().stdout, old_version);

    assert_eq!(sandbox.show("asking")["pending"][0]["id"], request["id"]);
    sandbox.hostler(&["approve", "asking"]).ok();
    sandbox.hostler(&["wait", "asking"]).ok();
    assert_eq!(sandbox.text("asking"), "permission: allow");

    assert_eq!(sandbox.statuses("running"), ["running", "queued"]);
    adopted.open();
    sandbox.hostler(&["wait", "running"]).ok();
    assert_eq!(sandbox.statuses("running"), ["completed", "completed"]);
    assert_eq!(sandbox.text("running"), "before,spooled,wrote made,after,queued");
    sandbox.checkpointed("running");
    assert_eq!(sandbox.changed(&["running", "--turn", "1"]), ["made"]);
    assert_eq!(live_runs(), old_runs);

    sandbox.hostler(&["restore", "archived"]).ok();
    assert_eq!(sandbox.tree_state(&archived), before_archiving);

    let mut events = sandbox.follow("rewound");
    let kept = events.until_kind("rewound")["kept"].take();
    assert_eq!(events.until_kind("turn_ended")["status"], "completed");
    let turns = sandbox.checkpointed("rewound")["turns"].take();
    let retracted = turns.as_array().unwrap().iter().map(|turn| turn["retracted"] == true);
    assert_eq!(retracted.collect::<Vec<_>>(), [false, true, false]);
    assert_eq!(read(rewound.join("a")).trim(), "one");
    assert_eq!(sandbox.changed(&["rewound"]), ["a", "c"]);
    assert_eq!(sandbox.git(&["show", &format!("{}:b", kept.as_str().unwrap())]), "two");

    // A second start must find nothing left to do again.
    sandbox.hostler(&["daemon", "restart"]).ok();
    for name in ["archived", "running", "rewound"] {
        sandbox.hostler(&["merge", name]).ok();
    }
    assert_eq!(sandbox.statuses("rewound").len(), 3);
    assert!(["committed", "made", "c"].iter().all(|file| sandbox.repo.join(file).exists()));
    assert!(!sandbox.repo.join("b").exists(), "retracted work has landed");
    for prompt in [&long_turn, "say ,queued", "ask", "write c three"] {
        let sent = sandbox.prompts().into_iter().filter(|sent| sent == prompt);
        assert_eq!(sent.count(), 1, "{prompt}");
    }

    sandbox.hostler(&["stop", "asking"]).ok();
    assert_eq!(sandbox.proofs("asking"), [keepers_proof()]);
    assert_sound(&sandbox.database());
}
