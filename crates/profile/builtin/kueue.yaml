version: 1
name: kueue
recognize:
  images: [kueue]
  crds: [workloads.kueue.x-k8s.io]
versions: {from: "0.19", through: "0.19"}
evidence: read
source:
  repository: github.com/kubernetes-sigs/kueue
  commit: 8eab68778fc1b52affe165fdf5af29d1e9b4f3cb
rights:
  - rules:
      - {apiGroups: [flowcontrol.apiserver.k8s.io], resources: [flowschemas/status], verbs: [patch]}
    purpose: Its visibility server runs the flow control of an API server, which marks broken FlowSchemas.
    optional: Nothing stops working, because the cluster's own API server marks them.
  - rules:
      - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations], verbs: ["*"]}
      - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: ["*"]}
    purpose: It makes a CA, and writes it into its webhook configurations and the CRDs whose versions it converts.
  - rules:
      - {apiGroups: [kueue.x-k8s.io], resources: ["*"], verbs: ["*"]}
    purpose: Its ClusterQueues and flavors are cluster-scoped, and it writes their status and finalizers.
  - rules:
      - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
    purpose: It places a workload by the topology of the nodes.
omit:
  - kinds: [APIService]
    names: ["*.visibility.kueue.x-k8s.io"]
    why: While its pod is down, no namespace in the cluster could finish being deleted. Without it, you cannot ask for a pending workload's position in its queue.
