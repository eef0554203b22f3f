//! A systemd scope for each long-lived keeper.
//!
//! systemd-oomd kills a whole cgroup. In the daemon's cgroup, one agent that uses up the memory
//! would take the daemon and every other agent with it.

use std::{fs, io, process::Command, time::Duration};

use tokio::time::{sleep, timeout};

const TIMEOUT: Duration = Duration::from_secs(2);
/// systemd moves the process after it has answered, and no file event reports the move.
const POLL_INTERVAL: Duration = Duration::from_millis(2);
const OUTPUT_BYTES: usize = 4096;

/// Moves the keeper `pid`, which must have no children yet, to a new scope named after `name`.
///
/// It does nothing unless this process is already under the user's service manager. Elsewhere, as
/// in an SSH login, a move would tie the keeper's life to a manager that may stop at logout.
pub async fn enter(pid: u32, name: &str) {
    if !cgroups("self").is_ok_and(|own| is_under_user_manager(&own)) {
        return;
    }
    let unit = unit_name(pid, name);
    let moved = timeout(TIMEOUT, start_scope(pid, &unit)).await;
    if let Err(error) = moved.unwrap_or_else(|elapsed| Err(elapsed.into())) {
        tracing::warn!(%error, "keeper {pid} got no systemd scope, and shares the daemon's cgroup");
    }
}

async fn start_scope(pid: u32, unit: &str) -> io::Result<()> {
    let mut busctl = Command::new("busctl");
    busctl.args(["--user", "call", "org.freedesktop.systemd1", "/org/freedesktop/systemd1"]);
    busctl.args(["org.freedesktop.systemd1.Manager", "StartTransientUnit", "ssa(sv)a(sa(sv))"]);
    // Three properties follow, and then no further units.
    busctl.args([unit, "fail", "3", "PIDs", "au", "1", &pid.to_string()]);
    busctl.args(["CollectMode", "s", "inactive-or-failed"]);
    // Otherwise systemd stops the whole scope when the kernel kills one process for its memory.
    // `OOMPolicy` says so directly, but scopes have it only since systemd 253.
    busctl.args(["Delegate", "b", "true", "0"]);
    let output = super::command::run(busctl, TIMEOUT, OUTPUT_BYTES).await?;
    if !output.status.success() {
        return Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim().to_owned()));
    }
    while !cgroups(&pid.to_string())?.contains(unit) {
        sleep(POLL_INTERVAL).await;
    }
    Ok(())
}

fn cgroups(process: &str) -> io::Result<String> {
    fs::read_to_string(format!("/proc/{process}/cgroup"))
}

/// systemd-oomd works only with the unified hierarchy, whose line begins with `0::`.
fn is_under_user_manager(cgroups: &str) -> bool {
    let path = cgroups.lines().find_map(|line| line.strip_prefix("0::")).unwrap_or_default();
    path.split('/').any(|unit| unit.starts_with("user@") && unit.ends_with(".service"))
}

/// The pid makes it unique among homes. `name` is there for whoever reads `systemd-cgls`.
fn unit_name(pid: u32, name: &str) -> String {
    let allowed = |letter: char| if letter.is_ascii_alphanumeric() { letter } else { '_' };
    format!("hostler-{}-{pid}.scope", name.chars().take(100).map(allowed).collect::<String>())
}

#[cfg(test)]
mod tests {
    use super::{is_under_user_manager, unit_name};

    #[test]
    fn only_a_process_of_the_users_manager_asks_for_scopes() {
        let user = "/user.slice/user-1000.slice";
        for (cgroups, expected) in [
            (format!("0::{user}/user@1000.service/app.slice/hostler.service\n"), true),
            (format!("1:cpu:/\n0::{user}/user@1000.service/app.slice/vte-spawn-1.scope\n"), true),
            (format!("0::{user}/session-3.scope\n"), false),
            (format!("1:name=systemd:{user}/user@1000.service\n"), false),
            ("0::/system.slice/hostler.service\n".to_owned(), false),
            ("0::/\n".to_owned(), false),
        ] {
            assert_eq!(is_under_user_manager(&cgroups), expected, "{cgroups}");
        }
    }

    #[test]
    fn any_name_makes_a_valid_unit() {
        assert_eq!(unit_name(7, "web é/@.x"), "hostler-web_____x-7.scope");
        assert!(unit_name(u32::MAX, &"n".repeat(300)).len() <= 255);
    }
}
