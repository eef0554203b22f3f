//! Which node a new session works on, and where the child of a run on another node begins.

use std::collections::BTreeSet;

use super::{
    Host,
    create::{ID_BYTES, Plan},
};
use crate::{
    control::operations::{Origin, Site},
    model::{
        Code, Error, HostRule, LOCAL_NODE, NewSession, Result, SANDBOX_NODE, SessionId, Workspace,
        node::{FindStackedStart, FindStart, Locate, Seed},
        record::Header,
    },
    os,
};

pub(super) fn needs_worktree(node: &str) -> Error {
    if node == SANDBOX_NODE {
        return Error::invalid("a sandbox needs a new worktree").with_hint(
            "start it in a git repository and without `--here`, or give `--no-sandbox`",
        );
    }
    let message =
        format!("code gets to node `{node}` by git, so a session there needs a new worktree");
    Error::invalid(message).with_hint("start it in a git repository, or give `--on local`")
}

impl Host {
    /// None for this machine.
    pub(super) async fn node_for(
        &self,
        new: &NewSession,
        parent: Option<&Header>,
    ) -> Result<Option<String>> {
        let store = &self.shared.store;
        if let Some(shared) = new.follow_up.as_ref().or(new.workspace.as_ref()) {
            let Header { name, workspace, .. } = store.header(shared).await?;
            if new.node.as_ref().is_some_and(|node| node != workspace.node_name())
                || new.sandbox.is_some_and(|sandbox| sandbox != workspace.is_sandboxed())
            {
                let message =
                    format!("the workspace of `{name}` is on `{}`", workspace.node_name());
                return Err(Error::invalid(message).with_hint("`hostler move` takes it elsewhere"));
            }
            return Ok(workspace.node);
        }
        let config = self.shared.current_config().await?;
        let node = match (&new.node, &new.fork, parent) {
            (Some(named), ..) => Some(named.clone()),
            _ if new.sandbox.unwrap_or(config.sandbox && parent.is_none()) => {
                Some(SANDBOX_NODE.to_owned())
            }
            (_, _, Some(parent)) => parent.workspace.node.clone(),
            (_, Some(fork), _) => store.header(&fork.session).await?.workspace.node,
            // Whoever asks for the directory itself means this machine's.
            _ if new.worktree == Some(false) && config.usual_node() != SANDBOX_NODE => None,
            _ => config.default_node.clone(),
        };
        let is_declined = |node: &String| node == SANDBOX_NODE && new.sandbox == Some(false);
        let node = node.filter(|node| node != LOCAL_NODE && !is_declined(node));
        if let Some(node) = &node {
            // A child's environment is not a person's latest, so it replaces none.
            let host = if parent.is_some() {
                &Self::borrowing(&self.shared, Default::default())
            } else {
                self
            };
            host.offer_to_node(node).await?;
        }
        Ok(node)
    }

    /// The hosts that a new session's sandbox begins with: those asked for, and those of the session
    /// that it comes `from`.
    pub(super) async fn first_hosts(
        &self,
        new: &NewSession,
        workspace: &Workspace,
        from: Option<&SessionId>,
    ) -> Result<Vec<HostRule>> {
        let mut hosts = HostRule::parse_all(&new.allow_hosts)?;
        match (workspace.is_sandboxed(), hosts.is_empty()) {
            (false, true) => return Ok(hosts),
            (false, false) => {
                return Err(Error::invalid("only a sandbox has hosts to allow")
                    .with_hint("add `--sandbox`"));
            }
            (true, false) => self.shared.check_has_allow_list().await?,
            (true, true) => {}
        }
        if let Some(from) = from {
            hosts.extend(self.shared.store.snapshot(from).await?.session.hosts.allowed);
        }
        Ok(BTreeSet::from_iter(hosts).into_iter().collect())
    }

    /// The run's `cwd` is a path on its node, so it is taken to mean the run's own workspace.
    pub(super) async fn plan_beside(&self, new: &NewSession, parent: &Header) -> Result<Plan> {
        let checkout = parent.workspace.own_worktree()?;
        let project = checkout.repository.clone();
        let settings = self.settings_for(new, Some(&project)).await?;
        let (workspace, placement) = (parent.workspace.clone(), parent.placement.clone());
        let plan = Plan {
            site: Site::Shared,
            workspace,
            placement,
            events: Vec::new(),
            leaves_changes_in: None,
        };
        if new.worktree == Some(false) {
            return Ok(plan);
        }
        let (start, seed) = match new.base.clone().filter(|base| base != "HEAD") {
            None => {
                self.call(FindStackedStart { checkout, with_changes: new.include_changes }).await?
            }
            base => {
                let gone =
                    || Error::new(Code::DirectoryNotFound, "the session's repository is gone");
                let location =
                    self.call(Locate { dir: project.clone() }).await?.ok_or_else(gone)?;
                (self.call(FindStart { location, base, target: None }).await?.0, Seed::Nothing)
            }
        };
        let (origin, branch, dir) =
            (Origin::Start(start, seed), new.branch.clone(), new.dir.clone());
        let workspace = Workspace::new(os::random_hex(ID_BYTES)?, project, true, None);
        Ok(Plan { site: Site::Worktree { origin, branch, dir, settings }, workspace, ..plan })
    }
}
