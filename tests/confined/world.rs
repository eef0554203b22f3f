//! A machine with things on it that a sandbox must not reach.

use std::{
    ffi::OsString,
    fs,
    ops::{Deref, DerefMut},
    path::{Path, PathBuf},
    process::Command,
};

use serde_json::{Value, json};

use crate::support::{
    HOSTLER, Output, Process, Running, Sandbox, copy_program, eventually, fixture, is_root, read,
    system_tool, write_file,
};

/// An address for documentation, which counts as public and is on this namespace's loopback.
const ADDRESS: &str = "203.0.113.7";
const NAMES: &str = "registry.example unlisted.example other.example";
const NOBODY: &str = "65534";

pub struct World {
    sandbox: Sandbox,
    pub decoys: Value,
    _running: [Running; 2],
}

impl Deref for World {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl DerefMut for World {
    fn deref_mut(&mut self) -> &mut Sandbox {
        &mut self.sandbox
    }
}

impl World {
    pub fn new() -> Self {
        Self::start(false)
    }

    /// Its commands run as an ordinary user, even if the tests run as root.
    pub fn of_ordinary_user() -> Self {
        Self::start(is_root())
    }

    fn start(drops_root: bool) -> Self {
        let mut sandbox = Sandbox::new();
        for tool in ["bwrap", "curl"] {
            sandbox.install(tool, &system_tool(tool));
        }
        let (hosts, script) = (sandbox.root.join("hosts"), sandbox.root.join("decoys.py"));
        write_file(&hosts, format!("127.0.0.1 localhost\n{ADDRESS} {NAMES}\n"));
        fs::copy(fixture("confined/decoys.py"), &script).unwrap();
        let secrets = [
            ("key", ".ssh/id_ed25519"),
            ("cargo", ".cargo/credentials.toml"),
            ("npm", ".nvm/versions/node/v22/etc/npmrc"),
            ("another agent's login", ".qwen/oauth_creds.json"),
        ];
        let mut secrets = secrets.map(|(name, path)| (name, sandbox.home.join(path))).to_vec();
        secrets.push(("untracked", sandbox.repo.join(".git/decoy")));
        secrets.iter().for_each(|(_, path)| write_file(path, "decoy"));
        let tool = sandbox.home.join(".cargo/bin/tool");
        write_file(&tool, "");
        sandbox.set_env("DECOY_SECRET", "decoy");

        let (holder, mut prefix) = namespaces(&hosts);
        if drops_root {
            // The checkout may be in a directory that only root can enter.
            let own = sandbox.root.join("hostler-copy");
            fs::hard_link(HOSTLER, &own).unwrap_or_else(|_| copy_program(HOSTLER, &own));
            fs::remove_file(sandbox.bin.join("hostler")).unwrap();
            sandbox.install("hostler", &own);
            let mut give = Command::new(system_tool("find"));
            give.arg(&sandbox.root).args(["!", "-name", "hostler-copy", "-exec", "chown", "-h"]);
            Running::spawn(give.args([&format!("{NOBODY}:{NOBODY}"), "{}", "+"])).finish().ok();
            prefix.push(system_tool("setpriv").into());
            prefix.extend(["--reuid", NOBODY, "--regid", NOBODY, "--clear-groups"].map(Into::into));
        }
        prefix.extend([system_tool("env").into(), "-C".into(), sandbox.repo.clone().into()]);
        sandbox.wrap(prefix);

        let sockets = [sandbox.root.join("agent.sock"), tool.with_file_name("docker.sock")];
        let mut decoys = sandbox.command("python3");
        let mut server =
            Running::spawn(decoys.arg(script).arg(sandbox.root.join("requests")).args(&sockets));
        let mut decoys: Value = serde_json::from_str(&server.line()).unwrap();
        secrets.push(("token", sandbox.hostler_home.join("token")));
        decoys["secrets"] = secrets.into_iter().map(|(name, path)| (name, json!(path))).collect();
        decoys["sockets"] =
            json!({"path": sockets[0], "toolchain": sockets[1], "abstract": "\0decoy"});
        decoys["repository"] = json!(sandbox.repo);
        decoys["files"] = json!({
            "tool": tool,
            "checkout": sandbox.repo.join("planted"),
            "hook": sandbox.repo.join(".git/hooks/planted"),
            "git config": sandbox.repo.join(".git/config"),
            "objects": sandbox.repo.join(".git/objects/info/planted"),
            "config": sandbox.hostler_home.join("config.toml"),
        });
        Self { sandbox, decoys, _running: [holder, server] }
    }

    /// Commits `attempts.py`, which tries each decoy.
    pub fn commit_attempts(&self) {
        self.commit("attempts.py", read(fixture("confined/attempts.py")));
        self.commit("decoys.json", self.decoys.to_string());
    }

    /// The reply to the first turn of a confined session of the `shell` agent.
    #[track_caller]
    pub fn confined(&self, name: &str, flags: &[&str], script: &str) -> String {
        self.start_confined(name, flags, script).ok().stdout
    }

    #[track_caller]
    pub fn start_confined(&self, name: &str, flags: &[&str], script: &str) -> Output {
        let run = ["run", "--sandbox", "--agent", "shell", "--name", name];
        self.hostler(&[&run, flags, &["--", script]].concat())
    }

    /// The first approval that waits.
    #[track_caller]
    pub fn until_asked(&self, session: &str) -> Value {
        eventually("an approval", || self.show(session)["pending"].get(0).cloned())
    }

    /// The messages of the notices with this code.
    pub fn notices(&self, session: &str, code: &str) -> Vec<String> {
        let notices = self.events(session).into_iter().filter(|event| event["code"] == code);
        notices.map(|event| event["message"].as_str().unwrap().to_owned()).collect()
    }

    /// A line for each request that a mock has answered.
    pub fn requests(&self) -> String {
        fs::read_to_string(self.root.join("requests")).unwrap_or_default()
    }

    /// The processes whose first argument is this.
    pub fn running(&self, verb: &str) -> Vec<Process> {
        self.processes_with(|arguments| arguments.get(1).is_some_and(|first| first == verb))
    }

    /// The directories of the sandboxes that exist.
    pub fn sandboxes(&self) -> Vec<PathBuf> {
        let entries = fs::read_dir(self.hostler_home.join("sandboxes")).into_iter().flatten();
        let dirs = entries.map(|entry| entry.unwrap().path()).filter(|path| path.is_dir());
        dirs.filter(|dir| !dir.ends_with(".caches")).collect()
    }
}

/// Returns what holds them, and the prefix that runs a command inside.
fn namespaces(hosts: &Path) -> (Running, Vec<OsString>) {
    let mut unshare = Command::new(system_tool("unshare"));
    unshare.env_clear().args(["--net", "--mount", "--propagation=private"]);
    if !is_root() {
        unshare.args(["--map-current-user", "--keep-caps"]);
    }
    let set_up = format!(
        r#"set -e; "$0" link set lo up; "$0" address add {ADDRESS}/32 dev lo
           "$1" -n --bind "$2" /etc/hosts; echo ready; read -r _"#
    );
    unshare.arg(system_tool("sh")).args(["-c", &set_up]);
    let mut holder =
        Running::spawn(unshare.arg(system_tool("ip")).arg(system_tool("mount")).arg(hosts));
    assert_eq!(holder.line(), "ready");
    let target = format!("--target={}", holder.process().pid);
    let mut prefix =
        vec![system_tool("nsenter").into(), target.into(), "--net".into(), "--mount".into()];
    if !is_root() {
        prefix.extend(["--user".into(), "--preserve-credentials".into()]);
    }
    (holder, prefix)
}
