{{- if .Values.serviceMonitor.enabled }}
{{- $part := dict "root" . "component" "metrics" }}
{{- /* Its own Service, so that a LoadBalancer for the gateway never exposes the metrics. */}}
apiVersion: v1
kind: Service
metadata:
  {{- include "corral.metadata" $part | nindent 2 }}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: kube-corral
    app.kubernetes.io/instance: {{ .Release.Name | toJson }}
  ports:
    - {name: metrics, port: 8081, targetPort: metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ include "corral.name" $part }}
  namespace: {{ .Release.Namespace | toJson }}
  labels: {{ merge (include "corral.labels" $part | fromYaml) .Values.serviceMonitor.labels | toJson }}
spec:
  selector:
    matchLabels:
      {{- include "corral.selector" $part | nindent 6 }}
  podTargetLabels: [app.kubernetes.io/component]
  endpoints:
    - {port: metrics, interval: {{ .Values.serviceMonitor.interval | toJson }}}
{{- end }}
