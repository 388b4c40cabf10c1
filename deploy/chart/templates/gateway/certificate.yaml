{{- $tls := .Values.gateway.tls }}
{{- if and .Values.gateway.enabled $tls.certManager.enabled }}
{{- $part := dict "root" . "component" "gateway" }}
{{- $name := include "corral.name" $part }}
{{- $_ := required "set gateway.tls.certManager.issuerRef.name" $tls.certManager.issuerRef.name }}
apiVersion: cert-manager.io/v1
kind: Certificate
metadata:
  {{- include "corral.metadata" $part | nindent 2 }}
spec:
  secretName: {{ $tls.secretName | default $name | toJson }}
  issuerRef: {{ $tls.certManager.issuerRef | toJson }}
  dnsNames: {{ prepend $tls.certManager.dnsNames (printf "%s.%s.svc" $name .Release.Namespace) | toJson }}
{{- end }}
