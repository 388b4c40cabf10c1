version: 1
name: clickhouse-operator
recognize:
  images: [clickhouse-operator]
versions: {from: "0.25", through: "0.25"}
evidence: read
source:
  repository: github.com/Altinity/clickhouse-operator
  commit: 50e8d0490678185f290336acbdfbf9534d60367d
rights:
  - rules:
      - {apiGroups: [""], resources: [persistentvolumes], verbs: ["*"]}
    purpose: The chart asks for this, and the operator no longer reads or writes a PersistentVolume.
    optional: Nothing stops working.
  - rules:
      - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: [get, list]}
    purpose: It keeps a database's volumes when it sees that its CRD is being deleted. Without this read, it deletes them.
omit:
  - kinds: [Job, ServiceAccount, ClusterRole, ClusterRoleBinding]
    names: ["*clickhouse*-crd-install"]
    why: This hook may overwrite any CRD in the cluster. The admin applies the chart's CRDs instead, also at each upgrade.
  - kinds: [ConfigMap]
    names: ["*clickhouse*-crds"]
    why: Only the hook that applies the CRDs reads it.
settings:
  - why: Outside kube-system, the operator watches only its own namespace by default.
    edits:
      - setEnv: {containers: [clickhouse-operator, metrics-exporter], name: WATCH_NAMESPACES, value: ".*"}
