//! Decides whether the policy `edits` covers a request for permission. It reads the disk and asks
//! git, so it runs outside the connection, when each request arrives. Any doubt means no.

use std::{
    io,
    os::unix::fs::MetadataExt,
    path::{Component, Path, PathBuf},
    process::Command,
    time::Duration,
};

use serde::{Deserialize, Serialize};

use crate::{
    authority::edits::{has_protected_name, is_in_git_directory, is_under},
    model::{Environment, McpServer, Prepared},
    os,
};

const GIT_TIMEOUT: Duration = Duration::from_secs(5);
const GIT_OUTPUT_BYTES: usize = 1024 * 1024;
/// The variables that move an agent's settings to a directory of any name.
const SETTINGS_VARIABLES: [&str; 5] = [
    "CLAUDE_CONFIG_DIR",
    "CODEX_HOME",
    "GEMINI_CLI_SYSTEM_SETTINGS_PATH",
    "OPENCODE_CONFIG",
    "OPENCODE_CONFIG_DIR",
];
/// The last parts of the git settings whose value is a command.
const COMMAND_SETTINGS: &str = "fsmonitor clean smudge process command textconv external driver \
    program sshcommand helper editor pager askpass";

/// What the check needs to know of a run's launch.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Launched {
    /// The variables by which git finds its configuration. None for a run from an older release.
    git_env: Option<Environment>,
    /// The words of the agent's command and of its MCP servers' commands.
    command_words: Vec<String>,
    settings_paths: Vec<String>,
}

impl Launched {
    pub fn new(prepared: &Prepared) -> Self {
        let mut git_env = prepared.env.clone();
        git_env.0.retain(|name, _| {
            matches!(&**name, "PATH" | "HOME" | "XDG_CONFIG_HOME") || name.starts_with("GIT_CONFIG")
        });
        let servers = prepared.mcp.values().flat_map(|server| match server {
            McpServer::Stdio { command, .. } => &command[..],
            McpServer::Http { .. } => &[],
        });
        let settings = SETTINGS_VARIABLES.iter().filter_map(|name| prepared.env.get(name));
        Self {
            git_env: Some(git_env),
            command_words: prepared.command.iter().chain(servers).cloned().collect(),
            settings_paths: settings.filter(|path| !path.is_empty()).map(str::to_owned).collect(),
        }
    }
}

/// A request for permission that only reads or changes the files at `paths`.
pub struct FileRequest {
    pub request: String,
    pub paths: Vec<String>,
    pub writes: bool,
}

/// Paths that hold code which runs unasked, whatever their names.
#[derive(Default)]
struct Protected {
    /// With everything under them.
    trees: Vec<PathBuf>,
    /// Words of commands, which may or may not name a file.
    programs: Vec<PathBuf>,
    /// The root of the git checkout, which can be above the workspace.
    checkout: Option<PathBuf>,
}

/// A request with all that its check needs, which runs where the files are.
#[derive(Serialize, Deserialize)]
pub struct EditCheck {
    pub root: PathBuf,
    pub launched: Launched,
    pub paths: Vec<String>,
    pub writes: bool,
}

impl EditCheck {
    /// The agent has the variables of `own_env` too.
    pub async fn run(mut self, own_env: &Environment) -> io::Result<bool> {
        let own = Launched::new(&Prepared::new(Vec::new(), PathBuf::new(), own_env.clone()));
        self.launched.settings_paths.extend(own.settings_paths);
        if let (Some(env), Some(own)) = (&mut self.launched.git_env, own.git_env) {
            env.0 = own.0.into_iter().chain(std::mem::take(&mut env.0)).collect();
        }
        is_covered(&self.root, &self.launched, self.paths, self.writes).await
    }
}

async fn is_covered(
    root: &Path,
    launched: &Launched,
    paths: Vec<String>,
    writes: bool,
) -> io::Result<bool> {
    let mut protected = None;
    if writes {
        let mut found = run_by_git(root, launched.git_env.as_ref()).await?;
        found.trees.extend(launched.settings_paths.iter().map(|path| root.join(path)));
        found.programs.extend(launched.command_words.iter().map(|word| root.join(word)));
        protected = Some(found);
    }
    let root = root.to_owned();
    let check = move || {
        let root = root.canonicalize()?;
        let protected = protected.map(|protected| protected.resolved(&root)).transpose()?;
        Ok(paths.iter().all(|path| covers(&root, path, protected.as_ref())))
    };
    tokio::task::spawn_blocking(check).await?
}

/// Whether `path` may be read or, given `protected`, changed.
fn covers(root: &Path, path: &str, protected: Option<&Protected>) -> bool {
    // An agent may read these as a home directory, a URL, an escape or padding. We would not.
    let is_ambiguous = path.starts_with(['~', '$', '@'])
        || path.split('/').next().is_some_and(|first| first.contains(':'))
        || path.contains('\\')
        || path.trim() != path;
    // The system follows a link before a `..`. Node's path functions remove the `..` first.
    let as_given = root.join(path);
    let normalized = without_parent_parts(&as_given);
    let allows = |path: &Path| {
        let Some(resolved) = resolve(path) else { return false };
        let Ok(inside) = resolved.strip_prefix(root) else { return false };
        let Some(protected) = protected else { return !is_in_git_directory(inside) };
        // A hard link's other name can be anywhere.
        let has_other_name = resolved.metadata().is_ok_and(|it| it.is_file() && it.nlink() > 1);
        resolved != root
            && !has_protected_name(inside)
            && !normalized.strip_prefix(root).is_ok_and(has_protected_name)
            && !protected.holds(&resolved)
            && !has_other_name
    };
    !path.is_empty() && !is_ambiguous && allows(&as_given) && allows(&normalized)
}

fn without_parent_parts(path: &Path) -> PathBuf {
    let mut normalized = PathBuf::new();
    for part in path.components() {
        if part == Component::ParentDir {
            normalized.pop();
        } else {
            normalized.push(part);
        }
    }
    normalized
}

/// `path` with its links followed. Its end need not exist, but nothing else may go wrong.
fn resolve(path: &Path) -> Option<PathBuf> {
    for ancestor in path.ancestors() {
        match ancestor.symlink_metadata() {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            Err(_) => return None,
            Ok(_) => {
                let (mut resolved, rest) =
                    (ancestor.canonicalize().ok()?, path.strip_prefix(ancestor).ok()?);
                resolved.extend(rest);
                let is_plain = rest.components().all(|part| matches!(part, Component::Normal(_)));
                return is_plain.then_some(resolved);
            }
        }
    }
    None
}

impl Protected {
    /// Adds the protected names at the root, and follows links: a hook or a settings file is often
    /// a link to a file with an ordinary name.
    fn resolved(mut self, root: &Path) -> io::Result<Self> {
        for dir in self.checkout.as_deref().filter(|dir| *dir != root).into_iter().chain([root]) {
            for entry in dir.read_dir()? {
                let name = entry?.file_name();
                // The links in `node_modules` lead to a monorepo's own sources.
                let is_protected = has_protected_name(name.as_ref()) && name != "node_modules";
                // Agents keep worktrees in their own directories, such as `.claude/worktrees`.
                if is_protected && !root.starts_with(dir.join(&name)) {
                    self.trees.push(dir.join(name));
                }
            }
        }
        let entries = self.trees.iter().filter_map(|tree| tree.read_dir().ok()).flatten().flatten();
        let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
        let links: Vec<_> = links.map(|entry| entry.path()).collect();
        self.trees.extend(links);
        let follow = |path: &PathBuf| {
            let dangling = || resolve(&path.parent()?.join(path.read_link().ok()?));
            resolve(path).or_else(dangling)
        };
        Ok(Self {
            trees: self.trees.iter().filter_map(follow).collect(),
            programs: self.programs.iter().filter_map(follow).collect(),
            checkout: self.checkout,
        })
    }

    /// Moving or deleting a directory above a protected path changes that path too.
    fn holds(&self, path: &Path) -> bool {
        self.trees.iter().any(|tree| is_under(path, tree))
            || self.trees.iter().chain(&self.programs).any(|below| is_under(below, path))
    }
}

/// The hooks, configuration files and commands that git would use in `root` now.
async fn run_by_git(root: &Path, env: Option<&Environment>) -> io::Result<Protected> {
    let mut top = None;
    for dir in root.ancestors() {
        if tokio::fs::try_exists(dir.join(".git")).await? {
            top = Some(dir);
            break;
        }
    }
    let Some(top) = top else { return Ok(Protected::default()) };
    let git = async |args: &[&str]| {
        let mut command = Command::new("git");
        command.args(args).current_dir(top);
        if let Some(env) = env {
            command.env_clear().envs(&env.0);
        }
        let output = os::command::run(command, GIT_TIMEOUT, GIT_OUTPUT_BYTES).await?;
        if !output.status.success() {
            return Err(io::Error::other(String::from_utf8_lossy(&output.stderr).into_owned()));
        }
        String::from_utf8(output.stdout).map_err(io::Error::other)
    };
    let (hooks, config) = tokio::try_join!(
        git(&["rev-parse", "--git-path", "hooks"]),
        git(&["config", "--list", "--show-origin", "--null"]),
    )?;
    let hooks = top.join(hooks.strip_suffix('\n').unwrap_or(&hooks));
    let mut protected =
        Protected { trees: vec![hooks], programs: Vec::new(), checkout: Some(top.to_owned()) };
    let mut fields = config.split_terminator('\0');
    while let (Some(origin), Some(setting)) = (fields.next(), fields.next()) {
        let file = origin.strip_prefix("file:").map(|file| top.join(file));
        let (key, value) = setting.split_once('\n').unwrap_or((setting, ""));
        let name = key.rsplit('.').next().unwrap_or(key);
        if key.starts_with("include") && name == "path" {
            // An included file that does not exist yet is the origin of no setting.
            protected.programs.extend(file.as_ref().map(|file| file.with_file_name(value)));
        } else if COMMAND_SETTINGS.split(' ').any(|known| known == name) {
            let words = shlex::split(value.trim_start_matches('!')).unwrap_or_default();
            protected.programs.extend(words.iter().map(|word| top.join(word)));
        }
        protected.programs.extend(file);
    }
    protected.programs.dedup();
    Ok(protected)
}
