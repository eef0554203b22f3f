//! Writing, reading and searching files.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use super::{Running, system_tool};

/// Writes a file, and the directories above it.
pub fn write_file(path: &Path, content: impl AsRef<[u8]>) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    fs::write(path, content).unwrap();
}

/// A child writes it: a descriptor of ours could be inherited by another test's fork, and a program
/// that is open for writing cannot be run.
pub fn write_program(path: &Path, content: &str) {
    fs::create_dir_all(path.parent().unwrap()).unwrap();
    let mut write = Command::new("/bin/sh");
    write.env_clear().args(["-c", r#"printf %s "$1" > "$0""#]).arg(path).arg(content);
    assert!(write.status().unwrap().success());
    fs::set_permissions(path, PermissionsExt::from_mode(0o755)).unwrap();
}

/// Skips what vanishes meanwhile, as the files of a closing run do.
pub fn files_holding(dir: &Path, needle: &str) -> Vec<PathBuf> {
    let mut found = Vec::new();
    for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
        let (path, Ok(kind)) = (entry.path(), entry.file_type()) else { continue };
        if kind.is_dir() {
            found.extend(files_holding(&path, needle));
        } else if kind.is_file()
            && fs::read(&path).is_ok_and(|bytes| String::from_utf8_lossy(&bytes).contains(needle))
        {
            found.push(path);
        }
    }
    found
}

/// Through `cp`: a file that one thread writes while another forks is busy, and cannot be run.
pub fn copy_program(from: impl AsRef<Path>, to: &Path) {
    let mut command = Command::new(system_tool("cp"));
    command.env_clear().arg("--remove-destination").arg(from.as_ref()).arg(to);
    Running::spawn(&mut command).finish().ok();
}

pub fn write_script(path: &Path, script: &str) {
    write_program(path, &format!("#!/bin/sh\n{script}\n"));
}

#[track_caller]
pub fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap()
}
