//! Long-lived commands that belong to a workspace. They outlive runs and hosts.

use std::{net::TcpListener, sync::Arc};

use serde::{Deserialize, Serialize};

use super::{Host, Lock, Shared, create::check_name, environments::Given, to_the_end, work};
use crate::{
    keeper::{Job, Link},
    model::{
        Code, Environment, Error, NewService, Prepared, Result, Service, ServiceLog, ServiceStatus,
        SessionId, Time, limits,
    },
    os,
};

#[derive(Serialize, Deserialize)]
struct About {
    name: String,
    command: Vec<String>,
    port: u16,
    started_at: Time,
}

fn describe(job: &Job<About>) -> Service {
    let About { name, command, port, started_at } = &job.about;
    let (keeper_pid, exit_code) = (job.keeper_pid(), job.exit_code());
    let status = match (exit_code, keeper_pid) {
        (Some(_), _) => ServiceStatus::Exited,
        (None, Some(_)) => ServiceStatus::Running,
        (None, None) => ServiceStatus::Stopped,
    };
    Service {
        name: name.clone(),
        command: command.clone(),
        status,
        port: *port,
        keeper_pid,
        exit_code,
        started_at: *started_at,
    }
}

fn job_name(workspace: &str, service: &str) -> String {
    format!("{workspace}-{}", service.to_lowercase())
}

impl Shared {
    fn service(&self, workspace: &str, name: &str) -> Result<Job<About>> {
        let job =
            check_name(name).ok().and_then(|()| self.services.job(&job_name(workspace, name)));
        job.ok_or_else(|| Error::new(Code::NotFound, format!("there is no service `{name}`")))
    }

    fn services_of(&self, prefix: &str) -> Vec<Job<About>> {
        self.services.job_names(prefix).iter().filter_map(|name| self.services.job(name)).collect()
    }

    #[cfg(feature = "server")]
    pub(super) fn has_running_service(&self) -> bool {
        self.services_of("").iter().any(|job| job.keeper_pid().is_some())
    }

    /// Keeps the service's keeper company, and sweeps up if that is killed.
    fn attend(self: &Arc<Self>, job: Job<About>, link: Option<Link>) {
        self.chore(async move {
            let _link = match link {
                Some(link) => Some(link),
                None => job.attach().await,
            };
            job.exit().await;
            let _ = job.close().await;
        });
    }
}

impl Host {
    pub(super) fn adopt_services(&self) {
        self.shared.services_of("").into_iter().for_each(|job| self.shared.attend(job, None));
    }

    async fn workspace_id(&self, id: &SessionId) -> Result<String> {
        Ok(self.shared.store.header(id).await?.workspace.id)
    }

    /// The services of the session's workspace, by name.
    pub async fn services(&self, id: &SessionId) -> Result<Vec<Service>> {
        Ok(self
            .shared
            .services_of(&job_name(&self.workspace_id(id).await?, ""))
            .iter()
            .map(describe)
            .collect())
    }

    /// Starts a service in the session's workspace, with a free port in `PORT`. If one of that name
    /// runs, the same command does nothing and another is `service_conflict`.
    pub async fn start_service(&self, id: &SessionId, new: NewService) -> Result<Service> {
        check_name(&new.name)?;
        new.environment.iter().try_for_each(Environment::check)?;
        let bytes = new.command.iter().map(String::len).sum();
        if bytes > limits::MESSAGE_BYTES {
            return Err(Error::too_large("the command", bytes, limits::MESSAGE_BYTES));
        }
        if new.command.first().is_none_or(String::is_empty)
            || new.command.iter().any(|word| word.contains('\0'))
        {
            return Err(Error::invalid("the command is empty, or has a NUL character"));
        }
        self.launch_service(id, new, false).await
    }

    /// Ends a service and starts its command again, on the same port if that is free.
    pub async fn restart_service(
        &self,
        id: &SessionId,
        name: &str,
        environment: Option<Environment>,
    ) -> Result<Service> {
        environment.iter().try_for_each(Environment::check)?;
        let About { name, command, .. } =
            self.shared.service(&self.workspace_id(id).await?, name)?.about;
        self.launch_service(id, NewService { name, command, environment }, true).await
    }

    async fn launch_service(
        &self,
        id: &SessionId,
        new: NewService,
        replaces: bool,
    ) -> Result<Service> {
        let (shared, id, workspace) =
            (self.shared.clone(), id.clone(), self.workspace_id(id).await?);
        to_the_end(async move {
            let _exclusive = shared.hold(Lock::Services(workspace.clone())).await;
            let (session, stored) =
                tokio::try_join!(shared.store.header(&id), shared.store.snapshot(&id))?;
            work::check_present(&session.workspace)?;
            if stored.archived || shared.registry.is_closed() {
                return Err(if stored.archived {
                    Error::new(Code::InvalidState, "the session is archived")
                } else {
                    Error::shutting_down()
                });
            }
            let NewService { name, mut command, environment } = new;
            let former = shared.service(&workspace, &name).ok();
            if let Some(running) = former
                .as_ref()
                .map(describe)
                .filter(|former| former.status == ServiceStatus::Running && !replaces)
            {
                let conflict = Error::new(
                    Code::ServiceConflict,
                    format!("`{name}` is running another command"),
                )
                .with_hint(format!("`hostler service stop {} {name}` ends it", session.name));
                return if running.command == command { Ok(running) } else { Err(conflict) };
            }
            let others = shared.services_of(&job_name(&workspace, ""));
            if former.is_none() && others.len() >= limits::SERVICES {
                let ended = others
                    .iter()
                    .filter(|other| other.keeper_pid().is_none())
                    .min_by_key(|other| other.about.started_at);
                let full = Error::new(
                    Code::LimitReached,
                    format!("a workspace has at most {} services", limits::SERVICES),
                );
                let ended = ended.ok_or(full)?;
                ended.close().await.map(|()| ended.discard())?;
            }
            let given = match environment {
                Some(whole) => Given::default().updated(Some(whole), Environment::default()),
                None => shared.environments.given(Some(&id)),
            };
            let (mut env, cwd) =
                (shared.environments.resolve(&given).await, session.workspace.path);
            let search_path = env.get("PATH").unwrap_or_default();
            let program = os::program::find(&command[0], search_path, &cwd).ok_or_else(|| {
                Error::new(
                    Code::ProgramNotFound,
                    format!("`{}` was not found in {search_path}", command[0]),
                )
                .with_hint("no shell reads the command; for one that needs a shell, use `sh -c`")
            })?;
            if let Some(former) = &former {
                former.close().await?;
            }
            // A service that has just started may not have bound its port yet.
            let running =
                shared.services_of("").into_iter().filter(|job| job.keeper_pid().is_some());
            let given: Vec<_> = running.map(|job| job.about.port).collect();
            let port = free_port(former.map(|former| former.about.port), &given)?;
            env.set("PORT", port.to_string());
            env.set("PWD", cwd.to_string_lossy());
            let about =
                About { name: name.clone(), command: command.clone(), port, started_at: os::now() };
            command[0] = program.to_string_lossy().into_owned();
            let (job, link) = shared
                .services
                .start_job(&job_name(&workspace, &name), about, Prepared::new(command, cwd, env))
                .await?;
            let service = describe(&job);
            shared.attend(job, Some(link));
            Ok(service)
        })
        .await
    }

    /// Ends every process of a service. Its log stays.
    pub async fn stop_service(&self, id: &SessionId, name: &str) -> Result<Service> {
        let workspace = self.workspace_id(id).await?;
        let _exclusive = self.shared.hold(Lock::Services(workspace.clone())).await;
        let job = self.shared.service(&workspace, name)?;
        job.close().await.map(|()| describe(&job))
    }

    /// A service's output after the offset `after`, as far as it is kept.
    pub async fn service_log(&self, id: &SessionId, name: &str, after: u64) -> Result<ServiceLog> {
        let job = self.shared.service(&self.workspace_id(id).await?, name)?;
        let running = job.keeper_pid().is_some();
        let (text, next) = job.read(after);
        Ok(ServiceLog { text, next, running })
    }

    pub(super) async fn end_services(&self, workspace: &str) -> Result<()> {
        let _exclusive = self.shared.hold(Lock::Services(workspace.to_owned())).await;
        let prefix = job_name(workspace, "");
        self.shared.services.end_jobs(&prefix).await?;
        self.shared.services_of(&prefix).iter().for_each(Job::discard);
        Ok(())
    }
}

fn free_port(preferred: Option<u16>, given: &[u16]) -> Result<u16> {
    const ANY: u16 = 0;
    let bind = |port| TcpListener::bind(("127.0.0.1", port)).ok()?.local_addr().ok();
    let mut free = preferred.into_iter().chain([ANY; 16]).filter_map(bind).map(|at| at.port());
    free.find(|port| !given.contains(port))
        .ok_or_else(|| Error::new(Code::LaunchFailed, "no port is free"))
}
