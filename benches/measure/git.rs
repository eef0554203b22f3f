//! What checkpoints add to a turn.

use crate::{
    daemon::{self, Daemon},
    figures::{heading, ms, percentile, row},
    http::Heard,
    support::write_file,
};

pub fn checkpoints() {
    heading(&["Repository", "Before the turn", "After it", "After it, with a commit"]);
    for (label, files) in [("100 files", 100), ("50,000 files", 50_000)] {
        let sandbox = daemon::sandbox();
        for file in 0..files {
            write_file(&sandbox.repo.join(format!("{}/{file}", file / 100)), file.to_string());
        }
        sandbox.git(&["add", "--all"]);
        sandbox.git(&["-c", "gc.auto=0", "commit", "--quiet", "--message", "Files"]);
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
