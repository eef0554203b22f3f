//! Model errors, which Codex reports as text followed by a normal end of turn.

use super::mocked::Mocked;
use crate::support::USAGE_LIMIT;

const FAILED: i32 = 1;

pub fn a_model_error_fails_the_turn(rig: &Mocked) {
    rig.run(&[], "FAIL 400").exits(FAILED);
    let session = rig.session();
    assert_eq!(session["status"], "failed", "{session:#}");
    let turn = &session["turns"][0];
    assert_eq!(turn["status"], "failed", "{turn:#}");
    assert!(turn["error"].to_string().contains("scripted failure"), "{turn:#}");

    rig.send(&[], "SAY recovered").ok().stdout_has("recovered");
}

pub fn a_rate_limit_is_a_usage_limit(rig: &Mocked) {
    rig.run(&[], "FAIL 429").exits(USAGE_LIMIT);
    let turn = &rig.session()["turns"][0];
    assert_eq!(turn["status"], "failed", "{turn:#}");
    assert_eq!(turn["error"]["code"], "usage_limit", "{turn:#}");
    rig.act("wait").exits(USAGE_LIMIT);
}
