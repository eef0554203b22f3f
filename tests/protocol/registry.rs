//! `agents install` from an index of the ACP registry.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};

use crate::support::{
    BAD_USAGE, FAILED, Rig, Running, fixture, read, system_tool, write_file, write_program,
};

/// An index and its archives, in a directory.
struct Registry {
    rig: Rig,
    dir: PathBuf,
}

impl Registry {
    fn new() -> Self {
        let rig = Rig::new(&[]);
        for tool in ["cp", "tar", "gzip", "sha256sum"] {
            rig.install(tool, &system_tool(tool));
        }
        let dir = rig.root.join("registry");
        write_program(&dir.join("pack/bin/acme"), &launcher(&rig));
        rig.sh(&dir, "tar -czf acme.tar.gz -C pack bin");
        Self { rig, dir }
    }

    fn checksum(&self) -> String {
        self.rig.sh(&self.dir, "sha256sum acme.tar.gz")[..64].to_owned()
    }

    fn list(&self, distribution: Value) {
        let acme =
            json!({"id": "acme", "name": "Acme", "version": "1.2.3", "distribution": distribution});
        let unknown = json!({"id": "later", "distribution": {"hologram": {}}});
        let index = json!({"version": "1.0.0", "agents": [unknown, acme]});
        write_file(&self.dir.join("registry.json"), index.to_string());
    }

    fn list_archive(&self, archive: &str, cmd: &str, sha256: Option<String>) {
        let build = json!({"archive": archive, "cmd": cmd, "sha256": sha256, "args": ["--steers"], "env": {"FROM": "{{index}}"}});
        self.list(json!({"binary": {format!("linux-{}", std::env::consts::ARCH): build}}));
    }

    #[track_caller]
    fn install(&self, name: &str) -> crate::support::Output {
        self.rig.hostler(&["agents", "install", name, "--registry", "../registry/registry.json"])
    }

    #[track_caller]
    fn assert_runs(&self) {
        self.rig.hostler(&["run", "--here", "--agent", "acme", "say up"]).ok().stdout_has("up");
    }
}

fn launcher(rig: &Rig) -> String {
    let (agent, state) = (fixture("scripted_agent.py"), rig.file("state"));
    format!("#!/bin/sh\nexec python3 '{}' --state-dir '{state}' \"$@\"\n", agent.display())
}

#[test]
fn an_archive_is_fetched_checked_and_run() {
    let registry = Registry::new();
    let rig = &registry.rig;
    let mut server = rig.command("python3");
    server.args(["-u", "-m", "http.server", "0", "--bind", "127.0.0.1", "--directory"]);
    let mut server = Running::spawn(server.arg(&registry.dir));
    let url = format!("http://127.0.0.1:{}", server.line().split(' ').nth(5).unwrap());
    registry.list_archive(&format!("{url}/acme.tar.gz"), "./bin/acme", Some(registry.checksum()));
    rig.configure(&format!("agent_registry = '{url}/registry.json'"));

    rig.hostler(&["agents", "install", "Acme"]).ok().stdout_has("--agent acme");

    rig.hostler(&["agents"]).ok().stdout_has("acme");
    rig.hostler(&["run", "--agent", "acme", "env FROM"]).ok().stdout_has("FROM={{index}}");
    let own = "[agents.acme]\nextends = 'acme'\nenv = { FROM = 'me' }";
    rig.configure(&format!("agent_registry = '{url}/registry.json'\n{own}"));
    rig.hostler(&["run", "--agent", "acme", "env FROM"]).ok().stdout_has("FROM=me");

    let local = format!("file://{}/acme.tar.gz", registry.dir.display());
    registry.list_archive(&local, "./bin/acme", None);
    rig.hostler(&["agents", "install", "acme"]).exits(BAD_USAGE).stderr_has("may not name");
}

#[test]
fn a_failed_install_leaves_the_former_one_working() {
    let registry = Registry::new();
    registry.list_archive("acme.tar.gz", "bin/acme", None);
    registry.install("acme").ok().stderr_has("no checksum");

    registry.list_archive("acme.tar.gz", "bin/acme", Some("0".repeat(64)));
    registry.install("acme").exits(FAILED).stderr_has("nothing was installed");
    registry.list_archive("gone.tar.gz", "bin/acme", None);
    registry.install("acme").exits(FAILED).stderr_has("could not fetch");
    for outside in ["bin/missing", "/bin/sh", "../../agent.json"] {
        registry.list_archive("acme.tar.gz", outside, None);
        registry.install("acme").exits(FAILED).stderr_has("has no program");
    }

    registry.assert_runs();
    assert_eq!(fs::read_dir(registry.rig.hostler_home.join("agents/acme")).unwrap().count(), 2);
}

#[test]
fn a_package_is_installed_with_npm_or_uv() {
    let registry = Registry::new();
    let (rig, program) = (&registry.rig, registry.dir.join("pack/bin/acme"));
    registry.list(json!({"uvx": {"package": "acme==1.2.3"}}));
    registry.install("acme").stderr_has("install uv");
    let (program, log) = (program.display(), rig.file("log"));
    let uv = format!(
        "#!/bin/sh\necho $* > {log}; mkdir -p $UV_TOOL_BIN_DIR; cp {program} $UV_TOOL_BIN_DIR"
    );
    rig.script("uv", &uv);
    registry.install("acme").ok();
    assert_eq!(read(&log), "tool install acme==1.2.3\n");
    registry.assert_runs();

    let npm = format!(
        r#"#!/bin/sh
        mkdir -p $5/node_modules/@acme/agent && cd $5
        echo '{{"dependencies": {{"@acme/agent": "1"}}}}' > package.json
        echo '{{"bin": {{"acme": "cli.js"}}}}' > node_modules/@acme/agent/package.json
        cp {program} node_modules/@acme/agent/cli.js"#
    );
    rig.script("npm", &npm);
    registry.list(json!({"npx": {"package": "--global"}}));
    registry.install("acme").exits(BAD_USAGE).stderr_has("not the name of a package");
    registry.list(json!({"npx": {"package": "@acme/agent@1.2.3"}}));
    registry.install("acme").ok();
    registry.assert_runs();
}

#[test]
fn what_the_index_lacks_is_said() {
    let registry = Registry::new();
    registry.install("acme").exits(FAILED).stderr_has("registry.json");
    write_file(&registry.dir.join("registry.json"), "<html>");
    registry.install("acme").exits(BAD_USAGE).stderr_has("is not an index");
    registry.list(json!({"binary": {"windows-x86_64": {"archive": "a.zip", "cmd": "a.exe"}}}));
    registry.install("acme").stderr_has("has no build for linux-");
    registry.install("acmee").exits(BAD_USAGE).stderr_has("did you mean `acme`?");
    registry.install("later").exits(BAD_USAGE).stderr_has("cannot be read");
    registry.install("../acme").exits(BAD_USAGE);
}
