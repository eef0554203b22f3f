//! What another node costs: in time over a slow link, and in the daemon's memory and CPU.

use std::{
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use serde_json::json;

use crate::{
    daemon::{self, Daemon},
    figures::{figure, heading, median, millis, ms, now_ns, row},
    http::Heard,
    support::{Machine, Process, Sandbox, fixture, is_root, read, system_tool, write_file},
    usage::{cpu_seconds, descriptors, pss_mib},
};

const ROUND_TRIP_MS: u32 = 50;
const CHUNKS: u32 = 200_000;
const IDLE_FOR: Duration = Duration::from_secs(30);

fn add_config(sandbox: &Sandbox, toml: &str) {
    let file = sandbox.hostler_home.join("config.toml");
    write_file(&file, read(&file) + toml);
}

fn create(daemon: &mut Daemon, sandbox: &Sandbox, agent: &str, node: &str) -> String {
    let new = json!({"cwd": sandbox.repo, "agent": agent, "node": node});
    daemon.http.call("POST", "/v1/sessions", &new)["id"].as_str().unwrap().into()
}

pub fn latency() {
    let sandbox = daemon::sandbox();
    let slow = json!(["python3", fixture("slow_link.py"), ROUND_TRIP_MS.to_string(), "sh"]);
    let dir = sandbox.root.join("slow");
    add_config(
        &sandbox,
        &format!("{}[nodes.slow]\ncommand = {slow}\ndir = {dir:?}\n", sandbox.node_profile("near")),
    );
    let mut daemon = Daemon::start(&sandbox);
    heading(&["", "Warm turn, until the agent has it", "Streaming"]);
    for (label, node) in
        [("This machine", "local"), ("A node over pipes", "near"), ("A node at 50 ms", "slow")]
    {
        let id = create(&mut daemon, &sandbox, "scripted", node);
        let session = daemon.follow(&id);
        let mut turn = |prompt: &str| {
            let asked_at = session.send(&mut daemon.http, prompt);
            let heard = Heard::until(&session.events, asked_at, "turn_ended");
            sandbox.checkpointed(&id);
            // The work is measured after a checkpoint, and a person is not that quick.
            thread::sleep(Duration::from_millis(200));
            (asked_at, heard)
        };
        turn("say warm");
        let until_prompt = median(31, |_| {
            let (asked_at, heard) = turn("tick 1 0");
            let stamp = heard.items()[0].1.split_whitespace().nth(1).unwrap().parse::<u64>();
            (stamp.unwrap() - asked_at) as f64 / 1e6
        });
        let rate = median(5, |_| {
            let items = turn(&format!("stream {CHUNKS}")).1.items();
            f64::from(CHUNKS) * 1e9 / (items[items.len() - 1].0 - items[0].0) as f64
        });
        row(label, [ms(until_prompt), figure(rate, " chunks/s")]);
    }
    second_session(&mut daemon, &sandbox, &dir);
}

/// Counts what arrives in the node's cache of the project, which is below `dir`.
fn second_session(daemon: &mut Daemon, sandbox: &Sandbox, dir: &Path) {
    heading(&["At 50 ms", "Objects sent", "Until the agent runs"]);
    let cache = find_cache(dir).expect("the node has a cache of the project");
    let count = || {
        let all = ["cat-file", "--batch-all-objects", "--batch-check"];
        sandbox.git(&[&["-C", cache.to_str().unwrap()], &all[..]].concat()).lines().count()
    };
    for (label, files) in [("After 1,000 new files", 1000), ("After one more", 1)] {
        (0..files).for_each(|it| {
            write_file(&sandbox.repo.join(format!("{files}-{it}")), format!("{files} {it}"))
        });
        sandbox.git(&["add", "."]);
        sandbox.git(&["commit", "--quiet", "--message", label]);
        let before = count();
        let took = millis(|| {
            let id = create(daemon, sandbox, "scripted", "slow");
            daemon.http.call("POST", &format!("/v1/sessions/{id}/ensure"), &json!({}));
        });
        row(label, [(count() - before).to_string(), ms(took)]);
    }
}

fn find_cache(dir: &Path) -> Option<PathBuf> {
    let mut inside = std::fs::read_dir(dir).ok()?.flatten();
    match dir.parent()?.ends_with("cache") {
        true => Some(dir.to_owned()),
        false => inside.find_map(|entry| find_cache(&entry.path())),
    }
}

/// What a sandbox adds to a session, in a repository of 1,000 files.
pub fn confined() {
    const SESSIONS: usize = 15;
    heading(&[
        "",
        "From the request until the agent has its prompt",
        "Hostler's memory for each session",
    ]);
    for (label, node) in [("Unconfined", "local"), ("In a sandbox", "sandbox")] {
        let sandbox = daemon::sandbox();
        sandbox.install("bwrap", &system_tool("bwrap"));
        add_config(&sandbox, &format!("[nodes.sandbox]\nread = [{:?}]\n", fixture("scripted")));
        (0..1000).for_each(|it| {
            write_file(&sandbox.repo.join(format!("{}/{it}", it / 50)), it.to_string())
        });
        sandbox.git(&["add", "."]);
        sandbox.git(&["commit", "--quiet", "--message", "Add many"]);
        let mut daemon = Daemon::start(&sandbox);
        let mut start = |_| {
            let began = now_ns();
            let id = create(&mut daemon, &sandbox, "scripted", node);
            let session = daemon.follow(&id);
            let heard = session.turn(&mut daemon.http, "tick 1 0");
            let stamp = heard.items()[0].1.split_whitespace().nth(1).unwrap().parse::<u64>();
            sandbox.checkpointed(&id);
            thread::sleep(Duration::from_millis(200));
            (stamp.unwrap() - began) as f64 / 1e6
        };
        let own = || {
            pss_mib(
                &sandbox
                    .processes_with(|words| words.first().is_some_and(|it| !it.contains("python"))),
            )
        };
        start(0);
        let before = own();
        let took = median(SESSIONS, start);
        row(label, [ms(took), figure((own() - before) / SESSIONS as f64, " MiB")]);
    }
}

/// Makes a session live on each of the `nodes`, and prints what that costs while they are idle.
fn hold(label: &str, sandbox: &Sandbox, nodes: &[String]) {
    let mut daemon = Daemon::start(sandbox);
    let own = [daemon.server.process()];
    let start = |daemon: &mut Daemon, node: &str| {
        let id = create(daemon, sandbox, "shell", node);
        daemon.http.call("POST", &format!("/v1/sessions/{id}/ensure"), &json!({}));
    };
    // The first pays for the code that all of them use.
    start(&mut daemon, &nodes[0]);
    let (before, open) = (pss_mib(&own), descriptors(own[0]));
    let took = millis(|| nodes[1..].iter().for_each(|node| start(&mut daemon, node)));
    thread::sleep(Duration::from_secs(5));
    let clients = sandbox.processes_with(|_| true).into_iter();
    let clients: Vec<Process> = clients.filter(|it| it.parent() == Some(own[0])).collect();
    let used = cpu_seconds(&own);
    thread::sleep(IDLE_FOR);
    let (cpu, more) =
        ((cpu_seconds(&own) - used) / IDLE_FOR.as_secs_f64(), (nodes.len() - 1) as f64);
    let cells = [
        figure(pss_mib(&own), " MiB"),
        figure((pss_mib(&own) - before) * 1024.0 / more, " KiB"),
        figure((descriptors(own[0]) - open) as f64 / more, ""),
        figure(cpu * 100.0, "% of a core"),
        figure(pss_mib(&clients) / clients.len() as f64, " MiB"),
        ms(took / more),
    ];
    row(label, cells);
    sandbox.hostler(&["daemon", "stop"]).ok();
}

pub fn scale() {
    heading(&[
        "",
        "Daemon",
        "For each",
        "Descriptors for each",
        "Daemon, idle",
        "Each link's client",
        "Each start",
    ]);
    if is_root() {
        let machine = Machine::start("kubernetes", &[]);
        let cluster = format!(
            "context = 'test', namespace = 'agents', template = {}",
            machine.facts["template"]
        );
        machine
            .configure("", &format!("kubernetes = {{ {cluster} }}\n{}", machine.shared_hostler()));
        hold("30 pods", &machine, &vec!["far".to_owned(); 30]);
    } else {
        row("30 pods", ["left out, since a cluster needs root".to_owned()]);
    }
    let (sandbox, names) =
        (daemon::sandbox(), Vec::from_iter((0..1000).map(|it| format!("n{it}"))));
    add_config(&sandbox, &names.iter().map(|name| sandbox.node_profile(name)).collect::<String>());
    hold("1,000 simulated nodes", &sandbox, &names);
}
