//! Commands that go to a daemon on a server, as `[client]` says.

use serde_json::Value;

use crate::support::{BAD_USAGE, Sandbox, column, write_file};

fn laptop_of(server: &Sandbox) -> Sandbox {
    let (laptop, token) =
        (Sandbox::new(), server.json(&["token", "create", "laptop", "--scope", "full"]));
    // As PowerShell's `>` saves it.
    let text = format!("\u{feff}{}\r\n", token["secret"].as_str().unwrap());
    let bytes: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    write_file(&laptop.home.join("token"), bytes);
    let (url, projects) =
        (&server.daemon_info()["url"], format!("{:?} = {:?}", laptop.repo, server.repo));
    laptop.configure(&format!(
        "[client]\nurl = {url}\ntoken_file = '~/token'\n[client.projects]\n{projects}"
    ));
    laptop
}

#[test]
fn a_command_in_a_mapped_project_acts_on_the_servers_copy() {
    let server = Sandbox::new();
    let laptop = laptop_of(&server);
    laptop.hostler(&["run", "-n", "s", "-a", "shell", "echo 1 > a"]).ok();
    laptop.hostler(&["merge", "s"]).ok();

    assert_eq!(server.paths_in("main"), ["README.md", "a"]);
    assert_eq!(column(&laptop.json(&["ls"]), "name"), ["s"]);
    assert!(!laptop.hostler_home.join("daemon.json").exists());
    assert_eq!(laptop.json(&["ls", "--url", "local"]), Value::Array(Vec::new()));
}

#[test]
fn its_token_goes_to_no_other_address() {
    let (server, other) = (Sandbox::new(), Sandbox::new());
    let laptop = laptop_of(&server);
    other.hostler(&["ls"]).ok();
    let url = other.daemon_info()["url"].as_str().unwrap().to_owned();
    laptop.hostler(&["ls", "--url", &url]).exits(BAD_USAGE).stderr_has("needs a token");
}

#[test]
fn a_mistake_in_the_file_sends_no_command_to_this_machines_daemon() {
    let laptop = Sandbox::new();
    laptop.hostler(&["ls"]).ok();
    laptop.configure("[client]\nurl = 'http://127.0.0.1:1'\ntokn = 'x'");
    laptop.hostler(&["ls"]).exits(BAD_USAGE).stderr_has("tokn");
    laptop.hostler(&["ls", "--url", "local"]).ok();
}
