//! What callers send. Start from `default()` or `new`, then set fields.

use std::{
    collections::BTreeMap,
    fmt,
    path::{Component, Path, PathBuf},
    time::Duration,
};

use serde::{Deserialize, Deserializer, Serialize};

use super::{
    ApprovalPolicy, Budget, Context, Error, Extras, Fork, NewGoal, OptionKind, Overlay, Prompt,
    Result, SessionId, context, limits, settings::check_settings,
};

/// Environment variables. They stay in memory, and printing shows only how many there are.
#[derive(Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(transparent)]
pub struct Environment(pub BTreeMap<String, String>);

impl Environment {
    /// Reads a leading `~/` as a shell with these variables would.
    pub(crate) fn expand_home(&self, word: &str) -> String {
        match (word.strip_prefix("~/"), self.get("HOME")) {
            (Some(rest), Some(home)) => format!("{home}/{rest}"),
            _ => word.to_owned(),
        }
    }

    /// Keeps git, when it is run in `worktree`, from finding a repository above that.
    pub(crate) fn confine_git_to(&mut self, worktree: &Path) {
        const CEILINGS: &str = "GIT_CEILING_DIRECTORIES";
        let above = worktree.parent().map(|above| above.to_string_lossy().into_owned());
        let ceilings: Vec<_> = above.into_iter().chain(self.0.remove(CEILINGS)).collect();
        self.set(CEILINGS, ceilings.join(":"));
    }

    /// One variable's value.
    pub fn get(&self, name: &str) -> Option<&str> {
        self.0.get(name).map(String::as_str)
    }

    /// Sets one variable.
    pub fn set(&mut self, name: impl Into<String>, value: impl Into<String>) {
        self.0.insert(name.into(), value.into());
    }

    pub(crate) fn check(&self) -> Result<()> {
        let bytes = self.0.iter().map(|(name, value)| name.len() + value.len()).sum();
        if bytes > limits::ENVIRONMENT_BYTES {
            return Err(Error::too_large("the environment", bytes, limits::ENVIRONMENT_BYTES));
        }
        let unfit = |(name, value): &(&String, &String)| {
            name.is_empty() || name.contains(['=', '\0']) || value.contains('\0')
        };
        match self.0.iter().find(unfit) {
            Some((name, _)) => {
                Err(Error::invalid(format!("{name:?} cannot be passed as a variable")))
            }
            None => Ok(()),
        }
    }
}

impl fmt::Debug for Environment {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "Environment({} variables)", self.0.len())
    }
}

/// A session to create.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewSession {
    /// The profile to run. Default: the configured one, or the first one installed.
    pub agent: Option<String>,
    /// An absolute directory. It decides the repository and the placement, unless another session
    /// does.
    #[serde(default)]
    #[cfg_attr(feature = "server", schema(value_type = String))]
    pub cwd: PathBuf,
    /// Whether to work in a new worktree. Default: yes, inside git.
    pub worktree: Option<bool>,
    /// The node to make that worktree on. Default: that of the session which it is forked from or
    /// is a child of, or else `default_node`.
    pub node: Option<String>,
    /// Whether to confine it, which is to work on the node `sandbox`. Default: as the session that
    /// it is forked from or is a child of is, or else as configured.
    pub sandbox: Option<bool>,
    /// Further hosts that its sandbox may connect to, each as `HOST` or `HOST:PORT`.
    #[serde(default)]
    pub allow_hosts: Vec<String>,
    /// The first turn.
    pub prompt: Option<Prompt>,
    /// Default: made from the prompt.
    pub name: Option<String>,
    /// What launches are prepared from.
    #[cfg_attr(feature = "server", schema(value_type = Object))]
    #[serde(default)]
    pub context: Context,
    /// Default: the configured policy.
    pub approve: Option<ApprovalPolicy>,
    /// A repeat with this key returns the first session and sends nothing.
    pub key: Option<String>,
    /// Hold the first turn until the session is started.
    #[serde(default)]
    pub draft: bool,
    /// Take over this session's conversation, in its workspace.
    pub follow_up: Option<SessionId>,
    /// Work in this session's workspace, in a conversation of its own.
    pub workspace: Option<SessionId>,
    /// Begin with another session's files, and a recap of its turns.
    pub fork: Option<Fork>,
    /// Hold the first turn until these sessions are merged, and start from the result.
    #[serde(default)]
    pub needs: Vec<SessionId>,
    /// What the worktree starts from. A branch is its target too. Default: `HEAD`.
    pub base: Option<String>,
    /// The branch that the work is meant for, and starts from unless there is a `base`. A remote's,
    /// such as `origin/main`, is fetched first. Default: the project's, or else the current branch.
    pub target: Option<String>,
    /// Start from this issue on the project's forge: its number or its URL.
    pub issue: Option<String>,
    /// Start from this pull request's branch, and make it the session's: its number or its URL.
    pub pull_request: Option<String>,
    /// Approves an issue or a pull request from someone without write access. The refusal of a first
    /// request has the text to read, and this value.
    pub accept: Option<String>,
    /// The worktree's new branch. Default: `hostler/NAME`.
    pub branch: Option<String>,
    /// The directory of the new worktree in which the agent starts, from its root.
    #[cfg_attr(feature = "server", schema(value_type = Option<String>))]
    pub dir: Option<PathBuf>,
    /// Bring the checkout's uncommitted changes into the worktree.
    #[serde(default)]
    pub include_changes: bool,
    /// Whether to commit each completed turn. Default: as configured.
    pub auto_commit: Option<bool>,
    /// As for a turn.
    pub overlay: Option<Overlay>,
    /// As for a turn.
    pub model: Option<String>,
    /// As for a turn.
    pub mode: Option<String>,
    /// As for a turn.
    #[serde(default)]
    pub settings: BTreeMap<String, String>,
    /// As for a turn.
    #[serde(default)]
    #[cfg_attr(feature = "server", schema(value_type = Vec<String>))]
    pub add_dirs: Vec<PathBuf>,
    /// As for a turn.
    pub instructions: Option<String>,
    /// As for a turn.
    #[serde(default, deserialize_with = "duration")]
    #[cfg_attr(feature = "server", schema(value_type = Option<super::Span>))]
    pub timeout: Option<Duration>,
    /// As for a turn.
    pub environment: Option<Environment>,
    /// As for a turn.
    #[serde(default)]
    pub env: Environment,
    /// As for a turn.
    pub goal: Option<NewGoal>,
    /// As for a turn.
    #[serde(default)]
    #[cfg_attr(feature = "server", schema(value_type = Option<super::budget::BudgetInput>))]
    pub budget: Budget,
}

impl NewSession {
    /// A session for the directory `cwd`, with every default.
    pub fn new(cwd: impl Into<PathBuf>) -> Self {
        Self { cwd: cwd.into(), ..Self::default() }
    }

    /// Whether its first prompt is made from an issue or a pull request.
    pub(crate) fn is_from_forge(&self) -> bool {
        self.issue.is_some() || self.pull_request.is_some()
    }

    /// Fails unless many sessions can be made from it. `what` would, and refuses the `unfit` too.
    pub(crate) fn check_repeatable<const N: usize>(
        &self,
        what: &str,
        unfit: [(&str, bool); N],
    ) -> Result<()> {
        let for_one_session = [
            ("draft", self.draft),
            ("needs", !self.needs.is_empty()),
            ("follow_up", self.follow_up.is_some()),
            ("workspace", self.workspace.is_some()),
            ("fork", self.fork.is_some()),
            ("pull_request", self.pull_request.is_some()),
            ("branch", self.branch.is_some()),
            ("overlay", self.overlay.is_some()),
        ];
        match for_one_session.into_iter().chain(unfit).find(|field| field.1) {
            Some((name, _)) => Err(Error::invalid(format!("`{name}` does not go with {what}"))),
            None if self.prompt.is_some() || self.issue.is_some() => Ok(()),
            None => Err(Error::invalid(format!("there is no prompt for {what}"))),
        }
    }

    pub(crate) fn check(&self) -> Result<()> {
        check_goal(self.goal.as_ref(), self.overlay.as_ref(), &self.budget)?;
        if self.goal.is_some() && self.prompt.is_none() && !self.is_from_forge() {
            return Err(Error::invalid("a goal needs a prompt"));
        }
        let waits = self.draft || !self.needs.is_empty();
        if self.overlay.is_some() && (waits || (self.prompt.is_none() && !self.is_from_forge())) {
            return Err(Error::invalid("an overlay is lent to a turn that starts now"));
        }
        let shares = self.follow_up.is_some() || self.workspace.is_some();
        let sites = [
            ("follow_up", self.follow_up.is_some()),
            ("workspace", self.workspace.is_some()),
            ("fork", self.fork.is_some()),
            ("base", self.base.is_some()),
            ("pull_request", self.pull_request.is_some()),
            ("include_changes", self.include_changes),
            ("worktree", self.worktree == Some(false) && !shares),
        ];
        let mut given = sites.iter().filter(|site| site.1).map(|site| site.0);
        if let (Some(one), Some(other)) = (given.next(), given.next()) {
            return Err(Error::invalid(format!("`{one}` and `{other}` do not go together")));
        }
        if self.branch.is_some() && (shares || self.worktree == Some(false)) {
            return Err(Error::invalid("`branch` is for a new worktree"));
        }
        let is_on_its_own = !shares && self.fork.is_none() && self.worktree != Some(false);
        for (name, value) in [("target", &self.target), ("issue", &self.issue)] {
            if value.is_some() && (!is_on_its_own || self.pull_request.is_some()) {
                let message = format!("`{name}` is for a new worktree that starts from a branch");
                return Err(Error::invalid(message));
            }
        }
        check_words([
            ("target", &self.target),
            ("issue", &self.issue),
            ("pull request", &self.pull_request),
        ])?;
        if let Some(dir) = &self.dir {
            if shares || self.worktree == Some(false) {
                return Err(Error::invalid("`dir` is for a new worktree"));
            }
            if !dir
                .components()
                .all(|part| matches!(part, Component::Normal(_) | Component::CurDir))
            {
                let message = format!("`dir` is a path from the repository's root, not {dir:?}");
                return Err(Error::invalid(message));
            }
        }
        check_words([("base", &self.base), ("branch", &self.branch), ("node", &self.node)])?;
        if let Some((node, sandbox)) = self.node.as_ref().zip(self.sandbox)
            && sandbox != (node == super::SANDBOX_NODE)
        {
            let not = if sandbox { "no" } else { "the" };
            return Err(Error::invalid(format!(
                "node `{node}` is {not} sandbox, so ask for only one of the two"
            )));
        }
        super::HostRule::parse_all(&self.allow_hosts)?;
        context::check("the context", &self.context)?;
        self.prompt.iter().try_for_each(Prompt::check)?;
        check_settings(&self.settings)?;
        Extras::check(&self.add_dirs, self.instructions.as_ref())?;
        self.overlay.iter().try_for_each(Overlay::check)?;
        self.environment.iter().chain([&self.env]).try_for_each(Environment::check)?;
        check_words([("key", &self.key), ("model", &self.model), ("mode", &self.mode)])
    }
}

/// Which of an agent's own conversations to list, or to adopt.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Import {
    /// The profile. Default: as for a session.
    pub agent: Option<String>,
    /// The absolute directory that they were had in.
    #[cfg_attr(feature = "server", schema(value_type = String))]
    pub cwd: PathBuf,
    /// The one to adopt: its id, or a unique start of that.
    pub conversation_id: Option<String>,
    /// The new session's name. Default: made from the conversation's title.
    pub name: Option<String>,
    /// As for a turn.
    pub environment: Option<Environment>,
}

impl Import {
    /// The conversations of the default agent in the directory `cwd`.
    pub fn new(cwd: impl Into<PathBuf>) -> Self {
        Self { cwd: cwd.into(), ..Self::default() }
    }
}

/// A prompt to send.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct NewTurn {
    /// What to ask.
    pub prompt: Prompt,
    /// A repeat with this key returns the first turn and sends nothing.
    pub key: Option<String>,
    /// Lent to a run that serves this turn alone. It is never stored.
    pub overlay: Option<Overlay>,
    /// Kept by the session from now on.
    pub approve: Option<ApprovalPolicy>,
    /// Kept by the session once the agent has taken it.
    pub model: Option<String>,
    /// Kept by the session once the agent has taken it.
    pub mode: Option<String>,
    /// Any of the agent's settings, by key. Kept by the session once the agent has taken them.
    #[serde(default)]
    pub settings: BTreeMap<String, String>,
    /// Absolute directories that the agent may use besides its own, from now on.
    #[serde(default)]
    #[cfg_attr(feature = "server", schema(value_type = Vec<String>))]
    pub add_dirs: Vec<PathBuf>,
    /// Text to add to the agent's system prompt from now on, in place of any given before.
    pub instructions: Option<String>,
    /// Cancel the turn this long after it starts, such as `90s`.
    #[serde(default, deserialize_with = "duration")]
    #[cfg_attr(feature = "server", schema(value_type = Option<super::Span>))]
    pub timeout: Option<Duration>,
    /// Cancel the turn in progress, and run next.
    #[serde(default)]
    pub interrupt: bool,
    /// Put the prompt into the turn in progress. If the agent cannot take it there, it is queued.
    #[serde(default)]
    pub steer: bool,
    /// Begin a new conversation, with a recap of this one.
    #[serde(default)]
    pub fresh: bool,
    /// The caller's whole environment, for this launch and later ones.
    pub environment: Option<Environment>,
    /// Variables to add to the session's environment.
    #[serde(default)]
    pub env: Environment,
    /// The caller's MCP servers, for the session's next launches. They are never stored.
    pub mcp_servers: Option<super::McpServers>,
    /// Go on after this turn until the work is proven done.
    pub goal: Option<NewGoal>,
    /// The most that the session may use in all, with its children and reviewers: amounts such as
    /// `5usd`, `2m-tokens` and `90m`. Each replaces the session's amount of that kind.
    #[serde(default)]
    #[cfg_attr(feature = "server", schema(value_type = Option<super::budget::BudgetInput>))]
    pub budget: Budget,
}

impl NewTurn {
    /// A turn with every default.
    pub fn new(prompt: impl Into<Prompt>) -> Self {
        Self { prompt: prompt.into(), ..Self::default() }
    }

    pub(crate) fn check(&self) -> Result<()> {
        self.prompt.check()?;
        check_goal(self.goal.as_ref(), self.overlay.as_ref(), &self.budget)?;
        check_settings(&self.settings)?;
        Extras::check(&self.add_dirs, self.instructions.as_ref())?;
        let for_a_new_turn = [
            ("interrupt", self.interrupt),
            ("goal", self.goal.is_some()),
            ("fresh", self.fresh),
            ("overlay", self.overlay.is_some()),
            ("timeout", self.timeout.is_some()),
            ("model", self.model.is_some()),
            ("mode", self.mode.is_some()),
            ("settings", !self.settings.is_empty()),
            ("add_dirs", !self.add_dirs.is_empty()),
            ("instructions", self.instructions.is_some()),
        ];
        if let Some((other, _)) = for_a_new_turn.iter().find(|given| self.steer && given.1) {
            return Err(Error::invalid(format!("`steer` and `{other}` do not go together")));
        }
        self.mcp_servers.iter().try_for_each(super::McpServers::check)?;
        self.overlay.iter().try_for_each(Overlay::check)?;
        self.environment.iter().chain([&self.env]).try_for_each(Environment::check)?;
        check_words([("key", &self.key), ("model", &self.model), ("mode", &self.mode)])
    }
}

fn check_goal(goal: Option<&NewGoal>, overlay: Option<&Overlay>, budget: &Budget) -> Result<()> {
    if goal.is_some() && overlay.is_some() {
        return Err(Error::invalid("an overlay is lent to one turn, and a goal may take several"));
    }
    goal.into_iter().try_for_each(NewGoal::check)?;
    budget.check()
}

/// How to prepare the run that replaces an idle one.
#[derive(Clone, Debug, Default, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(deny_unknown_fields)]
#[non_exhaustive]
pub struct Reprepare {
    /// Lent to the new run. It is never stored.
    pub overlay: Option<Overlay>,
    /// The context that the caller believes is stored. It goes with `context`.
    #[cfg_attr(feature = "server", schema(value_type = Option<Object>))]
    pub expect: Option<Context>,
    /// The context to store instead.
    #[cfg_attr(feature = "server", schema(value_type = Option<Object>))]
    pub context: Option<Context>,
    /// As for a turn.
    pub environment: Option<Environment>,
}

/// A compare-and-swap of a session's context.
#[derive(Clone, Debug, PartialEq)]
pub struct ContextSwap {
    /// What must be stored.
    pub expected: Context,
    /// What is stored then.
    pub replacement: Context,
}

impl Reprepare {
    pub(crate) fn checked_swap(&self) -> Result<Option<ContextSwap>> {
        self.overlay.iter().try_for_each(Overlay::check)?;
        self.environment.iter().try_for_each(Environment::check)?;
        match (self.expect.clone(), self.context.clone()) {
            (None, None) => Ok(None),
            (Some(expected), Some(replacement)) => {
                context::check("the context", &replacement)?;
                Ok(Some(ContextSwap { expected, replacement }))
            }
            _ => Err(Error::invalid("`expect` and `context` go together")),
        }
    }
}

/// An answer to an approval.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Answer {
    /// The option with this id or label or, if there is none, the first of the kind with this name.
    Option(String),
    /// The first option of this kind.
    Kind(OptionKind),
}

/// Sessions by whether they are put away.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "server", derive(utoipa::ToSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Shelf {
    /// Those that are neither archived nor removed.
    #[default]
    Current,
    /// Those that are archived.
    Archived,
    /// Those that are current or archived.
    Kept,
    /// Those that are removed, and not yet pruned.
    Removed,
    /// All of them.
    Any,
}

/// Which sessions to list, newest first.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct ListSessions {
    /// Only this one.
    pub id: Option<SessionId>,
    /// Only those with this placement key.
    pub placement: Option<String>,
    /// Only the children of this session.
    pub parent: Option<SessionId>,
    /// Only those in the workspace with this id.
    pub workspace: Option<String>,
    /// Whether to list archived or removed ones.
    pub shelf: Shelf,
    /// The `next` of the page before.
    pub after: Option<u64>,
    /// The most to return. Default: 200.
    pub limit: Option<usize>,
}

/// A name is typed in commands and shown in hints, so it needs no quoting and is never an option.
pub(crate) fn check_name(name: &str) -> Result<()> {
    let fits = name.starts_with(char::is_alphanumeric)
        && name.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c))
        && name.len() <= limits::NAME_BYTES;
    let message = format!(
        "a name has up to {} bytes of letters, digits, `-`, `_` and `.`, and begins with a letter or digit",
        limits::NAME_BYTES
    );
    fits.then_some(()).ok_or_else(|| Error::invalid(message))
}

pub(crate) fn check_words<const N: usize>(words: [(&str, &Option<String>); N]) -> Result<()> {
    for (what, word) in words {
        match word.as_ref().map(String::len) {
            _ if word.as_ref().is_some_and(|word| word.contains('\0')) => {
                return Err(Error::invalid(format!("the {what} has a NUL character")));
            }
            Some(0) => return Err(Error::invalid(format!("the {what} is empty"))),
            Some(bytes) if bytes > limits::KEY_BYTES => {
                return Err(Error::too_large(&format!("the {what}"), bytes, limits::KEY_BYTES));
            }
            _ => {}
        }
    }
    Ok(())
}

/// Reads `90s` or `1h 30m`. A bare number is seconds.
pub(crate) fn parse_duration(text: &str) -> Result<Duration, String> {
    let text = text.trim();
    let parsed = match text.parse() {
        Ok(seconds) => Duration::try_from_secs_f64(seconds).ok(),
        Err(_) => humantime::parse_duration(text).ok(),
    };
    parsed.ok_or_else(|| format!("`{text}` is not a duration such as 90s, 10m or 1h 30m"))
}

pub(crate) fn duration<'de, D: Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    let text = match serde_json::Value::deserialize(from)? {
        serde_json::Value::Null => return Ok(None),
        serde_json::Value::String(text) => text,
        other => other.to_string(),
    };
    parse_duration(&text).map(Some).map_err(serde::de::Error::custom)
}
