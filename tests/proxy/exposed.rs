//! Listening beyond loopback, in a network namespace that nothing else can reach.

use crate::support::{Running, Sandbox, system_tool};

/// A daemon on 127.0.0.1 does not answer here, and no capability is needed to have it.
const ADDRESS: &str = "127.0.0.2";

#[test]
fn another_address_answers_only_when_the_configuration_says_so() {
    let sandbox = Sandbox::offline();
    sandbox.install("curl", &system_tool("curl"));

    let token = sandbox.hostler(&["token", "create", "far"]).ok().stdout.trim().to_owned();
    let url = sandbox.daemon_info()["url"].as_str().unwrap().replace("127.0.0.1", ADDRESS);
    let list = ["--url", &url, "--token", &token, "ls"];
    sandbox.hostler(&list).exits(1).stderr_has("cannot be reached");

    sandbox.configure("listen = '0.0.0.0:0'");
    sandbox.hostler(&["daemon", "restart"]).ok();
    sandbox.hostler(&list).ok();
    let log = std::fs::read_to_string(sandbox.hostler_home.join("daemon.log")).unwrap();
    assert!(log.contains("plain HTTP"), "{log}");
    for (host, status) in [("192.0.2.1:7468", "200"), ("rebound.example", "403")] {
        let mut curl = sandbox.command("curl");
        curl.args(["-sS", "-o", "/dev/null", "-w", "%{http_code}", "--oauth2-bearer", &token]);
        curl.args(["-H", &format!("Host: {host}"), &format!("{url}/v1/health")]);
        assert_eq!(Running::spawn(&mut curl).finish().ok().stdout, status, "{host}");
    }
}
