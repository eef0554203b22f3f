//! A terminal run is cleaned up, and outlives the daemon, as any other does.

use std::fs;

use super::profiles::{let_it_read, long_prompt, terminals, typed};
use crate::support::{Process, Rig, eventually, keepers_proof, write_file};

/// Orphaned, in a session of its own, with no environment, and deaf to signals.
fn detached_job(rig: &Rig) -> String {
    let script = r#"trap "" TERM HUP; : >began; sleep 120; :"#;
    let (bin, tag) = (rig.bin.display(), &rig.tag);
    format!(
        "(setsid env -i PATH={bin} sh -c '{script}' {tag} >/dev/null 2>&1 &); \
         until [ -e began ]; do sleep 0.02; done"
    )
}

#[test]
fn stop_ends_a_detached_job() {
    let rig = terminals("");
    rig.run_piped("bash", &detached_job(&rig)).ok();
    eventually("the job", || rig.repo.join("began").exists().then_some(()));
    let (job, shell) = (rig.tagged()[0], rig.program());
    rig.act("ps").ok().stdout_has(&job.pid.to_string());

    rig.act("stop").ok();

    assert!(!job.is_alive() && !shell.is_alive());
    assert_eq!(rig.runs()[0]["proof"], keepers_proof());
}

#[test]
fn what_a_turns_process_leaves_behind_ends_with_it() {
    let rig = terminals("");
    rig.run_piped("sh", &detached_job(&rig)).ok();
    assert_eq!(rig.follow("s").until_kind("run_ended")["proof"], keepers_proof());
    assert_eq!(rig.tagged(), []);
}

#[test]
fn a_turn_that_ends_with_no_daemon_keeps_its_output_and_status() {
    let rig = terminals("");
    rig.begin("sh", "s", "echo before; until [ -e go ]; do sleep 0.02; done; echo after; exit 4");
    rig.until_text("before\n");
    let keeper = Process::of(&rig.runs()[0]["keeper_pid"]);

    rig.daemon().kill();
    write_file(&rig.repo.join("go"), "");
    keeper.wait_gone();

    rig.act("wait").exits(1).stderr_has("status 4");
    assert_eq!(rig.text().trim_end(), "before\nafter");
}

#[test]
fn a_long_prompt_arrives_whole_and_once_across_a_daemon_kill() {
    let (rig, prompt) = (terminals(""), long_prompt());
    rig.run_piped("tui", "deaf").ok();
    let program = rig.program();
    rig.enqueue("s", &prompt);
    // The paste has begun, and cannot end while the program is not reading.
    let terminal = fs::File::open(format!("/proc/{}/fd/0", program.pid)).unwrap();
    eventually("the paste", || (rustix::io::ioctl_fionread(&terminal).unwrap() > 0).then_some(()));

    rig.daemon().kill();
    let_it_read(&rig);
    typed(&rig, 2);
    rig.act("wait").ok();
    rig.send_piped("two\nlines").ok();

    assert_eq!(typed(&rig, 3), ["deaf", &prompt, "two\nlines"]);
    assert_eq!(rig.text().matches(&format!("got {} bytes", prompt.len())).count(), 1);
    assert_eq!(rig.program(), program);
}

#[test]
fn a_killed_keeper_interrupts_the_turn_and_leaves_nothing() {
    let rig = terminals("");
    rig.begin("tui", "s", "spin");
    typed(&rig, 1);
    let program = rig.program();

    Process::of(&rig.runs()[0]["keeper_pid"]).kill();

    assert_eq!(rig.hostler(&["wait", "s", "--json"]).exits(1).error()["code"], "interrupted");
    program.wait_gone();
    rig.send_piped("again").ok();
    assert_eq!(typed(&rig, 2), ["spin", "again"]);
}

#[test]
fn a_terminal_run_is_never_released_as_idle() {
    let rig = terminals("");
    rig.configure("idle_after = '100ms'\n[agents.cat]\nruntime = 'pty'\ncommand = 'cat'");
    rig.run_piped("cat", "one").ok();
    // An ACP run that fell idle later has gone by then.
    rig.hostler(&["run", "--here", "-a", "scripted", "-n", "later", "say one"]).ok();
    rig.follow("later").until_kind("run_ended");
    assert_eq!(rig.runs()[0]["cleanup"], "active");
}
