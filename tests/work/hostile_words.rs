//! Names, prompts, paths and branches are data to git and to the shell.

use std::fs;

use crate::support::{Sandbox, files_in, write_file};

#[test]
fn words_that_look_like_options_are_refused() {
    let sandbox = Sandbox::new();
    sandbox.git(&["init", "--bare", "../remote.git"]);
    sandbox.git(&["remote", "add", "origin", "../remote.git"]);
    sandbox.worked("s", "echo 1 > a");
    let (refs, mark) = (sandbox.git(&["for-each-ref"]), sandbox.root.join("mark"));
    let options = [format!("--output={}", mark.display()), "--all".into(), "-f".into()];
    for word in options.iter().map(String::as_str).chain(["-", "a b", "../up", "x:main", "^main"]) {
        for flag in ["--name", "--branch", "--base"] {
            sandbox.hostler(&["run", &format!("{flag}={word}"), "say hi"]).exits(2);
        }
        sandbox.hostler(&["merge", "s", &format!("--into={word}")]).exits(4);
        sandbox.hostler(&["push", "s", &format!("--remote={word}")]).exits(4);
    }
    sandbox.hostler(&["service", "start", "s", "../up", "--", "sleep", "9"]).exits(2);
    assert_eq!(sandbox.git(&["for-each-ref"]), refs);
    assert!(!mark.exists());
}

#[test]
fn words_that_look_like_code_go_the_whole_way_unchanged() {
    let mut sandbox = Sandbox::new();
    let mark = sandbox.root.join("mark");
    sandbox.set_env("M", &mark);
    let code = "$(>$M)`>$M`;'\"";
    let moved = sandbox.root.join(format!("my répo {code}"));
    fs::rename(&sandbox.repo, &moved).unwrap();
    sandbox.repo = moved;
    let (target, branch) = (format!("to{code}"), format!("+from{code}"));
    sandbox.git(&["switch", "--quiet", "--create", &target]);
    sandbox.git(&["init", "--bare", "../remote.git"]);
    sandbox.git(&["remote", "add", "origin", sandbox.root.join("remote.git").to_str().unwrap()]);
    sandbox.commit(".gitattributes", "* text=auto\n");
    sandbox.repo_settings("setup = 'true'\ncheck = 'true'");

    let prompt = format!("--amend {code}\nwrite a one");
    let dir = sandbox.worked_with("s", &["--branch", &branch], &prompt);
    assert_eq!(sandbox.subjects(&format!("{target}..{branch}")), [format!("--amend {code}")]);
    for name in ["--force", ":(top)*", "HEAD", "new\nline", code] {
        write_file(&dir.join(name), "x\r\n");
    }
    let files = files_in(&dir);
    for command in ["diff", "push", "archive", "restore"] {
        sandbox.hostler(&[command, "s"]).ok();
    }
    sandbox.works_on("s", "write b two");
    sandbox.hostler(&["rewind", "s"]).ok();
    assert_eq!(files_in(&dir), files);
    let message = format!("--allow-empty {code}");
    sandbox.hostler(&["merge", "s", "-m", &message]).ok();
    assert_eq!(sandbox.subjects("HEAD")[0], message);
    assert!(files_in(&sandbox.repo).keys().eq(files.keys()));

    sandbox.hostler(&["service", "start", "s", "x", "--", "env", &format!("WORD={code}")]).ok();
    sandbox
        .hostler(&["service", "logs", "s", "x", "-f"])
        .ok()
        .stdout_has(&format!("WORD={code}\n"));
    assert!(!mark.exists());
}
