# The text of indexerd.yaml. Required: --set-file config=indexerd.yaml
config: ""
# Files that the config names, placed beside it: --set-file 'files.token\.abi\.yaml=token.abi.yaml'
files: {}

database:
  # An existing Secret that holds the PostgreSQL URL. Required.
  secretName: ""
  secretKey: url

adminToken:
  # An existing Secret. If empty, the chart makes a token and keeps it across upgrades.
  # Name one if you deploy with `helm template`, which would make a new token each time.
  secretName: ""
  secretKey: token

tls:
  # A kubernetes.io/tls Secret, mounted at /etc/indexerd-tls. Name its files under listen.tls in the config.
  secretName: ""

# The variables that the config names, in a container's own notation.
env: []
envFrom: []

serviceAccount:
  # The pods' account, as a cloud database's login may need. Without `create` it must exist, and is the namespace's default if empty.
  name: ""
  create: false
  annotations: {}
  # indexerd never calls the Kubernetes API, but a sidecar may.
  mountToken: false

# Containers that start before indexerd and stop after it, such as a database's proxy or a plugin.
# Each gets indexerd's securityContext unless it has its own.
sidecars: []
# More volumes for the pod, and where indexerd's container mounts them.
extraVolumes: []
extraVolumeMounts: []

replicas: 2

image:
  # Build the Dockerfile and push it to a registry of yours.
  repository: indexerd
  # The chart's appVersion if empty.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

resources:
  requests: {cpu: 250m, memory: 256Mi}
  # Twice the config's `memory`, which is 512MiB by default. Change the two together.
  limits: {memory: 1Gi}

graphql:
  # The admin ports have a Service of their own, which is always ClusterIP.
  serviceType: ClusterIP

disruptionBudget:
  enabled: true
  maxUnavailable: 1

serviceMonitor:
  # Needs the Prometheus Operator.
  enabled: false
  interval: 30s
  labels: {}
  tlsConfig: {}

podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
