//! Where people wait for git: a turn's checkpoints, and a listing of worktrees.

use crate::{
    daemon::{self, Daemon},
    figures::{figure, heading, median, millis, ms, percentile, row},
    http::Heard,
    support::{Sandbox, write_file},
};

fn with_files(files: usize) -> Sandbox {
    let sandbox = daemon::sandbox();
    for file in 0..files {
        write_file(&sandbox.repo.join(format!("{}/{file}", file / 100)), file.to_string());
    }
    commit_all(&sandbox);
    sandbox
}

fn commit_all(sandbox: &Sandbox) {
    sandbox.git(&["add", "--all"]);
    sandbox.git(&["-c", "gc.auto=0", "commit", "--quiet", "--message", "Files"]);
}

pub fn checkpoints() {
    heading(&["Repository", "Before the turn", "After it", "After it, with a commit"]);
    for (label, files) in [("100 files", 100), ("50,000 files", 50_000)] {
        let sandbox = with_files(files);
        let mut daemon = Daemon::start(&sandbox);
        let session = daemon.open(&sandbox.repo);
        let mut turn = |prompt: &str| {
            let asked_at = session.send(&mut daemon.http, prompt);
            let heard = Heard::until(&session.events, asked_at, "\"checkpoint\"");
            let at = |mark: &str| {
                heard
                    .pieces
                    .iter()
                    .find(|piece| memchr::memmem::find(&piece.1, mark.as_bytes()).is_some())
                    .unwrap()
                    .0
            };
            [at("turn_started") - asked_at, heard.ended_at - at("turn_ended")]
                .map(|ns| ns as f64 / 1e6)
        };
        turn("write new.txt first");
        let plain: Vec<_> = (0..9).map(|_| turn("say hi")).collect();
        let writing: Vec<_> = (0..9).map(|round| turn(&format!("write new.txt {round}"))).collect();
        let typical = |turns: &[[f64; 2]], phase: usize| {
            ms(percentile(&turns.iter().map(|turn| turn[phase]).collect::<Vec<_>>(), 50))
        };
        row(label, [typical(&plain, 0), typical(&plain, 1), typical(&writing, 1)]);
    }
}

pub fn beside_baselines() {
    heading(&["Measure", "Hostler", "Baseline", "Ratio"]);
    for (label, [own, baseline]) in [
        ("A turn that changes one file of 20,000, over `git add -A; git commit`", one_change()),
        ("`ls` of 20 worktree sessions, over `path`", listing()),
        ("`merge --together` of 5 sessions with a check of 10 s, over one `check`", together()),
    ] {
        row(label, [ms(own), ms(baseline), figure(own / baseline, "")]);
    }
}

fn one_change() -> [f64; 2] {
    let sandbox = with_files(20_000);
    let mut daemon = Daemon::start(&sandbox);
    let session = daemon.open(&sandbox.repo);
    let mut turn = |round: usize| {
        let asked_at = session.send(&mut daemon.http, &format!("write 0/0 turn-{round}"));
        let heard = Heard::until(&session.events, asked_at, "\"checkpoint\"");
        (heard.ended_at - asked_at) as f64 / 1e6
    };
    // The first makes the worktree.
    turn(usize::MAX);
    let own = median(15, turn);
    let baseline = median(15, |round| {
        write_file(&sandbox.repo.join("0/0"), format!("by hand {round}"));
        millis(|| commit_all(&sandbox))
    });
    [own, baseline]
}

fn listing() -> [f64; 2] {
    let sandbox = with_files(1000);
    let _daemon = Daemon::start(&sandbox);
    for number in 0..20 {
        let name = format!("s{number}");
        sandbox.hostler(&["run", "--agent", "scripted", "--name", &name, "write new text"]).ok();
    }
    [&["ls"][..], &["path", "s0"]]
        .map(|args| median(31, |_| millis(|| drop(sandbox.hostler(args).ok()))))
}

fn together() -> [f64; 2] {
    let sandbox = with_files(1000);
    let _daemon = Daemon::start(&sandbox);
    sandbox.repo_settings("check = 'sleep 10'");
    let names = ["a", "b", "c", "d", "e"];
    for name in names {
        sandbox
            .hostler(&["run", "--agent", "scripted", "--name", name, &format!("write {name} text")])
            .ok();
    }
    let time = |args: &[&str]| millis(|| drop(sandbox.hostler(args).ok()));
    let baseline = time(&["check", "a"]);
    [time(&[&["merge", "--together"], &names[..]].concat()), baseline]
}
