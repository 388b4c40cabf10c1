apiVersion: v1
kind: ServiceAccount
metadata:
  name: operator
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: alerts
data:
  summary: {{ "'{{ .Labels.widget }} is down'" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: UNIQUE
  namespace: {{ .Release.Namespace }}
rules:
  - {apiGroups: [""], resources: [secrets], verbs: [get, list, watch]}
  - {apiGroups: [UNIQUE.example.com], resources: [widgets, gadgets], verbs: [get, list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: UNIQUE
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: UNIQUE}
subjects:
  - {kind: ServiceAccount, name: operator, namespace: {{ .Release.Namespace }}}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: operator
spec:
  selector:
    matchLabels: {app: operator}
  template:
    metadata:
      labels: {app: operator}
    spec:
      serviceAccountName: operator
      containers:
        {{- if .Values.extraContainer }}
        - {name: extra, image: widgets.example/extra:1}
        {{- end }}
        - name: operator
          image: {{ .Values.image }}
          env: [{name: LEVEL, value: "1"}]
