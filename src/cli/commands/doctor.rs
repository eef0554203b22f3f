//! `doctor`. It starts no daemon.

use reqwest::Method;
use serde::Serialize;
use serde_json::json;

use super::read::all_sessions;
use crate::{
    Config,
    cli::{
        Shell,
        client::{Call, Client},
        exit::{DONE, FAILED, Outcome, USAGE},
        launch, managed,
        view::{self, Palette, plain},
    },
    config::node::Reach,
    model::SANDBOX_NODE,
    model::{
        Activity, ActivityKind, AgentState, Code, Error, ListSessions, Result, Session, counted,
    },
    os,
    prepare::ProfilePreparer,
    sandbox::{Grant, Sandboxes},
    server::presence::Presence,
    store::{SqliteStore, Store},
    workspace::{self, Git},
};

const LOW_DISK_BYTES: u64 = 512 * 1024 * 1024;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
enum Verdict {
    Ok,
    Warning,
    Problem,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    status: Verdict,
    message: String,
    hint: Option<String>,
}

impl Check {
    fn of(name: &'static str, failure: Verdict, result: Result<String>) -> Self {
        match result {
            Ok(message) => Self { name, status: Verdict::Ok, message, hint: None },
            Err(Error { message, hint, .. }) => Self { name, status: failure, message, hint },
        }
    }

    fn describe(&self, palette: Palette) -> String {
        let mark = match self.status {
            Verdict::Ok => palette.good("✓"),
            Verdict::Warning => palette.warning("!"),
            Verdict::Problem => palette.bad("✗"),
        };
        let hint =
            self.hint.as_ref().map(|hint| format!("{:12}{}\n", "", palette.dim(&plain(hint))));
        format!("{mark} {:9} {}\n{}", self.name, plain(&self.message), hint.unwrap_or_default())
    }
}

pub async fn check(shell: &Shell) -> Outcome {
    shell.refuse_remote("`doctor`")?;
    let config = Config::load(shell.home.config_file());
    let daemon = daemon(shell).await;
    // Whatever holds the home and does not answer also keeps the database from us.
    let sessions = match &daemon {
        Ok(daemon) => Some(sessions(shell, daemon.as_ref().map(|(client, _)| client)).await),
        Err(_) => None,
    };
    let running = daemon.and_then(|daemon| match daemon {
        Some((_, Presence { version, url, pid, .. })) => {
            Ok(format!("version {version} serves {url} as process {pid}"))
        }
        None if managed::is_set(&shell.home) => Err(managed::not_started()),
        None => Ok("not running; the next command starts it".into()),
    });
    let mut checks = vec![
        Check::of("home", Verdict::Warning, disk(shell)),
        Check::of(
            "config",
            Verdict::Problem,
            config.clone().map(|_| shell.home.config_file().display().to_string()),
        ),
        Check::of("git", Verdict::Warning, git().await),
        Check::of("daemon", Verdict::Problem, running),
        match &sessions {
            Some(sessions) => Check::of("database", Verdict::Problem, database(shell, sessions)),
            None => Check {
                name: "database",
                status: Verdict::Warning,
                message: "not checked, since the daemon does not answer".into(),
                hint: None,
            },
        },
    ];
    if let Ok(config) = &config {
        checks.push(Check::of("agents", Verdict::Warning, agents(shell)));
        let is_default = config.usual_node() == SANDBOX_NODE;
        let failure = if is_default { Verdict::Problem } else { Verdict::Warning };
        checks.push(Check::of("sandbox", failure, sandbox(shell, config).await));
    }
    checks.extend(sessions.iter().flatten().flatten().filter_map(trouble));
    let is_well = checks.iter().all(|check| check.status != Verdict::Problem);
    let describe = |_: &_| checks.iter().map(|check| check.describe(shell.out.palette)).collect();
    shell.out.result(&json!({"ok": is_well, "checks": checks}), describe)?;
    Ok(if config.is_err() {
        USAGE
    } else if is_well {
        DONE
    } else {
        FAILED
    })
}

fn disk(shell: &Shell) -> Result<String> {
    let dir = shell.home.dir().display();
    let free = os::disk::free_bytes(shell.home.dir())
        .map_err(|error| Error::io(format_args!("look at {dir}"), error))?;
    let message = format!("{dir}, with {} free", view::size(free));
    if let Some(kind) = os::disk::network_file_system(shell.home.dir()) {
        Err(Error::new(Code::StoreFailed, format!("{dir} is on a network file system ({kind})"))
            .with_hint("its locks and database need a local disk: set HOSTLER_HOME to one"))
    } else if free < LOW_DISK_BYTES {
        Err(Error::new(Code::DiskFull, message).with_hint("free some disk space"))
    } else {
        Ok(message)
    }
}

async fn sandbox(shell: &Shell, config: &Config) -> Result<String> {
    let (entry, env) = (config.node(SANDBOX_NODE)?, os::environment());
    let Reach::Sandbox(confinement) = &entry.reach else {
        return Ok(format!(
            "a container of {}; `hostler nodes check sandbox` tries one",
            entry.address()
        ));
    };
    let sandboxes = Sandboxes::new(&shell.home, Some(os::spawn::own_program()), String::new());
    let bwrap = sandboxes.check(Grant::new(confinement, &env), &env).await?;
    Ok(format!("{} can make one", bwrap.display()))
}

async fn git() -> Result<String> {
    let version = Git::new("/".as_ref(), &os::environment()).line(&["--version"]).await?;
    workspace::check_version(&version).map(|()| version)
}

fn agents(shell: &Shell) -> Result<String> {
    let agents = ProfilePreparer::new(shell.home.clone(), Some(os::spawn::own_program()))
        .agents(&os::environment())?;
    let ready: Vec<_> = agents
        .iter()
        .filter(|agent| agent.state == AgentState::Ready)
        .map(|agent| &*agent.name)
        .collect();
    let message = format!("ready: {}", ready.join(", "));
    match agents.iter().find(|agent| agent.state == AgentState::AdapterMissing) {
        Some(agent) => {
            Err(Error { hint: agent.hint.clone(), ..Error::new(Code::NoAgent, message) })
        }
        None if agents.iter().any(|agent| agent.default) => Ok(message),
        None => Err(Error::new(Code::NoAgent, message)
            .with_hint("`hostler agents install NAME` installs a coding agent")),
    }
}

/// The daemon, if one runs, once it has shown that it answers.
async fn daemon(shell: &Shell) -> Result<Option<(Client, Presence)>> {
    let Some(daemon) = launch::find_daemon(&shell.home).await? else { return Ok(None) };
    let client = Client::to(shell, daemon.clone())?;
    match client.call::<serde_json::Value>(Call::new(Method::GET, &["health"])).await {
        // Any other error is an answer, and the check of the database reports it.
        Err(error) if error.code == Code::DaemonUnavailable => Err(error),
        _ => Ok(Some((client, daemon))),
    }
}

/// A corrupt page comes first, since it is the cause of any failure to list the sessions.
fn database(shell: &Shell, sessions: &Result<Vec<Session>>) -> Result<String> {
    let path = shell.home.database();
    if path.exists() {
        SqliteStore::inspect(&path)?;
    }
    sessions.as_ref().map(|all| counted(all.len(), "session")).map_err(Error::clone)
}

/// With no daemon to ask, it reads the database itself, holding the home so that none starts.
async fn sessions(shell: &Shell, daemon: Option<&Client>) -> Result<Vec<Session>> {
    if let Some(daemon) = daemon {
        return all_sessions(daemon, &[]).await;
    }
    if !shell.home.database().exists() {
        return Ok(Vec::new());
    }
    let _held = shell.home.lock()?;
    let store = SqliteStore::open(&shell.home.database())?;
    let (mut sessions, mut query) = (Vec::new(), ListSessions::default());
    loop {
        let page = store.sessions(&query).await?;
        sessions.extend(page.items);
        query.after = page.next;
        if page.next.is_none() {
            return Ok(sessions);
        }
    }
}

fn trouble(session: &Session) -> Option<Check> {
    if let Some(Activity { kind: ActivityKind::Retrying, message, operation: Some(id), .. }) =
        &session.activity
    {
        let message = format!("an operation on `{}` is {message}", session.name);
        let hint = Some(format!("mend that, or give it up with `hostler ops cancel {id}`"));
        return Some(Check { name: "session", status: Verdict::Problem, message, hint });
    }
    let is_here_and_still = session.workspace.node.is_none() && session.activity.is_none();
    let worktree = session.workspace.own_worktree().ok().filter(|_| is_here_and_still);
    if let Some(Err(error)) = worktree.as_ref().map(workspace::verify) {
        let error = error.context(format_args!("`{}` cannot be used", session.name));
        return Some(Check::of("session", Verdict::Problem, Err(error)));
    }
    let (blocked, name, id) = (session.blocked.as_ref()?, &session.name, &session.id);
    let (what, hint) = match blocked.code {
        Code::RunQuarantined => (
            "has a quarantined run, which Hostler will not signal",
            format!(
                "end what is left of it yourself (`hostler show {id}` has its pids), then `hostler doctor --forget {id}`"
            ),
        ),
        Code::RuntimeCleanupPending => {
            ("has a run that is not cleaned up", format!("`hostler stop {id}` tries again now"))
        }
        Code::StoreFailed => (
            "is damaged",
            format!("`hostler logs {id}` still reads it, and `hostler rm {id}` removes it"),
        ),
        _ => return None,
    };
    let message = format!("`{name}` {what}: {}", blocked.message);
    Some(Check { name: "session", status: Verdict::Problem, message, hint: Some(hint) })
}

pub async fn forget(shell: &Shell, session: &str) -> Outcome {
    let session: Session = Client::connect(shell)
        .await?
        .call(Call::on(Method::POST, session, &["forget-run"]))
        .await?;
    shell.out.result(&session, |session| {
        format!("{} can run again; its quarantined run stays on record as such", session.name)
    })?;
    Ok(DONE)
}
