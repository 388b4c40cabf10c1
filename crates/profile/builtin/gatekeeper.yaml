version: 1
name: gatekeeper
recognize:
  images: [openpolicyagent/gatekeeper, open-policy-agent/gatekeeper]
versions: {from: "3.23", through: "3.24"}
evidence: read
source:
  repository: github.com/open-policy-agent/gatekeeper
  commit: dd8507eb97f5ca24dbee34c95d8e6ffa053cb8a0
rights:
  - rules:
      - {apiGroups: [admissionregistration.k8s.io], resources: [validatingadmissionpolicies, validatingadmissionpolicybindings], verbs: [create, update, patch, delete, deletecollection]}
    purpose: It turns templates that are written in CEL into admission policies.
    optional: Only its webhook enforces constraints. When a template is deleted, it logs errors and leaves that template's status objects behind.
  - rules:
      - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions], verbs: ["*"]}
    purpose: Defining a kind of constraint for each ConstraintTemplate is its job.
  - rules:
      - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations], verbs: ["*"]}
    purpose: It makes a CA, and writes it into its webhook configurations.
  - rules:
      - {apiGroups: [templates.gatekeeper.sh, constraints.gatekeeper.sh, mutations.gatekeeper.sh, expansion.gatekeeper.sh, externaldata.gatekeeper.sh], resources: ["*"], verbs: ["*"]}
    purpose: Its templates, constraints and mutators are cluster-scoped, and it writes their status.
omit:
  - kinds: [Job, ServiceAccount, ClusterRole, ClusterRoleBinding]
    names: [gatekeeper-update-crds-hook, gatekeeper-admin-upgrade-crds]
    why: This hook may overwrite any CRD in the cluster. The admin applies the chart's CRDs instead, also at each upgrade.
  - kinds: [Job, ServiceAccount, ClusterRole, ClusterRoleBinding]
    names: [gatekeeper-update-namespace-label]
    why: This hook sets the Pod Security level of the install's Namespace, which is the admin's to choose.
settings:
  - why: It may not write admission policies.
    edits:
      - setArg: {containers: [gatekeeper], flag: --default-create-vap-for-templates, value: "false"}
      - setArg: {containers: [gatekeeper], flag: --default-create-vap-binding-for-constraints, value: "false"}
clusterKinds:
  - group: constraints.gatekeeper.sh
