//! What a sandbox has of the user's files and variables.

use std::{fs, os::unix::fs::symlink};

use super::world::World;
use crate::support::{BAD_USAGE, read, write_file, write_script};

#[test]
fn toolchains_work_through_shims_and_links() {
    let mut world = World::new();
    let (home, tools) = (world.home.clone(), world.root.join("opt"));
    write_script(&home.join(".cargo/bin/cargo"), "exec ~/.rustup/toolchains/stable/bin/cargo");
    write_script(&home.join(".rustup/toolchains/stable/bin/cargo"), "echo cargo");
    write_script(&home.join(".pyenv/shims/pip"), "exec ~/.pyenv/versions/3/bin/pip");
    write_script(&home.join(".pyenv/versions/3/bin/pip"), "echo pip");
    write_script(&home.join(".local/share/uv/tools/ruff/bin/ruff"), "echo ruff");
    write_script(&tools.join("node-22/bin/node"), "cat ${0%/*}/../lib/name");
    write_file(&tools.join("node-22/lib/name"), "node\n");
    fs::create_dir(home.join(".local/bin")).unwrap();
    symlink("../share/uv/tools/ruff/bin/ruff", home.join(".local/bin/ruff")).unwrap();
    symlink("node-22", tools.join("current")).unwrap();
    let dirs = [".cargo/bin", ".pyenv/shims", ".local/bin"].map(|dir| home.join(dir));
    let path = dirs.into_iter().chain([tools.join("current/bin"), world.bin.clone()]);
    world.set_env("PATH", std::env::join_paths(path).unwrap());
    assert_eq!(world.confined("s", &[], "cargo; pip; ruff; node"), "cargo\npip\nruff\nnode\n");
}

#[test]
fn further_paths_and_variables_are_those_that_are_named() {
    let mut world = World::new();
    write_file(&world.home.join("data/in"), "read\n");
    fs::create_dir(world.home.join("out")).unwrap();
    world.set_env("FORWARDED", "1");
    world.set_env("LC_TIME", "C");
    let table =
        "[nodes.sandbox]\nenv = { SET = 2 }\nforward_env = ['FORWARDED']\nread = ['~/data']";
    world.configure(&format!("{table}\nwrite = ['~/out']"));
    let script = "cat ~/data/in; echo $FORWARDED$SET$NAMED$LC_TIME$DECOY_SECRET
                  echo written > ~/out/file; test -w ~/data || echo read-only";
    assert_eq!(world.confined("s", &["--env", "NAMED=3"], script), "read\n123C\nread-only\n");
    assert_eq!(read(world.home.join("out/file")), "written\n");

    let (hooks, token) = (world.repo.join(".git/hooks"), world.hostler_home.join("token"));
    for (keys, why) in [
        ("read = ['~/']".to_owned(), "it has your home"),
        ("read = ['~/missing']".to_owned(), "No such file"),
        ("read = ['data']".to_owned(), "must begin with / or ~/"),
        ("write = ['~/out']\nread = ['~/out/file']".to_owned(), "a path that a sandbox writes"),
        (format!("read = [{token:?}]"), "in Hostler's home"),
    ] {
        world.configure(&format!("[nodes.sandbox]\n{keys}"));
        world.start_confined("t", &[], "true").exits(BAD_USAGE).stderr_has(why);
    }
    world.configure(&format!("[nodes.sandbox]\nwrite = [{hooks:?}]"));
    let refused = world.start_confined("t", &[], "true");
    assert!(!refused.status.success() && refused.stderr.contains("the project"), "{refused}");
}

/// Profiles that are shells, with all that Hostler knows of the files of two agents.
const PROFILES: &str = "[agents.one]\nextends = 'codex'\ncommand = 'hostler shell-agent'
                        [agents.two]\nextends = 'claude'\ncommand = 'hostler shell-agent'";

#[test]
fn an_agent_shares_its_own_login_and_cannot_change_its_settings() {
    let mut world = World::new();
    let (login, settings) =
        (world.home.join(".codex/auth.json"), world.home.join(".codex/config.toml"));
    write_file(&login, "first\n");
    write_file(
        &settings,
        "[model_providers.mine]\nbase_url = 'http://other.example:8080/v1'\nenv_key = 'MY_KEY'",
    );
    write_file(&world.home.join(".codex/history.jsonl"), "private");
    write_file(&world.home.join(".claude/.credentials.json"), "of two\n");
    for name in ["MY_KEY", "ANTHROPIC_API_KEY"] {
        world.set_env(name, name);
    }
    world.configure(PROFILES);
    world.repo_settings("setup = 'test -z \"$MY_KEY\"'\ncheck = 'test ! -e ~/.codex/auth.json'");
    let script = "ls -A ~/.codex; cat ~/.codex/auth.json; echo refreshed > ~/.codex/auth.json; echo 1 > a
                  test -w ~/.codex/config.toml || test -e ~/.claude || echo $MY_KEY$ANTHROPIC_API_KEY
                  curl -s other.example:8080";
    let said = world.hostler(&["run", "--sandbox", "-a", "one", "-n", "s", script]).ok().stdout;
    assert_eq!(said, "auth.json\nconfig.toml\nfirst\nMY_KEY\nhello from other.example:8080\n");
    assert_eq!(read(&login), "refreshed\n");
    world.hostler(&["check", "s"]).ok();

    // A new login is another file.
    world.hostler(&["stop", "s"]).ok();
    world.sh(&world.home, "echo second > new; /bin/mv new .codex/auth.json");
    assert_eq!(world.works_on("s", "cat ~/.codex/auth.json"), "second\n");

    let beside =
        ["run", "--workspace", "s", "-a", "two", "-n", "beside", "cat ~/.claude/.credentials.json"];
    world.hostler(&beside).exits(1).stderr_has("cannot take in agent `two`");
    world.hostler(&["stop", "s"]).ok();
    world.hostler(&["retry", "beside"]).ok();
    world.hostler(&["wait", "beside"]).ok();
    assert_eq!(world.text("beside"), "of two\n");
}
