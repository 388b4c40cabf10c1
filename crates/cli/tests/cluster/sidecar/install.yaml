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
apiVersion: apps/v1
kind: Deployment
metadata:
  name: lister
spec:
  selector:
    matchLabels: {app: lister}
  template:
    metadata:
      labels: {app: lister}
    spec:
      serviceAccountName: lister
      initContainers:
        - name: init
          image: TOOLBOX
          args: [get, configmaps, --all-namespaces, --selector=marker, --output=name]
          securityContext: &restricted
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
            runAsNonRoot: true
            # Neither the sidecar's user nor the image's.
            runAsUser: 54321
            seccompProfile: {type: RuntimeDefault}
      containers:
        - name: app
          image: TOOLBOX
          # Long-lived, and it lets the test choose its requests.
          args: [proxy, --address=0.0.0.0, --port=8001]
          securityContext: *restricted
---
apiVersion: batch/v1
kind: Job
metadata:
  name: once
spec:
  backoffLimit: 0
  template:
    spec:
      serviceAccountName: lister
      restartPolicy: Never
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: app
          image: TOOLBOX
          args: [get, configmaps, --all-namespaces, --selector=marker, --output=name]
          securityContext:
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
