{{/* A part's ServiceAccount, with `rules` across the cluster. */}}
{{- define "corral.account" -}}
{{- $name := include "corral.clusterName" . -}}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "corral.metadata" . | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ $name | toJson }}
  labels:
    {{- include "corral.labels" . | nindent 4 }}
rules:
  {{- range .rules }}
  - {{ toJson . }}
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ $name | toJson }}
  labels:
    {{- include "corral.labels" . | nindent 4 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ $name | toJson }}}
{{ include "corral.subjects" . }}
{{- end -}}

{{- define "corral.subjects" -}}
subjects:
  - kind: ServiceAccount
    name: {{ include "corral.name" . }}
    namespace: {{ .root.Release.Namespace | toJson }}
{{- end -}}
