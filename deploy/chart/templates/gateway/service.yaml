{{- if .Values.gateway.enabled }}
{{- $service := .Values.gateway.service }}
{{- $part := dict "root" . "component" "gateway" }}
apiVersion: v1
kind: Service
metadata:
  {{- include "corral.metadata" $part | nindent 2 }}
  {{- with $service.annotations }}
  annotations: {{ toJson . }}
  {{- end }}
spec:
  type: {{ $service.type | toJson }}
  selector:
    {{- include "corral.selector" $part | nindent 4 }}
  ports:
    - {name: https, port: {{ int $service.port }}, targetPort: https}
{{- end }}
