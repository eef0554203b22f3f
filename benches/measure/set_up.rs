//! Where people wait for a set-up: the dashboard's own packages, installed by npm.

use std::{env, fs, path::Path};

use crate::{
    daemon::{self, Daemon},
    figures::{figure, heading, median, ms, now_ns, row},
    http::Heard,
    support::{Sandbox, in_repository, read, write_file},
};

const SESSIONS: [&str; 5] = ["a", "b", "c", "d", "e"];

/// There is no network, so npm has only the cache that `scripts/bench` filled. That flatters the
/// baseline, which would otherwise wait for a registry.
fn project(settings: &str) -> (Sandbox, Daemon) {
    let sandbox = daemon::sandbox();
    let variable = |name| env::var(name).expect("scripts/bench sets it");
    sandbox.install("node", Path::new(&variable("NODE")));
    sandbox.install("npm", Path::new(&variable("NPM")));
    let (cache, registry) = (variable("NPM_CACHE"), variable("NPM_REGISTRY"));
    let npmrc = format!("cache={cache}\nregistry={registry}\noffline=true\nlogs-max=0\n");
    write_file(&sandbox.home.join(".npmrc"), npmrc);
    sandbox.commit(".gitignore", "node_modules/\n");
    for name in ["package.json", "package-lock.json"] {
        sandbox.commit(name, fs::read(in_repository("web").join(name)).unwrap());
    }
    write_file(&sandbox.home.join("cold"), "");
    let count = "test -d node_modules || echo >> ~/cold";
    let install = "npm install --no-save --ignore-scripts --no-audit --no-fund";
    let check = "node -e \"require(process.argv[1])\" typescript";
    let daemon = Daemon::start(&sandbox);
    sandbox.repo_settings(&format!("setup = '{count}; {install}'\ncheck = '{check}'\n{settings}"));
    (sandbox, daemon)
}

pub fn run() {
    let [reused, plain] = ["reuse = ['node_modules']", ""].map(measure);
    heading(&["Measure", "With `reuse`", "Without", "Ratio"]);
    let label = "From `run` to the prompt, after the project's first session";
    row(label, [ms(reused.0), ms(plain.0), figure(reused.0 / plain.0, "")]);
    let label = "Cold set-ups, when 5 sessions are run and merged";
    row(label, [reused.1.to_string(), plain.1.to_string(), String::new()]);
}

/// The time until a later session's agent has its prompt, and the number of cold set-ups.
fn measure(settings: &str) -> (f64, usize) {
    let (sandbox, mut daemon) = project(settings);
    for name in SESSIONS {
        sandbox.worked_with(name, &["--agent", "scripted"], &format!("write {name} text"));
    }
    for name in SESSIONS {
        sandbox.hostler(&["merge", name]).ok();
    }
    let cold = read(sandbox.home.join("cold")).len();
    let to_prompt = median(5, |_| {
        let began_at = now_ns();
        let session = daemon.open(&sandbox.repo);
        session.send(&mut daemon.http, "say ready");
        Heard::until(&session.events, began_at, "turn_ended").millis()
    });
    (to_prompt, cold)
}
