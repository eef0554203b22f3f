//! The daemon is killed at every step of a merge, an archive, a restore and a rewind.
//!
//! A step is the moment before the first call of git, and before and after each call that changes a
//! ref, an index or a file. With `HOSTLER_EVERY_GIT_CALL` set, it is before every other call too.

use std::{fs, path::PathBuf};

use crate::support::{
    Process, Sandbox, eventually, files_in, read, scatter_work, system_tool, write_file,
    write_script,
};

/// Takes the next free number. If that is the one in `stop-at`, it waits for as long as that is there.
const WRAPPER: &str = r#"
step() {
  { read -r wanted < "$steps/stop-at"; } 2> /dev/null || return 0
  n=1
  set -C
  until { true > "$steps/$n"; } 2> /dev/null; do
    [ -e "$steps/$n" ] || return 0
    n=$((n + 1))
  done
  [ "$n" = "$wanted" ] || return 0
  echo "$$ $*" > "$steps/reached"
  while [ -e "$steps/stop-at" ]; do sleep 0.02; done
}
case " $* " in
  *" update-ref "* | *" merge "* | *" read-tree "*" -u "* | *" read-tree --reset "* | *" reset "* | *" worktree "* | *" switch "* | *" unpack-file "*)
    step before "$@"; "$git" "$@"; status=$?; step after "$@"; exit $status;;
  *) if $every || [ ! -e "$steps/1" ]; then step before "$@"; fi; exec "$git" "$@";;
esac"#;

struct Crashes {
    sandbox: Sandbox,
    steps: PathBuf,
    /// The worktree of the session `s`.
    dir: PathBuf,
}

impl Crashes {
    fn new() -> Self {
        let sandbox = Sandbox::new();
        let (steps, git) = (sandbox.root.join("steps"), sandbox.bin.join("git"));
        fs::remove_file(&git).unwrap();
        let real = system_tool("git");
        let every = std::env::var_os("HOSTLER_EVERY_GIT_CALL").is_some();
        let variables = format!("steps={} git={} every={every}", steps.display(), real.display());
        write_script(&git, &(variables + WRAPPER));
        sandbox.commit(".gitattributes", "*.txt text\n");
        let dir = sandbox.worked("s", "echo 1 > first");
        Self { sandbox, steps, dir }
    }

    /// Kills the daemon and its git at this step of `command`. False if there are fewer steps.
    fn kill_at(&self, step: usize, command: &[&str]) -> bool {
        write_file(&self.steps.join("stop-at"), format!("{step}\n"));
        let client = self.sandbox.spawn(command);
        let reached = eventually("the step, or the end", || {
            let line = fs::read_to_string(self.steps.join("reached")).unwrap_or_default();
            let reached = line.ends_with('\n').then_some(line);
            (reached.is_some() || !client.process().is_alive()).then_some(reached)
        });
        let Some(line) = reached else {
            fs::remove_file(self.steps.join("stop-at")).unwrap();
            client.finish().ok();
            assert!(step > 4, "{command:?} took only {step} steps");
            return false;
        };
        println!("step {step}: {}", line.trim_end());
        let git = Process::find(line.split(' ').next().unwrap().parse().unwrap()).unwrap();
        // The client first, or it would start a daemon and ask again.
        drop(client);
        self.sandbox.daemon().kill();
        git.kill();
        fs::rename(&self.steps, self.sandbox.root.join(format!("steps-{step}"))).unwrap();
        true
    }

    /// What a ref of Hostler's holds, as files.
    fn files_of(&self, name: &str) -> crate::support::Files {
        let copy = self.sandbox.root.join("copy");
        fs::create_dir(&copy).unwrap();
        let work_tree = format!("--work-tree={}", copy.display());
        self.sandbox.git(&[&work_tree, "restore", "--source", name, "."]);
        let files = files_in(&copy);
        fs::remove_dir_all(copy).map(|()| files).unwrap()
    }
}

#[test]
fn a_merge_has_landed_whole_or_not_at_all_and_lands_once() {
    let rig = Crashes::new();
    let Crashes { sandbox, dir, .. } = &rig;
    sandbox.repo_settings("check = 'test -e first'");
    for step in 1.. {
        scatter_work(sandbox, dir, &step.to_string());
        let mut expected = files_in(dir);
        sandbox.commit("theirs", step.to_string());
        let (tip, before) = (sandbox.main_tip(), files_in(&sandbox.repo));
        expected
            .extend(["theirs", ".hostler.toml"].map(|name| (name.into(), before[name].clone())));
        let own = files_in(dir);

        let was_killed = rig.kill_at(step, &["merge", "s"]);
        assert!([&own, &expected].contains(&&files_in(dir)));
        // The files go before the branch, which the next daemon then moves.
        let files = files_in(&sandbox.repo);
        assert!(files == expected || (files == before && sandbox.main_tip() == tip), "{files:?}");
        sandbox.hostler(&["merge", "s"]).ok();
        assert_eq!(sandbox.git(&["rev-parse", "main^"]), tip);
        assert_eq!((&files_in(&sandbox.repo), &files_in(dir)), (&expected, &expected));
        assert_eq!(sandbox.git_in(dir, &["status", "--short"]), "");
        let worktrees = || sandbox.git(&["worktree", "list"]).lines().count();
        eventually("the scratch worktree to go", || (worktrees() == 2).then_some(()));
        if !was_killed {
            break;
        }
    }
}

/// With `repeats`, the user gives the command again before the restore.
fn shelve_and_restore(command: &[&str], repeats: bool) {
    let rig = Crashes::new();
    let Crashes { sandbox, dir, .. } = &rig;
    for step in 1.. {
        scatter_work(sandbox, dir, &step.to_string());
        write_file(&dir.join("converted.txt"), format!("{step}\r\n"));
        let before = sandbox.tree_state(dir);
        if command[0] == "restore" {
            sandbox.hostler(&["archive", "s"]).ok();
        }
        let was_killed = rig.kill_at(step, command);
        if repeats && was_killed {
            sandbox.hostler(command).ok();
            assert!(!dir.exists());
        }
        sandbox.hostler(&["restore", "s"]).ok();
        assert_eq!(sandbox.tree_state(dir), before);
        if !was_killed {
            break;
        }
    }
    assert_eq!(sandbox.works_on("s", "cat first"), "1\n");
}

#[test]
fn an_archive_loses_nothing() {
    shelve_and_restore(&["archive", "s"], false);
    shelve_and_restore(&["archive", "s"], true);
}

#[test]
fn a_removal_loses_nothing() {
    shelve_and_restore(&["rm", "s", "--force"], false);
}

#[test]
fn a_restore_loses_nothing() {
    shelve_and_restore(&["restore", "s"], false);
}

#[test]
fn a_rewind_completes_or_never_began_and_keeps_the_retracted_work() {
    let rig = Crashes::new();
    let Crashes { sandbox, dir, .. } = &rig;
    let (before, sent) = (sandbox.tree_state(dir), sandbox.root.join("sent"));
    let mut completed_by_the_next = 0;
    for step in 1.. {
        sandbox.works_on("s", &format!("echo {step} > first; echo {step} > second"));
        scatter_work(sandbox, dir, &step.to_string());
        let retracted = sandbox.tree_state(dir);
        write_file(&sent, "");
        let (key, prompt) = (step.to_string(), format!("echo once >> {}", sent.display()));
        let rewind = ["rewind", "s", "--detach", "--key", &key, &prompt];
        let turns = || sandbox.events("s").iter().filter(|e| e["kind"] == "turn_queued").count();
        let turns_before = turns();

        let was_killed = rig.kill_at(step, &rewind);
        if sandbox.tree_state(dir) != retracted {
            eventually("the next daemon to finish it", || (turns() > turns_before).then_some(()));
            completed_by_the_next += 1;
        }
        sandbox.hostler(&rewind).ok();
        sandbox.hostler(&["wait", "s"]).ok();
        assert_eq!((read(&sent), turns()), ("once\n".into(), turns_before + 1));
        sandbox.checkpointed("s");
        assert_eq!(sandbox.tree_state(dir), before);
        let mark = sandbox.events("s").into_iter().rfind(|event| event["kind"] == "rewound");
        assert_eq!(rig.files_of(mark.unwrap()["kept"].as_str().unwrap()), retracted.files);
        if !was_killed {
            break;
        }
    }
    assert!(completed_by_the_next > 3);
}
