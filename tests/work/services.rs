//! Long-lived commands of a workspace.

use std::{io::Read, net::TcpStream};

use serde_json::{Value, json};

use crate::support::{Process, Sandbox, column, eventually};

/// Tells each caller its pid.
const SERVER: &str = "import os, socket
server = socket.create_server(('127.0.0.1', int(os.environ['PORT'])))
print('serving', os.getcwd(), os.environ.get('HOSTLER_CREDENTIAL'), flush=True)
while True:
    with server.accept()[0] as caller: caller.send(str(os.getpid()).encode())";

fn start(sandbox: &Sandbox, session: &str, name: &str) -> Value {
    let command = ["service", "start", "--json", session, name, "--", "python3", "-c", SERVER];
    sandbox.hostler(&command).ok().json()
}

fn answering(sandbox: &Sandbox, session: &str, service: &Value) -> Process {
    let name = service["name"].as_str().unwrap();
    let log = sandbox.spawn(&["service", "logs", session, name, "-f"]).line();
    assert_eq!(log, format!("serving {} None", sandbox.workspace(session).display()));
    let mut pid = String::new();
    let mut stream = TcpStream::connect(format!("127.0.0.1:{}", service["port"])).unwrap();
    stream.read_to_string(&mut pid).unwrap();
    Process::find(pid.parse().unwrap()).unwrap()
}

#[test]
fn a_service_starts_once_restarts_on_its_port_and_stops() {
    let sandbox = Sandbox::new();
    sandbox.worked("s", "true");
    let web = start(&sandbox, "s", "web");
    let first = answering(&sandbox, "s", &web);
    assert_eq!(start(&sandbox, "s", "web"), web);
    let other = sandbox.hostler(&["service", "start", "--json", "s", "web", "--", "sleep", "9"]);
    assert_eq!(other.exits(3).error()["code"], "service_conflict");
    assert_ne!(start(&sandbox, "s", "api")["port"], web["port"]);

    assert_eq!(sandbox.json(&["service", "restart", "s", "web"])["port"], web["port"]);
    let second = answering(&sandbox, "s", &web);
    assert!(!first.is_alive());
    sandbox.hostler(&["service", "stop", "s", "web"]).ok();
    assert!(!second.is_alive());
    assert_eq!(column(&sandbox.json(&["service", "ls", "s"]), "status"), ["running", "stopped"]);
    sandbox.hostler(&["service", "logs", "s", "web"]).ok().stdout_has("serving");
    sandbox.hostler(&["service", "stop", "s", "none"]).exits(4);
}

#[test]
fn one_that_cannot_start_or_exits_says_so() {
    let sandbox = Sandbox::new();
    sandbox.worked("s", "true");
    sandbox
        .hostler(&["service", "start", "s", "x", "--", "npm run dev"])
        .exits(1)
        .stderr_has("sh -c");
    sandbox.hostler(&["service", "start", "s", "x", "--", "sh", "-c", "echo no >&2; exit 7"]).ok();
    assert_eq!(sandbox.hostler(&["service", "logs", "s", "x", "-f"]).ok().stdout, "no\n");
    sandbox.hostler(&["service", "ls", "s"]).ok().stdout_has("exited with 7");
}

#[test]
fn it_outlives_runs_and_daemons_and_ends_on_archive() {
    let sandbox = Sandbox::new();
    sandbox.worked("s", &format!("hostler service start s web -- python3 -c \"{SERVER}\""));
    let web = sandbox.json(&["service", "ls", "s"])[0].take();
    let server = answering(&sandbox, "s", &web);
    sandbox.hostler(&["stop", "s"]).ok();
    sandbox.hostler(&["daemon", "restart"]).ok();
    sandbox.daemon().kill();
    assert_eq!(sandbox.json(&["service", "ls", "s"]), json!([web]));
    assert_eq!(answering(&sandbox, "s", &web), server);

    sandbox.hostler(&["archive", "s"]).ok();
    sandbox.assert_only_the_daemon_runs();
    sandbox.hostler(&["service", "start", "s", "web", "--", "sleep", "9"]).exits(3);
}

#[test]
fn it_ends_with_a_killed_keeper_and_with_daemon_stop() {
    let sandbox = Sandbox::new();
    sandbox.worked("s", "true");
    let [lost, kept] = ["lost", "kept"].map(|name| start(&sandbox, "s", name));
    let servers = [&lost, &kept].map(|service| answering(&sandbox, "s", service));
    Process::of(&lost["keeper_pid"]).kill();
    servers[0].wait_gone();
    assert!(servers[1].is_alive());
    sandbox.hostler(&["daemon", "stop"]).ok();
    assert!(!servers[1].is_alive());
    eventually("every process to end", || sandbox.processes().is_empty().then_some(()));
}

#[test]
fn a_credential_controls_its_own_workspaces_services_and_lands_nothing() {
    let sandbox = Sandbox::new();
    sandbox.worked("other", "true");
    sandbox.worked("s", "echo 1 > a; hostler run -a shell -n child true");
    sandbox.worked_with("neighbour", &["-a", "shell", "--workspace", "s"], "true");
    let code_of = |command: &str| {
        let said = sandbox.works_on("s", &format!("hostler --json {command} > /dev/null; true"));
        said.parse::<Value>().map_or(json!(said), |mut said| said["error"]["code"].take())
    };
    for session in ["other", "child"] {
        let server = answering(&sandbox, session, &start(&sandbox, session, "web"));
        for command in ["ls S", "logs S web", "stop S web", "restart S web", "start S x -- sleep 9"]
        {
            let command = format!("service {}", command.replace('S', session));
            assert_eq!(code_of(&command), "forbidden", "{command}");
        }
        assert!(server.is_alive());
    }
    let shared = answering(&sandbox, "s", &start(&sandbox, "neighbour", "web"));
    assert_eq!(code_of("service stop s web"), "");
    assert!(!shared.is_alive());
    for command in ["merge child", "push s", "rewind child", "archive child", "trust", "prune"] {
        assert_eq!(code_of(command), "forbidden", "{command}");
    }
}

#[test]
fn a_listing_says_which_listen_and_one_that_has_ended_can_be_removed() {
    let sandbox = Sandbox::new();
    sandbox.worked("s", "true");
    answering(&sandbox, "s", &start(&sandbox, "s", "web"));
    sandbox.hostler(&["service", "start", "s", "idle", "--", "sleep", "600"]).ok();
    let listed = sandbox.json(&["service", "ls", "s"]);
    let listens = |name: &str| {
        listed.as_array().unwrap().iter().any(|it| it["name"] == name && it["listening"] == true)
    };
    assert!(listens("web") && !listens("idle"), "{listed}");

    sandbox.hostler(&["service", "rm", "s", "idle"]).exits(3).stderr_has("stop it first");
    sandbox.hostler(&["service", "stop", "s", "idle"]).ok();
    assert_eq!(column(&sandbox.json(&["service", "rm", "s", "idle"]), "name"), ["web"]);
    sandbox.hostler(&["service", "logs", "s", "idle"]).exits(4);
}
