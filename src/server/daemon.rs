//! The daemon's life: take the home, listen, announce, and exit in one of two ways.

use std::{
    net::{Ipv4Addr, Ipv6Addr, SocketAddr},
    sync::Arc,
    time::Duration,
};

use axum::serve::ListenerExt;
use tokio::{
    net::TcpListener,
    signal::unix::{Signal, SignalKind, signal},
    sync::{mpsc, oneshot},
};
use tokio_util::{sync::CancellationToken, task::AbortOnDropHandle};

use super::{
    App, Served, access, nodes,
    presence::{self, Presence},
    tokens::Tokens,
};
use crate::{
    Config, Home, Host, KeeperOptions,
    model::{Code, Error, Result},
    os,
    prepare::ProfilePreparer,
};

const DEFAULT_PORT: u16 = 7468;
/// How long open responses get to finish at exit.
const LINGER: Duration = Duration::from_secs(2);

pub(super) struct Exit {
    pub keep_runs: bool,
    pub done: Option<oneshot::Sender<Result<()>>>,
}

/// A host with the built-in ports, served over HTTP. This program must be `hostler`, or answer to
/// its `keeper`, `node`, `shell-agent` and `mcp` commands.
pub struct Daemon {
    app: App,
    listener: TcpListener,
    exits: mpsc::Receiver<Exit>,
    /// SIGINT, SIGTERM and SIGHUP.
    signals: [Signal; 3],
}

impl Daemon {
    /// Takes `home`, adopts its runs, listens, and writes `daemon.json`. With `login_shell`, a
    /// session that has no environment of its own gets that of the user's login shell.
    pub async fn start(home: Home, login_shell: bool) -> Result<Self> {
        let listen = |kind| signal(kind).map_err(|error| Error::io("handle signals", error));
        let signals = [
            listen(SignalKind::interrupt())?,
            listen(SignalKind::terminate())?,
            listen(SignalKind::hangup())?,
        ];
        let program = os::spawn::own_program_across_upgrades(&home.program_copy());
        let profiles =
            || ProfilePreparer::new(home.clone(), Some(program.clone())).with_hostler_mcp();
        let builder = Host::builder(home.clone(), KeeperOptions::program(&program));
        let builder = builder.preparer(profiles()).login_shell(login_shell);
        let builder = builder.node_program(&program);
        let host = home.with_heartbeat(builder.start()).await?;
        let listener = bind(host.config(), &home).await?;
        let mut address = listener.local_addr().map_err(|error| Error::io("listen", error))?;
        if let Err(error) = tokio::fs::write(port_file(&home), address.port().to_string()).await {
            tracing::warn!(%error, "could not note the port, so the next daemon may take another");
        }
        if !address.ip().is_loopback() {
            tracing::warn!(
                "listening on {address} in plain HTTP: whoever can read that network can read tokens"
            );
        }
        if address.ip().is_unspecified() {
            address.set_ip(if address.is_ipv4() {
                Ipv4Addr::LOCALHOST.into()
            } else {
                Ipv6Addr::LOCALHOST.into()
            });
        }
        let (exit, exits) = mpsc::channel(1);
        let app = Arc::new(Served {
            token_digest: access::digest(&presence::ensure_token(&home)?),
            tokens: Tokens::load(&host).await,
            metrics: Default::default(),
            presence: Presence::own(format!("http://{address}"), host.config()),
            // Only such a daemon has no environment of the user's to go by.
            is_on_demand: login_shell,
            profiles: profiles(),
            in_use: Default::default(),
            large_events: Default::default(),
            host,
            exit,
        });
        app.presence.publish(&home)?;
        Ok(Self { app, listener, exits, signals })
    }

    /// Where it listens.
    pub fn url(&self) -> &str {
        &self.app.presence.url
    }

    /// Serves until told to exit. SIGINT ends every run; SIGTERM and SIGHUP leave them to the next
    /// daemon.
    pub async fn run(self) -> Result<()> {
        let Self { app, listener, mut exits, signals: [mut interrupt, mut terminate, mut hangup] } =
            self;
        let stop_listening = CancellationToken::new();
        let listener = listener.tap_io(|stream| {
            if let Err(error) = stream.set_nodelay(true) {
                tracing::debug!(%error, "could not set TCP_NODELAY");
            }
        });
        let router = super::router(app.clone());
        let for_nodes = router.clone().into_make_service_with_connect_info::<nodes::Peer>();
        let for_nodes = axum::serve(nodes::Links(app.host.take_node_connections()), for_nodes)
            .with_graceful_shutdown(stop_listening.clone().cancelled_owned());
        let server = axum::serve(listener, router)
            .with_graceful_shutdown(stop_listening.clone().cancelled_owned());
        let server =
            async { tokio::try_join!(server.into_future(), for_nodes.into_future()).map(drop) };
        let stop_listening = stop_listening.drop_guard();
        let server = AbortOnDropHandle::new(tokio::spawn(server));
        let notifier = AbortOnDropHandle::new(tokio::spawn(super::notify::run(app.clone())));
        let Exit { keep_runs, done } = tokio::select! {
            Some(exit) = exits.recv() => exit,
            _ = interrupt.recv() => Exit { keep_runs: false, done: None },
            _ = terminate.recv() => Exit { keep_runs: true, done: None },
            _ = hangup.recv() => Exit { keep_runs: true, done: None },
        };
        tracing::info!(keep_runs, "exiting");
        // The file and the port go before the home's lock, so the next daemon finds both free.
        Presence::withdraw(app.host.home(), !keep_runs);
        drop((stop_listening, exits, notifier));
        let let_go = async {
            if keep_runs {
                app.host.detach().await;
                Ok(())
            } else {
                app.host.shutdown().await
            }
        };
        let outcome = app.host.home().with_heartbeat(let_go).await;
        if done.is_some_and(|done| done.send(outcome.clone()).is_err()) {
            tracing::debug!("the client that asked for the stop has left");
        }
        match tokio::time::timeout(LINGER, server).await {
            Ok(Ok(Ok(()))) => {}
            Ok(failure) => tracing::error!(?failure, "the HTTP server failed"),
            Err(_) => tracing::info!("cut off the responses that were still open"),
        }
        outcome
    }
}

async fn bind(config: &Config, home: &Home) -> Result<TcpListener> {
    let loopback = |port| SocketAddr::from((Ipv4Addr::LOCALHOST, port));
    let addresses = match config.listen {
        Some(address) if address.port() != 0 => vec![address],
        // Another user of the machine may have the usual port.
        None if home.is_default() => vec![loopback(DEFAULT_PORT), loopback(0)],
        // The same port as before, so that open pages and remote clients find the daemon again.
        any => {
            let (any, former) =
                (any.unwrap_or(loopback(0)), std::fs::read_to_string(port_file(home)));
            let former = former.ok().and_then(|port| port.parse().ok());
            former.map(|port| SocketAddr::new(any.ip(), port)).into_iter().chain([any]).collect()
        }
    };
    TcpListener::bind(addresses.as_slice()).await.map_err(|error| {
        Error::new(Code::InvalidConfig, format!("could not listen on {}: {error}", addresses[0]))
            .with_hint(format!("set another `listen` in {}", home.config_file().display()))
    })
}

fn port_file(home: &Home) -> std::path::PathBuf {
    home.dir().join("port")
}
