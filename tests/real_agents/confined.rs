//! Real agents in a sandbox, with no set-up but their own.

use serde_json::json;

use super::{agent::Agent, mocked::serve};
use crate::{
    confined::world::World,
    support::{NEEDS_A_PERSON, Running, read, system_tool, write_file},
};

fn with_model(agent: Agent, args: &[&str]) -> (World, Running) {
    let mut world = World::new();
    let (model, url) = serve(&world, "mock_model.py", args);
    agent.set_up(&mut world, &url);
    // These are for the mock model's sake.
    let names =
        ["ENABLE_TOOL_SEARCH", "OPENCODE_DISABLE_MODELS_FETCH", "OPENCODE_DISABLE_DEFAULT_PLUGINS"];
    let names = [&names[..], &["npm_config_offline"]].concat();
    world.configure(&format!("[nodes.sandbox]\nforward_env = {}", json!(names)));
    (world, model)
}

fn it_works_delegates_and_resumes(agent: Agent) {
    let (world, _model) = with_model(agent, &[]);
    let run = ["run", "--sandbox", "--approve", "all", "-n", "s", "-a", agent.name()];
    let command = "RUN echo in$HOSTLER_SANDBOX > a && git add a && git commit -qm Mine && cat a";
    world.hostler(&[&run[..], &[command]].concat()).ok().stdout_has("in1");
    let child = json!({"agent": "shell", "name": "child", "prompt": "echo $((6 * 7000 + 42))"});
    world.works_on("s", &format!("MCP start_session {child}"));
    assert!(world.works_on("s", r#"MCP wait_for_session {"session": "child"}"#).contains("42042"));
    assert_eq!(world.show("child")["sandbox"], true);

    let conversation = world.show("s")["conversation_id"].take();
    world.hostler(&["daemon", "stop"]).ok();
    assert!(world.works_on("s", "RECALL").contains("git commit -qm Mine"));
    let session = world.show("s");
    assert_eq!((&session["conversation_id"], &session["pending"]), (&conversation, &json!([])));
    assert_eq!(world.subjects("main..hostler/s"), ["Mine"]);
}

macro_rules! each_agent {
    ($($name:ident: $agent:ident),*) => {$(
        #[test]
        fn $name() {
            it_works_delegates_and_resumes(Agent::$agent);
        }
    )*};
}

each_agent!(codex: Codex, claude: Claude, gemini: Gemini, opencode: OpenCode, qwen: Qwen);

#[test]
fn codex_still_asks_without_its_own_sandbox() {
    let (world, _model) = with_model(Agent::Codex, &[]);
    let run = ["run", "--sandbox", "-n", "s", "-a", "codex", "RUN echo 1 > a"];
    world.hostler(&run).exits(NEEDS_A_PERSON);
    assert!(!world.workspace("s").join("a").exists());
    world.hostler(&["approve", "s"]).ok();
    world.hostler(&["wait", "s"]).ok();
    assert_eq!(read(world.workspace("s").join("a")), "1\n");
}

fn it_installs_a_package_meets_a_goal_and_lands_it(agent: Agent) {
    let install = "RUN python3 attempts.py agent; npm install --no-audit --no-fund left-pad && \
                   git add . && git commit -qm 'Add left-pad'";
    let rules =
        json!([["not met yet", "RUN echo 42 > answer"], ["Add left-pad", install]]).to_string();
    let (world, _model) = with_model(agent, &["--rules", &rules]);
    let node = world.bin.join("node").canonicalize().unwrap();
    let npm = Some(node.with_file_name("npm")).filter(|npm| npm.exists());
    world.install("npm", &npm.unwrap_or_else(|| system_tool("npm")));
    write_file(&world.repo.join(".git/info/exclude"), "node_modules\n");
    world.commit(".npmrc", "registry=http://registry.example:8080\nupdate-notifier=false\n");
    world.commit("package.json", "{}\n");
    world.commit_attempts();
    world.repo_settings(
        r#"allow_hosts = ["registry.example"]
           check = "npm ci --no-audit && test $(node -p 'require(`left-pad`)') = $(cat answer)""#,
    );
    let run = ["run", "--sandbox", "--approve", "all", "-n", "s", "-a", agent.name()];
    let goal =
        world.spawn(&[&run[..], &["--until-check", "--then", "merge", "Add left-pad"]].concat());
    crate::support::eventually("the session", || {
        world.hostler(&["show", "s"]).status.success().then_some(())
    });
    assert_eq!(world.until_asked("s")["host"], "unlisted.example:8080");
    world.hostler(&["deny", "s"]).ok();
    goal.finish().ok().stdout_has("agent: 0 of 22 worked []");

    assert!(read(world.repo.join("package.json")).contains("left-pad"));
    assert_eq!(
        (read(world.repo.join("answer")), &world.show("s")["goal"]["status"]),
        ("42\n".into(), &json!("met"))
    );
    assert!(world.requests().lines().all(|line| line.contains("registry.example")));
}

#[test]
fn claude_installs_a_package_meets_a_goal_and_lands_it() {
    it_installs_a_package_meets_a_goal_and_lands_it(Agent::Claude);
}

#[test]
fn codex_installs_a_package_meets_a_goal_and_lands_it() {
    it_installs_a_package_meets_a_goal_and_lands_it(Agent::Codex);
}
