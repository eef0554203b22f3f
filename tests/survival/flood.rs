//! A terminal program that prints faster than an emulator can draw.

use crate::support::{Sandbox, eventually, system_tool};

#[test]
fn a_stop_after_a_flood_of_lines_returns_with_every_line_stored() {
    const LINES: usize = 5_000_000;
    let sandbox =
        Sandbox::quick("[agents.sh]\nruntime = 'pty'\ncommand = ['sh', '-c', '{{prompt}}']")
            .without_git();
    ["yes", "head"].iter().for_each(|tool| sandbox.install(tool, &system_tool(tool)));
    let printed = sandbox.root.join("printed");
    let script = format!("yes | head -n {LINES}; : > {}; sleep 600", printed.display());
    sandbox.begin("sh", "s", &script);
    eventually("the program to print it all", || printed.exists().then_some(()));

    sandbox.hostler(&["stop", "s"]).ok();

    sandbox.assert_only_the_daemon_runs();
    let text = sandbox.text("s");
    assert!(text == "y\n".repeat(LINES), "{} bytes were stored", text.len());
}
