//! The agents that need no configuration.

use super::accounts::{self, Account};
use crate::model::{Pty, Unreported};

pub const SHELL: &str = crate::model::SHELL_AGENT;
pub const SHELL_SUBCOMMAND: &str = "shell-agent";
const PROMPT: &str = Pty::PROMPT;
const CONVERSATION: &str = Pty::CONVERSATION;
/// Otherwise Codex's interface works through a server that all its runs share, which a stop would
/// either miss or take from the others.
const NO_DAEMON: &str = "--no-daemon";

pub struct Builtin {
    pub name: &'static str,
    pub title: &'static str,
    pub command: &'static [&'static str],
    /// Its npm package, and the version that the real-agent suite runs.
    pub package: Option<(&'static str, &'static str)>,
    /// The agent's own program, if `command` is an adapter that is installed separately.
    pub adapts: Option<&'static str>,
    /// How to log in with the agent's own program, and with the arguments of its adapter.
    pub login: (&'static str, &'static str),
    /// The mode in which its requests for permission reach the client.
    pub asking_mode: Option<&'static str>,
    /// Its other modes in which they do.
    pub also_asks_in: &'static [&'static str],
    /// A new mode takes effect only with the next turn.
    pub keeps_mode_for_turn: bool,
    /// It asks only because of `env`.
    pub asks_by_env: bool,
    /// What it calls itself in ACP's `agentInfo`.
    pub info_name: &'static str,
    /// The mode for the policy `all`, in which it edits the workspace without asking.
    pub editing_mode: Option<&'static str>,
    /// The variable by which a user chooses its mode.
    pub mode_variable: Option<&'static str>,
    /// Where in its package's `node_modules` the agent's own program is, if not in `.bin`.
    pub bundles: &'static [&'static str],
    /// The agent's own interface on an existing conversation, where that is known to work.
    pub takeover: &'static [&'static str],
    /// For a terminal interface, the command that carries a conversation on.
    pub terminal_resume: &'static [&'static str],
    /// Set unless the user has set them.
    pub env: &'static [(&'static str, &'static str)],
    pub unreported: Unreported,
    pub account: &'static Account,
}

const PLAIN: Builtin = Builtin {
    name: "",
    title: "",
    command: &[],
    package: None,
    adapts: None,
    login: ("", ""),
    asking_mode: None,
    also_asks_in: &[],
    keeps_mode_for_turn: false,
    asks_by_env: false,
    info_name: "",
    editing_mode: None,
    mode_variable: None,
    unreported: Unreported { cost: true, tokens: true },
    account: &accounts::NONE,
    bundles: &[],
    takeover: &[],
    terminal_resume: &[],
    env: &[],
};

/// In order of preference.
pub const AGENTS: [Builtin; 8] = [
    Builtin {
        name: "codex",
        account: &accounts::CODEX,
        unreported: Unreported { cost: true, tokens: false },
        title: "Codex",
        command: &["codex-acp"],
        package: Some(("@agentclientprotocol/codex-acp", "2.13.0")),
        adapts: Some("codex"),
        login: ("codex login", "cli login"),
        asking_mode: Some("read-only"),
        keeps_mode_for_turn: true,
        info_name: "@agentclientprotocol/codex-acp",
        editing_mode: Some("workspace-write"),
        mode_variable: Some("INITIAL_AGENT_MODE"),
        takeover: &["codex", "resume", NO_DAEMON, CONVERSATION],
        ..PLAIN
    },
    Builtin {
        name: "claude",
        account: &accounts::CLAUDE,
        unreported: Unreported { cost: false, tokens: false },
        title: "Claude Code",
        command: &["claude-agent-acp"],
        package: Some(("@agentclientprotocol/claude-agent-acp", "0.101.0")),
        adapts: Some("claude"),
        login: ("claude auth login", "--cli auth login"),
        bundles: &[
            "@anthropic-ai/claude-agent-sdk-linux-x64/claude",
            "@anthropic-ai/claude-agent-sdk-linux-arm64/claude",
            "@anthropic-ai/claude-agent-sdk-darwin-arm64/claude",
            "@anthropic-ai/claude-agent-sdk-darwin-x64/claude",
        ],
        takeover: &["claude", "--resume", CONVERSATION],
        info_name: "@agentclientprotocol/claude-agent-acp",
        also_asks_in: &["plan", "dontAsk"],
        asking_mode: Some("default"),
        ..PLAIN
    },
    Builtin {
        name: "gemini",
        account: &accounts::GEMINI,
        unreported: Unreported { cost: true, tokens: false },
        title: "Gemini CLI",
        command: &["gemini", "--acp"],
        package: Some(("@google/gemini-cli", "0.72.0")),
        login: ("gemini", ""),
        takeover: &["gemini", "--resume", CONVERSATION],
        info_name: "gemini-cli",
        also_asks_in: &["plan"],
        asking_mode: Some("default"),
        ..PLAIN
    },
    Builtin {
        name: "opencode",
        account: &accounts::OPENCODE,
        unreported: Unreported { cost: false, tokens: false },
        title: "OpenCode",
        command: &["opencode", "acp"],
        package: Some(("opencode-ai", "1.19.5")),
        login: ("opencode auth login", "auth login"),
        takeover: &["opencode", "--session", CONVERSATION],
        info_name: "OpenCode",
        asks_by_env: true,
        // It has no asking mode, and by default never asks. Its last matching rule wins, so ours
        // must not replace or follow the user's own, or a `deny` would become a question: the `*`
        // gives them keys of their own, and being in `tools` puts them first. The second variable
        // serves a user who has set the first.
        env: &[
            (
                "OPENCODE_CONFIG_CONTENT",
                r#"{"tools":{"bash*":true,"edit*":true,"hostler_*":true},"permission":{"bash*":"ask","edit*":"ask","hostler_*":"ask"}}"#,
            ),
            ("OPENCODE_PERMISSION", r#"{"bash*":"ask","edit*":"ask","hostler_*":"ask"}"#),
        ],
        ..PLAIN
    },
    Builtin {
        name: "qwen",
        account: &accounts::QWEN,
        title: "Qwen Code",
        // A worktree of its own making would be outside the session's workspace.
        command: &["qwen", "--acp", "--exclude-tools=enter_worktree,exit_worktree"],
        package: Some(("@qwen-code/qwen-code", "0.24.4")),
        login: ("qwen", ""),
        takeover: &["qwen", "--resume", CONVERSATION],
        info_name: "qwen-code",
        also_asks_in: &["plan"],
        asking_mode: Some("default"),
        // Otherwise the first prompt races the discovery of MCP servers.
        env: &[("QWEN_CODE_LEGACY_MCP_BLOCKING", "1")],
        ..PLAIN
    },
    // The first prompt is an argument, since a paste could land in a question about the directory.
    Builtin {
        name: "codex-tui",
        account: &accounts::CODEX,
        title: "Codex, in its own terminal interface",
        command: &["codex", NO_DAEMON, "--", PROMPT],
        terminal_resume: &["codex", "resume", NO_DAEMON, "--last", "--", PROMPT],
        ..PLAIN
    },
    // Even after `--` it takes a prompt such as `update` for a subcommand, but not with a space.
    Builtin {
        name: "claude-tui",
        account: &accounts::CLAUDE,
        title: "Claude Code, in its own terminal interface",
        command: &["claude", "--session-id", CONVERSATION, "--", "{{prompt}} "],
        terminal_resume: &["claude", "--resume", CONVERSATION, "--", "{{prompt}} "],
        ..PLAIN
    },
    Builtin {
        name: SHELL,
        title: "Not an AI: runs each prompt as a shell command",
        command: &["hostler", SHELL_SUBCOMMAND],
        ..PLAIN
    },
];

pub fn named(name: &str) -> Option<&'static Builtin> {
    AGENTS.iter().find(|agent| agent.name == name)
}
