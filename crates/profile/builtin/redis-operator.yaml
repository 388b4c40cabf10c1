version: 1
name: redis-operator
recognize:
  images: [opstree/redis-operator, redis-operator/redis-operator]
  crds: ["*.redis.redis.opstreelabs.in"]
versions: {from: "0.20", through: "0.26"}
evidence: run
source:
  repository: github.com/OT-CONTAINER-KIT/redis-operator
  commit: 5dd04e17419a9a32bd0d220fc9dae5dffbf4f39a
rights:
  - rules:
      - {apiGroups: [""], resources: [namespaces], verbs: [create, update, patch, delete, deletecollection]}
    purpose: The chart asks for this, and the operator never writes a Namespace.
    optional: Nothing stops working.
  - rules:
      - {apiGroups: [""], resources: [pods/exec], verbs: ["*"]}
    purpose: It runs redis-cli in its pods to form and repair a cluster.
