use crate::support::{BODY, DESCRIBE, Sandbox, TITLE, describing, write_file, write_script};

const CONVENTIONAL: &str = r#"read -r subject < "$1"; case $subject in feat:*|fix:*|Merge*) ;; *) echo "no type in: $subject"; exit 1;; esac"#;

#[test]
fn the_agent_describes_by_the_targets_template_and_the_squash_has_that() {
    let sandbox = Sandbox::with_origin();
    sandbox.commit(".github/PULL_REQUEST_TEMPLATE.md", "\u{feff}## Risks\r\n");
    sandbox.scripted("s", &[], "write a one\nwrite .github/PULL_REQUEST_TEMPLATE.md planted");

    sandbox.hostler(&["describe", "s"]).ok().stdout_has(&format!("{TITLE}\n\n{BODY}"));
    sandbox.hostler(&["merge", "s", "--describe"]).ok();

    let [asked] = &sandbox.prompts_with(DESCRIBE)[..] else { panic!("not once") };
    assert!(asked.contains("> ## Risks\n") && asked.contains("> Write README.md\n"), "{asked}");
    assert!(!asked.contains("planted"), "{asked}");
    assert_eq!(sandbox.git(&["log", "-1", "--format=%B", "main"]), format!("{TITLE}\n\n{BODY}"));
    sandbox.works_on("s", "write b two");
    sandbox.hostler(&["merge", "s"]).ok();
    assert_eq!(sandbox.subjects("main^!"), ["write b two"]);
}

#[test]
fn a_refusal_of_the_hook_goes_back_to_the_agent_a_bounded_number_of_times() {
    let sandbox = Sandbox::with_origin();
    sandbox.git_hook("commit-msg", CONVENTIONAL);
    sandbox.on_prompt(DESCRIBE, &describing("Add it", "", ""));
    sandbox.on_prompt("hook has refused", &describing("Add it again", "", ""));
    sandbox.scripted("s", &[], "write a one");

    sandbox.hostler(&["describe", "s"]).exits(1).stderr_has("no type in: Add it again");
    assert_eq!(sandbox.prompts_with("hook has refused").len(), 2);
    sandbox
        .hostler(&["describe", "s", "--title", "Mine", "--body", ""])
        .exits(1)
        .stderr_has("no type in: Mine");

    sandbox.on_prompt("> no type in: Add it\n", &describing(TITLE, BODY, ""));
    sandbox.hostler(&["describe", "s"]).ok();
    // The hook had refused the automatic commit too.
    sandbox.hostler(&["push", "s"]).ok();
    assert_eq!(sandbox.pushed_subjects("hostler/s"), [TITLE]);
}

#[test]
fn a_push_has_the_description_in_place_of_automatic_commits_and_rewrites_nothing_pushed() {
    let sandbox = Sandbox::with_origin();
    let dir = sandbox.scripted("s", &[], "write a one");
    sandbox.works_on("s", "write b two");
    sandbox.sh(&dir, "echo c > c; git add c; git commit -qm 'Written by hand'");
    sandbox.hostler(&["describe", "s"]).ok();
    sandbox.hostler(&["push", "s"]).ok();

    sandbox.works_on("s", "write a three");
    sandbox.works_on("s", "write b four");
    sandbox.hostler(&["describe", "s"]).ok();
    sandbox.hostler(&["push", "s"]).ok();

    assert_eq!(sandbox.pushed_subjects("hostler/s"), ["fix: follow up", "Written by hand", TITLE]);
    assert_eq!(sandbox.as_teammate("hostler/s", "cat a b c"), "threefourc");
    assert_eq!(sandbox.git_in(&dir, &["status", "--porcelain"]), "");
}

#[test]
fn a_persons_text_stays_through_later_turns_and_the_agents_goes_with_a_rewind() {
    let mut sandbox = Sandbox::with_origin();
    let (editor, file) = (sandbox.root.join("my editor"), sandbox.root.join("body.md"));
    write_script(&editor, r#"printf '\357\273\277Edited\r\n\r\nBy hand\r\n' > "$2""#);
    sandbox.set_env("EDITOR", format!("'{}' --wait", editor.display()));
    sandbox.scripted("s", &[], "write a one");
    sandbox.works_on("s", "write b two");
    sandbox.hostler(&["describe", "s"]).ok();
    sandbox.hostler(&["rewind", "s", "--turn", "2"]).ok();
    assert!(sandbox.show("s")["workspace"]["repos"][0]["description"].is_null());

    sandbox.hostler(&["describe", "s", "--edit"]).ok().stdout_has("Edited\n\nBy hand");
    write_file(&file, "Größer\r\n".encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<_>>());
    sandbox.hostler(&["describe", "s", "--body-file", file.to_str().unwrap()]).ok();
    sandbox.works_on("s", "write c three");

    let described = sandbox.json(&["describe", "s"]);
    assert_eq!(
        [&described["title"], &described["body"], &described["by"]],
        ["Edited", "Größer", "person"]
    );
    sandbox.hostler(&["describe", "s", "--title", "two\nlines"]).exits(2);
    assert_eq!(sandbox.json(&["describe", "s", "--again"])["title"], TITLE);
}

#[test]
fn a_shell_is_never_asked_and_gets_its_commits_subjects() {
    let sandbox = Sandbox::with_origin();
    sandbox.worked("idle", "true");
    sandbox.hostler(&["describe", "idle"]).exits(3).stderr_has("no work");
    sandbox.worked("s", "echo a > a");

    let described = sandbox.json(&["describe", "s"]);

    assert_eq!([&described["title"], &described["by"]], ["echo a > a", "commits"]);
    assert_eq!(sandbox.statuses("s").len(), 1);
}
