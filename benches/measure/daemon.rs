//! A Hostler daemon in a sandbox, with the scripted agent.

use std::path::Path;

use serde_json::{Value, json};

use crate::{
    figures::{millis, now_ns},
    http::{Arrivals, Heard, Http},
    support::{Running, Sandbox, fixture, write_file},
};

/// The same for every host.
pub fn agent_command(sandbox: &Sandbox) -> Vec<String> {
    let paths = [
        sandbox.bin.join("python3"),
        fixture("scripted_agent.py"),
        "--state-dir".into(),
        sandbox.root.join("scripted"),
    ];
    paths.map(|path| path.display().to_string()).into()
}

pub fn sandbox() -> Sandbox {
    let sandbox = Sandbox::new();
    let config = format!(
        "max_running = 100\n[agents.scripted]\ncommand = {}\n",
        json!(agent_command(&sandbox))
    );
    write_file(&sandbox.hostler_home.join("config.toml"), config);
    sandbox
}

pub struct Daemon {
    pub http: Http,
    pub server: Running,
    /// From its start to its first answer.
    pub ready_ms: f64,
}

impl Daemon {
    pub fn start(sandbox: &Sandbox) -> Self {
        let mut started = None;
        let ready_ms = millis(|| {
            let mut server = sandbox.spawn(&["serve", "--json"]);
            let ready: Value = serde_json::from_str(&server.line()).unwrap();
            let token = std::fs::read_to_string(sandbox.hostler_home.join("token")).unwrap();
            let mut http =
                Http::connect(ready["url"].as_str().unwrap().trim_start_matches("http://"), &token)
                    .unwrap();
            http.get("/v1/health");
            started = Some((http, server));
        });
        let (http, server) = started.unwrap();
        Self { http, server, ready_ms }
    }

    /// Leaves its runs to the next daemon.
    pub fn leave(self) {
        self.server.process().signal(rustix::process::Signal::TERM);
        self.server.finish();
    }

    pub fn create(&mut self, cwd: &Path) -> String {
        self.http.call("POST", "/v1/sessions", &json!({"cwd": cwd, "agent": "scripted"}))["id"]
            .as_str()
            .unwrap()
            .into()
    }

    pub fn open(&mut self, cwd: &Path) -> Followed {
        let id = self.create(cwd);
        self.follow(&id)
    }

    pub fn follow(&mut self, id: &str) -> Followed {
        let path = format!("/v1/sessions/{id}");
        let after = self.http.get(&path)["last_seq"].clone();
        Followed { events: self.http.stream(&format!("{path}/events?after={after}")), path }
    }
}

pub struct Followed {
    pub path: String,
    pub events: Arrivals,
}

impl Followed {
    pub fn send(&self, http: &mut Http, prompt: &str) -> u64 {
        let asked_at = now_ns();
        http.call("POST", &format!("{}/turns", self.path), &json!({"prompt": prompt}));
        asked_at
    }

    pub fn turn(&self, http: &mut Http, prompt: &str) -> Heard {
        Heard::until(&self.events, self.send(http, prompt), "turn_ended")
    }
}
