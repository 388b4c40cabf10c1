{{- if .Values.gateway.enabled }}
{{- $gateway := .Values.gateway }}
{{- $args := concat (list "gateway" "--config=/kube-corral/config/gateway.yaml") $gateway.extraArgs }}
{{- $part := dict "root" . "component" "gateway" "args" $args "resources" $gateway.resources }}
{{- $name := include "corral.name" $part }}
{{- $running := lookup "apps/v1" "Deployment" .Release.Namespace $name }}
{{- $sleepSeconds := 5 }}
{{- if not (or $gateway.tls.secretName $gateway.tls.certManager.enabled) }}
{{- fail "the gateway needs a certificate: set gateway.tls.secretName or gateway.tls.certManager.enabled, or else gateway.enabled=false" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "corral.metadata" $part | nindent 2 }}
spec:
  replicas: {{ int $gateway.replicas }}
  {{- if or (not $running) (contains "--lease=" (toJson $running.spec)) }}
  strategy: {type: RollingUpdate, rollingUpdate: {maxSurge: 1, maxUnavailable: 0}}
  {{- else }}
  {{- /* The running pod has no Lease, so it must never run beside another. */}}
  strategy: {type: Recreate}
  {{- end }}
  selector:
    matchLabels:
      {{- include "corral.selector" $part | nindent 6 }}
  template:
    metadata:
      {{- include "corral.podMetadata" $part | nindent 6 }}
    spec:
      {{- include "corral.podSpec" $part | nindent 6 }}
      {{- /* The sleep counts against it, and the gateway keeps the usual 30 s in which to drain. */}}
      terminationGracePeriodSeconds: {{ add $sleepSeconds 30 }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "corral.selector" $part | nindent 14 }}
      containers:
        - name: gateway
          {{- include "corral.container" $part | nindent 10 }}
            - {{ printf "--lease=%s/%s" .Release.Namespace $name | toJson }}
            - "--advertise=[$(POD_IP)]:{{ int $gateway.port }}"
          env:
            - name: POD_IP
              valueFrom: {fieldRef: {fieldPath: status.podIP}}
          {{- /*
          Nodes go on sending connections to a pod for a moment after it is told to stop. The image
          has no shell, so the kubelet does the waiting. Kubernetes 1.29 would refuse this action.
          */}}
          {{- if semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
          lifecycle:
            preStop: {sleep: {seconds: {{ $sleepSeconds }}}}
          {{- end }}
          ports:
            - {name: https, containerPort: {{ int $gateway.port }}}
            - {name: metrics, containerPort: 8081}
          {{- /* Whole folders, since the kubelet never updates a subPath. */}}
          volumeMounts:
            - {name: config, mountPath: /kube-corral/config, readOnly: true}
            - {name: tls, mountPath: /kube-corral/tls, readOnly: true}
      volumes:
        - name: config
          configMap: {name: {{ $name }}}
        - name: tls
          secret: {secretName: {{ $gateway.tls.secretName | default $name | toJson }}}
{{- end }}
