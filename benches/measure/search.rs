//! Searching a large home.

use rusqlite::{Connection, params};

use crate::{
    daemon::{self, Daemon},
    figures::{figure, heading, median, millis, ms, row},
    seed,
    support::Sandbox,
    usage::disk_bytes,
};

const SESSIONS: usize = 10_000;
const MESSAGES: usize = 50;
const WORDS: usize = 60;
const VOCABULARY: f64 = 50_000.0;

/// The words of a language are not equally common: the one of rank N comes about 1/N as often.
fn rank(random: &mut fastrand::Rng) -> u32 {
    VOCABULARY.powf(random.f64()) as u32
}

fn word(rank: u32) -> String {
    let mut random = fastrand::Rng::with_seed(rank.into());
    (0..3 + rank.ilog10() + random.u32(..2)).map(|_| random.lowercase()).collect()
}

fn han(rank: u32) -> char {
    char::from_u32(0x4e00 + rank % 3000).unwrap()
}

/// Every tenth session is in Chinese, and ten of them are in a project of their own.
fn fill(sandbox: &Sandbox) {
    seed::history(sandbox, SESSIONS, 0);
    let mut db = Connection::open(sandbox.hostler_home.join("hostler.db")).unwrap();
    let (db, mut random) = (db.transaction().unwrap(), fastrand::Rng::with_seed(1));
    let sql =
        "INSERT INTO events (session, seq, at, turn, kind, body) VALUES (?, ?, ?, 1, 'text', ?)";
    for session in 2..SESSIONS + 2 {
        for message in 1..=MESSAGES {
            let text: String = match session % 10 {
                0 => (0..2 * WORDS).map(|_| han(rank(&mut random))).collect(),
                _ => (0..WORDS).map(|_| word(rank(&mut random)) + " ").collect(),
            };
            let values = params![session, message * 1000, session * 1000 + message, text];
            db.prepare_cached(sql).unwrap().execute(values).unwrap();
        }
    }
    let project = format!("project:{}", sandbox.repo.display());
    db.execute("UPDATE sessions SET placement = ? WHERE ordinal % 1000 = 1", [project]).unwrap();
    db.execute_batch("INSERT OR IGNORE INTO index_cursors (session) SELECT ordinal FROM sessions")
        .unwrap();
    db.commit().unwrap();
}

pub fn run() {
    let sandbox = daemon::sandbox();
    fill(&sandbox);
    let mib = || disk_bytes(&sandbox.hostler_home) / f64::from(1 << 20);
    let (before, mut daemon) = (mib(), Daemon::start(&sandbox));
    let indexing = millis(|| {
        while daemon.http.get("/v1/search?q=x")["indexing"] == true {
            std::thread::sleep(std::time::Duration::from_secs(2));
        }
    });
    heading(&["10,000 sessions, 500,000 messages", "Measured"]);
    row("Indexing them all", [figure(indexing / 1000.0, " s")]);
    row("The home, before and after", [format!("{before:.0} MiB, {:.0} MiB", mib())]);
    let chinese = percent_encoding::utf8_percent_encode(
        &[han(1), han(2)].iter().collect::<String>(),
        percent_encoding::NON_ALPHANUMERIC,
    )
    .to_string();
    let (common, rare, repo) = (word(1), word(40_000), sandbox.repo.display());
    for (label, query) in [
        ("A rare word", rare.clone()),
        ("The commonest word", common.clone()),
        ("Three common words", format!("{common}+{}+{}", word(2), word(3))),
        ("The commonest word and a rare one", format!("{common}+{rare}")),
        ("Two common Chinese characters", chinese),
        ("The commonest word, in a project of 10 sessions", format!("{common}&cwd={repo}")),
        ("The commonest word, in the oldest session", format!("{common}&session=seeded-1")),
    ] {
        let path = format!("/v1/search?q={query}");
        assert!(daemon.http.get(&path)["items"][0].is_object(), "{label}");
        row(label, [ms(median(21, |_| millis(|| drop(daemon.http.get(&path)))))]);
    }
}
