//! Who gets the server, and what each caller may do with it.

use serde_json::{Value, json};

use super::mcp_client::{Mcp, offered};
use crate::support::{Sandbox, each};

#[test]
fn a_run_delegates_within_its_scope_and_until_it_is_stopped() {
    let sandbox = Sandbox::with_clients();
    sandbox.hostler(&["run", "--name", "stranger", "say hi"]).ok();
    sandbox.hostler(&["run", "--name", "parent", "--approve", "edits", "say hi"]).ok();
    let mut mcp = Mcp::as_agent_of(&sandbox, "parent");

    mcp.call("start_session", json!({"agent": "scripted", "name": "child", "prompt": "say 42"}));
    assert_eq!(mcp.reply("child").as_str().unwrap().trim(), "42");
    let (parent, child) = (sandbox.show("parent"), sandbox.show("child"));
    assert_eq!(child["parent"], parent["id"]);
    assert_eq!(child["placement"], parent["placement"]);
    assert_eq!(child["approve"], "edits");

    let laxer = json!({"agent": "scripted", "prompt": "say hi", "approve": "all"});
    assert_eq!(mcp.refused("start_session", laxer), "forbidden");
    for tool in ["read_session", "wait_for_session", "stop_session", "get_diff", "list_services"] {
        assert_eq!(mcp.refused(tool, json!({"session": "stranger"})), "forbidden", "{tool}");
    }
    let message = json!({"session": "stranger", "prompt": "say hi"});
    assert_eq!(mcp.refused("send_message", message), "forbidden");
    assert_eq!(mcp.refused("wait_for_session", json!({"session": "parent"})), "invalid_request");
    let listed = mcp.call("list_sessions", json!({}));
    assert_eq!(each(&listed["sessions"], "name"), ["child", "parent"]);

    sandbox.hostler(&["daemon", "restart"]).ok();
    assert_eq!(mcp.call("read_session", json!({"session": "child"}))["session"]["live"], true);

    sandbox.hostler(&["stop", "parent"]).ok();
    assert_eq!(sandbox.show("child")["live"], false);
    let list = json!({"name": "list_sessions"});
    assert_eq!(mcp.0.refused("tools/call", list.clone())["data"]["code"], "unauthorized");

    sandbox.hostler(&["daemon", "stop"]).ok();
    assert_eq!(mcp.0.refused("tools/call", list)["data"]["code"], "daemon_unavailable");
    sandbox.hostler(&["daemon", "status"]).exits(3);
}

#[test]
fn children_nest_only_so_deep() {
    let sandbox = Sandbox::with_clients();
    sandbox.hostler(&["run", "--name", "level-0", "say hi"]).ok();
    for level in 1..=3 {
        let mut mcp = Mcp::as_agent_of(&sandbox, &format!("level-{}", level - 1));
        mcp.start(&format!("level-{level}"), "say hi");
        mcp.reply(&format!("level-{level}"));
    }
    let deeper = json!({"agent": "scripted", "prompt": "say hi"});
    assert_eq!(
        Mcp::as_agent_of(&sandbox, "level-3").refused("start_session", deeper),
        "limit_reached"
    );
}

#[test]
fn a_runs_credential_is_not_stored() {
    let sandbox = Sandbox::with_clients();
    sandbox.hostler(&["run", "--name", "parent", "say on-record"]).ok();
    let mut mcp = Mcp::as_agent_of(&sandbox, "parent");
    mcp.start("child", "say hi");
    mcp.reply("child");
    let env = offered(&sandbox, "parent")[0]["env"].take();
    assert_eq!(each(&env, "name"), ["HOSTLER_CREDENTIAL", "HOSTLER_HOME"]);
    assert!(!sandbox.stores(env[0]["value"].as_str().unwrap()));
    assert!(sandbox.stores("on-record"));
}

#[test]
fn a_profile_can_turn_it_off_or_take_its_name() {
    let sandbox = Sandbox::with_clients();
    let (off, own) = (sandbox.scripted_profile("off", &[]), sandbox.scripted_profile("own", &[]));
    sandbox.configure(&format!("{off}hostler_mcp = false\n{own}mcp.hostler.command = 'cat'"));
    for agent in ["off", "own"] {
        sandbox.hostler(&["run", "--agent", agent, "--name", agent, "say hi"]).ok();
    }
    assert_eq!(offered(&sandbox, "off"), json!([]));
    assert_eq!(each(&offered(&sandbox, "own"), "command"), [json!(sandbox.bin.join("cat"))]);
}

#[test]
fn a_read_token_has_only_the_tools_that_read_and_its_wait_ends_with_it() {
    let sandbox = Sandbox::with_clients();
    sandbox.hostler(&["run", "--name", "job", "--detach", "sleep 600"]).ok();
    let token = sandbox.hostler(&["token", "create", "viewer", "--scope", "read"]).ok().stdout;
    let mut mcp = Mcp::over_http(&sandbox, Some(token.trim()), None);
    let names = |mcp: &mut Mcp| each(&mcp.0.call("tools/list", json!({}))["tools"], "name");

    let (allowed, all) = (names(&mut mcp), names(&mut Mcp::over_http(&sandbox, None, None)));
    let withheld: Vec<_> =
        all.iter().filter(|name| !allowed.contains(name)).flat_map(Value::as_str).collect();
    assert_eq!(
        withheld,
        [
            "start_session",
            "send_message",
            "stop_session",
            "add_draft",
            "start_service",
            "stop_service"
        ]
    );
    for tool in withheld {
        assert_eq!(mcp.refused(tool, json!({"session": "job"})), "forbidden", "{tool}");
    }

    let waiting = mcp.begin("wait_for_session", json!({"session": "job", "timeout_seconds": 600}));
    assert_eq!(mcp.call("read_session", json!({"session": "job"}))["session"]["name"], "job");
    sandbox.hostler(&["token", "revoke", "viewer"]).ok();
    let error = mcp.0.error(waiting);
    assert!(
        error.to_string().contains("401") || error.to_string().contains("nauthorized"),
        "{error}"
    );
}

#[test]
fn a_hostler_server_from_a_profile_or_an_editor_has_the_runs_scope_too() {
    let sandbox = Sandbox::with_clients();
    let own = sandbox.scripted_profile("own", &[]);
    sandbox.configure(&format!("{own}mcp.hostler.command = 'hostler mcp'"));
    sandbox.hostler(&["run", "--name", "stranger", "say hi"]).ok();
    sandbox.hostler(&["run", "--agent", "own", "--name", "parent", "say hi"]).ok();
    let listed = Mcp::as_agent_of(&sandbox, "parent").call("list_sessions", json!({}));
    assert_eq!(each(&listed["sessions"], "name"), ["parent"]);
}

#[test]
fn a_run_gains_nothing_by_a_strangers_path_or_a_laxer_child() {
    let sandbox = Sandbox::with_clients();
    sandbox.hostler(&["run", "--name", "stranger", "write sub/secret.txt x"]).ok();
    sandbox.hostler(&["run", "--name", "parent", "say hi"]).ok();
    let mut mcp = Mcp::as_agent_of(&sandbox, "parent");
    let theirs = sandbox.workspace("stranger");
    for (cwd, worktree) in [(theirs.join("sub"), false), (theirs, true)] {
        let child = json!({"prompt": "say hi", "cwd": cwd, "worktree": worktree});
        assert_eq!(mcp.refused("start_session", child), "forbidden");
    }

    mcp.call("start_session", json!({"name": "child", "prompt": "say hi", "worktree": false}));
    assert_eq!(sandbox.workspace("child"), sandbox.workspace("parent"));
    sandbox.hostler(&["send", "child", "--approve", "all", "say hi"]).ok();
    let message = json!({"session": "child", "prompt": "ask"});
    assert_eq!(mcp.refused("send_message", message), "forbidden");
}
