version: 1
name: mongodb-kubernetes
recognize:
  images: [mongodb-kubernetes]
  crds: [mongodb.mongodb.com]
versions: {from: "1.9", through: "1.9"}
evidence: read
source:
  repository: github.com/mongodb/mongodb-kubernetes
  commit: f935a71a503c0c98f8caf517d7bfed09c4c691e2
rights:
  - rules:
      - {apiGroups: [admissionregistration.k8s.io], resources: [validatingwebhookconfigurations], verbs: ["*"]}
    purpose: It replaces its webhook configuration as it starts. If that is refused, it logs a warning and goes on.
  - rules:
      - {apiGroups: [""], resources: [nodes], verbs: [list]}
      - {apiGroups: [""], resources: [namespaces], resourceNames: [kube-system], verbs: [get]}
    purpose: Its telemetry identifies the cluster and its vendor.
    optional: Its telemetry calls the cluster unknown.
  - rules:
      - {apiGroups: [mongodb.com], resources: [clustermongodbroles], verbs: ["*"]}
    purpose: It reads database roles that several deployments share.
rolesPerNamespace:
  roles: ["*operator", "*operator-pvc-resize"]
  advice: Render the chart with --set 'operator.watchNamespace=*'.
notes:
  - Database pods run as accounts that the chart creates only in its own namespace, or in those that operator.watchNamespace lists. Copy them, with their Role and its binding, to each other namespace that holds a database.
