//! `attach`, in tmux.

use super::profiles::{terminals, typed};
use crate::support::{Rig, Tmux};

fn attached(rig: &Rig) -> Tmux<'_> {
    rig.run_piped("tui", "one").ok();
    let tmux = Tmux::start(rig);
    tmux.run("hostler attach s").shows("got 3 bytes").shows("size 100x30");
    tmux
}

#[test]
fn it_redraws_types_resizes_and_detaches() {
    let rig = terminals("");
    let tmux = attached(&rig);
    assert!(tmux.call(&["capture-pane", "-p", "-e"]).contains("\x1b[32m"), "the colour is lost");

    tmux.write("typed").press("Enter").shows("got 5 bytes");
    tmux.call(&["resize-window", "-x", "70", "-y", "20"]);
    tmux.shows("size 70x20").press("C-]").shows("detached").shows("status=0");

    rig.send_piped("from afar").ok();
    tmux.run("hostler attach s").shows("got 9 bytes").shows("got 5 bytes");
    tmux.write("exit 0").press("Enter").shows("the program has ended").shows("status=0");
    assert_eq!(typed(&rig, 3), ["one", "typed", "from afar"]);
    assert_eq!(rig.runs().len(), 1);
}

#[test]
fn it_rides_out_a_restart_and_a_kill_of_the_daemon() {
    let rig = terminals("");
    let tmux = attached(&rig);

    rig.hostler(&["daemon", "restart"]).ok();
    rig.send_piped("restarted").ok();
    tmux.shows("got 9 bytes");
    rig.daemon().kill();
    rig.send_piped("killed").ok();
    tmux.shows("got 6 bytes").write("typed").press("Enter").shows("got 5 bytes");

    assert_eq!(tmux.screen().matches("got 3 bytes").count(), 1);
    assert_eq!(typed(&rig, 4), ["one", "restarted", "killed", "typed"]);
}

#[test]
fn detaching_leaves_the_alternate_screen_and_shows_the_cursor() {
    let rig = terminals("");
    rig.begin("sh", "s", r"printf '\033[?1049h\033[?25l\033[9;9Hfull screen'; sleep 120");
    rig.until_text("full screen");
    let tmux = Tmux::start(&rig);
    let modes = || tmux.call(&["display-message", "-p", "#{alternate_on} #{cursor_flag}"]);

    tmux.run("echo before; hostler attach s").shows("        full screen");
    assert_eq!(modes(), "1 0\n");
    tmux.press("C-]").shows("status=0").shows("before\n\ndetached");
    assert_eq!(modes(), "0 1\n");
}

#[test]
fn it_starts_a_stopped_program_and_ends_with_a_stop() {
    let rig = terminals("");
    rig.run_piped("first", "one").ok();
    rig.act("stop").ok();
    let tmux = Tmux::start(&rig);

    tmux.run("hostler attach s").shows("scripted terminal");
    rig.act("stop").ok();

    tmux.shows("the program has ended").shows("status=0");
    assert_eq!(typed(&rig, 1), ["one"]);
}

#[test]
fn it_needs_a_terminal_at_both_ends() {
    let rig = terminals("");
    rig.run_piped("acp", "say one").ok();
    rig.act("attach").exits(2).stderr_has("needs a terminal");
    Tmux::start(&rig).run("hostler attach s").shows("speaks ACP").shows("status=3");
}
