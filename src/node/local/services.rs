//! Long-lived commands that belong to a workspace. They outlive runs and hosts, and each is on
//! record beside its keeper.

use std::{
    net::{IpAddr, Ipv4Addr, Ipv6Addr, TcpListener, TcpStream},
    sync::Arc,
    time::Duration,
};

use serde::{Deserialize, Serialize};

use super::{Job, Local, Serve};
use crate::{
    keeper::{self, Link},
    model::{
        Code, Error, Prepared, Result, Service, ServiceLog, ServiceStatus, Time, limits,
        node::{
            EndServices, HasRunningService, ListServices, ReadServiceLog, RemoveService,
            StartService, StopService,
        },
    },
    os::{self, tasks::blocking},
};

#[derive(Serialize, Deserialize)]
struct ServiceRecord {
    name: String,
    command: Vec<String>,
    port: u16,
    started_at: Time,
}

type Kept = keeper::Job<ServiceRecord>;

fn describe(kept: &Kept) -> Service {
    let ServiceRecord { name, command, port, started_at } = &kept.about;
    let (keeper_pid, exit_code) = (kept.keeper_pid(), kept.exit_code());
    let status = match (exit_code, keeper_pid) {
        (Some(_), _) => ServiceStatus::Exited,
        (None, Some(_)) => ServiceStatus::Running,
        (None, None) => ServiceStatus::Stopped,
    };
    let (name, command) = (name.clone(), command.clone());
    let (port, node_port, started_at) = (*port, None, *started_at);
    Service {
        name,
        command,
        status,
        port,
        node_port,
        listening: false,
        keeper_pid,
        exit_code,
        started_at,
    }
}

/// A server that is told `localhost` may bind either address.
fn is_listening(port: u16) -> bool {
    const TIMEOUT: Duration = Duration::from_millis(200);
    let accepts =
        |address: IpAddr| TcpStream::connect_timeout(&(address, port).into(), TIMEOUT).is_ok();
    accepts(Ipv4Addr::LOCALHOST.into()) || accepts(Ipv6Addr::LOCALHOST.into())
}

fn keeper_name(workspace: &str, service: &str) -> String {
    format!("{workspace}-{}", service.to_lowercase())
}

fn no_such_service(name: &str) -> Error {
    Error::new(Code::NotFound, format!("there is no service `{name}`"))
}

impl Local {
    /// The services of a workspace, or of all.
    async fn services_of(self: &Arc<Self>, workspace: Option<&str>) -> Result<Vec<Kept>> {
        let (node, prefix) =
            (self.clone(), workspace.map(|id| keeper_name(id, "")).unwrap_or_default());
        blocking(move || {
            Ok(node
                .services
                .job_names(&prefix)
                .iter()
                .filter_map(|name| node.services.job(name))
                .collect())
        })
        .await
    }

    async fn service(self: &Arc<Self>, workspace: &str, name: &str) -> Result<Option<Kept>> {
        let services = self.services_of(Some(workspace)).await?;
        Ok(services.into_iter().find(|kept| kept.about.name.to_lowercase() == name.to_lowercase()))
    }

    async fn existing_service(self: &Arc<Self>, workspace: &str, name: &str) -> Result<Kept> {
        self.service(workspace, name).await?.ok_or_else(|| no_such_service(name))
    }

    /// Stays connected to the service's keeper. If the keeper is killed, ends the processes that
    /// it left.
    fn stay_connected(&self, kept: Kept, link: Option<Link>) {
        self.tasks.spawn_until_end(async move {
            let _link = match link {
                Some(link) => Some(link),
                None => kept.attach().await,
            };
            kept.exit().await;
            if let Err(error) = kept.close().await {
                tracing::error!(
                    service = kept.about.name,
                    "its processes could not be ended: {error}"
                );
            }
        });
    }

    /// Returns once the service is not running.
    #[cfg(feature = "cli")]
    pub(super) async fn await_service(self: &Arc<Self>, workspace: &str, name: &str) -> Result<()> {
        if let Some(kept) = self.service(workspace, name).await? {
            kept.exit().await;
        }
        Ok(())
    }

    pub(super) async fn adopt_services(self: &Arc<Self>) -> Result<()> {
        self.services_of(None).await?.into_iter().for_each(|kept| self.stay_connected(kept, None));
        Ok(())
    }

    /// Forgets the oldest service that has ended, if the workspace has as many as it may.
    async fn make_room(self: &Arc<Self>, workspace: &str) -> Result<()> {
        let services = self.services_of(Some(workspace)).await?;
        if services.len() < limits::SERVICES {
            return Ok(());
        }
        let ended = services.iter().filter(|other| other.keeper_pid().is_none());
        let full = || {
            Error::new(
                Code::LimitReached,
                format!("a workspace has at most {} services", limits::SERVICES),
            )
        };
        let oldest = ended.min_by_key(|other| other.about.started_at).ok_or_else(full)?;
        oldest.close().await.map(|()| oldest.discard())
    }
}

impl Serve for ListServices {
    async fn serve(self, job: &Job) -> Result<Vec<Service>> {
        let services = job.node.services_of(Some(&self.workspace)).await?;
        let probed = |service: Service| {
            let listening = service.status == ServiceStatus::Running && is_listening(service.port);
            Service { listening, ..service }
        };
        blocking(move || Ok(services.iter().map(describe).map(probed).collect())).await
    }
}

impl Serve for StartService {
    async fn serve(self, job: &Job) -> Result<Service> {
        let (node, Self { workspace, dir, mut name, command }) = (&job.node, self);
        let former = node.service(&workspace, &name).await?;
        let mut command = match (command, former.as_ref().map(describe)) {
            (None, None) => return Err(no_such_service(&name)),
            (None, Some(former)) => {
                name = former.name;
                former.command
            }
            (Some(command), Some(running)) if running.status == ServiceStatus::Running => {
                let conflict = Error::new(
                    Code::ServiceConflict,
                    format!("`{name}` is running another command"),
                );
                return if running.command == command { Ok(running) } else { Err(conflict) };
            }
            (Some(command), Some(_)) => command,
            (Some(command), None) => node.make_room(&workspace).await.map(|()| command)?,
        };
        let mut env = job.context.env.clone();
        let (wanted, search_path) =
            (command.first().map_or("", String::as_str), env.get("PATH").unwrap_or_default());
        let program = os::program::find(wanted, search_path, &dir).ok_or_else(|| {
            Error::new(Code::ProgramNotFound, format!("`{wanted}` was not found in {search_path}"))
                .with_hint("no shell reads the command; for one that needs a shell, use `sh -c`")
        })?;
        if let Some(former) = &former {
            former.close().await?;
        }
        // A service that has just started may not have bound its port yet.
        let running =
            node.services_of(None).await?.into_iter().filter(|other| other.keeper_pid().is_some());
        let taken: Vec<_> = running.map(|other| other.about.port).collect();
        let port = free_port(former.map(|former| former.about.port), &taken)?;
        env.set("PORT", port.to_string());
        env.set("PWD", dir.to_string_lossy());
        let keeper_name = keeper_name(&workspace, &name);
        let record = ServiceRecord { name, command: command.clone(), port, started_at: os::now() };
        command.splice(..1, [program.to_string_lossy().into_owned()]);
        let (kept, link) =
            node.services.start_job(&keeper_name, record, Prepared::new(command, dir, env)).await?;
        let service = describe(&kept);
        node.stay_connected(kept, Some(link));
        Ok(service)
    }
}

impl Serve for StopService {
    async fn serve(self, job: &Job) -> Result<Service> {
        let kept = job.node.existing_service(&self.workspace, &self.name).await?;
        kept.close().await.map(|()| describe(&kept))
    }
}

impl Serve for RemoveService {
    async fn serve(self, job: &Job) -> Result<()> {
        let Self { workspace, name } = self;
        let kept = job.node.existing_service(&workspace, &name).await?;
        if describe(&kept).status == ServiceStatus::Running {
            return Err(Error::new(Code::ServiceConflict, format!("`{name}` is running"))
                .with_hint("stop it first"));
        }
        kept.close().await.map(|()| kept.discard())
    }
}

impl Serve for ReadServiceLog {
    async fn serve(self, job: &Job) -> Result<ServiceLog> {
        let kept = job.node.existing_service(&self.workspace, &self.name).await?;
        blocking(move || {
            let running = kept.keeper_pid().is_some();
            let (text, next) = kept.read(self.after);
            Ok(ServiceLog { text, next, running })
        })
        .await
    }
}

impl Serve for EndServices {
    async fn serve(self, job: &Job) -> Result<()> {
        job.node.services.end_jobs(&keeper_name(&self.workspace, "")).await?;
        let ended = job.node.services_of(Some(&self.workspace)).await?;
        blocking(move || {
            ended.iter().for_each(Kept::discard);
            Ok(())
        })
        .await
    }
}

impl Serve for HasRunningService {
    async fn serve(self, job: &Job) -> Result<bool> {
        Ok(job.node.services_of(None).await?.iter().any(|kept| kept.keeper_pid().is_some()))
    }
}

fn free_port(preferred: Option<u16>, taken: &[u16]) -> Result<u16> {
    const ANY: u16 = 0;
    let bind = |port| TcpListener::bind(("127.0.0.1", port)).ok()?.local_addr().ok();
    let mut free = preferred.into_iter().chain([ANY; 16]).filter_map(bind).map(|at| at.port());
    free.find(|port| !taken.contains(port))
        .ok_or_else(|| Error::new(Code::LaunchFailed, "no port is free"))
}
