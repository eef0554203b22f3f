//! Working out what a sandbox is given.

use std::{collections::BTreeSet, sync::Arc};

use super::Nodes;
use crate::{
    config::{
        Config, accounts,
        node::{Confinement, Reach},
    },
    home::Home,
    model::{Environment, HostRule, Place, Result, SANDBOX_NODE, node::Checkout},
    os::tasks::blocking,
    prepare::ProfilePreparer,
    sandbox::{Grant, Work},
    workspace,
};

/// Whom a sandbox is for.
#[derive(Default)]
pub struct Tenant {
    pub checkout: Option<Checkout>,
    /// Those of the workspace's sessions. A check has none.
    pub agents: BTreeSet<String>,
    /// The caller's whole environment.
    pub env: Environment,
    /// The hosts in `config.toml` and `.hostler.toml`.
    pub configured: Vec<HostRule>,
    /// Those that a person has allowed.
    pub allowed: Vec<HostRule>,
}

impl Tenant {
    /// Blocks while it reads the agents' settings. The grant has only the default hosts.
    pub fn grant(&self, home: &Home, config: Config, confinement: &Confinement) -> Result<Grant> {
        let mut grant = Grant::new(confinement, &self.env);
        let registries = accounts::REGISTRIES.map(|host| format!("{host}:443"));
        grant.hosts.extend(HostRule::parse_all(&registries)?);
        for (name, needs) in
            ProfilePreparer::needs_in_sandbox(home, config, &self.agents, &self.env)?
        {
            grant.hosts.extend(needs.hosts);
            grant.agents.insert(name, needs.files);
        }
        grant.work = self.checkout.as_ref().map(|checkout| Work {
            workspace: checkout.workspace.clone(),
            name: checkout.name(),
            repository: checkout.repository.clone(),
            objects: workspace::object_dirs(&checkout.repository),
            is_check: checkout.is_scratch(),
        });
        Ok(grant)
    }
}

impl Nodes {
    /// None where a sandbox is a container, which is given nothing of this machine.
    pub async fn plan_sandbox(
        &self,
        config: Arc<Config>,
        tenant: Tenant,
    ) -> Result<Option<(Grant, Tenant)>> {
        let Reach::Sandbox(confinement) = config.node(SANDBOX_NODE)?.reach else { return Ok(None) };
        let home = self.local.home().clone();
        blocking(move || {
            Ok(Some((tenant.grant(&home, Config::clone(&config), &confinement)?, tenant)))
        })
        .await
    }

    /// Makes a sandbox for its `tenant`. With the `agent` of a launch, it brings one that exists up
    /// to date instead.
    pub async fn equip_sandbox(
        &self,
        place: &Place,
        config: Arc<Config>,
        tenant: Tenant,
        agent: Option<&str>,
    ) -> Result<()> {
        let Some((mut grant, tenant)) = self.plan_sandbox(config, tenant).await? else {
            return Ok(());
        };
        grant.hosts.extend(tenant.configured);
        let sandboxes = &self.links.sandboxes;
        sandboxes.give(&place.id, grant, tenant.allowed, agent.is_none()).await?;
        match agent {
            Some(agent) if sandboxes.needs_restart(&place.id, agent).await? => {
                self.links.without_link(place, sandboxes.end(&place.id)).await.map(drop)
            }
            _ => Ok(()),
        }
    }
}
