//! An API key alone, as in CI.

use std::fs;

use super::{agent::Agent, mocked::Mocked};
use crate::support::{read, write_file};

#[test]
fn codex_runs_on_a_key_and_saves_no_login() {
    let mut mocked = Mocked::new(Agent::Codex);
    let home = mocked.home.join(".codex");
    let config = format!(
        "model = 'mock-model'\nopenai_base_url = '{}/v1'\ncheck_for_update_on_startup = false\n\
         analytics.enabled = false\nfeatures.plugins = false",
        mocked.model_url
    );
    write_file(&home.join("config.toml"), config);
    mocked.run(&[], "SAY never").stderr_has("hostler login codex");

    mocked.rig.set_env("OPENAI_API_KEY", "dummy-of-ci");
    mocked.send(&[], "SAY with a key").ok().stdout_has("with a key");
    assert!(!home.join("auth.json").exists());

    let saved = r#"{"OPENAI_API_KEY": "dummy-of-the-user"}"#;
    fs::write(home.join("auth.json"), saved).unwrap();
    mocked.act("stop").ok();
    mocked.send(&[], "SAY with a login").ok().stdout_has("with a login");
    assert_eq!(read(home.join("auth.json")), saved);
}
