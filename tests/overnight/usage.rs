//! What sessions have used.

use serde_json::{Value, json};

use super::{costing, using};
use crate::support::{Sandbox, column};

/// Each row's tokens and cost.
fn figures(rows: &Value) -> Vec<(u64, Option<f64>)> {
    let of = |row: &Value| {
        (row["usage"]["total_tokens"].as_u64().unwrap(), row["usage"]["cost"]["amount"].as_f64())
    };
    rows.as_array().unwrap().iter().map(of).collect()
}

/// Two agents have used 1,360 tokens and $4.25.
fn used() -> Sandbox {
    let sandbox = Sandbox::new();
    sandbox.configure(&sandbox.scripted_profile("second", &[]));
    sandbox.hostler(&["run", "-n", "a", &[costing(0.5), costing(1.0), using(100)].join("\n")]).ok();
    // A zero is a crash, and a lower figure has begun anew.
    let reports = [costing(0.0), costing(3.0), costing(0.25), using(200)];
    sandbox.hostler(&["send", "a", &reports.join("\n")]).ok();
    sandbox.hostler(&["send", "a", &[costing(1.25), using(1000)].join("\n")]).ok();
    let loose = sandbox.home.to_str().unwrap();
    sandbox.hostler(&["-C", loose, "run", "-n", "b", "-a", "second", &using(60)]).ok();
    sandbox
}

#[test]
fn usage_is_added_up_by_day_agent_project_and_session() {
    let sandbox = used();
    let report = sandbox.json(&["usage"]);
    let apart = [(1300, Some(4.25)), (60, None)];
    for view in ["by_agent", "by_project", "by_session"] {
        assert_eq!(figures(&report[view]), apart, "{view}");
    }
    assert_eq!(column(&report["by_agent"], "key"), ["scripted", "second"]);
    assert_eq!(
        column(&report["by_project"], "label"),
        [sandbox.repo.to_str().unwrap(), "outside git"]
    );
    assert_eq!(figures(&report["by_day"]).iter().map(|day| day.0).sum::<u64>(), 1360);
    assert_eq!(sandbox.show("b")["usage"]["cost"], json!(null));
    sandbox
        .hostler(&["usage", "--by", "session", "--since", "12h"])
        .ok()
        .stdout_has("$4.25")
        .stdout_has("no cost is reported by second");
}

#[test]
fn an_older_home_is_back_filled_and_its_next_cost_is_not_counted_from_zero() {
    let sandbox = used();
    let before = sandbox.json(&["usage"]);
    sandbox.hostler(&["daemon", "stop"]).ok();
    let downgrade = "DROP TABLE usage; DROP TABLE messages; DROP TABLE message_words;
        DROP TABLE index_cursors; PRAGMA user_version = 3;
        UPDATE sessions SET state = json_remove(state, '$.conversation.micro_usd', '$.meter')";
    sandbox.database().execute_batch(downgrade).unwrap();
    let after = sandbox.json(&["usage"]);
    assert_eq!(figures(&after["by_session"]), figures(&before["by_session"]));
    assert!(after["total"]["working_ms"].as_u64() > Some(0));
    sandbox.hostler(&["send", "a", &costing(2.0)]).ok();
    assert_eq!(sandbox.show("a")["usage"]["cost"]["amount"], 5.0);
}

#[test]
fn an_accounts_quota_is_shown_where_its_agent_reports_one() {
    let sandbox = Sandbox::new();
    let limit = json!({"status": "allowed_warning", "rateLimitType": "five_hour", "utilization": 0.82, "resetsAt": 4_102_444_800_u64});
    let update = json!({"sessionUpdate": "usage_update", "used": 1, "size": 9, "_meta": {"_claude/rateLimit": limit}});
    sandbox.hostler(&["run", &format!("update {update}")]).ok();
    let quota = &sandbox.json(&["usage"])["quotas"][0];
    assert_eq!(
        (&quota["agent"], &quota["resets_at"]),
        (&json!("scripted"), &json!("2100-01-01T00:00:00.000Z"))
    );
    sandbox.hostler(&["usage"]).ok().stdout_has("five_hour").stdout_has("82%");
}
