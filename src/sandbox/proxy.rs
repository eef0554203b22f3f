//! A sandbox's only way to the network: an HTTP proxy with an allow-list.
//!
//! It resolves no name that is not allowed, since a lookup can carry data out. It connects to the
//! very addresses that it has checked, so a name cannot change its meaning in between.

use std::{
    cell::RefCell,
    collections::BTreeMap,
    convert::Infallible,
    io,
    net::SocketAddr,
    path::PathBuf,
    rc::{Rc, Weak},
    sync::Arc,
    time::Duration,
};

use http_body_util::{Either, Empty, Full};
use hyper::{
    Method, Request, Response, StatusCode, Uri,
    body::{Body, Bytes, Incoming},
    header::{HOST, HeaderValue, PROXY_AUTHORIZATION},
    service::service_fn,
    upgrade::OnUpgrade,
};
use hyper_util::{
    client::proxy::matcher::{Intercept, Matcher},
    rt::TokioIo,
};
use tokio::{
    io::{AsyncRead, AsyncWrite, copy_bidirectional},
    net::{TcpListener, TcpStream, lookup_host},
    sync::{OnceCell, Semaphore},
    task::{LocalSet, spawn_local},
    time::{Instant, sleep, timeout},
};

use super::{ASK_SOCKET, Ask, HOSTS};
use crate::{
    model::{Code, Endpoint, HostRule, is_public},
    os,
    wire::Channel,
};

const CONNECTIONS: usize = 512;
/// The hosts that may be in question at once.
const QUESTIONS: usize = 32;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(30);
/// How long a question waits for a daemon, which may be restarting, and for its answer.
const DAEMON_TIMEOUT: Duration = Duration::from_secs(10);
const ANSWER_TIMEOUT: Duration = Duration::from_secs(60);
const RETRY: Duration = Duration::from_millis(200);

/// A pending approval of a host. Once answered, it holds `Ok` or the reason for the refusal.
type Question = Weak<OnceCell<Result<(), String>>>;
type Refusal = (StatusCode, String);
type Answer = Response<Either<Incoming, Full<Bytes>>>;
trait Stream: AsyncRead + AsyncWrite + Unpin {}
impl<T: AsyncRead + AsyncWrite + Unpin> Stream for T {}

pub struct Proxy {
    workspace: Option<String>,
    asks_in: PathBuf,
    /// The company's proxy, as this process's own variables name it.
    upstream: Matcher,
    /// Connections to one host share a question, and so its answer.
    questions: RefCell<BTreeMap<Endpoint, Question>>,
}

fn unreachable(to: impl std::fmt::Display, why: impl std::fmt::Display) -> Refusal {
    (StatusCode::BAD_GATEWAY, format!("{to} cannot be reached: {why}"))
}

/// The host writes the list anew when a person changes it.
fn rules() -> Vec<HostRule> {
    std::fs::read(HOSTS)
        .ok()
        .and_then(|json| serde_json::from_slice(&json).ok())
        .unwrap_or_default()
}

impl Proxy {
    pub fn new(workspace: Option<String>, asks_in: PathBuf) -> Self {
        Self { workspace, asks_in, upstream: Matcher::from_env(), questions: RefCell::default() }
    }

    /// The first listener is the proxy's. Each other stands for its port on this machine's loopback.
    pub async fn serve(self, listeners: Vec<std::net::TcpListener>) -> io::Result<()> {
        let (proxy, tasks, room) =
            (Rc::new(self), LocalSet::new(), Arc::new(Semaphore::new(CONNECTIONS)));
        for (index, listener) in listeners.into_iter().enumerate() {
            listener.set_nonblocking(true)?;
            let port = Some(listener.local_addr()?.port()).filter(|_| index > 0);
            tasks.spawn_local(proxy.clone().accept(
                TcpListener::from_std(listener)?,
                port,
                room.clone(),
            ));
        }
        tasks.await;
        Ok(())
    }

    async fn accept(
        self: Rc<Self>,
        listener: TcpListener,
        port: Option<u16>,
        room: Arc<Semaphore>,
    ) {
        while let Ok(permit) = room.clone().acquire_owned().await {
            let Ok((client, _)) = listener.accept().await else {
                sleep(RETRY).await;
                continue;
            };
            let proxy = self.clone();
            client.set_nodelay(true).ok();
            spawn_local(async move {
                match port {
                    Some(port) => proxy.forward_port(client, port).await,
                    None => proxy.serve_client(client).await,
                };
                drop(permit);
            });
        }
    }

    async fn forward_port(self: Rc<Self>, mut client: TcpStream, port: u16) -> Option<()> {
        let mut server = self.tunnel(&Endpoint::new("localhost", port)?).await.ok()?;
        copy_bidirectional(&mut client, &mut server).await.ok().map(drop)
    }

    async fn serve_client(self: Rc<Self>, client: TcpStream) -> Option<()> {
        let opened = Rc::new(RefCell::new(None));
        let service = service_fn(|request| {
            let (proxy, opened) = (self.clone(), opened.clone());
            async move {
                Ok::<_, Infallible>(match proxy.answer(request).await {
                    Ok((answer, tunnel)) => {
                        opened.replace(tunnel);
                        answer
                    }
                    Err((status, why)) => {
                        let mut answer =
                            Response::new(Either::Right(format!("hostler: {why}\n").into()));
                        *answer.status_mut() = status;
                        answer
                    }
                })
            }
        });
        let mut builder = hyper::server::conn::http1::Builder::new();
        builder.preserve_header_case(true);
        builder.serve_connection(TokioIo::new(client), service).with_upgrades().await.ok()?;
        let (upgrade, mut server) = opened.take()?;
        copy_bidirectional(&mut TokioIo::new(upgrade.await.ok()?), &mut server).await.ok().map(drop)
    }

    /// Also returns the two ends of the tunnel that follows a `CONNECT`.
    async fn answer(
        self: Rc<Self>,
        mut request: Request<Incoming>,
    ) -> Result<(Answer, Option<(OnUpgrade, Box<dyn Stream>)>), Refusal> {
        let (uri, is_tunnel) = (request.uri().clone(), request.method() == Method::CONNECT);
        let malformed =
            || (StatusCode::BAD_REQUEST, "this proxy takes CONNECT, or an http:// URL".to_owned());
        let host = uri.host().filter(|_| is_tunnel || uri.scheme_str() == Some("http"));
        let port = uri.port_u16().or((!is_tunnel).then_some(80));
        let to = host
            .zip(port)
            .and_then(|(host, port)| Endpoint::new(host, port))
            .ok_or_else(malformed)?;
        if is_tunnel {
            let tunnel = (hyper::upgrade::on(request), self.tunnel(&to).await?);
            return Ok((Response::new(Either::Right(Full::default())), Some(tunnel)));
        }
        let (server, upstream) = self.connect(&to, "http").await?;
        // What goes on names the host that was checked, and no other.
        let authority = to.to_string();
        let authority = authority.strip_suffix(":80").unwrap_or(&authority);
        let path = uri.path_and_query().map_or("/", |path| path.as_str());
        let target = if upstream.is_some() { &format!("http://{authority}{path}") } else { path };
        *request.uri_mut() = target.parse().map_err(|_| malformed())?;
        let headers = request.headers_mut();
        headers.insert(HOST, HeaderValue::from_str(authority).map_err(|_| malformed())?);
        headers.remove("proxy-connection");
        let answer = send(server, request, upstream.as_ref()).await;
        Ok((answer.map_err(|error| unreachable(&to, error))?.map(Either::Left), None))
    }

    async fn tunnel(&self, to: &Endpoint) -> Result<Box<dyn Stream>, Refusal> {
        let (server, upstream) = self.connect(to, "https").await?;
        let Some(upstream) = upstream else { return Ok(Box::new(server)) };
        let request = Request::connect(to.to_string()).header(HOST, to.to_string());
        let request =
            request.body(Empty::<Bytes>::new()).map_err(|error| unreachable(to, error))?;
        let answer =
            send(server, request, Some(&upstream)).await.map_err(|error| unreachable(to, error))?;
        if !answer.status().is_success() {
            return Err(unreachable(
                to,
                format_args!("the upstream proxy answers {}", answer.status()),
            ));
        }
        let tunnel = hyper::upgrade::on(answer).await.map_err(|error| unreachable(to, error))?;
        Ok(Box::new(TokioIo::new(tunnel)))
    }

    /// Connects to `to` if that is allowed; or to the upstream proxy for it, which is then returned.
    async fn connect(
        &self,
        to: &Endpoint,
        scheme: &str,
    ) -> Result<(TcpStream, Option<Intercept>), Refusal> {
        self.permit(to, None).await?;
        let url =
            format!("{scheme}://{to}").parse::<Uri>().map_err(|error| unreachable(to, error))?;
        // The upstream proxy's loopback is not this machine's.
        let upstream = self
            .upstream
            .intercept(&url)
            .filter(|_| HostRule::from(to.clone()).loopback_port().is_none());
        let addresses = match lookup_host((&*to.host, to.port)).await {
            Ok(found) => self.permitted(to, found.collect()).await?,
            // Behind a proxy, the machine may resolve no outside names itself.
            Err(_) if upstream.is_some() => Vec::new(),
            Err(error) => return Err(unreachable(to, error)),
        };
        let connect = async {
            match upstream.as_ref().map(Intercept::uri) {
                None => TcpStream::connect(&addresses[..]).await,
                Some(uri) if uri.scheme_str() == Some("http") => {
                    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
                    let connected = TcpStream::connect((host, uri.port_u16().unwrap_or(80))).await;
                    connected
                        .map_err(|error| io::Error::other(format!("the upstream proxy: {error}")))
                }
                Some(_) => {
                    Err(io::Error::other("the upstream proxy's URL must begin with http://"))
                }
            }
        };
        let server =
            timeout(CONNECT_TIMEOUT, connect).await.unwrap_or_else(|late| Err(late.into()));
        let server = server.map_err(|error| unreachable(to, error))?;
        server.set_nodelay(true).ok();
        Ok((server, upstream))
    }

    /// Those of the addresses of `to` that may be connected to.
    async fn permitted(
        &self,
        to: &Endpoint,
        found: Vec<SocketAddr>,
    ) -> Result<Vec<SocketAddr>, Refusal> {
        let usable = usable(to, &found, &rules());
        let Some(first) = found.first().filter(|_| usable.is_empty()) else { return Ok(usable) };
        self.permit(&endpoint_of(first), Some(to.host.clone())).await.map(|()| vec![*first])
    }

    async fn permit(&self, to: &Endpoint, name: Option<String>) -> Result<(), Refusal> {
        if to.is_in(&rules()) {
            return Ok(());
        }
        let refuse = |why: &str| {
            (StatusCode::FORBIDDEN, format!("this sandbox may not connect to {to}: {why}"))
        };
        let workspace = self.workspace.clone().ok_or_else(|| refuse("it has no session"))?;
        let question = {
            let all = &mut *self.questions.borrow_mut();
            all.retain(|_, question| question.upgrade().is_some_and(|it| !it.initialized()));
            if all.len() >= QUESTIONS && !all.contains_key(to) {
                return Err(refuse("too many hosts are in question"));
            }
            let question = all.get(to).and_then(Weak::upgrade).unwrap_or_default();
            all.insert(to.clone(), Rc::downgrade(&question));
            question
        };
        // The question is dropped with its last client, so an answer of "once" is kept for the next.
        let ask = Ask { workspace, to: to.clone(), name };
        let ask_once = async || {
            let answer = timeout(ANSWER_TIMEOUT, self.ask(&ask)).await;
            answer.unwrap_or(Err("the daemon does not answer".to_owned()))
        };
        question.get_or_init(ask_once).await.clone().map_err(|why| refuse(&why))
    }

    async fn ask(&self, ask: &Ask) -> Result<(), String> {
        let mut deadline = Instant::now() + DAEMON_TIMEOUT;
        while Instant::now() < deadline {
            if let Ok(stream) = os::pipe::connect_in(&self.asks_in, ASK_SOCKET).await {
                match Channel::new(stream, "the daemon", Arc::new(())).ask(ask).await {
                    Err(error) if error.code == Code::NodeUnreachable => {
                        deadline = Instant::now() + DAEMON_TIMEOUT
                    }
                    answer => return answer.map_err(|error| error.message),
                }
            }
            sleep(RETRY).await;
        }
        Err("it is not on the list, and no daemon is there to ask a person".to_owned())
    }
}

fn endpoint_of(address: &SocketAddr) -> Endpoint {
    Endpoint { host: address.ip().to_canonical().to_string(), port: address.port() }
}

/// To allow a name is not to allow a private address that its owner has pointed it at.
fn usable(to: &Endpoint, found: &[SocketAddr], rules: &[HostRule]) -> Vec<SocketAddr> {
    let is_usable =
        |it: &&SocketAddr| to.is_private() || is_public(it.ip()) || endpoint_of(it).is_in(rules);
    found.iter().filter(is_usable).copied().collect()
}

/// One request on a connection of its own.
async fn send<B>(
    server: TcpStream,
    mut request: Request<B>,
    upstream: Option<&Intercept>,
) -> hyper::Result<Response<Incoming>>
where
    B: Body<Data: Send, Error: Into<Box<dyn std::error::Error + Send + Sync>>> + 'static,
{
    request.headers_mut().remove(PROXY_AUTHORIZATION);
    let login = upstream.and_then(Intercept::basic_auth);
    request.headers_mut().extend(login.map(|login| (PROXY_AUTHORIZATION, login.clone())));
    let mut builder = hyper::client::conn::http1::Builder::new();
    let (mut sender, connection) =
        builder.preserve_header_case(true).handshake(TokioIo::new(server)).await?;
    spawn_local(connection.with_upgrades());
    sender.send_request(request).await
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_leads_to_a_private_address_only_if_that_is_listed() {
        let found = ["169.254.169.254:80", "10.0.0.5:80", "[::ffff:127.0.0.1]:80", "1.1.1.1:80"];
        let found = found.map(|address| address.parse().unwrap());
        let usable_with = |rules: &[&str]| {
            usable(
                &Endpoint::new("a.example", 80).unwrap(),
                &found,
                &HostRule::parse_all(rules).unwrap(),
            )
        };
        assert_eq!(usable_with(&["a.example", "*", "10.0.0.5:443"]), found[3..]);
        assert_eq!(usable_with(&["a.example", "10.0.0.5", "localhost:80"]), found[1..]);
    }
}
