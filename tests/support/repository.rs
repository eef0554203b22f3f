//! Git repositories and working trees: changing them, and comparing them.

use std::{
    collections::BTreeMap,
    fs,
    os::unix::{ffi::OsStringExt, fs::PermissionsExt},
    path::{Path, PathBuf},
};

use super::{Running, Sandbox, column, write_file, write_script};

impl Sandbox {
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

    /// The session's `work`, read now.
    pub fn work(&self, name: &str) -> serde_json::Value {
        self.show(name)["work"].take()
    }

    /// The files of a commit.
    pub fn paths_in(&self, commit: &str) -> Vec<String> {
        self.git(&["ls-tree", "-r", "--name-only", commit]).lines().map(str::to_owned).collect()
    }

    /// The sessions that `ls --needs-me` lists, by name.
    pub fn needing_me(&self) -> Vec<String> {
        let mut names = column(&self.json(&["ls", "--needs-me"]), "name");
        names.sort();
        names
    }

    /// Adds a bare repository as `origin`.
    pub fn add_remote(&self) -> PathBuf {
        let remote = self.root.join("remote.git");
        self.git(&["init", "--bare", remote.to_str().unwrap()]);
        self.git(&["remote", "add", "origin", remote.to_str().unwrap()]);
        remote
    }

    /// Runs shell commands in a directory, as a person would.
    #[track_caller]
    pub fn sh(&self, dir: &Path, script: &str) -> String {
        let mut command = self.command("sh");
        command.args(["-ec", &format!("cd \"$0\"; {script}")]).arg(dir);
        Running::spawn(&mut command).finish().ok().stdout
    }

    pub fn git_hook(&self, name: &str, script: &str) -> PathBuf {
        let hook = self.repo.join(".git/hooks").join(name);
        write_script(&hook, script);
        hook
    }

    /// Has git run `script` before it changes a ref whose name fits the shell pattern.
    pub fn on_ref_update(&self, pattern: &str, script: &str) -> PathBuf {
        let each = format!("case $1:$name in prepared:{pattern}) {script};; esac");
        self.git_hook("reference-transaction", &format!("while read -r _ _ name; do {each}; done"))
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
