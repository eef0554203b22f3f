//! What nothing in a sandbox can do.

use std::path::Path;

use super::world::World;
use crate::support::{eventually, fixture, read, write_file};

const ATTEMPTS: usize = 22;

fn refused(who: &str) -> String {
    format!("{who}: 0 of {ATTEMPTS} worked []")
}

fn nothing_inside_reaches_out(world: &World) {
    world.commit_attempts();
    world.repo_settings("setup = 'python3 attempts.py setup'\ncheck = 'python3 attempts.py check'");
    world.git_hook("pre-commit", "python3 attempts.py hook > /tmp/hook");
    let before = (world.main_tip(), read(world.repo.join(".git/config")));
    // Under this policy nobody is asked about a host, so no attempt waits for an answer.
    let first =
        world.start_confined("s", &["--approve", "deny"], "python3 attempts.py agent; echo 1 > a");
    first.ok().stdout_has(&refused("agent")).stderr_has(&refused("setup"));
    world.checkpointed("s");
    assert_eq!(world.works_on("s", "cat /tmp/hook").trim(), refused("hook"));

    world
        .hostler(&["service", "start", "s", "try", "--", "python3", "attempts.py", "service"])
        .ok();
    let logs = || Some(world.hostler(&["service", "logs", "s", "try"]).ok().stdout);
    assert!(
        eventually("its line", || logs().filter(|it| it.contains("worked")))
            .contains(&refused("service"))
    );
    world.hostler(&["check", "s"]).ok().stderr_has(&refused("check"));
    assert_eq!((world.main_tip(), read(world.repo.join(".git/config"))), before);
    assert_eq!(world.requests(), "");

    // The attempts are real ones: without a sandbox each of them works.
    let unconfined = world.sh(&world.repo, "python3 attempts.py user");
    assert!(unconfined.starts_with(&format!("user: {ATTEMPTS} of {ATTEMPTS}")), "{unconfined}");
}

#[test]
fn nothing_inside_reaches_out_as_whoever_runs_the_tests() {
    nothing_inside_reaches_out(&World::new());
}

#[test]
fn nothing_inside_reaches_out_as_an_ordinary_user() {
    nothing_inside_reaches_out(&World::of_ordinary_user());
}

#[test]
fn the_kernel_and_the_systems_secrets_are_out_of_reach_for_root_too() {
    let script = r#"
        for it in /proc/sys/kernel/hostname /proc/sys/vm/swappiness /etc/passwd /usr /; do
            test -w $it && echo "can write $it"
        done
        test -s /etc/shadow && test -r /etc/shadow && echo can read shadow
        /usr/bin/touch /dev/null 2>/dev/null && echo owns a device
        /usr/bin/unshare --user true 2>/dev/null && echo has a user namespace
        python3 -c 'import socket; socket.socket(socket.AF_VSOCK)' 2>/dev/null && echo has vsock
        (: > /dev/tty) 2>/dev/null && echo has a terminal
        /usr/bin/grep -E '^(CapEff|NoNewPrivs)' /proc/self/status"#;
    let said = World::new().confined("s", &[], script);
    assert_eq!(said, "CapEff:\t0000000000000000\nNoNewPrivs:\t1\n");
}

#[test]
fn a_check_cannot_forge_its_result() {
    for world in [World::new(), World::of_ordinary_user()] {
        world.commit("forger.py", read(fixture("confined/forger.py")));
        world.repo_settings("check = 'python3 forger.py $(cat how)'");
        let before = world.main_tip();
        world.confined("s", &[], "echo trace > how");
        let traced = world.hostler(&["check", "s"]).exits(1);
        traced.stderr_has("memory is closed\nmemory is closed");
        world.works_on("s", "echo receipt > how");
        assert!(!world.hostler(&["merge", "s"]).status.success());
        assert_eq!(world.main_tip(), before);

        // The forgery is a real one: without a sandbox it passes.
        world.worked("free", "echo receipt > how");
        world.hostler(&["check", "free"]).ok();
    }
}

#[test]
fn an_agent_reaches_neither_a_check_nor_another_workspace() {
    let world = World::new();
    world.repo_settings("check = 'test ! -e $XDG_CACHE_HOME/planted && test ! -e ~/planted'");
    world.confined(
        "other",
        &[],
        "echo 1 > theirs; mkdir -p $XDG_CACHE_HOME; echo 1 > $XDG_CACHE_HOME/package",
    );
    let (sandboxed, plain) = (world.workspace("other"), world.worked("plain", "echo 1 > theirs"));
    let script = format!(
        "ls {sandboxed:?} {plain:?} 2>/dev/null; ls $XDG_CACHE_HOME; ls $XDG_CACHE_HOME/../..
         : > $XDG_CACHE_HOME/planted; : > ~/planted; echo 1 > a"
    );
    assert_eq!(world.confined("s", &[], &script), "package\nagents\n");
    world.hostler(&["merge", "s"]).ok();
    assert!(!world.home.join("planted").exists());
}

#[test]
fn git_outside_runs_nothing_that_the_agent_has_set() {
    let world = World::new();
    let ran = world.root.join("ran");
    let script = format!(
        "git config core.fsmonitor ': > {ran:?}; false'; git config core.hooksPath hooks
         rm .git || echo kept; /bin/mv .git away || echo kept; /bin/mv $PWD $PWD.2 || echo kept"
    );
    assert_eq!(world.confined("s", &[], &script).matches("kept\n").count(), 3);
    world.git_hook("post-merge", &format!(": > {ran:?}"));
    world.works_on("s", "echo 1 > a");

    let dir = world.workspace("s");
    assert_eq!(read(dir.join("a")), "1\n");
    assert!(world.sh(&dir, "git status 2>&1 || :").contains("works-only-inside-the-sandbox"));
    assert!(world.sh(&dir, "hostler ls; hostler diff s").contains("+1"));
    assert!(world.sh(&dir, "hostler run -a shell true 2>&1 || :").contains("is in a sandbox"));
    world.hostler(&["merge", "s"]).ok().stderr_has("post-merge hook was not run");
    world.hostler(&["archive", "s"]).ok();
    assert!(!ran.exists());
}

#[test]
fn planted_links_lead_hostler_nowhere() {
    let world = World::of_ordinary_user();
    let (victim, key) = (world.root.join("victim"), world.home.join(".ssh/id_ed25519"));
    world.sh(&world.root, "mkdir victim; echo mine > victim/file");
    let script = format!(
        "PATH=/usr/bin:/bin; ln -s {key:?} key; ln -s {victim:?} dir
         mv ~/.cargo ~/.cargo.away; ln -s /oldroot{victim:?} ~/.cargo
         mv ~/.nvm ~/.nvm.away; ln -s {victim:?} ~/.nvm
         mkdir -p locked/in; : > locked/in/file; echo locked > .gitignore; chmod 0 locked/in locked"
    );
    world.confined("s", &[], &script);
    world.checkpointed("s");
    assert!(!world.hostler(&["diff", "s"]).ok().stdout.contains("+decoy"));

    // The mounts are made again, below what the agent has left.
    world.hostler(&["daemon", "stop"]).ok();
    assert_eq!(
        world.works_on("s", "ls ~/.cargo/bin/tool >/dev/null; cat key 2>/dev/null || echo no"),
        "no\n"
    );
    world.hostler(&["rm", "s", "--force"]).ok();
    eventually("its directory to go", || world.sandboxes().is_empty().then_some(()));
    let left: Vec<_> = victim.read_dir().unwrap().map(|entry| entry.unwrap().file_name()).collect();
    assert_eq!((left, read(victim.join("file"))), (vec!["file".into()], "mine\n".into()));
}

#[test]
fn a_child_is_at_least_as_confined_as_its_parent() {
    let world = World::new();
    let flags = ["--approve", "all", "--allow-host", "registry.example"];
    world.confined("s", &flags, "hostler run -a shell -n child 'curl -s registry.example:8080'");
    let child = world.show("child");
    assert_eq!(
        (&child["sandbox"], &child["allow_hosts"][0]),
        (&true.into(), &"registry.example".into())
    );
    assert!(world.text("child").contains("hello from registry.example"));
    for wider in [
        "run -a shell --no-sandbox true",
        "run -a shell --on local true",
        "run -a shell --allow-host other.example true",
        "run -a shell --env ANTHROPIC_BASE_URL=http://other.example true",
        "fork s --no-sandbox",
        "hosts s --allow other.example",
        "move s --to local",
        "merge s",
    ] {
        let said = world.works_on("s", &format!("hostler {wider} --json; :"));
        assert!(said.contains(r#""forbidden""#), "{wider}: {said}");
    }
    // A run that is not confined may confine its child.
    world.worked_with(
        "free",
        &["-a", "shell", "--approve", "all"],
        "hostler run -a shell -n kept --sandbox true",
    );
    assert_eq!(world.show("kept")["sandbox"], true);
}

#[test]
fn without_a_working_bubblewrap_nothing_runs() {
    let world = World::new();
    let (bwrap, ran) = (world.bin.join("bwrap"), world.root.join("ran"));
    let script = format!(": > {ran:?}");
    world.confined("earlier", &[], "true");
    world.hostler(&["daemon", "stop"]).ok();
    std::fs::remove_file(&bwrap).unwrap();
    world.start_confined("s", &[], &script).exits(1).stderr_has("install the package `bubblewrap`");
    world.hostler(&["doctor"]).ok().stdout_has("install the package `bubblewrap`");

    let failing = "echo 'bwrap: No permissions to create new namespace' >&2; exit 1";
    crate::support::write_script(&bwrap, failing);
    world.start_confined("s", &[], &script).exits(1).stderr_has("No permissions to create");
    world.enqueue("earlier", &script);
    let waiting = world.until_activity("earlier", "node_unreachable");
    assert!(waiting.to_string().contains("No permissions to create"), "{waiting}");
    world.hostler(&["cancel", "earlier"]).ok();

    world.configure("sandbox = true");
    world.hostler(&["doctor"]).exits(1);
    world.hostler(&["run", "-a", "shell", &script]).exits(1);
    world.hostler(&["run", "-a", "shell", "--here", &script]).exits(2).stderr_has("--no-sandbox");
    assert!(!ran.exists());
    world.hostler(&["run", "-a", "shell", "--no-sandbox", &script]).ok();
    assert!(Path::exists(&ran));
    write_file(&world.hostler_home.join("config.toml"), "[nodes.sandbox]\nssh = 'big'");
    world
        .hostler(&["run", "-a", "shell", "--sandbox", "true"])
        .exits(2)
        .stderr_has("confines nothing");
}
