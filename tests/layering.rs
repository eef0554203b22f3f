//! Imports point down only, and the machines stay pure, and the host stays off the machine.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

/// From the bottom up. A module may use those on the rows before its own.
const LAYERS: [&[&str]; 12] = [
    &["model"],
    &["authority", "lifecycle", "os", "outbound", "wire"],
    &["config", "control", "home", "keeper", "store"],
    &["sandbox"],
    &["link"],
    &["driver", "prepare", "workspace"],
    &["node"],
    &["forge"],
    &["host", "fuzz", "simulation"],
    &["server"],
    &["cli"],
    &["lib", "main"],
];

/// What the crate's root re-exports, by the module that it comes from.
const REEXPORTS: [(&str, &str); 5] = [
    ("model", "Error Result"),
    ("config", "Config OnLimit"),
    ("home", "Home"),
    ("keeper", "KeeperOptions keeper_main"),
    (
        "host",
        "Changes Checkpointer Disconnected Export Follower Host HostBuilder Load Operations Schedules Scope",
    ),
];

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries.flat_map(|entry| sources(&entry.unwrap().path())).collect(),
        Err(_) => path
            .extension()
            .is_some_and(|end| end == "rs")
            .then(|| path.to_owned())
            .into_iter()
            .collect(),
    }
}

/// Each source file with its top-level module and its code, without comments.
fn modules() -> Vec<(PathBuf, String, String)> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("src");
    let describe = |path: PathBuf| {
        let module = path
            .strip_prefix(&root)
            .unwrap()
            .iter()
            .next()
            .unwrap()
            .to_str()
            .unwrap()
            .replace(".rs", "");
        let text = fs::read_to_string(&path).unwrap();
        let code = text
            .lines()
            .filter(|line| !line.trim_start().starts_with("//"))
            .collect::<Vec<_>>()
            .join("\n");
        (path, module, code)
    };
    sources(&root).into_iter().map(describe).collect()
}

/// The first name of every path that begins with `crate::`, in braces too.
fn used_from_root(code: &str) -> Vec<String> {
    let first_name = |text: &str| {
        text.trim_start().chars().take_while(|c| c.is_alphanumeric() || *c == '_').collect()
    };
    let mut names: Vec<String> = Vec::new();
    for rest in code.split("crate::").skip(1) {
        names.push(first_name(rest));
        let mut depth = 0;
        for (at, c) in rest.char_indices() {
            depth += i32::from(c == '{') - i32::from(c == '}');
            match (depth, c) {
                (0, _) => break,
                (1, '{' | ',') => names.push(first_name(&rest[at + 1..])),
                _ => {}
            }
        }
    }
    names.retain(|name| !name.is_empty());
    names
}

fn layer(name: &str) -> usize {
    let origin = REEXPORTS.iter().find(|(_, names)| names.split(' ').any(|own| own == name));
    let module = origin.map_or(name, |origin| origin.0);
    LAYERS
        .iter()
        .position(|layer| layer.contains(&module))
        .unwrap_or_else(|| panic!("`{name}` is in no layer"))
}

#[test]
fn imports_point_down() {
    assert_eq!(used_from_root("use crate::{a::{x, y}, B}; crate::c::d()"), ["a", "B", "c"]);
    for (path, module, code) in modules() {
        for used in used_from_root(&code).into_iter().filter(|used| *used != module) {
            assert!(layer(&used) < layer(&module), "{} uses {used}", path.display());
        }
    }
}

#[test]
fn the_files_of_the_acp_driver_import_in_no_circle() {
    let dir = Path::new(env!("CARGO_MANIFEST_DIR")).join("src/driver/acp");
    let mut imports: BTreeMap<String, Vec<String>> = BTreeMap::new();
    for (path, _, code) in modules() {
        let Some(first) = path.strip_prefix(&dir).ok().and_then(|it| it.iter().next()) else {
            continue;
        };
        let code =
            code.replace("crate::", "").replace("super::", "crate::").replace("acp::", "crate::");
        let name = first.to_str().unwrap().replace(".rs", "");
        let others = used_from_root(&code).into_iter().filter(|used| *used != name);
        imports.entry(name.clone()).or_default().extend(others);
    }
    assert!(imports["connection"].contains(&"tools".to_owned()));
    let imports_none = |left: &BTreeMap<String, Vec<String>>| {
        let lowest = left.iter().find(|(_, used)| !used.iter().any(|it| left.contains_key(it)));
        lowest.map(|entry| entry.0.clone())
    };
    while let Some(lowest) = imports_none(&imports) {
        imports.remove(&lowest);
    }
    assert!(imports.is_empty(), "some of these import each other: {imports:?}");
}

#[test]
fn the_machines_and_the_model_do_no_io() {
    let impure =
        ["tokio", "rusqlite", "axum", "reqwest", "rustix", "Instant", "SystemTime", "::now("];
    let of_std = ["fs", "net", "process", "thread", "env"]
        .map(|name| [format!("std::{name}"), format!(" {name}::")]);
    for (path, module, code) in modules() {
        let is_test =
            path.iter().any(|part| ["simulation", "tests.rs"].contains(&part.to_str().unwrap()));
        if ["authority", "control", "lifecycle", "model"].contains(&module.as_str()) && !is_test {
            for word in impure.into_iter().chain(of_std.iter().flatten().map(String::as_str)) {
                assert!(!code.contains(word), "{} has {word}", path.display());
            }
        }
    }
}

#[test]
fn only_the_os_module_calls_the_system() {
    for (path, _, code) in modules().into_iter().filter(|(_, module, _)| module != "os") {
        for word in ["rustix", "libc::", "\"/proc", "unsafe "] {
            assert!(!code.contains(word), "{} has {word}", path.display());
        }
    }
}

/// The builder opens the home and makes the local node, so it alone knows of them.
#[test]
fn the_host_reaches_files_and_processes_only_through_its_ports() {
    let is_host = |(path, module, _): &(PathBuf, String, String)| {
        module == "host" && !path.ends_with("builder.rs")
    };
    for (path, _, code) in modules().into_iter().filter(is_host) {
        for used in used_from_root(&code) {
            assert!(
                !["workspace", "keeper"].contains(&used.as_str()),
                "{} uses {used}",
                path.display()
            );
        }
        for word in [
            "fs::",
            "process::",
            "os::command",
            ".exists()",
            ".is_dir()",
            ".canonicalize(",
            "spool",
            "Pid",
        ] {
            assert!(!code.contains(word), "{} has {word}", path.display());
        }
    }
}

#[test]
fn every_task_of_the_host_is_tracked() {
    for (path, _, code) in modules()
        .into_iter()
        .filter(|(_, module, _)| ["host", "forge", "link", "node"].contains(&module.as_str()))
    {
        for word in ["tokio::spawn", "task::spawn", "thread::spawn"] {
            assert!(!code.contains(word), "{} has {word}", path.display());
        }
    }
}
