//! What works at home works there.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use serde_json::json;

use super::Far;
use crate::support::{
    Api, BAD_USAGE, FAILED, NEEDS_A_PERSON, REFUSED, column, eventually, read, write_file,
};

#[test]
fn a_session_is_set_up_works_is_checked_lands_and_leaves_nothing() {
    let far = Far::new();
    far.commit(".gitignore", ".env\nbuilt\n");
    write_file(&far.repo.join(".env"), "KEY=1");
    far.repo_settings(
        "copy = ['.env']\nsetup = 'echo made > built'\ncheck = 'echo in $PWD; cat built a'",
    );
    let dir = far.worked_there("s", "shell", "cat .env built > a");

    assert!(dir.starts_with(far.dir()) && !far.hostler_home.join("worktrees/repo").exists());
    assert_eq!(far.show("s")["node"], "far");
    assert_eq!(far.subjects("main..hostler/s"), ["cat .env built > a"]);
    write_file(&dir.join("by-hand"), "");
    assert_eq!(far.changed(&["s"]), ["a", "by-hand"]);
    assert_eq!(far.json(&["ps", "s"])[0]["pid"], far.show("s")["runs"][0]["pid"]);
    far.hostler(&["path", "s"]).exits(REFUSED).stderr_has("is on node `far`");

    let own_place = format!("in {}/places/check-", far.dir().display());
    far.hostler(&["merge", "s"]).ok().stderr_has(&own_place);
    assert_eq!(read(far.repo.join("a")), "KEY=1made\n");
    assert!(!far.paths_in("main").contains(&".env".to_owned()));
    assert_eq!(far.places().len(), 1, "the check's place is left");

    far.works_on("s", "echo 2 > b");
    far.hostler(&["archive", "s"]).ok();
    assert_eq!(far.places(), [""; 0].map(std::path::PathBuf::from));
    far.assert_only_the_daemon_runs();
    far.hostler(&["restore", "s"]).ok();
    assert_eq!(far.works_on("s", "cat b built"), "2\nmade\n");
}

#[test]
fn only_named_variables_leave_this_machine() {
    let mut far = Far::with("", "forward_env = ['FORWARDED']\nenv = { FIXED = 1 }");
    far.0.set_env("PRIVATE", "stays-home");
    far.0.set_env("FORWARDED", "2");
    far.repo_settings("setup = 'env > ../at-set-up'");
    let flags = ["--on", "far", "-a", "shell", "--env", "NAMED=3"];
    let dir = far.worked_with("s", &flags, "env > ../in-turn");

    for env in ["../at-set-up", "../in-turn"].map(|file| read(dir.join(file))) {
        let has = |line: &str| env.lines().any(|own| own == line);
        assert!(has("FIXED=1") && has("FORWARDED=2") && has("NAMED=3"), "{env}");
        assert!(!env.contains("stays-home"), "{env}");
    }
}

#[test]
fn questions_forks_rewinds_and_goals_work() {
    let far = Far::new();
    far.worked_there("s", "scripted", "write a 1");
    far.hostler(&["send", "s", "question"]).exits(NEEDS_A_PERSON);
    far.hostler(&["answer", "s", "Postgres"]).ok();
    far.hostler(&["wait", "s"]).ok();
    far.works_on("s", "write b 2");

    far.hostler(&["fork", "s", "-n", "fork", "-a", "shell", "cat a b"]).ok().stdout_has("12");
    assert_eq!(far.show("fork")["node"], "far");
    far.hostler(&["fork", "s", "-n", "home", "--on", "local"]).ok();
    assert_eq!(read(far.workspace("home").join("b")), "2");

    far.hostler(&["rewind", "s"]).ok();
    assert_eq!(far.changed(&["s"]), ["a"]);
    far.hostler(&["send", "s", "--until", "test -e c", "--then", "merge", "write c 3"]).ok();
    assert_eq!(far.paths_in("main"), ["README.md", "a", "c"]);
}

#[test]
fn a_conflict_is_fixed_there_and_a_branch_is_pushed_from_here() {
    let far = Far::new();
    let remote = far.add_remote();
    far.worked_there("s", "shell", "echo theirs > README.md");
    far.commit("README.md", "ours\n");
    far.hostler(&["merge", "s"]).exits(FAILED).stderr_has("README.md");
    far.works_on("s", "git merge -X ours -m Merge main");
    far.commit("later", "");
    far.hostler(&["sync", "s"]).ok();
    assert_eq!(far.works_on("s", "ls; git remote"), "README.md\nlater\n");
    far.hostler(&["push", "s"]).ok();
    assert_eq!(far.git_in(&remote, &["show", "hostler/s:README.md"]), "theirs");
}

#[test]
fn a_terminal_program_runs_there() {
    let far = Far::with("[agents.term]\ncommand = ['sh']\nruntime = 'pty'", "");
    far.begin_there("s", "term", "test -t 0 && echo at $HOME");
    far.follow("s").until_text("far-home");
    assert_eq!(far.show("s")["runtime"], "pty");
    far.hostler(&["stop", "s"]).ok();
    far.assert_only_the_daemon_runs();
}

#[test]
fn an_agent_delegates_to_a_child_on_its_own_node() {
    let far = Far::new();
    let child = json!({"name": "child", "agent": "shell", "prompt": "cat a; echo $HOME"});
    far.worked_there("s", "scripted", "write a inherited");
    let reply = far.works_on(
        "s",
        &format!("mcp start_session {child}\nmcp wait_for_session {{\"session\": \"child\"}}"),
    );
    assert!(reply.contains("inherited") && reply.contains("far-home"), "{reply}");
    let child = far.show("child");
    assert_eq!((&child["node"], &child["parent"]), (&json!("far"), &far.show("s")["id"]));
    assert_eq!(child["workspace"]["repos"][0]["target"], "hostler/s");

    far.works_on("child", "echo 1 > from-child");
    far.hostler(&["merge", "child"]).ok();
    assert_eq!(far.works_on("s", "sh cat from-child").trim(), "1");
}

#[test]
fn a_service_is_forwarded_outlives_the_daemon_and_ends_with_it() {
    let far = Far::new();
    far.worked_there("s", "shell", "echo served > page");
    let serve = "exec python3 -m http.server --bind 127.0.0.1 $PORT";
    let service = far
        .hostler(&["service", "start", "--json", "s", "web", "--", "sh", "-c", serve])
        .ok()
        .json();
    let port = service["port"].as_u64().unwrap() as u16;
    assert_ne!(service["node_port"], port);
    let get = || {
        let (mut stream, mut page) = (TcpStream::connect(("127.0.0.1", port)).ok()?, String::new());
        stream.write_all(b"GET /page HTTP/1.0\r\n\r\n").ok()?;
        stream.read_to_string(&mut page).ok()?;
        page.ends_with("served\n").then_some(())
    };
    eventually("the page", get);

    far.daemon().kill();
    far.hostler(&["ls"]).ok();
    eventually("the page again", get);
    far.hostler(&["daemon", "stop"]).ok();
    eventually("every process to end", || far.processes().is_empty().then_some(()));
}

#[test]
fn a_second_session_is_sent_only_the_new_objects() {
    let far = Far::new();
    (0..20).for_each(|number| write_file(&far.repo.join(number.to_string()), number.to_string()));
    far.git(&["add", "."]);
    far.commit("last", "of many");
    far.worked_there("first", "shell", "true");
    far.commit("new", "one");
    far.worked_there("second", "shell", "cat new");

    let log = read(far.hostler_home.join("daemon.log"));
    let sent = log.lines().filter(|line| line.contains("sending history"));
    let sent = sent.filter_map(|line| line.split("objects=").nth(1)?.split(' ').next());
    assert_eq!(sent.collect::<Vec<_>>(), ["26", "3"]);
}

#[test]
fn nodes_are_listed_and_checked_and_a_wrong_one_makes_no_session() {
    let far = Far::with("default_node = 'far'", "");
    far.worked("s", "true");
    let nodes = far.json(&["nodes"]);
    assert_eq!(column(&nodes, "name"), ["local", "far"]);
    assert_eq!((&nodes[1]["default"], &nodes[1]["sessions"]), (&json!(true), &json!(1)));
    let machine = &far.json(&["nodes", "check", "far"])["machine"];
    assert_eq!(machine["version"], env!("CARGO_PKG_VERSION"));
    assert!(column(&machine["agents"], "name").contains(&"scripted".to_owned()));

    far.hostler(&["run", "--on", "fra", "true"]).exits(4).stderr_has("did you mean `far`?");
    far.hostler(&["run", "--on", "far", "--here", "true"]).exits(BAD_USAGE).stderr_has("worktree");
    far.cut();
    far.hostler(&["run", "-a", "shell", "true"]).exits(FAILED).stderr_has("no route to far");
    far.hostler(&["nodes", "check", "far"]).exits(FAILED).stderr_has("no route to far");
    far.hostler(&["nodes"]).ok().stdout_has("no route to far");
    assert_eq!(column(&Api::of(&far).get("/v1/sessions").expect(200)["items"], "name"), ["s"]);
}
