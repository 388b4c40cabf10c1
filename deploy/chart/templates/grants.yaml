{{- range $key, $grant := .Values.grants }}
{{- if not (or $grant.namespaces $grant.skipNamespaces $grant.namespaceSelector) }}
{{- fail (printf "grants.%s needs a scope: namespaces, skipNamespaces or namespaceSelector" $key) }}
{{- end }}
{{- if has $.Release.Namespace ($grant.namespaces | default list) }}
{{- fail (printf "grants.%s names %s, where grant itself runs; install the chart in a namespace outside the scope" $key $.Release.Namespace) }}
{{- end }}
{{- $name := printf "%s:%s:%s" $.Release.Namespace $.Release.Name $key }}
{{- $args := list "grant" "--watch" (print "--name=" $name) (print "--cluster-role=" $grant.clusterRole) }}
{{- range $grant.to }}
{{- $args = append $args (print "--to=" .) }}
{{- end }}
{{- with $grant.namespaces }}
{{- $args = append $args (print "--namespaces=" (join "," .)) }}
{{- end }}
{{- $skips := concat ($grant.skipNamespaces | default list) (list $.Release.Namespace "kube-corral*") }}
{{- $args = append $args (print "--skip-namespaces=" (join "," $skips)) }}
{{- with $grant.namespaceSelector }}
{{- $args = append $args (print "--namespace-selector=" .) }}
{{- end }}
{{- /* Its own ClusterRole owns the bindings, so that they go when the grant leaves the release. */}}
{{- $owner := include "corral.clusterName" (dict "root" $ "component" (print "grant-" $key)) }}
{{- $args = append $args (print "--owner=" $owner) }}
{{- $rbac := list "rbac.authorization.k8s.io" }}
{{- $rules := list
  (dict "apiGroups" (list "") "resources" (list "namespaces") "verbs" (list "list" "watch"))
  (dict "apiGroups" $rbac "resources" (list "rolebindings") "verbs" (list "create"))
  (dict "apiGroups" $rbac "resources" (list "rolebindings") "resourceNames" (list (print "corral:grant:" $name)) "verbs" (list "list" "watch" "update" "delete"))
  (dict "apiGroups" (list "admissionregistration.k8s.io") "resources" (list "validatingadmissionpolicybindings") "verbs" (list "list"))
  (dict "apiGroups" $rbac "resources" (list "clusterroles") "resourceNames" (list $owner) "verbs" (list "get"))
  (dict "apiGroups" $rbac "resources" (list "clusterroles") "resourceNames" (list $grant.clusterRole) "verbs" (list "bind")) }}
{{- $part := dict "root" $ "component" (print "grant-" $key) "args" $args "rules" $rules "resources" $.Values.grantResources }}
---
{{ include "corral.account" $part }}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "corral.metadata" $part | nindent 2 }}
spec:
  replicas: 1
  {{- /* An old and a new scope side by side would undo each other's work. */}}
  strategy: {type: Recreate}
  selector:
    matchLabels:
      {{- include "corral.selector" $part | nindent 6 }}
  template:
    metadata:
      {{- include "corral.podMetadata" $part | nindent 6 }}
    spec:
      {{- include "corral.podSpec" $part | nindent 6 }}
      containers:
        - name: grant
          {{- include "corral.container" $part | nindent 10 }}
          ports:
            - {name: metrics, containerPort: 8081}
{{- end }}
