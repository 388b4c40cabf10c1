{{- /* The upgrade that replaces an unconfined release must not delete what has left it. */}}
{{- $marker := printf "%s-confined" .Release.Name }}
{{- if and .Release.IsUpgrade (not .Values.assumeKept) (not (lookup "v1" "ConfigMap" .Release.Namespace $marker)) }}
  {{- range .Files.Get "kept.json" | fromJsonArray }}
    {{- if $.Capabilities.APIVersions.Has (printf "%s/%s" .apiVersion .kind) }}
      {{- $live := dig "metadata" "annotations" dict (lookup .apiVersion .kind .namespace .name) }}
      {{- $ours := eq (get $live "meta.helm.sh/release-name") $.Release.Name }}
      {{- if and $ours (ne (get $live "helm.sh/resource-policy") "keep") }}
        {{- fail (printf "this upgrade would delete %s %s, and all that it holds; have the admin follow request.md first" .kind .name) }}
      {{- end }}
    {{- end }}
  {{- end }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $marker | quote }}
