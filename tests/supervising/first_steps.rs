//! `init`, the help, completions, and the commands that save typing.

use serde_json::{Value, json};

use crate::support::{
    Api, BAD_USAGE, REFUSED, Running, Sandbox, column, eventually, read, write_file, write_script,
};

fn proposed_for(files: &[(&str, &str)]) -> Value {
    let sandbox = Sandbox::new();
    files.iter().for_each(|(path, text)| write_file(&sandbox.repo.join(path), text));
    let proposed = sandbox.json(&["init", "--dry-run"]);
    assert!(!sandbox.repo.join(".hostler.toml").exists());
    proposed
}

#[test]
fn init_reads_lockfiles_and_scripts() {
    let package = "\u{feff}{\"scripts\": {\"lint\": \"eslint\", \"test\": \"vitest\", \"check\": \"biome check --write\"}}\r\n";
    let blank = r#"{"scripts": {"test": "echo \"Error: no test specified\" && exit 1"}}"#;
    for (files, setup, check) in [
        (
            &[("package.json", package), ("pnpm-lock.yaml", "")][..],
            json!("pnpm install --frozen-lockfile"),
            json!("pnpm run lint && pnpm run test"),
        ),
        (&[("package.json", blank), ("package-lock.json", "")], json!("npm ci"), Value::Null),
        (
            &[("uv.lock", ""), ("pyproject.toml", "[tool.pytest]"), ("go.mod", "")],
            json!("uv sync --locked"),
            json!("uv run pytest && go test ./..."),
        ),
        (
            &[("Cargo.toml", ""), ("Makefile", "check := 1\ntests:\ntest: all\r\n")],
            Value::Null,
            json!("make test"),
        ),
    ] {
        let settings = &proposed_for(files)["settings"];
        assert_eq!((&settings["setup"], &settings["check"]), (&setup, &check));
    }
    let proposed = proposed_for(&[
        ("package.json", "{"),
        (".env", ""),
        (".env.local", ""),
        (".gitignore", ".env\n"),
    ]);
    assert_eq!(proposed["settings"]["copy"], json!([".env"]));
    let warnings = proposed["warnings"].to_string();
    assert!(
        ["package.json cannot be read", "`node_modules/` to .gitignore", "unchecked"]
            .iter()
            .all(|it| warnings.contains(it)),
        "{warnings}"
    );
}

#[test]
fn what_init_writes_gates_a_merge_and_replaces_nothing() {
    let sandbox = Sandbox::new();
    sandbox.commit("Makefile", "test:\n");
    write_script(&sandbox.bin.join("make"), "test ! -e broken");
    sandbox
        .hostler(&["-C", sandbox.home.to_str().unwrap(), "init"])
        .exits(BAD_USAGE)
        .stderr_has("not in a git repository");
    sandbox
        .hostler(&["init"])
        .ok()
        .stdout_has("From Makefile.\ncheck = \"make test\"")
        .stderr_has("hostler trust");
    sandbox.hostler(&["run", "-a", "shell", "true"]).stderr_has("trust");
    sandbox.hostler(&["init", "--trust"]).ok();
    sandbox.worked("s", ": > broken");
    sandbox.hostler(&["merge", "s"]).stdout_has("failed the check");

    write_file(&sandbox.repo.join(".hostler.toml"), "# mine\n");
    sandbox.hostler(&["init"]).exits(REFUSED).stderr_has("exists already");
    assert_eq!(read(sandbox.repo.join(".hostler.toml")), "# mine\n");
}

#[test]
fn in_a_bare_repository_init_writes_to_the_default_branchs_worktree() {
    let mut sandbox = Sandbox::new();
    sandbox.commit("Makefile", "test:\n");
    let layout = "git clone -q --bare repo project/.bare; echo gitdir: ./.bare > project/.git";
    sandbox.sh(&sandbox.root, layout);
    sandbox.repo = sandbox.root.join("project");
    sandbox.hostler(&["init"]).exits(REFUSED).stderr_has("git worktree add");
    sandbox.git(&["worktree", "add", "-q", "main", "main"]);
    sandbox.hostler(&["init", "--trust"]).ok();
    assert!(read(sandbox.repo.join("main/.hostler.toml")).contains("make test"));
}

#[test]
fn the_bare_command_names_a_few_that_exist() {
    let sandbox = Sandbox::new();
    let shown = sandbox.hostler(&[]).exits(BAD_USAGE).stderr;
    let named: Vec<_> = shown
        .lines()
        .filter_map(|line| line.strip_prefix("  hostler ")?.split(' ').next())
        .collect();
    assert!(shown.lines().count() < 15 && named.contains(&"run"), "{shown}");
    named.iter().for_each(|command| drop(sandbox.hostler(&[command, "--help"]).ok()));
}

#[test]
fn bash_completes_commands_flags_and_names() {
    let sandbox = Sandbox::new();
    sandbox.configure("[nodes.big]\nssh = 'nobody@example.invalid'");
    ["fix-1", "fix-2", "docs"].iter().for_each(|name| drop(sandbox.worked(name, "true")));
    sandbox.hostler(&["archive", "fix-2"]).ok();
    let complete = |line: &str| {
        let script = r#"source <(hostler completions bash)
            COMP_WORDS=(hostler "$@") COMP_CWORD=$# COMP_TYPE=9
            read -r -a spec < <(complete -p hostler)
            "${spec[-2]}" hostler "${!#}"; echo "${COMPREPLY[@]}""#;
        let mut bash = sandbox.command("bash");
        Running::spawn(bash.args(["-c", script, "bash"]).args(line.split(' ')))
            .finish()
            .ok()
            .stdout
            .trim()
            .to_owned()
    };
    for (line, words) in [
        ("rew", "rewind"),
        ("merge --dr", "--dry-run"),
        ("merge docs f", "fix-1"),
        ("service logs d", "docs"),
        ("diff docs --from f", "fix-1"),
        ("restore f", "fix-2 fix-1"),
        ("run --agent scr", "scripted"),
        ("run --on b", "big"),
        ("move docs --to b", "big"),
    ] {
        assert_eq!(complete(line), words, "{line}");
    }
    sandbox.hostler(&["daemon", "stop"]).ok();
    assert_eq!(complete("show d"), "");
    sandbox.hostler(&["daemon", "status"]).exits(3);
}

#[test]
fn a_diff_is_narrowed_to_paths_as_git_takes_them() {
    let sandbox = Sandbox::new();
    sandbox.commit("src/old.png", "before");
    let dir = sandbox.worked(
        "s",
        "echo a > src/a.rs; echo b > b.rs; echo c > -c; printf '\\0after' > src/old.png",
    );
    std::os::unix::fs::symlink("/etc/passwd", dir.join("link")).unwrap();
    let changed = |args: &[&str]| {
        column(&sandbox.hostler(&[&["diff", "--json"], args].concat()).ok().json()["files"], "path")
    };
    let (src, absolute) = (sandbox.repo.join("src"), sandbox.repo.join("b.rs"));
    assert_eq!(changed(&["s", "--", "src"]), ["src/a.rs", "src/old.png"]);
    assert_eq!(changed(&["s", "--turn", "1", "--", "*.rs", "-c"]), ["-c", "b.rs", "src/a.rs"]);
    assert_eq!(
        changed(&["s", "-C", src.to_str().unwrap(), "--", "a.rs", "../-c"]),
        ["-c", "src/a.rs"]
    );
    assert_eq!(changed(&["s", absolute.to_str().unwrap()]), ["b.rs"]);
    sandbox.hostler(&["diff", "s", "--", "nothing"]).ok().stderr_has("no changes in nothing");
    sandbox.hostler(&["diff", "s", "--", "../out"]).exits(BAD_USAGE);

    let api = Api::of(&sandbox);
    let file = |query: &str| api.get(&format!("/v1/sessions/s/diff/file?{query}"));
    assert_eq!(file("path=src/old.png&side=old").expect(200)["data"], "YmVmb3Jl");
    assert_eq!(file("path=src/old.png&side=new&turn=1").expect(200)["data"], "AGFmdGVy");
    // The link's own text.
    assert_eq!(file("path=link&side=new").expect(200)["data"], "L2V0Yy9wYXNzd2Q=");
    let statuses =
        ["path=b.rs&side=old", "path=src&side=new", "path=*.rs&side=new", "path=../x&side=new"]
            .map(|it| file(it).status);
    assert_eq!(statuses, [404, 404, 404, 400]);
}

#[test]
fn merged_takes_only_sessions_that_have_landed_and_are_idle() {
    for (command, shelf) in [("archive", "--archived"), ("rm", "--removed")] {
        let sandbox = Sandbox::new();
        sandbox.hostler(&[command, "--merged"]).ok().stderr_has("no sessions");
        for name in ["done", "edited", "busy", "serves", "open"] {
            sandbox.worked(name, &format!("echo 1 > {name}"));
        }
        sandbox.hostler(&["merge", "done", "edited", "busy", "serves"]).ok();
        sandbox.hostler(&["service", "start", "serves", "dev", "--", "sleep", "600"]).ok();
        write_file(&sandbox.workspace("edited").join("by-hand"), "");
        let latch = sandbox.latch("busy");
        sandbox.enqueue("busy", &latch.script());
        latch.reached();
        let output = sandbox.hostler(&[command, "--merged", "--force"]).ok();
        output.stderr_has("kept serves: its service `dev` is running");
        assert_eq!(column(&sandbox.json(&["ls", shelf]), "name"), ["done"]);
    }
}

#[test]
fn edit_opens_the_worktree_and_a_listing_has_its_size_and_title() {
    let mut sandbox = Sandbox::new();
    sandbox.commit(".gitignore", "big*");
    let title = json!({"sessionUpdate": "session_info_update", "title": "Tidy the cart"});
    let dir = sandbox.worked_with(
        "s",
        &[],
        &format!("update {title}\nsh python3 -c \"import os; open('big', 'wb').write(os.urandom(3000000)); os.link('big', 'big2')\""),
    );
    let bytes = eventually("the measurement", || {
        sandbox.json(&["ls"])[0]["work"]["disk_bytes"].as_u64().filter(|it| *it > 3_000_000)
    });
    assert!(bytes < 4_000_000, "{bytes}");
    sandbox.hostler(&["ls", "--disk"]).ok().stdout_has(" MiB").stdout_has("Tidy the cart");

    sandbox.set_env("EDITOR", "echo opened");
    assert_eq!(sandbox.hostler(&["edit", "s"]).ok().stdout, format!("opened {}\n", dir.display()));
    sandbox.set_env("VISUAL", "no-such-editor");
    sandbox.hostler(&["edit", "s"]).stderr_has("set VISUAL or EDITOR");
    sandbox.hostler(&["archive", "--force", "s"]).ok();
    sandbox.hostler(&["edit", "s"]).exits(REFUSED).stderr_has("hostler restore s");
}

#[test]
fn a_typed_directory_is_completed() {
    let sandbox = Sandbox::new();
    ["Shop/.git/HEAD", "a-shed/x", "shed/x", ".hidden/x", "sheet"]
        .iter()
        .for_each(|it| write_file(&sandbox.home.join("code").join(it), ""));
    let listed =
        |typed: &str| Api::of(&sandbox).get(&format!("/v1/directories?path={typed}")).expect(200);
    let names = |typed| {
        column(&listed(typed)["items"], "path")
            .iter()
            .map(|it| it.rsplit('/').next().unwrap().to_owned())
            .collect::<Vec<_>>()
    };
    assert_eq!(names("~/code/"), ["Shop", "a-shed", "shed"]);
    assert_eq!(names("~/code/sh"), ["Shop", "shed"]);
    assert!(names("~/nowhere/").is_empty() && names("code/").is_empty());
    assert_eq!(listed("~/code")["path"], sandbox.home.join("code").to_str().unwrap());
}
