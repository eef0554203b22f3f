//! Long-lived commands that belong to a workspace. They outlive runs and hosts.

use super::{Host, create::check_name};
use crate::{
    control::{Claim, Mode, Subject, operations::SetUp},
    model::{
        Code, Environment, Error, NewService, Result, Service, ServiceLog, SessionId, limits,
        node::{ListServices, ReadServiceLog, RemoveService, StartService, StopService},
    },
    node::CallContext,
};

impl Host {
    async fn workspace_id(&self, id: &SessionId) -> Result<String> {
        Ok(self.shared.store.header(id).await?.workspace.id)
    }

    /// The services of the session's workspace, by name.
    pub async fn services(&self, id: &SessionId) -> Result<Vec<Service>> {
        self.shared
            .call(ListServices { workspace: self.workspace_id(id).await? }, Environment::default())
            .await
    }

    /// Starts a service in the session's workspace, with a free port in `PORT`. If one of that name
    /// runs, the same command does nothing and another is `service_conflict`.
    pub async fn start_service(&self, id: &SessionId, new: NewService) -> Result<Service> {
        check_name(&new.name)?;
        let bytes = new.command.iter().map(String::len).sum();
        if bytes > limits::MESSAGE_BYTES {
            return Err(Error::too_large("the command", bytes, limits::MESSAGE_BYTES));
        }
        if new.command.first().is_none_or(String::is_empty)
            || new.command.iter().any(|word| word.contains('\0'))
        {
            return Err(Error::invalid("the command is empty, or has a NUL character"));
        }
        self.with_environment(new.environment)?
            .launch_service(id, new.name, Some(new.command))
            .await
    }

    /// Ends a service and starts its command again, on the same port if that is free.
    pub async fn restart_service(
        &self,
        id: &SessionId,
        name: &str,
        environment: Option<Environment>,
    ) -> Result<Service> {
        self.with_environment(environment)?.launch_service(id, name.to_owned(), None).await
    }

    async fn launch_service(
        &self,
        id: &SessionId,
        name: String,
        command: Option<Vec<String>>,
    ) -> Result<Service> {
        let (host, id, workspace) = (self.clone(), id.clone(), self.workspace_id(id).await?);
        self.shared
            .uncancellable(async move {
                let shared = &host.shared;
                let header = shared.store.header(&id).await?;
                // Neither a place that was released nor a draft's worktree has been set up.
                if header.workspace.node.is_some()
                    || shared.store.snapshot(&id).await?.session.draft
                {
                    header.workspace.check_not_archived()?;
                    shared.run_operation(SetUp::for_service(Subject::from(&header))).await?;
                }
                let _lease = shared
                    .acquire(Claim::Workspace(workspace.clone(), Mode::Services), true)
                    .await?;
                let (session, stored) =
                    tokio::try_join!(shared.store.header(&id), shared.store.snapshot(&id))?;
                session.workspace.check_not_archived()?;
                if stored.archived {
                    return Err(Error::new(Code::InvalidState, "the session is archived"));
                } else if shared.registry.is_closed() {
                    return Err(Error::shutting_down());
                }
                // A caller's own environment stands alone. Otherwise it is the session's, whole.
                let mut secrets = host.offered.clone();
                if secrets.environment.is_none() {
                    secrets = shared.secrets.of(&id);
                    stored.session.launch.check_supplied(&secrets, &session.name)?;
                }
                let hint = format!("`hostler service stop {} {name}` ends it", session.name);
                let start = StartService { workspace, dir: session.workspace.path, name, command };
                let (env, named) = (shared.environment_from(&secrets).await, secrets.variables);
                let started = shared
                    .call_in(start, CallContext { env, named, ..CallContext::default() })
                    .await;
                started.map_err(|error| {
                    if error.code == Code::ServiceConflict { error.with_hint(hint) } else { error }
                })
            })
            .await
    }

    /// Ends every process of a service. Its log stays.
    pub async fn stop_service(&self, id: &SessionId, name: &str) -> Result<Service> {
        let workspace = self.workspace_id(id).await?;
        let _lease =
            self.shared.acquire(Claim::Workspace(workspace.clone(), Mode::Services), true).await?;
        self.shared
            .call(StopService { workspace, name: name.to_owned() }, Environment::default())
            .await
    }

    /// Forgets a service that is not running, and deletes its log.
    pub async fn remove_service(&self, id: &SessionId, name: &str) -> Result<()> {
        let workspace = self.workspace_id(id).await?;
        let _lease =
            self.shared.acquire(Claim::Workspace(workspace.clone(), Mode::Services), true).await?;
        self.shared
            .call(RemoveService { workspace, name: name.to_owned() }, Environment::default())
            .await
    }

    /// A service's output after the offset `after`, as far as it is kept.
    pub async fn service_log(&self, id: &SessionId, name: &str, after: u64) -> Result<ServiceLog> {
        let read = ReadServiceLog {
            workspace: self.workspace_id(id).await?,
            name: name.to_owned(),
            after,
        };
        self.shared.call(read, Environment::default()).await
    }
}
