//! What a run's credential can make its own session and its children do.

use std::collections::BTreeSet;

use serde_json::{Value, json};

use super::{document::operations, tokens::create_token};
use crate::support::{Api, NEEDS_A_PERSON, Sandbox};

/// Runs a session under `policy`, and returns a client with its run's credential.
fn run_under(sandbox: &Sandbox, name: &str, policy: &str) -> Api {
    let run = ["run", "--agent", "scripted", "--name", name, "--approve", policy];
    let said = sandbox.hostler(&[&run[..], &["env HOSTLER_CREDENTIAL"]].concat()).ok().stdout;
    Api::of(sandbox).with_token(said.strip_prefix("HOSTLER_CREDENTIAL=").unwrap())
}

/// The status of a request for a child in the workspace of `parent`, with `fields` on top.
fn create(sandbox: &Sandbox, run: &Api, parent: &str, fields: &Value) -> u16 {
    let mut body = json!({"agent": "scripted", "cwd": sandbox.workspace(parent)});
    body.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    run.post("/v1/sessions", &body).status
}

fn service() -> Value {
    json!({"name": "web", "command": ["sleep", "600"]})
}

/// The error code of an MCP call, or null.
fn mcp_error(client: &Api, tool: &str, arguments: &Value) -> Value {
    let params = json!({"name": tool, "arguments": arguments});
    mcp(client, "tools/call", &params)["structuredContent"]["error"]["code"].take()
}

fn mcp(client: &Api, method: &str, params: &Value) -> Value {
    let message = json!({"jsonrpc": "2.0", "id": 1, "method": method, "params": params});
    let mut answer = client.post("/v1/mcp/relay", &json!({"message": message})).expect(200);
    assert!(answer["result"].is_object(), "{answer}");
    answer["result"].take()
}

#[test]
fn a_run_has_only_the_listed_routes_on_its_own_session() {
    let sandbox = Sandbox::new();
    let mut open = BTreeSet::new();
    let routes = operations(&Api::of(&sandbox));
    let mut run = run_under(&sandbox, "own", "all");
    for route in routes.iter().filter(|route| route.template.starts_with("/v1/sessions/{id}")) {
        // Some routes end the run, and its credential with it.
        if run.get("/v1/health").status == 401 {
            let said = sandbox.hostler(&["send", "own", "env HOSTLER_CREDENTIAL"]).ok().stdout;
            run = run.with_token(said.strip_prefix("HOSTLER_CREDENTIAL=").unwrap());
        }
        if !matches!(run.send(&route.method, &route.path("own"), b"").status, 401 | 403) {
            open.insert(route.to_string().replace("/v1/sessions/{id}", ""));
        }
    }
    let expected = "DELETE /services/{name},GET ,GET /diff,GET /diff/file,\
        GET /events,GET /export,GET /hosts,GET /processes,GET /services,\
        GET /services/{name}/log,GET /standing,GET /tail,GET /terminal,GET /turns/{turn},\
        GET /turns/{turn}/prompt,POST /cancel,POST /ensure,POST /handoff,POST /reprepare,\
        POST /retry,POST /runs/{run}/cleanup,POST /runs/{run}/release,POST /services,\
        POST /services/{name}/restart,POST /services/{name}/stop,POST /start,POST /stop,POST /turns";
    assert_eq!(open, expected.split(',').map(str::to_owned).collect());
}

#[test]
fn every_mcp_tool_is_held_to_a_tokens_scope_and_a_runs_reach() {
    let sandbox = Sandbox::new();
    let (run, _) = (run_under(&sandbox, "own", "all"), run_under(&sandbox, "other", "ask"));
    let reader = run.with_token(&create_token(&sandbox, "reader", "approve"));
    let tools = mcp(&Api::of(&sandbox), "tools/list", &json!({}))["tools"].take();
    assert!(tools.as_array().unwrap().len() >= 13);
    for tool in tools.as_array().unwrap() {
        let (name, schema) = (tool["name"].as_str().unwrap(), &tool["inputSchema"]);
        let mut arguments = json!({});
        let every = json!({"session": "other", "cwd": sandbox.workspace("other"), "name": "web",
                           "prompt": "say hi", "command": ["true"], "query": "hi"});
        for (field, value) in every.as_object().unwrap() {
            if schema["properties"][field].is_object() {
                arguments[field] = value.clone();
            }
        }
        let only_reads = tool["annotations"]["readOnlyHint"] == true;
        assert_eq!(mcp_error(&reader, name, &arguments) != "forbidden", only_reads, "{name}");
        let names_no_session = ["list_sessions", "search_sessions", "list_agents"].contains(&name);
        assert_eq!(mcp_error(&run, name, &arguments) != "forbidden", names_no_session, "{name}");
    }
}

#[test]
fn a_childs_edits_are_approved_only_in_its_parents_workspace_or_a_new_worktree() {
    let sandbox = Sandbox::new();
    sandbox.commit(".husky/pre-commit", "true\n");
    let (run, all) = (run_under(&sandbox, "own", "edits"), run_under(&sandbox, "all", "all"));
    let own = sandbox.workspace("own");
    let link_out = own.join("link");
    std::os::unix::fs::symlink(&sandbox.home, &link_out).unwrap();
    let outside = [
        json!({"cwd": sandbox.repo, "worktree": false}),
        json!({"cwd": sandbox.repo, "include_changes": true}),
        json!({"cwd": sandbox.home}),
        json!({"cwd": link_out}),
        json!({"cwd": own.join(".husky"), "worktree": false}),
    ];
    for fields in &outside {
        assert_eq!(create(&sandbox, &run, "own", fields), 403, "{fields}");
    }
    assert_eq!(sandbox.json(&["ls", "--all"]).as_array().unwrap().len(), 2);
    for fields in [json!({}), json!({"worktree": false}), json!({"cwd": sandbox.repo})] {
        assert_eq!(create(&sandbox, &run, "own", &fields), 200, "{fields}");
    }
    assert_eq!(create(&sandbox, &all, "all", &outside[0]), 200);
}

#[test]
fn only_a_run_under_all_sets_a_mode_variables_or_a_context() {
    let sandbox = Sandbox::new();
    let (run, all) = (run_under(&sandbox, "own", "edits"), run_under(&sandbox, "all", "all"));
    let variables = json!({"prompt": "say hi", "env": {"INITIAL_AGENT_MODE": "agent-full-access"}});
    let overlay = json!({"prompt": "say hi", "overlay": {"a": 1}});
    let mode = json!({"prompt": "say hi", "mode": "yolo"});
    for fields in [&variables, &overlay, &mode] {
        assert_eq!(create(&sandbox, &run, "own", fields), 403, "{fields}");
        run.post("/v1/sessions/own/turns", fields).expect(403);
    }
    let context = json!({"context": {"a": 1}});
    assert_eq!(create(&sandbox, &run, "own", &context), 403);
    for how in [json!({"overlay": {"a": 1}}), json!({"expect": {}, "context": {"a": 1}})] {
        run.post("/v1/sessions/own/reprepare", &how).expect(403);
    }
    for fields in [&variables, &overlay, &context] {
        assert_eq!(create(&sandbox, &all, "all", fields), 200, "{fields}");
    }
    let unchanged = sandbox.hostler(&["send", "own", "env INITIAL_AGENT_MODE"]);
    unchanged.ok().stdout_has("is unset");
}

#[test]
fn a_child_does_not_start_from_another_sessions_work() {
    let sandbox = Sandbox::new();
    sandbox.git(&["branch", "release"]);
    sandbox.hostler(&["run", "--name", "other", "write secret.txt x"]).ok();
    sandbox.hostler(&["run", "--name", "empty", "say hi"]).ok();
    let run = run_under(&sandbox, "own", "all");
    sandbox.hostler(&["send", "own", "write own.txt x"]).ok();
    let commit = sandbox.git(&["rev-parse", "hostler/other"]).trim().to_owned();
    sandbox.git(&["update-ref", "refs/remotes/origin/hostler/other", &commit]);
    for (base, status) in [
        ("hostler/other", 403),
        ("hostler/other~0", 403),
        ("origin/hostler/other", 403),
        (&commit, 403),
        ("hostler/empty", 403),
        ("absent", 400),
        ("--all", 400),
        ("main", 200),
        ("release", 200),
        ("hostler/own", 200),
        ("HEAD", 200),
    ] {
        assert_eq!(create(&sandbox, &run, "own", &json!({"base": base})), status, "{base}");
    }
}

#[test]
fn a_runs_policy_decides_whether_it_may_have_a_command_run() {
    let sandbox = Sandbox::new();
    sandbox.configure("[agents.terminal]\nruntime = 'pty'\ncommand = 'sh'\n");
    for (policy, status) in [("deny", 403), ("ask", 403), ("edits", 403), ("all", 200)] {
        let run = run_under(&sandbox, policy, policy);
        for agent in ["shell", "SHELL", "terminal"] {
            let created = create(&sandbox, &run, policy, &json!({"agent": agent}));
            assert_eq!(created, status, "{agent} under {policy}");
        }
        let own = format!("/v1/sessions/{policy}");
        run.post(&format!("{own}/services"), &service()).expect(status);
        let by_tool = mcp_error(&run, "start_service", &service());
        assert_eq!(by_tool == "forbidden", status == 403, "{by_tool}");

        Api::of(&sandbox).post(&format!("{own}/services"), &service()).expect(200);
        run.post(&format!("{own}/services/web/restart"), &json!({})).expect(status);
        run.post(&format!("{own}/services/web/stop"), &json!({})).expect(200);
        run.post(&format!("{own}/handoff"), &json!({"agent": "shell"})).expect(status);
    }
}

#[test]
fn a_persons_approval_lets_a_run_have_a_command_run_until_the_turn_ends() {
    let sandbox = Sandbox::new();
    let run = run_under(&sandbox, "own", "edits");
    // Not `ask`, which ends the call as soon as it is answered.
    let options = json!([{"optionId": "y", "name": "Yes", "kind": "allow_once"}]);
    let call = json!({"toolCall": {"toolCallId": "t", "kind": "execute"}, "options": options});
    let script = format!("call session/request_permission {call}\nsleep 600");
    sandbox.hostler(&["send", "own", &script]).exits(NEEDS_A_PERSON);
    let shell = json!({"agent": "shell", "name": "sh", "key": "k"});
    assert_eq!(create(&sandbox, &run, "own", &shell), 403);

    sandbox.hostler(&["approve", "own"]).ok();
    assert_eq!(create(&sandbox, &run, "own", &shell), 200);
    run.post("/v1/sessions/own/services", &service()).expect(200);

    sandbox.hostler(&["cancel", "own"]).ok();
    sandbox.hostler(&["send", "own", "say done"]).ok();
    let command = json!({"prompt": "touch ran"});
    run.post("/v1/sessions/sh/turns", &command).expect(403);
    for fields in [
        json!({"key": "k", "prompt": "touch ran"}),
        json!({"agent": null, "fork": {"session": "sh"}}),
    ] {
        assert_eq!(create(&sandbox, &run, "own", &fields), 403, "{fields}");
    }
    assert_eq!(sandbox.show("sh")["turns"], json!([]));
}

#[test]
fn a_run_cannot_drive_a_child_that_a_person_has_made_stronger() {
    let sandbox = Sandbox::new();
    let run = run_under(&sandbox, "own", "ask");
    assert_eq!(create(&sandbox, &run, "own", &json!({"name": "child"})), 200);
    run.post("/v1/sessions/child/ensure", &json!({})).expect(200);
    sandbox.hostler(&["send", "child", "--approve", "all", "say hi"]).ok();
    for route in ["start", "retry", "ensure", "reprepare"] {
        run.post(&format!("/v1/sessions/child/{route}"), &json!({})).expect(403);
    }
    run.post("/v1/sessions/child/handoff", &json!({"agent": "scripted"})).expect(403);
    run.post("/v1/sessions/child/stop", &json!({})).expect(200);
}

#[test]
fn edits_alone_do_not_get_the_set_up_command_run() {
    let sandbox = Sandbox::new();
    sandbox.commit(".hostler.toml", "setup = 'true'\n");
    sandbox.hostler(&["trust"]).ok();
    let run = run_under(&sandbox, "own", "edits");
    assert_eq!(create(&sandbox, &run, "own", &json!({})), 403);
    assert_eq!(create(&sandbox, &run, "own", &json!({"worktree": false})), 200);
}

#[test]
fn a_child_or_a_fork_commits_by_itself_only_if_its_source_does() {
    let sandbox = Sandbox::new();
    let run = ["run", "--name", "own", "--approve", "edits", "--no-auto-commit"];
    let said = sandbox.hostler(&[&run[..], &["env HOSTLER_CREDENTIAL"]].concat()).ok().stdout;
    let run = Api::of(&sandbox).with_token(said.strip_prefix("HOSTLER_CREDENTIAL=").unwrap());
    assert!(create(&sandbox, &run, "own", &json!({"name": "child"})) < 300);
    sandbox.hostler(&["fork", "own", "--name", "fork"]).ok();
    for name in ["child", "fork"] {
        assert_eq!(sandbox.show(name)["workspace"]["auto_commit"], false, "{name}");
    }
}

#[test]
fn a_run_that_may_not_run_commands_names_no_branch_outside_hostlers() {
    let sandbox = Sandbox::new();
    let run = run_under(&sandbox, "own", "deny");
    assert_eq!(create(&sandbox, &run, "own", &json!({"branch": "origin/main"})), 403);
    assert!(create(&sandbox, &run, "own", &json!({"branch": "hostler/child"})) < 300);
}
