version: 1
name: knative-serving
recognize:
  images: [serving/cmd/controller, serving/cmd/webhook, serving/cmd/autoscaler, serving/cmd/activator]
versions: {from: "1.23", through: "1.23"}
evidence: read
source:
  repository: github.com/knative/serving
  commit: 98e5ef90aa7033797aa0a61ef97f3ff7e49a3944
rights:
  - rules:
      - {apiGroups: [""], resources: [namespaces], verbs: [create, update, patch, delete, deletecollection]}
    purpose: The manifests ask for this, and Knative Serving never writes a Namespace.
    optional: Nothing stops working.
  - rules:
      - {apiGroups: [rbac.authorization.k8s.io], resources: [clusterroles], verbs: [delete]}
    purpose: A separate cleanup Job deletes a ClusterRole that old releases left behind.
    optional: That Job fails, if you run it.
  - rules:
      - {apiGroups: [apiextensions.k8s.io], resources: [customresourcedefinitions, customresourcedefinitions/status], verbs: [create, update, patch, delete, deletecollection]}
    purpose: A separate Job migrates stored versions after an upgrade.
    optional: That Job fails, if you run it.
  - rules:
      - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations], verbs: [create, delete]}
    purpose: The manifests ask for this, and the webhook only updates the configurations that they hold.
    optional: Nothing stops working.
  - rules:
      - {apiGroups: [admissionregistration.k8s.io], resources: [mutatingwebhookconfigurations, validatingwebhookconfigurations], verbs: ["*"]}
    purpose: Its webhook writes its CA and its rules into its configurations.
  - rules:
      - {apiGroups: [networking.internal.knative.dev], resources: [clusterdomainclaims], verbs: ["*"]}
    purpose: It reserves a custom domain for one namespace.
settings:
  - why: The webhook would make the install's Namespace the owner of its configurations, and an install may not change their owners.
    edits:
      - setEnv: {containers: [serving/cmd/webhook], name: WEBHOOK_DISABLE_NAMESPACE_OWNERSHIP, value: "true"}
