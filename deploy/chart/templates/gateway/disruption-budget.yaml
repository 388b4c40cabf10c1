{{- $gateway := .Values.gateway }}
{{- if and $gateway.enabled $gateway.podDisruptionBudget.enabled (gt (int $gateway.replicas) 1) }}
{{- $part := dict "root" . "component" "gateway" }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "corral.metadata" $part | nindent 2 }}
spec:
  maxUnavailable: {{ $gateway.podDisruptionBudget.maxUnavailable | toJson }}
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "corral.selector" $part | nindent 6 }}
{{- end }}
