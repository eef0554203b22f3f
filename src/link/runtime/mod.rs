//! The programs that give a shell on a node, and that make and delete containers: the user's own
//! `ssh`, `docker`, `podman` and `kubectl`, with their logins and settings.

mod container;
mod kubernetes;

use std::{
    io,
    process::{Command, Output},
    time::Duration,
};

use tokio::time::{Instant, sleep};

use super::links::unreachable;
use crate::{
    config::{NodeEntry, node::Reach},
    model::{Code, Environment, Error, Place, Result, is_place_id, tail},
    os,
    sandbox::{Grant, Sandboxes},
};

const OWNER_LABEL: &str = "hostler/owner";
const NODE_LABEL: &str = "hostler/node";
/// A container's first process. It reaps orphans, and ends the container on SIGTERM.
const IDLE: &str = "trap 'exit 0' TERM INT; while :; do sleep 3600 & wait $!; done";
const COMMAND_TIMEOUT: Duration = Duration::from_secs(30);
const OUTPUT_BYTES: usize = 64 << 20;
/// How long a start is waited for before the caller is told why it takes long.
const START_TIMEOUT: Duration = Duration::from_secs(2);
const START_POLL: Duration = Duration::from_millis(500);

/// The state of a container or a pod, as its engine or cluster reports it.
#[derive(Debug, PartialEq)]
pub enum State {
    /// With its uid.
    Running(String),
    /// With what it waits for.
    Starting(String),
    /// It will not start until a person mends this.
    Broken(String),
    /// None of its processes is left. It says how it ended, as in "was deleted".
    Ended { how: String, is_out_of_memory: bool },
    /// Nothing is known of it any more, so it may or may not have ended.
    Vanished,
    /// There is none of that name.
    Missing,
}

pub struct Runtime<'a> {
    pub node: &'a str,
    pub entry: &'a NodeEntry,
    pub owner: &'a str,
    pub env: Environment,
    pub sandboxes: &'a Sandboxes,
}

impl Runtime<'_> {
    /// The command that gives a shell in the place. A sandbox has a socket instead.
    pub fn shell(&self, place: &Place) -> Option<Command> {
        let name = self.name_of(place);
        Some(self.command(&match &self.entry.reach {
            Reach::Sandbox(_) => return None,
            Reach::Ssh(arguments) => {
                // A node is not trusted with the user's keys or ports. The client's own heartbeat
                // ends it on a dead link, even if the host was killed.
                let options = "-T -o BatchMode=yes -o ForwardAgent=no -o ForwardX11=no \
                               -o ClearAllForwardings=yes -o RemoteCommand=none -o ServerAliveInterval=30";
                let arguments = arguments.iter().skip_while(|word| *word == "ssh");
                let options = options.split_whitespace().chain(arguments.map(String::as_str));
                ["ssh"].into_iter().chain(options).chain(["sh"]).map(str::to_owned).collect()
            }
            Reach::Command(command) => command.iter().map(|it| self.env.expand_home(it)).collect(),
            Reach::Container(container) => self.engine(container, &["exec", "-i", &name, "sh"]),
            Reach::Kubernetes(cluster) => self.kubectl(cluster, &["exec", "-i", &name, "--", "sh"]),
        }))
    }

    /// Fails early if no place could be started: the engine or the cluster does not answer, the pod
    /// template is invalid, or bubblewrap does not work.
    pub async fn check(&self) -> Result<()> {
        match &self.entry.reach {
            Reach::Kubernetes(cluster) => drop(self.manifest(cluster, "check").await?),
            Reach::Sandbox(confinement) => {
                return self
                    .sandboxes
                    .check(Grant::new(confinement, &self.env), &self.env)
                    .await
                    .map(drop);
            }
            _ => {}
        }
        self.list().await.map(drop)
    }

    pub async fn state(&self, place: &Place) -> Result<State> {
        match &self.entry.reach {
            Reach::Container(container) => self.container_state(container, place).await,
            Reach::Kubernetes(cluster) => self.pod_state(cluster, place).await,
            // A sandbox exists once it has its grant, and its processes are started on demand.
            Reach::Sandbox(_) if self.sandboxes.exists(&place.id) => {
                Ok(State::Running(self.owner.to_owned()))
            }
            Reach::Ssh(_) | Reach::Command(_) | Reach::Sandbox(_) => Ok(State::Missing),
        }
    }

    /// Makes the container, unless it exists, and returns its uid if it runs soon.
    pub async fn start(&self, place: &Place) -> Result<String> {
        let mut state = self.state(place).await?;
        match (&state, &self.entry.reach) {
            (State::Missing, Reach::Container(it)) => self.run_container(it, place).await?,
            (State::Missing, Reach::Kubernetes(it)) => self.create_pod(it, place).await?,
            // The last try was cut short between making it and starting it.
            (State::Starting(_), Reach::Container(it)) => {
                self.run(&self.engine(it, &["start", &self.name_of(place)])).await?;
            }
            _ => {}
        }
        let deadline = Instant::now() + START_TIMEOUT;
        if !matches!(state, State::Running(_)) {
            state = self.state(place).await?;
        }
        while matches!(state, State::Starting(_)) && Instant::now() < deadline {
            sleep(START_POLL).await;
            state = self.state(place).await?;
        }
        match state {
            State::Running(uid) => Ok(uid),
            other => Err(self.fault(place, other)),
        }
    }

    pub async fn list(&self) -> Result<Vec<Place>> {
        let names = match &self.entry.reach {
            Reach::Container(container) => self.container_names(container).await?,
            Reach::Kubernetes(cluster) => self.pod_names(cluster).await?,
            Reach::Ssh(_) | Reach::Command(_) => Vec::new(),
            Reach::Sandbox(_) => {
                self.sandboxes.drop_old_caches().await?;
                return Ok(self
                    .sandboxes
                    .ids()
                    .into_iter()
                    .map(|id| Place::new(self.node, id))
                    .collect());
            }
        };
        let prefix = self.name_of(&Place::new(self.node, String::new()));
        let ids = names.iter().filter_map(|name| name.strip_prefix(&prefix));
        Ok(ids.filter(|id| is_place_id(id)).map(|id| Place::new(self.node, id.into())).collect())
    }

    /// Deletes it only if it has this home's label, and the place's uid if that is known.
    pub async fn destroy(&self, place: &Place) -> Result<()> {
        match &self.entry.reach {
            Reach::Container(container) => self.remove_container(container, place).await,
            Reach::Kubernetes(cluster) => self.delete_pod(cluster, place).await,
            Reach::Sandbox(_) => self.sandboxes.destroy(&place.id).await,
            Reach::Ssh(_) | Reach::Command(_) => Ok(()),
        }
    }

    /// Why a place in this state cannot be used.
    pub fn fault(&self, place: &Place, state: State) -> Error {
        let is_pod = matches!(self.entry.reach, Reach::Kubernetes(_));
        let it = match self.entry.reach {
            Reach::Sandbox(_) => format!("sandbox {}", place.id),
            _ => format!("{} {}", if is_pod { "pod" } else { "container" }, self.name_of(place)),
        };
        match state {
            State::Running(_) => unreachable(self.node, &format!("{it} does not answer")),
            State::Starting(why) => Error::new(Code::NodeStarting, format!("{it} {why}")),
            State::Broken(why) => Error::new(Code::LaunchFailed, format!("{it} {why}"))
                .with_hint(format!("correct node `{}`, and try again", self.node)),
            State::Ended { how, is_out_of_memory } => {
                let message = format!("{it} {how}");
                let cause =
                    is_out_of_memory.then(|| Error::new(Code::MemoryLimit, &message).into());
                Error { cause, ..Error::new(Code::NodeLost, message) }
            }
            // An engine removes a container only once it has ended. A cluster can be made to
            // forget a pod that still runs.
            State::Vanished | State::Missing if is_pod && place.is_ready() => {
                let why = format!("{it} was removed by force, so nothing proves that it has ended");
                unreachable(self.node, &why)
            }
            State::Vanished | State::Missing => {
                Error::new(Code::NodeLost, format!("{it} was removed"))
            }
        }
    }

    fn name_of(&self, place: &Place) -> String {
        format!("hostler-{}-{}", self.owner, place.id)
    }

    fn labels(&self) -> [(&'static str, &str); 2] {
        [(OWNER_LABEL, self.owner), (NODE_LABEL, self.node)]
    }

    /// Whether the container with these `labels` and this `uid` is the place's.
    fn is_own(&self, place: &Place, labels: &serde_json::Value, uid: &str) -> bool {
        let own = place.uid.as_ref().and_then(|own| own.split('@').next());
        labels[OWNER_LABEL] == self.owner && own.is_none_or(|own| own == uid)
    }

    fn command(&self, words: &[String]) -> Command {
        let mut command = Command::new(words.first().map_or("", String::as_str));
        command.args(words.iter().skip(1)).current_dir("/").env_clear().envs(&self.env.0);
        command
    }

    async fn attempt(&self, words: &[String], input: &[u8], timeout: Duration) -> Result<Output> {
        let (command, program) = (self.command(words), words.first().map_or("", String::as_str));
        let input =
            os::command::input_of(input).map_err(|error| Error::io("write a file", error))?;
        let output = os::command::run_with_input(command, input, timeout, OUTPUT_BYTES).await;
        output.map_err(|error| match error.kind() {
            io::ErrorKind::TimedOut => unreachable(self.node, &format!("`{program}` does not end")),
            _ => not_started(program, &error),
        })
    }

    /// What a command printed. If it fails, the node counts as unreachable.
    async fn run(&self, words: &[String]) -> Result<String> {
        self.run_with_input(words, &[]).await
    }

    async fn run_with_input(&self, words: &[String], input: &[u8]) -> Result<String> {
        let output = self.attempt(words, input, COMMAND_TIMEOUT).await?;
        match output.status.success() {
            true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
            false => Err(unreachable(self.node, &complaint(&output))),
        }
    }

    fn parse(&self, json: &str) -> Result<serde_json::Value> {
        serde_json::from_str(json).map_err(|error| {
            unreachable(self.node, &format!("its client printed no JSON: {error}"))
        })
    }
}

/// The last line of a failed command's stderr. Those before it are mostly retries.
fn complaint(output: &Output) -> String {
    let said = String::from_utf8_lossy(&output.stderr);
    let last = said.lines().rfind(|line| !line.trim().is_empty() && !line.contains("--help"));
    last.map_or(output.status.to_string(), |line| tail(line.trim(), 1024).to_owned())
}

pub fn not_started(program: &str, error: &io::Error) -> Error {
    match error.kind() {
        io::ErrorKind::NotFound => {
            Error::new(Code::ProgramNotFound, format!("`{program}` is not on the PATH"))
                .with_hint(format!("install `{program}` on this machine"))
        }
        _ => Error::new(Code::LaunchFailed, format!("`{program}` did not start: {error}")),
    }
}
