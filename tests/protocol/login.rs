//! `hostler login`, ACP's authentication, and what is said when a login is missing.

use std::fs;

use crate::support::{BAD_USAGE, FAILED, Rig, SESSION, read};

fn logged_out(profile: &str) -> Rig {
    let rig = Rig::new(&[]);
    rig.reconfigure("", &["--login", &rig.file("login")], profile);
    rig
}

#[test]
fn each_kind_of_method_logs_in() {
    let rig = logged_out("");
    let refused = rig.run(&[], "say hi").stderr_has("hostler login mine");
    assert!(!refused.status.success());
    rig.hostler(&["login", "mine"]).stderr_has("--method key (Use a key)");
    rig.hostler(&["login", "mine", "--method", "other"]).stderr_has("has no login `other`");
    rig.hostler(&["login", "mien"]).exits(BAD_USAGE);
    for method in ["key", "browser", "typed"] {
        let _ = fs::remove_file(rig.file("login"));
        let done = rig.hostler(&["login", "mine", "--method", method]).ok();
        assert_eq!(read(rig.file("login")), method);
        assert_eq!(done.stderr.contains("https://login.invalid/"), method == "browser");
    }
    rig.assert_only_the_daemon_runs();
    rig.act("retry").ok();
    rig.until_text("hi");
}

#[test]
fn a_profiles_own_login_is_run_with_its_variables_and_read_back() {
    let rig = logged_out("login = 'true'");
    let refused = rig.hostler(&["login", "mine"]).stderr_has("still asks for a login");
    assert!(!refused.status.success());

    let profile = format!("login = 'echo own > $AT'\nenv = {{ AT = '{}' }}", rig.file("login"));
    rig.reconfigure("", &["--login", &rig.file("login")], &profile);
    rig.hostler(&["login", "mine"]).ok();
    assert_eq!(read(rig.file("login")), "own\n");
}

#[test]
fn a_profile_can_log_in_unattended() {
    let rig = logged_out("auth_method = 'key'");
    rig.run(&[], "say hi").ok().stdout_has("hi");
    assert_eq!(rig.methods()[..4], ["initialize", "session/new", "authenticate", "session/new"]);
}

#[test]
fn a_refused_key_ends_the_run_so_that_a_retry_reads_the_new_one() {
    let rig = Rig::new(&[]);
    let prelude = rig.file("prelude");
    rig.reconfigure("", &["--prelude", &prelude], "");
    fs::write(&prelude, "fail -32603 Internal error: unexpected status 401 Unauthorized").unwrap();
    rig.run(&[], "say hi").stderr_has("log in with");
    assert_eq!(rig.turn(1)["error"]["code"], "auth_required");

    fs::remove_file(&prelude).unwrap();
    rig.act("retry").ok();
    rig.until_text("hi");
    assert_eq!(rig.runs().len(), 2);
}

#[test]
fn a_failure_that_a_retry_cannot_mend_says_what_can() {
    let rig = Rig::new(&[]);
    rig.run(&[], "fail -32603 Prompt is too long").exits(FAILED).stderr_has("send s /compact");
    let hinted = [(); 3].map(|()| rig.send(&[], "fail -32603 Odd").stderr.contains("--fresh"));
    assert_eq!(hinted, [false, false, true]);
    rig.send(&[], "sleep 0").ok().stderr_has("without any output");
    assert_eq!(rig.statuses(SESSION)[4], "completed");
}

#[test]
fn the_retry_after_a_login_has_the_turns_settings() {
    let rig = Rig::new(&[]);
    let offers = ["--config-options", "--modes", "auto,plan", "--option", "effort=low,high"];
    rig.reconfigure("", &[&offers[..], &["--login", &rig.file("login")]].concat(), "");
    rig.run(&["--mode", "plan", "--set", "effort=high"], "settings").stderr_has("needs a login");
    rig.hostler(&["login", "mine", "--method", "key"]).ok();
    rig.act("retry").ok();
    rig.act("wait").ok();
    assert_eq!(rig.text(), "mode=plan effort=high");
}
