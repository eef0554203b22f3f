//! Other machines, and the connections that their runs make.

use std::sync::Arc;

use axum::{
    Json,
    extract::{State, connect_info::Connected},
    serve::{IncomingStream, Listener},
};
use serde::Deserialize;
use tokio::sync::mpsc;
use utoipa::IntoParams;

use super::{
    App,
    extract::{AuthorizedSession, Body, CwdQuery, Path, Reference},
    failure::JsonResult,
};
use crate::{
    link::{NodeConnection, mux::Stream},
    model::{AllowedHosts, ChangeHosts, CheckNode, Move, Moved, NodeInfo, NodeReport},
};

#[derive(Deserialize, IntoParams)]
#[into_params(parameter_in = Path)]
pub struct Name {
    /// The node's name.
    name: String,
}

/// List this machine and the other nodes. None of them is contacted.
#[utoipa::path(get, path = "/v1/nodes", operation_id = "listNodes",
    responses((status = OK, body = Vec<NodeInfo>)))]
pub async fn list(State(app): State<App>) -> JsonResult<Vec<NodeInfo>> {
    Ok(Json(app.host.nodes().await?))
}

/// Connect to a node as a session would, and report its version, agents and load.
#[utoipa::path(post, path = "/v1/nodes/{name}/check", operation_id = "checkNode",
    params(Name), request_body = Option<CheckNode>, responses((status = OK, body = NodeReport)))]
pub async fn check(
    State(app): State<App>,
    Path(Name { name }): Path<Name>,
    Body(how): Body<CheckNode>,
) -> JsonResult<NodeReport> {
    Ok(Json(app.host.check_node(&name, how).await?))
}

/// Go on without the node's places that do not answer, from each workspace's last checkpoint.
#[utoipa::path(post, path = "/v1/nodes/{name}/give-up", operation_id = "giveUpNode",
    params(Name), request_body = Option<Move>, responses((status = OK, body = Vec<Moved>)))]
pub async fn give_up(
    State(app): State<App>,
    Path(Name { name }): Path<Name>,
    Body(how): Body<Move>,
) -> JsonResult<Vec<Moved>> {
    Ok(Json(app.host.give_up_node(&name, how).await?))
}

/// Move a session's workspace to another node. Ignored files stay behind.
#[utoipa::path(post, path = "/v1/sessions/{id}/move", operation_id = "moveSession",
    params(Reference, CwdQuery), request_body = Move, responses((status = OK, body = Moved)))]
pub async fn move_session(
    State(app): State<App>,
    AuthorizedSession(id): AuthorizedSession,
    Body(how): Body<Move>,
) -> JsonResult<Moved> {
    Ok(Json(app.host.move_session(&id, how).await?))
}

/// List the hosts that a session's sandbox may connect to.
#[utoipa::path(get, path = "/v1/sessions/{id}/hosts", operation_id = "listHosts",
    params(Reference, CwdQuery), responses((status = OK, body = AllowedHosts)))]
pub async fn hosts(
    State(app): State<App>,
    AuthorizedSession(id): AuthorizedSession,
) -> JsonResult<AllowedHosts> {
    Ok(Json(app.host.allowed_hosts(&id).await?))
}

/// Allow hosts for a session's sandbox or for its project, or take that back.
#[utoipa::path(post, path = "/v1/sessions/{id}/hosts", operation_id = "changeHosts",
    params(Reference, CwdQuery), request_body = Option<ChangeHosts>,
    responses((status = OK, body = AllowedHosts)))]
pub async fn change_hosts(
    State(app): State<App>,
    AuthorizedSession(id): AuthorizedSession,
    Body(how): Body<ChangeHosts>,
) -> JsonResult<AllowedHosts> {
    Ok(Json(app.host.change_hosts(&id, how).await?))
}

/// Gives the server the connections that come over the links.
pub struct Links(pub Option<mpsc::Receiver<NodeConnection>>);

/// The node that a connection comes from.
#[derive(Clone, Debug)]
pub struct Peer {
    pub node: String,
    _counted: Arc<()>,
}

impl Listener for Links {
    type Io = Stream;
    type Addr = Peer;

    async fn accept(&mut self) -> (Stream, Peer) {
        if let Some(connections) = &mut self.0
            && let Some(NodeConnection { node, stream, counted }) = connections.recv().await
        {
            return (stream, Peer { node, _counted: counted });
        }
        std::future::pending().await
    }

    fn local_addr(&self) -> std::io::Result<Peer> {
        Err(std::io::ErrorKind::Unsupported.into())
    }
}

impl Connected<IncomingStream<'_, Links>> for Peer {
    fn connect_info(stream: IncomingStream<'_, Links>) -> Self {
        stream.remote_addr().clone()
    }
}
