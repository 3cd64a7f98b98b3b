image:
  # No image is published: build the Dockerfile and push it where your nodes can pull.
  repository: heddle
  # By default the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# This cluster's name on the map. Clusters that share an app and a name are shown apart, each with a suffix.
cluster: default

# A Secret with the keys probe-token and api-token, and for replicas with OIDC, session-key.
# By default the chart makes one, and keeps it across upgrades.
existingSecret: ""

# Gives each probe a ServiceAccount token that speaks for its own node alone, in place of the shared probe-token.
# Needs Kubernetes 1.30, and lets the app create TokenReviews.
perNodeCredentials: false

# Renders the Namespace with its Pod Security labels. For `helm template`; `helm install` needs it to exist already.
createNamespace: false

# What operators may do through Heddle. Each turns on a flag of the probes, and grants only the rights that it needs.
controls:
  logs: false
  # Terminals in every container, privileged ones included.
  exec: false
  # Deleting pods, and scaling and restarting workloads. Restarting needs the right to patch them.
  lifecycle: false
  yaml: false

app:
  # Turn it off and give `url` to report to an app elsewhere.
  enabled: true
  url: ""
  # Lets anyone who can reach the Service view the map.
  anonymous: false
  # The address at which browsers reach the app, with any path prefix.
  publicUrl: ""
  # A Secret whose key access.toml holds more tokens, and the roles of groups and users.
  accessSecret: ""
  tls:
    # A Secret with tls.crt and tls.key, for the Service's name NAME.NAMESPACE.svc, as cert-manager makes.
    secret: ""
    # A Secret whose ca.crt the probes trust, at `url` too. By default the one above.
    caSecret: ""
    # Lets the probes trust the public authorities instead.
    publicCa: false
  oidc:
    issuer: ""
    clientId: heddle
    # A Secret with the key client-secret, unless the client is a public one.
    secret: ""
    # A Secret with the provider's ca.crt, unless a public authority issued its certificate.
    caSecret: ""
    scopes: [profile, email]
    userClaim: email
    groupsClaim: groups
  proxy:
    # The addresses whose X-Forwarded-For, and the headers below, are believed.
    trusted: []
    userHeader: ""
    groupsHeader: ""
  # For each shard. More than one needs `nats`; docs/guides/scaling.md says when that is worth it.
  replicas: 1
  nats:
    # Servers with JetStream, such as nats://nats.nats.svc:4222. The chart does not install them.
    urls: []
    # A Secret with the key user.creds. A password or a token goes in `envSecret`.
    credentialsSecret: ""
    # A Secret with the servers' ca.crt, and one with the tls.crt and tls.key to show them.
    caSecret: ""
    certificateSecret: ""
  # Each shard's name and its clusters, such as {east: [prod-1, prod-2]}. One must hold `cluster`.
  # By default every replica holds all.
  shards: {}
  # s3://BUCKET/PREFIX. Replicas keep no history without it.
  historyUrl: ""
  # A Secret whose keys become variables: AWS_ACCESS_KEY_ID, AWS_ENDPOINT_URL, HEDDLE_NATS_PASSWORD and the like.
  envSecret: ""
  # An account of your own, for a cloud's workload identity. Not with perNodeCredentials.
  serviceAccountName: ""
  service:
    type: ClusterIP
    port: 4040
  # Helm never deletes this claim. Replicas take an emptyDir instead, and fill it from the bucket.
  persistence:
    enabled: true
    size: 5Gi
    # By default the cluster's default class.
    storageClass: ""
  extraArgs: []
  # From docs/reference/performance.md: the requests suit 100 nodes, and each 1,000 more take about 300m and 1Gi.
  # The limit leaves room above the 4.9 GiB of 5,000 nodes.
  resources:
    requests: {cpu: 100m, memory: 256Mi}
    limits: {memory: 12Gi}
  nodeSelector: {}
  tolerations: []

# Runs on every node.
probe:
  ebpf: auto
  # How much of requests is reported: `routes` (figures for each route or query), `totals` or "off".
  requests: routes
  kubelet:
    # The right by which the probe lists its kubelet's pods.
    #   auto   `pods` from Kubernetes 1.33, and `none` before
    #   pods   get nodes/pods
    #   none   pods come from the runtime's labels and the watcher
    #   proxy  get nodes/proxy, which also allows running commands in every container
    access: auto
    # How the probe knows that it is talking to its kubelet.
    #   auto      trust the certificate that the running kubelet is set up to serve, and the cluster's CA
    #   cluster   the same
    #   pin       mount `certificate` and trust it in place of the one found; it must exist on every node
    #   insecure  do not verify
    tls: auto
    certificate: /var/lib/kubelet/pki/kubelet.crt
  # SYS_ADMIN enters network namespaces, and covers BPF and PERFMON, which older runtimes do not know.
  # SYS_PTRACE and DAC_READ_SEARCH read other processes. NET_ADMIN reads conntrack.
  # SYS_RESOURCE lifts the limit on locked memory, which eBPF needs before Linux 5.11.
  capabilities: [SYS_ADMIN, SYS_PTRACE, DAC_READ_SEARCH, NET_ADMIN, SYS_RESOURCE]
  priorityClassName: ""
  extraArgs: []
  # Variables, as in a container's `env`: HTTPS_PROXY and NO_PROXY, to reach an app elsewhere.
  extraEnv: []
  # From docs/reference/performance.md: 5,000 connections take under 20m and 32 MiB, and the start about 50 MiB.
  # A limit on CPU would make a burst lose events.
  resources:
    requests: {cpu: 20m, memory: 64Mi}
    limits: {memory: 256Mi}
  nodeSelector: {}
  tolerations:
    - operator: Exists

# Watches the API server.
watcher:
  extraArgs: []
  extraEnv: []
  resources:
    requests: {cpu: 20m, memory: 64Mi}
  nodeSelector: {}
  tolerations: []
