//! Other machines: listing and checking them, and moving workspaces between them.

use std::collections::{BTreeMap, BTreeSet};

use super::Host;
use crate::{
    control::{Order, Output, Subject, operations},
    model::{
        CheckNode, Code, Error, LOCAL_NODE, ListSessions, MachineInfo, Move, Moved, NodeInfo,
        NodeKind, NodeReport, Place, Result, SessionId,
        node::{DescribeMachine, ReachNode},
    },
    os,
    prepare::portable::Profiles,
};

impl Host {
    /// This machine, and then the other nodes by name. It contacts none of them.
    pub async fn nodes(&self) -> Result<Vec<NodeInfo>> {
        let (config, mut sessions) = (self.shared.current_config().await?, BTreeMap::new());
        for session in self.shared.every(ListSessions::default()).await? {
            *sessions.entry(session.node).or_default() += 1;
        }
        let mut others: BTreeSet<_> =
            config.nodes.keys().chain(sessions.keys()).map(String::as_str).collect();
        others.insert(config.usual_node());
        others.remove(LOCAL_NODE);
        let describe = |name: &str| {
            let (kind, address) = match config.node(name).ok() {
                Some(entry) => (entry.kind(), entry.address()),
                None if name == LOCAL_NODE => (NodeKind::Local, String::new()),
                None => (NodeKind::Unknown, String::new()),
            };
            let default = config.usual_node() == name;
            let sessions = sessions.get(name).copied().unwrap_or_default();
            NodeInfo { name: name.to_owned(), kind, address, default, sessions }
        };
        Ok([LOCAL_NODE].into_iter().chain(others).map(describe).collect())
    }

    /// Connects to a node as a session would, installs Hostler there if need be, and asks the node
    /// about itself. What goes wrong on the way is the report's `problem`.
    pub async fn check_node(&self, name: &str, how: CheckNode) -> Result<NodeReport> {
        let host = self.with_environment(how.environment)?;
        host.offer_to_node(name).await?;
        let mut report = NodeReport { name: name.to_owned(), ..NodeReport::default() };
        match host.examine(name, how.quick).await {
            Ok(Some((machine, round_trip))) => {
                (report.machine, report.round_trip_ms) = (Some(machine), Some(round_trip));
            }
            Ok(None) => {}
            Err(problem) => {
                report.problem = Some(Error {
                    hint: problem.hint.filter(|_| problem.code != Code::NodeUnreachable),
                    ..problem
                })
            }
        }
        Ok(report)
    }

    async fn examine(&self, node: &str, is_quick: bool) -> Result<Option<(MachineInfo, u64)>> {
        let config = self.shared.current_config().await?;
        let agents = serde_json::to_value(Profiles::of(&config));
        let agents = agents.map_err(|error| Error::io("encode the agents", error))?;
        self.call(ReachNode { node: node.to_owned() }).await?;
        self.shared.tend(node, true);
        let place = match config.node(node).is_ok_and(|entry| entry.has_containers()) {
            false => Some(Place::new(node, String::new())),
            true if is_quick => {
                let sessions = self.shared.every(ListSessions::default()).await?;
                let live = sessions.iter().filter(|session| session.node == node && session.live);
                live.filter_map(|session| session.workspace.ready_place()).next().cloned()
            }
            true => {
                let examine = operations::Examine::new(node.to_owned(), agents, os::now());
                let order = Order { secrets: self.offered.clone(), ..Order::from(examine) };
                return match self.shared.run_operation(order).await? {
                    Output::Machine(found) => Ok(Some(*found)),
                    other => Err(other.unexpected()),
                };
            }
        };
        match place {
            Some(place) => self.call(DescribeMachine { place, agents }).await.map(Some),
            None => Ok(None),
        }
    }

    /// Moves the session's workspace, with every session that works there. Runs and services end,
    /// and ignored files stay behind. It is refused during a turn.
    pub async fn move_session(&self, id: &SessionId, how: Move) -> Result<Moved> {
        let Move { to, give_up, environment } = how;
        let (host, header) =
            (self.with_environment(environment)?, self.shared.store.header(id).await?);
        // A workspace can leave a node that is no longer in the configuration.
        host.offer_to_node(header.workspace.node_name()).await.ok();
        match &to {
            Some(to) if to != header.workspace.node_name() => host.reach_node(to).await?,
            None if !give_up => return Err(Error::invalid("name the node to move to")),
            _ => {}
        }
        let moving = operations::Move::new(Subject::from(&header), to, give_up);
        let order = Order { secrets: host.offered.clone(), ..Order::from(moving) };
        match self.shared.run_operation(order).await? {
            Output::Moved(moved) => Ok(moved),
            other => Err(other.unexpected()),
        }
    }

    /// Gives up each workspace on the node whose place does not answer, as a [`Move`] with
    /// `give_up` does. If `how` names another node, the rest move there too.
    pub async fn give_up_node(&self, name: &str, how: Move) -> Result<Vec<Moved>> {
        let mut sessions = self.shared.every(ListSessions::default()).await?;
        sessions.retain(|session| session.node == name);
        if name == LOCAL_NODE {
            return Err(Error::invalid("this machine cannot be given up"));
        } else if sessions.is_empty() {
            self.shared.links.entry(name).await?;
        }
        let (mut seen, mut moving) = (BTreeSet::new(), tokio::task::JoinSet::new());
        for session in sessions.into_iter().filter(|it| seen.insert(it.workspace.id.clone())) {
            let (host, how) = (self.clone(), Move { give_up: true, ..how.clone() });
            moving.spawn(async move {
                let moved = host.move_session(&session.id, how).await;
                moved.map_err(|error| {
                    error.context(format_args!("`{}` has not moved", session.name))
                })
            });
        }
        let mut moved = moving.join_all().await.into_iter().collect::<Result<Vec<_>>>()?;
        moved.retain(|moved| !moved.sessions.is_empty());
        moved.sort_by(|one, other| one.sessions[0].name.cmp(&other.sessions[0].name));
        Ok(moved)
    }

    /// Fails unless a session could be started on the node.
    pub(super) async fn reach_node(&self, node: &str) -> Result<()> {
        self.offer_to_node(node).await?;
        let reached = self.call(ReachNode { node: node.to_owned() }).await;
        reached.map_err(|error| match error.code {
            Code::NodeUnreachable => {
                error.with_hint(format!("`hostler nodes check {node}` tries again"))
            }
            _ => error,
        })
    }

    /// Has `ssh` and the like run with the caller's environment. Fails if there is no such node.
    pub(super) async fn offer_to_node(&self, node: &str) -> Result<()> {
        if node != LOCAL_NODE {
            self.shared.links.entry(node).await?;
            let is_callers = self.offered.environment.is_some();
            self.shared.links.offer_environment(node, &self.environment().await, is_callers);
        }
        Ok(())
    }
}
