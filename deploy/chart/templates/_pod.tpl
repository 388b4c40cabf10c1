{{/* What all pods share. They pass the `restricted` Pod Security level under any user id. */}}

{{- define "corral.podMetadata" -}}
labels: {{ merge (include "corral.labels" . | fromYaml) .root.Values.podLabels | toJson }}
{{- with .root.Values.podAnnotations }}
annotations: {{ toJson . }}
{{- end }}
{{- end -}}

{{- define "corral.podSpec" -}}
{{- $values := .root.Values -}}
serviceAccountName: {{ include "corral.name" . }}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
{{- with $values.imagePullSecrets }}
imagePullSecrets:
  {{- range . }}
  - name: {{ toJson . }}
  {{- end }}
{{- end }}
{{- range $key := list "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- with get $values $key }}
{{ $key }}: {{ toJson . }}
{{- end }}
{{- end }}
{{- end -}}

{{/* A container but for its name. It ends inside `args`, so that more can follow. */}}
{{- define "corral.container" -}}
{{- $values := .root.Values -}}
image: {{ required "set image: none is published, so make one with `cargo xtask image --push REFERENCE`" $values.image | toJson }}
imagePullPolicy: {{ $values.imagePullPolicy | toJson }}
securityContext:
  allowPrivilegeEscalation: false
  capabilities: {drop: [ALL]}
  readOnlyRootFilesystem: true
terminationMessagePolicy: FallbackToLogsOnError
livenessProbe:
  httpGet: {path: /healthz, port: 8081}
  timeoutSeconds: 5
  periodSeconds: 20
readinessProbe:
  httpGet: {path: /readyz, port: 8081}
  timeoutSeconds: 5
  periodSeconds: 5
resources: {{ .resources | default dict | toJson }}
args:
  {{- $health := printf "--health-listen=%s:8081" $values.bindAddress }}
  {{- range concat .args (list $health (print "--log-level=" $values.logLevel) (print "--log-format=" $values.logFormat)) }}
  {{- /* The kubelet would expand $(NAME). */}}
  - {{ . | replace "$" "$$" | toJson }}
  {{- end }}
{{- end -}}
