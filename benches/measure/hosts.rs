//! The hosts that are compared, behind one interface. Each works outside git.

use std::{
    io::Write,
    os::unix::fs::PermissionsExt,
    path::PathBuf,
    process::{Child, Command, Stdio},
    time::Duration,
};

use serde_json::{Value, json};

use crate::{
    daemon::{self, Daemon, Followed, agent_command},
    figures::{millis, now_ns},
    http::{Arrivals, Heard, Http, read_pipe},
    support::{Running, Sandbox, write_file},
};

pub trait Host {
    /// Opens another session, which is the one used from then on.
    fn open(&mut self, sandbox: &Sandbox);
    fn turn(&mut self, sandbox: &Sandbox, prompt: &str) -> Heard;

    /// The rest are in milliseconds, and none where the host has no such thing.
    fn ready(&self) -> Option<f64> {
        None
    }
    fn turn_from_cli(&mut self, _: &Sandbox) -> Option<f64> {
        None
    }
    fn stop(&mut self, _: &Sandbox) -> Option<f64> {
        None
    }
}

pub struct Entrant {
    pub name: &'static str,
    pub start: fn(&Sandbox) -> Box<dyn Host>,
    /// It takes seconds over each turn, so it gets fewer.
    pub is_slow: bool,
}

pub const ALL: [Entrant; 4] = [
    Entrant { name: "No host", start: |_| Box::<Direct>::default(), is_slow: false },
    Entrant {
        name: "Hostler",
        start: |sandbox| Box::new(Hostler(Daemon::start(sandbox), None)),
        is_slow: false,
    },
    Entrant {
        name: "sandbox-agent",
        start: |sandbox| Box::new(SandboxAgent::start(sandbox)),
        is_slow: false,
    },
    Entrant { name: "acpx", start: |sandbox| Box::new(Acpx::start(sandbox)), is_slow: true },
];

pub fn fresh(entrant: &Entrant) -> (Sandbox, Box<dyn Host>) {
    let sandbox = daemon::sandbox();
    let host = (entrant.start)(&sandbox);
    (sandbox, host)
}

fn peer(path: &str) -> PathBuf {
    PathBuf::from(std::env::var_os("PEERS").expect("scripts/bench installs the peers")).join(path)
}

fn request(method: &str, params: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": now_ns() / 1000, "method": method, "params": params})
}

fn initialize() -> Value {
    request("initialize", json!({"protocolVersion": 1}))
}

fn new_session(sandbox: &Sandbox) -> Value {
    request("session/new", json!({"cwd": sandbox.home, "mcpServers": []}))
}

fn prompt_of(session: &Value, prompt: &str) -> Value {
    request(
        "session/prompt",
        json!({"sessionId": session, "prompt": [{"type": "text", "text": prompt}]}),
    )
}

#[derive(Default)]
struct Direct(Vec<(Child, Arrivals, Value)>);

impl Direct {
    fn call(&mut self, request: Value) -> Heard {
        let ((agent, output, _), asked_at) = (self.0.last_mut().unwrap(), now_ns());
        agent.stdin.as_ref().unwrap().write_all(format!("{request}\n").as_bytes()).unwrap();
        Heard::until(output, asked_at, "\"result\"")
    }
}

impl Host for Direct {
    fn open(&mut self, sandbox: &Sandbox) {
        let mut command = sandbox.command("python3");
        let mut agent = command
            .args(&agent_command(sandbox)[1..])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let output = read_pipe(agent.stdout.take().unwrap());
        self.0.push((agent, output, Value::Null));
        self.call(initialize());
        let answer: Value =
            serde_json::from_slice(&self.call(new_session(sandbox)).pieces[0].1).unwrap();
        self.0.last_mut().unwrap().2 = answer["result"]["sessionId"].clone();
    }

    fn turn(&mut self, _: &Sandbox, prompt: &str) -> Heard {
        self.call(prompt_of(&self.0.last().unwrap().2, prompt))
    }

    fn stop(&mut self, _: &Sandbox) -> Option<f64> {
        let mut agent = self.0.pop()?.0;
        Some(millis(|| drop(agent.wait())))
    }
}

struct Hostler(Daemon, Option<Followed>);

impl Host for Hostler {
    fn open(&mut self, sandbox: &Sandbox) {
        self.1 = Some(self.0.open(&sandbox.home));
    }

    fn turn(&mut self, _: &Sandbox, prompt: &str) -> Heard {
        self.1.as_ref().unwrap().turn(&mut self.0.http, prompt)
    }

    fn ready(&self) -> Option<f64> {
        Some(self.0.ready_ms)
    }

    fn turn_from_cli(&mut self, sandbox: &Sandbox) -> Option<f64> {
        let session = self.1.as_ref()?;
        let mut send = sandbox.command("hostler");
        send.args(["send", session.path.rsplit('/').next()?, "say hi"]);
        let took = millis(|| assert_eq!(send.output().unwrap().stdout, b"hi"));
        Heard::until(&session.events, 0, "turn_ended");
        Some(took)
    }

    fn stop(&mut self, _: &Sandbox) -> Option<f64> {
        let path = format!("{}/stop", self.1.take()?.path);
        Some(millis(|| drop(self.0.http.call("POST", &path, &Value::Null))))
    }
}

/// Its close does not return while the agent lives, so there is no stop to time.
struct SandboxAgent {
    _server: Running,
    http: Http,
    ready_ms: f64,
    session: Option<(String, Arrivals, Value)>,
}

impl SandboxAgent {
    fn start(sandbox: &Sandbox) -> Self {
        // It takes no agent of another name, so this stands in for one that it knows.
        let launcher = sandbox.home.join(".local/share/sandbox-agent/bin/agent_processes/pi-acp");
        write_file(&launcher, format!("#!/bin/sh\nexec {}\n", agent_command(sandbox).join(" ")));
        std::fs::set_permissions(&launcher, PermissionsExt::from_mode(0o755)).unwrap();
        let machine = if cfg!(target_arch = "aarch64") { "arm64" } else { "x64" };
        sandbox.install(
            "sandbox-agent",
            &peer(&format!("@sandbox-agent/cli-linux-{machine}/bin/sandbox-agent")),
        );
        let port = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        let mut command = sandbox.command("sandbox-agent");
        command
            .args(["server", "--no-token", "--no-telemetry", "--port", &port.to_string()])
            .env("SANDBOX_AGENT_REQUIRE_PREINSTALL", "1");
        let (began, server) = (now_ns(), Running::spawn(&mut command));
        let mut http = loop {
            match Http::connect(&format!("127.0.0.1:{port}"), "none") {
                Ok(http) => break http,
                Err(_) => std::thread::sleep(Duration::from_micros(300)),
            }
        };
        http.get("/v1/health");
        Self { _server: server, http, ready_ms: (now_ns() - began) as f64 / 1e6, session: None }
    }
}

impl Host for SandboxAgent {
    fn open(&mut self, sandbox: &Sandbox) {
        let path = format!("/v1/acp/s{}", now_ns());
        self.http.call("POST", &format!("{path}?agent=pi"), &initialize());
        let session =
            self.http.call("POST", &path, &new_session(sandbox))["result"]["sessionId"].take();
        self.session = Some((path.clone(), self.http.stream(&path), session));
    }

    fn turn(&mut self, _: &Sandbox, prompt: &str) -> Heard {
        let ((path, events, session), asked_at) = (self.session.as_ref().unwrap(), now_ns());
        self.http.call("POST", path, &prompt_of(session, prompt));
        let ended_at = now_ns();
        Heard { ended_at, ..Heard::until(events, asked_at, "stopReason") }
    }

    fn ready(&self) -> Option<f64> {
        Some(self.ready_ms)
    }
}

struct Acpx {
    sessions: usize,
}

impl Acpx {
    fn start(sandbox: &Sandbox) -> Self {
        sandbox.install("node", std::env::var("NODE").expect("scripts/bench names Node").as_ref());
        sandbox.install("acpx", &peer(".bin/acpx"));
        Self { sessions: 0 }
    }

    fn command(&self, sandbox: &Sandbox, words: &[&str]) -> Command {
        let mut command = sandbox.command("acpx");
        command.current_dir(&sandbox.home).args([
            "--agent",
            &agent_command(sandbox).join(" "),
            "--format",
            "json",
        ]);
        command.args(words.iter().map(|word| word.replace("$S", &format!("s{}", self.sessions))));
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
        command
    }
}

impl Host for Acpx {
    fn open(&mut self, sandbox: &Sandbox) {
        self.sessions += 1;
        assert!(
            self.command(sandbox, &["sessions", "new", "-s", "$S"])
                .output()
                .unwrap()
                .status
                .success()
        );
    }

    fn turn(&mut self, sandbox: &Sandbox, prompt: &str) -> Heard {
        let asked_at = now_ns();
        let mut cli = self.command(sandbox, &["prompt", "-s", "$S", prompt]).spawn().unwrap();
        let output = read_pipe(cli.stdout.take().unwrap());
        cli.wait().unwrap();
        Heard { ended_at: now_ns(), pieces: output.iter().collect(), asked_at }
    }

    fn turn_from_cli(&mut self, sandbox: &Sandbox) -> Option<f64> {
        Some(self.turn(sandbox, "say hi").millis())
    }

    fn stop(&mut self, sandbox: &Sandbox) -> Option<f64> {
        Some(millis(|| drop(self.command(sandbox, &["sessions", "close", "$S"]).output())))
    }
}
