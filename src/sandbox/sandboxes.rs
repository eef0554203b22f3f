//! The host's side of its sandboxes.
//!
//! ```text
//! sandboxes/ID/grant, hosts     what it is given, and what it may connect to
//! sandboxes/ID/running, link    its processes, and the socket to them
//! sandboxes/ID/work/NAME        the worktree
//! sandboxes/ID/node             the directory of its `hostler node`, with its git directory
//! sandboxes/ID/private          its home and its /tmp
//! sandboxes/.caches/PROJECT     the packages that a project's sandboxes have fetched
//! ```

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::Duration,
};

use serde::{Serialize, de::DeserializeOwned};
use sha2::{Digest, Sha256};
use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{UnixListener, UnixStream},
    time::timeout,
};

use super::{
    ASK_SOCKET, GRANT, Grant, HOSTS, Inside, LINK, MadeWith, NODE, Order, PROXY_PORT, PROXY_VERB,
    RUNNING, Running, WORK, bubblewrap, mounts::Mounts,
};
use crate::{
    home::{Home, is_long_unused, mark_used},
    model::{Code, Environment, Error, HostRule, Result, is_place_id},
    os::{self, process::Signal, tasks::blocking},
};

const START_TIMEOUT: Duration = Duration::from_secs(30);
const END_TIMEOUT: Duration = Duration::from_secs(30);
const CACHES: &str = ".caches";
const FORWARDED_PORTS: usize = 64;
/// All that the proxy gets of the environment.
const UPSTREAM: [&str; 4] = ["http_proxy", "https_proxy", "all_proxy", "no_proxy"];

#[derive(Clone)]
pub struct Sandboxes {
    home: Home,
    /// The `hostler` binary.
    program: Option<PathBuf>,
    /// What a sandbox's `hostler node` has to speak.
    protocol: String,
}

fn read<T: DeserializeOwned>(file: &Path) -> Option<T> {
    serde_json::from_slice(&fs::read(file).ok()?).ok()
}

/// Replaces the file by a rename, since the proxy may be reading it.
fn write(dir: &Path, name: &str, value: &impl Serialize) -> Result<()> {
    let write = || {
        let json = serde_json::to_vec(value)?;
        if fs::read(dir.join(name)).is_ok_and(|stored| stored == json) {
            return Ok(());
        }
        let mut file = tempfile::NamedTempFile::new_in(dir)?;
        io::Write::write_all(&mut file, &json)?;
        // A sandbox without its grant counts as lost. `HOSTS` is rewritten at each launch.
        if name == GRANT {
            file.as_file().sync_data()?;
        }
        file.persist(dir.join(name)).map(drop).map_err(|failure| failure.error)
    };
    write().map_err(|error| Error::io(format_args!("write in {}", dir.display()), error))
}

fn gone() -> Error {
    Error::new(Code::NodeLost, "its sandbox's directory is gone")
}

impl Sandboxes {
    pub fn new(home: &Home, program: Option<PathBuf>, protocol: String) -> Self {
        Self { home: home.clone(), program, protocol }
    }

    fn dir(&self, id: &str) -> PathBuf {
        self.home.sandboxes_dir().join(id)
    }

    pub fn worktree(&self, id: &str, name: &str) -> PathBuf {
        self.dir(id).join(WORK).join(name)
    }

    /// The project of the sandbox that `dir` is in. Its links must be resolved.
    pub fn project_around(home: &Home, dir: &Path) -> Option<PathBuf> {
        let id = dir.strip_prefix(home.sandboxes_dir()).ok()?.iter().next()?;
        Some(read::<Grant>(&home.sandboxes_dir().join(id).join(GRANT))?.work?.repository)
    }

    pub fn exists(&self, id: &str) -> bool {
        self.dir(id).join(GRANT).exists()
    }

    fn running(&self, id: &str) -> Option<Running> {
        read(&self.dir(id).join(RUNNING)).filter(|it: &Running| it.boot == os::boot_id())
    }

    /// The sandbox's record, if its first process has not ended.
    fn alive(&self, id: &str) -> Option<Running> {
        self.running(id).filter(|it| it.init.is_alive())
    }

    fn program(&self) -> Result<PathBuf> {
        let missing = || {
            Error::new(Code::SandboxUnavailable, "a sandbox needs the `hostler` program").with_hint(
                "restart the daemon, or name the program with `HostBuilder::node_program`",
            )
        };
        let program = self.program.clone().ok_or_else(missing)?;
        if program == os::spawn::own_program() {
            os::spawn::own_path_or_copy(&self.home.program_copy()).ok_or_else(missing)
        } else {
            program.canonicalize().map_err(|_| missing())
        }
    }

    /// Fails unless a sandbox could be started with this `grant`. Returns the path of `bwrap`.
    pub async fn check(&self, grant: Grant, env: &Environment) -> Result<PathBuf> {
        let (own, program) = (self.clone(), self.program()?);
        let has_paths = !grant.read.is_empty() || !grant.write.is_empty();
        let plan = move || Mounts::plan(&own.home, &own.dir("check"), &grant, None, &program);
        if has_paths {
            blocking(plan).await?;
        }
        bubblewrap::probe(env).await
    }

    /// Stores what a sandbox is given, for its next start. Only one that `is_new` is made.
    pub async fn give(
        &self,
        id: &str,
        mut grant: Grant,
        allowed: Vec<HostRule>,
        is_new: bool,
    ) -> Result<()> {
        if !is_new && !self.exists(id) {
            return Err(gone());
        }
        let ports = grant.hosts.iter().chain(&allowed).filter_map(HostRule::loopback_port);
        // Nothing in the sandbox may listen on a port below 1024.
        grant.ports =
            ports.filter(|&it| it >= 1024 && it != PROXY_PORT).take(FORWARDED_PORTS).collect();
        let dir = self.dir(id);
        blocking(move || {
            os::disk::create_private_dir(&dir)?;
            write(&dir, HOSTS, &BTreeSet::from_iter(grant.hosts.iter().chain(&allowed)))?;
            write(&dir, GRANT, &grant)
        })
        .await
    }

    /// What its proxy lets through now.
    pub fn hosts(&self, id: &str) -> Vec<HostRule> {
        read(&self.dir(id).join(HOSTS)).unwrap_or_default()
    }

    /// Changes the hosts that a person has `allowed`, from the sandbox's next connection on.
    pub async fn allow(&self, id: &str, allowed: Vec<HostRule>) -> Result<()> {
        match read(&self.dir(id).join(GRANT)) {
            Some(grant) => self.give(id, grant, allowed, false).await,
            None => Ok(()),
        }
    }

    /// Whether the sandbox runs with outdated mounts and is idle, so that it can be restarted.
    /// Fails if it is busy and its mounts lack the files of `agent`.
    pub async fn needs_restart(&self, id: &str, agent: &str) -> Result<bool> {
        let Some(Running { init, made_with, .. }) = self.alive(id) else {
            return Ok(false);
        };
        let (dir, agent) = (self.dir(id), agent.to_owned());
        blocking(move || {
            let grant: Grant = read(&dir.join(GRANT)).ok_or_else(gone)?;
            if grant.digest() == made_with.digest {
                return Ok(false);
            }
            let table = os::process::table().map_err(|error| Error::io("list processes", error))?;
            // The first process, and `hostler node`.
            let is_idle = os::process::trees(table, |it| it.id == init).len() <= 2;
            if is_idle
                || made_with.agents.contains(&agent)
                || !grant.agents_with_files().contains(&agent)
            {
                return Ok(is_idle);
            }
            let message = format!(
                "the sandbox cannot take in agent `{agent}` while other programs run there"
            );
            Err(Error::new(Code::LaunchFailed, message).with_hint(
                "stop the workspace's other sessions and its services, or use a new worktree",
            ))
        })
        .await
    }

    /// A link to the sandbox, which is started if it does not run. `env` is a caller's whole one.
    pub async fn connect(
        &self,
        id: &str,
        env: &Environment,
        orphan_after: Duration,
    ) -> Result<UnixStream> {
        let dir = self.dir(id);
        if self.alive(id).is_some_and(|it| it.made_with.protocol == self.protocol)
            && let Ok(link) = os::pipe::connect_in(&dir, LINK).await
        {
            return Ok(link);
        }
        self.end(id).await?;
        let (own, own_id, bwrap) = (self.clone(), id.to_owned(), bubblewrap::find(env)?);
        let order = blocking(move || own.order(&own_id, bwrap, orphan_after)).await?;
        let failed = |error| Error::io("start the sandbox", error);
        let started = timeout(START_TIMEOUT, self.spawn(self.program()?, &dir, &order, env)).await;
        started.unwrap_or_else(|late| Err(late.into())).map_err(failed)??;
        os::pipe::connect_in(&dir, LINK).await.map_err(failed)
    }

    fn order(&self, id: &str, bwrap: PathBuf, orphan_after: Duration) -> Result<Order> {
        let dir = self.dir(id);
        let grant: Grant = read(&dir.join(GRANT)).ok_or_else(gone)?;
        let (digest, cache) = (grant.digest(), self.cache_for(&grant)?);
        let mounts = Mounts::plan(&self.home, &dir, &grant, cache.as_deref(), &self.program()?)?;
        let is_check = grant.work.as_ref().is_some_and(|work| work.is_check);
        Ok(Order {
            bwrap,
            arguments: mounts.prepare()?,
            env: grant.env_inside(cache.as_deref()),
            asks_in: self.home.sandboxes_dir(),
            made_with: MadeWith {
                protocol: self.protocol.clone(),
                digest,
                agents: grant.agents_with_files(),
            },
            inside: Inside { node: dir.join(NODE), ports: grant.ports, is_check, orphan_after },
            workspace: grant.work.map(|work| work.workspace),
        })
    }

    /// Checks have a cache of their own, so an agent cannot change the packages that judge its work.
    fn cache_for(&self, grant: &Grant) -> Result<Option<PathBuf>> {
        let Some(work) = &grant.work else { return Ok(None) };
        let key = hex::encode(&Sha256::digest(work.repository.as_os_str().as_encoded_bytes())[..8]);
        let project = self.home.sandboxes_dir().join(CACHES).join(key);
        let cache = project.join(if work.is_check { "checks" } else { "agents" });
        os::disk::create_private_dir(&cache)?;
        mark_used(&project);
        Ok(Some(cache))
    }

    async fn spawn(
        &self,
        program: PathBuf,
        dir: &Path,
        order: &Order,
        env: &Environment,
    ) -> io::Result<Result<()>> {
        let mut command = Command::new(program);
        let upstream = env.0.iter().filter(|(name, _)| UPSTREAM.contains(&&*name.to_lowercase()));
        command.arg(PROXY_VERB).arg(dir).env_clear().envs(upstream);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::null());
        os::spawn::in_own_session(&mut command);
        // The runtime reaps a child that is dropped.
        let mut child = tokio::process::Command::from(command).spawn()?;
        let (mut input, mut output) =
            child.stdin.take().zip(child.stdout.take()).ok_or(io::ErrorKind::BrokenPipe)?;
        input.write_all((serde_json::to_string(order)? + "\n").as_bytes()).await?;
        let mut answer = Vec::new();
        output.read_to_end(&mut answer).await?;
        Ok(serde_json::from_slice(&answer)?)
    }

    /// Kills every process in it, and returns once the kernel says that none is left. Returns
    /// whether there were any.
    pub async fn end(&self, id: &str) -> Result<bool> {
        let Some(Running { init, proxy, .. }) = self.running(id) else { return Ok(false) };
        let was_running = init.is_alive();
        init.signal(Signal::KILL);
        let ended = timeout(END_TIMEOUT, async { tokio::join!(init.exit(), proxy.exit()) }).await;
        ended.map(|_| was_running).map_err(|_| {
            Error::new(
                Code::CloseFailed,
                format!("the sandbox under process {} would not end", proxy.pid),
            )
        })
    }

    /// Whether a worktree has been begun in it.
    pub fn is_used(&self, id: &str) -> bool {
        self.dir(id).join(NODE).join("places").symlink_metadata().is_ok()
    }

    /// Deletes all that has been written inside.
    pub async fn clear(&self, id: &str) -> Result<()> {
        self.end(id).await?;
        remove(["gitlink", "private", WORK, NODE].map(|name| self.dir(id).join(name)).into()).await
    }

    pub async fn destroy(&self, id: &str) -> Result<()> {
        // The grant goes first, so that nobody can start the sandbox again.
        remove(vec![self.dir(id).join(GRANT)]).await?;
        self.end(id).await?;
        remove(vec![self.dir(id)]).await
    }

    pub fn ids(&self) -> Vec<String> {
        let entries = fs::read_dir(self.home.sandboxes_dir()).into_iter().flatten().flatten();
        let dirs = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
        dirs.filter_map(|entry| entry.file_name().into_string().ok())
            .filter(|id| is_place_id(id))
            .collect()
    }

    /// Deletes the packages of projects that have long had no sandbox.
    pub async fn drop_old_caches(&self) -> Result<()> {
        let caches = fs::read_dir(self.home.sandboxes_dir().join(CACHES)).into_iter().flatten();
        let mut old: Vec<_> = caches.flatten().map(|entry| entry.path()).collect();
        old.retain(|project| is_long_unused(project));
        if old.is_empty() {
            return Ok(());
        }
        for id in self.ids().into_iter().filter(|id| self.alive(id).is_some()) {
            let cache = read(&self.dir(&id).join(GRANT)).map(|grant| self.cache_for(&grant));
            let cache = cache.transpose()?.flatten().unwrap_or_default();
            old.retain(|project| !cache.starts_with(project));
        }
        remove(old).await
    }

    /// The socket on which proxies send an [`Ask`](super::Ask).
    pub fn listen(&self) -> Result<UnixListener> {
        let dir = self.home.sandboxes_dir();
        os::disk::create_private_dir(&dir)?;
        let listen = || {
            let (_held, shortcut) = os::pipe::shortcut(&dir)?;
            os::disk::remove_tree(&dir.join(ASK_SOCKET))?;
            UnixListener::bind(shortcut.join(ASK_SOCKET))
        };
        listen().map_err(|error| Error::io(format_args!("listen in {}", dir.display()), error))
    }
}

async fn remove(paths: Vec<PathBuf>) -> Result<()> {
    let remove = |path: &PathBuf| {
        os::disk::remove_tree(path)
            .map_err(|error| Error::io(format_args!("delete {}", path.display()), error))
    };
    blocking(move || paths.iter().try_for_each(remove)).await
}
