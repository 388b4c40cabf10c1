version: 1
name: trivy-operator
recognize:
  images: [trivy-operator]
versions: {from: "0.32", through: "0.32"}
evidence: read
source:
  repository: github.com/aquasecurity/trivy-operator
  commit: 1006872c1463e81a40d48298145625aefef2a02f
rights:
  - rules:
      - {apiGroups: [""], resources: [nodes/proxy], verbs: ["*"]}
    purpose: Its node collector reads each kubelet's configuration.
    optional: Nodes are not assessed. Workloads are still scanned.
  - rules:
      - apiGroups: [aquasecurity.github.io]
        resources:
          - clustercompliancereports
          - clustercompliancereports/status
          - clusterconfigauditreports
          - clusterinfraassessmentreports
          - clusterrbacassessmentreports
          - clustersbomreports
          - clustervulnerabilityreports
        verbs: ["*"]
    purpose: It writes reports on compliance and on cluster-scoped objects.
settings:
  - why: The node collector mounts the directories of each node, and calls its kubelet.
    edits:
      - setEnv: {containers: [trivy-operator], name: OPERATOR_INFRA_ASSESSMENT_SCANNER_ENABLED, value: "false"}
# It always watches these, and would write a cluster-scoped report on each, under a name that every install shares.
clusterResources:
  - clusterroles.rbac.authorization.k8s.io=empty
  - clusterrolebindings.rbac.authorization.k8s.io=empty
  - crds=empty
  - persistentvolumes=empty
notes:
  - It audits no ClusterRoles, ClusterRoleBindings, CRDs or PersistentVolumes, because those belong to the whole cluster.
