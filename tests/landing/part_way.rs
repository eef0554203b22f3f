//! Full disks, files that are saved in the middle of a step, and files too large to checkpoint.

use std::fs;

use crate::support::{Mount, Sandbox, files_in, read, write_file};

/// Git packs it into almost nothing, so only checking it out takes room.
fn large_text() -> String {
    "the same line\n".repeat(200_000)
}

struct SmallDisk {
    sandbox: Sandbox,
    /// It is dropped after the sandbox, which needs it.
    disk: Mount,
}

impl SmallDisk {
    /// The directory at this path in the sandbox is a small disk.
    fn at(path: &str) -> Self {
        let mut sandbox = Sandbox::new();
        let dir = sandbox.root.join(path);
        fs::create_dir_all(&dir).unwrap();
        Self { disk: sandbox.mount_small_disk(&dir), sandbox }
    }
}

#[test]
fn a_full_disk_in_the_users_checkout_is_named_and_leaves_no_cut_off_file() {
    let SmallDisk { sandbox, disk } = &SmallDisk::at("small");
    let dir = sandbox.worked("s", "echo new > README.md; echo 1 > a; echo 1 > z");
    write_file(&dir.join("large"), large_text());
    sandbox.sh(&sandbox.repo, "git switch -q --detach; git worktree add -q ../small/main main");
    let (tip, before) = (sandbox.main_tip(), files_in(&disk.dir.join("main")));
    disk.fill_but(500_000);
    let failed = sandbox.hostler(&["merge", "s", "--json"]);
    assert_eq!(failed.error()["code"], "disk_full", "{failed}");
    assert_eq!((sandbox.main_tip(), files_in(&disk.dir.join("main"))), (tip, before));

    disk.free();
    sandbox.hostler(&["merge", "s"]).ok();
    assert_eq!(files_in(&disk.dir.join("main")), files_in(&dir));
}

#[test]
fn a_full_disk_in_a_rewind_or_a_fix_leaves_nothing_that_could_land() {
    for command in [&["rewind", "s"][..], &["merge", "s", "--fix"]] {
        let SmallDisk { sandbox, disk } = &SmallDisk::at("hostler/worktrees");
        sandbox.commit("large", if command[0] == "rewind" { large_text() } else { String::new() });
        let work =
            if command[0] == "rewind" { "write large small\nwrite a 1" } else { "write a 1" };
        let dir = sandbox.worked_with("s", &[], work);
        if command[0] == "merge" {
            sandbox.commit("large", large_text());
            sandbox.commit("a", "theirs");
        }
        let seen = disk.dir.join(dir.strip_prefix(sandbox.root.join("hostler/worktrees")).unwrap());
        let before = files_in(&seen);
        disk.fill_but(500_000);
        let failed = sandbox.hostler(&[command, &["--json"]].concat());
        assert_eq!(failed.error()["code"], "disk_full", "{failed}");
        disk.free();
        sandbox.until_no_operation();
        sandbox.works_on("s", "say hi");
        assert_eq!(files_in(&seen), before, "{command:?}");
        assert_eq!(sandbox.git_in(&dir, &["status", "--short"]), "");
        assert_eq!(sandbox.subjects("main..hostler/s").len(), 1);
    }
}

#[test]
fn a_file_that_is_saved_during_an_archive_or_a_rewind_is_kept() {
    let sandbox = Sandbox::new();
    let dir = sandbox.worked("s", "echo 1 > a");
    let save_once =
        |text| format!("rm $0; echo {text} > {0}/a; echo {text} > {0}/{text}", dir.display());
    sandbox.on_ref_update("*/shelved", &save_once("late"));
    sandbox.hostler(&["archive", "s"]).ok();
    assert!(!dir.exists());
    sandbox.hostler(&["restore", "s"]).ok();
    assert_eq!((read(dir.join("a")), read(dir.join("late"))), ("late\n".into(), "late\n".into()));

    sandbox.on_ref_update("*/retracted/*", &save_once("later"));
    sandbox.hostler(&["rewind", "s"]).ok();
    let kept = sandbox.git(&[
        "for-each-ref",
        "--format=%(refname)",
        "refs/hostler/sessions/*/retracted/*",
    ]);
    assert!(
        kept.lines().any(|name| sandbox.git(&["show", &format!("{name}:a")]) == "later"),
        "{kept}"
    );
}

#[test]
fn a_large_untracked_file_is_in_no_checkpoint_and_outlives_a_rewind_and_an_archive() {
    const LARGE: u64 = 51 << 20;
    let sandbox = Sandbox::new();
    let data = sandbox.repo.join("data");
    fs::File::create(&data).unwrap().set_len(LARGE).unwrap();
    sandbox.worked_with("here", &["-a", "shell", "--here"], "echo 1 > a; echo >> data");
    sandbox.works_on("here", "echo 2 > a; echo >> data");
    let notices =
        sandbox.events("here").into_iter().filter(|it| it["code"] == "too_large_for_checkpoint");
    assert_eq!(notices.count(), 1);
    sandbox.hostler(&["rewind", "here"]).ok();
    assert_eq!(
        (read(sandbox.repo.join("a")), data.metadata().unwrap().len()),
        ("1\n".into(), LARGE + 2)
    );
    let sizes = sandbox.git(&["cat-file", "--batch-all-objects", "--batch-check=%(objectsize)"]);
    assert!(sizes.lines().all(|size| size.len() < 5), "{sizes}");

    let dir = sandbox.worked("s", "true");
    fs::rename(data, dir.join("data")).unwrap();
    sandbox.works_on("s", "echo small now > data");
    sandbox.hostler(&["rewind", "s"]).ok();
    assert_eq!(read(dir.join("data")), "small now\n");
    fs::File::create(dir.join("data")).unwrap().set_len(LARGE).unwrap();
    sandbox.hostler(&["archive", "s"]).ok();
    sandbox.hostler(&["restore", "s"]).ok();
    assert_eq!(dir.join("data").metadata().unwrap().len(), LARGE);
}
