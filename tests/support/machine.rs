//! A real node, from `fixtures/nodes`, and a sandbox that uses it.

use std::{
    fs,
    ops::Deref,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::Command,
    sync::{LazyLock, Mutex},
};

use serde_json::{Value, json};
use tempfile::TempDir;

use super::{
    HOSTLER, Running, Sandbox, copy_program, fixture, installed_by, is_root, system_tool,
    write_file,
};

static TOOLS: LazyLock<PathBuf> = LazyLock::new(|| installed_by("install-nodes"));

/// A sandbox whose node `far` is real. The agent `scripted` keeps its history there.
pub struct Machine {
    // Dropped in this order: the daemon stops while its node still answers.
    pub sandbox: Sandbox,
    rig: Mutex<Running>,
    /// What the rig has said of itself.
    pub facts: Value,
    /// The node sees this directory, read-only.
    pub shared: PathBuf,
    _dir: TempDir,
}

impl Deref for Machine {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Machine {
    pub fn start(kind: &str, shares: &[PathBuf]) -> Self {
        assert!(is_root(), "the suites of real nodes need root");
        let dir = tempfile::Builder::new().prefix("hostler-node-").tempdir().unwrap();
        fs::set_permissions(dir.path(), fs::Permissions::from_mode(0o755)).unwrap();
        let [shared, own] = ["shared", "rig"].map(|name| dir.path().join(name));
        [&shared, &own].into_iter().for_each(|dir| fs::create_dir(dir).unwrap());
        fs::copy(fixture("scripted_agent.py"), shared.join("agent.py")).unwrap();
        let mut copy = Command::new(system_tool("cp"));
        Running::spawn(copy.env_clear().arg("-r").args([&fixture("scripted"), &shared]))
            .finish()
            .ok();

        let mut rig = Command::new(system_tool("python3"));
        rig.env_clear().env("PATH", "/usr/sbin:/usr/bin:/sbin:/bin");
        rig.arg("-B").arg(fixture("nodes/rig.py")).arg(kind).args([&*TOOLS, &own]);
        for share in shares.iter().chain([&shared]) {
            rig.arg("--share").arg(share);
        }
        let mut rig = Running::spawn(&mut rig);
        let facts: Value = serde_json::from_str(&rig.line()).unwrap();
        let (sandbox, client) = (Sandbox::new(), PathBuf::from(facts["client"].as_str().unwrap()));
        sandbox.install(client.file_name().unwrap().to_str().unwrap(), &client);
        Self { sandbox, rig: Mutex::new(rig), facts, shared, _dir: dir }
    }

    /// `node` is the body of `[nodes.far]`.
    pub fn configure(&self, settings: &str, node: &str) {
        let agent = json!([
            "/usr/bin/python3",
            self.shared.join("agent.py"),
            "--state-dir",
            "/tmp/history"
        ]);
        let config = format!(
            "default_node = 'far'\n{settings}\n[agents.scripted]\ncommand = {agent}\n[nodes.far]\n{node}"
        );
        write_file(&self.hostler_home.join("config.toml"), config);
    }

    /// The key that spares each container an upload, as an image with Hostler in it would.
    pub fn shared_hostler(&self) -> String {
        let program = self.shared.join("hostler");
        if !program.exists() && fs::hard_link(HOSTLER, &program).is_err() {
            copy_program(HOSTLER, &program);
        }
        format!("hostler = {program:?}")
    }

    pub fn tell(&self, command: &str) {
        let mut rig = self.rig.lock().unwrap();
        rig.write_line(command);
        assert_eq!(rig.line(), "ok");
    }

    /// Runs one of the rig's clients, and returns what it prints.
    #[track_caller]
    pub fn client(&self, which: &str, args: &[&str]) -> String {
        let mut command = Command::new(self.facts[which].as_str().unwrap());
        Running::spawn(command.env_clear().args(args)).finish().ok().stdout.trim().to_owned()
    }

    /// A line for the scripted agent that waits until the file is written.
    pub fn gate(&self, name: &str) -> (String, PathBuf) {
        let file = self.shared.join(name);
        (format!("await {}", file.display()), file)
    }

    #[track_caller]
    pub fn begin(&self, name: &str, prompt: &str) {
        self.hostler(&["run", "-d", "-a", "scripted", "--approve", "all", "-n", name, prompt]).ok();
    }
}
