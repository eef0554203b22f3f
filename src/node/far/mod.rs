//! `hostler node`: the far end of a link. It speaks on its standard input and output, opens no port,
//! and ends with its link. What it starts runs under keepers, and so outlives it.
//!
//! ```text
//! machine, lock, server    what tells this node from others, and who serves it now
//! daemon.sock              where programs of its runs reach the host's API
//! cache/PROJECT            the objects that a project's places share
//! places/ID                `source`, a repository of its own; its worktree; and `runs`
//! scripts, services        as in any home
//! ```

mod exchange;
mod places;
mod takeover;

use std::{
    os::fd::AsFd,
    path::Path,
    process::ExitCode,
    sync::{Arc, OnceLock},
    time::Duration,
};

use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::{TcpStream, UnixListener, unix::pipe},
    sync::mpsc,
};

use super::{CallContext, LocalNode, Node, local::Job, machine, protocol::Request};
use crate::{
    config::Config,
    driver,
    home::Home,
    keeper::{KeeperOptions, Keepers},
    link::{
        self, Hello, Service, Welcome,
        mux::{self, Mode, Opener, Stream},
    },
    model::{
        Code, Environment, Error, Result, is_place_id,
        node::{LoginEnvironment, NodeCall, Recover},
    },
    os::{
        self,
        tasks::{Tasks, blocking},
    },
    prepare::portable::{Portable, Resolved},
    wire::Channel,
};

/// In the node's directory, which is the `HOSTLER_HOME` of its runs.
pub const DAEMON_SOCKET: &str = "daemon.sock";
/// It has the machine's id, and so marks a directory as a node's.
pub const MACHINE_FILE: &str = "machine";
const HELLO_TIMEOUT: Duration = Duration::from_secs(60);
/// Streams that wait for the first one to be answered. The host opens none before that.
const EARLY_STREAMS: usize = 1024;

/// Serves the directory `argument`, or with `--protocol` prints what it speaks.
pub fn main(argument: &Path) -> ExitCode {
    if argument == Path::new("--protocol") {
        println!("{}", link::protocol());
        return ExitCode::SUCCESS;
    }
    os::spawn::set_own_name(c"hostler-node");
    os::spawn::allow_descriptors(8192);
    let served = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let served = served.map_err(|error| Error::io("start", error)).and_then(|runtime| {
        let served = runtime.block_on(serve(argument));
        // A thread may still be waiting for input.
        runtime.shutdown_background();
        served
    });
    match served {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("hostler node: {error}");
            ExitCode::FAILURE
        }
    }
}

type Stdio = (Box<dyn AsyncRead + Unpin>, Box<dyn AsyncWrite + Unpin>);

/// Pipes and sockets can be waited for. Anything else takes a thread for each direction.
fn stdio() -> Stdio {
    let socket = |descriptor: std::os::fd::BorrowedFd<'_>| {
        let socket = std::os::unix::net::UnixStream::from(descriptor.try_clone_to_owned()?);
        socket.local_addr().and_then(|_| socket.set_nonblocking(true))?;
        tokio::net::UnixStream::from_std(socket)
    };
    if let Ok(input) = socket(std::io::stdin().as_fd())
        && let Ok(output) = socket(std::io::stdout().as_fd())
    {
        return (Box::new(input), Box::new(output));
    }
    let pipes = || {
        let input = pipe::Receiver::from_owned_fd(std::io::stdin().as_fd().try_clone_to_owned()?)?;
        let output = pipe::Sender::from_owned_fd(std::io::stdout().as_fd().try_clone_to_owned()?)?;
        std::io::Result::Ok((input, output))
    };
    match pipes() {
        Ok((input, output)) => (Box::new(input), Box::new(output)),
        Err(_) => (Box::new(tokio::io::stdin()), Box::new(tokio::io::stdout())),
    }
}

async fn serve(dir: &Path) -> Result<()> {
    let (tasks, (opener, requests)) = (Tasks::on_current_runtime(), mux::opener());
    let ((accepted, mut streams), link_timeout) = (mpsc::channel(EARLY_STREAMS), OnceLock::new());
    // Longer than the host's, so that it is the host that notices first.
    let timeout = || link_timeout.get().map_or(HELLO_TIMEOUT, |it: &Duration| 3 * *it);
    let accept = |stream| drop(accepted.try_send(stream));
    let work = async {
        let Some(mut control) = streams.recv().await.map(channel) else { return Ok(()) };
        let Service::Hello(hello) = control.reader.receive().await? else {
            return Err(control.reader.violation("the first stream has no greeting"));
        };
        let (period, started) = (hello.link_timeout, Far::start(dir, hello, &tasks).await);
        control.writer.send(&started.as_ref().map(|started| &started.1)).await?;
        // The host ends the link once it has read why.
        let Ok((far, _)) = started else { return control.reader.receive().await };
        link_timeout.get_or_init(|| period);
        tasks.spawn(forward_connections(far.listen()?, opener, tasks.clone()));
        tasks.spawn(mux::beat(control, period));
        while let Some(stream) = streams.recv().await {
            tasks.spawn(far.clone().answer(channel(stream)));
        }
        Ok(())
    };
    tokio::select! {
        _ = mux::drive(stdio(), Mode::Server, requests, timeout, accept) => Ok(()),
        failed = work => failed,
    }
}

fn channel(stream: Stream) -> Channel {
    Channel::new(stream, "the host", Arc::new(()))
}

async fn forward_connections(listener: UnixListener, opener: Opener, tasks: Tasks) {
    while let Ok((connection, _)) = listener.accept().await
        && let Some(stream) = opener.open().await
    {
        tasks.spawn(channel(stream).splice(connection));
    }
}

struct Far {
    root: Home,
    hello: Hello,
    local: LocalNode,
    /// What programs here begin with.
    env: Environment,
    _lock: std::fs::File,
}

impl Far {
    async fn start(dir: &Path, hello: Hello, tasks: &Tasks) -> Result<(Arc<Self>, Welcome)> {
        let root = Home::at(dir)?;
        let lock = takeover::take(&root).await?;
        let welcome =
            Welcome { machine: takeover::machine_id(&root)?, root: root.dir().to_owned() };
        let Hello { orphan_after, close_grace, git_timeout, script_timeout, force_sweep, .. } =
            hello;
        let config = Config {
            orphan_after,
            close_grace,
            git_timeout,
            script_timeout,
            force_sweep,
            ..Config::default()
        };
        let is_check = hello.sandbox.as_ref().is_some_and(|sandbox| sandbox.is_check);
        let keepers = KeeperOptions::own_program().sealed(is_check);
        let local = LocalNode::new(&root, &keepers, &config, tasks.clone())?;
        let mut context = CallContext { env: os::environment(), ..CallContext::default() };
        if hello.uses_login_shell
            && let Ok(env) = local.call(LoginEnvironment {}.into(), context.clone()).await
        {
            context.env = LoginEnvironment::unpack(env)?;
        }
        // A node on the host's own machine may have inherited these.
        context.env.0.retain(|name, _| !name.starts_with("HOSTLER_") && name != "PWD");
        if hello.sandbox.is_some() {
            context.env.set(crate::sandbox::SANDBOX_VARIABLE, "1");
        }
        local.call(Recover {}.into(), context.clone()).await?;
        let far = Arc::new(Self { root, hello, local, env: context.env, _lock: lock });
        tasks.spawn(far.clone().tidy());
        Ok((far, welcome))
    }

    fn listen(&self) -> Result<UnixListener> {
        // By a relative path, since that of a socket is short.
        let listen = || {
            std::env::set_current_dir(self.root.dir())?;
            std::fs::remove_file(DAEMON_SOCKET).ok();
            UnixListener::bind(DAEMON_SOCKET)
        };
        listen().map_err(|error| Error::io(format_args!("listen on {DAEMON_SOCKET}"), error))
    }

    fn env_with(&self, variables: Environment) -> Environment {
        Environment(self.env.0.clone().into_iter().chain(variables.0).collect())
    }

    /// The home in which `hostler agents install` puts agents on this machine.
    fn users_home(&self) -> Home {
        match &self.hello.sandbox {
            Some(sandbox) => Home::seen_from_sandbox(sandbox.home.clone()),
            None => Home::from_env().unwrap_or_else(|_| self.root.clone()),
        }
    }

    async fn job(&self, place: &str, variables: Environment) -> Result<Job> {
        let (env, workspace) = (self.env_with(variables), Some(place.to_owned()));
        self.local.job(CallContext { env, workspace, ..CallContext::default() }).await
    }

    fn place_dir(&self, id: &str) -> Result<std::path::PathBuf> {
        match is_place_id(id) {
            true => Ok(self.places_dir().join(if self.hello.has_one_place { "own" } else { id })),
            false => Err(Error::invalid(format!("`{id}` cannot be the id of a place"))),
        }
    }

    fn places_dir(&self) -> std::path::PathBuf {
        self.root.dir().join("places")
    }

    /// A failure here is the stream's, whose end tells the host.
    async fn answer(self: Arc<Self>, mut channel: Channel) -> Result<()> {
        match channel.reader.receive().await? {
            Service::Hello(_) => Ok(()),
            Service::Work => {
                let request = channel.reader.receive().await?;
                self.work(request, channel).await
            }
            Service::Run => {
                let request: driver::remote::Request = channel.reader.receive().await?;
                let Hello { orphan_after, close_grace, force_sweep, .. } = self.hello;
                let options =
                    KeeperOptions::own_program().with(orphan_after, close_grace, force_sweep);
                let keepers =
                    Keepers::new(self.place_dir(&request.place)?.join(places::RUNS), options);
                driver::remote::serve(&keepers, &self.env, request, channel).await
            }
            Service::Port(port) => {
                let addresses =
                    [([127, 0, 0, 1], port).into(), (std::net::Ipv6Addr::LOCALHOST, port).into()];
                let failed = |error| Error::io("forward a connection", error);
                let connection = TcpStream::connect::<&[std::net::SocketAddr]>(&addresses).await;
                let connection = connection.map_err(failed)?;
                connection.set_nodelay(true).map_err(failed)?;
                channel.splice(connection).await.map_err(failed)
            }
        }
    }

    async fn work(self: Arc<Self>, request: Request, mut channel: Channel) -> Result<()> {
        let Channel { reader, writer } = &mut channel;
        match request {
            Request::Ping => writer.send(&Ok::<_, Error>(())).await,
            Request::Describe { profiles, variables } => {
                let env = self.env_with(variables);
                let describe =
                    move || machine::describe(profiles, self.users_home(), &env, self.root.dir());
                writer.send(&blocking(describe).await).await
            }
            Request::Prepare { portable, cwd, variables } => {
                writer.send(&self.prepare(*portable, cwd, variables).await).await
            }
            Request::Stock { project, commit } => {
                let stocked = self.stock(&project, &commit, reader, writer).await;
                writer.send(&stocked.map(|()| None::<()>)).await
            }
            Request::Furnish { place, project, settings, is_addition } => {
                let furnish = async {
                    if !is_addition {
                        self.make_place(&place, &project, &settings).await?;
                    }
                    self.furnish(&place, &project, reader).await
                };
                writer.send(&furnish.await).await
            }
            Request::Exchange(exchange) => self.exchange(*exchange, channel).await,
            Request::Service { place, mut call, variables } => {
                let answer = async {
                    let own = call
                        .services_of()
                        .ok_or_else(|| Error::new(Code::Internal, "no service"))?;
                    own.clone_from(&place);
                    self.job(&place, variables).await?.answer(*call).await
                };
                writer.send(&answer.await).await
            }
            Request::AwaitService { place, name } => tokio::select! {
                ended = self.local.await_service(&place, &name) => writer.send(&ended).await,
                gone = reader.receive() => gone,
            },
            Request::ListPlaces => writer.send(&self.list_places().await).await,
            Request::EndRuns { place } => writer.send(&self.end_runs(&place).await).await,
            Request::Destroy { place } => writer.send(&self.destroy(&place).await).await,
        }
    }

    async fn prepare(
        &self,
        portable: Portable,
        cwd: std::path::PathBuf,
        variables: Environment,
    ) -> Result<Resolved> {
        let mut prepared =
            portable.resolve(self.users_home(), cwd, self.env_with(variables)).await?;
        // They are added again when it starts, and may be this machine's secrets.
        prepared.env.0.retain(|name, value| self.env.get(name) != Some(value));
        Ok(Resolved(prepared))
    }
}
