//! Sessions on another node. Here that is a shell on this machine, behind a link that a test can
//! cut. `machines` has real SSH, Podman and Kubernetes.

mod branches;
mod client;
mod faults;
mod hostile;
mod installing;
mod moving;
mod working;

use std::{fs, ops::Deref, path::PathBuf};

use serde_json::Value;

use crate::support::{Process, Sandbox, is_link, write_file, write_script};

/// A sandbox with the node `far`, which has a home and an environment of its own.
pub struct Far(pub Sandbox);

impl Deref for Far {
    type Target = Sandbox;

    fn deref(&self) -> &Sandbox {
        &self.0
    }
}

impl Far {
    pub fn new() -> Self {
        Self::with("", "")
    }

    /// With more settings, and more keys of the node.
    pub fn with(settings: &str, keys: &str) -> Self {
        let far = Self(Sandbox::new());
        far.log_in_with(&format!("PATH={}", far.bin.display()));
        let (link, dir) = (far.root.join("link"), far.root.join("far"));
        let forgets = far.scripted_profile("forgets", &["--no-load", "--no-resume"]);
        far.configure_quick(&format!(
            "{settings}\n{forgets}[nodes.far]\ncommand = [{link:?}]\ndir = {dir:?}\n{keys}"
        ));
        far
    }

    /// The node's shell gets these `variables`.
    pub fn log_in_with(&self, variables: &str) {
        let (root, bin) = (self.root.display(), self.bin.display());
        let script = format!(
            "if [ -e {root}/cut ]; then echo 'no route to far' >&2; exit 255; fi\n\
             exec {bin}/env -i HOME={root}/far-home GIT_CONFIG_NOSYSTEM=1 {variables} {bin}/sh"
        );
        write_script(&self.root.join("link"), &script);
    }

    pub fn links(&self) -> Vec<Process> {
        self.processes_with(is_link)
    }

    pub fn cut(&self) {
        write_file(&self.root.join("cut"), "");
        self.links().into_iter().for_each(Process::kill);
    }

    pub fn heal(&self) {
        fs::remove_file(self.root.join("cut")).unwrap();
    }

    /// The node's own directory.
    pub fn dir(&self) -> PathBuf {
        let mut all = fs::read_dir(self.root.join("far")).unwrap().map(|it| it.unwrap().path());
        all.find(|dir| dir.join("machine").exists()).unwrap()
    }

    pub fn places(&self) -> Vec<PathBuf> {
        let all = fs::read_dir(self.dir().join("places")).into_iter().flatten();
        all.map(|place| place.unwrap().path()).collect()
    }

    /// A session there whose first turn has completed. Returns its worktree.
    #[track_caller]
    pub fn worked_there(&self, name: &str, agent: &str, prompt: &str) -> PathBuf {
        self.worked_with(name, &["--on", "far", "--agent", agent, "--approve", "all"], prompt)
    }

    #[track_caller]
    pub fn begin_there(&self, name: &str, agent: &str, prompt: &str) {
        self.hostler(&["run", "--on", "far", "-d", "-a", agent, "-n", name, "--", prompt]).ok();
    }

    pub fn notices(&self, session: &str) -> Vec<String> {
        let code = |event: Value| Some(event["code"].as_str()?.to_owned());
        self.events(session).into_iter().filter_map(code).collect()
    }
}
