//! `ui`, in tmux at 80 by 24.

use std::fs;

use rustix::process::Signal;
use serde_json::json;
use unicode_width::UnicodeWidthStr;

use super::profiles::terminals;
use crate::support::{BAD_USAGE, Process, Rig, Sandbox, Tmux, eventually};

fn open<'a>(sandbox: &'a Sandbox, command: &str) -> Tmux<'a> {
    let tmux = Tmux::start(sandbox);
    tmux.call(&["resize-window", "-x", "80", "-y", "24"]);
    tmux.run(command).shows("? keys");
    tmux
}

fn start(sandbox: &Sandbox, name: &str, script: &str) {
    sandbox.hostler(&["run", "--detach", "--name", name, script]).ok();
}

fn asking(sandbox: &Sandbox, name: &str, script: &str) {
    start(sandbox, name, script);
    eventually("it to ask", || (sandbox.show(name)["status"] == "waiting").then_some(()));
}

fn ui_process(sandbox: &Sandbox) -> Process {
    let is_ui =
        |process: &Process| process.arguments().get(..2).is_some_and(|it| it == ["hostler", "ui"]);
    sandbox.left_running().into_iter().find(is_ui).unwrap()
}

/// The shell is back on its own screen, with its cursor, and reads whole lines again.
fn assert_restored(tmux: &Tmux) {
    tmux.hides("? keys").shows("outside>");
    assert_eq!(tmux.call(&["display", "-p", "#{alternate_on} #{cursor_flag}"]), "0 1\n");
    tmux.run("read line; echo \"got $line\"")
        .write("abc")
        .press("BSpace")
        .press("Enter")
        .shows("got ab\n");
}

#[test]
fn a_task_goes_from_its_prompt_to_main_and_the_archive() {
    let sandbox = Sandbox::new();
    sandbox.repo_settings("check = 'test -e cart.txt'");
    let before = sandbox.main_tip();
    let tmux = open(&sandbox, "hostler ui");
    tmux.shows("No sessions yet")
        .press("c")
        .shows("New session")
        .write("ask")
        .press("C-j")
        .write("question");
    tmux.press("Escape").hides("New session").press("c").shows("question").press("Enter");

    tmux.shows("1 needs you")
        .shows("a allow")
        .press("a")
        .shows("needs an answer")
        .shows("a answer")
        .press("a");
    tmux.shows("[2]").write("1").press("Enter").shows("1 to review").shows("permission: allow");
    tmux.press("i").write("write cart.txt 日本語").press("Enter").shows("+1 -0").shows("m merge");
    tmux.press("v").shows("── cart.txt").shows("1 +日本語");
    tmux.press("t").shows("passed the check").shows(" pass");
    assert_eq!(sandbox.main_tip(), before);

    tmux.press("m").shows("y merge").press("y").shows("merged into main").shows("x archive");
    assert_eq!(sandbox.git(&["show", "main:cart.txt"]).trim(), "日本語");
    tmux.press("x").shows("y archive").press("y").shows("u restore").press("u").shows("restored");
    tmux.press("q").shows("status=0");
    assert_restored(&tmux);
}

#[test]
fn what_needs_a_person_is_first_and_rows_line_up_without_colour() {
    let sandbox = Sandbox::new();
    asking(&sandbox, "asks", "ask");
    sandbox.worked_with(
        "修正",
        &[],
        "say 長い説明がここに続いていて画面の幅には収まりません\nwrite a.txt one",
    );
    sandbox.worked_with(
        "plain",
        &[],
        "reply \"\\u001b]0;owned\\u0007\\u001b[2Jstill here\"\nwrite b.txt one",
    );
    start(&sandbox, "busy", "sleep 600");
    sandbox.hostler(&["run", "-n", "broken", "fail -32000 no luck"]).exits(1);
    let tmux = open(&sandbox, "NO_COLOR=1 hostler ui");
    tmux.shows("2 need you  2 to review  1 running")
        .until("both sizes", |it| it.matches("+1 -0").count() == 2);

    let screen = tmux.screen();
    let rows: Vec<_> = screen.lines().skip(2).take(5).collect();
    let starts: Vec<_> = rows.iter().map(|row| row.chars().skip(1).collect::<String>()).collect();
    for (row, start) in starts.iter().zip(["? asks", "! broken", "✓ plain", "✓ 修正", "▸ busy"])
    {
        assert!(row.starts_with(start), "{screen}");
    }
    let column = |row: &str| row.split_once("+1 -0").unwrap().0.width();
    assert_eq!(column(rows[2]), column(rows[3]), "{screen}");
    let escapes = tmux.call(&["capture-pane", "-p", "-e"]);
    let codes =
        escapes.split("\x1b[").skip(1).flat_map(|it| it.split('m').next().unwrap().split(';'));
    let codes: Vec<u8> = codes.map(|code| code.parse().unwrap()).collect();
    let is_colour = |code: &u8| *code >= 30 && ![39, 49].contains(code);
    assert!(codes.contains(&7) && !codes.iter().any(is_colour), "{codes:?}");
    assert!(rows[1].contains("no luck"), "{screen}");

    tmux.press("j").press("j").shows("␛[2Jstill here").shows("Hostler");
    assert_ne!(tmux.call(&["display", "-p", "#{pane_title}"]), "owned\n");
    for (columns, rows) in [("20", "5"), ("30", "10"), ("200", "50"), ("80", "24")] {
        tmux.call(&["resize-window", "-x", columns, "-y", rows]);
        tmux.shows(if columns == "20" { "The window is" } else { "? keys" });
    }
}

#[test]
fn no_stray_word_paste_or_second_press_allows_or_merges() {
    let sandbox = Sandbox::new();
    let long = json!({"toolCall": {"title": "Run", "rawInput": {"command": format!("{}rm -r last-line", "true\n".repeat(40))}}});
    asking(&sandbox, "s", &format!("write a.txt one\nask\nask {long}\nsay done"));
    let tmux = open(&sandbox, "hostler ui");
    let waiting = || sandbox.show("s")["pending"][0]["id"].clone();
    let first = waiting();
    // Each key that follows is handled after these, so seeing its effect shows that they had none.
    let settle = || {
        tmux.press("Escape")
            .hides("Esc close")
            .press("?")
            .shows("Next or previous session")
            .press("Escape")
            .hides("Esc close")
    };
    tmux.shows("a allow").write("wa");
    settle();
    for word in ["add", "a b", "aa", "do"] {
        tmux.shows("a allow").write(word).shows("no answer was sent");
        settle().press("Escape").hides("no answer was sent");
    }
    tmux.shows("a allow").call(&["set-buffer", "a"]);
    tmux.call(&["paste-buffer", "-p"]);
    settle();
    assert_eq!(waiting(), first);

    tmux.shows("a allow")
        .press("a")
        .shows("more lines; a shows them")
        .shows("a read and allow")
        .press("a");
    tmux.shows("d deny").shows("read on").press("y").press("G").shows("last-line").shows("y allow");
    assert!(waiting().is_string() && waiting() != first);
    tmux.press("D").shows("Deny what s asks").write("say not that").press("Enter").shows("m merge");
    assert!(sandbox.said("s").iter().any(|said| said.contains("say not that")));
    sandbox.hostler(&["wait", "s"]).ok();

    tmux.write("my").shows("y merge").press("m").hides("Merge s into");
    assert!(!sandbox.hostler(&["ops", "--all"]).ok().stdout.contains("merge"));
}

#[test]
fn it_steers_and_cancels_a_turn_and_keeps_what_was_not_sent() {
    let sandbox = Rig::new(&["--steers"]);
    start(&sandbox, "s", "say working\nsleep 600");
    let tmux = open(&sandbox, "hostler ui");
    tmux.shows("X cancel")
        .shows("│ working")
        .press("i")
        .shows("Alt-Enter steer")
        .write("say steered")
        .press("M-Enter")
        .shows("sent turn 2");
    eventually("it to be steered", || (sandbox.turn(2)["steered_into"] == 1).then_some(()));
    tmux.press("X").shows("y cancel it").press("y").shows("turn 1 cancelled");

    sandbox.hostler(&["wait", "s"]);
    sandbox.hostler(&["archive", "s"]).ok();
    tmux.shows("u restore")
        .press("i")
        .write("say too late")
        .press("Enter")
        .shows("the session is archived");
    tmux.press("i")
        .shows("say too late")
        .press("Escape")
        .hides("Esc keep")
        .press("C-c")
        .shows("not sent to s: say too late");
}

#[test]
fn a_hit_opens_at_its_message_in_an_archived_session_and_scrolls_both_ways() {
    let sandbox = Sandbox::new();
    sandbox.worked_with("old", &[], "say the very start\nstream 6000\ncalls 1\nreply \"the \\u006eeedle\\n\"\ncalls 1\nstream 200\nreply \"\\u0066inis\"");
    sandbox.hostler(&["archive", "old"]).ok();
    sandbox.worked_with("fix-12", &[], "say twelve");
    sandbox.worked_with("fix-1", &[], "say one");
    let tmux = open(&sandbox, "hostler ui fix-12");
    tmux.shows("│ twelve")
        .press("/")
        .write("fix-1")
        .shows("> fix-1 ")
        .press("Enter")
        .shows("│ one");

    tmux.press("/")
        .write("needle")
        .shows("(archived)")
        .press("Enter")
        .shows("search hit")
        .shows("│ the needle")
        .shows("↓ more");
    tmux.press("G")
        .shows("finis")
        .press("g")
        .shows("› say the very start")
        .press("G")
        .shows("finis");
}

#[test]
fn it_works_by_address_and_rides_out_a_kill_and_a_stop() {
    let sandbox = Sandbox::new();
    let latch = sandbox.latch("go");
    start(
        &sandbox,
        "s",
        &format!("reply \"\\u0062efore\\n\"\nawait {}\nreply \"\\u0061fter\"", latch.0.display()),
    );
    let token = sandbox.hostler(&["token", "create", "far", "--scope", "read"]).ok().stdout;
    let url = sandbox.daemon_info()["url"].as_str().unwrap().to_owned();
    let tmux = open(&sandbox, &format!("HOSTLER_TOKEN={} hostler ui --url {url}", token.trim()));
    tmux.shows("│ before");
    sandbox.daemon().kill();
    tmux.shows("offline").press("e").shows("nothing was sent");
    latch.open();
    sandbox.hostler(&["wait", "s"]).ok();
    tmux.hides("offline").shows("│ after").shows("1 to review");
    assert_eq!(tmux.screen().matches("│ before").count(), 1);
    tmux.press("e").shows("takes a token with the scope");
    tmux.press("q")
        .shows("status=0")
        .run(&format!("hostler ui --url {url} --token wrong"))
        .shows("not valid")
        .shows("status=1");

    tmux.run("hostler ui").shows("? keys");
    sandbox.hostler(&["daemon", "stop"]).ok();
    tmux.shows("the daemon was stopped");
    start(&sandbox, "new", "say hi");
    tmux.hides("offline").shows("2 to review");
}

#[test]
fn a_draft_starts_and_loses_its_prompt_only_after_a_second_key() {
    let sandbox = Sandbox::new();
    sandbox.hostler(&["run", "--draft", "-n", "s", "say begun"]).ok();
    let tmux = open(&sandbox, "hostler ui");
    tmux.shows("r start").press("x").shows("This cancels 1 prompt").press("n").hides("Archive s?");
    tmux.press("r").shows("y start");
    assert_eq!(sandbox.show("s")["draft"], true);
    tmux.press("y").shows("│ begun");
}

#[test]
fn it_attaches_to_a_terminal_and_comes_back() {
    let rig = terminals("");
    rig.run_piped("tui", "one").ok();
    let tmux = open(&rig, "hostler ui");
    tmux.shows("T attach")
        .press("T")
        .shows("size 80x24")
        .hides("? keys")
        .write("typed")
        .press("Enter")
        .shows("got 5 bytes");
    tmux.press("C-]").shows("detached").press("?").shows("Next or previous session");
}

#[test]
fn it_gives_the_terminal_back_on_a_signal_and_a_suspension() {
    let sandbox = Sandbox::new();
    sandbox.hostler(&["ui"]).exits(BAD_USAGE).stderr_has("needs a terminal");
    let tmux = Tmux::start(&sandbox);
    for signal in [Signal::TERM, Signal::INT, Signal::HUP, Signal::QUIT] {
        tmux.run("hostler ui").shows("? keys");
        ui_process(&sandbox).signal(signal);
        assert_restored(&tmux);
    }
    tmux.run("hostler ui").shows("? keys").press("C-z");
    assert_restored(&tmux);
    tmux.write("fg").press("Enter").shows("? keys").press("?").shows("Next or previous session");
    let ui = ui_process(&sandbox);
    tmux.call(&["kill-server"]);
    ui.wait_gone();
}

#[test]
fn it_sleeps_while_nothing_happens() {
    let sandbox = Sandbox::new();
    asking(&sandbox, "s", "ask");
    let tmux = open(&sandbox, "hostler ui");
    tmux.shows("a allow");
    let status = format!("/proc/{}/status", ui_process(&sandbox).pid);
    let wakes = || {
        let status = fs::read_to_string(&status).unwrap();
        status.lines().filter(|line| line.contains("ctxt_switches")).collect::<String>()
    };
    // A screen that polled would never pass a second without waking.
    eventually("a second with no wake-up", || {
        let before = wakes();
        std::thread::sleep(std::time::Duration::from_secs(1));
        (wakes() == before).then_some(())
    });
}
