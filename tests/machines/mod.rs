//! Real nodes: an SSH server, Podman and a Kubernetes cluster, each in namespaces of its own, from
//! which the project's directory cannot be seen. They need root.

mod containers;
mod pods;
mod ssh;

use std::process::Command;

use crate::support::{Machine, Running, fixture, installed_by, system_tool};

/// Has Claude Code run a command on the node, against a mock model in the node's own network.
pub fn a_real_agent_works(kind: &str, node: impl Fn(&Machine) -> String) {
    let agents = installed_by("install-agents");
    let cache = agents.parent().unwrap().canonicalize().unwrap();
    let package_of = |name| {
        let program = agents.join(name).read_link().unwrap().canonicalize().unwrap();
        cache.join(program.strip_prefix(&cache).unwrap().iter().next().unwrap())
    };
    let shares = [package_of("node"), package_of("claude-agent-acp"), agents.clone()];
    let mut machine = Machine::start(kind, &shares);

    let enter = machine.facts["enter"].as_array().unwrap().iter().map(|it| it.as_str().unwrap());
    let (mut enter, address) = (enter, machine.facts["address"].as_str().unwrap().to_owned());
    let mut model = Command::new(enter.next().unwrap());
    model
        .env_clear()
        .args(enter)
        .arg(system_tool("python3"))
        .arg("-B")
        .arg(fixture("mock_model.py"));
    let mut model = Running::spawn(model.args(["--address", &address]));
    let env = format!(
        "forward_env = ['ANTHROPIC_API_KEY']\n[nodes.far.env]\nPATH = '{}:/usr/bin:/bin'\n\
         ANTHROPIC_BASE_URL = 'http://{address}:{}'\nENABLE_TOOL_SEARCH = false\n\
         CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC = 1\nDISABLE_AUTOUPDATER = 1",
        agents.display(),
        model.line()
    );
    machine.sandbox.set_env("ANTHROPIC_API_KEY", "dummy");
    machine.configure("", &format!("{}\n{}\n{env}", node(&machine), machine.shared_hostler()));

    machine.worked_with("s", &["-a", "claude", "--approve", "all"], "ESCALATE id -u > made");
    machine.hostler(&["merge", "s"]).ok();
    assert_eq!(machine.git(&["show", "main:made"]), "1000");
    machine.hostler(&["archive", "s"]).ok();
}
