//! The top of the help: a few commands to start with, and all of them in groups.

use clap::{Command, CommandFactory};

use super::Cli;

pub const FIRST_STEPS: &str = "\
Hostler runs coding agents side by side, each in its own git worktree.

Start here, in a git repository:
  hostler agents              See which agents are installed
  hostler init                Say how this project is set up and tested
  hostler run \"PROMPT\"        Give an agent a task
  hostler ui                  Watch and answer all of them; `hostler open` does it in a browser
  hostler diff SESSION        Read what one has changed
  hostler merge SESSION       Land its work, once the tests pass

`hostler --help` lists every command.
";

const GROUPS: [(&str, &[&str]); 9] = [
    ("Give tasks", &["run", "send", "start", "wait", "cancel", "stop", "retry", "needs"]),
    ("Watch", &["ui", "open", "ls", "show", "logs", "search", "ps", "ops", "usage"]),
    ("Answer", &["approve", "deny", "answer", "policy", "dismiss", "comments"]),
    (
        "Review and land",
        &[
            "diff", "review", "edit", "path", "service", "check", "merge", "sync", "describe",
            "pr", "push",
        ],
    ),
    ("Change course", &["rewind", "fork", "handoff", "attach", "takeover", "import", "reprepare"]),
    (
        "Leave it unattended",
        &["goal", "compare", "pick", "schedule", "budget", "hosts", "nodes", "move"],
    ),
    ("Tidy up", &["rename", "archive", "restore", "rm", "prune", "export"]),
    ("Set up", &["init", "trust", "agents", "login", "doctor", "completions", "man"]),
    ("Serve", &["daemon", "serve", "token", "mcp", "acp"]),
];

/// Clap has no headings for commands, so the list is made here, from their own descriptions.
pub fn command() -> Command {
    let command = Cli::command();
    let (heading, name) = (command.get_styles().get_header(), command.get_styles().get_literal());
    let mut list = String::new();
    for (title, names) in GROUPS {
        list += &format!("{heading}{title}:{heading:#}\n");
        for listed in names.iter().filter_map(|it| command.find_subcommand(it)) {
            let about = listed.get_about().map(ToString::to_string).unwrap_or_default();
            list += &format!("  {name}{:<12}{name:#} {about}\n", listed.get_name());
        }
        list += "\n";
    }
    let options = format!("{heading}Options:{heading:#}\n{{options}}");
    command.help_template(format!(
        "{{about}}\n\n{{usage-heading}} {{usage}}\n\n{list}{options}{{after-help}}"
    ))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_command_is_in_one_group_and_fits_on_a_line() {
        let mut grouped: Vec<_> = GROUPS.iter().flat_map(|group| group.1.iter().copied()).collect();
        let command = Cli::command();
        let mut all: Vec<_> = command.get_subcommands().map(Command::get_name).collect();
        grouped.sort_unstable();
        all.sort_unstable();
        assert_eq!(grouped, all);
        let help = super::command().render_help().to_string();
        assert_eq!(help.lines().find(|line| line.chars().count() > 100), None);
    }
}
