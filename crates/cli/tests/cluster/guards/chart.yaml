# One chart that several tenants install. CHART is its name, and HOME the namespace that it is rendered for.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: gadgets.CHART.test}
spec:
  group: CHART.test
  names: {kind: Gadget, plural: gadgets}
  scope: Namespaced
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: makers.CHART.test}
spec:
  group: CHART.test
  names: {kind: Maker, plural: makers}
  scope: Cluster
  versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]
---
apiVersion: v1
kind: ServiceAccount
metadata: {name: operator, namespace: HOME}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: CHART}
rules:
  - {apiGroups: [CHART.test], resources: [gadgets, makers], verbs: [get, list, watch, create, update, patch]}
  - {apiGroups: [""], resources: [namespaces], verbs: [get, patch]}
  - {apiGroups: [""], resources: [resourcequotas], verbs: [delete]}
  # MORE RULES
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: CHART}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: CHART}
subjects: [{kind: ServiceAccount, name: operator, namespace: HOME}]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata: {name: CHART, namespace: kube-system}
rules:
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [get, create, update]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata: {name: CHART, namespace: kube-system}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: CHART}
subjects: [{kind: ServiceAccount, name: operator, namespace: HOME}]
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata: {name: CHART}
webhooks:
  - name: check.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    clientConfig:
      service: {namespace: HOME, name: CHART, path: /check}
    rules:
      - {apiGroups: [CHART.test], apiVersions: [v1], operations: [CREATE], resources: [gadgets]}
---
apiVersion: v1
kind: Service
metadata: {name: CHART, namespace: HOME}
spec:
  selector: {app: operator}
  ports: [{port: 443, targetPort: 9443}]
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: operator, namespace: HOME}
spec:
  selector:
    matchLabels: {app: operator}
  template:
    metadata:
      labels: {app: operator}
    spec:
      serviceAccountName: operator
      containers:
        - {name: operator, image: IMAGE, args: [CHART, HOME]}
