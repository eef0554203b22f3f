//! A remote that other people push to, and an agent that answers Hostler's own prompts.

use std::{fs, path::PathBuf};

use serde_json::{Value, json};

use super::{Sandbox, write_file};

pub const TITLE: &str = "feat: add the thing";
pub const BODY: &str = "It was missing.";
/// How the prompts begin that ask for a description, and for the resolution of a conflict.
pub const DESCRIBE: &str = "Describe your work";
pub const RESOLVE: &str = "The merge has been begun";

/// A line of script that replies with a description and a commit message.
pub fn describing(title: &str, body: &str, commit: &str) -> String {
    let reply = format!(
        "\n<title>{title}</title>\n<description>{body}</description>\n<commit>{commit}</commit>"
    );
    format!("reply {}", json!(reply))
}

impl Sandbox {
    /// A sandbox whose `main` follows that of a bare `origin`.
    pub fn with_origin() -> Self {
        let sandbox = Self::new();
        sandbox.add_remote();
        sandbox.git(&["push", "--set-upstream", "origin", "main"]);
        sandbox.on_prompt(DESCRIBE, &describing(TITLE, BODY, "fix: follow up"));
        sandbox
    }

    /// From now on, the scripted agent runs `script` in place of a prompt that has `text`. The
    /// latest rule that fits is used.
    pub fn on_prompt(&self, text: &str, script: &str) {
        let (file, draft) = (self.rules_path(), self.root.join("rules.new"));
        let mut rules: Vec<Value> =
            fs::read(&file).map_or(Vec::new(), |it| serde_json::from_slice(&it).unwrap());
        rules.insert(0, json!([text, script]));
        write_file(&draft, Value::from(rules).to_string());
        fs::rename(draft, file).unwrap();
    }

    pub(super) fn rules_path(&self) -> PathBuf {
        self.root.join("rules.json")
    }

    /// Runs `script` as a teammate, in a clone of their own that is at the tip of `origin`'s `branch`.
    #[track_caller]
    pub fn as_teammate(&self, branch: &str, script: &str) -> String {
        let (clone, url) = (self.root.join("teammate"), self.git(&["remote", "get-url", "origin"]));
        if !clone.exists() {
            self.git(&["init", clone.to_str().unwrap()]);
            self.sh(
                &clone,
                "git config user.name Mate; git config user.email mate@example.invalid",
            );
        }
        let start = format!("git fetch -q {url} {branch}; git checkout -q --detach FETCH_HEAD");
        self.sh(&clone, &format!("url={url}; {start}; {script}")).trim().to_owned()
    }

    /// Returns the commit.
    #[track_caller]
    pub fn teammate_pushes(&self, branch: &str, path: &str, text: &str) -> String {
        let commit = format!("echo '{text}' > {path}; git add -A; git commit -qm 'Write {path}'");
        self.as_teammate(
            branch,
            &format!("{commit}; git push -q $url HEAD:refs/heads/{branch}; git rev-parse HEAD"),
        )
    }

    /// The subjects of the commits on `origin`'s `branch` that its `main` lacks, newest first.
    #[track_caller]
    pub fn pushed_subjects(&self, branch: &str) -> Vec<String> {
        let log = self
            .as_teammate(branch, "git fetch -q $url main; git log --format=%s FETCH_HEAD..HEAD");
        log.lines().map(str::to_owned).collect()
    }

    /// The prompts that the scripted agents got, with what Hostler put ahead of them, if they have `text`.
    pub fn prompts_with(&self, text: &str) -> Vec<String> {
        let whole = |call: Value| super::column(&call["prompt"], "text").concat();
        self.received("session/prompt")
            .into_iter()
            .map(whole)
            .filter(|it| it.contains(text))
            .collect()
    }

    /// A session of the scripted agent whose first turn ran `script`. Returns its worktree.
    #[track_caller]
    pub fn scripted(&self, name: &str, flags: &[&str], script: &str) -> PathBuf {
        self.worked_with(name, &[&["--agent", "scripted"], flags].concat(), script)
    }
}
