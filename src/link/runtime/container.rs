//! Containers, through Docker or Podman. Their commands and their JSON agree in all that is used.

use std::{path::Path, time::Duration};

use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{IDLE, Runtime, State, complaint, unreachable};
use crate::{
    config::node::Container,
    model::{Code, Error, Place, Result},
    os,
};

/// `run` pulls the image first.
const RUN_TIMEOUT: Duration = Duration::from_secs(30 * 60);

impl Runtime<'_> {
    pub(super) fn engine(&self, container: &Container, arguments: &[&str]) -> Vec<String> {
        let search_path = self.env.get("PATH").unwrap_or_default();
        let has = |program| os::program::find(program, search_path, Path::new("/")).is_some();
        let usual = if !has("docker") && has("podman") { "podman" } else { "docker" };
        let engine = container.engine.as_ref().map_or(vec![usual.to_owned()], |it| it.0.clone());
        engine.into_iter().chain(arguments.iter().map(|&word| word.to_owned())).collect()
    }

    pub(super) async fn run_container(&self, container: &Container, place: &Place) -> Result<()> {
        let mut run = self.engine(container, &["run", "--detach", "--name", &self.name_of(place)]);
        run.extend(self.labels().map(|(name, value)| format!("--label={name}={value}")));
        run.extend(container.args.iter().cloned());
        // A container that started again would have the name and the id of one that has ended.
        let rest = ["--restart=no", "--entrypoint=sh", &container.image, "-c", IDLE];
        run.extend(rest.map(str::to_owned));
        let output = self.attempt(&run, &[], RUN_TIMEOUT).await?;
        if output.status.success() {
            return Ok(());
        }
        let message =
            format!("no container of {} started: {}", container.image, complaint(&output));
        Err(Error::new(Code::LaunchFailed, message)
            .with_hint(format!("correct node `{}`, and try again", self.node)))
    }

    pub(super) async fn container_names(&self, container: &Container) -> Result<Vec<String>> {
        let mut list = self.engine(container, &["ps", "--all", "--format={{.Names}}"]);
        list.extend(self.labels().map(|(name, value)| format!("--filter=label={name}={value}")));
        Ok(self.run(&list).await?.lines().map(str::to_owned).collect())
    }

    /// The place's container. An engine that cannot be reached fails just as one that lacks the
    /// container does, so only a listing says that there is none.
    async fn inspect(&self, container: &Container, place: &Place) -> Result<Option<Value>> {
        let name = self.name_of(place);
        let found = match self.run(&self.engine(container, &["container", "inspect", &name])).await
        {
            Ok(json) => self.parse(&json)?.get_mut(0).map(Value::take),
            Err(_) if !self.container_names(container).await?.contains(&name) => None,
            Err(error) => return Err(error),
        };
        Ok(found.filter(|it| self.is_own(place, &it["Config"]["Labels"], uid_of(it))))
    }

    pub(super) async fn container_state(
        &self,
        container: &Container,
        place: &Place,
    ) -> Result<State> {
        match self.inspect(container, place).await?.as_ref().map(state_of) {
            Some(State::Running(id)) => {
                Ok(State::Running(format!("{id}@{}", self.engine_id(container).await?)))
            }
            Some(state) => Ok(state),
            None => match place.uid.as_ref().and_then(|uid| uid.split_once('@')) {
                Some((_, engine)) if engine != self.engine_id(container).await? => {
                    Err(unreachable(self.node, "another engine answers than the one that it had"))
                }
                _ => Ok(State::Missing),
            },
        }
    }

    /// After a change of Docker's context, every container would seem to have been removed.
    async fn engine_id(&self, container: &Container) -> Result<String> {
        let info = self.run(&self.engine(container, &["info", "--format={{json .}}"])).await?;
        let info = self.parse(&info)?;
        let (of_docker, of_podman) = (&info["ID"], &info["store"]["graphRoot"]);
        Ok(hex::encode(&Sha256::digest(format!("{of_docker}{of_podman}"))[..4]))
    }

    pub(super) async fn remove_container(
        &self,
        container: &Container,
        place: &Place,
    ) -> Result<()> {
        let Some(found) = self.inspect(container, place).await? else { return Ok(()) };
        self.run(&self.engine(container, &["rm", "--force", "--volumes", uid_of(&found)]))
            .await
            .map(drop)
    }
}

fn uid_of(container: &Value) -> &str {
    container["Id"].as_str().unwrap_or_default()
}

fn state_of(container: &Value) -> State {
    let state = &container["State"];
    match state["Status"].as_str().unwrap_or_default() {
        "created" | "configured" | "initialized" => State::Starting("is starting".to_owned()),
        "exited" | "stopped" | "dead" if state["OOMKilled"] == true => State::Ended {
            how: "was killed for using too much memory".to_owned(),
            is_out_of_memory: true,
        },
        "exited" | "stopped" | "dead" => State::Ended {
            how: format!("has ended with status {}", state["ExitCode"]),
            is_out_of_memory: false,
        },
        // One that is paused or being stopped still has its processes.
        _ => State::Running(uid_of(container).to_owned()),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_a_container_without_processes_has_ended() {
        let state = |state: Value| state_of(&json!({"Id": "c0", "State": state}));
        for status in ["running", "paused", "stopping", "removing", "from a later version"] {
            assert_eq!(
                state(json!({"Status": status, "OOMKilled": true})),
                State::Running("c0".into())
            );
        }
        let killed = state(json!({"Status": "exited", "OOMKilled": true, "ExitCode": 137}));
        assert!(matches!(killed, State::Ended { is_out_of_memory: true, .. }));
        assert_eq!(
            state(json!({"Status": "exited", "ExitCode": 137})),
            State::Ended { how: "has ended with status 137".into(), is_out_of_memory: false }
        );
    }
}
