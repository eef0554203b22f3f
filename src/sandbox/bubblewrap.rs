//! Finding bubblewrap, and saying why it does not work.

use std::{path::PathBuf, process::Command, time::Duration};

use crate::{
    model::{Code, Environment, Error, Result, tail},
    os,
};

/// Bubblewrap would go on without a user namespace, and leave root its capabilities.
pub const ISOLATION: [&str; 6] =
    ["--unshare-all", "--unshare-user", "--cap-drop", "ALL", "--die-with-parent", "--new-session"];
/// Root needs no capability to write the kernel's settings, so they are read-only.
pub const KERNEL_MOUNTS: &str = "--proc /proc --remount-ro /proc --dev /dev";
const TIMEOUT: Duration = Duration::from_secs(10);

/// A setting in /proc/sys, the value at which it stops a sandbox, and what to do then.
const OBSTACLES: [(&str, &str, &str); 3] = [
    (
        "kernel/apparmor_restrict_unprivileged_userns",
        "1",
        "AppArmor keeps bubblewrap from making a user namespace, as on Ubuntu 24.04. As root, write \
         `abi <abi/4.0>, profile bwrap /usr/bin/bwrap flags=(unconfined) { userns, }` to \
         /etc/apparmor.d/bwrap, and run `apparmor_parser -r /etc/apparmor.d/bwrap`",
    ),
    (
        "kernel/unprivileged_userns_clone",
        "0",
        "user namespaces are off; `sudo sysctl kernel.unprivileged_userns_clone=1` turns them on",
    ),
    (
        "user/max_user_namespaces",
        "0",
        "user namespaces are off; `sudo sysctl user.max_user_namespaces=15000` turns them on",
    ),
];

pub fn find(env: &Environment) -> Result<PathBuf> {
    if !cfg!(target_os = "linux") {
        let error = Error::new(Code::SandboxUnavailable, "on this system a sandbox is a container");
        return Err(error.with_hint(
            "add `container = { image = \"…\" }` under [nodes.sandbox] in config.toml",
        ));
    }
    os::program::find("bwrap", env.get("PATH").unwrap_or("/usr/bin"), "/".as_ref()).ok_or_else(
        || {
            Error::new(
                Code::SandboxUnavailable,
                "a sandbox needs bubblewrap, and `bwrap` is not on the PATH",
            )
            .with_hint("install the package `bubblewrap`, as with `sudo apt install bubblewrap`")
        },
    )
}

/// Fails unless a sandbox can be made. Returns the path of `bwrap`.
pub async fn probe(env: &Environment) -> Result<PathBuf> {
    let bwrap = find(env)?;
    let mut command = Command::new(&bwrap);
    command.env_clear().args(ISOLATION).args(["--ro-bind", "/", "/"]);
    command.args(KERNEL_MOUNTS.split(' ')).args(["--", "/bin/sh", "-c", ":"]);
    match os::command::run(command, TIMEOUT, 64 * 1024).await {
        Ok(output) if output.status.success() => Ok(bwrap),
        Ok(output) => Err(failure(&String::from_utf8_lossy(&output.stderr))),
        Err(error) => Err(failure(&format!("{}: {error}", bwrap.display()))),
    }
}

/// The error for a bubblewrap that has `said` this and failed.
pub fn failure(said: &str) -> Error {
    explain(said, os::machine::kernel_setting)
}

fn explain(said: &str, setting: impl Fn(&str) -> Option<String>) -> Error {
    let said = Some(tail(said.trim(), 1024)).filter(|said| !said.is_empty());
    let said = said.unwrap_or("bubblewrap has ended without a word");
    let is_about_namespaces =
        ["namespace", "uid map", "loopback", "mount proc"].iter().any(|word| said.contains(word));
    let mut obstacles = OBSTACLES.iter();
    let hint = match obstacles.find(|it| setting(it.0).is_some_and(|value| value.trim() == it.1)) {
        _ if !is_about_namespaces => "`hostler nodes check sandbox` tries again",
        Some((.., fix)) => fix,
        None => {
            "a sandbox needs user namespaces and a whole /proc, which a container usually lacks"
        }
    };
    Error::new(Code::SandboxUnavailable, format!("no sandbox can be made: {said}")).with_hint(hint)
}

#[cfg(test)]
mod tests {
    use super::explain;

    #[test]
    fn the_setting_that_is_in_the_way_is_named() {
        let ubuntu =
            |name: &str| Some(if name.contains("apparmor") { "1\n" } else { "7\n" }.into());
        for said in [
            "bwrap: setting up uid map: Permission denied\n",
            "bwrap: loopback: Failed RTM_NEWADDR: Operation not permitted\n",
        ] {
            assert!(explain(said, ubuntu).hint.unwrap().contains("/etc/apparmor.d/bwrap"));
            assert!(explain(said, |_| None).hint.unwrap().contains("container"));
        }
        let off = |name: &str| name.contains("max_user").then(|| "0\n".to_owned());
        let hint = explain("bwrap: Creating new namespace failed", off).hint.unwrap();
        assert!(hint.contains("sysctl user.max_user_namespaces"));
        assert!(
            !explain("bwrap: Can't find source path", ubuntu).hint.unwrap().contains("AppArmor")
        );
    }
}
