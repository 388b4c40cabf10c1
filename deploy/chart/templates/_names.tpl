{{/*
Names and labels. Here and in every template, a "part" is a dict of `root` (the chart's context) and
`component` ("gateway" or "grant-KEY"). A user's value reaches the output only through toJson.
*/}}

{{/* A part's name: a DNS label that starts with a letter. */}}
{{- define "corral.name" -}}
{{- $release := .root.Release.Name | replace "." "-" -}}
{{- $stem := ternary $release (printf "kube-corral-%s" $release) (hasPrefix "kube-corral" $release) -}}
{{- $name := printf "%s-%s" $stem .component -}}
{{- if gt (len $name) 55 -}}
{{- $name = printf "%s-%s" ($name | trunc 46 | trimAll "-") ($name | sha256sum | trunc 8) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{/* The name of a part's ClusterRole and ClusterRoleBinding. */}}
{{- define "corral.clusterName" -}}
{{ include "corral.name" . }}:{{ .root.Release.Namespace }}
{{- end -}}

{{- define "corral.selector" -}}
app.kubernetes.io/name: kube-corral
app.kubernetes.io/instance: {{ .root.Release.Name | toJson }}
app.kubernetes.io/component: {{ .component | toJson }}
{{- end -}}

{{- define "corral.labels" -}}
{{ include "corral.selector" . }}
app.kubernetes.io/version: {{ .root.Chart.AppVersion | toJson }}
app.kubernetes.io/managed-by: {{ .root.Release.Service | toJson }}
{{- end -}}

{{/* The metadata of a part's namespaced objects. */}}
{{- define "corral.metadata" -}}
name: {{ include "corral.name" . }}
namespace: {{ .root.Release.Namespace | toJson }}
labels:
  {{- include "corral.labels" . | nindent 2 }}
{{- end -}}
