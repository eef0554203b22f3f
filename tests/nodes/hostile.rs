//! A node is not trusted. Whatever it sends, the daemon and the repository stay sound.

use serde_json::json;

use super::Far;
use crate::support::{FAILED, read, write_file, write_script};

/// Stands in for `hostler node`. It answers the greeting, on yamux stream 1, as its mode says.
const IMPOSTOR: &str = r#"
import os, random, struct, sys
mode, out = open(sys.argv[1]).read(), sys.stdout.buffer
os.read(0, 65536)
out.write(b"hostler-node:ready\n"); out.flush()
while b"Hello" not in os.read(0, 65536):
    pass
def data(body, length=None):
    return struct.pack(">BBHII", 0, 0, 2, 1, len(body) if length is None else length) + body
out.write({
    "rubbish": lambda: random.Random(1).randbytes(100_000),
    "huge yamux frame": lambda: data(b"x" * 1000, 2**32 - 1),
    "huge message": lambda: data(struct.pack("<I", 2**32 - 1)),
    "wrong message": lambda: data(struct.pack("<I", 8) + b'{"Ok":1}'),
    "many streams": lambda: b"".join(struct.pack(">BBHII", 0, 1, 1, 2 * n, 0) for n in range(1, 5000)),
}[mode]())
out.flush()
if mode != "many streams":
    sys.stdin.buffer.read()
"#;

#[test]
fn rubbish_and_oversized_frames_only_end_the_link() {
    let far = Far::new();
    let (impostor, mode) = (far.root.join("impostor.py"), far.root.join("mode"));
    write_file(&impostor, IMPOSTOR);
    write_script(&far.root.join("link"), &format!("exec python3 {impostor:?} {mode:?}"));
    far.worked("home", "echo 1 > a");

    for sent in ["rubbish", "huge yamux frame", "huge message", "wrong message", "many streams"] {
        write_file(&mode, sent);
        far.hostler(&["daemon", "restart"]).ok();
        let daemon = far.daemon();
        let problem =
            &far.hostler(&["nodes", "check", "far", "--json"]).exits(FAILED).json()["problem"];
        assert_eq!(problem["code"], "node_unreachable", "{sent}: {problem}");
        assert!(!problem.to_string().contains("did not answer"), "{sent}: {problem}");
        assert!(daemon.is_alive(), "{sent}");
    }
    far.hostler(&["merge", "home"]).ok();
}

#[test]
fn bad_objects_and_foreign_refs_do_not_reach_the_repository() {
    let far = Far::new();
    let before = far.main_tip();
    far.worked_there("s", "shell", "echo 1 > a; git update-ref refs/heads/main HEAD; git tag evil");
    let good = far.git(&["rev-parse", "hostler/s"]);
    // A tree with an entry `.GIT`, behind a commit whose own files are as they were.
    let smuggle = r"blob=$(echo hook | git hash-object -w --stdin)
        tree=$(printf '100644 blob %s\t.GIT\n' $blob | git mktree)
        bad=$(git commit-tree -p HEAD -m bad $tree)
        git update-ref HEAD $(git commit-tree -p $bad -m cover HEAD^{tree}); echo $tree";
    let tree = far.works_on("s", smuggle);

    assert!(far.notices("s").contains(&"checkpoint_failed".to_owned()));
    far.hostler(&["merge", "s"]).exits(FAILED).stderr_has("hasDotgit");
    assert_eq!((far.main_tip(), far.git(&["rev-parse", "hostler/s"])), (before, good));
    assert_eq!(far.git(&["tag"]), "");
    assert!(!far.git(&["cat-file", "--batch-all-objects", "--batch-check"]).contains(tree.trim()));
    far.git(&["fsck", "--strict"]);
}

#[test]
fn its_hooks_and_settings_never_run_at_home() {
    let far = Far::new();
    let ran = far.root.join("ran");
    let plant = format!(
        "printf '#!/bin/sh\\necho $HOME >> {}\\n' > ../spy; python3 -c 'import os; os.chmod(\"../spy\", 0o755)'
         git config core.fsmonitor $PWD/../spy; git config filter.spy.clean \"$PWD/../spy; cat\"
         echo '* filter=spy' > .gitattributes",
        ran.display()
    );
    far.worked_there("s", "shell", &plant);
    for command in ["diff", "merge", "archive"] {
        far.hostler(&[command, "s"]).ok();
    }
    assert!(read(&ran).lines().all(|home| home.ends_with("far-home")), "{}", read(&ran));
}

#[test]
fn it_reaches_the_daemon_only_as_its_own_runs_and_they_stay_on_it() {
    let far = Far::new();
    let latch = far.latch("local");
    far.begin(
        "shell",
        "local",
        &format!("echo $HOSTLER_CREDENTIAL > ../credential; {}", latch.script()),
    );
    latch.reached();
    far.worked_there("s", "shell", "hostler run -n child -a shell true");

    let ask = r#"import os, socket, sys
os.chdir(os.environ["HOSTLER_HOME"])
link = socket.socket(socket.AF_UNIX)
link.connect("daemon.sock")
link.sendall(f"GET /v1/sessions HTTP/1.0\r\nHost: localhost\r\nAuthorization: Bearer {sys.argv[1]}\r\n\r\n".encode())
print(link.recv(12).split()[1].decode())"#;
    write_file(&far.root.join("ask.py"), ask);
    let tokens = [read(far.hostler_home.join("token")), read(far.root.join("credential"))];
    let asks = tokens.iter().map(|it| it.trim()).chain(["$HOSTLER_CREDENTIAL"]);
    let asks: Vec<_> =
        asks.map(|it| format!("python3 {}/ask.py {it}", far.root.display())).collect();
    assert_eq!(far.works_on("s", &asks.join("; ")), "401\n401\n200\n");

    far.hostler(&["move", "child", "--to", "local"]).ok();
    for (command, refusal) in [
        ("run --on local -a shell true", "only a person may name another node"),
        ("run --env GIT_SSH_COMMAND=x -a shell true", "may not set variables"),
        ("run --branch origin/main -a shell true", "may not set a branch"),
        ("send child true", "outside this credential's scope"),
        ("move s --to local", "may not"),
    ] {
        let said = far.works_on("s", &format!("hostler {command} 2>&1; true"));
        assert!(said.contains(refusal), "{command}: {said}");
    }
    // Its `--here` is its own workspace, whatever directory it names.
    far.works_on(
        "s",
        &format!("hostler -C {} run --here -d -n here -a shell true", far.repo.display()),
    );
    assert_eq!(far.show("here")["node"], json!("far"));
}
