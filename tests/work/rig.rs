//! Sessions that have done some work, and ways to look at it.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::{ffi::OsStringExt, fs::PermissionsExt},
    path::{Path, PathBuf},
};

use serde_json::Value;

use crate::support::{Process, Sandbox, eventually, write_file};

impl Sandbox {
    /// A session of the `shell` agent whose first turn ran `script`. Returns its worktree.
    #[track_caller]
    pub fn worked(&self, name: &str, script: &str) -> PathBuf {
        self.worked_with(name, &["--agent", "shell"], script)
    }

    #[track_caller]
    pub fn worked_with(&self, name: &str, flags: &[&str], prompt: &str) -> PathBuf {
        self.hostler(&[&["run", "--name", name], flags, &["--", prompt]].concat()).ok();
        self.checkpointed(name)["workspace"]["path"].as_str().unwrap().into()
    }

    /// Sends a turn that must complete, and returns its reply.
    #[track_caller]
    pub fn works_on(&self, name: &str, prompt: &str) -> String {
        let reply = self.hostler(&["send", name, "--", prompt]).ok().stdout;
        self.checkpointed(name);
        reply
    }

    /// A command waits only so long for its turn's checkpoint.
    #[track_caller]
    pub fn checkpointed(&self, name: &str) -> Value {
        eventually("the checkpoint", || {
            Some(self.show(name)).filter(|s| s["checkpointing"] != true)
        })
    }

    #[track_caller]
    pub fn git_in(&self, dir: &Path, args: &[&str]) -> String {
        self.git(&[&["-C", dir.to_str().unwrap()], args].concat())
    }

    pub fn main_tip(&self) -> String {
        self.git(&["rev-parse", "main"])
    }

    /// The subjects of these commits, newest first.
    pub fn subjects(&self, range: &str) -> Vec<String> {
        self.git(&["log", "--format=%s", range, "--"]).lines().map(str::to_owned).collect()
    }

    /// The paths in `hostler diff ARGS`.
    #[track_caller]
    pub fn changed(&self, args: &[&str]) -> Vec<String> {
        column(&self.json(&[&["diff"], args].concat())["files"], "path")
    }

    pub fn has_landed(&self, name: &str) -> bool {
        self.show(name)["workspace"]["repos"][0]["landed"] == true
    }

    pub fn git_hook(&self, name: &str, script: &str) -> PathBuf {
        let hook = self.repo.join(".git/hooks").join(name);
        write_script(&hook, script);
        hook
    }

    /// Commits a `.hostler.toml`, and trusts it.
    pub fn repo_settings(&self, toml: &str) {
        self.commit(".hostler.toml", toml);
        self.hostler(&["trust"]).ok();
    }

    /// Leaves only what a ref reaches.
    pub fn collect_garbage(&self) {
        self.git(&["reflog", "expire", "--expire=now", "--all"]);
        self.git(&["gc", "--quiet", "--prune=now"]);
    }

    /// The text of the last prompt that a scripted agent got.
    pub fn last_prompt(&self) -> String {
        column(&self.received("session/prompt").pop().unwrap()["prompt"], "text").concat()
    }

    pub fn latch(&self, name: &str) -> Latch {
        Latch(self.root.join(name))
    }

    pub fn tree_state(&self, dir: &Path) -> State {
        State {
            files: files_in(dir),
            index: self.git_in(dir, &["ls-files", "--stage"]),
            head: self.git_in(dir, &["rev-parse", "HEAD", "--symbolic-full-name", "HEAD"]),
        }
    }
}

/// All that there is to lose in a working tree.
#[derive(Debug, PartialEq)]
pub struct State {
    pub files: Files,
    index: String,
    head: String,
}

/// By path, the kind (`f`ile, e`x`ecutable or `l`ink) and the bytes.
pub type Files = BTreeMap<String, (char, Vec<u8>)>;

pub fn files_in(root: &Path) -> Files {
    let (mut files, mut dirs) = (Files::new(), vec![root.to_owned()]);
    while let Some(dir) = dirs.pop() {
        for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
            let file = path.symlink_metadata().unwrap();
            let name = path.strip_prefix(root).unwrap().to_str().unwrap().to_owned();
            if name == ".git" {
            } else if file.is_dir() {
                dirs.push(path);
            } else if file.is_symlink() {
                files.insert(name, ('l', path.read_link().unwrap().into_os_string().into_vec()));
            } else {
                let kind = if file.permissions().mode() & 0o100 == 0 { 'f' } else { 'x' };
                files.insert(name, (kind, fs::read(path).unwrap()));
            }
        }
    }
    files
}

/// Staged, unstaged and untracked work of every kind, in a worktree that has `README.md`.
pub fn scatter_work(sandbox: &Sandbox, dir: &Path, mark: &str) {
    write_file(&dir.join("README.md"), format!("staged {mark}\n"));
    sandbox.git_in(dir, &["add", "README.md"]);
    write_file(&dir.join("README.md"), format!("unstaged {mark}\n"));
    write_file(&dir.join("new dir/-bináry"), [b"\0\xff\r\n", mark.as_bytes()].concat());
    write_script(&dir.join("tool"), mark);
    let _ = fs::remove_file(dir.join("link"));
    std::os::unix::fs::symlink(format!("nowhere-{mark}"), dir.join("link")).unwrap();
}

/// A place where a shell script waits for the test.
pub struct Latch(PathBuf);

impl Latch {
    pub fn script(&self) -> String {
        let at = self.0.display();
        format!("echo $$ > {at}.reached; until [ -e {at} ]; do sleep 0.02; done")
    }

    /// Waits for the script to get there, and returns its shell.
    pub fn reached(&self) -> Process {
        eventually("a script to reach its latch", || {
            let pid = fs::read_to_string(self.0.with_extension("reached")).ok()?;
            Process::find(pid.strip_suffix('\n')?.parse().ok()?)
        })
    }

    pub fn open(&self) {
        write_file(&self.0, "");
    }
}

pub fn write_script(path: &Path, script: &str) {
    crate::support::write_program(path, &format!("#!/bin/sh\n{script}\n"));
}

#[track_caller]
pub fn read(path: impl AsRef<Path>) -> String {
    fs::read_to_string(path).unwrap()
}

/// One text field of each item of an array.
#[track_caller]
pub fn column(items: &Value, field: &str) -> Vec<String> {
    items.as_array().unwrap().iter().map(|item| item[field].as_str().unwrap().to_owned()).collect()
}
