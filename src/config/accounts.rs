//! What each built-in agent needs of the user's files, variables and network, in a sandbox.

pub struct Account {
    pub dirs: &'static [Dir],
    /// Those of the caller's variables that it logs in or finds its provider with.
    pub variables: &'static [&'static str],
    /// Its provider.
    pub hosts: &'static [&'static str],
    /// Set unless the user has named them. They turn off its own sandbox, which would not start
    /// inside another, and its traffic to other hosts.
    pub env: &'static [(&'static str, &'static str)],
}

/// A directory that has an agent's settings and its history.
pub struct Dir {
    /// It is `below` what `variable` names, or else below `usual`.
    pub variable: &'static str,
    pub usual: &'static str,
    pub below: &'static str,
    pub login: Option<&'static str>,
    pub settings: &'static [&'static str],
}

/// Where agents send telemetry. They are refused, and nobody is asked.
pub const QUIET_HOSTS: [&str; 6] = [
    "ab.chatgpt.com",
    "statsig.anthropic.com",
    "*.datadoghq.com",
    "*.sentry.io",
    "play.googleapis.com",
    "*.rum.aliyuncs.com",
];

/// What every sandbox may connect to, on port 443.
pub const REGISTRIES: [&str; 20] = [
    "registry.npmjs.org",
    "registry.yarnpkg.com",
    "repo.yarnpkg.com",
    "jsr.io",
    "npm.jsr.io",
    "pypi.org",
    "files.pythonhosted.org",
    "conda.anaconda.org",
    "index.crates.io",
    "static.crates.io",
    "proxy.golang.org",
    "sum.golang.org",
    "repo.maven.apache.org",
    "repo1.maven.org",
    "plugins.gradle.org",
    "rubygems.org",
    "index.rubygems.org",
    "api.nuget.org",
    "repo.packagist.org",
    "repo.hex.pm",
];

pub const NONE: Account = Account { dirs: &[], variables: &[], hosts: &[], env: &[] };
const DIR: Dir = Dir { variable: "", usual: "", below: "", login: None, settings: &[] };
const SHARED_SKILLS: Dir = Dir { usual: "~/.agents", settings: &["skills"], ..DIR };

pub const CODEX: Account = Account {
    dirs: &[
        Dir {
            variable: "CODEX_HOME",
            usual: "~/.codex",
            login: Some("auth.json"),
            settings: &[
                "config.toml",
                "AGENTS.md",
                "hooks.json",
                "agents",
                "prompts",
                "rules",
                "skills",
            ],
            ..DIR
        },
        SHARED_SKILLS,
    ],
    variables: &[
        "CODEX_HOME",
        "CODEX_API_KEY",
        "OPENAI_API_KEY",
        "OPENAI_BASE_URL",
        "OPENAI_ORGANIZATION",
        "OPENAI_PROJECT",
        "INITIAL_AGENT_MODE",
    ],
    hosts: &["api.openai.com", "auth.openai.com", "chatgpt.com"],
    env: &[],
};

pub const CLAUDE: Account = Account {
    dirs: &[
        Dir {
            variable: "CLAUDE_CONFIG_DIR",
            usual: "~/.claude",
            login: Some(".credentials.json"),
            settings: &[
                "settings.json",
                "CLAUDE.md",
                "agents",
                "commands",
                "hooks",
                "output-styles",
                "plugins",
                "rules",
                "skills",
            ],
            ..DIR
        },
        SHARED_SKILLS,
    ],
    variables: &[
        "CLAUDE_CONFIG_DIR",
        "CLAUDE_CODE_OAUTH_TOKEN",
        "ANTHROPIC_API_KEY",
        "ANTHROPIC_AUTH_TOKEN",
        "ANTHROPIC_BASE_URL",
        "ANTHROPIC_CUSTOM_HEADERS",
        "ANTHROPIC_MODEL",
    ],
    hosts: &["api.anthropic.com", "claude.ai", "console.anthropic.com", "platform.claude.com"],
    env: &[("IS_SANDBOX", "1"), ("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1")],
};

pub const GEMINI: Account = Account {
    dirs: &[
        Dir {
            variable: "GEMINI_CLI_HOME",
            usual: "~/",
            below: ".gemini",
            login: Some("oauth_creds.json"),
            settings: &[
                "settings.json",
                ".env",
                "GEMINI.md",
                "commands",
                "extensions",
                "skills",
                "trustedFolders.json",
            ],
        },
        SHARED_SKILLS,
    ],
    variables: &[
        "GEMINI_CLI_HOME",
        "GEMINI_CLI_TRUST_WORKSPACE",
        "GEMINI_API_KEY",
        "GEMINI_MODEL",
        "GOOGLE_API_KEY",
        "GOOGLE_CLOUD_PROJECT",
        "GOOGLE_GEMINI_BASE_URL",
    ],
    hosts: &[
        "generativelanguage.googleapis.com",
        "cloudcode-pa.googleapis.com",
        "oauth2.googleapis.com",
    ],
    env: &[("GEMINI_SANDBOX", "false")],
};

pub const OPENCODE: Account = Account {
    dirs: &[
        Dir {
            variable: "XDG_CONFIG_HOME",
            usual: "~/.config",
            below: "opencode",
            settings: &[
                "opencode.json",
                "opencode.jsonc",
                "AGENTS.md",
                "agents",
                "commands",
                "plugins",
                "skills",
            ],
            ..DIR
        },
        Dir {
            variable: "XDG_DATA_HOME",
            usual: "~/.local/share",
            below: "opencode",
            login: Some("auth.json"),
            ..DIR
        },
        SHARED_SKILLS,
    ],
    variables: &[
        "XDG_CONFIG_HOME",
        "XDG_DATA_HOME",
        "OPENCODE_API_KEY",
        "ANTHROPIC_API_KEY",
        "OPENAI_API_KEY",
        "OPENROUTER_API_KEY",
    ],
    hosts: &["opencode.ai", "models.dev", "api.anthropic.com", "api.openai.com", "openrouter.ai"],
    env: &[("OPENCODE_DISABLE_AUTOUPDATE", "1")],
};

pub const QWEN: Account = Account {
    dirs: &[Dir {
        usual: "~/.qwen",
        login: Some("oauth_creds.json"),
        settings: &[
            "settings.json",
            ".env",
            "QWEN.md",
            "agents",
            "commands",
            "extensions",
            "skills",
        ],
        ..DIR
    }],
    variables: &["DASHSCOPE_API_KEY", "OPENAI_API_KEY", "OPENAI_BASE_URL", "OPENAI_MODEL"],
    hosts: &[
        "chat.qwen.ai",
        "portal.qwen.ai",
        "dashscope.aliyuncs.com",
        "dashscope-intl.aliyuncs.com",
    ],
    env: &[("QWEN_SANDBOX", "false")],
};
