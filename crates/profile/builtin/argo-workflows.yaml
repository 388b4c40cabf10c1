version: 1
name: argo-workflows
recognize:
  images: [argoproj/workflow-controller, argo-workflow-controller, argocli]
versions: {from: "4.0", through: "4.0"}
evidence: read
source:
  repository: github.com/argoproj/argo-workflows
  commit: 277e9cef0ad16d7eaaab253573d0695951a65dbd
rights:
  - rules:
      - {apiGroups: [argoproj.io], resources: [clusterworkflowtemplates], verbs: [create, update, patch, delete, deletecollection]}
    purpose: Its web interface edits ClusterWorkflowTemplates.
    optional: The web interface cannot change ClusterWorkflowTemplates. Workflows can still use them.
  - rules:
      - {apiGroups: [argoproj.io], resources: [clusterworkflowtemplates, clusterworkflowtemplates/finalizers], verbs: [get, list, watch]}
    purpose: A Workflow can use a template that the admin shares.
omit:
  - kinds: [Job, ServiceAccount, ClusterRole, ClusterRoleBinding]
    names: ["*workflows*-crd-install"]
    why: This hook downloads CRDs, and may overwrite any CRD in the cluster. The controller cannot start without them, so render the chart with --set crds.full=false, which puts them among the admin's objects.
  - kinds: [Role, RoleBinding, ServiceAccount]
    names: ["*-workflow"]
    outsideScope: true
    why: They let workflows run in a namespace outside the scope.
notes:
  - A workflow's account needs the chart's Role in the workflow's namespace. List the scope in the chart's controller.workflowNamespaces.
