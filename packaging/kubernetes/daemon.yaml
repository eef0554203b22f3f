# Runs the daemon in the cluster, with its agents in pods beside it. Apply rbac.yaml, create the
# Secret that pod.yaml describes, set the two images below, and then:
#   kubectl apply -f daemon.yaml
#   kubectl -n agents exec hostler-0 -- git clone URL /data/projects/NAME
#   kubectl -n agents exec hostler-0 -- cat /data/hostler/token
#   kubectl -n agents port-forward service/hostler 7468
#
# The daemon speaks plain HTTP, so an Ingress in front of it should add TLS.
apiVersion: v1
kind: ConfigMap
metadata:
  name: hostler
  namespace: agents
data:
  config.toml: |
    listen = "0.0.0.0:7468"
    # The one name that is accepted as `Host`. Behind an Ingress, put its origin here.
    public_url = "http://hostler.agents.svc:7468"
    default_node = "cluster"

    [nodes.cluster]
    kubernetes = { namespace = "agents", template = "/etc/hostler/pod.yaml" }
  pod.yaml: |
    apiVersion: v1
    kind: Pod
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: agent
          image: registry.example.com/hostler-node:latest
          envFrom:
            - secretRef: { name: agent-keys }
          resources:
            requests: { cpu: 500m, memory: 1Gi }
            limits: { cpu: "2", memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
  # kubectl finds the ServiceAccount by itself only without options such as --request-timeout.
  kubeconfig: |
    apiVersion: v1
    kind: Config
    current-context: cluster
    contexts:
      - name: cluster
        context: { cluster: cluster, user: hostler, namespace: agents }
    clusters:
      - name: cluster
        cluster:
          server: https://kubernetes.default.svc
          certificate-authority: /var/run/secrets/kubernetes.io/serviceaccount/ca.crt
    users:
      - name: hostler
        user:
          tokenFile: /var/run/secrets/kubernetes.io/serviceaccount/token
---
apiVersion: v1
kind: Service
metadata:
  name: hostler
  namespace: agents
spec:
  selector:
    app.kubernetes.io/name: hostler-daemon
  ports:
    - { name: http, port: 7468, targetPort: http }
---
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: hostler
  namespace: agents
spec:
  # Only one daemon can hold a home.
  replicas: 1
  serviceName: hostler
  selector:
    matchLabels:
      app.kubernetes.io/name: hostler-daemon
  template:
    metadata:
      labels:
        app.kubernetes.io/name: hostler-daemon
    spec:
      serviceAccountName: hostler
      # The Service would add variables that begin with HOSTLER_.
      enableServiceLinks: false
      # Makes the pod's pause process reap orphans.
      shareProcessNamespace: true
      securityContext:
        runAsNonRoot: true
        fsGroup: 1000
        # Otherwise each start would open the home and its token to the group.
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: daemon
          # The target `daemon` of packaging/container/Dockerfile.
          image: registry.example.com/hostler-daemon:latest
          # The configuration is linked, since a mount there would make root the owner of the home.
          command:
            - sh
            - -ec
            - |
              mkdir -p -m 700 "$HOSTLER_HOME" /data/projects
              ln -sf /etc/hostler/config.toml "$HOSTLER_HOME/config.toml"
              exec hostler serve
          env:
            - { name: HOSTLER_HOME, value: /data/hostler }
            - { name: KUBECONFIG, value: /etc/hostler/kubeconfig }
          ports:
            - { name: http, containerPort: 7468 }
          # /v1/health needs a token, which a probe does not have.
          readinessProbe:
            tcpSocket: { port: http }
            periodSeconds: 5
          resources:
            requests: { cpu: 250m, memory: 512Mi }
            limits: { memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
            - { name: config, mountPath: /etc/hostler, readOnly: true }
      volumes:
        - name: config
          configMap: { name: hostler }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 20Gi }
