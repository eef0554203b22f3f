//! The command line against a daemon that it knows only by its address.

use super::tokens::create_token;
use crate::support::{Api, Sandbox};

/// Another machine, with a home of its own and a token for `server`.
fn client_of(server: &Sandbox, scope: &str) -> Sandbox {
    let mut client = Sandbox::new();
    client.set_env("HOSTLER_TOKEN", create_token(server, scope, scope));
    client.set_env("HOSTLER_URL", server.daemon_info()["url"].as_str().unwrap());
    client
}

#[test]
fn work_is_started_reviewed_and_landed_from_elsewhere() {
    let server = Sandbox::new();
    let (client, repo) = (client_of(&server, "full"), server.repo.to_str().unwrap());
    client.hostler(&["-C", repo, "run", "--name", "s", "write a.txt far"]).ok().stdout_has("wrote");
    client.hostler(&["send", "s", "ask"]).exits(5);
    client.hostler(&["approve", "s"]).ok();
    client.hostler(&["wait", "s"]).ok();
    assert_eq!(client.json(&["ls"])[0]["name"], "s");
    client.hostler(&["diff", "s"]).ok().stdout_has("+far");
    client.hostler(&["merge", "s"]).ok();
    assert_eq!(server.git(&["show", "main:a.txt"]), "far");
    assert_eq!(client.json(&["daemon", "status"])["pid"], server.daemon_info()["pid"]);
    for local in [&["daemon", "restart"][..], &["doctor"]] {
        client.hostler(local).exits(2).stderr_has("only on the daemon's own machine");
    }
    assert!(!client.hostler_home.join("hostler.db").exists(), "the client started a daemon");
}

#[test]
fn only_the_variables_that_are_named_go_along() {
    let server = Sandbox::new();
    let (mut client, repo) = (client_of(&server, "full"), server.repo.to_str().unwrap());
    client.set_env("PRIVATE", "mine");
    client.set_env("SHARED", "ours");
    let script = "env PRIVATE\nenv SHARED\nenv GIVEN\nenv HOSTLER_TOKEN\nenv HOME";
    let run = ["-C", repo, "run", "--name", "s", "--env", "SHARED", "--env", "GIVEN=1", script];
    let expected = format!(
        "PRIVATE is unsetSHARED=oursGIVEN=1HOSTLER_TOKEN is unsetHOME={}",
        server.home.display()
    );
    assert_eq!(client.hostler(&run).ok().stdout, expected);
    client.hostler(&["stop", "s"]).ok();
    assert_eq!(client.hostler(&["send", "s", script]).ok().stdout, expected);
}

#[test]
fn a_follower_rides_out_a_restart_and_ends_with_its_token() {
    let server = Sandbox::new();
    server.hostler(&["run", "--name", "s", "say one"]).ok();
    let client = client_of(&server, "read");
    client.hostler(&["send", "s", "say no"]).exits(1).stderr_has("scope `full`");
    let mut follower = client.spawn(&["logs", "s", "-f", "--json"]);
    while !follower.line().contains("turn_ended") {}
    server.hostler(&["daemon", "restart"]).ok();
    server.hostler(&["send", "s", "say two"]).ok();
    while !follower.line().contains("turn_ended") {}
    server.hostler(&["token", "revoke", "read"]).ok();
    let output = follower.finish().exits(1);
    assert_eq!(output.error()["code"], "unauthorized");
    assert_eq!(output.stdout.matches("turn_ended").count(), 2);
}

#[test]
fn a_mistake_in_the_address_or_token_is_named() {
    let server = Sandbox::new();
    let url = format!("http://{}", Api::of(&server).address);
    let with_password = url.replace("//", "//me:hunter2@");
    for (args, status, said) in [
        // The owner's token lies in this home, and must not go to an address that was typed.
        (&["--url", &url][..], 2, "needs a token"),
        (&["--token", "t"], 2, "goes with --url"),
        (&["--url", "localhost:1"], 2, "http:// or https://"),
        (&["--url", &with_password, "--token", "t"], 2, "takes no user"),
        (&["--url", &url, "--token", "a\nb"], 2, "characters"),
        (&["--url", &url, "--token", "t", "-C", "src"], 2, "absolute"),
        (&["--url", &url, "--token", "t"], 1, "not valid"),
    ] {
        let output = server.hostler(&[args, &["ls"]].concat()).exits(status).stderr_has(said);
        assert!(!output.stderr.contains("hunter2"));
    }
}

#[test]
fn a_remote_daemon_can_be_stopped_and_is_not_replaced() {
    let server = Sandbox::new();
    let (client, daemon) = (client_of(&server, "full"), server.daemon());
    client.hostler(&["daemon", "stop"]).ok();
    daemon.wait_gone();
    assert_eq!(client.hostler(&["ls", "--json"]).exits(1).error()["code"], "daemon_unavailable");
    assert!(!client.hostler_home.join("hostler.db").exists());
}
