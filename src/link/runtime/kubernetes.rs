//! Pods, through `kubectl`.
//!
//! Each has a finalizer, so one that is deleted stays readable until its kubelet has said that its
//! container has ended. Only that word lets another run start.

use serde_json::{Value, json};

use super::{COMMAND_TIMEOUT, IDLE, Runtime, State, complaint};
use crate::{
    config::node::Kubernetes,
    model::{Code, Error, Place, Result},
};

const FINALIZER: &str = "hostler/end-is-seen";
/// It names the container that `kubectl exec` enters.
const DEFAULT_CONTAINER: &str = "kubectl.kubernetes.io/default-container";
/// Reasons for which a container waits, and will go on waiting.
const BAD_IMAGE: [&str; 3] = ["ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull"];
const BAD_CONTAINER: [&str; 2] = ["CreateContainerConfigError", "CreateContainerError"];

impl Runtime<'_> {
    pub(super) fn kubectl(&self, cluster: &Kubernetes, arguments: &[&str]) -> Vec<String> {
        let context = cluster.context.iter().map(|name| format!("--context={name}"));
        let namespace = cluster.namespace.iter().map(|name| format!("--namespace={name}"));
        let arguments = arguments.iter().map(|&word| word.to_owned());
        ["kubectl".to_owned()]
            .into_iter()
            .chain(context)
            .chain(namespace)
            .chain(arguments)
            .collect()
    }

    /// The user's template as the pod `name`.
    pub(super) async fn manifest(&self, cluster: &Kubernetes, name: &str) -> Result<Value> {
        let Some(file) = cluster.template.as_ref().map(|file| self.env.expand_home(file)) else {
            let spec =
                json!({"automountServiceAccountToken": false, "containers": [{"name": "agent"}]});
            let pod = json!({"apiVersion": "v1", "kind": "Pod", "spec": spec});
            return self.adapt(pod, cluster, name).map_err(Error::invalid);
        };
        let mistake = |why: String| {
            Error::new(
                Code::InvalidConfig,
                format!("the pod template {file} cannot be used: {why}"),
            )
        };
        // This only turns YAML into JSON, and asks no server.
        let file_option = format!("--filename={file}");
        let convert =
            ["patch", "--local", &file_option, "--type=merge", "--patch={}", "--output=json"];
        let output = self.attempt(&self.kubectl(cluster, &convert), &[], COMMAND_TIMEOUT).await?;
        if !output.status.success() {
            return Err(mistake(complaint(&output)));
        }
        let pod = serde_json::from_slice(&output.stdout).unwrap_or_default();
        self.adapt(pod, cluster, name).map_err(mistake)
    }

    fn adapt(&self, mut pod: Value, cluster: &Kubernetes, name: &str) -> Result<Value, String> {
        let is_object = |value: &Value| value.is_object() || value.is_null();
        let metadata = &pod["metadata"];
        if pod["kind"] != "Pod"
            || !pod["spec"]["containers"][0].is_object()
            || ![metadata, &metadata["labels"], &metadata["annotations"]].into_iter().all(is_object)
        {
            return Err("it must be one Pod, with a container".to_owned());
        }
        pod["spec"]["restartPolicy"] = "Never".into();
        let container = &mut pod["spec"]["containers"][0];
        (container["command"], container["args"]) = (json!(["sh", "-c", IDLE]), json!([]));
        if let Some(image) = &cluster.image {
            container["image"] = image.as_str().into();
        }
        let (container, metadata) = (container["name"].clone(), &mut pod["metadata"]);
        (metadata["name"], metadata["finalizers"]) = (name.into(), json!([FINALIZER]));
        // Otherwise the pod would be made in one namespace, and looked for in another.
        metadata["namespace"] = Value::Null;
        metadata["annotations"][DEFAULT_CONTAINER] = container;
        for (label, value) in self.labels() {
            metadata["labels"][label] = value.into();
        }
        Ok(pod)
    }

    pub(super) async fn create_pod(&self, cluster: &Kubernetes, place: &Place) -> Result<()> {
        let pod = self.manifest(cluster, &self.name_of(place)).await?.to_string();
        let create = self.kubectl(cluster, &["create", "--filename=-"]);
        match self.run_with_input(&create, pod.as_bytes()).await {
            Ok(_) => Ok(()),
            // The answer was lost, or a repeat has raced the first request.
            Err(_) if self.pod(cluster, place).await?.is_some() => Ok(()),
            // The server answers, so it has refused the pod.
            Err(error) => {
                let why =
                    error.message.split_once("unreachable: ").map_or(&*error.message, |it| it.1);
                let is_full = why.contains("exceeded quota");
                let code = if is_full { Code::NodeStarting } else { Code::LaunchFailed };
                Err(Error::new(code, format!("the cluster does not take the pod: {why}")))
            }
        }
    }

    pub(super) async fn pod_names(&self, cluster: &Kubernetes) -> Result<Vec<String>> {
        let selector = self.labels().map(|(name, value)| format!("{name}={value}")).join(",");
        let list = ["get", "pods", "--selector", &selector, "--output=name"];
        let listed = self.run(&self.kubectl(cluster, &list)).await?;
        Ok(listed.lines().filter_map(|line| line.strip_prefix("pod/")).map(str::to_owned).collect())
    }

    async fn pod(&self, cluster: &Kubernetes, place: &Place) -> Result<Option<Value>> {
        let get = ["get", "pod", &self.name_of(place), "--ignore-not-found", "--output=json"];
        let json = self.run(&self.kubectl(cluster, &get)).await?;
        if json.trim().is_empty() {
            return Ok(None);
        }
        let pod = self.parse(&json)?;
        Ok(self
            .is_own(place, &pod["metadata"]["labels"], text(&pod["metadata"]["uid"]))
            .then_some(pod))
    }

    pub(super) async fn pod_state(&self, cluster: &Kubernetes, place: &Place) -> Result<State> {
        Ok(self.pod(cluster, place).await?.as_ref().map_or(State::Missing, state_of))
    }

    pub(super) async fn delete_pod(&self, cluster: &Kubernetes, place: &Place) -> Result<()> {
        let Some(pod) = self.pod(cluster, place).await? else { return Ok(()) };
        let [name, namespace, uid] =
            ["name", "namespace", "uid"].map(|it| text(&pod["metadata"][it]));
        // Only the raw request takes a precondition.
        let path = format!("/api/v1/namespaces/{namespace}/pods/{name}");
        let options =
            json!({"apiVersion": "v1", "kind": "DeleteOptions", "preconditions": {"uid": uid}});
        let delete = self.kubectl(cluster, &["delete", "--raw", &path, "--filename=-"]);
        self.run_with_input(&delete, options.to_string().as_bytes()).await?;
        let patch =
            json!({"metadata": {"uid": uid, "$deleteFromPrimitiveList/finalizers": [FINALIZER]}});
        let patch = self.kubectl(cluster, &["patch", "pod", name, "--patch", &patch.to_string()]);
        match self.run(&patch).await {
            Err(error) if self.pod(cluster, place).await?.is_some() => Err(error),
            _ => Ok(()),
        }
    }
}

fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

fn state_of(pod: &Value) -> State {
    let (status, is_deleted) = (&pod["status"], !pod["metadata"]["deletionTimestamp"].is_null());
    let name = &pod["metadata"]["annotations"][DEFAULT_CONTAINER];
    let all = |key: &str| status[key].as_array().into_iter().flatten();
    let own = all("containerStatuses").find(|it| it["name"] == *name);
    let state = own.map_or(&Value::Null, |own| &own["state"]);
    let (is_over, ended) =
        (matches!(text(&status["phase"]), "Failed" | "Succeeded"), &state["terminated"]);
    if state["running"].is_object() {
        // The control plane fails the pods of a machine that it has lost touch with.
        return match is_over {
            true => State::Vanished,
            false => State::Running(text(&pod["metadata"]["uid"]).to_owned()),
        };
    }
    if ended.is_object() || is_over || is_deleted {
        let is_out_of_memory = ended["reason"] == "OOMKilled";
        let how = match (text(&status["message"]), text(&ended["message"])) {
            _ if is_out_of_memory => "was killed for using too much memory".to_owned(),
            ("", _) if is_deleted => "was deleted".to_owned(),
            ("", "") => format!("has ended with status {}", ended["exitCode"]),
            ("", why) | (why, _) => format!("has ended: {}", why.trim()),
        };
        return State::Ended { how, is_out_of_memory };
    }
    let waits = all("initContainerStatuses").chain(all("containerStatuses"));
    let mut waiting_for = None;
    for wait in waits.map(|it| &it["state"]["waiting"]) {
        let (reason, message) = (text(&wait["reason"]), text(&wait["message"]));
        if BAD_IMAGE.contains(&reason) {
            return State::Broken(format!("cannot pull its image: {message}"));
        } else if BAD_CONTAINER.contains(&reason) {
            return State::Broken(format!("cannot start: {message}"));
        }
        waiting_for = waiting_for.or([message, reason].into_iter().find(|it| !it.is_empty()));
    }
    let unscheduled =
        all("conditions").find(|it| it["type"] == "PodScheduled" && it["status"] == "False");
    State::Starting(match unscheduled.map(|it| text(&it["message"])).or(waiting_for) {
        Some(why) => format!("is pending: {why}"),
        None => "is pending".to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn pod(is_deleted: bool, phase: &str, own: Value) -> Value {
        let sidecar = json!({"name": "proxy", "state": {"terminated": {"exitCode": 0}}});
        json!({
            "metadata": {
                "uid": "u1",
                "annotations": {DEFAULT_CONTAINER: "agent"},
                "deletionTimestamp": is_deleted.then_some("2030-01-01T00:00:00Z"),
            },
            "status": {"phase": phase, "containerStatuses": [sidecar, {"name": "agent", "state": own}]},
        })
    }

    #[test]
    fn a_pod_has_ended_only_once_its_kubelet_says_so() {
        let running = json!({"running": {}});
        assert_eq!(state_of(&pod(true, "Running", running.clone())), State::Running("u1".into()));
        assert_eq!(state_of(&pod(true, "Failed", running)), State::Vanished);
        assert_eq!(
            state_of(&pod(true, "Running", json!({"terminated": {"exitCode": 0}}))),
            State::Ended { how: "was deleted".into(), is_out_of_memory: false }
        );
    }

    #[test]
    fn a_pod_says_why_it_does_not_run() {
        let killed = json!({"terminated": {"exitCode": 137, "reason": "OOMKilled"}});
        assert_eq!(
            state_of(&pod(false, "Failed", killed)),
            State::Ended {
                how: "was killed for using too much memory".into(),
                is_out_of_memory: true
            }
        );
        let waiting = |reason| json!({"waiting": {"reason": reason, "message": "no such host"}});
        assert_eq!(
            state_of(&pod(false, "Pending", waiting("ErrImagePull"))),
            State::Starting("is pending: no such host".into())
        );
        assert_eq!(
            state_of(&pod(false, "Pending", waiting("ImagePullBackOff"))),
            State::Broken("cannot pull its image: no such host".into())
        );
    }
}
