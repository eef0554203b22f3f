# The pod in which an agent runs. Copy it, set the image, and name the copy as a node's `template`.
# Hostler sets the name, labels, a finalizer, `restartPolicy: Never` and the first container's command.
#
# The agents' API keys come from a Secret:
#   kubectl -n agents create secret generic agent-keys --from-env-file keys.env
apiVersion: v1
kind: Pod
spec:
  # An agent has no use for the cluster's API.
  automountServiceAccountToken: false
  enableServiceLinks: false
  securityContext:
    runAsNonRoot: true
    seccompProfile: { type: RuntimeDefault }
  containers:
    - name: agent
      # Built from packaging/container/Dockerfile.
      image: registry.example.com/hostler-node:latest
      envFrom:
        - secretRef: { name: agent-keys }
      resources:
        requests: { cpu: 500m, memory: 1Gi }
        limits: { cpu: "2", memory: 4Gi }
      securityContext:
        allowPrivilegeEscalation: false
        capabilities: { drop: [ALL] }
