//! The examples in the README and under `docs`.

use std::fs;

use crate::support::{Running, Sandbox, in_repository, system_tool, write_file, write_program};

fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = fs::read_to_string(in_repository(page)).unwrap();
    let fenced = text.split("```").skip(1).step_by(2);
    fenced
        .filter_map(|block| Some(block.strip_prefix(language)?.strip_prefix('\n')?.into()))
        .collect()
}

fn pages() -> Vec<String> {
    let names = fs::read_dir(in_repository("docs")).unwrap().map(|file| file.unwrap().file_name());
    let pages = names.map(|name| format!("docs/{}", name.display()));
    pages
        .filter(|page| page.ends_with(".md"))
        .chain(["README.md", "CONTRIBUTING.md"].map(Into::into))
        .collect()
}

/// A sandbox in which `codex` and `claude` answer any prompt by writing a new file.
fn with_stand_ins() -> Sandbox {
    let sandbox = Sandbox::new();
    let prelude = sandbox.root.join("prelude");
    write_file(&prelude, "note\n");
    let stand_in = |name| {
        sandbox.scripted_profile(
            name,
            &[
                "--modes",
                "default,read-only,workspace-write",
                "--prelude",
                prelude.to_str().unwrap(),
            ],
        )
    };
    sandbox.configure(&(stand_in("codex") + &stand_in("claude")));
    for tool in ["make", "npm"] {
        write_program(&sandbox.bin.join(tool), "#!/bin/sh\necho done\n");
    }
    sandbox
}

#[track_caller]
fn run(sandbox: &Sandbox, script: &str) {
    Running::spawn(sandbox.command("bash").args(["-eux", "-c", script])).finish().ok();
}

#[test]
fn the_readmes_tour_lands_its_work() {
    let sandbox = with_stand_ins();
    let tour = blocks("README.md", "sh").into_iter().find(|block| block.starts_with("hostler run"));
    run(&sandbox, &tour.unwrap());
    assert_eq!(sandbox.git(&["ls-files"]).lines().count(), 2);
}

#[test]
fn the_guide_runs_from_top_to_bottom() {
    let sandbox = with_stand_ins();
    sandbox.install("true", &system_tool("true"));
    run(&sandbox, &blocks("docs/guide.md", "sh").concat());
    assert!(sandbox.git(&["rev-list", "--count", "main"]).parse::<u32>().unwrap() > 3);
}

#[test]
fn every_documented_command_line_is_understood() {
    let mut sandbox = Sandbox::new();
    // With no home to use, a command gets no further than reading its arguments.
    sandbox.set_env("HOSTLER_HOME", "/dev/null/home");
    let blocks: String = pages().iter().flat_map(|page| blocks(page, "sh")).collect();
    let lines: Vec<_> = blocks.lines().filter(|line| line.starts_with("hostler ")).collect();
    assert!(lines.len() > 40);
    for line in lines {
        let words = shlex::split(line).unwrap();
        let words =
            words.iter().skip(1).take_while(|word| !["<", ">", "|", "||"].contains(&word.as_str()));
        let refused = Running::spawn(sandbox.command("hostler").args(words)).finish();
        refused.exits(2).stderr_has("HOSTLER_HOME");
    }
}

#[test]
fn every_documented_setting_is_accepted() {
    let sandbox = Sandbox::new();
    let files = pages().into_iter().flat_map(|page| blocks(&page, "toml"));
    for toml in files.filter(|toml| !toml.starts_with("[dependencies]")) {
        if ["setup", "check", "target"].iter().any(|key| toml.starts_with(key)) {
            write_file(&sandbox.repo.join(".hostler.toml"), toml);
            sandbox.hostler(&["trust"]).ok();
        } else {
            write_file(&sandbox.root.join("example.toml"), toml);
            hostler::Config::load(&sandbox.root.join("example.toml")).unwrap();
        }
    }
}

#[test]
fn every_link_between_pages_leads_somewhere() {
    let anchor = |heading: &str| {
        let words = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        words.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    for page in pages().iter().map(|page| in_repository(page)) {
        let text = fs::read_to_string(&page).unwrap();
        let links = text.split("](").skip(1).filter_map(|rest| rest.split(')').next());
        for link in links.filter(|link| !link.contains("://")) {
            let (file, part) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let there = fs::read_to_string(&target).unwrap_or_default();
            let mut headings = there.lines().filter(|line| line.starts_with('#'));
            let is_there = part.is_empty() || headings.any(|heading| anchor(heading) == part);
            assert!(target.exists() && is_there, "{} links to {link}", page.display());
        }
    }
}
