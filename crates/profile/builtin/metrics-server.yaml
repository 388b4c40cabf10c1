version: 1
name: metrics-server
recognize:
  images: [metrics-server]
versions: {from: "0.8", through: "0.8"}
evidence: read
source:
  repository: github.com/kubernetes-sigs/metrics-server
  commit: 9ce65a47f9262e19e482c259ace815f01135a898
rights:
  - rules:
      - {apiGroups: [""], resources: [nodes, nodes/metrics], verbs: [get, list, watch]}
    purpose: It reads the usage of every pod from each kubelet.
  - rules:
      - {apiGroups: [authentication.k8s.io], resources: [tokenreviews], verbs: [create]}
      - {apiGroups: [authorization.k8s.io], resources: [subjectaccessreviews], verbs: [create]}
    purpose: It checks each caller of the metrics API.
notes:
  - A cluster has one metrics API. Confined, this server answers only for pods in the scope, so autoscalers in other namespaces get no metrics.
