{{- if .Values.hook }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: migrate
  annotations: {helm.sh/hook: pre-install}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: UNIQUE-migrate
  annotations: {helm.sh/hook: pre-install}
rules:
  - {apiGroups: [""], resources: [configmaps], verbs: [list]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: UNIQUE-migrate
  annotations: {helm.sh/hook: pre-install}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: UNIQUE-migrate}
subjects:
  - {kind: ServiceAccount, name: migrate, namespace: {{ .Release.Namespace }}}
---
# Helm leaves this out. On the Roles that replace the binding above, its event would do the same.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: UNIQUE-legacy
  annotations: {helm.sh/hook: crd-install}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: UNIQUE-migrate}
subjects:
  - {kind: ServiceAccount, name: migrate, namespace: {{ .Release.Namespace }}}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: migrate
  annotations: {helm.sh/hook: pre-install}
spec:
  template:
    spec:
      serviceAccountName: migrate
      restartPolicy: Never
      containers: [{name: migrate, image: {{ .Values.image }}}]
{{- end }}
