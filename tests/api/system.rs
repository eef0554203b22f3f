//! Health, metrics and the agents on offer.

use serde_json::json;

use crate::support::{Api, Sandbox};

/// The value of one series; none before its first sample.
pub fn metric(api: &Api, series: &str) -> Option<f64> {
    let text = api.get("/v1/metrics").text(200);
    assert!(text.ends_with("# EOF\n"), "{text}");
    text.lines().find_map(|line| line.strip_prefix(series)?.strip_prefix(' ')?.parse().ok())
}

#[test]
fn health_and_metrics_follow_the_work() {
    let sandbox = Sandbox::new();
    let api = Api::of(&sandbox);
    let health = api.get("/v1/health").expect(200);
    for field in ["pid", "url", "version"] {
        assert_eq!(health[field], sandbox.daemon_info()[field]);
    }
    assert_eq!(health["busy_sessions"], 0);
    assert_eq!(metric(&api, "hostler_live_runs"), Some(0.0));

    sandbox.hostler(&["run", "--name", "private", "--detach", "say hi\nsleep 600"]).ok();
    sandbox.follow("private").until_text("hi");
    assert_eq!(api.get("/v1/health").expect(200)["busy_sessions"], 1);
    for series in ["hostler_live_runs", "hostler_running_turns", "hostler_active_sessions"] {
        assert_eq!(metric(&api, series), Some(1.0), "{series}");
    }
    api.with_token("wrong").get("/v1/sessions/private").expect(401);
    api.get("/v1/private").expect(404);
    for labels in [r#"route="/v1/sessions/{id}",status="401""#, r#"route="other",status="404""#] {
        assert_eq!(metric(&api, &format!("hostler_http_requests_total{{{labels}}}")), Some(1.0));
    }
    assert!(!api.get("/v1/metrics").text(200).contains("private"));
    sandbox.hostler(&["stop", "private"]).ok();
    assert_eq!(metric(&api, "hostler_live_runs"), Some(0.0));
}

#[test]
fn the_built_in_agents_can_be_turned_off() {
    let sandbox = Sandbox::new();
    let own = sandbox.scripted_profile("codex", &[]);
    sandbox.configure(&format!("builtin_agents = false\n[agents.shell]\nenv = {{}}\n{own}"));
    let api = Api::of(&sandbox);
    let agents = api.get("/v1/agents").expect(200);
    let names: Vec<_> = agents.as_array().unwrap().iter().map(|agent| &agent["name"]).collect();
    assert_eq!(names, ["codex", "scripted"]);
    for agent in ["shell", "SHELL", "claude"] {
        let new = json!({"agent": agent, "cwd": sandbox.repo, "prompt": "true"});
        assert_eq!(api.post("/v1/sessions", &new).expect(400)["error"]["code"], "unknown_agent");
    }
}
