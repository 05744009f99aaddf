# docs/kubernetes.md is the manual.

# Built from deploy/Dockerfile. Gateways, supervisors and every sandbox's keeper come from it.
image:
  repository: ""
  # Default: the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  # Names of Secrets. Sandboxes need them too, so they must also be in their namespace.
  pullSecrets: []

# Where clients find it. Default: the Ingress's host, or else where `kubectl port-forward` puts it.
publicUrl: ""

database:
  # A Secret with PostgreSQL's URL. Without one, it is SQLite on a volume, and there is one gateway.
  secretName: ""
  secretKey: url

keys:
  # A Secret of your own, such as a restored one. Without one, a job makes it once, and nothing ever changes or deletes it.
  existingSecret: ""

gateway:
  # Default: 2 with PostgreSQL, and otherwise 1.
  replicas: null
  # How long a silent supervisor keeps its boxes. A connection waits 10s for the next.
  poolLease: 5s
  # More flags of `holdfast serve`.
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []
  # A Secret of type kubernetes.io/dockerconfigjson, with which it reads the configuration of lent images.
  registrySecret: ""
  # It holds SQLite, and orgs' SSH keys. With PostgreSQL there is none unless you name a claim, which must be ReadWriteMany.
  home:
    existingClaim: ""
    storageClassName: ""
    size: 10Gi
  resources:
    requests: { cpu: 250m, memory: 384Mi }
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []

supervisor:
  replicas: 2
  # How long its connections may go on once it has handed its boxes over.
  graceSeconds: 20
  extraEnv: []
  resources:
    requests: { cpu: 250m, memory: 256Mi }
  podAnnotations: {}
  nodeSelector: {}
  tolerations: []

service:
  type: ClusterIP
  port: 7420

ingress:
  enabled: false
  className: ""
  host: ""
  # Tokens cross it, so it needs TLS: a Secret here, or whatever the annotations arrange.
  tlsSecretName: ""
  # Workspaces' previews are PORT-ID.DOMAIN. It adds a rule for *.DOMAIN.
  previewDomain: ""
  annotations: {}

networkPolicy:
  # Peers that may reach the gateway's API. Empty admits anyone.
  gatewayFrom: []
  # Peers that may read supervisors' metrics.
  metricsFrom: []
  # The cluster's own ranges that would pass for public. Like private ones, they are closed to an org until it has them in
  # its open_ranges. This one is where GKE puts Services.
  internalRanges: [34.118.224.0/20]

sandboxes:
  # It must exist. Default: the release's. With one of their own, gateways can make no Pod beside themselves.
  namespace: ""
  # For a box that names none. Default: Holdfast's own.
  image: ""
  imagePullSecrets: []
  # Images under these, such as "ghcr.io/acme/" or "ghcr.io/acme/app-*", may be run by any org with the cluster's
  # credentials. Members' other images must be public.
  lentImages: []
  runtimeClassName: ""
  priorityClassName: ""
  nodeSelector: {}
  tolerations: []
  # For what a box's own limits leave open.
  resources:
    requests: { cpu: 100m, memory: 128Mi }
  # For the container that ends TLS, the one that copies the keeper in, and a Pod that only serves volumes.
  doorResources:
    requests: { cpu: 10m, memory: 16Mi }
    limits: { memory: 512Mi }
  # Whether to put each Pod in a Sandbox (agents.x-k8s.io), where the cluster has those.
  useSandboxResources: true
  # How long a start waits for a node. Raise it if an autoscaler adds them.
  schedulingTimeout: 30s
  # How long it waits in all, which includes pulling the image.
  startTimeout: 5m
  volumes:
    storageClassName: ""
    accessMode: ReadWriteOnce
    # For one that is given no size.
    size: 10Gi
