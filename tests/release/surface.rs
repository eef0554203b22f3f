//! The commands, flags, routes and fields that there are.

use std::{collections::BTreeSet, fs};

use serde_json::Value;

use super::{release_to_keep, releases};
use crate::support::{Sandbox, write_file};

/// The help of the command at `path`, and of all those under it.
fn helps(sandbox: &Sandbox, path: &[&str]) -> Vec<(String, String)> {
    let help = sandbox.hostler(&[path, &["--help"]].concat()).ok().stdout;
    // The top level has its commands under several headings.
    let heading = if path.is_empty() { "Give tasks:" } else { "Commands:" };
    let listed = help.lines().skip_while(|line| *line != heading);
    let listed = listed.take_while(|line| !["Options:", "Arguments:"].contains(line));
    let names = listed.filter(|line| line.starts_with("  ") && !line.starts_with("   "));
    let names = names.filter_map(|line| line.split_whitespace().next());
    let mut all = vec![([&["hostler"], path].concat().join(" "), help.clone())];
    for name in names.filter(|name| *name != "help") {
        all.extend(helps(sandbox, &[path, &[name]].concat()));
    }
    all
}

fn flags_of(command: &str, help: &str) -> Vec<String> {
    let options = help.lines().map(str::trim_start).filter(|line| line.starts_with('-'));
    let names =
        options.flat_map(|line| line.split([' ', ',']).filter(|word| !word.is_empty()).take(2));
    let flags = names.filter(|word| word.starts_with('-') && word.len() > 1);
    flags.map(|flag| format!("{command} {flag}")).chain([command.to_owned()]).collect()
}

/// Every field and enumerated value in a schema, however it is nested.
fn names_in(schema: &Value, at: &str, found: &mut BTreeSet<String>) {
    for (name, field) in schema["properties"].as_object().into_iter().flatten() {
        found.insert(format!("{at}.{name}"));
        names_in(field, &format!("{at}.{name}"), found);
    }
    let values = schema["enum"].as_array().into_iter().flatten();
    found.extend(values.map(|value| format!("{at} = {value}")));
    let parts = ["oneOf", "allOf"].into_iter().filter_map(|kind| schema[kind].as_array()).flatten();
    parts.chain(schema.get("items")).for_each(|part| names_in(part, at, found));
}

fn surface(sandbox: &Sandbox) -> BTreeSet<String> {
    let helps = helps(sandbox, &[]);
    let mut found: BTreeSet<_> =
        helps.iter().flat_map(|(command, help)| flags_of(command, help)).collect();
    let api = crate::support::Api::of(sandbox).get("/v1/openapi.json").expect(200);
    for (path, item) in api["paths"].as_object().unwrap() {
        for (method, operation) in item.as_object().unwrap() {
            let route = format!("{} {path}", method.to_uppercase());
            let parameters = operation["parameters"].as_array().into_iter().flatten();
            let queries = parameters.filter(|parameter| parameter["in"] == "query");
            found.extend(queries.map(|it| format!("{route}?{}", it["name"].as_str().unwrap())));
            found.insert(route);
        }
    }
    for (name, schema) in api["components"]["schemas"].as_object().unwrap() {
        names_in(schema, name, &mut found);
    }
    found
}

#[test]
fn the_committed_help_is_current() {
    let pages = helps(&Sandbox::new(), &[]).into_iter();
    let help: String =
        pages.map(|(command, help)| format!("$ {command} --help\n{help}\n")).collect();
    let help: String =
        help.trim_end().lines().map(|line| format!("{}\n", line.trim_end())).collect();
    insta::with_settings!({prepend_module_to_snapshot => false, omit_expression => true}, {
        insta::assert_snapshot!("help", help);
    });
}

#[test]
fn every_released_command_flag_route_and_field_is_still_there() {
    let now = surface(&Sandbox::new());
    if let Some(dir) = release_to_keep() {
        let lines: String = now.iter().map(|line| format!("{line}\n")).collect();
        write_file(&dir.join("surface.txt"), lines);
    }
    for release in releases() {
        let then = fs::read_to_string(release.join("surface.txt")).unwrap();
        assert!(then.contains("hostler send --key\n") && then.contains("Turn.reply\n"));
        let gone: Vec<_> = then.lines().filter(|line| !now.contains(*line)).collect();
        assert!(gone.is_empty(), "{} had {gone:#?}", release.display());
    }
}
