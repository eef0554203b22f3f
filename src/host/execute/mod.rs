//! Carries out one command of an operation through the ports. Nothing is decided here.

mod records;
mod turns;
mod work;

use std::sync::Arc;

use tokio_util::sync::CancellationToken;

pub(super) use self::records::survey;
use super::{Host, Shared, schedules::next_firing};
use crate::{
    control::{Command, Reply, Subject},
    lifecycle::{self, Request},
    model::{
        Code, Error, Result, Secrets,
        node::{Answer, Call, NodeCall, RunScript},
    },
    node::CallContext,
};

pub struct Job {
    pub shared: Arc<Shared>,
    pub subject: Option<Subject>,
    /// The values of the operation's caller.
    pub secrets: Secrets,
    pub interrupt: CancellationToken,
}

impl Job {
    pub async fn run(&self, command: Command) -> Result<Reply> {
        let done = |()| Reply::Done;
        match command {
            Command::Node(call) => Ok(Reply::Node(Box::new(self.call_node(*call).await?))),
            Command::Forge(call) => {
                tracing::debug!("calling the forge: {}", call.name());
                let (context, config) = (self.context().await, self.shared.current_config().await?);
                Ok(Reply::Forge(Box::new(self.shared.forge.call(*call, context, &config).await?)))
            }
            Command::Push(call) => {
                Ok(Reply::Node(Box::new(self.call_aloud("push", (*call).into(), None).await.0?)))
            }
            Command::RunScript { script, command, reuse, checkout, turn } => {
                // No files go between a sandbox, or another machine, and any other worktree.
                let reuse = if checkout.node.is_none() { reuse } else { Vec::new() };
                let call = RunScript { command, checkout: *checkout, reuse };
                self.run_script(script, call, turn).await.map(done)
            }
            Command::CommitTurn { checkout, turn } => {
                self.commit_turn(*checkout, turn).await.map(Reply::Commit)
            }
            Command::RunCheckpointer { turn } => self.run_checkpointer(turn).await.map(done),

            Command::Read(detail) => Ok(Reply::Facts(Box::new(self.read(detail).await?))),
            Command::ReadWorkspace => Ok(Reply::Workspace(Box::new(
                self.shared.store.workspace(&self.subject()?.workspace).await?,
            ))),
            Command::ReadWorkspaceAt(mut new) => {
                let known = self.shared.store.workspace_at(&new.path).await?;
                new.id = known.map_or(new.id, |known| known.id);
                Ok(Reply::Workspace(new))
            }
            Command::UpdateWorkspace(id, change) => {
                self.update_workspace(&id, change).await.map(done)
            }
            Command::DeleteWorkspace => {
                self.shared.store.delete_workspace(&self.subject()?.workspace).await.map(done)
            }

            Command::CheckNew { key, conversation } => {
                self.check_new(key, conversation).await.map(Reply::Session)
            }
            Command::Insert(record) => self.insert(*record).await.map(done),
            Command::Shelve(shelving) => self.shelve(shelving).await.map(done),
            Command::Delete => self.delete().await.map(done),
            Command::NextRemoved { placement, older_than, spared } => {
                self.next_removed(placement, older_than, &spared).await.map(Reply::Session)
            }

            Command::Request(request @ Request::Ensure) => {
                self.interruptible(self.request(request)).await.map(done)
            }
            Command::Request(request) => self.request(request).await.map(done),
            Command::BeginRemoval => self.begin_removal().await.map(done),
            Command::Send { turn, ends_rewind } => {
                Ok(Reply::Turn(Box::new(self.send(*turn, ends_rewind).await?)))
            }
            Command::Prompt(turn) => {
                let host = Host::borrowing(&self.shared, Secrets::default());
                Ok(Reply::Turn(Box::new(host.send(&self.subject()?.session, *turn).await?)))
            }
            Command::AwaitTurn { turn, attended } => {
                self.interruptible(self.await_turn(turn, attended)).await?;
                Ok(Reply::Turn(Box::new(self.host().turn(&self.subject()?.session, turn).await?)))
            }

            Command::Await(wait) => {
                let request = self.shared.request(&self.subject()?.session, Request::Await(wait));
                match self.interruptible(request).await? {
                    lifecycle::Reply::Rest(rest) => Ok(Reply::Rest(rest)),
                    other => Err(super::unexpected(&other)),
                }
            }
            Command::Create(new, role) => {
                // A reviewer has its author's environment, as any child has its parent's.
                let offered = Secrets { mcp_servers: None, ..self.all_secrets() };
                let session = Host::borrowing(&self.shared, offered).create_for(*new, role).await?;
                Ok(Reply::Session(Some(Box::new(session))))
            }
            Command::ReadTask => self.read_task().await.map(Reply::Text),
            Command::ReadAttempts => {
                self.host().attempts_in(&self.subject()?.placement).await.map(Reply::Sessions)
            }
            Command::FindFiring(timing, after) => next_firing(&timing, after).map(Reply::Time),
            Command::Announce(news) => self.announce(&news).await.map(done),

            Command::ListProjects => self.list_projects().await.map(Reply::Projects),
            Command::Survey { placement } => {
                survey(&self.shared, &placement).await.map(Reply::Survey)
            }
            Command::SaveMeasured(measured) => self.save_measured(*measured).await.map(done),
            Command::SurveyPlaces { node, found } => self.shared.survey_places(&node, found).await,
            Command::ReadNeeds => self.read_needs().await,

            Command::Sleep(_) | Command::Child(_) | Command::Fail(_) => {
                Err(Error::new(Code::Internal, "the runner has passed on a step of its own"))
            }
        }
    }

    fn subject(&self) -> Result<&Subject> {
        self.subject.as_ref().ok_or_else(|| Error::new(Code::Internal, "the step has no session"))
    }

    fn host(&self) -> Host {
        Host::borrowing(&self.shared, self.secrets.clone())
    }

    async fn interruptible<T>(&self, wait: impl Future<Output = Result<T>>) -> Result<T> {
        let interrupted = || Err(Error::new(Code::Cancelled, "it was cancelled"));
        self.interrupt.run_until_cancelled(wait).await.unwrap_or_else(interrupted)
    }

    /// The subject's values, with the caller's on top.
    fn all_secrets(&self) -> Secrets {
        let own = self.subject.as_ref().map(|subject| self.shared.secrets.of(&subject.session));
        own.unwrap_or_default().with(&self.secrets)
    }

    async fn context(&self) -> CallContext {
        let context = CallContext { interrupt: self.interrupt.clone(), ..CallContext::default() };
        if self.subject.is_none() && self.secrets.environment.is_none() {
            return context;
        }
        let secrets = self.all_secrets();
        CallContext {
            env: self.shared.environment_from(&secrets).await,
            named: secrets.variables,
            workspace: self.subject.as_ref().map(|subject| subject.workspace.clone()),
            ..context
        }
    }

    async fn call_node(&self, call: Call) -> Result<Answer> {
        tracing::debug!("calling the node: {}", call.name());
        self.shared.call_node(call, self.context().await).await
    }

    async fn call<C: NodeCall>(&self, call: C) -> Result<C::Answer> {
        C::unpack(self.call_node(call.into()).await?)
    }
}
