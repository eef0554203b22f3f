//! Installs each agent in a sandbox and points it at the mock model.
//!
//! Nothing here sets a mode or a permission: making an agent ask is Hostler's job.

use std::path::PathBuf;
use std::sync::LazyLock;

use serde_json::json;

use crate::support::{Sandbox, installed_by, write_file};

static INSTALLED: LazyLock<PathBuf> = LazyLock::new(|| installed_by("install-agents"));

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Agent {
    Codex,
    Claude,
    Gemini,
    OpenCode,
    Qwen,
}

impl Agent {
    /// The built-in profile.
    pub fn name(self) -> &'static str {
        match self {
            Self::Codex => "codex",
            Self::Claude => "claude",
            Self::Gemini => "gemini",
            Self::OpenCode => "opencode",
            Self::Qwen => "qwen",
        }
    }

    pub fn set_up(self, sandbox: &mut Sandbox, model_url: &str) {
        let (program, configure): (_, fn(&mut Sandbox, &str)) = match self {
            Self::Codex => ("codex-acp", codex),
            Self::Claude => ("claude-agent-acp", claude),
            Self::Gemini => ("gemini", gemini),
            Self::OpenCode => ("opencode", opencode),
            Self::Qwen => ("qwen", qwen),
        };
        for name in ["node", program] {
            if !sandbox.bin.join(name).exists() {
                sandbox.install(name, &INSTALLED.join(name));
            }
        }
        configure(sandbox, model_url);
    }
}

fn codex(sandbox: &mut Sandbox, url: &str) {
    let config = format!(
        r#"
        model = "mock-model"
        model_provider = "mock"
        check_for_update_on_startup = false
        analytics.enabled = false
        features.plugins = false

        [model_providers.mock]
        name = "mock"
        base_url = "{url}/v1"
        wire_api = "responses"
        env_key = "MOCK_API_KEY"
        "#
    );
    write_file(&sandbox.home.join(".codex/config.toml"), config);
    sandbox.set_env("MOCK_API_KEY", "dummy");
    sandbox.set_env("NO_BROWSER", "1");
}

fn claude(sandbox: &mut Sandbox, url: &str) {
    sandbox.set_env("ANTHROPIC_BASE_URL", url);
    sandbox.set_env("ANTHROPIC_API_KEY", "dummy");
    // The mock can only call tools that are offered outright.
    sandbox.set_env("ENABLE_TOOL_SEARCH", "false");
    sandbox.set_env("CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC", "1");
    sandbox.set_env("DISABLE_AUTOUPDATER", "1");
}

fn gemini(sandbox: &mut Sandbox, url: &str) {
    let settings = json!({
        "security": {"auth": {"selectedType": "gemini-api-key"}},
        // With no model named, each turn starts with routing calls that the mock cannot answer.
        "model": {"name": "gemini-2.5-flash"},
        "general": {"enableAutoUpdate": false, "enableAutoUpdateNotification": false},
        "privacy": {"usageStatisticsEnabled": false},
        "telemetry": {"enabled": false},
    });
    write_file(&sandbox.home.join(".gemini/settings.json"), settings.to_string());
    sandbox.set_env("GOOGLE_GEMINI_BASE_URL", url);
    sandbox.set_env("GEMINI_API_KEY", "dummy");
    // In a folder that it does not trust, Gemini silently ignores MCP servers.
    sandbox.set_env("GEMINI_CLI_TRUST_WORKSPACE", "true");
}

fn opencode(sandbox: &mut Sandbox, url: &str) {
    let config = json!({
        "model": "mock/mock-model",
        "enabled_providers": ["mock"],
        "autoupdate": false,
        "share": "disabled",
        "provider": {"mock": {
            "npm": "@ai-sdk/openai-compatible",
            "options": {"baseURL": format!("{url}/v1"), "apiKey": "dummy"},
            "models": {"mock-model": {"limit": {"context": 200_000, "output": 8000}}},
        }},
    });
    write_file(&sandbox.home.join(".config/opencode/opencode.json"), config.to_string());
    for feature in ["MODELS_FETCH", "AUTOUPDATE", "DEFAULT_PLUGINS", "LSP_DOWNLOAD"] {
        sandbox.set_env(&format!("OPENCODE_DISABLE_{feature}"), "1");
    }
    sandbox.set_env("npm_config_offline", "true");
}

fn qwen(sandbox: &mut Sandbox, url: &str) {
    let settings = json!({
        "security": {"auth": {"selectedType": "openai"}},
        "general": {"enableAutoUpdate": false},
        "privacy": {"usageStatisticsEnabled": false},
        "telemetry": {"enabled": false},
        "tools": {"toolSearch": {"enabled": false}},
        // These would call the model again after each turn.
        "memory": {"enableManagedAutoMemory": false, "enableManagedAutoDream": false},
        "ui": {"enableFollowupSuggestions": false},
    });
    write_file(&sandbox.home.join(".qwen/settings.json"), settings.to_string());
    sandbox.set_env("OPENAI_BASE_URL", format!("{url}/v1"));
    sandbox.set_env("OPENAI_API_KEY", "dummy");
    sandbox.set_env("OPENAI_MODEL", "mock-model");
}
