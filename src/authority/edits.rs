//! The files that the policy `edits` never changes unasked, because changing one runs code.

use std::path::Path;

/// Names of files and directories, in lower case. They count at any depth.
const PROTECTED: &[&str] = &[
    // Git. Any directory with a `HEAD` can be a repository, with a configuration of its own.
    ".git head .gitattributes .gitmodules .gitconfig .lfsconfig",
    // Hook directories and hook managers.
    ".githooks .git-hooks .git_hooks .hooks .husky .cargo-husky .lefthook .lefthook-local",
    "prek.toml hk.pkl captainhook.json",
    // Hostler.
    ".hostler .hostler.toml .worktreeinclude",
    // Agents' settings, hooks, plug-ins and MCP servers. Some read `.env` as they start.
    ".agents .claude .claude.json .codex .gemini .qwen .opencode opencode.json opencode.jsonc",
    ".mcp.json .cursor .env",
    // What shells and editors load on entering a directory, and installed code, which no diff shows.
    ".envrc .vscode .zed .idea node_modules .venv mise.toml .mise.toml .mise",
    // Package managers' settings, which name programs that any of their commands runs.
    ".npmrc .yarnrc .yarnrc.yml .yarn .pnpmfile.cjs .cargo",
    // For a workspace that is a home directory.
    ".config .local .ssh .profile .bashrc .bash_profile .bash_login .zshrc .zshenv .zprofile",
];

/// Hook managers' configuration files, which take several extensions.
const PROTECTED_STEMS: &str = ".pre-commit-config .pre-commit-hooks lefthook lefthook-local \
    .lefthook .lefthook-local .huskyrc husky.config .lintstagedrc lint-staged.config \
    .simple-git-hooks simple-git-hooks .overcommit .rusty-hook rusty-hook";

/// The parts of a path as a file system that ignores case compares them.
fn folded(path: &Path) -> impl Iterator<Item = String> {
    path.iter().map(|name| name.to_string_lossy().to_uppercase().to_lowercase())
}

/// Whether any part of `path`, which is relative to a workspace, has a protected name.
pub fn has_protected_name(path: &Path) -> bool {
    folded(path).any(|name| {
        let stem = name.rsplit_once('.').map_or(&*name, |(stem, _)| stem);
        PROTECTED.iter().flat_map(|names| names.split(' ')).any(|known| known == name)
            || PROTECTED_STEMS
                .split(' ')
                .any(|known| known == stem || (known == name && known.starts_with('.')))
    })
}

/// Whether `path` is among git's own files, which may hold credentials and are not read unasked.
pub fn is_in_git_directory(path: &Path) -> bool {
    folded(path).any(|name| name == ".git")
}

/// Whether `path` is `ancestor` or is inside it, whatever the case of either.
pub fn is_under(path: &Path, ancestor: &Path) -> bool {
    let mut parts = folded(path);
    folded(ancestor).all(|part| parts.next() == Some(part))
}
