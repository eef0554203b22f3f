//! A `[nodes.NAME]` table: another machine, and how to reach it.

use std::{collections::BTreeMap, time::Duration};

use serde::Deserialize;

use super::{CommandLine, Config, profile::scalars, values};
use crate::model::{Environment, HostRule, LOCAL_NODE, NodeKind, SANDBOX_NODE};

/// A label's value in Kubernetes has at most 63 characters, and this leaves room in a path.
const NAME_BYTES: usize = 32;
const ONE_KIND: &str = "a node needs one of `ssh`, `command`, `container` and `kubernetes`";

#[derive(Clone, Debug, Deserialize)]
#[serde(try_from = "NodeTable")]
pub struct NodeEntry {
    pub reach: Reach,
    /// Where Hostler keeps its files there.
    pub dir: Option<String>,
    /// The path of a `hostler` there that is not on the PATH.
    pub hostler: Option<String>,
    env: BTreeMap<String, String>,
    forward_env: Vec<String>,
    pub orphan_after: Duration,
    pub link_timeout: Duration,
    idle_after: Duration,
}

#[derive(Clone, Debug)]
pub enum Reach {
    /// The arguments of `ssh`, which end with the host.
    Ssh(Vec<String>),
    Command(Vec<String>),
    Container(Container),
    Kubernetes(Kubernetes),
    Sandbox(Confinement),
}

/// What a sandbox has besides the usual.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Confinement {
    pub read: Vec<String>,
    pub write: Vec<String>,
    pub allow_hosts: Vec<HostRule>,
}

#[derive(Clone, Debug, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Container {
    pub image: String,
    /// Default: `docker`, or else `podman`.
    pub engine: Option<CommandLine>,
    /// Further arguments of `run`, such as limits and volumes.
    #[serde(default)]
    pub args: Vec<String>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Kubernetes {
    pub context: Option<String>,
    pub namespace: Option<String>,
    /// The file of a pod's manifest.
    pub template: Option<String>,
    /// It replaces the template's, and is enough without one.
    pub image: Option<String>,
}

#[derive(Deserialize)]
#[serde(default, deny_unknown_fields)]
struct NodeTable {
    ssh: Option<CommandLine>,
    command: Option<CommandLine>,
    container: Option<Container>,
    kubernetes: Option<Kubernetes>,
    read: Vec<String>,
    write: Vec<String>,
    allow_hosts: Vec<HostRule>,
    dir: Option<String>,
    hostler: Option<String>,
    #[serde(deserialize_with = "scalars")]
    env: BTreeMap<String, String>,
    forward_env: Vec<String>,
    #[serde(deserialize_with = "some_duration")]
    orphan_after: Option<Duration>,
    #[serde(deserialize_with = "values::positive_duration")]
    link_timeout: Duration,
    #[serde(deserialize_with = "values::positive_duration")]
    idle_after: Duration,
}

fn some_duration<'de, D: serde::Deserializer<'de>>(from: D) -> Result<Option<Duration>, D::Error> {
    values::positive_duration(from).map(Some)
}

impl Default for NodeTable {
    fn default() -> Self {
        Self {
            ssh: None,
            command: None,
            container: None,
            kubernetes: None,
            read: Vec::new(),
            write: Vec::new(),
            allow_hosts: Vec::new(),
            dir: None,
            hostler: None,
            env: BTreeMap::new(),
            forward_env: Vec::new(),
            orphan_after: None,
            link_timeout: Duration::from_secs(20),
            idle_after: Duration::from_secs(60 * 60),
        }
    }
}

impl TryFrom<NodeTable> for NodeEntry {
    type Error = String;

    fn try_from(table: NodeTable) -> Result<Self, String> {
        let NodeTable { read, write, allow_hosts, .. } = table;
        for (key, paths) in [("dir", table.dir.as_slice()), ("read", &read), ("write", &write)] {
            if let Some(path) =
                paths.iter().find(|it| !it.starts_with('/') && !it.starts_with("~/"))
            {
                return Err(format!("`{key}` must begin with / or ~/, and `{path}` does not"));
            }
        }
        let confinement = Confinement { read, write, allow_hosts };
        let reach = match (table.ssh, table.command, table.container, table.kubernetes) {
            (None, None, None, None) if table.orphan_after.is_some() => {
                return Err("a sandbox on bubblewrap uses the top-level `orphan_after`".into());
            }
            (None, None, None, None) => Reach::Sandbox(confinement),
            _ if confinement != Confinement::default() => {
                return Err(
                    "`read`, `write` and `allow_hosts` are for a sandbox on bubblewrap".into()
                );
            }
            (Some(ssh), None, None, None) => Reach::Ssh(ssh.0),
            (None, Some(command), None, None) => Reach::Command(command.0),
            (None, None, Some(container), None) if is_image(&container.image) => {
                Reach::Container(container)
            }
            (None, None, Some(container), None) => {
                return Err(format!("`{}` cannot be the name of an image", container.image));
            }
            (None, None, None, Some(Kubernetes { template: None, image: None, .. })) => {
                return Err("`kubernetes` needs a `template` or an `image`".into());
            }
            (None, None, None, Some(cluster)) => Reach::Kubernetes(cluster),
            _ => return Err(ONE_KIND.into()),
        };
        let NodeTable { dir, hostler, env, forward_env, .. } = table;
        let NodeTable { link_timeout, idle_after, .. } = table;
        // A laptop may sleep from Friday to Monday.
        let orphan_after = table.orphan_after.unwrap_or(Duration::from_secs(72 * 60 * 60));
        Ok(Self { reach, dir, hostler, env, forward_env, orphan_after, link_timeout, idle_after })
    }
}

fn is_image(name: &str) -> bool {
    !name.is_empty() && !name.starts_with('-') && !name.contains(char::is_whitespace)
}

impl NodeEntry {
    pub fn kind(&self) -> NodeKind {
        match self.reach {
            Reach::Ssh(_) => NodeKind::Ssh,
            Reach::Command(_) => NodeKind::Command,
            Reach::Container(_) => NodeKind::Container,
            Reach::Kubernetes(_) => NodeKind::Kubernetes,
            Reach::Sandbox(_) => NodeKind::Sandbox,
        }
    }

    /// For people. A command's arguments may hold secrets, so it has none.
    pub fn address(&self) -> String {
        match &self.reach {
            Reach::Ssh(words) => words.last().cloned().unwrap_or_default(),
            Reach::Command(words) => words.first().cloned().unwrap_or_default(),
            Reach::Container(container) => container.image.clone(),
            Reach::Sandbox(_) => String::new(),
            Reach::Kubernetes(Kubernetes { context, namespace, .. }) => {
                context.iter().chain(namespace).cloned().collect::<Vec<_>>().join("/")
            }
        }
    }

    /// Whether each workspace has a container, a pod or a sandbox of its own.
    pub fn has_containers(&self) -> bool {
        !matches!(self.reach, Reach::Ssh(_) | Reach::Command(_))
    }

    pub fn is_bubblewrap(&self) -> bool {
        matches!(self.reach, Reach::Sandbox(_))
    }

    pub(super) fn check_as(&self, name: &str) -> Result<(), String> {
        let flaw = match (name == SANDBOX_NODE, self.is_bubblewrap()) {
            (false, true) => ONE_KIND,
            (true, true) if self.dir.is_some() || self.hostler.is_some() => {
                "`dir` and `hostler` are for another machine"
            }
            (true, false) if !self.has_containers() => {
                "a shell confines nothing, so give this node another name"
            }
            _ => return check_name(name),
        };
        Err(format!("[nodes.{name}]: {flaw}"))
    }

    /// How long a workspace with nothing running keeps its place. A directory is kept for good.
    pub fn idle_after(&self) -> Option<Duration> {
        (self.has_containers() && !self.is_bubblewrap()).then_some(self.idle_after)
    }

    /// All that the node gets of a caller's `whole` environment, and of the variables it `named`.
    pub fn variables(&self, whole: &Environment, named: &Environment) -> Environment {
        let forwarded = whole.0.iter().filter(|(name, _)| self.forward_env.contains(name));
        let all = self.env.iter().chain(forwarded).chain(&named.0);
        Environment(all.map(|(name, value)| (name.clone(), value.clone())).collect())
    }
}

/// The node `sandbox`. Without bubblewrap it is a container node of the user's, if there is one.
pub(super) fn sandbox(config: &Config, has_bubblewrap: bool) -> NodeEntry {
    let NodeTable { env, forward_env, link_timeout, idle_after, .. } = NodeTable::default();
    let (reach, orphan_after) = (Reach::Sandbox(Confinement::default()), config.orphan_after);
    let plain = NodeEntry {
        reach,
        dir: None,
        hostler: None,
        env,
        forward_env,
        orphan_after,
        link_timeout,
        idle_after,
    };
    let own = config.nodes.get(SANDBOX_NODE).unwrap_or(&plain);
    if !own.is_bubblewrap() {
        return own.clone();
    }
    let usual = config.default_node.iter().filter_map(|name| config.nodes.get(name));
    let mut all = usual.chain(config.nodes.values());
    match all.find(|entry| !has_bubblewrap && matches!(entry.reach, Reach::Container(_))) {
        Some(container) => container.clone(),
        // It is on this machine, so its runs wait for a daemon no longer than local ones do.
        None => NodeEntry { orphan_after, ..own.clone() },
    }
}

fn check_name(name: &str) -> Result<(), String> {
    let is_edge = |letter: char| letter.is_ascii_alphanumeric();
    let is_usable = name.len() <= NAME_BYTES
        && name.starts_with(is_edge)
        && name.ends_with(is_edge)
        && name.chars().all(|letter| is_edge(letter) || matches!(letter, '-' | '_' | '.'));
    if name.eq_ignore_ascii_case(LOCAL_NODE) {
        Err(format!("[nodes.{name}]: `{LOCAL_NODE}` is this machine, so choose another name"))
    } else if !is_usable {
        Err(format!(
            "[nodes.{name}]: a name has up to {NAME_BYTES} letters and digits, with `-`, `_` or `.` between them"
        ))
    } else {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_bubblewrap_the_sandbox_is_a_container_node() {
        let image = |text: &str, has_bubblewrap| {
            sandbox(&Config::parse(text).unwrap(), has_bubblewrap).address()
        };
        let nodes = "[nodes.a]\nssh = 'a'\n[nodes.b]\ncontainer = { image = 'b' }\n\
                     [nodes.c]\ncontainer = { image = 'c' }\n";
        assert_eq!((image(nodes, true), image(nodes, false)), ("".into(), "b".into()));
        assert_eq!(image(&format!("default_node = 'c'\n{nodes}"), false), "c");
        let own = format!("{nodes}[nodes.sandbox]\ncontainer = {{ image = 'own' }}");
        assert_eq!((image(&own, true), image(&own, false)), ("own".into(), "own".into()));
        assert!(sandbox(&Config::parse("[nodes.a]\nssh = 'a'").unwrap(), false).is_bubblewrap());
    }
}
