//! Lending a token for one turn.

use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::mocked::{Mocked, serve};
use crate::support::{SESSION, files_holding, json_lines};

const STANDING: &str = "standing-token";
const LENT: &str = "lent-7f3a9c1e5b2d";
const CALL: &str = "MCP who_tracker";

pub fn a_lent_header_serves_one_turn(rig: &Mocked) {
    let sandbox = &rig.sandbox;
    let log = sandbox.root.join("mcp.jsonl");
    let (_server, url) = serve(sandbox, "mock_mcp.py", &["http", log.to_str().unwrap()]);
    sandbox.configure(&format!(
        r#"
        [agents.{}.mcp.tracker]
        url = "{url}/tracker"
        headers.Authorization = "Bearer {{{{context.token}}}}"
        "#,
        rig.agent.name()
    ));
    let [context, overlay] = [STANDING, LENT].map(|token| json!({"token": token}).to_string());

    rig.run(&["--approve", "all", "--context", &context], CALL).ok().stdout_has("mark=logged");
    sandbox.hostler(&["send", SESSION, "--overlay", &overlay, CALL]).ok().stdout_has("mark=logged");
    // Looked for now too, before later writes can cover it.
    assert_eq!(files_holding(&sandbox.hostler_home, LENT), [] as [PathBuf; 0]);
    rig.send(&[], CALL).ok().stdout_has("mark=logged");

    let expected = [STANDING, LENT, STANDING].map(|token| json!(format!("Bearer {token}")));
    let requests = json_lines(&fs::read_to_string(log).unwrap());
    let calls = requests.iter().filter(|request| request["method"] == "tools/call");
    let called_with: Vec<_> = calls.map(|call| call["authorization"].clone()).collect();
    assert_eq!(called_with, expected);
    let mut sent: Vec<_> = requests.iter().map(|any| any["authorization"].clone()).collect();
    sent.dedup();
    assert_eq!(sent, expected, "a request outside the turn carried its header");

    assert_eq!(rig.session()["context"], json!({"token": STANDING}));
    sandbox.hostler(&["daemon", "stop"]).ok();
    assert_eq!(files_holding(&sandbox.hostler_home, LENT), [] as [PathBuf; 0]);
    // Shows that the search can see into what Hostler does store.
    assert!(files_holding(&sandbox.hostler_home, STANDING).iter().any(|path| is_database(path)));
}

fn is_database(path: &Path) -> bool {
    path.file_stem().is_some_and(|stem| stem == "hostler")
}
