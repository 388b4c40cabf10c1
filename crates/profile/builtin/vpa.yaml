version: 1
name: vpa
recognize:
  images: [vpa-admission-controller, vpa-recommender, vpa-updater]
versions: {from: "1.4", through: "1.7"}
evidence: run
source:
  repository: github.com/kubernetes/autoscaler
  commit: 352365899477910018f40d89fa3ea30b2c5d0e78
rights:
  - rules:
      - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations], verbs: [create, delete]}
    purpose: With --register-webhook, the admission controller replaces its webhook configuration as it starts.
  - rules:
      - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations], verbs: ["*"]}
    purpose: The CA is written into the webhook that sets the requests of new pods.
  - rules:
      - {apiGroups: [""], resources: [nodes], verbs: [get, list, watch]}
    purpose: The chart asks for this, and none of the three programs reads a Node.
    optional: Nothing stops working.
  - rules:
      - {apiGroups: [""], resources: [pods/eviction, pods/resize], verbs: ["*"]}
    purpose: The updater resizes or evicts a pod whose requests are far from the recommendation.
notes:
  - The recommender needs the cluster's metrics API, which metrics-server provides.
