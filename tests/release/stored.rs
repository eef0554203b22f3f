//! Each release's database, spool and receipt, opened by this version.

use std::{fs, path::Path};

use serde_json::{Value, json};

use super::{release_to_keep, releases};
use crate::support::{Process, Sandbox, eventually, read, write_file};

/// Those that were at rest. The session `unread` has output that only its spool holds.
const AT_REST: [&str; 6] = ["talked", "merged", "archived", "failed", "draft", "waiting"];

/// Commands that read what later releases than the first have stored as well.
const READS: [&[&str]; 5] = [
    &["export", "pursued"],
    &["review", "pursued"],
    &["budget", "pursued"],
    &["export", "attempt-2"],
    &["schedule", "ls"],
];

fn copy_files(from: &Path, to: &Path) {
    for entry in fs::read_dir(from).unwrap().map(Result::unwrap) {
        let (kind, target) = (entry.file_type().unwrap(), to.join(entry.file_name()));
        if kind.is_dir() {
            copy_files(&entry.path(), &target);
        } else if kind.is_file() {
            write_file(&target, fs::read(entry.path()).unwrap());
        }
    }
}

fn record_of(sandbox: &Sandbox, name: &str) -> Value {
    sandbox.json(&["export", name])
}

/// Leaves out what is measured afresh from a worktree, since a fixture has none.
fn as_stored(mut answer: Value) -> Value {
    if let Some(session) = answer.get_mut("session").and_then(Value::as_object_mut) {
        session.retain(|field, _| !["work", "overlaps"].contains(&field.as_str()));
    }
    answer
}

/// Gives a home some of everything that is stored, and keeps it in `dir`.
fn keep(dir: &Path) {
    let sandbox = Sandbox::new();
    sandbox.configure("orphan_after = '3s'");
    let run = |name, flags: &[&str], prompt: &str| {
        sandbox.hostler(&[&["run", "--name", name], flags, &[prompt]].concat())
    };
    let loose = ["-C", sandbox.home.to_str().unwrap()];
    let flags = [&loose[..], &["--approve", "all", "--key", "k", "--context", r#"{"a":[1]}"#]];
    run("talked", &flags.concat(), "say héllo\ntool 100 3\nask\nstderr noise").ok();
    run("merged", &[], "write a.txt one").ok();
    sandbox.hostler(&["rewind", "merged", "write a.txt two"]).ok();
    sandbox.hostler(&["merge", "merged"]).ok();
    run("archived", &[], "write b.txt one").ok();
    sandbox.hostler(&["archive", "archived"]).ok();
    run("failed", &loose, "crash").exits(1);
    run("draft", &[&loose[..], &["--draft"]].concat(), "say drafted").ok();
    run("waiting", &["--needs", "archived"], "say later");
    run("pursued", &["--until", "test -e c.txt", "--budget", "1h"], "write c.txt one").ok();
    sandbox.hostler(&["review", "pursued", "--add", "c.txt:1", "why one?"]).ok();
    run("attempt", &["--attempts", "2"], "write d.txt one").ok();
    sandbox.hostler(&["dismiss", "failed"]).ok();
    sandbox.hostler(&["schedule", "add", "nightly", "--cron", "0 3 * * *", "say night"]).ok();
    sandbox.hostler(&["schedule", "pause", "nightly"]).ok();
    let token = sandbox.hostler(&["token", "create", "kept"]).ok().stdout;
    sandbox.hostler(&["daemon", "stop"]).ok();
    let sessions = AT_REST.map(|name| as_stored(record_of(&sandbox, name)));
    let reads = READS
        .map(|command| json!({"command": command, "answer": as_stored(sandbox.json(command))}));

    let (gate, said) = (sandbox.root.join("gate"), sandbox.root.join("said"));
    let script =
        format!("say stored,\nawait {}\nsay spooled\ntouch {}", gate.display(), said.display());
    run("unread", &[&loose[..], &["--detach"]].concat(), &script).ok();
    sandbox.follow("unread").until_text("stored,");
    let keeper = Process::of(&sandbox.show("unread")["runs"][0]["keeper_pid"]);
    sandbox.daemon().kill();
    write_file(&gate, "");
    eventually("the agent to answer", || said.exists().then_some(()));
    keeper.wait_gone();

    let database = sandbox.hostler_home.join("hostler.db");
    let merge_log = "PRAGMA wal_checkpoint(TRUNCATE)";
    rusqlite::Connection::open(&database).unwrap().execute_batch(merge_log).unwrap();
    write_file(&dir.join("home/hostler.db"), fs::read(database).unwrap());
    copy_files(&sandbox.hostler_home.join("runs"), &dir.join("home/runs"));
    copy_files(&sandbox.root.join("scripted"), &dir.join("agent"));
    let expected =
        json!({"root": sandbox.root, "token": token.trim(), "sessions": sessions, "reads": reads});
    write_file(&dir.join("expected.json"), format!("{expected:#}\n"));
}

/// Puts a release's home in a new sandbox, and returns what it should give there.
fn unpack(release: &Path, sandbox: &Sandbox) -> Value {
    copy_files(&release.join("home"), &sandbox.hostler_home);
    copy_files(&release.join("agent"), &sandbox.root.join("scripted"));
    let mut expected: Value =
        fs::read_to_string(release.join("expected.json")).unwrap().parse().unwrap();
    // Only the directory outside git is moved here, so that its sessions can go on.
    let [then, now] = [
        format!("{}/home\"", expected["root"].as_str().unwrap()),
        format!("{}\"", sandbox.home.display()),
    ];
    let moved = "UPDATE workspaces SET state = replace(state, ?1, ?2), path = rtrim(replace(path || '\"', ?1, ?2), '\"')";
    sandbox.database().execute(moved, [&then, &now]).unwrap();
    expected["sessions"] = expected["sessions"].to_string().replace(&then, &now).parse().unwrap();
    expected
}

/// Makes the home say that it was last used on the boot with this id.
fn set_last_boot(sandbox: &Sandbox, boot_id: &str) {
    let database = sandbox.database();
    let in_runs = "UPDATE runs SET state = json_replace(state, '$.identity.boot', ?)";
    assert!(database.execute(in_runs, [boot_id]).unwrap() > 0);
    assert_eq!(database.execute("UPDATE meta SET value = ? WHERE key = 'boot'", [boot_id]), Ok(1));
}

/// Objects may have gained fields, and nothing else may differ.
fn assert_whole(then: &Value, now: &Value, at: &str) {
    match (then, now) {
        (Value::Object(then), _) => then
            .iter()
            .for_each(|(key, then)| assert_whole(then, &now[key], &format!("{at}.{key}"))),
        (Value::Array(then), Value::Array(now)) if then.len() == now.len() => {
            then.iter().zip(now).for_each(|(then, now)| assert_whole(then, now, at))
        }
        _ => assert_eq!(then, now, "{at}"),
    }
}

#[test]
fn what_each_release_stored_can_be_searched() {
    for release in releases() {
        let sandbox = Sandbox::new();
        unpack(&release, &sandbox);
        let kinds = |words| {
            let found = eventually("the index", || {
                Some(sandbox.json(&["search", "--all", words])).filter(|it| it["indexing"] == false)
            });
            crate::support::column(&found["items"], "kind")
        };
        assert_eq!(kinds("hello"), ["reply", "prompt"]);
        let mut of_archived = kinds("b.txt");
        of_archived.sort();
        assert_eq!(of_archived, ["prompt", "reply", "tool"]);
    }
}

#[test]
fn what_each_release_stored_opens_whole_and_goes_on() {
    release_to_keep().inspect(|dir| keep(dir));
    check_releases(read("/proc/sys/kernel/random/boot_id").trim(), 0);
    // A power cut can lose events that were shown, so a busy session skips their numbers.
    check_releases("an-earlier-boot", 1 << 32);
}

/// `jump` is how far the event numbers of the busy sessions, `waiting` and `unread`, must move on.
fn check_releases(last_boot: &str, jump: u64) {
    println!("last used on the boot {last_boot}");
    for release in releases() {
        let sandbox = Sandbox::new();
        let mut expected = unpack(&release, &sandbox);
        set_last_boot(&sandbox, last_boot);
        let waiting = &mut expected["sessions"][5]["session"];
        assert_eq!(waiting["name"], "waiting");
        waiting["last_seq"] = json!(waiting["last_seq"].as_u64().unwrap() + jump);

        for (name, then) in AT_REST.iter().zip(expected["sessions"].as_array().unwrap()) {
            assert_whole(then, &record_of(&sandbox, name), name);
        }
        for read in expected["reads"].as_array().into_iter().flatten() {
            let command: Vec<_> =
                read["command"].as_array().unwrap().iter().flat_map(Value::as_str).collect();
            assert_whole(&read["answer"], &sandbox.json(&command), &command.join(" "));
        }
        let url = sandbox.daemon_info()["url"].take();
        let token =
            ["--url", url.as_str().unwrap(), "--token", expected["token"].as_str().unwrap()];
        sandbox.hostler(&[&["ls"], &token[..]].concat()).ok().stdout_has("talked");

        let ended = sandbox.follow("unread").until_kind("run_ended");
        assert_eq!(ended["proof"], "kernel");
        assert!((jump..jump + 100).contains(&ended["seq"].as_u64().unwrap()), "{ended}");
        assert_eq!(sandbox.hostler(&["logs", "unread", "--text"]).ok().stdout, "stored,spooled");
        assert_eq!(sandbox.show("unread")["status"], "completed");

        sandbox.hostler(&["send", "talked", "recall"]).ok().stdout_has("tool 100 3");
        sandbox.hostler(&["send", "talked", "--key", "k", "say other"]).exits(3);
        assert_eq!(sandbox.hostler(&["start", "draft", "-f"]).ok().stdout, "drafted");
    }
}
