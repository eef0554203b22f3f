//! Requests to the daemon. They ride out its restart.

use std::{
    any::Any,
    cell::{Cell, RefCell},
    rc::Rc,
    time::Duration,
};

use axum::body::Bytes;
use futures_util::future::LocalBoxFuture;
use reqwest::{Method, RequestBuilder, Response, StatusCode, header};
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::time::{Instant, sleep};
use url::Url;

use super::{
    Shell,
    hang::{self, RecentHang},
    launch,
    remote::Remote,
};
use crate::{
    Home,
    host::CREDENTIAL_VARIABLE,
    model::{Code, Error, Result, Session},
    node::far,
    outbound,
    server::{
        ErrorBody,
        presence::{self, Presence},
    },
};

/// How long a lost daemon gets to be restarted by whoever looks after it, before we start one.
const RESTART_GRACE: Duration = Duration::from_secs(2);
/// How long a command inside a run waits: a daemon started there would die with the run.
const INSIDE_TIMEOUT: Duration = Duration::from_secs(10);
/// How long a new daemon may take to hear from a run's keeper, and so accept its credential.
const ADOPTION_TIMEOUT: Duration = Duration::from_secs(2);
const RETRY_TIMEOUT: Duration = Duration::from_secs(60);
const RETRY_PAUSE: Duration = Duration::from_millis(50);
const REMOTE_RETRY_PAUSE: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Client(Rc<Connection>);

struct Connection {
    home: Home,
    http: reqwest::Client,
    /// The credential of the run that this command is inside.
    credential: Option<String>,
    dir: Option<String>,
    remote: Option<Remote>,
    /// The home's own daemon, as last seen.
    daemon: RefCell<Option<Presence>>,
    has_answered: Cell<bool>,
    started_daemon: Cell<bool>,
    recent_hang: RecentHang,
    /// On another node, what keeps the path of the link's socket valid.
    _shortcut: Option<Box<dyn Any>>,
}

#[derive(Clone)]
pub struct Call {
    method: Method,
    segments: Vec<String>,
    query: Vec<(&'static str, String)>,
    body: Option<Value>,
    /// It does no harm if the daemon gets it twice.
    repeatable: bool,
    streams: bool,
    upgrades: bool,
    /// It names a session, as seen from the command's directory.
    is_local_name: bool,
}

impl Call {
    pub fn new(method: Method, segments: &[&str]) -> Self {
        let segments = segments.iter().map(|&segment| segment.to_owned()).collect();
        Self {
            repeatable: method == Method::GET,
            method,
            segments,
            query: Vec::new(),
            body: None,
            streams: false,
            upgrades: false,
            is_local_name: false,
        }
    }

    /// A call on the session that the user named, as seen from this directory.
    pub fn on(method: Method, session: &str, rest: &[&str]) -> Self {
        Self { is_local_name: true, ..Self::new(method, &[&["sessions", session], rest].concat()) }
    }

    pub fn query(mut self, name: &'static str, value: Option<impl ToString>) -> Self {
        self.query.extend(value.map(|value| (name, value.to_string())));
        self
    }

    pub fn body(self, body: Value) -> Self {
        Self { body: Some(body), ..self }
    }

    pub fn repeatable(self) -> Self {
        Self { repeatable: true, ..self }
    }

    pub fn websocket(self) -> Self {
        Self { upgrades: true, ..self }
    }

    pub fn streaming(self) -> Self {
        Self { streams: true, ..self }
    }
}

/// The credential of the run of `home` that this process is inside, if it is.
pub fn run_credential(home: &Home) -> Option<String> {
    std::env::var(CREDENTIAL_VARIABLE)
        .ok()
        .filter(|credential| credential.starts_with(&home.credential_prefix()))
}

fn unavailable(message: impl Into<String>) -> Error {
    Error::new(Code::DaemonUnavailable, message)
}

async fn await_from_inside(home: &Home) -> Result<Presence> {
    let error = unavailable("no daemon is running, and none can be started from inside a run");
    match launch::find_daemon(home).await? {
        Some(daemon) => Ok(daemon),
        None => launch::await_daemon(home, INSIDE_TIMEOUT).await.ok_or(error),
    }
}

/// Why one attempt at a call got no answer.
enum Unanswered {
    Lost(reqwest::Error),
    Hung,
}

impl Client {
    /// Starts the daemon if none runs.
    pub async fn connect(shell: &Shell) -> Result<Self> {
        if let Some(remote) = &shell.remote {
            return Self::new(shell, &remote.url, None);
        }
        if let Some(credential) = run_credential(&shell.home)
            && shell.home.dir().join(far::MACHINE_FILE).exists()
        {
            return Self::over_link(shell, credential);
        }
        shell.recent_hang.check()?;
        let found = match run_credential(&shell.home) {
            Some(_) => await_from_inside(&shell.home).await.map(|daemon| (daemon, false)),
            None => launch::ensure_daemon(&shell.home).await,
        };
        let (daemon, started) = found.map_err(|error| shell.recent_hang.remember(error))?;
        let client = Self::to(shell, daemon)?;
        client.0.started_daemon.set(started);
        Ok(client)
    }

    pub fn to(shell: &Shell, daemon: Presence) -> Result<Self> {
        let numbers = |version: &str| {
            version.split('.').map(str::parse::<u64>).map_while(Result::ok).collect::<Vec<_>>()
        };
        let (own, its) = (env!("CARGO_PKG_VERSION"), &daemon.version);
        if numbers(own) > numbers(its) {
            shell.out.warn(&format!("this is Hostler {own}, and the daemon is {its}: `hostler daemon restart` upgrades it"));
        }
        if daemon.is_behind_config(&shell.home) {
            shell.out.warn(
                "the configuration has changed: `hostler daemon restart` applies it, and runs go on",
            );
        }
        Self::new(shell, &address_of(&daemon)?, Some(daemon))
    }

    /// Inside a run on another node, which passes its socket's connections on to the daemon.
    fn over_link(shell: &Shell, credential: String) -> Result<Self> {
        let url = Url::parse("http://localhost").map_err(|error| unavailable(error.to_string()))?;
        let shortcut = crate::os::pipe::shortcut(shell.home.dir());
        let (held, dir) =
            shortcut.map_err(|error| Error::io("open the node's directory", error))?;
        let http = outbound::builder_for(&url).unix_socket(dir.join(far::DAEMON_SOCKET)).build();
        Ok(Self(Rc::new(Connection {
            http: http.map_err(|error| unavailable(outbound::cause_of(&error)))?,
            remote: Some(Remote {
                url: url.clone(),
                token: Some(credential.clone()),
                is_configured: false,
            }),
            credential: Some(credential),
            // The link comes back by itself, so it is waited for as a daemon that restarts is.
            has_answered: Cell::new(true),
            _shortcut: Some(Box::new(held)),
            ..Self::connection(shell, &url, None)?
        })))
    }

    fn new(shell: &Shell, url: &Url, daemon: Option<Presence>) -> Result<Self> {
        Self::connection(shell, url, daemon).map(|connection| Self(Rc::new(connection)))
    }

    fn connection(shell: &Shell, url: &Url, daemon: Option<Presence>) -> Result<Connection> {
        Ok(Connection {
            home: shell.home.clone(),
            http: outbound::client_for(url)
                .map_err(|error| unavailable(outbound::cause_of(&error)))?,
            credential: run_credential(&shell.home).filter(|_| daemon.is_some()),
            dir: shell.dir().ok(),
            remote: shell.remote.clone().filter(|_| daemon.is_none()),
            daemon: RefCell::new(daemon),
            has_answered: Cell::new(false),
            started_daemon: Cell::new(false),
            recent_hang: shell.recent_hang.clone(),
            _shortcut: None,
        })
    }

    /// For a client that lasts: its user's next request is a new command, and not a reconnection.
    pub async fn start_stopped_daemon(&self) -> Result<()> {
        let Connection { home, credential, remote, .. } = &*self.0;
        if credential.is_none() && remote.is_none() && Presence::was_stopped(home) {
            launch::ensure_daemon(home).await?;
        }
        Ok(())
    }

    pub fn started_daemon(&self) -> bool {
        self.0.started_daemon.get()
    }

    /// Whether the last call failed because the daemon is hung.
    pub fn found_hang(&self) -> bool {
        self.0.recent_hang.check().is_err()
    }

    /// None if it is remote.
    pub fn daemon(&self) -> Option<Presence> {
        self.0.daemon.borrow().clone()
    }

    /// The caller's environment, for the session to launch with. That of a run is not passed on,
    /// and nor is one that would go to another machine.
    pub fn environment(&self) -> Option<crate::model::Environment> {
        (self.0.credential.is_none() && self.0.remote.is_none()).then(crate::os::environment)
    }

    pub async fn session(&self, session: &str) -> Result<Session> {
        self.call(Call::on(Method::GET, session, &[])).await
    }

    /// Without its turns and runs, which grow with its history.
    pub async fn summary(&self, session: &str) -> Result<Session> {
        self.call(Call::on(Method::GET, session, &[]).query("brief", Some(true))).await
    }

    pub async fn call<T: DeserializeOwned>(&self, call: Call) -> Result<T> {
        serde_json::from_slice(&self.body_of(&call).await?).map_err(|error| {
            Error::new(Code::Internal, format!("the daemon's answer cannot be read: {error}"))
        })
    }

    /// Apart from `call`, and boxed, so that it is compiled once and not for each type of answer.
    fn body_of<'a>(&'a self, call: &'a Call) -> LocalBoxFuture<'a, Result<Bytes>> {
        Box::pin(self.persist(call, async |response| response.bytes().await))
    }

    pub async fn open(&self, call: Call) -> Result<Response> {
        self.persist(&call, async |response| Ok(response)).await
    }

    /// Makes the call until a daemon has answered it.
    async fn persist<T>(
        &self,
        call: &Call,
        read: impl AsyncFn(Response) -> reqwest::Result<T>,
    ) -> Result<T> {
        self.0.recent_hang.check()?;
        let start = Instant::now();
        let mut refused_since = None;
        loop {
            let (url, token) = self.address().await?;
            let request = self.request(call, url.clone(), &token)?;
            let exchange = async {
                let response = request.send().await?;
                if !response.status().is_success() && !response.status().is_informational() {
                    return Ok(Err(refusal(response).await));
                }
                self.0.has_answered.set(true);
                read(response).await.map(Ok)
            };
            let health = route(url.clone(), &["health"]);
            let outcome = tokio::select! {
                biased;
                outcome = exchange => outcome.map_err(Unanswered::Lost),
                () = hang::detect(|| self.0.http.get(health.clone()).bearer_auth(&token)) => Err(Unanswered::Hung),
            };
            let (error, may_have_arrived) = match outcome {
                Ok(Ok(answer)) => return Ok(answer),
                Ok(Err(refusal)) => (refusal, true),
                Err(Unanswered::Lost(error)) => (lost(&error), !error.is_connect()),
                Err(Unanswered::Hung) => match self.daemon() {
                    Some(daemon) => {
                        return Err(self.give_up(call, hang::of_daemon(&self.0.home, &daemon)));
                    }
                    // The silence may be the network's, which is worth another try.
                    None if call.repeatable && self.0.has_answered.get() => {
                        (hang::of_remote(&url), true)
                    }
                    None => return Err(self.give_up(call, hang::of_remote(&url))),
                },
            };
            let tries_again = match error.code {
                Code::Unauthorized if self.0.credential.is_some() => {
                    refused_since.get_or_insert_with(Instant::now).elapsed() < ADOPTION_TIMEOUT
                }
                Code::DaemonUnavailable if call.repeatable || !may_have_arrived => {
                    match self.daemon() {
                        Some(last) => {
                            Presence::find(&self.0.home).is_none_or(|now| now.pid != last.pid)
                                || start.elapsed() < RETRY_TIMEOUT
                        }
                        // An address that has never answered is more likely wrong than restarting.
                        None => self.0.has_answered.get() && start.elapsed() < RETRY_TIMEOUT,
                    }
                }
                _ => false,
            };
            if !tries_again {
                return Err(error);
            }
            sleep(if self.0.remote.is_some() { REMOTE_RETRY_PAUSE } else { RETRY_PAUSE }).await;
        }
    }

    fn give_up(&self, call: &Call, hang: Error) -> Error {
        let mut error = self.0.recent_hang.remember(hang);
        if !call.method.is_safe() {
            error.message += "; the request may still take effect if the daemon resumes";
        }
        error
    }

    fn request(&self, call: &Call, base: Url, token: &str) -> Result<RequestBuilder> {
        // A URL would drop these segments, and the call would go to another route.
        if let Some(odd) =
            call.segments.iter().find(|segment| matches!(segment.as_str(), "" | "." | ".."))
        {
            return Err(Error::new(Code::NotFound, format!("there is no `{odd}`")));
        }
        let url = route(base, &call.segments);
        let mut request =
            self.0.http.request(call.method.clone(), url).bearer_auth(token).query(&call.query);
        if let Some(dir) = self.0.dir.as_ref().filter(|_| call.is_local_name) {
            request = request.query(&[("cwd", dir)]);
        }
        if call.upgrades {
            // The key is 16 bytes in base64, which these 22 digits and their padding are.
            let key = format!("{}A==", &crate::os::random_hex(11)?[..21]);
            request =
                request.header(header::CONNECTION, "upgrade").header(header::UPGRADE, "websocket");
            request = request
                .header(header::SEC_WEBSOCKET_VERSION, "13")
                .header(header::SEC_WEBSOCKET_KEY, key);
        }
        if call.streams {
            request = request.header(header::ACCEPT, "text/event-stream");
        }
        if let Some(body) = &call.body {
            request = request.json(body);
        }
        Ok(request)
    }

    /// Where the daemon is now, and the token for it.
    pub async fn address(&self) -> Result<(Url, String)> {
        match (&self.0.remote, &self.0.credential) {
            (Some(Remote { url, token: Some(token), .. }), _) => Ok((url.clone(), token.clone())),
            (Some(Remote { url, token: None, .. }), _) => Err(Error::invalid(format!("{url} needs a token"))
                .with_hint("set HOSTLER_TOKEN, or `token` in [client]; `hostler token create NAME --scope full` on its machine makes one")),
            (None, credential) => {
                let url = address_of(&self.find_daemon().await?)?;
                Ok((url, credential.clone().map_or_else(|| presence::read_token(&self.0.home), Ok)?))
            }
        }
    }

    /// Checked before every request, so that no token goes to whoever has a dead daemon's port.
    async fn find_daemon(&self) -> Result<Presence> {
        let home = &self.0.home;
        let daemon = match launch::await_daemon(home, RESTART_GRACE).await {
            Some(daemon) => daemon,
            None if Presence::was_stopped(home) => {
                return Err(unavailable("the daemon was stopped"));
            }
            None if self.0.credential.is_some() => await_from_inside(home).await?,
            None => {
                let (daemon, started) = launch::ensure_daemon(home).await?;
                self.0.started_daemon.set(started || self.started_daemon());
                daemon
            }
        };
        self.0.daemon.replace(Some(daemon.clone()));
        Ok(daemon)
    }
}

fn route(mut base: Url, segments: &[impl AsRef<str>]) -> Url {
    if let Ok(mut path) = base.path_segments_mut() {
        path.pop_if_empty().push("v1").extend(segments);
    }
    base
}

fn address_of(daemon: &Presence) -> Result<Url> {
    Url::parse(&daemon.url).map_err(|error| unavailable(error.to_string()))
}

/// A proxy answers in its own words.
async fn refusal(response: Response) -> Error {
    let status = response.status();
    match response.json::<ErrorBody>().await {
        Ok(ErrorBody { error }) => error,
        Err(_) if status == StatusCode::PAYLOAD_TOO_LARGE => {
            Error::new(Code::TooLarge, "a proxy refused the request as too large")
        }
        Err(_) if status.is_server_error() => {
            unavailable(format!("the daemon cannot be reached: {status}"))
        }
        Err(_) => Error::new(Code::Internal, format!("what answered with {status} is not Hostler")),
    }
}

fn lost(error: &reqwest::Error) -> Error {
    let cause = outbound::cause_of(error);
    match error.is_connect() {
        true => unavailable(format!("the daemon cannot be reached: {cause}")),
        false => unavailable(format!("the connection to the daemon was lost: {cause}"))
            .with_hint("`hostler show` tells whether the request took effect"),
    }
}
