//! The command line and the API from beyond loopback: over HTTPS through nginx, and directly.

mod exposed;
mod nginx;

use std::process::Command;

use nginx::Nginx;
use serde_json::Value;

use crate::support::{Events, Running, Sandbox, system_tool, write_file};

struct Site {
    client: Sandbox,
    token: String,
    nginx: Nginx,
    server: Sandbox,
}

impl Site {
    fn new() -> Self {
        let (server, mut client) = (Sandbox::new(), Sandbox::new());
        let nginx = Nginx::before(&server);
        let create = ["token", "create", "far", "--scope", "full"];
        let token = server.hostler(&create).ok().stdout.trim().to_owned();
        client.set_env("HOSTLER_URL", &nginx.url);
        client.set_env("HOSTLER_TOKEN", &token);
        client.set_env("SSL_CERT_FILE", &nginx.authority);
        Self { client, token, nginx, server }
    }

    /// A request as a page from `origin` makes it.
    fn curl(&self, origin: &str, path: &str, more: &[&str]) -> Running {
        let mut curl = Command::new(system_tool("curl"));
        curl.env_clear().args(["-q", "-sSN", "--cacert"]).arg(&self.nginx.authority);
        curl.args(["--oauth2-bearer", &self.token, "-H", &format!("Origin: {origin}")]);
        Running::spawn(curl.args(more).arg(format!("{}{path}", self.nginx.url)))
    }
}

#[test]
fn a_turn_streams_as_it_happens_and_across_a_restart() {
    let Site { client, server, .. } = &Site::new();
    let go = server.root.join("go");
    let script = format!("say early\nawait {}\nsay late", go.display());
    let run = ["-C", server.repo.to_str().unwrap(), "run", "--json", &script];
    let mut events = Events::new(client.spawn(&run));
    events.until_text("early");
    server.hostler(&["daemon", "restart"]).ok();
    write_file(&go, "");
    assert_eq!(events.until_kind("turn_ended")["status"], "completed");
    assert_eq!(events.text(), "earlylate");
}

#[test]
fn a_prompt_past_nginxs_own_limit_arrives() {
    let Site { client, server, .. } = &Site::new();
    let text = "x".repeat(2 << 20);
    let run = client.spawn(&["-C", server.repo.to_str().unwrap(), "run", "--name", "s", "-"]);
    assert!(run.feed(format!("say {text}")).finish().ok().stdout == text);
}

#[test]
fn a_certificate_that_nobody_vouches_for_is_refused() {
    let (mut site, other) = (Site::new(), Site::new());
    site.client.hostler(&["ls"]).ok();
    site.client.set_env("SSL_CERT_FILE", &other.nginx.authority);
    site.client.hostler(&["ls"]).exits(1).stderr_has("certificate");
}

#[test]
fn the_public_origin_gets_links_and_streams_and_no_other_does() {
    let site = Site::new();
    let (url, server) = (&site.nginx.url, &site.server);
    let link = |origin| site.curl(origin, "/v1/sign-in-links", &["-d", ""]).finish().ok().json();
    assert!(link(url)["public_url"].as_str().unwrap().starts_with(&format!("{url}/#sign-in=")));
    assert_eq!(link("https://elsewhere.example")["error"]["code"], "forbidden");
    let foreign = site.curl(url, "/v1/health", &["-H", "Host: rebound.example"]).finish().ok();
    assert_eq!(foreign.json()["error"]["code"], "forbidden");

    let mut changes = site.curl(url, "/v1/changes", &[]);
    let mut next = || -> Value {
        loop {
            if let Some(json) = changes.line().strip_prefix("data: ") {
                return serde_json::from_str(json).unwrap();
            }
        }
    };
    assert_eq!(next()["kind"], "reset");
    server.hostler(&["run", "--draft", "--name", "s", "say hi"]).ok();
    assert_eq!(next()["session"]["name"], "s");
    server.hostler(&["token", "revoke", "far"]).ok();
    changes.finish().ok();
}
