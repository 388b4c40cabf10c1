# Required: none is published. `cargo xtask image --push REFERENCE` makes one.
image: ""
imagePullPolicy: IfNotPresent
# Names of Secrets in the release's namespace.
imagePullSecrets: []

# Where the pods listen. This serves IPv4, IPv6 or both, whichever the pod has.
bindAddress: "[::]"
logLevel: info
logFormat: json

gateway:
  enabled: true
  # One is active, and the others relay to it.
  replicas: 2
  port: 9001

  # The serving certificate: a kubernetes.io/tls Secret of yours, or one from cert-manager.
  tls:
    secretName: ""
    certManager:
      enabled: false
      # Such as {kind: ClusterIssuer, name: internal}.
      issuerRef: {}
      # Beside the Service's own name.
      dnsNames: []

  # These three go into the gateway's configuration as they are.
  rules: []
  limits: {}
  missingNamespaces: ""

  # `ca` turns client certificates on, and gives the gateway the right to impersonate.
  clientCertificates:
    # PEM, as from --set-file.
    ca: ""
    ingress:
      ca: ""
      names: []
      header: ""

  service:
    type: ClusterIP
    port: 443
    annotations: {}
  # Made only for more than one replica.
  podDisruptionBudget:
    enabled: true
    maxUnavailable: 1
  resources:
    requests: {cpu: 100m, memory: 128Mi}
    limits: {memory: 1Gi}
  extraArgs: []

# A Deployment of `kube-corral grant` for each entry.
grants: {}
  # ci:
  #   clusterRole: edit
  #   to: [group:ci]
  #   namespaces: ["team-*"]
  #   skipNamespaces: [team-old]
  #   namespaceSelector: tier=web
grantResources:
  requests: {cpu: 5m, memory: 16Mi}
  limits: {memory: 256Mi}

# Needs the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}

# For every pod.
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ""
