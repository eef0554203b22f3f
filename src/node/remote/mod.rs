//! The node port for every workspace, wherever it is.
//!
//! The project's repository stays at home, and has a mirror of each worktree that is on another
//! node. What needs the files runs there, and each such call brings the mirror up to date. What
//! reads, lands or publishes work runs here, on the mirror. So git at home only ever sees objects
//! from a node, and never a directory, a hook or a setting.
//!
//! | File | Has |
//! | --- | --- |
//! | `route` | where each call runs |
//! | `exchange` | one round trip, with the refs and objects that go each way |
//! | `validate` | what is believed of a node's answer |
//! | `mirror` | the calls that need no node at all |
//! | `fill` | making a worktree in a new place |
//! | `sandbox` | what a sandbox is given |
//! | `services` | services, and the forwarding of their ports |

mod exchange;
mod fill;
#[cfg(any(test, fuzzing))]
pub mod fuzz;
mod mirror;
mod route;
mod sandbox;
mod services;
mod validate;

use std::{path::PathBuf, sync::Arc};

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use tokio::time::Instant;

use self::services::Forwards;
pub use self::{mirror::read_mirror, sandbox::Tenant};
use super::{
    CallContext, LocalNode, Node, RemoteLocation,
    local::{Job, boxed},
    machine,
    protocol::Request,
};
use crate::{
    link::{Links, Service},
    model::{
        Code, Environment, Error, LOCAL_NODE, MachineInfo, Place, Prepared, Result, SANDBOX_NODE,
        is_place_id,
        node::{
            Answer, Call, DescribeMachine, DestroyPlace, ListPlaces, NodeCall, ReachNode,
            StartPlace,
        },
    },
    os::tasks::{Tasks, blocking},
    prepare::portable::Resolved,
};

/// Of a node's lists that have no other limit.
const LISTED: usize = 10_000;

pub struct Nodes {
    local: Arc<LocalNode>,
    links: Arc<Links>,
    forwards: Forwards,
}

/// One call about a workspace on another node.
#[derive(Clone)]
struct Remote<'a> {
    nodes: &'a Nodes,
    /// For what runs at home.
    job: Job,
    node: String,
    place: Option<Place>,
}

#[async_trait]
impl Node for Nodes {
    async fn call(&self, call: Call, context: CallContext) -> Result<Answer> {
        let interrupt = context.interrupt.clone();
        let of_places = async {
            Ok(Some(match &call {
                Call::StartPlace(StartPlace { place }) => {
                    Answer::StartPlace(self.start(place).await?)
                }
                Call::DestroyPlace(DestroyPlace { place }) => {
                    Answer::DestroyPlace(self.destroy(place).await?)
                }
                Call::ListPlaces(ListPlaces { node }) => Answer::ListPlaces(self.list(node).await?),
                Call::ReachNode(ReachNode { node }) if node == LOCAL_NODE => Answer::ReachNode(()),
                Call::ReachNode(ReachNode { node }) => {
                    Answer::ReachNode(self.links.reach(node).await?)
                }
                Call::DescribeMachine(call) => {
                    Answer::DescribeMachine(self.describe(call, &context).await?)
                }
                _ => return Ok::<_, Error>(None),
            }))
        };
        let answer = tokio::select! {
            biased;
            answer = of_places => answer?,
            () = interrupt.cancelled() => return Err(stopped()),
        };
        match (answer, context.remote.clone()) {
            (Some(answer), _) => Ok(answer),
            (None, None) => self.local.call(call, context).await,
            (None, Some(RemoteLocation { node, place })) => {
                let job = self.local.job(context).await?;
                boxed(|| Remote { nodes: self, job, node, place }.route(call)).await
            }
        }
    }
}

fn stopped() -> Error {
    Error::new(Code::Cancelled, "it was stopped")
}

impl Nodes {
    pub fn new(local: Arc<LocalNode>, links: Arc<Links>, tasks: Tasks) -> Self {
        Self { local, forwards: Forwards::new(links.clone(), tasks), links }
    }

    /// Has the node finish a launch that was prepared for it. Also returns the node's directory.
    pub async fn finish_launch(
        &self,
        place: &Place,
        mut own: Prepared,
    ) -> Result<(Prepared, PathBuf)> {
        let root = self.links.root(place).await?;
        let Some(portable) = own.for_node.take() else { return Ok((own, root)) };
        let portable =
            serde_json::from_value(portable).map_err(|error| Error::io("read JSON", error))?;
        let request = Request::Prepare { portable, cwd: own.cwd.clone(), variables: own.env };
        let on_node = |error: Error| match error.is_node_fault() {
            true => error,
            false => error.context(format_args!("on node `{}`", place.node)),
        };
        let Resolved(mut theirs) = self.ask(place, &request).await.map_err(on_node)?;
        own.notices.extend(validate::texts(std::mem::take(&mut theirs.notices), 16));
        let Prepared { cwd, notices, quiet_after, max_memory, .. } = own;
        Ok((Prepared { cwd, notices, quiet_after, max_memory, ..theirs }, root))
    }

    /// A call that is about no workspace, and so is answered on this machine.
    pub async fn at_home<C: NodeCall>(&self, call: C, env: Environment) -> Result<C::Answer> {
        C::unpack(
            self.local.call(call.into(), CallContext { env, ..CallContext::default() }).await?,
        )
    }

    async fn ask<T: DeserializeOwned>(&self, place: &Place, request: &Request) -> Result<T> {
        self.links.open(place, Service::Work).await?.ask(request).await
    }

    async fn start(&self, place: &Place) -> Result<String> {
        match place.node.as_str() {
            LOCAL_NODE => Ok(LOCAL_NODE.to_owned()),
            _ => self.links.start(place).await,
        }
    }

    async fn destroy(&self, place: &Place) -> Result<()> {
        self.forwards.end(place);
        if place.node == LOCAL_NODE || self.links.destroy_container(place).await? {
            return Ok(());
        }
        self.ask(place, &Request::Destroy { place: place.id.clone() }).await
    }

    async fn list(&self, node: &str) -> Result<Vec<Place>> {
        if let Some(containers) = self.links.containers(node).await? {
            return Ok(containers);
        }
        let ids: Vec<String> =
            self.ask(&Place::new(node, String::new()), &Request::ListPlaces).await?;
        let ids = ids.into_iter().filter(|id| is_place_id(id)).take(LISTED);
        Ok(ids.map(|id| Place::new(node, id)).collect())
    }

    async fn describe(
        &self,
        call: &DescribeMachine,
        context: &CallContext,
    ) -> Result<(MachineInfo, u64)> {
        let (place, profiles) = (&call.place, serde_json::from_value(call.agents.clone()));
        let profiles = profiles.map_err(|error| Error::io("read JSON", error))?;
        if place.node == LOCAL_NODE {
            let (home, env) = (self.local.home().clone(), context.env.clone());
            let describe = move || machine::describe(profiles, home.clone(), &env, home.dir());
            return Ok((blocking(describe).await?, 0));
        }
        let variables =
            self.links.entry(&place.node).await?.variables(&context.env, &Environment::default());
        let machine = self.ask(place, &Request::Describe { profiles, variables }).await?;
        let began = Instant::now();
        self.ask::<()>(place, &Request::Ping).await?;
        Ok((validate::machine(machine), began.elapsed().as_millis() as u64))
    }
}

impl Remote<'_> {
    /// The place, which a `node_lost` has the caller make if there is none.
    fn place(&self) -> Result<&Place> {
        let message = format!("the workspace has no place on node `{}`", self.node);
        self.place.as_ref().ok_or_else(|| Error::new(Code::NodeLost, message))
    }

    /// Whether the place is a sandbox on this machine, which reads the repository's own objects.
    async fn borrows(&self) -> Result<bool> {
        Ok(self.node == SANDBOX_NODE
            && self.nodes.links.entry_in_use(&self.node).await?.is_bubblewrap())
    }

    /// All that the node gets of the caller's environment.
    async fn variables(&self) -> Result<Environment> {
        let CallContext { env, named, .. } = &self.job.context;
        Ok(self.nodes.links.entry_in_use(&self.node).await?.variables(env, named))
    }

    /// For what only waits for the node, and so can be dropped.
    async fn interruptible<T>(&self, wait: impl Future<Output = Result<T>>) -> Result<T> {
        self.job.context.interrupt.run_until_cancelled(wait).await.unwrap_or_else(|| Err(stopped()))
    }
}
