{{- /* Keeps the grants' bindings in a terminating namespace. Kubernetes serves these kinds from 1.30. */}}
{{- if and .Values.grants (semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version) }}
{{- $part := dict "root" $ "component" "hold" }}
{{- $name := printf "%s.%s" (include "corral.name" $part) .Release.Namespace }}
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name | toJson }}
  labels:
    {{- include "corral.labels" $part | nindent 4 }}
spec: {{ (.Files.Get "files/hold-policy.yaml" | fromYaml).spec | toJson }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name | toJson }}
  labels:
    {{- include "corral.labels" $part | nindent 4 }}
    kube-corral/holds: grants
spec:
  policyName: {{ $name | toJson }}
  validationActions: [Deny]
{{- end }}
