//! Keepers' systemd scopes, against a `busctl` of the test's own. No real cgroup is touched: in the
//! test's mount namespace, a file is mounted over what `/proc` says of a process.

use std::fs;

use crate::support::{
    Mount, Process, Running, Sandbox, read, system_tool, write_file, write_script,
};

const USER_UNIT: &str = "0::/user.slice/user-7.slice/user@7.service/app.slice/hostler.service\n";

/// As systemd does, it moves the process after it has answered. It notes the unit, and the children
/// that the process has by then, which would be left behind.
const MOVES: &str = r#"
unit=$8 pid=${14}
echo "0::/$unit" > "$HOME/$pid.cgroup"
(
    sleep 0.1
    echo "$pid $unit [$(cat /proc/$pid/task/$pid/children 2>&1)]" >> "$HOME/scopes"
    mount -n --bind "$HOME/$pid.cgroup" /proc/$pid/cgroup
) > /dev/null 2>&1 &
"#;

struct Managed {
    sandbox: Sandbox,
    _daemon: Running,
    _namespace: Mount,
}

fn daemon_in(cgroups: &str, busctl: &str) -> Managed {
    let mut sandbox = Sandbox::new();
    let unused = sandbox.root.join("disk");
    fs::create_dir(&unused).unwrap();
    let namespace = sandbox.mount_small_disk(&unused);
    sandbox.install("mount", &system_tool("mount"));
    write_script(&sandbox.bin.join("busctl"), busctl);
    write_file(&sandbox.home.join("cgroup"), cgroups);
    let serve = r#"mount -n --bind "$HOME/cgroup" /proc/$$/cgroup && exec hostler serve --json"#;
    let mut daemon = Running::spawn(sandbox.command("sh").args(["-c", serve]));
    daemon.line();
    Managed { sandbox, _daemon: daemon, _namespace: namespace }
}

fn keeper_of(sandbox: &Sandbox, session: &str) -> u32 {
    Process::of(&sandbox.show(session)["runs"][0]["pid"]).parent().unwrap().pid
}

#[test]
fn a_run_and_a_set_up_are_in_scopes_before_they_start_and_git_gets_none() {
    let Managed { sandbox, .. } = &daemon_in(USER_UNIT, MOVES);
    sandbox.repo_settings("setup = 'true'");

    sandbox.worked_with("s", &["--agent", "scripted"], "write new text");

    let scopes = read(sandbox.home.join("scopes"));
    let [set_up, run] = scopes.lines().collect::<Vec<_>>()[..] else { panic!("{scopes}") };
    let keeper = keeper_of(sandbox, "s");
    assert!(set_up.ends_with(".scope []"), "{set_up}");
    assert!(run.starts_with(&format!("{keeper} hostler-")), "{run}");
    assert!(run.ends_with(&format!("-{keeper}.scope []")), "{run}");
}

#[test]
fn a_run_starts_although_systemd_refuses_or_never_moves_it() {
    for busctl in ["echo 'Failed to connect to bus' >&2; exit 1", "exit 0"] {
        let Managed { sandbox, .. } = &daemon_in(USER_UNIT, busctl);
        assert_eq!(sandbox.complete("scripted", "s", "say hi").trim(), "hi");
    }
}

#[test]
fn a_daemon_outside_the_users_manager_asks_for_no_scope() {
    let login = "0::/user.slice/user-7.slice/session-3.scope\n";
    let Managed { sandbox, .. } = &daemon_in(login, r#"echo > "$HOME/asked""#);

    assert_eq!(sandbox.complete("scripted", "s", "say hi").trim(), "hi");

    assert!(!sandbox.home.join("asked").exists());
}
