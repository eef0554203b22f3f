//! Getting a `hostler` that fits onto a node.

use std::{fs, os::unix::fs::symlink, path::PathBuf};

use super::Far;
use crate::support::{FAILED, system_tool, write_script};

/// Gives the node a PATH with the usual tools, and a `hostler` of another version.
fn bare_node() -> (Far, PathBuf) {
    let far = Far::new();
    let bin = far.root.join("far-bin");
    write_script(&bin.join("hostler"), "echo hostler 0.1 node protocol 0");
    for tool in "cat chmod git head mkdir mv rm sh sha256sum uname".split(' ') {
        symlink(system_tool(tool), bin.join(tool)).unwrap();
    }
    far.log_in_with(&format!("PATH={}", bin.display()));
    (far, bin)
}

fn uploads(far: &Far) -> usize {
    fs::read_dir(far.root.join("far/bin")).into_iter().flatten().count()
}

#[test]
fn our_own_is_uploaded_once_and_only_whole() {
    let (far, bin) = bare_node();
    fs::remove_file(bin.join("head")).unwrap();
    write_script(&bin.join("head"), &format!("{} $@; echo more", system_tool("head").display()));
    far.hostler(&["nodes", "check", "far"]).exits(FAILED).stderr_has("the upload was damaged");
    assert_eq!(uploads(&far), 0);

    fs::remove_file(bin.join("head")).unwrap();
    symlink(system_tool("head"), bin.join("head")).unwrap();
    far.hostler(&["daemon", "restart"]).ok();
    far.worked_there("s", "shell", "true");
    fs::remove_file(bin.join("head")).unwrap();
    far.hostler(&["daemon", "restart"]).ok();
    assert_eq!(far.works_on("s", "echo still"), "still\n");
    assert_eq!(uploads(&far), 1);
}

#[test]
fn another_platform_is_told_what_to_install() {
    let (far, bin) = bare_node();
    fs::remove_file(bin.join("uname")).unwrap();
    write_script(&bin.join("uname"), "echo FreeBSD riscv64");
    let install = format!("cargo install --locked hostler@{}", env!("CARGO_PKG_VERSION"));
    let refused = far.hostler(&["run", "--on", "far", "-a", "shell", "true"]).exits(FAILED);
    refused.stderr_has("FreeBSD riscv64").stderr_has(&install);
    assert_eq!(uploads(&far), 0);
}
