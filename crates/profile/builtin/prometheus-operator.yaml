version: 1
name: prometheus-operator
recognize:
  images: [prometheus-operator]
  crds: [prometheuses.monitoring.coreos.com]
versions: {from: "0.80", through: "0.93"}
evidence: run
source:
  repository: github.com/prometheus-operator/prometheus-operator
  commit: f8fafd475f3d132e239432ae6172de60a6cb6516
rights:
  - rules:
      - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations], verbs: ["*"]}
    purpose: A hook writes the CA of the webhook that checks PrometheusRules and AlertmanagerConfigs.
  - rules:
      - {apiGroups: [""], resources: [nodes/metrics], verbs: [get, list, watch]}
    purpose: Prometheus scrapes the kubelets, whose metrics name every tenant's pods.
    optional: You get no metrics from the kubelets, which include each container's use of CPU and memory.
  - rules:
      - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
    purpose: Prometheus finds nodes as targets, and can add a node's labels to the targets on it.
  - rules:
      - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get]}
    purpose: The operator checks that a volume's storage class exists.
omit:
  - kinds: [DaemonSet, Service, ServiceMonitor, ServiceAccount]
    names: ["*node-exporter"]
    why: The node exporter mounts each node's root, and shares its network and processes. You get no metrics of nodes.
  - kinds: [Service, Endpoints, EndpointSlice]
    names: ["*-coredns", "*-kube-dns", "*-kube-controller-manager", "*-kube-etcd", "*-kube-proxy", "*-kube-scheduler"]
    outsideScope: true
    why: These would be written into kube-system, to expose the metrics of the control plane.
  - kinds: [ServiceMonitor]
    names: ["*-apiserver", "*-coredns", "*-kube-dns", "*-kube-controller-manager", "*-kube-etcd", "*-kube-proxy", "*-kube-scheduler", "*-kubelet"]
    why: Their targets are outside the scope. The chart's alerts for an absent control plane will fire, so turn those off under defaultRules.
settings:
  - why: The operator would keep a Service for the kubelets in kube-system.
    edits:
      - removeArg: {containers: [prometheus-operator, kube-prometheus-stack], flag: --kubelet-service}
extraContainers:
  - group: monitoring.coreos.com
    kind: Prometheus
    clients: [prometheus]
    containers: /spec/containers
    initContainers: /spec/initContainers
    volumes: /spec/volumes
    serviceAccount: /spec/serviceAccountName
    why: Prometheus lists targets cluster-wide for a monitor that selects any namespace.
  - group: monitoring.coreos.com
    kind: PrometheusAgent
    clients: [prometheus]
    containers: /spec/containers
    initContainers: /spec/initContainers
    volumes: /spec/volumes
    serviceAccount: /spec/serviceAccountName
    why: The agent lists targets cluster-wide for a monitor that selects any namespace.
notes:
  - Unless the cluster serves MutatingAdmissionPolicies, only a Prometheus in the input gets the sidecar. Without it, a monitor that selects any namespace finds no targets.
