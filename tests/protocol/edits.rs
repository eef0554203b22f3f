//! The requests that the policy `edits` leaves to a person, because they could run code.

use std::{fs, os::unix::fs::symlink};

use serde_json::{Value, json};

use crate::support::{NEEDS_A_PERSON, Rig, SESSION, write_file};

fn under_edits() -> Rig {
    let rig = Rig::new(&[]);
    rig.run(&["--approve", "edits"], "say ready").ok();
    rig
}

fn call(kind: &str, path: &str) -> Value {
    json!({"kind": kind, "locations": [{"path": path}]})
}

fn with_input(kind: &str, input: Value) -> Value {
    json!({"kind": kind, "locations": [{"path": "README.md"}], "rawInput": input})
}

#[track_caller]
fn asks(rig: &Rig, call: &Value) {
    rig.send(&[], &format!("ask {}", json!({"toolCall": call}))).exits(NEEDS_A_PERSON);
    rig.act("cancel").ok();
}

#[track_caller]
fn allows(rig: &Rig, call: &Value) {
    rig.send(&[], &format!("ask {}", json!({"toolCall": call})))
        .ok()
        .stdout_has("permission: allow");
}

#[test]
fn hooks_and_settings_are_read_but_not_changed_unasked() {
    let rig = under_edits();
    for path in [
        ".husky/pre-commit",
        ".pre-commit-config.yaml",
        ".gitattributes",
        ".hostler.toml",
        ".claude/settings.local.json",
        "web/.CODEX/config.toml",
        ".mcp.json",
        "opencode.json",
        "bare/HEAD",
    ] {
        asks(&rig, &call("edit", path));
    }
    allows(&rig, &call("read", ".claude/settings.json"));
    allows(&rig, &call("edit", "src/hooks/use_thing.ts"));
}

#[test]
fn what_gits_configuration_names_is_protected_from_then_on() {
    let rig = under_edits();
    allows(&rig, &call("edit", "tools/checks/pre-commit"));
    let included = rig.workspace(SESSION).join("shared.cfg");
    rig.git(&["config", "core.hooksPath", "tools/checks"]);
    rig.git(&["config", "filter.tidy.clean", "sh scripts/tidy.sh %f"]);
    rig.git(&["config", "include.path", included.to_str().unwrap()]);
    for path in ["tools/checks/pre-commit", "scripts/tidy.sh", "shared.cfg"] {
        asks(&rig, &call("edit", path));
    }
    asks(&rig, &with_input("move", json!({"to": "tools"})));
    allows(&rig, &call("edit", "tools/other.sh"));
}

#[test]
fn a_protected_file_is_not_reached_by_another_name() {
    let rig = under_edits();
    let workspace = rig.workspace(SESSION);
    for file in ["scripts/hook.sh", "config/claude/settings.json", ".husky/pre-push", "a/b/c.txt"] {
        write_file(&workspace.join(file), "");
    }
    symlink("../scripts/hook.sh", workspace.join(".husky/pre-commit")).unwrap();
    symlink("config/claude", workspace.join(".claude")).unwrap();
    symlink(".husky", workspace.join("plain")).unwrap();
    symlink("a/b", workspace.join("deep")).unwrap();
    fs::hard_link(workspace.join(".husky/pre-push"), workspace.join("twin")).unwrap();
    for path in [
        "scripts/hook.sh",
        "config/claude/settings.json",
        "plain/new",
        "twin",
        "deep/../../outside",
    ] {
        asks(&rig, &call("edit", path));
    }
}

#[test]
fn a_path_that_is_only_in_the_input_counts() {
    let rig = under_edits();
    let outside = rig.file("x");
    for call in [
        with_input("move", json!({"destination": outside})),
        with_input("move", json!({"renamed": outside})),
        with_input("move", json!({})),
        // As OpenCode reports `apply_patch`.
        with_input("edit", json!({"files": [{"filePath": "README.md", "movePath": outside}]})),
        with_input(
            "edit",
            json!({"patchText": "*** Update File: README.md\n*** Move to: .mcp.json"}),
        ),
    ] {
        asks(&rig, &call);
    }
    allows(&rig, &with_input("move", json!({"destination": "docs/README.md"})));
    allows(&rig, &with_input("edit", json!({"file_path": "README.md", "content": "/etc/passwd"})));
}

#[test]
fn an_unreadable_location_or_the_workspaces_root_is_left_to_a_person() {
    let rig = under_edits();
    let workspace = rig.workspace(SESSION);
    symlink("loop", workspace.join("loop")).unwrap();
    let readable = json!([{"path": "README.md"}]);
    for call in [
        json!({"kind": "edit", "locations": [{"path": "README.md"}, {"uri": "file:///x"}]}),
        json!({"kind": "edit", "locations": readable, "content": [{"type": "diff", "path": 7}]}),
        json!({"kind": "edit", "locations": readable, "content": [{"type": "diff", "path": "../x"}]}),
        call("edit", "loop/x"),
        call("edit", "a\0b"),
        call("edit", ""),
        call("delete", "."),
        call("delete", workspace.to_str().unwrap()),
    ] {
        asks(&rig, &call);
    }
    allows(&rig, &call("delete", "README.md"));
    allows(&rig, &call("search", "."));
}
