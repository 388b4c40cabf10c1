{{/*
The group and the name, as GROUP/NAME, of one entry of a rule's clusterResources. RBAC needs both,
and a wildcard or a namespaced kind would give the gateway more than it shares.
*/}}
{{- define "corral.sharedResource" -}}
{{- $builtIn := dict
  "nodes" "" "namespaces" "" "persistentvolumes" ""
  "storageclasses" "storage.k8s.io" "csidrivers" "storage.k8s.io" "csinodes" "storage.k8s.io"
  "volumeattachments" "storage.k8s.io" "volumeattributesclasses" "storage.k8s.io"
  "ingressclasses" "networking.k8s.io" "priorityclasses" "scheduling.k8s.io" "runtimeclasses" "node.k8s.io"
  "customresourcedefinitions" "apiextensions.k8s.io" "clusterroles" "rbac.authorization.k8s.io" -}}
{{- if not (regexMatch "^([a-z0-9.-]+/[a-z0-9-]+|[a-z0-9.-]+)$" .) -}}
{{- fail (printf "clusterResources: the chart grants only kinds that are named, and %q is not one; write RESOURCE.GROUP, with no wildcard" .) -}}
{{- end -}}
{{- $parts := splitn "." 2 . -}}
{{- $name := $parts._0 -}}
{{- $group := $parts._1 | default (get $builtIn $name) -}}
{{- if contains "/" . -}}
{{- $name = base . -}}
{{- $group = ternary "" (dir .) (eq (dir .) "core") -}}
{{- end -}}
{{- if not (or (contains "." $group) (and (hasKey $builtIn $name) (eq $group (get $builtIn $name)))) -}}
{{- fail (printf "clusterResources: %q is not a cluster-scoped resource that the chart knows; write it as RESOURCE.GROUP" .) -}}
{{- end -}}
{{- printf "%s/%s" $group $name -}}
{{- end -}}
