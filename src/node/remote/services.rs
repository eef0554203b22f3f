//! Services on other nodes. Each one that runs has a port here, which is forwarded over the link.

use std::{
    collections::HashMap,
    net::{Ipv4Addr, TcpListener},
    sync::{Arc, Mutex},
    time::Duration,
};

use tokio::task::JoinSet;
use tokio_util::task::AbortOnDropHandle;

use super::{Remote, validate};
use crate::{
    link::{self, Links},
    model::{
        Code, Error, Place, Result, Service, ServiceStatus, head,
        node::{Answer, Call},
    },
    node::protocol::Request,
    os::{lock, tasks::Tasks},
};

/// Below the ports that the system gives out by itself.
const PORTS: std::ops::Range<u16> = 20_000..30_000;
const CONNECTIONS: usize = 64;
const RETRY_FIRST: Duration = Duration::from_millis(500);
const RETRY_LONGEST: Duration = Duration::from_secs(30);
const LOG_BYTES: usize = 1024 * 1024;

pub struct Forwards {
    links: Arc<Links>,
    tasks: Tasks,
    /// By the id of the place and the name of the service.
    open: Mutex<HashMap<(String, String), Forward>>,
}

struct Forward {
    port: u16,
    /// Which start of the service it is for.
    keeper_pid: Option<u32>,
    /// Kept for the next start, whose task would otherwise find the port still taken.
    listener: TcpListener,
    task: AbortOnDropHandle<()>,
}

impl Forwards {
    pub fn new(links: Arc<Links>, tasks: Tasks) -> Self {
        Self { links, tasks, open: Mutex::default() }
    }

    pub fn end(&self, place: &Place) {
        lock(&self.open).retain(|(id, _), _| *id != place.id);
    }

    /// Gives the service its port here, and forwards that while the service runs.
    fn follow(&self, workspace: &str, place: &Place, service: &mut Service) -> Result<()> {
        let (key, node_port) = ((place.id.clone(), service.name.clone()), service.port);
        // The same after a restart, so that an open page finds the service again.
        let spread = crc32fast::hash(format!("{workspace}/{}", service.name).as_bytes());
        let usual = PORTS.start + (spread % PORTS.len() as u32) as u16;
        (service.node_port, service.port) = (Some(node_port), usual);
        let mut open = lock(&self.open);
        let former = open.remove(&key);
        open.retain(|_, forward| !forward.task.is_finished());
        let failed = |error| Error::io("open a port for the service", error);
        let forward = match former {
            _ if service.status != ServiceStatus::Running => return Ok(()),
            Some(same) if same.keeper_pid == service.keeper_pid && !same.task.is_finished() => same,
            former => {
                let bind = || {
                    TcpListener::bind(
                        &[usual, 0].map(|port| (Ipv4Addr::LOCALHOST, port).into())[..]
                            as &[std::net::SocketAddr],
                    )
                };
                let listener =
                    former.map_or_else(bind, |former| Ok(former.listener)).map_err(failed)?;
                listener.set_nonblocking(true).map_err(failed)?;
                let own = listener
                    .try_clone()
                    .and_then(tokio::net::TcpListener::from_std)
                    .map_err(failed)?;
                let (links, place, name) =
                    (self.links.clone(), place.clone(), service.name.clone());
                let ending = self.tasks.child_token();
                let task = self.tasks.spawn(async move {
                    tokio::select! {
                        () = accept_all(&links, &place, own, node_port) => {}
                        () = await_end(&links, &place, name) => {}
                        () = ending.cancelled() => {}
                    }
                });
                let port = listener.local_addr().map_err(failed)?.port();
                Forward {
                    port,
                    keeper_pid: service.keeper_pid,
                    listener,
                    task: AbortOnDropHandle::new(task),
                }
            }
        };
        service.port = forward.port;
        open.insert(key, forward);
        Ok(())
    }
}

async fn accept_all(
    links: &Arc<Links>,
    place: &Place,
    listener: tokio::net::TcpListener,
    port: u16,
) {
    let mut connections = JoinSet::new();
    loop {
        while connections.try_join_next().is_some() {}
        if connections.len() >= CONNECTIONS {
            connections.join_next().await;
        }
        let Ok((connection, _)) = listener.accept().await else {
            tokio::time::sleep(RETRY_FIRST).await;
            continue;
        };
        let (links, place) = (links.clone(), place.clone());
        connections.spawn(async move {
            connection.set_nodelay(true).ok();
            if let Ok(channel) = links.open(&place, link::Service::Port(port)).await {
                channel.splice(connection).await.ok();
            }
        });
    }
}

/// Returns once the service has ended. It keeps the link up, without which the service's keeper
/// would count itself an orphan.
async fn await_end(links: &Links, place: &Place, name: String) {
    let (request, mut pause) =
        (Request::AwaitService { place: place.id.clone(), name }, RETRY_FIRST);
    loop {
        let ended =
            async { links.open(place, link::Service::Work).await?.ask::<()>(&request).await };
        match ended.await {
            Err(error) if error.code == Code::NodeUnreachable => tokio::time::sleep(pause).await,
            _ => return,
        }
        pause = (pause * 2).min(RETRY_LONGEST);
    }
}

impl Remote<'_> {
    pub(super) async fn about_services(&self, workspace: &str, call: Call) -> Result<Answer> {
        // What has no place has no services either.
        let without_place = match call {
            Call::ListServices(_) => Some(Answer::ListServices(Vec::new())),
            Call::EndServices(_) => Some(Answer::EndServices(())),
            _ => None,
        };
        let ask = async {
            let (place, variables) = (self.place()?, self.variables().await?);
            let request =
                Request::Service { place: place.id.clone(), call: Box::new(call), variables };
            Ok((place, self.nodes.ask(place, &request).await?))
        };
        let (place, mut answer) = match (self.interruptible(ask).await, without_place) {
            (Err(Error { code: Code::NodeLost, .. }), Some(answer)) => return Ok(answer),
            (answer, _) => answer?,
        };
        let forwards = &self.nodes.forwards;
        match &mut answer {
            Answer::ListServices(services) => {
                validate::services(services);
                services.iter_mut().try_for_each(|it| forwards.follow(workspace, place, it))?;
            }
            Answer::StartService(service) | Answer::StopService(service) => {
                crate::model::check_name(&service.name)?;
                forwards.follow(workspace, place, service)?;
            }
            Answer::EndServices(()) => forwards.end(place),
            Answer::ReadServiceLog(log) => log.text = head(&log.text, LOG_BYTES).to_owned(),
            _ => {}
        }
        Ok(answer)
    }
}
