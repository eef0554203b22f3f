# The rights that Hostler needs to run agents in pods:
#   kubectl create namespace agents && kubectl apply -f rbac.yaml
#
# Whoever can create a pod can read its namespace's Secrets, so keep the namespace for Hostler.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hostler
  namespace: agents
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hostler
  namespace: agents
rules:
  # `patch` removes Hostler's finalizer.
  - apiGroups: [""]
    resources: [pods]
    verbs: [create, get, list, patch, delete]
  # `kubectl exec` opens a WebSocket, which is a `get`, and falls back to SPDY, which is a `create`.
  - apiGroups: [""]
    resources: [pods/exec]
    verbs: [create, get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hostler
  namespace: agents
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: hostler
subjects:
  - kind: ServiceAccount
    name: hostler
    namespace: agents
