version: 1
name: strimzi
recognize:
  images: [strimzi/operator]
  crds: [kafkas.kafka.strimzi.io]
versions: {from: "1.0", through: "1.2"}
evidence: read
source:
  repository: github.com/strimzi/strimzi-kafka-operator
  commit: 6c7b43c4af0db547c10463ba09d1dfa6f5e156a0
rights:
  - rules:
      - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterrolebindings], verbs: ["*"]}
    purpose: It lets brokers read the Node that they run on.
    optional: A Kafka cluster with rack awareness or a NodePort listener fails. Other clusters are not affected.
  - rules:
      - {apiGroups: [""], resources: [nodes], verbs: [get, list]}
    purpose: It finds the addresses of NodePort listeners, and passes the right on to brokers.
  - rules:
      - {apiGroups: [storage.k8s.io], resources: [storageclasses], verbs: [get]}
    purpose: It checks whether a volume can be resized.
rolesPerNamespace:
  roles: [strimzi-cluster-operator-namespaced, strimzi-cluster-operator-watched, strimzi-entity-operator]
  advice: Render the chart with --set watchAnyNamespace=true.
