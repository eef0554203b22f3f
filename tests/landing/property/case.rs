//! One case: a repository, two sessions, and the model of each.

use std::{fs, path::PathBuf, time::Duration};

use super::edits::{Editor, changed, collide, moved_over, tokens};
use crate::{
    landing::repositories::{ref_formats, with_ref_format},
    support::{Files, REFUSED, Running, Sandbox, files_in, read, system_tool, write_file},
};

const STEPS: usize = 8;
const SETTINGS: [&str; 8] = [
    "git config core.autocrlf true",
    "git config core.ignoreStat true",
    "git config core.splitIndex true; git config splitIndex.sharedIndexExpire now",
    "git config core.untrackedCache true; git config index.version 4",
    "git config merge.conflictStyle zdiff3; git config rerere.enabled true",
    "git config filter.rot.clean 'tr a-z n-za-m'; git config filter.rot.smudge 'tr a-z n-za-m'",
    "echo .env >> .git/info/exclude",
    "git config status.showUntrackedFiles no; git config diff.renames false",
];
/// The index is read anew, since `core.ignoreStat` hides edits from the user's own git too.
const STAGE: &str = "git ls-files -z | xargs -0 git update-index --no-assume-unchanged --; \
                     git add -A --sparse; git rm -q --cached --sparse --ignore-unmatch .env notes";

struct Session {
    name: String,
    dir: PathBuf,
    /// Its unlanded work is the change from `base` to `work`.
    base: Files,
    work: Files,
}

struct Case {
    seed: u64,
    sandbox: Sandbox,
    editor: Editor,
    is_sparse: bool,
    /// What the target should have.
    main: Files,
    sessions: Vec<Session>,
    /// The commands so far, for the message of a failure.
    log: Vec<String>,
    outcomes: Vec<String>,
}

impl Drop for Case {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("seed {}:\n  {}", self.seed, self.log.join("\n  "));
        }
    }
}

/// Returns what became of its merges and removals.
pub fn run(seed: u64) -> Vec<String> {
    let mut case = Case::new(seed);
    for _ in 0..STEPS {
        let at = case.editor.dice.usize(..case.sessions.len());
        match case.editor.dice.u8(..16) {
            0..3 => case.work(at),
            3..6 => case.commit_as_user(),
            6..11 => case.merge(at),
            11 => case.check(at),
            12 => case.work_and_rewind(at),
            13 => ["archive", "restore"].into_iter().for_each(|command| case.must(command, at)),
            14 => case.remove(at),
            _ => case.push_and_crash(at),
        }
    }
    case.merge(0);
    case.assert_whole();
    std::mem::take(&mut case.outcomes)
}

impl Case {
    fn new(seed: u64) -> Self {
        let mut editor = Editor::new(seed);
        let sandbox = with_ref_format(editor.dice.choice(ref_formats()).unwrap());
        for tool in ["chmod", "ln", "tr", "xargs"] {
            sandbox.install(tool, &system_tool(tool));
        }
        let is_sparse = editor.dice.u8(..4) == 0;
        let (main, sessions, log, outcomes) = Default::default();
        let mut case = Self { seed, sandbox, editor, is_sparse, main, sessions, log, outcomes };
        let passed = case.sandbox.root.join("passed");
        let check = format!("{STAGE}; git write-tree >> {}", passed.display());
        let toml = format!("copy = '.env'\ncheck = '! test -L a && {{ {check}; }}'");
        for (path, text) in
            [(".hostler.toml", &*toml), (".env", "private"), (".gitattributes", "*.rot filter=rot")]
        {
            write_file(&case.sandbox.repo.join(path), text);
        }
        write_file(&passed, "");
        let settings: Vec<_> =
            SETTINGS.into_iter().filter(|_| case.editor.dice.u8(..3) == 0).collect();
        let files = case.editor.first_files(&mut case.main);
        case.as_user(&format!(
            "{} {files} {STAGE}; git commit -qm files",
            settings.iter().map(|it| format!("{it};")).collect::<String>()
        ));
        if is_sparse {
            case.as_user("git sparse-checkout set d near");
        }
        write_file(&case.sandbox.repo.join("notes"), "the user's");
        case.sandbox.add_remote();
        case.sandbox.hostler(&["trust"]).ok();
        case.sessions = vec![case.new_session(), case.new_session()];
        case
    }

    fn as_user(&mut self, script: &str) {
        self.log.push(format!("user: {script}"));
        self.sandbox.sh(&self.sandbox.repo, script);
    }

    fn new_session(&mut self) -> Session {
        let (name, base) = (self.editor.token().replace("token", "s"), self.main.clone());
        let mut work = base.clone();
        let is_sparse = self.is_sparse;
        let script = self.editor.edit(&mut work, |path| {
            !(is_sparse && path.starts_with("far") && base.contains_key(path))
        });
        let flags = ["-a", "shell", "--no-auto-commit"];
        let flags = &flags[..if self.editor.dice.u8(..4) == 0 { 3 } else { 2 }];
        self.log.push(format!("run {name} {flags:?}: {script}"));
        Session { dir: self.sandbox.worked_with(&name, flags, &script), name, base, work }
    }

    #[track_caller]
    fn must(&mut self, command: &str, at: usize) {
        self.log.push(format!("{command} {}", self.sessions[at].name));
        self.sandbox.hostler(&[command, &self.sessions[at].name]).ok();
    }

    /// An edit that leaves alone the files which a sparse checkout keeps off the disk.
    fn edit_of(&mut self, at: usize) -> (String, Files) {
        let Session { dir, work, .. } = &self.sessions[at];
        let is_hidden =
            |path: &str| work.contains_key(path) && dir.join(path).symlink_metadata().is_err();
        let mut edited = work.clone();
        (self.editor.edit(&mut edited, |path| !is_hidden(path)), edited)
    }

    /// By the agent, which may commit it itself, or by hand.
    fn work(&mut self, at: usize) {
        let (mut script, edited) = self.edit_of(at);
        let (how, session) = (self.editor.dice.u8(..4), &mut self.sessions[at]);
        session.work = edited;
        if how == 0 {
            script += &format!("{STAGE}; git commit -qm own --allow-empty");
        }
        self.log.push(format!(
            "{} in {}: {script}",
            if how == 1 { "hand" } else { "turn" },
            session.name
        ));
        match how {
            1 => self.sandbox.sh(&session.dir, &script),
            _ => self.sandbox.works_on(&session.name, &script),
        };
    }

    fn work_and_rewind(&mut self, at: usize) {
        let (script, _) = self.edit_of(at);
        self.log.push(format!("turn in {}: {script}", self.sessions[at].name));
        self.sandbox.works_on(&self.sessions[at].name, &script);
        self.must("rewind", at);
    }

    fn commit_as_user(&mut self) {
        let is_sparse = self.is_sparse;
        let script =
            self.editor.edit(&mut self.main, |path| !is_sparse || !path.starts_with("far"));
        self.as_user(&format!("{script} {STAGE}; git commit -qm user --allow-empty"));
    }

    fn check(&mut self, at: usize) {
        self.log.push(format!("check {}", self.sessions[at].name));
        let checked = self.sandbox.hostler(&["check", &self.sessions[at].name]);
        assert!(matches!(checked.status.code(), Some(0 | 1)), "{checked}");
        assert_eq!(self.files_of("main"), self.main);
    }

    fn push_and_crash(&mut self, at: usize) {
        self.log.push(format!("push {}, and a crash", self.sessions[at].name));
        self.sandbox.hostler(&["push", &self.sessions[at].name, "--force"]).ok();
        // Otherwise the remote's branch keeps the work, and `rm` lets it go.
        self.sandbox.git(&[
            "update-ref",
            "-d",
            &format!("refs/remotes/origin/hostler/{}", self.sessions[at].name),
        ]);
        let remote = self.sandbox.root.join("remote.git");
        assert!(
            !self.sandbox.git_in(&remote, &["rev-list", "--all", "--objects"]).contains(".env")
        );
        self.sandbox.git_in(
            &remote,
            &["update-ref", "-d", &format!("refs/heads/hostler/{}", self.sessions[at].name)],
        );
        self.sandbox.daemon().kill();
    }

    fn remove(&mut self, at: usize) {
        let Session { name, base, work, .. } = &self.sessions[at];
        self.log.push(format!("rm {name}"));
        let removed = self.sandbox.hostler(&["rm", name]);
        self.outcomes.push(format!("rm exits with {}", removed.status.code().unwrap()));
        if removed.status.success() {
            assert_eq!(expected_tokens(base, work, &self.main), tokens(&self.main), "rm took work");
        } else {
            removed.exits(REFUSED);
            self.sandbox.hostler(&["rm", name, "--force"]).ok();
        }
        self.sandbox.hostler(&["prune"]).ok();
        self.sessions[at] = self.new_session();
    }

    fn merge(&mut self, at: usize) {
        let strategy = self.editor.dice.choice(["--squash", "--rebase", "--merge-commit"]).unwrap();
        let (name, tip) = (self.sessions[at].name.clone(), self.sandbox.main_tip());
        self.log.push(format!("merge {name} {strategy}"));
        let merge = self.sandbox.spawn(&["merge", &name, strategy, "--json"]);
        let raced = self.editor.dice.bool().then(|| self.race());
        let merge = merge.finish();
        let (result, before) = (merge.json()[0].take(), self.main.clone());
        let status = result["status"].as_str().unwrap();
        self.log.push(format!("  {result}"));
        self.outcomes.push(status.to_owned());
        assert_eq!(merge.status.success(), matches!(status, "merged" | "up_to_date"), "{merge}");
        if let Some(commit) = raced.as_ref().and_then(Option::as_ref) {
            self.sandbox.git(&["merge-base", "--is-ancestor", commit, "main"]);
        }
        self.end_race();

        let (after, Session { base, work, .. }) = (self.files_of("main"), &self.sessions[at]);
        let (ours, theirs) = (changed(base, work), changed(base, &before));
        let is_apart = !ours.iter().any(|ours| theirs.iter().any(|theirs| collide(ours, theirs)));
        if !merge.status.success() {
            assert_eq!(after, before, "a merge that failed has changed the target");
            // Git takes a directory that one side has emptied for renamed, and a rebase goes
            // through every commit's changes.
            let may_conflict = !is_apart
                || strategy != "--squash"
                || [&before, work].iter().any(|side| {
                    base.keys().any(|path| path.contains('/') && !side.contains_key(path))
                });
            let is_explained = match status {
                "conflict" => may_conflict && !theirs.is_empty() || strategy != "--squash",
                "check_failed" => {
                    [work, &before].iter().any(|side| side.values().any(|file| file.0 == 'l'))
                }
                _ => raced.is_some(),
            };
            return assert!(is_explained, "{merge}");
        }
        assert_eq!(tokens(&after), expected_tokens(base, work, &before));
        if is_apart {
            let expected =
                |path: &String| if ours.contains(path) { work.get(path) } else { before.get(path) };
            assert!(
                after
                    .keys()
                    .chain(&ours)
                    .chain(before.keys())
                    .all(|path| after.get(path) == expected(path))
            );
        }
        if status == "merged" {
            let commit = result["commit"].as_str().unwrap();
            self.sandbox.git(&["merge-base", "--is-ancestor", commit, "main"]);
            let tree = self.sandbox.git(&["rev-parse", &format!("{commit}^{{tree}}")]);
            assert!(
                read(self.sandbox.root.join("passed")).contains(&tree),
                "{tree} was not checked"
            );
        }
        assert!(self.sandbox.changed(&[&name]).is_empty());
        if !ours.is_empty() {
            (self.sessions[at].base, self.sessions[at].work) = (after.clone(), after.clone());
        }
        self.main = after;
        if status == "merged" && raced.is_none() && self.editor.dice.u8(..3) == 0 {
            self.as_user(&format!("git reset -q --hard {tip}"));
            (self.sessions[at].base, self.main) = (before.clone(), before);
            assert!(!self.sandbox.has_landed(&name));
            self.outcomes.push("undone".into());
        }
    }

    /// The user commits a file that the model leaves out, or makes a branch, at some moment of a
    /// merge. Returns the commit, if git made one.
    fn race(&mut self) -> Option<String> {
        let (file, commits) =
            (self.editor.token().replace("token", "race"), self.editor.dice.bool());
        // A commit of one path writes two indexes. If shared indexes expire at once, git deletes
        // the one that the first of them needs.
        let commit = "git -c splitIndex.sharedIndexExpire=never commit";
        let script = match commits {
            true => format!(
                "echo > {file}; git add {file}; {commit} -qm {file} {file}; git log -1 --format=%H main -- {file}"
            ),
            false => "git checkout -qb feature; git rev-parse feature > ../feature".to_owned(),
        };
        let delay = Duration::from_millis(self.editor.dice.u64(..1200));
        self.log.push(format!("  after {delay:?}: {script}"));
        std::thread::sleep(delay);
        // It may meet the merge's lock on the index, as it would that of any other git.
        let raced = Running::spawn(self.sandbox.command("sh").args(["-ec", &script])).finish();
        (commits && raced.status.success()).then(|| raced.stdout.trim().to_owned())
    }

    fn end_race(&mut self) {
        if let Ok(made_at) = fs::read_to_string(self.sandbox.root.join("feature")) {
            assert_eq!(
                self.sandbox.git(&["rev-parse", "feature"]),
                made_at.trim(),
                "the wrong branch moved"
            );
            assert_eq!(self.uncommitted(), "", "the user's branch has some of the merge");
            self.as_user("rm ../feature; git checkout -q main; git branch -qD feature");
        }
        assert_eq!(self.uncommitted(), "", "the checkout has not followed its branch");
    }

    fn uncommitted(&self) -> String {
        self.sandbox.git(&["status", "--short", "-uall", "--", ":!race*", ":!notes", ":!.env"])
    }

    /// The files that the model knows, as a checkout would write them.
    fn files_of(&self, commit: &str) -> Files {
        let copy = self.sandbox.root.join("copy");
        let index = "export GIT_INDEX_FILE=../index; rm -rf ../index ../copy";
        let git = "git -c core.splitIndex=false -c core.autocrlf=false";
        self.sandbox.sh(
            &self.sandbox.repo,
            &format!(
                "{index}; {git} read-tree {commit}; {git} checkout-index -a --prefix=../copy/"
            ),
        );
        modelled(files_in(&copy))
    }

    fn assert_whole(&self) {
        for Session { name, dir, base, work } in &self.sessions {
            let mut on_disk = modelled(files_in(dir));
            let left_out =
                work.iter().filter(|(path, _)| self.is_sparse && path.starts_with("far"));
            on_disk.extend(
                left_out
                    .filter(|it| !dir.join(it.0).is_symlink() && !dir.join(it.0).exists())
                    .map(|it| (it.0.clone(), it.1.clone())),
            );
            assert_eq!(&on_disk, work, "the files of {name}");
            let is_on_main = expected_tokens(base, work, &self.main) == tokens(&self.main);
            assert!(is_on_main || !self.sandbox.has_landed(name), "{name} is shown as merged");
        }
        assert_eq!(self.files_of("main"), self.main);
        assert_eq!(read(self.sandbox.repo.join("notes")), "the user's");
        assert!(!self.sandbox.git(&["rev-list", "--all", "--objects"]).contains(".env"));
    }
}

/// The tokens that `main` has once the change from `base` to `work` is on it.
fn expected_tokens(base: &Files, work: &Files, main: &Files) -> std::collections::BTreeSet<String> {
    let moved = &moved_over(base, work) | &moved_over(base, main);
    let (base, work) = (&tokens(base) - &moved, tokens(work));
    &(&tokens(main) - &(&base - &work)) | &(&work - &base)
}

fn modelled(mut files: Files) -> Files {
    files.retain(|path, _| !path.starts_with(['.', 'R']) && !path.starts_with("race"));
    files.values_mut().for_each(|file| file.1.retain(|byte| *byte != b'\r'));
    files
}
