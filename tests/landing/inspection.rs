//! What is refused before it lands or is pushed, and how a person overrides that.

use serde_json::json;

use crate::support::{FAILED, REFUSED, Sandbox, read, system_tool, write_file};

const MARKERS: &str = r"printf '<<<<<<< a\n1\n=======\n2\n>>>>>>> b\n'";

#[test]
fn a_conflict_of_any_type_stays_one_until_the_agent_deals_with_it() {
    // What the session does, what the user does, and the path that conflicts.
    let cases = [
        (r"printf '\0ours' > f", r"printf '\0theirs' > f", "f"),
        ("echo ours > f", "rm f", "f"),
        ("rm f", "echo theirs > f", "f"),
        ("git mv f ours", "git mv f theirs", "ours"),
        ("echo 1 > new", "mkdir new; echo 1 > new/file", "new"),
        ("ln -s ours link", "ln -s theirs link", "link"),
    ];
    for (ours, theirs, path) in cases {
        let sandbox = Sandbox::new();
        sandbox.install("ln", &system_tool("ln"));
        sandbox.commit("f", "base\n");
        let dir = sandbox.worked_with("s", &[], "say hi");
        sandbox.sh(&dir, ours);
        sandbox.sh(&sandbox.repo, &format!("{theirs}; git add -A; git commit -qm theirs"));
        let tip = sandbox.main_tip();
        let first = sandbox.hostler(&["merge", "s", "--json"]).exits(FAILED).json();
        assert!(first[0]["error"]["files"].as_array().unwrap().contains(&json!(path)), "{first}");
        assert!(first[0]["error"]["allow"].is_null(), "no flag resolves a conflict: {first}");

        let fixed = sandbox.hostler(&["merge", "s", "--fix", "--json"]).exits(FAILED).json();
        assert_eq!(
            (&fixed[0]["status"], &fixed[0]["fixed"]),
            (&json!("conflict"), &json!(true)),
            "{ours}"
        );
        sandbox.hostler(&["merge", "s"]).exits(FAILED).stderr_has("unresolved conflicts");
        assert_eq!(
            (sandbox.main_tip(), sandbox.needing_me()),
            (tip, vec!["s".to_owned()]),
            "{ours}"
        );

        assert!(!sandbox.has_landed("s"), "{ours}");

        sandbox.sh(&dir, "git add -A");
        sandbox.hostler(&["merge", "s"]).ok();
    }
}

#[test]
fn an_agent_that_cannot_run_git_resolves_a_conflict_by_editing() {
    for resolution in ["ours", "theirs", "both"] {
        let sandbox = Sandbox::new();
        let prelude = sandbox.root.join("prelude");
        sandbox
            .configure(&sandbox.scripted_profile("a", &["--prelude", prelude.to_str().unwrap()]));
        sandbox.worked_with("s", &["-a", "a"], "write README.md ours\nwrite own 1");
        sandbox.commit("README.md", "theirs\n");
        write_file(&prelude, format!("write README.md {resolution}"));
        sandbox.hostler(&["merge", "s", "--fix"]).ok();
        assert_eq!(read(sandbox.repo.join("README.md")).trim(), resolution);
    }
}

#[test]
fn markers_are_refused_whatever_wrote_them_and_however_long_they_are() {
    let stash =
        "echo a > README.md; git stash -q; echo b > README.md; git commit -qam b; git stash pop";
    let scripts = [
        format!("{stash} || true"),
        format!("{stash} || git commit -qam x"),
        "echo ours > README.md; git commit -qam ours; git merge main || git commit -qam x"
            .to_owned(),
        "echo ours > added; git add .; git commit -qm ours; git merge main || git commit -qam x"
            .to_owned(),
    ];
    for attributes in ["", "* conflict-marker-size=3", "* -diff conflict-marker-size=32"] {
        let sandbox = Sandbox::new();
        sandbox.commit(".gitattributes", attributes);
        let remote = sandbox.add_remote();
        let names = ["a", "b", "c", "d"];
        names.iter().for_each(|name| drop(sandbox.worked(name, "true")));
        sandbox.commit("added", "theirs\n");
        for (name, script) in names.iter().zip(&scripts) {
            if *name == "c" {
                sandbox.commit("README.md", "theirs\n");
            }
            sandbox.works_on(name, script);
            let (tip, file) =
                (sandbox.main_tip(), if *name == "d" { "added" } else { "README.md" });
            for command in ["merge", "push"] {
                let refused = sandbox.hostler(&[command, name]).exits(FAILED);
                refused
                    .stderr_has(&format!("conflict markers: {file}"))
                    .stderr_has("--allow conflicts");
            }
            assert_eq!(sandbox.main_tip(), tip);
        }
        assert_eq!(sandbox.git(&["show", "hostler/a:README.md"]), "b", "markers were committed");
        assert_eq!(sandbox.git_in(&remote, &["for-each-ref"]), "");
        assert_eq!(sandbox.needing_me(), names);
    }
}

#[test]
fn a_file_that_really_holds_markers_lands() {
    let sandbox = Sandbox::new();
    sandbox.worked("s", &format!("{MARKERS} > fixture"));
    sandbox.hostler(&["merge", "s"]).ok();
    sandbox.works_on("s", "echo more >> fixture");
    sandbox.hostler(&["merge", "s"]).ok();

    sandbox.works_on("s", &format!("{MARKERS} >> README.md"));
    sandbox.hostler(&["merge", "s"]).exits(FAILED).stderr_has("README.md");
    let refused = sandbox.hostler(&["merge", "s", "--json"]).exits(FAILED).json();
    assert_eq!(refused[0]["error"]["allow"], "conflicts");
    sandbox.hostler(&["merge", "s", "--allow", "conflicts"]).ok();
    assert!(read(sandbox.repo.join("README.md")).contains("<<<<<<< a"));
}

#[test]
fn an_operation_that_has_stopped_part_way_is_named_in_either_ref_format() {
    let cases = [
        ("git rebase main", "a rebase"),
        ("git rebase --apply main", "a rebase"),
        ("git rebase --exec false HEAD~1", "a rebase"),
        ("git cherry-pick main", "a cherry-pick"),
        ("git cherry-pick main main~1 || git commit -qam x", "a cherry-pick"),
        ("git revert -n HEAD", "a revert"),
        ("git format-patch -1 --stdout main | git am", "`git am`"),
        ("git bisect start", "a bisect"),
    ];
    for format in super::repositories::ref_formats() {
        let sandbox = super::repositories::with_ref_format(format);
        sandbox.add_remote();
        let names: Vec<_> = (0..cases.len()).map(|number| format!("s{number}")).collect();
        let dirs: Vec<_> =
            names.iter().map(|name| sandbox.worked(name, "echo ours > README.md")).collect();
        sandbox.commit("other", "x");
        sandbox.commit("README.md", "theirs\n");
        for ((name, dir), (script, what)) in names.iter().zip(dirs).zip(cases) {
            sandbox.sh(&dir, &format!("{script} || true"));
            for command in ["merge", "push"] {
                let refused = sandbox.hostler(&[command, name]).exits(REFUSED);
                refused
                    .stderr_has(&format!("in the middle of {what}"))
                    .stderr_has("--allow unfinished");
            }
        }
    }
}

#[test]
fn a_copied_file_stays_out_whatever_becomes_of_its_ignore_rule() {
    let sandbox = Sandbox::new();
    let remote = sandbox.add_remote();
    sandbox.commit(".gitignore", "*.pem\n");
    sandbox.repo_settings("copy = ['.env', 'key.pem']");
    write_file(&sandbox.repo.join(".gitignore"), "*.pem\n.env\n");
    for file in [".env", "key.pem"] {
        write_file(&sandbox.repo.join(file), "secret");
    }
    sandbox.worked("s", "cat .env key.pem; echo 1 > a");
    sandbox.works_on("s", "rm .gitignore; git add -A");
    sandbox.hostler(&["push", "s"]).ok();
    sandbox.hostler(&["rewind", "s"]).ok();
    sandbox.hostler(&["archive", "s"]).ok();
    let secret = sandbox.git(&["hash-object", ".env"]);
    for repository in [&sandbox.repo, &remote] {
        assert!(!sandbox.git_in(repository, &["rev-list", "--all", "--objects"]).contains(&secret));
    }
}

#[test]
fn a_copied_file_that_the_agent_commits_neither_lands_nor_is_pushed() {
    let sandbox = Sandbox::new();
    sandbox.add_remote();
    sandbox.repo_settings("copy = '.env'");
    write_file(&sandbox.repo.join(".env"), "secret");
    sandbox.worked("s", "echo 1 > a; git add -A; git commit -qm all");
    for command in ["merge", "push"] {
        sandbox.hostler(&[command, "s"]).exits(REFUSED).stderr_has("committed: .env");
    }
    sandbox.works_on("s", "git rm -q --cached .env; git commit -qm untrack");
    for command in
        [&["push", "s"][..], &["merge", "s", "--rebase"], &["merge", "s", "--merge-commit"]]
    {
        sandbox.hostler(command).exits(REFUSED).stderr_has(".env").stderr_has("an earlier commit");
    }
    sandbox.hostler(&["push", "s", "--allow", "private"]).ok();
    sandbox.hostler(&["merge", "s"]).ok();
    assert!(!sandbox.git(&["rev-list", "--objects", "main"]).contains(".env"));
}

#[test]
fn a_repository_inside_lands_as_its_files_or_not_at_all() {
    let sandbox = Sandbox::new();
    let dir =
        sandbox.worked("s", "git init -q web; cd web; echo 1 > a; git add .; git commit -qm a");
    sandbox.hostler(&["merge", "s"]).exits(REFUSED).stderr_has("web is a repository of its own");
    assert_eq!(sandbox.needing_me(), ["s"]);
    sandbox.sh(&dir, "rm -rf web/.git");
    sandbox.hostler(&["merge", "s"]).ok();
    assert_eq!(sandbox.paths_in("main"), ["README.md", "web/a"]);
}

#[test]
fn a_worktree_that_has_left_its_branch_lands_and_pushes_only_whole_work() {
    let sandbox = Sandbox::new();
    sandbox.add_remote();
    sandbox.worked("s", "echo 1 > a");
    sandbox.works_on("s", "git switch -q --detach HEAD~1; echo 2 > b");
    sandbox.hostler(&["merge", "s"]).exits(REFUSED).stderr_has("lacks commits of `hostler/s`");

    sandbox.works_on("s", "git switch -qc other hostler/s; git add b; git commit -qm b");
    sandbox.hostler(&["push", "s"]).exits(REFUSED).stderr_has("is on `other`");
    sandbox.hostler(&["merge", "s"]).ok();
    assert_eq!(sandbox.paths_in("main"), ["README.md", "a", "b"]);
}

#[test]
fn a_push_sets_the_upstream_and_forces_only_over_what_it_has_seen() {
    let sandbox = Sandbox::new();
    let remote = sandbox.add_remote();
    sandbox.worked("s", "echo 1 > a");
    sandbox.hostler(&["push", "s"]).ok();
    assert_eq!(
        sandbox.git(&["rev-parse", "hostler/s@{upstream}"]),
        sandbox.git(&["rev-parse", "hostler/s"])
    );
    sandbox.works_on("s", "git commit -q --amend -m amended");
    sandbox.hostler(&["push", "s"]).exits(FAILED);
    sandbox.hostler(&["push", "s", "--force"]).ok();
    sandbox.git_in(&remote, &["update-ref", "refs/heads/hostler/s", &sandbox.main_tip()]);
    sandbox.hostler(&["push", "s", "--force"]).exits(FAILED).stderr_has("someone else has pushed");
}

#[test]
fn markers_are_found_behind_a_filter_and_in_a_name_that_is_not_utf_8() {
    let sandbox = Sandbox::new();
    sandbox.install("sed", &system_tool("sed"));
    // As Git LFS does, it passes on what it cannot read, and wraps that again.
    sandbox.git(&["config", "filter.wrap.clean", "sed 's/^/wrapped /'"]);
    sandbox.git(&["config", "filter.wrap.smudge", "sed 's/^wrapped //'"]);
    sandbox.commit(".gitattributes", "*.big filter=wrap\n");
    for (name, file) in [("filtered", "a.big"), ("latin", r#""$(printf 'caf\351[1]')""#)] {
        let on_main = |text| format!("echo {text} > {file}; git add -A; git commit -qm {text}");
        sandbox.sh(&sandbox.repo, &on_main("base"));
        let dir = sandbox.worked(name, &format!("echo ours > {file}"));
        sandbox.sh(&sandbox.repo, &on_main("theirs"));
        for step in ["git merge main || true", "git commit -qam x"] {
            sandbox.sh(&dir, step);
            sandbox.hostler(&["merge", name]).exits(FAILED).stderr_has("conflict markers");
        }
        sandbox.works_on(name, &format!("echo both > {file}"));
        sandbox.hostler(&["merge", name]).ok();
    }
}

#[test]
fn a_stacked_session_cannot_push_what_its_parent_could_not() {
    let marks = format!("{MARKERS} >> README.md");
    let cases =
        [("git add -f .env; git commit -qm x", REFUSED, ".env"), (&marks, FAILED, "README")];
    for (script, status, file) in cases {
        let sandbox = Sandbox::new();
        let remote = sandbox.add_remote();
        write_file(&sandbox.repo.join(".env"), "SECRET");
        sandbox.repo_settings("copy = ['.env']");
        sandbox.worked("parent", script);
        sandbox.worked_with("child", &["-a", "shell", "--base", "hostler/parent"], "echo 1 > a");
        sandbox.hostler(&["push", "child"]).exits(status).stderr_has(file);
        assert_eq!(sandbox.git_in(&remote, &["for-each-ref"]), "");
    }
}

#[test]
fn edits_to_a_copied_file_land_once_the_project_tracks_it() {
    let sandbox = Sandbox::new();
    write_file(&sandbox.repo.join("app.conf"), "1\n");
    sandbox.repo_settings("copy = ['app.conf']");
    sandbox.worked("s", "echo 1 > a");
    sandbox.commit("app.conf", "1\n");
    sandbox.works_on("s", "rm app.conf; git merge -q --no-edit main; echo 2 >> app.conf");
    sandbox.hostler(&["merge", "s"]).ok();
    assert_eq!(read(sandbox.repo.join("app.conf")), "1\n2\n");
}

#[test]
fn a_conflict_without_markers_outlives_a_fork_and_an_archive() {
    let sandbox = Sandbox::new();
    let dir = sandbox.worked("s", "rm README.md");
    sandbox.commit("README.md", "theirs\n");
    sandbox.sh(&dir, "git merge main || true");
    for command in [&["fork", "s", "--name", "copy"][..], &["archive", "s"], &["restore", "s"]] {
        sandbox.hostler(command).ok();
    }
    for name in ["s", "copy"] {
        sandbox.hostler(&["merge", name]).exits(FAILED).stderr_has("README.md");
    }
}
