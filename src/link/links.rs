//! The links of one host. Each connects when a stream is wanted, and closes once none has been
//! for a while. Whoever gets `node_unreachable` decides whether to try again.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{Arc, Mutex},
    time::Duration,
};

use sha2::{Digest, Sha256};
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::{OnceCell, mpsc},
    time::{Instant, sleep, timeout},
};

use super::{
    Hello, InSandbox, Service, Welcome,
    mux::{self, Mode, Opener, Stream},
    runtime::{Runtime, State},
    shell::{Client, Failure, Shell, Upload},
};
use crate::{
    config::{Config, CurrentConfig, NodeEntry, node::Reach},
    home::Home,
    model::{Code, Environment, Error, Place, Result},
    os::{
        self, lock,
        tasks::{Tasks, blocking},
    },
    sandbox::Sandboxes,
    wire::Channel,
};

/// The least that a login may take, however short `link_timeout` is.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// For this long, a failure to connect is the answer to everyone else who asks.
const FAILURE_HOLDS: Duration = Duration::from_millis(500);
const UNUSED_FOR: Duration = Duration::from_secs(60);
/// Connections from nodes that wait for the server to accept them.
const WAITING_CONNECTIONS: usize = 16;
/// Connections to the daemon that one link may have open.
const OPEN_CONNECTIONS: usize = 256;

/// A connection that a program on a node has made to the daemon.
#[cfg_attr(not(feature = "server"), expect(dead_code, reason = "only the server reads it"))]
pub struct NodeConnection {
    pub node: String,
    pub stream: Stream,
    /// It counts against its link's limit until this is dropped.
    pub counted: Arc<()>,
}

type Pipes = (Box<dyn AsyncRead + Send + Unpin>, Box<dyn AsyncWrite + Send + Unpin>);

pub struct Links {
    pub sandboxes: Sandboxes,
    home: Home,
    config: Config,
    /// A node is looked up in the home's file each time, so that a new one needs no restart.
    current_config: Arc<CurrentConfig>,
    upload: Option<Upload>,
    tasks: Tasks,
    owner: OnceCell<String>,
    /// For `ssh` and the like, where no caller has offered one.
    own_environment: Environment,
    known: Mutex<Known>,
    connections: (mpsc::Sender<NodeConnection>, Mutex<Option<mpsc::Receiver<NodeConnection>>>),
}

#[derive(Default)]
struct Known {
    /// By node, and for a container by its place too.
    slots: HashMap<(String, Option<String>), Arc<tokio::sync::Mutex<Slot>>>,
    /// By node: the environment of its client.
    environments: HashMap<String, Environment>,
}

/// A slot is locked while its link connects, so that concurrent callers share one login.
#[derive(Default)]
enum Slot {
    #[default]
    Empty,
    Connected(Link),
    Failed(Instant, Error),
}

#[derive(Clone)]
struct Link {
    opener: Opener,
    welcome: Welcome,
    /// Each open stream has a clone.
    users: Arc<()>,
}

impl Links {
    pub fn new(
        home: &Home,
        (config, current_config): (&Config, Arc<CurrentConfig>),
        program: Option<PathBuf>,
        own_environment: Environment,
        tasks: Tasks,
    ) -> Self {
        let (sender, receiver) = mpsc::channel(WAITING_CONNECTIONS);
        Self {
            sandboxes: Sandboxes::new(home, program.clone(), super::protocol()),
            home: home.clone(),
            config: config.clone(),
            current_config,
            upload: program.map(Upload::new),
            tasks,
            owner: OnceCell::new(),
            own_environment,
            known: Mutex::default(),
            connections: (sender, Mutex::new(Some(receiver))),
        }
    }

    /// The connections that programs on nodes make. Only the first caller gets them.
    #[cfg_attr(not(feature = "server"), expect(dead_code, reason = "only the server has a use"))]
    pub fn take_connections(&self) -> Option<mpsc::Receiver<NodeConnection>> {
        lock(&self.connections.1).take()
    }

    /// Offers the environment for the node's client. A caller's has its SSH agent, so only another
    /// caller's replaces it.
    pub fn offer_environment(&self, node: &str, env: &Environment, is_callers: bool) {
        let environments = &mut lock(&self.known).environments;
        if !env.0.is_empty() && (is_callers || !environments.contains_key(node)) {
            environments.insert(node.to_owned(), env.clone());
        }
    }

    pub async fn entry(&self, node: &str) -> Result<NodeEntry> {
        self.current_config.get().await?.node(node)
    }

    /// As [`entry`](Self::entry). A node that has left the file may still have our runs.
    pub async fn entry_in_use(&self, node: &str) -> Result<NodeEntry> {
        self.entry(node).await.map_err(|error| unreachable(node, &error.message))
    }

    /// What marks this home's directories, containers and pods. A copy of the home has another.
    async fn owner(&self) -> Result<&str> {
        let (dir, file) = (self.home.dir().to_owned(), self.home.owner_file());
        let read = move || {
            let secret = os::disk::read_or_create(&file, || os::random_hex(16))?;
            let digest =
                Sha256::new().chain_update(secret).chain_update(dir.to_string_lossy().as_bytes());
            Ok(hex::encode(&digest.finalize()[..6]))
        };
        Ok(self.owner.get_or_try_init(|| blocking(read)).await?)
    }

    async fn runtime<'a>(&'a self, node: &'a str, entry: &'a NodeEntry) -> Result<Runtime<'a>> {
        let offered = lock(&self.known).environments.get(node).cloned();
        let env = offered.unwrap_or_else(|| self.own_environment.clone());
        Ok(Runtime { node, entry, owner: self.owner().await?, env, sandboxes: &self.sandboxes })
    }

    /// Fails unless the machine, the container engine or the cluster answers.
    pub async fn reach(&self, node: &str) -> Result<()> {
        let entry = self.entry(node).await?;
        match entry.has_containers() {
            true => self.runtime(node, &entry).await?.check().await,
            false => self.link(&Place::new(node, String::new())).await.map(drop),
        }
    }

    /// Makes the place's container, unless it exists. Returns its uid.
    pub async fn start(&self, place: &Place) -> Result<String> {
        let entry = self.entry_in_use(&place.node).await?;
        if !entry.has_containers() {
            return Ok(self.link(place).await?.welcome.machine);
        }
        let uid = self.runtime(&place.node, &entry).await?.start(place).await?;
        // A sandbox is started beside the first git commands that fill it.
        if entry.is_bubblewrap() { Ok(uid) } else { self.link(place).await.map(|_| uid) }
    }

    /// The containers or pods that this home has on the node. None if it has only directories.
    pub async fn containers(&self, node: &str) -> Result<Option<Vec<Place>>> {
        let entry = self.entry(node).await?;
        match entry.has_containers() {
            true => self.runtime(node, &entry).await?.list().await.map(Some),
            false => Ok(None),
        }
    }

    /// Deletes the place's container or pod. False if the node has only directories.
    pub async fn destroy_container(&self, place: &Place) -> Result<bool> {
        let entry = self.entry_in_use(&place.node).await?;
        if entry.has_containers() {
            let runtime = self.runtime(&place.node, &entry).await?;
            match entry.is_bubblewrap() {
                true => self.without_link(place, runtime.destroy(place)).await?,
                false => runtime.destroy(place).await?,
            }
        }
        Ok(entry.has_containers())
    }

    /// Runs `work`, which ends the place's sandbox, while nobody can connect to that.
    pub async fn without_link<T>(
        &self,
        place: &Place,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let slot = self.slot(place).await?.0;
        let mut slot = slot.lock().await;
        *slot = Slot::Empty;
        work.await
    }

    /// The node's own directory.
    pub async fn root(&self, place: &Place) -> Result<PathBuf> {
        Ok(self.link(place).await?.welcome.root)
    }

    /// Fails with `node_lost` only on the word of whatever ran the place's container.
    pub async fn open(&self, place: &Place, service: Service) -> Result<Channel> {
        let Link { opener, users, .. } = self.link(place).await?;
        let stream = opener.open().await;
        let stream = stream.ok_or_else(|| unreachable(&place.node, "the link was cut"))?;
        let mut channel = Channel::new(stream, &format!("node `{}`", place.node), users);
        channel.writer.send(&service).await.map(|()| channel)
    }

    async fn link(&self, place: &Place) -> Result<Link> {
        let (slot, is_shared) = self.slot(place).await?;
        let mut slot = slot.lock().await;
        let link = match &*slot {
            Slot::Connected(link) if !link.opener.is_closed() => link.clone(),
            Slot::Failed(at, error) if at.elapsed() < FAILURE_HOLDS => return Err(error.clone()),
            _ => {
                let connected = self.connect(place).await;
                *slot = match &connected {
                    Ok(link) => Slot::Connected(link.clone()),
                    Err(error) => Slot::Failed(Instant::now(), error.clone()),
                };
                connected?
            }
        };
        // What another machine says of a process proves nothing about ours.
        if is_shared && place.uid.as_ref().is_some_and(|uid| *uid != link.welcome.machine) {
            let why = "another machine answers at its address, or its directory was deleted";
            return Err(unreachable(&place.node, why));
        }
        Ok(link)
    }

    /// The slot of the place's link, and whether all of the node's places share that link.
    async fn slot(&self, place: &Place) -> Result<(Arc<tokio::sync::Mutex<Slot>>, bool)> {
        let keys = [None, Some(place.id.clone())].map(|id| (place.node.clone(), id));
        // A link that is up spares reading the configuration.
        let up = keys.iter().find_map(|key| {
            let slot = lock(&self.known).slots.get(key).filter(|slot| is_up(slot))?.clone();
            Some((slot, key.1.is_none()))
        });
        if let Some(up) = up {
            return Ok(up);
        }
        let is_shared = !self.entry_in_use(&place.node).await?.has_containers();
        let ([shared, own], slots) = (keys, &mut lock(&self.known).slots);
        let key = if is_shared { shared } else { own };
        if !slots.contains_key(&key) {
            slots.retain(|_, slot| Arc::strong_count(slot) > 1 || is_up(slot));
        }
        Ok((slots.entry(key).or_default().clone(), is_shared))
    }

    async fn connect(&self, place: &Place) -> Result<Link> {
        let (node, entry) = (&place.node, self.entry_in_use(&place.node).await?);
        let runtime = self.runtime(node, &entry).await?;
        let mut logged_in = self.log_in(&runtime, place).await;
        // A sandbox in which nothing ran may have been ending.
        if entry.is_bubblewrap() && matches!(logged_in, Err(Failure::Cut(_))) {
            logged_in = self.log_in(&runtime, place).await;
        }
        let why = match logged_in {
            Ok(link) => return Ok(link),
            Err(Failure::Cut(why)) => why,
            Err(Failure::Refused(error)) if error.code == Code::NodeLost => return Err(error),
            Err(Failure::Refused(error)) => {
                let error = error.context(format_args!("node `{node}` cannot be used"));
                // A ready place's runs go on, so callers must wait for the node and not fail.
                let code = if place.is_ready() { Code::NodeUnreachable } else { error.code };
                return Err(Error { code, cause: None, ..error });
            }
        };
        match entry.has_containers() {
            true => Err(match runtime.state(place).await? {
                State::Running(_) => unreachable(node, &why),
                other => runtime.fault(place, other),
            }),
            false => Err(unreachable(node, &why)),
        }
    }

    /// The byte stream to a `hostler node` for the place, and the command that carries it.
    async fn start_node(
        &self,
        runtime: &Runtime<'_>,
        place: &Place,
        time_limit: Duration,
    ) -> Result<(Pipes, Client), Failure> {
        let Runtime { node, entry, owner, .. } = *runtime;
        let Some(command) = runtime.shell(place) else {
            // The sandbox outlives `orphan_after`, so that its runs have time to close first.
            let ends_after =
                entry.orphan_after.saturating_add(self.config.close_grace.saturating_mul(3));
            let (read, write) =
                self.sandboxes.connect(&place.id, &runtime.env, ends_after).await?.into_split();
            return Ok(((Box::new(read), Box::new(write)), Client::default()));
        };
        let mut shell = Shell::spawn(command, time_limit)?;
        shell.start_node(entry, &format!("{owner}-{node}"), self.upload.as_ref()).await?;
        Ok(((Box::new(shell.output), Box::new(shell.input)), shell.client))
    }

    async fn log_in(&self, runtime: &Runtime<'_>, place: &Place) -> Result<Link, Failure> {
        let Runtime { node, entry, .. } = *runtime;
        let time_limit = entry.link_timeout.max(CONNECT_TIMEOUT);
        let (pipes, mut client) = self.start_node(runtime, place, time_limit).await?;

        let (opener, requests) = mux::opener();
        let (users, (greeted, greeting)) = (Arc::new(()), tokio::sync::oneshot::channel());
        let (hello, link_timeout) = (Service::Hello(self.hello(entry, place)), entry.link_timeout);
        let (node, connections) = (node.to_owned(), self.connections.0.clone());
        let (own_opener, own_users) = (opener.clone(), users.clone());
        self.tasks.spawn_until_end(async move {
            let (greeted, counted) = (Mutex::new(Some(greeted)), Arc::new(()));
            let accept = |stream| {
                let connection =
                    NodeConnection { node: node.clone(), stream, counted: counted.clone() };
                if Arc::strong_count(&counted) > OPEN_CONNECTIONS
                    || connections.try_send(connection).is_err()
                {
                    tracing::warn!(node, "refused a connection from the node");
                }
            };
            // A node is silent while it ends its predecessor and reads the login shell.
            let silence = || if lock(&greeted).is_some() { 2 * time_limit } else { link_timeout };
            let control = async {
                let stream =
                    own_opener.open().await.ok_or_else(|| unreachable(&node, "no stream"))?;
                let mut channel = Channel::new(stream, &format!("node `{node}`"), Arc::new(()));
                let welcome = channel.ask::<Welcome>(&hello).await?;
                lock(&greeted).take().map(|greeted| greeted.send(Ok(welcome)));
                mux::beat(channel, link_timeout).await
            };
            let why = tokio::select! {
                why = mux::drive(pipes, Mode::Client, requests, silence, accept) => why,
                Err(error) = control => error.message,
                () = unused(&own_users) => "it was not in use".to_owned(),
                never = async { client.read_stderr().await; std::future::pending().await } => never,
            };
            let why = client.last_words(&why).await;
            tracing::info!(node, "the link has closed: {why}");
            lock(&greeted).take().map(|greeted| greeted.send(Err(why)));
        });
        match timeout(2 * time_limit, greeting).await {
            Ok(Ok(Ok(welcome))) => Ok(Link { opener, welcome, users }),
            Ok(Ok(Err(why))) => Err(Failure::Cut(why)),
            Ok(Err(_)) | Err(_) => Err(Failure::Cut("`hostler node` did not answer".to_owned())),
        }
    }

    fn hello(&self, entry: &NodeEntry, place: &Place) -> Hello {
        let Config { close_grace, git_timeout, script_timeout, force_sweep, .. } = self.config;
        Hello {
            link_timeout: entry.link_timeout,
            orphan_after: entry.orphan_after,
            close_grace,
            git_timeout,
            script_timeout,
            force_sweep,
            uses_login_shell: matches!(entry.reach, Reach::Ssh(_)),
            has_one_place: entry.has_containers(),
            sandbox: entry.is_bubblewrap().then(|| InSandbox {
                home: self.home.dir().to_owned(),
                is_check: place.is_for_check(),
            }),
        }
    }
}

fn is_up(slot: &tokio::sync::Mutex<Slot>) -> bool {
    slot.try_lock()
        .is_ok_and(|slot| matches!(&*slot, Slot::Connected(it) if !it.opener.is_closed()))
}

/// Returns once a link has been without a stream at every look for a while.
async fn unused(users: &Arc<()>) {
    /// The clones of `users` that are no stream: one in the link's slot, and one in its task.
    const HOLDERS: usize = 2;
    const LOOKS: u32 = 12;
    let mut looks = 0;
    while looks < LOOKS {
        sleep(UNUSED_FOR / LOOKS).await;
        looks = if Arc::strong_count(users) > HOLDERS { 0 } else { looks + 1 };
    }
}

/// Fails with `node_unreachable` unless the node of `place` does the `work` within `limit`.
pub async fn within<T>(
    limit: Duration,
    place: &Place,
    work: impl Future<Output = Result<T>>,
) -> Result<T> {
    let late =
        |_| Error::new(Code::NodeUnreachable, format!("node `{}` did not answer", place.node));
    timeout(limit, work).await.map_err(late)?
}

pub(super) fn unreachable(node: &str, why: &str) -> Error {
    let hint = format!(
        "`hostler nodes check {node}` tries now, and `hostler nodes give-up {node}` goes on without it"
    );
    Error::new(Code::NodeUnreachable, format!("node `{node}` is unreachable: {why}"))
        .with_hint(hint)
}
