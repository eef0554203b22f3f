//! A machine that is reached by the user's `ssh`, across partitions that nftables makes.

use serde_json::json;

use super::Machine;
use crate::support::{FAILED, eventually, write_file};

const NODE: &str = "ssh = 'buildbox'\nlink_timeout = '3s'";

#[test]
fn hostler_is_uploaded_and_a_turn_goes_on_through_partitions_and_a_restart() {
    let machine = Machine::start("ssh", &[]);
    machine.configure("", NODE);
    machine.repo_settings("check = 'test -s a'");
    let [(first, open_first), (second, open_second)] =
        ["first", "second"].map(|it| machine.gate(it));
    let look = format!("sh test -e {} || echo unseen", machine.repo.display());
    machine.begin("s", &format!("{look}\n{first}\nstream 2000 8\n{second}\nwrite a 1\nsay end"));
    let mut events = machine.follow("s");
    events.until_text("unseen");

    machine.tell("cut");
    write_file(&open_first, "");
    machine.until_activity("s", "node_unreachable");
    machine.tell("heal");
    events.until_text("1999 ");
    machine.tell("reset");
    machine.tell("stop-server");
    machine.daemon().kill();
    write_file(&open_second, "");
    machine.until_activity("s", "node_unreachable");
    machine.tell("start-server");

    machine.hostler(&["wait", "s"]).ok();
    let text = machine.text("s");
    let numbers = text.lines().filter_map(|line| line.split(' ').next()?.parse::<u32>().ok());
    assert_eq!(numbers.collect::<Vec<_>>(), (0..2000).collect::<Vec<_>>());
    machine.hostler(&["merge", "s"]).ok();
    assert_eq!(machine.git(&["show", "main:a"]), "1");
    machine.hostler(&["archive", "s"]).ok();
    assert_eq!(
        machine.client("client", &["buildbox", "ls .local/share/hostler-node/*/places"]),
        ""
    );
}

#[test]
fn a_stop_during_a_partition_completes_after_it() {
    let machine = Machine::start("ssh", &[]);
    machine.configure("", &format!("{NODE}\n{}", machine.shared_hostler()));
    machine.begin("s", "say begun\nsleep 600");
    machine.follow("s").until_text("begun");

    machine.tell("cut");
    machine.hostler(&["stop", "s"]).exits(FAILED).stderr_has("ends once its node answers");
    assert_eq!(machine.proofs("s"), [json!(null)]);
    machine.tell("heal");
    eventually("the proof", || (machine.proofs("s") == ["kernel"]).then_some(()));
    assert_eq!(machine.statuses("s"), ["cancelled"]);
}

#[test]
fn a_real_agent_works() {
    super::a_real_agent_works("ssh", |_| "ssh = 'buildbox'".to_owned());
}
