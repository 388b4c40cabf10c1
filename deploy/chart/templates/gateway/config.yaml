{{- if .Values.gateway.enabled }}
{{- $gateway := .Values.gateway }}
{{- $config := dict
  "version" 1
  "listen" (printf "%s:%d" .Values.bindAddress (int $gateway.port))
  "tls" (dict "certFile" "/kube-corral/tls/tls.crt" "keyFile" "/kube-corral/tls/tls.key") }}
{{- range $key := list "rules" "limits" "missingNamespaces" }}
{{- with get $gateway $key }}
{{- $_ := set $config $key . }}
{{- end }}
{{- end }}
{{- $files := dict }}
{{- $certificates := dict }}
{{- with $gateway.clientCertificates.ca }}
{{- $_ := set $files "client-ca.crt" . }}
{{- $_ := set $certificates "caFile" "/kube-corral/config/client-ca.crt" }}
{{- end }}
{{- with $gateway.clientCertificates.ingress }}
{{- if or .ca .names .header }}
{{- if not (and .ca .names .header $gateway.clientCertificates.ca) }}
{{- fail "gateway.clientCertificates.ingress needs all of ca, names and header, and gateway.clientCertificates.ca" }}
{{- end }}
{{- $_ := set $files "ingress-ca.crt" .ca }}
{{- $_ := set $certificates "ingress" (dict "caFile" "/kube-corral/config/ingress-ca.crt" "names" .names "header" .header) }}
{{- end }}
{{- end }}
{{- with $certificates }}
{{- $_ := set $config "clientCertificates" . }}
{{- end }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "corral.metadata" (dict "root" . "component" "gateway") | nindent 2 }}
data:
  {{- range $name, $text := set $files "gateway.yaml" (toPrettyJson $config) }}
  {{ $name }}: {{ toJson $text }}
  {{- end }}
{{- end }}
