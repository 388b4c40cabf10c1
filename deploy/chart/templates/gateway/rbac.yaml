{{- if .Values.gateway.enabled }}
{{- $gateway := .Values.gateway }}
{{- $part := dict "root" . "component" "gateway" }}
{{- $read := list "get" "list" "watch" }}
{{- $rbac := list "roles" "clusterroles" "rolebindings" "clusterrolebindings" }}
{{- $rules := list
  (dict "apiGroups" (list "rbac.authorization.k8s.io") "resources" $rbac "verbs" $read)
  (dict "apiGroups" (list "") "resources" (list "namespaces") "verbs" $read) }}
{{- range $gateway.rules }}
{{- range .clusterResources }}
{{- range .resources }}
{{- $shared := include "corral.sharedResource" . | splitList "/" }}
{{- $rules = append $rules (dict "apiGroups" (initial $shared) "resources" (rest $shared) "verbs" $read) }}
{{- end }}
{{- end }}
{{- end }}
{{- if $gateway.clientCertificates.ca }}
{{- $rules = append $rules (dict "apiGroups" (list "") "resources" (list "users" "groups") "verbs" (list "impersonate")) }}
{{- end }}
{{ include "corral.account" (set $part "rules" (uniq $rules)) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "corral.metadata" $part | nindent 2 }}
rules:
  # The server does not know a name yet when it authorizes a create.
  - {apiGroups: [coordination.k8s.io], resources: [leases], verbs: [create]}
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ include "corral.name" $part }}]
    verbs: [get, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "corral.metadata" $part | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ include "corral.name" $part }}}
{{ include "corral.subjects" $part }}
{{- end }}
