# An install that lists ConfigMaps everywhere, with in-cluster configuration.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: lister
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: lister
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: lister
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: lister}
subjects:
  - {kind: ServiceAccount, name: lister, namespace: HOME}
---
apiVersion: v1
kind: Pod
metadata:
  name: lister
spec:
  serviceAccountName: lister
  initContainers:
    - name: init
      image: kubectl
      args: [get, configmaps, --all-namespaces, --output=name]
      securityContext: &restricted
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
  containers:
    - name: app
      image: kubectl
      # Long-lived, and it lets the test choose its requests.
      args: [proxy, --address=127.0.0.1, --port=APP_PORT]
      securityContext: *restricted
