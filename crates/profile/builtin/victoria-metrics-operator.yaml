version: 1
name: victoria-metrics-operator
recognize:
  images: [victoriametrics/operator]
  crds: ["*.operator.victoriametrics.com"]
versions: {from: "0.74", through: "0.74"}
evidence: read
source:
  repository: github.com/VictoriaMetrics/operator
  commit: 5e62d6bf559fc63d556d16e8c8081643227a248c
rights:
  - rules:
      - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles, clusterroles/finalizers, clusterrolebindings, clusterrolebindings/finalizers], verbs: ["*"]}
    purpose: It gives each agent a ClusterRole with which to find targets in every namespace.
    optional: An agent cannot find nodes, and a VLAgent cannot collect the logs of the cluster's pods.
  - rules:
      - {apiGroups: [rbac.authorization.k8s.io], resources: [roles, rolebindings], verbs: ["*"]}
    purpose: It gives the pods that it makes a Role for their configuration and their targets.
  - rules:
      - {apiGroups: [""], resources: [nodes, nodes/metrics], verbs: [get, list, watch]}
    purpose: It holds these only in order to grant them to agents in a ClusterRole.
    optional: Nothing more stops working.
settings:
  - why: With a list of namespaces, the operator gives its agents Roles. Without one, it needs a ClusterRole for each agent that has no account of your own.
    edits:
      - setEnv: {containers: [victoriametrics/operator, operator], name: WATCH_NAMESPACE, value: "${scope}"}
# With no list of namespaces, it looks for an agent's old ClusterRole and binding in order to delete them.
clusterResources:
  - clusterroles.rbac.authorization.k8s.io=empty
  - clusterrolebindings.rbac.authorization.k8s.io=empty
extraContainers:
  - group: operator.victoriametrics.com
    kind: VMAgent
    clients: [vmagent]
    containers: /spec/containers
    initContainers: /spec/initContainers
    volumes: /spec/volumes
    serviceAccount: /spec/serviceAccountName
    why: An agent with an account of your own lists targets cluster-wide for a scrape that selects any namespace.
notes:
  # The agent's Role names ingresses in the group "extensions", which the operator does not hold.
  - Give a VMAgent that scrapes a serviceAccountName of your own. That account must read pods, services, endpoints, endpointslices and the agent's Secret. The operator cannot create the agent's Role, because that takes the escalate verb.
  - With a scope of names, the operator ignores selectors such as serviceScrapeNamespaceSelector, and looks in the whole scope.
