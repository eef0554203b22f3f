//! One forge in an offline sandbox, whose repository has it as `origin`.

use std::{cell::RefCell, fs, ops::Deref, path::PathBuf, sync::LazyLock};

use serde_json::{Value, json};

use crate::support::{
    BODY, DESCRIBE, Output, Running, Sandbox, TITLE, describing, eventually, fixture, installed_by,
};

static TOOLS: LazyLock<PathBuf> = LazyLock::new(|| installed_by("install-forges"));

pub const POLL: &str = "forge_poll = '400ms'";

pub struct Forge {
    sandbox: Sandbox,
    pub kind: &'static str,
    /// Its `url`, `env`, `token_variable` and `bot`.
    pub facts: Value,
    server: RefCell<Running>,
}

impl Deref for Forge {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.sandbox
    }
}

impl Forge {
    pub fn start(kind: &'static str) -> Self {
        let mut sandbox = Sandbox::offline();
        for program in ["gh", "glab"] {
            sandbox.install(program, &TOOLS.join("bin").join(program));
        }
        let mut command = sandbox.command("env");
        command.arg(TOOLS.join("bin/python")).arg("-B").arg(fixture("forge.py")).arg(kind);
        let mut server = Running::spawn(command.arg(sandbox.root.join("forge")).arg(&*TOOLS));
        let facts: Value = serde_json::from_str(&server.line()).unwrap();
        // A daemon that has restarted has only what the login shell sets.
        let profile = sandbox.home.join(".profile");
        let mut exports = fs::read_to_string(&profile).unwrap();
        for (name, value) in facts["env"].as_object().unwrap() {
            sandbox.set_env(name, value.as_str().unwrap());
            exports += &format!("export {name}='{}'\n", value.as_str().unwrap());
        }
        fs::write(profile, exports).unwrap();
        sandbox.configure(POLL);
        sandbox.git(&["remote", "add", "origin", facts["url"].as_str().unwrap()]);
        sandbox.git(&["push", "--set-upstream", "origin", "main"]);
        sandbox.on_prompt(DESCRIBE, &describing(TITLE, BODY, "fix: follow up"));
        Self { sandbox, kind, facts, server: server.into() }
    }

    pub fn is_mock(&self) -> bool {
        self.kind != "gitea"
    }

    /// Has someone do something on the forge.
    #[track_caller]
    pub fn act(&self, what: &str, mut how: Value) -> Value {
        how["do"] = what.into();
        let mut server = self.server.borrow_mut();
        server.write_line(&how);
        let mut answer: Value = serde_json::from_str(&server.line()).unwrap();
        assert!(answer["error"].is_null(), "{how}: {answer}");
        answer["ok"].take()
    }

    pub fn pulls(&self) -> Vec<Value> {
        self.act("pulls", json!({})).as_array().unwrap().clone()
    }

    #[track_caller]
    pub fn comment(&self, pull: &Value, by: &str, text: &str) {
        self.act("comment", json!({"number": pull["number"], "by": by, "text": text}));
    }

    #[track_caller]
    pub fn review(&self, pull: &Value, verdict: &str, text: &str, comments: Value) {
        let review = json!({"number": pull["number"], "by": "reviewer", "verdict": verdict, "text": text, "comments": comments});
        self.act("review", review);
    }

    /// Reports a check on the tip of a branch.
    #[track_caller]
    pub fn status(&self, branch: &str, state: &str, description: &str, log: Option<&str>) {
        let sha = self.as_teammate(branch, "git rev-parse HEAD");
        self.act("status", json!({"sha": sha, "name": "ci", "state": state, "description": description, "log": log}));
    }

    /// Returns the session once it fits.
    #[track_caller]
    pub fn until(&self, name: &str, what: &str, fits: impl Fn(&Value) -> bool) -> Value {
        eventually(what, || {
            let listed = self.json(&["ls"]);
            listed.as_array().unwrap().iter().find(|it| it["name"] == name && fits(it)).cloned()
        })
    }

    #[track_caller]
    pub fn until_pull(&self, name: &str, field: &str, value: &str) -> Value {
        self.until(name, &format!("its {field} to be {value}"), |it| {
            it["pull_request"][field] == value
        })
    }

    #[track_caller]
    pub fn until_paused(&self, name: &str, why: &str) {
        let paused = |session: &Value| {
            session["pull_request"]["watch"]["paused"]["message"].as_str().map(str::to_owned)
        };
        let message = paused(&self.until(name, "the pause", |it| paused(it).is_some())).unwrap();
        assert!(message.contains(why), "{message}");
        assert!(self.needing_me().iter().any(|it| it == name));
    }

    /// Waits until the remote's branch has a file with this text, and no round is going on.
    #[track_caller]
    pub fn until_pushed(&self, branch: &str, path: &str, text: &str) {
        eventually(&format!("{path} to be pushed"), || {
            (self.as_teammate(branch, &format!("cat {path} || true")) == text).then_some(())
        });
        self.until_only_watching();
    }

    #[track_caller]
    pub fn until_only_watching(&self) {
        eventually("all operations but watches to end", || {
            self.json(&["ops"])
                .as_array()
                .unwrap()
                .iter()
                .all(|it| it["kind"] == "watch")
                .then_some(())
        });
    }

    /// Runs `hostler` with another token for the forge's API, or with none.
    #[track_caller]
    pub fn with_token(&self, token: Option<&str>, args: &[&str]) -> Output {
        let (mut command, name) =
            (self.command("hostler"), self.facts["token_variable"].as_str().unwrap());
        match token {
            Some(token) => command.env(name, token),
            None => command.env_remove(name),
        };
        Running::spawn(command.args(args)).finish()
    }

    #[track_caller]
    pub fn assert_requests_were_valid(&self) {
        if self.is_mock() {
            assert_eq!(self.act("violations", json!({})), json!([]));
        }
    }
}
