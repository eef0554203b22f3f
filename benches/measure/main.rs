//! The benchmarks. `scripts/bench` installs the peers and runs them; each part prints a table.

#[path = "../../tests/support/mod.rs"]
mod support;

mod daemon;
mod figures;
mod git;
mod growth;
mod hosts;
mod http;
mod nodes;
mod peers;
mod scale;
mod search;
mod seed;
mod set_up;
mod soak;
mod usage;

fn main() {
    let mut parts: Vec<_> = std::env::args().skip(1).filter(|arg| !arg.starts_with('-')).collect();
    if parts.is_empty() {
        parts = ["peers", "start", "git", "setup", "scale", "growth", "search", "link", "sandbox"]
            .map(String::from)
            .into();
    }
    for part in parts {
        let load = std::fs::read_to_string("/proc/loadavg").unwrap_or_default();
        println!("\n## {part} (load average {})\n", load.split(' ').next().unwrap_or_default());
        match part.as_str() {
            "peers" => peers::compare(&hosts::ALL),
            // For tuning: the same without the slow peers.
            "own" => peers::compare(&hosts::ALL[..2]),
            "start" => growth::start(),
            "git" => {
                git::checkpoints();
                println!();
                git::beside_baselines();
            }
            "setup" => set_up::run(),
            "scale" => scale::run(),
            "growth" => growth::operations(),
            "search" => search::run(),
            "link" => nodes::latency(),
            "sandbox" => nodes::confined(),
            "nodes" => nodes::scale(),
            "soak" => soak::run(),
            other => panic!("there is no part `{other}`"),
        }
    }
}
